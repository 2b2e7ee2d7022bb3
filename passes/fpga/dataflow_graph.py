"""The dataflow graph of a kernel: the array versions that each stage consumes and produces.

Every stream covers the whole grid. Where a stage does not store, it forwards the previous version
of its array, if a later stage needs it.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_

from sdfg.ir.expressions import Expr, Var
from sdfg.ir.nodes import Body
from sdfg.ir.walk import find_stores, rewrite_memlets
from sdfg.passes.analysis.accesses import get_array_name
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.canonicalize.dead_code import eliminate_dead_statements
from sdfg.passes.core.region import Refusal, create_variable
from sdfg.passes.core.source_names import format_access
from sdfg.passes.fpga.boxes import ZERO_OFFSET, Box, Offset, subtract_offsets
from sdfg.passes.fpga.nests import MapNest
from sdfg.passes.fpga.stencil_offsets import AlignedNest, GridAlignment, GridArray
from sdfg.passes.symbolic.polynomial import Poly


@dataclass(eq=False)
class ArrayVersion:
    """One version of an array as a stream: at each point, the element at offset `shift`."""

    array: GridArray
    shift: Offset
    number: int  # Version 0 is read from memory.
    # The box that is read, for each set of conditions.
    demands: dict[tuple[Expr, ...], Box] = dataclasses.field(default_factory=dict)

    def add_demand(self, conditions: tuple[Expr, ...], box: Box) -> None:
        self.demands[conditions] = self.demands.get(conditions, box) | box

    @property
    def demanded_box(self) -> Box:
        return reduce(or_, self.demands.values())

    @property
    def name(self) -> str:
        return get_array_name(self.array.sample)


@dataclass(frozen=True)
class StencilAccess:
    """A read of `version` at a constant `offset` from the current point."""

    version: ArrayVersion
    offset: Offset


@dataclass(eq=False)
class Stage:
    """A process whose `body` computes `outputs` from `reads`. An output that is also read starts
    with that value.
    """

    aligned_nest: AlignedNest
    body: Body
    reads: dict[Var, StencilAccess]
    outputs: dict[Var, ArrayVersion]

    @property
    def inputs(self) -> dict[ArrayVersion, list[Offset]]:
        offsets: dict[ArrayVersion, list[Offset]] = {}
        for access in self.reads.values():
            offsets.setdefault(access.version, []).append(access.offset)
        return offsets


@dataclass(frozen=True)
class DataflowGraph:
    """Stages over one grid, with the versions that are read from and written to memory."""

    rank: int
    grid: Box
    bases: Mapping[tuple[GridArray, int], Poly]
    sources: tuple[ArrayVersion, ...]
    stages: tuple[Stage, ...]
    sinks: Mapping[ArrayVersion, Box]  # The versions that are written to memory.


def build_dataflow_graph(nests: Sequence[MapNest], temporaries: frozenset[str]) -> DataflowGraph:
    """Build the dataflow graph of `nests`. No other code accesses the `temporaries`."""
    alignment = GridAlignment(nests)
    graph = _build_graph(alignment, temporaries)
    if live_in := temporaries.intersection(source.array.container for source in graph.sources):
        graph = _build_graph(alignment, temporaries - live_in)  # These are live across launches.
    _check_anti_dependences(graph)
    return graph


def _build_graph(alignment: GridAlignment, temporaries: frozenset[str]) -> DataflowGraph:
    last_store_offsets = dict(
        aligned_nest.offsets[store]
        for aligned_nest in alignment.nests
        for store in find_stores(aligned_nest.nest.body)
    )
    arrays = dict.fromkeys(
        array for aligned_nest in alignment.nests for array, _ in aligned_nest.offsets.values()
    )
    initial_versions = {
        array: ArrayVersion(array, last_store_offsets.get(array, ZERO_OFFSET), 0)
        for array in arrays
    }
    current_versions = dict(initial_versions)
    stages = [_build_stage(aligned_nest, current_versions) for aligned_nest in alignment.nests]
    sinks: dict[ArrayVersion, Box] = {}
    for stage in stages:
        for version in stage.outputs.values():
            if version.array.container not in temporaries:
                final_version = current_versions[version.array]
                box = stage.aligned_nest.domain.translate(
                    subtract_offsets(version.shift, final_version.shift)
                )
                sinks[final_version] = sinks.get(final_version, box) | box
    for final_version, box in sinks.items():
        final_version.add_demand((), box)
    for stage in reversed(stages):
        _propagate_demands(stage)
    if not sinks:
        first_nest = alignment.nests[0].nest
        raise Refusal(
            f"{first_nest.display_name} writes no array that is read later", first_nest.loc
        )
    live_stages = tuple(stage for stage in stages if stage.outputs)
    sources = tuple(version for version in initial_versions.values() if version.demands)
    versions = (*sources, *(version for stage in live_stages for version in stage.outputs.values()))
    grid = reduce(or_, (version.demanded_box for version in versions))
    return DataflowGraph(alignment.rank, grid, alignment.bases, sources, live_stages, sinks)


def _build_stage(
    aligned_nest: AlignedNest, current_versions: dict[GridArray, ArrayVersion]
) -> Stage:
    """Build the stage for `aligned_nest`, and record its outputs in `current_versions`."""
    store_offsets: dict[GridArray, Offset] = {}
    for store in find_stores(aligned_nest.nest.body):
        array, offset = aligned_nest.offsets[store]
        if store_offsets.setdefault(array, offset) != offset:
            raise Refusal(
                f"{format_access(store)} is a second store to {get_array_name(store)} in one"
                " iteration, and a stream carries one element per point",
                aligned_nest.nest.loc,
            )
    # The loops are maps, so no point loads an element that another point stores.
    names: dict[tuple[GridArray, Offset], Var] = {}
    for memlet, (array, offset) in aligned_nest.offsets.items():
        if (array, offset) not in names:
            names[array, offset] = create_variable(get_array_name(memlet), memlet.type)
    reads = {
        var: StencilAccess(
            current_versions[array], subtract_offsets(offset, current_versions[array].shift)
        )
        for (array, offset), var in names.items()
    }
    for array, offset in store_offsets.items():
        current_versions[array] = ArrayVersion(array, offset, current_versions[array].number + 1)
    body = rewrite_memlets(
        aligned_nest.nest.body, lambda memlet: names[aligned_nest.offsets[memlet]]
    )
    return Stage(
        aligned_nest,
        body,
        reads,
        {names[access]: current_versions[access[0]] for access in store_offsets.items()},
    )


def _propagate_demands(stage: Stage) -> None:
    """Propagate the demands on the outputs of `stage` to its inputs, and remove its dead reads and
    outputs.
    """
    domain, conditions = stage.aligned_nest.domain, stage.aligned_nest.nest.conditions
    stage.outputs = {var: version for var, version in stage.outputs.items() if version.demands}
    stage.body = eliminate_dead_statements(stage.body, frozenset(stage.outputs))
    body_flow, live_reads = summarize_dataflow(stage.body), set()
    for var, access in stage.reads.items():
        demands = [(conditions, domain)] if var in body_flow.upward_exposed else []
        for demand_conditions, box in (
            stage.outputs[var].demands.items() if var in stage.outputs else ()
        ):
            if not (
                var in body_flow.must_define
                and {*conditions} <= {*demand_conditions}
                and domain.contains_box(box)
            ):
                demands.append((demand_conditions, box))
        for demand_conditions, box in demands:
            access.version.add_demand(demand_conditions, box.translate(access.offset))
            live_reads.add(var)
    stage.reads = {var: access for var, access in stage.reads.items() if var in live_reads}


def _check_anti_dependences(graph: DataflowGraph) -> None:
    """Raise a Refusal if `graph` could overwrite an element before reading it.

    An array that is read may be written only by a stream that depends on that read.
    """
    source_arrays: dict[ArrayVersion, set[GridArray]] = {
        source: {source.array} for source in graph.sources
    }
    for stage in graph.stages:
        input_arrays = set[GridArray]().union(*(source_arrays[version] for version in stage.inputs))
        source_arrays |= dict.fromkeys(stage.outputs.values(), input_arrays)
    read_arrays = {source.array for source in graph.sources}
    for sink in graph.sinks:
        if sink.array in read_arrays - source_arrays[sink]:
            reason = f"{sink.name} may be overwritten before its reader stream has loaded it"
            raise Refusal(reason, graph.stages[0].aligned_nest.nest.loc)
