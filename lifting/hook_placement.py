"""Hook placement: selects the statements that keep their hook, and computes each hook's frame
slots.

A front end emits a `Hook` before every loop, and before every call that passes an array. Hooks that
can never be used are removed here, since even a disabled hook costs a load and prevents the host
compiler from unrolling the enclosing loop.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

from sdfg.ir.call_summaries import CallSummaries, get_spanned_statements
from sdfg.ir.expressions import Var
from sdfg.ir.nodes import SDFG, Body, Hook, HookRole, Node, Opaque, Unit, While
from sdfg.ir.sync_hooks import is_sync_hook, remove_sync_hooks, remove_unit_sync_hooks
from sdfg.ir.walk import collect_assigned, collect_used, has_loop, map_bodies, sort_vars
from sdfg.lifting.sync_hook_placement import SyncHookSelector
from sdfg.lifting.work_estimate import is_below_work_threshold

MAX_SPAN = 8  # Frames grow with the span, and longer statement sequences rarely fuse.
MAX_LOOP_DEPTH = 16  # With hooks, much deeper nests take gcc and isl minutes to compile.
_LOOP_DEPTH_REASON = f"loops are nested more than {MAX_LOOP_DEPTH} deep"


@dataclass(frozen=True)
class ScopeQueries:
    """Queries about source scopes that only a front end can answer. The integer arguments are hook
    numbers.
    """

    is_declared_outside: Callable[[SDFG, Var, int], bool]  # Relative to the hooked statement.
    are_adjacent: Callable[[int, int], bool]  # No source text separates the two statements.
    # Why the hook cannot pass these slots.
    get_refusal_reason: Callable[[int, tuple[Var, ...]], str] = lambda *_: ""
    is_visible: Callable[[Var, int], bool] = lambda *_: True


def select_hooks(
    unit: Unit, queries: ScopeQueries, hook_small_loops: bool, is_excluded: Callable[..., bool]
) -> Unit:
    """Return `unit` with only its usable hooks, each with its span and frame slots. `is_excluded`
    receives a function's name, the file that defines it and the unit's source file.
    """
    excluded_functions = {
        function.name
        for function in unit.functions
        if is_excluded(function.shown, function.loc.file, unit.source)
    }
    calls = CallSummaries(remove_unit_sync_hooks(unit), frozenset(excluded_functions))
    bound_globals = {binding.var for binding in unit.global_bindings}

    def compute_slots(function: SDFG, hook: Hook, statements: Body) -> tuple[Var, ...]:
        statements = remove_sync_hooks(statements)
        hot_paths = calls.prune_cold_branches(statements)
        referenced_vars = collect_used(hot_paths) | collect_assigned(hot_paths)
        outer_vars = [
            var
            for var in referenced_vars
            if queries.is_declared_outside(function, var, hook.number)
        ]
        slot_vars = sort_vars({*outer_vars, *calls.summarize(statements).referenced})
        return tuple(
            var
            for var in slot_vars
            if var not in bound_globals or queries.is_visible(var, hook.number)
        )

    def may_be_profitable(function: SDFG, statement: Node) -> bool:
        (statement,) = remove_sync_hooks((statement,))
        if function.name in excluded_functions or calls.summarize_region((statement,)).blocker:
            return False
        return hook_small_loops or not is_below_work_threshold(statement, calls)

    def select_sync_hooks(function: SDFG) -> Body:
        def has_region_hook(hook: Hook, statement: Node) -> bool:
            return may_be_profitable(function, statement) and can_pass_slots(
                hook.number, compute_slots(function, hook, (statement,))
            )

        def can_pass_slots(number: int, slots: tuple[Var, ...]) -> bool:
            return not queries.get_refusal_reason(number, slots)

        selector = SyncHookSelector(
            calls, has_region_hook, partial(queries.is_declared_outside, function), can_pass_slots
        )
        return (
            remove_sync_hooks(function.body)
            if function.name in excluded_functions
            else selector.select_hooks(function.body)
        )

    def filter_hook(function: SDFG, hook: Hook, statement: Node) -> Body:
        if hook.role is HookRole.DEVICE:
            return replace(hook, slots=compute_slots(function, hook, (statement,))), statement
        if is_sync_hook(hook):
            return hook, statement
        if not may_be_profitable(function, statement):
            return (statement,)
        slots = compute_slots(function, hook, (statement,))
        if reason := queries.get_refusal_reason(hook.number, slots):
            opaque = Opaque(reason, (), (), hook.loc)
            return (map_bodies(statement, lambda body: (opaque, *body)),)
        return hook, statement

    def select_in_body(function: SDFG, body: Body, depth: int = 0) -> Body:
        nodes: list[Node] = []
        if depth > MAX_LOOP_DEPTH:
            nodes.append(Opaque(_LOOP_DEPTH_REASON, (), (), body[0].loc if body else function.loc))
        for previous, node in zip((None, *body), body, strict=False):
            if not isinstance(node, Hook):
                select_in_child = partial(
                    select_in_body, function, depth=depth + isinstance(node, While)
                )
                node = map_bodies(node, select_in_child)
                nodes += (
                    filter_hook(function, previous, node) if isinstance(previous, Hook) else [node]
                )
        nodes = nodes if depth else _remove_isolated_call_hooks(nodes, queries)
        for index in reversed(range(len(nodes))):
            hook, next_node = nodes[index], nodes[index + 2] if index + 2 < len(nodes) else None
            if not isinstance(hook, Hook) or is_sync_hook(hook):
                continue
            if (
                isinstance(next_node, Hook)
                and not is_sync_hook(next_node)
                and queries.are_adjacent(hook.number, next_node.number)
            ):
                hook = replace(hook, span=min(next_node.span + 1, MAX_SPAN))
            statements = get_spanned_statements(
                (hook, *nodes[index + 1 : index + 2 * hook.span]), 0
            )
            nodes[index] = replace(hook, slots=compute_slots(function, hook, statements))
        return tuple(nodes)

    functions = (
        replace(sdfg, body=select_in_body(sdfg, select_sync_hooks(sdfg))) for sdfg in unit.functions
    )
    return replace(unit, functions=tuple(functions))


def collect_hook_results(statements: Body, calls: CallSummaries) -> frozenset[Var]:
    """Return the variables that a hook for `statements` must copy back from its frame."""
    return (
        collect_assigned(calls.prune_cold_branches(statements))
        | calls.summarize(statements).assigned
    )


def _remove_isolated_call_hooks(nodes: list[Node], queries: ScopeQueries) -> list[Node]:
    """Return `nodes` without the hooks of calls that have no adjacent hooked statement. The callee
    has hooks of its own, so a call outside loops profits only from fusion with adjacent statements.
    """
    hooks = [
        (index, node)
        for index, node in enumerate(nodes)
        if isinstance(node, Hook) and not is_sync_hook(node)
    ]
    adjacent_hooks = {
        hook
        for (index, first), (second_index, second) in pairwise(hooks)
        if second_index == index + 2 and queries.are_adjacent(first.number, second.number)
        for hook in (first, second)
    }
    isolated_hooks = {
        hook
        for index, hook in hooks
        if hook not in adjacent_hooks and not has_loop((nodes[index + 1],))
    }
    return [node for node in nodes if node not in isolated_hooks]
