"""An invariant array element lives in a scalar during an innermost loop."""

from sdfg.passes.memory.promote_invariant_accesses import (
    promote_invariant_accesses,
    promote_loop_accesses,
)
from tests.passes.harness import assert_pass_produces, assert_pass_refuses, create_loop_pass
from tests.support.c_kernels import I, J

PROMOTE_IN_LOOP = create_loop_pass(promote_loop_accesses)


def test_accumulator_element_becomes_scalar():
    code = f"{I} {J} c[i] += a[i * n + j];"
    expected = """
        loop i in 0:n
          c = c[i]
          loop j in 0:n
            c = c + a[i][j]
          c[i] = c
        """
    assert_pass_produces(code, promote_invariant_accesses, expected, after="add_guards")


def test_aliased_element_is_refused():
    code = f"{I} a[0] += a[i];"
    expected = "1: loop i has no promotable invariant element"
    assert_pass_refuses(code, PROMOTE_IN_LOOP, expected, after="add_guards")


def test_outer_loop_is_refused():
    code = f"{I} {J} c[i] += a[i * n + j];"
    expected = "1: loop i is not innermost"
    assert_pass_refuses(code, PROMOTE_IN_LOOP, expected, after="add_guards")
