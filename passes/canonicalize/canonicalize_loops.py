"""Convert `While` nodes to counted loops, and their induction variables to closed forms."""

from dataclasses import replace
from functools import reduce

from sdfg.ir import build
from sdfg.ir.expressions import (
    Address,
    Const,
    Expr,
    Field,
    Index,
    Op,
    OpFlags,
    Var,
    collect_loads,
    variables,
    walk_subexpressions,
)
from sdfg.ir.nodes import Assume, Block, Body, Branch, Exit, Location, Loop, Node, Tasklet, While
from sdfg.ir.printer import format_expr
from sdfg.ir.types import Type
from sdfg.ir.walk import (
    collect_assigned,
    collect_exit_labels,
    find_nodes,
    find_stores,
    has_loop,
    rewrite,
    sort_vars,
)
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.analysis.points_to import PointsToAnalysis
from sdfg.passes.analysis.side_effects import find_trapping_divisors
from sdfg.passes.canonicalize.propagate_scalars import Propagator, ValueMap, is_propagatable
from sdfg.passes.core.region import Refusal, Region, create_variable
from sdfg.passes.core.source_names import format_access
from sdfg.passes.symbolic.overflow import NoWrapEvaluator
from sdfg.passes.symbolic.polynomial import Poly, floor_divide

_I64_MAX = Type.I64.max_value


def canonicalize_loops(region: Region) -> Region:
    points_to = PointsToAnalysis.from_region(region)

    def canonicalize_node(node: Node) -> Body:
        try:
            if isinstance(node, While):
                return _InductionAnalysis(node, points_to).build_counted_loop()
            if isinstance(node, Block) and node.body and isinstance(node.body[-1], While):
                return _rotate_exit_test(node, node.body[-1], points_to)
        except Refusal:
            pass
        return (node,)

    return replace(region, body=rewrite(region.body, canonicalize_node))


def explain_uncounted_loop(loop: While, region: Region) -> Refusal:
    try:
        _InductionAnalysis(loop, PointsToAnalysis.from_region(region)).build_counted_loop()
    except Refusal as refusal:
        return refusal
    return _create_trip_count_refusal(loop.condition, loop.loc)


def _create_trip_count_refusal(condition: Expr, loc: Location) -> Refusal:
    return Refusal(
        f"the loop condition {format_expr(condition)} gives no closed-form trip count", loc
    )


def _rotate_exit_test(block: Block, loop: While, points_to: PointsToAnalysis) -> Body:
    """Convert `loop` to a counted loop by using its only exit from `block` as its condition.

    This covers a test at the end of the body, or after scalar statements as in `while (n--)`.
    """
    exit_indices = [index for index, node in enumerate(loop.body) if collect_exit_labels((node,))]
    exit_test = loop.body[exit_indices[0]] if len(exit_indices) == 1 else None
    if loop.condition != build.TRUE or block.label in collect_exit_labels(block.body[:-1]):
        return (block,)
    match exit_test:
        case Branch(then=(Exit(label=block.label),), otherwise=()):
            head, tail = loop.body[: exit_indices[0]], loop.body[exit_indices[0] + 1 :]
        case _:
            return (block,)
    assigned_vars = [var for var in sort_vars(collect_assigned(head)) if not var.type.is_floating]
    initial_vars = {var: create_variable(var.name, var.type) for var in assigned_vars}
    values = _evaluate_symbolically(head, initial_vars)
    if (variables(exit_test.condition) & collect_assigned(head)) - set(values):
        return (block,)
    condition = build.substitute(build.negate(exit_test.condition), values)
    condition = build.substitute(
        condition, {initial_var: var for var, initial_var in initial_vars.items()}
    )
    rotated_loop = While(condition, head + tail, loop.loc)
    if not tail:
        analysis = _InductionAnalysis(rotated_loop, points_to)
        counted_loop = analysis.build_counted_loop(is_bottom_tested=True)
    elif has_loop(head) or any(find_stores(head)):
        return (block,)
    else:
        counted_loop = _InductionAnalysis(rotated_loop, points_to).build_counted_loop() + head
    return block.body[:-1] + counted_loop


def _evaluate_symbolically(body: Body, initial_vars: dict[Var, Var]) -> ValueMap:
    values: ValueMap = dict(initial_vars)
    Propagator(is_propagatable).rewrite_body(body, values)
    return values


class _InductionAnalysis:
    def __init__(self, loop: While, points_to: PointsToAnalysis) -> None:
        self._loop = loop
        self._points_to = points_to
        self._assigned_vars = collect_assigned(loop.body)
        exposed_vars = summarize_dataflow(loop.body).upward_exposed | variables(loop.condition)
        carried_vars = exposed_vars & self._assigned_vars
        candidates = [
            var
            for var in sort_vars(carried_vars)
            if var.type is Type.PTR or _is_counter_type(var.type)
        ]
        self._initial_vars = {var: create_variable(var.name, var.type) for var in candidates}
        # Each value after one iteration, in terms of the initial one.
        self._steps: dict[Var, Expr] = {}
        self._assumptions: list[Node] = []

    def _create_refusal(self, reason: str, loc: Location | None = None) -> Refusal:
        return Refusal(reason, loc or self._loop.loc)

    def build_counted_loop(self, is_bottom_tested: bool = False) -> Body:
        """Return the equivalent counted loop, or raise a Refusal.

        If `is_bottom_tested`, the condition decides whether another iteration follows the current
        one.
        """
        loop, loc = self._loop, self._loop.loc
        if exit_labels := collect_exit_labels(loop.body):
            jump = next(node for node in find_nodes(loop.body, Exit) if node.label in exit_labels)
            raise self._create_refusal(
                "the loop has an early exit (break, goto or return)", jump.loc
            )
        self._find_induction_variables()
        tests = _split_conjunction(loop.condition)
        counters = [var for var in self._steps if var in variables(loop.condition)]
        self._check_invariance(tests)
        primary_counter = next(
            (var for var in counters if self._get_constant_step(var) in (1, -1)), None
        )
        start = (
            Poly.from_value(build.cast(self._initial_vars[primary_counter], Type.I64))
            * (self._get_constant_step(primary_counter) or 0)
            if primary_counter
            else Poly()
        )
        stop = reduce(
            build.minimum, ((start + self._compute_trip_count(test)).to_expr() for test in tests)
        )
        if is_bottom_tested:
            stop = build.add(build.maximum(stop, start.to_expr()), 1)
        index = create_variable((primary_counter or counters[0]).name)
        stop_var = create_variable("stop")
        trip_count = Poly.from_value(
            build.maximum((Poly.from_value(stop_var) - start).to_expr(), 0)
        )
        if not self._is_bounded_by_type(tests):
            for var in counters:
                self._assume_no_wrap(var, trip_count)
        induction_updates = [
            Tasklet(
                var,
                self._build_closed_form(var, Poly.from_value(index) - start, var in counters),
                loc,
            )
            for var in self._steps
        ]
        return (
            *(Tasklet(self._initial_vars[var], var, loc) for var in self._steps),
            Tasklet(stop_var, stop, loc),
            *self._assumptions,
            Loop(index, start.to_expr(), stop_var, (*induction_updates, *loop.body), loc),
            *(
                Tasklet(var, self._build_closed_form(var, trip_count, var in counters), loc)
                for var in self._steps
            ),
        )

    def _find_induction_variables(self) -> None:
        values = _evaluate_symbolically(self._loop.body, self._initial_vars)
        variant_vars = self._assigned_vars.union(self._initial_vars.values())
        for var, initial in self._initial_vars.items():
            step = self._match_step(values.get(var), initial)
            if step is not None and variant_vars.isdisjoint(variables(step) - {initial}):
                self._steps[var] = step

    def _match_step(self, value: Expr | None, initial: Var) -> Expr | None:
        if value is None or value.type is Type.PTR:
            is_offset = isinstance(value, Address) and value.base == initial
            return (
                value
                if is_offset and value and list(walk_subexpressions(value)).count(initial) == 1
                else None
            )
        evaluator = NoWrapEvaluator(lambda *_: False)
        increment = evaluator.evaluate_modular(value, initial.type.size) - build.cast(
            initial, Type.I64
        )
        if initial in increment.variables or evaluator.predicates:
            return None
        wraps = any(
            isinstance(subexpr, Op) and subexpr.wraps for subexpr in walk_subexpressions(value)
        )
        return Op("add", (initial, increment.to_expr()), initial.type, OpFlags(wraps))

    def _get_constant_step(self, var: Var) -> int | None:
        step = self._steps[var]
        return Poly.from_value(step.args[1]).value if isinstance(step, Op) else None

    def _build_closed_form(self, var: Var, iteration_count: Poly, is_in_range: bool) -> Expr:
        """Return the value of the induction variable `var` after `iteration_count` iterations."""
        step, initial = self._steps[var], self._initial_vars[var]
        if isinstance(step, Address):
            path_steps = [
                Index(build.ONE, Const(path_step.offset))
                if isinstance(path_step, Field)
                else path_step
                for path_step in step.path
            ]
            scaled_steps = (
                Index(
                    build.op(
                        "mul", (path_step.value, iteration_count.to_expr()), Type.I64, OpFlags.WRAPS
                    ),
                    path_step.stride,
                )
                for path_step in path_steps
            )
            return Address(initial, tuple(scaled_steps))
        assert isinstance(step, Op)
        total = iteration_count * step.args[1] + build.cast(initial, Type.I64)
        if is_in_range or not step.wraps:
            return build.cast(total.to_expr(), var.type, wraps=False)
        increment = build.op(
            "mul", (iteration_count.to_expr(), step.args[1]), Type.I64, OpFlags.WRAPS
        )
        return build.cast(
            build.op("add", (build.cast(initial, Type.I64), increment), Type.I64, OpFlags.WRAPS),
            var.type,
        )

    def _check_invariance(self, tests: list[Expr]) -> None:
        condition = self._loop.condition
        if non_induction_vars := (variables(condition) & self._assigned_vars) - set(self._steps):
            name = sort_vars(non_induction_vars)[0].shown
            raise self._create_refusal(
                f"the loop condition reads {name}, which is not a linear induction variable"
            )
        for load in collect_loads(condition):
            if variables(load) & self._assigned_vars or not self._points_to.is_invariant_load(
                load, self._loop.body
            ):
                raise self._create_refusal(
                    f"the loop condition reads {format_access(load)}, which is not loop-invariant"
                )
        for test in tests[1:]:
            if collect_loads(test) or find_trapping_divisors(test):
                raise self._create_refusal(
                    f"the loop test {format_expr(test)} may trap unless {format_expr(tests[0])}"
                )

    def _compute_trip_count(self, test: Expr) -> Poly:
        """Return the number of iterations for which `test` holds; at most 0 if there is none."""
        refusal = _create_trip_count_refusal(test, self._loop.loc)
        if not isinstance(test, Op) or test.name not in ("lt", "le", "gt", "ge", "ne"):
            raise refusal
        if test.args[0].type.is_floating or test.args[0].type.size > 8:
            raise refusal
        iteration, evaluator = create_variable("count"), NoWrapEvaluator()
        closed_forms = {
            var: self._build_closed_form(var, Poly.from_value(iteration), is_in_range=True)
            for var in self._steps
        }
        left, right = (
            evaluator.evaluate_integer(build.substitute(side, closed_forms)) for side in test.args
        )
        difference = (right - left if test.name[0] == "g" else left - right) - int(
            test.name in ("le", "ge")
        )
        if (linear_form := difference.split_linear(iteration)) is None:
            raise refusal
        # The loop runs while slope * iteration < distance.
        slope, distance = linear_form[0], -linear_form[1]
        if test.name == "ne" and (slope.value or 0) < 0:
            slope, distance = -slope, -distance
        if slope.value is None and test.name != "ne":
            reason = f"the step of the counter in {format_expr(test)} is positive"
            self._assume_in_range(slope, 1, _I64_MAX, reason)
            divisor = build.maximum(slope.to_expr(), 1)
            trip_count = Poly.from_value(build.floordiv((distance + slope - 1).to_expr(), divisor))
        elif slope.value is not None and slope.value > 0:
            trip_count = floor_divide(distance + slope - 1, slope.value)
        else:
            raise refusal
        if test.name == "ne":
            reason = f"the counter in {format_expr(test)} reaches its bound exactly"
            self._assume_in_range(distance, 0, _I64_MAX, reason)
            self._assume_in_range(distance - trip_count * slope, 0, 0, reason)
        for predicate in evaluator.predicates:
            linear_form = predicate.value.split_linear(iteration)
            if linear_form is None or iteration in variables(predicate.condition):
                raise refusal
            last_iteration = Poly.from_value(build.maximum(trip_count.to_expr(), 0))
            for endpoint in (Poly(), last_iteration) if linear_form[0] else (Poly(),):
                instance = replace(predicate, value=linear_form[0] * endpoint + linear_form[1])
                self._assumptions.append(instance.build_assumption(self._loop.loc))
        return trip_count

    def _is_bounded_by_type(self, tests: list[Expr]) -> bool:
        """Return whether `tests` is `i < n` with a step of 1, so that `i` cannot wrap in the type
        of `n`.
        """
        match tests:
            case [Op(name="lt", args=(Var() as var, bound))] if var.type.size < 8:
                return (
                    var in self._steps
                    and self._get_constant_step(var) == 1
                    and not variables(bound) & self._assigned_vars
                )
        return False

    def _assume_no_wrap(self, var: Var, trip_count: Poly) -> None:
        step = self._steps[var]
        if isinstance(step, Op) and step.wraps:
            initial_value = Poly.from_value(build.cast(self._initial_vars[var], Type.I64))
            final_value = initial_value + trip_count * step.args[1]
            # The initial value of a type narrower than i64 is in range by construction.
            for value in (final_value,) if var.type.size < 8 else (initial_value, final_value):
                low, high = var.type.min_value, min(var.type.max_value, _I64_MAX)
                self._assume_in_range(value, low, high, f"{var.shown} fits in {var.type}")

    def _assume_in_range(self, value: Poly, low: int, high: int, reason: str) -> None:
        if value.value is None or not low <= value.value <= high:
            self._assumptions.append(Assume(value.to_expr(), low, high, self._loop.loc, reason))


def _is_counter_type(type: Type) -> bool:
    return type.is_integer and type is not Type.BOOL and type.size <= 8


def _split_conjunction(condition: Expr) -> list[Expr]:
    if isinstance(condition, Op) and condition.name == "and":
        return [test for operand in condition.args for test in _split_conjunction(operand)]
    return [condition]
