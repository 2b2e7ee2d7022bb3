"""Removes the hooks that change how the host compiler rounds math functions."""

from collections.abc import Sequence
from dataclasses import replace
from enum import IntEnum, auto

from sdfg.ir.nodes import SDFG, Body, Call, Hook, Node, Opaque, While
from sdfg.ir.walk import find_nodes, rewrite, walk
from sdfg.lifting.host_code.source_lines import SourceLine, get_source_line

_REASON = "a hook here would change how the host compiler vectorizes or folds a math function"


class _Scope(IntEnum):
    NOTHING = auto()
    LOOPS = auto()
    FUNCTIONS = auto()
    CALLERS = auto()
    FILE = auto()


class HookRemover:
    """Removes hooks from successively wider scopes around the statements whose code the hooks
    changed.
    """

    def __init__(self) -> None:
        self._scope = _Scope.NOTHING
        self._lines: set[SourceLine] = set()

    def widen_scope(self, affected_lines: set[SourceLine]) -> bool:
        """Add `affected_lines` and advance to the next wider scope. Return False if the scope
        already is the whole file.
        """
        if self._scope is _Scope.FILE:
            return False
        self._scope = _Scope(self._scope + 1)
        self._lines |= affected_lines
        return True

    def _has_affected_line(self, body: Body) -> bool:
        return any(get_source_line(node.loc) in self._lines for node in walk(body))

    def remove_hooks(self, functions: Sequence[SDFG]) -> list[SDFG]:
        """Return `functions` without the hooks in the current scope."""
        names = {function.name for function in functions if self._has_affected_line(function.body)}
        if self._scope is _Scope.CALLERS:  # gcc may have inlined an affected function there.
            names |= {
                function.name
                for function in functions
                if any(call.function in names for call in find_nodes(function.body, Call))
            }
        return [
            replace(function, body=rewrite(function.body, self._remove_node_hooks))
            if function.name in names or self._scope is _Scope.FILE
            else function
            for function in functions
        ]

    def _remove_node_hooks(self, node: Node) -> Body:
        is_function_wide = self._scope >= _Scope.FUNCTIONS
        if isinstance(node, While) and (is_function_wide or self._has_affected_line((node,))):
            return (replace(node, body=(Opaque(_REASON, (), (), node.loc), *node.body)),)
        return () if is_function_wide and isinstance(node, Hook) else (node,)
