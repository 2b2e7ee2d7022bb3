"""Numbers with a path-dependent type, as after `max(0.0, a[i])` or an `if`.

Converting such a number to one type would change later results. So it is stored in a type that
represents each variant exactly, with a condition for each variant. Most operations give the same
code for all variants, and the conditions are then dead code.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from math import inf

import numpy as np

from sdfg.ir import build
from sdfg.ir.expressions import Expr
from sdfg.ir.types import Type
from sdfg.python_frontend.arrays.ufunc_scalars import (
    build_comparison,
    convert_expr,
    get_constant_value,
)
from sdfg.python_frontend.arrays.values import (
    Interval,
    Scalar,
    Value,
    Variant,
    as_scalar,
    create_constant,
)
from sdfg.python_frontend.errors import create_unsupported_error

_MAX_SEPARATE_CONSTANTS = 4
_SIGNIFICAND_BITS = {Type.F32: 24, Type.F64: 53, Type.LONG_DOUBLE: 64}


def list_variants(scalar: Scalar) -> tuple[Variant, ...]:
    """Return the variants of `scalar`: a single one if its type is fixed."""
    if not scalar.variants:
        number = None if scalar.type.is_complex else get_constant_value(scalar.expr)
        literal = None if number is None or number != number else repr(number)
        interval = scalar.interval if number is None or literal is None else (number, number)
        return (Variant(scalar.type, scalar.is_weak, scalar.subclass, interval, literal),)
    if (sentinel := find_sentinel(scalar.variants)) is None:
        return scalar.variants
    is_sentinel = build_comparison(
        "eq", scalar.expr, create_constant(sentinel.interval[0], scalar.type)
    )
    return tuple(
        replace(x, condition=is_sentinel if x is sentinel else build.negate(is_sentinel))
        for x in scalar.variants
    )


def find_sentinel(variants: Sequence[Variant]) -> Variant | None:
    """Return the constant among two `variants` that the other variant never equals, if there is
    one.

    The value then identifies the variant, so `best = max(best, x)` remains an ordinary reduction.
    """
    if len(variants) == 2 and not any(x.type.is_complex for x in variants):
        for variant, other in (variants, variants[::-1]):
            low, high = variant.interval
            if low == high and not other.interval[0] <= low <= other.interval[1]:
                return variant
    return None


def narrow_to_variant(scalar: Scalar, variant: Variant) -> Value:
    """Return the value of `scalar` on the paths where the condition of `variant` holds."""
    if variant.literal and variant.is_weak and not variant.subclass:
        parse = float if variant.type.is_real else int
        return variant.literal == "1" if variant.type is Type.BOOL else parse(variant.literal)
    expr = convert_expr(scalar.expr, variant.type)
    return Scalar(expr, variant.is_weak, variant.interval, variant.subclass)


def join_intervals(intervals: Iterable[Interval]) -> Interval:
    lows, highs = zip(*intervals, strict=True)
    return min(lows), max(highs)


def merge_variants(variants: Iterable[Variant], keeps_constants: bool = False) -> list[Variant]:
    """Merge the `variants` that have the same type. With `keeps_constants`, distinct Python
    constants stay separate.
    """
    variants_by_key: dict[Hashable, Variant] = {}
    for variant in variants:
        key = variant.type_key, variant.literal if keeps_constants and variant.is_weak else None
        if other := variants_by_key.get(key):
            variant = replace(
                variant,
                interval=join_intervals((other.interval, variant.interval)),
                literal=variant.literal if variant.literal == other.literal else None,
                condition=build.any_of((other.condition, variant.condition)),
            )
        variants_by_key[key] = variant
    return list(variants_by_key.values())


def _can_represent(type: Type, variant: Variant) -> bool:
    low, high = variant.interval
    if variant.type.is_integer and type.is_integer:
        return type.min_value <= low and high <= type.max_value
    if variant.type.is_integer:
        return max(-low, high) <= 1 << _SIGNIFICAND_BITS[type.component]
    if type.is_integer or (variant.type.is_complex and not type.is_complex):
        return False
    if variant.type.component.size <= type.component.size:
        return True
    with np.errstate(over="ignore"):
        return low == high == float(np.float32(low))


def find_storage_type(variants: Sequence[Variant]) -> Type:
    """Return a type that represents all `variants` exactly, preferring that of a NumPy variant."""
    variant_types = (x.type for x in sorted(variants, key=lambda x: (x.is_weak, x.type.size)))
    is_integral = all(x.type.is_integer for x in variants)
    wider_types = (Type.I64, Type.I128) if is_integral else (Type.F64, Type.C128, Type.LONG_DOUBLE)
    for type in (*variant_types, *wider_types):
        if all(_can_represent(type, variant) for variant in variants):
            return type
    raise create_unsupported_error(
        "a number that is complex on one path and a 64-bit integer on another",
        "convert the integer with complex()",
    )


def create_scalar(expr: Expr, variants: Sequence[Variant]) -> Scalar:
    """Return a scalar with `variants` whose value is `expr`, which has their storage type."""
    interval = (-inf, inf) if expr.type.is_complex else join_intervals(x.interval for x in variants)
    if len(variants) == 1:
        return Scalar(expr, variants[0].is_weak, interval, variants[0].subclass)
    if find_sentinel(variants):
        variants = [replace(x, condition=build.TRUE) for x in variants]
    return Scalar(expr, all(x.is_weak for x in variants), interval, None, tuple(variants))


def select_scalar(test: Expr, when_true: Value, when_false: Value) -> Scalar:
    """Return `when_true if test else when_false`, where each number keeps its own type."""
    arms = as_scalar(when_true), as_scalar(when_false)
    if test in (build.TRUE, build.FALSE):
        return arms[test == build.FALSE]
    arm_variants = [
        replace(variant, condition=build.all_of((is_taken, variant.condition)))
        for arm, is_taken in zip(arms, (test, build.negate(test)), strict=True)
        for variant in list_variants(arm)
    ]
    variants = merge_variants(arm_variants)
    # Operations on a constant variant are folded, so it needs no double-precision storage.
    if len(variants) > 1 and not find_sentinel(variants):
        unmerged_constants = merge_variants(arm_variants, keeps_constants=True)
        variants = (
            unmerged_constants if len(unmerged_constants) <= _MAX_SEPARATE_CONSTANTS else variants
        )
    type = find_storage_type(variants)
    return create_scalar(build.select(test, *(convert_expr(x.expr, type) for x in arms)), variants)


def restrict_interval(scalar: Scalar, low: float, high: float) -> Scalar:
    """Return `scalar` with its interval intersected with `[low, high]`."""

    def restrict_variant(variant: Variant) -> Variant:
        limits = (low, high)
        if variant.type.is_integer:
            limits = tuple(x if abs(x) == inf else int(x) for x in limits)  # type: ignore[assignment]
        interval = max(variant.interval[0], limits[0]), min(variant.interval[1], limits[1])
        return replace(variant, interval=interval) if interval[0] <= interval[1] else variant

    return create_scalar(scalar.expr, list(map(restrict_variant, list_variants(scalar))))
