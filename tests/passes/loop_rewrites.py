"""Utilities for the tests of passes that rewrite one loop at a time. They extend `harness`."""

from dataclasses import replace

import pytest

from sdfg.ir.expressions import Op, map_operands
from sdfg.ir.printer import format_body
from sdfg.ir.walk import rewrite_expressions
from sdfg.passes.core.region import Refusal
from tests.passes.harness import find_outer_loops, run_pass


def get_loop_refusal(code, step, rewrite_loop, **options):
    """Return why `rewrite_loop` refuses the first loop in the input of `step`.

    Such a pass discards the Refusal and keeps the loop, so `step` must leave the body unchanged.
    """
    result = run_pass(code, step, **options)
    assert format_body(result.after.body) == format_body(result.before.body)
    with pytest.raises(Refusal) as caught:
        rewrite_loop(*find_outer_loops(result.before)[0])
    return caught.value.reason


def replace_fmax(region, operation):
    """Replace each `fmax` in `region` with `operation`, which only Fortran's MAX lifts to."""

    def replace_operation(expr):
        expr = map_operands(expr, replace_operation)
        is_fmax = isinstance(expr, Op) and expr.name == "fmax"
        return replace(expr, name=operation) if is_fmax else expr

    return replace(region, body=rewrite_expressions(region.body, replace_operation))
