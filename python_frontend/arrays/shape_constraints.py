"""The constraints on sizes and indices that hold at the current point of the translation.

Sizes decide whether NumPy clamps a slice, wraps a negative index or broadcasts an axis, and testing
that at run time is slow. So isl first tries to prove each condition. One that depends only on the
arguments is evaluated for the current call and becomes a guard; a call that fails the guard gets
another specialization.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import islpy as isl

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Op, Var, has_load, variables
from sdfg.ir.nodes import Guard, Location, Node, Tasklet
from sdfg.ir.operations import COMPARISONS
from sdfg.ir.types import Type
from sdfg.passes.core.compilation import get_compilation
from sdfg.passes.symbolic import affine
from sdfg.passes.symbolic.polynomial import Poly
from sdfg.python_frontend.arrays.values import MAX_EXTENT, multiply_as_floats

SIZE_GUARD_REASON = "the sizes satisfy the constraints of this specialization"
_OVERFLOW_LIMIT = 4e18


class ShapeConstraints:
    def __init__(self, speculates: bool, loc: Location) -> None:
        get_compilation().limit_isl_operations(0)  # An earlier region may have reached its limit.
        self.speculates = speculates
        self.prologue: list[Node] = []  # The guards, and the assignments of invariants.
        self.invariants: set[Var] = set()  # The parameters, and values derived from them.
        self.mutable_vars: set[Var] = set()  # All other variables are assigned once.
        self.substitutions: dict[Var, Expr] = {}  # Equalities that the guards imply.
        self._loc = loc
        self._sample_values: dict[Var, Expr] = {}
        self._invariant_vars: dict[Expr, Var] = {}
        self._guards: set[Expr] = set()
        self._assumptions = affine.get_universe()
        self._path_condition = affine.get_universe()
        self._decisions: dict[Expr, bool] = {}
        self._loops: list[tuple[Var, Expr, Expr]] = []

    def add_parameter(
        self, var: Var, sample_value: int | None = None, minimum: int | None = None
    ) -> Var:
        self.invariants.add(var)
        if sample_value is not None:
            self._sample_values[var] = Const(sample_value, var.type)
        if minimum is not None:
            self._intersect_assumptions(
                affine.convert_condition(build.compare("ge", var, Const(minimum)))
            )
        return var

    def guard_magnitude(self, var: Var) -> bool:
        """Return whether `abs(var) <= MAX_EXTENT` in the current call, and add a guard for that
        result.

        The bound is not added to the isl context, which does not need it.
        """
        if not self.speculates:
            return False
        limits = (compare_le(Const(-MAX_EXTENT), var), compare_le(var, Const(MAX_EXTENT)))
        condition = build.all_of(limits)
        is_true = self.evaluate_sample(condition) != 0
        self.prologue.append(
            Guard(condition if is_true else build.negate(condition), SIZE_GUARD_REASON, self._loc)
        )
        return is_true

    def is_invariant(self, expr: Expr) -> bool:
        return variables(expr) <= self.invariants and not has_load(expr)

    def hoist_invariant(self, expr: Expr, var: Var) -> Var:
        """Assign `expr` to `var` in the prologue, or reuse an earlier variable for it, and return
        that variable.

        `expr` must be safe to evaluate speculatively.
        """
        if expr not in self._invariant_vars:
            self._invariant_vars[expr] = self.add_parameter(var)
            self.prologue.append(Tasklet(var, expr, self._loc))
            if (value := self.evaluate_sample(expr)) is not None:
                self._sample_values[var] = Const(value, var.type)
        return self._invariant_vars[expr]

    def evaluate_sample(self, expr: Expr) -> int | None:
        value = build.substitute(expr, self._sample_values)
        return value.value if isinstance(value, Const) else None

    def apply_substitutions(self, expr: Expr) -> Expr:
        return build.substitute(expr, self.substitutions)

    @contextmanager
    def assume_locally(self, condition: Expr) -> Iterator[None]:
        """Assume `condition` in the block, and discard all assumptions made there on exit."""
        saved_state = self._path_condition, self._decisions
        self._decisions = {}
        self.add_assumption(condition)
        try:
            yield
        finally:
            self._path_condition, self._decisions = saved_state

    @contextmanager
    def enter_loop(self, index: Var, start: Expr, stop: Expr) -> Iterator[None]:
        self._loops.append((index, start, stop))
        try:
            with self.assume_locally(
                build.all_of((compare_le(start, index), build.compare("lt", index, stop)))
            ):
                yield
        finally:
            self._loops.pop()

    def add_assumption(self, condition: Expr) -> None:
        points = affine.project_out(
            affine.convert_condition(self.apply_substitutions(condition)), self.mutable_vars
        )
        self._path_condition = affine.overapproximate_set(self._path_condition.intersect(points))
        self._decisions = {query: True for query, is_true in self._decisions.items() if is_true}

    def is_unreachable(self) -> bool:
        return self._get_context().is_empty()

    def can_prove(self, condition: Expr) -> bool:
        """Return whether the current constraints imply `condition`, without adding a guard."""
        condition = _fold_comparison(self.apply_substitutions(condition))
        if isinstance(condition, Const):
            return bool(condition.value)
        return self._decisions.get(condition) or self._find_counterexamples(condition).is_empty()

    def prove_or_guard(self, condition: Expr) -> bool:
        """Return whether the generated code may rely on `condition`, adding a guard if necessary.

        False does not imply the negation of `condition`.
        """
        condition = _fold_comparison(self.apply_substitutions(condition))
        if isinstance(condition, Const):
            return bool(condition.value)
        if isinstance(condition, Op) and condition.name == "and":
            return all(map(self.prove_or_guard, condition.args))
        if has_load(condition) or variables(condition) & self.mutable_vars:
            return False
        if condition not in self._decisions:
            self._decisions[condition] = self._resolve_condition(condition)
        return self._decisions[condition]

    def ensure_equal(self, left: Expr, right: Expr) -> bool:
        return left == right or self.prove_or_guard(build.compare("eq", left, right))

    def specialize_value(self, expr: Expr) -> int | None:
        """Return the value of `expr` in the current call, and add a guard for it, or return None if
        it is unknown.
        """
        value = self.evaluate_sample(expr)
        if value is not None and not isinstance(self.apply_substitutions(expr), Const):
            self._add_guard(build.compare("eq", expr, Const(value, expr.type)))
        return value

    def _get_context(self) -> isl.Set:
        return self._path_condition.intersect(self._assumptions)

    def _find_counterexamples(self, condition: Expr) -> isl.Set:
        return self._get_context().intersect(affine.convert_condition(build.negate(condition)))

    def _resolve_condition(self, condition: Expr) -> bool:
        counterexamples = self._find_counterexamples(condition)
        if counterexamples.is_empty():
            return True
        if not self.speculates:
            return False
        if self.is_invariant(condition):
            # Assume a condition with no sample value, such as a nonzero float divisor.
            is_true = self.evaluate_sample(condition) != 0
            self._add_guard(condition if is_true else build.negate(condition))
            return is_true
        if _has_nonlinear_term(condition, self.invariants):
            return self._prove_at_loop_bounds(condition)
        counterexamples = self._project_onto_parameters(counterexamples)
        reachable_points = self._project_onto_parameters(self._get_context())
        if reachable_points.is_subset(counterexamples):
            return False
        # The gist is simpler, but stricter.
        for points in (counterexamples.gist(reachable_points), counterexamples):
            failure_condition = affine.build_set_condition(points.coalesce())
            if self.evaluate_sample(failure_condition) == 0:
                self._add_guard(build.negate(failure_condition))
                return True
        if self.evaluate_sample(failure_condition):
            self._add_guard(failure_condition)
        return False

    def _project_onto_parameters(self, points: isl.Set) -> isl.Set:
        used_vars = frozenset[Var]().union(*map(variables, affine.collect_parameters(points)))
        return affine.project_out(points, used_vars - self.invariants)

    def _prove_at_loop_bounds(self, condition: Expr) -> bool:
        """Prove a non-affine `condition`, such as `i * n + j < size`, which isl cannot represent.

        An expression that is linear in a loop index has its minimum at one of the loop's bounds.
        """
        if not (isinstance(condition, Op) and condition.name in ("lt", "le", "gt", "ge")):
            return False
        low, high = condition.args[:: 1 if condition.name[0] == "l" else -1]
        margins = [Poly.from_value(high) - low - int(condition.name[1] == "t")]
        for index, start, stop in reversed(self._loops):
            linear_forms = [margin.split_linear(index) for margin in margins]
            index_bounds = (
                Poly.from_value(self.apply_substitutions(start)),
                Poly.from_value(self.apply_substitutions(stop)) - 1,
            )
            if None in linear_forms:
                return False
            extreme_margins = (
                form[0] * bound + form[1] for form in linear_forms if form for bound in index_bounds
            )
            margins = list(dict.fromkeys(extreme_margins))
        tests = [compare_le(build.ZERO, margin.to_expr()) for margin in margins]
        return all(map(self.is_invariant, tests)) and all(map(self.prove_or_guard, tests))

    def _add_guard(self, condition: Expr) -> None:
        if condition in self._guards or condition == build.TRUE:
            return
        self._guards.add(condition)
        self.prologue.append(Guard(_add_overflow_check(condition), SIZE_GUARD_REASON, self._loc))
        points = affine.convert_condition(condition).coalesce()
        if points.n_basic_set() == 1:
            self._intersect_assumptions(points)
        if isinstance(condition, Op) and condition.name == "eq" and affine.is_affine(condition):
            self._add_substitution(Poly.from_value(condition.args[0]) - condition.args[1])

    def _intersect_assumptions(self, points: isl.Set) -> None:
        self._assumptions = self._assumptions.intersect(points)

    def _add_substitution(self, difference: Poly) -> None:
        """Solve `difference == 0` for one variable, and record the solution in `substitutions`.

        Loops fuse only if their bounds are syntactically equal.
        """
        for var in (atom for atom in reversed(difference.atoms) if isinstance(atom, Var)):
            linear_form = difference.split_linear(var)
            if linear_form and linear_form[0].value in (1, -1):
                value = {var: (-linear_form[1] * linear_form[0]).to_expr()}
                self.substitutions = {
                    v: build.substitute(e, value) for v, e in self.substitutions.items()
                } | value
                return


def compare_le(low: Expr, high: Expr) -> Expr:
    return build.compare("le", low, high)


def _get_compared_operands(condition: Expr) -> tuple[Expr, ...]:
    is_comparison = isinstance(condition, Op) and condition.name in COMPARISONS
    sides = condition.args if isinstance(condition, Op) and is_comparison else ()
    return sides if sides and sides[0].type is Type.I64 else ()


def _fold_comparison(condition: Expr) -> Expr:
    if isinstance(condition, Op) and (sides := _get_compared_operands(condition)):
        difference = (Poly.from_value(sides[0]) - sides[1]).value
        if difference is not None and abs(difference) <= Type.I64.max_value:
            return build.compare(condition.name, Const(difference), build.ZERO)
    return condition


def _has_nonlinear_term(condition: Expr, invariants: set[Var]) -> bool:
    monomials = (
        monomial
        for side in _get_compared_operands(condition)
        for monomial, _ in Poly.from_value(side).terms
    )
    return any(
        len(monomial) > 1 and not all(variables(atom) <= invariants for atom in monomial)
        for monomial in monomials
    )


def _add_overflow_check(condition: Expr) -> Expr:
    terms = [
        term
        for side in _get_compared_operands(condition)
        for term in Poly.from_value(side).terms
        if term[0]
    ]
    if all(len(monomial) == 1 and abs(factor) < 1 << 10 for monomial, factor in terms):
        return condition
    products = (multiply_as_floats((Const(factor), *monomial)) for monomial, factor in terms)
    limit = build.real(_OVERFLOW_LIMIT / len(terms))
    is_small = build.all_of(
        compare_le(Op("fabs", (product,), Type.F64), limit) for product in products
    )
    return build.all_of((is_small, condition))
