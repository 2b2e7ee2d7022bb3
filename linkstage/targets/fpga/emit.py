"""Emission of a region for an FPGA: its kernels, and the host code that launches them."""

import json
import re

from sdfg.ir.expressions import Var
from sdfg.ir.nodes import Location, Loop
from sdfg.ir.walk import memlets
from sdfg.linkstage.results.plan import FpgaKernel
from sdfg.linkstage.results.report import KernelEstimate
from sdfg.linkstage.support.cache import compute_digest
from sdfg.linkstage.targets.fpga.dataflow import emit_dataflow_kernel
from sdfg.linkstage.targets.fpga.kernels import KERNEL_NAME_PLACEHOLDER, HlsKernel, emit_loop_kernel
from sdfg.linkstage.targets.fpga.systolic_matmul import emit_matmul_kernel
from sdfg.linkstage.targets.frame import Frame
from sdfg.linkstage.targets.offload.host_code import HostWriter
from sdfg.linkstage.toolchain.compile_sources import Source
from sdfg.linkstage.toolchain.host_compiler import Toolchain
from sdfg.passes.analysis.accesses import get_array_name
from sdfg.passes.core.region import Region
from sdfg.passes.fpga.resource_model import evaluate_estimate
from sdfg.passes.fpga.streaming import StreamingKernel
from sdfg.passes.fpga.systolic_matmul import MatmulKernel
from sdfg.passes.fpga.target_data import get_kernel_designs

# An xclbin stores `NAME:NAME_1`, the kernel and its instance, in 64 bytes with a terminator.
_MAX_NAME_LENGTH = 30


def emit_region(
    region: Region, frame: Frame, toolchain: Toolchain
) -> tuple[str, Source, tuple[FpgaKernel, ...]]:
    writer = _HostWriter(region)
    symbol, source = writer.emit_source(frame, toolchain)
    return symbol, source, tuple(_describe_kernel(*item, region) for item in writer.kernels.items())


class _HostWriter(HostWriter[HlsKernel]):
    def _emit_kernel(self, node: Loop, live_out: frozenset[Var]) -> HlsKernel:
        match get_kernel_designs(self._region)[node.index]:
            case StreamingKernel() as design:
                return emit_dataflow_kernel(node, design)
            case MatmulKernel() as design:
                return emit_matmul_kernel(node, design)
        return emit_loop_kernel(node, live_out)

    def _emit_launch(self, node: Loop, kernel: HlsKernel, kernel_index: int) -> str:
        pointers = {memlet.container: memlet.base for memlet, _ in memlets(node.body)}
        values: list[str] = []
        for port in kernel.ports:
            pointer = pointers[port.access.container]
            assert isinstance(pointer, Var)
            array = self._arrays[pointer]
            values += f"{array}.buffer", f"(long){{{array}.offset / {port.access.type.size}}}"
        values += map(self._c.get_name, kernel.scalars)
        results = f"{{0, {'sizeof(void *)' if kernel.results else 0}}}"
        return (
            f"sdfg_device_run_kernel(&sdfg_kernels, {kernel_index},"
            f" {self._emit_argument_table(values, results)});"
        )


def _make_kernel_name(location: Location, kernel_text: str) -> str:
    """Return a C identifier of at most `_MAX_NAME_LENGTH` bytes, unique to `kernel_text`."""
    stem = re.sub(r"\W+", "_", location.file.rpartition("/")[2].partition(".")[0], flags=re.ASCII)
    suffix = f"_{location.line}_{compute_digest(kernel_text)[:8]}"
    return re.sub("__+", "_", f"sdfg_{stem}"[: _MAX_NAME_LENGTH - len(suffix)] + suffix)


def _describe_kernel(node: Loop, kernel: HlsKernel, region: Region) -> FpgaKernel:
    name = _make_kernel_name(node.loc, kernel.text)
    labels: list[str] = []
    for port in kernel.ports:
        array = json.dumps(get_array_name(port.access))
        direction = "written" if port.is_written else "read"
        labels += (f'"array": {array}, "bytes_{direction}"' if port.is_wide else ""), ""
    labels += [""] * (len(kernel.scalars) + 1)
    estimate = get_kernel_designs(region)[node.index].estimate
    traffic = evaluate_estimate(estimate.bytes_read), evaluate_estimate(estimate.bytes_written)
    axi_master_count = max(len({port.bundle for port in kernel.ports}), bool(kernel.results))
    resources = estimate.resources
    return FpgaKernel(
        kernel.text.replace(KERNEL_NAME_PLACEHOLDER, name),
        (*(port.name for port in kernel.ports), *(["results"] if kernel.results else [])),
        tuple(labels),
        KernelEstimate(
            name,
            estimate.description,
            evaluate_estimate(estimate.cycles),
            *traffic,
            resources.luts,
            resources.dsps,
            resources.brams,
            resources.urams,
            axi_master_count,
        ),
    )
