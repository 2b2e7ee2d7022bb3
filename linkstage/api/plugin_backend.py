"""The adapter from a package's `sdfg.Target` to the `Backend` interface."""

from dataclasses import replace

from sdfg.ir.call_summaries import CallSummaries
from sdfg.ir.nodes import Body
from sdfg.linkstage.api.graph import SDFG
from sdfg.linkstage.api.plugins import load_target, wrap_plugin_errors
from sdfg.linkstage.targets.backend import Artifacts
from sdfg.linkstage.targets.cpu.backend import CpuBackend
from sdfg.linkstage.targets.cpu.emit import select_compile_flags
from sdfg.linkstage.targets.frame import Frame
from sdfg.linkstage.toolchain.compile_sources import Source, create_region_source
from sdfg.linkstage.toolchain.host_compiler import Toolchain
from sdfg.passes import pipelines
from sdfg.passes.core.pass_manager import PassManager
from sdfg.passes.core.region import Region
from sdfg.passes.cpu.target_data import CpuData
from sdfg.passes.guards.finalize_prologue import finalize_prologue


class PluginBackend(CpuBackend):
    """The CPU back end, with the scheduler and the emitter of the entry point `name`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._target = load_target(name)

    def optimize_region(
        self, region: Region, statements: Body, calls: CallSummaries, pass_manager: PassManager
    ) -> Region:
        region = pass_manager.run(region, pipelines.NORMALIZE)
        graph = SDFG(region, pass_manager=replace(pass_manager, observer=None))
        with wrap_plugin_errors(f"the target {self.name}, at {region.loc}"):
            region = self._target.schedule(graph).region
        pass_manager.notify_observer(self.name, region)
        return region

    def emit_region(self, region: Region, frame: Frame, toolchain: Toolchain) -> Artifacts:
        prelude = region.get_target_data(CpuData).prelude
        with wrap_plugin_errors(f"the target {self.name}, at {region.loc}"):
            text = prelude + self._target.emit(SDFG(region, frame=frame))
        flags = (
            *select_compile_flags(region, toolchain, tracks_sqrt=False),
            *self._target.compile_flags,
        )
        return Artifacts(*create_region_source(text, flags), link_flags=self._target.link_flags)

    def emit_checks(
        self, reference: Region, optimized: Region, frame: Frame
    ) -> tuple[str, tuple[Source, ...]]:
        """Finalize the prologue of `optimized` first, which the plugin leaves to its emitter."""
        return super().emit_checks(reference, finalize_prologue(optimized), frame)
