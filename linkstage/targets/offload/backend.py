"""The base class of the back ends that run regions in device memory."""

from itertools import takewhile

from sdfg.ir.nodes import Body
from sdfg.linkstage.targets.backend import MAX_SEQUENCE_NODE_COUNT, Backend
from sdfg.linkstage.toolchain.compile_sources import Source
lazy from sdfg.ir.call_summaries import CallSummaries
lazy from sdfg.linkstage.targets.cpu.store_instrumentation import emit_checks
lazy from sdfg.linkstage.targets.frame import Frame
lazy from sdfg.passes.core.region import Region
lazy from sdfg.passes.offload.target_data import OffloadData


class OffloadBackend(Backend):
    """Implements the methods that do not depend on the kind of device."""

    def find_longest_sequence(self, statements: Body, calls: CallSummaries) -> Body:
        """Return as many `statements` as can be analysed, to minimize the array transfers."""
        sequence = tuple(
            takewhile(lambda node: not calls.summarize_region((node,)).blocker, statements)
        )
        while len(sequence) > 1 and calls.count_inlined_nodes(sequence) > MAX_SEQUENCE_NODE_COUNT:
            sequence = sequence[:-1]
        return sequence

    def emit_checks(
        self, reference: Region, optimized: Region, frame: Frame
    ) -> tuple[str, tuple[Source, ...]]:
        return emit_checks(reference, optimized, frame)


def format_transfers(region: Region) -> tuple[str, ...]:
    """Return the report's text for each array that `region` may copy to or from the device."""
    transfers = (
        f"{mapping.name} {'in and out' if mapping.is_written else 'in'}"
        for mapping in region.get_target_data(OffloadData).mappings
    )
    return tuple(dict.fromkeys(transfers))
