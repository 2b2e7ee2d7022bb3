"""Wavefront execution of a nest whose two loops both carry dependences, as in Gauss-Seidel.

A wavefront is the set of points with one value of `skew * row + column`; these points are
independent. Tiles of rows and wavefronts form diagonals too, which are threaded. Within a tile, the
rows of a wavefront are vectorized if a skewed copy of the arrays is profitable, and otherwise
unrolled and jammed to overlap their latencies.
"""

from contextlib import suppress
from dataclasses import replace

import islpy as isl

from sdfg.ir import build
from sdfg.ir.build import branch
from sdfg.ir.expressions import Const, Expr, Var, variables
from sdfg.ir.nodes import Body, Loop, Node, Remark, RemarkKind, Schedule, Tasklet
from sdfg.ir.walk import (
    collect_assigned,
    find_nodes,
    find_stores,
    has_loop,
    map_bodies,
    rewrite,
    rewrite_memlets,
    substitute_in_body,
)
from sdfg.passes.analysis import cost_model, loop_bounds
from sdfg.passes.analysis.accesses import simplify_subscripts
from sdfg.passes.analysis.instances import (
    Statement,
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
from sdfg.passes.analysis.parallelism import classify_scalars, find_first_dependence
from sdfg.passes.analysis.vector_legality import find_vectorization_blocker
from sdfg.passes.core.region import Refusal, Region, create_variable
from sdfg.passes.core.source_names import format_names
from sdfg.passes.cpu.parallelize_loops import parallelize_in_chunks
from sdfg.passes.cpu.tiling.skewed_copies import SkewedCopies
from sdfg.passes.cpu.tiling.wavefront_tiles import TileShape, WavefrontSchedule, jam_strip_rows
from sdfg.passes.loops.distribute_loops import distribute_loop, sink_definitions
from sdfg.passes.loops.jam_cost_model import (
    collect_varying_vars,
    estimate_recurrence_latency,
    is_uniform,
)
from sdfg.passes.loops.preconditions import check_errno_order
from sdfg.passes.loops.split_reductions import PartialResults
from sdfg.passes.symbolic import affine
from sdfg.passes.symbolic.polynomial import Poly, simplify_index

MAX_SKEW = 4
MIN_EXTENT = 40  # A smaller nest has mostly partial wavefronts.
MIN_DEEP_NEST_EXTENT = 96  # With inner loops and without copies, only threading gains.
MIN_SWEEPS = 3  # Amortizes the skewed copies.
MIN_CYCLES = 4  # The recurrence latency of one iteration, or a third of its cycles.
MAX_TIME_SKEW = 12
STEPS_PER_BLOCK = 32
_SCALAR_TILE = TileShape(row_count=4, strip_count=16, front_count=256)
_VECTOR_TILE = TileShape(row_count=128, strip_count=1, front_count=64)
_DEEP_NEST_TILE = TileShape(row_count=128, strip_count=1, front_count=16)
_FORCED_TILE = TileShape(row_count=4, strip_count=2, front_count=11)


def skew_wavefronts(region: Region) -> Region:
    """Execute the outermost doubly dependent nests of `region` as wavefronts."""
    return rewrite_loops(region, rewrite_top_down, skew_loop)


def skew_loop(loop: Loop, context: LoopContext) -> Body:
    """Run the sweeps in `loop` as wavefronts, or raise a Refusal if none qualifies."""
    if loop.schedule is not Schedule.SEQUENTIAL:
        raise Refusal(f"loop {loop.index.shown} is already parallel", loop.loc)
    if not has_loop(loop.body):
        raise Refusal(f"loop {loop.index.shown} has no inner loop", loop.loc)
    if not any(loop.index in variables(store) for store in find_stores(loop.body)):
        return _skew_time_loop(loop, context)
    parts = tuple(distribute_loop(sink_definitions(loop, context), context))
    results = [_skew_nest(part, part_context) for part, part_context in context.iter_nodes(parts)]
    refusals = [result for result in results if isinstance(result, Refusal)]
    if len(refusals) == len(parts):
        raise refusals[0]
    body: Body = ()
    for part, result in zip(parts, results, strict=True):
        body += (part,) if isinstance(result, Refusal) else result
    return body


def _skew_nest(nest: Node, context: LoopContext) -> Body | Refusal:
    """Return `nest` as a wavefront, or the Refusal that explains why it is no candidate."""
    with suppress(Refusal):
        return _skew_with_row_reductions(nest, context)
    try:
        sweep = _WavefrontNest(nest, context)
    except Refusal as refusal:
        return refusal
    has_inner_loops = has_loop(sweep.point.body)
    if has_inner_loops:  # The inner loops reuse each element, which amortizes the copies.
        with suppress(Refusal):
            return sweep.run_on_copies((nest,), context, build.TRUE, (nest,))
    is_large = sweep.build_size_guard(MIN_DEEP_NEST_EXTENT if has_inner_loops else MIN_EXTENT)
    return branch(is_large, sweep.tile_nest(), nest.loc, (nest,))


def _skew_with_row_reductions(nest: Node, context: LoopContext) -> Body:
    """Return `nest` as a wavefront despite order-sensitive reductions, such as a maximum.

    Wavefronts preserve the order within a row, so each row gets a partial result, and these are
    combined in order.
    """
    if not (isinstance(nest, Loop) and has_loop(nest.body)):
        raise Refusal(f"the statement at {nest.loc} is not a loop nest", nest.loc)
    scalars, settings, loc = classify_scalars(nest, context), context.region.settings, nest.loc
    reductions = scalars.reductions
    is_ordered = not all(reduction.may_interleave(nest.body, settings) for reduction in reductions)
    if scalars.last_private or not (
        is_ordered and all(reduction.may_split for reduction in reductions)
    ):
        raise Refusal(
            f"loop {nest.index.shown} has no order-sensitive reduction that can be split by rows",
            loc,
        )
    row = create_variable("row")
    row_count = build.maximum(simplify_index(build.sub(nest.stop, nest.start)), 0)
    results = PartialResults(scalars, row, row_count, loc)
    body = results.move_to_slots(results.privatize_body(nest.body))
    body = substitute_in_body(body, {row: simplify_index(build.sub(nest.index, nest.start))})
    sweep = _WavefrontNest(replace(nest, body=body), context)
    if has_loop(sweep.point.body):
        raise Refusal(f"loop {nest.index.shown} is more than two loops deep", loc)
    remarks = tuple(
        Remark.create_applied(loc, RemarkKind.REDUCTION, reduction.var.shown)
        for reduction in reductions
    )
    initialization = (*results.build_initialization(), *results.build_stores())
    init_loop = Loop(
        row, build.ZERO, row_count, initialization, loc, remarks=remarks, is_scheduled=True
    )
    tiled_body = results.wrap_chunks((init_loop, *sweep.tile_nest()), row_count)
    return branch(sweep.build_size_guard(), tiled_body, loc, (nest,))


def _skew_time_loop(time_loop: Loop, context: LoopContext) -> Body:
    """Run the one sweep in `time_loop`, and its boundary updates, on skewed copies."""
    nests = [
        (node, node_context)
        for node, node_context in context.enter_node(time_loop).iter_nodes(time_loop.body)
        if any(has_loop(loop.body) for loop in find_nodes((node,), Loop))
    ]
    if len(nests) != 1:
        raise Refusal(
            f"time loop {time_loop.index.shown} contains {len(nests)} loop nests, not exactly 1",
            time_loop.loc,
        )
    has_enough_steps = build.compare(
        "ge", simplify_index(build.sub(time_loop.stop, time_loop.start)), Const(MIN_SWEEPS)
    )
    sweep = _WavefrontNest(*nests[0])
    fallback = context.transform_bodies(
        time_loop, lambda body, inner_context: rewrite_top_down(body, inner_context, skew_loop)
    )
    return sweep.run_on_copies((time_loop,), context, has_enough_steps, (fallback,))


class _WavefrontNest:
    """A perfect nest of two loops, with its smallest legal skew factor.

    The constructor raises a Refusal if there is no such factor.
    """

    def __init__(self, nest: Node, context: LoopContext) -> None:
        match nest:
            case Loop(body=(Loop(is_scheduled=False) as inner,), schedule=Schedule.SEQUENTIAL):
                self._nest, self._inner, self._context = nest, inner, context
            case _:
                raise Refusal(
                    f"the statement at {nest.loc} is not a sequential perfect nest of two loops",
                    nest.loc,
                )
        self._loop_names = f"loops {nest.index.shown} and {inner.index.shown}"
        self._force = context.region.settings.force
        self._check_candidate(nest, inner, context)
        (point,) = extract_statements(nest, depth=2)
        self.point = replace(point, body=rewrite(point.body, _rebase_to_zero))
        self._row, column = point.indices
        pairs = compute_dependences(point, point, context.domain)
        for self._skew in range(1, MAX_SKEW + 1):
            self._front = build.add(build.mul(self._row, self._skew), column)
            if affine.is_implied(
                pairs, build.compare("lt", self._front, prime_expr(self._front, point))
            ):
                break
        else:
            raise Refusal(
                f"the dependences of {self._loop_names} need a skew factor above {MAX_SKEW}",
                nest.loc,
            )
        self._row_bounds, self._column_bounds = (
            compute_value_hull([(index, point)]) for index in point.indices
        )
        # The index increments between consecutive rows of a wavefront.
        self._increments = {self._row: 1, column: -self._skew}
        self._front_loop = self._build_front_loop()
        inner_loops = [node for node in self._front_loop.body if has_loop((node,))]
        if not all(
            is_uniform(node, collect_varying_vars(self._front_loop)) for node in inner_loops
        ):
            raise Refusal(
                f"the bounds of the loops inside {self._loop_names} vary along a wavefront",
                nest.loc,
            )

    def _check_candidate(self, nest: Loop, inner: Loop, context: LoopContext) -> None:
        """Raise a Refusal unless a wavefront of `nest` and `inner` is legal and profitable."""
        scalars, settings = classify_scalars(nest, context), context.region.settings
        ordered_vars = [
            reduction.var
            for reduction in scalars.reductions
            if has_loop(inner.body) or not reduction.may_interleave(inner.body, settings)
        ]
        if ordered_vars or scalars.last_private:
            names = format_names((*ordered_vars, *scalars.last_private))
            raise Refusal(f"{names} depends on the iteration order of {self._loop_names}", nest.loc)
        check_errno_order(nest.body, nest.loc)
        self._scalars = scalars
        store_vars = [variables(store) for store in find_stores(inner.body)]
        if not any({nest.index, inner.index} <= subscript_vars for subscript_vars in store_vars):
            raise Refusal(f"no store is indexed by both {self._loop_names}", nest.loc)
        if not find_first_dependence(nest, context):
            raise Refusal(f"loop {nest.index.shown} carries no dependence", nest.loc)
        if not find_first_dependence(inner, context.enter_node(nest)):
            raise Refusal(f"loop {inner.index.shown} carries no dependence", nest.loc)
        cycles = max(
            estimate_recurrence_latency(inner.body, inner.index),
            cost_model.estimate_iteration_cycles(inner.body) / 3,
        )
        if cycles < MIN_CYCLES and not (has_loop(inner.body) or self._force):
            raise Refusal(
                f"loop {inner.index.shown} has an estimated latency of {cycles:.1f} cycles per"
                f" iteration, below the wavefront threshold of {MIN_CYCLES}",
                nest.loc,
            )

    def _build_front_loop(self) -> Loop:
        row, column = self.point.indices
        column_value = (
            Poly.from_value(create_variable("front")) - Poly.from_value(row) * self._skew
        ).to_expr()
        body = rewrite(
            substitute_in_body(self.point.body, {column: column_value}), _simplify_bounds
        )
        return Loop(row, build.ZERO, self._row_bounds[1], body, self._nest.loc)

    def build_size_guard(self, min_extent: int = MIN_EXTENT) -> Expr:
        extents = (
            simplify_index(build.sub(stop, low))
            for low, stop in (self._row_bounds, self._column_bounds)
        )
        bound = Const(1 if self._force else min_extent)
        return build.all_of(build.compare("ge", extent, bound) for extent in extents)

    def run_on_copies(
        self, scope: Body, context: LoopContext, has_enough_steps: Expr, fallback: Body
    ) -> Body:
        """Rewrite `scope`, which contains the nest, to run on skewed copies of its arrays.

        `context` is that of `scope`. `fallback` runs unless `has_enough_steps` holds and the sizes
        are suitable.
        """
        statements = (
            node for node in _flatten_loops(self.point.body) if not isinstance(node, Loop)
        )
        if blocker := find_vectorization_blocker(tuple(statements), self._row):
            raise blocker
        if self._scalars:
            names = format_names(reduction.var for reduction in self._scalars.reductions)
            raise Refusal(f"the lanes of a wavefront would share {names}", self._nest.loc)
        copies = SkewedCopies(scope, self.point, self._increments, context)

        def rewrite_node(node: Node) -> Body:
            if node is self._nest:
                return self.tile_nest(copies)
            if not isinstance(node, Loop) or self._nest not in node.body:
                return copies.redirect_accesses((node,))
            with suppress(Refusal):
                return self._tile_time_loop(node, context, copies)
            return (replace(node, body=sum(map(rewrite_node, node.body), ())),)

        body = copies.wrap_body(sum(map(rewrite_node, scope), ()))
        is_profitable = build.all_of(
            (has_enough_steps, self.build_size_guard(), copies.build_size_guard())
        )
        if variant_vars := variables(is_profitable) & collect_assigned(scope):
            raise Refusal(
                f"the grid size depends on the loop-variant {format_names(variant_vars)}",
                self._nest.loc,
            )
        return branch(is_profitable, body, self._nest.loc, fallback)

    def tile_nest(self, copies: SkewedCopies | None = None) -> Body:
        schedule = WavefrontSchedule(self.point, self._row, self._front)
        return self._build_tiles(schedule, copies, self._nest, affine.get_universe())

    def _tile_time_loop(self, time_loop: Loop, context: LoopContext, copies: SkewedCopies) -> Body:
        """Skew and tile `time_loop` with the nest, so that a cached tile runs several steps."""
        if time_loop.body != (self._nest,) or has_loop(self.point.body):
            raise Refusal(
                f"time loop {time_loop.index.shown} is not a perfect nest of three loops",
                time_loop.loc,
            )
        (point,) = extract_statements(time_loop, depth=3)
        pairs = compute_dependences(point, point, context.domain)
        block = create_variable(time_loop.index.shown + "_block")
        first_step = create_variable("first_step")

        def skew_by_time(value: Expr) -> Expr:
            for skew in range(MAX_TIME_SKEW + 1):
                skewed_value = build.add(
                    value, build.mul(build.sub(time_loop.index, first_step), skew)
                )
                if affine.is_implied(
                    pairs, build.compare("le", skewed_value, prime_expr(skewed_value, point))
                ):
                    return skewed_value
            raise Refusal(
                f"the dependences of time loop {time_loop.index.shown} need a skew factor"
                f" above {MAX_TIME_SKEW}",
                time_loop.loc,
            )

        step_count = MIN_SWEEPS if self._force else STEPS_PER_BLOCK
        point = point.restrict_domain(
            *loop_bounds.build_range_tests(
                time_loop.index, first_step, build.add(first_step, step_count)
            )
        )
        schedule = WavefrontSchedule(point, skew_by_time(self._row), skew_by_time(self._front))
        start = Tasklet(
            first_step, build.add(time_loop.start, build.mul(block, step_count)), time_loop.loc
        )
        block_loop = replace(time_loop, start=build.ZERO, stop=Const(step_count))
        block_count = build.ceildiv(
            simplify_index(build.sub(time_loop.stop, time_loop.start)), step_count
        )
        step_constraints = affine.convert_condition(
            build.all_of(loop_bounds.build_range_tests(first_step, time_loop.start, time_loop.stop))
        )
        body = (start, *self._build_tiles(schedule, copies, block_loop, step_constraints))
        remarks = (Remark.create_applied(time_loop.loc, RemarkKind.TIME_TILED),)
        cycles = cost_model.scale_cycle_estimate(time_loop, 1 / cost_model.VECTOR_SPEEDUP)
        return (
            Loop(
                block,
                build.ZERO,
                block_count,
                body,
                time_loop.loc,
                estimated_cycles=cycles,
                remarks=remarks,
                has_opaque_bounds=True,
            ),
        )

    def _build_tiles(
        self,
        schedule: WavefrontSchedule,
        copies: SkewedCopies | None,
        original_loop: Loop,
        constraints: isl.Set,
    ) -> Body:
        has_inner_loops = has_loop(self.point.body)
        shape = _DEEP_NEST_TILE if has_inner_loops else _VECTOR_TILE if copies else _SCALAR_TILE
        shape = _FORCED_TILE if self._force else shape
        lane = (Poly.from_value(self._row) * (copies.direction if copies else 1)).to_expr()
        order = (*schedule.points.indices[:-2], self._front, lane)

        def build_strip(points: Statement, first_row: Poly) -> Body:
            outer_domain = self._context.domain.intersect(constraints)
            points = points.set_schedule(*order)
            if not (copies or has_inner_loops):
                return mark_scheduled(
                    jam_strip_rows(points, first_row, shape.row_count, self._skew, outer_domain)
                )
            body = rewrite(
                generate_loops([points], outer_domain, (len(order) - 1,)), _simplify_bounds
            )
            body = _mark_opaque_bounds(body)
            return copies.redirect_accesses(body) if copies else body

        cycles = cost_model.scale_cycle_estimate(original_loop, 1 / cost_model.VECTOR_SPEEDUP)
        diagonal_loop = schedule.build_tiles(shape, build_strip, cycles)
        remarks = tuple(
            Remark.create_applied(loop.loc, RemarkKind.WAVEFRONT)
            for loop in (self._nest, self._inner)
        )
        (tile_loop,) = diagonal_loop.body
        assert isinstance(tile_loop, Loop) and tile_loop.estimated_cycles
        if self._scalars:  # Later passes cannot analyze the tiles.
            sequential_loop = replace(tile_loop, schedule=Schedule.SEQUENTIAL)
            diagonal_loop = replace(
                diagonal_loop,
                body=parallelize_in_chunks(
                    sequential_loop, self._scalars, tile_loop.estimated_cycles, self._force
                ),
                is_scheduled=True,
            )
        return (replace(diagonal_loop, remarks=remarks, has_opaque_bounds=True),)


def _mark_opaque_bounds(body: Body) -> Body:
    """Mark the bounds of the sequential loops around the maps in `body` as opaque."""

    def mark_node(node: Node) -> Node:
        if isinstance(node, Loop) and node.schedule is not Schedule.SEQUENTIAL:
            return node
        node = map_bodies(node, _mark_opaque_bounds)
        return replace(node, has_opaque_bounds=True) if isinstance(node, Loop) else node

    return tuple(map(mark_node, body))


def _flatten_loops(body: Body) -> Body:
    return tuple(
        statement
        for node in body
        for statement in (_flatten_loops(node.body) if isinstance(node, Loop) else (node,))
    )


def _rebase_to_zero(node: Node) -> Body:
    """Shift a loop `node` to start at zero, so that a wavefront's rows can share its bounds."""
    if not isinstance(node, Loop) or isinstance(node.start, Const):
        return (node,)
    index: Var = create_variable(node.index.name)
    body = substitute_in_body(node.body, {node.index: build.add(node.start, index)})
    body = rewrite_memlets(body, simplify_subscripts)
    stop = simplify_index(build.sub(node.stop, node.start))
    return (replace(node, index=index, start=build.ZERO, stop=stop, body=body),)


def _simplify_bounds(node: Node) -> Body:
    if not isinstance(node, Loop):
        return (node,)
    return (replace(node, start=simplify_index(node.start), stop=simplify_index(node.stop)),)
