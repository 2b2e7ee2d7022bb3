"""Checks for the FloatingPointError that NumPy raises under `np.errstate(...="raise")`.

The processor's exception flags would include speculated operations, so the checks test operands and
results instead.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from sdfg.ir import build
from sdfg.ir.expressions import Expr
from sdfg.ir.types import Type
from sdfg.python_frontend.arrays import reductions, ufunc_scalars
from sdfg.python_frontend.arrays.broadcasting import map_operands
from sdfg.python_frontend.arrays.builder import KernelContext
from sdfg.python_frontend.arrays.materialize import as_array
from sdfg.python_frontend.arrays.promotion import Operand, get_element_type
from sdfg.python_frontend.arrays.ufunc_scalars import (
    OPERATIONS,
    build_comparison,
    create_constant_like,
)
from sdfg.python_frontend.arrays.values import Scalar
from sdfg.python_frontend.dtypes import DTYPES
from sdfg.python_frontend.errors import UnsupportedFloatingPointError

_MESSAGES = {
    "divide": "divide by zero",
    "over": "overflow",
    "under": "underflow",
    "invalid": "invalid value",
}
_DIVISIONS = ("divide", "floor_divide", "remainder", "fmod", "reciprocal")
_UFUNCS_WITH_POLES = ("log", "log2", "log10", "log1p", "arctanh")
_POWERS = ("power", "float_power")
_MAY_UNDERFLOW = ("multiply", "divide", "square", "reciprocal", "exp", "exp2", *_POWERS)
_SCALAR_ARITHMETIC = {"add": "add", "subtract": "sub", "multiply": "mul"}


def check_ufunc(
    cx: KernelContext, name: str, operands: Sequence[Operand], result: Operand, is_scalar: bool
) -> None:
    """Emit checks that raise as NumPy would if the ufunc `name` gives `result` for `operands`.

    Integer overflow raises only if `is_scalar`, which marks an operator on NumPy scalars.
    """
    type = get_element_type(result)
    if type.is_complex:
        return check_finite(cx, name, result)
    for category in _MESSAGES:
        if category not in cx.raised_errors or type is Type.BOOL:
            continue
        test = (
            partial(_build_float_error_test, cx, category, name)
            if type.is_real
            else partial(_build_integer_error_test, category, name, is_scalar)
        )
        # An exact subnormal result is not an underflow, but the check cannot distinguish it.
        error_type = UnsupportedFloatingPointError if category == "under" else FloatingPointError
        message = f"{_MESSAGES[category]} encountered in {name}"
        _raise_if_any(cx, test, [result, *operands], error_type, message)
    return None


def check_finite(cx: KernelContext, name: str, result: Operand) -> None:
    """Emit a check that `result` of the operation `name` is finite.

    This is for sums and products, whose intermediate results are not available.
    """
    if cx.raised_errors & {"over", "invalid"} and get_element_type(result).is_floating:
        message = f"{name} is not finite, and a kernel cannot tell whether np.errstate would raise"
        test = lambda value: build.negate(OPERATIONS["isfinite"](cx, value))  # noqa: E731
        _raise_if_any(cx, test, [result], UnsupportedFloatingPointError, message)


def check_conversion(cx: KernelContext, operand: Operand, type: Type) -> None:
    """Emit checks that raise as NumPy would for `operand.astype(type)`."""
    source_type = get_element_type(operand)
    is_narrowing = type.is_floating and type.component.size < source_type.component.size
    is_truncating = type.is_integer and type is not Type.BOOL
    category = "invalid" if is_truncating else "over"
    if not (
        source_type.is_real and category in cx.raised_errors and (is_narrowing or is_truncating)
    ):
        return

    def build_failure_test(value: Expr) -> Expr:
        if is_truncating:
            limit = 2.0 ** (31 if type.size < 4 or type is Type.I32 else 63 + (type is Type.U64))
            is_above = build_comparison(
                "ge", value, create_constant_like(value, -min(limit, 2.0**63))
            )
            return build.negate(
                build.all_of(
                    (is_above, build_comparison("lt", value, create_constant_like(value, limit)))
                )
            )
        is_infinite = OPERATIONS["isinf"](cx, ufunc_scalars.convert_expr(value, type))
        return build.all_of((is_infinite, OPERATIONS["isfinite"](cx, value)))

    message = f"{_MESSAGES[category]} encountered in cast"
    _raise_if_any(cx, build_failure_test, [operand], FloatingPointError, message)


def _raise_if_any(
    cx: KernelContext,
    test: Callable[..., Expr],
    operands: Sequence[Operand],
    error_type: type[Exception],
    message: str,
) -> None:
    failures = map_operands(
        cx, lambda *values: test(*map(cx.share_value, values)), operands, Type.BOOL, 1
    )
    if not isinstance(failures, Scalar):
        failures = reductions.reduce_all(cx, np.logical_or, as_array(cx, failures), build.FALSE)
    cx.emit_check(build.negate(failures.expr), error_type, message)


def _is_zero(value: Expr) -> Expr:
    return build.negate(build.cast_to_bool(value))


def _build_float_error_test(
    cx: KernelContext, category: str, name: str, result: Expr, *operands: Expr
) -> Expr:
    if category == "invalid":
        are_numbers = (build.negate(ufunc_scalars.is_nan(operand)) for operand in operands)
        return build.all_of((ufunc_scalars.is_nan(result), *are_numbers))
    are_finite = build.all_of(OPERATIONS["isfinite"](cx, operand) for operand in operands)
    if category == "under":
        smallest_normal = create_constant_like(
            result, float(np.finfo(DTYPES[result.type]).smallest_normal)
        )
        is_tiny = build_comparison("lt", ufunc_scalars.call_libm("fabs", result), smallest_normal)
        tests = (is_tiny, are_finite, *map(build.cast_to_bool, operands))
        return build.all_of(tests) if name in _MAY_UNDERFLOW else build.FALSE
    is_pole: Expr = build.TRUE if name in _UFUNCS_WITH_POLES else build.FALSE
    if name in (*_DIVISIONS, *_POWERS):
        is_pole = _is_zero(operands[0 if name in _POWERS else -1])
    cause = is_pole if category == "divide" else build.negate(is_pole)
    return build.all_of((OPERATIONS["isinf"](cx, result), are_finite, cause))


def _build_integer_error_test(
    category: str, name: str, is_scalar: bool, result: Expr, *operands: Expr
) -> Expr:
    if category == "divide" and name in _DIVISIONS:
        return _is_zero(operands[-1])
    if category == "over" and is_scalar and name in _SCALAR_ARITHMETIC:
        wide_type = Type.U128 if result.type is Type.U64 and name == "multiply" else Type.I128
        exact_result = build.op(
            _SCALAR_ARITHMETIC[name], tuple(build.cast(x, wide_type) for x in operands), wide_type
        )
        return build.compare("ne", exact_result, build.cast(result, wide_type))
    return build.FALSE
