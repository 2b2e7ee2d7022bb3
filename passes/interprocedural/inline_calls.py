"""Replace each call with its callee's body, and remove the hooks."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from functools import partial

from sdfg.ir import build
from sdfg.ir.call_summaries import CallSummaries
from sdfg.ir.expressions import Expr, Op, OpFlags, Var, map_operands, variables
from sdfg.ir.nodes import (
    RETURN,
    Allocate,
    Block,
    Body,
    Call,
    Exit,
    Hook,
    Linkage,
    Node,
    Tasklet,
    get_display_name,
)
from sdfg.ir.operations import MATH
from sdfg.ir.walk import (
    add_op_flags,
    collect_assigned,
    collect_used,
    find_nodes,
    find_stores,
    get_outputs,
    rename_vars,
    rewrite,
    rewrite_expressions,
    sort_vars,
    walk,
)
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.analysis.points_to import PointsToAnalysis
from sdfg.passes.core.region import Refusal, Region, create_variable
from sdfg.passes.core.source_names import record_source_text

MAX_INLINED_NODES = 4000


def inline_calls(region: Region) -> Region:
    if (calls := region.facts.call_summaries) is None:
        return region
    check_inlined_size(region.body, calls)
    inliner = _Inliner(calls, frozenset(region.facts.object_sizes))
    return replace(region, body=inliner.expand_calls(region.body))


def check_inlined_size(body: Body, calls: CallSummaries) -> None:
    if (node_count := calls.count_inlined_nodes(body)) > MAX_INLINED_NODES:
        reason = f"the region has {node_count} statements after inlining"
        raise Refusal(f"{reason}, above the limit of {MAX_INLINED_NODES}", body[-1].loc)


def disable_math_folding(body: Body, specialized_vars: Collection[Var] = ()) -> Body:
    """Stop the C compiler from folding math calls in `body` on constants new to the host compiler.

    Folding is correctly rounded, whereas libm may differ by one bit. `body` itself assigns such
    constants to `specialized_vars`.
    """
    constants = _find_local_constants(body, specialized_vars)

    def may_round_differently(op: Op) -> bool:
        return op.name in MATH and MATH[op.name].is_costly and not variables(op) <= constants

    return add_op_flags(body, OpFlags.UNFOLDED, may_round_differently)


def _find_local_constants(body: Body, specialized_vars: Collection[Var]) -> set[Var]:
    """Return the scalars that `body` assigns once from literals, as the host compiler also sees."""
    assignment_counts = Counter(var for node in walk(body) for var in get_outputs(node))
    constants = set[Var]()
    excluded_vars = summarize_dataflow(body).upward_exposed.union(specialized_vars)
    for node in find_nodes(body, Tasklet):
        is_assigned_once = isinstance(node.target, Var) and assignment_counts[node.target] == 1
        if is_assigned_once and variables(node.value) <= constants:
            constants |= collect_assigned((node,)) - excluded_vars
    return constants


class _Inliner:
    def __init__(self, calls: CallSummaries, objects: frozenset[Var]) -> None:
        self._objects = objects
        self._calls = calls

    def expand_calls(self, body: Body) -> Body:
        local_arrays = {node.pointer for node in find_nodes(body, Allocate)}
        return rewrite(record_source_text(body, self._objects | local_arrays), self._expand_node)

    def _expand_node(self, node: Node) -> Body:
        if isinstance(node, Hook):
            return ()
        if isinstance(node, Block) and not node.label:
            return node.body
        return self._inline_call(node) if isinstance(node, Call) else (node,)

    def _inline_call(self, call: Call) -> Body:
        callee = self._calls.functions[call.function]
        body = self.expand_calls(self._calls.prune_cold_branches(callee.body))
        if callee.linkage is not Linkage.PRIVATE:
            body = disable_math_folding(body)
        referenced_vars = (
            collect_used(body) | collect_assigned(body) | {*callee.params, callee.result}
        )
        global_vars = (self._calls.globals & referenced_vars).difference(callee.host_associated)
        if not call.is_sequenced and (
            collect_assigned(body) & global_vars
            or _has_nonlocal_store(body, callee.params[-1:], call)
        ):
            raise Refusal(
                f"the call to {callee.shown} has side effects and is unsequenced in its expression",
                call.loc,
            )
        local_vars = referenced_vars - global_vars
        names = {
            var: create_variable(var.name, var.type)
            for var in sorted(filter(None, local_vars), key=str)
        }
        label = create_variable(call.function).name
        body = rewrite(rename_vars(body, names), lambda node: (_rename_labels(node, label),))
        bindings = [
            Tasklet(names[param], build.cast(arg, param.type), call.loc)
            for param, arg in zip(callee.params, call.args, strict=True)
        ]
        if call.variant:
            body = rewrite_expressions(body, partial(_propagate_math_variant, call.variant))
        if not (call.result and callee.result):
            return (*bindings, Block(label, body, call.loc))
        result = names[callee.result]
        bindings.append(Tasklet(result, build.zero(result.type), call.loc))
        return (*bindings, Block(label, body, call.loc), Tasklet(call.result, result, call.loc))


def _propagate_math_variant(variant: Expr, expr: Expr) -> Expr:
    """Set `variant` on the math functions in `expr` that inherit their caller's variant."""
    expr = map_operands(expr, partial(_propagate_math_variant, variant))
    if isinstance(expr, Op) and OpFlags.CALLER_VARIANT in expr.flags:
        return build.select_variant(expr, variant)
    return expr


def _has_nonlocal_store(body: Body, last_param: tuple[Var, ...], call: Call) -> bool:
    local_objects: set[object] = {node.pointer for node in find_nodes(body, Allocate)}
    # The buffer for a returned struct is named after the function, and is local to this call.
    if call.args and any(
        var.shown == get_display_name(call.function) for var in variables(call.args[-1])
    ):
        local_objects.update(last_param)
    initial_vars = {
        var: create_variable(var.name, var.type)
        for var in sort_vars(summarize_dataflow(body).upward_exposed & collect_assigned(body))
    }
    local_objects.update([initial_vars[var] for var in initial_vars if var in local_objects])
    points_to = PointsToAnalysis(
        [*(Tasklet(var, initial_vars[var], call.loc) for var in initial_vars), *walk(body)]
    )
    return any(
        not points_to.get_objects(store.base) <= local_objects for store in find_stores(body)
    )


def _rename_labels(node: Node, label: str) -> Node:
    """Prefix the label of `node` with `label`, since labels are unique only within one function."""
    if isinstance(node, Exit | Block):
        return replace(node, label=label if node.label == RETURN else f"{label}:{node.label}")
    return node
