"""The minimum and maximum of an expression over a region, computed in its prologue."""

import islpy as isl

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Op, Var, collect_loads, variables, walk_subexpressions
from sdfg.ir.nodes import Guard, Location, Node, Tasklet
from sdfg.ir.printer import format_expr
from sdfg.ir.types import Type
from sdfg.passes.core.region import create_variable
from sdfg.passes.symbolic import affine
from sdfg.passes.symbolic.polynomial import Poly

# An empty range runs from +EMPTY_BOUND to -EMPTY_BOUND, the identity of range union.
EMPTY_BOUND = 1 << 60
# With inputs below this, neither a range nor the no-wrap arithmetic can overflow.
_MAX_INPUT_BITS = 48
_MAX_INPUT_MAGNITUDE = 1 << _MAX_INPUT_BITS
# One reason for all values, so that the report lists it once.
_MAGNITUDE_REASON = f"sizes and offsets are at most 2^{_MAX_INPUT_BITS} in magnitude"
_MAX_COEFFICIENT = 1 << 24
_MAX_EXISTENTIALS = 2

Range = tuple[Expr, Expr]


class RangeAnalysis:
    def __init__(
        self, inputs: frozenset[Var], assigned_vars: frozenset[Var], loc: Location
    ) -> None:
        self.nodes: list[Node] = []  # The statements that compute the returned ranges.
        self._inputs = inputs
        self._assigned_vars = assigned_vars
        self._loc = loc
        self._cache: dict[tuple[Poly, str], Range | None] = {}
        self._guarded_values: set[Expr] = set()

    def get_range(self, value: Poly, domain: isl.Set) -> Range | None:
        """Return the range of `value` over `domain`, or None if the prologue cannot compute it."""
        key = (value - value.constant, str(domain))
        if key not in self._cache:
            self._cache[key] = self._compute_range(key[0], domain)
        bounds = self._cache[key]
        return bounds and (
            build.add(bounds[0], value.constant),
            build.add(bounds[1], value.constant),
        )

    def _compute_range(self, value: Poly, domain: isl.Set) -> Range | None:
        if any(abs(coefficient) > _MAX_COEFFICIENT for _, coefficient in value.terms):
            return None
        eliminated_vars = set(self._assigned_vars)
        for atom in filter(self._is_variant, value.atoms):
            if bounds := self._get_intrinsic_bounds(atom, domain):
                placeholder = create_variable("value")
                eliminated_vars.add(placeholder)
                constraints = (
                    build.compare("le", bounds[0], placeholder),
                    build.compare("le", placeholder, bounds[1]),
                )
                domain = domain.intersect(affine.convert_condition(build.all_of(constraints)))
                terms = (
                    (tuple(placeholder if a == atom else a for a in m), f) for m, f in value.terms
                )
                value = Poly.from_terms(terms)
        points = affine.build_interval(affine.convert_expr(value.to_expr())).intersect_params(
            domain
        )
        points = affine.project_out(points, eliminated_vars)
        if any(
            basic_set.dim(isl.dim_type.div) > _MAX_EXISTENTIALS
            for basic_set in points.get_basic_sets()
        ):
            points = points.remove_divs()  # Constraints on several remainders are too slow for isl.
        low = affine.compute_bound(points, False, EMPTY_BOUND)
        high = affine.compute_bound(points, True, -EMPTY_BOUND)
        if low is None or high is None:
            return None
        for parameter in affine.collect_parameters(points):
            self.guard_magnitude(parameter)
        return self._assign_to_variable(low, "low"), self._assign_to_variable(high, "high")

    def _is_variant(self, atom: Expr) -> bool:
        return bool(collect_loads(atom)) or not variables(atom) <= self._inputs

    def _get_intrinsic_bounds(self, atom: Expr, domain: isl.Set) -> Range | None:
        """Return the operand-independent bounds of a remainder, a mask or a one-byte `atom`."""
        operand = atom.args[0] if isinstance(atom, Op) and atom.name == "cast" else atom
        match operand:
            case Op(name="bitand", args=(_, Const(value=mask))) if 0 <= mask < _MAX_INPUT_MAGNITUDE:
                return build.ZERO, Const(mask)
            case Op(name="rem", args=(dividend, divisor)) if not self._is_variant(divisor):
                if (
                    isinstance(divisor, Const)
                    and atom is operand
                    and affine.convert_expr(atom) is not None
                ):
                    return None  # isl computes tighter bounds.
                divisor = build.cast(divisor, Type.I64)
                if not (isinstance(divisor, Const) and 0 < divisor.value < _MAX_INPUT_MAGNITUDE):
                    self.nodes.append(build_divisor_guard(divisor, self._loc))
                max_remainder = build.sub(divisor, 1)
                is_nonnegative = not dividend.type.is_signed or (
                    dividend.type is Type.I64
                    and affine.is_implied(domain, build.compare("ge", dividend, build.ZERO))
                )
                is_nonnegative |= _is_shifted_remainder(dividend, divisor)
                return build.ZERO if is_nonnegative else build.sub(
                    build.ZERO, max_remainder
                ), max_remainder
        if (
            operand.type.is_integer
            and operand.type.size == 1
            and (collect_loads(operand) or isinstance(operand, Op))
        ):
            return Const(operand.type.min_value), Const(operand.type.max_value)
        return None

    def _assign_to_variable(self, value: Expr, name: str) -> Expr:
        if isinstance(value, Const):
            return value
        var = create_variable(name)
        self.nodes.append(Tasklet(var, value, self._loc))
        return var

    def guard_magnitude(self, value: Expr) -> None:
        """Add guards that bound the magnitude of the invariant i64 `value` and of its factors."""
        for subexpr in reversed(list(walk_subexpressions(value))):
            is_product = isinstance(subexpr, Op) and subexpr.name == "mul" and not subexpr.wraps
            is_input = isinstance(subexpr, Var) or (
                isinstance(subexpr, Op)
                and subexpr.name == "cast"
                and subexpr.args[0].type.size >= 8
            )
            if (
                subexpr.type is Type.I64
                and (is_product or is_input or subexpr is value)
                and subexpr not in self._guarded_values
            ):
                self._guarded_values.add(subexpr)
                if isinstance(subexpr, Op) and subexpr.name == "cast" and not is_input:
                    continue
                wide_value = Poly.from_value(subexpr).to_expr(Type.I128)
                condition = build_bounds_check(
                    wide_value, -_MAX_INPUT_MAGNITUDE, _MAX_INPUT_MAGNITUDE
                )
                self.nodes.append(Guard(condition, _MAGNITUDE_REASON, self._loc))

    def build_range_condition(
        self, value: Poly, domain: isl.Set, low: int, high: int
    ) -> Expr | None:
        """Return the condition that `value` stays in [`low`, `high`] over `domain`.

        Return None if the prologue cannot compute that condition.
        """
        # isl bounds the affine part of each product, as in `i * n + j`.
        parts: dict[Poly, Poly] = {}
        for monomial, coefficient in value.terms:
            variant_atoms = tuple(filter(self._is_variant, monomial))
            invariant_atoms = tuple(
                atom for atom in monomial if variant_atoms and not self._is_variant(atom)
            )
            scale = Poly(((invariant_atoms, 1),))
            parts[scale] = parts.get(scale, Poly()) + Poly(
                ((variant_atoms or monomial, coefficient),)
            )
        minimum: Expr = Const(0, Type.I128)
        maximum = minimum
        is_nonempty: Expr = build.TRUE
        for scale, part in parts.items():
            if (bounds := self.get_range(part - part.constant, domain)) is None:
                return None
            self.guard_magnitude(scale.to_expr())
            is_nonempty = build.compare("le", *bounds)
            wide_bounds = (
                build.add(build.cast(bound, Type.I128), part.constant) for bound in bounds
            )
            scaled_bounds = [build.mul(scale.to_expr(Type.I128), bound) for bound in wide_bounds]
            minimum = build.add(minimum, build.minimum(*scaled_bounds))
            maximum = build.add(maximum, build.maximum(*scaled_bounds))
        return build.any_of(
            (
                build.negate(is_nonempty),
                build.all_of(
                    (build_bounds_check(minimum, low, high), build_bounds_check(maximum, low, high))
                ),
            )
        )


def _is_shifted_remainder(value: Expr, divisor: Expr) -> bool:
    """Return whether `value` is `x % divisor + divisor`."""
    match (Poly.from_value(value) - divisor).terms if value.type is Type.I64 else None:
        case [((Op(name="rem", args=(_, modulus)),), 1)]:
            return Poly.from_value(modulus) == Poly.from_value(divisor)
    return False


def build_divisor_guard(divisor: Expr, loc: Location) -> Guard:
    is_positive = build.compare("gt", divisor, build.zero(divisor.type))
    return Guard(is_positive, f"the divisor {format_expr(divisor)} is positive", loc)


def build_bounds_check(value: Expr, low: int, high: int) -> Expr:
    limits = (("ge", low), ("le", high))
    return build.all_of(
        build.compare(name, value, Const(bound, value.type)) for name, bound in limits
    )
