"""Parallel evaluation of an ordered reduction's terms into buffers, which are reduced in order.

This applies to any loop-carried scalar, as in an argmax search, provided that the expensive part of
the loop does not read it.
"""

from contextlib import suppress
from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.expressions import Expr, Memlet, Op, Var, map_operands, variables
from sdfg.ir.nodes import Allocate, Body, Branch, Loop, Node, Remark, RemarkKind, Schedule, Tasklet
from sdfg.ir.operations import SHORT_CIRCUIT
from sdfg.ir.types import Type
from sdfg.ir.walk import (
    collect_assigned,
    collect_used,
    find_nodes,
    find_stores,
    get_direct_reads,
    has_loop,
    map_bodies,
    memlets,
    sort_vars,
    walk,
)
from sdfg.passes.analysis import cost_model
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.analysis.loop_context import LoopContext, rewrite_loops, rewrite_top_down
from sdfg.passes.analysis.parallelism import find_first_dependence, try_check_parallelizable
from sdfg.passes.analysis.side_effects import collect_errno_functions
from sdfg.passes.analysis.vector_legality import find_vectorization_blocker
from sdfg.passes.core.region import THREAD_COUNT, Refusal, Region, create_variable
from sdfg.passes.core.source_names import format_access, format_names
from sdfg.passes.cpu.vector.vectorize_conditions import match_filter_loop
from sdfg.passes.loops.preconditions import check_trip_count
from sdfg.passes.symbolic.polynomial import simplify_index

ITERATIONS_PER_THREAD = 4096  # In one block.
MAX_BUFFERS = 8
MIN_TRIP_COUNT = 64
# The minimum cycles per iteration and buffer, for vectorizable and for scalar terms.
MIN_VECTOR_CYCLES, MIN_SCALAR_CYCLES = 8, 20


def buffer_ordered_reductions(region: Region) -> Region:
    """Buffer the terms of the outermost ordered reductions in `region`."""
    return rewrite_loops(region, rewrite_top_down, buffer_reduction)


def buffer_reduction(loop: Loop, context: LoopContext) -> Body:
    """Distribute `loop` by blocks into a map that buffers terms and a loop that reduces them."""
    if try_check_parallelizable(loop, context) is not None:
        return (loop,)  # This loop will be threaded, so its inner loops need no buffers.
    if dependence := find_first_dependence(loop, context):
        raise dependence.to_refusal()
    with suppress(Refusal):
        match_filter_loop(loop, context)
        return (loop,)  # Most terms may never be evaluated.
    loc, block = loop.loc, create_variable(loop.index.shown + "_block")
    block_size = build.mul(build.maximum(THREAD_COUNT, 1), ITERATIONS_PER_THREAD)
    start = build.add(loop.start, build.mul(block, block_size))
    splitter = _BodySplitter(loop, context, simplify_index(build.sub(loop.index, start)))
    terms, ordered_body = splitter.split_body(loop.body)
    if not context.region.settings.force:
        _check_profitable(loop, terms, len(splitter.buffers))
    trip_count = simplify_index(build.sub(loop.stop, loop.start))
    block_loop = replace(
        loop, start=start, stop=build.minimum(loop.stop, build.add(start, block_size))
    )
    names = ", ".join(
        var.shown
        for var in sort_vars(
            summarize_dataflow(loop.body).upward_exposed & collect_assigned(loop.body)
        )
    )
    remark = Remark(loc, f"terms of {names} buffered", kind=RemarkKind.BUFFERED_REDUCTION)
    total_cycles = cost_model.build_cycle_estimate((loop,))
    block_loops = (
        replace(
            block_loop, body=terms, schedule=Schedule.PARALLEL, remarks=(*loop.remarks, remark)
        ),
        replace(block_loop, body=ordered_body, remarks=(), is_scheduled=True),
    )
    body: Body = (
        Loop(
            block,
            build.ZERO,
            build.ceildiv(trip_count, block_size),
            block_loops,
            loc,
            estimated_cycles=total_cycles,
        ),
    )
    for buffer, type in splitter.buffers.items():
        size = build.mul(build.maximum(build.minimum(trip_count, block_size), 1), type.size)
        body = (Allocate(buffer, size, body, loc),)
    return body


def _check_profitable(loop: Loop, terms: Body, buffer_count: int) -> None:
    """Raise a Refusal unless computing `terms` into `buffer_count` buffers speeds `loop` up."""
    name = loop.index.shown
    check_trip_count(loop, MIN_TRIP_COUNT)
    if buffer_count > MAX_BUFFERS:
        raise Refusal(
            f"loop {name} needs {buffer_count} buffers, above the limit of {MAX_BUFFERS}", loop.loc
        )
    if has_loop(terms):
        for inner in find_nodes(terms, Loop):
            if inner.schedule is Schedule.PARALLEL and has_loop(inner.body):
                raise Refusal(
                    f"the inner nest of loop {inner.index.shown} can be threaded without buffers",
                    loop.loc,
                )
        return
    is_scalar = find_vectorization_blocker(terms, loop.index) is not None
    min_cycles = (MIN_SCALAR_CYCLES if is_scalar else MIN_VECTOR_CYCLES) * buffer_count
    if (cycles := cost_model.estimate_iteration_cycles(terms)) < min_cycles:
        raise Refusal(
            f"the terms of loop {name} cost an estimated {cycles:.1f} cycles per iteration,"
            f" below the buffering threshold of {min_cycles}",
            loop.loc,
        )


class _BodySplitter:
    """Splitter of a loop body into a parallel and an ordered part, connected by buffers."""

    def __init__(self, loop: Loop, context: LoopContext, buffer_index: Expr) -> None:
        self._buffer_index = buffer_index
        self._loop_variant = collect_assigned(loop.body)
        self._written_containers = {store.container for store in find_stores(loop.body)}
        self._written_containers |= {node.pointer.name for node in find_nodes(loop.body, Allocate)}
        live_vars = summarize_dataflow(loop.body).upward_exposed | context.liveness.live_vars
        self._carried_vars = live_vars & self._loop_variant
        self._serial_vars = _compute_forward_slice(self._carried_vars, loop.body)
        self.buffers: dict[Var, Type] = {}

    def _create_buffer_slot(self, name: str, type: Type) -> Memlet:
        buffer = create_variable(name, Type.PTR)
        self.buffers[buffer] = type
        return build.buffer_element(buffer, type, (self._buffer_index, 1))

    def split_body(self, body: Body) -> tuple[Body, Body]:
        """Split `body` into the part independent of the serial scalars, and the ordered rest."""
        parallel_nodes: list[Node] = []
        ordered_nodes: list[Node] = []
        for node in body:
            if self._serial_vars.isdisjoint(collect_used((node,)) | collect_assigned((node,))):
                parallel_nodes.append(node)
            elif isinstance(node, Branch) and self._serial_vars.isdisjoint(get_direct_reads(node)):
                (parallel_then, ordered_then), (parallel_else, ordered_else) = (
                    self.split_body(node.then),
                    self.split_body(node.otherwise),
                )
                condition_slot = self._create_buffer_slot("taken", Type.I64)
                parallel_nodes.append(
                    Tasklet(condition_slot, build.cast(node.condition, Type.I64), node.loc)
                )
                parallel_nodes.append(
                    Branch(
                        build.cast_to_bool(condition_slot), parallel_then, parallel_else, node.loc
                    )
                )
                ordered_nodes.append(
                    Branch(build.cast_to_bool(condition_slot), ordered_then, ordered_else, node.loc)
                )
            elif isinstance(node, Allocate):
                parallel_body, ordered_body = self.split_body(node.body)
                parallel_nodes.append(replace(node, body=parallel_body))
                ordered_nodes += ordered_body
            else:
                ordered_nodes.append(self._defer_node(node, parallel_nodes, must_execute=True))
        return tuple(parallel_nodes), tuple(ordered_nodes)

    def _defer_node(self, node: Node, parallel_nodes: list[Node], must_execute: bool) -> Node:
        """Return `node` with buffered operands, and append their stores to `parallel_nodes`.

        Unless `must_execute`, only variables are buffered, because other operands may not be
        speculated.
        """

        def buffer_operand(expr: Expr, must_execute: bool) -> Expr:
            used_vars = variables(expr)
            is_bufferable = self._serial_vars.isdisjoint(used_vars) and (
                must_execute or isinstance(expr, Var)
            )
            is_invariant = not used_vars or (
                isinstance(expr, Var) and expr not in self._loop_variant
            )
            if is_bufferable and not is_invariant:
                slot = self._create_buffer_slot("terms", expr.type)
                parallel_nodes.append(Tasklet(slot, expr, node.loc))
                return slot
            if isinstance(expr, Op) and expr.name in SHORT_CIRCUIT:
                lazy_args = (buffer_operand(arg, False) for arg in expr.args[1:])
                return replace(expr, args=(buffer_operand(expr.args[0], must_execute), *lazy_args))
            return map_operands(expr, lambda operand: buffer_operand(operand, must_execute))

        if isinstance(node, Tasklet) and isinstance(node.target, Var):
            node = replace(node, value=buffer_operand(node.value, must_execute))
        elif isinstance(node, Branch):
            node = replace(node, condition=buffer_operand(node.condition, must_execute))
            node = map_bodies(
                node,
                lambda arm: tuple(self._defer_node(child, parallel_nodes, False) for child in arm),
            )
        else:
            names = format_names(self._carried_vars)
            raise Refusal(
                f"a store or an inner loop depends on the loop-carried scalar {names}", node.loc
            )
        self._check_deferrable(node)
        return node

    def _check_deferrable(self, node: Node) -> None:
        """Raise a Refusal unless `node` may run after the terms of all iterations in a block."""
        for load, _ in memlets((node,)):
            if load.container in self._written_containers:
                raise Refusal(
                    f"the ordered part reads {format_access(load)}, which the loop also writes",
                    node.loc,
                )
        if names := collect_errno_functions((node,)):
            raise Refusal(f"the ordered part calls {min(names)}, which may set errno", node.loc)


def _compute_forward_slice(scalars: frozenset[Var], body: Body) -> frozenset[Var]:
    """Return `scalars` and every variable in `body` that is data- or control-dependent on them."""
    while True:
        dependent_vars = scalars.union(
            *(collect_assigned((node,)) for node in walk(body) if get_direct_reads(node) & scalars)
        )
        if dependent_vars == scalars:
            return scalars
        scalars = dependent_vars
