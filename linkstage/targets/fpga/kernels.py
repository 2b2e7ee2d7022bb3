"""Emission of Vitis HLS C++: the parts that all kernels share, and the kernels that are pipelined
loops.
"""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Memlet, Var
from sdfg.ir.nodes import Allocate, Body, Location, Loop, Node, Schedule, While
from sdfg.ir.operations import MATH
from sdfg.ir.section_format import format_c_string
from sdfg.ir.types import C_TYPE_NAMES, SLOT_BYTES, Type
from sdfg.ir.walk import collect_assigned, find_nodes, find_stores, has_loop, memlets, sort_vars
from sdfg.linkstage.targets.c.expressions import PrintedExpr, compute_byte_offset
from sdfg.linkstage.targets.c.statements import StatementWriter, emit_block, indent_lines
from sdfg.linkstage.targets.offload.expressions import DevicePrinter
from sdfg.passes.analysis.accesses import get_array_name
from sdfg.passes.analysis.cost_model import get_constant_trip_count
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.fpga import resource_model
from sdfg.passes.fpga.pipelined_loops import describe_memory, estimate_initiation_interval
from sdfg.passes.symbolic.polynomial import Poly

KERNEL_NAME_PLACEHOLDER = "\0"  # The name is derived from a digest of the text.
PIPELINE = "#pragma HLS pipeline II=1 style=flp"
UNROLL = "#pragma HLS unroll"
_POSTFIX_PRECEDENCE = 99
# C++ keywords, standard macros, and the identifiers of the generated code.
_RESERVED = re.compile(
    r"and|and_eq|alignas|alignof|bitand|bitor|bool|catch|class|compl|concept|const_cast|constexpr"
    r"|decltype|delete|dynamic_cast|explicit|export|false|friend|mutable|namespace|new|noexcept|not"
    r"|not_eq|nullptr|operator|or|or_eq|private|protected|public|reinterpret_cast|requires|template"
    r"|static_assert|static_cast|this|thread_local|throw|true|try|typeid|typename|using|virtual|xor"
    r"|xor_eq|\w+_t|hls|std|assert|errno|math_errhandling|[A-Z][A-Z_]\w+|M_\w+"
    r"|at|grid|domain|lane|step|lead|id|results|dataflow"
)


@dataclass(frozen=True)
class Port:
    """A memory port. Its two kernel arguments are a buffer and the array's offset in elements."""

    name: str
    access: Memlet
    bundle: str
    is_wide: bool = False
    is_written: bool = False

    @property
    def parameters(self) -> list[str]:
        type = format_cpp_type(self.access.type)
        pointer = f"{'' if self.is_written else 'const '}{type} *"
        return [
            (f"sdfg::port<{type}> " if self.is_wide else pointer) + self.name,
            self.start_parameter,
        ]

    @property
    def start(self) -> str:
        return f"{self.name}_start_"

    @property
    def start_parameter(self) -> str:
        return f"long {self.start}"


@dataclass(frozen=True)
class HlsKernel:
    text: str
    ports: tuple[Port, ...]
    scalars: tuple[Var, ...]
    results: tuple[Var, ...] = ()  # If there are any, a result port follows the scalars.


def format_cpp_type(type: Type) -> str:
    return "bool" if type is Type.BOOL else C_TYPE_NAMES[type]


def format_location(loc: Location) -> str:
    """Format `loc` for use in a C++ comment."""
    return f"{format_c_string(os.fsencode(loc.file))}, line {loc.line}"


class HlsPrinter(DevicePrinter):
    def __init__(self) -> None:
        super().__init__(())
        self.ports: dict[str, Port] = {}  # By container. Arrays without a port are on chip.
        self.substitutions: dict[Var, str] = {}  # C++ text to print instead of a variable.

    def get_identifier(self, key: object, preferred_name: str) -> str:
        name = self.names.get_identifier(key, preferred_name)
        return f"{name}_" if _RESERVED.fullmatch(name) or name in MATH else name

    def get_name(self, var: Var) -> str:
        return self.substitutions.get(var) or self.get_identifier(var, var.shown)

    def format_type(self, var: Var) -> str:
        return format_cpp_type(var.type) + " "

    def print_element_count(self, size: Poly | Expr, type: Type) -> str:
        count, remainder = Poly.from_value(size).divide(Poly.from_value(type.size))
        quotient = build.op("div", (Poly.from_value(size).to_expr(), Const(type.size)), Type.I64)
        return self.print(quotient if remainder else count.to_expr())

    def _print_memlet(self, memlet: Memlet) -> PrintedExpr:
        index = self.print_element_count(compute_byte_offset(memlet), memlet.type)
        if port := self.ports.get(memlet.container):
            return f"{port.name}[{port.start} + ({index})]", _POSTFIX_PRECEDENCE
        assert isinstance(memlet.base, Var)
        return f"{self.get_name(memlet.base)}[{index}]", _POSTFIX_PRECEDENCE

    def create_scalar_ports(self, body: Body, owner: object = None) -> list[Port]:
        """Create and return an element-wide port for each off-chip array of `body`. Later memlets
        are printed through these ports.
        """
        on_chip = {node.pointer for node in find_nodes(body, Allocate)}
        written_containers = {store.container for store in find_stores(body)}
        self.ports = {}
        for access in {
            memlet.container: memlet for memlet, _ in memlets(body) if memlet.base not in on_chip
        }.values():
            name = self.get_identifier((owner, access.container), get_array_name(access))
            self.ports[access.container] = Port(
                name, access, name, False, access.container in written_containers
            )
        return list(self.ports.values())

    def declare_parameters(self, scalars: Iterable[Var]) -> list[str]:
        return [self.format_type(var) + self.get_name(var) for var in scalars]


def emit_function(header: str, parameters: Sequence[str], lines: list[str]) -> list[str]:
    signature = f"{header}({', '.join(parameters)}) {{"
    if len(signature) > 100:
        signature = f"{header}(\n    " + ",\n    ".join(parameters) + ") {"
    return [signature, *indent_lines(lines), "}", ""]


def emit_kernel_file(
    loc: Location,
    helper_functions: list[str],
    ports: Sequence[Port],
    scalars: Sequence[str],
    lines: list[str],
    has_results: bool = False,
) -> str:
    """Return a C++ file with `helper_functions` and a top-level kernel with the body `lines`.
    `scalars` are parameter declarations, which Vitis maps to control registers.
    """
    parameters = [*(parameter for port in ports for parameter in port.parameters), *scalars]
    interfaces = [
        f"#pragma HLS interface mode=m_axi port={port.name} bundle=gmem_{port.bundle} offset=slave"
        " max_read_burst_length=64 max_write_burst_length=64"
        + (
            " num_read_outstanding=8 num_write_outstanding=8"
            if port.is_wide
            else " max_widen_bitwidth=512"
        )
        for port in ports
    ]
    if has_results:
        parameters.append("unsigned long *results")
        bundle = next((port.bundle for port in ports), "results")
        interfaces.append(
            f"#pragma HLS interface mode=m_axi port=results bundle=gmem_{bundle} offset=slave"
        )
    top_function = emit_function(
        f'extern "C" void {KERNEL_NAME_PLACEHOLDER}', parameters, interfaces + lines
    )
    text = [
        f"// Generated by sdfg-cc from {format_location(loc)}.",
        '#include "sdfg_hls.h"',
        "",
        *helper_functions,
        *top_function,
    ]
    return "\n".join(text)


class HlsWriter(StatementWriter):
    def __init__(self, printer: HlsPrinter, on_chip: frozenset[Var] = frozenset()) -> None:
        super().__init__(printer)
        self._printer, self._on_chip = printer, on_chip

    def emit_body(self, body: Body, declared_vars: Sequence[Var] = ()) -> list[str]:
        """Return the lines for `body`, with declarations of the scalars that it assigns, other than
        `declared_vars`.
        """
        return [
            line
            for line in self._emit_function_body(body, declared_vars)
            if not line.startswith("#line")
        ]

    def emit_statement(self, node: Node) -> list[str]:
        if isinstance(node, While):
            header = f"while ({self._c.print(node.condition)})"
            return emit_block(
                header, [*self._emit_pragmas(node), *self._emit_statements(node.body)]
            )
        if isinstance(node, Allocate):
            return emit_block(
                "", [*self._emit_on_chip_array(node), *self._emit_statements(node.body)]
            )
        return super().emit_statement(node)

    def _emit_loop(self, loop: Loop, start: str, stop: str) -> list[str]:
        index = self._c.get_name(loop.index)
        header = f"for (long {index} = {start}; {index} < {stop}; {index}++)"
        return emit_block(header, [*self._emit_pragmas(loop), *self._emit_statements(loop.body)])

    def _emit_pragmas(self, loop: Loop | While) -> list[str]:
        if has_loop(loop.body):
            return []
        lines = [f"#pragma HLS pipeline II={estimate_initiation_interval(loop, self._on_chip)}"]
        if isinstance(loop, While) or loop.schedule is Schedule.SEQUENTIAL:
            return lines
        # Interleaved lanes depend on one another only at a distance of the trip count.
        distance = (get_constant_trip_count(loop) or 0) if loop.schedule is Schedule.VECTOR else 0
        read_containers = {
            memlet.container for memlet, is_store in memlets(loop.body) if not is_store
        }
        local_pointers = {node.pointer for node in find_nodes(loop.body, Allocate)}
        for store in {
            x.container: x for x in find_stores(loop.body) if x.container in read_containers
        }.values():
            assert isinstance(store.base, Var)
            port = self._printer.ports.get(store.container)
            if store.base not in local_pointers:
                name = port.name if port else self._c.get_name(store.base)
                lines.append(emit_dependence_pragma(name, distance))
        return lines

    def _emit_on_chip_array(self, node: Allocate) -> list[str]:
        name, memory = self._c.get_name(node.pointer), describe_memory(node)
        kind = "ram_1wnr" if memory.read_ports > 1 else "ram_s2p"
        return [
            f"{format_cpp_type(memory.type)} {name}[{memory.depth}];",
            emit_storage_pragma(name, kind, memory.depth),
        ]


def emit_loop_kernel(kernel: Loop, live_out: frozenset[Var]) -> HlsKernel:
    """Emit the loop `kernel` as pipelined loops. `live_out` has the scalars that the host may read
    afterwards.
    """
    body, c = kernel.body, HlsPrinter()
    ports, results = c.create_scalar_ports(body), sort_vars(live_out & collect_assigned(body))
    live_in = summarize_dataflow(body).upward_exposed.union(
        x for x in results if x not in summarize_dataflow(body).must_define
    )
    scalars = [var for var in sort_vars(live_in) if var.type is not Type.PTR]
    on_chip = frozenset(node.pointer for node in find_nodes(body, Allocate))
    lines = HlsWriter(c, on_chip).emit_body(body, scalars)
    lines += (
        f"results[{index * SLOT_BYTES // 8}] = sdfg::convert_to_bits({c.get_name(var)});"
        for index, var in enumerate(results)
    )
    text = emit_kernel_file(
        kernel.loc, [], ports, c.declare_parameters(scalars), lines, bool(results)
    )
    return HlsKernel(text, tuple(ports), tuple(scalars), tuple(results))


class DataflowBuilder:
    """The streams and processes of a dataflow region, in the canonical form that Vitis requires."""

    def __init__(self, printer: HlsPrinter) -> None:
        self._c = printer
        self._streams: list[str] = []
        self._processes: list[str] = []

    def add_stream(self, preferred_name: str, type: str, depth: int) -> str:
        name = self._c.get_identifier(("stream", len(self._streams)), preferred_name)
        self._streams.append(f'hls::stream<{type}, {depth}> {name}("{name}");')
        if resource_model.select_memory_kind(depth) != "lutram":
            self._streams.append(emit_storage_pragma(name, "fifo", depth))
        return name

    def add_process(self, name: str, *arguments: str) -> None:
        self._processes.append(f"SDFG_PROCESS({name}({', '.join(arguments)}));")

    def emit_lines(self) -> list[str]:
        return ["#pragma HLS dataflow", *self._streams, *self._processes, "SDFG_JOIN;"]


def emit_storage_pragma(name: str, kind: str, depth: int) -> str:
    memory = resource_model.select_memory_kind(depth)
    return f"#pragma HLS bind_storage variable={name} type={kind} impl={memory}"


def emit_dependence_pragma(name: str, distance: int = 0) -> str:
    """Return a pragma that declares a loop-carried flow dependence on `name` at `distance`
    iterations, or none if `distance` is 0.
    """
    attributes = (
        f"direction=raw distance={distance} dependent=true" if distance else "dependent=false"
    )
    return f"#pragma HLS dependence variable={name} type=inter {attributes}"


def format_pack_type(type: Type, lanes: int) -> str:
    return f"sdfg::pack<{format_cpp_type(type)}, {lanes}>"


def collect_scalar_arguments(kernel: Loop) -> list[Var]:
    return [
        var
        for var in sort_vars(summarize_dataflow((kernel,)).upward_exposed)
        if var.type is not Type.PTR
    ]
