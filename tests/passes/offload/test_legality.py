"""The checks that refuse a region that a device cannot execute with the same results."""

from dataclasses import replace

import pytest

from sdfg.passes.gpu.grids import form_kernels
from sdfg.passes.offload.legality import reject_inspector
from tests.passes.harness import assert_unchanged_by, get_refusal
from tests.support.c_kernels import I, J

SQUARE_ROOTS = f"{I} a[i] = sqrt(b[i]);"


@pytest.mark.parametrize("step", ["refuse_for_device", "refuse_row_tables"])
def test_legal_region_is_unchanged(step):
    assert_unchanged_by(SQUARE_ROOTS, step, target="opencl")


def test_program_that_reads_floating_point_state_is_refused():
    assert (
        get_refusal(SQUARE_ROOTS, "refuse_for_device", target="opencl", observes_fp_state=True)
        == "1: the program reads the floating-point environment, which a device does not update"
    )


def test_math_call_is_refused_if_program_reads_errno():
    assert (
        get_refusal(SQUARE_ROOTS, "refuse_for_device", target="opencl", observes_errno=True)
        == "1: the program reads errno, which sqrt may set"
    )


def test_region_without_math_call_is_legal_if_program_reads_errno():
    assert_unchanged_by(
        f"{I} a[i] = b[i];", "refuse_for_device", target="opencl", observes_errno=True
    )


def test_array_of_pointers_is_refused():
    assert (
        get_refusal(
            f"{I} {J} rows[i][j] = 1;",
            "refuse_row_tables",
            target="opencl",
            prelude="double **rows;",
        )
        == "1: rows[i][j] is accessed through an array of pointers"
    )


def test_indirect_access_that_needs_an_inspector_is_refused():
    assert (
        get_refusal(f"{I} a[i] = b[p[i]];", reject_inspector, after="add_guards", target="opencl")
        == "1: the guards need an inspector, which would read p on the host"
    )


def test_region_without_inspector_is_unchanged():
    assert_unchanged_by(f"{I} a[i] = b[i];", reject_inspector, after="add_guards", target="opencl")


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("pointers[i] = a + i;", "1: a kernel cannot evaluate the pointer &a[i]"),
        ("a[i] = wide[i];", "1: wide[i] has the type long_double, which kernels do not support"),
        ("a[i] = j0(b[i]);", "1: j0 is not in every device's math library"),
    ],
    ids=["pointer", "long double", "Bessel function"],
)
def test_unsupported_expression_is_refused(statement, expected):
    prelude = "double *pointers[99], j0(double); long double wide[99];"
    assert (
        get_refusal(f"{I} {statement}", "form_kernels", target="opencl", prelude=prelude)
        == expected
    )


def test_inexact_math_function_is_refused_with_host_math():
    def form_kernels_with_host_math(region):
        target = replace(region.settings.target, allows_inexact_math=False)
        return form_kernels(replace(region, settings=replace(region.settings, target=target)))

    assert (
        get_refusal(
            f"{I} a[i] = exp(b[i]);",
            form_kernels_with_host_math,
            after="separate_maps",
            target="opencl",
        )
        == "1: a device's exp rounds differently, which --sdfg-host-math forbids"
    )
