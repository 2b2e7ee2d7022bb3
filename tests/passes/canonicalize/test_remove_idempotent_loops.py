"""A loop whose iterations all assign the same scalar values runs once."""

from sdfg.passes.canonicalize.remove_idempotent_loops import remove_idempotent_loops
from tests.passes.harness import assert_pass_produces, assert_unchanged_by
from tests.support.c_kernels import I


def test_idempotent_loop_becomes_branch():
    code = f"{I} s = n * 0.5;"
    expected = """
        s = 0.0
        if 0 < n
          s = f64(n) * 0.5
        """
    assert_pass_produces(code, remove_idempotent_loops, expected, after="simplify")


def test_accumulating_loop_is_kept():
    code = f"{I} s += 0.5;"
    assert_unchanged_by(code, remove_idempotent_loops, after="simplify")
