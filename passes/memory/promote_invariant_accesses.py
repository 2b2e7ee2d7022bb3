"""Promote each loop-invariant array element of an innermost loop to a scalar during that loop."""

from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.build import branch
from sdfg.ir.expressions import Memlet, collect_loads, variables
from sdfg.ir.nodes import Body, Loop, Schedule, Tasklet
from sdfg.ir.walk import collect_assigned, find_stores, has_loop, rewrite_memlets
from sdfg.passes.analysis.accesses import collect_accesses, collect_guarded_memlets, get_array_name
from sdfg.passes.analysis.dependence import create_loop_tester
from sdfg.passes.analysis.loop_context import LoopContext, rewrite_bottom_up, rewrite_loops
from sdfg.passes.core.region import Refusal, Region, create_variable
from sdfg.passes.symbolic import affine


def promote_invariant_accesses(region: Region) -> Region:
    return rewrite_loops(region, rewrite_bottom_up, promote_loop_accesses)


def promote_loop_accesses(loop: Loop, context: LoopContext) -> Body:
    if has_loop(loop.body):
        raise Refusal(f"loop {loop.index.shown} is not innermost", loop.loc)
    accesses, tester = collect_accesses(loop.body), create_loop_tester(loop, context.domain)
    written_containers = {store.container for store in find_stores(loop.body)}
    scalars = {}
    for memlet, is_stored in find_invariant_accesses(loop).items():
        # The C compiler does this itself for containers that the loop only reads.
        if memlet.container in written_containers and (
            is_stored or memlet not in find_stores(loop.body)
        ):
            element_accesses = [access for access in accesses if access.memlet == memlet]
            other_accesses = [access for access in accesses if access.memlet != memlet]
            if not any(
                tester.find_dependences(element_accesses, other_accesses, affine.get_universe())
            ):
                scalars[memlet] = create_variable(get_array_name(memlet), memlet.type)
    if not scalars:
        raise Refusal(f"loop {loop.index.shown} has no promotable invariant element", loop.loc)
    body = rewrite_memlets(loop.body, lambda memlet: scalars.get(memlet, memlet))
    assigned_vars = collect_assigned(body)
    initial_loads = [Tasklet(var, memlet, loop.loc) for memlet, var in scalars.items()]
    final_stores = [
        Tasklet(memlet, var, loop.loc) for memlet, var in scalars.items() if var in assigned_vars
    ]
    # A parallel loop that stores to an invariant element has at most one iteration.
    if final_stores:
        loop = replace(loop, schedule=Schedule.SEQUENTIAL)
    is_nonempty = build.compare("lt", loop.start, loop.stop)
    must_execute = affine.is_implied(context.domain, is_nonempty)
    return branch(
        build.TRUE if must_execute else is_nonempty,
        (*initial_loads, replace(loop, body=body), *final_stores),
        loop.loc,
    )


def find_invariant_accesses(loop: Loop) -> dict[Memlet, bool]:
    """Map each invariant element that every iteration of `loop` accesses to whether it must be
    stored.
    """
    variant_vars = collect_assigned((loop,))
    must_store: dict[Memlet, bool] = {}
    for node in loop.body:
        for memlet, is_store, condition in collect_guarded_memlets(node):
            is_indirect = any(collect_loads(step.value) for step in memlet.indices)
            if condition == build.TRUE and not is_indirect and not variables(memlet) & variant_vars:
                must_store[memlet] = must_store.get(memlet, False) or is_store
    return must_store
