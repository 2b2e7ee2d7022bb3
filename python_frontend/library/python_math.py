"""The functions of the `math` module, with Python's domain and range errors."""

import math
import operator
from functools import partial

from sdfg.ir import build
from sdfg.ir.expressions import Expr
from sdfg.python_frontend.arrays import scalars, ufunc_scalars
from sdfg.python_frontend.arrays.builder import KernelContext
from sdfg.python_frontend.arrays.ufunc_scalars import OPERATIONS, build_comparison
from sdfg.python_frontend.arrays.values import Scalar, Value
from sdfg.python_frontend.errors import TranslationError, create_unsupported_error
from sdfg.python_frontend.library.python_builtins import round_to_integer
from sdfg.python_frontend.library.python_operators import get_python_type, lower_float
from sdfg.python_frontend.library.registry import register_foldable

# The operands for which `math` raises ValueError, as comparisons that hold for them.
_OUT_OF_DOMAIN: dict[str, list[tuple[str, float]]] = {
    "sqrt": [("lt", 0)],
    **{name: [("le", 0)] for name in ("log", "log2", "log10")},
    **{name: [("lt", -1), ("gt", 1)] for name in ("asin", "acos")},
    "log1p": [("le", -1)],
    "acosh": [("lt", 1)],
    "atanh": [("le", -1), ("ge", 1)],
}
_NEVER_NEGATIVE = ("sqrt", "exp", "exp2", "fabs", "hypot", "cosh")
_MAY_OVERFLOW = ("exp", "exp2", "expm1", "sinh", "cosh", "gamma")
_OTHER_UNARY_FUNCTIONS = (
    "sin",
    "cos",
    "tan",
    "atan",
    "tanh",
    "asinh",
    "cbrt",
    "erf",
    "erfc",
    "fabs",
)


def _build_domain_error_test(cx: KernelContext, name: str, operands: list[Expr]) -> Expr | None:
    """Return the condition on `operands` under which `math.<name>` raises ValueError, or None.

    The simple limits are in `_OUT_OF_DOMAIN` instead.
    """
    x, y = operands[0], operands[-1]
    if name in ("sin", "cos", "tan"):
        return OPERATIONS["isinf"](cx, x)
    if name == "gamma":
        is_integral = build_comparison("eq", x, ufunc_scalars.call_libm("floor", x))
        return ufunc_scalars.bit_and(is_integral, build_comparison("le", x, build.real(0)))
    if name == "fmod":
        is_undefined = ufunc_scalars.bit_or(
            OPERATIONS["isinf"](cx, x), build.negate(build.cast_to_bool(y))
        )
        return ufunc_scalars.bit_and(
            is_undefined, ufunc_scalars.bit_and(*(build_comparison("eq", z, z) for z in (x, y)))
        )
    return None


def _refine_hypot(cx: KernelContext, estimate: Expr, x: Expr, y: Expr) -> Expr:
    """Refine `estimate`, libm's `hypot(x, y)`, with one Newton step on the exact residual.

    Python's `hypot` is almost always correctly rounded, while libm's is often off by one ulp.
    """
    add, sub, mul = ufunc_scalars.add, ufunc_scalars.sub, ufunc_scalars.mul
    is_x_larger = build_comparison(
        "gt", *(ufunc_scalars.call_libm("fabs", operand) for operand in (x, y))
    )
    large, small = (cx.freeze_value(build.select(is_x_larger, *pair)) for pair in ((x, y), (y, x)))
    squares = [cx.freeze_value(mul(value, value)) for value in (large, small, estimate)]
    errors = [
        ufunc_scalars.call_libm("fma", value, value, ufunc_scalars.build_arithmetic("neg", square))
        for value, square in zip((large, small, estimate), squares, strict=True)
    ]
    residual = add(add(sub(squares[0], squares[2]), squares[1]), sub(add(*errors[:2]), errors[2]))
    refined = add(estimate, ufunc_scalars.div(residual, add(estimate, estimate)))
    limits = (
        build_comparison("gt", estimate, build.real(1e-130)),
        build_comparison("lt", estimate, build.real(1e150)),
    )
    return build.select(ufunc_scalars.bit_and(*limits), refined, estimate)


def _lower_math_function(name: str, arity: int, cx: KernelContext, *args: Value) -> Scalar:
    """Return `math.<name>(*args)` with Python's domain and range checks.

    It calls libm, as Python does, so the results are bit-identical.
    """
    if name == "log" and len(args) == 2:
        logs = (_lower_math_function(name, 1, cx, arg) for arg in args)
        return scalars.lower_python_operator(cx, "divide", list(logs))
    if len(args) != arity:
        raise create_unsupported_error(f"math.{name} of {len(args)} numbers", f"pass it {arity}")
    numbers = [scalars.freeze_scalar(cx, lower_float(cx, arg)) for arg in args]
    first = numbers[0]
    if is_undefined := _build_domain_error_test(cx, name, [number.expr for number in numbers]):
        cx.emit_deferred_check(
            build.negate(is_undefined), ValueError, f"math domain error in {name}"
        )
    for test, limit in _OUT_OF_DOMAIN.get(name, ()):
        if any(getattr(operator, test)(end, limit) for end in first.interval):
            is_outside = build_comparison(test, first.expr, build.real(limit))
            cx.emit_deferred_check(
                build.negate(is_outside), ValueError, f"math domain error in {name}"
            )
    value = ufunc_scalars.call_libm(
        {"gamma": "tgamma"}.get(name, name), *(number.expr for number in numbers)
    )
    if name == "hypot":
        value = _refine_hypot(cx, cx.freeze_value(value), first.expr, numbers[1].expr)
    if name in _MAY_OVERFLOW:
        value = scalars.check_overflow(cx, value, first.expr)
    return Scalar(value, True, (0, math.inf) if name in _NEVER_NEGATIVE else None)


for _name in (*_OUT_OF_DOMAIN, *_MAY_OVERFLOW, *_OTHER_UNARY_FUNCTIONS):
    register_foldable(getattr(math, _name))(partial(_lower_math_function, _name, 1))
for _name in ("atan2", "hypot", "copysign", "fmod"):
    register_foldable(getattr(math, _name))(partial(_lower_math_function, _name, 2))
register_foldable(math.pow)(
    lambda cx, x, y: Scalar(
        scalars.lower_float_power(cx, lower_float(cx, x), lower_float(cx, y), True), True
    )
)


def _lower_as_ufunc(name: str, cx: KernelContext, value: Value) -> Scalar:
    return Scalar(OPERATIONS[name](cx, lower_float(cx, value).expr), True)


for _name in ("isnan", "isinf", "isfinite", "degrees", "radians"):
    register_foldable(getattr(math, _name))(partial(_lower_as_ufunc, _name))


@register_foldable(math.trunc)
def _lower_trunc(cx: KernelContext, value: Value) -> Scalar:
    if not hasattr(value_type := get_python_type(value), "__trunc__"):
        raise TranslationError(
            f"type {value_type.__name__} doesn't define __trunc__ method", TypeError
        )
    return round_to_integer("", cx, value)


register_foldable(math.floor)(partial(round_to_integer, "floor"))
register_foldable(math.ceil)(partial(round_to_integer, "ceil"))
