"""The interface between the target-independent link stage and a target.

A back end's module imports its passes and emitters lazily, because a cached link calls only
`build_program`, and must not pay for loading isl.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable

from sdfg.ir.nodes import Body
from sdfg.linkstage.results.plan import DeviceCode, PlannedUnit
from sdfg.linkstage.results.report import KernelEstimate
from sdfg.linkstage.support.cache import Cache
from sdfg.linkstage.toolchain.compile_sources import Source
from sdfg.linkstage.toolchain.host_compiler import Toolchain
from sdfg.passes.core.target_info import TargetInfo
lazy from sdfg.ir.call_summaries import CallSummaries
lazy from sdfg.linkstage.targets.frame import Frame
lazy from sdfg.passes.core.pass_manager import PassManager
lazy from sdfg.passes.core.region import Region

# For a statement sequence after inlining. Larger ones are slow to analyse, and do not fuse.
MAX_SEQUENCE_NODE_COUNT = 400


@dataclass(frozen=True)
class Artifacts:
    """The code that a back end emits for one region."""

    symbol: str  # Of the host function `int symbol(void *frame)`, which `source` defines.
    source: Source
    helpers: tuple[Source, ...] = ()  # Other host sources that `source` needs.
    link_flags: tuple[str, ...] = ()
    device_code: tuple[DeviceCode, ...] = ()  # The input of `Backend.build_program`.
    priority: int = 0  # The input of `Backend.admit_regions`.
    transfers: tuple[str, ...] = ()  # For the report: the arrays that the region may copy.
    estimates: tuple[KernelEstimate, ...] = ()  # For the report.


@dataclass(frozen=True)
class BuildContext:
    """The services of the link that `Backend.build_program` may use."""

    toolchain: Toolchain
    cache: Cache
    scratch_directory: Path
    save_directories: frozenset[Path]  # From --sdfg-save-temps.
    print_note: Callable[[str], None]


class Backend(Protocol):
    """Optimizes and emits the regions of hooks for one target.

    The methods are listed in the order in which a link calls them.
    """

    name: str  # The value of --sdfg-target.
    info: TargetInfo
    accepts_extensions: bool = False  # Tuning files, users' passes and library nodes apply.

    def find_longest_sequence(self, statements: Body, calls: CallSummaries) -> Body:
        """Return the longest prefix of `statements` to try as one region, which may be empty."""

    def optimize_region(
        self, region: Region, statements: Body, calls: CallSummaries, pass_manager: PassManager
    ) -> Region:
        """Run the target's pipeline on `region`, which was extracted from `statements`.

        Raise a `Refusal` if the region is illegal or unprofitable on the target.
        """

    def emit_region(self, region: Region, frame: Frame, toolchain: Toolchain) -> Artifacts:
        """Emit the optimized `region` as a function that reads its variables from `frame`."""

    def emit_checks(
        self, reference: Region, optimized: Region, frame: Frame
    ) -> tuple[str, tuple[Source, ...]]:
        """Emit the `sdfg_checks` with which --sdfg-verify compares `optimized` to `reference`.

        Return its symbol and its sources.
        """

    def admit_regions(self, units: Sequence[PlannedUnit]) -> list[PlannedUnit]:
        """Return `units`, which are all those of a link, without the regions that exceed a
        program-wide limit of the target."""
        return list(units)

    def build_program(self, units: Sequence[PlannedUnit], context: BuildContext) -> list[Source]:
        """Compile the device code of `units`, whose options select this target.

        Return the host sources that embed the result, and the target's run time.
        """
        return []


@runtime_checkable
class FunctionBackend(Backend, Protocol):
    """A back end that also compiles whole functions without baseline code: Python kernels."""

    def optimize_nests(self, region: Region, may_alias: bool, pass_manager: PassManager) -> Region:
        """Run the target's pipeline on `region`, which holds consecutive loop nests of a function.

        Unless `may_alias` is set, its memlets name disjoint containers. Raise a `Refusal` to leave
        the nests unoptimized.
        """

    def emit_function(
        self, region: Region, frame: Frame, toolchain: Toolchain, cache: Cache
    ) -> Artifacts:
        """Emit `region`, which is a whole function, with its compiled device code in `helpers`.

        Raise a `Refusal` if the target cannot run the function.
        """
