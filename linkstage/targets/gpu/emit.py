"""Emission of a region for a GPU: its kernels, and the host code that launches them."""

from sdfg.ir.expressions import Var
from sdfg.ir.nodes import Loop
from sdfg.ir.types import Type
from sdfg.linkstage.targets.frame import Frame
from sdfg.linkstage.targets.gpu.kernels import Kernel
from sdfg.linkstage.targets.gpu.matmul import create_kernel_writer
from sdfg.linkstage.targets.offload.host_code import HostWriter
from sdfg.linkstage.toolchain.compile_sources import Source
from sdfg.linkstage.toolchain.host_compiler import Toolchain
from sdfg.passes.core.region import Region


def emit_region(
    region: Region, frame: Frame, toolchain: Toolchain, has_device_pointers: bool = False
) -> tuple[str, Source, str]:
    """Return the symbol and the source of the host function for `region`, and the source of its
    kernels.
    """
    writer = _HostWriter(region, has_device_pointers)
    return *writer.emit_source(frame, toolchain), "\n".join(
        kernel.text for kernel in writer.kernels.values()
    )


class _HostWriter(HostWriter[Kernel]):
    def _emit_kernel(self, node: Loop, live_out: frozenset[Var]) -> Kernel:
        return create_kernel_writer(node, live_out).emit_kernel(len(self.kernels))

    def _emit_launch(self, node: Loop, kernel: Kernel, kernel_index: int) -> str:
        c = self._c
        values: list[str] = []
        for var in kernel.arguments:
            if var.type is not Type.PTR:
                values.append(c.get_name(var))
            elif self._has_device_pointers:
                values += c.get_name(var), "(long){0}"
            else:
                values += f"{self._arrays[var]}.buffer", f"{self._arrays[var]}.offset"
        launch_arguments = (
            f"&sdfg_kernels, {kernel_index}",
            f"(long[]){{{', '.join(map(c.print, kernel.extents))}}}, {kernel.tile_size}",
            f"{c.print(kernel.private_bytes)}, {self._emit_argument_table(values, '{0}', '{0}')}",
        )
        return f"sdfg_device_launch_grid({', '.join(launch_arguments)});"
