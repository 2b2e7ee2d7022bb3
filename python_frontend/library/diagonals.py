"""The diagonals and triangles of matrices."""

from dataclasses import replace
from functools import partial

import numpy as np

from sdfg.ir import build
from sdfg.ir.expressions import Expr
from sdfg.ir.types import Type
from sdfg.passes.symbolic.polynomial import simplify_index
from sdfg.python_frontend.arrays import indexing
from sdfg.python_frontend.arrays.assignment import store_array
from sdfg.python_frontend.arrays.broadcasting import broadcast_to
from sdfg.python_frontend.arrays.builder import KernelContext
from sdfg.python_frontend.arrays.indexing import clamp_length, convert_to_size
from sdfg.python_frontend.arrays.layout import create_lazy_copy, find_iteration_order
from sdfg.python_frontend.arrays.materialize import as_array, copy_array, materialize_array
from sdfg.python_frontend.arrays.shape_checks import check_same_shape, freeze_extent
from sdfg.python_frontend.arrays.shape_constraints import compare_le
from sdfg.python_frontend.arrays.values import Array, Shape, Value, is_number
from sdfg.python_frontend.dtypes import DTYPES
from sdfg.python_frontend.errors import TranslationError, create_unsupported_error
from sdfg.python_frontend.library.creation import array as convert_array
from sdfg.python_frontend.library.registry import register_function
from sdfg.python_frontend.library.reshaping import flatten_for_reading


def _create_diagonal_view(cx: KernelContext, array: Array, offset: Value) -> Array:
    """Return a view whose last axis is the diagonal at `offset` of axes 0 and 1 of `array`."""
    if array.rank < 2:
        raise TranslationError("diag requires an array of at least two dimensions", ValueError)
    shift = convert_to_size(cx, offset)
    row, column = (
        cx.freeze_value(indexing.clamp_below(cx, x, build.ZERO))
        for x in (build.sub(build.ZERO, shift), shift)
    )
    rows, columns = build.sub(array.shape[0], row), build.sub(array.shape[1], column)
    count = (
        rows
        if cx.constraints.prove_or_guard(compare_le(rows, columns))
        else cx.freeze_value(build.minimum(rows, columns))
    )
    shape = (*array.shape[2:], clamp_length(cx, simplify_index(count)))
    return array.remap_indices(
        shape, lambda i: (build.add(i[-1], row), build.add(i[-1], column), *i[:-1])
    )


@register_function(np.diagonal, method="diagonal")
def diagonal(cx: KernelContext, a: Value, offset: Value = 0) -> Array:
    return replace(_create_diagonal_view(cx, as_array(cx, a), offset), is_read_only=True)


@register_function(np.diag)
def diag(cx: KernelContext, v: Value, k: Value = 0) -> Array:
    array = as_array(cx, v)
    if array.rank == 2:
        return diagonal(cx, array, k)
    if array.rank != 1:
        raise TranslationError("Input must be 1- or 2-d.", ValueError)
    shift = convert_to_size(cx, k)
    side = freeze_extent(
        cx, build.add(array.shape[0], build.maximum(shift, build.sub(build.ZERO, shift)))
    )
    result = cx.allocate_array("", (side, side), array.type)
    store_array(cx, result, False)
    store_array(cx, _create_diagonal_view(cx, result, k), array)
    return result


@register_function(np.fill_diagonal)
def fill_diagonal(cx: KernelContext, a: Value, val: Value) -> None:
    """Store `val` on the diagonal of `a`. The elements of `val` are repeated or truncated to the
    diagonal's length.
    """
    array = materialize_array(cx, as_array(cx, a))
    if array.rank > 2:
        check_same_shape(cx, array.shape, array.shape[:1] * array.rank, "the axes differ in length")
        target = array.remap_indices(array.shape[:1], lambda i: i * array.rank)
    else:
        target = _create_diagonal_view(cx, array, 0)
    if is_number(val):
        return store_array(cx, target, convert_array(cx, val, DTYPES[array.type]))
    values = copy_array(cx, flatten_for_reading(cx, as_array(cx, val, array.type)))
    count, length = values.shape[0], target.shape[0]
    if not cx.constraints.prove_or_guard(compare_le(length, count)):
        length = freeze_extent(cx, build.select(build.cast_to_bool(count), length, build.ZERO))
        period = cx.freeze_value(build.maximum(count, 1))
        values = values.remap_indices(
            (length,), lambda i: [build.op("rem", (i[0], period), Type.I64)]
        )
    return store_array(cx, *(x.remap_indices((length,), lambda i: i) for x in (target, values)))


def _lower_triangle(comparison: str, cx: KernelContext, m: Value, k: Value = 0) -> Array:
    array, shift = as_array(cx, m), convert_to_size(cx, k)
    if not array.rank:
        raise create_unsupported_error("triu or tril of a scalar", "pass a matrix")
    if array.rank < 2:
        array = broadcast_to(cx, array, array.shape * 2)

    def get_element(indices: Shape) -> Expr:
        is_inside = build.compare(comparison, indices[-1], build.add(indices[-2], shift))
        return build.select(
            is_inside, cx.copy_to_temporary(array.get_element(indices)), build.zero(array.type)
        )

    mask = Array(array.shape[-2:], Type.BOOL, lambda _: build.TRUE)
    order = find_iteration_order([mask.remap_indices(array.shape, lambda i: i[-2:]), array])
    return create_lazy_copy(
        Array(array.shape, array.type, get_element, None, array.cost + 1), order
    )


register_function(np.triu)(partial(_lower_triangle, "ge"))
register_function(np.tril)(partial(_lower_triangle, "le"))
