"""Normalization of loops with a constant trip count to start at zero.

The C compiler keeps a small array in registers only if its subscripts are constant after unrolling.
"""

from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.expressions import Const
from sdfg.ir.nodes import Body, Loop, Node, Schedule
from sdfg.ir.walk import rewrite, substitute_in_body
from sdfg.passes.analysis.cost_model import get_constant_trip_count
from sdfg.passes.core.region import Region, create_variable


def rebase_loops(region: Region) -> Region:
    """Shift each unthreaded loop in `region` that has a constant trip count to start at zero."""
    return replace(region, body=rewrite(region.body, _rebase_loop))


def _rebase_loop(node: Node) -> Body:
    if not isinstance(node, Loop) or isinstance(node.start, Const):
        return (node,)
    if (trip_count := get_constant_trip_count(node)) is None or node.schedule is Schedule.THREADS:
        return (node,)
    lane = create_variable(node.index.shown + "_lane")
    body = substitute_in_body(node.body, {node.index: build.add(node.start, lane)})
    return (replace(node, index=lane, start=build.ZERO, stop=Const(trip_count), body=body),)
