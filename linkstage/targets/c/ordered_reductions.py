"""Detection of loops that gcc must not vectorize, because it would reorder a floating-point
reduction.

If one iteration adds several terms, gcc 12 adds them in the order of their addresses.
"""

from collections import defaultdict

from sdfg.ir.expressions import Expr, Op, Var, variables, walk_subexpressions
from sdfg.ir.nodes import Loop, Tasklet, While
from sdfg.ir.walk import collect_assigned, find_nodes, has_loop
from sdfg.passes.analysis.liveness import summarize_dataflow


def may_reorder_reduction(loop: Loop | While) -> bool:
    live_in, assigned_vars = summarize_dataflow(loop.body).upward_exposed, collect_assigned((loop,))
    updates: dict[Expr, list[Expr]] = defaultdict(list)
    for node in find_nodes(loop.body, Tasklet):
        target = node.target
        is_accumulator = (
            target in live_in if isinstance(target, Var) else not variables(target) & assigned_vars
        )
        if target.type.is_floating and is_accumulator:
            updates[target].append(node.value)
    # gcc may unroll an inner loop first.
    return any(
        has_loop(loop.body) or len(values) > 1 or not _is_single_term_update(accumulator, values[0])
        for accumulator, values in updates.items()
    )


def _is_single_term_update(accumulator: Expr, value: Expr) -> bool:
    is_operand = isinstance(value, Op) and accumulator in value.args
    return is_operand and list(walk_subexpressions(value)).count(accumulator) == 1
