"""Booleans in memory are accessed as bytes."""

from dataclasses import replace

from sdfg.ir.types import Type
from sdfg.ir.walk import memlets
from sdfg.passes.canonicalize.widen_booleans import widen_booleans
from tests.passes.harness import (
    assert_pass_produces,
    run_pass,
)
from tests.support.c_kernels import I

CODE = f"{I} mask[i] = !mask[i];"
OPTIONS = {"after": "simplify", "prelude": "_Bool *mask;"}


def widen_region(region):
    return replace(region, body=widen_booleans(region.body))


def test_boolean_load_is_compared_with_zero():
    code = f"{I} if (mask[i]) a[i] = 0;"
    expected = """
        loop i in 0:n
          if mask[i] != 0
            a[i] = 0.0
        """
    assert_pass_produces(code, widen_region, expected, **OPTIONS)


def test_loads_and_stores_have_byte_type():
    result = run_pass(CODE, widen_region, **OPTIONS)
    assert [memlet.type for memlet, _ in memlets(result.before.body)] == [Type.BOOL] * 2
    assert [memlet.type for memlet, _ in memlets(result.after.body)] == [Type.U8] * 2
