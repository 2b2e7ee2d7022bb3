"""Synchronization that host statements need for the arrays that a data scope keeps on a device."""

from itertools import batched

from sdfg.ir import build
from sdfg.ir.call_summaries import CallSummaries
from sdfg.ir.expressions import Const, Expr, Memlet, Var, get_operands, has_load, variables
from sdfg.ir.nodes import (
    Allocate,
    Block,
    Body,
    Branch,
    Call,
    Exit,
    Hook,
    Location,
    Node,
    Opaque,
    Tasklet,
)
from sdfg.ir.sync_hooks import pair_with_hooks
from sdfg.ir.walk import (
    collect_assigned,
    collect_exit_labels,
    collect_used,
    find_nodes,
    get_bodies,
    get_direct_memlets,
    get_inputs,
    walk,
)
from sdfg.passes.analysis.accesses import collect_guarded_memlets
from sdfg.passes.core.source_names import format_access

RELEASE, SYNC_ALL = "sdfg_device_release", "sdfg_device_sync_all"
SYNC_TO_HOST, KEEP_ON_HOST = "sdfg_device_sync_to_host", "sdfg_device_keep_on_host"
SYNC_FOR_READ, SYNC_VIEWS = "sdfg_device_sync_for_read", "sdfg_device_sync_views"


def build_sync_call(address: Expr, size: int, is_store: bool, loc: Location) -> Call:
    """Return the call that makes the `size` bytes at `address` valid on the host."""
    return Call(SYNC_TO_HOST, (address, Const(size), Const(int(is_store))), None, loc)


def build_sync_calls(node: Node) -> Body:
    """Return the synchronization calls for the accesses of `node`.

    Nested loads come first, because the addresses of the other accesses depend on them.
    """

    def list_loads_postorder(expr: Expr) -> list[Memlet]:
        nested_loads = [
            load for operand in get_operands(expr) for load in list_loads_postorder(operand)
        ]
        return [*nested_loads, expr] if isinstance(expr, Memlet) else nested_loads

    accesses = [(load, False) for expr in get_inputs(node) for load in list_loads_postorder(expr)]
    for store in (memlet for memlet, is_store in get_direct_memlets(node) if is_store):
        is_address = any(
            store in list_loads_postorder(memlet)[:-1] for memlet, _ in (*accesses, (store, True))
        )
        accesses = [
            *(access for access in accesses if is_address or access[0] != store),
            (store, True),
        ]
    return tuple(
        build_sync_call(
            build.address(memlet.base, memlet.path), memlet.type.size, is_store, node.loc
        )
        for memlet, is_store in dict.fromkeys(accesses)
    )


class HostAccessAnalysis:
    """Analysis of the host's accesses in one data scope.

    A node is *uncovered* in a statement if no hook inside that statement covers it.
    """

    def __init__(self, calls: CallSummaries, scope: Node, objects: frozenset[Var]) -> None:
        """Analyze `scope`. `objects` are the addresses of named objects, which are constant."""
        self._calls, self._exit_labels = calls, collect_exit_labels((scope,))
        callee_bodies = collect_callee_bodies((scope,), calls)
        self.callee_globals = calls.globals & frozenset[Var]().union(
            *(collect_used(callee) | collect_assigned(callee) for callee in callee_bodies)
        )
        self._assigned_vars = collect_assigned((scope,)).union(
            *(collect_assigned(callee) for callee in callee_bodies)
        )
        if any(
            not opaque.has_no_array_effects
            for body in ((scope,), *callee_bodies)
            for opaque in find_nodes(body, Opaque)
        ):
            self._assigned_vars |= calls.globals - objects

    def find_uncovered_nodes(
        self, body: Body, local_arrays: frozenset[Var] = frozenset()
    ) -> list[Node]:
        """Return the uncovered nodes in `body` that may access an array or exit the scope.

        Accesses to `local_arrays`, which never reach the device, are ignored.
        """
        uncovered_nodes = []
        for hook, node in pair_with_hooks(body):
            if hook:
                continue
            is_local = isinstance(node, Allocate) and not any(find_nodes(node.body, Hook))
            inner_arrays = (
                local_arrays | {node.pointer}
                if isinstance(node, Allocate) and is_local
                else local_arrays
            )
            if self._needs_sync(node, local_arrays) or (
                isinstance(node, Allocate) and not is_local
            ):
                uncovered_nodes.append(node)
            uncovered_nodes += (
                inner_node
                for child_body in get_bodies(node)
                for inner_node in self.find_uncovered_nodes(child_body, inner_arrays)
            )
        return uncovered_nodes

    def _needs_sync(self, node: Node, local_arrays: frozenset[Var]) -> bool:
        match node:
            case Opaque():
                return not node.has_no_array_effects
            case Exit():
                return node.label in self._exit_labels
            case Call() if any(
                map(_may_access_arrays, collect_callee_bodies((node,), self._calls))
            ):
                return True
        return any(memlet.base not in local_arrays for memlet, _ in get_direct_memlets(node))

    def build_keep_on_host_calls(self, node: Node) -> Body | None:
        """Return the calls that keep the elements that `node` accesses on the host.

        Return None unless their addresses are known before the scope.
        """
        accesses = [memlet for memlet, _ in get_direct_memlets(node)]
        is_invariant = all(
            variables(memlet).isdisjoint(self._assigned_vars)
            and not any(map(has_load, get_operands(memlet)))
            for memlet in accesses
        )
        if not is_invariant or isinstance(node, Call | Opaque | Exit | Allocate):
            return None
        return tuple(build_keep_on_host_call(memlet, node.loc) for memlet in accesses)

    def build_sync_slice(self, statement: Node, host_resident_nodes: frozenset[Node]) -> Body:
        """Return the synchronization code to run before `statement`.

        The code is a program slice that repeats the statement's conditions and address arithmetic
        as far as possible, and downloads single elements. `host_resident_nodes` need no
        synchronization.
        """
        # Device copies that were kept would miss a store that executes after its synchronization
        # call.
        may_keep_copies = not any(
            is_store
            for node in self.find_uncovered_nodes((statement,))
            for _, is_store in get_direct_memlets(node)
        )
        return self._slice_body(
            (statement,), host_resident_nodes, may_keep_copies, is_state_current=True
        )[0]

    def _slice_body(
        self,
        body: Body,
        host_resident_nodes: frozenset[Node],
        may_keep_copies: bool,
        is_state_current: bool,
    ) -> tuple[Body, bool]:
        """Return the synchronization slice of `body`, and the value of `is_state_current` after it.

        `is_state_current` means that memory and scalars have the values that the statement will
        read.
        """
        result: list[Node] = []
        for hook, node in pair_with_hooks(body):
            uncovered_nodes = (
                []
                if hook
                else [
                    uncovered_node
                    for uncovered_node in self.find_uncovered_nodes((node,))
                    if uncovered_node not in host_resident_nodes
                ]
            )
            is_unconditional = all(
                condition == build.TRUE for *_, condition in collect_guarded_memlets(node)
            )
            if is_state_current and not hook and isinstance(node, Opaque) and node.section_count:
                ranges = batched(node.reads[-2 * node.section_count :], 2, strict=True)
                result += (
                    Call(SYNC_FOR_READ, address_range, None, node.loc) for address_range in ranges
                )
                is_state_current = not node.writes
            elif hook or not (
                is_state_current and is_unconditional and isinstance(node, Tasklet | Branch | Block)
            ):
                result += (
                    [self._build_full_sync(uncovered_nodes, may_keep_copies)]
                    if uncovered_nodes
                    else []
                )
                is_state_current &= isinstance(node, Opaque) and not node.writes
            elif isinstance(node, Tasklet):
                is_state_current = isinstance(node.target, Var)
                result += (*build_sync_calls(node), *([node] if is_state_current else []))
            elif isinstance(node, Block):
                block_slice, is_state_current = self._slice_body(
                    node.body, host_resident_nodes, may_keep_copies, is_state_current
                )
                result += block_slice
            elif isinstance(node, Branch):
                (then, is_then_current), (otherwise, is_else_current) = (
                    self._slice_body(arm, host_resident_nodes, may_keep_copies, is_state_current)
                    for arm in get_bodies(node)
                )
                result += (
                    *build_sync_calls(node),
                    Branch(node.condition, then, otherwise, node.loc),
                )
                is_state_current = is_then_current and is_else_current
        return tuple(result), is_state_current

    def _build_full_sync(self, uncovered_nodes: list[Node], may_keep_copies: bool) -> Call:
        """Return the call that downloads all arrays. The device keeps its copies if
        `uncovered_nodes` only read.
        """
        nodes = [
            *uncovered_nodes,
            *(
                node
                for body in collect_callee_bodies(
                    tuple(
                        uncovered_node
                        for uncovered_node in uncovered_nodes
                        if isinstance(uncovered_node, Call)
                    ),
                    self._calls,
                )
                for node in walk(body)
            ),
        ]
        is_read_only = not any(
            _has_unknown_accesses(node) or any(is_store for _, is_store in get_direct_memlets(node))
            for node in nodes
        )
        keeps_copies = may_keep_copies and not any(
            isinstance(node, Exit | Allocate) for node in uncovered_nodes
        )
        return Call(
            SYNC_ALL if is_read_only and keeps_copies else RELEASE, (), None, uncovered_nodes[0].loc
        )


def build_keep_on_host_call(memlet: Memlet, loc: Location) -> Call:
    return Call(
        KEEP_ON_HOST, (build.address(memlet.base, memlet.path), Const(memlet.type.size)), None, loc
    )


def collect_callee_bodies(body: Body, calls: CallSummaries) -> list[Body]:
    callee_bodies: dict[str, Body] = {}
    worklist = [body]
    for caller_body in worklist:
        for call in find_nodes(caller_body, Call):
            if call.function not in callee_bodies:
                callee_bodies[call.function] = calls.functions[call.function].body
                worklist.append(callee_bodies[call.function])
    return list(callee_bodies.values())


def _has_unknown_accesses(node: Node) -> bool:
    return isinstance(node, Hook) or (isinstance(node, Opaque) and not node.has_no_array_effects)


def _may_access_arrays(callee: Body) -> bool:
    local_arrays = {node.pointer for node in find_nodes(callee, Allocate)}
    return any(
        _has_unknown_accesses(node)
        or any(memlet.base not in local_arrays for memlet, _ in get_direct_memlets(node))
        for node in walk(callee)
    )


def describe_sync_reason(node: Node, calls: CallSummaries) -> str:
    """Return why `node` needs the arrays on the host, as a clause that follows "because"."""
    match node:
        case Opaque():
            return node.reason
        case Exit():
            return "a jump may leave the loop"
        case Allocate():
            return f"{node.pointer.shown} is allocated and freed in each iteration"
        case Call():
            blocker = calls.summarize((node,)).blocker
            detail = f", where {blocker.reason} (at {blocker.loc})" if blocker else " on the host"
            return f"it calls {calls.functions[node.function].shown}{detail}"
    accesses = [memlet for memlet, _ in get_direct_memlets(node)]
    return (
        f"the host uses {format_access(accesses[-1])}"
        if accesses
        else "the statement runs on the host"
    )
