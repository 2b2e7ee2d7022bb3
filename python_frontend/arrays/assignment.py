"""Lowering of `array[key] = value`, which reads all of `value` before it stores any element."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sdfg.ir import build
from sdfg.ir.expressions import Expr, Memlet, Var, collect_loads, replace_subexpressions, variables
from sdfg.ir.nodes import Body, Branch, Node, Tasklet
from sdfg.ir.types import Type
from sdfg.ir.walk import collect_assigned, map_expressions, memlets, rewrite
from sdfg.python_frontend.arrays import indexing
from sdfg.python_frontend.arrays.broadcasting import as_operand, broadcast_to, is_same_mask
from sdfg.python_frontend.arrays.builder import KernelContext, find_loop_order
from sdfg.python_frontend.arrays.elementwise import cast_operand
from sdfg.python_frontend.arrays.materialize import as_array, copy_array, get_memlet
from sdfg.python_frontend.arrays.promotion import Operand, get_element_type
from sdfg.python_frontend.arrays.scalars import check_element
from sdfg.python_frontend.arrays.shape_constraints import compare_le
from sdfg.python_frontend.arrays.values import (
    Array,
    MaskedSelection,
    Scalar,
    Shape,
    Value,
    as_scalar,
    is_number,
)
from sdfg.python_frontend.dtypes import DTYPES
from sdfg.python_frontend.errors import TranslationError


def set_item(cx: KernelContext, array: Array, key: Value, value: Value) -> None:
    cx.record_store(array)
    operand = None if isinstance(value, tuple) else as_operand(cx, value)
    array, key = indexing.expand_scalar_mask(cx, array, key)
    if is_number(value):
        is_advanced = any(
            isinstance(x, Array | MaskedSelection | tuple) for x in indexing.list_key_parts(key)
        )
        operand = check_stored_number(cx, as_scalar(value), array.type, is_advanced)
    elif operand is None:
        operand = as_array(cx, value, array.type)
    mask = indexing.match_full_mask(cx, array, key)
    if mask and isinstance(operand, MaskedSelection) and is_same_mask(cx, mask, operand.mask):
        return store_array(cx, array, operand.values, mask)
    if mask and isinstance(operand, Scalar):
        return store_array(cx, array, operand, mask)
    target, is_view = indexing.apply_index(cx, array, key, is_store=True)
    if is_view:
        return store_array(cx, target, operand)
    source = broadcast_to(cx, _convert_source(cx, operand, target.type), target.shape)
    indices = cx.create_indices(target.rank)
    if _find_aliasing_loads(cx, _build_store(cx, target, source, None, indices), array):
        source = copy_array(cx, source)
    cx.emit_loop_nest(
        indices, target.shape, _build_store(cx, target, source, None, indices), is_map=False
    )
    return None


def check_stored_number(cx: KernelContext, scalar: Scalar, type: Type, is_advanced: bool) -> Scalar:
    """Emit NumPy's checks for storing `scalar` in an array of `type`, and return `scalar`.

    A NumPy scalar is cast unchecked only to an unsigned type, or if `is_advanced` marks an advanced
    index.
    """
    is_checked = scalar.is_weak or (type.is_signed and not is_advanced)
    return check_element(cx, scalar, type) if is_checked else scalar


def check_cast(operand: Operand, type: Type) -> None:
    source_dtype, target_dtype = DTYPES[get_element_type(operand)], DTYPES[type]
    if not np.can_cast(source_dtype, target_dtype, "same_kind"):
        rule = "with casting rule 'same_kind'"
        raise TranslationError(
            f"Cannot cast ufunc output from {source_dtype!r} to {target_dtype!r} {rule}", TypeError
        )


def store_ufunc_result(cx: KernelContext, target: Array, value: Value) -> None:
    """Store `value` in `target` under the casting and broadcasting rules of a ufunc's `out`
    argument.
    """
    check_cast(operand := as_operand(cx, value), target.type)
    if isinstance(operand, Array) and operand.rank > target.rank:
        raise TranslationError("non-broadcastable output operand", ValueError)
    store_array(cx, target, operand)


def _convert_source(
    cx: KernelContext, operand: Scalar | Array | MaskedSelection, type: Type
) -> Array:
    if isinstance(operand, Scalar):
        if (
            operand.type.is_complex
            and operand.is_weak
            and not (type.is_complex or type is Type.BOOL)
        ):
            raise TranslationError("a complex number cannot be stored in a real array", TypeError)
        return as_array(cx, cast_operand(cx, operand, type))
    return cast_operand(cx, as_array(cx, operand), type)


def store_array(cx: KernelContext, target: Array, value: Value, mask: Array | None = None) -> None:
    cx.record_store(target)
    operand = as_operand(cx, value)
    if isinstance(operand, Scalar) and not (target.rank or operand.type.is_complex):
        return cx.emit_assignment(
            get_memlet(target, ()), cast_operand(cx, operand, target.type).expr
        )
    source = broadcast_to(cx, _convert_source(cx, operand, target.type), target.shape)
    indices = cx.create_indices(target.rank)
    target_memlet = get_memlet(target, indices)
    order = find_loop_order(indices, (), target_memlet)
    body = _build_store(cx, target, source, mask, indices)
    assert target.buffer
    is_map = not target.buffer.overlaps_itself
    aliasing_loads = [
        x for x in _find_aliasing_loads(cx, body, target) if x != target_memlet or not is_map
    ]
    hazards = [x for x in aliasing_loads if _may_conflict(cx, target, indices, x, "ne")]
    if target.rank == 1 and not any(_may_conflict(cx, target, indices, x, "lt") for x in hazards):
        is_map &= not hazards  # Each element is read before it is overwritten.
    elif all(_is_broadcast_load(hazard, indices, body) for hazard in hazards):
        body = _copy_hazards(cx, body, hazards, indices, target.shape)
    else:
        body = _build_store(
            cx, target, copy_array(cx, source), mask and copy_array(cx, mask), indices
        )
    cx.emit_loop_nest(
        [indices[axis] for axis in order], [target.shape[axis] for axis in order], body, is_map
    )
    return None


def _build_store(
    cx: KernelContext, target: Array, source: Array, mask: Array | None, indices: Shape
) -> Body:
    with cx.capture_nodes() as body:
        condition = mask and mask.get_element(indices)
        with cx.capture_nodes() as inner:
            value = source.get_element(indices)
            cx.emit_assignment(get_memlet(target, indices), value)
        cx.emit(*([Branch(condition, tuple(inner), (), cx.loc)] if condition else inner))
    return tuple(body)


def _find_aliasing_loads(cx: KernelContext, body: Body, target: Array) -> list[Memlet]:
    """Return the loads in `body` that may alias `target`."""
    assert target.buffer
    all_loads = (load for load, is_store in memlets(body) if not is_store)
    return [x for x in dict.fromkeys(all_loads) if cx.buffers[x.base] in target.buffer.alias_set]


def _may_conflict(
    cx: KernelContext, target: Array, indices: Sequence[Var], load: Memlet, comparison: str
) -> bool:
    """Return whether `load` at `indices` may read an element that another iteration stores in
    `target`.

    Only iterations whose indices satisfy `comparison` against `indices` count.
    """
    assert target.buffer
    if (
        load.base != target.buffer.pointer
        or target.buffer.overlaps_itself
        or len(collect_loads(load)) > 1
    ):
        return True
    store_indices = cx.create_indices(target.rank)
    store_memlet = get_memlet(target, store_indices)
    conditions = [
        build.compare("eq", stored.value, loaded.value)
        for stored, loaded in zip(store_memlet.indices, load.indices, strict=True)
    ]
    for index, extent in zip((*indices, *store_indices), target.shape * 2, strict=True):
        conditions += compare_le(build.ZERO, index), build.compare("lt", index, extent)
    order_tests = (
        build.compare(comparison, *pair) for pair in zip(store_indices, indices, strict=True)
    )
    return not cx.constraints.can_prove(
        build.negate(build.all_of((*conditions, build.any_of(order_tests))))
    )


def _is_broadcast_load(load: Memlet, indices: Sequence[Var], body: Body) -> bool:
    """Return whether `load` is invariant in one of `indices`, so that copying it is cheaper than
    copying the result.
    """
    is_direct = len(collect_loads(load)) == 1 and variables(load).isdisjoint(collect_assigned(body))
    return is_direct and not variables(load).issuperset(indices)


def _copy_hazards(
    cx: KernelContext, body: Body, hazards: list[Memlet], indices: Sequence[Var], shape: Shape
) -> Body:
    copies: dict[Expr, Expr] = {}
    for load in hazards:
        used_indices = [index for index in indices if index in variables(load)]

        def get_element(
            values: Shape, load: Memlet = load, used_indices: list[Var] = used_indices
        ) -> Expr:
            return build.substitute(load, dict(zip(used_indices, values, strict=True)))

        extents = tuple(shape[indices.index(index)] for index in used_indices)
        copies[load] = copy_array(cx, Array(extents, load.type, get_element)).get_element(
            tuple(used_indices)
        )

    def redirect_loads(node: Node) -> Body:
        if isinstance(node, Tasklet):  # Keep the target, even if it equals one of the loads.
            return (replace(node, value=replace_subexpressions(node.value, copies)),)
        return (map_expressions(node, lambda expr: replace_subexpressions(expr, copies)),)

    return rewrite(body, redirect_loads)
