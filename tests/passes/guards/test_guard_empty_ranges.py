"""Size tests around loops are removed, or replaced with guards."""

from tests.passes.harness import assert_pass_produces, assert_unchanged_by
from tests.support.c_kernels import I, K


def test_condition_implied_by_loop_bounds_is_removed():
    code = f"{K} if (n > 0) {I} a[i] += 1;"
    expected = """
        loop k in 0:n
          loop i in 0:n
            a[i] = a[i] + 1.0
        """
    assert_pass_produces(code, "skip_size_tests", expected, part="all")


def test_condition_on_small_size_becomes_guard():
    code = f"{K} if (n > 1) {I} a[i] += 1;"
    expected = """
        guard n > 1  # the size test n > 1 holds
        loop k in 0:n
          loop i in 0:n
            a[i] = a[i] + 1.0
        """
    assert_pass_produces(code, "skip_size_tests", expected, part="all")


def test_condition_on_large_size_is_kept():
    code = f"{K} if (n > 100) {I} a[i] += 1;"
    assert_unchanged_by(code, "skip_size_tests")
