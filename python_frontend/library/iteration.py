"""Iterables as index ranges: arrays, tuples, `range`, `enumerate`, `zip` and `reversed`."""

import operator
from dataclasses import replace
from functools import partial

import numpy as np

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr
from sdfg.passes.symbolic.polynomial import simplify_index
from sdfg.python_frontend.arrays import indexing, scalars
from sdfg.python_frontend.arrays.builder import KernelContext
from sdfg.python_frontend.arrays.materialize import as_array, materialize_array, materialize_value
from sdfg.python_frontend.arrays.shape_constraints import compare_le
from sdfg.python_frontend.arrays.values import (
    MAX_EXTENT,
    Array,
    IterationRange,
    MaskedSelection,
    Scalar,
    TupleIterator,
    Value,
    describe_value,
    is_number,
    wrap_size,
)
from sdfg.python_frontend.arrays.variants import select_scalar
from sdfg.python_frontend.errors import (
    UnsupportedOverflowError,
    create_iterator_reuse_error,
    create_unsupported_error,
    evaluate_constant,
)
from sdfg.python_frontend.library.python_operators import apply_python_operator
from sdfg.python_frontend.library.registry import register_function


def convert_to_range(cx: KernelContext, value: Value) -> IterationRange:
    if isinstance(value, IterationRange):
        if value.unconsumed_depths is not None:
            if value.unconsumed_depths != [cx.loop_depth]:
                raise create_iterator_reuse_error()
            value.unconsumed_depths.clear()
        return value
    if isinstance(value, range):
        return lower_range(cx, value.start, value.stop, value.step)
    if isinstance(value, tuple) and all(map(is_number, value)):
        items = materialize_value(cx, value)
        return IterationRange(build.ZERO, Const(len(items)), partial(select_item, items))
    if not isinstance(value, Array | MaskedSelection) or not (array := as_array(cx, value)).rank:
        raise create_unsupported_error(
            f"iterating over {describe_value(value)}", "use a range, an array or a tuple"
        )
    view = materialize_array(cx, array)
    return IterationRange(
        build.ZERO, view.shape[0], lambda index: indexing.get_item(cx, view, wrap_size(index))
    )


def select_item(items: tuple[Value, ...], index: Expr) -> Value:
    """Return `items[index]` for an in-bounds run-time `index`. Each item keeps its type."""
    result = items[-1] if items else 0
    for position in reversed(range(len(items) - 1)):
        result = select_scalar(build.compare("eq", index, Const(position)), items[position], result)
    return result


@register_function(range)
def lower_range(
    cx: KernelContext, first: Value, second: Value = None, third: Value = 1, /
) -> IterationRange:
    """Return the iteration range for a call of `range` with one to three arguments.

    For a step of 1 or -1, the loop index is the item itself or its negation.
    """
    arguments = (0, first, third) if second is None else (first, second, third)
    bounds = [scalars.convert_to_index(cx, argument) for argument in arguments]
    step = indexing.convert_to_size(cx, bounds[2])
    start = _clamp_loop_bound(cx, bounds[0], is_reached=True)
    stop = _clamp_loop_bound(cx, bounds[1], is_reached=step not in (build.ONE, Const(-1)))
    interval = (
        min(bounds[0].interval[0], bounds[1].interval[0]),
        max(bounds[0].interval[1], bounds[1].interval[1]),
    )
    interval = max(interval[0], -4 * MAX_EXTENT), min(interval[1], 4 * MAX_EXTENT)
    if step == build.ONE:
        interval = max(bounds[0].interval[0], interval[0]), interval[1]

    def wrap_item(value: Expr) -> Value:
        value = cx.freeze_value(value)
        return value.value if isinstance(value, Const) else Scalar(value, True, interval)

    if step in (build.ONE, Const(-1)):
        start, stop = (simplify_index(build.mul(bound, step)) for bound in (start, stop))
        return IterationRange(start, stop, lambda index: wrap_item(build.mul(index, step)))
    count = indexing.count_steps(cx, start, stop, step, "range() arg 3 must not be zero")
    return IterationRange(
        build.ZERO, count, lambda index: wrap_item(build.add(start, build.mul(index, step)))
    )


def _clamp_loop_bound(cx: KernelContext, bound: Scalar, is_reached: bool) -> Expr:
    """Clamp `bound` so that index arithmetic cannot wrap. With `is_reached`, raise instead if it is
    out of range.

    No loop reaches the end of `range(sys.maxsize)`, so clamping that bound is unobservable.
    """
    limit = 4 * MAX_EXTENT
    if max(map(abs, bound.interval)) <= limit:
        return bound.expr
    if is_reached:
        is_in_range = scalars.build_range_test(bound.expr, -limit, limit)
        cx.emit_deferred_check(
            is_in_range, UnsupportedOverflowError, "a range in a kernel must lie within 2**50"
        )
    return cx.freeze_value(build.maximum(build.minimum(bound.expr, limit), -limit), "bound")


@register_function(enumerate)
def _lower_enumerate(cx: KernelContext, iterable: Value, start: Value = 0) -> Value:
    add_start = partial(
        apply_python_operator, cx, np.add, operator.add, scalars.convert_to_index(cx, start)
    )
    if isinstance(iterable, tuple):
        return TupleIterator(
            (apply_python_operator(cx, np.add, operator.add, start, index), x)
            for index, x in enumerate(iterable)
        )
    iteration_range = convert_to_range(cx, iterable)
    return replace(
        iteration_range,
        unconsumed_depths=[cx.loop_depth],
        get_item=lambda index: (
            add_start(wrap_size(simplify_index(build.sub(index, iteration_range.start)))),
            iteration_range.get_item(index),
        ),
    )


@register_function(zip)
def _lower_zip(cx: KernelContext, *iterables: Value, strict: Value = False) -> Value:
    if all(isinstance(iterable, tuple) for iterable in iterables):
        return evaluate_constant(TupleIterator, zip(*iterables, strict=bool(strict)))
    ranges = [convert_to_range(cx, iterable) for iterable in iterables]
    count, *others = (x.trip_count for x in ranges)
    for other in others:
        if strict:
            cx.emit_check(
                build.compare("eq", count, other), ValueError, "zip() arguments differ in length"
            )
        elif not cx.constraints.prove_or_guard(compare_le(count, other)):
            count = (
                other
                if cx.constraints.prove_or_guard(compare_le(other, count))
                else cx.freeze_value(build.minimum(count, other))
            )
            cx.constraints.add_assumption(compare_le(count, other))
    return IterationRange(
        build.ZERO,
        count,
        lambda index: tuple(x.get_item(simplify_index(build.add(x.start, index))) for x in ranges),
        [cx.loop_depth],
    )


@register_function(reversed)
def _lower_reversed(cx: KernelContext, sequence: Value) -> Value:
    if isinstance(sequence, tuple):
        return TupleIterator(sequence[::-1])
    iteration_range = convert_to_range(cx, sequence)
    start, stop = (
        simplify_index(build.sub(build.ONE, bound))
        for bound in (iteration_range.stop, iteration_range.start)
    )
    return IterationRange(
        start,
        stop,
        lambda index: iteration_range.get_item(simplify_index(build.sub(build.ZERO, index))),
        [cx.loop_depth],
    )
