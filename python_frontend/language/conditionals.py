"""Conditional evaluation: the code of `a if test else b`, and of short-circuit operators."""

from collections.abc import Callable

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr
from sdfg.ir.nodes import Branch
from sdfg.ir.types import Type
from sdfg.python_frontend.arrays.materialize import materialize_value
from sdfg.python_frontend.arrays.values import Value, is_number
from sdfg.python_frontend.arrays.variants import select_scalar
from sdfg.python_frontend.errors import NeverReturns
from sdfg.python_frontend.language.scope import Scope, defer_errors


def fold_condition(scope: Scope, test: Expr) -> Expr:
    """Return `test`, or a constant if the shape constraints imply its value."""
    constraints = scope.cx.constraints
    if constraints.can_prove(test):
        return build.TRUE
    return build.FALSE if constraints.can_prove(build.negate(test)) else test


def emit_short_circuit_and(scope: Scope, first: Expr, second: Callable[[], Expr]) -> Expr:
    """Return `first and second()`, where the code of `second` runs only if `first` holds."""
    cx = scope.cx
    if isinstance(first := fold_condition(scope, first), Const):
        return second() if first.value else first
    result = cx.create_variable("test", Type.BOOL)
    with cx.capture_nodes() as nodes, cx.constraints.assume_locally(first), defer_errors(scope):
        test = second()
        if nodes:
            cx.emit_assignment(result, test)
    if not nodes:
        return build.all_of((first, test))
    cx.emit_assignment(result, build.FALSE)
    cx.emit(Branch(first, tuple(nodes), (), cx.loc))
    return result


def evaluate_conditional(scope: Scope, test: Expr, *arms: Callable[[], Value]) -> Value:
    cx = scope.cx
    if isinstance(test := fold_condition(scope, test), Const):
        return arms[not test.value]()
    name = cx.create_name("the value")
    merge_point, bodies, values = scope.create_merge_point(frozenset({name})), [], []
    for arm, arm_condition in zip(arms, (test, build.negate(test)), strict=True):
        with (
            cx.capture_nodes() as nodes,
            cx.constraints.assume_locally(arm_condition),
            defer_errors(scope),
        ):
            value = arm()
            values.append(value if is_number(value) else materialize_value(cx, value))
            merge_point.add_edge({name: values[-1]})
        bodies.append(tuple(nodes))
    if values[1:] and all(map(is_number, values)) and all(len(body) == 1 for body in bodies):
        return select_scalar(test, *values)
    cx.emit(Branch(test, bodies[0], bodies[1], cx.loc))
    if not values:
        raise NeverReturns
    return merge_point.merge_edges()[name]
