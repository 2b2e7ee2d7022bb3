"""Split tiling and skewed tiling of the sweeps in a time loop, for cache reuse across sweeps.

Each thread executes a band of rows for a block of time steps. The band shrinks with every sweep,
because it lacks its neighbors' values; a second phase computes the inverted trapezoids between the
bands. Within a band, tiles are skewed: each sweep is shifted against the previous one by the
dependence distance. Only loop bounds change, so every element gets the same operations.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce

from sdfg.ir import build
from sdfg.ir.build import branch
from sdfg.ir.expressions import Const, Expr, Var, collect_loads, variables
from sdfg.ir.nodes import Body, Branch, Loop, Node, Remark, Schedule, Tasklet
from sdfg.ir.types import Type
from sdfg.ir.walk import (
    collect_assigned,
    find_stores,
    get_bodies,
    has_loop,
    map_bodies,
    memlets,
    rewrite,
    walk,
)
from sdfg.passes.analysis import cost_model
from sdfg.passes.analysis.accesses import get_subscripts
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.analysis.skew_factors import MAX_STENCIL_RADIUS, SkewedAxis, compute_skewed_axis
from sdfg.passes.analysis.vector_legality import is_vector_loop
from sdfg.passes.core.region import THREAD_COUNT, Refusal, Settings, create_variable
from sdfg.passes.core.source_names import format_names
from sdfg.passes.symbolic.polynomial import Poly, simplify_index

MAX_SWEEPS = 24
_FORCED_STEPS = 3
# The shift in rows between the first and the last sweep of a block, by the rank of the grid.
_BLOCK_SKEW_BY_RANK = {1: 64, 2: 24, 3: 8}
_TILE_BYTES = 16 << 10  # The footprint of one sweep in a tile, which must stay in the L1 cache.
_MIN_CACHE_BYTES = 2 << 20  # About one core's share of the last-level cache.
# A 3D grid is tiled only for the last-level cache, because its inverted trapezoids are expensive.
_LAST_LEVEL_CACHE_BYTES = 24 << 20
_MIN_WIDTH = {2: 512, 3: 16}


def _collect_sweeps(body: Body, written_containers: set[str]) -> Iterator[Node]:
    """Yield the statements of `body` that access `written_containers`, or raise a Refusal.

    The other statements compute scalars from time-invariant data, and are repeated in every tile.
    """
    for position, node in enumerate(body):
        if written_containers.isdisjoint(memlet.container for memlet, _ in memlets((node,))):
            if has_loop((node,)):
                raise Refusal(
                    f"the loop at {node.loc} accesses no array that the time loop writes", node.loc
                )
        elif flowing_vars := (
            collect_assigned((node,)) & summarize_dataflow(body[position + 1 :]).upward_exposed
        ):
            raise Refusal(f"the scalar {format_names(flowing_vars)} flows between sweeps", node.loc)
        elif isinstance(node, Branch) and not collect_loads(node.condition):
            yield from (
                sweep
                for arm in get_bodies(node)
                for sweep in _collect_sweeps(arm, written_containers)
            )
        elif all(isinstance(descendant, Loop | Branch | Tasklet) for descendant in walk((node,))):
            yield node
        else:
            raise Refusal(
                f"the sweep at {node.loc} contains an allocation, a jump or an uncounted loop",
                node.loc,
            )


def _find_deepest_nest(sweep: Node) -> list[Loop]:
    """Return the longest chain of nested loops in `sweep`, outermost first."""
    inner_nest = max(
        (_find_deepest_nest(node) for body in get_bodies(sweep) for node in body),
        key=len,
        default=[],
    )
    return [sweep, *inner_nest] if isinstance(sweep, Loop) else inner_nest


class TimeTiler:
    """Builder of the tiled loop nest for `time_loop`.

    The constructor raises a Refusal if tiling is illegal.
    """

    def __init__(self, time_loop: Loop, settings: Settings) -> None:
        self._time_loop, self._settings, self._loc = time_loop, settings, time_loop.loc
        sweeps = list(
            _collect_sweeps(
                time_loop.body, {store.container for store in find_stores(time_loop.body)}
            )
        )
        self._nest = max(map(_find_deepest_nest, sweeps), key=len, default=[])
        name = time_loop.index.shown
        if not self._nest:
            raise Refusal(f"loop {name} contains no sweep over an array", time_loop.loc)
        if len(sweeps) > MAX_SWEEPS:
            raise Refusal(
                f"loop {name} has {len(sweeps)} sweeps, above the limit of {MAX_SWEEPS}",
                time_loop.loc,
            )
        self._row_axis = compute_skewed_axis(self._nest[0], sweeps, time_loop)
        self._column_axis: SkewedAxis | None = None
        with suppress(Refusal, IndexError):
            self._column_axis = compute_skewed_axis(self._nest[1], sweeps, time_loop)
        for loop in self._nest:
            bound_vars = variables(loop.start) | variables(loop.stop)
            if variant_vars := bound_vars & collect_assigned((time_loop,)):
                raise Refusal(
                    f"the bounds of loop {loop.index.shown} depend on {format_names(variant_vars)},"
                    " so the grid is not rectangular",
                    time_loop.loc,
                )
        self._rank = min(len(self._nest), 3)
        self._steps_per_block = (
            _FORCED_STEPS
            if settings.force
            else settings.tuning.time_steps
            or max(_BLOCK_SKEW_BY_RANK[self._rank] // max(self._row_axis.slope, 1), 2)
        )
        self._steps_per_block = min(
            self._steps_per_block,
            max(cost_model.get_constant_trip_count(time_loop) or self._steps_per_block, 1),
        )
        # The maximum shift within a block.
        self._max_shift = self._steps_per_block * self._row_axis.slope
        self._definitions: list[Node] = []

    def _count_iterations(self, loops: Sequence[Loop]) -> Expr:
        trip_counts = (
            build.maximum(simplify_index(build.sub(loop.stop, loop.start)), 1) for loop in loops
        )
        return reduce(build.mul, [build.ONE, *trip_counts])

    def _compute_point_bytes(self) -> int:
        index = self._nest[-1].index
        element_sizes = {
            memlet.container: memlet.type.size
            for memlet, _ in memlets(self._time_loop.body)
            if len(get_subscripts(memlet)) >= len(self._nest) or index in variables(memlet)
        }
        return max(sum(element_sizes.values()), 1)

    def estimate_reuse(self) -> float:
        """Return the average number of sweeps that access each full-rank array."""
        rank = len(self._nest)
        arrays_by_sweep = [
            {
                memlet.container
                for memlet, _ in memlets((sweep,))
                if len(get_subscripts(memlet)) >= rank
            }
            for sweep in self._row_axis.positions
            if len(_find_deepest_nest(sweep)) == rank
        ]
        return sum(map(len, arrays_by_sweep)) / max(len(set().union(*arrays_by_sweep)), 1)

    def build_size_guard(self) -> Expr:
        """Return the condition that the grid exceeds the cache and has rows for two bands."""
        if self._settings.force:
            return build.TRUE
        targets_last_level = (
            self._rank == 3 and self._steps_per_block > 1 and not self._settings.tuning.cache_kib
        )
        cache_bytes = (
            _LAST_LEVEL_CACHE_BYTES if targets_last_level else self._settings.machine.cache_bytes
        )
        # In 1D, tiling is cheap and saves many barriers.
        if self._rank == 1 and self._steps_per_block > 1:
            cache_bytes //= 4
        cached_points = cache_bytes // self._compute_point_bytes()
        has_enough_rows = build.compare(
            "ge", self._count_iterations(self._nest[:1]), Const(4 * self._max_shift)
        )
        return build.all_of(
            (
                has_enough_rows,
                build.compare("gt", self._count_iterations(self._nest), Const(cached_points)),
            )
        )

    def _define_variable(self, name: str, value: Expr) -> Var:
        self._definitions.append(Tasklet(var := create_variable(name), value, self._loc))
        return var

    def _define_axis_bounds(self, axis: SkewedAxis) -> tuple[Var, Var]:
        starts, stops = zip(*(position.span for position in axis.positions.values()), strict=True)
        low = reduce(build.minimum, (start.to_expr() for start in dict.fromkeys(starts)))
        high = reduce(build.maximum, (stop.to_expr() for stop in dict.fromkeys(stops)))
        return self._define_variable("low", low), self._define_variable("high", high)

    def _define_tile_sizes(self) -> tuple[Var, Var]:
        """Define the tile height and width for which a block of steps stays in the cache.

        Narrower tiles would fit the core's private cache, but lose more by restarting the
        prefetchers.
        """
        if self._settings.force:
            return self._define_variable("height", Const(2)), self._define_variable(
                "width", Const(24)
            )
        column_bytes = build.mul(
            self._count_iterations(self._nest[2:]), self._compute_point_bytes()
        )
        width = self._count_iterations(self._nest[1:2])
        if self._column_axis:
            bytes_per_row = max(2 * self._settings.machine.cache_bytes, _MIN_CACHE_BYTES) // (
                self._max_shift + 2
            )
            max_width = build.maximum(
                build.floordiv(Const(bytes_per_row), build.maximum(column_bytes, 1)),
                _MIN_WIDTH[self._rank],
            )
            skewed_width = build.add(
                width, self._steps_per_block * self._column_axis.slope + 2 * MAX_STENCIL_RADIUS
            )
            width = build.ceildiv(
                skewed_width,
                build.maximum(build.ceildiv(skewed_width, build.maximum(max_width, 1)), 1),
            )
        width = self._define_variable("width", width)
        row_bytes = build.maximum(build.mul(width, column_bytes), 1)
        return self._define_variable(
            "height", build.maximum(build.floordiv(Const(_TILE_BYTES), row_bytes), 1)
        ), width

    def build_nest(self, remarks: tuple[Remark, ...]) -> Body:
        """Return the tiled nest, with `remarks` attached to its outermost loop."""
        time_loop, loc, define_variable = self._time_loop, self._loc, self._define_variable
        low, high = self._define_axis_bounds(self._row_axis)
        height, width = self._define_tile_sizes()
        row_count = build.maximum(build.sub(high, low), 0)
        # Two bands per thread balance the load, provided that the inverted trapezoids remain small.
        allows_two_bands = build.compare(
            "ge", row_count, build.mul(THREAD_COUNT, 32 * max(self._max_shift, 1))
        )
        requested_bands = build.mul(
            THREAD_COUNT, build.select(allows_two_bands, Const(2), build.ONE)
        )
        max_bands = build.floordiv(row_count, max(2 * self._max_shift, 1))
        band_count = define_variable(
            "bands", build.maximum(build.minimum(requested_bands, max_bands), 1)
        )
        block = create_variable(time_loop.index.shown + "_block")
        phase = create_variable("phase")
        band = create_variable("band")
        first_step = build.add(time_loop.start, build.mul(block, self._steps_per_block))
        column_bounds = self._define_axis_bounds(self._column_axis) if self._column_axis else None
        setup, self._definitions = tuple(self._definitions), []

        def compute_band_boundary(band_number: Expr) -> Expr:
            return build.add(
                low, build.floordiv(build.mul(row_count, band_number), build.maximum(band_count, 1))
            )

        # A sweep covers the rows from `top + top_slope * shift` to `bottom + bottom_slope * shift`.
        is_inverted, next_band = build.cast_to_bool(phase), build.add(band, 1)
        top = define_variable("top", compute_band_boundary(build.add(band, phase)))
        bottom = define_variable("bottom", compute_band_boundary(next_band))
        has_neighbor = build.cast(build.compare("gt", band, build.ZERO), Type.I64)
        top_slope = define_variable("top_slope", build.select(is_inverted, Const(-1), has_neighbor))
        has_neighbor = build.cast(build.compare("lt", next_band, band_count), Type.I64)
        bottom_slope = define_variable(
            "bottom_slope",
            build.select(is_inverted, build.ONE, build.sub(build.ZERO, has_neighbor)),
        )
        row_tile, column_tile = create_variable("row_tile"), create_variable("column_tile")

        def compute_tile_bounds(axis: SkewedAxis, sweep: Node) -> tuple[list[Poly], list[Poly]]:
            shift = (Poly.from_value(time_loop.index) - first_step) * axis.slope + axis.lags[sweep]
            if axis is self._row_axis:
                start = Poly.from_value(row_tile) * height + top - shift
                return [start, shift * top_slope + top], [
                    start + height,
                    shift * bottom_slope + bottom,
                ]
            assert column_bounds
            start = Poly.from_value(column_tile) * width + column_bounds[0] - shift
            return [start], [start + width]

        body = _clamp_sweeps(
            time_loop.body,
            [self._row_axis, *filter(None, [self._column_axis])],
            compute_tile_bounds,
        )
        last_step = build.minimum(time_loop.stop, build.add(first_step, self._steps_per_block))
        body = (Loop(time_loop.index, first_step, last_step, body, loc),)
        extent = (
            Poly.from_value(bottom) - top + (Poly.from_value(bottom_slope) + 1) * self._max_shift
        ).to_expr()
        body = (
            Loop(row_tile, build.ZERO, build.ceildiv(extent, build.maximum(height, 1)), body, loc),
        )
        if self._column_axis and column_bounds:
            extent = (
                Poly.from_value(column_bounds[1])
                - column_bounds[0]
                + self._steps_per_block * self._column_axis.slope
            ).to_expr()
            body = (
                Loop(
                    column_tile,
                    build.ZERO,
                    build.ceildiv(extent, build.maximum(width, 1)),
                    body,
                    loc,
                ),
            )
        cycles = cost_model.scale_cycle_estimate(
            replace(
                time_loop,
                start=build.ZERO,
                stop=Const(self._steps_per_block),
                estimated_cycles=None,
            ),
            1,
        )
        cycles = cost_model.speculate_expr(
            cycles, {time_loop.index: time_loop.start}, frozenset()
        ) or build.real(1e9)
        band_loop = Loop(
            band,
            build.ZERO,
            build.sub(band_count, phase),
            (*self._definitions, *body),
            loc,
            Schedule.THREADS,
            cycles,
        )
        phase_loop = Loop(phase, build.ZERO, Const(1 + bool(self._max_shift)), (band_loop,), loc)
        block_count = build.ceildiv(
            simplify_index(build.sub(time_loop.stop, time_loop.start)), self._steps_per_block
        )
        return (
            *setup,
            Loop(
                block,
                build.ZERO,
                block_count,
                (phase_loop,),
                loc,
                estimated_cycles=cost_model.build_cycle_estimate((time_loop,)),
                remarks=remarks,
            ),
        )


def _clamp_sweeps(
    body: Body,
    axes: list[SkewedAxis],
    compute_bounds: Callable[[SkewedAxis, Node], tuple[list[Poly], list[Poly]]],
) -> Body:
    """Clamp each sweep in `body` to the bounds that `compute_bounds` returns for each of `axes`."""
    result: list[Node] = []
    for node in body:
        if node not in axes[0].positions:
            result.append(map_bodies(node, lambda arm: _clamp_sweeps(arm, axes, compute_bounds)))
            continue
        bounds: dict[Var, tuple[Expr, Expr]] = {}
        tests: list[Expr] = []
        for axis in axes:
            position, (lower_bounds, upper_bounds) = (
                axis.positions[node],
                compute_bounds(axis, node),
            )
            starts, stops = (
                [(bound - position.origin).to_expr() for bound in tile_bounds]
                for tile_bounds in (lower_bounds, upper_bounds)
            )
            if loop := position.loop:
                bounds[loop.index] = (
                    reduce(build.maximum, starts, loop.start),
                    reduce(build.minimum, stops, loop.stop),
                )
            else:
                tests += (build.compare("le", start, build.ZERO) for start in starts)
                tests += (build.compare("gt", stop, build.ZERO) for stop in stops)
        result += branch(
            build.all_of(tests), rewrite((node,), partial(_replace_bounds, bounds)), node.loc
        )
    return tuple(result)


def _replace_bounds(bounds: Mapping[Var, tuple[Expr, Expr]], node: Node) -> Body:
    if not isinstance(node, Loop):
        return (node,)
    start, stop = bounds.get(node.index, (node.start, node.stop))
    schedule = Schedule.VECTOR if is_vector_loop(node) else node.schedule
    schedule = Schedule.PARALLEL if schedule is Schedule.THREADS else schedule
    return (replace(node, start=start, stop=stop, schedule=schedule, estimated_cycles=None),)
