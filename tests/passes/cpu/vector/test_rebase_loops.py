"""Normalization of constant-length loops to start at zero."""

from sdfg.passes.cpu.vector.rebase_loops import rebase_loops
from tests.passes.harness import assert_pass_produces, assert_unchanged_by
from tests.support.c_kernels import I

STEP = "rebase_lanes"


def test_loop_with_constant_trip_count_starts_at_zero():
    code = f"{I} for (long j = i; j < i + 16L; j++) a[j] += b[i];"
    expected = """
        loop i in 0:n
          map j_lane in 0:16 [parallel]
            a[i + j_lane] = a[i + j_lane] + b[i]
        """
    assert_pass_produces(code, rebase_loops, expected, after="mark_maps")


def test_loop_with_symbolic_trip_count_keeps_its_start():
    assert_unchanged_by(f"{I} for (int j = i; j < n; j++) a[i * n + j] = 1;", STEP)
