"""Outlining of the memory accesses outside a grid into single-thread kernels.

The host keeps only control flow, scalar arithmetic and kernel launches.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import groupby

from sdfg.ir import build
from sdfg.ir.expressions import Const, collect_loads, has_load, replace_subexpressions
from sdfg.ir.nodes import (
    Allocate,
    Block,
    Body,
    Branch,
    Call,
    Exit,
    Guard,
    Loop,
    Node,
    Schedule,
    Tasklet,
    While,
)
from sdfg.ir.walk import (
    collect_exit_labels,
    find_nodes,
    get_direct_memlets,
    get_inputs,
    map_bodies,
    map_expressions,
    memlets,
    rewrite,
    walk,
)
from sdfg.passes.core.region import Refusal, Region, create_variable
from sdfg.passes.core.source_names import format_access
from sdfg.passes.offload.legality import check_expression, has_pointer_value

_SERIAL_INDEX_NAME = "one thread"  # Not a valid identifier in any source language.


def outline_serial_kernels(body: Body, region: Region) -> Body:
    """Move every memory access in `body` that is outside a kernel into a single-thread kernel."""

    def outline_body(nodes: Body) -> Body:
        result: list[Node] = []
        for has_kernel, group in groupby(nodes, lambda node: remove_kernels((node,)) != (node,)):
            statements = list(group)
            if not has_kernel:
                result += _outline_statements(statements, outline_body)
                continue
            for node in statements:
                result += (
                    (node,)
                    if is_kernel(node)
                    else outline_loads(node, lambda host_node: map_bodies(host_node, outline_body))
                )
        return tuple(result)

    result = outline_body(body)
    check_kernel(tuple(filter(is_kernel, walk(result))), region)
    return result


def check_kernel(body: Body, region: Region) -> None:
    for node in walk(body):
        for expr in (node.value, node.target) if isinstance(node, Tasklet) else get_inputs(node):
            check_expression(expr, region, node.loc)


def is_kernel(node: Node) -> bool:
    return isinstance(node, Loop) and node.schedule is Schedule.GRID


def _outline_statements(nodes: list[Node], outline_body: Callable[[Body], Body]) -> Body:
    """Outline the memory accesses in `nodes`. Leading and trailing statements without accesses stay
    on the host.
    """
    result: list[Node] = []
    for needs_host, group in groupby(nodes, _needs_host):
        statements = tuple(group)
        access_positions = [
            position for position, node in enumerate(statements) if any(memlets((node,)))
        ]
        if needs_host:
            result += (
                new_node
                for node in statements
                for new_node in outline_loads(
                    node, lambda host_node: map_bodies(host_node, outline_body)
                )
            )
        elif access_positions:
            first, last = access_positions[0], access_positions[-1] + 1
            result += (
                *statements[:first],
                *_outline_with_exits(statements[first:last]),
                *statements[last:],
            )
        else:
            result += statements
    return tuple(result)


def _needs_host(node: Node) -> bool:
    """Return whether `node` calls the runtime library or computes with pointers."""
    return any(
        isinstance(descendant, Call | Guard)
        or any(map(has_pointer_value, get_inputs(descendant)[:1]))
        for descendant in walk((node,))
    )


def _outline_with_exits(body: Body) -> Body:
    """Outline `body` into a single-thread kernel that reports to the host which exit to take."""
    labels, loc = sorted(collect_exit_labels(body)), body[0].loc
    if not labels:
        return (build_serial_kernel(body),)
    exit_code, end_label = create_variable("jump"), create_variable("end").name

    def record_exit(node: Node) -> Body:
        if isinstance(node, Exit) and node.label in labels:
            return Tasklet(exit_code, Const(labels.index(node.label)), node.loc), Exit(
                end_label, node.loc
            )
        return (node,)

    kernel = build_serial_kernel(
        (Tasklet(exit_code, Const(-1), loc), Block(end_label, rewrite(body, record_exit), loc))
    )
    tests = (
        build.compare("eq", exit_code, Const(label_number)) for label_number in range(len(labels))
    )
    return (
        kernel,
        *(
            Branch(test, (Exit(label, loc),), (), loc)
            for test, label in zip(tests, labels, strict=True)
        ),
    )


def outline_loads(node: Node, descend: Callable[[Node], Node]) -> Body:
    """Keep `node` on the host, with its loads moved into a preceding kernel, and apply `descend` to
    it.
    """
    if not get_direct_memlets(node):
        return (descend(node),)
    if isinstance(node, While):
        end_label = create_variable("done").name
        exit_branch = Branch(
            build.negate(node.condition), (Exit(end_label, node.loc),), (), node.loc
        )
        infinite_loop = replace(node, condition=build.TRUE, body=(exit_branch, *node.body))
        return (Block(end_label, (descend(infinite_loop),), node.loc),)
    values = {
        expr: create_variable("loaded", expr.type)
        for expr in get_inputs(node)
        if has_load(expr) and not has_pointer_value(expr)
    }
    values |= {
        load: create_variable("loaded", load.type)
        for expr in get_inputs(node)
        if expr not in values
        for load in collect_loads(expr)
    }
    if not isinstance(node, Tasklet | Branch | Loop | Allocate | Call) or any(
        is_store for _, is_store in get_direct_memlets(node)
    ):
        memlet, _ = get_direct_memlets(node)[-1]
        raise Refusal(
            f"{format_access(memlet)} is on the device, but its statement must run on the host",
            node.loc,
        )
    load_kernel = build_serial_kernel(
        tuple(Tasklet(var, value, node.loc) for value, var in values.items())
    )
    return load_kernel, descend(
        map_expressions(node, lambda expr: replace_subexpressions(expr, values))
    )


def build_serial_kernel(body: Body) -> Loop:
    return Loop(
        create_variable(_SERIAL_INDEX_NAME), build.ZERO, build.ONE, body, body[0].loc, Schedule.GRID
    )


def is_serial(kernel: Loop) -> bool:
    return kernel.index.shown == _SERIAL_INDEX_NAME


def remove_kernels(body: Body) -> Body:
    return rewrite(body, lambda node: () if is_kernel(node) else (node,))


def get_grid_levels(kernel: Loop) -> list[Loop]:
    return [loop for loop in find_nodes((kernel,), Loop) if is_kernel(loop)]
