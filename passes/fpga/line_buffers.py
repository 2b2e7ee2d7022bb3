"""Sizing of the line buffers in a dataflow graph's stages, and of the FIFOs between them.

Times and lengths are offsets in planes, rows and packs. Each stage gets a start time such that all
stages can run in lockstep for any grid size, and each FIFO gets the depth that this schedule needs.
A network of blocking FIFOs that has one such schedule cannot deadlock under any other.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

from sdfg.passes.fpga import resource_model
from sdfg.passes.fpga.boxes import ZERO_OFFSET, Offset, subtract_offsets
from sdfg.passes.fpga.dataflow_graph import ArrayVersion, DataflowGraph, Stage

FIFO_SLACK = 16  # Added to every FIFO; also covers the registers of the forks.


@dataclass(frozen=True)
class BufferCapacity:
    """The maximum number of packs in a plane and in a row."""

    plane: int
    row: int

    def count_packs(self, length: Offset) -> int:
        planes, rows, packs = length
        return planes * self.plane + max(rows, 0) * self.row + packs


@dataclass(frozen=True)
class Window:
    """The sliding window that a stage keeps of one input: `packs` of `rows`, relative to the
    current point.
    """

    rows: tuple[tuple[int, int], ...]  # (plane, row) pairs, newest first.
    packs: range

    @property
    def lookahead(self) -> Offset:
        return (*self.rows[0], self.packs[-1])

    @property
    def delays(self) -> list[Offset]:
        """The lengths of the line buffers between consecutive rows."""
        return [subtract_offsets((*new, 0), (*old, 0)) for new, old in pairwise(self.rows)]


def compute_windows(stage: Stage, lane_count: int) -> dict[ArrayVersion, Window]:
    """Return the sliding window of each input of `stage`, for packs of `lane_count` elements.

    No window has a negative lookahead, so a finished stage has consumed all its inputs.
    """
    windows = {}
    for version, offsets in stage.inputs.items():
        rows = {(plane, row) for plane, row, _ in offsets}
        columns = [0, *(column for *_, column in offsets)]
        packs = range(min(columns) // lane_count, (max(columns) + lane_count - 1) // lane_count + 1)
        windows[version] = Window(tuple(sorted({*rows, max(*rows, (0, 0))}, reverse=True)), packs)
    return windows


def compute_fifo_delays(
    graph: DataflowGraph, lane_count: int
) -> Mapping[tuple[ArrayVersion, Stage], Offset]:
    """Return, for each edge of `graph`, the time that a pack spends between its producer and the
    consuming stage.
    """
    lookaheads = {
        (version, stage): window.lookahead
        for stage in graph.stages
        for version, window in compute_windows(stage, lane_count).items()
    }
    # A stage's pipeline may be almost empty, so a FIFO that bypasses it must cover its latency too.
    delay = {
        stage: (0, 0, resource_model.estimate_latency(stage.body) + FIFO_SLACK)
        for stage in graph.stages
    }
    ready_times: dict[ArrayVersion, Offset] = dict.fromkeys(graph.sources, ZERO_OFFSET)
    start_times: dict[Stage, Offset] = {}
    for stage in graph.stages:
        arrivals = [
            _add_offsets(ready_times[version], lookaheads[version, stage])
            for version in stage.inputs
        ]
        start_times[stage] = tuple(map(max, zip(*arrivals or [ZERO_OFFSET], strict=True)))
        ready_times |= dict.fromkeys(
            stage.outputs.values(), _add_offsets(start_times[stage], delay[stage])
        )
    # Schedule each stage as late as possible, which leaves only the delays that forks require.
    deadlines: dict[ArrayVersion, list[Offset]] = defaultdict(list)
    for stage in reversed(graph.stages):
        if output_deadlines := [
            time for version in stage.outputs.values() for time in deadlines[version]
        ]:
            start_times[stage] = subtract_offsets(
                _find_earliest_time(output_deadlines), delay[stage]
            )
        ready_times |= dict.fromkeys(
            stage.outputs.values(), _add_offsets(start_times[stage], delay[stage])
        )
        for version in stage.inputs:
            deadlines[version].append(
                subtract_offsets(start_times[stage], lookaheads[version, stage])
            )
    ready_times |= {source: _find_earliest_time(deadlines[source]) for source in graph.sources}
    return {
        (version, stage): subtract_offsets(
            subtract_offsets(start_times[stage], lookahead), ready_times[version]
        )
        for (version, stage), lookahead in lookaheads.items()
    }


def _add_offsets(first: Offset, second: Offset) -> Offset:
    return tuple(map(sum, zip(first, second, strict=True)))


def _find_earliest_time(times: list[Offset]) -> Offset:
    return tuple(map(min, zip(*times, strict=True)))
