"""Functions that copy elements to new positions, such as `roll`, `tile`, `take` and `diff`."""

from functools import reduce

import numpy as np

from sdfg.ir import build
from sdfg.ir.types import Type
from sdfg.passes.symbolic.polynomial import simplify_index
from sdfg.python_frontend.arrays import indexing
from sdfg.python_frontend.arrays.broadcasting import as_operand, materialize_if_costly
from sdfg.python_frontend.arrays.builder import KernelContext
from sdfg.python_frontend.arrays.elementwise import apply_ufunc, cast_operand
from sdfg.python_frontend.arrays.indexing import convert_to_size, normalize_axis
from sdfg.python_frontend.arrays.layout import create_lazy_copy, find_copy_order
from sdfg.python_frontend.arrays.materialize import as_array, copy_array, reinterpret_view
from sdfg.python_frontend.arrays.promotion import get_element_type
from sdfg.python_frontend.arrays.shape_constraints import compare_le
from sdfg.python_frontend.arrays.values import (
    Array,
    Shape,
    Value,
    compute_dense_strides,
    multiply_extents,
    wrap_size,
)
from sdfg.python_frontend.errors import TranslationError, create_unsupported_error
from sdfg.python_frontend.library.creation import array as convert_array
from sdfg.python_frontend.library.creation import list_integers, parse_shape
from sdfg.python_frontend.library.registry import register_function
from sdfg.python_frontend.library.reshaping import flatten_for_reading, reshape
from sdfg.python_frontend.library.shapes import pad_rank, replace_axis


@register_function(np.roll)
def roll(cx: KernelContext, a: Value, shift: Value, axis: Value = None) -> Array:
    array = as_array(cx, a)
    if axis is None and array.rank != 1:
        return reshape(
            cx, roll(cx, flatten_for_reading(cx, array), shift), tuple(map(wrap_size, array.shape))
        )
    shifts, axes = list_integers(cx, shift), list_integers(cx, 0 if axis is None else axis)
    if 1 in (len(shifts), len(axes)):
        shifts, axes = (
            x * len(y) if len(x) == 1 else x for x, y in ((shifts, axes), (axes, shifts))
        )
    if len(shifts) != len(axes):
        raise TranslationError(
            "`shift` and `axis` cannot be broadcast to a single shape", ValueError
        )
    result = reduce(lambda x, pair: _roll_axis(cx, x, *pair), zip(shifts, axes, strict=True), array)
    return create_lazy_copy(result, find_copy_order(array))


def _roll_axis(cx: KernelContext, array: Array, shift: Value, axis: Value) -> Array:
    axis_index = normalize_axis(cx, axis, array.rank)
    size, offset = array.shape[axis_index], convert_to_size(cx, shift)
    if not cx.constraints.prove_or_guard(
        build.all_of((compare_le(build.sub(build.ZERO, size), offset), compare_le(offset, size)))
    ):
        offset = cx.freeze_value(build.op("rem", (offset, build.maximum(size, 1)), Type.I64))

    def get_source_indices(indices: Shape) -> Shape:
        index = simplify_index(build.sub(indices[axis_index], offset))
        wrapped_index = index
        if not cx.constraints.can_prove(compare_le(offset, build.ZERO)):
            wrapped_index = build.select(
                build.compare("lt", index, build.ZERO), build.add(index, size), wrapped_index
            )
        if not cx.constraints.can_prove(compare_le(build.ZERO, offset)):
            wrapped_index = build.select(
                compare_le(size, index), build.sub(index, size), wrapped_index
            )
        return replace_axis(indices, axis_index, wrapped_index)

    return array.remap_indices(array.shape, get_source_indices)


@register_function(np.repeat, method="repeat")
def repeat(cx: KernelContext, a: Value, repeats: Value, axis: Value = None) -> Array:
    array = as_array(cx, a)
    array = materialize_if_costly(
        cx, flatten_for_reading(cx, array) if axis is None or not array.rank else array
    )
    axis_index, (count,) = (
        normalize_axis(cx, 0 if axis is None else axis, array.rank),
        parse_shape(cx, (repeats,)),
    )
    expanded_shape = (*array.shape[: axis_index + 1], count, *array.shape[axis_index + 1 :])
    expanded_array = create_lazy_copy(
        array.remap_indices(expanded_shape, lambda i: (*i[: axis_index + 1], *i[axis_index + 2 :]))
    )
    return _copy_with_shape(
        cx,
        expanded_array,
        replace_axis(array.shape, axis_index, multiply_extents((array.shape[axis_index], count))),
    )


@register_function(np.tile)
def tile(cx: KernelContext, A: Value, reps: Value) -> Array:
    counts = parse_shape(cx, reps)
    array = pad_rank(cx, materialize_if_costly(cx, as_array(cx, A)), len(counts))
    counts = (*[build.ONE] * (array.rank - len(counts)), *counts)
    pairs = list(zip(counts, array.shape, strict=True))
    expanded_array = create_lazy_copy(
        array.remap_indices([x for pair in pairs for x in pair], lambda i: i[1::2])
    )
    return _copy_with_shape(cx, expanded_array, tuple(map(multiply_extents, pairs)))


def _copy_with_shape(cx: KernelContext, array: Array, shape: Shape) -> Array:
    return reinterpret_view(
        cx,
        copy_array(cx, array, keeps_order=False),
        shape,
        compute_dense_strides(shape, array.type),
    )


@register_function(np.take, method="take")
def take(cx: KernelContext, a: Value, indices: Value, axis: Value = None) -> Value:
    array = as_array(cx, a)
    array = flatten_for_reading(cx, array) if axis is None or not array.rank else array
    axis_index = normalize_axis(cx, 0 if axis is None else axis, array.rank)
    key = as_operand(cx, indices if indices != () else convert_array(cx, (), np.int64))
    if not get_element_type(key).is_integer:
        raise create_unsupported_error(
            "take with indices that are not integers", "convert them with astype"
        )
    key = cast_operand(cx, key, Type.I64) if get_element_type(key) is Type.BOOL else key
    if axis_index and cx.constraints.ensure_equal(
        multiply_extents(array.shape[:axis_index]), build.ZERO
    ):
        key = apply_ufunc(cx, np.multiply, key, 0)  # NumPy checks only the indices that it uses.
    result = indexing.get_item(cx, array, (*[slice(None)] * axis_index, key))
    return create_lazy_copy(result) if isinstance(result, Array) else result


@register_function(np.diff)
def diff(cx: KernelContext, a: Value, n: Value = 1, axis: Value = -1) -> Value:
    count = indexing.require_constant_integer(cx, n, "an order of differences")
    if count < 0:
        raise TranslationError(f"order must be non-negative but got {count}", ValueError)
    if not count:
        return a
    array = as_array(cx, a)
    leading_slices = [slice(None)] * normalize_axis(cx, axis, array.rank)
    for _ in range(count):
        array = materialize_if_costly(cx, array)
        sides = (
            indexing.get_item(cx, array, (*leading_slices, x)) for x in (slice(1, None), slice(-1))
        )
        array = as_array(
            cx, apply_ufunc(cx, np.not_equal if array.type is Type.BOOL else np.subtract, *sides)
        )
    return array


@register_function(np.meshgrid)
def meshgrid(cx: KernelContext, *xi: Value, indexing: Value = "xy") -> tuple[Array, ...]:
    vectors = [materialize_if_costly(cx, flatten_for_reading(cx, value)) for value in xi]
    axes = list(range(len(vectors)))
    if indexing not in ("xy", "ij"):
        raise TranslationError("Valid values for `indexing` are 'xy' and 'ij'.", ValueError)
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    shape = [vectors[index].shape[0] for index in axes]

    def broadcast_vector(vector: Array, axis: int) -> Array:
        return create_lazy_copy(vector.remap_indices(shape, lambda indices: [indices[axis]]))

    return tuple(map(broadcast_vector, vectors, axes, strict=True))
