"""The printer of IR expressions as C, which keeps the user's variable names."""

import re
from collections.abc import Mapping
from typing import assert_never

from sdfg.ir.expressions import (
    Address,
    Const,
    Expr,
    FloatConst,
    Memlet,
    Op,
    OpFlags,
    Var,
    variables,
)
from sdfg.ir.operations import COMPARISONS, INFIX, MATH, PREFIX
from sdfg.ir.printer import PRECEDENCE, UNARY_PRECEDENCE
from sdfg.ir.types import C_TYPE_NAMES, Type, get_integer_type
from sdfg.linkstage.targets.c import vector_math
from sdfg.passes.analysis.reductions import is_never_negative
from sdfg.passes.symbolic.polynomial import Poly

_KEYWORDS = re.compile(
    r"auto|break|case|char|const|continue|default|do|double|else|enum|extern|float|for|goto|if"
    r"|inline|int|long|register|restrict|return|short|signed|sizeof|static|struct|switch|typedef"
    r"|union|unsigned|void|volatile|while|asm|typeof|linux|unix"
)
_RESERVED = re.compile(_KEYWORDS.pattern + r"|(?i:sdfg).*|[_\d].*|")
_POSTFIX_PRECEDENCE = UNARY_PRECEDENCE + 1
_LITERAL_SUFFIX = {Type.I32: "", Type.U32: "u", Type.I64: "L", Type.U64: "uL"}
_MATH_SUFFIX = {Type.F32: "f", Type.F64: "", Type.LONG_DOUBLE: "l"}
_MAY_OVERFLOW = ("add", "sub", "mul", "neg", "shl")
_TYPE_GENERIC = ("isnan", "isinf", "isinf_sign", "isfinite", "signbit")

PrintedExpr = tuple[str, int]  # The C text, and the precedence of its outermost operator.


def is_keyword(name: str) -> bool:
    return bool(_KEYWORDS.fullmatch(name))


class NameTable:
    """A table of unique C identifiers, which equal the user's names where possible."""

    def __init__(self) -> None:
        self._names: dict[object, str] = {}
        self._used_names: set[str] = set()

    def get_identifier(self, key: object, preferred_name: str) -> str:
        """Return the identifier for `key`, derived from `preferred_name` on first use."""
        if key not in self._names:
            # No name ends in an underscore, so macros can form such names by token pasting.
            base = re.sub(r"\W+", "_", preferred_name, flags=re.ASCII).rstrip("_")[:60]
            name = base = f"v_{base}".rstrip("_") if _RESERVED.fullmatch(base) else base
            count = 1
            while name in self._used_names:
                count += 1
                name = f"{base}_{count}"
            self._names[key] = name
            self._used_names.add(name)
        return self._names[key]


class ExpressionPrinter:
    address_space = ""  # The qualifier of pointee types.
    may_fuse = True  # The C compiler contracts some products despite -ffp-contract=off.
    expands_powers = True  # The C compiler expands `__builtin_powi` like the host compiler.

    def __init__(
        self, pointees: Mapping[Var, Type], tracks_sqrt: bool, has_vector_math: bool = True
    ) -> None:
        """Create a printer that declares each pointer in `pointees` with that element type, and any
        other as `char *`.

        With `tracks_sqrt` the compiler does not set errno, so the printed code records domain
        errors itself.
        """
        self.names = NameTable()
        self.domain_flags: dict[str, Type] = {}  # The variables that record domain errors.
        self._pointees = pointees
        self._tracks_sqrt, self._has_vector_math = tracks_sqrt, has_vector_math

    def get_name(self, var: Var) -> str:
        return self.names.get_identifier(var, var.shown)

    def format_pointee(self, var: Var) -> str:
        return C_TYPE_NAMES[self._pointees[var]] if var in self._pointees else "char"

    def format_type(self, var: Var) -> str:
        is_pointer = var.type is Type.PTR
        return (
            f"{self.address_space}{self.format_pointee(var)} *"
            if is_pointer
            else C_TYPE_NAMES[var.type] + " "
        )

    def print(self, expr: Expr, outer_precedence: int = 0) -> str:
        """Return `expr` as C, in parentheses if its precedence is below `outer_precedence`."""
        text, precedence = self._print_expression(expr)
        return f"({text})" if precedence < outer_precedence else text

    def _print_cast(self, c_type: str, expr: Expr) -> PrintedExpr:
        return f"({c_type}){self.print(expr, UNARY_PRECEDENCE)}", UNARY_PRECEDENCE

    def _print_expression(self, expr: Expr) -> PrintedExpr:
        match expr:
            case Const():
                return _print_integer(expr)
            case FloatConst():
                return _print_float(expr)
            case Var() if expr.type is Type.PTR:
                return f"(void *){self.get_name(expr)}", UNARY_PRECEDENCE
            case Var():
                return self.get_name(expr), _POSTFIX_PRECEDENCE
            case Memlet():
                return self._print_memlet(expr)
            case Address():
                return (
                    f"(void *)({self._print_byte_address(expr.base, compute_byte_offset(expr))})",
                    UNARY_PRECEDENCE,
                )
            case Op():
                return self._print_operation(expr)
            case _:
                assert_never(expr)

    def _print_pointer(self, base: Expr, pointee: str) -> str:
        if isinstance(base, Var):
            name = self.get_name(base)
            return (
                name
                if self.format_pointee(base) == pointee
                else f"(({self.address_space}{pointee} *){name})"
            )
        return f"(({pointee} *){self.print(base, UNARY_PRECEDENCE)})"

    def _print_byte_address(self, base: Expr, offset: Poly) -> str:
        pointer = self._print_pointer(base, "char")
        return f"{pointer} + {self.print(offset.to_expr(), PRECEDENCE['mul'])}"

    def _print_memlet(self, memlet: Memlet) -> PrintedExpr:
        c_type, offset = C_TYPE_NAMES[memlet.type], compute_byte_offset(memlet)
        index, remainder = offset.divide(Poly.from_value(memlet.type.size))
        if remainder:
            address = self._print_byte_address(memlet.base, offset)
            return f"*({self.address_space}{c_type} *)({address})", UNARY_PRECEDENCE
        return (
            f"{self._print_pointer(memlet.base, c_type)}[{self.print(index.to_expr())}]",
            _POSTFIX_PRECEDENCE,
        )

    def _print_operation(self, expr: Op) -> PrintedExpr:
        name, args, type = expr.name, expr.args, expr.type
        if name == "cast":
            return self._print_cast(C_TYPE_NAMES[type], args[0])
        if name == "select":
            condition, if_true, if_false = (self.print(arg, 1) for arg in args)
            return f"{condition} ? {if_true} : {if_false}", 0
        if name == "usually":
            return self._print_expression(args[0])
        if name == "power":
            return self._print_power(expr)
        is_limited_range = bool(expr.flags & OpFlags.PLAIN_COMPLEX)
        if (name == "mul" or (name == "div" and is_limited_range)) and all(
            a.type.is_complex for a in args
        ):
            return self._print_call(
                f"sdfg_{'limited_' if is_limited_range else ''}{name}_{type}", args
            )
        if name == "rem" and type.size in (4, 8) and not isinstance(args[1], Const):
            return self._print_call(f"sdfg_rem_{type}", args)
        if name in INFIX or name in PREFIX:
            return (
                self._print_wrapping_operator(expr)
                if _needs_wider_type(expr)
                else self._print_operator(expr)
            )
        if name == "floordiv" and isinstance(args[1], Const) and args[1].value.bit_count() == 1:
            return self._print_operator(
                Op("shr", (args[0], Const(args[1].value.bit_length() - 1)), type)
            )
        if name in ("min", "max", "minimum", "maximum", "floordiv"):
            return self._print_call(f"sdfg_{name}_{type if type.size >= 4 else Type.I32}", args)
        if name in MATH:
            return self._print_math_call(expr)
        is_64_bit = args[0].type.size == 8
        builtins = {
            "abs": "labs" if is_64_bit else "abs",
            "popcount": "popcountl" if is_64_bit else "popcount",
        }
        return self._print_call("__builtin_" + builtins.get(name, name), args)

    def _print_operator(self, expr: Op) -> PrintedExpr:
        if expr.name in PREFIX:
            return PREFIX[expr.name] + self.print(
                expr.args[0], _POSTFIX_PRECEDENCE
            ), UNARY_PRECEDENCE
        precedence = PRECEDENCE[expr.name]
        left, right = (self.print(arg, precedence + index) for index, arg in enumerate(expr.args))
        if expr.name == "sub" and expr.type.is_real and self.may_fuse:
            left, right = (
                f"sdfg_prevent_fma({text})"
                if isinstance(arg, Op) and arg.name == "mul" and not arg.flags & OpFlags.CONTRACT
                else text
                for text, arg in zip((left, right), expr.args, strict=True)
            )
        return f"{left} {INFIX[expr.name]} {right}", precedence

    def _print_wrapping_operator(self, expr: Op) -> PrintedExpr:
        wide_type = get_integer_type(max(expr.type.size, 4), signed=expr.name not in _MAY_OVERFLOW)
        args = tuple(Op("cast", (arg,), wide_type) for arg in expr.args)
        return self._print_cast(C_TYPE_NAMES[expr.type], Op(expr.name, args, wide_type))

    def _print_call(self, function: str, args: tuple[Expr, ...], *extra_args: str) -> PrintedExpr:
        return (
            f"{function}({', '.join([*map(self.print, args), *extra_args])})",
            _POSTFIX_PRECEDENCE,
        )

    def _print_power(self, expr: Op) -> PrintedExpr:
        """Print the integer power `expr` with the host's order of multiplications. libgcc uses
        repeated squaring, and gcc's inline expansion another order.
        """
        if OpFlags.UNFOLDED in expr.flags:
            return self._print_call(f"sdfg_power_{expr.type}", expr.args)
        if isinstance(expr.args[1], Const) and self.expands_powers:
            return self._print_call("__builtin_powi" + _MATH_SUFFIX[expr.type], expr.args)
        return self._print_call(f"sdfg_expanded_power_{expr.type}", expr.args)

    def _print_math_call(self, expr: Op) -> PrintedExpr:
        name, args, type = expr.name, expr.value_args, expr.args[0].type.component
        if type is not Type.LONG_DOUBLE and name in ("fmin", "fmax"):
            # For zeros of opposite signs, the library returns its second operand, which is where
            # the compiler puts a constant.
            return self._print_call(
                f"sdfg_{name}_{type}", args[::-1] if isinstance(args[0], FloatConst) else args
            )
        if expr.flags & OpFlags.VECTOR_MATH and self._has_vector_math:
            variant = (Op("cast", (arg,), type) for arg in expr.args[len(args) :])
            return self._print_call(vector_math.get_wrapper_name(expr), (*args, *variant))
        is_constant = expr.flags & OpFlags.UNFOLDED and not variables(expr)
        if is_constant or expr.flags & OpFlags.OPAQUE_OPERANDS:
            texts = (f"sdfg_prevent_folding({self.print(arg)})" for arg in args)
            return self._print_call(f"__builtin_{name}{_MATH_SUFFIX[type]}", (), *texts)
        is_tracked = self._tracks_sqrt and not expr.flags & OpFlags.NO_ERRNO
        if name == "sqrt" and is_tracked and not is_never_negative(args[0]):
            # gcc does not vectorize a loop that updates one flag under several conditions.
            flag = f"sdfg_negative_{len(self.domain_flags)}_"
            self.domain_flags[flag] = get_integer_type(type.size, signed=True)
            return self._print_call(f"sdfg_sqrt_{type}", args, f"&{flag}")
        return self._print_call(
            f"__builtin_{name}{'' if name in _TYPE_GENERIC else _MATH_SUFFIX[type]}", args
        )


def _needs_wider_type(expr: Op) -> bool:
    may_overflow = expr.name in _MAY_OVERFLOW and expr.wraps and expr.type.is_signed
    is_narrow = expr.type.size < 4 and expr.type is not Type.BOOL and expr.name not in COMPARISONS
    return expr.type.is_integer and (may_overflow or is_narrow)


def compute_byte_offset(expr: Memlet | Address) -> Poly:
    access = Memlet(expr.base, expr.path, Type.U8)
    return sum(
        (Poly.from_value(step.value) * step.stride for step in access.indices),
        Poly.from_value(access.offset),
    )


def _print_integer(constant: Const) -> PrintedExpr:
    value, type = constant.value, constant.type
    if (type in _LITERAL_SUFFIX and value != type.min_value) or (
        value == 0 and type in _LITERAL_SUFFIX
    ):
        return (
            f"{value}{_LITERAL_SUFFIX[type]}",
            UNARY_PRECEDENCE if value < 0 else _POSTFIX_PRECEDENCE,
        )
    if abs(value) < 1 << 63:
        text = f"{value}L"
    else:
        high, low = divmod(Type.U128.wrap(value), 1 << 64)
        text = f"((unsigned __int128){high}uL << 64 | {low}uL)"
    return f"({C_TYPE_NAMES[type]}){text}", UNARY_PRECEDENCE


def _print_float(constant: FloatConst) -> PrintedExpr:
    literal, suffix = constant.literal, _MATH_SUFFIX[constant.type]
    if literal == "nan":
        return f'__builtin_nan{suffix}("")', _POSTFIX_PRECEDENCE
    if literal.endswith("inf"):
        return f"{literal[:-3]}__builtin_inf{suffix}()", UNARY_PRECEDENCE
    if constant.type is Type.F64:
        literal = repr(float.fromhex(literal))  # The shortest decimal that reads back the same.
    return literal + suffix, UNARY_PRECEDENCE
