"""Evaluation of C's integer arithmetic as arithmetic on unbounded integers.

Signed operations cannot overflow, so they are exact. For a value that may wrap, the two agree only
within a range, which becomes a no-wrap predicate for a guard to check.
"""

from collections.abc import Callable
from dataclasses import dataclass

from sdfg.ir import build
from sdfg.ir.expressions import Address, Const, Expr, Field, Op, collect_loads
from sdfg.ir.nodes import Assume, Body, Branch, Location, Node
from sdfg.ir.operations import COMPARISONS
from sdfg.ir.printer import format_expr
from sdfg.ir.types import Type
from sdfg.passes.symbolic.polynomial import Poly, apply_ring_operation, floor_divide

_RING_OPERATIONS = ("add", "sub", "mul", "neg")
_MAX_DEGREE, _MAX_TERMS = 4, 40


@dataclass(frozen=True)
class NoWrapPredicate:
    value: Poly
    type: Type
    condition: Expr  # The predicate applies only where this holds.

    def build_assumption(self, loc: Location) -> Node:
        low = max(self.type.min_value, Type.I64.min_value)
        high = min(self.type.max_value, Type.I64.max_value)
        value = self.value.to_expr()
        assumption = Assume(value, low, high, loc, f"{format_expr(value)} fits in {self.type}")
        return (
            assumption
            if self.condition == build.TRUE
            else Branch(self.condition, (assumption,), (), loc)
        )


class NoWrapEvaluator:
    """Converts integer expressions to polynomials, and collects their no-wrap predicates.

    `should_assume` decides whether to add a predicate or to leave the value opaque.
    """

    def __init__(self, should_assume: Callable[[Poly, Type], bool] = lambda *_: True) -> None:
        self.predicates: list[NoWrapPredicate] = []
        self.condition: Expr = build.TRUE
        self._should_assume = should_assume

    def build_assumptions(self, loc: Location) -> Body:
        return tuple(
            predicate.build_assumption(loc) for predicate in dict.fromkeys(self.predicates)
        )

    def evaluate_under_condition(self, condition: Expr, evaluate: Callable[[], Expr]) -> Expr:
        """Return `evaluate()` for an operand that is evaluated only if `condition` holds."""
        outer_condition = self.condition
        if not collect_loads(condition):
            self.condition = build.all_of((outer_condition, condition))
        try:
            return evaluate()
        finally:
            self.condition = outer_condition

    def evaluate_integer(self, expr: Expr) -> Poly:
        if expr.type is Type.PTR:
            return self.evaluate_modular(expr, 8)
        predicate_count = len(self.predicates)
        wraps = isinstance(expr, Op) and expr.wraps
        result = (
            self.evaluate_modular(expr, expr.type.size)
            if wraps
            else self._evaluate_nonwrapping(expr)
        )
        atom = _build_atom(expr)
        if len(result.terms) > _MAX_TERMS or (result and len(result.terms[0][0]) > _MAX_DEGREE):
            del self.predicates[predicate_count:]
            result = atom
        if result.value is not None:
            return Poly.from_value(expr.type.wrap(result.value))
        # An atom is evaluated as an i64, which cannot represent every u64.
        if (wraps and result != atom) or (expr.type is Type.U64 and result == atom):
            if result == atom or self._should_assume(result, expr.type):
                self.predicates.append(NoWrapPredicate(result, expr.type, self.condition))
            else:
                del self.predicates[predicate_count:]
                return self._build_opaque_atom(expr)
        return result

    def _build_opaque_atom(self, expr: Expr) -> Poly:
        if expr.type is Type.U64:
            self.predicates.append(NoWrapPredicate(_build_atom(expr), expr.type, self.condition))
        return _build_atom(expr)

    def _evaluate_nonwrapping(self, expr: Expr) -> Poly:
        if isinstance(expr, Const):
            return Poly.from_value(expr.value)
        if not isinstance(expr, Op) or not _is_word_sized_integer(expr.args[-1]):
            return _build_atom(expr)
        match expr:
            case Op(name=name) if name in _RING_OPERATIONS:
                return apply_ring_operation(name, [self.evaluate_integer(arg) for arg in expr.args])
            case Op(name="cast", args=(operand,)):
                return self.evaluate_integer(operand)
            case Op(name="shr", args=(operand, Const(value=bits))) if 0 <= bits < 31:
                return floor_divide(self.evaluate_integer(operand), 1 << bits)
            case Op(name="floordiv", args=(operand, Const(value=divisor))):
                return floor_divide(self.evaluate_integer(operand), divisor)
            case Op(name="div" | "rem" | "floordiv" | "min" | "max" | "abs"):
                args = tuple(self.evaluate_integer(arg).to_expr() for arg in expr.args)
                return Poly.from_value(build.op(expr.name, args, Type.I64))
            case Op(name="select", args=(test, then, otherwise)) if not collect_loads(test):
                test = self.widen_condition(test)
                then_value = self.evaluate_under_condition(
                    test, lambda: self.evaluate_integer(then).to_expr()
                )
                else_value = self.evaluate_under_condition(
                    build.negate(test), lambda: self.evaluate_integer(otherwise).to_expr()
                )
                return Poly.from_value(build.select(test, then_value, else_value))
        return _build_atom(expr)

    def evaluate_modular(self, expr: Expr, size: int) -> Poly:
        """Return a polynomial that equals `expr` in its low `size` bytes."""
        if expr.type.size < size or expr.type is Type.BOOL:
            return self.evaluate_integer(expr)
        match expr:
            case Const():
                half_range = 1 << 8 * size - 1
                return Poly.from_value((expr.value + half_range) % (2 * half_range) - half_range)
            case Address():
                address = self.evaluate_modular(expr.base, 8)
                for step in expr.path:
                    if isinstance(step, Field):
                        address += step.offset
                    else:
                        address += self.evaluate_modular(step.value, 8) * self.evaluate_modular(
                            step.stride, 8
                        )
                return address
            case Op(name=name) if name in _RING_OPERATIONS and expr.type.size <= 8:
                return apply_ring_operation(
                    name, [self.evaluate_modular(arg, size) for arg in expr.args]
                )
            case Op(name="shl", args=(operand, Const(value=bits))) if 0 <= bits < 31:
                return self.evaluate_modular(operand, size) * (1 << bits)
            case Op(name="cast", args=(operand,)) if _is_word_sized_integer(operand):
                return self.evaluate_modular(operand, size)
        predicate_count = len(self.predicates)
        result = (
            self._evaluate_nonwrapping(expr) if _is_word_sized_integer(expr) else _build_atom(expr)
        )
        if all(
            self._should_assume(predicate.value, predicate.type)
            for predicate in self.predicates[predicate_count:]
        ):
            return result
        del self.predicates[predicate_count:]
        return _build_atom(expr)

    def widen_condition(self, condition: Expr) -> Expr:
        """Return `condition` with its integer comparisons evaluated in i64."""
        match condition:
            case Op(name="and" | "or" as name, args=(first, second)):
                first = self.widen_condition(first)
                path_condition = first if name == "and" else build.negate(first)
                return build.op(
                    name,
                    (
                        first,
                        self.evaluate_under_condition(
                            path_condition, lambda: self.widen_condition(second)
                        ),
                    ),
                    Type.BOOL,
                )
            case Op(name="not", args=(operand,)):
                return build.negate(self.widen_condition(operand))
            case Op(name=name, args=(left, right)) if name in COMPARISONS and not collect_loads(
                condition
            ):
                if (
                    left.type.is_integer
                    and _is_word_sized_integer(left)
                    and self._can_widen_comparison(left, right)
                ):
                    return build.compare(
                        name,
                        self.evaluate_integer(left).to_expr(),
                        self.evaluate_integer(right).to_expr(),
                    )
        return condition

    def _can_widen_comparison(self, *operands: Expr) -> bool:
        """Return whether `operands` have small constants and need only acceptable predicates."""
        evaluator = NoWrapEvaluator(self._should_assume)
        values = [evaluator.evaluate_integer(operand) for operand in operands]
        is_in_range = all(abs(value.constant) < 1 << 62 for value in values)
        return is_in_range and all(
            self._should_assume(predicate.value, predicate.type)
            for predicate in evaluator.predicates
        )


def _is_word_sized_integer(expr: Expr) -> bool:
    return not expr.type.is_floating and expr.type.size <= 8


def _build_atom(expr: Expr) -> Poly:
    atom = build.cast(expr, Type.I64)
    return Poly.from_value(atom.value) if isinstance(atom, Const) else Poly((((atom,), 1),))
