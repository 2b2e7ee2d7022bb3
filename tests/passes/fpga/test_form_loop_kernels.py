"""The conversion of the loops that no dataflow kernel covers to kernels of pipelined loops."""

from tests.passes.harness import assert_pass_produces, get_refusal
from tests.support.c_kernels import I


def test_reduction_becomes_a_loop_kernel():
    assert_pass_produces(
        f"{I} s += a[i];",
        "form_plain_kernels",
        """
        s = 0.0
        map one thread in 0:1 [grid]
          loop i in 0:n
            s = s + a[i]
        """,
        target="fpga",
    )


def test_large_private_array_is_allocated_outside_the_kernel():
    code = """
        for (int i = 0; i < 4; i++) {
          double w[4096];
          for (int j = 0; j < 4096; j++) w[j] = b[j] + i;
          a[i] = w[p[i] & 4095];
        }
    """
    assert_pass_produces(
        code,
        "form_plain_kernels",
        """
        allocate w, 32768 bytes
          map one thread in 0:1 [grid]
            map i in 0:4 [parallel]
              map j in 0:4096 [parallel]
                w[j] = b[j] + f64(i)
              a[i] = w[p[i] & 4095]
        """,
        target="fpga",
    )


def test_region_without_loop_over_an_array_is_refused():
    assert (
        get_refusal(f"{I} a[0] += 1;", "form_plain_kernels", target="fpga")
        == "1: no loop accesses an array, so no kernel has a loop to pipeline"
    )


def test_array_with_fields_of_several_types_is_refused():
    code = f"{I} {{ cells[i + 1].x = cells[i].k; cells[i + 1].k = cells[i].x; }}"
    prelude = "struct { double x; long k; } cells[999];"
    assert (
        get_refusal(code, "form_plain_kernels", target="fpga", prelude=prelude)
        == "1: cells is not accessed as an array of i64 only, and a port has one element type"
    )


def test_allocation_of_loop_variant_size_is_refused():
    code = """
        for (int i = 1; i < n; i++) {
          double w[i];
          for (int j = 0; j < i; j++) w[j] = a[j];
          for (int j = 0; j < i; j++) a[j] = w[i - 1 - j] + a[j / 2];
        }
    """
    assert (
        get_refusal(code, "form_plain_kernels", target="fpga")
        == "2: the size of w, 8 * i bytes, is unknown at the region's entry"
    )


def test_kernel_with_more_arrays_than_axi_masters_is_refused():
    names = [f"x{index}" for index in range(33)]
    prelude = "".join(f"double {name}[100];" for name in names)
    code = f"for (int i = 0; i < 100; i++) s += {' + '.join(f'{name}[i]' for name in names)};"
    assert (
        get_refusal(code, "form_plain_kernels", target="fpga", prelude=prelude)
        == "1: on the u55c, the region's kernels need 33 AXI masters, above the budget of 32"
    )
