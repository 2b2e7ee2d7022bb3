"""Index-set splitting around the one iteration on which all other iterations depend.

Gaussian elimination updates every row from a pivot row, which it also updates. The rows before the
pivot are mutually independent, and so are the rows after it.
"""

from collections.abc import Iterator
from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.expressions import Expr, collect_loads, variables
from sdfg.ir.nodes import Body, Loop, RemarkKind
from sdfg.ir.printer import format_expr
from sdfg.ir.walk import collect_assigned, find_stores, memlets
from sdfg.passes.analysis.accesses import get_subscripts
from sdfg.passes.analysis.loop_context import (
    LoopContext,
    add_remark,
    rewrite_bottom_up,
    rewrite_loops,
)
from sdfg.passes.analysis.parallelism import is_map
from sdfg.passes.core.region import Refusal, Region
from sdfg.passes.loops.preconditions import check_body_size, check_trip_count
from sdfg.passes.symbolic.polynomial import Poly

MIN_TRIP_COUNT = 16
MAX_NODES = 30  # Splitting triples the loop body.


def split_at_pivot(region: Region) -> Region:
    """Split each loop of `region` that has one pivot iteration into two maps and that iteration."""
    return rewrite_loops(region, rewrite_bottom_up, split_pivot_loop)


def split_pivot_loop(loop: Loop, context: LoopContext) -> Body:
    """Split `loop` into the iterations before, at and after its pivot, or raise a Refusal."""
    check_trip_count(loop, MIN_TRIP_COUNT)
    check_body_size(loop, MAX_NODES)
    name, pivots = loop.index.shown, set(_find_pivots(loop))
    if len(pivots) != 1:
        raise Refusal(f"loop {name} has {len(pivots)} pivot iterations, not exactly 1", loop.loc)
    if is_map(loop, context):
        raise Refusal(f"loop {name} is already parallel", loop.loc)
    pivot = pivots.pop()
    after_pivot = build.add(pivot, 1)
    head_loop = replace(loop, stop=build.minimum(loop.stop, pivot))
    pivot_loop = replace(
        loop, start=build.maximum(loop.start, pivot), stop=build.minimum(loop.stop, after_pivot)
    )
    tail_loop = replace(loop, start=build.maximum(loop.start, after_pivot))
    parts = list(context.iter_nodes((head_loop, pivot_loop, tail_loop)))
    if not (is_map(head_loop, parts[0][1]) and is_map(tail_loop, context)):
        raise Refusal(
            f"loop {name} carries a dependence unrelated to its pivot {format_expr(pivot)}",
            loop.loc,
        )
    return add_remark(head_loop, RemarkKind.SPLIT_AT_PIVOT), pivot_loop, tail_loop


def _find_pivots(loop: Loop) -> Iterator[Expr]:
    """Yield the index values of `loop` at which a variant subscript equals an invariant one."""
    loop_variant = collect_assigned((loop,))
    for store in set(find_stores(loop.body)):
        for access in {
            memlet for memlet, _ in memlets(loop.body) if memlet.container == store.container
        }:
            for pair in zip(get_subscripts(store), get_subscripts(access), strict=True):
                for variant_subscript, invariant_subscript in (pair, pair[::-1]):
                    pivot = Poly.from_value(invariant_subscript) - variant_subscript + loop.index
                    if not (
                        (pivot.variables | variables(invariant_subscript)) & loop_variant
                        or collect_loads(pivot.to_expr())
                    ):
                        yield pivot.to_expr()
