"""Recomputation of a maximum or minimum in the rare cases in which the order of its terms matters.

These cases are a NaN term, and a zero result where a term may be -0.0. The first execution
propagates NaNs, so its result identifies them. The code must be idempotent.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.expressions import (
    Expr,
    Memlet,
    Op,
    Var,
    get_operands,
    has_load,
    map_operands,
    variables,
)
from sdfg.ir.nodes import Allocate, Body, Branch, Guard, Loop, Node, Schedule, Tasklet
from sdfg.ir.operations import NAN_PROPAGATING
from sdfg.ir.printer import format_expr
from sdfg.ir.walk import (
    collect_assigned,
    find_nodes,
    find_stores,
    get_bodies,
    get_direct_memlets,
    map_bodies,
    rewrite,
    sort_vars,
)
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.analysis.reductions import Reduction, match_reduction
from sdfg.passes.core.region import Refusal, Region, Settings, create_variable


def guard_ambiguous_extrema(region: Region) -> Region:
    """Add an epilogue guard for each extremum in `region` whose baseline order is unknown.

    The guard falls back to the host's code if the order affects the result.
    """
    guards = []
    for nest in (node for node in region.body if isinstance(node, Loop)):
        for reduction in _find_extrema(nest, frozenset(NAN_PROPAGATING.values())):
            can_repeat_nest = _build_idempotence_test((nest,), region) != build.FALSE
            if reduction.var not in region.live_out or not can_repeat_nest:
                continue
            name = reduction.var.shown
            if _build_idempotence_test(region.body, region) == build.FALSE:
                reason = f"the region is not idempotent, so it cannot fall back if {name} is a NaN"
                raise Refusal(reason, nest.loc)
            test = build_order_test(reduction, nest.body, region.settings)
            reason = f"the extremum {name} does not depend on the order of its terms"
            guards.append(Guard(build.negate(test), reason, nest.loc))
    if guards:
        region = _add_idempotence_guard(region, _build_idempotence_test(region.body, region))
    return replace(region, epilogue=(*guards, *region.epilogue))


def recompute_extrema(region: Region) -> Region:
    """Compute each ordered extremum in `region` in parallel, and again in order if ambiguous.

    An ordered reduction is slow on a GPU.
    """
    conditions: list[Expr] = []

    def rewrite_body(body: Body) -> Body:
        nodes: list[Node] = []
        for node in body:
            if isinstance(node, Loop) and node.schedule is Schedule.PARALLEL:
                nodes.append(node)
            elif isinstance(node, Loop) and (versions := _version_nest(node, region)):
                conditions.append(_build_idempotence_test((node,), region))
                nodes += versions
            else:
                nodes.append(map_bodies(node, rewrite_body))
        return tuple(nodes)

    new_region = replace(region, body=rewrite_body(region.body))
    return _add_idempotence_guard(new_region, build.all_of(conditions))


def _add_idempotence_guard(region: Region, condition: Expr) -> Region:
    reason = f"the stored and loaded arrays differ ({format_expr(condition)})"
    return region.add_guard(condition, reason, region.loc)


def _version_nest(nest: Loop, region: Region) -> Body:
    """Return a relaxed version of `nest` followed by a conditional ordered version.

    Return an empty body if `nest` has no ordered extremum or is not idempotent.
    """
    settings = region.settings
    extrema = [
        reduction
        for reduction in _find_extrema(nest, frozenset(NAN_PROPAGATING))
        if not reduction.may_interleave(nest.body, settings)
    ]
    if not extrema or _build_idempotence_test((nest,), region) == build.FALSE:
        return ()
    updates = {node: extremum.var for extremum in extrema for node, _ in extremum.updates}

    def relax_update(node: Node) -> Body:
        if isinstance(node, Tasklet) and node in updates:
            return (replace(node, value=propagate_nans(node.value, updates[node])),)
        return (node,)

    carried_vars = sort_vars(collect_assigned((nest,)) & summarize_dataflow((nest,)).upward_exposed)
    saved_values = {var: create_variable(var.shown + "_before", var.type) for var in carried_vars}
    test = build.any_of(build_order_test(extremum, nest.body, settings) for extremum in extrema)
    restores = (Tasklet(var, copy, nest.loc) for var, copy in saved_values.items())
    return (
        *(Tasklet(copy, var, nest.loc) for var, copy in saved_values.items()),
        *rewrite((nest,), relax_update),
        Branch(test, (*restores, nest), (), nest.loc),
    )


def propagate_nans(update: Expr, accumulator: Var) -> Expr:
    """Return `update` with each `max` or `min` around `accumulator` made NaN-propagating."""
    if not (isinstance(update, Op) and accumulator in variables(update)):
        return update
    relaxed_update = replace(update, name=NAN_PROPAGATING[update.name])
    return map_operands(relaxed_update, lambda operand: propagate_nans(operand, accumulator))


def build_order_test(reduction: Reduction, body: Body, settings: Settings) -> Expr:
    """Return the test that the result of `reduction` in `body` may depend on the term order."""
    var = reduction.var
    tests = [build.compare("ne", var, var)]
    if not reduction.has_no_negative_zero(body, settings):
        tests.append(build.compare("eq", var, build.zero(var.type)))
    return build.any_of(tests)


def _find_extrema(nest: Loop, names: frozenset[str]) -> Iterator[Reduction]:
    for var in sort_vars(collect_assigned(nest.body)):
        with suppress(Refusal):
            reduction = match_reduction(var, nest.body) if var.type.is_real else None
            if (
                reduction
                and isinstance(reduction.combiner, Op)
                and reduction.combiner.name in names
            ):
                yield reduction


def _build_idempotence_test(body: Body, region: Region) -> Expr:
    """Return the condition on the inputs of `region` under which `body` is idempotent.

    No statement may load from an array that it or a later statement stores to. Two pointers into
    one container are either equal or disjoint.
    """
    private_arrays = {node.pointer.name for node in find_nodes(body, Allocate)}
    loaded_pointers: dict[tuple[str, Expr], None] = {}
    conditions: dict[Expr, None] = {}
    for node in body:
        exposed_loads = _find_exposed_loads((node,), frozenset())
        loaded_pointers |= {
            (load.container, load.base): None
            for load in exposed_loads
            if load.container not in private_arrays
        }
        for store in find_stores((node,)):
            for base in (
                base for container, base in loaded_pointers if container == store.container
            ):
                if base == store.base or not {base, store.base} <= region.inputs:
                    return build.FALSE
                conditions[build.compare("ne", base, store.base)] = None
    return build.all_of(conditions)


def _find_exposed_loads(body: Body, stored_elements: frozenset[Memlet]) -> Iterator[Memlet]:
    """Yield the loads in `body`, except those of `stored_elements` or of a just-stored element."""
    for node in body:
        assigned_vars = collect_assigned((node,))
        accesses = get_direct_memlets(node)
        yield from (
            memlet for memlet, is_store in accesses if not (is_store or memlet in stored_elements)
        )
        stored_elements = frozenset(
            memlet for memlet in stored_elements if variables(memlet).isdisjoint(assigned_vars)
        )
        for child_body in get_bodies(node):
            yield from _find_exposed_loads(child_body, stored_elements)
        stored_elements |= {
            memlet for memlet, is_store in accesses if is_store and not _is_indirect(memlet)
        }


def _is_indirect(memlet: Memlet) -> bool:
    return any(map(has_load, get_operands(memlet)))
