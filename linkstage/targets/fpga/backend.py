"""The back end for FPGAs."""

from collections.abc import Sequence
from itertools import takewhile

from sdfg.ir.call_summaries import CallSummaries
from sdfg.ir.nodes import Body, Branch, Call, Node
from sdfg.ir.walk import find_nodes
from sdfg.linkstage.results.plan import PlannedUnit
from sdfg.linkstage.support.options import Options
from sdfg.linkstage.targets.backend import Artifacts, BuildContext
from sdfg.linkstage.targets.fpga import vitis
from sdfg.linkstage.targets.fpga.resource_budget import (
    apply_resource_budget,
    get_board,
    get_designs,
)
from sdfg.linkstage.targets.offload.backend import OffloadBackend, format_transfers
from sdfg.linkstage.toolchain.compile_sources import Source
from sdfg.linkstage.toolchain.host_compiler import Toolchain
from sdfg.passes.core.region import Region
from sdfg.passes.fpga.target_data import FpgaInfo
lazy from sdfg.linkstage.targets.fpga.emit import emit_region
lazy from sdfg.linkstage.targets.frame import Frame
lazy from sdfg.passes import pipelines
lazy from sdfg.passes.core.pass_manager import PassManager
lazy from sdfg.passes.fpga.form_loop_kernels import estimate_benefit


class FpgaBackend(OffloadBackend):
    """Emits HLS C++, and builds one bitstream with v++, or else a C simulation."""

    name = "fpga"

    def __init__(self, options: Options) -> None:
        """Raise a `UsageError` if `options` name an unknown board."""
        self.info = FpgaInfo(
            has_device_memory=True,
            needs_extents=True,
            needs_local_extents=True,
            can_merge_containers=False,  # Each array is a separate stream.
            allows_inexact_math=not options.host_math,
            has_on_chip_arrays=True,
            has_kernel_cycle_estimates=True,
            board=get_board(options),
        )

    def find_longest_sequence(self, statements: Body, calls: CallSummaries) -> Body:
        """Return a prefix of `statements` that ends before the first conditional call, whose
        kernels might occupy the chip without running."""
        prefix = tuple(takewhile(lambda node: not _has_conditional_call(node), statements))
        return super().find_longest_sequence(prefix or statements[:1], calls)

    def optimize_region(
        self, region: Region, statements: Body, calls: CallSummaries, pass_manager: PassManager
    ) -> Region:
        return pass_manager.run(region, pipelines.FPGA_REGION)

    def emit_region(self, region: Region, frame: Frame, toolchain: Toolchain) -> Artifacts:
        symbol, source, designs = emit_region(region, frame, toolchain)
        return Artifacts(
            symbol,
            source,
            device_code=designs,
            priority=estimate_benefit(region),
            transfers=format_transfers(region),
            estimates=tuple(dict.fromkeys(design.estimate for design in designs)),
        )

    def admit_regions(self, units: Sequence[PlannedUnit]) -> list[PlannedUnit]:
        return apply_resource_budget(units)

    def build_program(self, units: Sequence[PlannedUnit], context: BuildContext) -> list[Source]:
        offloaded_units = [unit for unit in units if any(map(get_designs, unit.plan.regions))]
        if not offloaded_units:
            return []
        board = get_board(offloaded_units[0].options)  # `admit_regions` allows only one board.
        designs = {
            region.function: region_designs
            for unit in offloaded_units
            for region in unit.plan.regions
            if (region_designs := get_designs(region))
        }
        for directory in context.save_directories:
            vitis.write_files(
                vitis.generate_project_files(vitis.deduplicate_kernels(designs), board),
                directory / "fpga",
            )
        if vitis.find_vitis_compiler():
            context.print_note(
                f"v++ is building for the {board.name}, which takes hours unless it is cached"
            )
            return vitis.build_board_sources(
                designs, board, context.cache, context.scratch_directory
            )
        sources = vitis.create_simulation_sources(designs, board, context.toolchain)
        context.print_note("v++ is not on PATH, so the FPGA's kernels run in a C simulation")
        return sources


def _has_conditional_call(statement: Node) -> bool:
    return any(any(find_nodes((branch,), Call)) for branch in find_nodes((statement,), Branch))
