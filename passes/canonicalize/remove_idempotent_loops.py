"""Replace a loop whose iterations all assign the same values to scalars with one iteration.

Loop distribution leaves such loops behind, to compute the last value of an inner counter.
"""

from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.expressions import Var
from sdfg.ir.nodes import Body, Branch, Loop, Node
from sdfg.ir.walk import collect_assigned, collect_used, find_stores, rewrite
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.core.region import Region


def remove_idempotent_loops(region: Region) -> Region:
    return replace(region, body=rewrite(region.body, collapse_idempotent_loop))


def collapse_idempotent_loop(node: Node, extremum_vars: frozenset[Var] = frozenset()) -> Body:
    """Return one guarded iteration if `node` is an idempotent loop, and otherwise `node`.

    `extremum_vars` are running minima and maxima, which a repeated iteration cannot change.
    """
    if (
        not isinstance(node, Loop)
        or node.index in collect_used(node.body)
        or any(find_stores(node.body))
    ):
        return (node,)
    if (
        not summarize_dataflow(node.body).upward_exposed & collect_assigned(node.body)
        <= extremum_vars
    ):
        return (node,)
    return (Branch(build.compare("lt", node.start, node.stop), node.body, (), node.loc),)
