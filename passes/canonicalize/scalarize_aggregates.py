"""Scalar replacement of small local aggregates, and full unrolling of loops that index them."""

from dataclasses import replace
from itertools import pairwise

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Memlet, Var, variables
from sdfg.ir.nodes import Allocate, Body, Branch, Loop, Node, Remark, RemarkKind, Tasklet, While
from sdfg.ir.printer import format_expr
from sdfg.ir.types import Type
from sdfg.ir.walk import (
    collect_used,
    find_nodes,
    find_operations,
    get_outputs,
    has_loop,
    map_bodies,
    measure_code_size,
    memlets,
    rename_vars,
    rewrite,
    rewrite_memlets,
    substitute_in_body,
    walk,
)
from sdfg.passes.core.region import Region, create_variable

MAX_UNROLLED_TRIP_COUNT = 5
MAX_TABLE_TRIP_COUNT = 27
MAX_UNROLLED_SIZE = 1200


def unroll_short_loops(region: Region) -> Region:
    remarks: list[Remark] = []

    def unroll_in_body(body: Body, is_nested: bool) -> Body:
        result: list[Node] = []
        for node in body:
            is_child_nested = is_nested or isinstance(node, Loop | While)
            node = map_bodies(node, lambda inner_body: unroll_in_body(inner_body, is_child_nested))  # noqa: B023
            if (
                is_nested
                and isinstance(node, Loop)
                and (index_values := _get_unroll_range(node, region)) is not None
            ):
                remarks.append(Remark.create_applied(node.loc, RemarkKind.UNROLLED))
                for value in index_values:
                    result += _rename_bound_variables(
                        substitute_in_body(node.body, {node.index: Const(value)})
                    )
            else:
                result.append(node)
        return tuple(result)

    return replace(
        region, body=unroll_in_body(region.body, False), remarks=(*region.remarks, *remarks)
    )


def _rename_bound_variables(body: Body) -> Body:
    """Rename the loop indices and allocations in `body`.

    Otherwise the unrolled copies of one allocation would be treated as one container.
    """
    bound_vars = [
        var for node in walk(body) if isinstance(node, Loop | Allocate) for var in get_outputs(node)
    ]
    return rename_vars(body, {var: create_variable(var.name, var.type) for var in bound_vars})


def _get_unroll_range(loop: Loop, region: Region) -> range | None:
    if not (isinstance(loop.start, Const) and isinstance(loop.stop, Const)):
        return None
    # An outer loop is worth unrolling only if its index selects among the inner loops.
    conditions = (
        branch.condition for branch in find_nodes(loop.body, Branch) if has_loop((branch,))
    )
    if has_loop(loop.body) and all(variables(test) != {loop.index} for test in conditions):
        return None
    trip_count = loop.stop.value - loop.start.value
    body_size = measure_code_size(loop.body)
    max_trip_count = (
        MAX_TABLE_TRIP_COUNT if _has_table_lookup(loop, region) else MAX_UNROLLED_TRIP_COUNT
    )
    if (
        trip_count > max_trip_count
        or trip_count * body_size > MAX_UNROLLED_SIZE * max_trip_count // MAX_UNROLLED_TRIP_COUNT
    ):
        return None
    return range(loop.start.value, loop.stop.value)


def _has_table_lookup(loop: Loop, region: Region) -> bool:
    """Return whether the index of `loop` selects integers from a constant table.

    An example is a stencil's directions. In Fortran, such a table is a chain of selects.
    """
    lookups = [
        memlet
        for memlet, _ in memlets(loop.body)
        if memlet.base in region.facts.constant_arrays and memlet.type.is_integer
    ]
    tests = (op.args[0] for op in find_operations(loop.body) if op.name == "select")
    return any(variables(lookup) == {lookup.base, loop.index} for lookup in lookups) or (
        sum(variables(test) == {loop.index} for test in tests) > 1
    )


def scalarize_aggregates(region: Region) -> Region:
    pointers = {node.pointer for node in find_nodes(region.body, Allocate)}

    def scalarize_node(node: Node) -> Body:
        if isinstance(node, Branch) and variables(node.condition) & pointers:
            return (replace(node, condition=build.fold_null_tests(node.condition, pointers)),)
        return scalarize_allocation(node)

    return replace(region, body=rewrite(region.body, scalarize_node))


def get_constant_element(memlet: Memlet) -> tuple[int, Type] | None:
    """Return the byte offset and type of `memlet`, or None unless its subscripts are constant."""
    offset = memlet.offset
    for step in memlet.indices:
        if not (isinstance(step.value, Const) and isinstance(step.stride, Const)):
            return None
        offset += step.value.value * step.stride.value
    return offset, memlet.type


def scalarize_allocation(node: Node) -> Body:
    if not isinstance(node, Allocate):
        return (node,)
    scalars: dict[tuple[int, Type], Var] = {}
    for memlet, _ in memlets(node.body):
        if memlet.base == node.pointer:
            if (element := get_constant_element(memlet)) is None:
                return (node,)
            if element not in scalars:
                scalars[element] = create_variable(format_expr(memlet).lstrip("*"), memlet.type)
    if any(
        offset + type.size > next_offset
        for (offset, type), (next_offset, _) in pairwise(sorted(scalars))
    ):
        return (node,)

    def replace_memlet(memlet: Memlet) -> Expr:
        element = get_constant_element(memlet) if memlet.base == node.pointer else None
        return scalars[element] if element else memlet

    body = rewrite_memlets(node.body, replace_memlet)
    if node.pointer in collect_used(body):
        return (node,)
    return (*(Tasklet(var, build.zero(var.type), node.loc) for var in scalars.values()), *body)
