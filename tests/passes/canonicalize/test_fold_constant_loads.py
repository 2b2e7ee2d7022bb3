"""Loads from constant arrays at constant subscripts become constants."""

from sdfg.passes.canonicalize.fold_constant_loads import fold_constant_loads
from tests.passes.harness import assert_pass_produces, assert_unchanged_by
from tests.support.c_kernels import I


def test_load_at_constant_subscript_is_folded():
    prelude = "static const double weights[] = {0.25, 0.5};"
    code = f"{I} a[i] = weights[1] * weights[p[i]];"
    expected = """
        i = 0
        while i < n
          a[i] = 0.5 * weights[p[i]]
          i = i + 1
        """
    assert_pass_produces(code, fold_constant_loads, expected, after="inline_calls", prelude=prelude)


def test_load_from_mutable_array_is_not_folded():
    prelude = "double weights[] = {0.25, 0.5};"
    code = f"{I} a[i] = weights[1];"
    assert_unchanged_by(code, fold_constant_loads, after="inline_calls", prelude=prelude)
