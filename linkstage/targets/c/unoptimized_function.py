"""Emission of a whole SDFG as an unoptimized C function that needs only the C library."""

from collections.abc import Callable, Mapping

from sdfg.ir.expressions import Var
from sdfg.ir.nodes import RETURN, SDFG, Block, Hook, Node
from sdfg.ir.types import C_TYPE_NAMES
from sdfg.linkstage.targets.c.expressions import ExpressionPrinter
from sdfg.linkstage.targets.c.statements import (
    StatementWriter,
    emit_line_directive,
    indent_lines,
    infer_pointee_types,
)


class FunctionWriter(StatementWriter):
    def __init__(
        self, function: SDFG, opaque_emitters: Mapping[Node, Callable[[FunctionWriter], list[str]]]
    ) -> None:
        """Create a writer for `function`. `opaque_emitters` has the function that emits each opaque
        node.
        """
        super().__init__(
            ExpressionPrinter(infer_pointee_types(function.body), False, has_vector_math=False)
        )
        self._function, self._opaque_emitters = function, opaque_emitters
        self.wrappers: dict[Node, tuple[str, str]] = {}  # The lines before and after a statement.

    def get_name(self, var: Var) -> str:
        return self._c.get_name(var)

    def emit_statement(self, node: Node) -> list[str]:
        if node in self._opaque_emitters:
            return self._opaque_emitters[node](self)
        lines = [] if isinstance(node, Hook) else super().emit_statement(node)
        return (
            [self.wrappers[node][0], *lines, self.wrappers[node][1]]
            if node in self.wrappers
            else lines
        )

    def emit_function(self, is_static: bool) -> str:
        function, c = self._function, self._c
        lines = self._emit_function_body(
            (Block(RETURN, function.body, function.loc),), function.params
        )
        lines += [f"return {c.get_name(function.result)};"] if function.result else []
        params = ", ".join(f"{c.format_type(var)}{c.get_name(var)}" for var in function.params)
        return_type = C_TYPE_NAMES[function.result.type] if function.result else "void"
        header = (
            f"{'static ' if is_static else ''}{return_type} {function.name}({params or 'void'})"
        )
        return "\n".join(
            [emit_line_directive(function.loc), f"{header} {{", *indent_lines(lines), "}", ""]
        )
