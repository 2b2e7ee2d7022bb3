"""A rough operation count for a loop, cheap enough to evaluate before each call of its hook.

Filling a frame and calling a hook would double the run time of a small loop. An inaccurate estimate
costs only speed, but evaluating it must not fault, so it loads only addresses that the loop itself
must load.
"""

from sdfg.ir import build
from sdfg.ir.call_summaries import CallSummaries, is_pruned_branch
from sdfg.ir.expressions import (
    Const,
    Expr,
    Memlet,
    Op,
    OpFlags,
    Var,
    collect_loads,
    count_subexpressions,
    walk_subexpressions,
)
from sdfg.ir.nodes import MIN_HOOK_WORK, Body, Branch, Call, Loop, Node, Tasklet, While
from sdfg.ir.types import Type
from sdfg.ir.walk import (
    collect_assigned,
    collect_exit_labels,
    find_nodes,
    find_stores,
    get_bodies,
    get_inputs,
    has_loop,
    walk,
)

_SPECULATABLE_OPERATIONS = (
    "add",
    "sub",
    "mul",
    "cast",
    "neg",
    "select",
    "min",
    "max",
    "lt",
    "le",
    "gt",
    "ge",
)


class _EstimateUnavailable(Exception):
    pass


def estimate_work(statement: Node, calls: CallSummaries) -> Expr | None:
    """Return the operation count of `statement` as an i64 expression over the variables' values
    before it, or None if there is no estimate.
    """
    assigned_vars = collect_assigned((statement,)) | calls.summarize((statement,)).assigned
    hot_paths = calls.prune_cold_branches((statement,))
    try:
        return _WorkEstimator(calls, assigned_vars).estimate_body(hot_paths, {}, must_execute=True)
    except _EstimateUnavailable:
        return None


def is_below_work_threshold(statement: Node, calls: CallSummaries) -> bool:
    work = estimate_work(statement, calls)
    return isinstance(work, Const) and work.value < MIN_HOOK_WORK


def _build_wrapping_op(name: str, left: Expr, right: Expr) -> Expr:
    return build.op(name, (left, right), Type.I64, OpFlags.WRAPS)


def _count_operations(body: Body) -> int:
    return sum(1 + sum(map(count_subexpressions, get_inputs(node))) // 2 for node in walk(body))


class _WorkEstimator:
    def __init__(self, calls: CallSummaries, assigned_vars: frozenset[Var]) -> None:
        self._calls = calls
        self._assigned_vars = assigned_vars

    def estimate_body(self, body: Body, values: dict[Var, Expr], must_execute: bool) -> Expr:
        """Return the operation count of `body`. `values` approximates the assigned variables, and
        `must_execute` is true if `body` runs on every path.
        """
        total: Expr = build.ZERO
        values = dict(values)
        for node in body:
            total = _build_wrapping_op(
                "add", total, self._estimate_node(node, values, must_execute)
            )
            for var in collect_assigned((node,)) if not isinstance(node, Tasklet) else ():
                values.pop(var, None)
            if isinstance(node, Tasklet) and isinstance(node.target, Var):
                values[node.target] = build.substitute(node.value, values)
                if (
                    count_subexpressions(values[node.target]) > 30
                    or not node.target.type.is_integer
                ):
                    del values[node.target]
            may_change_bounds = any(not store.type.is_floating for store in find_stores((node,)))
            may_exit = collect_exit_labels((node,)) or any(map(is_pruned_branch, walk((node,))))
            must_execute = must_execute and not (
                may_exit or may_change_bounds or any(find_nodes((node,), Call))
            )
        return total

    def _estimate_node(self, node: Node, values: dict[Var, Expr], must_execute: bool) -> Expr:
        if isinstance(node, Call):
            return Const(self._estimate_call(node))
        if isinstance(node, While | Loop):
            return self._estimate_loop(node, values, must_execute)
        if not has_loop((node,)) and not any(find_nodes((node,), Call)):
            return Const(_count_operations((node,)))
        total: Expr = build.ZERO
        for child_body in get_bodies(node):
            child_work = self.estimate_body(
                child_body, values, must_execute and not isinstance(node, Branch)
            )
            total = _build_wrapping_op("add", total, child_work)
        return total

    def _estimate_call(self, call: Call) -> int:
        if (callee := self._calls.find_definition(call)) is None:
            raise _EstimateUnavailable
        body = self._calls.prune_cold_branches(callee.body)
        cost = _WorkEstimator(self._calls, collect_assigned(body)).estimate_body(
            body, {}, must_execute=False
        )
        if not isinstance(cost, Const):
            raise _EstimateUnavailable
        return cost.value

    def _estimate_loop(
        self, loop: While | Loop, values: dict[Var, Expr], must_execute: bool
    ) -> Expr:
        match loop:
            case Loop():
                low, high, counter = loop.start, loop.stop, None
            case While(condition=Op(name="lt" | "le" | "ne", args=(low, high))):
                counter = low
            case While(condition=Op(name="gt" | "ge", args=(high, low))):
                counter = high
            case _:
                raise _EstimateUnavailable
        # Bounds that depend on an outer counter are approximate, so the body may never run.
        has_exact_bounds = not any(
            _has_midpoint(build.substitute(bound, values)) for bound in (low, high)
        )
        low, high = (self._evaluate_bound(bound, values, must_execute) for bound in (low, high))
        trip_count = _build_wrapping_op("sub", high, low)
        if isinstance(loop, While) and isinstance(loop.condition, Op):
            if loop.condition.name == "ne":
                raise _EstimateUnavailable  # The counter may increase or decrease.
            trip_count = _build_wrapping_op(
                "add", trip_count, Const(int(loop.condition.name in ("le", "ge")))
            )
        body_values = {
            var: value for var, value in values.items() if var not in collect_assigned(loop.body)
        }
        while isinstance(counter, Op) and counter.name == "cast":
            counter = counter.args[0]
        if isinstance(counter, Var):  # Inner bounds use the midpoint of its range.
            midpoint = build.op("shr", (_build_wrapping_op("add", low, high), build.ONE), Type.I64)
            body_values[counter] = build.cast(midpoint, counter.type)
        work = _build_wrapping_op(
            "mul",
            trip_count,
            self.estimate_body(loop.body, body_values, must_execute and has_exact_bounds),
        )
        return build.select(build.compare("gt", trip_count, build.ZERO), work, build.ZERO)

    def _evaluate_bound(self, bound: Expr, values: dict[Var, Expr], must_execute: bool) -> Expr:
        value = build.substitute(bound, values)
        if not value.type.is_integer:
            raise _EstimateUnavailable
        for subexpr in walk_subexpressions(value):
            match subexpr:
                case Op(name="div" | "shr", args=(_, Const(value=divisor))) if divisor > 0:
                    is_speculatable = subexpr.type.is_integer
                case Op():
                    is_speculatable = (
                        subexpr.name in _SPECULATABLE_OPERATIONS and subexpr.type.is_integer
                    )
                    is_speculatable = is_speculatable and not (
                        subexpr.name == "select" and collect_loads(subexpr)
                    )
                case Memlet():
                    is_speculatable = (
                        must_execute and not subexpr.indices and isinstance(subexpr.base, Var)
                    )
                case Var():
                    is_speculatable = subexpr not in self._assigned_vars
                case _:
                    is_speculatable = isinstance(subexpr, Const)
            if not is_speculatable:
                raise _EstimateUnavailable
        return build.cast(value, Type.I64)


def _has_midpoint(expr: Expr) -> bool:
    return any(
        isinstance(subexpr, Op) and subexpr.name == "shr" for subexpr in walk_subexpressions(expr)
    )
