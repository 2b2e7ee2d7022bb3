"""Peeling of the iterations at a loop's boundaries."""

import pytest

from sdfg.passes.loops.peel_boundaries import peel_loop
from tests.passes.harness import assert_pass_produces
from tests.passes.loop_rewrites import get_loop_refusal
from tests.support.c_kernels import I

STEP = "peel_boundaries"


def test_periodic_boundary_is_peeled():
    code = f"{I} a[i] = b[(i + 1) % n];"
    expected = """
        map i in 0:max(n - 1, 0) [parallel]
          a[i] = b[i + 1]
        loop i in max(n - 1, 0):n
          a[i] = b[(i + 1) % n]
        """
    assert_pass_produces(code, STEP, expected)


def test_clamped_boundary_is_peeled():
    code = f"{I} a[i] = b[i - 1 > 0 ? i - 1 : 0];"
    expected = """
        loop i in 0:min(1, max(n, 0))
          a[i] = b[max(i - 1, 0)]
        map i in min(1, max(n, 0)):n [parallel]
          a[i] = b[i - 1]
        """
    assert_pass_produces(code, STEP, expected)


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (
            f"{I} a[i] = b[i % 3];",
            "peeling up to 64 iterations off each end of loop i makes no access contiguous",
        ),
        (
            "for (int i = 0; i < 12; i++) a[i] = b[(i + 1) % 12];",
            "loop i has a trip count of 12, below the minimum of 16",
        ),
    ],
)
def test_unprofitable_peeling_is_refused(code, reason):
    assert get_loop_refusal(code, STEP, peel_loop) == reason
