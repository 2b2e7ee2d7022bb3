"""The entry point for translating a kernel into IR, and the reporting of translation errors."""

import gc
import linecache
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from sdfg.ir.nodes import Location
from sdfg.linkstage.support.environment import read_env_arguments
from sdfg.linkstage.support.options import UsageError, parse_options
from sdfg.python_frontend.arrays.builder import KernelContext
from sdfg.python_frontend.arrays.materialize import materialize_value
from sdfg.python_frontend.arrays.values import Value
from sdfg.python_frontend.errors import NeverReturns, TranslationError, UnsupportedError
from sdfg.python_frontend.input_guards import ABSENT, FUNCTION
from sdfg.python_frontend.language import calls, comprehensions, loops
from sdfg.python_frontend.language.captures import CaptureTracker
from sdfg.python_frontend.language.scope import Evaluator, Scope

_RECURSION_LIMIT = 20_000
_EVALUATOR = Evaluator(
    calls.evaluate_call,
    calls.call_function,
    comprehensions.evaluate_comprehension,
    loops.translate_loop,
)


def translate_kernel(
    cx: KernelContext,
    captures: CaptureTracker,
    args: Sequence[Value],
    keywords: Mapping[str, Value],
) -> Value:
    """Emit the call of the root function of `captures` on `args` and `keywords`, and return its
    result.
    """
    scope = Scope(cx, _EVALUATOR, captures, None, frozenset(), lambda _: ABSENT)
    with suppress(NeverReturns):
        return materialize_value(
            cx, calls.call_function(scope, captures.get_root(FUNCTION), args, keywords), "result"
        )
    return None


@contextmanager
def report_errors(cx: KernelContext, error_type: type[Exception] | None = None) -> Iterator[None]:
    """Convert errors raised in the block to exceptions that name the source line at `cx.loc`.

    `error_type`, if given, overrides the type of the exception.
    """
    recursion_limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(recursion_limit, _RECURSION_LIMIT))
    try:
        yield
    except TranslationError as translation_error:
        raise _create_located_error(
            cx.loc, error_type or translation_error.error_type, str(translation_error)
        ) from None
    except RecursionError:
        raise _create_located_error(
            cx.loc,
            error_type or UnsupportedError,
            f"translation exceeds {_RECURSION_LIMIT} nested calls; split the expression",
        ) from None
    except Exception as error:
        if isinstance(error, UnsupportedError | UsageError | OSError) or _is_strict():
            raise
        cause = f"{type(error).__name__}: {error}"
        message = f"this cannot be translated (internal error: {cause}); move it out of the kernel"
        raise _create_located_error(cx.loc, error_type or UnsupportedError, message) from error
    finally:
        sys.setrecursionlimit(recursion_limit)


def _is_strict() -> bool:
    return parse_options(read_env_arguments("SDFGFLAGS")).strict


def _create_located_error(loc: Location, error_type: type[Exception], message: str) -> Exception:
    line = linecache.getline(loc.file, loc.line).strip()
    return error_type(f"{loc}: {message}\n    {line}" if line else f"{loc}: {message}")


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Disable the cyclic garbage collector in the block.

    The passes create many objects and few cycles, and the user's heap may be large.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
