"""Fourier-Motzkin elimination generates the loops of a perfect nest in any order."""

from sdfg.ir.nodes import Loop
from sdfg.ir.walk import find_nodes
from sdfg.passes.analysis.loop_bounds import build_band_inequalities, generate_loops
from tests.passes.harness import assert_pass_produces, assert_pass_refuses, create_loop_pass
from tests.support.c_kernels import I, J


def reverse_nest(loop, _):
    band = list(find_nodes((loop,), Loop))
    order = [band_loop.index for band_loop in reversed(band)]
    system = build_band_inequalities(band)
    return generate_loops(system, order, band[-1].body, loop.loc, is_vectorized=False)


REVERSE_NEST = create_loop_pass(reverse_nest)


def test_triangular_nest_is_interchanged():
    code = f"{I} for (int j = 0; j <= i; j++) a[i * n + j] = 0;"
    expected = """
        if n - 1 >= 0
          loop j in 0:n
            loop i in max(0, j):n
              a[i][j] = 0.0
        """
    assert_pass_produces(code, REVERSE_NEST, expected, after="add_guards")


def test_non_unit_coefficient_is_refused():
    code = f"{I} for (int j = 0; j < 2 * i; j++) a[j] = 0;"
    expected = "1: index i has coefficient 2 in a loop bound; only -1, 0 and 1 are supported"
    assert_pass_refuses(code, REVERSE_NEST, expected, after="add_guards")


def test_bound_with_three_indices_is_refused():
    code = f"{I} {J} for (int k = 0; k < i + j; k++) a[k] = 0;"
    expected = "1: one bound couples loops i, j, k; at most 2 indices are supported"
    assert_pass_refuses(code, REVERSE_NEST, expected, after="add_guards")
