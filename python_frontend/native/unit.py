"""Generation of the C file for a Python file's kernels: unoptimized code, hooks and the `.sdfg`
section.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from string import Formatter

from sdfg.ir import build, section_format
from sdfg.ir.abi import DescriptorField, Dummy, Parameter
from sdfg.ir.build import branch
from sdfg.ir.call_summaries import CallSummaries, walk_hook_spans
from sdfg.ir.expressions import Var
from sdfg.ir.nodes import (
    RETURN,
    SDFG,
    Allocate,
    Block,
    Body,
    Branch,
    Call,
    Exit,
    Guard,
    Hook,
    HostCompilerInfo,
    Linkage,
    Location,
    Loop,
    Node,
    Opaque,
    Tasklet,
    Unit,
    While,
)
from sdfg.ir.section_format import format_c_string
from sdfg.ir.types import C_SLOT
from sdfg.ir.validate import validate_body
from sdfg.ir.walk import (
    collect_assigned,
    collect_used,
    find_nodes,
    get_bodies,
    get_direct_reads,
    get_outputs,
    map_bodies,
    rewrite,
    rewrite_memlets,
    sort_vars,
)
from sdfg.lifting.c.hook_insertion import HookWriter, emit_definition_alias
from sdfg.lifting.hook_placement import MAX_SPAN, ScopeQueries, select_hooks
from sdfg.linkstage.support.options import Options
from sdfg.linkstage.targets.c.unoptimized_function import FunctionWriter
from sdfg.linkstage.toolchain.compile_sources import read_runtime_header
from sdfg.passes.analysis.liveness import Liveness
from sdfg.python_frontend.arrays.builder import EXCEPTION_CODE, HEAP, RaiseSite
from sdfg.python_frontend.arrays.values import CapturedObject
from sdfg.python_frontend.lowering.loop_exits import convert_to_while
from sdfg.python_frontend.native.exports import Export
from sdfg.python_frontend.native.functions import TranslatedExport, translate_export
from sdfg.python_frontend.native.interfaces import Interface

type CEmitter = Callable[[FunctionWriter], list[str]]

_PROLOGUE = """\
static void *sdfg_allocate(long bytes);
static void sdfg_free(void *memory);
{header}
typedef {slot} __sdfg_slot;
int sdfg_print(int, const char *, ...) __asm__("dprintf");

static void *sdfg_allocate(long bytes) {{
  void *memory = __builtin_aligned_alloc(64, (bytes + 63) & -64);
  if (memory) return memory;
  sdfg_print(2, "MemoryError: Unable to allocate %ld bytes\\n", bytes);
  __builtin_abort();
}}
static void sdfg_free(void *memory) {{ __builtin_free(memory); }}
static void *sdfg_malloc(unsigned long bytes) {{ return __builtin_malloc(bytes); }}
static void sdfg_free_heap(sdfg_heap *heap) {{ sdfg_heap_sweep(heap, 0, 0, 0); }}
"""


@dataclass(frozen=True)
class _LocalVariable:
    source_text: str
    declaration_offset: int = 0


class UnitWriter:
    def __init__(self, source: str, key: str, arguments: tuple[str, ...], options: Options) -> None:
        self.unit = Unit(source, key, (), (), (), HostCompilerInfo(16, False, False), arguments)
        self._options = options
        self._emitters: dict[Node, CEmitter] = {}  # The C code generator of each opaque node.
        self._hook_numbers = count()
        self._adjacent_hooks: set[tuple[int, int]] = set()
        self._fallbacks: list[str] = []
        self.interfaces: list[Interface] = []

    def add_export(self, export: Export) -> None:
        fast_path = translate_export(export, is_fast_path=True)
        result = fast_path.result.type if fast_path.result else None
        general_path = translate_export(export, False, result)
        name = f"sdfg_any_{export.name}"
        fallback = self._build_sdfg(name, general_path, general_path.cx.constraints.prologue)
        self._fallbacks.append(
            FunctionWriter(fallback, self._emitters).emit_function(is_static=True)
        )
        guards = (
            *fast_path.cx.constraints.prologue,
            Guard(fast_path.disjointness_test, "the array arguments do not overlap", export.loc),
        )
        entry = rewrite(guards, lambda node: self._lower_guard(node, fast_path, name))
        sdfg = self._build_sdfg(export.name, fast_path, entry)
        body = rewrite_memlets(
            self._insert_hooks(sdfg.body, None), lambda x: replace(x, container="")
        )
        validate_body(body, after="translation")
        functions = (*self.unit.functions, replace(sdfg, body=body, symbol=export.name))
        self.unit = replace(self.unit, functions=functions)
        pairs = zip(export.parameters, fast_path.params, strict=False)
        written_arrays = (
            x.name
            for x, var in pairs
            if var in fast_path.arrays and fast_path.arrays[var].is_written
        )
        self.interfaces.append(Interface(export, frozenset(written_arrays), result))

    def _register_opaque(self, node: Opaque, emitter: CEmitter) -> Opaque:
        self._emitters[node] = emitter
        return node

    def _lower_guard(self, node: Node, fast_path: TranslatedExport, fallback_name: str) -> Body:
        if not isinstance(node, Guard):
            return (node,)
        results = tuple(filter(None, [fast_path.result]))

        def emit_fallback_call(printer: FunctionWriter) -> list[str]:
            call = f"{fallback_name}({', '.join(map(printer.get_name, fast_path.params))});"
            return ["".join(f"{printer.get_name(var)} = " for var in results) + call]

        call = Opaque(
            f"it calls the fallback unless {node.reason}", fast_path.params, results, node.loc
        )
        arm = (self._register_opaque(call, emit_fallback_call), Exit(RETURN, node.loc))
        return branch(build.negate(node.condition), arm, node.loc)

    def _build_sdfg(self, name: str, kernel: TranslatedExport, entry: Sequence[Node]) -> SDFG:
        loc, body = kernel.cx.loc, (*entry, *kernel.body)
        codes = (x.value for x in find_nodes(body, Tasklet) if x.target == EXCEPTION_CODE)
        if any(code != build.zero(EXCEPTION_CODE.type) for code in codes):
            details = tuple(dict.fromkeys(var for x in kernel.cx.raise_sites for var in x.details))
            abort = Opaque("it may raise an exception", (EXCEPTION_CODE, *details), (), loc)
            self._register_opaque(
                abort, lambda printer: _emit_abort(printer, kernel.cx.raise_sites)
            )
            body += (Branch(build.cast_to_bool(EXCEPTION_CODE), (abort,), (), loc),)
        if HEAP in collect_used(body):
            heap_setup = Opaque(
                "it initializes the heap for arrays that escape their block", (), (HEAP,), loc
            )
            body = (
                self._register_opaque(heap_setup, _emit_heap_setup),
                *rewrite(body, self._replace_heap_call),
            )
        dummies = []
        for var in kernel.params:
            type = kernel.arrays[var].type if var in kernel.arrays else var.type
            dummies.append(Dummy((Parameter(var, DescriptorField.VALUE, 0),), type, type.size))
        return SDFG(
            name,
            kernel.params,
            kernel.result,
            body,
            Linkage.EXPORTED,
            (),
            (),
            loc,
            dummies=tuple(dummies),
        )

    def _replace_heap_call(self, node: Node) -> Body:
        if not isinstance(node, Call):
            return (node,)
        opaque = Opaque(
            f"it manages heap arrays with {node.function}",
            tuple(sort_vars(get_direct_reads(node))),
            get_outputs(node),
            node.loc,
        )
        return (self._register_opaque(opaque, lambda printer: printer.emit_statement(node)),)

    def _insert_hooks(self, body: Body, enclosing_loc: Location | None) -> Body:
        """Insert a hook before the outermost loop of each source statement in `body`.

        Loops become `While` nodes, as in the other front ends. `enclosing_loc` is the location of
        the enclosing loop.
        """
        result: list[Node] = []
        for node in body:
            inner_loc = node.loc if isinstance(node, Loop) else enclosing_loc
            node = map_bodies(node, lambda inner: self._insert_hooks(inner, inner_loc))  # noqa: B023
            if not isinstance(node, Loop | While) or node.loc == enclosing_loc:
                result += convert_to_while(node) if isinstance(node, Loop) else [node]
                continue
            hook = Hook(next(self._hook_numbers), 1, (), node.loc)
            if len(result) > 1 and isinstance(previous := result[-2], Hook):
                self._adjacent_hooks.add((previous.number, hook.number))
            result += (
                hook,
                Block("", convert_to_while(node) if isinstance(node, Loop) else (node,), node.loc),
            )
        return tuple(result)

    def emit_source(self) -> str:
        unit, options = self.unit, self._options
        shared_vars = {
            hook.number: x for f in unit.functions for hook, x in _find_shared_variables(f)
        }
        scoping = ScopeQueries(
            lambda _, var, hook: var in shared_vars[hook],
            lambda *pair: pair in self._adjacent_hooks,
        )
        unit = select_hooks(unit, scoping, options.force, options.is_excluded)
        parts = [_PROLOGUE.format(header=read_runtime_header(), slot=C_SLOT), *self._fallbacks]
        for function in unit.functions:
            printer = FunctionWriter(function, self._emitters)
            scope = {
                var: _LocalVariable(printer.get_name(var))
                for var in sort_vars(collect_used(function.body) | collect_assigned(function.body))
            }
            runs = list(walk_hook_spans(function.body))
            labels = {run[0]: f"__sdfg_after_{hook.number}" for hook, run in runs}
            for hook, run in runs:
                writer = HookWriter(unit.key, hook, run, CallSummaries(unit), scope)
                parts += writer.emit_declarations(), writer.emit_definitions()
                printer.wrappers[run[0]] = (
                    writer.emit_region_call([labels[number] for number in run]),
                    f"{labels[run[0]]}:;",
                )
            parts += (
                printer.emit_function(is_static=False),
                emit_definition_alias(unit.key, function.symbol, function.symbol),
            )
        return "\n".join(
            [
                *parts,
                section_format.emit_section_c(
                    section_format.encode_record(section_format.RecordKind.UNIT, unit)
                ),
            ]
        )


def _find_shared_variables(function: SDFG) -> Iterator[tuple[Hook, frozenset[Var]]]:
    """Yield each hook of `function` with the live-in and live-out variables of its statements."""

    def visit_body(body: Body, live: Liveness) -> Iterator[tuple[Hook, frozenset[Var]]]:
        node_liveness = list(live.iter_live_out(body))
        for index, (node, live_after) in enumerate(node_liveness):
            if isinstance(node, Hook):
                covered_nodes = node_liveness[index + 1 : index + 2 * MAX_SPAN]
                local_pointers = {
                    x.pointer
                    for x in find_nodes(
                        (covered_node for covered_node, _ in covered_nodes), Allocate
                    )
                }
                yield (
                    node,
                    live_after.live_vars.union(
                        *(covered_liveness.live_vars for _, covered_liveness in covered_nodes)
                    )
                    - local_pointers,
                )
            for child_body in get_bodies(node):
                yield from visit_body(child_body, live_after.enter_node(node))

    results = frozenset(filter(None, [function.result]))
    return visit_body(function.body, Liveness(results, {RETURN: results}))


def _emit_heap_setup(printer: FunctionWriter) -> list[str]:
    declaration = "sdfg_heap sdfg_local_heap __attribute__((cleanup(sdfg_free_heap)))"
    return [
        f"{declaration} = {{0, 0, sdfg_malloc, sdfg_free}};",
        f"{printer.get_name(HEAP)} = (void *)&sdfg_local_heap;",
    ]


def _emit_abort(printer: FunctionWriter, exceptions: Sequence[RaiseSite]) -> list[str]:
    """Return C lines that print Python's message for the pending one of `exceptions`, and abort."""
    lines = []
    for code, exception in enumerate(exceptions, 1):
        type_name = (
            exception.error_type.object
            if isinstance(exception.error_type, CapturedObject)
            else exception.error_type
        ).__name__
        text = f"{exception.loc}: {type_name}{': ' if exception.message else ''}".replace("%", "%%")
        values = ""
        for literal, field, _, _ in Formatter().parse(exception.message):
            text += literal.replace("%", "%%")
            if field is not None:
                var = exception.details[int(field)]
                text += "%ld" if var.type.is_integer else "%g"
                values += (
                    f", ({'long' if var.type.is_integer else 'double'}){printer.get_name(var)}"
                )
        message = format_c_string(os.fsencode(text + "\n"))
        lines.append(
            f"if ({printer.get_name(EXCEPTION_CODE)} == {code}) sdfg_print(2, {message}{values});"
        )
    return [*lines, "__builtin_abort();"]
