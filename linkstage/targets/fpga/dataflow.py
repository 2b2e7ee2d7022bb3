"""Emission of a dataflow graph as an HLS kernel: readers, one process per stage, and writers."""

import re
from collections import defaultdict

from sdfg.ir import build
from sdfg.ir.expressions import Var
from sdfg.ir.nodes import Body, Loop, Tasklet
from sdfg.ir.walk import collect_used, sort_vars
from sdfg.linkstage.targets.c.statements import emit_block
from sdfg.linkstage.targets.fpga.kernels import (
    PIPELINE,
    UNROLL,
    DataflowBuilder,
    HlsKernel,
    HlsPrinter,
    HlsWriter,
    Port,
    collect_scalar_arguments,
    emit_dependence_pragma,
    emit_function,
    emit_kernel_file,
    emit_storage_pragma,
    format_cpp_type,
    format_location,
    format_pack_type,
)
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.fpga.boxes import Offset
from sdfg.passes.fpga.dataflow_graph import ArrayVersion, Stage
from sdfg.passes.fpga.line_buffers import FIFO_SLACK, Window, compute_windows
from sdfg.passes.fpga.streaming import Bounds, StreamingKernel
from sdfg.passes.symbolic.polynomial import Poly

_WORD_STREAM_DEPTH = 32
_POSITION_VARIABLES = {
    Var("plane#at"): "at.plane",
    Var("row#at"): "at.row",
    Var("column#at"): "sdfg_column",
}


def emit_dataflow_kernel(kernel: Loop, design: StreamingKernel) -> HlsKernel:
    return _DataflowWriter(design).emit_kernel(kernel)


class _DataflowWriter:
    def __init__(self, design: StreamingKernel) -> None:
        self._design, self._graph = design, design.graph
        self._c = HlsPrinter()
        self._dataflow = DataflowBuilder(self._c)
        self._ports: list[Port] = []
        self._constants: dict[tuple[str, str], str] = {}  # Names by type and initializer.
        self._stage_functions: dict[str, str] = {}  # Names by text. Time steps share a function.
        self._scalars: set[Var] = set()
        # Names by array version and consumer.
        self._streams: dict[tuple[ArrayVersion, Stage | None], str] = {}
        self._readers: dict[ArrayVersion, list[Stage | None]] = defaultdict(list)
        for version, reader in (*design.fifo_depths, *((sink, None) for sink in self._graph.sinks)):
            self._readers[version].append(reader)

    def emit_kernel(self, kernel: Loop) -> HlsKernel:
        c, scalars = self._c, collect_scalar_arguments(kernel)
        declarations = c.declare_parameters(scalars)
        self._constants["grid", f"{{{', '.join(map(c.print, self._design.shape))}}}"] = "grid"
        for source in self._graph.sources:
            self._add_reader(source)
        for stage in self._graph.stages:
            self._add_stage(stage)
        for sink in self._graph.sinks:
            self._add_writer(sink)
        stage_scalars = sort_vars(self._scalars)
        parameters = (
            *(port.parameters[0] for port in self._ports),
            *(f"sdfg::{type} {name}" for (type, _), name in self._constants.items()),
            *c.declare_parameters(stage_scalars),
        )
        arguments = (
            *(port.name for port in self._ports),
            *self._constants.values(),
            *map(c.get_name, stage_scalars),
        )
        helper_functions = [
            text.replace("\1", name) for text, name in self._stage_functions.items()
        ]
        helper_functions += emit_function(
            "static void dataflow", parameters, self._dataflow.emit_lines()
        )
        lines = [
            f"const sdfg::{type} {name} = {text};" for (type, text), name in self._constants.items()
        ]
        lines.append(f"dataflow({', '.join(arguments)});")
        text = emit_kernel_file(kernel.loc, helper_functions, self._ports, declarations, lines)
        return HlsKernel(text, tuple(self._ports), tuple(scalars))

    def _intern_constant(self, type: str, preferred_name: str, text: str) -> str:
        if (type, text) not in self._constants:
            self._constants[type, text] = self._c.get_identifier((type, text), preferred_name)
        return self._constants[type, text]

    def _format_bounds(self, bounds: Bounds) -> str:
        spans = (f"{{{self._c.print(low)}, {self._c.print(high)}}}" for low, high in bounds)
        return f"{{{', '.join(spans)}}}"

    def _add_port(self, version: ArrayVersion, is_written: bool) -> tuple[str, str]:
        """Add a port for `version`, and return the names of the port and of its section. An array's
        read and write ports share one AXI master.
        """
        c, array, section = self._c, version.array, self._design.sections[version]
        name = c.get_identifier(version, f"{version.name}_{'out' if is_written else 'in'}")
        port = Port(name, array.sample, c.get_identifier(array, version.name), True, is_written)
        self._ports.append(port)
        origin, *strides = (
            c.print_element_count(size, array.sample.type)
            for size in (section.origin, *section.strides)
        )
        layout = ", ".join([f"{port.start} + ({origin})", *strides])
        text = f"{{\n      {self._format_bounds(section.bounds)},\n      {layout}}}"
        return name, self._intern_constant("section", f"{name}_section", text)

    def _add_reader(self, source: ArrayVersion) -> None:
        (port, section), type = (
            self._add_port(source, False),
            format_cpp_type(source.array.sample.type),
        )
        word_stream = self._dataflow.add_stream(
            f"{port}_words", f"sdfg::word<{type}>", _WORD_STREAM_DEPTH
        )
        self._dataflow.add_process(f"sdfg::read_words<{type}>", port, section, word_stream)
        output_stream, forks = self._add_streams(source)
        self._dataflow.add_process(
            f"sdfg::unpack_words<{type}, {self._design.lane_count}>",
            word_stream,
            "grid",
            section,
            output_stream,
        )
        self._add_forks(source, forks)

    def _add_writer(self, sink: ArrayVersion) -> None:
        (port, section), type = self._add_port(sink, True), format_cpp_type(sink.array.sample.type)
        word_stream = self._dataflow.add_stream(
            f"{port}_words", f"sdfg::masked_word<{type}>", _WORD_STREAM_DEPTH
        )
        repack = f"sdfg::pack_words<{type}, {self._design.lane_count}>"
        self._dataflow.add_process(repack, self._streams[sink, None], "grid", section, word_stream)
        self._dataflow.add_process(f"sdfg::write_words<{type}>", word_stream, section, port)

    def _add_streams(self, version: ArrayVersion) -> tuple[str, list[tuple[str, str, str]]]:
        """Add the streams of `version`. Return the stream that its producer writes, and the forks
        that connect that stream to the consumers.
        """
        type = format_pack_type(version.array.sample.type, self._design.lane_count)
        stem = f"{version.name}_{version.number}"
        readers, open_streams = self._readers[version], []
        for reader in readers:
            depth = self._design.fifo_depths[version, reader] if reader else FIFO_SLACK
            consumer_name = f"stage_{self._graph.stages.index(reader) + 1}" if reader else "memory"
            open_streams.append(
                self._dataflow.add_stream(f"{stem}_to_{consumer_name}", type, depth)
            )
            self._streams[version, reader] = open_streams[-1]
        forks: list[tuple[str, str, str]] = []
        while len(open_streams) > 1:
            forks.insert(0, (self._dataflow.add_stream(stem, type, FIFO_SLACK), *open_streams[:2]))  # type: ignore[arg-type]
            open_streams = [*open_streams[2:], forks[0][0]]
        return open_streams[0], forks

    def _add_forks(self, version: ArrayVersion, forks: list[tuple[str, str, str]]) -> None:
        type = format_pack_type(version.array.sample.type, self._design.lane_count)
        for input_stream, first_output, second_output in forks:
            self._dataflow.add_process(
                f"sdfg::fork<{type}>", input_stream, "grid", first_output, second_output
            )

    def _add_stage(self, stage: Stage) -> None:
        writer = _StageWriter(stage, self._design)
        text = "\n".join(writer.emit_function())
        preferred_name = re.sub(
            r"\W", "_", "compute_" + "_".join(output.name for output in stage.outputs.values())
        )
        name = self._stage_functions.setdefault(text, self._c.get_identifier(text, preferred_name))
        output_streams = {version: self._add_streams(version) for version in stage.outputs.values()}
        self._scalars.update(writer.scalars)
        self._dataflow.add_process(
            name,
            *(self._streams[version, stage] for version in stage.inputs),
            *(stream for stream, _ in output_streams.values()),
            "grid",
            self._intern_constant(
                "box", f"{name}_domain", self._format_bounds(self._design.domains[stage])
            ),
            *map(self._c.get_name, writer.scalars),
        )
        for version, (_, forks) in output_streams.items():
            self._add_forks(version, forks)


class _StageWriter:
    def __init__(self, stage: Stage, design: StreamingKernel) -> None:
        self._stage, self._design, self._lanes = stage, design, design.lane_count
        self._c, self._windows = HlsPrinter(), compute_windows(stage, design.lane_count)
        self._c.substitutions |= _POSITION_VARIABLES
        self._body = (*self._build_index_assignments(), *stage.body)
        local_vars = {*stage.reads, *stage.outputs, *_POSITION_VARIABLES}
        self.scalars = sort_vars(summarize_dataflow(self._body).upward_exposed - local_vars)

    def _build_index_assignments(self) -> Body:
        """Return tasklets that compute the loop indices that the stage's body uses from the grid
        position.
        """
        aligned_nest, spans = self._stage.aligned_nest, self._design.graph.grid.intervals
        return tuple(
            Tasklet(
                index,
                (
                    Poly.from_value([*_POSITION_VARIABLES][dimension])
                    + spans[dimension].low
                    - origin
                ).to_expr(),
                aligned_nest.nest.loc,
            )
            for index, (dimension, origin) in aligned_nest.origins.items()
            if index in collect_used(self._stage.body)
        )

    def _get_identifier(self, version: ArrayVersion, suffix: str) -> str:
        return self._c.get_identifier((version, suffix), f"{version.name}_{suffix}")

    def _format_pack_type(self, version: ArrayVersion) -> str:
        return format_pack_type(version.array.sample.type, self._lanes)

    def emit_function(self) -> list[str]:
        """Return the lines of the stage's process function, with a control character as a
        placeholder for its name.
        """
        stage, outputs = self._stage, self._stage.outputs.values()
        parameters = (
            *(
                f"hls::stream<{self._format_pack_type(x)}> &{self._get_identifier(x, 'in')}"
                for x in self._windows
            ),
            *(
                f"hls::stream<{self._format_pack_type(x)}> &{self._get_identifier(x, 'out')}"
                for x in outputs
            ),
            *("sdfg::grid grid", "sdfg::box domain", *self._c.declare_parameters(self.scalars)),
        )
        lines = [
            "const long sdfg_row = grid.packs, sdfg_plane = grid.rows * sdfg_row;",
            "const long sdfg_all = grid.planes * sdfg_plane;",
        ]
        lines += ["long lead = 0;", "sdfg::cursor at = {};"]
        step = [PIPELINE]
        for version, window in self._windows.items():
            lines += self._emit_line_buffers(version, window)
            step += self._emit_window_shift(version, window)
        step += [
            "if (step < 0) continue;",
            *(f"{self._format_pack_type(x)} {self._get_identifier(x, 'pack')};" for x in outputs),
        ]
        step += emit_block(
            f"for (int lane = 0; lane < {self._lanes}; lane++)", [UNROLL, *self._emit_lane_body()]
        )
        step += (
            f"{self._get_identifier(x, 'out')}.write({self._get_identifier(x, 'pack')});"
            for x in outputs
        )
        step.append("at.advance(grid.rows, grid.packs);")
        lines += emit_block("for (long step = -lead; step < sdfg_all; step++)", step)
        comment = f"// The nest at {format_location(stage.aligned_nest.nest.loc)}."
        return [comment, *emit_function("static void \1", parameters, lines)]

    def _emit_line_buffers(self, version: ArrayVersion, window: Window) -> list[str]:
        name = self._get_identifier(version, "window")
        lookahead = self._get_identifier(version, "ahead")
        shape = f"[{len(window.rows)}][{len(window.packs) * self._lanes}]"
        lines = [
            f"const long {lookahead} = {_format_offset(window.lookahead)};",
            f"lead = sdfg_max_i64(lead, {lookahead});",
            f"{format_cpp_type(version.array.sample.type)} {name}{shape} = {{}};",
            f"#pragma HLS array_partition variable={name} type=complete dim=0",
        ]
        for index, delay in enumerate(window.delays, 1):
            line_buffer = self._get_identifier(version, f"line_{index}")
            depth = self._design.capacity.count_packs(delay)
            lines += (
                f"{self._format_pack_type(version)} {line_buffer}[{depth}];",
                f"#pragma HLS aggregate variable={line_buffer}",
                emit_storage_pragma(line_buffer, "ram_s2p", depth),
                f"int {line_buffer}_at_ = 0;",
            )
        return lines

    def _emit_window_shift(self, version: ArrayVersion, window: Window) -> list[str]:
        name = self._get_identifier(version, "window")
        newest = self._get_identifier(version, "next")
        position = f"step + {self._get_identifier(version, 'ahead')}"
        stream = self._get_identifier(version, "in")
        lines = [
            f"{self._format_pack_type(version)} {newest} = {{}};",
            f"if (0 <= {position} && {position} < sdfg_all) {newest} = {stream}.read();",
            f"sdfg::slide_window({name}[0], {newest});",
        ]
        for index, delay in enumerate(window.delays, 1):
            line_buffer = self._get_identifier(version, f"line_{index}")
            lines += (
                emit_dependence_pragma(line_buffer),
                f"{newest} = sdfg::shift_line_buffer({newest}, {line_buffer},"
                f" {line_buffer}_at_, {_format_offset(delay)});",
                f"sdfg::slide_window({name}[{index}], {newest});",
            )
        return lines

    def _emit_lane_body(self) -> list[str]:
        c, stage, window_elements = self._c, self._stage, {}
        for var, access in stage.reads.items():
            window = self._windows[access.version]
            column = access.offset[2] - window.packs[0] * self._lanes
            row = window.rows.index((access.offset[0], access.offset[1]))
            window_elements[var] = (
                f"{self._get_identifier(access.version, 'window')}[{row}][lane + {column}]"
            )
        c.substitutions |= {
            var: element for var, element in window_elements.items() if var not in stage.outputs
        }
        initial_values = {
            var: window_elements.get(var) or c.print(build.zero(var.type)) for var in stage.outputs
        }
        is_in_domain = "domain.has_row(at.plane, at.row) && domain.columns.contains(sdfg_column)"
        return [
            f"const long sdfg_column = at.pack * {self._lanes} + lane;",
            *(
                f"{c.format_type(var)}{c.get_name(var)} = {value};"
                for var, value in initial_values.items()
            ),
            *emit_block(
                f"if ({is_in_domain})", HlsWriter(c).emit_body(self._body, list(stage.outputs))
            ),
            *(
                f"{self._get_identifier(version, 'pack')}.lanes[lane] = {c.get_name(var)};"
                for var, version in stage.outputs.items()
            ),
        ]


def _format_offset(offset: Offset) -> str:
    """Return a C++ expression for the stream distance `offset`, in packs."""
    terms = zip(offset, (" * sdfg_plane", " * sdfg_row", ""), strict=True)
    text = " + ".join(f"{count}{unit}" for count, unit in terms if count) or "0"
    return re.sub(r"\b1 \* ", "", text).replace("+ -", "- ")
