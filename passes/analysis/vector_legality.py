"""Vectorization legality of loop bodies, and traversal of a region's vector loops."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from sdfg.ir.expressions import Const, Expr, Memlet, Op, OpFlags, Var, get_operands
from sdfg.ir.nodes import Allocate, Block, Body, Branch, Exit, Loop, Node, Schedule, Tasklet, While
from sdfg.ir.operations import MATH, SHORT_CIRCUIT
from sdfg.ir.printer import format_expr, format_node_header
from sdfg.ir.walk import (
    collect_assigned,
    find_nodes,
    find_operations,
    get_direct_memlets,
    has_loop,
    map_bodies,
    walk,
)
from sdfg.passes.analysis.cost_model import Stride, classify_stride
from sdfg.passes.analysis.liveness import Liveness
from sdfg.passes.core.region import Refusal, Region
from sdfg.passes.core.source_names import format_access


def has_control_flow(body: Body) -> bool:
    return any(find_nodes(body, Branch)) or any(
        op.name in SHORT_CIRCUIT for op in find_operations(body)
    )


def is_vector_loop(loop: Loop) -> bool:
    """Return whether `loop` is an innermost vector loop, or threaded with vectorized chunks."""
    is_threaded_and_vectorized = loop.schedule is Schedule.THREADS and loop.is_vectorized
    return (loop.schedule is Schedule.VECTOR or is_threaded_and_vectorized) and not has_loop(
        loop.body
    )


def rewrite_vector_loops(region: Region, rewrite: Callable[[Loop, frozenset[Var]], Body]) -> Region:
    """Apply `rewrite` to each vector loop of `region` and the scalars that are live after it."""

    def rewrite_body(body: Body, liveness: Liveness) -> Body:
        result: list[Node] = []
        for node, live_out in liveness.iter_live_out(body):
            if isinstance(node, Loop) and is_vector_loop(node):
                result += rewrite(node, live_out.live_vars)
            else:
                result.append(
                    map_bodies(node, partial(rewrite_body, liveness=live_out.enter_node(node)))
                )
        return tuple(result)

    return replace(region, body=rewrite_body(region.body, Liveness(region.live_out)))


def find_unvectorizable_operation(expr: Expr) -> str | None:
    """Return the reason why `expr` cannot be vectorized, or None. Addresses are not checked."""
    if expr.type.is_complex or expr.type.size > 8:
        return f"the type {expr.type} has no vector instructions"
    if isinstance(expr, Memlet):
        return None
    if isinstance(expr, Op):
        if expr.name == "power" and not isinstance(expr.args[1], Const):
            return f"the exponent {format_expr(expr.args[1])} is not a constant"
        is_scalar = expr.name in MATH and not MATH[expr.name].vectorizes
        if is_scalar and not expr.flags & OpFlags.VECTOR_MATH:
            return f"the vector version of {expr.name} rounds differently from the scalar one"
        if (
            expr.name in ("div", "rem")
            and expr.type.is_integer
            and not isinstance(expr.args[1], Const)
        ):
            return f"the integer division by {format_expr(expr.args[1])} has no vector instruction"
    return next(filter(None, map(find_unvectorizable_operation, get_operands(expr))), None)


def _describe_node(node: Node) -> str:
    match node:
        case Loop():
            return f"the inner loop {node.index.shown}"
        case While():
            return "an uncounted inner loop"
        case Allocate():
            return f"the local array {node.pointer.shown}"
        case Block() | Exit():
            return "a jump"
    return f"the statement `{format_node_header(node)}`"


def find_vectorization_blocker(body: Body, index: Var) -> Refusal | None:
    """Return why `body` cannot be vectorized along `index`, or None. Dependences are not tested."""
    variant_vars = collect_assigned(body)
    for node in walk(body):
        if not isinstance(node, Tasklet | Branch):
            return Refusal(f"loop {index.shown} contains {_describe_node(node)}", node.loc)
        if reason := find_unvectorizable_operation(
            node.value if isinstance(node, Tasklet) else node.condition
        ):
            return Refusal(reason, node.loc)
        for memlet, is_store in get_direct_memlets(node):
            if is_store and classify_stride(memlet, index, variant_vars) is Stride.IRREGULAR:
                reason = f"the store to {format_access(memlet)} is a scatter in loop {index.shown}"
                return Refusal(reason, node.loc)
    return None
