"""Scalar arithmetic where Python's numbers differ from NumPy's.

Python integers never wrap. They are stored in 64 bits, and overflow raises OverflowError. Most have
a small known interval, so they need no check and the analyses treat them like C integers.
"""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from itertools import product
from math import inf
from typing import Any

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, OpFlags
from sdfg.ir.types import Type
from sdfg.python_frontend.arrays import ufunc_scalars
from sdfg.python_frontend.arrays.builder import KernelContext
from sdfg.python_frontend.arrays.shape_constraints import compare_le
from sdfg.python_frontend.arrays.ufunc_scalars import (
    OPERATIONS,
    build_comparison,
    convert_expr,
    create_constant_like,
)
from sdfg.python_frontend.arrays.values import (
    Array,
    Interval,
    Scalar,
    Value,
    Variant,
    as_scalar,
    describe_value,
)
from sdfg.python_frontend.arrays.variants import select_scalar
from sdfg.python_frontend.dtypes import DTYPES
from sdfg.python_frontend.errors import (
    TranslationError,
    UnsupportedOverflowError,
    UnsupportedValueError,
    create_unsupported_error,
)

_RING_OPERATIONS: dict[str, tuple[str, Callable[[Any, Any], Any]]] = {
    "add": ("add", operator.add),
    "subtract": ("sub", operator.sub),
    "multiply": ("mul", operator.mul),
}
OVERFLOW_MESSAGE = "a Python integer in a kernel does not fit in 64 bits"
_SAFE_MAGNITUDE = 1 << 61
_MAX_COUNTER_STEP = 1 << 16  # A counter with this step takes days to overflow.
COUNTER_INTERVAL = (-3 << 60, 3 << 60)  # For a counter that starts within `_SAFE_MAGNITUDE`.


def fits_in_type(interval: Interval, type: Type) -> bool:
    return type.min_value <= interval[0] and interval[1] <= type.max_value


def build_range_test(value: Expr, low: int, high: int) -> Expr:
    limits = (Const(limit, value.type) for limit in (low, high))
    return build.all_of((compare_le(next(limits), value), compare_le(value, next(limits))))


def coerce_scalar(cx: KernelContext, scalar: Scalar, type: Type) -> Expr:
    """Convert `scalar` to `type`, and emit a range check if `scalar` is a Python integer."""
    if not (scalar.type.is_integer and type.is_integer) or type is Type.BOOL:
        return convert_expr(scalar.expr, type)
    if scalar.is_weak and not fits_in_type(scalar.interval, type):
        value = cx.freeze_value(scalar.expr)
        limits = (
            max(type.min_value, value.type.min_value),
            min(type.max_value, value.type.max_value),
        )
        message = f"Python integer out of bounds for {DTYPES[type]}"
        cx.emit_deferred_check(build_range_test(value, *limits), OverflowError, message)
        return build.cast(value, type)
    return build.cast(scalar.expr, type, wraps=not fits_in_type(scalar.interval, type))


def is_counter_interval(interval: Interval) -> bool:
    return all(abs(bound) <= _SAFE_MAGNITUDE or bound in COUNTER_INTERVAL for bound in interval)


def check_element(cx: KernelContext, scalar: Scalar, type: Type) -> Scalar:
    """Emit the checks that NumPy makes when it stores `scalar` in an array of `type`, and return
    `scalar`.
    """
    if scalar.is_weak and scalar.type.is_complex and not (type.is_complex or type is Type.BOOL):
        raise TranslationError(f"a complex number cannot be converted to {DTYPES[type]}", TypeError)
    if not type.is_integer or type is Type.BOOL or scalar.type.is_complex:
        return scalar
    if scalar.type.is_integer:
        return replace(scalar, is_weak=True)
    value = cx.freeze_value(scalar.expr)
    is_number = build.negate(ufunc_scalars.is_nan(value))
    cx.emit_deferred_check(is_number, ValueError, "cannot convert float NaN to integer")
    limit = create_constant_like(value, float(type.min_value - 1))  # May round up by 1.
    is_above = build_comparison(
        "ge" if ufunc_scalars.get_constant_value(limit) == type.min_value else "gt", value, limit
    )
    is_in_range = ufunc_scalars.bit_and(
        is_above, build_comparison("lt", value, create_constant_like(value, type.max_value + 1.0))
    )
    message = f"Python integer out of bounds for {DTYPES[type]}"
    cx.emit_deferred_check(
        ufunc_scalars.bit_or(is_in_range, build.negate(is_number)), OverflowError, message
    )
    return replace(scalar, expr=value)


def convert_to_index(cx: KernelContext, value: Value) -> Scalar:
    """Convert `value` to a 64-bit integer that later assignments cannot change."""
    is_scalar = not isinstance(value, Array) or not value.rank
    if not (is_scalar and (scalar := as_scalar(value)).type.is_integer):
        raise create_unsupported_error(
            f"{_describe_non_integer(value)} where an integer is required", "pass a single integer"
        )
    low, high = scalar.interval
    expr = scalar.expr
    if high > Type.I64.max_value:
        expr, high = build.minimum(expr, Type.I64.max_value), Type.I64.max_value
    return Scalar(cx.freeze_value(build.cast(expr, Type.I64, wraps=False)), True, (low, high))


def _describe_non_integer(value: Value) -> str:
    return describe_value(value) if isinstance(value, Array) else "a floating-point number"


def lower_integer_operation(cx: KernelContext, name: str, args: list[Scalar]) -> Scalar | None:
    """Apply the ufunc `name` to the integers `args`, using their intervals and Python's semantics
    for weak operands.

    Return None if the generic ufunc code applies.
    """
    first, last, type = args[0], args[-1], args[0].type
    is_weak = all(arg.is_weak for arg in args)
    if name == "negative":
        name, first = "subtract", Scalar(create_constant_like(first.expr, 0), is_weak)
    if name in _RING_OPERATIONS:
        return _lower_ring_operation(cx, name, first, last, is_weak)
    if name in ("floor_divide", "remainder") and type is Type.I64:
        return _lower_floor_division(cx, name, first, last, is_weak)
    if name in ("maximum", "minimum"):
        extremum = max if name == "maximum" else min
        interval = (
            extremum(first.interval[0], last.interval[0]),
            extremum(first.interval[1], last.interval[1]),
        )
        return Scalar(OPERATIONS[name](cx, first.expr, last.expr), is_weak, interval)
    if not is_weak:
        return None
    if name in ("left_shift", "right_shift"):
        return _lower_shift(cx, name, first, last)
    if name == "power":
        return _lower_integer_power(cx, first, last)
    if name == "absolute":
        negated = _lower_ring_operation(
            cx, "subtract", as_scalar(0), first := freeze_scalar(cx, first), True
        )
        interval = (0, max(first.interval[1], negated.interval[1]))
        return Scalar(build.maximum(first.expr, negated.expr), True, interval)
    masks = [arg.interval[1] for arg in args if arg.interval[0] >= 0]
    if (name == "bitwise_and" and masks) or (name.startswith("bitwise") and len(masks) == 2):
        high = min(masks) if name == "bitwise_and" else (1 << int(max(masks)).bit_length()) - 1
        return Scalar(OPERATIONS[name](cx, first.expr, last.expr), True, (0, high))
    return None


def freeze_conditions(cx: KernelContext, scalar: Scalar) -> tuple[Variant, ...]:
    return tuple(replace(x, condition=cx.freeze_value(x.condition)) for x in scalar.variants)


def freeze_scalar(cx: KernelContext, scalar: Scalar, name: str = "tmp") -> Scalar:
    variants = freeze_conditions(cx, scalar)
    return replace(scalar, expr=cx.freeze_value(scalar.expr, name), variants=variants)


def _lower_ring_operation(
    cx: KernelContext, name: str, left: Scalar, right: Scalar, is_weak: bool
) -> Scalar:
    (opcode, function), type = _RING_OPERATIONS[name], left.type
    corners = [function(*pair) for pair in product(left.interval, right.interval)]
    interval = min(corners), max(corners)
    exact_result = build.op(opcode, (left.expr, right.expr), type)
    step = min(max(map(abs, operand.interval)) for operand in (left, right))
    is_counter = is_weak and opcode != "mul" and step <= _MAX_COUNTER_STEP
    bounds = (*left.interval, *right.interval)
    if is_counter and max(map(abs, bounds)) == COUNTER_INTERVAL[1]:
        wrapping_result = build.op(opcode, (left.expr, right.expr), type, OpFlags.WRAPS)
        return Scalar(wrapping_result, is_weak, COUNTER_INTERVAL)
    if fits_in_type(interval, type):
        return Scalar(exact_result, is_weak, interval)
    are_bounded = all(
        -_SAFE_MAGNITUDE <= bound <= _SAFE_MAGNITUDE for bound in (*left.interval, *right.interval)
    )
    if (
        type is Type.I64
        and are_bounded
        and cx.constraints.prove_or_guard(
            build_range_test(exact_result, -_SAFE_MAGNITUDE // 4, _SAFE_MAGNITUDE // 4)
        )
    ):
        return Scalar(
            exact_result,
            is_weak,
            (max(interval[0], -_SAFE_MAGNITUDE // 4), min(interval[1], _SAFE_MAGNITUDE // 4)),
        )
    if is_weak:
        left, right = freeze_scalar(cx, left), freeze_scalar(cx, right)
        wide_result = build.op(
            opcode, tuple(build.cast(x.expr, Type.I128) for x in (left, right)), Type.I128
        )
        cx.emit_deferred_check(
            build_range_test(wide_result, type.min_value, type.max_value),
            UnsupportedOverflowError,
            OVERFLOW_MESSAGE,
        )
    return Scalar(build.op(opcode, (left.expr, right.expr), type, OpFlags.WRAPS), is_weak)


def _lower_floor_division(
    cx: KernelContext, name: str, left: Scalar, right: Scalar, is_weak: bool
) -> Scalar | None:
    dividend, divisor = cx.freeze_value(left.expr), cx.freeze_value(right.expr)
    if not (right.interval[0] > 0 or cx.constraints.prove_or_guard(compare_le(build.ONE, divisor))):
        if is_weak:
            cx.emit_deferred_check(
                build.cast_to_bool(divisor), ZeroDivisionError, "division by zero"
            )
        return None
    # A divisor of at least 1 cannot trap, wherever a pass moves the division.
    safe_divisor = divisor if isinstance(divisor, Const) else build.maximum(divisor, 1)
    if name == "floor_divide":
        min_divisor = max(right.interval[0], 1)
        interval = min(left.interval[0] // min_divisor, 0), max(left.interval[1] // min_divisor, 0)
        return Scalar(build.floordiv(dividend, safe_divisor), is_weak, interval)
    remainder = build.op("rem", (dividend, safe_divisor), Type.I64)
    if not (left.interval[0] >= 0 or cx.constraints.can_prove(compare_le(build.ZERO, dividend))):
        remainder = cx.freeze_value(remainder)
        remainder = build.select(
            build.compare("lt", remainder, build.ZERO), build.add(remainder, divisor), remainder
        )
    remainder = cx.freeze_value(remainder, "rest")
    cx.constraints.add_assumption(
        build.all_of((compare_le(build.ZERO, remainder), build.compare("lt", remainder, divisor)))
    )
    return Scalar(remainder, is_weak, (0, right.interval[1] - 1))


def _lower_shift(cx: KernelContext, name: str, value: Scalar, count: Scalar) -> Scalar:
    if name == "left_shift" and isinstance(count.expr, Const) and 0 <= count.expr.value < 63:
        return _lower_ring_operation(cx, "multiply", value, as_scalar(1 << count.expr.value), True)
    value, count = freeze_scalar(cx, value), freeze_scalar(cx, count)
    cx.emit_deferred_check(compare_le(build.ZERO, count.expr), ValueError, "negative shift count")
    result = cx.freeze_value(OPERATIONS[name](cx, value.expr, count.expr))
    if name == "right_shift":
        return Scalar(result, True, (min(value.interval[0], 0), max(value.interval[1], 0)))
    shifted_back = OPERATIONS["right_shift"](cx, result, count.expr)
    cx.emit_deferred_check(
        build_comparison("eq", shifted_back, value.expr), UnsupportedOverflowError, OVERFLOW_MESSAGE
    )
    return Scalar(result, True)


def _lower_integer_power(cx: KernelContext, base: Scalar, exponent: Scalar) -> Scalar:
    base, exponent = freeze_scalar(cx, base), freeze_scalar(cx, exponent)
    if isinstance(exponent.expr, Const) and 0 <= exponent.expr.value <= 4:
        result = as_scalar(1)
        for _ in range(exponent.expr.value):
            result = _lower_ring_operation(cx, "multiply", result, base, True)
        return result
    message = "an integer to a negative power would be a float; make the base a float"
    cx.emit_deferred_check(compare_le(build.ZERO, exponent.expr), UnsupportedValueError, message)
    estimate = ufunc_scalars.call_libm(
        "pow", *(convert_expr(x.expr, Type.F64) for x in (base, exponent))
    )
    is_small = build_comparison(
        "lt", ufunc_scalars.call_libm("fabs", estimate), build.real(2.0**63)
    )
    cx.emit_deferred_check(cx.freeze_value(is_small), UnsupportedOverflowError, OVERFLOW_MESSAGE)
    return Scalar(OPERATIONS["power"](cx, base.expr, exponent.expr), True)


def resolve_python_type(name: str, args: list[Scalar]) -> Type:
    """Return the type in which Python computes the operator `name` on `args`."""
    types = {arg.type for arg in args}
    if Type.C128 in types:
        return Type.C128
    if Type.F64 in types or name == "divide" or (name == "power" and args[-1].interval[1] < 0):
        return Type.F64
    return Type.BOOL if types == {Type.BOOL} and name.startswith("bitwise") else Type.I64


def may_raise(cx: KernelContext, name: str, args: list[Scalar], type: Type) -> bool:
    """Return whether Python's operator `name` on `args` may raise or overflow `type`, where NumPy's
    would not raise.
    """
    last = args[-1]
    if name in ("divide", "floor_divide", "remainder"):
        return last.interval[0] <= 0 <= last.interval[1] and not cx.constraints.prove_or_guard(
            build.cast_to_bool(last.expr)
        )
    if name in _RING_OPERATIONS and type is Type.I64:
        corners = [
            _RING_OPERATIONS[name][1](*pair) for pair in product(args[0].interval, last.interval)
        ]
        return not fits_in_type((min(corners), max(corners)), type)
    return name in ("power", "left_shift", "right_shift")


def _may_round(scalar: Scalar) -> bool:
    """Return whether `scalar` may be an integer that a double cannot represent exactly."""
    is_large = scalar.interval != COUNTER_INTERVAL and max(map(abs, scalar.interval)) > 1 << 53
    is_exact = isinstance(scalar.expr, Const) and float(scalar.expr.value) == scalar.expr.value
    return scalar.type is Type.I64 and is_large and not is_exact


def compare_integer_with_float(
    cx: KernelContext, name: str, left: Scalar, right: Scalar
) -> Expr | None:
    """Compare `left` and `right` by exact value, as Python does for a large integer and a float.

    Return None for other operands.
    """
    if Type.F64 not in (left.type, right.type) or not (_may_round(left) or _may_round(right)):
        return None
    sides = [cx.share_value(x.expr) for x in (left, right)]
    reals = [convert_expr(x, Type.F64) for x in sides]
    # Equal doubles are at most 2**63 in magnitude, so the half and the remainder fit in 64 bits.
    half = build.cast(ufunc_scalars.mul(reals[0], build.real(0.5)), Type.I64)
    even_part = ufunc_scalars.add(half, half)
    remainders = [
        ufunc_scalars.sub(x, even_part) if x.type is Type.I64 else build.ZERO for x in sides
    ]
    is_large = build_comparison(
        "ge", ufunc_scalars.call_libm("fabs", reals[0]), build.real(2.0**53)
    )
    is_tied = ufunc_scalars.bit_and(build_comparison("eq", *reals), is_large)
    return build.select(
        is_tied, build_comparison(name, *remainders), build_comparison(name, *reals)
    )


def lower_python_operator(cx: KernelContext, name: str, args: list[Scalar]) -> Scalar:
    """Apply the operator `name` to the Python numbers `args`, with Python's result type and
    exceptions.
    """
    types, type = {arg.type for arg in args}, resolve_python_type(name, args)
    first, last = args[0], args[-1]
    if name == "power" and type is Type.I64 and -_SAFE_MAGNITUDE < last.interval[0] < 0:
        first, last = freeze_scalar(cx, first), freeze_scalar(cx, last)
        if not cx.constraints.prove_or_guard(is_integral := compare_le(build.ZERO, last.expr)):
            exponent = Scalar(build.maximum(last.expr, 0), True, (0, last.interval[1]))
            negative = Scalar(build.minimum(last.expr, 0), True, (last.interval[0], 0))
            fraction = Scalar(lower_float_power(cx, first, negative), True)
            return select_scalar(is_integral, _lower_integer_power(cx, first, exponent), fraction)
    if type.is_floating and (name.startswith("bitwise") or name.endswith(("shift", "invert"))):
        raise TranslationError("a bitwise operator needs integers", TypeError)
    if type is Type.I64 and Type.U64 in types:
        raise create_unsupported_error("a Python integer of 64 bits or more", "use np.uint64")
    if type.is_floating and name in ("divide", "floor_divide", "remainder"):
        args[-1] = last = freeze_scalar(cx, last)
        if not (last.interval[0] > 0 or last.interval[1] < 0):
            cx.emit_deferred_check(
                build.cast_to_bool(last.expr), ZeroDivisionError, "division by zero"
            )
    operands = [coerce_scalar(cx, arg, type) for arg in args]
    if type is Type.I64:
        wide_args = [
            Scalar(expr, True, arg.interval) for expr, arg in zip(operands, args, strict=True)
        ]
        if result := lower_integer_operation(cx, name, wide_args):
            return result
    if name == "divide" and types == {Type.I64} and any(map(_may_round, args)) and not cx.on_device:
        return Scalar(_divide_integers(cx, first, last), True)
    if name == "power" and type is Type.F64:
        return Scalar(lower_float_power(cx, first, last), True, infer_float_interval(name, args))
    return Scalar(OPERATIONS[name](cx, *operands), True, infer_float_interval(name, args))


def _divide_integers(cx: KernelContext, dividend: Scalar, divisor: Scalar) -> Expr:
    """Return `dividend / divisor` with only the quotient rounded, as in Python.

    Extended precision represents both operands exactly.
    """
    operands = [cx.freeze_value(x.expr) for x in (dividend, divisor)]
    quotient = ufunc_scalars.div(*(convert_expr(x, Type.F64) for x in operands))
    if isinstance(divisor.expr, Const) and divisor.expr.value.bit_count() == 1:
        return quotient
    wide_quotient = ufunc_scalars.div(*(build.cast(x, Type.LONG_DOUBLE) for x in operands))
    are_exact = build.all_of(build_range_test(x, -1 << 53, 1 << 53) for x in operands)
    return build.select(are_exact, quotient, build.cast(wide_quotient, Type.F64))


def check_overflow(cx: KernelContext, result: Expr, *operands: Expr) -> Expr:
    """Emit a check that raises OverflowError if `result` is infinite and `operands` are finite, and
    return `result`.
    """
    result = cx.freeze_value(result)
    tests = (OPERATIONS["isinf"](cx, operand) for operand in operands)
    is_allowed = reduce(ufunc_scalars.bit_or, tests, build.negate(OPERATIONS["isinf"](cx, result)))
    cx.emit_while_check(is_allowed, OverflowError, "math range error")
    return result


def lower_float_power(
    cx: KernelContext, base: Scalar, exponent: Scalar, is_math: bool = False
) -> Expr:
    """Return `base ** exponent` as a double. With `is_math`, raise the exceptions of `math.pow`."""
    x, y = (cx.freeze_value(convert_expr(operand.expr, Type.F64)) for operand in (base, exponent))
    if ufunc_scalars.get_constant_value(y) == 2:
        return check_overflow(cx, ufunc_scalars.mul(x, x), x)
    if not (base.interval[0] >= 0 or exponent.type.is_integer):
        is_fraction = build_comparison("lt", ufunc_scalars.call_libm("floor", y), y)
        is_negative = ufunc_scalars.bit_and(
            build_comparison("lt", x, create_constant_like(x, 0)), OPERATIONS["isfinite"](cx, x)
        )
        is_real = build.negate(ufunc_scalars.bit_and(is_negative, is_fraction))
        message = "a negative number to this power would be complex; make the base complex"
        cx.emit_deferred_check(is_real, ValueError if is_math else UnsupportedValueError, message)
    is_pole: Expr = build.FALSE
    if not (base.interval[0] > 0 or exponent.interval[0] >= 0):
        is_negative = ufunc_scalars.bit_and(
            build_comparison("lt", y, create_constant_like(y, 0)), OPERATIONS["isfinite"](cx, y)
        )
        is_pole = ufunc_scalars.bit_and(build.negate(build.cast_to_bool(x)), is_negative)
        error_type = ValueError if is_math else ZeroDivisionError
        cx.emit_deferred_check(build.negate(is_pole), error_type, "zero to a negative power")
    return check_overflow(
        cx,
        ufunc_scalars.call_libm("pow", x, y),
        build.select(is_pole, create_constant_like(x, inf), x),
        y,
    )


def infer_float_interval(name: str, args: list[Scalar]) -> Interval | None:
    """Return an interval for the floating-point operation `name` on `args`, if the result is
    non-negative.

    Knowing the sign removes the checks of `math.sqrt` and of Python's division.
    """
    if any(arg.type.is_complex for arg in args) or not any(arg.type.is_real for arg in args):
        return None
    lows = [arg.interval[0] for arg in args]
    if name == "add" and min(lows) >= 0:
        return max(lows), inf
    is_square = (name == "multiply" and args[0].expr == args[1].expr) or (
        name == "power" and args[1].interval == (2, 2)
    )
    keeps_sign = name in ("multiply", "divide", "power", "sqrt") and min(lows) >= 0
    if is_square or keeps_sign or name in ("absolute", "fabs", "square", "exp", "hypot"):
        return 0, inf
    return None
