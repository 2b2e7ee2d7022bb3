"""The table of built-in back ends, and the valid values of --sdfg-target.

Every compiler invocation imports this module, so it loads a back end only on first use.
"""

from collections.abc import Callable, Mapping
lazy from importlib.metadata import entry_points

from sdfg.linkstage.support.options import NO_TARGET, PREFIX, Options, UsageError
lazy from sdfg.linkstage.targets.backend import Backend
lazy from sdfg.linkstage.targets.cpu.backend import CpuBackend
lazy from sdfg.linkstage.targets.fpga.backend import FpgaBackend
lazy from sdfg.linkstage.targets.gpu.backend import CudaBackend, GpuBackend

HOST_TARGET = "cpu"
TARGET_ENTRY_POINT_GROUP = "sdfg.targets"

type BackendFactory = Callable[[Options], Backend]

_DEVICE_BACKENDS: Mapping[str, BackendFactory] = {
    "cuda": lambda options: CudaBackend(options),
    "hip": lambda options: GpuBackend(options),
    "opencl": lambda options: GpuBackend(options),
    "fpga": lambda options: FpgaBackend(options),
}
BACKENDS: Mapping[str, BackendFactory] = {HOST_TARGET: lambda _: CpuBackend(), **_DEVICE_BACKENDS}
FUNCTION_TARGETS = (HOST_TARGET, "cuda")  # Their back ends implement `FunctionBackend`.


def is_builtin_target(name: str) -> bool:
    return name in BACKENDS or name == NO_TARGET


def is_default_target(name: str) -> bool:
    return name == HOST_TARGET


def has_device_memory(name: str) -> bool:
    """Return `TargetInfo.has_device_memory` of the target `name`, without loading its back end."""
    return name in _DEVICE_BACKENDS


def check_target_name(name: str) -> None:
    """Raise a `UsageError` unless `name` is a built-in target or that of an installed package."""
    if is_builtin_target(name):
        return
    plugin_names = sorted(entry_points(group=TARGET_ENTRY_POINT_GROUP).names)
    if name not in plugin_names:
        valid_names = ", ".join([*BACKENDS, NO_TARGET, *plugin_names])
        raise UsageError(f"{PREFIX}target={name}: the targets are {valid_names}")
