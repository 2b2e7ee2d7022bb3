"""The inspector: a program slice that computes the ranges of data-dependent subscripts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sdfg.ir import build
from sdfg.ir.expressions import Expr, Memlet, Var
from sdfg.ir.nodes import Assume, Body, Branch, Node, Tasklet, While
from sdfg.ir.walk import (
    collect_assigned,
    find_stores,
    get_direct_memlets,
    map_bodies,
    rename_vars,
    rewrite,
    sort_vars,
    walk,
)
from sdfg.passes.analysis.points_to import PointsToAnalysis
from sdfg.passes.canonicalize.dead_code import eliminate_dead_statements
from sdfg.passes.canonicalize.remove_idempotent_loops import collapse_idempotent_loop
from sdfg.passes.core.region import Extent, Refusal, Region, create_variable
from sdfg.passes.core.source_names import format_access
from sdfg.passes.guards.inspector_coalescing import coalesce_row_scans
from sdfg.passes.guards.inspector_narrowing import narrow_scans
from sdfg.passes.symbolic.value_ranges import build_bounds_check


@dataclass(frozen=True)
class InspectedSubscript:
    """A `subscript` that `extent` must include whenever its node runs with `condition` true."""

    subscript: Expr
    condition: Expr
    extent: Extent
    memlet: Memlet


def build_inspector(
    region: Region,
    inspected_subscripts: Mapping[Node, Sequence[InspectedSubscript]],
    failure_flag: Var,
) -> Body:
    """Return a side-effect-free slice of `region` that computes the extents of
    `inspected_subscripts`.

    The slice sets `failure_flag` if an `Assume` node among the keys does not hold.
    """

    def instrument_body(body: Body) -> Body:
        for index, node in enumerate(body):
            if isinstance(node, Assume) and node in inspected_subscripts:
                # The following code may access invalid addresses unless the assumption holds.
                set_failure = Tasklet(failure_flag, build.maximum(failure_flag, 1), node.loc)
                condition = build_bounds_check(node.value, node.low, node.high)
                return (
                    *instrument_body(body[:index]),
                    Branch(condition, instrument_body(body[index + 1 :]), (set_failure,), node.loc),
                )
        return tuple(new_node for node in body for new_node in instrument_node(node))

    def instrument_node(node: Node) -> Body:
        updates = tuple(
            _build_extent_update(inspected, node)
            for inspected in inspected_subscripts.get(node, ())
        )
        if isinstance(node, While):  # Its condition is evaluated again after each iteration.
            return (*updates, While(node.condition, instrument_body(node.body) + updates, node.loc))
        is_effect = isinstance(node, Assume) or any(
            is_store for _, is_store in get_direct_memlets(node)
        )
        return updates if is_effect else (*updates, map_bodies(node, instrument_body))

    extents = {inspected.extent for group in inspected_subscripts.values() for inspected in group}
    results = frozenset({failure_flag}.union(*((extent.low, extent.high) for extent in extents)))
    body = eliminate_dead_statements(instrument_body(region.body), results, keep_effects=False)
    _check_loads_invariant(body, region, inspected_subscripts)
    body = rewrite(body, lambda node: _collapse_invariant_loop(node, results))
    body = narrow_scans(coalesce_row_scans(body, region.inputs, results, failure_flag))
    local_vars = sort_vars(collect_assigned(body) - results)
    return rename_vars(body, {var: create_variable(var.name, var.type) for var in local_vars})


def _build_extent_update(inspected: InspectedSubscript, node: Node) -> Node:
    low, high, loc = inspected.extent.low, inspected.extent.high, node.loc
    updates = (
        Tasklet(low, build.minimum(low, inspected.subscript), loc),
        Tasklet(high, build.maximum(high, inspected.subscript), loc),
    )
    return Branch(inspected.condition, updates, (), loc)


def _check_loads_invariant(
    body: Body, region: Region, inspected_subscripts: Mapping[Node, Sequence[InspectedSubscript]]
) -> None:
    all_stores, points_to = set(find_stores(region.body)), PointsToAnalysis.from_region(region)
    first_subscript = next(
        (inspected for group in inspected_subscripts.values() for inspected in group), None
    )
    subject = (
        f"the subscripts of {format_access(first_subscript.memlet)} depend"
        if first_subscript
        else "a range check depends"
    )
    for node in walk(body):
        for load, _ in get_direct_memlets(node):
            container_stores = (store for store in all_stores if store.container == load.container)
            if any(
                store.base != load.base or points_to.may_alias(load, store)
                for store in container_stores
            ):
                reason = f"{subject} on {format_access(load)}, which the region may overwrite"
                raise Refusal(reason, node.loc)


def _collapse_invariant_loop(node: Node, results: frozenset[Var]) -> Body:
    """Reduce `node` to one iteration if all compute the same `results`, as in a time loop."""
    if isinstance(node, Branch) and node.condition == build.TRUE:
        return node.then
    return collapse_idempotent_loop(node, results)
