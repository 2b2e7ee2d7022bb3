"""The cost model: run time estimates in cycles. Only ratios and orders of magnitude matter."""

from collections.abc import Mapping
from enum import Enum, auto

from sdfg.ir import build
from sdfg.ir.analysis_cache import cache_analysis
from sdfg.ir.expressions import (
    Const,
    Expr,
    FloatConst,
    Memlet,
    Op,
    Var,
    collect_loads,
    get_operands,
    map_operands,
    variables,
)
from sdfg.ir.nodes import Body, Branch, Loop, Node, Schedule, Tasklet, While
from sdfg.ir.operations import MATH
from sdfg.ir.types import Type
from sdfg.ir.walk import collect_assigned, find_operations, get_bodies, get_inputs, has_loop
from sdfg.passes.analysis.side_effects import find_trapping_divisors
from sdfg.passes.symbolic.polynomial import Poly, floor_divide

DEFAULT_TRIP_COUNT = 16  # Assumed for a loop with data-dependent bounds.
VECTOR_SPEEDUP = 3  # Well below the lane count, since vector loops are often memory-bound.


def get_constant_trip_count(loop: Loop) -> int | None:
    return (Poly.from_value(loop.stop) - loop.start).value


@cache_analysis
def estimate_expr_cycles(expr: Expr) -> float:
    """Estimate the reciprocal throughput of `expr`, excluding its address arithmetic.

    The C compiler strength-reduces that arithmetic.
    """
    if isinstance(expr, Memlet):
        return 0.5 + sum(0.5 for operand in get_operands(expr) for _ in collect_loads(operand))
    if not isinstance(expr, Op):
        return 0.0
    cycles = 0.3
    if expr.name in MATH and MATH[expr.name].cycles > 2:
        cycles = MATH[expr.name].cycles
    elif expr.name in ("div", "rem", "floordiv"):
        cycles = _estimate_division_cycles(expr)
    elif expr.type.is_complex or expr.type is Type.LONG_DOUBLE:
        cycles = 2
    return cycles + sum(map(estimate_expr_cycles, expr.args))


def _estimate_division_cycles(expr: Op) -> float:
    if expr.type.is_floating:
        return 25 if expr.type.is_complex else 4.5
    return 1.5 if isinstance(expr.args[1], Const) else 7


@cache_analysis
def estimate_node_cycles(node: Node) -> float:
    if isinstance(node, Tasklet):
        return estimate_expr_cycles(node.value) + estimate_expr_cycles(node.target)
    return isinstance(node, Branch | While) + sum(map(estimate_expr_cycles, get_inputs(node)))


def estimate_iteration_cycles(body: Body) -> float:
    """Estimate the cycles of `body`, counting the body of each inner loop once."""
    return sum(
        estimate_node_cycles(node) + sum(map(estimate_iteration_cycles, get_bodies(node)))
        for node in body
    )


def estimate_arithmetic_cycles(body: Body) -> float:
    """Estimate the cycles of the arithmetic in `body`, counting common subexpressions once."""
    return sum(
        estimate_expr_cycles(op) - sum(map(estimate_expr_cycles, op.args))
        for op in dict.fromkeys(find_operations(body))
    )


def build_cycle_estimate(
    body: Body,
    typical_indices: Mapping[Var, Expr] | None = None,
    undefined_vars: frozenset[Var] | None = None,
) -> Expr:
    """Return an f64 expression for the cycles of `body` that can be evaluated before `body`.

    `typical_indices` holds the midpoints of the enclosing loops, and `undefined_vars` the variables
    that have no value yet.
    """
    typical_indices = typical_indices or {}
    undefined_vars = collect_assigned(body) if undefined_vars is None else undefined_vars
    total: Expr = build.real(
        sum(estimate_iteration_cycles((node,)) for node in body if not has_loop((node,)))
    )
    for node in filter(lambda node: has_loop((node,)), body):
        total = _add_estimates(total, _build_node_estimate(node, typical_indices, undefined_vars))
    return total


def _build_node_estimate(
    node: Node, typical_indices: Mapping[Var, Expr], undefined_vars: frozenset[Var]
) -> Expr:
    if isinstance(node, While):
        return _multiply_estimates(
            build.real(float(DEFAULT_TRIP_COUNT)),
            build_cycle_estimate(node.body, typical_indices, undefined_vars),
        )
    if not isinstance(node, Loop):
        # Two arms with loops are usually versions of one nest, so only the first is counted.
        return build_cycle_estimate(
            next(body for body in get_bodies(node) if has_loop(body)),
            typical_indices,
            undefined_vars,
        )
    recorded_estimate = node.estimated_cycles
    if isinstance(recorded_estimate, Op) and recorded_estimate.name == "select":
        # The other arm only stops the run time from threading the loop.
        recorded_estimate = recorded_estimate.args[1]
    if recorded_estimate and (
        recorded_estimate := speculate_expr(recorded_estimate, typical_indices, undefined_vars)
    ):
        return recorded_estimate
    trip_count, inner_indices = estimate_trip_count(node, typical_indices, undefined_vars)
    iteration_cycles = build_cycle_estimate(node.body, inner_indices, undefined_vars)
    if node.schedule is Schedule.VECTOR:
        iteration_cycles = _multiply_estimates(iteration_cycles, build.real(1 / VECTOR_SPEEDUP))
    return _multiply_estimates(
        trip_count,
        _add_estimates(iteration_cycles, build.real(2.0 if has_loop(node.body) else 0.1)),
    )


def speculate_expr(
    expr: Expr, typical_indices: Mapping[Var, Expr], undefined_vars: frozenset[Var]
) -> Expr | None:
    """Return `expr` at `typical_indices`, or None if evaluating it before the loops is unsafe."""
    expr = build.substitute(expr, typical_indices)
    return (
        None
        if variables(expr) & undefined_vars or find_trapping_divisors(expr) or collect_loads(expr)
        else expr
    )


def scale_cycle_estimate(loop: Loop, factor: float) -> Expr:
    """Return the cycle estimate of `loop` times `factor`.

    It is recorded on a nest that replaces `loop` and whose bounds are harder to estimate.
    """
    return _multiply_estimates(build_cycle_estimate((loop,)), build.real(factor))


def estimate_trip_count(
    loop: Loop, typical_indices: Mapping[Var, Expr], undefined_vars: frozenset[Var]
) -> tuple[Expr, Mapping[Var, Expr]]:
    """Return the trip count of `loop` as an f64, and `typical_indices` with its midpoint added."""
    span = (Poly.from_value(loop.stop) - loop.start).to_expr()
    bound_sum = Poly.from_value(loop.stop) + loop.start
    span, midpoint = (
        build.substitute(e, typical_indices) for e in (span, floor_divide(bound_sum, 2).to_expr())
    )
    if not variables(midpoint) & undefined_vars and not find_trapping_divisors(midpoint):
        typical_indices = {**typical_indices, loop.index: midpoint}
    if variables(span) & undefined_vars or find_trapping_divisors(span):
        return build.real(float(DEFAULT_TRIP_COUNT)), typical_indices
    span = build.maximum(Poly.from_value(span).to_expr(), 0)
    trip_count = (
        build.real(float(span.value)) if isinstance(span, Const) else build.cast(span, Type.F64)
    )
    return trip_count, typical_indices


def get_constant_estimate(estimate: Expr) -> float | None:
    return float.fromhex(estimate.literal) if isinstance(estimate, FloatConst) else None


def _add_estimates(left: Expr, right: Expr) -> Expr:
    left_value, right_value = get_constant_estimate(left), get_constant_estimate(right)
    if left_value is not None and right_value is not None:
        return build.real(left_value + right_value)
    return right if left_value == 0 else build.add(left, right)


def _multiply_estimates(left: Expr, right: Expr) -> Expr:
    left_value, right_value = get_constant_estimate(left), get_constant_estimate(right)
    return (
        build.mul(left, right)
        if left_value is None or right_value is None
        else build.real(left_value * right_value)
    )


class Stride(Enum):
    """How the address of an access changes with one loop index."""

    NONE = auto()
    UNIT = auto()
    SHORT = auto()  # Within a cache line, as in an array of structs.
    LONG = auto()
    IRREGULAR = auto()


@cache_analysis
def classify_stride(
    memlet: Memlet, index: Var, variant_vars: frozenset[Var] = frozenset()
) -> Stride:
    """Classify the stride of `memlet` along `index`; `variant_vars` vary between iterations."""
    if variables(memlet) & variant_vars:
        return Stride.IRREGULAR
    if index in variables(memlet.base):
        return Stride.LONG
    byte_stride = Poly()
    for step in memlet.indices:
        if (linear_form := Poly.from_value(step.value).split_linear(index)) is None:
            return Stride.IRREGULAR
        byte_stride += linear_form[0] * _substitute_expected_values(step.stride)
    if byte_stride.value is None or abs(byte_stride.value) > 64:
        return Stride.LONG
    return {0: Stride.NONE, memlet.type.size: Stride.UNIT}.get(abs(byte_stride.value), Stride.SHORT)


def _substitute_expected_values(stride: Expr) -> Expr:
    if isinstance(stride, Op) and stride.name == "usually":
        return stride.args[1]
    return map_operands(stride, _substitute_expected_values)
