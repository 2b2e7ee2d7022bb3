"""Multithreading of the outermost parallel loops."""

from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Op
from sdfg.ir.nodes import Body, Loop, Node, Remark, RemarkKind, Schedule, Tasklet
from sdfg.ir.types import Type
from sdfg.ir.walk import find_nodes
from sdfg.passes.analysis.cost_model import (
    build_cycle_estimate,
    get_constant_estimate,
)
from sdfg.passes.analysis.loop_context import LoopContext, add_missed_remark, add_remark
from sdfg.passes.analysis.parallelism import SharedScalars, check_parallelizable
from sdfg.passes.core.region import THREAD_COUNT, Refusal, Region, create_variable
from sdfg.passes.core.runtime_limits import MIN_THREAD_CYCLES
from sdfg.passes.loops.preconditions import check_trip_count
from sdfg.passes.loops.split_reductions import PartialResults
from sdfg.passes.symbolic.polynomial import simplify_index

MAX_CHUNKS = 64
MIN_TRIP_COUNT = 8


def parallelize_loops(region: Region) -> Region:
    """Thread the outermost parallel loops of `region`. Refused loops get a missed remark."""
    return replace(region, body=_parallelize_body(region.body, LoopContext.from_region(region)))


def _parallelize_body(body: Body, context: LoopContext) -> Body:
    result: list[Node] = []
    for node, node_context in context.iter_nodes(body):
        if isinstance(node, Loop) and not node.is_scheduled:
            try:
                result += parallelize_loop(node, node_context)
                continue
            except Refusal as refusal:
                node = add_missed_remark(node, RemarkKind.NOT_THREADED, refusal)
        result.append(node_context.transform_bodies(node, _parallelize_body))
    return tuple(result)


def parallelize_loop(loop: Loop, context: LoopContext) -> Body:
    """Return `loop` threaded, or raise a Refusal if that is illegal or unprofitable."""
    if loop.schedule is Schedule.PARALLEL:
        scalars = SharedScalars((), ())
    elif any(
        nested_loop.schedule is Schedule.THREADS or nested_loop.has_opaque_bounds
        for nested_loop in find_nodes((loop,), Loop)
    ):
        # A tiled nest is too large to analyze, and this loop was not a map before tiling.
        raise Refusal(
            f"loop {loop.index.shown} was not proven parallel before its body was tiled", loop.loc
        )
    else:
        scalars = check_parallelizable(loop, context)
    cycles, force = build_cycle_estimate((loop,)), context.region.settings.force
    if not force:
        _check_profitable(loop, cycles)
    if any(inner.schedule is Schedule.THREADS for inner in find_nodes(loop.body, Loop)):
        # The inner loops are threaded instead, unless this loop has four iterations per thread.
        has_enough_iterations = build.compare(
            "ge", build.sub(loop.stop, loop.start), build.mul(THREAD_COUNT, 4)
        )
        cycles = build.select(has_enough_iterations, cycles, build.real(0.0))
    if scalars:
        return parallelize_in_chunks(loop, scalars, cycles, force)
    return (
        add_remark(
            replace(loop, schedule=Schedule.THREADS, estimated_cycles=cycles), RemarkKind.THREADED
        ),
    )


def _check_profitable(loop: Loop, cycles: Expr) -> None:
    """Raise a Refusal if `cycles` or the trip count of `loop` is a constant too small to thread."""
    name, constant_cycles = loop.index.shown, get_constant_estimate(cycles)
    if constant_cycles and constant_cycles < MIN_THREAD_CYCLES:
        raise Refusal(
            f"loop {name} costs an estimated {constant_cycles:.0f} cycles,"
            f" below the threading threshold of {MIN_THREAD_CYCLES}",
            loop.loc,
        )
    # The inner maps of a short loop are threaded instead.
    if any(inner.schedule is Schedule.PARALLEL for inner in find_nodes(loop.body, Loop)):
        check_trip_count(loop, MIN_TRIP_COUNT)


def parallelize_in_chunks(loop: Loop, scalars: SharedScalars, cycles: Expr, force: bool) -> Body:
    """Split `loop` into threaded chunks that privatize `scalars`, and combine their results.

    The chunk count depends only on the problem size, so a reassociated sum is the same on every
    machine.
    """
    loc, chunk, chunk_count = loop.loc, create_variable("part"), create_variable("parts")
    trip_count = build.maximum(simplify_index(build.sub(loop.stop, loop.start)), 0)
    estimated_chunks = Op(
        "fmin",
        (build.mul(cycles, build.real(2 / MIN_THREAD_CYCLES)), build.real(float(MAX_CHUNKS))),
        Type.F64,
    )
    requested_chunks = Const(MAX_CHUNKS) if force else build.cast(estimated_chunks, Type.I64)
    clamped_chunks = build.maximum(build.minimum(requested_chunks, trip_count), 1)
    start, stop = (
        build.add(
            loop.start,
            build.floordiv(build.mul(trip_count, chunk_number), build.maximum(chunk_count, 1)),
        )
        for chunk_number in (chunk, build.add(chunk, 1))
    )
    results = PartialResults(scalars, chunk, MAX_CHUNKS, loc)
    chunk_loop = replace(
        loop, estimated_cycles=None, start=start, stop=stop, body=results.privatize_body(loop.body)
    )
    body = (*results.build_initialization(), chunk_loop, *results.build_stores())
    remarks = [
        Remark.create_applied(loc, RemarkKind.THREADED),
        *(
            Remark.create_applied(loc, RemarkKind.REDUCTION, reduction.var.shown)
            for reduction in scalars.reductions
        ),
    ]
    threaded_loop = Loop(
        chunk, build.ZERO, chunk_count, body, loc, Schedule.THREADS, cycles, tuple(remarks)
    )
    return (
        Tasklet(chunk_count, clamped_chunks, loc),
        *results.wrap_chunks((threaded_loop,), chunk_count),
    )
