"""Floating-point contraction into FMA."""

from sdfg.ir.expressions import OpFlags
from tests.passes.harness import assert_pass_produces, assert_unchanged_by
from tests.support.c_kernels import I

STEP = "fuse_multiply_add"


def test_products_are_contracted_with_sign_adjustments():
    code = f"{I} {{ a[i] = b[i] * c[i] - a[i]; b[i] = 1 - b[i] * c[i]; }}"
    expected = """
        map i in 0:n [parallel]
          a[i] = fma(b[i], c[i], -a[i])
          b[i] = fma(-b[i], c[i], 1.0)
        """
    assert_pass_produces(code, STEP, expected, op_flags=OpFlags.CONTRACT)


def test_contraction_needs_contract_flag():
    assert_unchanged_by(f"{I} a[i] += b[i] * c[i];", STEP)


def test_serial_reduction_is_not_contracted():
    assert_unchanged_by(f"{I} s += b[i] * c[i];", STEP, op_flags=OpFlags.CONTRACT)
