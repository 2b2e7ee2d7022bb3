"""Invariants that hold after lifting and after every pass."""

from sdfg.ir.analysis_cache import cache_analysis
from sdfg.ir.expressions import (
    Address,
    Const,
    Expr,
    Memlet,
    Op,
    collect_loads,
    get_operands,
    variables,
)
from sdfg.ir.nodes import RETURN, Body, Branch, Guard, Loop, Node, Tasklet, While
from sdfg.ir.operations import COMPARISONS, INFIX, OPERATIONS
from sdfg.ir.printer import format_expr
from sdfg.ir.types import Type
from sdfg.ir.walk import collect_assigned, collect_exit_labels, get_inputs, walk


class InvalidSDFG(Exception):
    """A violated invariant, which is an internal error and never the user's."""


def validate_body(body: Body, after: str) -> None:
    """Raise InvalidSDFG if `body` violates an invariant. `after` names the pass that
    produced it."""
    if unbound_labels := collect_exit_labels(body) - {RETURN}:
        raise InvalidSDFG(f"after {after}: no block is labelled {min(unbound_labels)}")
    for node in walk(body):
        if violation := _find_node_violation(node):
            raise InvalidSDFG(f"after {after}, at {node.loc}: {violation}")


@cache_analysis
def _find_node_violation(node: Node) -> str | None:
    match node:
        case Tasklet() if node.target.type is not node.value.type:
            return f"{format_expr(node.target)} is {node.target.type} but gets {node.value.type}"
        case Branch() | While() | Guard() if node.condition.type is not Type.BOOL:
            return f"the condition {format_expr(node.condition)} is {node.condition.type}, not bool"
        case Loop():
            bounds = (node.index, node.start, node.stop)
            if any(bound.type is not Type.I64 or collect_loads(bound) for bound in bounds):
                return f"the bounds of loop {node.index.shown} must be i64 and load nothing"
            if any(variables(bound) & collect_assigned(node.body) for bound in bounds):
                return f"the body of loop {node.index.shown} assigns its index or bounds"
    return next(filter(None, map(_find_expression_violation, get_inputs(node))), None)


@cache_analysis
def _find_expression_violation(expr: Expr) -> str | None:
    operands = get_operands(expr)
    match expr:
        case Const() if expr.type.is_floating or expr.type.wrap(expr.value) != expr.value:
            return f"{expr.value} is not a value of {expr.type}"
        case Memlet() | Address():
            if expr.base.type is not Type.PTR or any(
                operand.type is not Type.I64 for operand in operands[1:]
            ):
                return f"{format_expr(expr)} needs a pointer and i64 subscripts"
        case Op() if OPERATIONS.get(expr.name) != len(expr.value_args) or not _has_valid_types(
            expr
        ):
            operand_types = ", ".join(operand.type for operand in operands)
            return f"{expr.name} cannot produce {expr.type} from the operand types {operand_types}"
    return next(filter(None, map(_find_expression_violation, operands)), None)


def _has_valid_types(expr: Op) -> bool:
    # A real operand beside a complex one stays real, as in C: promoting it would change zeros.
    types = [arg.type.component for arg in expr.args]
    if expr.name in COMPARISONS:
        return types[0] is types[1] and expr.type is Type.BOOL
    if expr.name == "select":
        return types[0] is Type.BOOL and expr.args[1].type is expr.args[2].type is expr.type
    if expr.name in ("shl", "shr"):
        return types[0] is expr.type
    if expr.name in INFIX or expr.name in ("min", "max", "floordiv"):
        return types[0] is types[1] is expr.type.component
    return True
