"""Which operations let generated code round differently from each reference."""

from dataclasses import replace

import pytest

from sdfg.ir.expressions import Const, Op, OpFlags, Var
from sdfg.ir.nodes import Tasklet
from sdfg.ir.types import Type
from sdfg.passes.analysis.rounding import allows_inexact_results
from tests.passes.harness import optimize_kernel

X = Var("x", Type.F64)
HOST_VARIANT = OpFlags.VECTOR_MATH | OpFlags.HOST_VARIANT


@pytest.mark.parametrize(
    ("name", "args", "freedom", "differs_from_host", "differs_from_scalar"),
    [
        ("add", (X, X), OpFlags.NONE, False, False),
        ("add", (X, X), OpFlags.REASSOCIATE, True, True),
        ("fma", (X, X, X), OpFlags.NONE, False, False),
        ("fma", (X, X, X), OpFlags.CONTRACT, True, True),
        ("maximum", (X, X), OpFlags.NONE, True, True),
        ("exp", (X,), OpFlags.NONE, False, False),
        ("exp", (X,), OpFlags.VECTOR_MATH, True, True),
        ("exp", (X, Const(1, Type.I32)), HOST_VARIANT, False, True),
    ],
)
def test_inexact_operations(name, args, freedom, differs_from_host, differs_from_scalar):
    region = optimize_kernel("for (int i = 0; i < n; i++) a[i] = 0;", "add_guards")
    region = replace(region, body=(Tasklet(X, Op(name, args, Type.F64, freedom), region.loc),))
    assert allows_inexact_results(region, reference_has_vector_math=True) == differs_from_host
    assert allows_inexact_results(region, reference_has_vector_math=False) == differs_from_scalar
