"""Applies the host compiler's folding of `pow` where the exponent is not a literal.

gcc folds `pow(x, 2)` to `x * x` and `pow(x, -1)` to `1 / x`, which can differ from libm's results
in the last bit. gcc may know such an exponent where the link stage does not, or the reverse.
"""

import re
from collections import defaultdict
from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.expressions import Expr, Op, OpFlags, map_operands, variables, walk_subexpressions
from sdfg.ir.nodes import Body, Node
from sdfg.ir.types import Type
from sdfg.ir.walk import get_inputs, map_expressions, rewrite, walk
from sdfg.lifting.host_code.assembly import Assembly
from sdfg.lifting.host_code.source_lines import SourceLine, get_source_line

_POW_SYMBOL = re.compile(r"\*?(_ZGV\w+_)?powf?(@.*)?")
_POWER_SYMBOL = re.compile(_POW_SYMBOL.pattern + r"|\*?__powi[sd]f2(@.*)?")
_ALREADY_DECIDED = OpFlags.REASSOCIATE | OpFlags.HOST_VARIANT


def has_variable_exponent(op: Op) -> bool:
    is_pow = op.name == "pow" and op.type in (Type.F32, Type.F64)
    return is_pow and not op.flags & _ALREADY_DECIDED and bool(variables(op.args[1]))


def find_unfolded_powers(baseline: Assembly, hooked: Assembly) -> set[SourceLine]:
    """Return the statements that call a power function in `hooked` but not in `baseline`, unless
    `baseline` has a call in the same function, into which gcc may have merged or moved theirs.
    """
    baseline_calls, hooked_calls = (
        [
            instruction
            for instruction in assembly.instructions
            if instruction.operands and _POWER_SYMBOL.fullmatch(instruction.operands[0])
        ]
        for assembly in (baseline, hooked)
    )
    lines = {call.source_line for call in hooked_calls} - {
        instruction.source_line for instruction in baseline_calls
    }
    callers = {call.function for call in baseline_calls}
    return lines - {
        instruction.source_line
        for instruction in baseline.instructions
        if instruction.function in callers
    }


class RealPowerRewriter:
    def __init__(self, assembly: Assembly) -> None:
        # For each statement, the assembly functions that hold a copy, and those that call pow.
        self._copies = defaultdict[SourceLine, set[int]](set)
        self._callers = defaultdict[SourceLine, set[int]](set)
        for instruction in assembly.instructions:
            self._copies[instruction.source_line].add(instruction.function)
            if instruction.operands and _POW_SYMBOL.fullmatch(instruction.operands[0]):
                self._callers[instruction.source_line].add(instruction.function)

    def rewrite_function(self, body: Body) -> Body:
        lines = defaultdict[Expr, set[SourceLine]](set)  # gcc keeps one of several equal calls.
        for node in walk(body):
            for subexpr in (
                subexpr for expr in get_inputs(node) for subexpr in walk_subexpressions(expr)
            ):
                if isinstance(subexpr, Op) and has_variable_exponent(subexpr):
                    lines[subexpr].add(get_source_line(node.loc))
        function_lines = {get_source_line(node.loc) for node in walk(body)}
        calls_pow = any(self._callers[line] for line in function_lines)

        def rewrite_power(expr: Expr) -> Expr:
            rewritten_expr = map_operands(expr, rewrite_power)
            if not (isinstance(rewritten_expr, Op) and expr in lines):
                return rewritten_expr
            calling_lines = [line for line in lines[expr] if self._callers[line]]
            if not calling_lines:
                is_emitted = any(self._copies[line] for line in lines[expr])
                return (
                    _fold_at_run_time(rewritten_expr)
                    if is_emitted and not calls_pow
                    else rewritten_expr
                )
            if all(self._copies[line] == self._callers[line] for line in calling_lines):
                return replace(rewritten_expr, flags=rewritten_expr.flags | OpFlags.OPAQUE_OPERANDS)
            return rewritten_expr

        def rewrite_node(node: Node) -> Body:
            return (map_expressions(node, rewrite_power),)

        return rewrite(body, rewrite_node) if lines else body


def _fold_at_run_time(call: Op) -> Expr:
    base, exponent = call.args
    result: Expr = call
    for value, folded in (
        (-1.0, Op("div", (build.real(1.0, call.type), base), call.type)),
        (2.0, Op("mul", (base, base), call.type)),
    ):
        is_folded = build.compare("eq", exponent, build.real(value, call.type))
        result = build.select(is_folded, folded, result)
    return result
