"""The polyhedral form of a nest: sets of statement instances that can be rescheduled."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import islpy as isl

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Var, collect_loads, variables
from sdfg.ir.nodes import Body, Branch, Location, Loop, Node, Schedule
from sdfg.ir.printer import format_expr, format_node_header
from sdfg.ir.walk import (
    collect_assigned,
    find_nodes,
    get_bodies,
    has_loop,
    memlets,
    rewrite_memlets,
    substitute_in_body,
)
from sdfg.passes.analysis import loop_bounds
from sdfg.passes.analysis.accesses import (
    Access,
    collect_accesses,
    get_subscripts,
    simplify_subscripts,
)
from sdfg.passes.analysis.dependence import DependenceTester, prime_index
from sdfg.passes.core.region import Refusal, create_variable
from sdfg.passes.core.source_names import format_loops
from sdfg.passes.symbolic import affine
from sdfg.passes.symbolic.polynomial import Poly, simplify_index


@dataclass(frozen=True, eq=False)
class Statement:
    """A `body` that runs at each point of `domain`, in the lexicographic order of `schedule`."""

    body: Body
    indices: tuple[Var, ...]
    loop_locations: tuple[Location, ...]  # The location of each index's loop.
    domain: isl.Set
    schedule: tuple[Expr, ...]

    def restrict_domain(self, *conditions: Expr) -> Statement:
        return replace(
            self, domain=self.domain.intersect(affine.convert_condition(build.all_of(conditions)))
        )

    def set_schedule(self, *schedule: Expr) -> Statement:
        return replace(self, schedule=schedule)

    @property
    def accesses(self) -> list[Access]:
        accesses = collect_accesses(self.body)
        return [replace(access, domain=access.domain.intersect(self.domain)) for access in accesses]


def extract_statements(nest: Loop, depth: int = 99) -> list[Statement]:
    """Return the statements of `nest`. The body of a loop at `depth` is a single statement.

    Raise a Refusal unless the control flow of `nest` is affine.
    """
    data_vars = collect_assigned((nest,)) - {loop.index for loop in find_nodes((nest,), Loop)}

    def extract_from_node(node: Node, outer: Statement) -> Iterator[Statement]:
        if not has_loop((node,)):
            yield replace(outer, body=(node,))
            return
        condition = get_entry_condition(node)
        if condition is None or not affine.is_affine(condition) or variables(condition) & data_vars:
            reason = f"the nest of loop {nest.index.shown} has non-affine control flow"
            raise Refusal(f"{reason}: {format_node_header(node)}", node.loc)
        if isinstance(node, Loop):
            indices = (*outer.indices, node.index)
            loop_locations = (*outer.loop_locations, node.loc)
            outer = replace(
                outer,
                indices=indices,
                loop_locations=loop_locations,
                schedule=(*outer.schedule, node.index),
            )
            if len(indices) == depth:
                yield replace(outer.restrict_domain(condition), body=node.body)
                return
        for body, test in zip(get_bodies(node), (condition, build.negate(condition)), strict=False):
            for position, child in enumerate(body):
                yield from extract_from_node(
                    child,
                    outer.restrict_domain(test).set_schedule(*outer.schedule, Const(position)),
                )

    return list(extract_from_node(nest, Statement((), (), (), affine.get_universe(), ())))


def get_entry_condition(node: Node) -> Expr | None:
    """Return the condition under which the first body of a loop or branch `node` runs, or None."""
    if isinstance(node, Loop):
        return build.all_of(loop_bounds.build_range_tests(node.index, node.start, node.stop))
    return node.condition if isinstance(node, Branch) else None


def align_indices_to_subscripts(statement: Statement, buffers: Container[Expr]) -> Statement:
    """Shift each index of `statement` to the subscript that uses it, as from `i` to `k + i + 1`.

    All statements then index rows alike, whatever their loop bounds. Accesses to the
    compiler-generated `buffers` are ignored.
    """
    for depth in reversed(range(len(statement.indices))):
        old_index = statement.indices[depth]
        inner_indices = frozenset(statement.indices[depth + 1 :])
        stores_first = sorted(memlets(statement.body), key=lambda entry: not entry[1])
        source_memlets = (memlet for memlet, _ in stores_first if memlet.base not in buffers)
        values = (
            value
            for memlet in source_memlets
            for value in get_subscripts(memlet)
            if not collect_loads(value)
        )
        linear_forms = (
            Poly.from_value(value).split_linear(old_index)
            for value in values
            if not variables(value) & inner_indices
        )
        offset = next(
            (
                linear_form[1]
                for linear_form in linear_forms
                if linear_form and linear_form[0].value == 1
            ),
            None,
        )
        if offset:
            new_index = create_variable(old_index.name)
            shift = {old_index: (Poly.from_value(new_index) - offset).to_expr()}
            equality = build.compare("eq", old_index, shift[old_index])
            domain = statement.restrict_domain(equality).domain
            if affine.is_projection_exact(domain, frozenset({old_index}), frozenset({old_index})):
                statement = replace(
                    statement,
                    body=rewrite_memlets(
                        substitute_in_body(statement.body, shift), simplify_subscripts
                    ),
                    indices=tuple(
                        new_index if index == old_index else index for index in statement.indices
                    ),
                    domain=affine.project_out(domain, [old_index]),
                    schedule=tuple(
                        build.substitute(coordinate, shift) for coordinate in statement.schedule
                    ),
                )
    return statement


def prime_expr(expr: Expr, statement: Statement) -> Expr:
    """Return `expr` with the indices of `statement` primed, for the second of two instances."""
    return build.substitute(expr, {index: prime_index(index) for index in statement.indices})


def compute_dependences(first: Statement, second: Statement, context: isl.Set) -> isl.Set:
    """Return the dependent pairs of instances of `first` and the primed `second` in `context`."""
    precedes: Expr = build.FALSE
    for first_time, second_time in reversed(
        list(zip(first.schedule, second.schedule, strict=False))
    ):
        is_less, is_equal = (
            build.compare(name, first_time, prime_expr(second_time, second))
            for name in ("lt", "eq")
        )
        precedes = build.any_of((is_less, build.all_of((is_equal, precedes))))
    variant_vars = collect_assigned(first.body + second.body)
    tester = DependenceTester(second.indices, context, variant_vars)
    return tester.compute_dependence_relation(
        first.accesses, second.accesses, affine.convert_condition(precedes)
    )


def compute_value_hull(
    values: Iterable[tuple[Expr, Statement]], may_be_empty: bool = False
) -> tuple[Expr, Expr]:
    """Return the half-open range that covers each expression in `values` over its statement.

    Without instances, the range is empty only if `may_be_empty`, which gives more complex bounds.
    """
    pairs = list(values)
    value_sets = (
        affine.project_out(
            affine.build_point([value]).intersect_params(statement.domain), statement.indices
        )
        for value, statement in pairs
    )
    hull = isl.Set.from_basic_set(reduce(isl.Set.union, value_sets).simple_hull())
    low, high = (
        affine.compute_bound(hull, is_upper, -is_upper if may_be_empty else None)
        for is_upper in (False, True)
    )
    if low is None or high is None:
        value, statement = pairs[0]
        reason = f"{format_expr(value)} has no affine bounds in {format_loops(statement.indices)}"
        raise Refusal(reason, (*statement.loop_locations, Location("", 0, 0))[0])
    return low, simplify_index(build.add(high, 1))


def generate_loops(
    statements: Sequence[Statement], context: isl.Set, parallel_dimensions: Sequence[int] = ()
) -> Body:
    """Generate loops that run `statements` in schedule order, assuming `context`.

    The caller guarantees that the schedule's `parallel_dimensions` carry no dependence.
    """
    rank = max((len(statement.schedule) for statement in statements), default=0)
    schedule = isl.UnionMap("{ }", context.get_ctx())
    for statement_index, statement in enumerate(statements):
        time = (*statement.schedule, *[build.ZERO] * (rank - len(statement.schedule)))
        points = affine.build_point([*statement.indices, *time]).intersect_params(statement.domain)
        indices = frozenset(statement.indices)
        if not affine.is_projection_exact(points, indices, indices):  # As with `i * n` in a bound.
            reason = f"a bound or a condition of {format_loops(statement.indices)} is not affine"
            raise Refusal(reason, statement.loop_locations[0])
        statement_schedule = isl.Map.from_range(affine.project_out(points, statement.indices))
        statement_schedule = statement_schedule.move_dims(
            isl.dim_type.in_, 0, isl.dim_type.out, 0, len(statement.indices)
        )
        schedule = schedule.union(
            statement_schedule.set_tuple_name(isl.dim_type.in_, f"s{statement_index}")
        )
    counters = [create_variable("step") for _ in range(rank)]
    names = isl.IdList.alloc(context.get_ctx(), rank)
    for counter in counters:
        names = names.add(isl.Id(affine.get_parameter_name(counter), context=context.get_ctx()))
    builder = isl.AstBuild.from_context(context.params()).set_iterators(names)
    converter = _AstConverter(
        statements, {counters[dimension] for dimension in parallel_dimensions}
    )
    return converter.convert_node(builder.node_from_schedule_map(schedule)) if statements else ()


class _AstConverter:
    """Converts isl's AST to nodes. A loop inherits the name and location of its source loop."""

    def __init__(self, statements: Sequence[Statement], parallel_counters: set[Var]) -> None:
        self._statements, self._parallel_counters = statements, parallel_counters
        self._source_loops: dict[Expr, tuple[Var, Location]] = {}
        self._loc = Location("", 0, 0)

    def convert_node(self, node: isl.AstNode) -> Body:
        match isl.ast_node_type(node.get_type()).name.rstrip("_"):
            case "block":
                children = node.block_get_children()
                return tuple(
                    child_node
                    for position in range(children.n_ast_node())
                    for child_node in self.convert_node(children.get_at(position))
                )
            case "if":
                then = self.convert_node(node.if_get_then_node())
                otherwise = (
                    self.convert_node(node.if_get_else_node()) if node.if_has_else_node() else ()
                )
                test = build.cast_to_bool(affine.convert_ast_expr(node.if_get_cond()))
                return (Branch(test, then, otherwise, self._loc),)
            case "for":
                return (self._convert_loop(node),)
        return self._convert_instance(node.user_get_expr())

    def _convert_instance(self, call: isl.AstExpr) -> Body:
        statement = self._statements[int(call.get_op_arg(0).get_id().get_name()[1:])]
        values = [
            affine.convert_ast_expr(call.get_op_arg(position))
            for position in range(1, call.get_op_n_arg())
        ]
        self._loc = statement.loop_locations[0]
        for value, index, loc in zip(
            values, statement.indices, statement.loop_locations, strict=True
        ):
            self._source_loops[value] = index, loc
        body = substitute_in_body(statement.body, dict(zip(statement.indices, values, strict=True)))
        return rewrite_memlets(body, simplify_subscripts)

    def _convert_loop(self, node: isl.AstNode) -> Loop:
        counter = affine.convert_ast_expr(node.for_get_iterator())
        assert isinstance(counter, Var)
        self._source_loops.pop(counter, None)
        body, test = self.convert_node(node.for_get_body()), node.for_get_cond()
        source_index, loc = self._source_loops.get(counter, (counter, self._loc))
        if (step := affine.convert_ast_expr(node.for_get_inc())) != build.ONE:
            reason = f"the rescheduled loop {source_index.shown} has step {format_expr(step)}"
            raise Refusal(f"{reason}; only step 1 is supported", self._loc)
        start, last = map(affine.convert_ast_expr, (node.for_get_init(), test.get_op_arg(1)))
        is_inclusive = isl.ast_expr_op_type(test.get_op_type()) is isl.ast_expr_op_type.le
        index = create_variable(source_index.name)
        stop = simplify_index(build.add(last, int(is_inclusive)))
        schedule = Schedule.PARALLEL if counter in self._parallel_counters else Schedule.SEQUENTIAL
        return Loop(index, start, stop, substitute_in_body(body, {counter: index}), loc, schedule)
