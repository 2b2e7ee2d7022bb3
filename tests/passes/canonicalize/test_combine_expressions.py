"""Single-use temporaries and small branches are combined into single tasklets."""

from tests.passes.harness import assert_pass_produces, assert_unchanged_by
from tests.support.c_kernels import I


def test_temporaries_are_forwarded_into_their_use():
    code = f"{I} {{ double x = a[i] * 2, y = x + 1; b[i] = y; }}"
    expected = """
        loop i in 0:n
          b[i] = a[i] * 2.0 + 1.0
        """
    assert_pass_produces(code, "tidy_expressions", expected)


def test_two_armed_branch_becomes_select():
    code = f"{I} {{ if (a[i] > 0) b[i] = a[i]; else b[i] = 0; }}"
    expected = """
        loop i in 0:n
          b[i] = a[i] > 0.0 ? a[i] : 0.0
        """
    assert_pass_produces(code, "tidy_expressions", expected)


def test_integer_select_becomes_minimum():
    code = f"{I} p[i] = p[i] < n ? p[i] : n;"
    expected = """
        loop i in 0:n
          p[i] = min(p[i], n)
        """
    assert_pass_produces(code, "tidy_expressions", expected)


def test_conditional_accumulation_stays_a_branch():
    code = f"{I} if (a[i] > 0) s += a[i];"
    assert_unchanged_by(code, "tidy_expressions")
