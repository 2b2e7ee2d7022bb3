"""Selects the statements that keep their synchronization hook, and the loops that may become data
scopes.

A front end emits a synchronization hook before every statement in a loop. Each hook costs a
run-time test, so they are kept only in loops that contain both offloadable work and code that may
have to run on the host.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from sdfg.ir.call_summaries import CallSummaries
from sdfg.ir.expressions import Var
from sdfg.ir.nodes import Block, Body, Call, Exit, Hook, HookRole, Node, Opaque, While
from sdfg.ir.sync_hooks import MAX_SYNC_HOOKS, is_sync_hook, pair_with_hooks, remove_sync_hooks
from sdfg.ir.walk import (
    collect_exit_labels,
    find_nodes,
    get_bodies,
    get_direct_memlets,
    get_direct_reads,
    has_loop,
    map_bodies,
    sort_vars,
    walk,
)
from sdfg.lifting.work_estimate import is_below_work_threshold

_LOCAL_JUMPS = ("break", "continue", "cycle", "exit")


@dataclass(frozen=True)
class SyncHookSelector:
    """Selects the synchronization hooks of one function. The callables' integer arguments are hook
    numbers.
    """

    calls: CallSummaries
    has_region_hook: Callable[[Hook, Node], bool]  # Whether a region could replace the statement.
    is_declared_outside: Callable[[Var, int], bool]
    can_pass_slots: Callable[[int, tuple[Var, ...]], bool]

    def select_hooks(self, body: Body) -> Body:
        """Return `body`, which is outside any data scope, with synchronization hooks only in the
        loops that may become data scopes.
        """
        nodes: list[Node] = []
        for hook, node in pair_with_hooks(body):
            if hook and is_sync_hook(hook):
                assert isinstance(node, Block)
                nodes += self.select_hooks(node.body)
            elif hook and self._is_data_scope(node):
                scope_nodes = self._assign_hook_role(hook, node, is_nested=False)
                is_within_limit = sum(map(is_sync_hook, walk(scope_nodes))) <= MAX_SYNC_HOOKS
                nodes += (
                    scope_nodes
                    if is_within_limit and scope_nodes
                    else (hook, map_bodies(node, self.select_hooks))
                )
            else:
                nodes += (*filter(None, [hook]), map_bodies(node, self.select_hooks))
        return tuple(nodes)

    def _is_data_scope(self, statement: Node) -> bool:
        loop = next(find_nodes((statement,), While), None)
        return bool(
            loop and self._may_need_host(statement) and self._has_offloadable_work(loop.body)
        )

    def _may_need_host(self, statement: Node) -> bool:
        statements = remove_sync_hooks((statement,))
        summary = self.calls.summarize_region(statements)
        reachable_nodes = (
            *statements,
            *(node for name in summary.functions for node in self.calls.functions[name].body),
        )
        return bool(summary.blocker) or not all(
            map(self.calls.find_definition, find_nodes(reachable_nodes, Call))
        )

    def _has_offloadable_work(self, body: Body) -> bool:
        for hook, node in pair_with_hooks(body):
            if hook and not is_sync_hook(hook) and self.has_region_hook(hook, node):
                return True
            if isinstance(node, Call) and not node.result:
                callee = self.calls.find_definition(node)
                if callee is None or not is_below_work_threshold(node, self.calls):
                    return True
            if any(map(self._has_offloadable_work, get_bodies(node))):
                return True
        return False

    def _select_in_scope(self, body: Body) -> Body:
        nodes: list[Node] = []
        for hook, node in pair_with_hooks(body):
            if hooked_nodes := hook and self._assign_hook_role(hook, node, is_nested=True):
                nodes += hooked_nodes
            elif is_sync_hook(hook):
                assert isinstance(node, Block)
                nodes += self._select_in_scope(node.body)
            else:
                nodes.append(map_bodies(node, self._select_in_scope))
        return tuple(nodes)

    def _assign_hook_role(self, hook: Hook, node: Node, is_nested: bool) -> Body:
        """Return `node` preceded by `hook` in the role that it needs in a data scope. Return an
        empty tuple if `node` needs no hook or cannot have one.
        """
        is_data_scope = not is_sync_hook(hook) and self._is_data_scope(node)
        hook = replace(hook, has_closing_hook=is_data_scope)
        has_inner_hooks = is_data_scope or (
            is_sync_hook(hook) and (self._has_offloadable_work((node,)) or has_loop((node,)))
        )
        is_call = isinstance(node, Block) and all(
            isinstance(child, Call) for child in node.body[-1:]
        )
        node = map_bodies(node, self._select_in_scope if has_inner_hooks else remove_sync_hooks)
        if not is_sync_hook(hook) and self.has_region_hook(hook, node):
            return hook, node
        if is_sync_hook(hook) and is_call and self.has_region_hook(hook, node):
            return replace(hook, role=HookRole.DEVICE), node
        if (
            is_nested
            and not is_data_scope
            and not _needs_synchronization((node,), collect_exit_labels((node,)))
        ):
            return ()
        # A data scope also pins to the host the scalars that its inner statements read.
        nodes = walk((node,)) if is_data_scope else _collect_unhooked_nodes((node,))
        read_vars = frozenset[Var]().union(
            *(get_direct_reads(child) for child in nodes if not isinstance(child, Opaque))
        )
        outer_vars = (
            var
            for var in sort_vars(read_vars)
            if var in self.calls.globals or self.is_declared_outside(var, hook.number)
        )
        slots = tuple(var for var in outer_vars if self.can_pass_slots(hook.number, (var,)))
        if not self.can_pass_slots(hook.number, ()):
            return ()
        role = HookRole.SYNC if is_sync_hook(hook) else HookRole.BLOCK_SYNC
        return replace(hook, role=role, span=0, slots=slots), node


def _collect_unhooked_nodes(body: Body) -> list[Node]:
    direct_nodes = [node for hook, node in pair_with_hooks(body) if not hook]
    return [
        *direct_nodes,
        *(
            descendant
            for node in direct_nodes
            for child_body in get_bodies(node)
            for descendant in _collect_unhooked_nodes(child_body)
        ),
    ]


def _needs_synchronization(body: Body, exit_labels: frozenset[str]) -> bool:
    """Return whether the unhooked nodes of `body` access memory, or may leave the data scope
    through one of `exit_labels`.
    """
    return any(
        get_direct_memlets(node)
        or isinstance(node, Call)
        or (isinstance(node, Opaque) and not node.has_no_array_effects)
        or (
            isinstance(node, Exit)
            and node.label in exit_labels
            and not node.label.startswith(_LOCAL_JUMPS)
        )
        for node in _collect_unhooked_nodes(body)
    )
