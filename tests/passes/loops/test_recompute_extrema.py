"""Recomputation of a maximum whose result depends on the order of its terms."""

from sdfg.passes.loops.recompute_extrema import guard_ambiguous_extrema, recompute_extrema
from tests.passes.harness import assert_becomes, assert_pass_produces, get_refusal
from tests.passes.loop_rewrites import replace_fmax
from tests.support.c_kernels import I

MAXIMUM = f"{I} s = fmax(s, a[i]);"


def recompute_ordered_maximum(region):
    return recompute_extrema(replace_fmax(region, "max"))


def guard_unordered_maximum(region):
    return guard_ambiguous_extrema(replace_fmax(region, "maximum"))


def test_ordered_version_runs_after_nan_or_zero():
    expected = """
        s = 0.0
        s_before = s
        loop i in 0:n
          s = maximum(s, a[i])
        if s != s || s == 0.0
          s = s_before
          loop i in 0:n
            s = max(s, a[i])
        """
    assert_pass_produces(MAXIMUM, recompute_ordered_maximum, expected, after="add_guards")


def test_nest_that_is_not_idempotent_has_one_version():
    code = f"{I} {{ s = fmax(s, a[i]); a[i] += 1; }}"
    expected = """
        s = 0.0
        loop i in 0:n
          s = max(s, a[i])
          a[i] = a[i] + 1.0
        """
    assert_becomes(code, recompute_ordered_maximum, expected, after="add_guards")


def test_epilogue_falls_back_after_nan_or_zero():
    expected = """
        guard !(s != s || s == 0.0)  # the extremum s does not depend on the order of its terms
        """
    assert_pass_produces(MAXIMUM, guard_unordered_maximum, expected, "epilogue", after="add_guards")


def test_region_that_is_not_idempotent_is_refused():
    code = f"{MAXIMUM} {I} a[i] += 1;"
    assert (
        get_refusal(code, guard_unordered_maximum, after="add_guards")
        == "1: the region is not idempotent, so it cannot fall back if s is a NaN"
    )
