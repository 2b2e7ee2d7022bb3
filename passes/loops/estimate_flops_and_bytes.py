"""Estimate of the flops and bytes of one execution of a region, for the profile.

A nest counts each array that it reads once, and each array that it writes once. Only a loop whose
index occurs in no subscript, such as a time loop, counts its arrays in every iteration.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import reduce

from sdfg.ir import build
from sdfg.ir.expressions import Expr, Op, Var, variables, walk_subexpressions
from sdfg.ir.nodes import Allocate, Body, Loop, Node, While
from sdfg.ir.operations import EXTREMA, MATH
from sdfg.ir.walk import (
    collect_assigned,
    find_nodes,
    get_bodies,
    get_direct_memlets,
    get_inputs,
    has_loop,
    memlets,
)
from sdfg.passes.analysis import cost_model
from sdfg.passes.core.region import Region

_ARITHMETIC = {"add", "sub", "mul", "div", *EXTREMA, *MATH} - {"fabs", "creal", "cimag", "conj"}
MAX_LOOPS = 64

TripCounts = Mapping[Loop, Expr]


def estimate_flops_and_bytes(region: Region) -> Region:
    """Record the flop and byte counts of `region`, unless a trip count depends on data."""
    loops, assigned_vars = list(find_nodes(region.body, Loop)), collect_assigned(region.body)
    bounds = (bound for loop in loops for bound in (loop.start, loop.stop))
    runtime_vars = assigned_vars - {loop.index for loop in loops}
    are_bounds_known = all(cost_model.speculate_expr(bound, {}, runtime_vars) for bound in bounds)
    if not are_bounds_known or len(loops) > MAX_LOOPS or any(find_nodes(region.body, While)):
        return region
    nodes_with_loops = list(_walk_with_trip_counts(region.body, {}, {}, assigned_vars))
    flops: dict[tuple[Expr, ...], int] = {}
    for node, enclosing_loops in nodes_with_loops:
        flops[*enclosing_loops.values(),] = flops.get(
            (*enclosing_loops.values(),), 0
        ) + _count_flops(node)
    total_flops = _sum_products((count, trip_counts) for trip_counts, count in flops.items())
    return replace(
        region, flops_and_bytes=(total_flops, _count_bytes(region.body, nodes_with_loops))
    )


def _walk_with_trip_counts(
    body: Body,
    enclosing_loops: TripCounts,
    typical_indices: Mapping[Var, Expr],
    assigned_vars: frozenset[Var],
) -> Iterator[tuple[Node, TripCounts]]:
    for node in body:
        yield node, enclosing_loops
        inner_loops, inner_indices = enclosing_loops, typical_indices
        if isinstance(node, Loop):
            trip_count, inner_indices = cost_model.estimate_trip_count(
                node, typical_indices, assigned_vars
            )
            inner_loops = {**enclosing_loops, node: trip_count}
        for child_body in get_bodies(node):
            yield from _walk_with_trip_counts(child_body, inner_loops, inner_indices, assigned_vars)


def _count_flops(node: Node) -> int:
    ops = {x for expr in get_inputs(node) for x in walk_subexpressions(expr) if isinstance(x, Op)}
    return sum(
        1 + x.type.is_complex * (5 if x.name == "mul" else 1)
        for x in ops
        if x.type.is_floating and x.name in _ARITHMETIC
    )


def _count_bytes(body: Body, nodes_with_loops: list[tuple[Node, TripCounts]]) -> Expr:
    local_arrays = {node.pointer for node in find_nodes(body, Allocate)}
    subscript_vars = {
        loop: frozenset[Var]().union(
            *(variables(access) for access, _ in memlets(_select_inner_nests(loop)))
        )
        for loop in find_nodes(body, Loop)
    }
    largest_accesses: dict[object, tuple[int, tuple[Expr, ...]]] = {}
    for node, enclosing_loops in nodes_with_loops:
        nest = next((loop for loop in enclosing_loops if loop.index in subscript_vars[loop]), None)
        for memlet, is_store in get_direct_memlets(node):
            counted_loops = (
                loop
                for loop in enclosing_loops
                if loop.index in variables(memlet) or loop.index not in subscript_vars[loop]
            )
            trip_counts = tuple(enclosing_loops[loop] for loop in counted_loops)
            key = (nest, memlet.base, memlet.offset, is_store)
            if memlet.base not in local_arrays and len(trip_counts) >= len(
                largest_accesses.get(key, (0, ()))[1]
            ):
                largest_accesses[key] = memlet.type.size, trip_counts
    return _sum_products(iter(largest_accesses.values()))


def _select_inner_nests(loop: Loop) -> Body:
    """Return the nests in the body of `loop`, or the whole body if it has none.

    Thus a time loop that also stores one sample per step is still recognized as a time loop.
    """
    return tuple(node for node in loop.body if has_loop((node,))) or loop.body


def _sum_products(terms: Iterator[tuple[int, tuple[Expr, ...]]]) -> Expr:
    products = (
        build.multiply_all([build.real(factor), *trip_counts])
        for factor, trip_counts in terms
        if factor
    )
    return reduce(build.add, [build.real(0), *products])
