"""`@`, `dot`, `outer` and `einsum`, each as a tensor contraction over labelled axes."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import reduce

import numpy as np

from sdfg.ir import build
from sdfg.ir.expressions import Expr, Op
from sdfg.ir.types import Type
from sdfg.python_frontend.arrays import errstate, reductions, ufunc_scalars
from sdfg.python_frontend.arrays.broadcasting import expand_to_shape, materialize_if_costly
from sdfg.python_frontend.arrays.builder import KernelContext
from sdfg.python_frontend.arrays.elementwise import apply_ufunc, cast_operand
from sdfg.python_frontend.arrays.indexing import normalize_axes, require_constant_integer
from sdfg.python_frontend.arrays.materialize import as_array, get_memlet
from sdfg.python_frontend.arrays.promotion import find_common_type
from sdfg.python_frontend.arrays.reductions import REASSOCIATION_FLAGS, Reducer, add_reassociable
from sdfg.python_frontend.arrays.shape_checks import broadcast_shapes, check_same_shape
from sdfg.python_frontend.arrays.values import Array, Scalar, Shape, Value
from sdfg.python_frontend.errors import TranslationError, create_unsupported_error
from sdfg.python_frontend.library.registry import register_function
from sdfg.python_frontend.library.reshaping import flatten_for_reading

type Labels = Sequence[Hashable]
type ComponentGetters = dict[tuple[int, ...], Callable[[Expr], Expr]]  # By offset within a block.
type Factor = tuple[Array, Labels]


def _multiply_reassociable(left: Expr, right: Expr) -> Expr:
    if left.type.is_real:
        return Op("mul", (left, right), left.type, REASSOCIATION_FLAGS)
    return ufunc_scalars.mul(left, right)


def contract_factors(
    cx: KernelContext, factors: Sequence[Factor], output_labels: Labels
) -> Array | Scalar:
    """Multiply one or two `factors`, and sum over the labels that are not in `output_labels`."""
    type = find_common_type([array for array, _ in factors])
    extents: dict[Hashable, Expr] = {}
    for array, labels in factors:
        for label, extent in zip(labels, array.shape, strict=True):
            first_extent = extents.setdefault(label, extent)
            check_same_shape(cx, (first_extent,), (extent,), "the axes of a product differ in size")
    summed_labels = [label for label in extents if label not in output_labels]
    order = [*output_labels, *summed_labels]
    free_labels = [
        [
            x
            for x in output_labels
            if x in labels and x not in other_labels and extents[x] != build.ONE
        ]
        for (_, labels), (_, other_labels) in zip(factors, factors[::-1], strict=True)
    ]
    is_matmul_like = all(len(set(x)) == len(x) and set(summed_labels) <= set(x) for _, x in factors)
    if type.is_complex and summed_labels and all(free_labels) and is_matmul_like:
        return _lower_complex_matmul(
            cx, factors, output_labels, summed_labels[-1], free_labels[1][-1], type
        )

    def align_factor(array: Array, labels: Labels) -> Array:
        is_broadcast = any(extents[label] != build.ONE for label in order if label not in labels)
        array = cast_operand(cx, materialize_if_costly(cx, array) if is_broadcast else array, type)
        positions = list(map(order.index, labels))
        return array.remap_indices(
            [extents[x] for x in order], lambda i: [i[position] for position in positions]
        )

    arrays = [align_factor(*factor) for factor in factors]
    terms = Array(
        arrays[0].shape,
        type,
        lambda i: reduce(_multiply_reassociable, (x.get_element(i) for x in arrays)),
        None,
        1,
    )
    if not summed_labels:
        return terms if output_labels else Scalar(terms.get_element(()))
    if all(free_labels):
        inner_labels = [free_labels[0][-1], free_labels[1][-1]]
        loop_labels = [
            *(x for x in output_labels if x not in inner_labels),
            *summed_labels[:-1],
            *inner_labels,
            summed_labels[-1],
        ]
        return _emit_matmul(cx, terms, len(output_labels), list(map(order.index, loop_labels)))

    def create_reducer() -> Reducer:
        total = reductions.create_accumulator(cx, build.zero(type), "dot")
        return Reducer(
            lambda term, _: cx.emit_assignment(total, add_reassociable(total, term)), lambda: total
        )

    result = reductions.reduce_axes(
        cx, terms, range(len(output_labels), len(order)), create_reducer, type
    )
    errstate.check_finite(cx, "a product of arrays", result)
    return result


def _emit_matmul(cx: KernelContext, terms: Array, rank: int, loop_order: list[int]) -> Array:
    """Sum `terms` over all axes but the first `rank`, in a nest with `loop_order`.

    The sums accumulate in memory, which is the form that register tiling matches.
    """
    result = cx.allocate_array("", terms.shape[:rank], terms.type)
    cx.emit_for_each(
        result.shape,
        lambda i: cx.emit_assignment(get_memlet(result, i), build.zero(result.type)),
        True,
    )
    indices = cx.create_indices(terms.rank)
    with cx.capture_nodes() as body:
        memlet = get_memlet(result, indices[:rank])
        cx.emit_assignment(memlet, add_reassociable(memlet, terms.get_element(indices)))
    cx.emit_loop_nest(
        [indices[axis] for axis in loop_order],
        [terms.shape[axis] for axis in loop_order],
        body,
        is_map=False,
    )
    errstate.check_finite(cx, "a product of arrays", result)
    return result


def _lower_complex_matmul(
    cx: KernelContext,
    factors: Sequence[Factor],
    output_labels: Labels,
    summed_label: Hashable,
    column_label: Hashable,
    type: Type,
) -> Array:
    """Compute the contraction of the complex `factors` as a real matrix multiplication.

    Each `a + bi` becomes the row `(a, b)` in the left factor, and the block `((a, b), (-b, a))` in
    the right.
    """
    re, im = ufunc_scalars.get_real_part, ufunc_scalars.get_imag_part

    def expand_factor(factor: Factor, parts: ComponentGetters) -> Factor:
        array, labels = cast_operand(cx, factor[0], type), factor[1]
        axes = [labels.index(label) for label in (summed_label, column_label) if label in labels]
        shape = [build.mul(x, 2) if axis in axes else x for axis, x in enumerate(array.shape)]
        result = cx.allocate_array("parts", tuple(shape), type.component)

        def store_components(indices: Shape) -> None:
            value = cx.share_value(array.get_element(indices))
            for offsets, part in parts.items():
                cx.emit_assignment(
                    get_memlet(
                        result, _interleave_indices(indices, dict(zip(axes, offsets, strict=True)))
                    ),
                    part(value),
                )

        cx.emit_for_each(array.shape, store_components, is_map=True)
        return result, labels

    left = expand_factor(factors[0], {(0,): re, (1,): im})
    block: ComponentGetters = {
        (0, 0): re,
        (0, 1): im,
        (1, 0): lambda x: ufunc_scalars.build_arithmetic("neg", im(x)),
        (1, 1): re,
    }
    real_result = as_array(
        cx, contract_factors(cx, [left, expand_factor(factors[1], block)], output_labels)
    )
    axis = output_labels.index(column_label)
    shape = (
        *real_result.shape[:axis],
        factors[1][0].shape[factors[1][1].index(column_label)],
        *real_result.shape[axis + 1 :],
    )
    return Array(
        shape,
        type,
        lambda i: ufunc_scalars.build_complex(
            *(real_result.get_element(_interleave_indices(i, {axis: x})) for x in (0, 1))
        ),
        None,
        1,
    )


def _interleave_indices(indices: Shape, offsets: dict[int, int]) -> Shape:
    return tuple(
        build.add(build.mul(x, 2), offsets[axis]) if axis in offsets else x
        for axis, x in enumerate(indices)
    )


@register_function(np.matmul)
def matmul(cx: KernelContext, a: Value, b: Value) -> Value:
    left, right = as_array(cx, a), as_array(cx, b)
    if not (left.rank and right.rank):
        raise TranslationError("matmul: an operand does not have enough dimensions", ValueError)
    batch = broadcast_shapes(cx, left.shape[:-2], right.shape[:-2])
    factors, output_labels = [], list[Hashable](range(len(batch)))
    for array, core in ((left, "ik"[-left.rank :]), (right, "kj"[: right.rank])):
        labels: Labels = list(core)
        if array.rank > 2:
            array = expand_to_shape(cx, array, (*batch, *array.shape[-2:]))
            labels = [*range(len(batch)), *core]
        factors.append((array, labels))
        output_labels += core.replace("k", "")
    return contract_factors(cx, factors, output_labels)


@register_function(np.tensordot)
def tensordot(cx: KernelContext, a: Value, b: Value, axes: Value = 2) -> Array:
    return as_array(cx, _contract_axes(cx, as_array(cx, a), as_array(cx, b), axes))


def _contract_axes(cx: KernelContext, left: Array, right: Array, axes: Value) -> Array | Scalar:
    if not isinstance(axes, tuple):
        count = require_constant_integer(cx, axes, "a number of axes")
        axes = tuple(range(-count, 0)), tuple(range(count))
    left_axes = normalize_axes(cx, axes[0], left.rank)
    right_axes = normalize_axes(cx, axes[1], right.rank)
    if len(left_axes) != len(right_axes):
        raise TranslationError("shape-mismatch for sum", ValueError)
    labels = [
        left_axes[right_axes.index(x)] if x in right_axes else left.rank + x
        for x in range(right.rank)
    ]
    output_labels = [label for label in (*range(left.rank), *labels) if label not in left_axes]
    return contract_factors(cx, [(left, range(left.rank)), (right, labels)], output_labels)


@register_function(np.dot, method="dot")
def dot(cx: KernelContext, a: Value, b: Value) -> Value:
    left, right = as_array(cx, a), as_array(cx, b)
    if not (left.rank and right.rank):
        return apply_ufunc(cx, np.multiply, left, right)
    return _contract_axes(cx, left, right, (-1, -min(right.rank, 2)))


@register_function(np.inner)
def inner(cx: KernelContext, a: Value, b: Value) -> Value:
    left, right = as_array(cx, a), as_array(cx, b)
    if not (left.rank and right.rank):
        return dot(cx, left, right)
    return _contract_axes(cx, left, right, (-1, -1))


@register_function(np.vdot)
def vdot(cx: KernelContext, a: Value, b: Value) -> Value:
    left = flatten_for_reading(cx, a)
    return dot(
        cx,
        apply_ufunc(cx, np.conjugate, left) if left.type.is_complex else left,
        flatten_for_reading(cx, b),
    )


@register_function(np.outer)
def outer(cx: KernelContext, a: Value, b: Value) -> Value:
    column = flatten_for_reading(cx, a)
    column = column.remap_indices((*column.shape, build.ONE), lambda i: i[:1])
    return apply_ufunc(cx, np.multiply, column, flatten_for_reading(cx, b))


@register_function(np.einsum)
def einsum(
    cx: KernelContext, subscripts: Value, *operands: Value, optimize: Value = False
) -> Value:
    """Return `np.einsum(subscripts, *operands)`.

    Operands are contracted pairwise from the left, and each label is summed as early as possible.
    """
    if not isinstance(subscripts, str):
        raise create_unsupported_error(
            "einsum with lists of axes", "give the subscripts as a string"
        )
    inputs, arrow, result = subscripts.replace(" ", "").partition("->")
    texts, arrays = inputs.split(","), [as_array(cx, operand) for operand in operands]
    if len(texts) != len(arrays):
        raise TranslationError(
            "einsum: the subscripts and the operands differ in number", ValueError
        )
    factors: list[Factor] = [
        (x, _parse_labels(text, x.rank)) for x, text in zip(arrays, texts, strict=True)
    ]
    counts = Counter(label for _, labels in factors for label in labels)
    batch = sum(isinstance(label, int) for label in counts)
    unique_labels = sorted(x for x, count in counts.items() if count == 1 and isinstance(x, str))
    result = result if arrow else "..." + "".join(unique_labels)
    output_labels = _parse_labels(result, len(result.replace("...", "")) + batch)
    if len(set(output_labels)) < len(output_labels) or not set(output_labels) <= set(counts):
        raise TranslationError(
            "einsum: each output subscript must occur once, and in an input", ValueError
        )
    factors = _broadcast_factors(cx, factors)
    if len(factors) == 1 and set(output_labels) == set(counts):
        return _create_einsum_view(cx, *factors[0], output_labels)
    while len(factors) > 2:
        live_labels = {*output_labels, *(label for _, labels in factors[2:] for label in labels)}
        labels = [x for x in dict.fromkeys((*factors[0][1], *factors[1][1])) if x in live_labels]
        factors[:2] = [(as_array(cx, contract_factors(cx, factors[:2], labels)), labels)]
    return contract_factors(cx, factors, output_labels)


def _parse_labels(text: str, rank: int) -> list[Hashable]:
    """Return the `rank` axis labels in the subscript `text`. Axes under an ellipsis get negative
    integers.
    """
    before, ellipsis, after = text.partition("...")
    count = rank - len(before + after)
    if count < 0 or (count and not ellipsis) or not all(map(str.isalpha, before + after)):
        raise TranslationError(f"einsum: '{text}' does not fit {rank} dimensions", ValueError)
    return [*before, *range(-count, 0), *after]


def _broadcast_factors(cx: KernelContext, factors: list[Factor]) -> list[Factor]:
    extents: dict[Hashable, Shape] = {}
    for array, labels in factors:
        for label, extent in zip(labels, array.shape, strict=True):
            extents[label] = broadcast_shapes(cx, extents.get(label, ()), (extent,))
    return [
        (expand_to_shape(cx, x, tuple(extents[axis_label][0] for axis_label in labels)), labels)
        for x, labels in factors
    ]


def _create_einsum_view(
    cx: KernelContext, array: Array, labels: Labels, output_labels: Labels
) -> Array:
    extents = dict(zip(labels, array.shape, strict=True))
    return array.remap_indices(
        [extents[x] for x in output_labels], lambda i: [i[output_labels.index(x)] for x in labels]
    )
