"""Liveness analysis of Python variables on the syntax tree."""

import ast
from collections.abc import Iterable, Iterator, Sequence

type Names = frozenset[str]


_SCOPE_NODES = (ast.FunctionDef, ast.Lambda, ast.ListComp, ast.GeneratorExp)


def _walk_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    worklist = list(nodes)
    while worklist:
        yield (node := worklist.pop())
        if not isinstance(node, _SCOPE_NODES):
            worklist += ast.iter_child_nodes(node)


def collect_assigned_names(nodes: Iterable[ast.AST]) -> Names:
    names = set()
    for node in _walk_scope(nodes):
        match node:
            case ast.Name(ctx=ast.Store() | ast.Del(), id=name) | ast.FunctionDef(name=name):
                names.add(name)
    return frozenset(names)


def collect_read_names(node: ast.AST) -> Names:
    names = (child for child in ast.walk(node) if isinstance(child, ast.Name))
    return frozenset(name_node.id for name_node in names if isinstance(name_node.ctx, ast.Load))


def collect_captured_names(nodes: Iterable[ast.AST]) -> Names:
    """Return the names that the functions defined in `nodes` read, which are live wherever those
    may be called.
    """
    inner_functions = (x for x in _walk_scope(nodes) if isinstance(x, ast.FunctionDef | ast.Lambda))
    return frozenset[str]().union(*map(collect_read_names, inner_functions))


def compute_live_in(
    statements: Sequence[ast.stmt], live_names: Names, live_at_jumps: Names
) -> Names:
    """Return the names that are live before `statements`.

    `live_names` are live after them, and `live_at_jumps` after a `break` or `continue`.
    """
    for statement in reversed(statements):
        match statement:
            case ast.If():
                arms = (
                    compute_live_in(arm, live_names, live_at_jumps)
                    for arm in (statement.body, statement.orelse)
                )
                live_names = collect_read_names(statement.test).union(*arms)
            case ast.For() | ast.While():
                iterable_names = (
                    collect_read_names(statement.iter)
                    if isinstance(statement, ast.For)
                    else frozenset()
                )
                live_names = iterable_names | compute_live_at_header(
                    statement, live_names, live_at_jumps
                )
            case ast.With():
                live_names = compute_live_in(statement.body, live_names, live_at_jumps)
            case ast.Break() | ast.Continue():
                live_names = live_at_jumps
            case ast.AugAssign():
                live_names = (
                    live_names
                    | collect_read_names(statement)
                    | collect_assigned_names([statement.target])
                )
            case ast.Assign() | ast.AnnAssign(value=ast.expr()):
                is_unconditional = not any(
                    isinstance(x, ast.NamedExpr) for x in ast.walk(statement)
                )
                live_names = (
                    live_names - collect_assigned_names([statement])
                    if is_unconditional
                    else live_names
                ) | collect_read_names(statement)
            case _:
                live_names = live_names | collect_read_names(statement)
    return live_names


def compute_live_at_header(
    loop: ast.For | ast.While, live_names: Names, live_at_jumps: Names
) -> Names:
    live_in_body = compute_live_in(loop.body, frozenset(), live_names)
    live_in_body = (
        live_in_body - collect_assigned_names([loop.target])
        if isinstance(loop, ast.For)
        else live_in_body | collect_read_names(loop.test)
    )
    return live_in_body | compute_live_in(loop.orelse, live_names, live_at_jumps)
