"""The entry in `Region.target_data` that all targets with device memory share."""

from dataclasses import dataclass

from sdfg.ir import build
from sdfg.ir.expressions import Expr, Var


@dataclass(frozen=True)
class DeviceMapping:
    """A container that is accessed through one base pointer, and needs a copy on the device."""

    container: str
    base: Expr
    name: str
    is_written: bool
    descriptor: tuple[Expr, ...]  # The container's entry in the run time's array table.
    pointer: Var  # To the device copy.


@dataclass(frozen=True)
class OffloadData:
    """The inputs of the run time's decision whether to offload a region."""

    mappings: tuple[DeviceMapping, ...] = ()
    host_cycles: Expr = build.ZERO  # The region's estimated cost on one host core.
