"""Translation of list comprehensions, and of `sum` over a generator."""

import ast
from collections.abc import Iterator
from functools import partial

from sdfg.ir import build
from sdfg.ir.expressions import Const
from sdfg.python_frontend.arrays.materialize import materialize_value
from sdfg.python_frontend.arrays.values import Value
from sdfg.python_frontend.errors import NeverReturns, create_unsupported_error
from sdfg.python_frontend.language import folding, liveness, statements
from sdfg.python_frontend.language.expressions import evaluate_condition, evaluate_expression
from sdfg.python_frontend.language.liveness import Names
from sdfg.python_frontend.language.scope import Scope, read_variable
from sdfg.python_frontend.language.unpacking import unpack_iterable


def _create_inner_scope(scope: Scope, local_names: Names) -> Scope:
    return scope.create_nested(scope.file, local_names, partial(read_variable, scope), scope.depth)


def evaluate_comprehension(scope: Scope, node: ast.ListComp) -> Iterator[Value]:
    inner_scope = _create_inner_scope(
        scope, liveness.collect_assigned_names(clause.target for clause in node.generators)
    )

    def generate_values(iterable_scope: Scope, clauses: list[ast.comprehension]) -> Iterator[Value]:
        if not clauses:
            yield materialize_value(scope.cx, evaluate_expression(inner_scope, node.elt))
            return
        for value in unpack_iterable(
            iterable_scope, evaluate_expression(iterable_scope, clauses[0].iter)
        ):
            statements.assign_target(inner_scope, clauses[0].target, value)
            tests = build.all_of(evaluate_condition(inner_scope, test) for test in clauses[0].ifs)
            if not isinstance(tests, Const):
                raise create_unsupported_error(
                    "a list comprehension with a run-time condition", "index an array with a mask"
                )
            if tests.value:
                yield from generate_values(inner_scope, clauses[1:])

    return generate_values(scope, node.generators)


def evaluate_generator_sum(
    scope: Scope, node: ast.GeneratorExp | ast.ListComp, start: Value = 0
) -> Value:
    """Translate `sum(node, start)`, where `node` is a generator or a comprehension, as an
    accumulating loop.
    """
    total, term, error = map(scope.cx.create_name, ("sum", "term", "error"))
    loads = [ast.Name(name, ast.Load()) for name in (error, total, term)]
    assignments = {
        term: node.elt,
        error: ast.Call(ast.Constant(folding.add_rounding_error), [*loads], []),  # type: ignore[arg-type]
        total: ast.BinOp(loads[1], ast.Add(), loads[2]),
    }
    body: list[ast.stmt] = [
        ast.Assign([ast.Name(x, ast.Store())], y) for x, y in assignments.items()
    ]
    for clause in reversed(node.generators):
        for test in reversed(clause.ifs):
            body = [ast.If(test, body, [])]
        body = [ast.For(clause.target, clause.iter, body, [])]
    inner_scope = _create_inner_scope(scope, liveness.collect_assigned_names(body))
    inner_scope.variables = {total: materialize_value(scope.cx, start), error: 0.0}
    loop = ast.fix_missing_locations(ast.copy_location(body[0], node))
    if not statements.translate_block(inner_scope, [loop], frozenset({total, error})):
        raise NeverReturns
    return folding.compensate_sum(scope, inner_scope.variables[total], inner_scope.variables[error])
