"""Parallelization of a reduction inside a map, such as the row sums or column sums of a matrix.

One loop level seldom has enough iterations for a GPU, and one thread per row would not coalesce.
One kernel therefore computes partial results, and a second combines them.
"""

from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.expressions import Const, Var
from sdfg.ir.nodes import Allocate, Body, Loop, RemarkKind, Schedule, Tasklet
from sdfg.ir.types import Type
from sdfg.ir.walk import (
    collect_assigned,
    collect_exit_labels,
    find_nodes,
    find_stores,
    has_loop,
    memlets,
)
from sdfg.passes.analysis import cost_model
from sdfg.passes.analysis.loop_context import LoopContext, add_remark
from sdfg.passes.analysis.parallelism import try_check_parallelizable
from sdfg.passes.core.region import Region, create_variable
from sdfg.passes.gpu.reductions import build_thread_chunk
from sdfg.passes.loops.split_reductions import PartialResults
from sdfg.passes.symbolic.polynomial import simplify_index

MIN_TRIP_COUNT = 128
TERMS_PER_THREAD = 16
TARGET_THREAD_COUNT = 1 << 18
CHUNK_COUNT_RANGE = (32, 1024)  # The minimum and the maximum for a long reduction.


def parallelize_inner_reductions(region: Region) -> Region:
    """Split the long reductions inside the outermost maps of `region` into parallel chunks."""
    return replace(region, body=_visit_outermost_maps(region.body, LoopContext.from_region(region)))


def _visit_outermost_maps(body: Body, context: LoopContext) -> Body:
    return tuple(
        new_node
        for node, node_context in context.iter_nodes(body)
        for new_node in (
            _parallelize_inner_reduction(node, node_context)
            if isinstance(node, Loop) and node.schedule is Schedule.PARALLEL
            else (node_context.transform_bodies(node, _visit_outermost_maps),)
        )
    )


def _parallelize_inner_reduction(outer: Loop, context: LoopContext) -> Body:
    nodes_with_context = list(context.enter_node(outer).iter_nodes(outer.body))
    position = next(
        (position for position, node in enumerate(outer.body) if has_loop((node,))), None
    )
    if position is None or not isinstance(inner := outer.body[position], Loop):
        return (outer,)
    head, tail, loc = outer.body[:position], outer.body[position + 1 :], inner.loc
    scalars = try_check_parallelizable(inner, nodes_with_context[position][1])
    extents = (simplify_index(build.sub(loop.stop, loop.start)) for loop in (outer, inner))
    row_count, trip_count = (
        cost_model.speculate_expr(extent, {}, collect_assigned((outer,))) for extent in extents
    )
    read_containers = {memlet.container for memlet, _ in memlets(head)}
    if (
        not (scalars and row_count and trip_count)
        or scalars.last_private
        or (cost_model.get_constant_trip_count(inner) or MIN_TRIP_COUNT) < MIN_TRIP_COUNT
        or any(find_stores(head))
        or collect_exit_labels(head)
        or any(store.container in read_containers for store in find_stores((inner,)))
        or any(find_nodes((inner,), Allocate))
    ):
        return (outer,)
    row_count = build.maximum(row_count, 1)
    requested_chunks = build.minimum(
        build.maximum(build.floordiv(Const(TARGET_THREAD_COUNT), row_count), CHUNK_COUNT_RANGE[0]),
        CHUNK_COUNT_RANGE[1],
    )
    chunk_count = create_variable("parts")
    thread = create_variable(inner.index.shown + "_part")
    chunk = create_variable("part")
    clamped_chunks = build.maximum(
        build.minimum(build.floordiv(trip_count, TERMS_PER_THREAD), requested_chunks), 1
    )
    row = build.sub(outer.index, outer.start)
    chunk_definition = Tasklet(chunk, build.add(build.mul(thread, row_count), row), loc)
    results = PartialResults(scalars, chunk, build.mul(row_count, chunk_count), loc)
    settings = context.region.settings
    is_cyclic = all(
        reduction.may_interleave(inner.body, settings) for reduction in scalars.reductions
    )
    chunk_loop = results.privatize_body(
        (build_thread_chunk(inner, thread, chunk_count, is_cyclic),)
    )
    chunk_body = (
        chunk_definition,
        *results.build_initialization(),
        *chunk_loop,
        *results.build_stores(),
    )
    chunk_map = Loop(thread, build.ZERO, chunk_count, chunk_body, loc, Schedule.PARALLEL)
    for reduction in scalars.reductions:
        chunk_map = add_remark(chunk_map, RemarkKind.REDUCTION, reduction.var.shown)
    combine_loop = Loop(
        thread, build.ZERO, chunk_count, (chunk_definition, *results.build_combination()), loc
    )
    partial_nest = replace(
        outer,
        body=(*head, chunk_map),
        estimated_cycles=cost_model.scale_cycle_estimate(replace(outer, body=(*head, inner)), 1),
    )
    final_nests: Body = (replace(outer, body=(*head, combine_loop, *tail)),)
    if has_loop(tail):  # These loops become a separate grid, whose threads all read the result.
        result_slots = {
            reduction.var: build.buffer_element(
                create_variable(reduction.var.shown, Type.PTR), reduction.var.type, (row, 1)
            )
            for reduction in scalars.reductions
        }
        result_stores = (Tasklet(slot, var, loc) for var, slot in result_slots.items())
        result_loads = (Tasklet(var, slot, loc) for var, slot in result_slots.items())
        final_nests = (
            replace(outer, body=(*head, combine_loop, *result_stores)),
            *_parallelize_inner_reduction(
                replace(outer, body=(*head, *result_loads, *tail)), context
            ),
        )
        for var, slot in result_slots.items():
            assert isinstance(slot.base, Var)
            final_nests = (
                Allocate(slot.base, build.mul(row_count, var.type.size), final_nests, loc),
            )
    return (
        Tasklet(chunk_count, clamped_chunks, loc),
        *results.allocate_slots((partial_nest, *final_nests)),
    )
