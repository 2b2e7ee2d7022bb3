"""Translation of calls. User functions are inlined and specialized for their arguments."""

import ast
import builtins
import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import FunctionType, MethodType

import numpy as np

from sdfg.ir import build
from sdfg.ir.nodes import Block
from sdfg.ir.walk import collect_exit_labels
from sdfg.python_frontend.annotations import Annotation, Size
from sdfg.python_frontend.arrays.materialize import materialize_value
from sdfg.python_frontend.arrays.values import (
    Array,
    BoundMethod,
    CapturedObject,
    Closure,
    Value,
    describe_value,
    is_static,
    wrap_size,
)
from sdfg.python_frontend.errors import NeverReturns, TranslationError, create_unsupported_error
from sdfg.python_frontend.input_guards import ABSENT, is_kernel
from sdfg.python_frontend.language import descriptors, folding, liveness, statements
from sdfg.python_frontend.language.captures import CaptureTracker
from sdfg.python_frontend.language.comprehensions import evaluate_generator_sum
from sdfg.python_frontend.language.dispatching import (
    dispatch_ufunc,
    dispatch_variants,
    find_polymorphic_scalars,
)
from sdfg.python_frontend.language.expressions import (
    evaluate_expression,
    evaluate_in_order,
    get_attribute,
)
from sdfg.python_frontend.language.scope import RESULT_NAME, JumpTarget, Scope
from sdfg.python_frontend.language.source import Definition, find_definition
from sdfg.python_frontend.library import decompositions, dispatch
from sdfg.python_frontend.library.python_operators import evaluate_size

MAX_CALL_DEPTH = 40


def evaluate_call(scope: Scope, node: ast.Call) -> Value:
    function = evaluate_expression(scope, node.func)
    if (
        function is sum
        and node.args
        and not node.keywords
        and isinstance(node.args[0], ast.GeneratorExp | ast.ListComp)
    ):
        return evaluate_generator_sum(scope, node.args[0], *evaluate_in_order(scope, node.args[1:]))
    keys = [keyword.arg for keyword in node.keywords if keyword.arg]
    if len(keys) < len(node.keywords):
        raise create_unsupported_error("`**` in a call", "name each argument")
    owner = [function.owner] if isinstance(function, BoundMethod) else []
    values = evaluate_in_order(
        scope, [*node.args, *(keyword.value for keyword in node.keywords)], owner
    )
    positional_count = len(values) - len(keys)
    keywords = dict(zip(keys, values[positional_count:], strict=True))
    return call_function(
        scope, function.function if owner else function, values[:positional_count], keywords
    )


def call_function(
    scope: Scope, function: Value, args: Sequence[Value], keywords: Mapping[str, Value]
) -> Value:
    captures = scope.captures
    if isinstance(function, Closure):
        callee_scope = _create_callee_scope(
            scope, function.file, function.definition, function.lookup_nonlocal
        )
        return _inline_body(
            callee_scope, function.definition, args, keywords, lambda: function.defaults, dict
        )
    if not isinstance(function, CapturedObject):
        return _call_library(scope, function, args, keywords)
    if isinstance(function.object, MethodType):
        owner = captures.read_attribute(function, "__self__")
        return call_function(
            scope, captures.read_attribute(function, "__func__"), [owner, *args], keywords
        )
    if not isinstance(function.object, FunctionType):
        raise create_unsupported_error(
            f"calling {describe_value(function)}", "call a plain function or a lambda"
        )
    code = captures.read_attribute(function, "__code__")
    if is_kernel(function.object):
        return call_function(
            scope, captures.read_attribute(function, "__wrapped__"), args, keywords
        )
    definition = find_definition(function.object)

    def lookup_nonlocal(name: str) -> Value:
        value = _read_nonlocal(captures, function, name)
        return evaluate_size(scope.cx, value, resolve_symbol) if isinstance(value, Size) else value

    def resolve_symbol(name: str) -> Value:
        """Return the value of the size symbol `name`, from an array parameter whose annotation has
        it as an extent.
        """
        if name in captures.symbols:
            return captures.symbols[name]
        annotations = captures.read_attribute(function, "__annotations__")
        expected_size = Size(((1, (name,)),))
        for key, array in callee_scope.arguments.items():
            annotation = captures.read_member(annotations, key, False)
            if isinstance(annotation, Annotation) and isinstance(array, Array):
                for size, extent in zip(annotation.shape, array.shape, strict=False):
                    if size == expected_size:
                        return wrap_size(extent)
        raise create_unsupported_error(
            f"the symbol {name}, which is not an extent of any array parameter,", "use `shape`"
        )

    def read_defaults() -> Sequence[Value]:
        default_values = captures.read_attribute(function, "__defaults__")
        return () if default_values is None else captures.read_items(default_values, "default")

    def read_keyword_defaults() -> Mapping[str, Value]:
        default_values = captures.read_attribute(function, "__kwdefaults__")
        return (
            {}
            if default_values is None
            else {
                key: captures.read_member(default_values, key, False)
                for key in default_values.object
            }
        )

    callee_scope = _create_callee_scope(scope, code.co_filename, definition, lookup_nonlocal)
    return _inline_body(
        callee_scope, definition, args, keywords, read_defaults, read_keyword_defaults
    )


def _call_library(
    scope: Scope, function: Value, args: Sequence[Value], keywords: Mapping[str, Value]
) -> Value:
    if function is folding.add_rounding_error:
        return function(scope, *args)
    if function is getattr and len(args) == 2 and isinstance(args[1], str):
        return get_attribute(scope, *args)
    if function is len and len(args) == 1 and isinstance(args[0], CapturedObject):  # noqa: SIM102
        if descriptors.find_python_method(args[0].object, "__len__"):
            return descriptors.call_method(scope, args[0], "__len__")
    if args and not keywords and not is_static(tuple(args)):
        if function is abs and len(args) == 1:
            apply = partial(dispatch.call_library_function, scope.cx, abs, keywords={})
            return dispatch_ufunc(scope, np.absolute, lambda x: apply([x]), *args, is_operator=True)
        if function is sum and isinstance(args[0], tuple) and len(args) <= 2:
            return folding.sum_items(scope, *args)
        items = args[0] if len(args) == 1 else tuple(args)
        if (function is max or function is min) and isinstance(items, tuple):
            return folding.select_extremum(scope, function is max, items)

    def apply_function(*values: Value) -> Value:
        keyword_values = dict(zip(keywords, values[len(args) :], strict=True))
        if decomposition := decompositions.FUNCTIONS.get(function) if callable(function) else None:
            return _call_decomposition(scope, decomposition, values[: len(args)], keyword_values)
        return dispatch.call_library_function(
            scope.cx, function, values[: len(args)], keyword_values
        )

    values = (*args, *keywords.values())
    if isinstance(function, np.ufunc) and len(values) == function.nin:
        return dispatch_ufunc(scope, function, apply_function, *values, is_operator=False)
    if dispatch.is_variant_independent(function, find_polymorphic_scalars(values)):
        return apply_function(*values)
    return dispatch_variants(scope, apply_function, *values)


def _read_nonlocal(captures: CaptureTracker, function: CapturedObject, name: str) -> Value:
    cells = function.object.__code__.co_freevars
    if name in cells:
        cell = captures.read_member(
            captures.read_attribute(function, "__closure__"), cells.index(name), False
        )
        return captures.read_member(cell, "cell_contents", True, name)
    namespaces = (
        captures.read_attribute(function, attribute_name)
        for attribute_name in ("__globals__", "__builtins__")
    )
    candidates = (captures.read_member(namespace, name, False) for namespace in namespaces)
    return next((value for value in candidates if value is not ABSENT), ABSENT)


def _call_decomposition(
    scope: Scope, function: FunctionType, args: Sequence[Value], keywords: Mapping[str, Value]
) -> Value:
    dispatch.check_arguments(function, function.__name__, *args, **keywords)
    definition, namespace = (find_definition(function), vars(builtins) | function.__globals__)
    callee_scope = _create_callee_scope(
        scope, None, definition, lambda name: namespace.get(name, ABSENT)
    )
    return _inline_body(
        callee_scope,
        definition,
        args,
        keywords,
        lambda: function.__defaults__ or (),
        lambda: function.__kwdefaults__ or {},
    )


def _create_callee_scope(
    caller: Scope, file: str | None, definition: Definition, lookup_nonlocal: Callable[[str], Value]
) -> Scope:
    if caller.depth >= MAX_CALL_DEPTH:
        raise create_unsupported_error(
            f"recursion, or calls more than {MAX_CALL_DEPTH} deep,", "write a loop"
        )
    params = {node.arg for node in ast.walk(definition.args) if isinstance(node, ast.arg)}
    local_names = liveness.collect_assigned_names(_get_body(definition)) | params
    return caller.create_nested(file, local_names, lookup_nonlocal, caller.depth + 1)


def _get_body(definition: Definition) -> list[ast.stmt]:
    if isinstance(definition, ast.FunctionDef):
        return definition.body
    return [ast.copy_location(ast.Return(definition.body), definition.body)]


def _inline_body(
    scope: Scope,
    definition: Definition,
    args: Sequence[Value],
    keywords: Mapping[str, Value],
    read_defaults: Callable[[], Sequence[Value]],
    read_keyword_defaults: Callable[[], Mapping[str, Value]],
) -> Value:
    """Bind `args` and `keywords` in `scope`, translate the body of `definition`, and return its
    result.

    Defaults are read only if needed, since each one adds a guard to every call.
    """
    cx, body = scope.cx, _get_body(definition)
    try:
        bound_arguments = _build_signature(definition, (), {}).bind(*args, **keywords)
    except TypeError:
        try:
            bound_arguments = _build_signature(
                definition, read_defaults(), read_keyword_defaults()
            ).bind(*args, **keywords)
        except TypeError as error:
            name = getattr(definition, "name", "<lambda>")
            raise TranslationError(f"{name}(): {error}", TypeError) from None
    bound_arguments.apply_defaults()
    scope.variables.update(
        (name, materialize_value(cx, x, name)) for name, x in bound_arguments.arguments.items()
    )
    scope.arguments = dict(scope.variables)
    scope.always_live = liveness.collect_captured_names(body)
    *leading_statements, last = body
    if isinstance(last, ast.Return) and not any(map(_contains_return, leading_statements)):
        # The result stays lazy, so that it can fuse with the caller's operations.
        if not statements.translate_block(
            scope, leading_statements, liveness.collect_read_names(last)
        ):
            raise NeverReturns
        return last.value and evaluate_expression(scope, last.value)
    target = JumpTarget(
        cx.create_name("return"), scope.create_merge_point(frozenset({RESULT_NAME}))
    )
    scope.jump_targets[ast.Return] = target
    with cx.capture_nodes() as nodes, cx.constraints.assume_locally(build.TRUE):
        if statements.translate_block(scope, body, frozenset()):
            target.merge_point.add_edge({RESULT_NAME: None})
    cx.emit(
        *(
            [Block(target.label, tuple(nodes), cx.loc)]
            if target.label in collect_exit_labels(nodes)
            else nodes
        )
    )
    if not target.merge_point.edges:
        raise NeverReturns
    return target.merge_point.merge_edges()[RESULT_NAME]


def _contains_return(statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.Return) for node in ast.walk(statement))


def _build_signature(
    definition: Definition, defaults: Sequence[Value], keyword_defaults: Mapping[str, Value]
) -> inspect.Signature:
    args, parameter_class = definition.args, inspect.Parameter
    if args.kwarg:
        raise create_unsupported_error(f"`**{args.kwarg.arg}`", "name each parameter")
    positional = [*args.posonlyargs, *args.args]
    positional_defaults = {
        x.arg: value for x, value in zip(positional[::-1], defaults[::-1], strict=False)
    }
    groups = {
        parameter_class.POSITIONAL_ONLY: args.posonlyargs,
        parameter_class.POSITIONAL_OR_KEYWORD: args.args,
        parameter_class.VAR_POSITIONAL: [args.vararg] if args.vararg else [],
        parameter_class.KEYWORD_ONLY: args.kwonlyargs,
    }
    return inspect.Signature(
        [
            parameter_class(
                arg.arg,
                parameter_kind,
                default={**positional_defaults, **keyword_defaults}.get(
                    arg.arg, parameter_class.empty
                ),
            )
            for parameter_kind, group in groups.items()
            for arg in group
        ]
    )
