"""Invariant divisions and selects in index expressions move to the prologue."""

from tests.passes.harness import assert_pass_produces, assert_unchanged_by
from tests.support.c_kernels import I


def test_select_in_subscript_is_hoisted():
    code = f"{I} a[i + (n > 4 ? 1 : n)] = 0;"
    expected = """
        offset = n > 4 ? 1 : n
        loop i in 0:n
          a[i + offset] = 0.0
        """
    assert_pass_produces(code, "name_invariants", expected, part="all")


def test_trip_count_of_variable_step_is_hoisted():
    code = "for (int i = 0; i < 100; i += n) a[i] = 0;"
    expected = """
        trips = floordiv(n + 99, max(n, 1))
        assume 1 <= n <= 9223372036854775807
        loop i in 0:trips
          a[i * n] = 0.0
        """
    assert_pass_produces(code, "name_invariants", expected, part="all")


def test_select_on_loop_index_is_not_hoisted():
    code = f"{I} a[i > 4 ? 1 : i] = 0;"
    assert_unchanged_by(code, "name_invariants")
