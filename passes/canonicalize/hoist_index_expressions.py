"""Hoist the invariant index expressions that are costly to analyse into the prologue.

These are the trip count of a loop with a variable step, and a select inside a subscript, such as
the lower bound of a Fortran pointer. Each select doubles the number of isl's cases.
"""

from dataclasses import replace

from sdfg.ir.expressions import (
    Const,
    Expr,
    Op,
    Var,
    collect_loads,
    map_operands,
    variables,
    walk_subexpressions,
)
from sdfg.ir.nodes import Tasklet
from sdfg.ir.types import Type
from sdfg.ir.walk import memlets, rewrite_expressions
from sdfg.passes.analysis.side_effects import find_trapping_divisors
from sdfg.passes.core.region import Region, create_variable


def hoist_index_expressions(region: Region) -> Region:
    hoisted_vars: dict[Expr, Var] = {}

    steps = (step for memlet, _ in memlets(region.body) for step in memlet.indices)
    subexprs = (subexpr for step in steps for subexpr in walk_subexpressions(step.value))
    selects = {
        subexpr for subexpr in subexprs if isinstance(subexpr, Op) and subexpr.name == "select"
    }

    def hoist_expr(expr: Expr) -> Expr:
        is_quotient = (
            isinstance(expr, Op) and expr.name == "floordiv" and not isinstance(expr.args[1], Const)
        )
        is_select = expr in selects and all(
            subexpr.type.is_integer or subexpr.type is Type.BOOL
            for subexpr in walk_subexpressions(expr)
        )
        if not (is_quotient or is_select) or collect_loads(expr) or find_trapping_divisors(expr):
            return map_operands(expr, hoist_expr)
        if not variables(expr) <= region.inputs:
            return map_operands(expr, hoist_expr)
        return hoisted_vars.setdefault(
            expr, create_variable("trips" if is_quotient else "offset", expr.type)
        )

    body = rewrite_expressions(region.body, hoist_expr)
    definitions = (Tasklet(var, value, region.loc) for value, var in hoisted_vars.items())
    return replace(
        region,
        body=body,
        prologue=(*region.prologue, *definitions),
        inputs=region.inputs.union(hoisted_vars.values()),
    )
