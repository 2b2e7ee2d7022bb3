"""Reductions and scans, such as `sum`, `max`, `mean`, `argmax` and `cumsum`."""

from functools import partial, reduce
from math import inf, nan

import numpy as np

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr
from sdfg.ir.nodes import Branch
from sdfg.ir.types import Type
from sdfg.python_frontend.arrays import errstate, reductions, ufunc_scalars
from sdfg.python_frontend.arrays.broadcasting import as_operand, map_operands, materialize_if_costly
from sdfg.python_frontend.arrays.builder import KernelContext
from sdfg.python_frontend.arrays.elementwise import apply_ufunc, cast_operand
from sdfg.python_frontend.arrays.indexing import normalize_axes, normalize_axis
from sdfg.python_frontend.arrays.layout import create_lazy_copy, find_iteration_order
from sdfg.python_frontend.arrays.materialize import as_array, convert_item, get_memlet
from sdfg.python_frontend.arrays.promotion import get_element_type
from sdfg.python_frontend.arrays.reductions import Reducer
from sdfg.python_frontend.arrays.ufunc_scalars import OPERATIONS, convert_expr
from sdfg.python_frontend.arrays.values import (
    Array,
    MaskedSelection,
    Scalar,
    Shape,
    Value,
    as_scalar,
    create_constant,
    is_static,
    multiply_extents,
)
from sdfg.python_frontend.dtypes import DTYPES, get_ir_type
from sdfg.python_frontend.errors import (
    TranslationError,
    create_unsupported_error,
    evaluate_constant,
)
from sdfg.python_frontend.library.creation import parse_dtype
from sdfg.python_frontend.library.registry import FUNCTIONS, METHODS, register_function
from sdfg.python_frontend.library.reshaping import flatten_for_reading

_SEARCH_BLOCK_SIZE = 1024


def _resolve_result_type(ufunc: np.ufunc, type: Type, dtype: Value) -> Type:
    if ufunc.__name__ not in OPERATIONS:
        raise create_unsupported_error(f"reducing with np.{ufunc.__name__}", "write a for loop")
    fixed_dtype = None if dtype is None else DTYPES[parse_dtype(dtype)]
    return get_ir_type(
        evaluate_constant(ufunc.reduce, np.ones(1, DTYPES[type]), dtype=fixed_dtype).dtype
    )


def _get_identity(ufunc: np.ufunc, type: Type) -> Expr:
    if ufunc.identity is not None:
        return (
            Const(type.wrap(int(ufunc.identity)), type)
            if type.is_integer
            else create_constant(ufunc.identity, type)
        )
    if ufunc in (np.fmax, np.fmin) and type.is_real:
        return create_constant(nan, type)
    if ufunc not in (np.maximum, np.minimum, np.fmax, np.fmin):
        raise create_unsupported_error(f"np.{ufunc.__name__}.reduce", "write a for loop")
    limits = (type.min_value, type.max_value) if type.is_integer else (-inf, inf)
    return create_constant(limits[ufunc in (np.minimum, np.fmin)], type)


def _apply_keepdims(
    cx: KernelContext, result: Array | Scalar, axes: list[int], keepdims: Value
) -> Value:
    if not is_static(keepdims):
        raise create_unsupported_error("a run-time value for `keepdims`", "pass True or False")
    if not keepdims:
        return result
    array = as_array(cx, result)
    kept_axes = [axis for axis in range(array.rank + len(axes)) if axis not in axes]
    extents = dict(zip(kept_axes, array.shape, strict=True))
    shape = [extents.get(axis, build.ONE) for axis in range(array.rank + len(axes))]
    return array.remap_indices(shape, lambda indices: [indices[axis] for axis in kept_axes])


def _drop_scalar_axis(axis: Value, array: Array) -> Value:
    """Return None if `array` has rank 0 and `axis` is 0 or -1, as NumPy allows, or else `axis`."""
    return None if not array.rank and axis in (0, -1) else axis


def _check_nonempty(cx: KernelContext, array: Array, axes: list[int], message: str) -> None:
    are_nonempty = (build.compare("gt", array.shape[axis], build.ZERO) for axis in axes)
    cx.emit_check(build.all_of(are_nonempty), ValueError, message)


def reduce_array(
    ufunc: np.ufunc,
    cx: KernelContext,
    a: Value,
    axis: Value = None,
    dtype: Value = None,
    *,
    keepdims: Value = False,
    initial: Value = None,
) -> Value:
    a = as_operand(cx, a)
    type = _resolve_result_type(ufunc, get_element_type(a), dtype)
    initial_value = _get_identity(ufunc, type)
    if (
        isinstance(a, MaskedSelection)
        and ufunc.identity is not None
        and axis is None
        and not keepdims
    ):
        values = cast_operand(cx, a.values, type)
        a = map_operands(
            cx,
            lambda test, x: build.select(test, cx.copy_to_temporary(x), initial_value),
            [a.mask, values],
            type,
            1,
        )
    array = cast_operand(cx, as_array(cx, a), type)
    axes = normalize_axes(cx, _drop_scalar_axis(axis, array), array.rank)
    if initial is not None:
        initial_value = cx.freeze_value(convert_item(cx, initial, type).expr)
    elif ufunc.identity is None:
        message = f"zero-size array to reduction operation {ufunc.__name__} which has no identity"
        _check_nonempty(cx, array, axes, message)
    result = reductions.reduce_axes(
        cx, array, axes, lambda: reductions.create_reducer(cx, ufunc, initial_value), type
    )
    if ufunc in (np.add, np.multiply):
        errstate.check_finite(cx, "a sum or a product", result)
    return _apply_keepdims(cx, result, axes, keepdims)


def lower_ufunc_reduce(
    ufunc: np.ufunc,
    cx: KernelContext,
    a: Value,
    axis: Value = 0,
    dtype: Value = None,
    *,
    keepdims: Value = False,
) -> Value:
    return reduce_array(ufunc, cx, a, axis, dtype, keepdims=keepdims)


for _name, _ufunc in {
    "sum": np.add,
    "prod": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
    "any": np.logical_or,
    "all": np.logical_and,
}.items():
    register_function(getattr(np, _name), method=_name)(partial(reduce_array, _ufunc))
FUNCTIONS.update({np.amax: METHODS["max"], np.amin: METHODS["min"]})


@register_function(np.count_nonzero)
def count_nonzero(
    cx: KernelContext, a: Value, axis: Value = None, *, keepdims: Value = False
) -> Value:
    return reduce_array(
        np.add, cx, cast_operand(cx, as_array(cx, a), Type.BOOL), axis, keepdims=keepdims
    )


def _count_reduced_elements(cx: KernelContext, array: Array, axis: Value) -> Scalar:
    return Scalar(
        multiply_extents(
            [array.shape[axis_index] for axis_index in normalize_axes(cx, axis, array.rank)]
        )
    )


def _divide_by_count(cx: KernelContext, total: Value, count: Value, type: Type) -> Value:
    divisor = cast_operand(cx, as_scalar(count), Type.F64)
    return cast_operand(cx, apply_ufunc(cx, np.divide, total, divisor), type)


@register_function(np.mean, method="mean")
def mean(
    cx: KernelContext, a: Value, axis: Value = None, dtype: Value = None, *, keepdims: Value = False
) -> Value:
    if isinstance(a, MaskedSelection) and axis is None and not keepdims:
        count, operand_type = reduce_array(np.add, cx, a.mask), a.values.type
    else:
        a = as_array(cx, a)
        count, operand_type = _count_reduced_elements(cx, a, axis), a.type
    type = (
        parse_dtype(dtype)
        if dtype is not None
        else Type.F64
        if operand_type.is_integer
        else operand_type
    )
    return _divide_by_count(
        cx, reduce_array(np.add, cx, a, axis, DTYPES[type], keepdims=keepdims), count, type
    )


@register_function(np.var, method="var")
def compute_variance(
    cx: KernelContext,
    a: Value,
    axis: Value = None,
    dtype: Value = None,
    *,
    ddof: Value = 0,
    keepdims: Value = False,
) -> Value:
    array = materialize_if_costly(cx, as_array(cx, a))
    deviation = apply_ufunc(cx, np.subtract, array, mean(cx, array, axis, dtype, keepdims=True))
    type = get_element_type(deviation).component

    def compute_squared_magnitude(value: Expr) -> Expr:
        value = cx.copy_to_temporary(value)
        parts = (ufunc_scalars.get_real_part, ufunc_scalars.get_imag_part)[
            : 1 + value.type.is_complex
        ]
        return reduce(
            ufunc_scalars.add, (ufunc_scalars.mul(part(value), part(value)) for part in parts)
        )

    squares = map_operands(cx, compute_squared_magnitude, [deviation], type, 1)
    total = reduce_array(np.add, cx, squares, axis, dtype, keepdims=keepdims)
    count = apply_ufunc(
        cx,
        np.maximum,
        apply_ufunc(cx, np.subtract, _count_reduced_elements(cx, array, axis), ddof),
        0,
    )
    return _divide_by_count(cx, total, count, type if dtype is None else parse_dtype(dtype))


@register_function(np.std, method="std")
def compute_std(
    cx: KernelContext,
    a: Value,
    axis: Value = None,
    dtype: Value = None,
    *,
    ddof: Value = 0,
    keepdims: Value = False,
) -> Value:
    if dtype is not None and parse_dtype(dtype).is_integer:
        raise create_unsupported_error("std with an integer dtype", "convert the result")
    return apply_ufunc(
        cx, np.sqrt, compute_variance(cx, a, axis, dtype, ddof=ddof, keepdims=keepdims)
    )


def _is_new_extremum(name: str, term: Expr, best: Expr) -> Expr:
    keeps_best = ufunc_scalars.build_comparison("le" if name == "max" else "ge", term, best)
    return build.negate(build.any_of((keeps_best, ufunc_scalars.is_nan(best))))


def _find_extremum_block(cx: KernelContext, vector: Array, name: str) -> tuple[Array, Expr]:
    """Return the block of `vector` that contains its first `name` ("min" or "max"), and the block's
    offset.

    The search for a block's extremum vectorizes, while the search for its index does not.
    """
    ufunc = np.maximum if name == "max" else np.minimum
    identity = _get_identity(ufunc, vector.type)
    best = reductions.create_accumulator(cx, identity, name)
    best_start = reductions.create_accumulator(cx, build.ZERO, "block")

    def get_block(start: Expr) -> Array:
        length = cx.copy_to_temporary(
            build.minimum(build.sub(vector.shape[0], start), _SEARCH_BLOCK_SIZE)
        )
        return vector.remap_indices((length,), lambda indices: [build.add(indices[0], start)])

    def search_block(indices: Shape) -> None:
        start = build.mul(indices[0], _SEARCH_BLOCK_SIZE)
        extremum = reductions.reduce_all(cx, ufunc, get_block(start), identity).expr
        with cx.capture_nodes() as update:
            cx.emit_assignment(best, extremum)
            cx.emit_assignment(best_start, start)
        cx.emit(Branch(_is_new_extremum(name, extremum, best), tuple(update), (), cx.loc))

    cx.emit_for_each(
        (build.ceildiv(vector.shape[0], _SEARCH_BLOCK_SIZE),), search_block, is_map=False
    )
    return get_block(offset := cx.copy_to_temporary(best_start)), offset


def _lower_arg_extremum(
    name: str, cx: KernelContext, a: Value, axis: Value = None, *, keepdims: Value = False
) -> Value:
    """Return `np.argmin` or `np.argmax`, as `name` selects, of `a` along `axis`.

    Ties select the first index, and a NaN takes precedence over any number.
    """
    source = as_array(cx, a)
    axis = _drop_scalar_axis(axis, source)
    array = flatten_for_reading(cx, source) if axis is None else source
    axis_index = normalize_axis(cx, 0 if axis is None else axis, array.rank)
    _check_nonempty(cx, array, [axis_index], f"attempt to get arg{name} of an empty sequence")

    if array.rank == 1 and not isinstance(array.shape[0], Const):
        array, offset = _find_extremum_block(cx, materialize_if_costly(cx, array), name)
    else:
        offset = build.ZERO

    def create_reducer() -> Reducer:
        best = reductions.create_accumulator(
            cx, _get_identity(np.maximum if name == "max" else np.minimum, array.type), name
        )
        best_index = reductions.create_accumulator(cx, build.ZERO, "place")

        def accumulate_term(term: Expr, indices: Shape) -> None:
            term = cx.copy_to_temporary(term)
            with cx.capture_nodes() as update:
                cx.emit_assignment(best, term)
                cx.emit_assignment(best_index, indices[axis_index])
            cx.emit(Branch(_is_new_extremum(name, term, best), tuple(update), (), cx.loc))

        return Reducer(accumulate_term, lambda: build.add(best_index, offset))

    result = reductions.reduce_axes(cx, array, [axis_index], create_reducer, Type.I64)
    if isinstance(result, Array) and result.rank > 1:
        result = create_lazy_copy(result)  # NumPy returns the indices in C order.
    return _apply_keepdims(
        cx, result, list(range(source.rank)) if axis is None else [axis_index], keepdims
    )


for _name in ("max", "min"):
    register_function(getattr(np, "arg" + _name), method="arg" + _name)(
        partial(_lower_arg_extremum, _name)
    )


def lower_ufunc_accumulate(
    ufunc: np.ufunc, cx: KernelContext, a: Value, axis: Value = 0, dtype: Value = None
) -> Array:
    array = as_array(cx, a)
    if not array.rank:
        raise TranslationError("cannot accumulate on a scalar", TypeError)
    array = flatten_for_reading(cx, array) if axis is None else array
    axis_index = normalize_axis(cx, 0 if axis is None else axis, array.rank)
    type = _resolve_result_type(ufunc, array.type, dtype)
    result = cx.allocate_array("", array.shape, type, find_iteration_order([array]))
    if ufunc is np.power and type.is_signed:
        raise create_unsupported_error("np.power.accumulate of signed integers", "write a for loop")
    # For other operations, no initial value preserves the first element exactly.
    has_identity = ufunc in (np.add, np.multiply, np.maximum, np.minimum) and not type.is_complex
    initial_value = _get_identity(ufunc, type) if has_identity else build.zero(type)
    initial_value = (
        create_constant(-0.0, type) if ufunc is np.add and type.is_real else initial_value
    )

    def scan_axis(outer_indices: Shape) -> None:
        total = reductions.create_accumulator(cx, initial_value, "running")

        def scan_element(position: Shape) -> None:
            indices = (*outer_indices[:axis_index], *position, *outer_indices[axis_index:])
            term = cx.share_value(convert_expr(array.get_element(indices), type))
            value = OPERATIONS[ufunc.__name__](cx, total, term)
            has_predecessor = build.TRUE if has_identity else build.cast_to_bool(position[0])
            cx.emit_assignment(total, build.select(has_predecessor, value, term))
            cx.emit_assignment(get_memlet(result, indices), total)

        cx.emit_for_each(array.shape[axis_index : axis_index + 1], scan_element, is_map=False)

    cx.emit_for_each(
        array.shape[:axis_index] + array.shape[axis_index + 1 :], scan_axis, is_map=True
    )
    if ufunc not in (np.maximum, np.minimum, np.fmax, np.fmin):
        errstate.check_finite(cx, "a running sum or product", result)
    return result


def _ensure_one_axis(cx: KernelContext, a: Value) -> Array:
    array = as_array(cx, a)
    return array if array.rank else flatten_for_reading(cx, array)


@register_function(np.cumsum, method="cumsum")
def cumsum(cx: KernelContext, a: Value, axis: Value = None, dtype: Value = None) -> Array:
    return lower_ufunc_accumulate(np.add, cx, _ensure_one_axis(cx, a), axis, dtype)


@register_function(np.cumprod, method="cumprod")
def cumprod(cx: KernelContext, a: Value, axis: Value = None, dtype: Value = None) -> Array:
    return lower_ufunc_accumulate(np.multiply, cx, _ensure_one_axis(cx, a), axis, dtype)


ACCUMULATING_FUNCTIONS = (
    reduce_array,
    lower_ufunc_reduce,
    mean,
    lower_ufunc_accumulate,
    cumsum,
    cumprod,
)
