"""Fusion of adjacent maps that share data, which saves memory traffic and thread launches."""

from contextlib import suppress
from dataclasses import replace
from itertools import groupby

from sdfg.ir import build
from sdfg.ir.nodes import Allocate, Body, Loop, Node, Remark, RemarkKind, Schedule, Tasklet
from sdfg.ir.printer import format_expr
from sdfg.ir.walk import (
    collect_assigned,
    collect_used,
    count_nodes,
    find_nodes,
    find_stores,
    has_loop,
    memlets,
    rewrite_memlets,
    substitute_in_body,
)
from sdfg.passes.analysis.accesses import collect_accesses, simplify_subscripts
from sdfg.passes.analysis.dependence import create_loop_tester, prime_index
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.analysis.loop_context import LoopContext, has_scheduled_nest
from sdfg.passes.analysis.parallelism import try_check_parallelizable
from sdfg.passes.analysis.side_effects import collect_errno_functions
from sdfg.passes.core.region import Refusal, Region
from sdfg.passes.core.source_names import format_access, format_names
from sdfg.passes.loops.jam_cost_model import estimate_best_cycles
from sdfg.passes.loops.preconditions import check_errno_order
from sdfg.passes.memory.contract_arrays import contract_allocation
from sdfg.passes.symbolic import affine
from sdfg.passes.symbolic.polynomial import Poly

MAX_STREAMS = 12  # More arrays in one inner loop overload the hardware prefetchers.
MAX_NODES = 200
MAX_SLOWDOWN = 1.05  # In the cost model, which does not count the traffic that fusion saves.


def fuse_loops(region: Region) -> Region:
    """Fuse the adjacent loops of `region` wherever that is legal and profitable."""
    return replace(region, body=_fuse_in_body(region.body, LoopContext.from_region(region)))


def fuse_maps(region: Region) -> Region:
    """Fuse only those nests of `region` that consist of maps, which hides no contraction."""

    def fuse_map_runs(body: Body, context: LoopContext) -> Body:
        result: list[Node] = []
        for are_maps, group in groupby(
            context.iter_nodes(body), lambda pair: _has_only_maps(pair[0])
        ):
            nodes_with_context = list(group)
            if are_maps:
                result += _fuse_in_body(
                    tuple(node for node, _ in nodes_with_context), nodes_with_context[-1][1]
                )
                continue
            for node, node_context in nodes_with_context:
                node = node_context.transform_bodies(node, fuse_map_runs)
                result += contract_allocation(node) if isinstance(node, Allocate) else [node]
        return tuple(result)

    return replace(region, body=fuse_map_runs(region.body, LoopContext.from_region(region)))


def _has_only_maps(node: Node) -> bool:
    return all(loop.schedule is Schedule.PARALLEL for loop in find_nodes((node,), Loop))


def _fuse_in_body(body: Body, context: LoopContext) -> Body:
    visited_nodes: list[Node] = []
    for node, node_context in context.iter_nodes(body):
        node = node_context.transform_bodies(node, _fuse_in_body)
        visited_nodes += contract_allocation(node) if isinstance(node, Allocate) else [node]
    result: list[Node] = []
    for node, node_context in context.iter_nodes(tuple(visited_nodes)):
        # A fused loop may share data with an earlier loop, as in `s = a * b; t = c * d; s + t`.
        while isinstance(node, Loop) and (
            fused_loop := _fuse_with_previous(result, node, node_context)
        ):
            node = fused_loop
        result.append(node)
    return tuple(result)


def _fuse_with_previous(
    preceding_nodes: list[Node], loop: Loop, context: LoopContext
) -> Loop | None:
    """Fuse `loop` with the last loop in `preceding_nodes`, and remove that loop from the list.

    Return None, and leave the list unchanged, if fusion is refused.
    """
    position = len(preceding_nodes) - 1
    while position >= 0 and isinstance(preceding_nodes[position], Tasklet):
        position -= 1
    if position >= 0 and isinstance(previous := preceding_nodes[position], Loop):
        with suppress(Refusal):
            _check_hoistable(previous, tuple(preceding_nodes[position + 1 :]))
            loop = fuse_loop_pair(previous, loop, context)
            del preceding_nodes[position]
            return loop
    return None


def _check_hoistable(loop: Loop, statements: Body) -> None:
    """Raise a Refusal unless `statements`, which follow `loop`, can be moved before it."""
    loop_defs, statement_defs = collect_assigned((loop,)), collect_assigned(statements)
    written_containers = {store.container for store in find_stores((loop,))}
    conflicts = (
        statement_defs & (loop_defs | collect_used((loop,)))
        or loop_defs & collect_used(statements)
        or written_containers & _collect_containers(statements)
    )
    if conflicts or any(find_stores(statements)) or collect_errno_functions(statements):
        raise Refusal(
            f"the statements after loop {loop.index.shown} cannot be moved before it", loop.loc
        )


def _collect_containers(body: Body) -> set[str]:
    return {memlet.container for memlet, _ in memlets(body)}


def fuse_loop_pair(first: Loop, second: Loop, context: LoopContext) -> Loop:
    """Fuse the adjacent loops `first` and `second`, or raise a Refusal.

    `context` is that of `second`.
    """
    loc = second.loc
    shift = Poly.from_value(second.start) - first.start  # Nonzero between a C and a Fortran loop.
    if shift.value is None or Poly.from_value(second.stop) - first.stop != shift:
        raise Refusal(
            f"{_format_pair(first, second)} have different ranges,"
            f" {_format_range(first)} and {_format_range(second)}",
            loc,
        )
    _check_candidates(first, second)
    second_body = substitute_in_body(second.body, {second.index: (shift + first.index).to_expr()})
    second_body = rewrite_memlets(second_body, simplify_subscripts) if shift else second_body
    check_scalar_dependences(first, second, context)
    loop = replace(
        first,
        body=first.body + second_body,
        remarks=first.remarks + second.remarks,
        schedule=Schedule.SEQUENTIAL,
    )
    different_iterations = affine.convert_condition(
        build.compare("ne", loop.index, prime_index(loop.index))
    )
    for dependence in create_loop_tester(loop, context.domain).find_dependences(
        collect_accesses(first.body), collect_accesses(second_body), different_iterations
    ):
        raise Refusal(
            f"{format_access(dependence.source.memlet)} and {format_access(dependence.sink.memlet)}"
            f" may access one element in different iterations of {_format_pair(first, second)}",
            dependence.sink.loc,
        )
    first_context = replace(context, liveness=context.liveness.compute_live_in(second))
    scalars = (
        try_check_parallelizable(first, first_context),
        try_check_parallelizable(second, context),
    )
    if None in scalars:
        index = (first if scalars[0] is None else second).index
        raise Refusal(f"loop {index.shown} is not parallel", loc)
    schedule = Schedule.SEQUENTIAL if any(scalars) else Schedule.PARALLEL
    loop = replace(loop, body=_fuse_in_body(loop.body, context.enter_node(loop)), schedule=schedule)
    fused_cycles = estimate_best_cycles(loop)
    separate_cycles = estimate_best_cycles(first) + estimate_best_cycles(second)
    if fused_cycles > MAX_SLOWDOWN * separate_cycles:
        raise Refusal(
            f"{_format_pair(first, second)} cost an estimated {fused_cycles:.0f} cycles when fused,"
            f" and {separate_cycles:.0f} with separate loop orders",
            loc,
        )
    if first.loc == second.loc:  # This only undoes an earlier distribution.
        return loop
    return replace(
        loop,
        remarks=(
            *loop.remarks,
            Remark.create_applied(first.loc, RemarkKind.FUSED),
            Remark.create_applied(second.loc, RemarkKind.FUSED, f"with the loop at {first.loc}"),
        ),
    )


def _format_pair(first: Loop, second: Loop) -> str:
    return f"loops {first.index.shown} and {second.index.shown}"


def _format_range(loop: Loop) -> str:
    return f"{format_expr(loop.start)}:{format_expr(loop.stop)}"


def _check_candidates(first: Loop, second: Loop) -> None:
    """Raise a Refusal unless `first` and `second` are small, unscheduled and share an array."""
    loops, loc = _format_pair(first, second), second.loc
    if has_scheduled_nest(first) or has_scheduled_nest(second):
        raise Refusal(f"{loops} contain a nest that is already scheduled", loc)
    if (node_count := count_nodes((first, second))) > MAX_NODES:
        raise Refusal(f"{loops} have {node_count} nodes, above the limit of {MAX_NODES}", loc)
    first_containers = _collect_containers(first.body)
    second_containers = _collect_containers(second.body)
    if first_containers.isdisjoint(second_containers):
        raise Refusal(f"{loops} access no common array", loc)
    array_count = len(first_containers | second_containers)
    if not has_loop(first.body) and array_count > MAX_STREAMS:
        raise Refusal(f"{loops} access {array_count} arrays, above the limit of {MAX_STREAMS}", loc)
    if first.index in collect_assigned(second.body) or second.index in collect_assigned(first.body):
        raise Refusal(f"{loops} are parts of one interchanged nest", loc)


def check_scalar_dependences(first: Loop, second: Loop, context: LoopContext) -> None:
    """Raise a Refusal if a scalar or errno creates a dependence between `first` and `second`."""
    first_defs, second_defs = collect_assigned(first.body), collect_assigned(second.body)
    flowing_vars = (first_defs & summarize_dataflow((second,)).upward_exposed) | (
        second_defs & summarize_dataflow((first,)).upward_exposed
    )
    if shared_vars := flowing_vars | (first_defs & second_defs & context.liveness.live_vars):
        raise Refusal(
            f"{_format_pair(first, second)} have a scalar dependence through"
            f" {format_names(shared_vars)}",
            second.loc,
        )
    if collect_errno_functions((first,)) and collect_errno_functions((second,)):
        check_errno_order((first, second), second.loc)
