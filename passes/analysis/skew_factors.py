"""Skew factors for time tiling: how far each sweep of a time loop must lag the previous one."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from sdfg.ir.expressions import Memlet, collect_loads, variables
from sdfg.ir.nodes import Loop, Node, Schedule
from sdfg.ir.walk import (
    collect_assigned,
    find_nodes,
    find_stores,
    has_loop,
    memlets,
    sort_vars,
    walk,
)
from sdfg.passes.analysis.accesses import get_subscripts
from sdfg.passes.core.region import Refusal
from sdfg.passes.core.source_names import format_access
from sdfg.passes.symbolic.polynomial import Poly

MAX_STENCIL_RADIUS = 8  # With a larger radius, skewed tiles would consist mostly of their borders.


@dataclass(frozen=True)
class SweepPosition:
    """A sweep's coordinate in one grid dimension: the index of `loop` plus `origin`."""

    loop: Loop | None  # None if the coordinate is constant, as on a boundary.
    origin: Poly
    # (container, offset from this position, is_store) for each access to a written container.
    offsets: tuple[tuple[str, int, bool], ...]

    @property
    def span(self) -> tuple[Poly, Poly]:
        if self.loop is None:
            return self.origin, self.origin + 1
        return self.origin + self.loop.start, self.origin + self.loop.stop


@dataclass(frozen=True)
class SkewedAxis:
    """The skew of one grid dimension: in time step t, a sweep lags by `t * slope + lags[sweep]`.

    No dependence distance exceeds the difference of two lags, in either direction.
    """

    positions: dict[Node, SweepPosition]
    lags: dict[Node, int]
    slope: int


def compute_skewed_axis(
    reference_loop: Loop, sweeps: Sequence[Node], time_loop: Loop
) -> SkewedAxis:
    """Return the skew of the grid dimension that `reference_loop` of `sweeps` traverses."""
    written_containers = {store.container for store in find_stores(time_loop.body)}
    variant_vars = collect_assigned((time_loop,))
    # For each container: the subscript of this dimension, and its value at position 0.
    container_axes: dict[str, tuple[int, Poly]] = {}
    positions: dict[Node, SweepPosition] = {}

    along = f"along loop {reference_loop.index.shown}"
    sweep_counts = Counter(
        name for sweep in sweeps for name in {memlet.container for memlet, _ in memlets((sweep,))}
    )

    def collect_grid_memlets(sweep: Node) -> list[tuple[Memlet, bool]]:
        """Return the memlets of `sweep` to containers that the time loop writes.

        A loop-free statement keeps its own order, so a container that only it uses, such as a
        probe's time series, needs no grid position.
        """
        return [
            (memlet, is_store)
            for memlet, is_store in memlets((sweep,))
            if memlet.container in written_containers
            and (has_loop((sweep,)) or sweep_counts[memlet.container] > 1)
        ]

    def assign_position(sweep: Node, position: Poly) -> None:
        loops = [loop for loop in find_nodes((sweep,), Loop) if loop.index in position.variables]
        loop = loops[0] if len(loops) == 1 else None
        origin = position - loop.index if loop else position
        bound_vars = variables(loop.start) | variables(loop.stop) if loop else frozenset()
        if dependencies := (origin.variables | bound_vars) & variant_vars:
            name = sort_vars(dependencies)[0].shown
            raise Refusal(
                f"the range of a sweep depends on {name}, which is not invariant", sweep.loc
            )
        if loop and loop.schedule is Schedule.SEQUENTIAL:
            raise Refusal(f"loop {loop.index.shown} of a sweep is not parallel", sweep.loc)
        offsets = []
        for memlet, is_store in collect_grid_memlets(sweep):
            values = list(map(Poly.from_value, get_subscripts(memlet)))
            if memlet.container not in container_axes:
                dimensions = [
                    dimension
                    for dimension, value in enumerate(values)
                    if loop and loop.index in value.variables
                ]
                if len(dimensions) != 1:
                    reason = (
                        f"{format_access(memlet)} has {len(dimensions)} subscripts {along}, not 1"
                    )
                    raise Refusal(reason, sweep.loc)
                container_axes[memlet.container] = dimensions[0], values[dimensions[0]] - position
            dimension, base = container_axes[memlet.container]
            offset = (values[dimension] - base - position).value
            if offset is None or base.variables & variant_vars or collect_loads(base.to_expr()):
                raise Refusal(f"{format_access(memlet)} has no constant offset {along}", sweep.loc)
            if abs(offset) > MAX_STENCIL_RADIUS:
                reason = f"{format_access(memlet)} has offset {offset} {along}"
                raise Refusal(f"{reason}; the maximum radius is {MAX_STENCIL_RADIUS}", sweep.loc)
            offsets.append((memlet.container, offset, is_store))
        positions[sweep] = SweepPosition(loop, origin, tuple(offsets))

    assign_position(
        next(sweep for sweep in sweeps if reference_loop in walk((sweep,))),
        Poly.from_value(reference_loop.index),
    )
    while pending_sweeps := [sweep for sweep in sweeps if sweep not in positions]:
        # Sweeps with more loops go first, since they determine the axes of more containers.
        pending_sweeps.sort(key=lambda sweep: -len(list(find_nodes((sweep,), Loop))))
        candidates = (
            (sweep, memlet)
            for sweep in pending_sweeps
            for memlet, _ in collect_grid_memlets(sweep)
            if memlet.container in container_axes
        )
        if (candidate := next(candidates, None)) is None:
            reason = (
                f"a sweep of loop {time_loop.index.shown} shares no written array with the others"
            )
            raise Refusal(reason, time_loop.loc)
        dimension, base = container_axes[candidate[1].container]
        position = Poly.from_value(get_subscripts(candidate[1])[dimension]) - base
        if collect_loads(position.to_expr()):
            reason = f"{format_access(candidate[1])} has a data-dependent subscript {along}"
            raise Refusal(reason, candidate[0].loc)
        assign_position(candidate[0], position)
    lag_increments = _compute_lag_increments([positions[sweep] for sweep in sweeps])
    lags = accumulate(lag_increments[1:], initial=0)
    return SkewedAxis(positions, dict(zip(sweeps, lags, strict=True)), sum(lag_increments))


def _compute_max_distance(first: SweepPosition, second: SweepPosition) -> int:
    distances = (
        abs(first_offset - second_offset)
        for container, first_offset, is_first_store in set(first.offsets)
        for other_container, second_offset, is_second_store in set(second.offsets)
        if container == other_container and (is_first_store or is_second_store)
    )
    return max(distances, default=0)


def _compute_lag_increments(positions: list[SweepPosition]) -> list[int]:
    """Return the lag of each sweep in `positions` relative to the previous one.

    The first sweep's is relative to the last sweep of the previous time step.
    """
    sweep_count = len(positions)
    increments = [0] * sweep_count
    for sink in (*range(1, sweep_count), *range(sweep_count, 2 * sweep_count)):
        for source in range(max(sink - sweep_count, 0), sink):
            lag = sum(increments[index % sweep_count] for index in range(source + 1, sink + 1))
            distance = _compute_max_distance(
                positions[source % sweep_count], positions[sink % sweep_count]
            )
            increments[sink % sweep_count] += max(distance - lag, 0)
    return increments
