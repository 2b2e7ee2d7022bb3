"""Access booleans in memory as bytes, since gcc does not vectorize loads of `_Bool`."""

from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.expressions import Expr, Memlet, map_operands
from sdfg.ir.nodes import Body, Node, Tasklet
from sdfg.ir.types import Type
from sdfg.ir.walk import map_expressions, rewrite


def widen_booleans(body: Body) -> Body:
    return rewrite(body, _widen_node)


def _widen_node(node: Node) -> Body:
    if (
        isinstance(node, Tasklet)
        and isinstance(node.target, Memlet)
        and node.target.type is Type.BOOL
    ):
        byte = build.cast(_widen_loads(node.value), Type.U8)
        return (Tasklet(_widen_memlet(node.target), byte, node.loc),)
    return (map_expressions(node, _widen_loads),)


def _widen_memlet(memlet: Memlet) -> Memlet:
    byte_memlet = map_operands(replace(memlet, type=Type.U8), _widen_loads)
    assert isinstance(byte_memlet, Memlet)
    return byte_memlet


def _widen_loads(expr: Expr) -> Expr:
    if isinstance(expr, Memlet) and expr.type is Type.BOOL:
        return build.cast_to_bool(_widen_memlet(expr))
    return map_operands(expr, _widen_loads)
