"""The source text of each memory access, recorded for reports before passes rewrite the access."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import replace

from sdfg.ir.expressions import Expr, Field, Memlet, Var, map_operands
from sdfg.ir.nodes import Body
from sdfg.ir.printer import UNARY_PRECEDENCE, format_expr
from sdfg.ir.walk import rewrite_memlets


def record_source_text(body: Body, objects: Container[Expr]) -> Body:
    """Return `body` with the source text set on each memlet that has none.

    `objects` are the variables that hold the address of a named object rather than a pointer's
    value.
    """

    def annotate_memlet(memlet: Memlet) -> Memlet:
        if memlet.source_text:
            return memlet
        display_memlet = map_operands(memlet, _replace_loads_with_names)
        assert isinstance(display_memlet, Memlet)
        base = format_expr(display_memlet.base, UNARY_PRECEDENCE)
        text = format_expr(display_memlet)
        if memlet.base in objects:
            text = text.removeprefix("*")
        elif memlet.path and isinstance(memlet.path[0], Field):
            text = text.replace(base + ".", base + "->", 1)
        return replace(memlet, source_text=text)

    return rewrite_memlets(body, annotate_memlet)


def _replace_loads_with_names(expr: Expr) -> Expr:
    if isinstance(expr, Memlet):
        return Var(expr.source_text, expr.type)
    return map_operands(expr, _replace_loads_with_names)


def format_access(memlet: Memlet) -> str:
    return memlet.source_text or format_expr(memlet)


def format_loops(indices: Sequence[Var]) -> str:
    """Return "loop i" or "loops i, j" for the loops of `indices`."""
    names = ", ".join(index.shown for index in indices)
    return f"loop {names}" if len(indices) == 1 else f"loops {names}"


def format_expected_value(var: Var, value: Expr) -> str:
    """Return the reason of the guard that specializes `var` to `value`."""
    return f"{var.shown} has its link-time value {format_expr(value)}"


def format_names(scalars: Iterable[Var]) -> str:
    """Return the source names of `scalars`, sorted and separated by commas."""
    return ", ".join(sorted({var.shown for var in scalars}))
