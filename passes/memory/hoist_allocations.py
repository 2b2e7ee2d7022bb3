"""Hoist a scratch allocation out of a single-threaded loop, so that it is made only once."""

from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.build import branch
from sdfg.ir.expressions import collect_loads, variables
from sdfg.ir.nodes import Allocate, Body, Loop, Node, Schedule
from sdfg.ir.walk import collect_assigned, rewrite
from sdfg.passes.analysis.side_effects import find_trapping_divisors
from sdfg.passes.core.region import Region
from sdfg.passes.memory.reserve_scratch import has_stack_size


def hoist_allocations(region: Region) -> Region:
    return replace(region, body=rewrite(region.body, _hoist_from_loop))


def _hoist_from_loop(loop: Node) -> Body:
    if not isinstance(loop, Loop) or loop.schedule is Schedule.THREADS:
        return (loop,)
    match loop.body:
        case (Allocate(size=size) as allocation,):
            is_variant = (
                variables(size) & collect_assigned((loop,))
                or collect_loads(size)
                or find_trapping_divisors(size)
            )
            if not (has_stack_size(allocation) or is_variant):
                hoisted_allocation = replace(
                    allocation, body=_hoist_from_loop(replace(loop, body=allocation.body))
                )
                return branch(
                    build.compare("lt", loop.start, loop.stop), (hoisted_allocation,), loop.loc
                )
    return (loop,)
