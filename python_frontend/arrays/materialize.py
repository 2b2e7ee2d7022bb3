"""Materialization of lazy arrays, and the addresses and strides of views."""

from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Field, Index, Memlet
from sdfg.ir.nodes import Tasklet
from sdfg.ir.types import Type
from sdfg.passes.symbolic.polynomial import Poly
from sdfg.python_frontend.arrays.builder import KernelContext
from sdfg.python_frontend.arrays.layout import find_iteration_order
from sdfg.python_frontend.arrays.promotion import find_common_type
from sdfg.python_frontend.arrays.scalars import check_element, coerce_scalar, freeze_scalar
from sdfg.python_frontend.arrays.shape_checks import check_same_shape
from sdfg.python_frontend.arrays.shape_constraints import compare_le
from sdfg.python_frontend.arrays.ufunc_scalars import convert_expr
from sdfg.python_frontend.arrays.values import (
    Array,
    ListValue,
    MaskedSelection,
    Scalar,
    Shape,
    TupleIterator,
    Value,
    as_scalar,
    create_view,
    describe_value,
    is_number,
    iterate_leaves,
)
from sdfg.python_frontend.errors import create_unsupported_error

_MAX_RANGE_LENGTH = 256


def copy_array(
    cx: KernelContext, array: Array, name: str = "tmp", keeps_order: bool = True
) -> Array:
    indices = cx.create_indices(array.rank)
    with cx.capture_nodes() as body:
        value = array.get_element(indices)
    order = find_iteration_order([array]) if keeps_order else list(range(array.rank))
    result = cx.allocate_array(name, array.shape, array.type, order)
    body.append(Tasklet(get_memlet(result, indices), value, cx.loc))
    cx.emit_loop_nest(
        [indices[axis] for axis in order], [array.shape[axis] for axis in order], body, True
    )
    return result


def get_memlet(view: Array, indices: Shape) -> Memlet:
    memlet = view.get_element(indices)
    assert isinstance(memlet, Memlet)
    return memlet


def materialize_array(cx: KernelContext, array: Array, name: str = "tmp") -> Array:
    if array.buffer:
        return array
    return replace(
        copy_array(cx, array, name), is_read_only=array.is_read_only, is_gapless=array.is_gapless
    )


def materialize_value(cx: KernelContext, value: Value, name: str = "tmp") -> Value:
    """Evaluate the lazy parts of `value` now, so that later stores cannot change it. `name` names
    the temporaries.
    """
    if isinstance(value, Scalar):
        return freeze_scalar(cx, value, name)
    if isinstance(value, MaskedSelection):
        return compact_selection(cx, value, name)
    if isinstance(value, Array):
        return materialize_array(cx, value, name)
    if isinstance(value, TupleIterator):
        iterator = TupleIterator(materialize_value(cx, part, name) for part in value)
        iterator.unconsumed_depth = cx.loop_depth
        return iterator
    if type(value) in (tuple, ListValue):
        return type(value)(materialize_value(cx, part, name) for part in value)
    return value


def compact_selection(cx: KernelContext, selection: MaskedSelection, name: str = "tmp") -> Array:
    values, count = selection.values, cx.create_variable("count", Type.I64)
    storage = cx.allocate_array(name, (values.size,), values.type)

    def append_element(indices: Shape) -> None:
        """Emit a branch-free append of the element at `indices`, since a mask's branches are seldom
        predictable.
        """
        is_selected = build.cast(selection.mask.get_element(indices), Type.I64)
        cx.emit_assignment(get_memlet(storage, (count,)), values.get_element(indices))
        cx.emit_assignment(count, build.add(count, is_selected))

    cx.emit_assignment(count, build.ZERO)
    cx.emit_for_each(values.shape, append_element, is_map=False)
    length = cx.copy_to_temporary(count)
    cx.constraints.add_assumption(
        build.all_of((compare_le(build.ZERO, length), compare_le(length, values.size)))
    )
    return storage.remap_indices((length,), lambda indices: indices)


def as_array(cx: KernelContext, value: Value, type: Type | None = None) -> Array:
    """Convert `value` to an array. `type`, if given, is the element type for a list or a tuple."""
    if isinstance(value, Array):
        return value
    if isinstance(value, MaskedSelection):
        return compact_selection(cx, value)
    if is_number(value):
        expr = cx.freeze_value(as_scalar(value).expr)
        return Array((), expr.type, lambda _: expr)
    if isinstance(value, range):
        value = tuple(value) if len(value) <= _MAX_RANGE_LENGTH else value
    if not isinstance(value, tuple):
        raise create_unsupported_error(
            f"{describe_value(value)} where an array is required", "pass an array or a number"
        )
    if type:
        value = tuple(convert_item(cx, x, type) if is_number(x) else x for x in value)
    type = type or find_common_type([as_array(cx, x) for x in iterate_leaves(value)] or [0.0])
    parts = [as_array(cx, part, type) for part in value]
    for part in parts[1:]:
        check_same_shape(cx, parts[0].shape, part.shape, "the rows of an array differ in shape")
    result = cx.allocate_array("", (Const(len(parts)), *(parts[0].shape if parts else ())), type)
    for index, part in enumerate(parts):
        copy_elements(cx, result.remap_indices(part.shape, lambda i: (Const(index), *i)), part)  # noqa: B023
    return result


def convert_item(cx: KernelContext, item: Value, type: Type) -> Scalar:
    """Convert `item` to an element of `np.array([item], type)`."""
    scalar = as_scalar(item)
    is_checked = scalar.is_weak or type.is_signed
    return Scalar(
        coerce_scalar(cx, check_element(cx, scalar, type) if is_checked else scalar, type)
    )


def copy_elements(cx: KernelContext, target: Array, source: Array) -> None:
    """Copy `source` into `target`, a newly allocated array of the same shape."""

    def copy_element(indices: Shape) -> None:
        cx.emit_assignment(
            get_memlet(target, indices), convert_expr(source.get_element(indices), target.type)
        )

    cx.emit_for_each(target.shape, copy_element, is_map=True)


def get_address_and_strides(cx: KernelContext, view: Array) -> tuple[Expr, Shape]:
    """Return the address of the first element of `view`, and its strides in bytes."""
    indices = cx.create_indices(view.rank)
    memlet = get_memlet(view, indices)
    offset = sum(
        (Poly.from_value(x.value) * x.stride for x in memlet.indices),
        Poly.from_value(memlet.offset),
    )
    strides = []
    for index in indices:
        stride, offset = offset.divide(Poly.from_value(index))
        strides.append(stride.to_expr())
    path: tuple[Index | Field, ...] = (Index(offset.to_expr(), build.ONE),) if offset else ()
    return build.address(memlet.base, path), tuple(strides)


def reinterpret_view(cx: KernelContext, view: Array, shape: Shape, strides: Shape) -> Array:
    """Return a new container with `shape` and `strides` at the address of `view`."""
    assert view.buffer
    address = get_address_and_strides(cx, view)[0]
    pointer = cx.create_variable(view.buffer.pointer.shown, Type.PTR)
    if cx.constraints.is_invariant(address):
        cx.constraints.add_parameter(pointer)
        cx.constraints.prologue.append(Tasklet(pointer, address, cx.loc))
    else:
        cx.emit_assignment(pointer, address)
    buffer = cx.create_buffer(pointer, shape, strides, view.type)
    buffer.overlaps_itself = view.buffer.overlaps_itself
    buffer.store_error = view.buffer.store_error
    for other in view.buffer.alias_set:
        buffer.add_alias(other)
    return replace(create_view(buffer), is_read_only=view.is_read_only)
