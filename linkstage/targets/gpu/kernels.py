"""Emission of one GPU kernel, in a C subset that runtime/device/kernels.h maps to CUDA, HIP and
OpenCL.
"""

from dataclasses import dataclass, replace
from functools import reduce

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Index, Memlet, Var, variables
from sdfg.ir.nodes import Allocate, Loop, Schedule
from sdfg.ir.printer import format_expr
from sdfg.ir.types import C_TYPE_NAMES, SLOT_BYTES, Type
from sdfg.ir.walk import (
    collect_assigned,
    find_nodes,
    find_stores,
    memlets,
    rewrite_memlets,
    sort_vars,
)
from sdfg.linkstage.targets.c.statements import (
    StatementWriter,
    emit_line_directive,
    find_restrict_pointers,
    indent_lines,
)
from sdfg.linkstage.targets.offload.expressions import ALL_THREADS, DevicePrinter
from sdfg.passes.analysis import cost_model
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.core.region import Refusal
from sdfg.passes.gpu.grids import sort_by_hardware_axis
from sdfg.passes.offload.placement import pad_to_slots
from sdfg.passes.offload.serial_kernels import get_grid_levels
from sdfg.passes.symbolic.polynomial import simplify_index

_DEFAULT_EXTENT = 64
_MAX_PARAMETER_BYTES = 4096  # In CUDA and HIP. An OpenCL device's limit is queried at run time.


@dataclass(frozen=True)
class Kernel:
    text: str
    arguments: tuple[Var, ...]  # A pointer is passed as a buffer and an offset.
    results: tuple[Var, ...]
    extents: tuple[Expr, ...]  # Estimates for x, y and z. Any thread count is correct.
    private_bytes: Expr
    tile_size: int = 0


class KernelWriter(StatementWriter):
    def __init__(self, nest: Loop, live_out: frozenset[Var]) -> None:
        """Create a writer for `nest`. `live_out` has the scalars that the host may read later."""
        self._nest = nest = _interleave_private_arrays(nest)
        super().__init__(DevicePrinter((nest,)))
        self._levels = sort_by_hardware_axis(get_grid_levels(nest))
        self._results = sort_vars(live_out & collect_assigned((nest,)))
        self._private_offsets: dict[Var, Expr] = {}  # In bytes, for one thread.
        self._private_bytes: Expr = build.ZERO
        for node in find_nodes((nest,), Allocate):
            if cost_model.speculate_expr(node.size, {}, collect_assigned((nest,))) is None:
                raise Refusal(
                    f"the size of the private array {node.pointer.shown},"
                    f" {format_expr(node.size)} bytes, differs between threads",
                    node.loc,
                )
            self._private_offsets[node.pointer] = self._private_bytes
            self._private_bytes = build.add(self._private_bytes, pad_to_slots(node.size))

    def emit_kernel(self, kernel_index: int) -> Kernel:
        nest, c = self._nest, self._c
        arguments = sort_vars(
            summarize_dataflow((nest,)).upward_exposed.union(self._results) - {ALL_THREADS}
        )
        params: list[str] = []
        lines = []
        restrict_pointers = find_restrict_pointers((nest,))
        written_bases = {store.base for store in find_stores((nest,))}
        for var in arguments:
            name = c.get_name(var)
            if var.type is Type.PTR:
                const = "" if var in written_bases else "const "
                restrict = "SDFG_RESTRICT " if var in restrict_pointers else ""
                params += f"SDFG_GLOBAL {const}char *{restrict}{name}buffer", f"long {name}offset"
                type = c.format_type(var)
                lines.append(f"{type}{restrict}{name} = ({type})({name}buffer + {name}offset);")
            elif var.type is Type.BOOL:  # OpenCL has no boolean kernel parameters.
                params.append(f"char {name}byte")
                lines.append(f"_Bool {name} = {name}byte;")
            else:
                params.append(c.format_type(var) + name)
        params += "SDFG_GLOBAL char *sdfg_results", "SDFG_GLOBAL char *sdfg_private"
        if (parameter_bytes := 8 * len(params)) > _MAX_PARAMETER_BYTES:
            raise Refusal(
                f"a kernel's parameters would take up to {parameter_bytes} bytes, "
                f"above the limit of {_MAX_PARAMETER_BYTES}",
                nest.loc,
            )
        lines += self._emit_function_body((nest,), arguments, self._emit_kernel_body())
        for index, var in enumerate(self._results):
            type = C_TYPE_NAMES[Type.U8 if var.type is Type.BOOL else var.type]
            lines.append(
                f"*(SDFG_GLOBAL {type} *)(sdfg_results + {index * SLOT_BYTES}) = {c.get_name(var)};"
            )
        header = f"SDFG_KERNEL sdfg_kernel_{kernel_index}({', '.join(params)}) {{"
        text = "\n".join([emit_line_directive(nest.loc), header, *indent_lines(lines), "}", ""])
        extents = (*map(self._estimate_extent, self._levels), build.ONE, build.ONE)[:3]
        return Kernel(
            text,
            tuple(arguments),
            tuple(self._results),
            extents,
            self._private_bytes,
            self._get_tile_size(),
        )

    def _emit_kernel_body(self) -> list[str]:
        return self._emit_statements((self._nest,))

    def _get_tile_size(self) -> int:
        return 0

    def _estimate_extent(self, level: Loop) -> Expr:
        """Estimate the maximum trip count of the grid loop `level`. In a triangular nest, the
        maximum is at a bound of an outer loop.
        """
        trip_counts = [simplify_index(build.sub(level.stop, level.start))]
        for outer_loop in reversed(list(find_nodes((self._nest,), Loop))):
            if any(outer_loop.index in variables(trip_count) for trip_count in trip_counts):
                index_bounds = (outer_loop.start, build.sub(outer_loop.stop, 1))
                trip_counts = [
                    build.substitute(trip_count, {outer_loop.index: bound})
                    for trip_count in trip_counts
                    for bound in index_bounds
                ]
        host_trip_counts = [
            cost_model.speculate_expr(trip_count, {}, collect_assigned((self._nest,)))
            for trip_count in trip_counts
        ]
        return reduce(
            build.maximum, (trip_count or Const(_DEFAULT_EXTENT) for trip_count in host_trip_counts)
        )

    def _emit_loop(self, loop: Loop, start: str, stop: str) -> list[str]:
        index, step = self._c.get_name(loop.index), "1"
        if loop.schedule is Schedule.GRID:
            axis = "xyz"[self._levels.index(loop)]
            start, step = f"({start}) + SDFG_GLOBAL_ID({axis})", f"SDFG_GLOBAL_SIZE({axis})"
        end = f"{index}end"
        header = (
            f"for (long {index} = {start}, {end} = {stop}; {index} < {end}; {index} += {step}) "
        )
        return [emit_line_directive(loop.loc), *self._emit_braced_body(header, loop.body)]

    def _emit_allocation(self, node: Allocate) -> str:
        c = self._c
        start = f"sdfg_private + ({c.print(self._private_offsets[node.pointer])}) * SDFG_TOTAL_SIZE"
        thread_stride = c.print(
            Const(size) if (size := _get_element_size(node)) else pad_to_slots(node.size)
        )
        type = c.format_type(node.pointer)
        return (
            f"{type}{c.get_name(node.pointer)} = ({type})({start}"
            f" + ({thread_stride}) * SDFG_LINEAR_ID);"
        )


def _get_element_size(allocation: Allocate) -> int:
    """Return the element size of `allocation` if it is an array of one scalar type, and otherwise
    0.
    """
    accesses = [
        memlet for memlet, _ in memlets(allocation.body) if memlet.base == allocation.pointer
    ]
    sizes = {memlet.type.size for memlet in accesses}
    is_scalar_array = all(
        not access.offset and access.indices[-1].stride != build.ONE for access in accesses
    )
    return sizes.pop() if len(sizes) == 1 and is_scalar_array else 0


def _interleave_private_arrays(nest: Loop) -> Loop:
    """Interleave the elements of the thread-private arrays in `nest`, so that adjacent threads make
    coalesced accesses.
    """
    array_pointers = {
        node.pointer for node in find_nodes((nest,), Allocate) if _get_element_size(node)
    }

    def scale_strides(memlet: Memlet) -> Memlet:
        steps = (Index(step.value, build.mul(step.stride, ALL_THREADS)) for step in memlet.indices)
        return replace(memlet, path=tuple(steps)) if memlet.base in array_pointers else memlet

    (result,) = rewrite_memlets((nest,), scale_strides)
    assert isinstance(result, Loop)
    return result
