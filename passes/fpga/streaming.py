"""Sizing of a dataflow graph for a board: its lane count, its maximum grid, and its memory
sections.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from math import ceil

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Memlet, Var, variables
from sdfg.ir.nodes import Guard, Location
from sdfg.ir.printer import format_expr
from sdfg.passes.analysis.accesses import get_array_name
from sdfg.passes.core.region import Refusal, Region
from sdfg.passes.fpga import resource_model
from sdfg.passes.fpga.boards import Board, Resources
from sdfg.passes.fpga.boxes import Box
from sdfg.passes.fpga.dataflow_graph import ArrayVersion, DataflowGraph, Stage
from sdfg.passes.fpga.line_buffers import (
    FIFO_SLACK,
    BufferCapacity,
    compute_fifo_delays,
    compute_windows,
)
from sdfg.passes.fpga.resource_model import Estimate, assume_extent
from sdfg.passes.fpga.target_data import get_board
from sdfg.passes.symbolic.polynomial import Poly, floor_divide

MIN_ROW_PACKS = 4  # A line buffer's write must complete before the next read.
# The maximum rows and columns of a plane, largest first. The second entry is a typical size.
_GRID_LIMITS_BY_RANK = {
    1: [(1, 1)],
    2: [(1, 8192), (1, 4096), (1, 1024)],
    3: [(528, 528), (272, 272), (144, 144), (80, 80)],
}

Bounds = tuple[tuple[Expr, Expr], ...]  # For each dimension, relative to the grid's origin.


@dataclass(frozen=True)
class Section:
    """The location of a version in its array. It mirrors `sdfg::section`, but in bytes."""

    bounds: Bounds
    origin: Expr
    strides: tuple[Expr, ...]


@dataclass(frozen=True)
class StreamingKernel:
    """A dataflow graph with its lane count, buffer sizes and memory sections."""

    graph: DataflowGraph
    lane_count: int
    capacity: BufferCapacity
    fifo_depths: Mapping[tuple[ArrayVersion, Stage], int]
    shape: tuple[Expr, ...]  # Planes, rows and packs.
    domains: Mapping[Stage, Bounds]
    sections: Mapping[ArrayVersion, Section]
    guards: tuple[Guard, ...]
    estimate: Estimate
    quality: tuple[int, bool]  # The lane count, and whether typical grids fit.

    @property
    def arrays(self) -> list[Memlet]:
        return [version.array.sample for version in self.sections]

    @property
    def scalars(self) -> frozenset[Var]:
        """The scalar arguments of the kernel, in addition to those that its nests read."""
        exprs = [*self.shape, *(interval.low for interval in self.graph.grid.intervals)]
        exprs += (
            origin.to_expr()
            for stage in self.domains
            for _, origin in stage.aligned_nest.origins.values()
        )
        for section in self.sections.values():
            exprs += (section.origin, *section.strides)
        for bounds in (
            *self.domains.values(),
            *(array_section.bounds for array_section in self.sections.values()),
        ):
            exprs += (bound for interval in bounds for bound in interval)
        return frozenset[Var]().union(*map(variables, exprs))


def plan_streaming_kernel(
    graph: DataflowGraph, region: Region, budget: Resources
) -> StreamingKernel:
    """Return the widest configuration of `graph` that fits `budget`, or raise a Refusal."""
    loc = graph.stages[0].aligned_nest.nest.loc
    sizes = [interval.size for interval in graph.grid.intervals]
    for size in sizes[3 - graph.rank :]:
        if not variables(size) <= region.inputs:
            raise Refusal(
                f"the grid extent {format_expr(size)} is not invariant in the region", loc
            )
    memory_boxes = {source: source.demanded_box for source in graph.sources} | dict(graph.sinks)
    for version in memory_boxes:
        if version.array.container not in region.extents:
            raise Refusal(f"the subscript range of {version.name} is unknown", loc)
    for lane_count, shape, capacity, fits_typical_grid in _generate_configurations(graph):
        fifo_depths = {
            edge: capacity.count_packs(delay) + FIFO_SLACK
            for edge, delay in compute_fifo_delays(graph, lane_count).items()
        }
        resources = _estimate_resources(graph, lane_count, capacity, fifo_depths)
        if resources.can_fit_in(budget):
            return StreamingKernel(
                graph,
                lane_count,
                capacity,
                fifo_depths,
                shape,
                {
                    stage: _compute_relative_bounds(
                        stage.aligned_nest.domain, graph, stage.aligned_nest.nest.conditions
                    )
                    for stage in graph.stages
                },
                {
                    version: _build_section(version, box, graph, region)
                    for version, box in memory_boxes.items()
                },
                tuple(_build_guards(graph, lane_count, shape, capacity, loc)),
                _estimate_launch(graph, lane_count, resources, get_board(region)),
                (lane_count, fits_typical_grid),
            )
    raise Refusal(f"the smallest dataflow kernel needs {resources.format_excess(budget)}", loc)


def _list_versions(graph: DataflowGraph) -> list[ArrayVersion]:
    return [
        *graph.sources,
        *(version for stage in graph.stages for version in stage.outputs.values()),
    ]


def _generate_configurations(
    graph: DataflowGraph,
) -> Iterator[tuple[int, tuple[Expr, ...], BufferCapacity, bool]]:
    """Yield the lane counts, shapes and capacities for `graph`, widest first, because memory
    delivers one word per cycle.
    """
    max_lanes = resource_model.WORD_BYTES // max(
        4, *(version.array.sample.type.size for version in _list_versions(graph))
    )
    row_radius = max(
        (abs(access.offset[1]) for stage in graph.stages for access in stage.reads.values()),
        default=0,
    )
    planes, rows, columns = (interval.size for interval in graph.grid.intervals)
    for lane_count in (max_lanes >> halvings for halvings in range(max_lanes.bit_length())):
        shape = (
            build.maximum(planes, 1),
            build.maximum(rows, 2 * row_radius + 1),
            build.maximum(
                floor_divide(Poly.from_value(columns) + (lane_count - 1), lane_count).to_expr(),
                MIN_ROW_PACKS,
            ),
        )
        for position, (max_rows, max_columns) in enumerate(_GRID_LIMITS_BY_RANK[graph.rank]):
            row = shape[2].value if isinstance(shape[2], Const) else ceil(max_columns / lane_count)
            plane = row * (shape[1].value if isinstance(shape[1], Const) else max_rows)
            yield lane_count, shape, BufferCapacity(plane, row), position < 2


def _build_guards(
    graph: DataflowGraph,
    lane_count: int,
    shape: tuple[Expr, ...],
    capacity: BufferCapacity,
    loc: Location,
) -> Iterator[Guard]:
    offsets = [access.offset for stage in graph.stages for access in stage.reads.values()]
    limits = (
        ("plane", build.mul(shape[1], shape[2]), capacity.plane),
        ("row", shape[2], capacity.row),
    )
    for dimension, (unit, packs, max_packs) in enumerate(limits):
        if any(offset[dimension] for offset in offsets):
            reason = f"a {unit} fits buffers of {max_packs * lane_count} elements"
            yield Guard(build.compare("le", packs, Const(max_packs)), reason, loc)
    for version in (*graph.sources, *graph.sinks):
        if version.array.axes[-1] is not None:
            yield build_contiguity_guard(version.array.sample, loc)


def build_contiguity_guard(memlet: Memlet, loc: Location) -> Guard:
    test = build.compare("eq", memlet.indices[-1].stride, Const(memlet.type.size))
    return Guard(test, f"the rows of {get_array_name(memlet)} are contiguous", loc)


def _compute_relative_bounds(
    box: Box, graph: DataflowGraph, conditions: tuple[Expr, ...] = ()
) -> Bounds:
    """Return the bounds of `box` relative to the grid of `graph`. They are empty unless all
    `conditions` hold.
    """
    (low, high), *inner_bounds = (
        (
            (Poly.from_value(interval.low) - grid_interval.low).to_expr(),
            (Poly.from_value(interval.high) - grid_interval.low).to_expr(),
        )
        for interval, grid_interval in zip(box.intervals, graph.grid.intervals, strict=True)
    )
    return (low, build.select(build.all_of(conditions), high, low)), *inner_bounds


def _build_section(
    version: ArrayVersion, box: Box, graph: DataflowGraph, region: Region
) -> Section:
    """Return the section for `box` of `version`, clipped to the extents of `region`, because only
    these are on the board.
    """
    array = version.array
    extents, subscripts = region.extents[array.container], array.sample.indices
    tests = (
        build.compare("le", *pair)
        for axis, value in array.invariant_subscripts
        for pair in ((extents[axis].low, value.to_expr()), (value.to_expr(), extents[axis].high))
    )
    origin = sum(
        (value * subscripts[axis].stride for axis, value in array.invariant_subscripts), Poly()
    )
    bounds = list(_compute_relative_bounds(box, graph, tuple(tests)))
    for dimension, axis in enumerate(array.axes):
        if axis is not None:
            corner = graph.bases[array, dimension] + version.shift[dimension]
            corner += graph.grid.intervals[dimension].low
            origin += corner * subscripts[axis].stride
            bounds[dimension] = (
                build.maximum(bounds[dimension][0], (-corner + extents[axis].low).to_expr()),
                build.minimum(bounds[dimension][1], (-corner + extents[axis].high + 1).to_expr()),
            )
    strides = (build.ZERO if axis is None else subscripts[axis].stride for axis in array.axes)
    return Section(tuple(bounds), origin.to_expr(), tuple(strides))


def _estimate_resources(
    graph: DataflowGraph,
    lane_count: int,
    capacity: BufferCapacity,
    fifo_depths: Mapping[tuple[ArrayVersion, Stage], int],
) -> Resources:
    memory_versions = (*graph.sources, *graph.sinks)
    parts = [
        resource_model.WIDE_PORT * len(memory_versions),
        Resources(ports=len({endpoint.array for endpoint in memory_versions})),
    ]
    for stage in graph.stages:
        parts.append(resource_model.estimate_logic(stage.body) * lane_count)
        for version, window in compute_windows(stage, lane_count).items():
            lengths = (fifo_depths[version, stage], *map(capacity.count_packs, window.delays))
            parts += (
                resource_model.estimate_storage(length, lane_count * version.array.sample.type.size)
                for length in lengths
            )
    return sum(parts, Resources())


def _estimate_launch(
    graph: DataflowGraph, lane_count: int, resources: Resources, board: Board
) -> Estimate:
    def estimate_traffic(version: ArrayVersion, box: Box) -> Expr:
        """Estimate the bytes transferred for `box` of `version`.

        An array that lacks a dimension is read again for each index of that dimension, unless it
        also lacks all inner dimensions.
        """
        axes = version.array.axes
        intervals = (
            interval
            for dimension, interval in enumerate(box.intervals)
            if any(axis is not None for axis in axes[dimension:])
        )
        return build.multiply_all(
            [
                Const(version.array.sample.type.size),
                *(assume_extent(interval.size) for interval in intervals),
            ]
        )

    reads = [estimate_traffic(version, version.demanded_box) for version in graph.sources]
    writes = [estimate_traffic(*sink) for sink in graph.sinks.items()]
    planes, rows, columns = (assume_extent(interval.size) for interval in graph.grid.intervals)
    row = build.add(build.maximum(build.ceildiv(columns, lane_count), MIN_ROW_PACKS), 1)
    # The last stage is delayed by the sum of all lookaheads.
    lookaheads = [
        max(
            (window.lookahead for window in compute_windows(stage, lane_count).values()),
            default=(0, 0, 0),
        )
        for stage in graph.stages
    ]
    delay_planes, delay_rows, _ = map(sum, zip(*lookaheads, strict=True))
    steps = build.mul(build.add(build.mul(build.add(planes, delay_planes), rows), delay_rows), row)
    fill_cycles = 2 * resource_model.MEMORY_LATENCY + sum(
        resource_model.estimate_latency(stage.body) for stage in graph.stages
    )
    bytes_by_bank: dict[str, Expr] = {}
    for version, byte_count in zip((*graph.sources, *graph.sinks), reads + writes, strict=True):
        name = version.array.container
        bytes_by_bank[name] = build.add(bytes_by_bank.get(name, build.ZERO), byte_count)
    memory_cycles = (
        build.ceildiv(byte_count, board.bank_rate) for byte_count in bytes_by_bank.values()
    )
    cycles = build.add(reduce(build.maximum, memory_cycles, steps), fill_cycles)
    stage_count = len(graph.stages)
    description = (
        f"a pipeline of {stage_count} stage{'s' if stage_count > 1 else ''}, {lane_count} wide"
    )
    return Estimate(
        description,
        cycles,
        resource_model.sum_expressions(reads),
        resource_model.sum_expressions(writes),
        resources,
    )
