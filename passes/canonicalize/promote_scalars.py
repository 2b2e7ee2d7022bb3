"""Promote scalars in memory, such as globals and struct fields, to variables.

Bounds and base pointers must be variables before loops can be counted and containers found. The
overlap guard covers each promoted scalar, so no other access aliases it while the region runs.
"""

from collections.abc import Hashable
from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.expressions import (
    Const,
    Expr,
    Memlet,
    Op,
    collect_loads,
    get_operands,
    variables,
    walk_subexpressions,
)
from sdfg.ir.nodes import Allocate, Assume, Block, Body, Call, Guard, Node, Tasklet
from sdfg.ir.operations import SHORT_CIRCUIT
from sdfg.ir.types import Type
from sdfg.ir.walk import get_direct_memlets, get_inputs, memlets, rewrite_memlets, walk
from sdfg.passes.analysis.points_to import PointsToAnalysis
from sdfg.passes.core.region import PromotedScalar, Region, create_variable
from sdfg.passes.core.source_names import format_access, format_expected_value

MAX_PROMOTED_SCALARS = 200


def promote_scalars(region: Region) -> Region:
    points_to = PointsToAnalysis.from_region(region)
    must_execute = _collect_must_execute_loads(region.body)
    accesses = dict.fromkeys(memlets(region.body))
    scalars = {
        _get_address_key(scalar.memlet): scalar
        for scalar in region.promoted_scalars
        if not scalar.current
    }
    previous_count = len(scalars)
    for node in walk(region.body):
        for memlet, _ in get_direct_memlets(node):
            address = _get_address_key(memlet)
            if (
                address in scalars
                or len(scalars) >= MAX_PROMOTED_SCALARS
                or not _is_invariant(memlet, region)
            ):
                continue
            is_written = any(
                is_store and _get_address_key(other) == address for other, is_store in accesses
            )
            # One row of an array of pointers is not promoted, so that it can be compared with the
            # other rows.
            conflicting_accesses = (
                other
                for other, is_store in accesses
                if _get_address_key(other) != address
                and (
                    is_written
                    or is_store
                    or (other.type is memlet.type is Type.PTR and not _is_invariant(other, region))
                )
            )
            if any(points_to.may_alias(memlet, other) for other in conflicting_accesses):
                continue
            name = format_access(memlet).lstrip("*")
            is_dereferenceable = memlet in must_execute or (
                memlet.base in region.facts.object_sizes and not memlet.indices
            )
            current = create_variable(name, memlet.type) if is_written else None
            scalars[address] = PromotedScalar(
                memlet, create_variable(name, memlet.type), current, is_dereferenceable, node.loc
            )

    def replace_memlet(memlet: Memlet) -> Expr:
        scalar = scalars.get(_get_address_key(memlet))
        return (
            (scalar.current or region.facts.expected_values.get(scalar.memlet, scalar.initial))
            if scalar
            else memlet
        )

    if not any(_get_address_key(memlet) in scalars for memlet, _ in accesses):
        return region
    new_scalars = list(scalars.values())[previous_count:]
    initializers = tuple(
        Tasklet(scalar.current, scalar.initial, scalar.loc)
        for scalar in new_scalars
        if scalar.current
    )
    result = replace(
        region,
        body=initializers + rewrite_memlets(region.body, replace_memlet),
        prologue=(*region.prologue, *map(_build_prologue_load, new_scalars)),
        promoted_scalars=(*region.promoted_scalars, *new_scalars),
        inputs=region.inputs.union(scalar.initial for scalar in new_scalars),
        live_out=region.live_out.union(scalar.current for scalar in new_scalars if scalar.current),
    )
    for scalar in new_scalars:
        if not scalar.current and (value := region.facts.expected_values.get(scalar.memlet)):
            reason = format_expected_value(scalar.initial, value)
            result = result.add_guard(
                build.compare("eq", scalar.initial, value), reason, scalar.loc
            )
    return result


def _build_prologue_load(scalar: PromotedScalar) -> Node:
    """Return the prologue's load of `scalar`.

    The original code may never execute this load, so unless `scalar` is dereferenceable, the run
    time first checks that it cannot fault.
    """
    load = Tasklet(scalar.initial, scalar.memlet, scalar.loc)
    byte_range = (
        build.address(scalar.memlet.base, scalar.memlet.path),
        Const(scalar.memlet.type.size),
    )
    if scalar.is_dereferenceable:
        return Block(
            "", (load, Call("sdfg_note_readable", byte_range, None, scalar.loc)), scalar.loc
        )
    is_readable = create_variable("readable", Type.BOOL)
    probe = Call("sdfg_readable", byte_range, is_readable, scalar.loc)
    guard = Guard(is_readable, f"{format_access(scalar.memlet)} is readable", scalar.loc)
    return Block("", (probe, guard, load), scalar.loc)


def _get_address_key(memlet: Memlet) -> Hashable:
    return memlet.base, memlet.indices, memlet.offset, memlet.type


def _is_invariant(memlet: Memlet, region: Region) -> bool:
    subexprs = [
        subexpr for operand in get_operands(memlet) for subexpr in walk_subexpressions(operand)
    ]
    is_data_dependent = any(
        isinstance(subexpr, Memlet) or subexpr.type.is_floating for subexpr in subexprs
    )
    return not is_data_dependent and variables(memlet) <= region.inputs


def _collect_must_execute_loads(body: Body) -> set[Memlet]:
    """Return the loads that `body` executes before its first branch."""
    must_execute: set[Memlet] = set()
    worklist: list[Node] = list(body)
    while worklist:
        node = worklist.pop(0)
        for expr in get_inputs(node):
            while isinstance(expr, Op) and expr.name in SHORT_CIRCUIT:
                expr = expr.args[0]
            if not any(
                isinstance(subexpr, Op) and subexpr.name in SHORT_CIRCUIT
                for subexpr in walk_subexpressions(expr)
            ):
                must_execute.update(collect_loads(expr))
        if isinstance(node, Block | Allocate):
            worklist = list(node.body)
        elif isinstance(node, Assume) and node.low == node.high == 0:
            continue  # The original executes its loads even if the sizes differ.
        elif not isinstance(node, Tasklet):
            break
    return must_execute
