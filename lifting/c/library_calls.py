"""Lowers calls to libm and libc to IR operations and loops."""

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Op
from sdfg.ir.operations import MATH
from sdfg.ir.types import Type
from sdfg.lifting.builder import Builder
from sdfg.lifting.c.context import FileContext
from sdfg.lifting.c.libclang import AstNode, CursorKind
from sdfg.lifting.c.types import CType, get_ctype

_INTEGER_FUNCTIONS = {
    **dict.fromkeys(("abs", "labs", "llabs"), "abs"),
    **dict.fromkeys(("popcount", "popcountl", "popcountll"), "popcount"),
}
_STREAM_ARGUMENT_INDEX = {"printf": None, "puts": None, "fprintf": 0, "fputs": 1}
_INTEGER_RESULT_PREFIXES = ("isnan", "isinf", "isfinite", "signbit", "lr", "llr")


def resolve_library_name(name: str, in_system_header: bool, file: FileContext) -> str | None:
    """Return the C library's name for the function `name`, or None if it is a user function.

    A definition in `file` overrides the library's. So does a declaration outside system headers, if
    builtins are disabled.
    """
    if name.startswith("__builtin_"):
        return name.removeprefix("__builtin_")
    is_builtin = file.dialect.has_builtins and name not in file.dialect.excluded_builtins
    return name if name not in file.defined_functions and (is_builtin or in_system_header) else None


def find_printed_values(statement: AstNode, file: FileContext) -> list[AstNode] | None:
    """Return the non-literal arguments of the output call `statement`. Return None if it is not an
    output call, or if it passes a pointer other than a string literal or the stream.
    """
    if statement.kind != CursorKind.CALL:
        return None
    callee, *arguments = statement.children
    name = callee.strip_wrappers().name if callee.strip_wrappers().kind == CursorKind.NAME else ""
    if name not in _STREAM_ARGUMENT_INDEX or name in file.defined_functions:
        return None
    values = [
        argument for argument in arguments if argument.strip_wrappers().kind != CursorKind.STRING
    ]
    streams = [
        argument
        for index, argument in enumerate(arguments)
        if index == _STREAM_ARGUMENT_INDEX[name]
    ]
    has_pointer = any(
        get_ctype(value).scalar_type in (None, Type.PTR) for value in values if value not in streams
    )
    return None if has_pointer else values


def is_supported_function(name: str) -> bool:
    """Return whether a call to the library function `name` can be lifted for some arguments."""
    return name in ("memcpy", "memset", *_INTEGER_FUNCTIONS) or bool({name, name[:-1]} & set(MATH))


def find_operation(name: str, args: tuple[Expr, ...], result_type: Type | None) -> str | None:
    """Return the IR operation for the library function `name` with operands `args` and
    `result_type`, or None if there is none.
    """
    if result_type is None or not args:
        return None
    if name in _INTEGER_FUNCTIONS:
        return _INTEGER_FUNCTIONS[name] if len(args) == 1 and args[0].type.is_integer else None
    if name == "complex":
        return name
    suffix = {Type.F32: "f", Type.LONG_DOUBLE: "l"}.get(args[0].type.component, "")
    is_type_generic = name in ("isnan", "isinf", "isinf_sign", "isfinite", "signbit")
    base = (
        name
        if is_type_generic
        else name[: len(name) - len(suffix)]
        if name.endswith(suffix)
        else ""
    )
    if base not in MATH or MATH[base].arity != len(args) or not args[0].type.is_floating:
        return None
    # A function with a mismatched prototype must not get the library's semantics.
    returns_integer = base.startswith(_INTEGER_RESULT_PREFIXES)
    matches_prototype = (
        result_type.is_integer
        if returns_integer
        else result_type.component is args[0].type.component
    )
    return base if matches_prototype else None


def _count_elements(size: Expr, pointee: CType) -> tuple[Expr, Type]:
    """Return the element count and element type that cover `size` bytes: the scalar type of
    `pointee` if it divides `size`, and otherwise bytes.
    """
    while pointee.is_array:
        pointee = pointee.target
    type = pointee.scalar_type
    if type not in (None, Type.BOOL, Type.LONG_DOUBLE) and (
        count := _divide_exactly(size, pointee.size)
    ):
        return build.cast(count, Type.I64), type or Type.U8
    return build.cast(size, Type.I64), Type.U8


def _divide_exactly(size: Expr, divisor: int) -> Expr | None:
    match size:
        case Const(value=value) if value % divisor == 0:
            return Const(value // divisor, size.type)
        case Op(name="mul", args=(left, right)):
            for factor, other_factor in ((right, left), (left, right)):
                if quotient := _divide_exactly(factor, divisor):
                    return build.op("mul", (other_factor, quotient), size.type, size.flags)
        case Op(name="cast", args=(operand,)) if operand.type.is_signed and not _is_wrapping(
            operand
        ):
            quotient = _divide_exactly(operand, divisor)
            return quotient and build.cast(quotient, size.type)
    return None


def _is_wrapping(expr: Expr) -> bool:
    return isinstance(expr, Op) and expr.wraps


def emit_memcpy(builder: Builder, target: Expr, source: Expr, size: Expr, pointee: CType) -> None:
    count, type = _count_elements(size, pointee)
    target, source = builder.copy_to_temporary(target), builder.copy_to_temporary(source)
    builder.emit_element_loop(
        count,
        lambda index: builder.emit_assignment(
            build.array_element(target, type, (index, 1)),
            build.array_element(source, type, (index, 1)),
        ),
    )


def emit_memset(builder: Builder, target: Expr, byte: Expr, size: Expr, pointee: CType) -> None:
    if isinstance(byte, Const) and byte.value == 0:
        count, type = _count_elements(size, pointee)
        value = build.zero(type)
    else:
        count = build.cast(size, Type.I64)
        value = builder.copy_to_temporary(build.cast(byte, Type.U8))
    target = builder.copy_to_temporary(target)
    builder.emit_element_loop(
        count,
        lambda index: builder.emit_assignment(
            build.array_element(target, value.type, (index, 1)), value
        ),
    )
