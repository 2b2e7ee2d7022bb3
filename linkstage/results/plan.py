"""The link stage's results for a program, as serializable data for the cache."""

from dataclasses import dataclass

from sdfg.ir.nodes import Location
from sdfg.linkstage.results.report import KernelEstimate, LoopReport
from sdfg.linkstage.support.options import Options
from sdfg.linkstage.toolchain.compile_sources import Source


@dataclass(frozen=True)
class FpgaKernel:
    """The generated code and the estimates of one FPGA kernel."""

    text: str
    ports: tuple[str, ...]
    labels: tuple[str, ...]  # The label of each argument in `sdfg_hls_kernel`.
    estimate: KernelEstimate

    @property
    def name(self) -> str:
        return self.estimate.kernel


@dataclass(frozen=True)
class GpuModule:
    """The source of all the GPU kernels of one region."""

    text: str


# The input of a back end's `build_program`. Only that back end reads more than its `text`.
DeviceCode = GpuModule | FpgaKernel


@dataclass(frozen=True)
class GeneratedRegion:
    """The emitted code of one region, and the hook that calls it."""

    hook: str
    flag: str
    frame_bytes: int
    function: str  # The symbol that `source` defines.
    loc: Location
    source: Source
    helpers: tuple[Source, ...]
    is_forced: bool
    statement_count: int
    target: str  # The name of the back end that emitted it.
    device_code: tuple[DeviceCode, ...] = ()  # Empty if it runs on the host.
    keeps_arrays_on_device: bool = False  # True inside a data scope.
    priority: int = 0  # Its rank when regions compete for the resources of a device.
    checks_symbol: str = ""  # Under --sdfg-verify, the symbol of its `sdfg_checks`.
    link_flags: tuple[str, ...] = ()
    tool_output: str = ""  # The result of a tool's `RegionCallback`.

    @property
    def is_offloaded(self) -> bool:
        return bool(self.device_code)


@dataclass(frozen=True)
class ScopeAction:
    """The code that a hook in a data scope runs before its statement executes on the host."""

    hook: str
    flag: str
    frame_bytes: int
    function: str  # The symbol of a function that takes the hook's frame.
    source: Source | None = None  # None for a function of the run time.
    runs_before_region: bool = False  # It runs even before the hook's device region.
    fetched_arrays: str = ""  # If its guards fail, all arrays are copied back instead.


@dataclass(frozen=True)
class Plan:
    """The generated code and the loop reports of one function, or of one unit."""

    regions: tuple[GeneratedRegion, ...]
    loop_reports: tuple[LoopReport, ...]
    internal_errors: tuple[str, ...]  # Each one dropped a region.
    actions: tuple[ScopeAction, ...] = ()


@dataclass(frozen=True)
class PlannedUnit:
    plan: Plan  # The merged plans of the unit's functions.
    options: Options
    settings_digest: str  # Of the toolchain and the tuning file.


@dataclass(frozen=True)
class PlannedLink:
    units: tuple[PlannedUnit, ...]
    warnings: tuple[str, ...]
