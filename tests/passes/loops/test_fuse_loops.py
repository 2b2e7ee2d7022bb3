"""Fusion of adjacent loops."""

import pytest

from sdfg.passes.loops.fuse_loops import fuse_loop_pair, fuse_maps
from tests.passes.harness import assert_pass_produces, assert_unchanged_by, find_outer_loops
from tests.passes.loop_rewrites import get_loop_refusal
from tests.support.c_kernels import I, J


def test_loops_with_common_array_are_fused():
    code = f"{I} a[i] = 2 * b[i]; {J} c[j] = a[j];"
    expected = """
        map i in 0:n [parallel]
          a[i] = 2.0 * b[i]
          c[i] = a[i]
        """
    assert_pass_produces(code, "fuse_loops", expected)


def test_shifted_range_is_aligned():
    code = f"{I} a[i] = 2 * b[i]; for (long j = 1; j <= n; j++) c[j - 1] = a[j - 1];"
    expected = """
        map i in 0:n [parallel]
          a[i] = 2.0 * b[i]
          c[i] = a[i]
        """
    assert_pass_produces(code, "fuse_loops", expected)


def test_fuse_maps_fuses_nests_of_maps():
    code = f"{I} {J} a[i * n + j] = 1; {I} {J} b[i * n + j] = a[i * n + j];"
    expected = """
        map i in 0:n [parallel]
          map j in 0:n [parallel]
            a[i][j] = 1.0
            b[i][j] = a[i][j]
        """
    assert_pass_produces(code, fuse_maps, expected, after="mark_maps")


def test_fuse_maps_keeps_reduction_nest_separate():
    code = f"{I} c[i] = 0; {I} {J} c[i] += a[i * n + j];"
    assert_unchanged_by(code, fuse_maps, after="mark_maps")


@pytest.mark.parametrize(
    ("second_loop", "reason"),
    [
        (
            "for (int j = 1; j < n; j++) c[j] = a[j];",
            "loops i and j have different ranges, 0:n and 1:n",
        ),
        (f"{J} c[j] = 0;", "loops i and j access no common array"),
        (
            f"{J} c[j] = a[j + 1];",
            "a[i] and a[j + 1] may access one element in different iterations of loops i and j",
        ),
        (f"{J} c[j + 1] = c[j] + b[j];", "loop j is not parallel"),
        (
            f"{J} c[j] = exp(a[j]);",
            "the final value of errno depends on the order of the calls to exp, sqrt",
        ),
    ],
)
def test_illegal_or_unprofitable_fusion_is_refused(second_loop, reason):
    def fuse_with_next(first, context):
        return fuse_loop_pair(first, *find_outer_loops(context.region)[1])

    code = f"{I} a[i] = sqrt(b[i]); {second_loop}"
    assert get_loop_refusal(code, "fuse_loops", fuse_with_next) == reason
