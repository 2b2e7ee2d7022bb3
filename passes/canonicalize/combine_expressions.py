"""Combine single-use temporaries and small branches into single tasklets.

A maximum or a product then has one form, whether it was written with `if`, with `?:` or through a
helper function.
"""

from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.expressions import (
    Expr,
    Memlet,
    Op,
    Var,
    count_subexpressions,
    get_operands,
    map_operands,
    walk_subexpressions,
)
from sdfg.ir.nodes import Body, Branch, Node, Tasklet
from sdfg.ir.operations import SHORT_CIRCUIT
from sdfg.ir.walk import get_inputs, map_bodies, map_expressions, rewrite
from sdfg.passes.analysis.liveness import Liveness
from sdfg.passes.analysis.side_effects import collect_expr_errno_functions
from sdfg.passes.core.region import Region

MAX_EXPR_SIZE = 300


def combine_expressions(region: Region) -> Region:
    body = rewrite(
        _forward_temporaries(region.body, Liveness(region.live_out)), _convert_branch_to_select
    )
    body = _forward_temporaries(body, Liveness(region.live_out))
    return replace(
        region, body=rewrite(body, lambda node: (map_expressions(node, _recognize_min_max),))
    )


def _convert_branch_to_select(node: Node) -> Body:
    match node:
        case Branch(then=(Tasklet() as first,), otherwise=(Tasklet() as second,)):
            target, then_value, else_value = first.target, first.value, second.value
            if second.target != target:
                return (node,)
        case Branch(then=(Tasklet(target=Var() as target, value=then_value),), otherwise=()):
            else_value = target
        case Branch(then=(), otherwise=(Tasklet(target=Var() as target, value=else_value),)):
            then_value = target
        case _:
            return (node,)
    # A conditional update of an accumulator stays a branch, so that it is still matched as a
    # reduction.
    if any(
        value != target and target in walk_subexpressions(value)
        for value in (then_value, else_value)
    ):
        return (node,)
    if target in (then_value, else_value) and target not in walk_subexpressions(node.condition):
        return (node,)
    return (Tasklet(target, build.select(node.condition, then_value, else_value), node.loc),)


def _forward_temporaries(body: Body, liveness: Liveness) -> Body:
    """Substitute each temporary in `body` into the next tasklet, if that is its only use."""
    result: list[Node] = []
    for node, live_out in liveness.iter_live_out(body):
        node = map_bodies(
            node,
            lambda inner_body: _forward_temporaries(inner_body, live_out.enter_node(node)),  # noqa: B023
        )
        while (
            result
            and isinstance(node, Tasklet)
            and (merged_node := _merge_into_use(result[-1], node, live_out))
        ):
            result.pop()
            node = merged_node
        result.append(node)
    return tuple(result)


def _merge_into_use(definition: Node, use: Tasklet, live_out: Liveness) -> Node | None:
    if not (isinstance(definition, Tasklet) and isinstance(var := definition.target, Var)):
        return None
    value = definition.value
    if var in live_out.live_vars and use.target != var:
        return None
    if count_subexpressions(value) + count_subexpressions(use.value) > MAX_EXPR_SIZE:
        return None
    if not isinstance(value, Memlet):
        subexprs = [subexpr for expr in get_inputs(use) for subexpr in walk_subexpressions(expr)]
        unconditional_use_count = sum(
            _count_unconditional_uses(expr, var) for expr in get_inputs(use)
        )
        if (
            subexprs.count(var) != 1
            or unconditional_use_count != 1
            or collect_expr_errno_functions(value)
        ):
            return None
    elif not any(_count_unconditional_uses(expr, var) for expr in get_inputs(use)):
        return None
    return map_expressions(use, lambda expr: build.substitute(expr, {var: value}))


def _count_unconditional_uses(expr: Expr, var: Var) -> int:
    if isinstance(expr, Op) and expr.name in SHORT_CIRCUIT:
        return _count_unconditional_uses(expr.args[0], var)
    return (expr == var) + sum(
        _count_unconditional_uses(operand, var) for operand in get_operands(expr)
    )


def _recognize_min_max(expr: Expr) -> Expr:
    expr = map_operands(expr, _recognize_min_max)
    match expr:
        case Op(
            name="select",
            args=(
                Op(name="lt" | "le" | "gt" | "ge" as test, args=compared_values),
                then_value,
                else_value,
            ),
        ):
            if expr.type.is_integer and {then_value, else_value} == set(compared_values):
                name = "min" if (test[0] == "l") == (then_value == compared_values[0]) else "max"
                return build.op(name, compared_values, expr.type)
    return expr
