"""Deinterleaving of struct fields into per-strip arrays, which a vector loop reads contiguously.

gcc vectorizes strided accesses only in small regular groups, and not under a condition.
"""

from collections import defaultdict
from dataclasses import replace
from itertools import combinations

from sdfg.ir import build
from sdfg.ir.expressions import Memlet, Var, collect_loads, variables
from sdfg.ir.nodes import Body, Branch, Loop, Schedule, Tasklet
from sdfg.ir.walk import collect_assigned, find_stores, memlets, rewrite_memlets
from sdfg.passes.analysis.accesses import collect_guarded_memlets, get_array_name, get_subscripts
from sdfg.passes.analysis.cost_model import (
    Stride,
    classify_stride,
    estimate_arithmetic_cycles,
    get_constant_trip_count,
)
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.analysis.vector_legality import has_control_flow, rewrite_vector_loops
from sdfg.passes.core.region import Region, create_variable
from sdfg.passes.cpu.vector.strip_mining import StripMiner, is_live_out_preserved
from sdfg.passes.symbolic.polynomial import Poly

STRIP_LENGTH = 64
MAX_FIELDS = 48  # The lane arrays must fit the L1 cache.
MIN_CYCLES_PER_FIELD = 1.5
_GCC_GROUP_SIZES = (2, 3, 4, 8)


def deinterleave_fields(region: Region) -> Region:
    """Deinterleave the strided fields in the vector loops of `region`."""
    return rewrite_vector_loops(region, _deinterleave_loop)


def _deinterleave_loop(loop: Loop, live_out: frozenset[Var]) -> Body:
    fields, loc = _find_strided_fields(loop), loop.loc
    is_cheap = estimate_arithmetic_cycles(loop.body) < MIN_CYCLES_PER_FIELD * len(fields)
    if (
        not 0 < len(fields) <= MAX_FIELDS
        or is_cheap
        or (get_constant_trip_count(loop) or STRIP_LENGTH) < STRIP_LENGTH // 4
    ):
        return (loop,)
    values = {field: create_variable(get_array_name(field), field.type) for field in fields}
    body = rewrite_memlets(loop.body, lambda memlet: values.get(memlet, memlet))
    field_loads = tuple(
        Tasklet(var, field, loc)
        for field, var in values.items()
        if var in summarize_dataflow(body).upward_exposed
    )
    field_stores = tuple(
        Tasklet(field, var, loc) for field, var in values.items() if var in collect_assigned(body)
    )
    if not is_live_out_preserved([field_loads, body, field_stores], live_out):
        return (loop,)
    miner = StripMiner(replace(loop, body=field_loads + body + field_stores), STRIP_LENGTH)
    lane_loops = (
        miner.build_lane_loop(field_loads, body + field_stores, Schedule.SEQUENTIAL),
        miner.build_lane_loop(body, field_stores),
        miner.build_lane_loop(field_stores, (), Schedule.SEQUENTIAL),
    )
    return miner.build_strip_loop(tuple(lane_loop for lane_loop in lane_loops if lane_loop.body))


def _find_strided_fields(loop: Loop) -> list[Memlet]:
    """Return the strided fields in `loop` that gcc cannot vectorize and that can be deinterleaved.

    Every iteration must access each field, and either always or never store it.
    """
    loop_variant, stored_fields = collect_assigned(loop.body), set(find_stores(loop.body))
    by_container: dict[str, dict[Memlet, None]] = defaultdict(dict)
    for memlet, _ in memlets(loop.body):
        by_container[memlet.container][memlet] = None
    must_access = _collect_must_accesses(loop.body, only_stores=False)
    must_write = _collect_must_accesses(loop.body, only_stores=True)
    fields: list[Memlet] = []
    for group in by_container.values():
        strides = {classify_stride(field, loop.index, loop_variant) for field in group}
        is_host_vectorizable = len(group) in _GCC_GROUP_SIZES and not has_control_flow(loop.body)
        is_direct = all(
            collect_loads(field) == [field] and not variables(field) & loop_variant
            for field in group
        )
        if not strides <= {Stride.SHORT, Stride.LONG} or is_host_vectorizable or not is_direct:
            continue
        is_safe = must_access.issuperset(group) and must_write >= stored_fields.intersection(group)
        if is_safe and (
            stored_fields.isdisjoint(group) or all(map(_are_disjoint, combinations(group, 2)))
        ):
            fields += group
    return fields


def _collect_must_accesses(body: Body, only_stores: bool) -> set[Memlet]:
    must_accesses = set()
    for node in body:
        for memlet, is_store, condition in collect_guarded_memlets(node):
            if condition == build.TRUE and is_store >= only_stores:
                must_accesses.add(memlet)
        if isinstance(node, Branch):
            then_accesses = _collect_must_accesses(node.then, only_stores)
            must_accesses |= then_accesses & _collect_must_accesses(node.otherwise, only_stores)
    return must_accesses


def _are_disjoint(pair: tuple[Memlet, Memlet]) -> bool:
    first, second = sorted(pair, key=lambda memlet: memlet.offset)
    distances = [
        Poly.from_value(a) - b
        for a, b in zip(get_subscripts(first), get_subscripts(second), strict=True)
    ]
    is_bytewise = first.indices[-1].stride == build.ONE
    return (
        first.base == second.base
        and not is_bytewise
        and (
            any(distance.value for distance in distances)
            or first.offset + first.type.size <= second.offset
        )
    )
