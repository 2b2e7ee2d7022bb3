"""Blocking of factorizations (LU, Cholesky, triangular solves) in any of their loop orders.

Each statement instance has a row and a column. Its level is the minimum of its coordinates along
the pivoted axes. The update for pivot k can be delayed from k until its level. A block of levels
therefore first applies the updates of all earlier pivots, which are tensor contractions, and then
processes its diagonal block and the independent row and column panels. Every element still receives
its updates in the order of k.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial, reduce
from itertools import combinations, product

import islpy as isl

from sdfg.ir import build
from sdfg.ir.build import branch
from sdfg.ir.expressions import Const, Expr, Memlet, Var, collect_loads, variables
from sdfg.ir.nodes import Allocate, Body, Loop, Remark, RemarkKind, Tasklet
from sdfg.ir.walk import find_nodes, has_loop, substitute_in_body
from sdfg.passes.analysis import cost_model, loop_bounds
from sdfg.passes.analysis.instances import (
    Statement,
    align_indices_to_subscripts,
    compute_dependences,
    compute_value_hull,
    extract_statements,
    generate_loops,
    prime_expr,
)
from sdfg.passes.analysis.loop_context import (
    LoopContext,
    mark_scheduled,
    rewrite_loops,
    rewrite_top_down,
)
from sdfg.passes.analysis.parallelism import is_map
from sdfg.passes.core.region import Refusal, Region, create_variable
from sdfg.passes.core.runtime_limits import MAX_COPY_BYTES
from sdfg.passes.loops.match_contractions import canonicalize_updates, match_contraction
from sdfg.passes.loops.preconditions import check_errno_order
from sdfg.passes.memory.expand_scalars import ScalarExpansion
from sdfg.passes.symbolic import affine

MAX_STATEMENTS = 10
BLOCK_SIZE = 32  # In levels.
BLOCKS_PER_TRAILING_UPDATE = 8  # Gives the trailing update a long reduction.
MIN_LEVELS = 112


@dataclass(frozen=True)
class Coordinates:
    """The loop indices of a statement that serve as its row and column, or as its row only."""

    axes: tuple[Var, ...]  # Empty if the statement precedes all blocks.
    pivot: Var | None = None  # Set only for an update that can be delayed.


def block_factorizations(region: Region) -> Region:
    """Block the outermost factorization nests in `region`."""
    return rewrite_loops(region, rewrite_top_down, block_factorization)


def block_factorization(loop: Loop, context: LoopContext) -> Body:
    """Block the factorization `loop`, or raise a Refusal. Small sizes run the original nest."""
    name = loop.index.shown
    if not has_loop(loop.body) or not _is_triangular_recurrence(loop):
        raise Refusal(f"loop {name} is not a triangular nest that reads its own results", loop.loc)
    check_errno_order(loop.body, loop.loc)
    expansion = ScalarExpansion(canonicalize_updates(loop, context), context)
    statements = [
        align_indices_to_subscripts(statement, expansion.buffers)
        for statement in extract_statements(expansion.nest)
    ]
    updates = _find_updates(statements)
    if not updates:
        raise Refusal(f"loop {name} contains no contraction or row reduction", loop.loc)
    if len(statements) > MAX_STATEMENTS:
        raise Refusal(
            f"loop {name} has {len(statements)} statements, above the limit of {MAX_STATEMENTS}",
            loop.loc,
        )
    rank = len(next(iter(updates.values())).axes)
    if rank == 1 and is_map(loop, context):
        raise Refusal(f"loop {name} is already parallel", loop.loc)
    for pivot_axes in ((0, 1), (0,), (1,)) if rank == 2 else ((0,),):
        if assignment := _CoordinateSearch(
            statements, updates, pivot_axes, context.domain
        ).assign_coordinates():
            break
    else:
        raise Refusal(f"delaying the updates in loop {name} would violate a dependence", loop.loc)
    builder = _BlockedNestBuilder(assignment, pivot_axes, rank, loop, context)
    body = builder.build_nest()
    for pointer, size in expansion.buffers.items():
        body = (Allocate(pointer, size, body, loop.loc),)
    size_tests = (
        build.compare("le", size, Const(MAX_COPY_BYTES)) for size in expansion.buffers.values()
    )
    return branch(build.all_of((builder.build_size_guard(), *size_tests)), body, loop.loc, (loop,))


def _is_triangular_recurrence(nest: Loop) -> bool:
    """Return whether `nest` is triangular and reads other elements of an array that it writes.

    This is a cheap necessary condition for a factorization.
    """
    loops = list(find_nodes((nest,), Loop))
    indices = {loop.index for loop in loops}
    if not any((variables(loop.start) | variables(loop.stop)) & indices for loop in loops):
        return False
    tasklets = list(find_nodes((nest,), Tasklet))
    written_containers = {
        tasklet.target.container for tasklet in tasklets if isinstance(tasklet.target, Memlet)
    }
    inner_tasklets = (tasklet for loop in loops[1:] for tasklet in find_nodes(loop.body, Tasklet))
    return any(
        load.container in written_containers and load != tasklet.target
        for tasklet in inner_tasklets
        for load in collect_loads(tasklet.value)
    )


def _find_updates(statements: list[Statement]) -> dict[Statement, Coordinates]:
    """Return the coordinates of the contractions in `statements`.

    In a nest of depth two, the row reductions take the role of the contractions.
    """
    depth = max((len(statement.indices) for statement in statements), default=0)
    updates = {}
    for statement in statements:
        (tasklet,) = statement.body
        if len(statement.indices) < depth or not isinstance(tasklet, Tasklet):
            continue
        if contraction := match_contraction(tasklet, statement.indices):
            updates[statement] = Coordinates(
                (contraction.row, contraction.column), contraction.reduction
            )
        elif depth == 2 and tasklet.target in collect_loads(tasklet.value):
            row, pivot = statement.indices
            if variables(tasklet.target) & {row, pivot} == {row}:
                updates[statement] = Coordinates((row,), pivot)
    return updates


class _CoordinateSearch:
    """Backtracking search for statement coordinates under which blocking is legal."""

    def __init__(
        self,
        statements: list[Statement],
        updates: dict[Statement, Coordinates],
        pivot_axes: tuple[int, ...],
        outer_domain: isl.Set,
    ) -> None:
        self._statements = sorted(statements, key=lambda statement: statement not in updates)
        self._updates, self._pivot_axes, self._outer_domain = updates, pivot_axes, outer_domain
        self._rank = len(next(iter(updates.values())).axes)
        self._compute_dependences = cache(partial(compute_dependences, context=outer_domain))
        self._is_legal = cache(self._is_order_preserved)

    def assign_coordinates(
        self, prefix: tuple[Coordinates, ...] = ()
    ) -> dict[Statement, Coordinates] | None:
        """Extend `prefix` to legal coordinates for all statements, or return None."""
        assigned_pairs = list(zip(self._statements, prefix, strict=False))
        if len(prefix) == len(self._statements):
            return dict(assigned_pairs)
        statement = self._statements[len(prefix)]
        for coordinates in self._generate_candidates(statement):
            new_pair = (statement, coordinates)
            is_legal = all(
                self._is_legal(*new_pair, *old_pair) and self._is_legal(*old_pair, *new_pair)
                for old_pair in (new_pair, *assigned_pairs)
            )
            if is_legal and (assignment := self.assign_coordinates((*prefix, coordinates))):
                return assignment
        return None

    def _generate_candidates(self, statement: Statement) -> Iterator[Coordinates]:
        if coordinates := self._updates.get(statement):
            assert coordinates.pivot
            is_delayable = build.compare("le", coordinates.pivot, self._compute_level(coordinates))
            if affine.is_implied(statement.domain.intersect(self._outer_domain), is_delayable):
                yield coordinates
            return
        for axes in product(statement.indices, repeat=self._rank):
            yield Coordinates(axes)
        yield Coordinates(())

    def _compute_level(self, coordinates: Coordinates) -> Expr:
        axes: list[Expr] = [coordinates.axes[axis] for axis in self._pivot_axes]
        return reduce(build.minimum, axes)

    def _is_order_preserved(
        self,
        source: Statement,
        source_coords: Coordinates,
        sink: Statement,
        sink_coords: Coordinates,
    ) -> bool:
        pairs = self._compute_dependences(source, sink)
        if not source_coords.axes or pairs.is_empty():
            return True
        if not sink_coords.axes:
            return False
        level = prime_expr(self._compute_level(sink_coords), sink)
        earliest_level = prime_expr(sink_coords.pivot, sink) if sink_coords.pivot else level
        same_coordinate = [
            build.compare("eq", a, prime_expr(b, sink))
            for a, b in zip(source_coords.axes, sink_coords.axes, strict=True)
        ]
        level_order = build.compare("le", self._compute_level(source_coords), earliest_level)
        if source_coords.pivot and sink_coords.pivot:
            order = build.compare(
                "le" if source is sink else "lt", source_coords.pivot, earliest_level
            )
            level_order = build.any_of((level_order, build.all_of((*same_coordinate, order))))
        axis_orders = (
            build.any_of((same_coordinate[position], build.compare("le", axis, level)))
            if position in self._pivot_axes
            else same_coordinate[position]
            for position, axis in enumerate(source_coords.axes)
        )
        return all(affine.is_implied(pairs, condition) for condition in (level_order, *axis_orders))


class _BlockedNestBuilder:
    """Builder of the blocked loop nest for one factorization."""

    def __init__(
        self,
        assignment: dict[Statement, Coordinates],
        pivot_axes: tuple[int, ...],
        rank: int,
        nest: Loop,
        context: LoopContext,
    ) -> None:
        self._prologue = [
            statement for statement, coordinates in assignment.items() if not coordinates.axes
        ]
        self._coordinates = {
            statement: coordinates
            for statement, coordinates in assignment.items()
            if coordinates.axes
        }
        self._pivot_axes = pivot_axes
        self._rank = rank
        self._nest = nest
        self._outer_domain = context.domain
        self._force = context.region.settings.force
        self._block_size = 4 if self._force else BLOCK_SIZE
        self._start, self._stop = compute_value_hull(
            (index, statement)
            for statement, coordinates in self._coordinates.items()
            for index in filter(
                None, (coordinates.pivot, *(coordinates.axes[axis] for axis in pivot_axes))
            )
        )
        self._block_start = create_variable("level")
        self._block_stop = build.add(self._block_start, self._block_size)

    def build_size_guard(self) -> Expr:
        min_levels = Const(1 if self._force else MIN_LEVELS)
        return build.compare("ge", build.sub(self._stop, self._start), min_levels)

    def build_nest(self) -> Body:
        loc, block = self._nest.loc, create_variable("block")
        body = (
            Tasklet(
                self._block_start, build.add(self._start, build.mul(block, self._block_size)), loc
            ),
            *self._build_delayed_updates(block),
            *self._build_panel_factorization(),
        )
        block_count = build.ceildiv(build.sub(self._stop, self._start), self._block_size)
        remarks = tuple(
            Remark.create_applied(loop.loc, RemarkKind.BLOCKED)
            for loop in find_nodes((self._nest,), Loop)
        )
        cycles = cost_model.scale_cycle_estimate(self._nest, 0.2)
        block_loop = Loop(
            block, build.ZERO, block_count, body, loc, estimated_cycles=cycles, remarks=remarks
        )
        return (*generate_loops(self._prologue, self._outer_domain), block_loop)

    def _build_panel_factorization(self) -> Body:
        """Return the code for the block's pivots: the diagonal block, then a map per panel."""
        body: Body = ()
        axes = range(self._rank)
        panel_axes = [axis_number for axis_number in axes if set(self._pivot_axes) - {axis_number}]
        has_diagonal_block = len(self._pivot_axes) == self._rank
        for panel_axis in [None, *panel_axes] if has_diagonal_block else panel_axes:
            statements = []
            for statement, coordinates in self._coordinates.items():
                for axis_number, axis in enumerate(coordinates.axes):
                    if axis_number != panel_axis:
                        statement = statement.restrict_domain(
                            *loop_bounds.build_range_tests(
                                axis, self._block_start, self._block_stop
                            )
                        )
                    elif axis_number in self._pivot_axes:
                        statement = statement.restrict_domain(
                            build.compare("ge", axis, self._block_stop)
                        )
                if coordinates.pivot:
                    statement = statement.restrict_domain(
                        build.compare("ge", coordinates.pivot, self._block_start)
                    )
                statements.append(
                    statement
                    if panel_axis is None
                    else statement.set_schedule(coordinates.axes[panel_axis], *statement.schedule)
                )
            nodes = generate_loops(
                statements,
                self._outer_domain,
                parallel_dimensions=() if panel_axis is None else (0,),
            )
            body += nodes if panel_axis is not None else mark_scheduled(nodes)
        return body

    def _build_delayed_updates(self, block: Var) -> Body:
        """Return the code that applies the pivots before `block`.

        Every `BLOCKS_PER_TRAILING_UPDATE` blocks, the pending pivots update all later levels;
        otherwise they update only the levels of `block`.
        """
        loc, block_start = self._nest.loc, self._block_start
        first_pivot, update_stop = create_variable("first_pivot"), create_variable("reach")
        pending_blocks = build.op("rem", (block, Const(BLOCKS_PER_TRAILING_UPDATE)), block.type)
        is_local = build.cast_to_bool(pending_blocks)
        block_count = build.select(is_local, pending_blocks, Const(BLOCKS_PER_TRAILING_UPDATE))
        values = {
            first_pivot: build.sub(block_start, build.mul(block_count, self._block_size)),
            update_stop: build.select(is_local, self._block_stop, self._stop),
        }
        if self._rank == 1:  # Without data reuse, long reductions are fastest.
            values = {first_pivot: self._start, update_stop: self._block_stop}
        bounds: dict[int, tuple[Expr, Expr]] = {self._pivot_axes[0]: (block_start, update_stop)}
        if len(self._pivot_axes) == 1:
            return (
                *_build_assignments(values, self._nest),
                *self._build_contractions(first_pivot, bounds),
            )
        # Update the row panel of these levels, and then the remainder of their column panel.
        phase, top, bottom, right = map(create_variable, ("part", "top", "bottom", "right"))
        is_column_panel = build.cast_to_bool(phase)
        corners = {
            top: build.select(is_column_panel, update_stop, block_start),
            bottom: build.select(is_column_panel, self._stop, update_stop),
            right: build.select(is_column_panel, update_stop, self._stop),
        }
        bounds = {0: (build.maximum(top, block_start), bottom), 1: (block_start, right)}
        body = (
            *_build_assignments(corners, self._nest),
            *self._build_contractions(first_pivot, bounds),
        )
        return (
            *_build_assignments(values, self._nest),
            Loop(phase, build.ZERO, Const(2), body, loc),
        )

    def _build_contractions(self, first_pivot: Var, bounds: dict[int, tuple[Expr, Expr]]) -> Body:
        """Return a nest per update, for the pivots from `first_pivot` and within `bounds`.

        Identical updates, such as those on both sides of the diagonal, are merged.
        """
        indices = (*map(create_variable, ("row", "column")[: self._rank]), create_variable("pivot"))
        merged_updates: dict[tuple[Expr, Expr], Statement] = {}
        for statement, coordinates in self._coordinates.items():
            if coordinates.pivot:
                statement_indices = (*coordinates.axes, coordinates.pivot)
                renaming = dict(zip(statement_indices, indices, strict=True))
                (tasklet,) = substitute_in_body(statement.body, renaming)
                assert isinstance(tasklet, Tasklet)
                locations = tuple(
                    statement.loop_locations[statement.indices.index(index)]
                    for index in statement_indices
                )
                domain = affine.rename_parameters(statement.domain, renaming)
                if duplicate := merged_updates.get((tasklet.target, tasklet.value)):
                    domain = domain.union(duplicate.domain).coalesce()
                merged_updates[tasklet.target, tasklet.value] = Statement(
                    (tasklet,), indices, locations, domain, indices
                )
        tests = [
            test
            for axis, axis_bounds in bounds.items()
            for test in loop_bounds.build_range_tests(indices[axis], *axis_bounds)
        ]
        tests += loop_bounds.build_range_tests(indices[-1], first_pivot, self._block_start)
        updates = [statement.restrict_domain(*tests) for statement in merged_updates.values()]
        if not all(_are_disjoint(*pair) for pair in combinations(updates, 2)):
            raise Refusal(
                f"two different updates in loop {self._nest.index.shown} apply to the same element",
                self._nest.loc,
            )
        maps = range(self._rank)
        return tuple(
            node
            for statement in updates
            for node in generate_loops([statement], self._outer_domain, maps)
        )


def _are_disjoint(first: Statement, second: Statement) -> bool:
    """Return whether the updates `first` and `second` never have the same row and column."""
    first_elements, second_elements = (
        affine.project_out(statement.domain, statement.indices[-1:])
        for statement in (first, second)
    )
    return bool(first_elements.is_disjoint(second_elements))


def _build_assignments(values: dict[Var, Expr], nest: Loop) -> Body:
    return tuple(Tasklet(var, value, nest.loc) for var, value in values.items())
