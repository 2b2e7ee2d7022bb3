"""Shrink a local array to one row per iteration, if each iteration accesses only its own row."""

from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Memlet, variables
from sdfg.ir.nodes import Allocate, Body, Loop, Node, RemarkKind
from sdfg.ir.walk import collect_assigned, collect_used, memlets, rewrite, rewrite_memlets
from sdfg.passes.analysis.loop_context import add_remark, has_scheduled_nest
from sdfg.passes.canonicalize.scalarize_aggregates import scalarize_allocation
from sdfg.passes.core.region import Region
from sdfg.passes.symbolic.polynomial import Poly


def shrink_allocations(region: Region) -> Region:
    return replace(region, body=rewrite(region.body, _shrink_allocation))


def _shrink_allocation(allocation: Node) -> Body:
    if not isinstance(allocation, Allocate):
        return (allocation,)
    return _shrink_in_body(allocation, allocation.body) or (allocation,)


def _shrink_in_body(allocation: Allocate, body: Body) -> Body | None:
    users = [node for node in body if allocation.pointer in collect_used((node,))]
    match users:
        case [Allocate() as user] if new_body := _shrink_in_body(allocation, user.body):
            new_user: Node = replace(user, body=new_body)
        case [Loop() as user] if new_body := _shrink_to_row(allocation, user):
            new_user = add_remark(
                replace(user, body=new_body), RemarkKind.ARRAY_CONTRACTED, allocation.pointer.shown
            )
        case _:
            return None
    return tuple(new_user if node is users[0] else node for node in body)


def _shrink_to_row(allocation: Allocate, loop: Loop) -> Body | None:
    name = allocation.pointer.name
    members = [memlet for memlet, _ in memlets((loop,)) if memlet.container == name]
    rows = {memlet.indices[0] for memlet in members if memlet.indices}
    if (
        len(rows) != 1
        or has_scheduled_nest(loop)
        or any(member.base != allocation.pointer for member in members)
    ):
        return None
    (row,) = rows
    shift = (Poly.from_value(row.value) - loop.index).value
    is_row_access = all(
        member.path[0] == row and (member.indices[1:] or row.stride == Const(member.type.size))
        for member in members
    )
    if shift is None or not is_row_access or variables(row.stride) & collect_assigned((loop,)):
        return None

    def drop_row_subscript(memlet: Memlet) -> Expr:
        if memlet.container != name:
            return memlet
        path = (
            memlet.path[1:]
            if memlet.indices[1:]
            else (replace(row, value=build.ZERO), *memlet.path[1:])
        )
        return replace(memlet, path=path)

    row_allocation = replace(
        allocation, size=row.stride, body=rewrite_memlets(loop.body, drop_row_subscript)
    )
    return tuple(
        new_node
        for node in scalarize_allocation(row_allocation)
        for new_node in (_shrink_allocation(node) if node is row_allocation else (node,))
    )
