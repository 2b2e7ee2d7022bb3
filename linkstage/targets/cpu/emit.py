"""Emission of a region as a C file for the CPU.

The file has an entry function that runs the guards, a kernel, and one function for each threaded
loop. The last two take arrays as parameters, since gcc honours `restrict` only on parameters.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

from sdfg.ir.abi import get_linker_symbol
from sdfg.ir.expressions import OpFlags, Var, variables
from sdfg.ir.nodes import (
    Allocate,
    Call,
    Guard,
    Loop,
    Node,
)
from sdfg.ir.section_format import format_c_string
from sdfg.ir.types import C_SLOT, Type
from sdfg.ir.walk import collect_used, find_nodes, find_operations, sort_vars
from sdfg.linkstage.targets.c import vector_math
from sdfg.linkstage.targets.c.expressions import ExpressionPrinter
from sdfg.linkstage.targets.c.statements import (
    StatementWriter,
    emit_line_directive,
    find_restrict_pointers,
    indent_lines,
    infer_pointee_types,
    is_outlined,
)
from sdfg.linkstage.targets.frame import Frame
from sdfg.linkstage.toolchain.compile_sources import COMMON_FLAGS, Source, create_region_source
from sdfg.linkstage.toolchain.host_compiler import Toolchain
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.analysis.side_effects import collect_errno_functions
from sdfg.passes.core.region import THREAD_COUNT, Region
from sdfg.passes.cpu.target_data import CpuData
from sdfg.passes.memory.reserve_scratch import BEGIN_ARRAY, find_reservation, reserve_scratch
from sdfg.passes.memory.shorten_lifetimes import ACQUIRE_ARRAY, DISCARD_ARRAY, shorten_lifetimes


def emit_region(
    region: Region, frame: Frame, toolchain: Toolchain
) -> tuple[str, Source, tuple[Source, ...]]:
    """Return the symbol and the source of a function that runs `region` on `frame`, and its helper
    sources. The function returns `frame.statement_count`, or 0 if a guard fails.
    """
    if frame.is_python_kernel:  # Each of its loop nests has reserved its own scratch memory.
        region = replace(region, body=shorten_lifetimes(region.body))
    else:
        region = reserve_scratch(region)
    all_operations = list(find_operations(region.prologue + region.body))
    signatures = {(op.name, op.args[0].type, op.type) for op in all_operations}
    long_sqrt = ("sqrt", Type.LONG_DOUBLE, Type.LONG_DOUBLE)
    tracks_sqrt = collect_errno_functions(region.body) <= {"sqrt"} and long_sqrt not in signatures
    vector_calls = {
        vector_math.get_wrapper_name(op): op
        for op in all_operations
        if op.flags & OpFlags.VECTOR_MATH
    }.values()
    flags = select_compile_flags(region, toolchain, tracks_sqrt)
    text = region.get_target_data(CpuData).prelude + "".join(
        vector_math.emit_declaration(call, toolchain) + "\n" for call in vector_calls
    )
    text += RegionWriter(region, tracks_sqrt).emit_file(frame)
    helpers = tuple(vector_math.emit_definitions(call, toolchain) for call in vector_calls)
    return *create_region_source(text, flags), helpers


def emit_standalone_region(region: Region, frame: Frame) -> str:
    """Return the C text for `region` on `frame`, in a form that needs no helper sources and no
    particular flags.
    """
    return RegionWriter(region, tracks_sqrt=False, has_vector_math=False).emit_file(frame)


def select_compile_flags(region: Region, toolchain: Toolchain, tracks_sqrt: bool) -> list[str]:
    flags = [
        *COMMON_FLAGS,
        "-O3",
        *toolchain.arch_flags,
        "-ffp-contract=off",
        "-fno-strict-aliasing",
        "-falign-loops=32",
    ]
    tuning = region.settings.tuning
    if tuning.vector_bytes and "__x86_64__" in toolchain.macros:
        flags.append(f"-mprefer-vector-width={8 * region.settings.machine.vector_bytes}")
    if tuning.unroll:
        flags += [
            "-funroll-loops",
            *([] if toolchain.is_clang else [f"--param=max-unroll-times={tuning.unroll}"]),
        ]
    flags += ["-fno-math-errno"] if tracks_sqrt else []
    flags += ["-frounding-math"] if region.settings.host.rounding_math else []
    flags += ["-fno-trapping-math", "-DSDFG_MAY_SPECULATE"] if region.settings.may_speculate else []
    if not toolchain.is_clang:
        flags.append("--param=vect-max-peeling-for-alignment=0")  # Packed structs are misaligned.
        # A call of memmove pays off for a long copy, but not for short copies into lanes and tiles.
        calls = (call.function for call in find_nodes(region.body, Call))
        if any(find_nodes(region.body, Allocate)) or BEGIN_ARRAY in calls:
            flags.append("-fno-tree-loop-distribute-patterns")
        # gcc 12 can base an address on a null pointer, and then treats the store as unreachable.
        flags.append("-fno-delete-null-pointer-checks")
        if region.get_target_data(CpuData).has_masks:
            flags += ["-fno-thread-jumps", "-fno-tree-sink", "-fno-tree-pre"]
        # gcc 12's SLP vectorizer can drop a rounding from double to float and back.
        all_operations = find_operations(region.prologue + region.body)
        casts = {
            (op.args[0].type.component, op.type.component)
            for op in all_operations
            if op.name == "cast"
        }
        if {(Type.F64, Type.F32), (Type.F32, Type.F64)} <= casts:
            flags.append("-fno-tree-slp-vectorize")
    return flags


class RegionWriter(StatementWriter):
    def __init__(self, region: Region, tracks_sqrt: bool, has_vector_math: bool = True) -> None:
        self._region = region
        super().__init__(self._create_printer(tracks_sqrt, has_vector_math))
        self._guard_numbers: Iterator[int] | None = None
        self._restrict_pointers = find_restrict_pointers(region.body)
        self._functions: list[str] = []
        self._defers_allocations = False

    def _create_printer(self, tracks_sqrt: bool, has_vector_math: bool) -> ExpressionPrinter:
        nodes = self._region.prologue + self._region.body
        return ExpressionPrinter(infer_pointee_types(nodes), tracks_sqrt, has_vector_math)

    def emit_file(self, frame: Frame) -> str:
        region, c, slots = self._region, self._c, frame.slots
        self._defers_allocations = frame.is_python_kernel
        results = sort_vars(region.live_out)
        arguments = self._collect_arguments()
        result_params = [f"{c.format_type(var)}*sdfg_out_{c.get_name(var)}" for var in results]
        result_stores = [f"*sdfg_out_{c.get_name(var)} = {c.get_name(var)};" for var in results]
        lines = self._emit_function_body(region.body, arguments) + result_stores
        if frame.has_aliases:
            self._restrict_pointers = set()
        self._define_function(
            "static __attribute__((noinline)) void sdfg_kernel", arguments, result_params, lines
        )
        used_vars = collect_used(region.prologue).union(
            arguments, *map(variables, region.flops_and_bytes)
        )
        self._guard_numbers = count(1) if frame.returns_guard_number else None
        # Two names of one global are one variable after the link, in a slot for each name.
        slot_indices = {var: index for index, var in enumerate(slots) if var in used_vars}
        lines = ["sdfg_slot *sdfg_frame = sdfg_slots;"]
        lines += [
            f"{c.format_type(var)}{c.get_name(var)} = sdfg_frame[{index}].as_{var.type};"
            for var, index in slot_indices.items()
        ]
        if THREAD_COUNT in used_vars:
            lines.append(f"const long {c.get_name(THREAD_COUNT)} = sdfg_threads();")
        global_inputs = [
            var
            for var in sort_vars(used_vars - set(slots))
            if var in frame.statics or get_linker_symbol(var.name)
        ]
        lines += (
            f"{c.format_type(var)}{c.get_name(var)} = {_emit_global_load(var, frame)};"
            for var in global_inputs
        )
        lines += self._emit_declarations(set(results) - set(slot_indices) - set(global_inputs))
        lines += self._emit_function_body(region.prologue, [])
        if region.flops_and_bytes:
            lines.append(f"sdfg_count_work({', '.join(map(c.print, region.flops_and_bytes))});")
        call_arguments = [c.get_name(var) for var in arguments] + [
            f"&{c.get_name(var)}" for var in results
        ]
        lines += [
            f"sdfg_kernel({', '.join(call_arguments)});",
            *self._emit_statements(region.epilogue),
        ]
        results = results if frame.writes_results else []
        lines += [
            f"sdfg_frame[{index}].as_{var.type} = {c.get_name(var)};"
            for index, var in enumerate(slots)
            if var in results
        ]
        lines += [
            f"SDFG_STORE_STATIC({', '.join(map(str, frame.statics[var]))},"
            f" {var.type}, {c.get_name(var)});"
            for var in results
            if var in frame.statics
        ]
        self._define_function(
            "int SDFG_REGION",
            [],
            ["void *sdfg_slots"],
            [*lines, f"return {frame.statement_count};"],
        )
        return "\n".join(['#include "sdfg.h"', f"typedef {C_SLOT} sdfg_slot;\n", *self._functions])

    def _collect_arguments(self) -> list[Var]:
        return sort_vars(summarize_dataflow(self._region.body).upward_exposed)

    def _define_function(
        self,
        header: str,
        param_vars: Sequence[Var],
        extra_params: Sequence[str],
        lines: list[str],
    ) -> None:
        c = self._c
        params = [
            c.format_type(var)
            + ("restrict " if var in self._restrict_pointers else "")
            + c.get_name(var)
            for var in param_vars
        ]
        body = "".join(line + "\n" for line in indent_lines(lines))
        line_directive = emit_line_directive(self._region.loc)
        self._functions.append(
            f"{line_directive}\n{header}({', '.join([*params, *extra_params]) or 'void'})"
            f" {{\n{body}}}\n"
        )

    def _get_allocator(self) -> str:
        return "sdfg_defer_allocation" if self._defers_allocations else super()._get_allocator()

    def emit_statement(self, node: Node) -> list[str]:
        if isinstance(node, Call) and node.function in (ACQUIRE_ARRAY, DISCARD_ARRAY):
            (pointer,) = variables(node.args[0])
            # The macros need the bare name.
            return [f"{node.function}({self._c.get_name(pointer)});"]
        if isinstance(node, Guard):
            result = f"sdfg_fall_back({format_c_string(json.dumps(node.reason).encode())})"
            result = str(-next(self._guard_numbers)) if self._guard_numbers else result
            return [f"if (!({self._c.print(node.condition)})) return {result};"]
        return (
            self._emit_parallel_loop(node)
            if isinstance(node, Loop) and is_outlined(node)
            else super().emit_statement(node)
        )

    def _emit_parallel_loop(self, loop: Loop) -> list[str]:
        c, name = self._c, self._create_unique_name("share")
        captured_vars = sort_vars(summarize_dataflow(loop.body).upward_exposed - {loop.index})
        lines = self._emit_function_body(
            loop.body, captured_vars, self._emit_loop(loop, "sdfg_start", "sdfg_stop")
        )
        bounds = ["long sdfg_start", "long sdfg_stop", "char *sdfg_worker_scratch"]
        self._define_function(
            f"static __attribute__((noinline)) void {name}", captured_vars, bounds, lines
        )
        members = " ".join(f"{c.format_type(var)}{c.get_name(var)};" for var in captured_vars)
        unpacked_arguments = "".join(f"sdfg_shared->{c.get_name(var)}, " for var in captured_vars)
        self._functions.append(f"struct {name} {{ {members} }};")
        task = [
            f"const struct {name} *sdfg_shared = sdfg_context;",
            f"{name}({unpacked_arguments}sdfg_start, sdfg_stop, sdfg_worker_scratch);",
        ]
        self._define_function(
            f"static void {name}_task", [], ["const void *sdfg_context", *bounds], task
        )
        assert loop.estimated_cycles is not None
        estimated_cycles = (
            "SDFG_FORCED_CYCLES" if self._region.settings.force else c.print(loop.estimated_cycles)
        )
        context = f"&(struct {name}){{{', '.join(map(c.get_name, captured_vars))}}}"
        iteration_range = f"{c.print(loop.start)}, {c.print(loop.stop)}"
        scratch = c.get_name(reservation) if (reservation := find_reservation(loop)) else "0"
        call = (
            f"sdfg_run_parallel_loop({name}_task, {context}, {iteration_range}, {estimated_cycles},"
            f" {scratch});"
        )
        return [emit_line_directive(loop.loc), call]


def _emit_global_load(var: Var, frame: Frame) -> str:
    if var in frame.statics:
        accessor, index = frame.statics[var]
        return f"SDFG_LOAD_STATIC({accessor}, {index}, {var.type})"
    symbol = get_linker_symbol(var.name)
    return f'SDFG_ADDRESS(sdfg_symbol_{symbol}, "{symbol}")'
