"""Emission of a matrix multiplication as a linear systolic array, with the processes that feed it.

The operands flow through the processing elements. A tile's initial values and then its results do
too, on one stream.
"""

from collections.abc import Sequence

from sdfg.ir.expressions import Const, Expr, Memlet, Var, replace_subexpressions, variables
from sdfg.ir.nodes import Loop, Tasklet
from sdfg.linkstage.targets.c.expressions import compute_byte_offset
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
    format_cpp_type,
    format_pack_type,
)
from sdfg.passes.analysis.accesses import get_array_name
from sdfg.passes.analysis.cost_model import Stride, classify_stride
from sdfg.passes.core.region import create_variable
from sdfg.passes.fpga.systolic_matmul import PACKS_PER_ROW, TERMS_PER_LOAD, MatmulKernel
from sdfg.passes.symbolic.polynomial import Poly

_LINK_DEPTH = 32


def emit_matmul_kernel(kernel: Loop, design: MatmulKernel) -> HlsKernel:
    return _SystolicWriter(kernel, design).emit_kernel()


def _emit_counted_loop(index: str, stop: object, lines: list[str]) -> list[str]:
    return emit_block(f"for (long {index} = 0; {index} < {stop}; {index}++)", lines)


class _SystolicWriter:
    def __init__(self, kernel: Loop, design: MatmulKernel) -> None:
        self._loc = kernel.loc
        self._design = design
        self._scalars = collect_scalar_arguments(kernel)
        self._c = HlsPrinter()
        self._dataflow = DataflowBuilder(self._c)
        self._ports = list[Port]()
        self._functions = list[str]()
        assert isinstance(design.update.target, Var)
        self._accumulator = design.update.target
        self._pack_type = format_pack_type(self._accumulator.type, design.lane_count)
        self._tile_width = PACKS_PER_ROW * design.lane_count
        self._operands = {
            x: create_variable(get_array_name(x), x.type) for x in design.left + design.right
        }
        self._term_count = self._c.print(
            (Poly.from_value(design.reduction.stop) - design.reduction.start).to_expr(), 9
        )

    def emit_kernel(self) -> HlsKernel:
        design, dataflow = self._design, self._dataflow
        tile_packs = design.element_count * PACKS_PER_ROW
        accumulators = dataflow.add_stream("first_values", self._pack_type, tile_packs)
        self._add_process(
            "begin_tiles", self._emit_tile_prologue(), {"sdfg_out": (self._pack_type, accumulators)}
        )
        streams = {load: self._add_feeder(load) for load in self._operands}
        for element_index in range(design.element_count):
            is_last = element_index + 1 == design.element_count
            next_streams = (
                {}
                if is_last
                else {
                    load: dataflow.add_stream(
                        f"{var.shown}_link", self._format_pack_type(load), _LINK_DEPTH
                    )
                    for load, var in self._operands.items()
                }
            )
            results = dataflow.add_stream(
                "results_link", self._pack_type, tile_packs if is_last else _LINK_DEPTH
            )
            connections = {
                "sdfg_in": (self._pack_type, accumulators),
                "sdfg_out": (self._pack_type, results),
            }
            for direction, group in (("in", streams), ("out", next_streams)):
                connections |= {
                    f"{self._get_operand_name(operand)}_{direction}_": (
                        self._format_pack_type(operand),
                        stream,
                    )
                    for operand, stream in group.items()
                }
            self._c.ports = {}
            self._add_process(
                "last_element" if is_last else "element",
                self._emit_processing_element(is_last),
                connections,
                element_index,
            )
            streams, accumulators = next_streams, results
        self._add_process(
            "finish_tiles", self._emit_tile_epilogue(), {"sdfg_in": (self._pack_type, accumulators)}
        )
        declarations = self._c.declare_parameters(self._scalars)
        text = emit_kernel_file(
            self._loc, self._functions, self._ports, declarations, dataflow.emit_lines()
        )
        return HlsKernel(text, tuple(self._ports), tuple(self._scalars))

    def _get_operand_name(self, load: Memlet) -> str:
        return self._c.get_name(self._operands[load])

    def _format_pack_type(self, load: Memlet) -> str:
        return format_pack_type(
            load.type, self._design.lane_count if load in self._design.right else 1
        )

    def _add_process(
        self,
        name: str,
        tile_lines: list[str],
        connections: dict[str, tuple[str, str]],
        element_index: int | None = None,
        extra_integers: Sequence[str] = (),
    ) -> None:
        """Add a process `name` that runs `tile_lines` for each tile, through the printer's current
        ports.

        `connections` maps each stream parameter to its type and its stream. `extra_integers` names
        further parameters.
        """
        c, design = self._c, self._design
        ports, name = list(c.ports.values()), f"sdfg_{name}"
        for loop, size, axis in (
            (design.columns, self._tile_width, "column"),
            (design.rows, design.element_count, "row"),
        ):
            tile_start, stop = f"sdfg_first_{axis}", c.print(loop.stop, 9)
            count = f"const long sdfg_{axis}s = sdfg_min_i64({size}, ({stop}) - {tile_start});"
            tile_lines = emit_block(
                (
                    f"for (long {tile_start} = {c.print(loop.start)}; {tile_start} < {stop};"
                    f" {tile_start} += {size})"
                ),
                [count, *tile_lines],
            )
        parameters = (
            *(["int id"] if element_index is not None else []),
            *(x for port in ports for x in port.parameters),
            *(f"long {parameter}" for parameter in extra_integers),
            *(f"hls::stream<{type}> &{parameter}" for parameter, (type, _) in connections.items()),
            *c.declare_parameters(self._scalars),
        )
        if (
            text := "\n".join(emit_function(f"static void {name}", parameters, tile_lines))
        ) not in self._functions:
            self._functions.append(text)
        self._ports += (port for port in ports if port not in self._ports)
        self._dataflow.add_process(
            name,
            *([str(element_index)] if element_index is not None else []),
            *(x for port in ports for x in (port.name, port.start)),
            *extra_integers,
            *(stream for _, stream in connections.values()),
            *map(c.get_name, self._scalars),
        )

    def _declare_index(self, loop: Loop, value: str) -> str:
        return f"const long {self._c.get_name(loop.index)} = {value};"

    def _emit_column_loop(self, lines: list[str]) -> list[str]:
        """Return a pipelined loop that runs `lines` for each point in one row of a tile."""
        indices = (
            self._declare_index(self._design.rows, "sdfg_first_row + sdfg_row"),
            self._declare_index(self._design.columns, "sdfg_first_column + at"),
        )
        return _emit_counted_loop(
            "at", "(sdfg_row < sdfg_rows ? sdfg_columns : 0)", [PIPELINE, *indices, *lines]
        )

    def _emit_row_loop(self, lines: list[str]) -> list[str]:
        return [
            f"{format_cpp_type(self._accumulator.type)} sdfg_totals[{self._tile_width}];",
            f"#pragma HLS array_partition variable=sdfg_totals dim=1 type=cyclic"
            f" factor={self._design.lane_count}",
            *_emit_counted_loop("sdfg_row", self._design.element_count, lines),
        ]

    def _emit_lane_loop(self, *lines: str) -> list[str]:
        return _emit_counted_loop("lane", self._design.lane_count, [UNROLL, *lines])

    def _emit_tile_prologue(self) -> list[str]:
        c, design = self._c, self._design
        c.create_scalar_ports(design.prologue, "begin")
        point = [
            *HlsWriter(c).emit_body(design.prologue),
            f"sdfg_totals[at] = {c.get_name(self._accumulator)};",
        ]
        gather = self._emit_lane_loop(
            f"sdfg_next.lanes[lane] = sdfg_totals[at * {design.lane_count} + lane];"
        )
        send = [PIPELINE, f"{self._pack_type} sdfg_next;", *gather, "sdfg_out.write(sdfg_next);"]
        return self._emit_row_loop(
            [*self._emit_column_loop(point), *_emit_counted_loop("at", PACKS_PER_ROW, send)]
        )

    def _emit_tile_epilogue(self) -> list[str]:
        c, design, accumulator = self._c, self._design, self._accumulator
        c.create_scalar_ports(design.epilogue, "finish")
        scatter = self._emit_lane_loop(
            f"sdfg_totals[at * {design.lane_count} + lane] = sdfg_next.lanes[lane];"
        )
        receive = [PIPELINE, f"const {self._pack_type} sdfg_next = sdfg_in.read();", *scatter]
        point = [
            f"{c.format_type(accumulator)}{c.get_name(accumulator)} = sdfg_totals[at];",
            *HlsWriter(c).emit_body(design.epilogue, [accumulator]),
        ]
        return self._emit_row_loop(
            [*_emit_counted_loop("at", PACKS_PER_ROW, receive), *self._emit_column_loop(point)]
        )

    def _add_feeder(self, load: Memlet) -> str:
        """Add a process that reads the operand `load`, and return its output stream, which carries
        one tile side for each term.
        """
        is_right, name = load in self._design.right, self._get_operand_name(load)
        if is_right and self._design.lane_count > 1:
            return self._add_wide_feeder(load)
        side, axis, size = (
            (self._design.columns, "column", PACKS_PER_ROW)
            if is_right
            else (self._design.rows, "row", self._design.element_count)
        )
        c, reduction = self._c, self._design.reduction
        c.create_scalar_ports((Tasklet(self._accumulator, load, self._loc),), load)
        lines = [
            PIPELINE,
            self._declare_index(side, f"sdfg_first_{axis} + at"),
            self._declare_index(reduction, "sdfg_first_term + step"),
            f"sdfg_block[step][at] = {c.print(load)};",
        ]
        loops = [("at", f"sdfg_{axis}s"), ("step", "sdfg_terms")]
        for loop in loops[::-1] if classify_stride(load, reduction.index) is Stride.UNIT else loops:
            # The inner loop has unit stride, for burst reads.
            lines = _emit_counted_loop(*loop, lines)
        send = _emit_counted_loop(
            "at", size, [PIPELINE, "sdfg_out.write({{sdfg_block[step][at]}});"]
        )
        stop, first_term = c.print(reduction.stop, 9), "sdfg_first_term"
        block = [
            f"{format_cpp_type(load.type)} sdfg_block[{TERMS_PER_LOAD}][{size}];",
            f"const long sdfg_terms = sdfg_min_i64({TERMS_PER_LOAD}, ({stop}) - {first_term});",
            *lines,
            *_emit_counted_loop("step", "sdfg_terms", send),
        ]
        header = (
            f"for (long {first_term} = {c.print(reduction.start)}; {first_term} < {stop};"
            f" {first_term} += {TERMS_PER_LOAD})"
        )
        stream = self._dataflow.add_stream(
            f"{name}_fed", self._format_pack_type(load), TERMS_PER_LOAD * size
        )
        self._add_process(
            f"feed_{name}",
            emit_block(header, block),
            {"sdfg_out": (self._format_pack_type(load), stream)},
        )
        return stream

    def _add_wide_feeder(self, load: Memlet) -> str:
        c = self._c
        design = self._design
        name = self._get_operand_name(load)
        type = format_cpp_type(load.type)
        port_name = c.get_identifier(("port", load), f"{name}_in")
        port = Port(port_name, load, port_name, is_wide=True)
        unit_stride_load = replace_subexpressions(
            load, {load.indices[-1].stride: Const(load.type.size)}
        )
        assert isinstance(unit_stride_load, Memlet)
        linear_form = compute_byte_offset(unit_stride_load).split_linear(design.reduction.index)
        assert linear_form
        origin, stride = (
            c.print_element_count(x, load.type)
            for x in (linear_form[1] + linear_form[0] * design.reduction.start, linear_form[0])
        )
        box = f"{{{{0, 1}}, {{0, {self._term_count}}}, {{0, sdfg_columns}}}}"
        section = [
            self._declare_index(design.columns, "sdfg_first_column"),
            f"const sdfg::section sdfg_part ="
            f" {{{box}, {port.start} + ({origin}), 0, {stride}, 1}};",
        ]
        word_type = f"sdfg::word<{type}>"
        word_stream = self._dataflow.add_stream(f"{name}_words", word_type, 4 * _LINK_DEPTH)
        stream = self._dataflow.add_stream(f"{name}_fed", self._format_pack_type(load), _LINK_DEPTH)
        c.ports = {load.container: port}
        read_call = f"sdfg::read_words<{type}>({port_name}, sdfg_part, sdfg_out);"
        self._add_process(
            f"read_{name}", [*section, read_call], {"sdfg_out": (word_type, word_stream)}
        )
        c.ports = {}
        grid = f"{{1, {self._term_count}, {PACKS_PER_ROW}}}"
        unpack_call = (
            f"sdfg::unpack_words<{type}, {design.lane_count}>(sdfg_in, {grid}, sdfg_part,"
            " sdfg_out);"
        )
        connections = {
            "sdfg_in": (word_type, word_stream),
            "sdfg_out": (self._format_pack_type(load), stream),
        }
        self._add_process(
            f"feed_{name}", [*section, unpack_call], connections, extra_integers=[port.start]
        )
        return stream

    def _emit_processing_element(self, is_last: bool) -> list[str]:
        c, design, accumulator = self._c, self._design, self._accumulator
        step = [
            PIPELINE,
            emit_dependence_pragma("sdfg_held", PACKS_PER_ROW),
        ]
        registers, values = [], []
        for load, var in self._operands.items():
            name, type = self._get_operand_name(load), self._format_pack_type(load)
            read_lines = [f"const {type} sdfg_next = {name}_in_.read();"]
            forward_lines = [] if is_last else [f"{name}_out_.write(sdfg_next);"]
            registers.append(f"{type} {name}_pack_ = {{}};")
            if load in design.right:
                step += emit_block("", [*read_lines, f"{name}_pack_ = sdfg_next;", *forward_lines])
            else:  # The first value belongs to this processing element.
                select_lines = [
                    f"if (!at) {name}_pack_ = sdfg_next;",
                    *(f"else {x}" for x in forward_lines),
                ]
                step += emit_block(
                    f"if (at < {design.element_count} - id)", [*read_lines, *select_lines]
                )
            lane = "lane" if load in design.right else "0"
            values.append(f"const {c.format_type(var)}{name} = {name}_pack_.lanes[{lane}];")
        value = replace_subexpressions(
            design.update.value, dict[Expr, Expr](self._operands.items())
        )
        index_values = (
            (design.rows, "sdfg_first_row + id"),
            (design.columns, f"sdfg_first_column + at * {design.lane_count} + lane"),
            (design.reduction, f"({c.print(design.reduction.start)}) + step"),
        )
        step.append(f"{self._pack_type} sdfg_sums = sdfg_held[at];")
        step += self._emit_lane_loop(
            *values,
            *(
                self._declare_index(*pair)
                for pair in index_values
                if pair[0].index in variables(value)
            ),
            f"{c.format_type(accumulator)}&{c.get_name(accumulator)} = sdfg_sums.lanes[lane];",
            f"if (id < sdfg_rows && at * {design.lane_count} + lane < sdfg_columns)",
            f"  {c.get_name(accumulator)} = {c.print(value)};",
        )
        step.append("sdfg_held[at] = sdfg_sums;")
        load_lines = (
            f"const {self._pack_type} sdfg_next = sdfg_in.read();",
            f"if (at < {PACKS_PER_ROW}) sdfg_held[at] = sdfg_next;",
            "else sdfg_out.write(sdfg_next);",
        )
        drain_line = (
            f"sdfg_out.write(at < id * {PACKS_PER_ROW} ? sdfg_in.read() :"
            f" sdfg_held[at % {PACKS_PER_ROW}]);"
        )
        return [
            f"{self._pack_type} sdfg_held[{PACKS_PER_ROW}];",
            "#pragma HLS aggregate variable=sdfg_held",
            *registers,
            *_emit_counted_loop(
                "at", f"({design.element_count} - id) * {PACKS_PER_ROW}", [PIPELINE, *load_lines]
            ),
            *_emit_counted_loop(
                "step", self._term_count, _emit_counted_loop("at", PACKS_PER_ROW, step)
            ),
            *_emit_counted_loop("at", f"(id + 1) * {PACKS_PER_ROW}", [PIPELINE, drain_line]),
        ]
