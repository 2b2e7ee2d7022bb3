"""Finds the comparisons that gcc turns into a max or min instruction under -ffinite-math-only.

gcc may then swap the operands, so the baseline build can propagate a NaN that the source discards.
"""

from sdfg.ir.expressions import Expr, Op, Var, get_operands, map_operands
from sdfg.ir.nodes import Block, Body, Branch, Hook, Node, Tasklet
from sdfg.ir.types import Type
from sdfg.ir.walk import find_operations, rewrite, rewrite_expressions, walk

_IS_GREATER = {"gt": True, "ge": True, "lt": False, "le": False}


def has_real_comparison(body: Body) -> bool:
    return any(op.name in _IS_GREATER and op.args[0].type.is_real for op in find_operations(body))


def _match_extremum(condition: Expr, then_value: Expr, else_value: Expr) -> Op | None:
    """Return `condition ? then_value : else_value` as a `max` or a `min`, or None if neither."""
    if not (isinstance(condition, Op) and condition.name in _IS_GREATER):
        return None
    if then_value.type not in (Type.F32, Type.F64) or set(condition.args) != {
        then_value,
        else_value,
    }:
        return None
    is_maximum = _IS_GREATER[condition.name] == (condition.args[0] == then_value)
    return Op("max" if is_maximum else "min", (then_value, else_value), then_value.type)


def recognize_extrema(body: Body) -> Body:
    """Return `body` with a `max` or `min` for each selection between two compared operands."""
    return rewrite_expressions(rewrite(body, _convert_branch), _convert_select)


def _convert_branch(node: Node) -> Body:
    if isinstance(node, Branch) and not node.otherwise:
        match [child for child in walk(node.then) if not isinstance(child, Hook | Block)]:
            case [Tasklet(target=Var() as var, value=value)]:
                if extremum := _match_extremum(node.condition, value, var):
                    return (Tasklet(var, extremum, node.loc),)
    return (node,)


def _convert_select(expr: Expr) -> Expr:
    expr = map_operands(expr, _convert_select)
    is_select = isinstance(expr, Op) and expr.name == "select"
    return (_match_extremum(*get_operands(expr)) if is_select else None) or expr
