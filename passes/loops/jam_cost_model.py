"""Cost model that compares a nest in its source order with the nest after unroll-and-jam."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from sdfg.ir import build
from sdfg.ir.expressions import (
    Expr,
    Memlet,
    Op,
    OpFlags,
    Var,
    collect_loads,
    get_operands,
    variables,
)
from sdfg.ir.nodes import Allocate, Body, Branch, Loop, Node, Schedule, Tasklet, While
from sdfg.ir.operations import MATH
from sdfg.ir.walk import collect_assigned, find_nodes, find_stores, get_bodies, has_loop, memlets
from sdfg.passes.analysis.accesses import collect_guarded_memlets, simplify_subscripts
from sdfg.passes.analysis.cost_model import (
    DEFAULT_TRIP_COUNT,
    Stride,
    classify_stride,
    estimate_iteration_cycles,
    get_constant_trip_count,
)
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.analysis.side_effects import find_trapping_divisors, is_errno_order_dependent
from sdfg.passes.analysis.vector_legality import find_vectorization_blocker
from sdfg.passes.loops.split_at_diagonal import specialize_off_diagonal

_DEFAULT_TRIP_COUNT = 100
_CACHE_MISS_CYCLES = 3.0  # For an access that touches a new cache line in every iteration.
_ANTI_DEPENDENCE_WINDOW = 4
NARROW_LANES = 8


def is_uniform(node: Node, varying_vars: frozenset[Var]) -> bool:
    """Return whether `node` contains loops and its control flow is independent of `varying_vars`.

    The lane loop can be sunk into such a node.
    """
    match node:
        case Loop():
            control_exprs = [node.start, node.stop]
        case Branch() if has_loop((node,)):
            control_exprs = [node.condition]
        case Allocate() if has_loop((node,)):
            control_exprs = [node.size]
        case _:
            return False
    return not any(
        variables(expr) & varying_vars or collect_loads(expr) or find_trapping_divisors(expr)
        for expr in control_exprs
    )


def collect_varying_vars(loop: Loop) -> frozenset[Var]:
    """Return the variables other than inner indices that may differ between lanes of `loop`."""
    inner_indices = {node.index for node in find_nodes(loop.body, Loop)}
    return (collect_assigned(loop.body) - inner_indices) | {loop.index}


def collect_lane_bodies(
    body: Body, varying_vars: frozenset[Var], inner: Loop | None = None, weight: float = 1.0
) -> Iterator[tuple[Body, Loop | None, float]]:
    """Yield each statement sequence of `body` that gets a lane loop.

    Each comes with its enclosing loop and its execution count.
    """
    for are_uniform, group in groupby(body, lambda node: is_uniform(node, varying_vars)):
        if not are_uniform:
            yield tuple(group), inner, weight
            continue
        for node in group:
            enclosing_loop = node if isinstance(node, Loop) else inner
            trip_count = _estimate_trip_count(node) if isinstance(node, Loop) else 1
            for child_body in get_bodies(node):
                yield from collect_lane_bodies(
                    child_body, varying_vars, enclosing_loop, weight * trip_count
                )


def find_invariant_gathers(inner: Loop, lane: Var) -> list[Memlet]:
    """Return the loads that are invariant in the innermost loop `inner` and strided by `lane`."""
    written_containers = {store.container for store in find_stores(inner.body)}
    loop_variant = collect_assigned((inner,))
    must_accesses = (
        memlet
        for node in inner.body
        for memlet, _, condition in collect_guarded_memlets(node)
        if condition == build.TRUE
    )
    return [
        load
        for load in (() if has_loop(inner.body) else dict.fromkeys(must_accesses))
        if loop_variant.isdisjoint(variables(load))
        and written_containers.isdisjoint(
            nested_load.container for nested_load in collect_loads(load)
        )
        and classify_stride(load, lane) not in (Stride.NONE, Stride.UNIT)
    ]


def _estimate_trip_count(loop: Loop) -> int:
    return min(get_constant_trip_count(loop) or _DEFAULT_TRIP_COUNT, _DEFAULT_TRIP_COUNT)


def estimate_recurrence_latency(body: Body, index: Var) -> float:
    """Return the cycles of the longest dependence chain in `body` that `index` carries."""
    carried_vars = summarize_dataflow(body).upward_exposed & collect_assigned(body)
    written_containers = {store.container for store in find_stores(body)}
    ready_times: dict[Expr, float] = dict.fromkeys(carried_vars, 0.01)

    def compute_ready_time(expr: Expr) -> float:
        if expr in ready_times:
            return ready_times[expr]
        if isinstance(expr, Memlet):
            is_same_element = expr in set(find_stores(body)) and index in variables(expr)
            is_recurrence = expr.container in written_containers and not (
                is_same_element or _is_anti_dependence(expr, body, index)
            )
            return 0.01 if is_recurrence else 0.0
        start = max(map(compute_ready_time, get_operands(expr)), default=0.0)
        return start and start + _get_operation_latency(expr)

    max_latency = 0.0
    for node in find_nodes(body, Tasklet):
        ready_times[node.target] = compute_ready_time(node.value)
        if isinstance(node.target, Memlet) or node.target in carried_vars:
            max_latency = max(max_latency, ready_times[node.target])
    return max_latency


def _is_anti_dependence(load: Memlet, body: Body, index: Var) -> bool:
    """Return whether only later iterations overwrite `load`, as in `a[i] = a[i + 1]`."""
    may_alias_stores = {store for store in find_stores(body) if store.container == load.container}
    return all(
        any(
            simplify_subscripts(load) == simplify_subscripts(shifted_store)
            for distance in range(1, _ANTI_DEPENDENCE_WINDOW)
            if isinstance(
                shifted_store := build.substitute(store, {index: build.add(index, distance)}),
                Memlet,
            )
        )
        and index in variables(store)
        for store in may_alias_stores
    )


def _get_operation_latency(expr: Expr) -> float:
    if not isinstance(expr, Op) or not expr.type.is_floating:
        return 1.0
    if expr.name == "div" or (expr.name in MATH and MATH[expr.name].cycles > 2):
        return 14.0
    return 4.0 if expr.name in ("mul", "fma") else 2.5


def is_reorderable_reduction(body: Body) -> bool:
    """Return whether `body` has no store, and carries only reorderable reductions.

    These are integers, extrema and reassociable sums.
    """
    floating_vars = {
        var
        for var in summarize_dataflow(body).upward_exposed & collect_assigned(body)
        if not var.type.is_integer
    }
    values = (node.value for node in find_nodes(body, Tasklet) if node.target in floating_vars)
    are_reorderable = all(
        isinstance(value, Op)
        and (
            value.flags & OpFlags.REASSOCIATE or value.name in ("min", "max", "minimum", "maximum")
        )
        for value in values
    )
    return are_reorderable and not any(find_stores(body))


def _estimate_innermost_cycles(loop: Loop) -> float:
    body, loop_variant = loop.body, collect_assigned(loop.body)
    strides = [
        classify_stride(memlet, loop.index, loop_variant)
        for memlet in {m for m, _ in memlets(body)}
    ]
    miss_cycles = _CACHE_MISS_CYCLES * strides.count(Stride.LONG)
    scalar_cycles = estimate_iteration_cycles(body)
    # The C compiler vectorizes a sequential loop unless it has a loop-carried recurrence.
    if (
        loop.schedule is Schedule.SEQUENTIAL
        and not is_reorderable_reduction(body)
        and (latency := estimate_recurrence_latency(body, loop.index))
    ):
        return miss_cycles + max(scalar_cycles, latency)
    if miss_cycles or find_vectorization_blocker(body, loop.index):
        return miss_cycles + scalar_cycles
    return scalar_cycles / min(4, max(1, _estimate_trip_count(loop) // 4))


def estimate_body_cycles(body: Body) -> float:
    """Estimate the cycles of `body` with each of its loops in the cheapest order."""

    def estimate_node_cycles(node: Node) -> float:
        if isinstance(node, Loop):
            return estimate_best_cycles(node)
        if not has_loop((node,)):
            return estimate_iteration_cycles((node,))
        trip_count = DEFAULT_TRIP_COUNT if isinstance(node, While) else 1
        return trip_count * sum(estimate_body_cycles(child_body) for child_body in get_bodies(node))

    return sum(map(estimate_node_cycles, body))


def estimate_unjammed_cycles(loop: Loop) -> float:
    """Estimate the cycles of `loop` unjammed, with its inner loops in the cheapest order."""
    body_cycles = (
        estimate_body_cycles(loop.body) if has_loop(loop.body) else _estimate_innermost_cycles(loop)
    )
    return _estimate_trip_count(loop) * body_cycles


def estimate_best_cycles(loop: Loop) -> float:
    """Estimate the cycles of `loop` with or without unroll-and-jam, whichever is cheaper."""
    unjammed_cycles = estimate_unjammed_cycles(loop)
    return (
        min(unjammed_cycles, estimate_jammed_cycles(loop)[0]) if can_jam(loop) else unjammed_cycles
    )


def can_jam(loop: Loop) -> bool:
    return (
        loop.schedule is Schedule.PARALLEL
        and _estimate_trip_count(loop) >= NARROW_LANES
        and not is_errno_order_dependent(loop.body)
        and any(is_uniform(node, collect_varying_vars(loop)) for node in loop.body)
    )


def estimate_jammed_cycles(loop: Loop) -> tuple[float, bool]:
    """Return the estimated cycles of `loop` when jammed, and whether its lanes are contiguous."""
    total_cycles, total_gather_cycles = 0.0, 0.0
    varying_vars = collect_varying_vars(loop)
    private_arrays = {node.pointer.name for node in find_nodes(loop.body, Allocate)}
    for body, inner, weight in collect_lane_bodies(loop.body, varying_vars):
        if has_loop(body):
            total_cycles += weight * estimate_body_cycles(body)
            continue
        gather_cycles = miss_cycles = 0.0
        body = specialize_off_diagonal(body, inner, loop.index) if inner else body
        invariant_gathers = (
            find_invariant_gathers(replace(inner, body=body), loop.index) if inner else []
        )
        for memlet in {m for m, _ in memlets(body) if m.container not in private_arrays}.difference(
            invariant_gathers
        ):
            lane_stride = classify_stride(
                memlet,
                loop.index,
                varying_vars
                - {loop.index}
                - {var for var in varying_vars if var.name in private_arrays},
            )
            if lane_stride in (Stride.LONG, Stride.IRREGULAR):
                has_spatial_locality = (
                    inner is not None and classify_stride(memlet, inner.index) is not Stride.LONG
                )
                gather_cycles += 0.4
                miss_cycles += (
                    0.0
                    if has_spatial_locality or lane_stride is Stride.IRREGULAR
                    else _CACHE_MISS_CYCLES
                )
        is_vector = find_vectorization_blocker(body, loop.index) is None
        if gather_cycles and inner and inner.schedule is Schedule.PARALLEL:
            is_vector = False  # With no latency to hide, gathers and scatters cancel the gain.
        if gather_cycles and any(find_nodes(body, Branch)):
            is_vector = False  # Masked gathers are slower than branches that are well predicted.
        body_cycles = (
            estimate_iteration_cycles(body) / (3.5 if is_vector else 1)
            + gather_cycles
            + miss_cycles
        )
        total_cycles += weight * (body_cycles + 0.1)
        total_gather_cycles += weight * gather_cycles
    return _estimate_trip_count(loop) * total_cycles, total_gather_cycles < 0.1 * total_cycles
