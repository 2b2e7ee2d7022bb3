"""Distribution of vector math calls into separate loops.

gcc does not vectorize a loop with both a call and a conditional, and each scalar call would then
cost as much as a whole vector.
"""

from dataclasses import replace
from itertools import groupby

from sdfg.ir.expressions import Expr, Op, OpFlags, Var, map_operands, walk_subexpressions
from sdfg.ir.nodes import Body, Loop, Node, Tasklet
from sdfg.ir.operations import EXTREMA
from sdfg.ir.walk import find_operations, get_inputs, map_expressions
from sdfg.passes.analysis.vector_legality import has_control_flow, rewrite_vector_loops
from sdfg.passes.core.region import Region, create_variable
from sdfg.passes.cpu.vector.strip_mining import StripMiner, is_live_out_preserved


def isolate_vector_calls(region: Region) -> Region:
    """Move the vector math calls out of those vector loops in `region` that have conditionals."""
    return rewrite_vector_loops(region, _isolate_calls)


def _is_vector_call(expr: Expr) -> bool:
    return isinstance(expr, Op) and bool(expr.flags & OpFlags.VECTOR_MATH)


def _has_vector_call(node: Node) -> bool:
    return any(
        _is_vector_call(subexpression)
        for expr in get_inputs(node)
        for subexpression in walk_subexpressions(expr)
    )


def _isolate_calls(loop: Loop, live_out: frozenset[Var]) -> Body:
    has_conditional = has_control_flow(loop.body) or any(
        op.name in EXTREMA for op in find_operations(loop.body)
    )
    if not (has_conditional and any(map(_has_vector_call, loop.body))):
        return (loop,)
    body = tuple(new_node for node in loop.body for new_node in _hoist_calls(node))
    parts = [tuple(group) for _, group in groupby(body, _has_vector_call)]
    if not is_live_out_preserved(parts, live_out):
        return (loop,)
    miner = StripMiner(replace(loop, body=body))
    lane_loops = (
        miner.build_lane_loop(part, sum(parts[next_position:], ()))
        for next_position, part in enumerate(parts, 1)
    )
    return miner.build_strip_loop(tuple(lane_loops))


def _hoist_calls(node: Node) -> Body:
    """Hoist each vector math call in `node` into a separate statement.

    This is safe because no such call is conditional.
    """
    definitions: list[Node] = []

    def emit_temporary(value: Expr, name: str) -> Var:
        definitions.append(Tasklet(var := create_variable(name, value.type), value, node.loc))
        return var

    def hoist_expression(expr: Expr) -> Expr:
        expr = map_operands(expr, hoist_expression)
        if not (isinstance(expr, Op) and _is_vector_call(expr)):
            return expr
        args = tuple(
            emit_temporary(arg, "argument") if isinstance(arg, Op) else arg for arg in expr.args
        )
        return emit_temporary(replace(expr, args=args), expr.name)

    new_node = map_expressions(node, hoist_expression)
    return (*definitions, new_node)
