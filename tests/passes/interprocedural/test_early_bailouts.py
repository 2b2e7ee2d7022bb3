"""Regions that are likely to fail later are refused before the slow analyses."""

from sdfg.passes.interprocedural.early_bailouts import refuse_many_selects, refuse_variant_strides
from tests.passes.harness import assert_pass_refuses, assert_unchanged_by
from tests.support.c_kernels import I, J


def test_stride_that_depends_on_outer_index_is_refused():
    code = f"""
        {I} {{
          double (*m)[i + 1] = (void *)a;
          {J} m[j][0] = 1;
        }}
        """
    expected = "3: a stride of m[j][0] is not invariant in the region"
    assert_pass_refuses(code, refuse_variant_strides, expected, after="inline_calls")


def test_invariant_stride_is_accepted():
    code = f"{I} {{ double (*m)[n] = (void *)a; {J} m[j][i] = 1; }}"
    assert_unchanged_by(code, refuse_variant_strides, after="inline_calls")


def test_six_selects_are_refused():
    code = f"""
        {I} a[i] = b[i > 1 ? i : 0] + b[i > 2 ? i : 0] + b[i > 3 ? i : 0]
          + b[i > 4 ? i : 0] + b[i > 5 ? i : 0] + b[i > 6 ? i : 0];
        """
    expected = "1: the subscripts contain 6 selects, above the limit of 5"
    assert_pass_refuses(code, refuse_many_selects, expected, after="simplify")


def test_one_select_is_accepted():
    code = f"{I} a[i] = b[i > 1 ? i : 0];"
    assert_unchanged_by(code, refuse_many_selects, after="simplify")
