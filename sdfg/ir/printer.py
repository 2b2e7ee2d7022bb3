"""The text form of SDFGs, for reports and golden tests."""

from collections.abc import Iterator
from typing import assert_never

from sdfg.ir.expressions import Address, Const, Expr, Field, FloatConst, Memlet, Op, Var
from sdfg.ir.nodes import (
    SDFG,
    Allocate,
    Assume,
    Block,
    Body,
    Branch,
    Call,
    Exit,
    Guard,
    Hook,
    HookRole,
    Loop,
    Node,
    Opaque,
    Schedule,
    Tasklet,
    Unit,
    While,
    get_display_name,
)
from sdfg.ir.operations import INFIX, PREFIX
from sdfg.ir.types import Type

_LEVELS = ("or", "and", "bitor", "xor", "bitand", "eq ne", "lt le gt ge", "shl shr", "add sub")
PRECEDENCE = {
    name: level
    for level, names in enumerate((*_LEVELS, "mul div rem"), 1)
    for name in names.split()
}
UNARY_PRECEDENCE = max(PRECEDENCE.values()) + 1


def format_expr(expr: Expr, outer_precedence: int = 0) -> str:
    """Return `expr` as text, in the source's names. Integer conversions that preserve the value are
    omitted.
    """
    match expr:
        case Const():
            return str(expr.value)
        case FloatConst():
            return repr(float.fromhex(expr.literal)) if "0x" in expr.literal else expr.literal
        case Var():
            return expr.shown
        case Memlet():
            return (
                _format_path(expr) if expr.path else "*" + format_expr(expr.base, UNARY_PRECEDENCE)
            )
        case Address():
            return "&" + _format_path(expr)
        case Op():
            return _format_op(expr, outer_precedence)
        case _:
            assert_never(expr)


def _format_path(expr: Memlet | Address) -> str:
    text = format_expr(expr.base, UNARY_PRECEDENCE)
    for step in expr.path:
        if not isinstance(step, Field):
            text += f"[{format_expr(step.value)}]"
        elif step.name:
            text += "." + step.name
        elif step.offset:
            text += f".+{step.offset}"
    return text


def _format_op(expr: Op, outer_precedence: int) -> str:
    name, args = expr.name, expr.args
    if name in INFIX:
        level = PRECEDENCE[name]
        text = f"{format_expr(args[0], level)} {INFIX[name]} {format_expr(args[1], level + 1)}"
        return f"({text})" if level < outer_precedence else text
    if name in PREFIX:
        return PREFIX[name] + format_expr(args[0], UNARY_PRECEDENCE)
    if name == "select":
        text = "{} ? {} : {}".format(*(format_expr(arg, 1) for arg in args))
        return f"({text})" if outer_precedence else text
    if name == "cast":
        is_integer_cast = expr.type.is_integer and args[0].type.is_integer
        if is_integer_cast and (not expr.wraps or expr.type is Type.I64):
            return format_expr(args[0], outer_precedence)
        name = expr.type
    return f"{name}({', '.join(map(format_expr, args))})"


def format_node_header(node: Node) -> str:
    match node:
        case Tasklet():
            return f"{format_expr(node.target)} = {format_expr(node.value)}"
        case Call():
            result = f"{node.result.shown} = " if node.result else ""
            arguments = ", ".join(map(format_expr, node.args))
            return f"{result}call {get_display_name(node.function)}({arguments})"
        case Branch():
            return f"if {format_expr(node.condition)}"
        case While():
            return f"while {format_expr(node.condition)}"
        case Loop():
            span = f"{node.index.shown} in {format_expr(node.start)}:{format_expr(node.stop)}"
            is_sequential = node.schedule is Schedule.SEQUENTIAL
            return f"loop {span}" if is_sequential else f"map {span} [{node.schedule}]"
        case Block():
            return f"block {node.label}"
        case Exit():
            return f"exit {node.label}"
        case Allocate():
            return f"allocate {node.pointer.shown}, {format_expr(node.size)} bytes"
        case Opaque():
            return f"opaque: {node.reason}"
        case Hook():
            kind = "hook" if node.role is HookRole.REGION else "mark"
            return f"{kind} {node.number}({', '.join(var.shown for var in node.slots)})"
        case Assume():
            return f"assume {node.low} <= {format_expr(node.value)} <= {node.high}"
        case Guard():
            return f"guard {format_expr(node.condition)}  # {node.reason}"
        case _:
            assert_never(node)


def _format_lines(body: Body, indent: str) -> Iterator[str]:
    for node in body:
        if isinstance(node, Block) and not node.label:
            yield from _format_lines(node.body, indent)
            continue
        yield indent + format_node_header(node)
        if isinstance(node, Branch):
            yield from _format_lines(node.then, indent + "  ")
            if node.otherwise:
                yield indent + "else"
                yield from _format_lines(node.otherwise, indent + "  ")
        elif isinstance(node, While | Loop | Block | Allocate):
            yield from _format_lines(node.body, indent + "  ")


def format_body(body: Body, indent: str = "") -> str:
    return "".join(line + "\n" for line in _format_lines(body, indent))


def format_sdfg(sdfg: SDFG) -> str:
    params = ", ".join(f"{var.shown}: {var.type}" for var in sdfg.params)
    result = f" -> {sdfg.result.type}" if sdfg.result else ""
    return f"sdfg {sdfg.shown}({params}){result}  # {sdfg.loc}\n" + format_body(sdfg.body, "  ")


def format_unit(unit: Unit) -> str:
    return "\n".join([f"unit {unit.source}\n", *map(format_sdfg, unit.functions)])
