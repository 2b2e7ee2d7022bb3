"""The mutable state of one compilation: a command, a kernel's specialization or an API call.

The state is found through a context variable, so passes need not pass it around, and threads do
not share it. All of it is released when the compilation ends.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property, wraps

lazy import islpy as isl

from sdfg.ir.analysis_cache import cache_analysis, clear_analysis_caches
lazy from sdfg.ir.expressions import Expr

_SERIAL_SUFFIX = re.compile(r"#_(\d{9})")


class Compilation:
    """The counter for fresh names, and the isl context with its table of parameters."""

    def __init__(self) -> None:
        self.parameter_names: dict[Expr, str] = {}
        self.parameter_exprs: dict[str, Expr] = {}  # The inverse of `parameter_names`.
        self._next_serial = 0

    @cached_property
    def isl_context(self) -> isl.Context:
        """The owner of this compilation's isl objects, and of its limit on isl operations."""
        return isl.Context()

    @cached_property
    def universe(self) -> isl.Set:
        return isl.Set("{ : }", self.isl_context)

    @cached_property
    def local_space(self) -> isl.LocalSpace:
        return isl.LocalSpace.from_space(self.universe.get_space())

    def limit_isl_operations(self, operation_count: int) -> None:
        """Make isl raise an error after `operation_count` more operations; 0 means no limit."""
        self.isl_context.reset_operations()
        self.isl_context.set_max_operations(operation_count)

    def is_isl_limit_exceeded(self) -> bool:
        """Probe isl with one more operation, since not all of its errors name the limit."""
        try:
            isl.Val("0", self.isl_context)
        except isl.Error:
            return True
        return False

    def create_name(self, stem: str) -> str:
        """Return `stem` with a new serial number, padded so that later names sort later."""
        self._next_serial += 1
        return f"{stem}#_{self._next_serial - 1:09d}"

    def reserve_names(self, text: str) -> None:
        """Advance the serial number past every name in `text` that `create_name` has returned
        in any compilation."""
        last_serial = max(map(int, _SERIAL_SUFFIX.findall(text)), default=-1)
        self._next_serial = max(self._next_serial, last_serial + 1)


_active_compilation = ContextVar[Compilation | None]("compilation", default=None)


def get_compilation() -> Compilation:
    if (compilation := _active_compilation.get()) is None:
        raise RuntimeError("no compilation is active; run passes inside enter_compilation()")
    return compilation


@contextmanager
def enter_compilation() -> Iterator[Compilation]:
    """Start a compilation for the `with` block or decorated function, or join the active one."""
    if compilation := _active_compilation.get():
        yield compilation
        return
    try:
        with _active_compilation.set(compilation := Compilation()):
            yield compilation
    finally:
        clear_analysis_caches()


def cache_per_compilation[Key, Result](
    analysis: Callable[[Key], Result],
) -> Callable[[Key], Result]:
    """Memoize `analysis` for each compilation, since its results belong to one isl context."""

    @cache_analysis
    def compute_result(compilation: Compilation | None, key: Key) -> Result:
        return analysis(key)

    @wraps(analysis)
    def get_result(key: Key) -> Result:
        return compute_result(_active_compilation.get(), key)

    return get_result
