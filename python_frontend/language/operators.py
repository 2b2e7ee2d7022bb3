"""Python's unary, binary and comparison operators on symbolic values."""

import ast
import operator
from collections.abc import Callable
from enum import Enum
from functools import partial
from typing import Any

import numpy as np

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr
from sdfg.ir.types import Type
from sdfg.python_frontend.arrays.elementwise import convert_to_bool
from sdfg.python_frontend.arrays.values import (
    Array,
    CapturedObject,
    ListValue,
    MaskedSelection,
    Scalar,
    Value,
    as_scalar,
    describe_value,
    is_number,
    is_static,
)
from sdfg.python_frontend.errors import (
    TranslationError,
    create_unsupported_error,
    evaluate_constant,
)
from sdfg.python_frontend.language.dispatching import dispatch_ufunc
from sdfg.python_frontend.language.scope import Scope
from sdfg.python_frontend.language.unpacking import unpack_iterable
from sdfg.python_frontend.library import contractions, reductions
from sdfg.python_frontend.library.python_operators import apply_python_operator

OPERATORS: dict[type[ast.AST], tuple[np.ufunc, Callable[..., Any]]] = {
    ast.Add: (np.add, operator.add),
    ast.Sub: (np.subtract, operator.sub),
    ast.Mult: (np.multiply, operator.mul),
    ast.Div: (np.divide, operator.truediv),
    ast.FloorDiv: (np.floor_divide, operator.floordiv),
    ast.Mod: (np.remainder, operator.mod),
    ast.Pow: (np.power, operator.pow),
    ast.LShift: (np.left_shift, operator.lshift),
    ast.RShift: (np.right_shift, operator.rshift),
    ast.BitAnd: (np.bitwise_and, operator.and_),
    ast.BitOr: (np.bitwise_or, operator.or_),
    ast.BitXor: (np.bitwise_xor, operator.xor),
    ast.USub: (np.negative, operator.neg),
    ast.UAdd: (np.positive, operator.pos),
    ast.Invert: (np.invert, operator.invert),
    ast.Lt: (np.less, operator.lt),
    ast.LtE: (np.less_equal, operator.le),
    ast.Gt: (np.greater, operator.gt),
    ast.GtE: (np.greater_equal, operator.ge),
    ast.Eq: (np.equal, operator.eq),
    ast.NotEq: (np.not_equal, operator.ne),
}


def apply_operator(scope: Scope, op: ast.AST, *args: Value) -> Value:
    if isinstance(op, ast.MatMult):
        return contractions.matmul(scope.cx, *args)
    ufunc, function = OPERATORS[type(op)]
    if isinstance(op, ast.Eq | ast.NotEq) and (are_equal := _build_equality_test(scope, *args)):
        return wrap_condition(are_equal if isinstance(op, ast.Eq) else build.negate(are_equal))
    if objects := [arg for arg in args if isinstance(arg, CapturedObject)]:
        raise create_unsupported_error(
            f"an operator on {describe_value(objects[0])}", "use numbers and arrays"
        )
    if any(arg is None for arg in args) and not isinstance(op, ast.Eq | ast.NotEq):
        raise TranslationError(
            f"unsupported operand type for {ufunc.__name__}: 'NoneType'", TypeError
        )
    if not any(isinstance(arg, Array | MaskedSelection) for arg in args) and not all(
        map(is_number, args)
    ):
        if any(isinstance(arg, Scalar | np.generic) for arg in args):
            raise create_unsupported_error(
                "arithmetic on a list or a tuple", "make it an array with np.array"
            )
        result = evaluate_constant(function, *args)
        return (
            ListValue(result)
            if any(isinstance(x, ListValue) for x in args) and isinstance(result, tuple)
            else result
        )
    apply = partial(apply_python_operator, scope.cx, ufunc, function)
    return dispatch_ufunc(scope, ufunc, apply, *args, is_operator=True)


def _build_equality_test(scope: Scope, *sides: Value) -> Expr | None:
    """Return the condition that the two `sides` are equal, or None if NumPy or constant folding
    decides it.
    """
    left, right = sides
    if isinstance(left, tuple) and isinstance(right, tuple):
        if (type(left), len(left)) != (type(right), len(right)):
            return build.FALSE
        pairs = zip(left, right, strict=True)
        return build.all_of(
            convert_to_bool(scope.cx, apply_operator(scope, ast.Eq(), *pair)) for pair in pairs
        )
    if any(isinstance(x, Array | MaskedSelection) for x in sides):
        return None
    if any(isinstance(x, Scalar) for x in sides) and any(isinstance(x, str | None) for x in sides):
        return build.FALSE
    objects = [x.object for x in sides if isinstance(x, CapturedObject)]
    if objects and all(isinstance(x, Enum) and type(x).__eq__ is object.__eq__ for x in objects):
        return build_identity_test(scope, left, right)
    return None


def build_identity_test(scope: Scope, *sides: Value) -> Expr:
    """Return the condition that the two `sides` are the same object."""
    left, right = sides
    if left is right:
        return build.TRUE
    if all(isinstance(x, CapturedObject) for x in sides):
        if not any(isinstance(x.object, Enum | type) for x in sides):
            raise create_unsupported_error(
                "`is` between objects", "test it outside, and pass the result"
            )
        return Const(int(left.object is right.object), Type.BOOL)
    if all(map(is_number, sides)) and not is_static(sides):
        classes = {as_scalar(x).subclass for x in sides}
        if len(classes) == 1 and issubclass(classes.pop() or object, Enum):
            return convert_to_bool(scope.cx, apply_operator(scope, ast.Eq(), left, right))
        raise create_unsupported_error(
            "`is` between numbers, or with True or False", "use ==, or test the value"
        )
    if not (is_static(left) or is_static(right)) or all(isinstance(x, tuple) for x in sides):
        raise create_unsupported_error(
            "`is` between arrays or tuples", "use ==, or np.shares_memory outside"
        )
    return build.FALSE


def build_membership_test(scope: Scope, value: Value, container: Value) -> Expr:
    """Return the condition `value in container`."""
    if isinstance(container, Array | MaskedSelection):
        matches = apply_operator(scope, ast.Eq(), container, value)
        return convert_to_bool(scope.cx, reductions.reduce_array(np.logical_or, scope.cx, matches))
    if isinstance(container, str) and is_static(value):
        return Const(evaluate_constant(operator.contains, container, value), Type.BOOL)
    items = unpack_iterable(scope, container)
    return build.any_of(
        convert_to_bool(scope.cx, apply_operator(scope, ast.Eq(), value, x)) for x in items
    )


def wrap_condition(condition: Expr) -> Value:
    return (
        bool(condition.value) if isinstance(condition, Const) else Scalar(condition, is_weak=True)
    )
