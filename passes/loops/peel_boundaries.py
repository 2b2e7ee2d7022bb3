"""Peeling of boundary iterations, which frees a loop's interior of modulo, clamps and edge tests.

In the interior, `a[(j + 1) % n]` and `a[min(j + 1, n - 1)]` both become `a[j + 1]`, which
vectorizes.
"""

from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Op, Var, collect_loads, map_operands, variables
from sdfg.ir.nodes import Body, Branch, Loop, Node, RemarkKind, Schedule
from sdfg.ir.types import Type
from sdfg.ir.walk import (
    collect_assigned,
    find_nodes,
    map_bodies,
    map_expressions,
    memlets,
)
from sdfg.passes.analysis import loop_bounds
from sdfg.passes.analysis.cost_model import Stride, classify_stride
from sdfg.passes.analysis.loop_context import (
    LoopContext,
    add_remark,
    rewrite_bottom_up,
    rewrite_loops,
)
from sdfg.passes.analysis.side_effects import find_trapping_divisors
from sdfg.passes.core.region import Refusal, Region
from sdfg.passes.loops.preconditions import check_body_size, check_trip_count
from sdfg.passes.symbolic.polynomial import Poly

MIN_TRIP_COUNT = 16
MAX_NODES = 150
MAX_PEELED_ITERATIONS = 64  # At each end of the loop.


def peel_boundaries(region: Region) -> Region:
    """Peel the boundary iterations of each loop in `region` where that shortens strides."""
    return rewrite_loops(region, rewrite_bottom_up, peel_loop)


def peel_loop(loop: Loop, context: LoopContext) -> Body:
    """Split `loop` into a head, a simplified interior and a tail, or raise a Refusal."""
    check_trip_count(loop, MIN_TRIP_COUNT)
    check_body_size(loop, MAX_NODES)
    simplifier = _InteriorSimplifier(loop)
    body = simplifier.simplify_body(loop.body)
    if not simplifier.conditions or (
        _count_short_strides(body, loop) <= _count_short_strides(loop.body, loop)
    ):
        raise Refusal(
            f"peeling up to {MAX_PEELED_ITERATIONS} iterations off each end of loop"
            f" {loop.index.shown} makes no access contiguous",
            loop.loc,
        )
    system = [
        *loop_bounds.build_index_inequalities(loop.index, loop.start, loop.stop),
        *simplifier.conditions,
    ]
    low, high, _ = loop_bounds.eliminate_index(system, loop.index, loop.loc)
    has_head = Poly.from_value(low) != Poly.from_value(loop.start)
    has_tail = Poly.from_value(high) != Poly.from_value(loop.stop)
    low = build.minimum(low, build.maximum(loop.stop, loop.start)) if has_head else loop.start
    high = build.maximum(high, low) if has_tail else loop.stop
    boundary_loop = replace(loop, schedule=Schedule.SEQUENTIAL, remarks=(), is_scheduled=True)
    head = (replace(boundary_loop, stop=low),) if has_head else ()
    interior = add_remark(replace(loop, start=low, stop=high, body=body), RemarkKind.PEELED)
    tail = (replace(boundary_loop, start=high),) if has_tail else ()
    return (*head, interior, *tail)


def _count_short_strides(body: Body, loop: Loop) -> int:
    loop_variant = collect_assigned(body) - {inner.index for inner in find_nodes(body, Loop)}
    return sum(
        classify_stride(memlet, loop.index, loop_variant) in (Stride.UNIT, Stride.SHORT)
        for memlet, _ in memlets(body)
    )


class _InteriorSimplifier:
    """Simplifier of a loop body for the iterations that are not near either bound."""

    def __init__(self, loop: Loop) -> None:
        # The constraints on the index under which the simplifications are valid.
        self.conditions: loop_bounds.Inequalities = []
        self._loop = loop
        self._loop_variant = collect_assigned(loop.body)
        self._inner_ranges: dict[Var, tuple[Poly, Poly]] = {}

    def simplify_body(self, body: Body) -> Body:
        return tuple(new_node for node in body for new_node in self._simplify_node(node))

    def _simplify_node(self, node: Node) -> Body:
        node = map_expressions(node, self._simplify_expression)
        if isinstance(node, Branch) and isinstance(node.condition, Const):
            return self.simplify_body(node.then if node.condition.value else node.otherwise)
        if isinstance(node, Loop):
            self._inner_ranges[node.index] = (
                Poly.from_value(node.start),
                Poly.from_value(node.stop) - 1,
            )
        return (map_bodies(node, self.simplify_body),)

    def _simplify_expression(self, expr: Expr) -> Expr:
        if self._loop.index not in variables(expr):
            return expr
        expr = build.fold_root(map_operands(expr, self._simplify_expression))
        if not isinstance(expr, Op) or expr.args[0].type is not Type.I64 or len(expr.args) != 2:
            return expr
        left, right = map(Poly.from_value, expr.args)
        for result, *conditions in _list_simplifications(expr, left, right):
            if self._assume_conditions(conditions):
                return result
        return expr

    def _assume_conditions(self, conditions: list[Poly]) -> bool:
        """Assume that `conditions` are nonnegative, if they fail only near the loop's bounds.

        Return whether they were assumed.
        """
        loop = self._loop
        boundary_conditions = [self._find_boundary_condition(condition) for condition in conditions]
        if None in boundary_conditions or any(
            collect_loads(condition.to_expr()) for condition in conditions
        ):
            return False
        self.conditions += [
            condition
            for condition in boundary_conditions
            if condition and loop.index in condition.variables
        ]
        return True

    def _find_boundary_condition(self, condition: Poly) -> Poly | None:
        """Minimize `condition` over the inner loops, or return None if it may fail mid-loop."""
        for index, (low, high) in reversed(self._inner_ranges.items()):
            linear_form = condition.split_linear(index)
            if linear_form is None or linear_form[0].value is None:
                return None
            condition = (
                linear_form[0] * (low if linear_form[0].value > 0 else high) + linear_form[1]
            )
        linear_form = condition.split_linear(self._loop.index)
        if (
            linear_form is None
            or linear_form[0].value not in (1, -1)
            or condition.variables & self._loop_variant
        ):
            return None
        end = (
            Poly.from_value(self._loop.start)
            if linear_form[0].value == 1
            else Poly.from_value(self._loop.stop) - 1
        )
        margin = linear_form[0] * end + linear_form[1]
        # A symbolic margin, such as a filter's radius, is assumed to be small.
        depends_on_bound = not margin.variables.isdisjoint(variables(self._loop.stop))
        if (
            depends_on_bound
            or margin.constant < -MAX_PEELED_ITERATIONS
            or find_trapping_divisors(condition.to_expr())
        ):
            return None
        return condition


def _list_simplifications(
    expr: Op, left: Poly, right: Poly
) -> list[tuple[Expr, *tuple[Poly, ...]]]:
    """Return the simpler forms of `expr`, each with the polynomials that must be nonnegative."""
    first, second = expr.args
    less_than, greater_than = right - left - 1, left - right - 1
    match expr.name:
        case "rem":
            remainders = (left - right * quotient for quotient in (0, 1))
            return [
                (remainder.to_expr(), remainder, right - remainder - 1) for remainder in remainders
            ]
        case "min" | "max":
            low, high = (first, second) if expr.name == "min" else (second, first)
            return [(low, less_than + 1), (high, greater_than + 1)]
        case "lt" | "ge":
            return [
                (_make_boolean(expr.name == "lt"), less_than),
                (_make_boolean(expr.name == "ge"), greater_than + 1),
            ]
        case "gt" | "le":
            return [
                (_make_boolean(expr.name == "gt"), greater_than),
                (_make_boolean(expr.name == "le"), less_than + 1),
            ]
        case "eq" | "ne":
            return [
                (_make_boolean(expr.name == "ne"), condition)
                for condition in (less_than, greater_than)
            ]
    return []


def _make_boolean(value: bool) -> Expr:
    return build.TRUE if value else build.FALSE
