"""The preconditions that loop transformations share."""

import pytest

from sdfg.passes.core.region import Refusal
from sdfg.passes.loops.preconditions import check_body_size, check_trip_count
from tests.passes.harness import find_outer_loops, optimize_kernel
from tests.support.c_kernels import I


def test_body_size_limit_is_inclusive():
    ((loop, _),) = find_outer_loops(optimize_kernel(f"{I} {{ a[i] = 1; b[i] = 2; }}", "add_guards"))
    check_body_size(loop, 2)
    with pytest.raises(Refusal) as caught:
        check_body_size(loop, 1)
    assert caught.value.reason == "the body of loop i has 2 nodes, above the limit of 1"


def test_minimum_trip_count_is_inclusive():
    region = optimize_kernel("for (int i = 0; i < 20; i++) a[i] = 1;", "add_guards")
    ((loop, _),) = find_outer_loops(region)
    check_trip_count(loop, 20)
    with pytest.raises(Refusal) as caught:
        check_trip_count(loop, 21)
    assert caught.value.reason == "loop i has a trip count of 20, below the minimum of 21"
