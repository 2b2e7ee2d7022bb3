"""Interprocedural summaries: the effects of a body, including those of its callees.

At compile time, a call by symbol is assumed to be resolvable. The link stage merges all files into
one unit, in which the calls that it cannot resolve are opaque nodes.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from sdfg.ir import build
from sdfg.ir.abi import get_linker_symbol
from sdfg.ir.expressions import Var
from sdfg.ir.nodes import (
    RETURN,
    SDFG,
    Assume,
    Block,
    Body,
    Branch,
    Call,
    Exit,
    Hook,
    Linkage,
    Location,
    Node,
    Opaque,
    Unit,
    get_display_name,
)
from sdfg.ir.walk import (
    collect_assigned,
    collect_exit_labels,
    collect_used,
    count_nodes,
    find_nodes,
    get_bodies,
    has_loop,
    map_bodies,
    rewrite,
    walk,
)

MAX_CALL_DEPTH = 12


@dataclass(frozen=True)
class Blocker:
    """A construct that prevents code from becoming a region. The reason completes "not optimized,
    because".
    """

    reason: str
    loc: Location
    chain: tuple[Call, ...] = ()  # The calls that lead there, outermost first.
    may_be_cold: bool = True


@dataclass(frozen=True)
class Summary:
    """The globals that code accesses, and what prevents it from being generated."""

    referenced: frozenset[Var] = frozenset()
    assigned: frozenset[Var] = frozenset()
    blocker: Blocker | None = None
    call_depth: int = 0
    functions: frozenset[str] = frozenset()  # Its transitive callees.
    inlined_nodes: int = 0  # The nodes that inlining those would add.


def is_pruned_branch(node: Node) -> bool:
    """Return whether `node` stands for a cold branch that `CallSummaries.prune_cold_branches` has
    removed.
    """
    return isinstance(node, Assume) and node.value == build.ONE and node.high == 0


class CallSummaries:
    """The summaries of one unit's functions, computed on demand."""

    def __init__(self, unit: Unit, excluded: frozenset[str] = frozenset()) -> None:
        self._excluded = excluded
        self.functions = {sdfg.name: sdfg for sdfg in unit.functions}
        self.globals = frozenset(unit.globals)
        self._summaries: dict[str, Summary | None] = {}  # None while it is being computed.
        self._pruned_nodes: dict[Node, Node] = {}

    def find_definition(self, call: Call) -> SDFG | None:
        """Return the callee of `call`, or None if only the link stage can resolve it."""
        sdfg = self.functions.get(call.function)
        return None if sdfg is None or sdfg.linkage is Linkage.WEAK else sdfg

    def summarize_region(self, body: Body) -> Summary:
        """Summarize `body` as a region, for which a jump out of it is a blocker too."""
        summary, body = self.summarize(body), self.prune_cold_branches(body)
        escaping_exit = next(
            (node for node in find_nodes(body, Exit) if node.label in collect_exit_labels(body)),
            None,
        )
        if summary.blocker or escaping_exit is None:
            return summary
        description = "a return" if escaping_exit.label == RETURN else "a jump"
        return Summary(blocker=Blocker(f"{description} leaves it", escaping_exit.loc))

    def summarize(self, body: Body) -> Summary:
        """Return the summary of the hot path through `body`."""
        return self._compute_summary(self.prune_cold_branches(body))

    def count_inlined_nodes(self, body: Body) -> int:
        """Return the node count of the hot path through `body`, with all calls inlined."""
        return count_nodes(self.prune_cold_branches(body)) + self.summarize(body).inlined_nodes

    def prune_cold_branches(self, body: Body) -> Body:
        """Return `body` without the branches that end in a blocker, such as an error exit. Each is
        replaced by an assumption that it is unreachable, which a guard must then check.
        """
        nodes = [self._prune_node(node) for node in body]
        for index, (block, following) in enumerate(pairwise(nodes)):
            # As in `if (n < 0) goto fail; ...; return; fail: report();`.
            last = block.body[-1] if isinstance(block, Block) and block.body else None
            is_skipped = (
                isinstance(block, Block) and isinstance(last, Exit) and last.label != block.label
            )
            if (
                is_skipped
                and isinstance(block, Block)
                and (assumption := self._assume_unreachable((following,)))
            ):
                return (*nodes[:index], *_replace_block_exits(block, assumption))
        return tuple(nodes)

    def _prune_node(self, node: Node) -> Node:
        if not get_bodies(node):
            return node
        if node not in self._pruned_nodes:
            pruned = map_bodies(node, self.prune_cold_branches)
            if isinstance(pruned, Branch):
                then = self._assume_unreachable(pruned.then)
                otherwise = self._assume_unreachable(pruned.otherwise)
                if bool(then) != bool(otherwise):
                    pruned = replace(
                        pruned, then=then or pruned.then, otherwise=otherwise or pruned.otherwise
                    )
            self._pruned_nodes[node] = pruned
        return self._pruned_nodes[node]

    def _assume_unreachable(self, arm: Body) -> Body:
        """Return the assumption that replaces `arm` if it is a cold branch, or else an
        empty body."""
        blocker = self._compute_summary(arm).blocker
        if not (blocker and blocker.may_be_cold) or has_loop(arm):
            return ()
        return (Assume(build.ONE, 0, 0, blocker.loc, blocker.reason),)

    def _compute_summary(self, body: Body) -> Summary:
        written = collect_assigned(body) & self.globals
        referenced, depth = written | (collect_used(body) & self.globals), 0
        functions, inlined_nodes = set[str](), 0
        for node in walk(body):
            if isinstance(node, Opaque):
                return Summary(referenced, written, Blocker(node.reason, node.loc))
            if isinstance(node, Call):
                callee = self._summarize_call(node)
                if callee.blocker:
                    return callee
                referenced, written = referenced | callee.referenced, written | callee.assigned
                depth = max(depth, callee.call_depth + 1)
                functions = functions | callee.functions
                inlined_nodes = inlined_nodes + callee.inlined_nodes
        return Summary(referenced, written, None, depth, frozenset(functions), inlined_nodes)

    def _summarize_call(self, call: Call) -> Summary:
        def create_blocked_summary(cause: str, may_be_cold: bool = True) -> Summary:
            reason = f"it calls {get_display_name(call.function)}, which {cause}"
            return Summary(blocker=Blocker(reason, call.loc, (), may_be_cold))

        if (sdfg := self.find_definition(call)) is None:
            is_unresolved = get_linker_symbol(call.function) or call.function in self.functions
            return Summary() if is_unresolved else create_blocked_summary("is not lifted")
        if sdfg.name in self._excluded:
            return create_blocked_summary("--sdfg-exclude leaves alone")
        if not (call.argument_specs or matches_signature(call, sdfg)):
            return create_blocked_summary("does not match this call")
        if sdfg.name not in self._summaries:
            self._summaries[sdfg.name] = None
            self._summaries[sdfg.name] = self.summarize(sdfg.body)
        summary = self._summaries[sdfg.name]
        if summary is None:
            return create_blocked_summary("is recursive", may_be_cold=False)
        if blocker := summary.blocker:
            chain = (call, *blocker.chain)[:MAX_CALL_DEPTH]
            return Summary(blocker=replace(blocker, chain=chain))
        if summary.call_depth >= MAX_CALL_DEPTH:
            return create_blocked_summary(
                f"nests calls more than {MAX_CALL_DEPTH} deep", may_be_cold=False
            )
        body = self.prune_cold_branches(sdfg.body)
        if statics := (collect_used(body) | collect_assigned(body)).intersection(sdfg.statics):
            return create_blocked_summary(
                f"has the static or saved variable {min(var.shown for var in statics)}"
            )
        return replace(
            summary,
            referenced=summary.referenced.difference(sdfg.host_associated),
            assigned=summary.assigned.difference(sdfg.host_associated),
            functions=summary.functions | {sdfg.name},
            inlined_nodes=summary.inlined_nodes + count_nodes(body),
        )


def matches_signature(call: Call, sdfg: SDFG) -> bool:
    if sdfg.body and isinstance(sdfg.body[0], Opaque):
        return True  # The opaque node gives the more specific reason.
    kinds = [
        [(value.type.is_integer, value.type.is_floating) for value in values]
        for values in (call.args, sdfg.params)
    ]
    has_matching_result = not call.result or (sdfg.result and sdfg.result.type is call.result.type)
    return kinds[0] == kinds[1] and bool(has_matching_result)


def _replace_block_exits(block: Block, replacement: Body) -> Body:
    def replace_exit(node: Node) -> Body:
        return replacement if isinstance(node, Exit) and node.label == block.label else (node,)

    return rewrite(block.body, replace_exit)


def walk_hook_spans(body: Body) -> Iterator[tuple[Hook, Body]]:
    """Yield each hook in `body`, outermost first, with the statements that it may replace."""
    for index, node in enumerate(body):
        if isinstance(node, Hook) and node.span:
            yield node, get_spanned_statements(body, index)
        for inner in get_bodies(node):
            yield from walk_hook_spans(inner)


def get_spanned_statements(body: Body, index: int) -> Body:
    """Return the statements that the hook at `body[index]` spans. Each follows a hook of
    its own."""
    hook = body[index]
    assert isinstance(hook, Hook)
    return body[index + 1 : index + 2 * hook.span : 2]
