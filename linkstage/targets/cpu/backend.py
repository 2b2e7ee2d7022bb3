"""The back end for the host CPU."""

from sdfg.ir.nodes import Body
from sdfg.linkstage.support.cache import Cache
from sdfg.linkstage.targets.backend import Artifacts, FunctionBackend
from sdfg.linkstage.toolchain.compile_sources import Source
from sdfg.linkstage.toolchain.host_compiler import Toolchain
from sdfg.passes.core.target_info import TargetInfo
lazy from sdfg.ir.call_summaries import CallSummaries
lazy from sdfg.linkstage.targets.cpu import region_heuristics
lazy from sdfg.linkstage.targets.cpu.emit import emit_region
lazy from sdfg.linkstage.targets.cpu.store_instrumentation import emit_checks
lazy from sdfg.linkstage.targets.frame import Frame
lazy from sdfg.passes import pipelines
lazy from sdfg.passes.core.pass_manager import PassManager
lazy from sdfg.passes.core.region import Region
lazy from sdfg.passes.memory.reserve_scratch import reserve_scratch


class CpuBackend(FunctionBackend):
    """Emits threaded and vectorized C. Every other target falls back to it."""

    name = "cpu"
    info = TargetInfo()
    accepts_extensions = True

    def find_longest_sequence(self, statements: Body, calls: CallSummaries) -> Body:
        return region_heuristics.find_fusable_prefix(statements, calls)

    def optimize_region(
        self, region: Region, statements: Body, calls: CallSummaries, pass_manager: PassManager
    ) -> Region:
        region = pass_manager.run(region, region_heuristics.build_pipeline(statements, calls))
        if not region.is_user_transformed:
            region_heuristics.check_outer_region_profitability(region, statements)
        return region

    def emit_region(self, region: Region, frame: Frame, toolchain: Toolchain) -> Artifacts:
        return Artifacts(*emit_region(region, frame, toolchain))

    def emit_checks(
        self, reference: Region, optimized: Region, frame: Frame
    ) -> tuple[str, tuple[Source, ...]]:
        return emit_checks(reference, optimized, frame)

    def optimize_nests(self, region: Region, may_alias: bool, pass_manager: PassManager) -> Region:
        pipeline = pipelines.GUARDED_CPU_FUNCTION if may_alias else pipelines.CPU_FUNCTION
        return reserve_scratch(pass_manager.run(region, pipeline))

    def emit_function(
        self, region: Region, frame: Frame, toolchain: Toolchain, cache: Cache
    ) -> Artifacts:
        return self.emit_region(region, frame, toolchain)
