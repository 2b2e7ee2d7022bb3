"""Statements that affect no store and no live-out scalar are removed."""

from sdfg.passes.canonicalize.dead_code import remove_dead_code
from tests.passes.harness import assert_pass_produces
from tests.support.c_kernels import I


def test_overwritten_assignment_is_removed():
    code = f"{I} {{ double x = a[i]; x = b[i]; c[i] = x; }}"
    expected = """
        i = 0
        while i < n
          x = b[i]
          c[i] = x
          i = i + 1
        """
    assert_pass_produces(code, remove_dead_code, expected, after="inline_calls")


def test_scalar_used_only_by_its_own_update_is_removed():
    code = f"double total = 0; {I} {{ total += a[i]; s += b[i]; }}"
    expected = """
        s = 0.0
        i = 0
        while i < n
          s = s + b[i]
          i = i + 1
        """
    assert_pass_produces(code, remove_dead_code, expected, after="inline_calls")


def test_call_that_may_set_errno_is_kept():
    code = f"{I} {{ double x = fabs(a[i]), y = sqrt(a[i]); }}"
    expected = """
        i = 0
        while i < n
          y = sqrt(a[i])
          i = i + 1
        """
    assert_pass_produces(code, remove_dead_code, expected, after="inline_calls")
