"""The cost model of unroll-and-jam."""

import pytest

from sdfg.passes.loops.jam_cost_model import (
    estimate_jammed_cycles,
    estimate_recurrence_latency,
    estimate_unjammed_cycles,
)
from tests.passes.harness import find_outer_loops, optimize_kernel
from tests.support.c_kernels import I, J


def get_outer_loop(code):
    return find_outer_loops(optimize_kernel(code, "mark_maps"))[0][0]


@pytest.mark.parametrize(
    ("body", "latency"),
    [
        ("a[i] = a[i] + 1;", 0),
        ("a[i] = a[i + 1] + c[i];", 0),
        ("s += a[i] / b[i];", 2.5),
        ("a[i + 1] = b[i] / a[i] + c[i];", 16.5),
    ],
)
def test_latency_counts_only_loop_carried_operations(body, latency):
    loop = get_outer_loop(f"{I} {body}")
    assert estimate_recurrence_latency(loop.body, loop.index) == pytest.approx(latency, abs=0.1)


@pytest.mark.parametrize(("element", "is_column_wise"), [("j * n + i", True), ("i * n + j", False)])
def test_jamming_is_cheaper_only_for_column_wise_traversal(element, is_column_wise):
    loop = get_outer_loop(f"{I} {J} a[{element}] *= 2;")
    jammed_cycles, is_contiguous = estimate_jammed_cycles(loop)
    assert is_contiguous == is_column_wise
    assert (jammed_cycles < estimate_unjammed_cycles(loop)) == is_column_wise
