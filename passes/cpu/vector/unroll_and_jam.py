"""Unroll-and-jam (outer-loop vectorization): a strip of an outer map becomes the innermost loop.

This turns column-wise traversals into row-wise ones, and interleaves independent reductions and
recurrences while preserving the order of each. Scalars and private arrays are expanded to one copy
per lane.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from itertools import groupby

from sdfg.ir import build
from sdfg.ir.build import branch
from sdfg.ir.expressions import Const, Expr, Index, Memlet, Var, collect_loads, variables
from sdfg.ir.nodes import Allocate, Body, Loop, Node, Remark, RemarkKind, Schedule, Tasklet
from sdfg.ir.types import Type
from sdfg.ir.walk import (
    collect_assigned,
    count_nodes,
    demote_to_memory,
    find_nodes,
    find_stores,
    get_bodies,
    has_loop,
    map_bodies,
    memlets,
    rewrite_memlets,
    sort_vars,
    walk,
)
from sdfg.passes.analysis.accesses import get_array_name
from sdfg.passes.analysis.cost_model import (
    VECTOR_SPEEDUP,
    Stride,
    classify_stride,
    scale_cycle_estimate,
)
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.analysis.loop_context import LoopContext, rewrite_loops, rewrite_top_down
from sdfg.passes.analysis.vector_legality import find_vectorization_blocker
from sdfg.passes.core.region import THREAD_COUNT, Refusal, Region, create_variable
from sdfg.passes.core.runtime_limits import MAX_WIDENED_BYTES
from sdfg.passes.loops.jam_cost_model import (
    NARROW_LANES,
    can_jam,
    collect_lane_bodies,
    collect_varying_vars,
    estimate_jammed_cycles,
    estimate_unjammed_cycles,
    find_invariant_gathers,
    is_reorderable_reduction,
    is_uniform,
)
from sdfg.passes.loops.split_at_diagonal import (
    find_diagonal_tests,
    split_at_diagonal,
    split_common_iterations,
)
from sdfg.passes.symbolic.polynomial import Poly, simplify_index

WIDE_LANES = 256  # Makes the rows of a strip long enough for the prefetcher.
WIDEST_LANES = 2048  # For a single inner loop, where no other loop reuses the strip.
MEDIUM_LANES = 32  # For lanes that have private arrays or enlarge a slow diagonal block.
MIN_SPEEDUP = 1.25
SHORT_REDUCTION_LENGTH = 48
MAX_VERSIONED_NODES = 16  # The largest body that is generated twice.
_CONFLICT_STRIDE_BYTES = 2048


def unroll_and_jam(region: Region) -> Region:
    """Apply unroll-and-jam to the outermost profitable maps in `region`."""
    return rewrite_loops(region, rewrite_top_down, jam_loop)


def jam_loop(loop: Loop, context: LoopContext) -> Body:
    """Strip-mine the map `loop` and sink each strip into its inner loops, or raise a Refusal."""
    _, common_body = split_common_iterations(
        loop.body, loop.index, create_variable("first"), create_variable("last")
    )
    common_loop = replace(loop, body=common_body)
    if not can_jam(common_loop):
        raise Refusal(
            f"loop {loop.index.shown} is not a map of at least {NARROW_LANES} iterations"
            " around a loop with uniform bounds",
            loop.loc,
        )
    cycles, is_contiguous = estimate_jammed_cycles(common_loop)
    unjammed_cycles = estimate_unjammed_cycles(loop)
    is_profitable = (
        build.TRUE if cycles * MIN_SPEEDUP <= unjammed_cycles else _build_short_reduction_test(loop)
    )
    if is_profitable == build.FALSE:
        raise Refusal(
            f"loop {loop.index.shown} costs an estimated {cycles:.0f} cycles when jammed and"
            f" {unjammed_cycles:.0f} otherwise, a speedup below the minimum of {MIN_SPEEDUP}",
            loop.loc,
        )
    has_arrays = any(isinstance(node, Allocate) for node in walk(loop.body))
    has_diagonal = any(
        find_diagonal_tests(inner, loop.index) for inner in find_nodes(loop.body, Loop)
    )
    has_diagonal |= common_body != loop.body
    is_sliding_window = not has_arrays and _is_sliding_window(common_loop)
    lane_count = MEDIUM_LANES if has_arrays or has_diagonal or is_sliding_window else WIDE_LANES
    if is_sliding_window and not has_diagonal:  # Keep the vector count, to hide latency.
        lane_count *= max(context.region.settings.machine.vector_bytes // 32, 1)
    if (
        lane_count == WIDE_LANES
        and not context.is_in_parallel_loop
        and sum(1 for _ in find_nodes(loop.body, Loop)) == 1
    ):
        lane_count = WIDEST_LANES
    lane_count = lane_count if is_contiguous else NARROW_LANES
    lane_count = context.region.settings.tuning.lanes or lane_count
    is_profitable = build.all_of((is_profitable, _build_expansion_guard(loop, lane_count)))
    if is_profitable == build.FALSE:
        raise Refusal(
            f"{lane_count} copies of the private arrays of loop {loop.index.shown}"
            f" would exceed {MAX_WIDENED_BYTES} bytes",
            loop.loc,
        )
    strips = _build_strip_loop(
        loop, lane_count, context, has_fixed_width=is_sliding_window or not is_contiguous
    )
    if lane_count >= WIDE_LANES and count_nodes(loop.body) <= MAX_VERSIONED_NODES:
        is_conflict_free = _build_conflict_free_test(loop, max_arrays=0)
        if is_conflict_free != build.TRUE and variables(is_conflict_free).isdisjoint(
            collect_assigned((loop,))
        ):
            narrow_strips = _build_strip_loop(loop, NARROW_LANES, context, has_fixed_width=True)
            strips = branch(is_conflict_free, strips, loop.loc, narrow_strips)
    if has_diagonal and not context.region.settings.force:
        trip_count = simplify_index(build.sub(loop.stop, loop.start))
        is_profitable = build.all_of(
            (is_profitable, build.compare("ge", trip_count, Const(3 * lane_count)))
        )
    return branch(is_profitable, strips, loop.loc, (loop,))


def _build_expansion_guard(loop: Loop, lane_count: int) -> Expr:
    """Return the test that `lane_count` copies of the arrays of `loop` fit `MAX_WIDENED_BYTES`."""
    varying_vars = collect_varying_vars(loop)

    def build_peak_bytes(body: Body) -> Expr:
        peaks = []
        for node in body:
            if not (is_uniform(node, varying_vars) and any(find_nodes((node,), Allocate))):
                continue
            peak = build_peak_bytes(sum(get_bodies(node), ()))
            if isinstance(node, Allocate):
                if variables(node.size) & collect_assigned((loop,)):
                    raise Refusal(
                        f"the size of {node.pointer.shown} varies within loop {loop.index.shown}",
                        node.loc,
                    )
                peak = build.add(peak, node.size)
            peaks.append(peak)
        return reduce(build.maximum, peaks) if peaks else build.ZERO

    return build.compare("le", build_peak_bytes(loop.body), Const(MAX_WIDENED_BYTES // lane_count))


def _build_short_reduction_test(loop: Loop) -> Expr:
    """Return the test that a reassociable reduction in `loop` is too short to vectorize alone."""
    for inner in find_nodes(loop.body, Loop):
        trip_count = simplify_index(build.sub(inner.stop, inner.start))
        is_real = any(
            var.type.is_real
            for var in summarize_dataflow(inner.body).upward_exposed & collect_assigned(inner.body)
        )
        is_invariant = variables(trip_count).isdisjoint(collect_assigned((loop,)))
        if (
            is_real
            and is_invariant
            and not has_loop(inner.body)
            and is_reorderable_reduction(inner.body)
        ):
            return build.compare("lt", trip_count, Const(SHORT_REDUCTION_LENGTH))
    return build.FALSE


def _is_sliding_window(loop: Loop) -> bool:
    """Return whether `loop` only accumulates over cached windows, as a convolution does.

    For such a nest, a few lanes in registers are faster than many lanes in memory.
    """
    innermost_loops = [inner for inner in find_nodes(loop.body, Loop) if not has_loop(inner.body)]
    strides = (
        classify_stride(memlet, inner.index)
        for inner in innermost_loops
        for memlet, _ in memlets(inner.body)
        if loop.index in variables(memlet)
    )
    stride_kinds = set(strides)
    is_small = count_nodes(loop.body) <= MAX_VERSIONED_NODES
    has_no_stores = not any(store for inner in innermost_loops for store in find_stores(inner.body))
    return (
        is_small
        and has_no_stores
        and Stride.UNIT in stride_kinds
        and stride_kinds <= {Stride.UNIT, Stride.NONE}
    )


def _build_strip_loop(
    loop: Loop, lane_count: int, context: LoopContext, has_fixed_width: bool
) -> Body:
    """Return `loop` as a map over jammed strips of `lane_count` lanes.

    With `has_fixed_width`, full strips have a constant trip count, so the lanes' scalars can stay
    in registers.
    """
    loc, strip = loop.loc, create_variable(loop.index.shown + "_strip")
    trip_count = simplify_index(build.sub(loop.stop, loop.start))
    width: Expr = Const(lane_count)
    prologue: Body = ()
    if lane_count >= WIDE_LANES and not context.is_in_parallel_loop:
        width = create_variable("lanes")
        prologue = (Tasklet(width, _compute_balanced_width(trip_count, lane_count), loc),)
    first = (Poly.from_value(loop.start) + Poly.from_value(strip) * width).to_expr()
    end = simplify_index(build.add(first, width))
    stop = build.minimum(loop.stop, end)

    written_containers = frozenset(store.container for store in find_stores(context.region.body))

    def jam_strip(strip_stop: Expr) -> tuple[Body, bool]:
        body, _ = split_common_iterations(loop.body, loop.index, first, build.sub(strip_stop, 1))
        jammer = StripJammer(
            replace(loop, body=body), first, strip_stop, lane_count, written_containers
        )
        return jammer.jam_body(body), jammer.is_vector

    body, is_vector = jam_strip(end if has_fixed_width else stop)
    if has_fixed_width and lane_count > NARROW_LANES:
        body = branch(build.compare("le", end, loop.stop), body, loc, jam_strip(stop)[0])
    elif has_fixed_width:
        remainder_loop = replace(loop, schedule=Schedule.SEQUENTIAL, remarks=(), is_scheduled=True)
        remainder_loop = replace(remainder_loop, start=first, stop=stop)
        is_full = build.all_of(
            (build.compare("le", end, loop.stop), _build_conflict_free_test(loop))
        )
        body = branch(is_full, body, loc, (remainder_loop,))
    kind = RemarkKind.OUTER_VECTORIZED if is_vector else RemarkKind.UNROLLED_AND_JAMMED
    remarks = (
        *loop.remarks,
        Remark.create_applied(loc, RemarkKind.TILED),
        Remark.create_applied(loc, kind),
    )
    strip_count = build.ceildiv(trip_count, build.maximum(width, 1))
    cycles = scale_cycle_estimate(loop, 1 / VECTOR_SPEEDUP if is_vector else 1)
    return (
        *prologue,
        Loop(strip, build.ZERO, strip_count, body, loc, Schedule.PARALLEL, cycles, remarks),
    )


def _build_conflict_free_test(loop: Loop, max_arrays: int = 1) -> Expr:
    """Return the condition that the rows of the lanes of `loop` cause no cache conflict misses.

    Rows whose stride is a multiple of a large power of two map to the same cache sets. Those sets
    hold the lanes of `max_arrays` arrays: one for narrow strips, and none for wide strips.
    """
    innermost_loops = (inner for inner in find_nodes(loop.body, Loop) if not has_loop(inner.body))
    strides = max(
        (_collect_lane_strides(inner, loop.index) for inner in innermost_loops), key=len, default={}
    )
    if len(strides) <= max_arrays:
        return build.TRUE
    remainders = (
        build.op("bitand", (stride, Const(_CONFLICT_STRIDE_BYTES - 1)), Type.I64)
        for stride in strides.values()
    )
    return build.any_of(dict.fromkeys(map(build.cast_to_bool, remainders)))


def _collect_lane_strides(inner: Loop, lane: Var) -> dict[str, Expr]:
    """Return the row stride of each container in which `inner` traverses a row per `lane`."""
    return {
        memlet.container: subscript.stride
        for memlet, _ in memlets(inner.body)
        for subscript in memlet.indices[:-1]
        if lane in variables(subscript.value) and inner.index in variables(memlet)
    }


def _compute_balanced_width(trip_count: Expr, max_width: int) -> Expr:
    """Return a strip width that gives each thread equally many strips of `trip_count`.

    The width is a whole number of vectors, and at most `max_width`.
    """
    rounds = build.maximum(build.ceildiv(trip_count, build.mul(THREAD_COUNT, max_width)), 1)
    width = build.ceildiv(trip_count, build.mul(rounds, THREAD_COUNT))
    return build.maximum(build.mul(build.ceildiv(width, 16), 16), 16)


class StripJammer:
    """Rewriter that runs the iterations `first <= index < stop` of `loop` as innermost lanes."""

    def __init__(
        self,
        loop: Loop,
        first: Expr,
        stop: Expr,
        lane_count: int,
        written_containers: frozenset[str],
    ) -> None:
        """`written_containers` are those that the whole region stores to."""
        self.is_vector = False
        self._written_containers = written_containers
        self._loop, self._first, self._stop, self._lane_count = loop, first, stop, lane_count
        self._varying_vars = collect_varying_vars(loop)
        self._lane = simplify_index(build.sub(loop.index, first))
        lane_bodies = [body for body, _, _ in collect_lane_bodies(loop.body, self._varying_vars)]
        exposed_vars = frozenset[Var]().union(
            *(summarize_dataflow(body).upward_exposed for body in lane_bodies)
        )
        scalars = (
            exposed_vars
            & self._varying_vars
            & frozenset[Var]().union(*map(collect_assigned, lane_bodies))
        )
        self._lane_slots = {
            var: self._create_lane_slot(var.shown, var.type) for var in sort_vars(scalars)
        }

    def _create_lane_slot(self, name: str, type: Type) -> Memlet:
        return build.buffer_element(
            create_variable(name + "_lanes", Type.PTR), type, (self._lane, 1)
        )

    def jam_body(self, body: Body) -> Body:
        """Sink the lane loop into `body`, and allocate the expanded scalars around it."""
        return self._allocate_slots(self.sink_lane_loop(body), self._lane_slots.values())

    def _allocate_slots(self, body: Body, slots: Iterable[Memlet]) -> Body:
        for slot in slots:
            assert isinstance(slot.base, Var)
            body = (
                Allocate(slot.base, Const(self._lane_count * slot.type.size), body, self._loop.loc),
            )
        return body

    def sink_lane_loop(self, body: Body) -> Body:
        result: list[Node] = []
        for are_uniform, group in groupby(body, lambda node: is_uniform(node, self._varying_vars)):
            nodes = tuple(group)
            if are_uniform:
                result += (new_node for node in nodes for new_node in self._sink_into_node(node))
            else:
                result.append(self._build_lane_loop(nodes))
        return tuple(result)

    def _sink_into_node(self, node: Node) -> Body:
        if isinstance(node, Loop):
            parts = split_at_diagonal(node, self._loop.index, self._first, self._stop)
            return tuple(new_node for part in parts for new_node in self._sink_into_loop(part))
        if isinstance(node, Allocate):
            node = replace(
                node, size=build.mul(node.size, self._lane_count), body=self._expand_array(node)
            )
        return (map_bodies(node, self.sink_lane_loop),)

    def _sink_into_loop(self, loop: Loop) -> Body:
        """Sink the lane loop into `loop`, after gathering its invariant loads into lane arrays."""
        # Dependence analysis takes an element's outer subscripts from the load of its row pointer,
        # so that load must stay in place if the element's container can carry a dependence.
        row_pointers = {
            load
            for memlet, _ in memlets(loop.body)
            if memlet.container in self._written_containers
            for load in collect_loads(memlet.base)
        }
        packed_loads = {
            load: self._create_lane_slot(get_array_name(load), load.type)
            for load in find_invariant_gathers(loop, self._loop.index)
            if load not in row_pointers
        }
        body = self.sink_lane_loop(
            rewrite_memlets(loop.body, lambda memlet: packed_loads.get(memlet, memlet))
        )
        loop = replace(loop, body=body, schedule=Schedule.SEQUENTIAL, is_scheduled=True)
        if not packed_loads:
            return (loop,)
        gather = tuple(Tasklet(slot, load, loop.loc) for load, slot in packed_loads.items())
        nodes = self._allocate_slots((self._build_lane_loop(gather), loop), packed_loads.values())
        return branch(build.compare("lt", loop.start, loop.stop), nodes, loop.loc)

    def _expand_array(self, node: Allocate) -> Body:
        """Return the body of the allocation `node` with one copy of its array per lane.

        The copies are interleaved by element if possible, and otherwise consecutive.
        """
        array_memlets = [memlet for memlet, _ in memlets(node.body) if memlet.base == node.pointer]
        sizes = {memlet.type.size for memlet in array_memlets}
        can_interleave = len(sizes) == 1 and all(
            memlet.indices[-1].stride != Const(1) or memlet.type.size == 1
            for memlet in array_memlets
        )

        def expand_access(memlet: Memlet) -> Expr:
            if memlet.base != node.pointer:
                return memlet
            if not can_interleave:
                return replace(memlet, path=(Index(self._lane, node.size), *memlet.path))
            subscripts = [
                Index(subscript.value, build.mul(subscript.stride, self._lane_count))
                for subscript in memlet.indices
            ]
            field_offset = Index(Const(memlet.offset), Const(self._lane_count))
            return replace(
                memlet, path=(*subscripts, field_offset, Index(self._lane, Const(memlet.type.size)))
            )

        return rewrite_memlets(node.body, expand_access)

    def _build_lane_loop(self, body: Body) -> Loop:
        is_vectorizable = find_vectorization_blocker(body, self._loop.index) is None
        self.is_vector |= is_vectorizable
        schedule = Schedule.VECTOR if is_vectorizable else Schedule.SEQUENTIAL
        body = demote_to_memory(body, self._lane_slots)
        return Loop(
            self._loop.index,
            self._first,
            self._stop,
            body,
            self._loop.loc,
            schedule,
            is_scheduled=True,
        )
