"""Mapping of nests of maps to kernel grids.

A grid is a chain of up to three GRID loops with only scalar statements between them.
"""

from dataclasses import replace

from sdfg.ir.expressions import has_load
from sdfg.ir.nodes import Block, Body, Loop, Node, RemarkKind, Schedule
from sdfg.ir.walk import (
    collect_exit_labels,
    find_nodes,
    find_stores,
    has_loop,
    memlets,
    walk,
)
from sdfg.passes.analysis.cost_model import Stride, classify_stride, get_constant_trip_count
from sdfg.passes.analysis.loop_context import (
    LoopContext,
    add_missed_remark,
    add_remark,
    rewrite_bottom_up,
    rewrite_loops,
)
from sdfg.passes.analysis.parallelism import check_parallelizable, try_check_parallelizable
from sdfg.passes.core.region import Refusal, Region
from sdfg.passes.gpu.reductions import offload_reduction
from sdfg.passes.loops.distribute_loops import distribute_loop
from sdfg.passes.offload.serial_kernels import (
    build_serial_kernel,
    is_kernel,
    outline_loads,
    outline_serial_kernels,
)

MAX_LEVELS = 3
MIN_TRIP_COUNT = 8  # A shorter map stays on the host, and its inner maps become kernels.


def distribute_maps(region: Region) -> Region:
    """Distribute each map in `region` that contains several maps, so that every nest can become a
    full grid.
    """

    def distribute_map(loop: Loop, context: LoopContext) -> Body:
        if not _is_map(loop):
            raise Refusal(f"loop {loop.index.shown} is not parallel", loop.loc)
        children = context.enter_node(loop).iter_nodes(loop.body)
        loops = [(node, node_context) for node, node_context in children if isinstance(node, Loop)]
        has_reductions = sum(bool(try_check_parallelizable(*pair)) for pair in loops) > 1
        is_profitable = has_reductions or (
            any(map(_is_map, loop.body)) and not _find_next_level(loop)
        )
        if not is_profitable:
            raise Refusal(f"loop {loop.index.shown} already forms a single grid", loop.loc)
        return tuple(distribute_loop(loop, context))

    return rewrite_loops(region, rewrite_bottom_up, distribute_map)


def _is_map(node: Node) -> bool:
    return isinstance(node, Loop) and node.schedule is Schedule.PARALLEL


def _find_next_level(loop: Loop) -> Loop | None:
    *head, last = loop.body or [None]
    is_scalar = not (has_loop(head) or any(find_stores(head)) or collect_exit_labels(head))  # type: ignore[arg-type]
    return last if isinstance(last, Loop) and _is_map(last) and is_scalar else None


def sort_by_hardware_axis(levels: list[Loop]) -> list[Loop]:
    """Return `levels` in the order x, y, z. The x axis gets the level with the most unit-stride
    accesses, so that they coalesce.
    """

    def count_unit_strides(level: Loop) -> int:
        accesses = memlets(level.body)
        return sum(
            1 + is_store
            for memlet, is_store in accesses
            if classify_stride(memlet, level.index) is Stride.UNIT
        )

    coalesced_level = max(reversed(levels), key=count_unit_strides)
    return [coalesced_level, *(level for level in reversed(levels) if level is not coalesced_level)]


def form_kernels(region: Region) -> Region:
    """Convert the parallel loops of `region` to grids, and all other memory accesses to
    single-thread kernels.
    """
    body = _form_grids(region.body, LoopContext.from_region(region))
    if not any(map(is_kernel, walk(body))):
        remarks = (remark for loop in find_nodes(body, Loop) for remark in loop.remarks)
        missed_remark = next(
            (remark for remark in remarks if remark.kind is RemarkKind.NOT_THREADED), None
        )
        reason = missed_remark.reason if missed_remark else "no parallel loop accesses an array"
        raise Refusal(reason, (missed_remark and missed_remark.cause_loc) or region.loc)
    return replace(region, body=outline_serial_kernels(body, region))


def _form_grids(body: Body, context: LoopContext) -> Body:
    return tuple(
        new_node
        for node, node_context in context.iter_nodes(body)
        for new_node in _offload_node(node, node_context)
    )


def _offload_node(node: Node, context: LoopContext) -> Body:
    if not (isinstance(node, Loop) and any(memlets(node.body))):
        return _offload_children(node, context)
    trip_count = get_constant_trip_count(node) or MIN_TRIP_COUNT
    is_short = trip_count < MIN_TRIP_COUNT and _find_next_level(node) is None
    try:
        scalars = check_parallelizable(node, context)
        if is_short and any(map(_is_map, walk(node.body))):
            raise Refusal(
                f"loop {node.index.shown} has {trip_count} iterations,"
                f" below the minimum of {MIN_TRIP_COUNT} for a grid around other parallel loops",
                node.loc,
            )
    except Refusal as refusal:
        return _offload_children(add_missed_remark(node, RemarkKind.NOT_THREADED, refusal), context)
    if has_load(node.start) or has_load(node.stop):
        return outline_loads(node, lambda loop: Block("", _offload_node(loop, context), loop.loc))
    if scalars:
        return offload_reduction(node, scalars, context, build_serial_kernel)
    return (_build_grid(node),)


def _offload_children(node: Node, context: LoopContext) -> Body:
    return (context.transform_bodies(node, _form_grids),)


def _build_grid(loop: Loop) -> Loop:
    chain = [loop]
    while inner := _find_next_level(chain[-1]):
        chain.append(inner)
    coalesced_level = sort_by_hardware_axis(chain)[0]
    other_levels = [level for level in chain if level is not coalesced_level][: MAX_LEVELS - 1]

    def schedule_level(depth: int) -> Loop:
        level = chain[depth]
        body = (*level.body[:-1], schedule_level(depth + 1)) if chain[depth + 1 :] else level.body
        is_chosen = level is coalesced_level or level in other_levels
        level = replace(level, body=body, schedule=Schedule.SEQUENTIAL)
        return (
            add_remark(replace(level, schedule=Schedule.GRID), RemarkKind.OFFLOADED)
            if is_chosen
            else level
        )

    return schedule_level(0)
