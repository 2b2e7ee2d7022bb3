"""Wavefront tiling: tiles of rows and wavefronts, executed by diagonals of independent tiles."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

import islpy as isl

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Var
from sdfg.ir.nodes import Body, Branch, Loop, Schedule, Tasklet
from sdfg.ir.types import Type
from sdfg.ir.walk import rewrite_memlets, substitute_in_body
from sdfg.passes.analysis import loop_bounds
from sdfg.passes.analysis.accesses import simplify_subscripts
from sdfg.passes.analysis.instances import Statement, compute_value_hull, generate_loops
from sdfg.passes.core.region import create_variable
from sdfg.passes.symbolic import affine
from sdfg.passes.symbolic.polynomial import Poly, simplify_index
from sdfg.passes.symbolic.value_ranges import EMPTY_BOUND


@dataclass(frozen=True)
class TileShape:
    """A tile's size: `strip_count` strips of `row_count` rows, by `front_count` wavefronts."""

    row_count: int
    strip_count: int
    front_count: int


@dataclass(frozen=True)
class WavefrontSchedule:
    """A permutable schedule: no dependence between `points` decreases `row` or `front`."""

    points: Statement
    row: Expr
    front: Expr

    def build_tiles(
        self, shape: TileShape, build_strip: Callable[[Statement, Poly], Body], cycles: Expr
    ) -> Loop:
        """Return the loop over diagonals of tiles of `shape`.

        `build_strip` generates the code of one strip from its points and its first row.
        """
        loc, height = self.points.loop_locations[-2], shape.row_count * shape.strip_count
        diagonal, tile, strip = map(create_variable, ("diagonal", "tile", "strip"))
        row_bounds, front_bounds = (
            compute_value_hull([(coordinate, self.points)]) for coordinate in (self.row, self.front)
        )
        tile_row = Poly.from_value(tile) * height + row_bounds[0]
        tile_front = (Poly.from_value(diagonal) - tile) * shape.front_count + front_bounds[0]

        def restrict_to_rows(first_row: Poly, row_count: int) -> Statement:
            return self.points.restrict_domain(
                *loop_bounds.build_range_tests(
                    self.row, first_row.to_expr(), (first_row + row_count).to_expr()
                ),
                *loop_bounds.build_range_tests(
                    self.front, tile_front.to_expr(), (tile_front + shape.front_count).to_expr()
                ),
            )

        if shape.strip_count == 1:
            body = build_strip(restrict_to_rows(tile_row, height), tile_row)
        else:
            strip_row = tile_row + Poly.from_value(strip) * shape.row_count
            body = build_strip(restrict_to_rows(strip_row, shape.row_count), strip_row)
            body = (Loop(strip, build.ZERO, Const(shape.strip_count), body, loc),)
        # The bounds exclude empty tiles, so that the threads' loads are balanced.
        start, stop = compute_value_hull(
            [
                (
                    tile,
                    replace(
                        restrict_to_rows(tile_row, height), indices=(*self.points.indices, tile)
                    ),
                )
            ]
        )
        row_tiles, front_tiles = (
            build.ceildiv(simplify_index(build.sub(high, low)), size)
            for (low, high), size in ((row_bounds, height), (front_bounds, shape.front_count))
        )
        diagonal_count = build.maximum(build.sub(build.add(row_tiles, front_tiles), 1), 1)
        diagonal_cycles = build.op("div", (cycles, build.cast(diagonal_count, Type.F64)), Type.F64)
        tile_loop = Loop(tile, start, stop, body, loc, Schedule.PARALLEL, diagonal_cycles)
        return Loop(
            diagonal, build.ZERO, diagonal_count, (tile_loop,), loc, estimated_cycles=cycles
        )


def jam_strip_rows(
    points: Statement, first_row: Poly, row_count: int, skew: int, outer_domain: isl.Set
) -> Body:
    """Generate the code for one strip of `points`, scheduled by wavefront and row.

    The wavefronts that cross all `row_count` rows are unrolled.
    """
    (row, column), front, loc = points.indices, create_variable("front"), points.loop_locations[-1]
    lanes = [
        {
            row: (first_row + lane).to_expr(),
            column: (Poly.from_value(front) - (first_row + lane) * skew).to_expr(),
        }
        for lane in range(row_count)
    ]

    def find_crossing_fronts(lane: dict[Var, Expr]) -> isl.Set:
        lane_points = points.restrict_domain(*(build.compare("eq", *pair) for pair in lane.items()))
        return affine.project_out(lane_points.domain, points.indices)

    full_fronts = (
        reduce(isl.Set.intersect, map(find_crossing_fronts, lanes))
        .intersect(outer_domain)
        .coalesce()
    )
    if full_fronts.n_basic_set() != 1:
        return generate_loops([points], outer_domain)
    start = create_variable("first_front")
    stop = create_variable("last_front")
    phase = create_variable("part")
    bounds = compute_value_hull(
        [(front, replace(points, indices=(front,), domain=full_fronts))], may_be_empty=True
    )
    jammed_body = tuple(node for lane in lanes for node in substitute_in_body(points.body, lane))
    steady_loop = Loop(front, start, stop, rewrite_memlets(jammed_body, simplify_subscripts), loc)
    # The partial wavefronts before and after the steady state share one copy of the code.
    low, high = create_variable("low"), create_variable("high")
    is_epilogue = build.cast_to_bool(phase)
    phase_body = (
        Tasklet(low, build.select(is_epilogue, stop, Const(-EMPTY_BOUND)), loc),
        Tasklet(high, build.select(is_epilogue, Const(EMPTY_BOUND), start), loc),
        *generate_loops(
            [points.restrict_domain(*loop_bounds.build_range_tests(points.schedule[0], low, high))],
            outer_domain,
        ),
        Branch(is_epilogue, (), (steady_loop,), loc),
    )
    return (
        *(Tasklet(var, bound, loc) for var, bound in zip((start, stop), bounds, strict=True)),
        Loop(phase, build.ZERO, Const(2), phase_body, loc),
    )
