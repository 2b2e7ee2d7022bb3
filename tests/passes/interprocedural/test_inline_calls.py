"""Calls are replaced with the bodies of their callees."""

from sdfg.passes.interprocedural import inline_calls
from tests.passes.harness import assert_pass_produces, assert_pass_refuses
from tests.support.c_kernels import I


def test_call_becomes_bindings_and_callee_body():
    prelude = "static void clear(double *x) { *x = 0; }"
    code = f"{I} clear(a + i);"
    expected = """
        i = 0
        while i < n
          x = &a[i]
          block clear
            *x = 0.0
          i = i + 1
        """
    assert_pass_produces(code, "inline_calls", expected, prelude=prelude)


def test_unsequenced_call_with_side_effect_is_refused():
    prelude = "static double bump(double *x) { return ++*x; }"
    code = f"{I} a[i] = b[0] + bump(b);"
    expected = "1: the call to bump has side effects and is unsequenced in its expression"
    assert_pass_refuses(code, "inline_calls", expected, prelude=prelude)


def test_region_above_size_limit_is_refused(monkeypatch):
    monkeypatch.setattr(inline_calls, "MAX_INLINED_NODES", 5)
    prelude = "static void clear(double *x) { x[0] = 0; x[1] = 0; x[2] = 0; }"
    expected = "1: the region has 8 statements after inlining, above the limit of 5"
    assert_pass_refuses(f"{I} clear(a + i);", "inline_calls", expected, prelude=prelude)
