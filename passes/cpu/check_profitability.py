"""Profitability check: refuses a region, or guards it by its estimated cycles."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import reduce

from sdfg.ir import build
from sdfg.ir.expressions import (
    Const,
    Expr,
    Memlet,
    OpFlags,
    Var,
)
from sdfg.ir.nodes import Body, Branch, Guard, GuardKind, Loop, RemarkKind, Schedule, While
from sdfg.ir.operations import MATH
from sdfg.ir.types import Type
from sdfg.ir.walk import (
    collect_assigned,
    find_nodes,
    find_operations,
    get_bodies,
    has_loop,
    memlets,
)
from sdfg.passes.analysis import cost_model
from sdfg.passes.analysis.rounding import allows_inexact_results
from sdfg.passes.analysis.side_effects import collect_expr_errno_functions
from sdfg.passes.analysis.vector_legality import has_control_flow
from sdfg.passes.core.region import THREAD_COUNT, Refusal, Region
from sdfg.passes.core.runtime_limits import MIN_THREAD_CYCLES
from sdfg.passes.symbolic import affine

# Each overhead is several times the actual cost.
_ENTRY_CYCLES = 1200  # The call and its guards.
_PROBE_CYCLES = 2500  # One system call that tests whether an address is readable.
_ROW_CYCLES = 100  # Each row pointer that the overlap guard reads.
_MIN_NEST_CYCLES = 1500  # A smaller nest gains nothing from restructuring.
_MIN_VECTOR_TRIP_COUNT = 16
_IS_PROFITABLE = "the estimated cycles reach the profitability threshold"

_RESTRUCTURED = frozenset(
    {
        RemarkKind.TILED,
        RemarkKind.TIME_TILED,
        RemarkKind.CONDITION_VECTORIZED,
        RemarkKind.OUTER_VECTORIZED,
        RemarkKind.WAVEFRONT,
        RemarkKind.BLOCKED,
        RemarkKind.FUSED,
        RemarkKind.ARRAY_CONTRACTED,
        RemarkKind.INTERCHANGED,
        RemarkKind.UNROLLED_AND_JAMMED,
        RemarkKind.PEELED,
        RemarkKind.SPLIT_AT_PIVOT,
    }
)


def check_profitability(region: Region) -> Region:
    """Add a guard under which `region` is estimated to outperform the baseline.

    Raise a Refusal if that holds for no input.
    """
    if region.settings.force or region.is_user_transformed:
        return region
    total_cycles = cost_model.build_cycle_estimate(region.body)
    assigned_vars = collect_assigned(region.body)
    serial_conditions: list[Expr] = []
    thread_conditions: list[Expr] = []
    for loop, typical_indices, path_condition in _walk_loops(
        region.body, {}, assigned_vars, build.TRUE
    ):
        if loop.estimated_cycles and loop.schedule is Schedule.THREADS:
            cycles = (
                cost_model.speculate_expr(loop.estimated_cycles, typical_indices, assigned_vars)
                or total_cycles
            )
            thread_conditions.append(
                build.all_of((path_condition, _build_threshold_test(cycles, MIN_THREAD_CYCLES)))
            )
        if any(op.flags & OpFlags.HOST_VARIANT for op in find_operations(loop.body)):
            continue  # The vector math calls dominate, and the baseline makes them too.
        if any(remark.kind in _RESTRUCTURED for remark in loop.remarks):
            is_large = _build_threshold_test(
                cost_model.build_cycle_estimate((loop,), typical_indices, assigned_vars),
                _MIN_NEST_CYCLES,
            )
            serial_conditions.append(build.all_of((path_condition, is_large)))
        elif loop.is_vectorized and _is_faster_than_host(loop, region):
            trip_count = cost_model.estimate_trip_count(loop, typical_indices, assigned_vars)[0]
            serial_conditions.append(
                build.all_of(
                    (path_condition, _build_threshold_test(trip_count, _MIN_VECTOR_TRIP_COUNT))
                )
            )
    is_multithreaded = build.compare("gt", THREAD_COUNT, build.ONE)
    gains_with_threads = build.all_of(
        (is_multithreaded, build.any_of(dict.fromkeys(thread_conditions)))
    )
    gains_serially = build.any_of(dict.fromkeys(serial_conditions))
    if region.inspector:  # Only threading amortizes a second pass over the indices.
        gains_serially = build.FALSE
        _check_inspector_cost(region)
    entry_overhead = _estimate_entry_overhead(region)
    is_profitable = build.all_of(
        (
            build.any_of((gains_serially, gains_with_threads)),
            _build_threshold_test(total_cycles, entry_overhead),
        )
    )
    if allows_inexact_results(region, reference_has_vector_math=True):
        # The thread count must not decide which code runs, since results would depend on it.
        is_profitable = build.substitute(is_profitable, {THREAD_COUNT: Const(2)})
    if is_profitable == build.FALSE:
        raise _build_refusal(region, total_cycles, entry_overhead)
    guard = Guard(is_profitable, _IS_PROFITABLE, region.loc, GuardKind.PROFITABILITY)
    return replace(region, prologue=(*region.prologue, guard))


def _build_threshold_test(value: Expr, threshold: Expr | float) -> Expr:
    threshold = (
        threshold if not isinstance(threshold, float | int) else build.real(float(threshold))
    )
    constant_value = cost_model.get_constant_estimate(value)
    constant_threshold = cost_model.get_constant_estimate(threshold)
    if constant_value is None or constant_threshold is None:
        return build.compare("ge", value, threshold)
    return Const(int(constant_value >= constant_threshold), Type.BOOL)


def _walk_loops(
    body: Body,
    typical_indices: Mapping[Var, Expr],
    assigned_vars: frozenset[Var],
    path_condition: Expr,
) -> Iterator[tuple[Loop, Mapping[Var, Expr], Expr]]:
    """Yield each loop in `body` with typical enclosing index values and its path condition."""
    for node in body:
        inner_indices = typical_indices
        arm_conditions: tuple[Expr, Expr] = (build.TRUE, build.TRUE)
        if isinstance(node, Loop):
            yield node, typical_indices, path_condition
            inner_indices = cost_model.estimate_trip_count(node, typical_indices, assigned_vars)[1]
        elif isinstance(node, Branch) and affine.is_affine(node.condition):
            test = cost_model.speculate_expr(node.condition, {}, assigned_vars)
            arm_conditions = (test, build.negate(test)) if test else arm_conditions
        for child_body, test in zip(get_bodies(node), arm_conditions, strict=False):
            yield from _walk_loops(
                child_body, inner_indices, assigned_vars, build.all_of((path_condition, test))
            )


def _is_faster_than_host(loop: Loop, region: Region) -> bool:
    """Return whether the vectorized `loop` is expected to outperform the host compiler's code."""
    if has_loop(loop.body):  # A floating-point reduction, which gcc leaves scalar.
        return True
    strides = {
        cost_model.classify_stride(memlet, loop.index, collect_assigned(loop.body))
        for memlet, _ in memlets(loop.body)
    }
    if strides & {cost_model.Stride.LONG, cost_model.Stride.IRREGULAR}:
        return False
    host_is_scalar = has_control_flow(loop.body) or any(
        op.name in ("fmin", "fmax") or collect_expr_errno_functions(op)
        for op in find_operations(loop.body)
    )
    return (
        host_is_scalar
        or region.settings.host.vector_bytes <= region.settings.machine.vector_bytes // 4
    )


def _check_inspector_cost(region: Region) -> None:
    """Raise a Refusal if the inspector of `region` costs about as much as its body."""
    prefix = "inspecting the subscripts would cost about as much as the loop, because it needs"
    for op in find_operations(region.inspector):
        if op.name in MATH and MATH[op.name].is_costly:
            raise Refusal(f"{prefix} calls to {op.name}", region.loc)
    for loop in find_nodes(region.inspector, While):
        raise Refusal(f"{prefix} the uncounted loop at {loop.loc}", region.loc)


def _estimate_entry_overhead(region: Region) -> Expr:
    probed_pointers = {
        scalar.memlet.base for scalar in region.promoted_scalars if not scalar.is_dereferenceable
    }
    probed_pointers -= {
        scalar.memlet.base for scalar in region.promoted_scalars if scalar.is_dereferenceable
    }
    total_cycles: Expr = build.real(float(_ENTRY_CYCLES + _PROBE_CYCLES * len(probed_pointers)))
    pointer_array_ranks = {
        memlet.container: len(memlet.indices)
        for memlet, _ in memlets(region.body)
        if isinstance(memlet.base, Memlet)
    }
    inspector_vars = collect_assigned(region.inspector)
    for name, rank in pointer_array_ranks.items():
        extents = [
            extent
            for extent in region.extents.get(name, ())[:-rank]
            if extent.low not in inspector_vars
        ]
        row_counts = (
            build.cast(build.maximum(build.sub(extent.high, extent.low), 0), Type.F64)
            for extent in extents
        )
        total_cycles = build.add(
            total_cycles, reduce(build.mul, [build.real(_ROW_CYCLES), *row_counts])
        )
    return total_cycles


def _build_refusal(region: Region, total_cycles: Expr, entry_overhead: Expr) -> Refusal:
    """Return the Refusal for the unprofitable `region`.

    The missed remark of the outermost loop is the most informative reason, if there is one.
    """
    for loop in find_nodes(region.body, Loop):
        for remark in loop.remarks:
            if (
                remark.cause_loc
                and remark.loop == region.loc
                and remark.kind is RemarkKind.NOT_THREADED
            ):
                return Refusal(remark.reason, remark.cause_loc)
    cycles = cost_model.get_constant_estimate(total_cycles)
    overhead = cost_model.get_constant_estimate(entry_overhead)
    if cycles is not None and overhead is not None and cycles < overhead:
        return Refusal(
            f"the region costs an estimated {cycles:.0f} cycles,"
            f" below its entry overhead of {overhead:.0f}",
            region.loc,
        )
    return Refusal("no transformation is estimated to outperform the host compiler", region.loc)
