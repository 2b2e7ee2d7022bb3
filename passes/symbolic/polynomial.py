"""Polynomials with integer coefficients, whose unknowns (atoms) are i64 expressions."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, reduce
from math import prod

from sdfg.ir import build
from sdfg.ir.analysis_cache import cache_analysis
from sdfg.ir.expressions import Const, Expr, Op, Var, variables
from sdfg.ir.types import Type

Monomial = tuple[Expr, ...]


@cache_analysis
def _get_atom_key(atom: Expr) -> str:
    return " " + atom.name if isinstance(atom, Var) else repr(atom)


def _get_monomial_key(monomial: Monomial) -> tuple[int, list[str]]:
    return -len(monomial), [_get_atom_key(atom) for atom in monomial]


@dataclass(frozen=True)
class Poly:
    terms: tuple[tuple[Monomial, int], ...] = ()  # Highest degree first; no zero coefficients.

    @staticmethod
    def from_terms(terms: Iterable[tuple[Monomial, int]]) -> Poly:
        coefficients: dict[Monomial, int] = defaultdict(int)
        for monomial, coefficient in terms:
            coefficients[
                tuple(sorted(monomial, key=_get_atom_key)) if len(monomial) > 1 else monomial
            ] += coefficient
        return Poly(
            tuple(
                (m, coefficients[m])
                for m in sorted(coefficients, key=_get_monomial_key)
                if coefficients[m]
            )
        )

    @staticmethod
    def from_value(value: Poly | Expr | int) -> Poly:
        """Convert `value` to a polynomial.

        Non-wrapping i64 sums and products are expanded; any other expression becomes an atom.
        """
        if isinstance(value, Poly):
            return value
        return (
            Poly((((), value),) if value else ())
            if isinstance(value, int)
            else _convert_expr(value)
        )

    def __add__(self, other: Poly | Expr | int) -> Poly:
        other = Poly.from_value(other)
        return _add_polynomials(self, other) if self and other else self or other

    def __neg__(self) -> Poly:
        return Poly(tuple((monomial, -coefficient) for monomial, coefficient in self.terms))

    def __sub__(self, other: Poly | Expr | int) -> Poly:
        return self + -Poly.from_value(other)

    def __mul__(self, other: Poly | Expr | int) -> Poly:
        return _multiply_polynomials(self, Poly.from_value(other))

    @cached_property
    def _hash(self) -> int:
        return hash(self.terms)

    def __hash__(self) -> int:
        return self._hash

    def __bool__(self) -> bool:
        return bool(self.terms)

    @property
    def constant(self) -> int:
        """The constant term."""
        return self.terms[-1][1] if self.terms and not self.terms[-1][0] else 0

    @property
    def value(self) -> int | None:
        """The polynomial's value if it is constant, and otherwise None."""
        return None if self.terms and self.terms[0][0] else self.constant

    @property
    def atoms(self) -> list[Expr]:
        return list(dict.fromkeys(atom for monomial, _ in self.terms for atom in monomial))

    @property
    def variables(self) -> frozenset[Var]:
        return frozenset[Var]().union(*map(variables, self.atoms))

    def split_linear(self, var: Var) -> tuple[Poly, Poly] | None:
        """Return (a, b) such that this polynomial is `a * var + b` and neither depends on `var`.

        Return None if there is no such pair.
        """
        slope, remainder = self.divide(Poly.from_value(var))
        return None if var in slope.variables | remainder.variables else (slope, remainder)

    @cache_analysis
    def divide(self, divisor: Poly) -> tuple[Poly, Poly]:
        """Return the quotient and remainder by `divisor`. Indivisible terms form the remainder."""
        leading_monomial, scale = divisor.terms[0]
        quotient, remainder = Poly(), self
        for _ in range(8):  # Each round lowers the degree, or moves to a later monomial.
            partial_quotient = Poly.from_terms(
                (
                    tuple((Counter(monomial) - Counter(leading_monomial)).elements()),
                    coefficient // scale,
                )
                for monomial, coefficient in remainder.terms
                if coefficient % scale == 0 and Counter(leading_monomial) <= Counter(monomial)
            )
            if not partial_quotient:
                break
            quotient = quotient + partial_quotient
            remainder = remainder - partial_quotient * divisor
        return quotient, remainder

    def group_terms(self, is_variant: Callable[[Expr], bool]) -> dict[Monomial, Poly]:
        """Return the coefficient of each product of the atoms that satisfy `is_variant`."""
        groups: dict[Monomial, Poly] = defaultdict(Poly)
        for monomial, coefficient in self.terms:
            invariant_atoms = tuple(atom for atom in monomial if not is_variant(atom))
            groups[tuple(filter(is_variant, monomial))] += Poly(((invariant_atoms, coefficient),))
        return dict(groups)

    def evaluate(self, get_value: Callable[[Expr], float]) -> float:
        return sum(
            coefficient * prod(map(get_value, monomial)) for monomial, coefficient in self.terms
        )

    @cache_analysis
    def to_expr(self, type: Type = Type.I64) -> Expr:
        result: Expr = Const(0, type)
        for monomial, coefficient in sorted(
            self.terms, key=lambda term: (not term[0], term[1] < 0)
        ):
            factors = [build.cast(atom, type) for atom in monomial]
            if coefficient < 0 and result == Const(0, type):
                scale, build_sum = coefficient, build.add
            else:
                scale, build_sum = abs(coefficient), build.add if coefficient > 0 else build.sub
            if scale == -1 and factors:
                term = build.op("neg", (reduce(build.mul, factors),), type)
            else:
                term = reduce(build.mul, [Const(type.wrap(scale), type), *factors])
            result = build_sum(result, term)
        return result


@cache_analysis
def _convert_expr(expr: Expr) -> Poly:
    match expr:
        case Const():
            return Poly.from_value(expr.value)
        case Op(name="add" | "sub" | "mul" | "neg") if not expr.wraps:
            return apply_ring_operation(expr.name, [_convert_expr(arg) for arg in expr.args])
    return Poly((((expr,), 1),))


@cache_analysis
def _add_polynomials(left: Poly, right: Poly) -> Poly:
    return Poly.from_terms(left.terms + right.terms)


@cache_analysis
def _multiply_polynomials(left: Poly, right: Poly) -> Poly:
    return Poly.from_terms((m + n, a * b) for m, a in left.terms for n, b in right.terms)


def apply_ring_operation(name: str, operands: list[Poly]) -> Poly:
    if name == "neg":
        return -operands[0]
    left, right = operands
    return left + right if name == "add" else left - right if name == "sub" else left * right


def simplify_index(expr: Expr) -> Expr:
    return Poly.from_value(expr).to_expr()


def floor_divide(dividend: Poly, divisor: int) -> Poly:
    quotient, remainder = dividend.divide(Poly.from_value(divisor))
    if remainder.value is not None:
        return quotient + remainder.value // divisor
    return Poly.from_value(build.floordiv(dividend.to_expr(), divisor))
