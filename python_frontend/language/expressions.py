"""Evaluation of Python expressions to symbolic values, which emits the IR that they need."""

import ast
import operator
from collections.abc import Sequence
from functools import partial

import numpy as np

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr
from sdfg.python_frontend.arrays import indexing
from sdfg.python_frontend.arrays.elementwise import convert_to_bool
from sdfg.python_frontend.arrays.materialize import as_array, materialize_value
from sdfg.python_frontend.arrays.values import (
    Array,
    CapturedObject,
    Closure,
    ListValue,
    MaskedSelection,
    Scalar,
    Value,
    describe_value,
    is_number,
    is_static,
)
from sdfg.python_frontend.errors import (
    TranslationError,
    create_unsupported_error,
    evaluate_constant,
)
from sdfg.python_frontend.input_guards import ABSENT
from sdfg.python_frontend.language import descriptors
from sdfg.python_frontend.language.captures import ConstantArray
from sdfg.python_frontend.language.conditionals import emit_short_circuit_and, evaluate_conditional
from sdfg.python_frontend.language.dispatching import dispatch_variants, find_polymorphic_scalars
from sdfg.python_frontend.language.operators import (
    apply_operator,
    build_identity_test,
    build_membership_test,
    wrap_condition,
)
from sdfg.python_frontend.language.scope import Scope, read_variable, set_location
from sdfg.python_frontend.language.side_effects import may_store
from sdfg.python_frontend.language.unpacking import unpack_iterable
from sdfg.python_frontend.library import attributes, creation
from sdfg.python_frontend.library.iteration import select_item

_UNSUPPORTED_EXPRESSIONS: dict[type[ast.AST], tuple[str, str]] = {
    ast.Dict: ("a dict", "use separate variables, a tuple or an array"),
    ast.DictComp: ("a dict", "use separate variables, a tuple or an array"),
    ast.Set: ("a set", "use a tuple or a boolean array"),
    ast.SetComp: ("a set", "use a tuple or a boolean array"),
    ast.JoinedStr: ("an f-string outside `raise`", "return the numbers and format them outside"),
    ast.NamedExpr: ("`:=`", "assign in a statement of its own"),
    ast.GeneratorExp: ("a generator outside sum()", "write a for loop"),
}


def evaluate_expression(scope: Scope, node: ast.expr) -> Value:
    with set_location(scope, node):
        value = _evaluate_node(scope, node)
        return value.materialize(scope.cx) if isinstance(value, ConstantArray) else value


def _evaluate_node(scope: Scope, node: ast.expr) -> Value:
    match node:
        case ast.Constant():
            return node.value
        case ast.Name():
            return read_variable(scope, node.id)
        case ast.Tuple() | ast.List():
            values = evaluate_in_order(scope, node.elts)
            return ListValue(values) if isinstance(node, ast.List) else tuple(values)
        case ast.Slice():
            parts = (node.lower, node.upper, node.step)
            bounds = iter(evaluate_in_order(scope, list(filter(None, parts))))
            return slice(*(part and next(bounds) for part in parts))
        case ast.UnaryOp(op=ast.Not()):
            return wrap_condition(build.negate(evaluate_condition(scope, node.operand)))
        case ast.UnaryOp():
            return apply_operator(scope, node.op, evaluate_expression(scope, node.operand))
        case ast.BinOp():
            return apply_operator(
                scope, node.op, *evaluate_in_order(scope, (node.left, node.right))
            )
        case ast.Compare():
            return _evaluate_comparison(
                scope, evaluate_expression(scope, node.left), node.ops, node.comparators, False
            )
        case ast.BoolOp():
            return _evaluate_bool_op(scope, node.op, node.values)
        case ast.IfExp():
            arms = (
                lambda: evaluate_expression(scope, node.body),
                lambda: evaluate_expression(scope, node.orelse),
            )
            return evaluate_conditional(scope, evaluate_condition(scope, node.test), *arms)
        case ast.Attribute():
            return get_attribute(scope, evaluate_expression(scope, node.value), node.attr)
        case ast.Subscript():
            return get_item(scope, *evaluate_in_order(scope, (node.value, node.slice)))
        case ast.Call():
            return scope.evaluator.evaluate_call(scope, node)
        case ast.Lambda():
            return create_closure(scope, node)
        case ast.ListComp():
            return ListValue(scope.evaluator.evaluate_comprehension(scope, node))
    raise create_unsupported_error(
        *_UNSUPPORTED_EXPRESSIONS.get(
            type(node), (f"a {type(node).__name__} expression", "move it out of the kernel")
        )
    )


def create_closure(scope: Scope, node: ast.FunctionDef | ast.Lambda) -> Closure:
    if node.args.kw_defaults or getattr(node, "decorator_list", None):
        raise create_unsupported_error(
            "a decorator or a keyword-only parameter on an inner function",
            "define the function outside",
        )
    defaults = materialize_value(scope.cx, tuple(evaluate_in_order(scope, node.args.defaults)))
    return Closure(node, scope.file, partial(read_variable, scope), defaults)


def evaluate_in_order(
    scope: Scope, nodes: Sequence[ast.expr], earlier_values: Sequence[Value] = ()
) -> list[Value]:
    """Evaluate `nodes` left to right, and return `earlier_values` followed by their values.

    Earlier values are materialized before any operand that may store to an array.
    """
    values = list(earlier_values)
    for node in nodes:
        if values and may_store(scope, node):
            values = [materialize_value(scope.cx, value) for value in values]
        if isinstance(node, ast.Starred):
            values += unpack_iterable(scope, evaluate_expression(scope, node.value))
        else:
            values.append(evaluate_expression(scope, node))
    return values


def _evaluate_comparison(
    scope: Scope, left: Value, ops: list[ast.cmpop], comparators: list[ast.expr], is_condition: bool
) -> Value:
    """Evaluate the comparison chain of `left`, `ops` and `comparators`.

    With `is_condition`, only the truth value of the result is needed, and not its type.
    """
    left, right = evaluate_in_order(scope, comparators[:1], [left])
    right = materialize_value(scope.cx, right) if comparators[1:] else right
    match ops[0]:
        case ast.Is() | ast.IsNot():
            test = build_identity_test(scope, left, right)
            result = wrap_condition(test if isinstance(ops[0], ast.Is) else build.negate(test))
        case ast.In() | ast.NotIn():
            test = build_membership_test(scope, left, right)
            result = wrap_condition(test if isinstance(ops[0], ast.In) else build.negate(test))
        case op:
            result = apply_operator(scope, op, left, right)
    if not comparators[1:]:
        return result
    evaluate_rest = partial(
        _evaluate_comparison, scope, right, ops[1:], comparators[1:], is_condition
    )
    if is_condition:
        return wrap_condition(
            emit_short_circuit_and(
                scope,
                convert_to_bool(scope.cx, result),
                lambda: convert_to_bool(scope.cx, evaluate_rest()),
            )
        )
    result = materialize_value(scope.cx, result)
    return evaluate_conditional(
        scope, convert_to_bool(scope.cx, result), evaluate_rest, lambda: result
    )


def evaluate_condition(scope: Scope, node: ast.expr) -> Expr:
    match node:
        case ast.BoolOp(values=[first, *rest]):
            negate_if_or = build.negate if isinstance(node.op, ast.Or) else lambda test: test
            result = negate_if_or(evaluate_condition(scope, first))
            for part in rest:
                result = emit_short_circuit_and(
                    scope,
                    result,
                    lambda: negate_if_or(evaluate_condition(scope, part)),  # noqa: B023
                )
            return negate_if_or(result)
        case ast.Compare():
            with set_location(scope, node):
                left = evaluate_expression(scope, node.left)
                return convert_to_bool(
                    scope.cx, _evaluate_comparison(scope, left, node.ops, node.comparators, True)
                )
    value = evaluate_expression(scope, node)
    with set_location(scope, node):
        if isinstance(value, CapturedObject):
            raise create_unsupported_error(
                f"the truth value of {describe_value(value)}", "compare it with None"
            )
        return convert_to_bool(scope.cx, value)


def _evaluate_bool_op(scope: Scope, op: ast.boolop, parts: list[ast.expr]) -> Value:
    first = evaluate_expression(scope, parts[0])
    if not parts[1:]:
        return first
    first = materialize_value(scope.cx, first)
    arms = (lambda: _evaluate_bool_op(scope, op, parts[1:]), lambda: first)
    return evaluate_conditional(
        scope, convert_to_bool(scope.cx, first), *arms[:: 1 if isinstance(op, ast.And) else -1]
    )


def get_attribute(scope: Scope, owner: Value, name: str) -> Value:
    if not isinstance(owner, CapturedObject):
        if isinstance(owner, Scalar) and not attributes.is_method(name):
            return dispatch_variants(
                scope, lambda x: attributes.get_attribute(scope.cx, x, name), owner
            )
        return attributes.get_attribute(scope.cx, owner, name)
    if (value := descriptors.read_attribute(scope, owner, name)) is ABSENT:
        raise TranslationError(f"{describe_value(owner)} has no attribute '{name}'", AttributeError)
    return value


def get_item(scope: Scope, owner: Value, key: Value) -> Value:
    cx = scope.cx
    if not all(x.type.is_integer for x in find_polymorphic_scalars([key])):
        return dispatch_variants(scope, partial(get_item, scope, owner), key)
    if isinstance(owner, CapturedObject) and descriptors.find_python_method(
        owner.object, "__getitem__"
    ):
        return descriptors.call_method(scope, owner, "__getitem__", key)
    if isinstance(owner, Array | MaskedSelection):
        return indexing.get_item(cx, as_array(cx, owner), key)
    if owner is np.mgrid or owner is np.ogrid:
        return creation.lower_grid(cx, key, is_dense=owner is np.mgrid)
    if isinstance(owner, CapturedObject) and isinstance(owner.object, tuple):
        owner = scope.captures.read_items(owner, "item")
    if (
        isinstance(owner, CapturedObject)
        and isinstance(owner.object, dict)
        and type(key) in (str, int)
    ):
        if key not in owner.object and descriptors.find_python_method(owner.object, "__missing__"):
            raise create_unsupported_error(
                f"the missing key {key!r} of {describe_value(owner)}", "add it before"
            )
        if (value := scope.captures.read_member(owner, key, False)) is ABSENT:
            raise TranslationError(repr(key), KeyError)
        return value
    if isinstance(owner, tuple) and isinstance(key, Scalar):
        if not all(map(is_number, owner)) or (
            cx.constraints.is_invariant(key.expr) and cx.constraints.speculates
        ):
            return evaluate_constant(
                operator.getitem,
                owner,
                indexing.require_constant_integer(cx, key, "a tuple's index"),
            )
        index = indexing.resolve_index(cx, key, Const(len(owner)), 0)
        return select_item(owner, index)
    if isinstance(owner, CapturedObject | Scalar) or not is_static(key):
        raise create_unsupported_error(
            f"indexing {describe_value(owner)} with {describe_value(key)}", "use an array"
        )
    result = evaluate_constant(operator.getitem, owner, key)
    return ListValue(result) if isinstance(owner, ListValue) and isinstance(key, slice) else result
