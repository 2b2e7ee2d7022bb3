"""The passes that prepare nests for streaming, and replace them with dataflow kernels.

The body of a kernel only lists its arguments: one element of each array, and the scalars.
"""

from sdfg.passes.fpga.target_data import get_kernel_designs
from tests.passes.harness import (
    assert_pass_produces,
    assert_unchanged_by,
    collect_remarks,
    run_pass,
)
from tests.support.c_kernels import I

ARRAYS = "double x[100], y[100];"
INTERIOR = "for (int i = 1; i < 99; i++)"
SMOOTHING = f"{INTERIOR} y[i] = x[i - 1] + x[i + 1]; {INTERIOR} x[i] = y[i - 1] + y[i + 1];"


def describe_kernels(code):
    region = run_pass(code, "form_dataflow", target="fpga", prelude=ARRAYS).after
    return [kernel.estimate.description for kernel in get_kernel_designs(region).values()]


def test_reduction_is_distributed_out_of_a_map():
    assert_pass_produces(
        f"{I} {{ a[i] = b[i] + 1; s = fmax(s, b[i]); }}",
        "split_off_reductions",
        """
        s = 0.0
        loop i in 0:n
          a[i] = b[i] + 1.0
        loop i in 0:n
          s = fmax(s, b[i])
        """,
        target="fpga",
    )


def test_reduction_without_a_map_is_not_distributed():
    assert_unchanged_by(f"{I} s = fmax(s, b[i]);", "split_off_reductions", target="fpga")


def test_allocation_is_hoisted_out_of_a_time_loop():
    assert_pass_produces(
        f"for (int t = 0; t < n; t++) {{ double w[n]; {I} w[i] = a[i]; {I} a[i] = w[n - 1 - i]; }}",
        "allocate_first",
        """
        allocate w, 8 * n bytes
          loop t in 0:n
            map i in 0:n [parallel]
              w[i] = a[i]
            map i in 0:n [parallel]
              a[i] = w[n - i - 1]
        """,
        target="fpga",
    )


def test_allocation_of_loop_variant_size_is_not_hoisted():
    code = """
        for (int t = 1; t < n; t++) {
          double w[t];
          for (int i = 0; i < t; i++) w[i] = a[i];
          for (int i = 0; i < t; i++) a[i] = w[t - 1 - i];
        }
    """
    assert_unchanged_by(code, "allocate_first", target="fpga")


def test_two_stencils_become_one_kernel():
    assert_pass_produces(
        SMOOTHING,
        "form_dataflow",
        """
        map one thread in 0:1 [grid]
          passed = y[0]
          passed = x[0]
          passed = x_first
          passed = x_last
          passed = y_first
          passed = y_last
        """,
        target="fpga",
        prelude=ARRAYS,
    )
    assert describe_kernels(SMOOTHING) == ["a pipeline of 2 stages, 8 wide"]


def test_time_loop_is_unrolled_into_one_kernel():
    code = f"for (int t = 0; t < 3; t++) {{ {SMOOTHING} }}"
    assert_pass_produces(
        code,
        "form_dataflow",
        """
        loop pass in 0:1
          t = pass * 3
          map one thread in 0:1 [grid]
            passed = y[0]
            passed = x[0]
            passed = t
            passed = x_first
            passed = x_last
            passed = y_first
            passed = y_last
        """,
        target="fpga",
        prelude=ARRAYS,
    )
    assert describe_kernels(code) == [
        "a pipeline of 6 stages, 8 wide, for 3 steps of the loop at k.c:1"
    ]


def test_loop_that_cannot_be_streamed_gets_a_remark():
    code = f"{I} a[i + 1] += a[i];"
    assert_unchanged_by(code, "form_dataflow", target="fpga")
    assert collect_remarks(code, "form_dataflow", target="fpga") == [
        "1: not streamed: loop i is not parallel"
    ]
