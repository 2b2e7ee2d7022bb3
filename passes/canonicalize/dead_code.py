"""Remove the statements that contribute to no store and to no live-out scalar."""

from dataclasses import replace

from sdfg.ir.expressions import Var
from sdfg.ir.nodes import Allocate, Block, Body, Branch, Exit, Node, Tasklet, While
from sdfg.ir.walk import (
    collect_exit_labels,
    collect_used,
    get_bodies,
    get_direct_reads,
    map_bodies,
    walk,
)
from sdfg.passes.analysis.liveness import Liveness
from sdfg.passes.analysis.side_effects import collect_errno_functions, collect_expr_errno_functions
from sdfg.passes.core.region import Region


def remove_dead_code(region: Region) -> Region:
    return replace(region, body=eliminate_dead_statements(region.body, region.live_out))


def eliminate_dead_statements(
    body: Body, live_out: frozenset[Var], keep_effects: bool = True
) -> Body:
    """Return `body` without the statements that affect neither memory nor `live_out`.

    With `keep_effects`, keep statements that may set errno and loops that may not terminate.
    """
    while True:
        new_body = _remove_dead_assignments(
            _remove_unmarked(body, live_out, keep_effects), Liveness(live_out), keep_effects
        )
        if new_body == body:
            return body
        body = new_body


def _is_removable(node: Node, keep_effects: bool) -> bool:
    if not (isinstance(node, Tasklet) and isinstance(node.target, Var)):
        return False
    return not (keep_effects and collect_errno_functions((node,)))


def _remove_unmarked(body: Body, live_out: frozenset[Var], keep_effects: bool) -> Body:
    """Mark the statements of `body` that `live_out` or a store depends on, and remove the rest.

    Liveness alone would keep a scalar that is used only by its own loop-carried update.
    """
    needed_vars = set(live_out)

    def mark_node(node: Node) -> bool:
        """Mark `node` and return True if it is needed. An exit is marked with its block."""
        if isinstance(node, Exit):
            return False
        if isinstance(node, Tasklet) and _is_removable(node, keep_effects):
            is_needed = node.target in needed_vars
        elif get_bodies(node):
            child_marks = [
                mark_node(child) for inner_body in get_bodies(node) for child in inner_body
            ]
            is_needed = any(child_marks) or (keep_effects and _has_side_effect(node))
        else:
            is_needed = True
        if is_needed:
            needed_vars.update(get_direct_reads(node))
            marked_nodes.add(node)
        if is_needed and isinstance(node, Block):
            for exit_node in filter(
                lambda child: node.label in collect_exit_labels((child,)), walk(node.body)
            ):
                needed_vars.update(get_direct_reads(exit_node))
                marked_nodes.add(exit_node)
        return is_needed

    marked_nodes: set[Node] = set()
    previous_count = -1
    while previous_count != len(needed_vars):
        previous_count = len(needed_vars)
        for node in reversed(body):
            mark_node(node)

    def prune_body(nodes: Body) -> Body:
        return tuple(map_bodies(node, prune_body) for node in nodes if node in marked_nodes)

    return prune_body(body)


def _has_side_effect(node: Node) -> bool:
    if isinstance(node, Branch):
        return bool(collect_expr_errno_functions(node.condition))
    return isinstance(node, While)


def _remove_dead_assignments(body: Body, liveness: Liveness, keep_effects: bool) -> Body:
    kept_nodes: list[Node] = []
    for node in reversed(body):
        is_dead = isinstance(node, Tasklet) and (
            node.target not in liveness.live_vars or node.target == node.value
        )
        if is_dead and _is_removable(node, keep_effects):
            continue
        node = map_bodies(
            node,
            lambda inner_body: _remove_dead_assignments(
                inner_body,
                liveness.enter_node(node),  # noqa: B023
                keep_effects,
            ),
        )
        liveness = liveness.compute_live_in(node)
        is_unused = isinstance(node, Allocate) and node.pointer not in collect_used(node.body)
        kept_nodes += reversed(node.body) if isinstance(node, Allocate) and is_unused else [node]
    return tuple(reversed(kept_nodes))
