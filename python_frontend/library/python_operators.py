"""Python's operators on numbers and arrays, and the Python classes of symbolic values."""

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from sdfg.ir import build
from sdfg.ir.expressions import Expr
from sdfg.ir.types import Type
from sdfg.python_frontend.annotations import Size
from sdfg.python_frontend.arrays import scalars, ufunc_scalars
from sdfg.python_frontend.arrays.builder import KernelContext
from sdfg.python_frontend.arrays.elementwise import apply_ufunc
from sdfg.python_frontend.arrays.ufunc_scalars import COMPARISONS, build_comparison, convert_expr
from sdfg.python_frontend.arrays.values import (
    Array,
    CapturedObject,
    ListValue,
    MaskedSelection,
    Scalar,
    Value,
    as_scalar,
    is_number,
    is_static,
)
from sdfg.python_frontend.dtypes import DTYPES, PYTHON_TYPES
from sdfg.python_frontend.errors import (
    TranslationError,
    create_unsupported_error,
    evaluate_constant,
)

_MAX_CONSTANT_POWER = 1 << 12


def apply_python_operator(
    cx: KernelContext, ufunc: np.ufunc, function: Callable[..., Any], *args: Value
) -> Value:
    """Apply an operator to `args`: Python's `function` if all are Python numbers, or else NumPy's
    `ufunc`.
    """
    if not all(map(is_number, args)):
        if ufunc is np.power and type(args[1]) is int and args[1] == 2:
            return apply_ufunc(cx, np.square, args[0])  # For booleans, the result type differs.
        return apply_ufunc(cx, ufunc, *args)
    left, right = args[0], args[-1]
    if len(args) == 2 and get_python_type(left) is complex and get_python_type(right) is np.float64:
        # np.float64 is a subclass of float, so the operator of `complex` accepts it.
        args = left, lower_float(cx, right)
    if is_static(args):
        if (
            ufunc in (np.power, np.left_shift)
            and isinstance(args[1], int)
            and args[1] > _MAX_CONSTANT_POWER
        ):
            raise create_unsupported_error("an integer of more than 64 bits", "write it as a float")
        # Defer a division by zero to run time, where it may be unreachable.
        if args[-1] or ufunc not in (np.divide, np.floor_divide, np.remainder):
            return evaluate_constant(function, *args)
    if not all(as_scalar(arg).is_weak for arg in args):
        result = as_scalar(apply_ufunc(cx, ufunc, *args, is_scalar_operator=True))
        if ufunc is np.power and result.type.is_real and as_scalar(right).interval == (0.5, 0.5):
            return replace(
                result,
                expr=_adjust_square_root(
                    convert_expr(as_scalar(left).expr, result.type), result.expr
                ),
            )
        return result
    if ufunc.__name__ in COMPARISONS:
        if exact_result := scalars.compare_integer_with_float(
            cx, COMPARISONS[ufunc.__name__], *map(as_scalar, args)
        ):
            return Scalar(exact_result, is_weak=True)
        return replace(as_scalar(apply_ufunc(cx, ufunc, *args)), is_weak=True)
    return scalars.lower_python_operator(cx, ufunc.__name__, list(map(as_scalar, args)))


def _adjust_square_root(base: Expr, root: Expr) -> Expr:
    """Adjust `root`, the square root of `base`, to the result of `pow(base, 0.5)`.

    A NumPy scalar's `** 0.5` calls `pow`, which differs from `sqrt` for -0 and -infinity.
    """
    is_infinite = build_comparison("eq", base, ufunc_scalars.create_constant_like(base, -math.inf))
    positive_root = ufunc_scalars.add(root, ufunc_scalars.create_constant_like(root, 0))
    return build.select(
        is_infinite, ufunc_scalars.create_constant_like(root, math.inf), positive_root
    )


def get_python_type(value: Value) -> type:
    """Return the class that `type(value)` would give in Python."""
    if isinstance(value, Scalar) and value.is_weak:
        python_types = (
            python_type for python_type, type in PYTHON_TYPES.items() if type is value.type
        )
        return value.subclass or next(python_types, int)
    if isinstance(value, Scalar):
        return DTYPES[value.type].type
    if isinstance(value, CapturedObject):
        return type(value.object)
    container_types: dict[type, type] = {
        Array: np.ndarray,
        MaskedSelection: np.ndarray,
        ListValue: list,
    }
    return container_types.get(type(value), type(value))


def evaluate_size(cx: KernelContext, size: Size, resolve_symbol: Callable[[str], Value]) -> Value:
    add = partial(apply_python_operator, cx, np.add, operator.add)
    multiply = partial(apply_python_operator, cx, np.multiply, operator.mul)
    factors = (
        [scalars.convert_to_index(cx, resolve_symbol(name)) for name in names]
        for _, names in size.terms
    )
    pairs = zip(factors, size.terms, strict=True)
    return reduce(add, (reduce(multiply, values, term[0]) for values, term in pairs))


def lower_float(cx: KernelContext, value: Value) -> Scalar:
    scalar = as_scalar(value)
    if scalar.type.is_complex and scalar.is_weak:
        raise TranslationError("a real number is required, not a complex number", TypeError)
    return Scalar(convert_expr(scalar.expr, Type.F64), True, scalar.interval)
