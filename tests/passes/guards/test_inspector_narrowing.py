"""The inspector's extrema run in the index array's type, or have closed forms."""

from tests.passes.harness import assert_pass_produces
from tests.support.c_kernels import I


def test_offset_is_added_after_32_bit_reduction():
    code = f"{I} a[i] = b[p[i] + n];"
    expected = """
        if 0 < n
          b_first = 2147483647
          b_last = -2147483648
          loop i in 0:n
            b_first = min(b_first, p[i])
            b_last = max(b_last, p[i])
          b_first2 = min(b_first2, b_first + n)
          b_last2 = max(b_last2, b_last + n)
        """
    assert_pass_produces(code, "add_guards", expected, part="inspector", is_numbered=True)
