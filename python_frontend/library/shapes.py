"""Views that permute, insert, remove, reverse or broadcast axes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from sdfg.ir import build
from sdfg.ir.expressions import Expr
from sdfg.python_frontend.arrays import indexing
from sdfg.python_frontend.arrays.broadcasting import broadcast_to
from sdfg.python_frontend.arrays.builder import KernelContext
from sdfg.python_frontend.arrays.indexing import normalize_axes, normalize_axis
from sdfg.python_frontend.arrays.materialize import as_array
from sdfg.python_frontend.arrays.values import Array, Scalar, Shape, Value
from sdfg.python_frontend.errors import TranslationError
from sdfg.python_frontend.library.creation import list_integers, parse_shape
from sdfg.python_frontend.library.registry import register_function


@register_function(np.transpose, np.permute_dims)
def transpose(cx: KernelContext, a: Value, axes: Value = None) -> Array:
    array = as_array(cx, a)
    order = normalize_axes(cx, axes, array.rank)[:: -1 if axes is None else 1]
    if len(order) != array.rank:
        raise TranslationError("axes don't match array", ValueError)
    return array.permute_axes(order)


def unwrap_varargs(parts: tuple[Value, ...]) -> Value:
    return parts[0] if len(parts) == 1 else parts


@register_function(method="transpose")
def _lower_transpose_method(cx: KernelContext, a: Value, *axes: Value) -> Array:
    return transpose(cx, a, unwrap_varargs(axes) if axes else None)


@register_function(np.swapaxes, method="swapaxes")
def swapaxes(cx: KernelContext, a: Value, axis1: Value, axis2: Value) -> Array:
    array = as_array(cx, a)
    first, second = (normalize_axis(cx, axis, array.rank) for axis in (axis1, axis2))
    return array.permute_axes([{first: second, second: first}.get(x, x) for x in range(array.rank)])


@register_function(np.moveaxis)
def moveaxis(cx: KernelContext, a: Value, source: Value, destination: Value) -> Array:
    array = as_array(cx, a)
    source_axes, target_axes = (
        normalize_axes(cx, list_integers(cx, x), array.rank) for x in (source, destination)
    )
    if len(source_axes) != len(target_axes):
        raise TranslationError("`source` and `destination` must have the same length", ValueError)
    order = [axis for axis in range(array.rank) if axis not in source_axes]
    for target, axis in sorted(zip(target_axes, source_axes, strict=True)):
        order.insert(target, axis)
    return array.permute_axes(order)


@register_function(np.expand_dims)
def expand_dims(cx: KernelContext, a: Value, axis: Value) -> Array:
    array = as_array(cx, a)
    rank = array.rank + (len(axis) if isinstance(axis, tuple) else 1)
    new_axes = normalize_axes(cx, axis, rank)
    return indexing.apply_index(
        cx, array, tuple(None if x in new_axes else slice(None) for x in range(rank))
    )[0]


@register_function(np.squeeze, method="squeeze")
def squeeze(cx: KernelContext, a: Value, axis: Value = None) -> Array:
    array = as_array(cx, a)
    are_one = [build.compare("eq", axis_extent, build.ONE) for axis_extent in array.shape]
    if axis is None or (not array.rank and axis in (0, -1)):
        removed_axes = [
            x
            for x in range(array.rank)
            if indexing.require_constant_integer(cx, Scalar(are_one[x]), "a rank")
        ]
    else:
        removed_axes = normalize_axes(cx, axis, array.rank)
        message = "cannot select an axis to squeeze out which has size not equal to one"
        cx.emit_check(build.all_of(are_one[x] for x in removed_axes), ValueError, message)
    return indexing.apply_index(
        cx, array, tuple(0 if x in removed_axes else slice(None) for x in range(array.rank))
    )[0]


@register_function(np.flip)
def flip(cx: KernelContext, m: Value, axis: Value = None) -> Value:
    array = as_array(cx, m)
    axes = normalize_axes(cx, axis, array.rank)
    key = tuple(slice(None, None, -1 if x in axes else 1) for x in range(array.rank))
    return indexing.get_item(cx, array, key)


register_function(np.flipud)(partial(flip, axis=0))
register_function(np.fliplr)(partial(flip, axis=1))


@register_function(np.broadcast_to)
def lower_broadcast_to(cx: KernelContext, array: Value, shape: Value) -> Array:
    source, extents = as_array(cx, array), parse_shape(cx, shape)
    if source.rank > len(extents):
        raise TranslationError(
            "input operand has more dimensions than the requested shape", ValueError
        )
    return replace(broadcast_to(cx, source, extents), is_read_only=True)


def replace_axis(parts: Sequence[Expr], axis: int, value: Expr) -> Shape:
    return (*parts[:axis], value, *parts[axis + 1 :])


def pad_rank(cx: KernelContext, array: Array, rank: int) -> Array:
    return expand_dims(cx, array, tuple(range(rank - array.rank)))
