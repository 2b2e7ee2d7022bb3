"""Complex arithmetic is lowered to pairs of reals."""

from dataclasses import replace

from sdfg.passes.canonicalize.lower_complex import lower_complex
from tests.passes.harness import (
    assert_pass_produces,
)
from tests.support.c_kernels import I

PRELUDE = "double _Complex *x, *y;"


def lower_region(region):
    return replace(region, body=lower_complex(region.body, frozenset()))


def test_sum_is_lowered_componentwise():
    code = f"{I} {{ double _Complex z = x[i] + y[i]; y[i] = -z; }}"
    expected = """
        loop i in 0:n
          z_re = x[i].real + y[i].real
          z_im = x[i].imag + y[i].imag
          y[i].real = -z_re
          y[i].imag = -z_im
        """
    assert_pass_produces(code, lower_region, expected, after="simplify", prelude=PRELUDE)


def test_in_place_product_reads_operands_before_storing():
    code = f"{I} y[i] = y[i] * x[i];"
    expected = """
        loop i in 0:n
          part = y[i].real * x[i].imag + y[i].imag * x[i].real
          y[i].real = y[i].real * x[i].real - y[i].imag * x[i].imag
          y[i].imag = part
        """
    assert_pass_produces(code, lower_region, expected, after="simplify", prelude=PRELUDE)
