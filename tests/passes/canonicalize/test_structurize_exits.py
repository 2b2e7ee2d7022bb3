"""Jumps become branches where that duplicates little code."""

from sdfg.passes.canonicalize.structurize_exits import structurize_exits
from tests.passes.harness import assert_pass_produces, format_part, optimize_kernel
from tests.support.c_kernels import I, J


def test_continue_becomes_negated_branch():
    code = f"{I} {{ if (a[i] < 0) continue; b[i] = 1; }}"
    expected = """
        i = 0
        while i < n
          if !(a[i] < 0.0)
            b[i] = 1.0
          i = i + 1
        """
    assert_pass_produces(code, structurize_exits, expected, after="inline_calls")


def test_tail_is_duplicated_into_both_arms():
    code = f"{I} {{ if (p[i]) {{ if (a[i] < 0) continue; a[i] = 0; }} b[i] = 1; }}"
    expected = """
        i = 0
        while i < n
          if p[i] != 0
            if !(a[i] < 0.0)
              a[i] = 0.0
              b[i] = 1.0
          else
            b[i] = 1.0
          i = i + 1
        """
    assert_pass_produces(code, structurize_exits, expected, after="inline_calls")


def test_tail_with_loop_is_not_duplicated():
    code = f"{I} {{ if (p[i]) {{ if (a[i] < 0) continue; }} {J} b[j] = 1; }}"
    text = format_part(optimize_kernel(code, structurize_exits, after="inline_calls"), "body")
    assert text.count("exit ") == text.count("b[j] = 1.0") == 1
