"""Index arithmetic is evaluated in i64, under assumptions where it could wrap."""

from tests.passes.harness import assert_pass_produces, format_part, optimize_kernel
from tests.support.c_kernels import I


def test_unsigned_subscript_is_assumed_not_to_wrap():
    code = f"{I} a[(unsigned)i + (unsigned)n] = 0;"
    expected = """
        loop i in 0:n
          assume 0 <= i + n <= 4294967295
          a[i + n] = 0.0
        """
    assert_pass_produces(code, "make_exact", expected)


def test_subscript_is_normalized_to_polynomial():
    code = f"{I} a[(i + 1) * 2 - i] = 0;"
    expected = """
        loop i in 0:n
          a[i + 2] = 0.0
        """
    assert_pass_produces(code, "make_exact", expected)


def test_hash_multiplication_gets_no_assumption():
    region = optimize_kernel(f"{I} a[(unsigned)i * 2654435761u] = 0;", "make_exact")
    assert "assume" not in format_part(region, "body")
