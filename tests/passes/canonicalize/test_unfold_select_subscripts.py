"""A load with a data-dependent select in its subscript becomes a select of loads."""

from tests.passes.harness import assert_pass_produces, assert_unchanged_by
from tests.support.c_kernels import I


def test_upwind_subscript_becomes_select_of_loads():
    code = f"{I} {{ int k = c[i] > 0 ? i : i + 1; b[i] = a[k]; }}"
    expected = """
        loop i in 0:n
          test = c[i] > 0.0
          b[i] = test ? a[i] : a[i + 1]
        """
    assert_pass_produces(code, "choose_loads", expected)


def test_affine_select_stays_in_subscript():
    code = f"{I} {{ int k = i > 0 ? i - 1 : i; b[i] = a[k]; }}"
    assert_unchanged_by(code, "choose_loads")
