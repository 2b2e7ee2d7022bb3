"""`reshape`, `ravel` and `flatten`, which return a view wherever NumPy does."""

from itertools import pairwise

import numpy as np

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr
from sdfg.passes.symbolic.polynomial import Poly
from sdfg.python_frontend.arrays.builder import KernelContext
from sdfg.python_frontend.arrays.indexing import convert_to_size
from sdfg.python_frontend.arrays.layout import create_lazy_copy
from sdfg.python_frontend.arrays.materialize import (
    as_array,
    copy_array,
    get_address_and_strides,
    reinterpret_view,
)
from sdfg.python_frontend.arrays.shape_checks import format_shapes, freeze_extent
from sdfg.python_frontend.arrays.shape_constraints import compare_le
from sdfg.python_frontend.arrays.values import (
    Array,
    Shape,
    Value,
    compute_dense_strides,
    multiply_as_floats,
    multiply_extents,
)
from sdfg.python_frontend.errors import TranslationError, create_unsupported_error
from sdfg.python_frontend.library.creation import is_contiguous, list_integers, parse_shape
from sdfg.python_frontend.library.registry import register_function
from sdfg.python_frontend.library.shapes import unwrap_varargs


def _infer_shape(cx: KernelContext, array: Array, requested_shape: Value) -> Shape:
    parts = list_integers(cx, requested_shape)
    is_unknown = [
        cx.constraints.prove_or_guard(build.compare("lt", convert_to_size(cx, x), build.ZERO))
        for x in parts
    ]
    known_extents = iter(
        parse_shape(
            cx,
            tuple(x for x, is_inferred in zip(parts, is_unknown, strict=True) if not is_inferred),
        )
    )
    shape = [build.ONE if is_inferred else next(known_extents) for is_inferred in is_unknown]
    if sum(is_unknown) > 1:
        raise TranslationError("can only specify one unknown dimension", ValueError)
    if any(is_unknown):
        known_size = multiply_extents(shape)
        cx.emit_check(
            compare_le(build.ONE, known_size),
            ValueError,
            "cannot reshape into an unknown dimension",
        )
        quotient, remainder = Poly.from_value(array.size).divide(
            Poly.from_value(known_size) or Poly.from_value(1)
        )
        divisor = build.maximum(known_size, 1)
        shape[is_unknown.index(True)] = (
            freeze_extent(cx, build.floordiv(array.size, divisor))
            if remainder
            else quotient.to_expr()
        )
    return tuple(shape)


@register_function(np.reshape)
def reshape(cx: KernelContext, a: Value, shape: Value) -> Array:
    array = as_array(cx, a)
    new_shape = _infer_shape(cx, array, shape)
    old_axes, new_axes = (
        [x for x in range(len(s)) if s[x] != build.ONE] for s in (array.shape, new_shape)
    )
    pairs = zip(old_axes, new_axes, strict=False)
    if len(old_axes) == len(new_axes) and all(
        cx.constraints.ensure_equal(array.shape[x], new_shape[y]) for x, y in pairs
    ):
        axis_map = dict(zip(old_axes, new_axes, strict=True))
        return array.remap_indices(
            new_shape,
            lambda i: [i[axis_map[x]] if x in axis_map else build.ZERO for x in range(array.rank)],
        )
    texts, extents = format_shapes(array.shape, new_shape)
    message = f"cannot reshape array of shape {texts[0]} into shape {texts[1]}"
    has_same_size = build.compare("eq", array.size, multiply_extents(new_shape))
    # A product that wraps must not compare equal to the size.
    if not cx.constraints.prove_or_guard(has_same_size):
        counts = map(multiply_as_floats, (array.shape, new_shape))
        cx.emit_check(
            build.all_of((has_same_size, build.compare("eq", *counts))),
            ValueError,
            message,
            *extents,
        )
    is_gapless = len(old_axes) < 2 or cx.constraints.prove_or_guard(array.is_gapless)
    if (
        array.buffer
        and is_gapless
        and (strides := _find_view_strides(cx, array, new_shape)) is not None
    ):
        return reinterpret_view(cx, array, new_shape, strides)
    copy = copy_array(cx, array, keeps_order=False)
    sizes = (
        (*new_shape, *array.shape, *get_address_and_strides(cx, array)[1]) if array.buffer else ()
    )
    is_decided = (
        is_gapless and cx.constraints.speculates and all(map(cx.constraints.is_invariant, sizes))
    )
    if array.buffer and copy.buffer and not is_decided and len(new_axes) > 1:
        # NumPy may return a view, which a later store to either array would expose.
        construct = "a store after reshaping a non-contiguous array to a run-time shape"
        for buffer in (array.buffer, copy.buffer):
            buffer.store_error = create_unsupported_error(construct, "reshape a copy() of it")
    return reinterpret_view(cx, copy, new_shape, compute_dense_strides(new_shape, array.type))


def _find_view_strides(cx: KernelContext, view: Array, new_shape: Shape) -> Shape | None:
    """Return the strides of `view` reshaped to `new_shape`, or None if that needs a copy.

    As in NumPy, the axes that are merged or split together must be contiguous with one another.
    """
    constraints = cx.constraints
    pairs = zip(view.shape, get_address_and_strides(cx, view)[1], strict=True)
    axes = [(extent, stride) for extent, stride in pairs if extent != build.ONE]

    def build_contiguity_test(outer: tuple[Expr, Expr], inner: tuple[Expr, Expr]) -> Expr:
        return build.compare("eq", outer[1], multiply_extents(inner))

    def compute_strides(step: Expr, shape: Shape) -> Shape:
        return tuple(multiply_extents((step, *shape[axis + 1 :])) for axis in range(len(shape)))

    if all(constraints.can_prove(build_contiguity_test(*pair)) for pair in pairwise(axes)):
        return compute_strides(axes[-1][1] if axes else Const(view.type.size), new_shape)
    if constraints.prove_or_guard(build.compare("eq", view.size, build.ZERO)):
        return compute_dense_strides(new_shape, view.type)
    axes = [
        axis
        for axis in axes
        if not constraints.prove_or_guard(build.compare("eq", axis[0], build.ONE))
    ]
    result: list[Expr] = []
    remaining_extents = list(new_shape)
    while axes and remaining_extents:
        old_group, new_group = [axes.pop(0)], [remaining_extents.pop(0)]
        while not constraints.ensure_equal(
            size := multiply_extents([x[0] for x in old_group]), multiply_extents(new_group)
        ):
            if remaining_extents and (
                not axes
                or constraints.prove_or_guard(compare_le(multiply_extents(new_group), size))
            ):
                new_group.append(remaining_extents.pop(0))
            elif axes:
                old_group.append(axes.pop(0))
            else:
                return None  # The sizes differ, so the earlier size check raises.
        if not all(
            constraints.prove_or_guard(build_contiguity_test(*pair)) for pair in pairwise(old_group)
        ):
            return None
        result += compute_strides(old_group[-1][1], tuple(new_group))
    return (*result, *[Const(view.type.size)] * len(remaining_extents))


@register_function(method="reshape")
def _lower_reshape_method(cx: KernelContext, a: Value, *shape: Value) -> Array:
    return reshape(cx, a, unwrap_varargs(shape))


def flatten_for_reading(cx: KernelContext, a: Value) -> Array:
    """Return `a` with one axis. The result may be a view where NumPy copies, so it must only be
    read.
    """
    return reshape(cx, a, -1)


@register_function(np.ravel, method="ravel")
def _lower_ravel(cx: KernelContext, a: Value) -> Array:
    array = as_array(cx, a)
    flat = flatten_for_reading(cx, array)
    return flat if is_contiguous(cx, array) else create_lazy_copy(flat)


@register_function(method="flatten")
def flatten(cx: KernelContext, a: Value) -> Array:
    return create_lazy_copy(flatten_for_reading(cx, a))
