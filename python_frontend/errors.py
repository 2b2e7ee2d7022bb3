"""Exceptions for unsupported kernel code, and compile-time evaluation that raises them."""

import warnings
from collections.abc import Callable
from typing import Any

from numpy.linalg import LinAlgError


class UnsupportedError(TypeError):
    """A kernel uses a construct that cannot be compiled. The message names an alternative."""

    __module__ = "sdfg"


# Run-time exceptions, for values on which compiled code cannot reproduce Python's result.


class UnsupportedOverflowError(UnsupportedError, OverflowError):
    """A Python integer needs more than 64 bits."""


class UnsupportedValueError(UnsupportedError, ValueError):
    """A result would have another type than the compiled one, or a size exceeds its limit."""


class UnsupportedFloatingPointError(UnsupportedError, FloatingPointError):
    """Compiled code cannot determine whether NumPy would raise under `np.errstate`."""


class UnsupportedLinAlgError(UnsupportedError, LinAlgError):
    """A matrix is so ill-conditioned that LAPACK's rounding decides whether it is singular."""


class TranslationError(Exception):
    """A compile-time error that has no source location yet.

    `error_type` is the exception class that the user receives: code that fails under NumPy for all
    data raises NumPy's exception.
    """

    def __init__(self, message: str, error_type: type[Exception] = UnsupportedError) -> None:
        super().__init__(message)
        self.error_type = error_type


class NeverReturns(Exception):
    """Signals that an inlined function raises on all paths, so the code after its call is
    unreachable.
    """


def create_unsupported_error(construct: str, advice: str) -> TranslationError:
    return TranslationError(f"{construct} is not supported in a kernel; {advice}")


def is_symbolic(value: Any) -> bool:
    """Return whether `value` is or contains a symbolic value instead of a Python constant."""
    if isinstance(value, tuple):
        return any(map(is_symbolic, value))
    return type(value).__module__.startswith(__package__)


def evaluate_constant(function: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    """Call `function` at compile time, and convert its exception to a TranslationError.

    The exception keeps its type unless a symbolic argument may have caused it.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            return function(*args, **keywords)
    except Exception as error:
        if isinstance(error, TypeError | ValueError | AttributeError) and is_symbolic(
            (*args, *keywords.values())
        ):
            name = getattr(function, "__name__", "this operation")
            raise create_unsupported_error(f"{name} of run-time values", "pass constants") from None
        error_type = next(base for base in type(error).__mro__ if base.__module__ == "builtins")
        raise TranslationError(str(error), error_type) from None


def create_iterator_reuse_error() -> TranslationError:
    construct = "using the result of zip, enumerate or reversed more than once"
    return create_unsupported_error(construct, "call it again for each loop")
