"""Translation of Python statements. A boolean result means that control falls through."""

import ast
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, variables
from sdfg.ir.nodes import Branch, Exit
from sdfg.ir.types import Type
from sdfg.python_frontend.arrays.assignment import (
    check_cast,
    set_item,
    store_array,
    store_ufunc_result,
)
from sdfg.python_frontend.arrays.builder import escape_braces
from sdfg.python_frontend.arrays.materialize import materialize_value
from sdfg.python_frontend.arrays.scalars import freeze_conditions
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
from sdfg.python_frontend.arrays.variants import list_variants
from sdfg.python_frontend.dtypes import DTYPES
from sdfg.python_frontend.errors import (
    TranslationError,
    UnsupportedError,
    create_unsupported_error,
    evaluate_constant,
)
from sdfg.python_frontend.input_guards import ERROR_CATEGORIES
from sdfg.python_frontend.language import folding, liveness
from sdfg.python_frontend.language.conditionals import fold_condition
from sdfg.python_frontend.language.expressions import (
    create_closure,
    evaluate_condition,
    evaluate_expression,
    evaluate_in_order,
    get_item,
)
from sdfg.python_frontend.language.liveness import Names
from sdfg.python_frontend.language.operators import apply_operator
from sdfg.python_frontend.language.scope import RESULT_NAME, Scope, defer_errors, set_location
from sdfg.python_frontend.language.side_effects import may_store
from sdfg.python_frontend.language.unpacking import unpack_iterable

MAX_STATEMENTS = 20_000

_UNSUPPORTED_STATEMENTS: dict[type[ast.AST], tuple[str, str]] = {
    ast.Try: ("`try`", "catch the exception around the kernel's call"),
    ast.With: ("`with`", "put it around the kernel's call"),
    ast.Global: ("`global`", "return the new value, or keep it in an array"),
    ast.Nonlocal: ("`nonlocal`", "return the new value, or keep it in an array"),
    ast.Import: ("`import`", "import at the top of the module"),
    ast.ImportFrom: ("`import`", "import at the top of the module"),
    ast.Match: ("`match`", "use if and elif"),
    ast.Delete: ("deleting an item", "use a mask or a slice"),
}


def translate_block(scope: Scope, statements: Sequence[ast.stmt], live_out: Names) -> bool:
    """Translate `statements`, after which the names `live_out` are live, and return whether they
    fall through.
    """
    live_sets = [live_out | scope.always_live]
    for statement in statements[:0:-1]:
        live_sets.append(
            liveness.compute_live_in([statement], live_sets[-1], scope.live_at_jumps)
            | scope.always_live
        )
    for statement in statements:
        scope.cx.statement_count += 1
        if scope.cx.statement_count > MAX_STATEMENTS:
            construct = (
                f"a body of more than {MAX_STATEMENTS} statements, with its calls and unrolling,"
            )
            raise create_unsupported_error(construct, "split it into several kernels")
        falls_through, raise_count = False, len(scope.cx.raise_sites)
        target = statement.targets[0] if isinstance(statement, ast.Assign) else None
        scope.cx.target_name = getattr(target, "id", "")
        with defer_errors(scope), set_location(scope, statement):
            falls_through = _translate_statement(scope, statement, live_sets.pop())
        if not falls_through or (
            len(scope.cx.raise_sites) > raise_count and scope.cx.constraints.is_unreachable()
        ):
            return False
    return True


def _translate_statement(scope: Scope, node: ast.stmt, live_out: Names) -> bool:
    cx = scope.cx
    match node:
        case ast.If():
            return _translate_if(scope, node, live_out)
        case ast.For() | ast.While():
            return scope.evaluator.translate_loop(scope, node, live_out)
        case ast.Return() | ast.Break() | ast.Continue():
            target, values = scope.jump_targets[type(node)], scope.variables
            if isinstance(node, ast.Return):
                values = {
                    RESULT_NAME: node.value
                    and materialize_value(cx, evaluate_expression(scope, node.value))
                }
            target.merge_point.add_edge(values)
            cx.emit(Exit(target.label, cx.loc))
            return False
        case ast.Raise(exc=ast.expr() as exception):
            arguments = exception.args if isinstance(exception, ast.Call) else []
            error_type = evaluate_expression(
                scope, exception.func if isinstance(exception, ast.Call) else exception
            )
            _translate_raise(scope, error_type, arguments)
            return False
        case ast.Assert():
            error_type, test = AssertionError, evaluate_condition(scope, node.test)
            if __debug__ and not cx.constraints.prove_or_guard(test):
                with cx.capture_nodes() as failure_nodes:
                    _translate_raise(scope, error_type, list(filter(None, [node.msg])))
                cx.emit(Branch(build.negate(test), tuple(failure_nodes), (), cx.loc))
                cx.constraints.add_assumption(test)
        case ast.With(items=[ast.withitem(context_expr=ast.Call() as manager)]) if (
            evaluate_expression(scope, manager.func) is np.errstate
        ):
            return _translate_errstate(scope, manager, node.body, live_out)
        case ast.FunctionDef():
            scope.variables[node.name] = create_closure(scope, node)
        case ast.Delete() if all(isinstance(target, ast.Name) for target in node.targets):
            for name in liveness.collect_assigned_names(node.targets):
                scope.variables.pop(name, None)
        case ast.Pass() | ast.AnnAssign(value=None):
            pass
        case ast.Expr() | ast.Assign() | ast.AnnAssign() | ast.AugAssign():
            _translate_simple_statement(scope, node)
        case _:
            raise create_unsupported_error(
                *_UNSUPPORTED_STATEMENTS.get(
                    type(node), (f"a {type(node).__name__} statement", "move it out of the kernel")
                )
            )
    return True


def _translate_errstate(
    scope: Scope, call: ast.Call, body: list[ast.stmt], live_out: Names
) -> bool:
    cx, outer_categories = scope.cx, scope.cx.raised_errors
    modes = {keyword.arg: evaluate_expression(scope, keyword.value) for keyword in call.keywords}
    if call.args or not modes.keys() <= {"all", *ERROR_CATEGORIES}:
        raise create_unsupported_error(
            "np.errstate with positional or unknown arguments",
            f"pass only all, {', '.join(ERROR_CATEGORIES)}",
        )
    for mode in modes.values():
        if mode not in (None, "ignore", "warn", "raise"):
            raise create_unsupported_error(
                f"np.errstate with {mode!r}", 'use "ignore", "warn" or "raise"'
            )
    outer_modes = {x: "raise" if x in outer_categories else "ignore" for x in ERROR_CATEGORIES}
    cx.raised_errors = frozenset(
        x
        for x in ERROR_CATEGORIES
        if (modes.get(x) or modes.get("all") or outer_modes[x]) == "raise"
    )
    try:
        return translate_block(scope, body, live_out)
    finally:
        cx.raised_errors = outer_categories


def _translate_simple_statement(
    scope: Scope, node: ast.Expr | ast.Assign | ast.AnnAssign | ast.AugAssign
) -> None:
    if isinstance(node, ast.AugAssign):
        return _translate_augmented_assignment(scope, node)
    assert node.value
    value = evaluate_expression(scope, node.value)
    if isinstance(node, ast.Expr):
        return None
    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
    if len(targets) > 1 or may_store(scope, targets[0]):
        value = materialize_value(scope.cx, value)
    for target in targets:
        assign_target(scope, target, value)
    return None


def assign_target(scope: Scope, target: ast.expr, value: Value) -> None:
    cx = scope.cx
    match target:
        case ast.Name(id=name):
            merge_var = isinstance(value, Scalar) and scope.get_merge_var(name, value.type)
            # An in-place update is recognized as a reduction.
            if merge_var and merge_var in variables(value.expr):
                variants = freeze_conditions(cx, value)
                cx.emit_assignment(merge_var, value.expr)
                scope.variables[name] = replace(value, expr=merge_var, variants=variants)
            else:
                scope.variables[name] = materialize_value(cx, value, name)
        case ast.Tuple() | ast.List():
            if any(isinstance(part, ast.Starred) for part in target.elts):
                raise create_unsupported_error(
                    "`*` on the left of an assignment", "index or slice instead"
                )
            parts = unpack_iterable(scope, value, len(target.elts))
            pairs = zip(parts, target.elts, strict=True)
            parts = [
                materialize_value(cx, part, getattr(element_target, "id", "tmp"))
                for part, element_target in pairs
            ]
            for element_target, part in zip(target.elts, parts, strict=True):
                assign_target(scope, element_target, part)
        case ast.Subscript():
            owner, key = evaluate_in_order(scope, (target.value, target.slice))
            set_item(cx, _require_array(scope, owner), key, value)
        case ast.Attribute(attr="real" | "imag"):
            store_array(cx, _require_array(scope, evaluate_expression(scope, target)), value)
        case _:
            raise create_unsupported_error(
                "assigning to an attribute", "use reshape, or store with `[...] =`"
            )


def _require_array(scope: Scope, owner: Value) -> Array:
    if isinstance(owner, Array | MaskedSelection):
        array: Array = materialize_value(scope.cx, owner)
        return array
    if isinstance(owner, ListValue | CapturedObject):
        raise create_unsupported_error(f"changing {describe_value(owner)}", "use an array")
    raise TranslationError(f"{describe_value(owner)} does not support item assignment", TypeError)


def _translate_augmented_assignment(scope: Scope, node: ast.AugAssign) -> None:
    cx, target = scope.cx, node.target
    if isinstance(target, ast.Subscript):
        owner, key = evaluate_in_order(scope, (target.value, target.slice))
        owner = _require_array(scope, owner)
        old_value = get_item(scope, owner, key)
    else:
        old_value = evaluate_expression(scope, target)
    is_view = isinstance(old_value, Array) and old_value.buffer
    if isinstance(target, ast.Attribute) and not is_view:
        raise create_unsupported_error("assigning to an attribute", "keep the value in an array")
    if isinstance(old_value, ListValue):
        raise create_unsupported_error("changing a list", "use an array")
    old_value, operand = evaluate_in_order(scope, [node.value], [old_value])
    new_value = apply_operator(scope, node.op, old_value, operand)
    if is_view:
        store_ufunc_result(cx, old_value, new_value)
    elif isinstance(target, ast.Subscript):
        if not isinstance(old_value, Scalar):
            check_cast(new_value, owner.type)
        set_item(cx, owner, key, new_value)
    else:
        assign_target(scope, target, new_value)


def _translate_min_max_update(scope: Scope, node: ast.If) -> bool:
    """Translate `if x > best: best = x` as `best = max(best, x)` if the two differ in type.

    Return whether `node` matched that pattern.
    """
    match node:
        case ast.If(
            test=ast.Compare(left=left, ops=[ast.Gt() | ast.Lt() as op], comparators=[right]),
            body=[ast.Assign(targets=[ast.Name(id=name) as target], value=value)],
            orelse=[],
        ) if not may_store(scope, value):
            sides = [ast.unparse(left), ast.unparse(right)]
            best = scope.variables.get(name)
            if sorted(sides) != sorted([name, ast.unparse(value)]) or not is_number(best):
                return False
            with scope.cx.capture_nodes(), scope.cx.constraints.assume_locally(build.TRUE):
                sample = evaluate_expression(scope, value)
            variants = (x for number in (best, sample) for x in list_variants(as_scalar(number)))
            if not is_number(sample) or len({x.type_key for x in variants}) == 1:
                return False
            is_max = isinstance(op, ast.Gt) == (sides[1] == name)
            items = best, materialize_value(scope.cx, evaluate_expression(scope, value))
            assign_target(scope, target, folding.select_extremum(scope, is_max, items))
            return True
    return False


def _translate_if(scope: Scope, node: ast.If, live_out: Names) -> bool:
    cx = scope.cx
    if _translate_min_max_update(scope, node):
        return True
    test = fold_condition(scope, evaluate_condition(scope, node.test))
    if isinstance(node.body[-1], ast.Raise) and cx.constraints.prove_or_guard(build.negate(test)):
        test = build.FALSE
    if isinstance(test, Const):
        return translate_block(scope, node.body if test.value else node.orelse, live_out)
    assigned_names, entry_variables = liveness.collect_assigned_names([node]), scope.variables
    merge_point = scope.create_merge_point(assigned_names & live_out)
    arms = []
    fallthrough_conditions = []
    for statements, arm_condition in ((node.body, test), (node.orelse, build.negate(test))):
        scope.variables = dict(entry_variables)
        with cx.capture_nodes() as nodes, cx.constraints.assume_locally(arm_condition):
            if translate_block(scope, statements, live_out):
                merge_point.add_edge(scope.variables)
                fallthrough_conditions.append(arm_condition)
        arms.append(tuple(nodes))
    cx.emit(Branch(test, arms[0], arms[1], cx.loc))
    scope.variables = {
        x: value for x, value in entry_variables.items() if x not in assigned_names
    } | merge_point.merge_edges()
    if len(fallthrough_conditions) == 1:
        cx.constraints.add_assumption(fallthrough_conditions[0])
    return bool(fallthrough_conditions)


def _translate_raise(scope: Scope, error_type: Value, arguments: list[ast.expr]) -> None:
    error_class = error_type.object if isinstance(error_type, CapturedObject) else error_type
    if (
        not (isinstance(error_class, type) and issubclass(error_class, BaseException))
        or arguments[1:]
    ):
        raise create_unsupported_error(
            "`raise` of an instance or with several arguments",
            "raise an exception class with at most a message",
        )
    text, details = "", list[Expr]()
    parts = (
        arguments[0].values if arguments and isinstance(arguments[0], ast.JoinedStr) else arguments
    )
    for part in parts:
        spec = ""
        if isinstance(part, ast.FormattedValue):
            spec_parts = (
                part.format_spec.values if isinstance(part.format_spec, ast.JoinedStr) else []
            )
            spec = "".join(str(x.value) for x in spec_parts if isinstance(x, ast.Constant))
            part = part.value
        text += _build_format_string(evaluate_expression(scope, part), spec, details)
    if error_type is UnsupportedError and scope.file is None:
        raise TranslationError(text)
    scope.cx.emit_raise(error_type, text, *details)


def _build_format_string(value: Value, spec: str, details: list[Expr]) -> str:
    if isinstance(value, tuple):
        parts = [_build_format_string(part, "", details) for part in value]
        return f"({parts[0]},)" if len(parts) == 1 else f"({', '.join(parts)})"
    if isinstance(value, CapturedObject | Array | MaskedSelection):
        return describe_value(value)
    if is_static(value):
        return escape_braces(evaluate_constant(format, value, spec))
    scalar = as_scalar(value)
    details.append(scalar.expr if scalar.type in DTYPES else build.cast(scalar.expr, Type.F64))
    return f"{{{len(details) - 1}:{spec}}}"
