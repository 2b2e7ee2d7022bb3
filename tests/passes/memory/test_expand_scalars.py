"""A nest's private scalars become array elements."""

from sdfg.ir.nodes import Allocate
from sdfg.passes.memory.expand_scalars import ScalarExpansion
from tests.passes.harness import assert_pass_produces, assert_pass_refuses, create_loop_pass
from tests.support.c_kernels import I, J


def expand_loop(loop, context):
    expansion = ScalarExpansion(loop, context)
    body = (expansion.nest,)
    for pointer, size in expansion.buffers.items():
        body = (Allocate(pointer, size, body, loop.loc),)
    return body


EXPAND_SCALARS = create_loop_pass(expand_loop)


def test_scalar_gets_one_element_per_iteration():
    code = f"{I} {{ double x = b[i] * 2; {J} a[i * n + j] *= x; }}"
    expected = """
        allocate x, max(n, 1) * 8 bytes
          loop i in 0:n
            x[i] = b[i] * 2.0
            loop j in 0:n
              a[i][j] = a[i][j] * x[i]
        """
    assert_pass_produces(code, EXPAND_SCALARS, expected, after="add_guards")


def test_accumulator_reuses_its_final_element():
    code = f"{I} {{ double x = 0; {J} x += a[i * n + j]; b[i] = x; }}"
    expected = """
        loop i in 0:n
          b[i] = 0.0
          loop j in 0:n
            b[i] = b[i] + a[i][j]
        """
    assert_pass_produces(code, EXPAND_SCALARS, expected, after="add_guards")


def test_live_out_scalar_is_refused():
    code = f"{I} {{ s += b[i]; {J} a[i * n + j] *= s; }}"
    expected = "1: the scalar s is not private to one of the outer 2 loops of the nest of loop i"
    assert_pass_refuses(code, EXPAND_SCALARS, expected, after="add_guards")


def test_data_dependent_control_flow_is_refused():
    code = f"""
        {I}
          if (b[i] > 0) {J} a[i * n + j] = 0;
        """
    expected = "2: the nest of loop i has non-affine control flow: if b[i] > 0.0"
    assert_pass_refuses(code, EXPAND_SCALARS, expected, after="add_guards")
