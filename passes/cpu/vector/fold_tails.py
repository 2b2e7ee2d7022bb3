"""Tail folding: a vector loop's remainder runs as one masked vector, where masks are cheap.

Short loops would otherwise spend much of their time in the scalar epilogue.
"""

from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.build import branch
from sdfg.ir.expressions import Const, Expr, Memlet, Var, variables
from sdfg.ir.nodes import Body, Branch, Loop, Schedule, Tasklet
from sdfg.ir.types import Type, get_integer_type
from sdfg.ir.walk import (
    collect_assigned,
    find_operations,
    find_stores,
    memlets,
    rewrite_memlets,
    substitute_in_body,
)
from sdfg.passes.analysis.accesses import get_array_name
from sdfg.passes.analysis.cost_model import (
    Stride,
    classify_stride,
    estimate_iteration_cycles,
    get_constant_trip_count,
)
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.analysis.vector_legality import has_control_flow, rewrite_vector_loops
from sdfg.passes.core.region import Region, create_variable
from sdfg.passes.memory.promote_invariant_accesses import find_invariant_accesses
from sdfg.passes.symbolic.polynomial import simplify_index

MASKED_VECTOR_BYTES = 64  # The vector width of AVX-512.
MIN_CYCLES = 3
_MASKABLE_OPERATIONS = frozenset(
    {"add", "sub", "mul", "div", "neg", "fma", "fabs", "min", "max", "minimum", "maximum"}
)


def fold_tails(region: Region) -> Region:
    """Fold the tails of the vector loops in `region`, given AVX-512 and speculation."""
    if (
        region.settings.machine.vector_bytes != MASKED_VECTOR_BYTES
        or not region.settings.may_speculate
    ):
        return region
    return rewrite_vector_loops(region, _fold_tail)


def _fold_tail(loop: Loop, live_out: frozenset[Var]) -> Body:
    loop_variant, loc = collect_assigned(loop.body), loop.loc
    variant_accesses = {
        memlet for memlet, _ in memlets(loop.body) if loop.index in variables(memlet)
    }
    invariant_accesses = {memlet for memlet, _ in memlets(loop.body)} - variant_accesses
    types = {memlet.type for memlet in variant_accesses}
    value_ops = [op for op in find_operations(loop.body) if op.type is not Type.I64]
    is_maskable = (
        loop.schedule is Schedule.VECTOR
        and types in ({Type.F32}, {Type.F64})
        and all(op.name in _MASKABLE_OPERATIONS and op.type in types for op in value_ops)
        and all(
            classify_stride(memlet, loop.index, loop_variant) is Stride.UNIT
            for memlet in variant_accesses
        )
        and not (
            has_control_flow(loop.body)
            or loop_variant & (live_out | summarize_dataflow(loop.body).upward_exposed)
        )
        and invariant_accesses <= find_invariant_accesses(loop).keys() - set(find_stores(loop.body))
    )
    if not is_maskable or estimate_iteration_cycles(loop.body) < MIN_CYCLES:
        return (loop,)
    size = types.pop().size
    lane_count = MASKED_VECTOR_BYTES // size
    if (constant_count := get_constant_trip_count(loop)) is not None and (
        constant_count % lane_count < 2 or constant_count < lane_count
    ):
        return (loop,)
    # gcc cannot mask a loop-invariant load.
    values: dict[Memlet, Var] = {
        load: create_variable(get_array_name(load), load.type)
        for load in find_invariant_accesses(loop)
    }
    body = rewrite_memlets(loop.body, lambda memlet: values.get(memlet, memlet))
    trip_count, main_count, lane, main_index = map(
        create_variable, ("count", "whole", "lane", loop.index.name)
    )
    mask_type = get_integer_type(size, signed=True)
    is_active = build.compare(
        "lt", *(build.cast(x, mask_type) for x in (lane, build.sub(trip_count, main_count)))
    )

    def shift_body(offset: Expr) -> Body:
        return substitute_in_body(body, {loop.index: simplify_index(build.add(loop.start, offset))})

    tail_body = (Branch(is_active, shift_body(build.add(main_count, lane)), (), loc),)
    nodes = (
        *(Tasklet(var, load, loc) for load, var in values.items()),
        Tasklet(main_count, build.op("bitand", (trip_count, Const(-lane_count)), Type.I64), loc),
        # The loop starts at zero, so that gcc can prove that it needs no epilogue.
        replace(
            loop, index=main_index, start=build.ZERO, stop=main_count, body=shift_body(main_index)
        ),
        *branch(
            build.compare("lt", main_count, trip_count),
            (Loop(lane, build.ZERO, Const(lane_count), tail_body, loc, Schedule.VECTOR),),
            loc,
        ),
    )
    return (
        Tasklet(trip_count, simplify_index(build.sub(loop.stop, loop.start)), loc),
        *branch(build.compare("gt", trip_count, build.ZERO), nodes, loc),
    )
