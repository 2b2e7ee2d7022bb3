"""Applies the host compiler's choice of inline code or a library call for MATMUL and `x**n`."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from sdfg.ir.expressions import Const, Expr, Op, OpFlags, map_operands, walk_subexpressions
from sdfg.ir.nodes import Assume, Body, GuardKind, Node, Opaque
from sdfg.ir.walk import get_inputs, map_expressions, rewrite, walk
from sdfg.lifting.host_code.source_lines import LineIndex, SourceLine, get_source_line

_LOCATION = re.compile(r"\[([^\[\]]*?):(\d+):\d+[^\]]*\] ")
_MATMUL_CALL = re.compile(r"_gfortran_matmul_[rc]\d+ \(")
_INLINE_LIMIT = re.compile(r" if \(.*\(real\(kind=4\)\).* <= ([\d.]+e\+\d+)\)$")
_POWER_CALL = re.compile(r"__builtin_powif? \(")
_POWER_EXPANSION = re.compile(r"powmult\S* = ")
_MAX_EXACT_FLOAT = 1 << 24  # gfortran computes the size in single precision.


def _search_statements(
    dump: Iterable[str], pattern: re.Pattern[str], lines: LineIndex
) -> Iterator[tuple[SourceLine, re.Match[str]]]:
    """Yield each match of `pattern` in `dump` with its statement, which the most recent location in
    `dump` identifies.
    """
    location = None
    for line in dump:
        location = _LOCATION.search(line) or location
        if location and (match := pattern.search(line)):
            yield lines.find_start(location[1], int(location[2])), match


def is_matmul_assumption(node: Node) -> bool:
    return isinstance(node, Assume) and node.kind is GuardKind.INLINED_MATMUL


def read_matmul_limits(original_dump: list[str], lines: LineIndex) -> dict[SourceLine, int]:
    """Return, for each statement in `original_dump` that can call libgfortran's MATMUL, the largest
    number of multiplications that it computes inline. The limit is 0 if the call is unconditional.
    """
    call_counts = Counter(
        line for line, _ in _search_statements(original_dump, _MATMUL_CALL, lines)
    )
    limits = defaultdict[SourceLine, list[int]](list)
    for line, match in _search_statements(original_dump, _INLINE_LIMIT, lines):
        limits[line].append(min(int(float(match[1])), _MAX_EXACT_FLOAT))
    return {
        source_line: min(limits[source_line]) if len(limits[source_line]) >= count else 0
        for source_line, count in call_counts.items()
    }


def apply_matmul_limits(body: Body, limits: dict[SourceLine, int]) -> Body:
    """Return `body` with each MATMUL guarded by its inline size limit from `limits`. The library's
    result cannot be reproduced, since it sums in blocks with processor-dependent instructions.
    """

    def rewrite_assumption(node: Node) -> Body:
        if not (isinstance(node, Assume) and is_matmul_assumption(node)):
            return (node,)
        limit = limits.get(get_source_line(node.loc))
        if limit == 0:
            reason = "gfortran calls its library for this MATMUL, which rounds differently"
            return (Opaque(reason, (), (), node.loc),)
        return () if limit is None else (replace(node, high=limit),)

    return rewrite(body, rewrite_assumption) if any(map(is_matmul_assumption, walk(body))) else body


def find_powers(body: Body) -> Iterator[tuple[Node, Op]]:
    """Yield the powers in `body` whose order of multiplication is not yet determined."""
    for node in walk(body):
        for subexpr in (
            subexpr for expr in get_inputs(node) for subexpr in walk_subexpressions(expr)
        ):
            if (
                isinstance(subexpr, Op)
                and subexpr.name == "power"
                and OpFlags.UNFOLDED not in subexpr.flags
            ):
                yield node, subexpr


class PowerRewriter:
    """Marks the integer powers for which the host compiler calls libgcc. gcc expands a power inline
    only if it knows the exponent.
    """

    def __init__(self, optimized_dump: list[str], lines: LineIndex) -> None:
        self._calls, self._expansions = (
            {line for line, _ in _search_statements(optimized_dump, pattern, lines)}
            for pattern in (_POWER_CALL, _POWER_EXPANSION)
        )

    def rewrite_function(self, body: Body) -> Body:
        powers = list(find_powers(body))
        constant_exponent_lines = {
            get_source_line(power_node.loc)
            for power_node, op in powers
            if isinstance(op.args[1], Const)
        }
        locations = {node.loc for node, _ in powers}

        def rewrite_node(node: Node) -> Body:
            line = get_source_line(node.loc)
            if node.loc not in locations:
                return (node,)
            is_called, is_expanded = line in self._calls, line in self._expansions
            if is_called and is_expanded and line not in constant_exponent_lines:
                reason = "the host compiler expands this power for only some of its exponents"
                return Opaque(reason, (), (), node.loc), node
            return (
                map_expressions(node, lambda expr: _order_powers(expr, is_called, is_expanded)),
            )

        return rewrite(body, rewrite_node)


def _order_powers(expr: Expr, is_called: bool, is_expanded: bool) -> Expr:
    expr = map_operands(expr, lambda subexpr: _order_powers(subexpr, is_called, is_expanded))
    if not (isinstance(expr, Op) and expr.name == "power"):
        return expr
    is_constant = isinstance(expr.args[1], Const)
    uses_library = is_called and not is_expanded if is_constant else is_called or not is_expanded
    return replace(expr, flags=expr.flags | OpFlags.UNFOLDED) if uses_library else expr
