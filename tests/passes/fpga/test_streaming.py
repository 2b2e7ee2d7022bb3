"""The choice of the lane count and the buffer sizes of a dataflow kernel."""

from dataclasses import replace

import pytest

from sdfg.passes.core.region import Refusal
from sdfg.passes.fpga.streaming import plan_streaming_kernel
from tests.passes.fpga.steps import LARGE_BUDGET, build_graph
from tests.passes.harness import run_pass
from tests.support.c_kernels import I, J

STENCIL = f"{I} {J} a[i * n + j] = b[i * n + j] + b[(i + 1) * n + j];"


def plan_stencil(budget):
    region = run_pass(STENCIL, "allocate_first", target="fpga").after
    return plan_streaming_kernel(build_graph(region), region, budget)


def test_kernel_reads_one_word_per_cycle_and_guards_its_row_length():
    kernel = plan_stencil(LARGE_BUDGET)
    assert kernel.lane_count == 8
    assert [guard.reason for guard in kernel.guards] == [
        "a row fits buffers of 8192 elements",
        "the rows of b are contiguous",
        "the rows of a are contiguous",
    ]


def test_lane_count_is_halved_until_the_kernel_fits():
    """The two ports take 24 DSPs, and each lane's addition takes 3."""
    assert plan_stencil(replace(LARGE_BUDGET, dsps=24 + 3 * 3)).lane_count == 2


def test_kernel_that_exceeds_the_budget_with_one_lane_is_refused():
    with pytest.raises(Refusal) as error_info:
        plan_stencil(replace(LARGE_BUDGET, dsps=20))
    assert (
        error_info.value.reason
        == "the smallest dataflow kernel needs 27 DSPs, above the budget of 20"
    )
