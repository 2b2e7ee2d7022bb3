"""Emission of the host code of a device region: control flow and kernel launches."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from sdfg.ir import build
from sdfg.ir.expressions import Var
from sdfg.ir.nodes import Allocate, Body, Loop, Node, Schedule
from sdfg.ir.types import SLOT_BYTES
from sdfg.ir.walk import find_nodes, get_bodies
from sdfg.linkstage.support.cache import compute_digest
from sdfg.linkstage.targets.c.statements import emit_line_directive, indent_lines
from sdfg.linkstage.targets.cpu import emit as cpu
from sdfg.linkstage.targets.frame import Frame
from sdfg.linkstage.toolchain.compile_sources import COMMON_FLAGS, Source, create_region_source
from sdfg.linkstage.toolchain.host_compiler import Toolchain
from sdfg.passes.analysis.liveness import Liveness
from sdfg.passes.core.region import Refusal, Region
from sdfg.passes.offload.serial_kernels import remove_kernels
from sdfg.passes.offload.target_data import OffloadData

_MAX_RESULT_COUNT = 4096 // SLOT_BYTES  # SDFG_RESULT_BYTES in device.h.


def emit_action(region: Region, frame: Frame) -> tuple[str, Source]:
    """Return the symbol and the source of a data scope's action, which runs `region` on `frame`. It
    is compiled for the baseline processor.
    """
    text = cpu.RegionWriter(region, tracks_sqrt=False).emit_file(frame)
    flags = (*COMMON_FLAGS, "-O1", "-ffp-contract=off", "-fno-strict-aliasing", "-fwrapv")
    return create_region_source(text, flags)


class EmittedKernel(Protocol):
    @property
    def text(self) -> str: ...
    @property
    def results(self) -> tuple[Var, ...]: ...


class HostWriter[K: EmittedKernel](cpu.RegionWriter, ABC):
    def __init__(self, region: Region, has_device_pointers: bool = False) -> None:
        """Create a writer for `region`. With `has_device_pointers`, its pointers are already device
        addresses.
        """
        super().__init__(region, tracks_sqrt=False)
        self._mappings = region.get_target_data(OffloadData).mappings
        self._arrays = {
            mapping.pointer: f"sdfg_arrays[{index}]" for index, mapping in enumerate(self._mappings)
        }
        self._has_device_pointers = has_device_pointers
        self.kernels: dict[Loop, K] = {}
        self._collect_kernels(region.body, Liveness(region.live_out))

    @abstractmethod
    def _emit_kernel(self, node: Loop, live_out: frozenset[Var]) -> K:
        """Emit the kernel for the loop `node`. `live_out` has the scalars that the host may read
        afterwards.
        """

    @abstractmethod
    def _emit_launch(self, node: Loop, kernel: K, kernel_index: int) -> str: ...

    def emit_source(self, frame: Frame, toolchain: Toolchain) -> tuple[str, Source]:
        """Return the symbol and the source of the host function that runs the region on `frame`."""
        text, kernel_count = self.emit_file(frame), len(self.kernels)
        flags = cpu.select_compile_flags(
            replace(self._region, body=()), toolchain, tracks_sqrt=False
        )
        symbol = (
            "sdfg_region_"
            + compute_digest(text, flags, [kernel.text for kernel in self.kernels.values()])[:16]
        )
        header = (
            f'#define SDFG_REGION {symbol}\n#include "sdfg.h"\n'
            f"extern const char {symbol}_image[];\nstatic sdfg_module sdfg_kernels ="
            f" {{{symbol}_image, {kernel_count}, (sdfg_device_kernel[{kernel_count}]){{0}}}};\n"
            f"static __thread sdfg_array sdfg_arrays[{len(self._mappings) + 1}];\n"
        )
        return symbol, Source("", header + text, tuple(flags))

    def _collect_kernels(self, body: Body, liveness: Liveness) -> None:
        for node, liveness_after in liveness.iter_live_out(body):
            if isinstance(node, Loop) and node.schedule is Schedule.GRID:
                kernel = self.kernels[node] = self._emit_kernel(node, liveness_after.live_vars)
                if len(kernel.results) > _MAX_RESULT_COUNT:
                    raise Refusal(
                        f"a kernel would return {len(kernel.results)} scalars, "
                        f"above the limit of {_MAX_RESULT_COUNT}",
                        node.loc,
                    )
                continue
            for inner_body in get_bodies(node):
                self._collect_kernels(inner_body, liveness_after.enter_node(node))

    def _collect_arguments(self) -> list[Var]:
        return [
            var
            for var in super()._collect_arguments()
            if var not in self._arrays or self._has_device_pointers
        ]

    def _collect_assigned_scalars(self, body: Body) -> set[Var]:
        kernels = (self.kernels[node] for node in find_nodes(body, Loop) if node in self.kernels)
        return (
            super()
            ._collect_assigned_scalars(remove_kernels(body))
            .union(*(kernel.results for kernel in kernels))
        )

    def _emit_allocation(self, node: Allocate) -> str:
        if node in find_nodes(self._region.prologue, Allocate):
            return super()._emit_allocation(node)
        c, name = self._c, self._c.get_name(node.pointer)
        array = self._arrays[node.pointer] = f"{name}_array_"
        owner = f"sdfg_array {array} __attribute__((cleanup(sdfg_device_free)))"
        pointer = (
            f" {c.format_type(node.pointer)}{name} = {array}.buffer;"
            if self._has_device_pointers
            else ""
        )
        return f"{owner} = sdfg_device_allocate({c.print(node.size)});{pointer}"

    def _emit_argument_table(self, values: Sequence[str], *runtime_entries: str) -> str:
        """Return the last two arguments of a launch: the length and the table of `values`, followed
        by `runtime_entries`, which the run time fills in.
        """
        entries = [*(f"{{&{value}, sizeof({value})}}" for value in values), *runtime_entries]
        return f"{len(entries)}, (sdfg_argument[]){{{', '.join(entries)}}}"

    def emit_statement(self, node: Node) -> list[str]:
        if not isinstance(node, Loop) or (kernel := self.kernels.get(node)) is None:
            return super().emit_statement(node)
        c, lines = self._c, [self._emit_launch(node, kernel, list(self.kernels).index(node))]
        if kernel.results:
            lines.append(f"sdfg_slot sdfg_results[{len(kernel.results)}];")
            lines.append("sdfg_device_download_results(sdfg_results, sizeof sdfg_results);")
            lines += (
                f"{c.get_name(var)} = sdfg_results[{index}].as_{var.type};"
                for index, var in enumerate(kernel.results)
            )
        is_nonempty = c.print(build.compare("lt", node.start, node.stop))
        return [emit_line_directive(node.loc), f"if ({is_nonempty}) {{", *indent_lines(lines), "}"]
