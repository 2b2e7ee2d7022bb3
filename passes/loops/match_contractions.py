"""Pattern matching of tensor contractions: updates `c[i][j] = f(c[i][j], left(i, k), right(k, j))`.

The function `f` is arbitrary, so matrix products, distance matrices and min-plus products all
match.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sdfg.ir.expressions import (
    Expr,
    Memlet,
    Var,
    collect_loads,
    count_subexpressions,
    get_operands,
    replace_subexpressions,
    variables,
    walk_subexpressions,
)
from sdfg.ir.nodes import Body, Loop, Tasklet
from sdfg.ir.walk import collect_assigned, substitute_in_body
from sdfg.passes.analysis.cost_model import Stride, classify_stride
from sdfg.passes.analysis.loop_context import LoopContext
from sdfg.passes.loops.distribute_loops import sink_definitions


@dataclass(frozen=True)
class ContractionIndices:
    """The row, column and reduction index of a contraction."""

    row: Var
    column: Var  # The vectorized dimension.
    reduction: Var


def match_contraction(update: Tasklet, indices: Sequence[Var]) -> ContractionIndices | None:
    """Classify the three loop `indices` if `update` is a contraction in them, or return None."""
    target = update.target
    if len(indices) != 3 or target not in walk_subexpressions(update.value):
        return None
    if isinstance(target, Var):
        row, column, reduction = indices
    else:
        free_indices = [index for index in indices if index in variables(target)]
        if len(free_indices) != 2:
            return None
        row, column = sorted(
            free_indices, key=lambda index: classify_stride(target, index) is Stride.UNIT
        )
        (reduction,) = set(indices) - set(free_indices)
    load_indices = {
        variables(load).intersection(indices)
        for load in collect_loads(update.value)
        if load != target
    }
    operand_indices = {frozenset({row, reduction}), frozenset({reduction, column})}
    return ContractionIndices(row, column, reduction) if operand_indices <= load_indices else None


def extract_operands(
    update: Tasklet, indices: ContractionIndices
) -> tuple[list[Expr], list[Expr]] | None:
    """Return the left and the right operands of the contraction `update`.

    These are the maximal subexpressions without the column index, and those with it but without the
    row index. Return None if a load other than the target uses both.
    """
    left: dict[Expr, None] = {}
    right: dict[Expr, None] = {}

    def collect_operands(expr: Expr) -> bool:
        used_indices = variables(expr) & {indices.row, indices.column, indices.reduction}
        if expr == update.target or not (used_indices or collect_loads(expr)):
            return True
        if not {
            indices.row,
            indices.column,
        } <= used_indices and update.target not in walk_subexpressions(expr):
            (right if indices.column in used_indices else left)[expr] = None
            return True
        return not isinstance(expr, Memlet) and all(map(collect_operands, get_operands(expr)))

    return (list(left), list(right)) if collect_operands(update.value) else None


def canonicalize_updates(nest: Loop, context: LoopContext) -> Loop:
    """Forward-substitute the temporaries of each inner loop in `nest` into its one update."""
    return replace(nest, body=_canonicalize_body(nest.body, context.enter_node(nest)))


def _canonicalize_body(body: Body, context: LoopContext) -> Body:
    result = []
    for node, node_context in context.iter_nodes(body):
        if isinstance(node, Loop):
            node = node_context.transform_bodies(
                sink_definitions(node, node_context), _canonicalize_body
            )
        if isinstance(node, Loop) and all(
            isinstance(statement, Tasklet) for statement in node.body
        ):
            statements = _substitute_temporaries(
                node.body, node_context.enter_node(node).liveness.live_vars
            )
            node = replace(node, body=_compose_updates(statements))
        result.append(node)
    return tuple(result)


def _substitute_temporaries(body: Body, live_out: frozenset[Var]) -> Body:
    while len(body) > 1 and isinstance(first := body[0], Tasklet) and isinstance(first.target, Var):
        intervening_nodes = body[1:-1]
        if first.target in live_out | collect_assigned(body[1:]) or variables(
            first.value
        ) & collect_assigned(intervening_nodes):
            break
        has_store = any(
            isinstance(node, Tasklet) and isinstance(node.target, Memlet)
            for node in intervening_nodes
        )
        if (has_store and collect_loads(first.value)) or count_subexpressions(first.value) > 60:
            break
        body = substitute_in_body(body[1:], {first.target: first.value})
    return body


def _compose_updates(body: Body) -> Body:
    """Compose the leading updates in `body`: `c = f(c); c = g(c)` becomes `c = g(f(c))`."""
    match body:
        case (Tasklet(target=Memlet() as target) as first, Tasklet() as second, *remaining_nodes):
            may_alias_loads = [
                load for load in collect_loads(second.value) if load.container == target.container
            ]
            if (
                second.target == target
                and may_alias_loads == [target]
                and collect_loads(target) == [target]
            ):
                composed_update = replace(
                    second, value=replace_subexpressions(second.value, {target: first.value})
                )
                return _compose_updates((composed_update, *remaining_nodes))
    return body
