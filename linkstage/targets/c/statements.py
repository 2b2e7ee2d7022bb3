"""The printer of IR statements as C."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import assert_never

from sdfg.ir.expressions import Const, Memlet, Var
from sdfg.ir.nodes import (
    Allocate,
    Assume,
    Block,
    Body,
    Branch,
    Call,
    Exit,
    Guard,
    Hook,
    Location,
    Loop,
    Node,
    Opaque,
    Schedule,
    Tasklet,
    While,
)
from sdfg.ir.printer import UNARY_PRECEDENCE
from sdfg.ir.section_format import format_c_string
from sdfg.ir.types import C_TYPE_NAMES, Type
from sdfg.ir.walk import collect_assigned, get_bodies, get_outputs, memlets, sort_vars
from sdfg.linkstage.targets.c.expressions import ExpressionPrinter
from sdfg.linkstage.targets.c.ordered_reductions import may_reorder_reduction
from sdfg.passes.analysis.cost_model import Stride, classify_stride, get_constant_trip_count
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.analysis.vector_legality import is_vector_loop
from sdfg.passes.core.runtime_limits import MAX_STACK_ARRAY_BYTES

_PRAGMAS = {Schedule.VECTOR: "SDFG_INDEPENDENT ", Schedule.UNROLLED: "SDFG_UNROLLED "}
_SHORT_TRIP_COUNTS = range(4, 17)  # gcc would fully unroll such a loop before vectorizing it.

_INTEGER_TABLE_FUNCTIONS = ("sdfg_disjoint", "sdfg_device_map_views", "sdfg_device_sync_views")


def infer_pointee_types(body: Body) -> dict[Var, Type]:
    types = defaultdict(set)
    for memlet, _ in memlets(body):
        types[memlet.base].add(memlet.type)
    return {
        base: min(element_types)
        for base, element_types in types.items()
        if isinstance(base, Var) and len(element_types) == 1
    }


def find_restrict_pointers(body: Body) -> set[Var]:
    """Return the pointers of `body` that are the only base of their containers."""
    bases = defaultdict(set)
    for memlet, _ in memlets(body):
        bases[memlet.container].add(memlet.base)
    aliased_bases = {
        base
        for container_bases in bases.values()
        if len(container_bases) > 1
        for base in container_bases
    }
    return {
        base
        for container_bases in bases.values()
        for base in container_bases
        if isinstance(base, Var)
    } - aliased_bases


def is_outlined(node: Node) -> bool:
    return isinstance(node, Loop) and node.schedule is Schedule.THREADS


def _is_unit_stride_vector_loop(loop: Loop) -> bool:
    strides = {
        classify_stride(memlet, loop.index, collect_assigned(loop.body))
        for memlet, _ in memlets(loop.body)
    }
    return is_vector_loop(loop) and strides <= {Stride.NONE, Stride.UNIT}


def _walk_function_nodes(body: Body) -> Iterator[Node]:
    """Yield the nodes of `body` in preorder, without the bodies of outlined loops, which are
    separate C functions.
    """
    for node in body:
        yield node
        for inner_body in () if is_outlined(node) else get_bodies(node):
            yield from _walk_function_nodes(inner_body)


class StatementWriter:
    def __init__(self, printer: ExpressionPrinter) -> None:
        self._c = printer
        self._labels: dict[str, str] = {}
        self._serial = 0

    def _create_unique_name(self, stem: str) -> str:
        self._serial += 1
        return f"sdfg_{stem}_{self._serial}"

    def _emit_declarations(self, variables: set[Var]) -> list[str]:
        return [
            f"{self._c.format_type(var)}{self._c.get_name(var)};" for var in sort_vars(variables)
        ]

    def _collect_assigned_scalars(self, body: Body) -> set[Var]:
        assignments = (
            node for node in _walk_function_nodes(body) if isinstance(node, Tasklet | Call | Opaque)
        )
        return {var for node in assignments for var in get_outputs(node)}

    def _emit_function_body(
        self, body: Body, params: Sequence[Var], lines: list[str] | None = None
    ) -> list[str]:
        """Return the C lines for `body`, or `lines` if given, preceded by declarations of the
        locals other than `params`.
        """
        scalars = self._collect_assigned_scalars(body)
        lines = self._emit_declarations(scalars - set(params)) + (
            lines or self._emit_statements(body)
        )
        if any(
            isinstance(node, Call) and "readable" in node.function
            for node in _walk_function_nodes(body)
        ):
            lines.insert(0, "unsigned long sdfg_readable_pages[SDFG_PAGE_CACHE_SIZE] = {0};")
        code = "".join(line for line in lines if not line.startswith("#"))
        flags = {name: type for name, type in self._c.domain_flags.items() if f"&{name}" in code}
        if flags:
            lines[:0] = (f"{C_TYPE_NAMES[type]} {name} = 0;" for name, type in flags.items())
            lines.append(f"if ({' || '.join(flags)}) sdfg_domain_error();")
        return lines

    def _emit_statements(self, body: Body) -> list[str]:
        """Return the C lines for `body`, up to its first unconditional jump. Unreachable code may
        use variables that are never declared.
        """
        last_index = next(
            (
                index
                for index, node in enumerate(body)
                if not summarize_dataflow((node,)).may_fall_through
            ),
            len(body),
        )
        return [line for node in body[: last_index + 1] for line in self.emit_statement(node)]

    def _emit_braced_body(self, header: str, body: Body, *leading_lines: str) -> list[str]:
        return [f"{header}{{", *indent_lines([*leading_lines, *self._emit_statements(body)]), "}"]

    def emit_statement(self, node: Node) -> list[str]:
        c = self._c
        match node:
            case Tasklet():
                target = (
                    c.print(node.target)
                    if isinstance(node.target, Memlet)
                    else c.get_name(node.target)
                )
                return [emit_line_directive(node.loc), f"{target} = {c.print(node.value)};"]
            case Call():
                result = f"{c.get_name(node.result)} = " if node.result else ""
                cast = "(long)" if node.function in _INTEGER_TABLE_FUNCTIONS else ""
                args = (
                    c.get_name(arg)
                    if isinstance(arg, Var) and index and not cast
                    else (cast if arg.type is Type.PTR else "") + c.print(arg, UNARY_PRECEDENCE)
                    for index, arg in enumerate(node.args)
                )
                return [f"{result}{node.function}({', '.join(args)});"]
            case Branch():
                lines = [
                    emit_line_directive(node.loc),
                    *self._emit_braced_body(f"if ({c.print(node.condition)}) ", node.then),
                ]
                return (
                    lines[:-1] + self._emit_braced_body("} else ", node.otherwise)
                    if node.otherwise
                    else lines
                )
            case While():
                return [
                    emit_line_directive(node.loc),
                    *self._emit_braced_body(
                        f"while ({c.print(node.condition)}) ",
                        node.body,
                        *_emit_vectorization_fence(node),
                    ),
                ]
            case Loop():
                return self._emit_loop(node, c.print(node.start), c.print(node.stop, 9))
            case Block() if node.label:
                label = self._labels[node.label] = self._create_unique_name("leave")
                return [*self._emit_braced_body("", node.body), f"{label}:;"]
            case Block():
                return self._emit_statements(node.body)
            case Exit():
                return [f"goto {self._labels[node.label]};"]
            case Allocate():
                return self._emit_braced_body("", node.body, self._emit_allocation(node))
            case Opaque() | Hook() | Assume() | Guard():
                raise ValueError(f"{type(node).__name__} has no C form")
            case _:
                assert_never(node)

    def _emit_allocation(self, node: Allocate) -> str:
        name, pointee = self._c.get_name(node.pointer), self._c.format_pointee(node.pointer)
        if isinstance(node.size, Const) and node.size.value <= MAX_STACK_ARRAY_BYTES:
            count = f"({max(node.size.value, 1)} - 1) / sizeof({pointee}) + 1"
            return f"{pointee} {name}[{count}] __attribute__((aligned(64)));"
        size = self._c.print(node.size)
        return f"SDFG_SCRATCH({pointee}, {name}, {size}, {self._get_allocator()});"

    def _get_allocator(self) -> str:
        return "sdfg_allocate"

    def _emit_loop(self, loop: Loop, start: str, stop: str) -> list[str]:
        index = self._c.get_name(loop.index)
        pragma = _PRAGMAS.get(Schedule.VECTOR if is_vector_loop(loop) else loop.schedule, "")
        trip_count = get_constant_trip_count(loop) or 0
        if trip_count in _SHORT_TRIP_COUNTS and _is_unit_stride_vector_loop(loop):
            pragma += f"SDFG_UNROLLED_LATE({trip_count // 2}) "
        # gcc drops a loop's pragma if its condition is not a plain comparison.
        end = f"{index}_end_"
        header = f"for (long {index} = {start}, {end} = {stop}; {index} < {end}; {index}++) "
        return [
            emit_line_directive(loop.loc),
            *self._emit_braced_body(pragma + header, loop.body, *_emit_vectorization_fence(loop)),
        ]


def _emit_vectorization_fence(loop: Loop | While) -> list[str]:
    is_vector = isinstance(loop, Loop) and is_vector_loop(loop)
    return ["SDFG_KEEP_SCALAR;"] if not is_vector and may_reorder_reduction(loop) else []


def emit_line_directive(loc: Location) -> str:
    return f"#line {max(loc.line, 1)} {format_c_string(os.fsencode(loc.file))}"


def indent_lines(lines: list[str]) -> list[str]:
    return [line if line.startswith("#") else "  " + line for line in lines]


def emit_block(header: str, lines: list[str]) -> list[str]:
    return [f"{header} {{".lstrip(), *indent_lines(lines), "}"]
