"""Perfect nests as systems of inequalities, from which loops are generated in any order."""

from collections.abc import Iterable, Sequence
from functools import reduce

from sdfg.ir import build
from sdfg.ir.build import branch
from sdfg.ir.expressions import Expr, Op, Var
from sdfg.ir.nodes import Body, Location, Loop, Schedule
from sdfg.ir.printer import format_expr
from sdfg.passes.analysis.side_effects import find_trapping_divisors
from sdfg.passes.core.region import Refusal
from sdfg.passes.core.source_names import format_loops
from sdfg.passes.symbolic.polynomial import Poly

Inequalities = list[Poly]  # Each polynomial is non-negative.


def _flatten_bound(bound: Expr, operation: str) -> list[Poly]:
    value = Poly.from_value(bound)
    match value.terms[:1]:
        case [((Op(name=name, args=args),), 1)] if (
            name == operation and len((value - value.constant).terms) == 1
        ):
            return [
                term + value.constant for arg in args for term in _flatten_bound(arg, operation)
            ]
    return [value]


def build_index_inequalities(index: Var, start: Expr, stop: Expr) -> Inequalities:
    lower_bounds = [Poly.from_value(index) - bound for bound in _flatten_bound(start, "max")]
    return lower_bounds + [bound - index - 1 for bound in _flatten_bound(stop, "min")]


def build_range_tests(value: Expr, start: Expr, stop: Expr) -> tuple[Expr, Expr]:
    return build.compare("ge", value, start), build.compare("lt", value, stop)


def build_band_inequalities(band: Sequence[Loop]) -> Inequalities:
    """Return the inequalities of the loops in `band`.

    Raise a Refusal unless every index has coefficient -1, 0 or 1, which keeps `eliminate_index`
    exact.
    """
    system = [
        inequality
        for loop in band
        for inequality in build_index_inequalities(loop.index, loop.start, loop.stop)
    ]
    loc = band[0].loc
    for inequality in system:
        indices = [loop.index for loop in band if _split_index(inequality, loop.index, loc)[0]]
        if divisors := find_trapping_divisors(inequality.to_expr()):
            reason = f"a loop bound divides by {format_expr(divisors[0])}, which may trap"
            raise Refusal(reason, loc)
        if len(indices) > 2:
            reason = f"one bound couples {format_loops(indices)}; at most 2 indices are supported"
            raise Refusal(reason, loc)
    return system


def _split_index(inequality: Poly, index: Var, loc: Location) -> tuple[int, Poly]:
    """Return the coefficient of `index` in `inequality`, and the other terms.

    Raise a Refusal unless the coefficient is -1, 0 or 1.
    """
    if (linear_form := inequality.split_linear(index)) is None:
        raise Refusal(f"a loop bound is not linear in index {index.shown}", loc)
    coefficient, remainder = linear_form
    if coefficient.value is None or abs(coefficient.value) > 1:
        reason = f"index {index.shown} has coefficient {format_expr(coefficient.to_expr())}"
        raise Refusal(f"{reason} in a loop bound; only -1, 0 and 1 are supported", loc)
    return coefficient.value, remainder


def _remove_redundant(inequalities: Iterable[Poly]) -> Inequalities:
    min_constants: dict[Poly, int] = {}
    for inequality in inequalities:
        key = inequality - inequality.constant
        min_constants[key] = min(min_constants.get(key, inequality.constant), inequality.constant)
    return [key + constant for key, constant in min_constants.items() if key or constant < 0]


def eliminate_index(
    system: Inequalities, index: Var, loc: Location
) -> tuple[Expr, Expr, Inequalities]:
    """Return the start and stop of `index`, and `system` after Fourier-Motzkin elimination."""
    lower_bounds, upper_bounds, other_inequalities = [], [], []
    for inequality in _remove_redundant(system):
        coefficient, remainder = _split_index(inequality, index, loc)
        if coefficient == 0:
            other_inequalities.append(inequality)
        elif coefficient == 1:
            lower_bounds.append(-remainder)
        else:
            upper_bounds.append(remainder)
    start = reduce(build.maximum, (bound.to_expr() for bound in lower_bounds))
    stop = reduce(build.minimum, ((bound + 1).to_expr() for bound in upper_bounds))
    return (
        start,
        stop,
        _remove_redundant(
            [*other_inequalities, *(high - low for low in lower_bounds for high in upper_bounds)]
        ),
    )


def eliminate_indices(system: Inequalities, indices: Iterable[Var], loc: Location) -> Inequalities:
    for index in indices:
        system = eliminate_index(system, index, loc)[2]
    return system


def build_system_condition(system: Inequalities) -> Expr:
    return build.all_of(
        build.compare("ge", inequality.to_expr(), build.ZERO)
        for inequality in _remove_redundant(system)
    )


def generate_loops(
    system: Inequalities,
    order: Sequence[Var],
    body: Body,
    loc: Location,
    is_vectorized: bool = True,
) -> Body:
    """Generate loops over the indices in `order` that run `body` at each point of `system`.

    The innermost is a vector loop if `is_vectorized`.
    """
    for depth, index in enumerate(reversed(order)):
        start, stop, system = eliminate_index(system, index, loc)
        schedule = Schedule.VECTOR if is_vectorized and depth == 0 else Schedule.SEQUENTIAL
        body = (Loop(index, start, stop, body, loc, schedule),)
    return branch(build_system_condition(system), body, loc)
