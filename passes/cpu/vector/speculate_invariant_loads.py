"""Speculative hoisting of the loop-invariant loads that a vector loop executes conditionally.

gcc cannot mask such a load, and would leave the loop scalar. The original may never execute the
load, so its address is probed first. If the address is unreadable, no iteration needs the value.
"""

from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Memlet, Var, collect_loads, variables
from sdfg.ir.nodes import Body, Call, Loop, Node, Tasklet
from sdfg.ir.types import Type
from sdfg.ir.walk import collect_assigned, find_stores, memlets, rewrite_memlets
from sdfg.passes.analysis.accesses import get_array_name
from sdfg.passes.analysis.side_effects import find_trapping_divisors
from sdfg.passes.analysis.vector_legality import rewrite_vector_loops
from sdfg.passes.core.region import Region, create_variable
from sdfg.passes.memory.promote_invariant_accesses import find_invariant_accesses


def speculate_invariant_loads(region: Region) -> Region:
    """Hoist the conditional invariant loads out of the vector loops of `region`."""
    return rewrite_vector_loops(region, lambda loop, _: _speculate_in_loop(loop))


def _speculate_in_loop(loop: Loop) -> Body:
    loop_variant, must_accesses = collect_assigned((loop,)), find_invariant_accesses(loop)
    written_containers = {store.container for store in find_stores(loop.body)}
    preheader: list[Node] = []
    values: dict[Memlet, Var] = {}

    def hoist_load(load: Memlet) -> Expr:
        is_invariant = collect_loads(load) == [load] and not (
            variables(load) & loop_variant or find_trapping_divisors(load)
        )
        if not is_invariant or load.container in written_containers:
            return load
        if load not in values:
            values[load] = create_variable(get_array_name(load), load.type)
            preheader.extend(_build_probed_load(load, values[load], loop))
        return values[load]

    if all(
        memlet in must_accesses or variables(memlet) & loop_variant
        for memlet, _ in memlets(loop.body)
    ):
        return (loop,)
    # Nested loads are rewritten first, so a row pointer is loaded before the element behind it.
    body = rewrite_memlets(
        loop.body, lambda load: load if load in must_accesses else hoist_load(load)
    )
    return (*preheader, replace(loop, body=body))


def _build_probed_load(load: Memlet, value: Var, loop: Loop) -> Body:
    is_readable = create_variable("readable", Type.BOOL)
    probe_args = (build.address(load.base, load.path), Const(load.type.size))
    return (
        Call("sdfg_readable", probe_args, is_readable, loop.loc),
        Tasklet(value, build.select(is_readable, load, build.zero(load.type)), loop.loc),
    )
