"""Compute a region's peak scratch memory with a program slice that runs in its prologue.

The slice keeps the control flow and the scalars that the sizes depend on. Where it cannot evaluate
a condition, it executes every path speculatively, and evaluates nothing there that may trap.
"""

from collections.abc import Set
from dataclasses import dataclass, replace

from sdfg.ir import build
from sdfg.ir.build import branch
from sdfg.ir.expressions import Const, Expr, Op, Var, collect_loads, variables
from sdfg.ir.nodes import Allocate, Body, Branch, Call, Loop, Node, Schedule, Tasklet, While
from sdfg.ir.walk import (
    collect_assigned,
    collect_exit_labels,
    collect_used,
    find_nodes,
    find_stores,
    get_bodies,
    get_direct_reads,
    rename_vars,
    rewrite,
    sort_vars,
    walk,
)
from sdfg.passes.analysis.liveness import VarSet, summarize_dataflow
from sdfg.passes.analysis.side_effects import collect_expr_errno_functions, find_trapping_divisors
from sdfg.passes.canonicalize.dead_code import eliminate_dead_statements
from sdfg.passes.core.region import Refusal, create_variable

_PAGE_BYTES = 4096
_PADDING_BYTES = 320  # Arrays that all began at a page boundary would share their cache sets.
_MAX_ARRAY_BYTES = 1 << 50  # No reservation of this size succeeds, and no sum of them overflows.


@dataclass(frozen=True)
class ScratchSize:
    nodes: Body  # Compute the two variables, with no other effect.
    caller_bytes: Var
    worker_bytes: Var  # The peak within one iteration of any threaded loop.


@dataclass(frozen=True)
class _Scope:
    """The scratch memory in use at a node, and whether the slice runs it speculatively."""

    caller_bytes: Expr = build.ZERO
    worker_bytes: Expr | None = None  # None outside threaded loops.
    is_speculative: bool = False


def build_footprint(size: Expr) -> Expr:
    """Return the number of bytes that an array of `size` bytes occupies in a reservation."""
    clamped_size = build.minimum(build.maximum(size, 0), _MAX_ARRAY_BYTES)
    return build.add(
        build.mul(build.ceildiv(clamped_size, _PAGE_BYTES), _PAGE_BYTES), _PADDING_BYTES
    )


def compute_scratch_size(body: Body, allocations: Set[Allocate]) -> ScratchSize:
    """Return the slice of `body` that computes the peak size of `allocations`.

    Raise a Refusal if one of their sizes depends on a value that `body` stores.
    """
    try:
        return _slice_sizes(body, _Slicer(body, allocations, follows_data=False))
    except Refusal:
        return _slice_sizes(body, _Slicer(body, allocations, follows_data=True))


def _slice_sizes(body: Body, slicer: _Slicer) -> ScratchSize:
    peaks, loc = (slicer.caller_peak, slicer.worker_peak), body[0].loc
    inputs = summarize_dataflow(body).upward_exposed
    nodes, _ = slicer.slice_body(body, inputs, _Scope())
    nodes = eliminate_dead_statements(nodes, frozenset(peaks), keep_effects=False)
    nodes = rewrite(nodes, lambda node: _collapse_invariant_loop(node, frozenset(peaks)))
    copies = {
        var: create_variable(var.name, var.type)
        for var in sort_vars(collect_assigned(nodes).difference(peaks))
    }
    initializers = [
        Tasklet(copies[var], var, loc) for var in sort_vars(inputs.intersection(copies))
    ]
    initializers += (Tasklet(peak, build.ZERO, loc) for peak in peaks)
    return ScratchSize((*initializers, *rename_vars(nodes, copies)), *peaks)


def _collapse_invariant_loop(node: Node, peaks: VarSet) -> Body:
    """Reduce `node` to one iteration if it is a loop whose iterations compute the same `peaks`."""
    if not isinstance(node, Loop) or node.index in collect_used(node.body):
        return (node,)
    if summarize_dataflow(node.body).upward_exposed & collect_assigned(node.body) - peaks:
        return (node,)
    return branch(build.compare("lt", node.start, node.stop), node.body, node.loc)


class _Slicer:
    """Slices the size computations out of a body.

    Each method takes the variables available in the slice before its nodes, and returns the slice
    with the variables available after them.
    """

    def __init__(self, body: Body, allocations: Set[Allocate], follows_data: bool) -> None:
        """Prepare to slice `body` for the sizes of `allocations`.

        With `follows_data`, the slice may contain loads and recurrences, which repeat the region's
        work.
        """
        self._follows_data = follows_data
        self.caller_peak = create_variable("caller_bytes")
        self.worker_peak = create_variable("worker_bytes")
        self._allocations = allocations
        self._written_containers = {store.container for store in find_stores(body)}
        # The stores of a call, as to a library node, are not visible.
        self._may_load = follows_data and not any(find_nodes(body, Call))
        self._relevant_vars = frozenset[Var]()
        while True:
            reads = (get_direct_reads(node) for node in walk(body) if self._is_relevant(node))
            if (relevant_vars := self._relevant_vars.union(*reads)) == self._relevant_vars:
                break
            self._relevant_vars = relevant_vars

    def _is_relevant(self, node: Node) -> bool:
        has_allocation = not self._allocations.isdisjoint(find_nodes((node,), Allocate))
        targets = (tasklet.target for tasklet in find_nodes((node,), Tasklet))
        return has_allocation or not self._relevant_vars.isdisjoint(targets)

    def _can_evaluate(self, expr: Expr, available_vars: VarSet, scope: _Scope) -> bool:
        containers = {load.container for load in collect_loads(expr)}
        if not variables(expr) <= available_vars or collect_expr_errno_functions(expr):
            return False
        if containers and (
            not self._may_load or "" in containers or containers & self._written_containers
        ):
            return False
        return not (scope.is_speculative and (containers or find_trapping_divisors(expr)))

    def _find_upper_bound(self, expr: Expr, available_vars: VarSet, scope: _Scope) -> Expr | None:
        """Return an upper bound of `expr` that the slice can evaluate, or None."""
        if self._can_evaluate(expr, available_vars, scope):
            return expr
        if not isinstance(expr, Op) or expr.wraps or not expr.type.is_integer:
            return None
        bounds = [
            bound
            for operand in expr.args
            if (bound := self._find_upper_bound(operand, available_vars, scope))
        ]
        is_scaled = expr.name == "mul" and any(
            isinstance(factor, Const) and factor.value >= 0 for factor in expr.args
        )
        if len(bounds) == len(expr.args) and (expr.name in ("add", "max", "min") or is_scaled):
            return replace(expr, args=tuple(bounds))
        return bounds[0] if expr.name == "min" and bounds else None

    def slice_body(self, body: Body, available_vars: VarSet, scope: _Scope) -> tuple[Body, VarSet]:
        result: list[Node] = []
        skippable_nodes: list[Node] = []
        for node in body:
            if self._is_relevant(node):
                nodes, available_vars = self._slice_node(node, available_vars, scope)
                result += nodes
            else:
                available_vars -= collect_assigned((node,))
            if skippable_nodes or collect_exit_labels((node,)):
                skippable_nodes.append(node)
                scope = replace(scope, is_speculative=True)
        return tuple(result), available_vars - collect_assigned(skippable_nodes)

    def _slice_node(self, node: Node, available_vars: VarSet, scope: _Scope) -> tuple[Body, VarSet]:
        match node:
            case Tasklet(target=Var() as target):
                if self._can_evaluate(node.value, available_vars, scope):
                    return (node,), available_vars | {target}
                return (), available_vars - {target}
            case Allocate() if node in self._allocations:
                return self._slice_allocation(node, available_vars, scope)
            case Branch() if self._can_evaluate(node.condition, available_vars, scope):
                then, then_vars = self.slice_body(node.then, available_vars, scope)
                otherwise, else_vars = self.slice_body(node.otherwise, available_vars, scope)
                return (replace(node, then=then, otherwise=otherwise),), (then_vars & else_vars)
            case Loop():
                if node.schedule is Schedule.THREADS and scope.worker_bytes is None:
                    scope = replace(scope, worker_bytes=build.ZERO)
                has_bounds = all(
                    self._can_evaluate(bound, available_vars, scope)
                    for bound in (node.start, node.stop)
                )
                if has_bounds:
                    return self._slice_loop(node, available_vars, scope)
            case Branch() | While():
                pass
            case _:
                return self.slice_body(sum(get_bodies(node), ()), available_vars, scope)
        available_vars -= collect_assigned((node,))
        scope = replace(scope, is_speculative=True)
        return sum(
            (self.slice_body(body, available_vars, scope)[0] for body in get_bodies(node)), ()
        ), available_vars

    def _slice_loop(self, loop: Loop, available_vars: VarSet, scope: _Scope) -> tuple[Body, VarSet]:
        if collect_exit_labels(loop.body):
            scope = replace(scope, is_speculative=True)
        if scope.is_speculative or not self._follows_data:
            available_vars -= collect_assigned(loop.body)
        while True:
            body, available_after = self.slice_body(loop.body, available_vars | {loop.index}, scope)
            if available_vars <= available_after:
                sliced_loop = Loop(loop.index, loop.start, loop.stop, body, loop.loc)
                return (sliced_loop,), available_vars - {loop.index}
            available_vars &= available_after

    def _slice_allocation(
        self, node: Allocate, available_vars: VarSet, scope: _Scope
    ) -> tuple[Body, VarSet]:
        if (size := self._find_upper_bound(node.size, available_vars, scope)) is None:
            reason = f"the size of {node.pointer.shown} cannot be computed on entry to the region"
            raise Refusal(reason, node.loc)
        nodes: list[Node] = []

        def add_array(used_bytes: Expr, peak: Var) -> Var:
            total = create_variable("used_bytes")
            nodes.append(Tasklet(total, build.add(used_bytes, build_footprint(size)), node.loc))
            nodes.append(Tasklet(peak, build.maximum(peak, total), node.loc))
            return total

        scope = replace(scope, caller_bytes=add_array(scope.caller_bytes, self.caller_peak))
        if scope.worker_bytes is not None:
            scope = replace(scope, worker_bytes=add_array(scope.worker_bytes, self.worker_peak))
        body, available_vars = self.slice_body(node.body, available_vars - {node.pointer}, scope)
        return (*nodes, *body), available_vars
