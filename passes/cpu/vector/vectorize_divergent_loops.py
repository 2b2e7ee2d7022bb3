"""Outer-loop vectorization of a loop whose inner loop has a data-dependent trip count.

The lanes of a strip iterate in lockstep until all have exited. An inactive lane keeps its values.
"""

from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.build import branch
from sdfg.ir.expressions import Const, Expr, Var
from sdfg.ir.nodes import Block, Body, Branch, Exit, Loop, Node, RemarkKind, Tasklet, While
from sdfg.ir.types import Type
from sdfg.ir.walk import (
    collect_assigned,
    collect_exit_labels,
    collect_used,
    find_nodes,
    find_operations,
    has_loop,
    memlets,
    sort_vars,
)
from sdfg.passes.analysis.cost_model import Stride, classify_stride
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.analysis.loop_context import (
    LoopContext,
    add_remark,
    rewrite_bottom_up,
    rewrite_loops,
)
from sdfg.passes.analysis.parallelism import find_first_dependence
from sdfg.passes.analysis.vector_legality import find_vectorization_blocker
from sdfg.passes.core.region import Refusal, Region, create_variable
from sdfg.passes.core.source_names import format_access, format_names
from sdfg.passes.cpu.vector.strip_mining import StripMiner, is_live_out_preserved
from sdfg.passes.loops.preconditions import check_errno_order, check_trip_count
from sdfg.passes.symbolic.polynomial import simplify_index

VECTORS_PER_STRIP = 4  # Hides latency. More vectors would wait longer for the slowest lane.


def vectorize_divergent_loops(region: Region) -> Region:
    """Vectorize the loops of `region` whose only inner loop is a `While`."""
    new_region = rewrite_loops(region, rewrite_bottom_up, vectorize_outer_loop)
    settings = region.settings
    if new_region.body == region.body:
        return region
    # Unrolling overlaps the latencies of a strip's vectors.
    parameters = replace(settings.tuning, unroll=settings.tuning.unroll or VECTORS_PER_STRIP)
    return replace(new_region, settings=replace(settings, tuning=parameters))


def vectorize_outer_loop(loop: Loop, context: LoopContext) -> Body:
    """Strip-mine `loop`, and run its inner `While` in lockstep over each strip."""
    lane_count = VECTORS_PER_STRIP * context.region.settings.machine.vector_bytes // 8
    inner_positions = [position for position, node in enumerate(loop.body) if has_loop((node,))]
    if len(inner_positions) != 1:
        raise Refusal(
            f"loop {loop.index.shown} has {len(inner_positions)} inner loops, not exactly 1",
            loop.loc,
        )
    if collect_exit_labels(loop.body):
        raise Refusal(f"loop {loop.index.shown} has an early exit", loop.loc)
    check_trip_count(loop, lane_count)
    active = create_variable("active", Type.I64)
    prologue, step, epilogue = _split_inner_loop(loop.body[inner_positions[0]], active)
    head = (*loop.body[: inner_positions[0]], *prologue)
    tail = (*epilogue, *loop.body[inner_positions[0] + 1 :])
    _check_vectorizable(loop, (head, step, tail), context)
    loc, miner, remaining = loop.loc, StripMiner(loop, lane_count), create_variable("remaining")
    count_update = Tasklet(remaining, build.add(remaining, active), loc)
    # A conditionally assigned scalar must be initialized in all lanes.
    uninitialized_vars = (
        collect_assigned(step) & summarize_dataflow(step + tail).upward_exposed
    ) - summarize_dataflow(head).must_define
    head = (
        *(Tasklet(var, build.zero(var.type), loc) for var in sort_vars(uninitialized_vars)),
        *head,
    )
    count_reset = Tasklet(remaining, build.ZERO, loc)
    head_loop, step_loop = (
        miner.build_lane_loop(part, (*step, *tail, count_update)) for part in (head, step)
    )
    # A separate loop, because gcc does not recognize a reduction across the branches.
    count_active = (count_reset, miner.build_lane_loop((count_update,)))
    lockstep_loop = While(build.cast_to_bool(remaining), (step_loop, *count_active), loc)
    strip_body = (head_loop, *count_active, lockstep_loop, miner.build_lane_loop(tail))
    (result,) = miner.build_strip_loop(strip_body)
    assert isinstance(result, Loop)
    result = add_remark(result, RemarkKind.OUTER_VECTORIZED)
    has_full_strip = build.compare(
        "ge", simplify_index(build.sub(loop.stop, loop.start)), Const(lane_count)
    )
    return branch(has_full_strip, (result,), loc, (loop,))


def _check_vectorizable(loop: Loop, parts: tuple[Body, Body, Body], context: LoopContext) -> None:
    head, step, _ = parts
    if blocker := find_vectorization_blocker(step, loop.index):
        raise blocker
    loop_variant = collect_assigned(loop.body)
    subject = f"the inner loop of loop {loop.index.shown}"
    if not any(op.type.is_floating for op in find_operations(step)):
        raise Refusal(f"{subject} has no floating-point operation", loop.loc)
    for memlet, is_store in memlets(step):
        if is_store:
            raise Refusal(f"{subject} stores to {format_access(memlet)}", loop.loc)
        if classify_stride(memlet, loop.index, loop_variant) not in (Stride.NONE, Stride.UNIT):
            raise Refusal(f"{subject} needs a gather for {format_access(memlet)}", loop.loc)
    carried_vars = (
        summarize_dataflow(loop.body).upward_exposed | context.liveness.live_vars
    ) & loop_variant
    serial_vars = carried_vars & (collect_used(head + step) | collect_assigned(head + step))
    if serial_vars:
        names = format_names(serial_vars)
        raise Refusal(f"{subject} depends on the loop-carried scalar {names}", loop.loc)
    if not is_live_out_preserved(list(parts), context.liveness.live_vars):
        raise Refusal(
            f"distributing loop {loop.index.shown} would change a live-out scalar", loop.loc
        )
    check_errno_order(loop.body, loop.loc)
    if dependence := find_first_dependence(loop, context):
        raise dependence.to_refusal()


def _split_inner_loop(node: Node, active: Var) -> tuple[Body, Body, Body]:
    """Return the prologue, one predicated iteration and the epilogue of the inner loop in `node`.

    `active` is set to whether the lane executes another iteration.
    """
    label, body = (node.label, node.body) if isinstance(node, Block) else ("", (node,))
    inner_loops = [child for child in body if has_loop((child,))]
    if (
        len(inner_loops) != 1
        or not isinstance(inner_loops[0], While)
        or has_loop(inner_loops[0].body)
    ):
        raise Refusal(f"the loop at {node.loc} is not an innermost uncounted loop", node.loc)
    position, loop, loc = body.index(inner_loops[0]), inner_loops[0], node.loc
    is_running = create_variable("stays", Type.I64)

    def update_active_flag(condition: Expr) -> Node:
        test = build.all_of((build.cast_to_bool(is_running), condition))
        return Tasklet(active, build.cast(test, Type.I64), loc)

    def convert_exits(nodes: Body) -> Body:
        """Replace each loop exit in `nodes` with an assignment that clears `is_running`."""
        for position, statement in enumerate(nodes):
            if isinstance(statement, Exit) and statement.label == label:
                return (*nodes[:position], Tasklet(is_running, build.ZERO, statement.loc))
            if isinstance(statement, Branch) and label in collect_exit_labels((statement,)):
                statement = replace(
                    statement,
                    then=convert_exits(statement.then),
                    otherwise=convert_exits(statement.otherwise),
                )
                return (*nodes[:position], statement, *predicate_nodes(nodes[position + 1 :]))
        return nodes

    def predicate_nodes(nodes: Body) -> Body:
        return (
            (Branch(build.cast_to_bool(is_running), convert_exits(nodes), (), loc),)
            if nodes
            else ()
        )

    prologue = (
        Tasklet(is_running, build.ONE, loc),
        *convert_exits(body[:position]),
        update_active_flag(loop.condition),
    )
    step = (
        Branch(
            build.cast_to_bool(active),
            (*convert_exits(loop.body), update_active_flag(loop.condition)),
            (),
            loc,
        ),
    )
    parts = prologue, step, predicate_nodes(body[position + 1 :])
    if any(find_nodes(sum(parts, ()), Exit)):
        raise Refusal(f"the loop at {loc} has a jump that cannot be predicated", loc)
    return parts
