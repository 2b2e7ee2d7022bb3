"""Python's `max`, `min` and `sum` of scalars, each of which keeps its own type."""

import ast
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from math import inf, nextafter

from sdfg.ir import build
from sdfg.ir.expressions import Expr
from sdfg.ir.types import Type
from sdfg.python_frontend.arrays import scalars, ufunc_scalars
from sdfg.python_frontend.arrays.elementwise import convert_to_bool
from sdfg.python_frontend.arrays.materialize import materialize_value
from sdfg.python_frontend.arrays.ufunc_scalars import OPERATIONS, convert_expr
from sdfg.python_frontend.arrays.values import Scalar, Value, as_scalar, is_number
from sdfg.python_frontend.arrays.variants import (
    join_intervals,
    list_variants,
    restrict_interval,
    select_scalar,
)
from sdfg.python_frontend.language.operators import apply_operator
from sdfg.python_frontend.language.scope import Scope


def select_extremum(scope: Scope, is_max: bool, items: Sequence[Value]) -> Value:
    """Return `max(items)` if `is_max`, or else `min(items)`.

    Ties select the first item, and a NaN is selected only if it is first.
    """
    return reduce(partial(_select_min_or_max, scope, is_max), items)


def _select_min_or_max(scope: Scope, is_max: bool, best: Value, candidate: Value) -> Scalar:
    cx = scope.cx
    first, second = (
        replace(x, expr=cx.share_value(x.expr)) for x in map(as_scalar, (best, candidate))
    )
    selects_second = convert_to_bool(
        cx, apply_operator(scope, ast.Gt() if is_max else ast.Lt(), second, first)
    )
    result = select_scalar(selects_second, restrict_to_selected(second, first, is_max), first)
    if not result.type.is_integer or result.type is Type.BOOL:
        return result
    # The analyses support an integer `min` or `max`, but not a `select`.
    pair = [convert_expr(x.expr, result.type) for x in (first, second)]
    intervals = first.interval, second.interval
    if not scalars.fits_in_type(join_intervals(intervals), result.type):
        return result
    low, high = map(max if is_max else min, *intervals, strict=True)
    expr = OPERATIONS["maximum" if is_max else "minimum"](cx, *pair)
    return replace(result, expr=expr, bounds=(low, high))


def restrict_to_selected(selected: Scalar, other: Scalar, is_max: bool) -> Scalar:
    """Return `selected` with its interval narrowed to values above `other` if `is_max`, or else
    below `other`.
    """
    bound, direction = (other.interval[0], 1) if is_max else (other.interval[1], -1)
    if selected.type.is_integer and other.type.is_integer:
        bound += direction
    elif abs(bound) < 1 << 24 or abs(bound) == inf or not other.type.is_integer:
        bound = nextafter(bound, direction * inf)
    return restrict_interval(selected, *((bound, inf) if is_max else (-inf, bound)))


def sum_items(scope: Scope, items: Sequence[Value], total: Value = 0) -> Value:
    """Return `sum(items, total)`."""
    error: Value = 0.0
    for item in materialize_value(scope.cx, tuple(items)):
        if not (is_number(item) and as_scalar(item).is_weak):
            total, error = compensate_sum(scope, total, error), 0.0
        error = add_rounding_error(scope, error, total, item)
        total = apply_operator(scope, ast.Add(), total, item)
        total = materialize_value(scope.cx, total) if is_number(total) else total
    return compensate_sum(scope, total, error)


def add_rounding_error(scope: Scope, error: Value, total: Value, term: Value) -> Value:
    """Return `error` plus the rounding error of `total + term`, as `sum` tracks it for Python
    floats.
    """
    if not (is_number(total) and is_number(term)):
        return error
    left, right = as_scalar(total), as_scalar(term)
    if not (left.is_weak and right.is_weak and (left.type.is_floating or right.type.is_floating)):
        return error
    cx = scope.cx
    is_complex = left.type.is_complex or right.type.is_complex
    type = Type.C128 if is_complex else Type.F64

    def compute_error(x: Expr, y: Expr) -> Expr:
        is_larger = ufunc_scalars.build_comparison(
            "ge", *(ufunc_scalars.call_libm("fabs", operand) for operand in (x, y))
        )
        large, small = (
            cx.copy_to_temporary(build.select(is_larger, *pair)) for pair in ((x, y), (y, x))
        )
        return ufunc_scalars.add(ufunc_scalars.sub(large, ufunc_scalars.add(x, y)), small)

    x, y = (cx.copy_to_temporary(convert_expr(operand.expr, type)) for operand in (left, right))
    parts = [compute_error(part(x), part(y)) for part in _list_component_getters(type)]
    new_error = ufunc_scalars.build_complex(*parts) if is_complex else parts[0]
    # The addition that turns an integer total into a float is not compensated.
    is_integer = build.any_of(v.condition for v in list_variants(left) if v.type.is_integer)
    if not all(v.interval == (0, 0) for v in list_variants(left) if v.type.is_integer):
        new_error = build.select(is_integer, build.zero(type), new_error)
    return Scalar(
        cx.copy_to_temporary(
            ufunc_scalars.add(convert_expr(as_scalar(error).expr, type), new_error)
        ),
        True,
    )


def compensate_sum(scope: Scope, total: Value, error: Value) -> Value:
    """Return `total` plus each finite component of the accumulated rounding `error`."""
    if as_scalar(error).interval == (0, 0) or not is_number(total) or not as_scalar(total).is_weak:
        return total
    scalar, cx = as_scalar(total), scope.cx

    def add_correction(value: Expr, correction: Expr) -> Expr:
        is_applicable = build.all_of(
            (build.cast_to_bool(correction), OPERATIONS["isfinite"](cx, correction))
        )
        return build.select(is_applicable, ufunc_scalars.add(value, correction), value)

    correction = convert_expr(as_scalar(error).expr, scalar.type)
    parts = [
        add_correction(part(scalar.expr), part(correction))
        for part in _list_component_getters(scalar.type)
    ]
    return replace(
        scalar, expr=ufunc_scalars.build_complex(*parts) if scalar.type.is_complex else parts[0]
    )


def _list_component_getters(type: Type) -> tuple[partial[Expr], ...]:
    return (ufunc_scalars.get_real_part, ufunc_scalars.get_imag_part)[: 1 + type.is_complex]
