"""Array liveness: whether each iteration of a loop writes every element before reading it."""

from dataclasses import replace
from functools import reduce

import islpy as isl

from sdfg.ir import build
from sdfg.ir.expressions import Const, Memlet, Var, variables
from sdfg.ir.nodes import Allocate, Block, Body, Branch, Guard, Loop, Node, Tasklet, While
from sdfg.ir.walk import collect_assigned, collect_exit_labels, get_bodies, substitute_in_body
from sdfg.passes.analysis.accesses import (
    build_body_domain,
    build_element_set,
    collect_accesses,
    collect_guarded_memlets,
    get_array_name,
    get_subscripts,
)
from sdfg.passes.analysis.dependence import prime_index
from sdfg.passes.analysis.loop_context import LoopContext
from sdfg.passes.core.region import Refusal
from sdfg.passes.symbolic import affine
from sdfg.passes.symbolic.delinearize import TYPICAL_SIZE


def build_privatization_guards(
    loop: Loop, memlet: Memlet, context: LoopContext, needs_last_value: bool
) -> Body:
    """Return the guards under which each iteration of `loop` may privatize the array of `memlet`.

    With `needs_last_value`, the last iteration must also overwrite every element that the others
    write. Raise a Refusal if the guards would fail for typical sizes.
    """
    container, empty_set = memlet.container, isl.Set.empty(build_element_set(memlet).get_space())
    violations = affine.project_out(
        compute_exposed_reads(loop.body, container, empty_set), collect_assigned(loop.body)
    )
    if needs_last_value:
        violations = violations.union(_compute_not_overwritten(loop, container, empty_set))
    failing_inputs = violations.intersect_params(context.enter_node(loop).domain).params()
    variant_vars = {
        var for var in _collect_set_variables(failing_inputs) if var not in context.region.inputs
    }
    failing_inputs = affine.project_out(failing_inputs, variant_vars).coalesce()
    if failing_inputs.is_empty():
        return ()
    multi_trip_domain = context.domain.intersect(
        affine.build_less_than(build.add(loop.start, 1), loop.stop)
    )
    name, index = get_array_name(memlet), loop.index.shown
    if has_typical_point(failing_inputs) or multi_trip_domain.is_subset(failing_inputs):
        reason = f"{name} cannot be privatized, since it is live across iterations of loop {index}"
        raise Refusal(reason, loop.loc)
    condition = build.negate(affine.build_set_condition(failing_inputs))
    return (Guard(condition, f"{name} is not live across iterations of loop {index}", loop.loc),)


def has_typical_point(points: isl.Set) -> bool:
    """Return whether `points` contains the point at which every parameter is `TYPICAL_SIZE`."""
    constraints = (
        build.compare("eq", size, Const(TYPICAL_SIZE)) for size in affine.collect_parameters(points)
    )
    return not points.intersect(affine.convert_condition(build.all_of(constraints))).is_empty()


def _collect_set_variables(points: isl.Set) -> frozenset[Var]:
    return frozenset[Var]().union(*map(variables, affine.collect_parameters(points)))


def _compute_not_overwritten(loop: Loop, container: str, empty_set: isl.Set) -> isl.Set:
    last_iteration = affine.convert_condition(
        build.compare("eq", prime_index(loop.index), build.sub(loop.stop, 1))
    )
    must_write = compute_must_write(loop.body, container, empty_set)
    stores = (
        access
        for access in collect_accesses(loop.body)
        if access.is_store and access.memlet.container == container
    )
    may_write = reduce(isl.Set.union, (access.elements for access in stores), empty_set)
    may_write = affine.project_out(may_write, collect_assigned(loop.body)).intersect_params(
        last_iteration
    )
    return may_write.subtract(
        affine.rename_parameters(must_write, {loop.index: prime_index(loop.index)})
    )


def compute_exposed_reads(body: Body, container: str, empty_set: isl.Set) -> isl.Set:
    """Return the elements of `container` that `body` may read before writing them."""
    elements = empty_set
    for node in reversed(body):
        elements = affine.project_out(elements, collect_assigned((node,)))
        elements = elements.subtract(compute_must_write((node,), container, empty_set)).union(
            _compute_node_exposed_reads(node, container, empty_set)
        )
    return elements.coalesce()


def _compute_node_exposed_reads(node: Node, container: str, empty_set: isl.Set) -> isl.Set:
    elements = empty_set
    for body_index, body in enumerate(get_bodies(node)):
        body_reads = compute_exposed_reads(body, container, empty_set)
        if isinstance(node, Loop | While):
            body_reads = affine.project_out(body_reads, collect_assigned(body))
        body_reads = body_reads.intersect_params(build_body_domain(node, body_index))
        if isinstance(node, Loop):
            earlier_index = prime_index(node.index)
            earlier_iterations = replace(
                node,
                index=earlier_index,
                stop=node.index,
                body=substitute_in_body(body, {node.index: earlier_index}),
            )
            body_reads = affine.project_out(
                body_reads.subtract(
                    compute_must_write((earlier_iterations,), container, empty_set)
                ),
                {node.index},
            )
        elements = elements.union(body_reads)
    for memlet, is_store, condition in collect_guarded_memlets(node):
        if memlet.container == container and not is_store:
            read_elements = build_element_set(memlet).intersect_params(
                affine.convert_condition(condition)
            )
            elements = elements.union(
                affine.project_out(read_elements, collect_assigned((node,)))
                if isinstance(node, While)
                else read_elements
            )
    return elements


def compute_must_write(body: Body, container: str, empty_set: isl.Set) -> isl.Set:
    """Return the elements of `container` that `body` writes on every path.

    The set is in terms of the variables' values after `body`.
    """
    elements = empty_set
    for node in body:
        if not affine.is_projection_exact(elements, collect_assigned((node,)), frozenset()):
            elements = empty_set
        elements = elements.union(_compute_node_must_write(node, container, empty_set))
        if collect_exit_labels((node,)):
            break
    return elements.coalesce()


def _has_invariant_affine_condition(branch: Branch) -> bool:
    condition = branch.condition
    return affine.is_affine(condition) and not variables(condition) & collect_assigned((branch,))


def _compute_node_must_write(node: Node, container: str, empty_set: isl.Set) -> isl.Set:
    def compute_body_writes(body: Body) -> isl.Set:
        elements = compute_must_write(body, container, empty_set)
        return (
            elements
            if affine.is_projection_exact(elements, collect_assigned(body), frozenset())
            else empty_set
        )

    match node:
        case Tasklet(target=Memlet() as target) if target.container == container:
            is_affine = all(
                affine.convert_expr(value) is not None for value in get_subscripts(target)
            )
            return build_element_set(target) if is_affine else empty_set
        case Branch() if _has_invariant_affine_condition(node):
            arms = (
                compute_body_writes(body).intersect_params(build_body_domain(node, body_index))
                for body_index, body in enumerate(get_bodies(node))
            )
            return reduce(isl.Set.union, arms)
        case Branch():
            return compute_body_writes(node.then).intersect(compute_body_writes(node.otherwise))
        case Loop() if (
            affine.convert_expr(node.start) is not None
            and affine.convert_expr(node.stop) is not None
        ):
            iteration_writes = compute_body_writes(node.body).intersect_params(
                affine.build_loop_domain(node)
            )
            index = frozenset({node.index})
            return (
                affine.project_out(iteration_writes, index)
                if affine.is_projection_exact(iteration_writes, index, index)
                else empty_set
            )
        case Allocate() | Block():
            return compute_body_writes(node.body)
    return empty_set
