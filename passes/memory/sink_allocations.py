"""Move a local array into each loop whose iterations write it before they read it."""

from dataclasses import replace

from sdfg.ir.expressions import variables
from sdfg.ir.nodes import Allocate, Body, Loop, Node, RemarkKind
from sdfg.ir.walk import collect_assigned, collect_used, has_loop, memlets
from sdfg.passes.analysis.array_liveness import build_privatization_guards
from sdfg.passes.analysis.loop_context import LoopContext, add_remark
from sdfg.passes.core.region import Refusal, Region


def sink_allocations(region: Region) -> Region:
    return replace(region, body=_sink_in_body(region.body, LoopContext.from_region(region)))


def _sink_in_body(body: Body, context: LoopContext) -> Body:
    result: list[Node] = []
    for node, node_context in context.iter_nodes(body):
        node = node_context.transform_bodies(node, _sink_in_body)
        result += _try_sink_allocation(node, node_context) if isinstance(node, Allocate) else [node]
    return tuple(result)


def _try_sink_allocation(allocation: Allocate, context: LoopContext) -> Body:
    try:
        return _sink_into_users(allocation, context)
    except Refusal:
        return (allocation,)


def _sink_into_users(allocation: Allocate, context: LoopContext) -> Body:
    """Create a separate allocation for each user of `allocation`, or raise a Refusal."""
    if variables(allocation.size) & collect_assigned(allocation.body):
        raise Refusal(f"the size of {allocation.pointer.shown} is not invariant", allocation.loc)
    return tuple(
        new_node
        for node, node_context in context.iter_nodes(allocation.body)
        for new_node in (
            _sink_into_node(node, allocation, node_context)
            if allocation.pointer in collect_used((node,))
            else [node]
        )
    )


def _sink_into_node(node: Node, allocation: Allocate, context: LoopContext) -> Body:
    if isinstance(node, Allocate):
        return (replace(node, body=_sink_into_users(replace(allocation, body=node.body), context)),)
    name = allocation.pointer.name
    memlet = next((access for access, _ in memlets((node,)) if access.container == name), None)
    if not (memlet and isinstance(node, Loop) and has_loop(node.body)):
        raise Refusal(f"{allocation.pointer.shown} is used outside a loop nest", node.loc)
    guards = build_privatization_guards(node, memlet, context, needs_last_value=False)
    new_body = _try_sink_allocation(replace(allocation, body=node.body), context.enter_node(node))
    return (
        *guards,
        add_remark(
            replace(node, body=new_body), RemarkKind.ARRAY_PRIVATIZED, allocation.pointer.shown
        ),
    )
