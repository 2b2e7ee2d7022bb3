"""`concatenate` and the `stack` functions."""

import numpy as np

from sdfg.ir import build
from sdfg.ir.expressions import Expr
from sdfg.passes.symbolic.polynomial import simplify_index
from sdfg.python_frontend.arrays.builder import KernelContext
from sdfg.python_frontend.arrays.indexing import normalize_axis
from sdfg.python_frontend.arrays.layout import find_iteration_order
from sdfg.python_frontend.arrays.materialize import as_array, copy_elements
from sdfg.python_frontend.arrays.promotion import find_common_type
from sdfg.python_frontend.arrays.shape_checks import check_same_shape
from sdfg.python_frontend.arrays.values import Array, Value, describe_value, is_number
from sdfg.python_frontend.errors import TranslationError, create_unsupported_error
from sdfg.python_frontend.library.registry import register_function
from sdfg.python_frontend.library.reshaping import flatten_for_reading
from sdfg.python_frontend.library.shapes import expand_dims, pad_rank, replace_axis, transpose


def _slice_axis(array: Array, axis: int, start: Expr, length: Expr) -> Array:
    shape = replace_axis(array.shape, axis, length)
    return array.remap_indices(shape, lambda i: replace_axis(i, axis, build.add(i[axis], start)))


@register_function(np.concatenate, np.concat)
def concatenate(cx: KernelContext, arrays: Value, axis: Value = 0) -> Array:
    parts = [
        flatten_for_reading(cx, array) if axis is None else array
        for array in _convert_array_sequence(cx, arrays)
    ]
    if not parts or {part.rank for part in parts} != {parts[0].rank or 1}:
        raise TranslationError(
            "the arrays to be joined must have one rank, of at least 1", ValueError
        )
    axis_index = normalize_axis(cx, 0 if axis is None else axis, parts[0].rank)
    other_shapes = [replace_axis(part.shape, axis_index, build.ONE) for part in parts]
    for shape in other_shapes[1:]:
        check_same_shape(
            cx, other_shapes[0], shape, "the arrays to be joined differ in their other axes"
        )
    starts: list[Expr] = [build.ZERO]
    for part in parts:
        starts.append(simplify_index(build.add(starts[-1], part.shape[axis_index])))
    total = starts.pop()
    type = find_common_type([x if is_number(x) else y for x, y in zip(arrays, parts, strict=True)])
    result = cx.allocate_array(
        "",
        replace_axis(other_shapes[0], axis_index, total),
        type,
        find_iteration_order(parts, includes_broadcast_axes=True),
    )
    for part, start in zip(parts, starts, strict=True):
        copy_elements(cx, _slice_axis(result, axis_index, start, part.shape[axis_index]), part)
    return result


def _convert_array_sequence(cx: KernelContext, arrays: Value) -> list[Array]:
    if not isinstance(arrays, tuple):
        raise create_unsupported_error(
            f"concatenating {describe_value(arrays)}", "pass a tuple or a list of arrays"
        )
    return [as_array(cx, item) for item in arrays]


@register_function(np.stack)
def stack(cx: KernelContext, arrays: Value, axis: Value = 0) -> Array:
    return concatenate(
        cx, tuple(expand_dims(cx, x, axis) for x in _convert_array_sequence(cx, arrays)), axis
    )


@register_function(np.hstack)
def hstack(cx: KernelContext, tup: Value) -> Array:
    parts = tuple(pad_rank(cx, array, 1) for array in _convert_array_sequence(cx, tup))
    return concatenate(cx, parts, int(bool(parts) and parts[0].rank > 1))


@register_function(np.vstack)
def vstack(cx: KernelContext, tup: Value) -> Array:
    return concatenate(
        cx, tuple(pad_rank(cx, array, 2) for array in _convert_array_sequence(cx, tup))
    )


@register_function(np.column_stack)
def column_stack(cx: KernelContext, tup: Value) -> Array:
    parts = (
        x if x.rank > 1 else transpose(cx, pad_rank(cx, x, 2))
        for x in _convert_array_sequence(cx, tup)
    )
    return concatenate(cx, tuple(parts), 1)
