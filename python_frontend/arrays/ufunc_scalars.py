"""NumPy's ufuncs on scalar operands that already have NumPy's resolved types."""

import math
from collections.abc import Callable
from functools import partial

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, FloatConst, Op, OpFlags
from sdfg.ir.nodes import While
from sdfg.ir.types import Type, get_integer_type
from sdfg.python_frontend.arrays.builder import KernelContext
from sdfg.python_frontend.arrays.values import create_constant
from sdfg.python_frontend.dtypes import DTYPES
from sdfg.python_frontend.errors import create_unsupported_error

type Operation = Callable[..., Expr]  # Takes the context, then the operands.

# The libm name of each NumPy or SciPy function that glibc has a vector version of.
_VECTOR_MATH = {
    **{name: name for name in "sin cos tan sinh cosh tanh exp exp2 expm1 cbrt hypot".split()},  # noqa: SIM905
    **{name: name for name in ("log", "log2", "log10", "log1p", "erf", "erfc")},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
}
_COMPLEX_MATH = ("exp", "log", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh", "pow")
COMPARISONS = {
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
    "equal": "eq",
    "not_equal": "ne",
}
_MAX_MULTIPLIED_POWER = 4  # Higher powers would be less accurate than `pow`.


def estimate_cost(name: str) -> int:
    is_call = name in _VECTOR_MATH or name in ("power", "float_power", "logaddexp", "fmod")
    return 20 if is_call else 5 if name in ("divide", "sqrt", "floor_divide", "remainder") else 1


def convert_expr(value: Expr, type: Type) -> Expr:
    """Convert `value` to `type` with the semantics of `ndarray.astype`."""
    source_type = value.type
    if source_type is type:
        return value
    if isinstance(value, FloatConst) and type.is_floating:
        return create_constant(float.fromhex(value.literal), type)
    if isinstance(value, Const) and type.is_floating and abs(value.value) < 1 << 53:
        return create_constant(value.value, type)
    if source_type.is_complex and type is not Type.BOOL:
        if not type.is_complex:
            return convert_expr(get_real_part(value), type)
        return build_complex(
            *(convert_expr(part(value), type.component) for part in (get_real_part, get_imag_part))
        )
    if type.is_complex:
        return build_complex(convert_expr(value, type.component), build.zero(type.component))
    if source_type.is_real and type.is_integer and type is not Type.BOOL and type.size < 8:
        # An out-of-range conversion is undefined in C, and wraps in NumPy.
        value = build.cast(value, Type.I64 if type is Type.U32 else Type.I32)
    return build.cast(value, type)


def build_complex(real: Expr, imaginary: Expr) -> Expr:
    return Op("complex", (real, imaginary), Type.C64 if real.type is Type.F32 else Type.C128)


def _extract_component(name: str, position: int, value: Expr) -> Expr:
    if isinstance(value, Op) and value.name == "complex":
        return value.args[position]
    if not value.type.is_complex:
        return build.zero(value.type) if position else value
    return Op(name, (value,), value.type.component)


get_real_part = partial(_extract_component, "creal", 0)
get_imag_part = partial(_extract_component, "cimag", 1)


def build_arithmetic(name: str, *args: Expr) -> Expr:
    type = args[0].type
    if type is Type.BOOL:
        name = {"add": "bitor", "mul": "bitand"}.get(name, name)
    flags = (
        OpFlags.WRAPS
        if type.is_integer
        else OpFlags.PLAIN_COMPLEX
        if type.is_complex
        else OpFlags.NONE
    )
    return build.op(name, args, type, flags)


add, sub, mul, div = (partial(build_arithmetic, name) for name in ("add", "sub", "mul", "div"))
bit_and, bit_or = partial(build_arithmetic, "bitand"), partial(build_arithmetic, "bitor")


def create_constant_like(value: Expr, number: float) -> Expr:
    return create_constant(number, value.type)


def call_libm(name: str, *args: Expr, is_vectorizable: bool = False) -> Expr:
    type = args[0].type
    if type.is_complex:
        if name not in _COMPLEX_MATH:
            raise create_unsupported_error(
                f"{name} of a complex number", "write it with exp, log and sqrt"
            )
        name, is_vectorizable = "c" + name, False
    return Op(
        name,
        args,
        type,
        OpFlags.NO_ERRNO | (OpFlags.VECTOR_MATH if is_vectorizable else OpFlags.NONE),
    )


def is_nan(value: Expr) -> Expr:
    if not value.type.is_floating or (isinstance(value, FloatConst) and value.literal != "nan"):
        return build.FALSE
    return build.compare("ne", value, value)


def build_comparison(name: str, left: Expr, right: Expr) -> Expr:
    if left.type.is_complex and name not in ("eq", "ne"):
        raise create_unsupported_error(
            "ordering complex numbers", "compare their abs() or their .real"
        )
    if left.type is not right.type:  # NumPy compares int64 and uint64 exactly.
        left, right = (build.cast(side, Type.I128) for side in (left, right))
    return build.compare(name, left, right)


def _is_negative(value: Expr) -> Expr:
    return build_comparison("lt", value, create_constant_like(value, 0))


def _lower_complex_abs(cx: KernelContext, value: Expr) -> Expr:
    """Return the magnitude of the complex `value`, scaled by its larger component so that no square
    overflows.

    An infinite component takes precedence over a NaN.
    """
    x, y = (
        cx.copy_to_temporary(call_libm("fabs", part(value)))
        for part in (get_real_part, get_imag_part)
    )
    is_real_larger = build_comparison("gt", x, y)
    large, small = (
        cx.copy_to_temporary(build.select(is_real_larger, *pair)) for pair in ((x, y), (y, x))
    )
    ratio = cx.copy_to_temporary(div(small, large))
    scaled = cx.copy_to_temporary(
        mul(large, call_libm("sqrt", add(create_constant_like(x, 1), mul(ratio, ratio))))
    )
    infinity = create_constant_like(x, math.inf)
    is_infinite = bit_or(build_comparison("eq", x, infinity), build_comparison("eq", y, infinity))
    return build.select(
        is_infinite, infinity, build.select(build.cast_to_bool(small), scaled, large)
    )


def _lower_absolute(cx: KernelContext, value: Expr) -> Expr:
    if value.type.is_complex:
        return _lower_complex_abs(cx, cx.share_value(value))
    if not value.type.is_signed:
        return call_libm("fabs", value) if value.type.is_real else value
    value = cx.share_value(value)
    return build.select(_is_negative(value), build_arithmetic("neg", value), value)


def _lower_min_max(name: str, skips_nan: bool, cx: KernelContext, left: Expr, right: Expr) -> Expr:
    if left.type is Type.BOOL:
        return (bit_or if name == "max" else bit_and)(left, right)
    if left.type.is_integer:
        return build.op(name, (left, right), left.type)
    left, right = (cx.share_value(operand, 1) for operand in (left, right))
    selects_left = build_comparison("gt" if name == "max" else "lt", left, right)
    nan_test = is_nan(right if skips_nan else left)
    return build.select(
        selects_left if nan_test == build.FALSE else bit_or(selects_left, nan_test), left, right
    )


def _lower_sign(cx: KernelContext, value: Expr) -> Expr:
    value = cx.share_value(value)
    fallback = build.select(is_nan(value), value, create_constant_like(value, 0))
    if value.type.is_signed or value.type.is_real:
        fallback = build.select(_is_negative(value), create_constant_like(value, -1), fallback)
    return build.select(
        build_comparison("gt", value, create_constant_like(value, 0)),
        create_constant_like(value, 1),
        fallback,
    )


def lower_divmod(cx: KernelContext, left: Expr, right: Expr) -> tuple[Expr, Expr]:
    """Return the floored quotient and the remainder of `left` and `right`.

    Integer division by zero gives zero, as in NumPy.
    """
    left, right, type = cx.share_value(left), cx.share_value(right), left.type
    zero, one = create_constant_like(left, 0), create_constant_like(left, 1)
    is_zero = build_comparison("eq", right, zero)
    if isinstance(right, Const) and right.value > 0 and type is not Type.BOOL:
        quotient = build.op("floordiv" if type.is_signed else "div", (left, right), type)
        return quotient, sub(left, mul(quotient, right))
    if type.is_real:
        truncated_remainder = cx.copy_to_temporary(call_libm("fmod", left, right))
        quotient = div(sub(left, truncated_remainder), right)
    else:
        is_negation, divisor = _is_minus_one(right), _make_safe_divisor(cx, right)
        truncated_remainder = cx.copy_to_temporary(build.op("rem", (left, divisor), type))
        quotient = build.select(
            is_negation, sub(zero, left), build.op("div", (left, divisor), type)
        )
    needs_adjustment = bit_and(
        build.cast_to_bool(truncated_remainder),
        build_comparison("ne", _is_negative(truncated_remainder), _is_negative(right)),
    )
    quotient = build.select(needs_adjustment, sub(quotient, one), quotient)
    remainder = build.select(needs_adjustment, add(truncated_remainder, right), truncated_remainder)
    if not type.is_real:
        return build.select(is_zero, zero, quotient), remainder
    quotient, ratio = cx.copy_to_temporary(quotient), div(left, right)
    floor = call_libm("floor", quotient)
    floor = build.select(
        build_comparison("gt", sub(quotient, floor), create_constant_like(left, 0.5)),
        add(floor, one),
        floor,
    )
    floor = build.select(build.cast_to_bool(quotient), floor, call_libm("copysign", zero, ratio))
    remainder = build.select(
        build.cast_to_bool(truncated_remainder), remainder, call_libm("copysign", zero, right)
    )
    return build.select(is_zero, ratio, floor), remainder


def _lower_fmod(cx: KernelContext, left: Expr, right: Expr) -> Expr:
    if left.type.is_real:
        return call_libm("fmod", left, right)
    return build.op("rem", (left, _make_safe_divisor(cx, cx.share_value(right))), left.type)


def _is_minus_one(value: Expr) -> Expr:
    return (
        build_comparison("eq", value, create_constant_like(value, -1))
        if value.type.is_signed
        else build.FALSE
    )


def _make_safe_divisor(cx: KernelContext, divisor: Expr) -> Expr:
    """Return the integer `divisor`, with 1 replacing the values 0 and -1, on which division can
    trap.
    """
    may_trap = bit_or(build.negate(build.cast_to_bool(divisor)), _is_minus_one(divisor))
    return cx.copy_to_temporary(build.select(may_trap, create_constant_like(divisor, 1), divisor))


def get_constant_value(value: Expr) -> float | None:
    if isinstance(value, Op) and value.name == "complex" and get_constant_value(value.args[1]) == 0:
        value = value.args[0]
    if isinstance(value, FloatConst):
        return float.fromhex(value.literal)
    return value.value if isinstance(value, Const) else None


def _lower_power(cx: KernelContext, base: Expr, exponent: Expr) -> Expr:
    constant_exponent, type = get_constant_value(exponent), base.type
    max_exponent = _MAX_MULTIPLIED_POWER if type.is_real else 99
    if (
        constant_exponent is not None
        and 0 <= constant_exponent <= max_exponent
        and constant_exponent == int(constant_exponent)
    ):
        return _expand_power(cx, base, int(constant_exponent))
    if type.is_integer:
        return _emit_power_loop(cx, base, exponent)
    if constant_exponent == -1:
        return div(create_constant_like(base, 1), base)
    return (
        call_libm("sqrt", base)
        if constant_exponent == 0.5
        else call_libm("pow", base, exponent, is_vectorizable=True)
    )


def _expand_power(cx: KernelContext, base: Expr, exponent: int) -> Expr:
    if exponent < 2:
        return base if exponent else create_constant_like(base, 1)
    base = cx.share_value(base)
    half = cx.share_value(_expand_power(cx, base, exponent // 2))
    return mul(mul(half, half), base) if exponent % 2 else mul(half, half)


def _emit_power_loop(cx: KernelContext, base: Expr, exponent: Expr) -> Expr:
    result, square, bits = (
        cx.create_variable(name, base.type) for name in ("power", "square", "bits")
    )
    cx.constraints.mutable_vars |= {result, square, bits}
    for var, value in ((result, create_constant_like(base, 1)), (square, base), (bits, exponent)):
        cx.emit_assignment(var, value)
    with cx.capture_nodes() as body:
        is_odd = build.cast_to_bool(bit_and(bits, create_constant_like(bits, 1)))
        cx.emit_assignment(result, build.select(is_odd, mul(result, square), result))
        cx.emit_assignment(square, mul(square, square))
        cx.emit_assignment(bits, build.op("shr", (bits, create_constant_like(bits, 1)), bits.type))
    cx.emit(While(build_comparison("gt", bits, create_constant_like(bits, 0)), tuple(body), cx.loc))
    return result


def _lower_shift(name: str, cx: KernelContext, value: Expr, count: Expr) -> Expr:
    """Shift `value` by `count` bits with the opcode `name`. A count of at least the type's width
    shifts out all bits.
    """
    type, value, count = value.type, cx.share_value(value), cx.share_value(count)
    unsigned_count = build.cast(count, get_integer_type(type.size, signed=False))
    is_in_range = build_comparison(
        "lt", unsigned_count, create_constant_like(unsigned_count, 8 * type.size)
    )
    max_count = create_constant_like(count, 8 * type.size - 1)
    saturated_result = (
        build_arithmetic(name, value, max_count)
        if name == "shr" and type.is_signed
        else create_constant_like(value, 0)
    )
    return build.select(
        is_in_range, build_arithmetic(name, value, bit_and(count, max_count)), saturated_result
    )


def _compare_with_infinity(name: str, cx: KernelContext, value: Expr) -> Expr:
    if not value.type.is_floating:
        return build.TRUE if name == "lt" else build.FALSE
    if value.type.is_complex:
        value = cx.share_value(value)
        parts = (
            _compare_with_infinity(name, cx, part(value)) for part in (get_real_part, get_imag_part)
        )
        return (bit_and if name == "lt" else bit_or)(*parts)
    return build_comparison(name, call_libm("fabs", value), create_constant_like(value, math.inf))


def _lower_rounding(name: str, _: KernelContext, value: Expr) -> Expr:
    return value if value.type.is_integer else call_libm(name, value)


def _lower_logaddexp(cx: KernelContext, left: Expr, right: Expr) -> Expr:
    left, right = cx.copy_to_temporary(left), cx.copy_to_temporary(right)
    difference = build.select(
        build_comparison("eq", left, right),
        create_constant_like(left, 0),
        call_libm("fabs", sub(left, right)),
    )
    correction = call_libm(
        "log1p",
        call_libm(
            "exp", build_arithmetic("neg", cx.copy_to_temporary(difference)), is_vectorizable=True
        ),
        is_vectorizable=True,
    )
    return add(_lower_min_max("max", False, cx, left, right), correction)


def _lower_heaviside(cx: KernelContext, value: Expr, at_zero: Expr) -> Expr:
    value = cx.share_value(value)
    step = build.select(
        _is_negative(value), create_constant_like(value, 0), create_constant_like(value, 1)
    )
    return build.select(
        is_nan(value), value, build.select(build.cast_to_bool(value), step, at_zero)
    )


def _lower_reciprocal(cx: KernelContext, value: Expr) -> Expr:
    if value.type.is_integer:
        raise create_unsupported_error("np.reciprocal of integers", "write 1 / x")
    return div(create_constant_like(value, 1), value)


def _ignore_context(function: Callable[..., Expr]) -> Operation:
    return lambda _, *args: function(*args)


def _create_logical_operation(name: str) -> Operation:
    return lambda _, *args: build_arithmetic(name, *map(build.cast_to_bool, args))


def _create_scaling_operation(numerator: float, denominator: float) -> Operation:
    """Return an operation that multiplies by `numerator / denominator`, computed in the operand's
    precision as in NumPy.
    """

    def scale_value(_: KernelContext, value: Expr) -> Expr:
        scalar_type = DTYPES[value.type].type
        return mul(
            value,
            create_constant_like(value, float(scalar_type(numerator) / scalar_type(denominator))),
        )

    return scale_value


OPERATIONS: dict[str, Operation] = {
    **{
        name: _ignore_context(partial(call_libm, libm, is_vectorizable=True))
        for name, libm in _VECTOR_MATH.items()
    },
    **{
        name: _ignore_context(partial(call_libm, name))
        for name in ("sqrt", "fabs", "copysign", "nextafter")
    },
    **{
        name: _ignore_context(partial(build_comparison, opcode))
        for name, opcode in COMPARISONS.items()
    },
    **{name: partial(_lower_rounding, name) for name in ("floor", "ceil", "trunc", "rint")},
    **{
        f"bitwise_{name}": _ignore_context(partial(build_arithmetic, f"bit{name}"))
        for name in ("and", "or")
    },
    **{f"logical_{name}": _create_logical_operation(f"bit{name}") for name in ("and", "or")},
    **dict.fromkeys(("radians", "deg2rad"), _create_scaling_operation(math.pi, 180)),
    **dict.fromkeys(("degrees", "rad2deg"), _create_scaling_operation(180, math.pi)),
    **dict.fromkeys(("power", "float_power"), _lower_power),
    "add": _ignore_context(add),
    "subtract": _ignore_context(sub),
    "multiply": _ignore_context(mul),
    "divide": _ignore_context(div),
    "floor_divide": lambda cx, left, right: lower_divmod(cx, left, right)[0],
    "remainder": lambda cx, left, right: lower_divmod(cx, left, right)[1],
    "fmod": _lower_fmod,
    "negative": _ignore_context(partial(build_arithmetic, "neg")),
    "positive": lambda _, value: value,
    "absolute": _lower_absolute,
    "sign": _lower_sign,
    "square": lambda cx, value: _expand_power(cx, value, 2),
    "reciprocal": _lower_reciprocal,
    "conjugate": lambda _, x: Op("conj", (x,), x.type) if x.type.is_complex else x,
    "maximum": partial(_lower_min_max, "max", False),
    "minimum": partial(_lower_min_max, "min", False),
    "fmax": partial(_lower_min_max, "max", True),
    "fmin": partial(_lower_min_max, "min", True),
    "logaddexp": _lower_logaddexp,
    "heaviside": _lower_heaviside,
    "bitwise_xor": _ignore_context(partial(build_arithmetic, "xor")),
    "logical_xor": _create_logical_operation("xor"),
    "logical_not": lambda _, value: build.negate(build.cast_to_bool(value)),
    "invert": lambda _, x: (
        build.negate(x) if x.type is Type.BOOL else build_arithmetic("invert", x)
    ),
    "left_shift": partial(_lower_shift, "shl"),
    "right_shift": partial(_lower_shift, "shr"),
    "isnan": lambda cx, value: is_nan(cx.share_value(value)),
    "isinf": partial(_compare_with_infinity, "eq"),
    "isfinite": partial(_compare_with_infinity, "lt"),
    "signbit": lambda _, value: _is_negative(
        call_libm("copysign", create_constant_like(value, 1), value)
    ),
}
