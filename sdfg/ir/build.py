"""Constructors for expressions. They fold integer constants and never touch floating point."""

import operator
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import replace
from functools import reduce

from sdfg.ir import build
from sdfg.ir.expressions import (
    Address,
    Const,
    Expr,
    FloatConst,
    Index,
    Memlet,
    Op,
    OpFlags,
    Step,
    Var,
    map_operands,
    variables,
)
from sdfg.ir.nodes import Body, Branch, Location
from sdfg.ir.operations import COMPARISONS
from sdfg.ir.types import Type

TRUE = Const(1, Type.BOOL)
FALSE = Const(0, Type.BOOL)
ZERO = Const(0)
ONE = Const(1)

_INVERSE_COMPARISONS = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}


def _divide_truncating(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_INTEGER_OPERATORS: dict[str, Callable[..., int]] = {
    **{name: getattr(operator, name) for name in (*COMPARISONS, "add", "sub", "mul", "xor")},
    **{name: getattr(operator, name) for name in ("neg", "invert", "floordiv", "abs")},
    "div": _divide_truncating,
    "rem": lambda a, b: a - b * _divide_truncating(a, b),
    "shl": operator.lshift,
    "shr": operator.rshift,
    "bitand": operator.and_,
    "bitor": operator.or_,
    "min": min,
    "max": max,
}


def real(value: float, type: Type = Type.F64) -> FloatConst:
    return FloatConst(float(value).hex(), type)


def zero(type: Type) -> Expr:
    if type.is_complex:
        return Op("complex", (zero(type.component),) * 2, type)
    return real(0.0, type) if type.is_real else Const(0, type)


def op(name: str, args: tuple[Expr, ...], type: Type, flags: OpFlags = OpFlags.NONE) -> Expr:
    match name:
        case "cast":
            return cast(args[0], type, wraps=bool(flags & OpFlags.WRAPS))
        case "select":
            return select(*args)
        case "and":
            return all_of(args)
        case "or":
            return any_of(args)
        case "not":
            return negate(args[0])
        case "usually" if isinstance(args[0], Const) or _is_expected_value(args[0]):
            return args[0]
    if args[0].type.is_integer and name in _INTEGER_OPERATORS:
        folded = _fold_integers(name, args, type)
        if folded is not None:
            return folded
    return Op(name, args, type, flags)


def _is_expected_value(expr: Expr) -> bool:
    return isinstance(expr, Op) and expr.name == "usually"


def _fold_integers(name: str, args: tuple[Expr, ...], type: Type) -> Expr | None:
    first, last = (arg.value if isinstance(arg, Const) else None for arg in (args[0], args[-1]))
    if first is not None and last is not None:
        if name in ("div", "rem", "floordiv") and last == 0:
            return None
        if name in ("shl", "shr") and not 0 <= last < 8 * type.size:
            return None
        return Const(type.wrap(int(_INTEGER_OPERATORS[name](*(first, last)[: len(args)]))), type)
    if (name in ("add", "sub") and last == 0) or (name in ("mul", "div", "floordiv") and last == 1):
        return args[0]
    if (name, first) in (("add", 0), ("mul", 1)) or (name in ("min", "max") and args[0] == args[1]):
        return args[1]
    return None


def cast(value: Expr, type: Type, wraps: bool = True) -> Expr:
    """Return `value` converted to `type` by C's rules. `wraps=False` asserts that an
    integer fits."""
    source = value.type
    if source is type:
        return value
    if type is Type.BOOL:
        return cast_to_bool(value)
    if isinstance(value, Const) and not type.is_floating:
        return Const(type.wrap(value.value), type)
    if isinstance(value, Const) and type in (Type.F32, Type.F64) and abs(value.value) < 1 << 24:
        return real(value.value, type)  # This is exact, so the rounding mode does not matter.
    if not (source.is_integer and type.is_integer):
        return Op("cast", (value,), type)
    if isinstance(value, Op) and value.name == "cast" and not value.wraps:
        inner = value.args[0]
        if inner.type.is_integer:
            return cast(inner, type, wraps and not type.can_represent(source))
    is_lossy = wraps and not type.can_represent(source)
    return Op("cast", (value,), type, OpFlags.WRAPS if is_lossy else OpFlags.NONE)


def cast_to_bool(value: Expr) -> Expr:
    if value.type is Type.BOOL:
        return value
    if isinstance(value, Op) and value.name == "cast" and value.args[0].type is Type.BOOL:
        return value.args[0]
    return compare("ne", value, zero(value.type))


def compare(name: str, left: Expr, right: Expr) -> Expr:
    return op(name, (left, right), Type.BOOL)


def negate(condition: Expr) -> Expr:
    match condition:
        case Const(value=value):
            return FALSE if value else TRUE
        case Op(name="not", args=(inner,)):
            return inner
        case Op(name=name, args=args) if (
            name in _INVERSE_COMPARISONS and not args[0].type.is_floating
        ):
            return Op(_INVERSE_COMPARISONS[name], args, Type.BOOL)
    return Op("not", (condition,), Type.BOOL)


def _join_conditions(name: str, conditions: Iterable[Expr], neutral: Const) -> Expr:
    operands = [condition for condition in conditions if condition != neutral]
    if negate(neutral) in operands:
        return negate(neutral)
    return reduce(lambda a, b: Op(name, (a, b), Type.BOOL), operands) if operands else neutral


def all_of(conditions: Iterable[Expr]) -> Expr:
    return _join_conditions("and", conditions, TRUE)


def any_of(conditions: Iterable[Expr]) -> Expr:
    return _join_conditions("or", conditions, FALSE)


def select(condition: Expr, then: Expr, otherwise: Expr) -> Expr:
    if isinstance(condition, Const):
        return then if condition.value else otherwise
    return Op("select", (condition, then, otherwise), then.type)


def _create_binary_builder(name: str) -> Callable[[Expr, Expr | int], Expr]:
    def build_operation(left: Expr, right: Expr | int) -> Expr:
        if isinstance(right, int):
            right = real(float(right)) if left.type.is_real else Const(right, left.type)
        return op(name, (left, right), left.type)

    return build_operation


add = _create_binary_builder("add")
sub = _create_binary_builder("sub")
mul = _create_binary_builder("mul")
floordiv = _create_binary_builder("floordiv")
minimum = _create_binary_builder("min")
maximum = _create_binary_builder("max")


def multiply_all(factors: Iterable[Expr]) -> Expr:
    """Return the product of `factors`, which must not be empty."""
    return reduce(lambda left, right: mul(left, right), factors)


def expect_value(value: Expr, expected: int) -> Expr:
    """Return `value`, annotated as probably equal to `expected`."""
    return op("usually", (value, Const(expected)), Type.I64)


def select_variant(call: Op, variant: Expr) -> Op:
    """Return the math function `call`, computed by the version in glibc that `variant` numbers."""
    flags = call.flags & ~OpFlags.CALLER_VARIANT | OpFlags.VECTOR_MATH | OpFlags.HOST_VARIANT
    return Op(call.name, (*call.args, variant), call.type, flags)


def ceildiv(value: Expr, divisor: Expr | int) -> Expr:
    return floordiv(sub(add(value, divisor), 1), divisor)


def address(base: Expr, path: tuple[Step, ...]) -> Expr:
    if isinstance(base, Address):
        return Address(base.base, _concatenate_paths(base.path, path))
    return Address(base, path) if path else base


def memlet(base: Expr, path: tuple[Step, ...], type: Type) -> Memlet:
    if isinstance(base, Address):
        return Memlet(base.base, _concatenate_paths(base.path, path), type)
    return Memlet(base, path, type)


def array_element(base: Expr, type: Type, *subscripts: tuple[Expr, Expr | int]) -> Memlet:
    """Return an element of the dense array at `base`. Each of `subscripts` is a value and its
    stride in elements.
    """
    steps = (Index(value, mul(Const(type.size), stride)) for value, stride in subscripts)
    return Memlet(base, tuple(steps), type)


def buffer_element(buffer: Var, type: Type, *subscripts: tuple[Expr, Expr | int]) -> Memlet:
    """Return an element of `buffer`, an allocation that a pass has created and that is its own
    container.
    """
    return Memlet(buffer, array_element(buffer, type, *subscripts).path, type, buffer.name)


def _concatenate_paths(first: tuple[Step, ...], second: tuple[Step, ...]) -> tuple[Step, ...]:
    """Concatenate paths, so that `(p + i)[j]` becomes `p[i + j]`."""
    if first and second:
        left, right = first[-1], second[0]
        if isinstance(left, Index) and isinstance(right, Index) and left.stride == right.stride:
            total = op("add", (left.value, right.value), Type.I64, OpFlags.WRAPS)
            return (*first[:-1], Index(total, left.stride), *second[1:])
    return first + second


def fold_null_tests(expr: Expr, pointers: Container[Expr]) -> Expr:
    """Return `expr` with its null tests folded for `pointers`, which are known to be non-null."""
    match expr:
        case Op(name="eq" | "ne", args=(pointer, Const(value=0))) if pointer in pointers:
            return TRUE if expr.name == "ne" else FALSE
    return fold_root(map_operands(expr, lambda operand: fold_null_tests(operand, pointers)))


def fold_root(expr: Expr) -> Expr:
    """Fold the root of `expr` again, after its operands have changed."""
    match expr:
        case Op():
            return op(expr.name, expr.args, expr.type, expr.flags)
        case Memlet(base=Address() as base) if not expr.container:
            return replace(expr, base=base.base, path=_concatenate_paths(base.path, expr.path))
        case Address():
            return address(expr.base, expr.path)
    return expr


def substitute(expr: Expr, values: Mapping[Var, Expr]) -> Expr:
    if isinstance(expr, Var):
        return values.get(expr, expr)
    if values.keys().isdisjoint(variables(expr)):
        return expr
    if isinstance(expr, Op) and expr.name == "usually" and expr.args[0] in values:
        return substitute(expr.args[0], values)  # A known value overrides the expected one.
    changed = map_operands(expr, lambda operand: substitute(operand, values))
    return expr if changed is expr else fold_root(changed)


def branch(condition: Expr, then: Body, loc: Location, otherwise: Body = ()) -> Body:
    """Return the nodes for `if condition: then else: otherwise`, folded if `condition` is
    constant."""
    if condition in (build.TRUE, build.FALSE):
        return then if condition == build.TRUE else otherwise
    return (Branch(condition, then, otherwise, loc),)
