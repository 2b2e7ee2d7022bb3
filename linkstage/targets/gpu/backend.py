"""The back ends for CUDA, HIP and OpenCL."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sdfg.ir.nodes import Body
from sdfg.linkstage.results.plan import GpuModule, PlannedUnit
from sdfg.linkstage.support.cache import Cache
from sdfg.linkstage.support.options import Options
from sdfg.linkstage.targets.backend import Artifacts, BuildContext, FunctionBackend
from sdfg.linkstage.targets.offload.backend import OffloadBackend, format_transfers
from sdfg.linkstage.toolchain.compile_sources import Source
from sdfg.linkstage.toolchain.host_compiler import Toolchain
from sdfg.passes.core.target_info import TargetInfo
lazy from sdfg.ir.call_summaries import CallSummaries
lazy from sdfg.linkstage.targets.frame import Frame
lazy from sdfg.linkstage.targets.gpu import emit, toolkits
lazy from sdfg.passes import pipelines
lazy from sdfg.passes.core.pass_manager import PassManager
lazy from sdfg.passes.core.region import Region
lazy from sdfg.passes.offload.serial_kernels import outline_serial_kernels


class GpuBackend(OffloadBackend):
    """Emits GPU kernels, and builds them with the toolkit that `options.target` names."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self.name = options.target
        self.info = TargetInfo(
            has_device_memory=True, needs_extents=True, allows_inexact_math=not options.host_math
        )

    def optimize_region(
        self, region: Region, statements: Body, calls: CallSummaries, pass_manager: PassManager
    ) -> Region:
        return pass_manager.run(region, pipelines.GPU_REGION)

    def emit_region(self, region: Region, frame: Frame, toolchain: Toolchain) -> Artifacts:
        symbol, source, kernel_text = emit.emit_region(region, frame, toolchain)
        return Artifacts(
            symbol,
            source,
            device_code=(GpuModule(kernel_text),),
            transfers=format_transfers(region),
        )

    def build_program(self, units: Sequence[PlannedUnit], context: BuildContext) -> list[Source]:
        kernel_texts = {}
        for unit in units:
            for region in unit.plan.regions:
                for module in region.device_code:
                    kernel_texts[region.function] = module.text
                    for directory in context.save_directories:
                        self._save_kernels(module.text, directory, region.source.name)
        if not kernel_texts:
            return []
        images = toolkits.build_images_source(
            kernel_texts, self._options, context.cache, context.scratch_directory
        )
        return [images, toolkits.create_runtime_source(self.name)]

    def _save_kernels(self, kernel_text: str, directory: Path, stem: str) -> None:
        path = directory / (stem + toolkits.SUFFIXES[self.name])
        path.write_text(toolkits.prepend_prelude(kernel_text))


class CudaBackend(GpuBackend, FunctionBackend):
    """Also compiles Python kernels, whose arguments are already in device memory."""

    def optimize_nests(self, region: Region, may_alias: bool, pass_manager: PassManager) -> Region:
        pipeline = pipelines.GUARDED_GPU_FUNCTION if may_alias else pipelines.GPU_FUNCTION
        return pass_manager.run(region, pipeline)

    def emit_function(
        self, region: Region, frame: Frame, toolchain: Toolchain, cache: Cache
    ) -> Artifacts:
        region = replace(region, body=outline_serial_kernels(region.body, region))
        symbol, source, kernel_text = emit.emit_region(
            region, frame, toolchain, has_device_pointers=True
        )
        if self._options.save_temps:
            self._save_kernels(kernel_text, Path(self._options.save_temps), symbol)
        with tempfile.TemporaryDirectory(prefix="sdfg-") as scratch_directory:
            image = toolkits.build_images_source(
                {symbol: kernel_text}, self._options, cache, Path(scratch_directory)
            )
        return Artifacts(symbol, source, (image,))
