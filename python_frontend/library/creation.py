"""Array creation functions."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr
from sdfg.ir.types import Type
from sdfg.python_frontend.arrays import ufunc_scalars
from sdfg.python_frontend.arrays.assignment import store_array
from sdfg.python_frontend.arrays.broadcasting import as_operand
from sdfg.python_frontend.arrays.builder import KernelContext
from sdfg.python_frontend.arrays.elementwise import apply_ufunc, cast_operand
from sdfg.python_frontend.arrays.indexing import (
    IndexRange,
    clamp_length,
    convert_to_size,
    count_steps,
    require_constant_integer,
)
from sdfg.python_frontend.arrays.layout import create_lazy_copy, find_copy_order
from sdfg.python_frontend.arrays.materialize import as_array, copy_array, get_address_and_strides
from sdfg.python_frontend.arrays.promotion import find_common_type
from sdfg.python_frontend.arrays.scalars import check_element, freeze_scalar
from sdfg.python_frontend.arrays.shape_checks import freeze_extent
from sdfg.python_frontend.arrays.shape_constraints import compare_le
from sdfg.python_frontend.arrays.ufunc_scalars import convert_expr
from sdfg.python_frontend.arrays.values import (
    MAX_EXTENT,
    Array,
    Scalar,
    Shape,
    Value,
    as_scalar,
    compute_dense_strides,
    describe_value,
    is_number,
    is_static,
    wrap_size,
)
from sdfg.python_frontend.dtypes import DTYPES, get_ir_type
from sdfg.python_frontend.errors import (
    TranslationError,
    create_unsupported_error,
    evaluate_constant,
    is_symbolic,
)
from sdfg.python_frontend.library.registry import register_function


def parse_dtype(dtype: Value, default: Type = Type.F64) -> Type:
    if is_symbolic(dtype):
        raise create_unsupported_error(
            f"{describe_value(dtype)} as a dtype", "pass a NumPy type, and `out` by keyword"
        )
    return default if dtype is None else get_ir_type(evaluate_constant(np.dtype, dtype))


def list_integers(cx: KernelContext, value: Value) -> tuple[Value, ...]:
    """Return the items of `value`, which is one integer, or a sequence or an array of integers."""
    if isinstance(value, Array) and value.rank == 1:
        count = require_constant_integer(
            cx, wrap_size(value.shape[0]), "the length of an array of sizes"
        )
        return tuple(
            Scalar(cx.freeze_value(value.get_element((Const(index),)))) for index in range(count)
        )
    return value if isinstance(value, tuple) else (value,)


def parse_shape(cx: KernelContext, value: Value) -> Shape:
    shape = tuple(convert_to_size(cx, x) for x in list_integers(cx, value))
    are_non_negative = build.all_of(compare_le(build.ZERO, size) for size in shape)
    cx.emit_check(are_non_negative, ValueError, "negative dimensions are not allowed")
    return shape


def _allocate_filled(
    cx: KernelContext, shape: Shape, type: Type, order: list[int], value: Value
) -> Array:
    array = cx.allocate_array("", shape, type, order)
    if value is not None:
        store_array(cx, array, value)
    return array


def _parse_order(order: Value, rank: int) -> list[int]:
    if order not in ("C", "F", None):
        raise create_unsupported_error(f"the order {order!r}", 'use "C" or "F"')
    return list(range(rank))[:: -1 if order == "F" else 1]


@register_function(np.full)
def full(
    cx: KernelContext, shape: Value, fill_value: Value, dtype: Value = None, order: Value = "C"
) -> Array:
    extents = parse_shape(cx, shape)
    type = parse_dtype(dtype) if dtype is not None else as_array(cx, fill_value).type
    return _allocate_filled(cx, extents, type, _parse_order(order, len(extents)), fill_value)


def _create_filled(
    fill_value: Value, cx: KernelContext, shape: Value, dtype: Value = None, order: Value = "C"
) -> Array:
    return full(cx, shape, fill_value, np.float64 if dtype is None else dtype, order)


@register_function(np.full_like)
def full_like(
    cx: KernelContext, a: Value, fill_value: Value, dtype: Value = None, *, shape: Value = None
) -> Array:
    prototype = as_array(cx, a)
    if shape is not None:
        extents = parse_shape(cx, shape)
        order = find_copy_order(prototype) if len(extents) == prototype.rank else []
        return _allocate_filled(cx, extents, parse_dtype(dtype, prototype.type), order, fill_value)
    return _allocate_filled(
        cx,
        prototype.shape,
        parse_dtype(dtype, prototype.type),
        find_copy_order(prototype),
        fill_value,
    )


def _create_filled_like(
    fill_value: Value, cx: KernelContext, a: Value, dtype: Value = None, *, shape: Value = None
) -> Array:
    return full_like(cx, a, fill_value, dtype, shape=shape)


for _name, _value in {"empty": None, "zeros": False, "ones": True}.items():
    register_function(getattr(np, _name))(partial(_create_filled, _value))
    register_function(getattr(np, _name + "_like"))(partial(_create_filled_like, _value))
register_function(np.ndarray)(partial(_create_filled, None))


@register_function(np.array)
def array(cx: KernelContext, object: Value, dtype: Value = None, *, copy: Value = True) -> Array:
    if not is_static(copy):
        raise create_unsupported_error("a run-time value for `copy`", "pass True, False or None")
    type = None if dtype is None else parse_dtype(dtype)
    if type and is_number(object) and as_scalar(object).is_weak:
        object = call_scalar_type(DTYPES[type].type, cx, object)
    source = as_array(cx, object, type)
    result = cast_operand(cx, source, type or source.type)
    if not copy and object is result:
        return source
    if copy is False:
        raise TranslationError(
            "Unable to avoid copy while creating an array as requested.", ValueError
        )
    if result is source and isinstance(object, tuple):
        return result
    return create_lazy_copy(result, find_copy_order(source))


@register_function(method="astype")
def astype(cx: KernelContext, a: Value, dtype: Value, *, copy: Value = True) -> Value:
    result = array(cx, a, np.float64 if dtype is None else dtype, copy=copy or None)
    return as_scalar(result) if is_number(a) else result


@register_function(np.asarray, np.asanyarray)
def asarray(cx: KernelContext, a: Value, dtype: Value = None) -> Array:
    return array(cx, a, dtype, copy=None)


@register_function(np.ascontiguousarray)
def ascontiguousarray(cx: KernelContext, a: Value, dtype: Value = None) -> Array:
    source = asarray(cx, a, dtype)
    source = source if source.rank else source.remap_indices((build.ONE,), lambda _: ())
    return source if is_contiguous(cx, source) else create_lazy_copy(source)


def is_contiguous(cx: KernelContext, array: Array) -> bool:
    """Return whether `array` is C-contiguous. An axis of length 1 may have any stride."""
    if not (array.buffer and cx.constraints.prove_or_guard(array.is_gapless)):
        return False
    strides = get_address_and_strides(cx, array)[1]
    expected = compute_dense_strides(array.shape, array.type)
    return all(
        extent == build.ONE
        or cx.constraints.ensure_equal(stride, dense)
        or cx.constraints.ensure_equal(extent, build.ONE)
        for extent, stride, dense in zip(array.shape, strides, expected, strict=True)
    )


@register_function(np.copy)
def copy(cx: KernelContext, a: Value) -> Value:
    return array(cx, a)


@register_function(method="copy")
def _lower_copy_method(cx: KernelContext, a: Value, order: Value = "C") -> Value:
    if is_number(a) or order == "K":
        return a if is_number(a) else array(cx, a)
    source = as_array(cx, a)
    axes = _parse_order(order, source.rank)
    return copy_array(cx, source.permute_axes(axes), "", keeps_order=False).permute_axes(axes)


def call_scalar_type(scalar_type: type[Any], cx: KernelContext, value: Value = 0) -> Value:
    """Return `scalar_type(value)` for a NumPy scalar type, such as `np.float32`."""
    if is_number(value) and is_static(value):
        return evaluate_constant(scalar_type, value)
    if isinstance(value, tuple):
        return array(cx, value, scalar_type)
    operand, type = as_operand(cx, value), parse_dtype(scalar_type)
    if isinstance(operand, Scalar) and operand.is_weak:
        operand = check_element(cx, operand, type)
    return cast_operand(cx, operand, type)


@register_function(np.eye)
def eye(cx: KernelContext, N: Value, M: Value = None, k: Value = 0, dtype: Value = None) -> Array:
    shape = parse_shape(cx, (N, N if M is None else M))
    shift = convert_to_size(cx, k)
    type = parse_dtype(dtype)

    def get_element(indices: Shape) -> Expr:
        is_diagonal = build.compare("eq", build.add(indices[0], shift), indices[1])
        return build.select(is_diagonal, convert_expr(build.ONE, type), build.zero(type))

    return Array(shape, type, get_element, None, 1)


@register_function(np.identity)
def identity(cx: KernelContext, n: Value, dtype: Value = None) -> Array:
    return eye(cx, n, dtype=dtype)


@register_function(np.arange)
def arange(
    cx: KernelContext, start: Value, stop: Value = None, step: Value = 1, dtype: Value = None
) -> Array:
    arguments = [as_scalar(x) for x in ((0, start, step) if stop is None else (start, stop, step))]
    if any(argument.type.is_complex or argument.type is Type.U64 for argument in arguments):
        raise create_unsupported_error(
            "arange of complex numbers or of uint64", "convert them first"
        )
    if dtype is not None and parse_dtype(dtype) is Type.BOOL:
        raise create_unsupported_error("arange with dtype=bool", "use np.array")
    if all(argument.type.is_integer for argument in arguments):
        first, last, stride = (convert_to_size(cx, argument) for argument in arguments)
        count = clamp_length(
            cx, count_steps(cx, first, last, stride, "division by zero", ZeroDivisionError)
        )
        index_range = IndexRange(first, stride, count)
        return cast_operand(
            cx,
            Array((count,), Type.I64, lambda i: index_range.get_index(i[0]), None, 1),
            parse_dtype(dtype, Type.I64),
        )
    # NumPy computes the length and the second element with the operators of its arguments.
    start_scalar, stop_scalar, step_scalar = (freeze_scalar(cx, argument) for argument in arguments)
    if step_scalar.is_weak and start_scalar.is_weak and stop_scalar.is_weak:
        cx.emit_check(build.cast_to_bool(step_scalar.expr), ZeroDivisionError, "division by zero")
    distance = _apply_operator(cx, np.subtract, stop_scalar, start_scalar)
    ratio = cx.freeze_value(
        convert_expr(_apply_operator(cx, np.divide, distance, step_scalar).expr, Type.F64)
    )
    # A quotient that underflows to +0 still counts the first element.
    is_positive_zero = build.compare(
        "gt", ufunc_scalars.call_libm("copysign", build.real(1), ratio), build.real(0)
    )
    has_one = build.all_of(
        (
            build.negate(build.cast_to_bool(ratio)),
            build.cast_to_bool(distance.expr),
            is_positive_zero,
        )
    )
    steps = cx.freeze_value(
        build.select(has_one, build.real(1), ufunc_scalars.call_libm("ceil", ratio))
    )
    cx.emit_check(
        build.all_of(
            (compare_le(build.real(-(2.0**63)), steps), compare_le(steps, build.real(MAX_EXTENT)))
        ),
        ValueError,
        "Maximum allowed size exceeded",
    )
    is_nonempty = build.compare("gt", steps, build.real(0))
    count = freeze_extent(cx, build.cast(build.select(is_nonempty, steps, build.real(0)), Type.I64))
    # NumPy computes the step from the first two elements, after rounding.
    type = parse_dtype(dtype)
    second = cx.freeze_value(
        convert_expr(_apply_operator(cx, np.add, start_scalar, step_scalar).expr, type)
    )
    origin = cx.freeze_value(convert_expr(start_scalar.expr, type))
    delta = cx.freeze_value(ufunc_scalars.sub(second, origin))

    def get_element(indices: Shape) -> Expr:
        value = ufunc_scalars.add(origin, ufunc_scalars.mul(convert_expr(indices[0], type), delta))
        value = build.select(build.compare("eq", indices[0], build.ONE), second, value)
        return build.select(build.compare("eq", indices[0], build.ZERO), origin, value)

    return Array((count,), type, get_element, None, 2)


def _apply_operator(cx: KernelContext, ufunc: np.ufunc, left: Scalar, right: Scalar) -> Scalar:
    return replace(
        as_scalar(apply_ufunc(cx, ufunc, left, right)), is_weak=left.is_weak and right.is_weak
    )


@register_function(np.linspace)
def linspace(
    cx: KernelContext,
    start: Value,
    stop: Value,
    num: Value = 50,
    endpoint: Value = True,
    *,
    dtype: Value = None,
) -> Array:
    if not (is_number(start) and is_number(stop) and is_static(endpoint)):
        raise create_unsupported_error(
            "linspace between arrays", "broadcast a linspace from 0 to 1"
        )
    type, (count,) = find_common_type([start, stop, 1.0]), parse_shape(cx, num)
    first, last = (cx.freeze_value(convert_expr(as_scalar(x).expr, type)) for x in (start, stop))
    interval_count = build.maximum(build.sub(count, int(bool(endpoint))), 1)
    is_constant = build.compare("eq", first, last)
    delta = cx.freeze_value(
        build.select(is_constant, build.zero(type), ufunc_scalars.sub(last, first))
    )
    step = cx.freeze_value(ufunc_scalars.div(delta, convert_expr(interval_count, type)))
    result_type = parse_dtype(dtype, type)
    if type.is_complex and result_type.is_integer:
        raise create_unsupported_error(
            "linspace of complex numbers with an integer dtype", "take their .real"
        )

    def get_element(indices: Shape) -> Expr:
        index = convert_expr(indices[0], type)
        scaled_offset = ufunc_scalars.mul(
            ufunc_scalars.div(index, convert_expr(interval_count, type)), delta
        )
        # The step may underflow to zero.
        offset = build.select(
            build.cast_to_bool(step), ufunc_scalars.mul(index, step), scaled_offset
        )
        value = build.select(
            build.compare("eq", indices[0], interval_count), last, ufunc_scalars.add(offset, first)
        )
        is_floored = result_type.is_integer and result_type is not Type.BOOL
        return convert_expr(
            ufunc_scalars.call_libm("floor", value) if is_floored else value, result_type
        )

    return Array((count,), result_type, get_element, None, 3)


def lower_grid(cx: KernelContext, key: Value, is_dense: bool) -> Value:
    """Return `np.mgrid[key]` if `is_dense`, or else `np.ogrid[key]`."""
    parts = key if isinstance(key, tuple) else (key,)
    if not all(isinstance(x, slice) and not isinstance(x.step, complex) for x in parts):
        raise create_unsupported_error(
            "an mgrid or ogrid index other than slices with real steps",
            "use np.meshgrid of np.linspace",
        )
    slice_arguments = [
        (0 if x.start is None else x.start, x.stop, 1 if x.step is None else x.step) for x in parts
    ]
    if not isinstance(key, tuple):
        return arange(cx, *slice_arguments[0])
    type = find_common_type([0, *(argument for triple in slice_arguments for argument in triple)])
    vectors = [
        _create_grid_vector(cx, type, *(freeze_scalar(cx, as_scalar(x)) for x in triple))
        for triple in slice_arguments
    ]

    def broadcast_vector(axis: int) -> Array:
        shape = [
            x.shape[0] if is_dense or index == axis else build.ONE
            for index, x in enumerate(vectors)
        ]
        return create_lazy_copy(vectors[axis].remap_indices(shape, lambda indices: [indices[axis]]))

    grids = tuple(map(broadcast_vector, range(len(vectors))))
    if not is_dense:
        return grids

    def get_element(indices: Shape) -> Expr:
        value = grids[-1].get_element(indices[1:])
        for axis, axis_grid in enumerate(grids[:-1]):
            value = build.select(
                build.compare("eq", indices[0], Const(axis)),
                axis_grid.get_element(indices[1:]),
                value,
            )
        return value

    return Array((Const(len(grids)), *grids[0].shape), type, get_element, None, 2)


def _create_grid_vector(
    cx: KernelContext, type: Type, start: Scalar, stop: Scalar, step: Scalar
) -> Array:
    vector = arange(cx, start, stop, step)
    if type.is_integer:
        return cast_operand(cx, vector, type)
    indices = cast_operand(cx, arange(cx, wrap_size(vector.shape[0])), type)
    return as_array(cx, apply_ufunc(cx, np.add, apply_ufunc(cx, np.multiply, indices, step), start))
