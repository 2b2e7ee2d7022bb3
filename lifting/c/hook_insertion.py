"""Inserts hooks into preprocessed C, preserving the line numbers of the user's code."""

import re
from collections.abc import Iterator, Mapping
from typing import Protocol

from sdfg.ir import section_format
from sdfg.ir.abi import get_accessor_symbol, get_marker_symbol
from sdfg.ir.call_summaries import CallSummaries, walk_hook_spans
from sdfg.ir.expressions import Const, Expr, Memlet, Op, Var
from sdfg.ir.nodes import (
    FLAG_FORCED,
    MIN_HOOK_WORK,
    Body,
    Hook,
    Unit,
    create_closing_hook,
    get_flag_symbol,
    get_hook_symbol,
)
from sdfg.ir.operations import INFIX
from sdfg.ir.sync_hooks import remove_sync_hooks, remove_unit_sync_hooks, walk_hooked_statements
from sdfg.ir.types import C_SLOT, C_TYPE_NAMES, Type
from sdfg.ir.walk import collect_assigned
from sdfg.lifting.c.context import FileContext
from sdfg.lifting.c.symbols import Variable, escape_identifier
from sdfg.lifting.hook_placement import collect_hook_results
from sdfg.lifting.work_estimate import estimate_work

# The first line marker names the source, and with -g the second names the directory.
_LEADING_LINE_MARKERS = re.compile(rb'(?:#[^\n]*\n(?:#[^\n]*//"\n)?)?')
_WEAK_ATTRIBUTES = '__attribute__((__weak__, __visibility__("hidden")))'
# Under -flto, gcc propagates facts even from a weak stub that is overridden, and the `noipa`
# attribute crashes gcc 12 there. So each stub has a unique body with unknown side effects.
_NOINLINE_ATTRIBUTES = "__attribute__((__noinline__, __noclone__))"
_STUB_BODY = (
    '{{ int (*__sdfg_any)(__sdfg_slot *) = 0; __asm__("/* {} */" : "+r"(__sdfg_any)); '
    "return __sdfg_any ? __sdfg_any(__sdfg_frame) : 0; }}"
)
_HELPER_SPECIFIERS = "static __inline__ __attribute__((__always_inline__)) void"


def insert_hooks(
    file: FileContext, unit: Unit, scopes: Mapping[str, Mapping[Var, Variable]]
) -> bytes:
    calls = CallSummaries(remove_unit_sync_hooks(unit))
    global_variables = {variable.var: variable for variable in file.globals.values()}
    prologue = [f"__extension__ typedef {C_SLOT} __sdfg_slot;"]
    epilogue = ['\n# 1 "<sdfg-cc>" 3\n']
    # Insertions at one offset are sorted so that a statement ends before the next begins, innermost
    # first.
    insertions: list[tuple[int, int, int, str]] = []

    def register_writer(writer: HookWriter) -> HookWriter:
        prologue.append(writer.emit_declarations())
        epilogue.append(writer.emit_definitions())
        return writer

    def emit_closing_hook(hook: Hook) -> str:
        writer = HookWriter(unit.key, create_closing_hook(hook), (), calls, {})
        return register_writer(writer).emit_sync_call() if hook.has_closing_hook else ""

    for function in unit.functions:
        scope = {**global_variables, **scopes[function.name]}
        sequences = list(walk_hook_spans(function.body))
        hook_by_statement = {statements[0]: hook for hook, statements in sequences}
        continuations = {statements[1] for _, statements in sequences if len(statements) > 1}
        for hook, statements in sequences:
            writer = register_writer(
                HookWriter(unit.key, hook, remove_sync_hooks(statements), calls, scope)
            )
            labels = [
                f"__sdfg_after_{hook_by_statement[statement].number}" for statement in statements
            ]
            # A statement sequence shares one pair of braces, as it may be the whole body of an `if`
            # or a loop.
            open_brace = "" if statements[0] in continuations else " {"
            close_brace = "" if hook.span > 1 else " }"
            site = file.sites[hook.number]
            insertions.append(
                (site.start, 1, hook.number, open_brace + writer.emit_region_call(labels))
            )
            suffix = f" {labels[0]}: ;{emit_closing_hook(hook)}{close_brace}"
            insertions.append((site.end, 0, hook.number, suffix))
        for hook, _ in walk_hooked_statements(function.body):
            if not hook.span:
                call = register_writer(
                    HookWriter(unit.key, hook, (), calls, scope)
                ).emit_sync_call()
                site = file.sites[hook.number]
                insertions.append((site.start, 1, hook.number, " {" + call))
                insertions.append((site.end, 0, hook.number, emit_closing_hook(hook) + " }"))
    line_markers = _LEADING_LINE_MARKERS.match(file.text)
    assert line_markers
    insertions.append((line_markers.end(), 0, 0, "\n".join(prologue) + "\n"))
    epilogue += (
        emit_definition_alias(unit.key, escape_identifier(function.name), function.symbol)
        for function in unit.functions
        if function.symbol
    )
    if unit.accessor_globals:
        epilogue.append(_emit_accessor(unit, global_variables))
    epilogue.append(
        section_format.emit_section_c(
            section_format.encode_record(section_format.RecordKind.UNIT, unit)
        )
    )
    insertions.append((len(file.text), 2, 0, "".join(epilogue)))
    return b"".join(_apply_insertions(file.text, insertions))


def emit_definition_alias(key: str, function: str, symbol: str) -> str:
    """Return the declaration of a hidden alias of `function`, from which the link stage learns
    whether the linker chose this definition of `symbol`.
    """
    return (
        f"extern __typeof__({function}) {get_marker_symbol(key, symbol)} "
        f'{_WEAK_ATTRIBUTES} __attribute__((__used__, __alias__("{symbol}")));\n'
    )


def _emit_accessor(unit: Unit, global_variables: Mapping[Var, Variable]) -> str:
    assigned_vars = frozenset[Var]().union(
        *(collect_assigned(function.body) for function in unit.functions)
    )
    cases = ""
    for number, var in enumerate(unit.accessor_globals):
        source_text, slot = global_variables[var].source_text, f"__sdfg_slots->as_{var.type}"
        is_written = var in assigned_vars and not global_variables[var].ctype.is_const
        store = f"if (__sdfg_stores) {source_text} = {slot}; else " if is_written else ""
        cases += f"case {number}: {store}{slot} = ({C_TYPE_NAMES[var.type]}){source_text}; break; "
    params = "int __sdfg_number, __sdfg_slot *__sdfg_slots, int __sdfg_stores"
    signature = f"{_WEAK_ATTRIBUTES} void {get_accessor_symbol(unit.key)}({params})"
    return f"{signature} {{ switch (__sdfg_number) {{ {cases}}} }}\n"


def _apply_insertions(text: bytes, insertions: list[tuple[int, int, int, str]]) -> Iterator[bytes]:
    copied_length = 0
    for offset, _, _, inserted_text in sorted(insertions):
        yield text[copied_length:offset]
        yield inserted_text.encode()
        copied_length = offset


class SourceVariable(Protocol):
    @property
    def source_text(self) -> str: ...
    @property
    def declaration_offset(self) -> int: ...  # Negative at file scope.


class HookWriter:
    """Emits the C text of one hook. Helper functions at the end of the file copy the file-scope
    variables, since a callee's variables may be shadowed or not yet declared at the hook.
    """

    def __init__(
        self,
        key: str,
        hook: Hook,
        statements: Body,
        calls: CallSummaries,
        scope: Mapping[Var, SourceVariable],
    ) -> None:
        self._symbol = get_hook_symbol(key, hook.number)
        self._flag = get_flag_symbol(key, hook.number)
        self._scope = scope
        self._slots = hook.slots
        self._results = collect_hook_results(statements, calls)
        self._work = estimate_work(statements[0], calls) if statements else None

    def _emit_frame_copies(self, is_file_scope: bool) -> tuple[str, str]:
        """Return the statements that fill the frame and the statements that read it back, for the
        file-scope variables if `is_file_scope` and otherwise for the locals.
        """
        copy_in, copy_out = "", ""
        for index, var in enumerate(self._slots):
            variable, slot = self._scope[var], f"__sdfg_frame[{index}].as_{var.type}"
            if (variable.declaration_offset < 0) == is_file_scope:
                copy_in += f"{slot} = ({C_TYPE_NAMES[var.type]}){variable.source_text}; "
                copy_out += f"{variable.source_text} = {slot}; " if var in self._results else ""
        return copy_in, copy_out

    def emit_declarations(self) -> str:
        return (
            f"{_WEAK_ATTRIBUTES} char {self._flag} = 0; "
            f"{_WEAK_ATTRIBUTES} {_NOINLINE_ATTRIBUTES} "
            f"int {self._symbol}(__sdfg_slot *__sdfg_frame) "
            f"{_STUB_BODY.format(self._symbol)} "
            f"{_HELPER_SPECIFIERS} {self._symbol}_in(__sdfg_slot *); "
            f"{_HELPER_SPECIFIERS} {self._symbol}_out(__sdfg_slot *);"
        )

    def emit_definitions(self) -> str:
        return "".join(
            f"{_HELPER_SPECIFIERS} {self._symbol}_{direction}(__sdfg_slot *__sdfg_frame) "
            f"{{ {copies}}}\n"
            for direction, copies in zip(
                ("in", "out"), self._emit_frame_copies(is_file_scope=True), strict=True
            )
        )

    def emit_sync_call(self) -> str:
        """Return the call of a synchronization hook, which replaces no statement."""
        copy_in, _ = self._emit_frame_copies(is_file_scope=False)
        return (
            f" if (__builtin_expect({self._flag}, 0)) {{ "
            f"__sdfg_slot __sdfg_frame[{len(self._slots) + 1}]; "
            f"{copy_in}{self._symbol}_in(__sdfg_frame); {self._symbol}(__sdfg_frame); }} "
        )

    def emit_region_call(self, labels: list[str]) -> str:
        # A small loop skips the call, whether the flag is on or off.
        condition, work = f"__builtin_expect({self._flag}, 0)", self._work
        if work is not None:
            is_large = (
                f"{self._format_estimate(work)} >= {MIN_HOOK_WORK} || {self._flag} == {FLAG_FORCED}"
            )
            condition = f"{self._flag} && __builtin_expect({is_large}, 0)"
        copy_in, copy_out = self._emit_frame_copies(is_file_scope=False)
        jumps = "".join(
            f"if (__sdfg_done == {count}) goto {label}; "
            for count, label in enumerate(labels[:-1], 1)
        )
        return (
            f" if ({condition}) {{ int __sdfg_done; "
            f"__sdfg_slot __sdfg_frame[{len(self._slots) + 1}]; "
            f"{copy_in}{self._symbol}_in(__sdfg_frame); "
            f"if ((__sdfg_done = {self._symbol}(__sdfg_frame))) {{ "
            f"{copy_out}{self._symbol}_out(__sdfg_frame); {jumps}goto {labels[-1]}; }} }} "
        )

    def _format_estimate(self, expr: Expr) -> str:
        """Return the work estimate `expr` as a C expression. The arithmetic is unsigned, so
        overflow is defined.
        """
        type = C_TYPE_NAMES[expr.type]
        match expr:
            case Const():
                return f"(({type}){Type.U64.wrap(expr.value)}ul)"
            case Var():
                return f"(({type}){self._scope[expr].source_text})"
            case Memlet():
                return f"(*({type} *)((char *){self._format_estimate(expr.base)} + {expr.offset}))"
            case Op(name="cast" | "neg" as name, args=(operand,)):
                prefix = "-(unsigned long)" if name == "neg" else ""
                return f"(({type}){prefix}{self._format_estimate(operand)})"
            case Op(name="select", args=args):
                return "({} ? {} : {})".format(*map(self._format_estimate, args))
            case Op(name=name, args=(left, right)) if name in INFIX:
                unsigned = "(unsigned long)" if name in ("add", "sub", "mul") else ""
                lhs, rhs = self._format_estimate(left), self._format_estimate(right)
                return f"(({type})({unsigned}{lhs} {INFIX[name]} {rhs}))"
        raise ValueError(f"unsupported expression in a work estimate: {expr}")
