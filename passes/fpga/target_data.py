"""The FPGA back end's target description, and its entry in `Region.target_data`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from sdfg.ir.expressions import Var
from sdfg.passes.core.region import Region
from sdfg.passes.core.target_info import TargetInfo
from sdfg.passes.fpga.boards import Board
from sdfg.passes.fpga.resource_model import Estimate


@dataclass(frozen=True, kw_only=True)
class FpgaInfo(TargetInfo):
    board: Board


class KernelDesign(Protocol):
    """The hardware structure that a pass has selected for one kernel."""

    @property
    def estimate(self) -> Estimate: ...


@dataclass(frozen=True)
class FpgaData:
    designs: Mapping[Var, KernelDesign] = field(default_factory=dict)  # By the kernel's index.


def get_board(region: Region) -> Board:
    """Return the board that `region` is compiled for. Its target must be an FPGA."""
    assert isinstance(region.settings.target, FpgaInfo)
    return region.settings.target.board


def get_kernel_designs(region: Region) -> Mapping[Var, KernelDesign]:
    return region.get_target_data(FpgaData).designs
