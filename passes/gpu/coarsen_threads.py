"""Thread coarsening: each thread of a small kernel computes several rows.

This keeps more loads in flight, and lets a stencil reuse adjacent rows from registers.
"""

from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.build import branch
from sdfg.ir.expressions import variables
from sdfg.ir.nodes import Allocate, Body, Loop, Node, Schedule
from sdfg.ir.walk import (
    find_nodes,
    has_loop,
    measure_code_size,
    rewrite,
    rewrite_memlets,
    substitute_in_body,
)
from sdfg.passes.analysis.accesses import simplify_subscripts
from sdfg.passes.core.region import Region, create_variable
from sdfg.passes.gpu.grids import sort_by_hardware_axis
from sdfg.passes.symbolic.polynomial import simplify_index

ROWS_PER_THREAD = 4
MAX_CODE_SIZE = 250


def coarsen_threads(region: Region) -> Region:
    """Coarsen the two-dimensional rectangular grids in `region` by `ROWS_PER_THREAD` rows."""
    return replace(region, body=rewrite(region.body, _coarsen_grid))


def _coarsen_grid(rows: Node) -> Body:
    match rows:
        case Loop(
            schedule=Schedule.GRID, body=(Loop(schedule=Schedule.GRID, body=body) as columns,)
        ):
            is_rectangle = rows.index not in variables(columns.start) | variables(columns.stop)
            is_small = (
                not has_loop(body)
                and measure_code_size(body) <= MAX_CODE_SIZE
                and not any(find_nodes(body, Allocate))
            )
            if (
                not (is_rectangle and is_small)
                or rows.estimated_cycles
                or sort_by_hardware_axis([rows, columns])[0] is rows
            ):
                return (rows,)
        case _:
            return (rows,)
    tile, loc = create_variable(rows.index.shown + "_tile"), rows.loc
    first = build.add(rows.start, build.mul(tile, ROWS_PER_THREAD))
    copies = (
        node
        for offset in range(ROWS_PER_THREAD)
        for node in substitute_in_body(body, {rows.index: build.add(first, offset)})
    )
    remainder_loop = replace(rows, start=first, body=body, schedule=Schedule.SEQUENTIAL, remarks=())
    is_full_tile = build.compare("le", build.add(first, ROWS_PER_THREAD), rows.stop)
    thread_body = branch(
        is_full_tile, rewrite_memlets(tuple(copies), simplify_subscripts), loc, (remainder_loop,)
    )
    tile_count = build.ceildiv(simplify_index(build.sub(rows.stop, rows.start)), ROWS_PER_THREAD)
    return (
        replace(
            rows,
            index=tile,
            start=build.ZERO,
            stop=tile_count,
            body=(replace(columns, body=thread_body),),
        ),
    )
