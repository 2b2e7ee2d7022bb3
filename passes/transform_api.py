"""The loop transformations that users request by name.

Each checks legality but not profitability, and marks its result so that the automatic passes skip
it.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import islpy as isl

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Var, variables
from sdfg.ir.nodes import Body, Branch, Loop, Node, Remark, RemarkKind, Schedule
from sdfg.ir.printer import format_expr
from sdfg.ir.walk import (
    collect_assigned,
    find_nodes,
    get_bodies,
    has_loop,
    map_bodies,
    replace_arms,
    rewrite_memlets,
    substitute_in_body,
)
from sdfg.passes.analysis import loop_bounds
from sdfg.passes.analysis.accesses import collect_accesses, simplify_subscripts
from sdfg.passes.analysis.dependence import DependenceTester, create_loop_tester, prime_index
from sdfg.passes.analysis.loop_context import LoopContext, add_remark
from sdfg.passes.analysis.parallelism import classify_scalars
from sdfg.passes.analysis.side_effects import is_errno_order_dependent
from sdfg.passes.core.region import Refusal, Region, create_variable
from sdfg.passes.core.source_names import format_loops
from sdfg.passes.cpu import parallelize_loops
from sdfg.passes.cpu.vector import vectorize_loops
from sdfg.passes.loops.distribute_loops import distribute_loop, sink_definitions
from sdfg.passes.loops.fuse_loops import check_scalar_dependences
from sdfg.passes.symbolic import affine
from sdfg.passes.symbolic.polynomial import Poly, simplify_index


def _replace_loops(
    region: Region, loops: Sequence[Loop], build_replacement: Callable[[LoopContext], Body]
) -> Region:
    """Return `region` with the adjacent `loops` replaced.

    `build_replacement` receives the context of the last of them.
    """

    def rewrite_body(body: Body, context: LoopContext) -> Body:
        result: list[Node] = []
        for node, node_context in context.iter_nodes(body):
            if node is loops[-1]:
                for previous_loop in reversed(loops[:-1]):
                    if not result or result.pop() is not previous_loop:
                        names = format_loops([loop.index for loop in loops])
                        raise Refusal(f"{names} are not adjacent", node.loc)
                result += (
                    replace(new_node, is_scheduled=True) if isinstance(new_node, Loop) else new_node
                    for new_node in build_replacement(node_context)
                )
            elif isinstance(node, Branch):
                arms = (
                    rewrite_body(arm, node_context.enter_node(node, index))
                    for index, arm in enumerate(get_bodies(node))
                )
                result.append(replace_arms(node, *arms))
            else:
                result.append(
                    map_bodies(
                        node,
                        lambda inner_body: rewrite_body(inner_body, node_context.enter_node(node)),  # noqa: B023
                    )
                )
        return tuple(result)

    return replace(region, body=rewrite_body(region.body, LoopContext.from_region(region)))


def _require_unscheduled(*loops: Loop) -> None:
    for loop in loops:
        if loop.schedule in (Schedule.THREADS, Schedule.VECTOR):
            reason = f"loop {loop.index.shown} is already threaded or vectorized"
            raise Refusal(f"{reason}; apply that transformation last", loop.loc)


def _extract_band(outer: Loop, inner: Loop, context: LoopContext) -> list[Loop]:
    """Return the perfectly nested loops from `outer` to `inner`, or raise a Refusal."""
    band = [outer]
    while band[-1].index != inner.index:
        band[-1] = sink_definitions(band[-1], context)
        match band[-1].body:
            case (Loop() as next_loop,):
                context = context.enter_node(band[-1])
                band.append(next_loop)
            case _:
                reason = (
                    f"loop {inner.index.shown} is not perfectly nested in loop {outer.index.shown}"
                )
                raise Refusal(reason, outer.loc)
    _require_unscheduled(*band)
    return band


def _build_lexicographic_order(indices: Sequence[Var], is_reversed: bool = False) -> isl.Set:
    """Return the relation "precedes the primed iteration" for the loop order `indices`."""
    order, equal_prefix = affine.get_universe().complement(), affine.get_universe()
    for index in indices:
        first, second = (prime_index(index), index) if is_reversed else (index, prime_index(index))
        order = order.union(equal_prefix.intersect(affine.build_less_than(first, second)))
        equal_prefix = equal_prefix.intersect(
            affine.convert_condition(build.compare("eq", first, second))
        )
    return order


def _check_reordering(band: list[Loop], reversed_pairs: isl.Set, context: LoopContext) -> None:
    """Raise a Refusal if reversing the iteration pairs `reversed_pairs` of `band` is illegal."""
    body, domain = band[-1].body, context.domain
    outer_loop = replace(band[0], body=body)
    scalars = classify_scalars(outer_loop, context)
    order_dependent_vars = (
        *scalars.last_private,
        *(
            reduction.var
            for reduction in scalars.reductions
            if not reduction.may_interleave(body, context.region.settings)
        ),
    )
    indices = [loop.index for loop in band]
    predicate = f"depends on the iteration order of {format_loops(indices)}"
    if order_dependent_vars:
        raise Refusal(f"{order_dependent_vars[0].shown} {predicate}", band[0].loc)
    if is_errno_order_dependent(body):
        raise Refusal(f"errno {predicate}", band[0].loc)
    for loop in band:
        domain = domain.intersect(affine.build_loop_domain(loop))
    accesses = collect_accesses(body)
    tester = DependenceTester(indices, domain, collect_assigned(body))
    for dependence in tester.find_dependences(
        accesses, accesses, _build_lexicographic_order(indices).intersect(reversed_pairs)
    ):
        raise dependence.to_refusal()


def _is_rectangular(band: Sequence[Loop]) -> bool:
    indices = {loop.index for loop in band}
    return all(indices.isdisjoint(variables(loop.start) | variables(loop.stop)) for loop in band)


def _build_nest(loops: Sequence[Loop], body: Body) -> Body:
    for loop in reversed(loops):
        body = (replace(loop, body=body, schedule=Schedule.SEQUENTIAL, estimated_cycles=None),)
    return body


def interchange_loops(region: Region, first: Loop, second: Loop) -> Region:
    outer, inner = (first, second) if second in find_nodes(first.body, Loop) else (second, first)

    def build_replacement(context: LoopContext) -> Body:
        band = _extract_band(outer, inner, context)
        if len(band) == 1:
            raise Refusal(f"both arguments name loop {outer.index.shown}", outer.loc)
        order = [
            add_remark(band[-1], RemarkKind.INTERCHANGED),
            *band[1:-1],
            add_remark(band[0], RemarkKind.INTERCHANGED),
        ]
        _check_reordering(
            band,
            _build_lexicographic_order([band_loop.index for band_loop in order], is_reversed=True),
            context,
        )
        if _is_rectangular(band):
            return _build_nest(order, band[-1].body)
        system = loop_bounds.build_band_inequalities(band)
        for depth, loop in reversed(list(enumerate(order))):
            start, stop, system = loop_bounds.eliminate_index(system, loop.index, loop.loc)
            order[depth] = replace(loop, start=start, stop=stop)
        return _build_nest(order, band[-1].body)

    return _replace_loops(region, [outer], build_replacement)


def tile_loops(region: Region, loops: Sequence[Loop], sizes: Sequence[int]) -> Region:
    def build_replacement(context: LoopContext) -> Body:
        band = _extract_band(loops[0], loops[-1], context)
        indices = [loop.index for loop in band]
        if indices != [loop.index for loop in loops]:
            reason = f"the band consists of {format_loops(indices)}; list all, outermost first"
            raise Refusal(reason, loops[0].loc)
        if band[1:]:
            reversed_pairs = affine.convert_condition(
                build.any_of(build.compare("lt", prime_index(index), index) for index in indices)
            )
            _check_reordering(band, reversed_pairs, context)
        outer_loops, point_loops = [], []
        for loop, size in zip(band, sizes, strict=True):
            low, high = loop.start, loop.stop
            if not _is_rectangular(band):
                other_indices = [index for index in reversed(indices) if index != loop.index]
                hull = loop_bounds.eliminate_indices(
                    loop_bounds.build_band_inequalities(band), other_indices, loop.loc
                )
                low, high, _ = loop_bounds.eliminate_index(hull, loop.index, loop.loc)
            tile_index = create_variable(loop.index.shown + "_tile")
            tile_start = Poly.from_value(tile_index) * size + low
            tile_count = build.ceildiv(simplify_index(build.sub(high, low)), size)
            outer_loops.append(
                add_remark(
                    replace(loop, index=tile_index, start=build.ZERO, stop=tile_count),
                    RemarkKind.TILED,
                )
            )
            start: Expr = (
                tile_start.to_expr()
                if low == loop.start
                else build.maximum(tile_start.to_expr(), loop.start)
            )
            stop = build.minimum((tile_start + size).to_expr(), loop.stop)
            point_loops.append(replace(loop, start=start, stop=stop, remarks=()))
        return _build_nest([*outer_loops, *point_loops], band[-1].body)

    return _replace_loops(region, loops[:1], build_replacement)


def fuse_loop_pair(region: Region, first: Loop, second: Loop) -> Region:
    def build_replacement(context: LoopContext) -> Body:
        _require_unscheduled(first, second)
        shift = Poly.from_value(second.start) - first.start
        if shift.value is None or Poly.from_value(second.stop) - first.stop != shift:
            first_range, second_range = (
                f"{format_expr(loop.start)}:{format_expr(loop.stop)}" for loop in (first, second)
            )
            reason = f"the range {second_range} is not a constant shift of {first_range}"
            raise Refusal(reason, second.loc)
        if first.index in collect_assigned(second.body):
            reason = f"loop {second.index.shown} contains another loop over {first.index.shown}"
            raise Refusal(reason, second.loc)
        check_scalar_dependences(first, second, context)
        tail = substitute_in_body(second.body, {second.index: (shift + first.index).to_expr()})
        tail = rewrite_memlets(tail, simplify_subscripts)
        remarks = (
            *first.remarks,
            *second.remarks,
            Remark.create_applied(first.loc, RemarkKind.FUSED),
            Remark.create_applied(second.loc, RemarkKind.FUSED),
        )
        loop = replace(first, body=first.body + tail, remarks=remarks, schedule=Schedule.SEQUENTIAL)
        order = affine.build_less_than(loop.index, prime_index(loop.index))
        for dependence in create_loop_tester(loop, context.domain).find_dependences(
            collect_accesses(tail), collect_accesses(first.body), order
        ):
            raise Refusal(f"after fusion, {dependence.to_refusal().reason}", dependence.sink.loc)
        return (loop,)

    return _replace_loops(region, [first, second], build_replacement)


def split_loop(region: Region, loop: Loop) -> Region:
    def build_replacement(context: LoopContext) -> Body:
        _require_unscheduled(loop)
        if len(parts := distribute_loop(loop, context)) == 1:
            name = loop.index.shown
            if loop.body[1:]:
                reason = f"the statements of loop {name} form one dependence cycle"
            else:
                reason = f"loop {name} has only one statement"
            raise Refusal(reason, loop.loc)
        return tuple(add_remark(part, RemarkKind.DISTRIBUTED) for part in parts)

    return _replace_loops(region, [loop], build_replacement)


def unroll_loop(region: Region, loop: Loop, factor: int) -> Region:
    _require_unscheduled(loop)
    group_index = create_variable(loop.index.shown)
    group_count = build.floordiv(
        build.maximum(simplify_index(build.sub(loop.stop, loop.start)), 0), factor
    )
    group_start = Poly.from_value(group_index) * factor + loop.start
    copies = (
        substitute_in_body(loop.body, {loop.index: (group_start + offset).to_expr()})
        for offset in range(factor)
    )
    body = rewrite_memlets(sum(copies, ()), simplify_subscripts)
    main_loop = add_remark(
        replace(loop, index=group_index, start=build.ZERO, stop=group_count, body=body),
        RemarkKind.UNROLLED,
    )
    remainder_loop = replace(
        loop, start=build.add(loop.start, build.mul(group_count, factor)), remarks=()
    )
    is_exact = (
        isinstance(remainder_loop.start, Const) and remainder_loop.start == remainder_loop.stop
    )
    return _replace_loops(
        region, [loop], lambda _: (main_loop,) if is_exact else (main_loop, remainder_loop)
    )


def vectorize_loop(region: Region, loop: Loop) -> Region:
    if has_loop(loop.body):
        reason = f"loop {loop.index.shown} is not innermost; interchange it inward first"
        raise Refusal(reason, loop.loc)
    return _replace_loops(
        region, [loop], lambda context: vectorize_loops.vectorize_loop(loop, context)
    )


def parallelize_loop(region: Region, loop: Loop) -> Region:
    for other_loop in find_nodes(region.body, Loop):
        is_related = other_loop in find_nodes((loop,), Loop) or loop in find_nodes(
            other_loop.body, Loop
        )
        if is_related and other_loop.schedule is Schedule.THREADS:
            reason = f"loop {other_loop.index.shown} of the same nest is already threaded"
            raise Refusal(reason, other_loop.loc)
    forced_region = replace(region, settings=replace(region.settings, force=True))
    return _replace_loops(
        region,
        [loop],
        lambda context: parallelize_loops.parallelize_loop(
            loop, replace(context, region=forced_region)
        ),
    )
