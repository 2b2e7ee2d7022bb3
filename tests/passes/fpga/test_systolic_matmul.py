"""The matching of matrix multiplications, and the sizing of their systolic arrays."""

from dataclasses import replace

import pytest

from sdfg.passes.fpga.systolic_matmul import plan_matmul_kernel
from tests.passes.fpga.steps import LARGE_BUDGET, find_first_loop
from tests.passes.harness import assert_pass_produces, get_refusal, run_pass
from tests.support.c_kernels import I, J, K

UPDATE = "c[i * n + j] += a[i * n + k] * b[k * n + j];"
MATMUL = f"{I} {J} {K} {UPDATE}"


def plan_kernel(code, budget):
    region = run_pass(code, "allocate_first", target="fpga").after
    return plan_matmul_kernel(*find_first_loop(region), budget)


def get_matmul_refusal(code, budget=LARGE_BUDGET):
    def plan_first_loop(region):
        plan_matmul_kernel(*find_first_loop(region), budget)

    return get_refusal(code, plan_first_loop, after="allocate_first", target="fpga")


def test_matmul_becomes_one_kernel():
    assert_pass_produces(
        MATMUL,
        "form_dataflow",
        """
        map one thread in 0:1 [grid]
          passed = c[0][0]
          passed = a[0][0]
          passed = b[0][0]
          passed = n
        """,
        target="fpga",
    )


def test_small_budget_reduces_processing_elements_before_lanes():
    assert (
        plan_kernel(MATMUL, LARGE_BUDGET).estimate.description == "16 processing elements, 8 wide"
    )
    assert (
        plan_kernel(MATMUL, replace(LARGE_BUDGET, dsps=400)).estimate.description
        == "4 processing elements, 8 wide"
    )


def test_processing_element_that_exceeds_the_budget_is_refused():
    assert (
        get_matmul_refusal(MATMUL, replace(LARGE_BUDGET, dsps=5))
        == "1: a single processing element needs 11 DSPs, above the budget of 5"
    )


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (
            f"{I} {J} b[i] += a[i * n + j] * c[j];",
            "1: loop i does not start a perfect nest of two parallel loops",
        ),
        (
            f"{I} {J} c[i * n + j] = a[i * n + j];",
            "1: loop j contains no reduction loop with a single update",
        ),
        (
            f"{I} {J} for (int k = 0; k < 6; k++) {UPDATE}",
            "1: loop k has 6 iterations, below the systolic array's minimum of 8",
        ),
        (
            f"{I} {J} for (int k = 0; k < i; k++) {UPDATE}",
            "1: the bound i of loop k is not invariant",
        ),
    ],
    ids=["matrix-vector product", "copy", "short reduction", "triangular operand"],
)
def test_other_nests_are_refused(code, expected):
    assert get_matmul_refusal(code) == expected
