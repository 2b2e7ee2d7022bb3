"""Interleaving of independent recurrences, so that a pipeline reaches an initiation interval of
one.

A map around sweeps is tiled. The columns of a tile are copied on chip, and each step of a sweep
iterates over all of them. A result is then not read until it has left the pipeline.
"""

from collections import defaultdict
from dataclasses import dataclass

from sdfg.ir import build
from sdfg.ir.build import branch
from sdfg.ir.expressions import Const, Expr, Memlet, Var, has_load, variables
from sdfg.ir.nodes import Allocate, Body, Branch, Guard, Loop, Node, RemarkKind, Schedule, Tasklet
from sdfg.ir.printer import format_expr
from sdfg.ir.types import Type
from sdfg.ir.walk import (
    collect_assigned,
    collect_exit_labels,
    demote_to_memory,
    find_nodes,
    find_stores,
    has_loop,
    map_bodies,
    memlets,
    rewrite,
    rewrite_memlets,
    sort_vars,
    substitute_in_body,
)
from sdfg.passes.analysis import loop_bounds
from sdfg.passes.analysis.accesses import get_array_name, get_subscripts, replace_subscripts
from sdfg.passes.analysis.cost_model import get_constant_trip_count, speculate_expr
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.analysis.loop_context import (
    LoopContext,
    add_remark,
    rewrite_bottom_up,
    rewrite_loops,
)
from sdfg.passes.core.region import Refusal, Region, create_variable
from sdfg.passes.core.source_names import format_access
from sdfg.passes.fpga import resource_model
from sdfg.passes.fpga.nests import check_speculative_divisions
from sdfg.passes.fpga.pipelined_loops import estimate_memory_resources
from sdfg.passes.fpga.target_data import get_board
from sdfg.passes.symbolic.polynomial import Poly, simplify_index

MIN_LANES, MAX_LANES = 16, 128
BUFFER_DEPTHS = (4096, 1024, 256, 128)  # The first depth that fits is used.
BOARD_FRACTION = 1 / 8


def interleave_sweeps(region: Region) -> Region:
    """Interleave the iterations of each map in `region` that contains a recurrence."""
    return rewrite_loops(region, rewrite_bottom_up, interleave_loop)


def collect_prologue_constants(region: Region) -> dict[Var, Expr]:
    """Return the inputs that the prologue of `region` sets to constants, such as extents known at
    link time.
    """
    values: dict[Var, Expr] = {}
    for node in region.prologue:
        if isinstance(node, Tasklet) and node.target in region.inputs - collect_assigned(
            region.inspector
        ):
            assert isinstance(node.target, Var)
            value = build.substitute(node.value, values)
            values |= {node.target: value} if isinstance(value, Const) else {}
    return values


def interleave_loop(loop: Loop, context: LoopContext) -> Body:
    """Return the parallel `loop` as tiles of interleaved sweeps, or raise a Refusal."""
    name = loop.index.shown
    inner_loops = list(find_nodes(loop.body, Loop))
    sweeps = [
        inner
        for inner in inner_loops
        if inner.schedule is Schedule.SEQUENTIAL and not has_loop(inner.body)
    ]
    if loop.schedule is not Schedule.PARALLEL or not sweeps or collect_exit_labels(loop.body):
        raise Refusal(f"loop {name} is not a parallel loop around a recurrence", loop.loc)
    max_latency = max(resource_model.estimate_latency(sweep.body) for sweep in sweeps)
    lane_count = min(max(MIN_LANES, 1 << (max_latency - 1).bit_length()), MAX_LANES)
    if (trip_count := get_constant_trip_count(loop) or MIN_LANES) < MIN_LANES // 2:
        raise Refusal(
            f"loop {name} has {trip_count} iterations,"
            f" below the interleaving threshold of {MIN_LANES // 2}",
            loop.loc,
        )
    if has_load(loop.start) or has_load(loop.stop):
        raise Refusal(f"the bounds of loop {name} are loaded from memory", loop.loc)
    check_speculative_divisions((loop,))
    budget = get_board(context.region).compute_budget(BOARD_FRACTION)
    for depth in BUFFER_DEPTHS:
        result = _Interleaver(loop, context.region, lane_count, depth).build_nest()
        if (resources := estimate_memory_resources(result)).can_fit_in(budget):
            return result
    raise Refusal(
        f"the tile buffers of loop {name} need {resources.format_excess(budget)}", loop.loc
    )


@dataclass(frozen=True)
class _TileBuffer:
    """The on-chip copy of the part of an array that a tile accesses: one range of `sweep_axis` per
    lane.
    """

    buffer: Var
    sample: Memlet
    sweep_axis: int | None
    lane_axis: int | None  # The subscript that uses the map's index.
    depth: int


class _Interleaver:
    """Builder of the tiled and interleaved form of the map `loop`."""

    def __init__(self, loop: Loop, region: Region, lane_count: int, depth: int) -> None:
        self._loop = loop
        self._region = region
        self._lane_count = lane_count
        self._max_depth = depth
        self._lane = create_variable("lane")
        self._first = create_variable("first")
        self._active_lanes = create_variable("lanes")
        self._buffers: dict[Var, int] = {}  # Sizes in bytes.
        self._guards: list[Node] = []
        self._loop_variant = collect_assigned(loop.body)

    def build_nest(self) -> Body:
        loop = self._loop
        loc = self._loop.loc
        tile = create_variable(self._loop.index.shown + "_tile")
        body = rewrite(loop.body, self._expand_private_array)
        tile_buffers = self._assign_tile_buffers(body)
        written_buffers = dict.fromkeys(
            tile_buffers[store] for store in find_stores(body) if store in tile_buffers
        )
        body = rewrite_memlets(
            body,
            lambda memlet: (
                self._get_buffer_element(tile_buffers[memlet], memlet)
                if memlet in tile_buffers
                else memlet
            ),
        )
        body = substitute_in_body(body, {loop.index: build.add(self._first, self._lane)})
        jammed_body = self._sink_lane_loop(body, frozenset())
        lane_loops = [
            inner for inner in find_nodes(jammed_body, Loop) if inner.schedule is Schedule.VECTOR
        ]
        expanded_vars = self._loop_variant & frozenset[Var]().union(
            *(summarize_dataflow(inner.body).upward_exposed for inner in lane_loops)
        )
        expanded_vars -= {
            inner.index for inner in find_nodes(jammed_body, Loop)
        } | self._buffers.keys()
        slots = {
            var: self._get_lane_element(self._create_buffer(var.name, var.type, 1), var.type)
            for var in sort_vars(expanded_vars)
        }
        first = build.add(loop.start, build.mul(tile, self._lane_count))
        body = (
            Tasklet(self._first, first, loc),
            Tasklet(
                self._active_lanes,
                build.minimum(build.sub(loop.stop, self._first), self._lane_count),
                loc,
            ),
            *(
                node
                for tile_buffer in dict.fromkeys(tile_buffers.values())
                for node in self._build_copy_nest(tile_buffer, False)
            ),
            *demote_to_memory(jammed_body, slots),
            *(
                node
                for tile_buffer in written_buffers
                for node in self._build_copy_nest(tile_buffer, True)
            ),
        )
        for buffer, size in self._buffers.items():
            body = (Allocate(buffer, Const(size), body, loc),)
        tile_count = build.ceildiv(
            resource_model.assume_extent(simplify_index(build.sub(loop.stop, loop.start))),
            self._lane_count,
        )
        tile_loop = Loop(tile, build.ZERO, tile_count, body, loc, is_scheduled=True)
        return (*self._guards, add_remark(tile_loop, RemarkKind.INTERLEAVED))

    def _create_buffer(self, name: str, type: Type, depth: int) -> Var:
        self._buffers[buffer := create_variable(name, Type.PTR)] = (
            depth * self._lane_count * type.size
        )
        return buffer

    def _get_lane_element(self, buffer: Var, type: Type, position: Expr = build.ZERO) -> Memlet:
        return build.buffer_element(buffer, type, (position, self._lane_count), (self._lane, 1))

    def _reserve_depth(self, length: Expr) -> int:
        """Return the buffer depth for a sweep of `length` steps. A guard falls back to the CPU for
        longer sweeps.
        """
        folded_length = build.substitute(length, collect_prologue_constants(self._region))
        is_known_at_entry = variables(length) <= self._region.inputs - collect_assigned(
            self._region.inspector
        )
        if not is_known_at_entry or speculate_expr(length, {}, frozenset()) is None:
            raise Refusal(
                f"the sweep length {format_expr(length)} is unknown at the region's entry",
                self._loop.loc,
            )
        if isinstance(folded_length, Const):
            return max(folded_length.value, 1)
        condition = build.compare("le", length, Const(self._max_depth))
        self._guards.append(
            Guard(
                condition,
                f"each sweep in loop {self._loop.index.shown} has at most {self._max_depth} steps",
                self._loop.loc,
            )
        )
        return self._max_depth

    def _expand_private_array(self, node: Node) -> Body:
        """Replace `node`, if it is an allocation, with a buffer that has one copy per lane."""
        if not isinstance(node, Allocate):
            return (node,)
        array_memlets = [memlet for memlet, _ in memlets(node.body) if memlet.base == node.pointer]
        if len({memlet.type for memlet in array_memlets}) != 1 or any(
            memlet.offset or not memlet.indices for memlet in array_memlets
        ):
            raise Refusal(f"{node.pointer.shown} is not an array of one scalar type", node.loc)
        type = array_memlets[0].type
        depth = self._reserve_depth(build.floordiv(node.size, type.size))
        buffer = self._create_buffer(node.pointer.name, type, depth)

        def redirect_access(memlet: Memlet) -> Memlet:
            if memlet.base != node.pointer:
                return memlet
            offset = sum(
                (
                    Poly.from_value(subscript.value) * subscript.stride
                    for subscript in memlet.indices
                ),
                Poly(),
            )
            position, remainder = offset.divide(Poly.from_value(type.size))
            if remainder:
                raise Refusal(
                    f"the offset of {format_access(memlet)} is not a multiple of {type.size} bytes",
                    node.loc,
                )
            return self._get_lane_element(buffer, type, position.to_expr())

        return rewrite_memlets(node.body, redirect_access)

    def _assign_tile_buffers(self, body: Body) -> dict[Memlet, _TileBuffer]:
        groups: dict[str, dict[Memlet, None]] = defaultdict(dict)
        for memlet, _ in memlets(body):
            if memlet.base not in self._buffers:
                groups[memlet.container][memlet] = None
        written_containers = {store.container for store in find_stores(body)}
        assignment = dict[Memlet, _TileBuffer]()
        for container, members in groups.items():
            tile_buffers = self._assign_container_buffers(list(members))
            byte_ranges = [
                (
                    tile_buffer.sample.offset,
                    tile_buffer.sample.offset + tile_buffer.sample.type.size,
                )
                for tile_buffer in {*tile_buffers.values()}
            ]
            may_overlap = any(
                a[1] > b[0]
                for a, b in zip(sorted(byte_ranges), sorted(byte_ranges)[1:], strict=False)
            )
            if container in written_containers and (
                may_overlap
                or any(tile_buffer.lane_axis is None for tile_buffer in tile_buffers.values())
            ):
                raise Refusal(
                    f"the tile buffers of {get_array_name(next(iter(members)))}, which is written,"
                    " may overlap",
                    self._loop.loc,
                )
            assignment |= tile_buffers
        return assignment

    def _assign_container_buffers(self, members: list[Memlet]) -> dict[Memlet, _TileBuffer]:
        index, name = self._loop.index, get_array_name(members[0])
        sweep_axes = {
            dimension
            for memlet in members
            for dimension, value in enumerate(get_subscripts(memlet))
            if has_load(value) or variables(value) & self._loop_variant
        }
        extents = self._region.extents.get(members[0].container)
        is_bytewise = any(
            member.indices[-1].stride == build.ONE != Const(member.type.size) for member in members
        )
        if (
            len(sweep_axes) > 1
            or extents is None
            or is_bytewise
            or any(
                has_load(subscript) for member in members for subscript in get_subscripts(member)
            )
        ):
            raise Refusal(
                f"an iteration of loop {index.shown} does not access {name} along a single"
                " dimension with known bounds",
                self._loop.loc,
            )
        axis = min(sweep_axes, default=None)
        tile_buffers = dict[object, _TileBuffer]()
        assignment = {}
        extent = None if axis is None else build.sub(extents[axis].high, extents[axis].low)
        depth = 1 if extent is None else self._reserve_depth(build.add(extent, 1))
        for memlet in members:
            values = dict(enumerate(map(Poly.from_value, get_subscripts(memlet))))
            lane_axes = [
                dimension for dimension, value in values.items() if index in value.variables
            ]
            if (
                len(lane_axes) > 1
                or axis in lane_axes
                or any(index in (values[dimension] - index).variables for dimension in lane_axes)
            ):
                raise Refusal(
                    f"{format_access(memlet)} does not use {index.shown} with coefficient 1 in a"
                    " subscript of its own",
                    self._loop.loc,
                )
            key = (
                tuple(subscript for dimension, subscript in values.items() if dimension != axis),
                memlet.offset,
                memlet.type,
            )
            if key not in tile_buffers:
                buffer = self._create_buffer(name, memlet.type, depth)
                tile_buffers[key] = _TileBuffer(
                    buffer, memlet, axis, min(lane_axes, default=None), depth
                )
            assignment[memlet] = tile_buffers[key]
        return assignment

    def _get_buffer_element(self, tile_buffer: _TileBuffer, memlet: Memlet) -> Memlet:
        position: Expr = build.ZERO
        if tile_buffer.sweep_axis is not None:
            low = self._region.extents[memlet.container][tile_buffer.sweep_axis].low
            position = simplify_index(
                build.sub(get_subscripts(memlet)[tile_buffer.sweep_axis], low)
            )
        element = self._get_lane_element(tile_buffer.buffer, memlet.type, position)
        return (
            element
            if tile_buffer.lane_axis is not None
            else replace_subscripts(element, [position, build.ZERO])
        )

    def _build_copy_nest(self, tile_buffer: _TileBuffer, is_copy_out: bool) -> Body:
        """Return the loops that copy `tile_buffer` in or out.

        They follow memory order, so that accesses form bursts, and stay within the extents that are
        on the board.
        """
        loc, extents = self._loop.loc, self._region.extents[tile_buffer.sample.container]
        values, tests = get_subscripts(tile_buffer.sample), list[Expr]()
        loops: list[tuple[Var, Expr, Expr]] = []
        for axis, extent in enumerate(extents):
            end = build.add(extent.high, 1)
            if axis == tile_buffer.sweep_axis:
                values[axis] = position = create_variable("level")
                loops.append((position, extent.low, end))
            elif axis == tile_buffer.lane_axis:
                start = Poly.from_value(values[axis]) - self._loop.index + self._first
                values[axis] = (start + self._lane).to_expr()
                low = build.maximum((-start + extent.low).to_expr(), 0)
                high = build.minimum((-start + end).to_expr(), self._active_lanes)
                loops.append(
                    (
                        self._lane,
                        build.expect_value(low, 0),
                        build.expect_value(high, self._lane_count),
                    )
                )
            else:
                tests += loop_bounds.build_range_tests(values[axis], extent.low, end)
        memlet = replace_subscripts(tile_buffer.sample, values)
        element = self._get_buffer_element(tile_buffer, memlet)
        body: Body = (
            Tasklet(memlet, element, loc) if is_copy_out else Tasklet(element, memlet, loc),
        )
        for index, first, stop in reversed(loops):
            body = (Loop(index, first, stop, body, loc, Schedule.PARALLEL),)
        return branch(build.all_of(tests), body, loc)

    def _sink_lane_loop(self, body: Body, uniform_vars: frozenset[Var]) -> Body:
        """Wrap each loop-free statement sequence in `body` in a lane loop. `uniform_vars` are equal
        in all lanes.
        """
        result: list[Node] = []
        pending_nodes: list[Node] = []

        def flush_pending_nodes() -> None:
            if pending_nodes:
                loc = pending_nodes[0].loc
                is_active = build.compare("lt", self._lane, self._active_lanes)
                lane_body = (Branch(is_active, tuple(pending_nodes), (), loc),)
                result.append(
                    Loop(
                        self._lane,
                        build.ZERO,
                        Const(self._lane_count),
                        lane_body,
                        loc,
                        Schedule.VECTOR,
                    )
                )
            pending_nodes.clear()

        for node in body:
            if not has_loop((node,)):
                if collect_exit_labels((node,)):
                    raise Refusal(
                        f"a sweep in loop {self._loop.index.shown} has an early exit", node.loc
                    )
                pending_nodes.append(node)
                continue
            flush_pending_nodes()
            control_exprs = (
                (node.start, node.stop)
                if isinstance(node, Loop)
                else (node.condition,)
                if isinstance(node, Branch)
                else ()
            )
            varying_vars = (self._loop_variant - uniform_vars) | {self._lane}
            if not control_exprs or any(
                has_load(expr) or variables(expr) & varying_vars for expr in control_exprs
            ):
                raise Refusal(
                    "the bounds or conditions of a sweep differ between iterations of loop"
                    f" {self._loop.index.shown}",
                    node.loc,
                )
            inner_uniform_vars = (
                uniform_vars | {node.index} if isinstance(node, Loop) else uniform_vars
            )
            result.append(
                map_bodies(
                    node,
                    lambda child_body: self._sink_lane_loop(child_body, inner_uniform_vars),  # noqa: B023
                )
            )
        flush_pending_nodes()
        return tuple(result)
