"""Convert `continue`, `switch` and early returns to branches, with limited tail duplication."""

from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.nodes import Allocate, Block, Body, Branch, Exit, Node
from sdfg.ir.walk import collect_exit_labels, count_nodes, has_loop, rewrite
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.core.region import Region

MAX_COPIED_NODES = 6


class _UnstructuredExitError(Exception):
    pass


def structurize_exits(region: Region) -> Region:
    return replace(region, body=rewrite(region.body, _structurize_block))


def _structurize_block(node: Node) -> Body:
    if not isinstance(node, Block):
        return (node,)
    try:
        return _eliminate_exits(node.body, node.label)
    except _UnstructuredExitError:
        return (node,)


def _eliminate_exits(body: Body, label: str) -> Body:
    """Remove the exits to `label` from `body` by moving each tail into the non-exiting arms."""
    index = next(
        (index for index, node in enumerate(body) if label in collect_exit_labels((node,))), None
    )
    if index is None:
        return body
    head, node, tail = body[:index], body[index], body[index + 1 :]
    match node:
        case Exit():
            return head
        case Allocate():
            return (*head, replace(node, body=_eliminate_exits(node.body + tail, label)))
        case Branch():
            arms = (node.then, node.otherwise)
            may_fall_through = [summarize_dataflow(arm).may_fall_through for arm in arms]
            if all(may_fall_through) and (has_loop(tail) or count_nodes(tail) > MAX_COPIED_NODES):
                raise _UnstructuredExitError
            then, otherwise = (
                _eliminate_exits(arm + tail if falls_through else arm, label)
                for arm, falls_through in zip(arms, may_fall_through, strict=True)
            )
            if not then:
                return (*head, Branch(build.negate(node.condition), otherwise, (), node.loc))
            return (*head, replace(node, then=then, otherwise=otherwise))
    raise _UnstructuredExitError
