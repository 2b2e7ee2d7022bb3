"""Check in the prologue that the region reaches no removed cold branch, such as an error exit."""

from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.call_summaries import is_pruned_branch
from sdfg.ir.expressions import Memlet, Var, collect_loads
from sdfg.ir.nodes import Assume, Block, Body, Branch, Node, Tasklet
from sdfg.ir.types import Type
from sdfg.ir.walk import (
    collect_assigned,
    collect_used,
    find_nodes,
    get_inputs,
    has_loop,
    rename_vars,
    rewrite,
    sort_vars,
    walk,
)
from sdfg.passes.analysis.accesses import walk_with_domains
from sdfg.passes.analysis.array_liveness import has_typical_point
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.analysis.side_effects import collect_errno_functions, find_trapping_divisors
from sdfg.passes.canonicalize.dead_code import eliminate_dead_statements, remove_dead_code
from sdfg.passes.canonicalize.propagate_scalars import propagate_scalars
from sdfg.passes.canonicalize.remove_idempotent_loops import collapse_idempotent_loop
from sdfg.passes.core.region import Refusal, Region, create_variable
from sdfg.passes.symbolic import affine


def guard_cold_branches(region: Region) -> Region:
    """Replace the cold branches of `region` with guards.

    isl decides the conditions on loop indices, and a program slice evaluates the others.
    """
    assigned_vars = collect_assigned(region.body)
    undecided_branches: list[Assume] = []
    for cold_branch, domain in walk_with_domains(region.body):
        if not (isinstance(cold_branch, Assume) and is_pruned_branch(cold_branch)):
            continue
        reaching_inputs = affine.project_out(domain, assigned_vars).coalesce()
        if has_typical_point(reaching_inputs) or any(
            map(find_trapping_divisors, affine.collect_parameters(reaching_inputs))
        ):
            undecided_branches.append(cold_branch)
        else:
            is_avoided = build.negate(affine.build_set_condition(reaching_inputs))
            region = region.add_guard(
                is_avoided, _format_guard_reason(cold_branch), cold_branch.loc
            )
    if undecided_branches:
        region = _add_slice_guard(region, undecided_branches)
    body = _remove_cold_branches(region.body)
    if body == region.body:
        return region
    result = remove_dead_code(propagate_scalars(replace(region, body=body)))
    if collect_used(result.body) - collect_assigned(result.body) - region.inputs:
        # The remaining code reads a value that only a cold branch computes.
        cold_branch = next(
            cold_branch
            for cold_branch in find_nodes(region.body, Assume)
            if is_pruned_branch(cold_branch)
        )
        raise Refusal(cold_branch.reason, cold_branch.loc)
    return result


def _format_guard_reason(cold_branch: Assume) -> str:
    return f"the cold branch at {cold_branch.loc} is not reached"


def _remove_cold_branches(body: Body) -> Body:
    def keep_hot_arm(node: Node) -> Body:
        if isinstance(node, Branch) and any(map(is_pruned_branch, node.then)):
            return node.otherwise
        if isinstance(node, Branch) and any(map(is_pruned_branch, node.otherwise)):
            return node.then
        return (node,)

    return rewrite(
        rewrite(body, keep_hot_arm), lambda node: () if is_pruned_branch(node) else (node,)
    )


def _add_slice_guard(region: Region, cold_branches: list[Assume]) -> Region:
    """Add to the prologue of `region` a program slice that tests for `cold_branches`, and its
    guard.
    """
    is_taken, loc = create_variable("taken", Type.BOOL), cold_branches[0].loc
    body = _slice_conditions(region.body, cold_branches, is_taken)
    if body is None:
        unsliceable_branches = (
            cold_branch
            for cold_branch in cold_branches
            if _slice_conditions(region.body, [cold_branch], is_taken) is None
        )
        cold_branch = next(unsliceable_branches, cold_branches[0])
        raise Refusal(cold_branch.reason, cold_branch.loc)
    names = {
        var: create_variable(var.name, var.type)
        for var in sort_vars(collect_assigned(body) - {is_taken})
    }
    slice_nodes = (Tasklet(is_taken, build.FALSE, loc), Block("", rename_vars(body, names), loc))
    region = replace(region, prologue=(*region.prologue, *slice_nodes))
    return region.add_guard(
        build.negate(is_taken),
        _format_guard_reason(cold_branches[0]),
        loc,
        summarize_dataflow(body).upward_exposed,
    )


def _slice_conditions(body: Body, cold_branches: list[Assume], is_taken: Var) -> Body | None:
    """Return the slice of `body` that sets `is_taken` if one of `cold_branches` is reached.

    Return None if the slice needs a loop or a load, may trap, or always sets `is_taken`.
    """

    def instrument_node(node: Node) -> Body:
        if node in cold_branches:
            return (Tasklet(is_taken, build.TRUE, node.loc),)
        is_store = isinstance(node, Tasklet) and isinstance(node.target, Memlet)
        return () if is_store or isinstance(node, Assume) else (node,)

    body = eliminate_dead_statements(
        rewrite(body, instrument_node), frozenset({is_taken}), keep_effects=False
    )
    body = rewrite(body, collapse_idempotent_loop)
    values = [expr for node in walk(body) for expr in get_inputs(node)]
    may_trap = any(collect_loads(value) or find_trapping_divisors(value) for value in values)
    is_unsafe = may_trap or collect_errno_functions(body)
    return (
        None
        if is_unsafe or has_loop(body) or is_taken in summarize_dataflow(body).must_define
        else body
    )
