"""The registry that maps NumPy's and Python's functions and methods to their implementations."""

import inspect
from collections.abc import Callable
from typing import Any

from sdfg.python_frontend.arrays.builder import KernelContext
from sdfg.python_frontend.arrays.values import Value
from sdfg.python_frontend.errors import create_unsupported_error, evaluate_constant, is_symbolic

# An implementation takes the context, followed by the arguments of the original function.
FUNCTIONS: dict[Any, Callable[..., Any]] = {}
METHODS: dict[str, Callable[..., Any]] = {}


def register_function[F: Callable[..., Any]](*functions: Any, method: str = "") -> Callable[[F], F]:
    def add_implementation(implementation: F) -> F:
        FUNCTIONS.update(dict.fromkeys(functions, implementation))
        METHODS.update(dict.fromkeys(method.split(), implementation))
        return implementation

    return add_implementation


def register_foldable[F: Callable[..., Value]](*functions: Any) -> Callable[[F], F]:
    """Return a decorator that registers an implementation of `functions`. Calls with only constant
    arguments are folded.
    """

    def add_implementation(implementation: F) -> F:
        for function in functions:

            def fold_or_lower(cx: KernelContext, *args: Value, function: Any = function) -> Value:
                if not is_symbolic(args):
                    return evaluate_constant(function, *args)
                try:
                    inspect.signature(implementation).bind(cx, *args)
                except TypeError as error:
                    raise create_unsupported_error(
                        f"this call of {function.__name__} ({error})", "use NumPy's function"
                    ) from None
                return implementation(cx, *args)

            register_function(function)(fold_or_lower)
        return implementation

    return add_implementation
