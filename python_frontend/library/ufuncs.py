"""Ufunc calls and methods, and the other elementwise functions."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sdfg.ir import build
from sdfg.ir.expressions import Expr, has_load
from sdfg.ir.types import Type
from sdfg.python_frontend.arrays import indexing
from sdfg.python_frontend.arrays.assignment import check_cast, check_stored_number, store_array
from sdfg.python_frontend.arrays.broadcasting import as_operand, broadcast_to, map_operands
from sdfg.python_frontend.arrays.builder import KernelContext
from sdfg.python_frontend.arrays.elementwise import apply_ufunc, cast_operand
from sdfg.python_frontend.arrays.materialize import (
    as_array,
    copy_array,
    get_memlet,
    materialize_array,
    materialize_value,
)
from sdfg.python_frontend.arrays.promotion import find_common_type, get_element_type
from sdfg.python_frontend.arrays.scalars import lower_integer_operation
from sdfg.python_frontend.arrays.ufunc_scalars import build_complex, convert_expr
from sdfg.python_frontend.arrays.values import Scalar, Shape, Value, as_scalar, is_number, is_static
from sdfg.python_frontend.errors import (
    TranslationError,
    create_unsupported_error,
    evaluate_constant,
)
from sdfg.python_frontend.library import reductions
from sdfg.python_frontend.library.attributes import get_component
from sdfg.python_frontend.library.creation import parse_dtype
from sdfg.python_frontend.library.registry import register_function

_MAX_DECIMALS = 22  # Higher powers of ten are inexact.


def call_ufunc(ufunc: np.ufunc, cx: KernelContext, *args: Value, dtype: Value = None) -> Value:
    if len(args) != ufunc.nin:
        raise create_unsupported_error(
            f"{ufunc.__name__} with {len(args)} arguments", f"pass it {ufunc.nin}"
        )
    if all(is_number(arg) and is_static(arg) for arg in args) and not cx.raised_errors:
        return evaluate_constant(ufunc, *args, dtype=dtype)
    return apply_ufunc(cx, ufunc, *args, dtype=None if dtype is None else parse_dtype(dtype))


def outer(ufunc: np.ufunc, cx: KernelContext, first: Value, second: Value) -> Value:
    if is_number(first) or is_number(second):
        return apply_ufunc(cx, ufunc, first, second)
    left, right = as_array(cx, first), as_array(cx, second)
    left = left.remap_indices(
        (*left.shape, *[build.ONE] * right.rank), lambda i: i[: len(i) - right.rank]
    )
    return apply_ufunc(cx, ufunc, left, right)


def _lower_ufunc_at(
    ufunc: np.ufunc, cx: KernelContext, array: Value, key: Value, values: Value
) -> None:
    array = materialize_array(cx, as_array(cx, array))
    cx.record_store(array)
    target, _ = indexing.apply_index(cx, array, key, is_store=True)
    terms = as_array(cx, values)
    # A Python number must stay weak.
    number = materialize_value(cx, values) if is_number(values) else None
    if terms.rank and (not terms.buffer or terms.buffer in array.buffer.alias_set):
        terms = copy_array(cx, terms)
    terms = broadcast_to(cx, terms, target.shape)

    def update_element(indices: Shape) -> None:
        memlet = get_memlet(target, indices)
        term = Scalar(terms.get_element(indices)) if number is None else number
        result = as_scalar(apply_ufunc(cx, ufunc, Scalar(memlet), term))
        cx.emit_assignment(memlet, convert_expr(result.expr, memlet.type))

    cx.emit_for_each(target.shape, update_element, is_map=False)


METHODS: dict[str, Callable[..., Value]] = {
    "outer": outer,
    "at": _lower_ufunc_at,
    "reduce": reductions.lower_ufunc_reduce,
    "accumulate": reductions.lower_ufunc_accumulate,
}


@register_function(np.where)
def where(cx: KernelContext, condition: Value, x: Value = None, y: Value = None) -> Value:
    mask = cast_operand(cx, as_operand(cx, condition), Type.BOOL)
    if x is None and y is None:
        if isinstance(mask, Scalar):
            raise TranslationError("Calling nonzero on 0d arrays is not allowed.", ValueError)
        return tuple(indexing.nonzero(cx, as_array(cx, mask)))
    arms = [as_operand(cx, arm) for arm in (x, y)]
    type = find_common_type(arms)

    def select_value(test: Expr, *values: Expr) -> Expr:
        # Evaluate both arms, since a conditional load would need a mask.
        return build.select(
            test,
            *(cx.share_value(x, 1) if not has_load(x) else cx.copy_to_temporary(x) for x in values),
        )

    return map_operands(
        cx, select_value, [mask, *(cast_operand(cx, arm, type) for arm in arms)], type, 1
    )


@register_function(np.nonzero, method="nonzero")
def nonzero(cx: KernelContext, a: Value) -> Value:
    return where(cx, a)


@register_function(np.clip, method="clip")
def clip(
    cx: KernelContext,
    a: Value,
    a_min: Value = None,
    a_max: Value = None,
    *,
    min: Value = None,
    max: Value = None,
) -> Value:
    result: Value = as_operand(cx, as_array(cx, a) if is_number(a) else a)
    type = get_element_type(result)
    for ufunc, limit in (
        (np.maximum, min if a_min is None else a_min),
        (np.minimum, max if a_max is None else a_max),
    ):
        if limit is not None:
            result = apply_ufunc(cx, ufunc, result, _clamp_limit(cx, ufunc, limit, type))
    return result if result is not a else apply_ufunc(cx, np.positive, a)


def _clamp_limit(cx: KernelContext, ufunc: np.ufunc, limit: Value, type: Type) -> Value:
    """Clamp the clip bound `limit` to the range of `type` if it is a Python integer.

    NumPy accepts an out-of-range bound, which has no effect.
    """
    if not (is_number(limit) and type.is_integer and type is not Type.BOOL):
        return limit
    scalar, type_limit = as_scalar(limit), type.min_value if ufunc is np.maximum else type.max_value
    if not (scalar.is_weak and scalar.type is Type.I64 and type_limit <= Type.I64.max_value):
        return limit
    return lower_integer_operation(cx, ufunc.__name__, [scalar, as_scalar(type_limit)])


@register_function(np.round, np.around, method="round")
def round_to_decimals(cx: KernelContext, a: Value, decimals: Value = 0) -> Value:
    digits = indexing.require_constant_integer(cx, decimals, "a number of decimals")
    operand = as_operand(cx, a)
    if get_element_type(operand).is_complex:
        parts = [
            round_to_decimals(cx, get_component(name, cx, operand), digits)
            for name in ("real", "imag")
        ]
        return map_operands(cx, build_complex, parts, get_element_type(operand), 1)
    if get_element_type(operand) is Type.BOOL:
        raise create_unsupported_error("rounding booleans", "convert them with astype")
    if abs(digits) > _MAX_DECIMALS:
        raise create_unsupported_error(
            f"rounding to {digits} decimals", f"use at most {_MAX_DECIMALS}"
        )
    if isinstance(operand, Scalar):
        operand = replace(operand, is_weak=False)
    if get_element_type(operand).is_integer:
        if digits < 0:
            raise create_unsupported_error(
                f"rounding integers to {digits} decimals", "use // and *"
            )
        return apply_ufunc(cx, np.positive, operand)
    if not digits:
        return apply_ufunc(cx, np.rint, operand)
    scale_up, scale_down = (np.multiply, np.divide)[:: 1 if digits > 0 else -1]
    scale = 10.0 ** abs(digits)
    return apply_ufunc(
        cx, scale_down, apply_ufunc(cx, np.rint, apply_ufunc(cx, scale_up, operand, scale)), scale
    )


@register_function(method="conj conjugate")
def conjugate(cx: KernelContext, a: Value) -> Value:
    if not get_element_type(operand := as_operand(cx, a)).is_complex:
        is_python_bool = (
            isinstance(operand, Scalar) and operand.is_weak and operand.type is Type.BOOL
        )
        return get_component("real", cx, a) if is_python_bool else a
    result = apply_ufunc(cx, np.conjugate, operand)
    return replace(as_scalar(result), is_weak=as_scalar(a).is_weak) if is_number(a) else result


@register_function(np.copyto)
def copyto(cx: KernelContext, dst: Value, src: Value) -> None:
    target, operand = materialize_array(cx, as_array(cx, dst)), as_operand(cx, src)
    is_python_integer = isinstance(operand, Scalar) and operand.is_weak and operand.type.is_integer
    if not is_python_integer or target.type is Type.BOOL:
        check_cast(operand, target.type)
    store_array(cx, target, operand)


@register_function(method="fill")
def fill(cx: KernelContext, a: Value, value: Value) -> None:
    target = materialize_array(cx, as_array(cx, a))
    store_array(
        cx, target, check_stored_number(cx, as_scalar(value), target.type, is_advanced=False)
    )
