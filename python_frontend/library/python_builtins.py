"""Python's built-in functions: conversions, `len`, `isinstance`, and reductions of arrays."""

import operator
from dataclasses import replace
from functools import partial

import numpy as np

from sdfg.ir import build
from sdfg.ir.expressions import Expr
from sdfg.ir.types import Type
from sdfg.python_frontend.arrays import indexing, reductions, scalars, ufunc_scalars
from sdfg.python_frontend.arrays.broadcasting import materialize_if_costly
from sdfg.python_frontend.arrays.builder import KernelContext
from sdfg.python_frontend.arrays.elementwise import cast_operand, convert_to_bool
from sdfg.python_frontend.arrays.materialize import as_array, materialize_value
from sdfg.python_frontend.arrays.promotion import find_common_type
from sdfg.python_frontend.arrays.shape_constraints import compare_le
from sdfg.python_frontend.arrays.ufunc_scalars import build_comparison, convert_expr
from sdfg.python_frontend.arrays.values import (
    Array,
    CapturedObject,
    IterationRange,
    ListValue,
    MaskedSelection,
    Scalar,
    Shape,
    Value,
    as_scalar,
    describe_value,
    is_number,
    wrap_size,
)
from sdfg.python_frontend.arrays.variants import select_scalar
from sdfg.python_frontend.errors import (
    TranslationError,
    UnsupportedOverflowError,
    create_unsupported_error,
    evaluate_constant,
    is_symbolic,
)
from sdfg.python_frontend.library.python_operators import (
    apply_python_operator,
    get_python_type,
    lower_float,
)
from sdfg.python_frontend.library.reductions import reduce_array
from sdfg.python_frontend.library.registry import register_foldable, register_function


@register_function(len)
def _lower_len(cx: KernelContext, value: Value, /) -> Value:
    if isinstance(value, IterationRange):
        return wrap_size(indexing.clamp_length(cx, value.trip_count))
    if isinstance(value, Array | MaskedSelection) and (array := as_array(cx, value)).rank:
        return wrap_size(array.shape[0])
    is_sequence = isinstance(value, CapturedObject) and isinstance(value.object, tuple | list)
    if not (is_sequence or isinstance(value, tuple | str | range)):
        if is_number(value) or isinstance(value, Array | None):
            raise TranslationError(f"{describe_value(value)} has no len()", TypeError)
        raise create_unsupported_error(
            f"len() of {describe_value(value)}", "pass the length as an argument"
        )
    return len(value.object if is_sequence else value)


def _create_sequence(sequence_type: type, cx: KernelContext, items: Value = ()) -> Value:
    if not isinstance(items, tuple):
        raise create_unsupported_error(
            f"a tuple or list made of {describe_value(items)}", "use an array"
        )
    return sequence_type(items)


register_function(tuple)(partial(_create_sequence, tuple))
register_function(list)(partial(_create_sequence, ListValue))
register_function(slice)(lambda cx, *parts: evaluate_constant(slice, *materialize_value(cx, parts)))


@register_function(isinstance)
def _lower_isinstance(cx: KernelContext, value: Value, classinfo: Value, /) -> bool:
    value_type = get_python_type(value)
    if value_type is type(value) and not isinstance(value, tuple) and is_symbolic(value):
        raise create_unsupported_error(
            "isinstance of an iterator or an inner function", "test it outside"
        )
    classes = classinfo if isinstance(classinfo, tuple) else (classinfo,)
    return bool(
        evaluate_constant(issubclass, value_type, tuple(getattr(x, "object", x) for x in classes))
    )


register_foldable(abs)(lambda cx, x: apply_python_operator(cx, np.absolute, abs, x))
register_foldable(pow)(lambda cx, x, y: apply_python_operator(cx, np.power, pow, x, y))
register_foldable(bool)(lambda cx, x: Scalar(convert_to_bool(cx, x), is_weak=True))


@register_foldable(divmod)
def _lower_divmod(cx: KernelContext, *args: Value) -> Value:
    args = materialize_value(cx, args)
    return apply_python_operator(
        cx, np.floor_divide, operator.floordiv, *args
    ), apply_python_operator(cx, np.remainder, operator.mod, *args)


def _lower_min_max(ufunc: np.ufunc, cx: KernelContext, items: Value) -> Value:
    """Return Python's `max` or `min`, as `ufunc` selects, of the one-dimensional array `items`.

    Ties select the first element, and a NaN is selected only if it is first.
    """
    vector = materialize_if_costly(cx, _require_vector(cx, items))
    if vector.type.is_integer:
        return reduce_array(ufunc, cx, vector)
    cx.emit_check(compare_le(build.ONE, vector.size), ValueError, "iterable argument is empty")

    def create_reducer() -> reductions.Reducer:
        best = reductions.create_accumulator(
            cx, vector.get_element((build.ZERO,)), ufunc.__name__[:3]
        )

        def accumulate_term(term: Expr, _: Shape) -> None:
            selects_term = build_comparison(
                "gt" if ufunc is np.maximum else "lt", term := cx.copy_to_temporary(term), best
            )
            cx.emit_assignment(best, build.select(selects_term, term, best))

        return reductions.Reducer(accumulate_term, lambda: best)

    return reductions.reduce_axes(cx, vector, [0], create_reducer, vector.type)


def _require_vector(cx: KernelContext, value: Value) -> Array:
    if not isinstance(value, Array | MaskedSelection) or (array := as_array(cx, value)).rank != 1:
        raise create_unsupported_error(
            f"the built-in max, min, any or all of {describe_value(value)}",
            "use NumPy's function, with an axis",
        )
    return array


register_foldable(max)(partial(_lower_min_max, np.maximum))
register_foldable(min)(partial(_lower_min_max, np.minimum))


def _lower_any_all(ufunc: np.ufunc, cx: KernelContext, items: Value) -> Scalar:
    if isinstance(items, tuple):
        combine = build.any_of if ufunc is np.logical_or else build.all_of
        return Scalar(combine([convert_to_bool(cx, item) for item in items]), is_weak=True)
    return replace(as_scalar(reduce_array(ufunc, cx, _require_vector(cx, items))), is_weak=True)


register_foldable(any)(partial(_lower_any_all, np.logical_or))
register_foldable(all)(partial(_lower_any_all, np.logical_and))


@register_foldable(sum)
def _lower_sum(cx: KernelContext, items: Value, start: Value = 0) -> Value:
    array = as_array(cx, items)
    if not array.rank:
        raise TranslationError("a number is not iterable", TypeError)
    type = find_common_type([array, as_scalar(start)])
    initial_value = cx.freeze_value(scalars.coerce_scalar(cx, as_scalar(start), type))

    # Unlike NumPy's sum, Python's adds in a fixed order.
    def create_reducer() -> reductions.Reducer:
        total = reductions.create_accumulator(cx, initial_value, "sum")
        return reductions.Reducer(
            lambda term, _: cx.emit_assignment(total, ufunc_scalars.add(total, term)), lambda: total
        )

    result = reductions.reduce_axes(cx, cast_operand(cx, array, type), [0], create_reducer, type)
    if cx.constraints.prove_or_guard(compare_le(build.ONE, array.shape[0])):
        return result
    is_empty = build.compare("eq", array.shape[0], build.ZERO)
    if cx.constraints.prove_or_guard(is_empty):
        return start
    return select_scalar(is_empty, start, result) if array.rank == 1 else result


register_foldable(float)(lower_float)


@register_foldable(complex)
def _lower_complex(cx: KernelContext, real: Value, imag: Value = None) -> Scalar:
    if imag is None:
        return Scalar(convert_expr(as_scalar(real).expr, Type.C128), True)
    if any(as_scalar(part).type.is_complex for part in (real, imag)):
        raise create_unsupported_error(
            "complex() of two numbers that are not both real", "write x + 1j * y"
        )
    return Scalar(
        ufunc_scalars.build_complex(lower_float(cx, real).expr, lower_float(cx, imag).expr), True
    )


def round_to_integer(rounding: str, cx: KernelContext, value: Value) -> Scalar:
    scalar = as_scalar(value)
    if rounding in ("floor", "ceil") and not scalar.is_weak and scalar.type.size == 8:
        # NumPy's integers have no `__floor__`, and are converted.
        scalar = lower_float(cx, scalar)
    if scalar.type is Type.U64:
        number = cx.freeze_value(scalar.expr)
        is_small = scalars.build_range_test(number, 0, Type.I64.max_value)
        cx.emit_deferred_check(is_small, UnsupportedOverflowError, scalars.OVERFLOW_MESSAGE)
        return Scalar(build.cast(number, Type.I64), True, (0, Type.I64.max_value))
    if scalar.type.is_integer:
        return Scalar(convert_expr(scalar.expr, Type.I64), True, scalar.interval)
    number = cx.freeze_value(lower_float(cx, scalar).expr)
    cx.emit_deferred_check(
        build.negate(ufunc_scalars.is_nan(number)),
        ValueError,
        "cannot convert float NaN to integer",
    )
    is_too_large = build_comparison(
        "ge", ufunc_scalars.call_libm("fabs", number), build.real(2.0**63)
    )
    cx.emit_deferred_check(
        build.negate(is_too_large),
        UnsupportedOverflowError,
        "cannot convert a float of magnitude 2**63 or more to a 64-bit integer",
    )
    return Scalar(
        build.cast(ufunc_scalars.call_libm(rounding, number) if rounding else number, Type.I64),
        True,
    )


register_foldable(int)(partial(round_to_integer, ""))
register_foldable(round)(partial(round_to_integer, "rint"))


@register_function(method="item")
def _lower_item(cx: KernelContext, a: Value) -> Scalar:
    array = as_array(cx, a)
    cx.emit_check(
        build.compare("eq", array.size, build.ONE),
        ValueError,
        "can only convert an array of size 1",
    )
    scalar = Scalar(array.get_element((build.ZERO,) * array.rank))
    if scalar.type is Type.BOOL:
        return replace(scalar, is_weak=True)
    return (
        round_to_integer("", cx, scalar)
        if scalar.type.is_integer
        else (_lower_complex if scalar.type.is_complex else lower_float)(cx, scalar)
    )
