"""Tiling of tensor contractions, each of which is first distributed into a perfect nest."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.build import branch
from sdfg.ir.expressions import Const, Expr, Memlet, Var, variables
from sdfg.ir.nodes import Allocate, Body, Loop, Node, RemarkKind, Schedule, Tasklet
from sdfg.ir.types import Type
from sdfg.ir.walk import collect_assigned, demote_to_memory
from sdfg.passes.analysis import loop_bounds
from sdfg.passes.analysis.cost_model import get_constant_trip_count
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.analysis.loop_context import (
    LoopContext,
    add_remark,
    rewrite_loops,
    rewrite_top_down,
)
from sdfg.passes.core.region import Refusal, Region, create_variable
from sdfg.passes.core.runtime_limits import MAX_COPY_BYTES
from sdfg.passes.core.source_names import format_names
from sdfg.passes.cpu.tiling.register_tiles import MIN_EXTENT, compute_tile_width, tile_for_registers
from sdfg.passes.loops.distribute_loops import distribute_loop
from sdfg.passes.loops.match_contractions import canonicalize_updates, match_contraction
from sdfg.passes.symbolic.value_ranges import build_bounds_check

# A scalar accumulator is expanded into a matrix with this many rows.
EXPANDED_ROWS = 384
MIN_REDUCTION_LENGTH = 2 * MIN_EXTENT  # Unroll-and-jam is faster for shorter reductions.


def tile_contractions(region: Region) -> Region:
    """Tile the contractions in `region` for the caches and the vector registers."""
    return rewrite_loops(region, rewrite_top_down, tile_nest)


def _find_contractions(loop: Loop) -> Iterator[tuple[Tasklet, tuple[Loop, ...]]]:
    """Yield each contraction update at depth three in `loop`, with its band of loops."""
    for middle in (node for node in loop.body if isinstance(node, Loop)):
        for inner in (node for node in middle.body if isinstance(node, Loop)):
            band = (loop, middle, inner)
            if all(
                (get_constant_trip_count(band_loop) or MIN_EXTENT) >= MIN_EXTENT
                for band_loop in band
            ):
                for node in inner.body:
                    if isinstance(node, Tasklet) and match_contraction(
                        node, [band_loop.index for band_loop in band]
                    ):
                        yield node, band


def tile_nest(loop: Loop, context: LoopContext) -> Body:
    """Tile the contractions in the nest `loop`, or raise a Refusal."""
    canonical_nest = canonicalize_updates(loop, context)
    contractions = list(_find_contractions(canonical_nest))
    if not contractions:
        raise Refusal(
            f"loop {loop.index.shown} does not start a three-loop tensor contraction"
            f" with trip counts of at least {MIN_EXTENT}",
            loop.loc,
        )
    accumulators = [
        (update.target, band) for update, band in contractions if isinstance(update.target, Var)
    ]
    if not accumulators:
        return _distribute_and_tile(canonical_nest, context)
    return _expand_accumulators(canonical_nest, accumulators, context, fallback=loop)


def _distribute_nest(loop: Loop, context: LoopContext, depth: int) -> list[Loop]:
    """Distribute `loop` maximally, starting with the loops `depth` levels inside it."""
    if depth:
        inner_nodes: list[Node] = []
        for node, node_context in context.enter_node(loop).iter_nodes(loop.body):
            inner_nodes += (
                _distribute_nest(node, node_context, depth - 1)
                if isinstance(node, Loop)
                else [node]
            )
        loop = replace(loop, body=tuple(inner_nodes))
    return distribute_loop(loop, context)


def _distribute_and_tile(loop: Loop, context: LoopContext) -> Body:
    parts = _distribute_nest(loop, context, depth=2)
    result: list[Node] = []
    refusal = Refusal(
        f"the contraction in loop {loop.index.shown} cannot be distributed into a perfect nest",
        loop.loc,
    )
    is_tiled = False
    for part, node_context in context.iter_nodes(tuple(parts)):
        assert isinstance(part, Loop)
        part = add_remark(part, RemarkKind.DISTRIBUTED) if len(parts) > 1 else part
        nodes: Body = (part,)
        for update, band in _find_contractions(part):
            if all(len(band_loop.body) == 1 for band_loop in band):
                try:
                    nodes, is_tiled = tile_for_registers(band, update, node_context), True
                except Refusal as tiling_refusal:
                    refusal = tiling_refusal
        result += nodes
    if not is_tiled:
        raise refusal
    return tuple(result)


def _expand_accumulators(
    loop: Loop,
    accumulators: list[tuple[Var, tuple[Loop, ...]]],
    context: LoopContext,
    fallback: Loop,
) -> Body:
    """Expand each scalar of `accumulators` into a matrix, and tile `loop` in blocks of rows.

    An accumulator has the form `s = 0; for (k...) s += ...;`. `fallback` runs for the sizes at
    which expansion is unprofitable.
    """
    loc, block = loop.loc, create_variable(loop.index.shown + "_block")
    first_row = build.add(loop.start, build.mul(block, EXPANDED_ROWS))
    live_after = {
        node: node_context.liveness.live_vars
        for node, node_context in context.enter_node(loop).iter_nodes(loop.body)
    }
    elements: dict[Node, dict[Var, Memlet]] = defaultdict(dict)
    sizes: dict[Var, Expr] = {}
    profitability_tests = []
    for var, band in dict.fromkeys(accumulators):
        middle = band[1]
        if var in summarize_dataflow(middle.body).upward_exposed | live_after[middle]:
            raise Refusal(
                f"the accumulator {var.shown} is live outside one iteration of"
                f" loop {middle.index.shown}",
                middle.loc,
            )
        start, width = _compute_index_range(band[:2])
        buffer = create_variable(var.name, Type.PTR)
        subscripts = (
            (build.sub(loop.index, first_row), width),
            (build.sub(middle.index, start), 1),
        )
        elements[middle][var] = build.buffer_element(buffer, var.type, *subscripts)
        sizes[buffer] = build.mul(width, EXPANDED_ROWS * var.type.size)
        profitability_tests.append(_build_expansion_guard(band, var.type, context))
    body = tuple(
        new_node
        for node in loop.body
        for new_node in demote_to_memory((node,), elements.get(node, {}))
    )
    stop = build.minimum(loop.stop, build.add(first_row, EXPANDED_ROWS))
    row_loop = replace(loop, start=first_row, stop=stop, body=body, schedule=Schedule.SEQUENTIAL)
    block_count = build.ceildiv(build.sub(loop.stop, loop.start), EXPANDED_ROWS)
    block_loop = Loop(block, build.ZERO, block_count, (row_loop,), loc, loop.schedule)
    body = _distribute_and_tile(row_loop, context.enter_node(block_loop))
    for buffer, byte_count in sizes.items():
        body = (Allocate(buffer, byte_count, body, loc),)
    return branch(
        build.all_of(profitability_tests), (replace(block_loop, body=body),), loc, (fallback,)
    )


def _compute_index_range(band: tuple[Loop, ...]) -> tuple[Expr, Expr]:
    """Return the minimum and the extent of the innermost index over all iterations of `band`."""
    *outer_loops, innermost_loop = band
    system = loop_bounds.eliminate_indices(
        loop_bounds.build_band_inequalities(band),
        [loop.index for loop in outer_loops],
        innermost_loop.loc,
    )
    start, stop, _ = loop_bounds.eliminate_index(system, innermost_loop.index, innermost_loop.loc)
    if variant_vars := (variables(start) | variables(stop)) & collect_assigned(band[0].body):
        raise Refusal(
            f"the bounds of loop {innermost_loop.index.shown} depend on"
            f" {format_names(variant_vars)}, which the nest assigns",
            innermost_loop.loc,
        )
    return start, build.sub(stop, start)


def _build_expansion_guard(band: tuple[Loop, ...], type: Type, context: LoopContext) -> Expr:
    settings = context.region.settings
    min_width = (
        1 if settings.force else max(MIN_EXTENT, compute_tile_width(type, settings.machine) // 2)
    )
    max_width = MAX_COPY_BYTES // (EXPANDED_ROWS * type.size)
    min_length = MIN_REDUCTION_LENGTH if band[1].schedule is Schedule.PARALLEL else MIN_EXTENT
    is_long_reduction = build.compare(
        "ge", _compute_index_range(band)[1], Const(1 if settings.force else min_length)
    )
    return build.all_of(
        (
            build_bounds_check(_compute_index_range(band[:2])[1], min_width, max_width),
            is_long_reduction,
        )
    )
