"""Time tiling of stencil loops or, where that is illegal, tiled fusion of one step's sweeps."""

from contextlib import suppress
from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.build import branch
from sdfg.ir.expressions import Const, Var
from sdfg.ir.nodes import Body, Loop, Node, Remark, RemarkKind, Schedule, Tasklet
from sdfg.ir.walk import (
    collect_assigned,
    find_nodes,
    has_loop,
    memlets,
    rewrite,
    substitute_in_body,
)
from sdfg.passes.analysis.accesses import get_array_name, get_subscripts
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.analysis.loop_context import LoopContext
from sdfg.passes.canonicalize.dead_code import eliminate_dead_statements
from sdfg.passes.core.region import Refusal, Region, create_variable
from sdfg.passes.core.source_names import format_names
from sdfg.passes.cpu.tiling.skewed_tiles import MAX_SWEEPS, TimeTiler
from sdfg.passes.loops.preconditions import check_errno_order
from sdfg.passes.symbolic.polynomial import simplify_index

MIN_STEPS = 3
MIN_REUSE = 1.4  # The factor by which fusion must reduce memory traffic.


def tile_time_loops(region: Region) -> Region:
    """Tile the time loops of `region`, and then fuse the remaining adjacent sweeps in tiles."""
    context = LoopContext.from_region(region)
    return replace(region, body=_fuse_adjacent_sweeps(_tile_body(region.body, context), context))


def _tile_body(body: Body, context: LoopContext) -> Body:
    """Tile the time loops in `body` from the inside out, skipping the bodies of parallel loops."""
    result: list[Node] = []
    for node, node_context in context.iter_nodes(body):
        if not (isinstance(node, Loop) and node.schedule is not Schedule.SEQUENTIAL):
            node = node_context.transform_bodies(node, _tile_body)
        nodes: Body = (node,)
        if (
            isinstance(node, Loop)
            and node.schedule is Schedule.SEQUENTIAL
            and not node.is_scheduled
        ):
            with suppress(Refusal):
                nodes = tile_time_loop(node, node_context)
        result += nodes
    return tuple(result)


def tile_time_loop(time_loop: Loop, context: LoopContext) -> Body:
    """Tile `time_loop`, keeping the original loop for small sizes, or raise a Refusal."""
    check_errno_order(time_loop.body, time_loop.loc)
    exposed_vars = summarize_dataflow(time_loop.body).upward_exposed
    if carried_vars := exposed_vars & collect_assigned(time_loop.body):
        raise Refusal(
            f"time loop {time_loop.index.shown} carries the scalar {format_names(carried_vars)}",
            time_loop.loc,
        )
    # The last step is peeled and not tiled if it defines live-out scalars.
    has_live_out = bool(collect_assigned(time_loop.body) & context.liveness.live_vars)
    last_step = simplify_index(build.sub(time_loop.stop, 1))
    body = eliminate_dead_statements(time_loop.body, frozenset())
    main_loop = replace(time_loop, body=body, stop=last_step if has_live_out else time_loop.stop)
    try:
        tiler = TimeTiler(main_loop, context.region.settings)
    except Refusal:
        tiler = TimeTiler(
            replace(main_loop, body=rewrite(body, _distribute_boundary_loop)),
            context.region.settings,
        )
    tiled_body = tiler.build_nest(
        (
            *time_loop.remarks,
            Remark.create_applied(time_loop.loc, RemarkKind.TIME_TILED),
            Remark.create_applied(time_loop.loc, RemarkKind.THREADED),
        )
    )
    if has_live_out:
        tiled_body += substitute_in_body(time_loop.body, {time_loop.index: last_step})
    step_count = simplify_index(build.sub(time_loop.stop, time_loop.start))
    is_profitable = build.all_of(
        (build.compare("ge", step_count, Const(MIN_STEPS)), tiler.build_size_guard())
    )
    return branch(
        is_profitable, tiled_body, time_loop.loc, (replace(time_loop, has_opaque_bounds=True),)
    )


def _distribute_boundary_loop(node: Node) -> Body:
    """Distribute `node` by statement if it is a map that assigns no scalar.

    This separates the updates of opposite grid boundaries.
    """
    is_map = isinstance(node, Loop) and node.schedule is not Schedule.SEQUENTIAL
    if not (isinstance(node, Loop) and is_map) or any(
        isinstance(child, Tasklet) and isinstance(child.target, Var) for child in node.body
    ):
        return (node,)
    return tuple(replace(node, body=(statement,)) for statement in node.body)


def _fuse_adjacent_sweeps(body: Body, context: LoopContext) -> Body:
    nodes_with_context, result, position = list(context.iter_nodes(body)), list[Node](), 0
    while position < len(body):
        node, node_context = nodes_with_context[position]
        ends = (
            range(min(len(body), position + MAX_SWEEPS), position + 1, -1)
            if _is_sweep(node)
            else ()
        )
        for end in (end for end in ends if _is_sweep(body[end - 1])):
            with suppress(Refusal):
                result += _fuse_in_tiles(body[position:end], nodes_with_context[end - 1][1])
                position = end
                break
        else:
            is_scheduled = isinstance(node, Loop) and (node.has_opaque_bounds or _is_sweep(node))
            result.append(
                node if is_scheduled else node_context.transform_bodies(node, _fuse_adjacent_sweeps)
            )
            position += 1
    return tuple(result)


def _is_sweep(node: Node) -> bool:
    return isinstance(node, Loop) and node.schedule is Schedule.THREADS and not node.is_scheduled


def _fuse_in_tiles(sweeps: Body, exit_context: LoopContext) -> Body:
    """Fuse `sweeps` by tiling them as a time loop of one step, or raise a Refusal."""
    loc, settings = sweeps[0].loc, exit_context.region.settings
    check_errno_order(sweeps, loc)
    live_vars = summarize_dataflow(sweeps).upward_exposed | exit_context.liveness.live_vars
    if shared_vars := collect_assigned(sweeps) & live_vars:
        raise Refusal(f"the scalar {format_names(shared_vars)} is live across the sweeps", loc)
    for loop in find_nodes(sweeps, Loop):
        if loop.is_scheduled or loop.has_opaque_bounds:
            raise Refusal(f"loop {loop.index.shown} in the sweeps is already scheduled", loc)
    is_flat = not any(has_loop(loop.body) for loop in find_nodes(sweeps, Loop))
    for memlet, _ in memlets(sweeps) if is_flat else ():
        if len(get_subscripts(memlet)) > 1:
            raise Refusal(f"the sweeps traverse only one row of {get_array_name(memlet)}", loc)
    tiler = TimeTiler(Loop(create_variable("step"), build.ZERO, build.ONE, sweeps, loc), settings)
    if (reuse := tiler.estimate_reuse()) < MIN_REUSE:
        raise Refusal(
            f"the sweeps have a reuse factor of {reuse:.2f}, below the minimum of {MIN_REUSE}", loc
        )
    remarks = tuple(
        Remark.create_applied(node.loc, RemarkKind.FUSED, "in tiles")
        for node in sweeps
        if isinstance(node, Loop)
    )
    return branch(tiler.build_size_guard(), tiler.build_nest(remarks), loc, sweeps)
