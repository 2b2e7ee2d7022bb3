"""The translation state of one inlined function call: its variables and its jump targets."""

import ast
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from sdfg.ir.expressions import Var
from sdfg.ir.nodes import Location
from sdfg.ir.types import Type
from sdfg.python_frontend.arrays.builder import KernelContext, escape_braces
from sdfg.python_frontend.arrays.values import MaybeUnbound, TupleIterator, Value
from sdfg.python_frontend.errors import (
    NeverReturns,
    TranslationError,
    UnsupportedError,
    create_iterator_reuse_error,
)
from sdfg.python_frontend.input_guards import ABSENT
from sdfg.python_frontend.language.captures import CaptureTracker
from sdfg.python_frontend.language.liveness import Names
from sdfg.python_frontend.language.merge_points import MergePoint

RESULT_NAME = "the result"


@dataclass(frozen=True)
class JumpTarget:
    """The destination of a `break`, `continue` or `return`."""

    label: str
    merge_point: MergePoint


@dataclass(frozen=True)
class Evaluator:
    """The recursive entry points of the interpreter.

    An expression may contain a call, and the callee contains statements and expressions again.
    The lower modules reach the higher ones through this object instead of importing them.
    """

    evaluate_call: Callable[[Scope, ast.Call], Value]
    call_function: Callable[[Scope, Value, Sequence[Value], Mapping[str, Value]], Value]
    evaluate_comprehension: Callable[[Scope, ast.ListComp], Iterator[Value]]
    translate_loop: Callable[[Scope, ast.For | ast.While, Names], bool]


@dataclass(eq=False)
class Scope:
    cx: KernelContext
    evaluator: Evaluator
    captures: CaptureTracker
    file: str | None  # None in a decomposition, whose statements take the caller's location.
    locals: Names
    lookup_nonlocal: Callable[[str], Value]
    depth: int = 0
    variables: dict[str, Value] = field(default_factory=dict)
    arguments: dict[str, Value] = field(default_factory=dict)  # The parameters' initial values.
    jump_targets: dict[type[ast.stmt], JumpTarget] = field(default_factory=dict)
    always_live: Names = frozenset()
    live_at_jumps: Names = frozenset()  # The names that are live after a `break` or `continue`.
    _merge_vars: dict[tuple[str, Type], Var] = field(default_factory=dict)

    def create_nested(
        self,
        file: str | None,
        local_names: Names,
        lookup_nonlocal: Callable[[str], Value],
        depth: int,
    ) -> Scope:
        """Return an empty scope for a callee or a comprehension of the same kernel."""
        return Scope(
            self.cx, self.evaluator, self.captures, file, local_names, lookup_nonlocal, depth
        )

    def create_merge_point(self, names: Names, is_loop: bool = False) -> MergePoint:
        return MergePoint(self.cx, self.get_merge_var, names, is_loop)

    def get_merge_var(self, name: str, type: Type) -> Var:
        """Return the IR variable of `type` that holds the variable `name` at merge points."""
        if (name, type) not in self._merge_vars:
            self._merge_vars[name, type] = self.cx.create_variable(name, type)
            self.cx.constraints.mutable_vars.add(self._merge_vars[name, type])
        return self._merge_vars[name, type]


@contextmanager
def set_location(scope: Scope, node: ast.expr | ast.stmt) -> Iterator[None]:
    """Set the current source location to that of `node` in the block.

    After an exception it is not restored, so that it locates the error.
    """
    outer_loc = scope.cx.loc
    if scope.file is not None:
        scope.cx.loc = Location(scope.file, node.lineno, node.col_offset + 1)
    yield
    scope.cx.loc = outer_loc


@contextmanager
def defer_errors(scope: Scope) -> Iterator[None]:
    """Convert a translation error in the block to a run-time exception.

    Python would raise it only if execution reached that code.
    """
    cx, saved_state = scope.cx, (scope.cx.loc, scope.jump_targets, scope.live_at_jumps)
    try:
        yield
    except TranslationError as error:
        if error.error_type is UnsupportedError or not cx.may_defer_errors:
            raise
        cx.emit_raise(error.error_type, escape_braces(str(error)))
    except NeverReturns:
        pass
    cx.loc, scope.jump_targets, scope.live_at_jumps = saved_state


def read_variable(scope: Scope, name: str) -> Value:
    if name not in scope.locals:
        if (value := scope.lookup_nonlocal(name)) is ABSENT:
            raise TranslationError(f"name '{name}' is not defined", NameError)
        return value
    message = f"cannot access local variable '{name}' where it is not associated with a value"
    if name not in scope.variables:
        raise TranslationError(message, UnboundLocalError)
    if isinstance(value := scope.variables[name], MaybeUnbound):
        scope.cx.emit_check(value.is_bound, UnboundLocalError, message)
        value = value.value
    if isinstance(value, TupleIterator):
        if value.unconsumed_depth != scope.cx.loop_depth:
            raise create_iterator_reuse_error()
        value.unconsumed_depth = None
    return value
