"""Synchronization hooks, which let the arrays of a time loop stay on a device.

Each precedes a `Block` that holds one statement. Code for the CPU is planned without them.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from sdfg.ir.expressions import Expr, Var, has_load
from sdfg.ir.nodes import Block, Body, Hook, HookRole, Node, Opaque, Tasklet, Unit
from sdfg.ir.types import Type
from sdfg.ir.walk import get_bodies, map_bodies

MAX_SYNC_HOOKS = 64  # Per loop.


def is_sync_hook(node: Node | None) -> bool:
    return isinstance(node, Hook) and node.role is not HookRole.REGION


def pair_with_hooks(body: Body) -> Iterator[tuple[Hook | None, Node]]:
    """Yield each statement of `body`, paired with the hook that precedes it or None."""
    for previous, node in zip((None, *body), body, strict=False):
        if not isinstance(node, Hook):
            yield previous if isinstance(previous, Hook) else None, node


def walk_hooked_statements(body: Body) -> Iterator[tuple[Hook, Node]]:
    """Yield each hook at any depth of `body` with its statement, outermost first."""
    for hook, node in pair_with_hooks(body):
        if hook:
            yield hook, node
        for inner in get_bodies(node):
            yield from walk_hooked_statements(inner)


def remove_sync_hooks(body: Body) -> Body:
    nodes: list[Node] = []
    for previous, node in zip((None, *body), body, strict=False):
        if is_sync_hook(previous):
            assert isinstance(previous, Hook) and isinstance(node, Block)
            inner_body = remove_sync_hooks(node.body)
            nodes += (
                [replace(node, body=inner_body)]
                if previous.role is HookRole.BLOCK_SYNC
                else inner_body
            )
        elif not is_sync_hook(node):
            nodes.append(map_bodies(node, remove_sync_hooks))
    return tuple(nodes)


def remove_unit_sync_hooks(unit: Unit) -> Unit:
    functions = (
        replace(function, body=remove_sync_hooks(function.body)) for function in unit.functions
    )
    return replace(unit, functions=tuple(functions))


@dataclass(frozen=True)
class MemoryRange:
    """A range of memory that an output statement reads."""

    address: Expr
    size: Expr


def refine_opaque_effects(
    opaque: Opaque, uses: Sequence[Expr | MemoryRange], create_var: Callable[[str, Type], Var]
) -> Body:
    """Return `opaque`, marked as storing to no array and loading only `uses`, preceded by the
    tasklets that evaluate `uses`.
    """
    loaded = [x for x in uses if not isinstance(x, MemoryRange) and has_load(x)]
    ranges = [part for x in uses if isinstance(x, MemoryRange) for part in (x.address, x.size)]
    copies = [Tasklet(create_var("tmp", x.type), x, opaque.loc) for x in (*loaded, *ranges)]
    range_vars = (x.target for x in copies[len(loaded) :] if isinstance(x.target, Var))
    reads, section_count = (*opaque.reads, *range_vars), len(ranges) // 2
    return (
        *copies,
        replace(
            opaque, reads=reads, has_no_array_effects=not section_count, section_count=section_count
        ),
    )
