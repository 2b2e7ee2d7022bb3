"""Floating-point contraction of `a * b + c` into FMA, where the user's flags allow it.

This is decided once, before scheduling, so that results depend on neither the schedule nor the
thread count. The C compiler's own contraction is disabled.
"""

from dataclasses import replace
from functools import partial

from sdfg.ir.expressions import Expr, Op, OpFlags, map_operands, variables
from sdfg.ir.nodes import Body, Loop, Node, Schedule, Tasklet
from sdfg.ir.types import Type
from sdfg.ir.walk import map_bodies
from sdfg.passes.core.region import Region
from sdfg.passes.loops.match_contractions import match_contraction


def fuse_multiply_add(region: Region) -> Region:
    """Form FMA operations in `region`, if the target machine has them."""
    if not region.settings.machine.has_fma:
        return region
    return replace(region, body=_fuse_in_body(region.body, ()))


def _fuse_in_body(body: Body, loops: tuple[Loop, ...]) -> Body:
    result: list[Node] = []
    for node in body:
        if isinstance(node, Tasklet):
            # An FMA has about twice the latency of an addition, which slows a serial reduction.
            is_reduction = bool(loops) and loops[-1].index not in variables(node.target)
            is_in_map = any(loop.schedule is Schedule.PARALLEL for loop in loops[-3:])
            is_tiled = is_in_map and match_contraction(node, [loop.index for loop in loops[-3:]])
            accumulator = node.target if is_reduction and not is_tiled else None
            result.append(replace(node, value=_fuse_expression(node.value, accumulator)))
        else:
            inner_loops = (*loops, node) if isinstance(node, Loop) else loops
            result.append(map_bodies(node, partial(_fuse_in_body, loops=inner_loops)))
    return tuple(result)


def _is_contractible(expr: Expr, *names: str) -> bool:
    return (
        isinstance(expr, Op)
        and expr.name in names
        and expr.type in (Type.F32, Type.F64)
        and bool(expr.flags & OpFlags.CONTRACT)
    )


def _fuse_expression(expr: Expr, accumulator: Expr | None) -> Expr:
    """Form FMA operations in `expr`, except where the addend is `accumulator`."""
    expr = map_operands(expr, lambda operand: _fuse_expression(operand, accumulator))
    if not (isinstance(expr, Op) and _is_contractible(expr, "add", "sub")):
        return expr
    for position, product in enumerate(expr.args):
        addend = expr.args[1 - position]
        if isinstance(product, Op) and _is_contractible(product, "mul") and addend != accumulator:
            left, right = product.args
            if expr.name == "sub":
                left, addend = (
                    (_build_negation(left), addend) if position else (left, _build_negation(addend))
                )
            return Op("fma", (left, right, addend), expr.type, expr.flags)
    return expr


def _build_negation(value: Expr) -> Expr:
    return Op("neg", (value,), value.type)
