"""Selection of the calls that use the vector math library, where the user's flags allow it.

This is decided once, before scheduling. A selected call uses the library even outside a vector
loop, so that results depend on neither the schedule nor the thread count. A call that follows the
host compiler's variant is unchanged.
"""

from dataclasses import replace
from functools import partial

from sdfg.ir.expressions import Expr, Op, OpFlags, map_operands
from sdfg.ir.nodes import Body, Loop, Node, Tasklet
from sdfg.ir.operations import SHORT_CIRCUIT
from sdfg.ir.walk import has_loop, map_expressions, rewrite_expressions
from sdfg.passes.analysis.loop_context import LoopContext
from sdfg.passes.analysis.parallelism import classify_scalars, find_first_dependence
from sdfg.passes.analysis.vector_legality import find_vectorization_blocker
from sdfg.passes.core.region import Refusal, Region
from sdfg.passes.loops.jam_cost_model import can_jam

_VECTOR_FLAGS = OpFlags.VECTOR_MATH | OpFlags.HOST_VARIANT


def select_vector_math(region: Region) -> Region:
    """Clear the vector math flag of each call in `region` that will not be vectorized."""
    return replace(region, body=_select_in_body(region.body, LoopContext.from_region(region), None))


def _select_in_body(body: Body, context: LoopContext, outer_map: Loop | None) -> Body:
    """Select the vector math calls in `body`.

    `outer_map` is an enclosing map that unroll-and-jam could vectorize.
    """
    result: list[Node] = []
    for node, node_context in context.iter_nodes(body):
        if isinstance(node, Loop) and not has_loop(node.body):
            result.append(replace(node, body=_select_in_loop(node, node_context, outer_map)))
        else:
            inner_map = node if isinstance(node, Loop) and can_jam(node) else outer_map
            node = map_expressions(node, _clear_vector_math)
            select_in_child = partial(_select_in_body, outer_map=inner_map)
            result.append(node_context.transform_bodies(node, select_in_child))
    return tuple(result)


def _select_in_loop(loop: Loop, context: LoopContext, outer_map: Loop | None) -> Body:
    """Return the body of the innermost `loop` with vector math only in its unconditional calls.

    The library has no masked variants, so a conditional call keeps the whole loop scalar.
    """
    vector_body = tuple(
        map_expressions(node, _clear_conditional_vector_math)
        if isinstance(node, Tasklet)
        else rewrite_expressions((node,), _clear_vector_math)[0]
        for node in loop.body
    )
    index = loop.index if _is_parallelizable(loop, context) else outer_map and outer_map.index
    if index and find_vectorization_blocker(vector_body, index) is None:
        return vector_body
    return rewrite_expressions(loop.body, _clear_vector_math)


def _is_parallelizable(loop: Loop, context: LoopContext) -> bool:
    try:
        classify_scalars(loop, context)
    except Refusal:
        return False
    return find_first_dependence(loop, context) is None


def _clear_vector_math(expr: Expr) -> Expr:
    expr = map_operands(expr, _clear_vector_math)
    if isinstance(expr, Op) and expr.flags & _VECTOR_FLAGS == OpFlags.VECTOR_MATH:
        return replace(expr, flags=expr.flags & ~OpFlags.VECTOR_MATH)
    return expr


def _clear_conditional_vector_math(expr: Expr) -> Expr:
    if isinstance(expr, Op) and expr.name in SHORT_CIRCUIT:
        return replace(
            expr,
            args=(
                _clear_conditional_vector_math(expr.args[0]),
                *map(_clear_vector_math, expr.args[1:]),
            ),
        )
    return map_operands(expr, _clear_conditional_vector_math)
