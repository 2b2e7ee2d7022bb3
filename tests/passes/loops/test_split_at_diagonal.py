"""Index-set splitting of an inner loop for a strip of lanes, here `16 <= i < 32`."""

from dataclasses import replace

from sdfg.ir.expressions import Const
from sdfg.passes.loops.split_at_diagonal import split_at_diagonal, split_common_iterations
from tests.passes.harness import assert_pass_produces


def split_inner_loop(region):
    (outer,) = region.body
    parts = split_at_diagonal(outer.body[0], outer.index, Const(16), Const(32))
    return replace(region, body=(replace(outer, body=tuple(parts)),))


def isolate_common_iterations(region):
    (outer,) = region.body
    body, _ = split_common_iterations(outer.body, outer.index, Const(16), Const(31))
    return replace(region, body=(replace(outer, body=body),))


STRIP = "for (int i = 16; i < 32; i++)"


def test_diagonal_condition_remains_only_near_diagonal():
    code = f"{STRIP} for (int j = 0; j < 99; j++) if (j != i) a[i] += b[j];"
    expected = """
        loop i in 16:32
          loop j in 0:8
            a[i] = a[i] + b[j]
          loop j in 8:40
            if j != i
              a[i] = a[i] + b[j]
          loop j in 40:99
            a[i] = a[i] + b[j]
        """
    assert_pass_produces(code, split_inner_loop, expected, after="add_guards")


def test_triangular_loop_is_split_after_common_iterations():
    code = f"{STRIP} for (int j = 0; j < i; j++) a[i] += b[j];"
    expected = """
        loop i in 16:32
          loop j in 0:16
            a[i] = a[i] + b[j]
          loop j in 16:i
            a[i] = a[i] + b[j]
        """
    assert_pass_produces(code, isolate_common_iterations, expected, after="add_guards")
