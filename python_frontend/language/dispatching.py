"""Operations on numbers with several variants, translated once per variant unless all give the same
code.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from math import prod

import numpy as np

from sdfg.ir import build
from sdfg.ir.expressions import Expr
from sdfg.ir.types import Type
from sdfg.python_frontend.arrays import scalars
from sdfg.python_frontend.arrays.promotion import Operand, get_element_type, resolve_signature
from sdfg.python_frontend.arrays.ufunc_scalars import COMPARISONS, convert_expr
from sdfg.python_frontend.arrays.values import (
    Array,
    MaskedSelection,
    Scalar,
    Value,
    Variant,
    as_scalar,
    is_number,
    iterate_leaves,
    map_leaves,
)
from sdfg.python_frontend.arrays.variants import (
    create_scalar,
    list_variants,
    merge_variants,
    narrow_to_variant,
)
from sdfg.python_frontend.dtypes import DTYPES
from sdfg.python_frontend.errors import TranslationError, create_unsupported_error
from sdfg.python_frontend.language.conditionals import evaluate_conditional
from sdfg.python_frontend.language.scope import Scope

_MAX_COMBINATIONS = 64


def find_polymorphic_scalars(values: Sequence[Value]) -> list[Scalar]:
    """Return the distinct scalars in `values` that have several variants."""
    numbers = (x for x in iterate_leaves(tuple(values)) if isinstance(x, Scalar) and x.variants)
    return list(dict.fromkeys(numbers))


def _substitute_scalar(values: Sequence[Value], old: Scalar, new: Value) -> list[Value]:
    return [map_leaves(value, lambda leaf: new if leaf is old else leaf) for value in values]


def dispatch_variants(scope: Scope, function: Callable[..., Value], *values: Value) -> Value:
    """Return `function(*values)`, translated for each variant of the numbers in `values`."""
    if not (numbers := find_polymorphic_scalars(values)):
        return function(*values)
    if prod(len(x.variants) for x in numbers) > _MAX_COMBINATIONS:
        raise create_unsupported_error(
            f"an operation on {len(numbers)} numbers whose types depend on the path taken",
            "convert them with float(), int() or a NumPy type",
        )
    number = scalars.freeze_scalar(scope.cx, numbers[0])

    def translate_variants(variants: Sequence[Variant]) -> Value:
        first, *others = variants
        narrowed_values = _substitute_scalar(values, numbers[0], narrow_to_variant(number, first))
        arms = (
            partial(dispatch_variants, scope, function, *narrowed_values),
            partial(translate_variants, others),
        )
        if not others:
            return arms[0]()
        # If sizes select the variant, as after a loop that may run zero times, use a guard.
        constraints = scope.cx.constraints
        if (
            constraints.speculates
            and (is_first := constraints.specialize_value(first.condition)) is not None
        ):
            return arms[not is_first]()
        return evaluate_conditional(scope, first.condition, *arms)

    return translate_variants(list_variants(number))


def dispatch_ufunc(
    scope: Scope, ufunc: np.ufunc, function: Callable[..., Value], *values: Value, is_operator: bool
) -> Value:
    """Return `function(*values)`, where `function` applies `ufunc` or, with `is_operator`, its
    operator.

    The call is translated once if all variants resolve to the same types, and otherwise once per
    variant.
    """
    if not find_polymorphic_scalars(values):
        return function(*values)
    if not all(is_number(x) or isinstance(x, Array | MaskedSelection) for x in values):
        return dispatch_variants(scope, function, *values)
    cases = list(_list_cases(values))
    are_python = [is_operator and all(map(_is_weak, operands)) for _, operands in cases]
    types = {
        _resolve_types(scope, ufunc, operands, is_python, all(are_python))
        for (_, operands), is_python in zip(cases, are_python, strict=True)
    }
    if _is_integer_comparison(ufunc, values):
        types = {tuple(get_element_type(_as_operand(x)) for x in values)}
    if len(types) > 1 or (common_types := types.pop()) is None:
        return dispatch_variants(scope, function, *values)

    def convert_value(value: Value, type: Type) -> Value:
        if not (isinstance(value, Scalar) and value.variants):
            return value
        interval = value.interval if type.is_integer or type.size >= value.type.size else None
        return Scalar(convert_expr(value.expr, type), all(are_python), interval)

    result = function(*map(convert_value, values, common_types, strict=True))
    if len(set(are_python)) == 1:
        return result
    variants = (
        Variant(result.type, is_python, None, result.interval, None, condition)
        for (condition, _), is_python in zip(cases, are_python, strict=True)
    )
    return create_scalar(result.expr, merge_variants(variants))


def _as_operand(value: Value) -> Operand:
    return as_scalar(value) if is_number(value) else value


def _is_weak(operand: Operand) -> bool:
    return isinstance(operand, Scalar) and operand.is_weak


def _list_cases(values: Sequence[Value]) -> Iterator[tuple[Expr, list[Operand]]]:
    """Yield the condition and the operands for each combination of variants in `values`."""
    numbers = find_polymorphic_scalars(values)
    for variants in product(*map(list_variants, numbers)):
        narrowed_values = dict(
            zip(
                map(id, numbers),
                map(narrow_to_variant, numbers, variants, strict=True),
                strict=True,
            )
        )
        operands = [_as_operand(narrowed_values.get(id(value), value)) for value in values]
        yield build.all_of(x.condition for x in variants), operands


def _is_integer_comparison(ufunc: np.ufunc, values: Sequence[Value]) -> bool:
    """Return whether `ufunc` compares integer `values`, which compare by value whatever their
    types.
    """
    types = (get_element_type(_as_operand(value)) for value in values)
    return ufunc.__name__ in COMPARISONS and all(x.is_integer and x in DTYPES for x in types)


def _resolve_types(
    scope: Scope, ufunc: np.ufunc, operands: list[Operand], is_python: bool, is_only_python: bool
) -> tuple[Type, ...] | None:
    """Return the types that `ufunc` converts `operands` to, or None if this combination of variants
    may raise where another does not.
    """
    name = ufunc.__name__
    if is_python:
        numbers = list(map(as_scalar, operands))
        type = scalars.resolve_python_type(name, numbers)
        if not is_only_python and scalars.may_raise(scope.cx, name, numbers, type):
            return None
        return (type,) * len(operands)
    try:
        *types, _ = resolve_signature(ufunc, operands)
    except TranslationError:
        return None
    for operand, type in zip(operands, types, strict=True):
        is_integral = type.is_integer and isinstance(operand, Scalar) and operand.is_weak
        if is_integral and not scalars.fits_in_type(as_scalar(operand).interval, type):
            return None
    return tuple(types)
