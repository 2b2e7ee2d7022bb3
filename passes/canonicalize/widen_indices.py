"""Rewrite subscripts, bounds and conditions in non-wrapping i64 arithmetic, which isl models."""

from dataclasses import replace
from functools import partial

from sdfg.ir import build
from sdfg.ir.expressions import Expr, Memlet, Op, collect_loads, map_operands
from sdfg.ir.nodes import Allocate, Assume, Body, Branch, Loop, Node, While
from sdfg.ir.operations import SHORT_CIRCUIT
from sdfg.ir.types import Type
from sdfg.ir.walk import find_nodes, map_expressions, rewrite
from sdfg.passes.core.region import Region
from sdfg.passes.symbolic.overflow import NoWrapEvaluator
from sdfg.passes.symbolic.polynomial import Poly

_MIN_HASH_MULTIPLIER = 1 << 20


def widen_indices(region: Region) -> Region:
    indices = frozenset(loop.index for loop in find_nodes(region.body, Loop))
    affine_vars = region.inputs | indices

    def should_assume(value: Poly, type: Type) -> bool:
        # Narrow types and large multipliers wrap on purpose, and loaded values cannot be checked in
        # advance.
        is_hash = any(
            abs(coefficient) > _MIN_HASH_MULTIPLIER
            for monomial, coefficient in value.terms
            if monomial
        )
        is_checkable = value.variables <= affine_vars and not any(map(collect_loads, value.atoms))
        return is_checkable and type.size >= 4 and not is_hash

    def widen_node(node: Node) -> Body:
        # A predicate before a `While` would cover only the first evaluation of its condition.
        evaluator = NoWrapEvaluator(
            (lambda *_: False) if isinstance(node, While) else should_assume
        )
        if isinstance(node, Loop | Assume | Allocate):
            new_node = map_expressions(
                node,
                lambda e: evaluator.evaluate_modular(_widen_subscripts(e, evaluator), 8).to_expr(),
            )
        else:
            new_node = map_expressions(node, lambda expr: _widen_subscripts(expr, evaluator))
        if isinstance(new_node, Branch):
            new_node = replace(new_node, condition=evaluator.widen_condition(new_node.condition))
        if isinstance(node, While) and evaluator.predicates:
            return (node,)
        return (*evaluator.build_assumptions(node.loc), new_node)

    return replace(region, body=rewrite(region.body, widen_node))


def _widen_subscripts(expr: Expr, evaluator: NoWrapEvaluator) -> Expr:
    """Return `expr` with its subscripts, and the conditions that guard its loads, in i64."""
    if not collect_loads(expr):
        return expr
    if isinstance(expr, Op) and expr.name in SHORT_CIRCUIT:
        test = evaluator.widen_condition(_widen_subscripts(expr.args[0], evaluator))
        arm_conditions = (build.negate(test) if expr.name == "or" else test, build.negate(test))
        arms = [
            evaluator.evaluate_under_condition(
                condition, partial(_widen_lazy_operand, arm, evaluator)
            )
            for condition, arm in zip(arm_conditions, expr.args[1:], strict=False)
        ]
        return build.op(expr.name, (test, *arms), expr.type)
    expr = map_operands(expr, lambda operand: _widen_subscripts(operand, evaluator))
    if isinstance(expr, Memlet):
        return map_operands(
            expr, lambda e: e if e.type is Type.PTR else evaluator.evaluate_modular(e, 8).to_expr()
        )
    return expr


def _widen_lazy_operand(expr: Expr, evaluator: NoWrapEvaluator) -> Expr:
    new_expr = _widen_subscripts(expr, evaluator)
    return evaluator.widen_condition(new_expr) if new_expr.type is Type.BOOL else new_expr
