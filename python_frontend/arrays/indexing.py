"""Lowering of `array[key]`: integers, slices, new axes, masks and index arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr
from sdfg.ir.types import Type
from sdfg.passes.symbolic.polynomial import simplify_index
from sdfg.python_frontend.arrays import reductions
from sdfg.python_frontend.arrays.broadcasting import expand_to_shape, materialize_if_costly
from sdfg.python_frontend.arrays.builder import KernelContext
from sdfg.python_frontend.arrays.layout import create_lazy_copy, find_iteration_order
from sdfg.python_frontend.arrays.materialize import as_array, compact_selection, materialize_array
from sdfg.python_frontend.arrays.scalars import convert_to_index
from sdfg.python_frontend.arrays.shape_checks import (
    broadcast_shapes,
    check_same_shape,
    freeze_extent,
)
from sdfg.python_frontend.arrays.shape_constraints import compare_le
from sdfg.python_frontend.arrays.values import (
    MAX_EXTENT,
    Array,
    MaskedSelection,
    Scalar,
    Shape,
    Value,
    as_scalar,
    describe_value,
    is_number,
)
from sdfg.python_frontend.errors import (
    TranslationError,
    UnsupportedValueError,
    create_unsupported_error,
    is_symbolic,
)

_INVALID_INDEX_MESSAGE = (
    "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) and integer or boolean "
    "arrays are valid indices"
)
_MASK_MISMATCH_MESSAGE = "boolean index did not match indexed array"


@dataclass(frozen=True)
class IndexRange:
    """The indices `start + step * k`, for `0 <= k < length`."""

    start: Expr
    step: Expr
    length: Expr

    def get_index(self, position: Expr) -> Expr:
        return simplify_index(build.add(self.start, build.mul(self.step, position)))


def _is_negative(value: Expr) -> Expr:
    return build.compare("lt", value, build.ZERO)


def _wrap_negative_index(cx: KernelContext, index: Scalar, size: Expr) -> Expr:
    """Return `index`, plus `size` if `index` is negative."""
    value = index.expr
    if index.interval[0] >= 0 or cx.constraints.prove_or_guard(compare_le(build.ZERO, value)):
        return value
    if index.interval[1] < 0 or cx.constraints.prove_or_guard(_is_negative(value)):
        return simplify_index(build.add(value, size))
    return cx.freeze_value(
        build.select(_is_negative(value), build.add(value, size), value), "index"
    )


def resolve_index(cx: KernelContext, value: Value, size: Expr, axis: int) -> Expr:
    index = convert_to_index(cx, value)
    wrapped_index = _wrap_negative_index(cx, index, size)
    message = f"index {{0}} is out of bounds for axis {axis} with size {{1}}"
    is_above = build.TRUE if wrapped_index == index.expr else compare_le(build.ZERO, wrapped_index)
    is_in_bounds = build.all_of((is_above, build.compare("lt", wrapped_index, size)))
    cx.emit_check(is_in_bounds, IndexError, message, index.expr, size)
    return wrapped_index


def clamp_below(cx: KernelContext, value: Expr, low: Expr) -> Expr:
    if cx.constraints.prove_or_guard(compare_le(low, value)):
        return value
    return low if cx.constraints.can_prove(compare_le(value, low)) else build.maximum(value, low)


def _clamp_bound(cx: KernelContext, value: Expr, low: Expr, high: Expr) -> Expr:
    result = clamp_below(cx, value, low)
    if not cx.constraints.prove_or_guard(compare_le(value, high)):
        result = (
            high
            if cx.constraints.can_prove(compare_le(high, value))
            else build.minimum(result, high)
        )
    result = cx.freeze_value(result, "bound")
    if result != value:
        cx.constraints.add_assumption(
            build.all_of((compare_le(low, result), compare_le(result, high)))
        )
    return result


def count_steps(
    cx: KernelContext,
    start: Expr,
    stop: Expr,
    step: Expr,
    zero_step_message: str,
    error_type: type[Exception] = ValueError,
) -> Expr:
    """Return the length of `range(start, stop, step)`, which may be negative for an empty range.

    A zero `step` raises `error_type` with `zero_step_message`.
    """
    cx.emit_check(build.cast_to_bool(step), error_type, zero_step_message)
    distance: Expr = build.sub(stop, start)
    step_size: Expr = step
    if not cx.constraints.prove_or_guard(compare_le(build.ZERO, step)):
        is_descending = (
            build.TRUE if cx.constraints.prove_or_guard(_is_negative(step)) else _is_negative(step)
        )
        distance, step_size = (
            build.select(is_descending, build.sub(build.ZERO, x), x) for x in (distance, step)
        )
    step_size = cx.freeze_value(step_size)
    divisor = step_size if isinstance(step_size, Const) else build.maximum(step_size, 1)
    return cx.freeze_value(
        build.add(build.floordiv(build.sub(cx.freeze_value(distance), 1), divisor), 1)
    )


def resolve_slice(cx: KernelContext, key: slice[Any, Any, Any], size: Expr) -> IndexRange:
    step = build.ONE if key.step is None else convert_to_size(cx, key.step)
    is_descending = _is_negative(step)
    if cx.constraints.prove_or_guard(build.negate(is_descending)) or cx.constraints.prove_or_guard(
        is_descending
    ):
        is_descending = build.TRUE if cx.constraints.can_prove(is_descending) else build.FALSE
    low = cx.freeze_value(build.select(is_descending, Const(-1), build.ZERO))
    high = cx.freeze_value(build.add(size, low))

    def resolve_bound(bound_value: Value, default: Expr) -> Expr:
        if bound_value is None:
            return cx.freeze_value(default)
        return _clamp_bound(
            cx, _wrap_negative_index(cx, convert_to_index(cx, bound_value), size), low, high
        )

    start = resolve_bound(key.start, build.select(is_descending, high, low))
    stop = resolve_bound(key.stop, build.select(is_descending, low, high))
    count = count_steps(cx, start, stop, step, "slice step cannot be zero")
    return IndexRange(start, step, clamp_length(cx, count))


def clamp_length(cx: KernelContext, count: Expr) -> Expr:
    length = clamp_below(cx, count, build.ZERO)
    return length if length == count else freeze_extent(cx, length)


def convert_to_size(cx: KernelContext, value: Value) -> Expr:
    """Convert `value` to a size or a step, with a check of its magnitude so that size arithmetic
    cannot wrap.
    """
    scalar = convert_to_index(cx, value)
    if max(map(abs, scalar.interval)) > 4 * MAX_EXTENT:
        limits = (
            compare_le(Const(-MAX_EXTENT), scalar.expr),
            compare_le(scalar.expr, Const(MAX_EXTENT)),
        )
        cx.emit_check(
            build.all_of(limits),
            UnsupportedValueError,
            f"{{0}} is too large for a size, whose limit is {MAX_EXTENT}",
            scalar.expr,
        )
    return scalar.expr


def match_full_mask(cx: KernelContext, array: Array, key: Value) -> Array | None:
    """Return `key` if it is a single boolean mask with the rank of `array`, or else None."""
    key = key[0] if type(key) is tuple and len(key) == 1 else key
    if not (isinstance(key, Array) and key.type is Type.BOOL and key.rank == array.rank > 0):
        return None
    check_same_shape(cx, array.shape, key.shape, _MASK_MISMATCH_MESSAGE, IndexError)
    return key.remap_indices(array.shape, lambda indices: indices)


def nonzero(cx: KernelContext, mask: Array) -> list[Array]:
    mask = materialize_if_costly(cx, mask)
    coordinates = (Array(mask.shape, Type.I64, itemgetter(axis)) for axis in range(mask.rank))
    index_arrays = [
        compact_selection(cx, MaskedSelection(mask, coordinate), "where")
        for coordinate in coordinates
    ]
    return [
        index_array.remap_indices(index_arrays[0].shape, lambda indices: indices)
        for index_array in index_arrays
    ]


def list_key_parts(key: Value) -> tuple[Value, ...]:
    return key if type(key) is tuple else (key,)


def _normalize_key(cx: KernelContext, array: Array, key: Value) -> list[Value]:
    """Return the parts of `key`, with a slice for each omitted axis of `array` and with masks
    converted to index arrays.
    """
    parts: list[Value] = []
    for part in list_key_parts(key):
        if isinstance(part, tuple | MaskedSelection | range):
            part = as_array(cx, part, None if part else Type.I64)
        if is_number(part) or (isinstance(part, Array) and not part.rank):
            part = as_scalar(part)
            if part.type is Type.BOOL:
                raise create_unsupported_error(
                    "a boolean scalar as an index", "use int() or an if statement"
                )
        is_data = isinstance(part, Scalar | Array)
        if not (part.type.is_integer if is_data else part in (None, ...) or type(part) is slice):
            if not is_data and is_symbolic(part):
                raise create_unsupported_error(
                    f"{describe_value(part)} as an index", "use a slice or an array"
                )
            raise TranslationError(_INVALID_INDEX_MESSAGE, IndexError)
        parts.append(part)
    indexed_rank = sum(map(_count_indexed_axes, parts))
    if indexed_rank > array.rank:
        message = f"array is {array.rank}-dimensional, but {indexed_rank} were indexed"
        raise TranslationError(f"too many indices for array: {message}", IndexError)
    if parts.count(...) > 1:
        raise TranslationError("an index can only have a single ellipsis ('...')", IndexError)
    result: list[Value] = []
    if ... not in parts:
        parts.append(...)
    for part in parts:
        if _is_mask(part):
            axis = sum(map(_count_indexed_axes, result))
            masked_shape = array.shape[axis : axis + part.rank]
            check_same_shape(cx, masked_shape, part.shape, _MASK_MISMATCH_MESSAGE, IndexError)
            result += nonzero(cx, part)
        else:  # Keep an ellipsis, since even an empty one separates index arrays.
            result.append(part)
            if part is ...:
                result += [slice(None)] * (array.rank - indexed_rank)
    return result


def _is_mask(part: Value) -> bool:
    return isinstance(part, Array) and part.type is Type.BOOL


def _count_indexed_axes(part: Value) -> int:
    return part.rank if _is_mask(part) else int(part is not None and part is not ...)


def apply_index(
    cx: KernelContext, array: Array, key: Value, is_store: bool = False
) -> tuple[Array, bool]:
    """Return `array[key]`, and whether it is a view. With `is_store`, the result's elements are
    memlets.
    """
    parts = _normalize_key(cx, array, key)
    index_arrays = [part for part in parts if isinstance(part, Array)]
    index_shape = (
        broadcast_shapes(cx, *(x.shape for x in index_arrays), error_type=IndexError)
        if index_arrays
        else ()
    )
    advanced_positions = [
        part_index
        for part_index, part in enumerate(parts)
        if isinstance(part, Array | Scalar) and index_shape
    ]
    are_adjacent = bool(advanced_positions) and advanced_positions[-1] - advanced_positions[
        0
    ] < len(advanced_positions)
    shape: list[Expr] = [] if are_adjacent else list(index_shape)
    index_axes = slice(0, len(index_shape))
    index_maps: list[Callable[[Shape], Expr]] = []
    broadcast_indices: list[Array] = []
    for part_index, part in enumerate(parts):
        if are_adjacent and part_index == advanced_positions[0]:
            index_axes = slice(len(shape), len(shape) + len(index_shape))
            shape += index_shape
        axis = len(index_maps)
        if part is None:
            shape.append(build.ONE)
        elif isinstance(part, slice):
            index_range = resolve_slice(cx, part, array.shape[axis])
            index_maps.append(partial(_index_along_axis, index_range, len(shape)))
            shape.append(index_range.length)
        elif isinstance(part, Scalar):
            element_index = resolve_index(cx, part, array.shape[axis], axis)
            index_maps.append(lambda _, element_index=element_index: element_index)  # type: ignore[misc]
        elif part is not ...:
            element_indices = _resolve_index_array(cx, part, array, axis, is_store)
            broadcast_indices.append(expand_to_shape(cx, replace(part, cost=0), index_shape))
            element_indices = expand_to_shape(cx, element_indices, index_shape)
            index_maps.append(
                lambda i, indices=element_indices: indices.get_element(i[index_axes])  # type: ignore[misc]  # noqa: B023
            )
    source = materialize_if_costly(cx, array) if index_arrays else array
    result = source.remap_indices(shape, lambda i: [index_map(i) for index_map in index_maps])
    if not index_arrays:
        return result if array.buffer else replace(
            result, is_gapless=_build_gapless_test(array, result, index_maps)
        ), True
    # NumPy puts the axes of the index arrays outermost, and keeps the order of the others.
    order = [index_axes.start + axis for axis in find_iteration_order(broadcast_indices)]
    slices = [x if isinstance(x, partial) else lambda _: build.ZERO for x in index_maps]
    slice_view = source.remap_indices(shape, lambda i: [index_map(i) for index_map in slices])
    order += [x for x in find_iteration_order([slice_view]) if x not in order]
    return create_lazy_copy(replace(result, cost=source.cost + 2), order), False


def _build_gapless_test(
    array: Array, view: Array, index_maps: Sequence[Callable[[Shape], Expr]]
) -> Expr:
    """Return the condition that `view` slices only the outermost axis of `array` in memory, with
    unit step.
    """
    tests = [array.is_gapless]
    is_outermost = True
    for axis in find_iteration_order([array]) if view.rank else ():
        index_map = index_maps[axis]
        index_range = (
            index_map.args[0]
            if isinstance(index_map, partial)
            else IndexRange(build.ZERO, build.ONE, build.ONE)
        )
        tests.append(build.compare("eq", index_range.step, build.ONE))
        if not is_outermost and index_range.length != array.shape[axis]:
            tests.append(build.compare("eq", index_range.length, array.shape[axis]))
        is_outermost &= index_range.length == build.ONE
    return build.all_of(tests)


def _index_along_axis(index_range: IndexRange, axis: int, indices: Shape) -> Expr:
    return index_range.get_index(indices[axis])


def _resolve_index_array(
    cx: KernelContext, index_array: Array, array: Array, axis: int, is_store: bool
) -> Array:
    """Return `index_array` for `axis` of `array`, with negative indices wrapped.

    As in NumPy, all indices are bounds-checked before any is used.
    """
    size = array.shape[axis]
    may_be_overwritten = (
        is_store
        and array.buffer
        and (not index_array.buffer or index_array.buffer in array.buffer.alias_set)
    )
    index_array = (
        materialize_array(cx, Array(index_array.shape, index_array.type, index_array.get_element))
        if may_be_overwritten
        else index_array
    )
    index_array = materialize_if_costly(cx, index_array)
    wide_indices = Array(
        index_array.shape,
        Type.I64,
        lambda i: build.cast(index_array.get_element(i), Type.I64),
        None,
        index_array.cost,
    )
    is_signed = index_array.type.is_signed or index_array.type.size == 8
    checked_indices = wide_indices if index_array.type is Type.U64 else index_array
    message = f"index {{0}} is out of bounds for axis {axis} with size {{1}}"
    is_empty = build.compare("eq", index_array.size, build.ZERO)
    for ufunc in (np.maximum, np.minimum)[: 1 + is_signed]:
        extremum = reductions.reduce_all(
            cx, ufunc, checked_indices, Const(0, checked_indices.type)
        ).expr
        extremum = build.cast(extremum, Type.I64)
        is_in_bounds = (
            build.any_of((build.compare("lt", extremum, size), is_empty))
            if ufunc is np.maximum
            else compare_le(build.sub(build.ZERO, size), extremum)
        )
        cx.emit_check(is_in_bounds, IndexError, message, extremum, size)

    def get_wrapped_index(indices: Shape) -> Expr:
        index = cx.copy_to_temporary(wide_indices.get_element(indices))
        return cx.copy_to_temporary(
            build.select(_is_negative(index), build.add(index, size), index)
        )

    return (
        Array(index_array.shape, Type.I64, get_wrapped_index, None, index_array.cost + 1)
        if is_signed
        else wide_indices
    )


def expand_scalar_mask(cx: KernelContext, array: Array, key: Value) -> tuple[Array, Value]:
    """Return `array` and `key` with one axis each if `array` has rank 0 and `key` is a boolean, or
    else unchanged.
    """
    if array.rank or not (is_number(key) and as_scalar(key).type is Type.BOOL):
        return array, key
    vector, mask = (x.remap_indices((build.ONE,), lambda _: ()) for x in (array, as_array(cx, key)))
    return vector, mask


def get_item(cx: KernelContext, array: Array, key: Value) -> Value:
    array, key = expand_scalar_mask(cx, array, key)
    if (mask := match_full_mask(cx, array, key)) is not None:
        return MaskedSelection(mask, array)
    result, _ = apply_index(cx, array, key)
    has_ellipsis = key is ... or (type(key) is tuple and ... in key)
    return result if result.rank or has_ellipsis else Scalar(result.get_element(()))


def normalize_axis(cx: KernelContext, axis: Value, rank: int) -> int:
    axis_index = require_constant_integer(cx, axis, "an axis")
    if not -rank <= axis_index < rank:
        message = f"axis {axis_index} is out of bounds for array of dimension {rank}"
        raise TranslationError(message, np.exceptions.AxisError)
    return axis_index % rank


def normalize_axes(cx: KernelContext, axes: Value, rank: int) -> list[int]:
    axis_values: Sequence[Value] = (
        range(rank) if axes is None else axes if isinstance(axes, tuple) else [axes]
    )
    axis_indices = [normalize_axis(cx, axis, rank) for axis in axis_values]
    if len(set(axis_indices)) < len(axis_indices):
        raise TranslationError("repeated axis", ValueError)
    return axis_indices


def require_constant_integer(cx: KernelContext, value: Value, description: str) -> int:
    number = cx.constraints.specialize_value(convert_to_index(cx, value).expr)
    if number is None:
        raise create_unsupported_error(
            f"{description} that is computed at run time", "use a constant or an argument"
        )
    return number
