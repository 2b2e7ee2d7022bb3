"""A conservative syntactic test of whether an expression modifies an array."""

import ast
from types import ModuleType

import numpy as np

from sdfg.python_frontend.arrays.values import CapturedObject
from sdfg.python_frontend.language.scope import Scope
from sdfg.python_frontend.library import dispatch


def may_store(scope: Scope, node: ast.expr) -> bool:
    """Return whether a call in the expression `node` may modify an array."""
    return any(_may_call_store(scope, x) for x in ast.walk(node) if isinstance(x, ast.Call))


def _may_call_store(scope: Scope, node: ast.Call) -> bool:
    if any(keyword.arg == "out" for keyword in node.keywords):
        return True
    match node.func:
        case ast.Name(id=name) if name not in scope.locals:
            function = scope.lookup_nonlocal(name)
        case ast.Attribute(value=ast.Name(id=name), attr=member) if name not in scope.locals:
            module = scope.lookup_nonlocal(name)
            function = getattr(module, member, None) if isinstance(module, ModuleType) else None
        case _:
            return True
    if isinstance(function, np.ufunc):
        return len(node.args) > function.nin
    return (
        function is None
        or isinstance(function, CapturedObject)
        or dispatch.may_store(function, len(node.args))
    )
