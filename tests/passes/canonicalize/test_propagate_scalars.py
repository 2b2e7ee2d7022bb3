"""Definitions of integers and pointers are substituted into their uses."""

from sdfg.passes.canonicalize.propagate_scalars import propagate_copies, propagate_scalars
from tests.passes.harness import assert_pass_produces
from tests.support.c_kernels import I


def test_index_temporary_and_row_pointer_are_substituted():
    code = f"{I} {{ int k = i + 1; double *row = a + n; row[k] = 0; }}"
    expected = """
        i = 0
        while i < n
          k = i + 1
          row = &a[n]
          a[n + (i + 1)] = 0.0
          i = i + 1
        """
    assert_pass_produces(code, propagate_scalars, expected, after="inline_calls")


def test_floating_point_arithmetic_is_not_substituted():
    code = f"{I} {{ double x = b[i] * 2, y = x; a[i] = y; }}"
    expected = """
        i = 0
        while i < n
          x = b[i] * 2.0
          y = x
          a[i] = x
          i = i + 1
        """
    assert_pass_produces(code, propagate_scalars, expected, after="inline_calls")


def test_values_of_both_arms_merge_into_select():
    code = f"{I} {{ int k; if (i > 0) k = i - 1; else k = 0; a[k] = 0; }}"
    expected = """
        i = 0
        while i < n
          k = 0
          if i > 0
            k = i - 1
          else
            k = 0
          a[i > 0 ? i - 1 : 0] = 0.0
          i = i + 1
        """
    assert_pass_produces(code, propagate_scalars, expected, after="inline_calls")


def test_copy_propagation_keeps_named_expressions():
    code = f"{I} {{ int k = i + 1, m = k; a[m] = 0; }}"
    expected = """
        i = 0
        while i < n
          k = i + 1
          m = k
          a[k] = 0.0
          i = i + 1
        """
    assert_pass_produces(code, propagate_copies, expected, after="inline_calls")
