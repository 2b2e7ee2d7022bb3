"""Broadcasting of arrays, and lazy elementwise maps over scalars, arrays and masked selections."""

from collections.abc import Callable, Sequence

from sdfg.ir import build
from sdfg.ir.expressions import Expr
from sdfg.ir.types import Type
from sdfg.python_frontend.arrays.builder import KernelContext
from sdfg.python_frontend.arrays.layout import create_lazy_copy, find_iteration_order
from sdfg.python_frontend.arrays.materialize import as_array, materialize_array
from sdfg.python_frontend.arrays.promotion import Operand
from sdfg.python_frontend.arrays.shape_checks import broadcast_shapes, format_shapes, is_one
from sdfg.python_frontend.arrays.values import (
    Array,
    MaskedSelection,
    Scalar,
    Shape,
    Value,
    as_scalar,
    is_number,
)

MAX_RECOMPUTED_COST = 2  # The limit for recomputing an element on each use.
_MAX_COST = 400  # Larger expressions compile slowly and spill registers.


def as_operand(cx: KernelContext, value: Value) -> Operand:
    if is_number(value) or (isinstance(value, Array) and not value.rank):
        return as_scalar(value)
    return value if isinstance(value, MaskedSelection) else as_array(cx, value)


def expand_to_shape(cx: KernelContext, array: Array, shape: Shape) -> Array:
    """Broadcast `array` to `shape`, without a check that the shapes are compatible."""
    steps: list[Expr] = []
    for source_extent, target_extent in zip(
        array.shape, shape[len(shape) - array.rank :], strict=True
    ):
        if cx.constraints.can_prove(build.compare("eq", source_extent, target_extent)):
            steps.append(build.ONE)
        elif cx.constraints.can_prove(is_one(source_extent)):
            steps.append(build.ZERO)
        else:
            steps.append(
                cx.freeze_value(build.cast(build.negate(is_one(source_extent)), Type.I64), "step")
            )
    added_rank = len(shape) - array.rank
    broadcast_flags = (
        axis < added_rank or steps[axis - added_rank] != build.ONE for axis in range(len(shape))
    )
    if any(
        is_broadcast and axis_extent != build.ONE
        for is_broadcast, axis_extent in zip(broadcast_flags, shape, strict=True)
    ):
        array = materialize_if_costly(cx, array)
    return array.remap_indices(
        shape, lambda i: list(map(build.mul, i[added_rank:], steps, strict=True))
    )


def materialize_if_costly(cx: KernelContext, array: Array) -> Array:
    return array if array.cost <= MAX_RECOMPUTED_COST else materialize_array(cx, array)


def broadcast_to(cx: KernelContext, array: Array, shape: Shape) -> Array:
    texts, extents = format_shapes(array.shape, shape)
    message = f"could not broadcast input array from shape {texts[0]} into shape {texts[1]}"
    extra_rank = max(array.rank - len(shape), 0)
    padded_shape = (*[build.ONE] * extra_rank, *shape)
    for source_extent, target_extent in zip(
        array.shape, padded_shape[len(padded_shape) - array.rank :], strict=True
    ):
        if not (
            source_extent == build.ONE
            or cx.constraints.ensure_equal(source_extent, target_extent)
            or cx.constraints.prove_or_guard(is_one(source_extent))
        ):
            are_compatible = build.any_of(
                (build.compare("eq", source_extent, target_extent), is_one(source_extent))
            )
            cx.emit_check(are_compatible, ValueError, message, *extents)
    array = array.remap_indices(
        array.shape[extra_rank:], lambda i: (*[build.ZERO] * extra_rank, *i)
    )
    return expand_to_shape(cx, array, shape)


def is_same_mask(cx: KernelContext, first: Array, second: Array) -> bool:
    if first.shape != second.shape:
        return False
    indices = cx.create_indices(first.rank)
    with cx.capture_nodes():
        return first is second or first.get_element(indices) == second.get_element(indices)


def map_operands(
    cx: KernelContext,
    function: Callable[..., Expr],
    operands: Sequence[Operand],
    type: Type,
    cost: int,
) -> Operand:
    """Apply `function` elementwise to the broadcast `operands`. The result has `type`, and each
    call adds `cost`.
    """
    selections = [operand for operand in operands if isinstance(operand, MaskedSelection)]
    if selections and not any(isinstance(operand, Array) for operand in operands):
        mask = selections[0].mask
        if all(is_same_mask(cx, mask, selection.mask) for selection in selections):
            unmasked_operands = [
                operand.values if isinstance(operand, MaskedSelection) else operand
                for operand in operands
            ]
            return MaskedSelection(
                mask, as_array(cx, map_operands(cx, function, unmasked_operands, type, cost))
            )
    if all(isinstance(operand, Scalar) for operand in operands):
        return Scalar(function(*(as_scalar(operand).expr for operand in operands)))
    arrays = [as_array(cx, operand) for operand in operands]
    shape = broadcast_shapes(cx, *(array.shape for array in arrays if array.rank))
    arrays = [expand_to_shape(cx, array, shape) for array in arrays]
    cost += sum(array.cost for array in arrays)
    result = Array(
        shape, type, lambda i: function(*(array.get_element(i) for array in arrays)), None, cost
    )
    result = create_lazy_copy(result, find_iteration_order(arrays))
    return materialize_array(cx, result) if cost > _MAX_COST else result
