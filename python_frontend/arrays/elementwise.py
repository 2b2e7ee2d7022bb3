"""Casts and ufuncs on any combination of scalars and arrays."""

from collections.abc import Sequence
from dataclasses import replace
from typing import overload

import numpy as np

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr
from sdfg.ir.types import Type
from sdfg.python_frontend.arrays import errstate, scalars, ufunc_scalars
from sdfg.python_frontend.arrays.broadcasting import as_operand, map_operands
from sdfg.python_frontend.arrays.builder import KernelContext
from sdfg.python_frontend.arrays.materialize import as_array
from sdfg.python_frontend.arrays.promotion import Operand, get_element_type, resolve_signature
from sdfg.python_frontend.arrays.reductions import reduce_all
from sdfg.python_frontend.arrays.shape_checks import is_one
from sdfg.python_frontend.arrays.ufunc_scalars import COMPARISONS, OPERATIONS, convert_expr
from sdfg.python_frontend.arrays.values import Array, MaskedSelection, Scalar, Value, describe_value
from sdfg.python_frontend.errors import create_unsupported_error, is_symbolic


@overload
def cast_operand(cx: KernelContext, operand: Array, type: Type) -> Array: ...
@overload
def cast_operand(cx: KernelContext, operand: Scalar, type: Type) -> Scalar: ...
@overload
def cast_operand(cx: KernelContext, operand: Operand, type: Type) -> Operand: ...
def cast_operand(cx: KernelContext, operand: Operand, type: Type) -> Operand:
    if cx.raised_errors:
        errstate.check_conversion(cx, operand, type)
    if isinstance(operand, Scalar):
        keeps_interval = operand.type.is_real and type is Type.F64
        keeps_interval |= operand.type.is_integer and (
            type.is_real or scalars.fits_in_type(operand.interval, type)
        )
        return Scalar(
            scalars.coerce_scalar(cx, operand, type),
            False,
            operand.interval if keeps_interval else None,
        )
    if isinstance(operand, MaskedSelection):
        return replace(operand, values=cast_operand(cx, operand.values, type))
    if operand.type is type:
        return operand
    return operand.map_elements(type, lambda value: convert_expr(value, type))


def apply_ufunc(
    cx: KernelContext,
    ufunc: np.ufunc,
    *values: Value,
    dtype: Type | None = None,
    is_scalar_operator: bool = False,
) -> Operand:
    name = ufunc.__name__
    if name not in OPERATIONS:
        raise create_unsupported_error(
            f"np.{name}", "write it with other ufuncs, or call it outside the kernel"
        )
    operands = [as_operand(cx, value) for value in values]
    *types, result_type = resolve_signature(ufunc, operands, dtype)
    if name in COMPARISONS and types[0].is_integer and _needs_wider_type(operands, types[0]):
        types = [Type.I128 if Type.U64 in map(get_element_type, operands) else Type.I64] * 2
    operands = [cast_operand(cx, *pair) for pair in zip(operands, types, strict=True)]
    if name == "power" and result_type.is_signed:
        _check_exponent_sign(cx, operands[1])
    value = _apply_operation(cx, name, operands, result_type)
    if cx.raised_errors:
        errstate.check_ufunc(cx, name, operands, value, is_scalar_operator)
    return value


def _apply_operation(
    cx: KernelContext, name: str, operands: list[Operand], result_type: Type
) -> Operand:
    def compute_element(*args: Expr) -> Expr:
        return OPERATIONS[name](cx, *args)

    numbers = [operand for operand in operands if isinstance(operand, Scalar)]
    if len(numbers) < len(operands):
        return map_operands(
            cx, compute_element, operands, result_type, ufunc_scalars.estimate_cost(name)
        )
    is_integer = result_type.is_integer and result_type is not Type.BOOL
    specialized_result = scalars.lower_integer_operation(cx, name, numbers) if is_integer else None
    interval = scalars.infer_float_interval(name, numbers) if result_type.is_real else None
    return specialized_result or Scalar(
        compute_element(*(number.expr for number in numbers)), False, interval
    )


def _needs_wider_type(operands: Sequence[Operand], type: Type) -> bool:
    """Return whether one of `operands` is a Python integer that may not fit in `type`.

    NumPy compares such an integer by value.
    """
    return any(
        isinstance(x, Scalar) and x.is_weak and not scalars.fits_in_type(x.interval, type)
        for x in operands
    )


def _check_exponent_sign(cx: KernelContext, exponent: Operand) -> None:
    if not isinstance(exponent, Scalar):
        exponent = reduce_all(
            cx, np.minimum, as_array(cx, exponent), Const(0, get_element_type(exponent))
        )
    if exponent.interval[0] < 0:
        is_allowed = build.compare("ge", exponent.expr, build.zero(exponent.type))
        cx.emit_deferred_check(
            is_allowed, ValueError, "Integers to negative integer powers are not allowed."
        )


def convert_to_bool(cx: KernelContext, value: Value) -> Expr:
    if isinstance(value, Array | MaskedSelection):
        array = as_array(cx, value)
        message = "The truth value of an array is ambiguous. Use a.any() or a.all()"
        cx.emit_check(is_one(array.size), ValueError, message)
        return build.cast_to_bool(array.get_element((build.ZERO,) * array.rank))
    if not isinstance(value, Scalar | tuple) and is_symbolic(value):
        raise create_unsupported_error(
            f"the truth value of {describe_value(value)}", "test its len(), or compare with None"
        )
    return (
        build.cast_to_bool(value.expr)
        if isinstance(value, Scalar)
        else Const(int(bool(value)), Type.BOOL)
    )
