"""Inserts hooks into Fortran source.

The hooks' frame types and interfaces are declared in generated modules, which are compiled
separately. So they do not depend on the user's `-std`, and they import intrinsics under names that
user code cannot shadow.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from sdfg.ir import section_format
from sdfg.ir.abi import DescriptorField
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
from sdfg.ir.operations import COMPARISONS, INFIX
from sdfg.ir.sync_hooks import remove_sync_hooks, remove_unit_sync_hooks, walk_hooked_statements
from sdfg.ir.types import SLOT_BYTES, Type
from sdfg.lifting.fortran.lowering.context import FileContext, HookSite
from sdfg.lifting.fortran.parsing.outline import MAX_LABEL
from sdfg.lifting.fortran.parsing.source import Statement
from sdfg.lifting.fortran.semantics.types import has_bindings
from sdfg.lifting.fortran.semantics.variables import Variable, find_visible_name
from sdfg.lifting.hook_placement import collect_hook_results
from sdfg.lifting.work_estimate import estimate_work

_INTRINSICS = (
    "lbound",
    "ubound",
    "size",
    "present",
    "allocated",
    "associated",
    "merge",
    "max",
    "min",
)
_RUNTIME_SYMBOLS = ("sdfg_address", "__sdfg__hooks_MOD_sdfg__object")  # Defined by the run time.
# A pure subroutine may be called anywhere. TARGET makes gcc assume that the address escapes.
_SHARED_MODULES = """\
module sdfg__intrinsics
  intrinsic :: {intrinsics}
end module
module sdfg__common
  use sdfg__intrinsics, only: {renamed}
  implicit none
  interface
    pure subroutine sdfg__address(slot, variable) bind(c, name="sdfg_address")
      integer(8), intent(out) :: slot
      !GCC$ ATTRIBUTES NO_ARG_CHECK :: variable
      integer, target, intent(in) :: variable
    end subroutine
  end interface
end module
module sdfg__hooks
contains
  pure subroutine sdfg__object(slot, variable)
    integer(8), intent(out) :: slot
    class(*), target, intent(in) :: variable
  end subroutine
end module
"""
# Each procedure has a separate module, since gfortran copies a whole module into each scope that
# uses it.
_PROCEDURE_MODULE = """\
module {name}
  implicit none
{hooks}end module
"""
_HOOK_DECLARATIONS = """\
  integer(1), bind(c, name="{flag}") :: sdfg__on{number}
  type sdfg__frame{number}
    sequence
{slots}    integer(4) :: done
    integer(8) :: first
    integer(16) :: alignment
  end type
  interface
    pure subroutine sdfg__hook{number}(frame) bind(c, name="{symbol}")
      !GCC$ ATTRIBUTES NO_ARG_CHECK :: frame
      integer, target, intent(inout) :: frame
    end subroutine
  end interface
"""


@dataclass(frozen=True)
class HookedSource:
    statements: list[Statement]
    module: str  # Free-form source, of which only the .mod files are needed.
    assembly: str  # The weak stubs and the serialized unit, appended to the compiler's output.


@dataclass(frozen=True)
class InsertionPoints:
    """The indices of the statements before which a USE and a declaration can be inserted into a
    procedure.
    """

    use_index: int
    declaration_index: int | None  # None if a SAVE would share one frame among all threads.


def needs_class_star(variable: Variable) -> bool:
    """Return whether `variable` can be passed only to a CLASS(*) dummy, and not to a NO_ARG_CHECK
    dummy.
    """
    record = variable.element.record
    return variable.symbol.is_polymorphic or (record is not None and has_bindings(record))


def insert_hooks(
    file: FileContext, unit: Unit, insertion_points: dict[str, InsertionPoints]
) -> HookedSource:
    calls, statements = CallSummaries(remove_unit_sync_hooks(unit)), file.outline.statements
    labels = (label for label in range(MAX_LABEL, 0, -1) if label not in file.outline.user_labels)
    declarations, prefixes, suffixes = (defaultdict[int, list[Statement]](list) for _ in range(3))
    writers: list[_HookWriter] = []
    modules = [
        _SHARED_MODULES.format(
            intrinsics=", ".join(_INTRINSICS),
            renamed=", ".join(f"sdfg__{name} => {name}" for name in _INTRINSICS),
        )
    ]

    def emit_hook(
        writer: _HookWriter, end_labels: list[int], points: InsertionPoints
    ) -> list[Statement]:
        writers.append(writer)
        lines = list(writer.emit_call(end_labels))
        if points.declaration_index is None:
            lines = ["block", writer.emit_frame_declaration(), *lines, "end block"]
        else:
            declarations[points.declaration_index].append(
                Statement(writer.emit_frame_declaration(), writer.loc)
            )
        return [Statement(line, writer.loc) for line in lines]

    for function in unit.functions:
        hooks = list(walk_hooked_statements(function.body))
        sequences = dict(walk_hook_spans(function.body))
        end_labels = {statements[0]: next(labels) for statements in sequences.values()}
        if not hooks:
            continue
        points, first_writer = insertion_points[function.name], len(writers)
        module_name = f"sdfg__frames{len(modules)}"
        shared_modules = (
            ["sdfg__common"] if file.has_class_star else ["sdfg__common", "sdfg__hooks"]
        )
        for name in (*shared_modules, module_name):
            declarations[points.use_index].append(Statement(f"use {name}", function.loc))
        for hook, node in hooks:
            site, covered_statements = file.sites[hook.number], sequences.get(hook, ())
            writer = _HookWriter(
                file, unit.key, hook, site, remove_sync_hooks(covered_statements), calls
            )
            prefixes[site.first_index] += emit_hook(
                writer, [end_labels[covered_node] for covered_node in covered_statements], points
            )
            suffix = (
                [Statement("continue", hook.loc, end_labels[node])] if covered_statements else []
            )
            if hook.has_closing_hook:
                writer = _HookWriter(file, unit.key, create_closing_hook(hook), site, (), calls)
                suffix += emit_hook(writer, [], points)
            suffixes[site.last_index][:0] = suffix
        interfaces = "".join(writer.emit_interface() for writer in writers[first_writer:])
        modules.append(_PROCEDURE_MODULE.format(name=module_name, hooks=interfaces))
    result: list[Statement] = []
    for index, statement in enumerate(statements):
        result += [
            *declarations[index],
            *_prepend_hook(statement, prefixes[index]),
            *suffixes[index],
        ]
    return HookedSource(
        result, "".join(modules), _emit_assembly(unit, [writer.number for writer in writers])
    )


def _prepend_hook(statement: Statement, hook_statements: list[Statement]) -> list[Statement]:
    """Return `hook_statements` followed by `statement`. The label and any OpenMP directives of
    `statement` move before the hook, while GCC pragmas stay with `statement`.
    """
    if not hook_statements:
        return [statement]
    openmp_directives = tuple(
        line for line in statement.directives if "gcc$" not in line[:20].lower().lstrip()
    )
    pragmas = tuple(line for line in statement.directives if line not in openmp_directives)
    label_statement = Statement("continue", statement.loc, statement.label, openmp_directives)
    return [label_statement, *hook_statements, replace(statement, label=0, directives=pragmas)]


def _emit_assembly(unit: Unit, hook_numbers: list[int]) -> str:
    def define_weak_symbol(symbol: str, kind: str, definition: str) -> list[str]:
        return [
            f".weak {symbol}",
            f".hidden {symbol}",
            f".type {symbol}, %{kind}",
            f"{symbol}: {definition}",
        ]

    functions = [
        *(get_hook_symbol(unit.key, number) for number in hook_numbers),
        *(_RUNTIME_SYMBOLS if hook_numbers else ()),
    ]
    lines = [
        ".text",
        ".balign 4",
        *(line for name in functions for line in define_weak_symbol(name, "function", "ret")),
    ]
    lines.append(".data")
    lines += (
        line
        for number in hook_numbers
        for line in define_weak_symbol(get_flag_symbol(unit.key, number), "object", ".byte 0")
    )
    return "\n".join(
        [
            *lines,
            *section_format.emit_section_assembly(
                section_format.encode_record(section_format.RecordKind.UNIT, unit)
            ),
            "",
        ]
    )


class _NotExpressible(Exception):
    pass


class _HookWriter:
    def __init__(
        self,
        file: FileContext,
        key: str,
        hook: Hook,
        site: HookSite,
        statements: Body,
        calls: CallSummaries,
    ) -> None:
        self.number, self._slots, self._file, self._key = hook.number, hook.slots, file, key
        self.loc, self._scope = hook.loc, site.scope
        self._frame = f"sdfg__f{hook.number}"
        self._results = collect_hook_results(statements, calls) - set(site.counters)
        self._work = estimate_work(statements[0], calls) if statements else None
        # LBOUND and SIZE have a KIND argument since Fortran 2003.
        self._kind_argument = ",8" if file.dialect.standard >= 2003 else ""

    def emit_interface(self) -> str:
        slots = ""
        for index, var in enumerate(self._slots):
            kind = var.type.component.size
            name = "complex" if var.type.is_complex else "real" if var.type.is_real else "integer"
            slots += f"    {'logical' if var.type is Type.BOOL else name}({kind}) :: v{index}\n"
            slots += f"    integer(1) :: padding{index}({SLOT_BYTES - var.type.size})\n"
        symbol = get_hook_symbol(self._key, self.number)
        flag = get_flag_symbol(self._key, self.number)
        return _HOOK_DECLARATIONS.format(number=self.number, symbol=symbol, flag=flag, slots=slots)

    def emit_frame_declaration(self) -> str:
        return f"type(sdfg__frame{self.number}) {self._frame}"

    def emit_call(self, labels: list[int]) -> Iterator[str]:
        flag, frame = f"sdfg__on{self.number}", self._frame
        yield f"if ({flag} /= 0) then"
        try:
            work = self._format_estimate(self._work or Const(MIN_HOOK_WORK))
        except _NotExpressible:
            work = str(MIN_HOOK_WORK)
        yield f"if ({work} >= {MIN_HOOK_WORK} .or. {flag} == {FLAG_FORCED}) then"
        for index, var in enumerate(self._slots):
            yield from self._emit_slot_assignment(f"{frame}%v{index}", var)
        yield f"call sdfg__hook{self.number}({frame})"
        yield f"if ({frame}%done > 0) then"
        for index, var in enumerate(self._slots):
            if var in self._results and not self._resolve_var(var)[0].symbol.has_attribute(
                "DUMMY(IN)"
            ):
                yield f"{self._resolve_var(var)[1]} = {frame}%v{index}"
        yield from (
            f"if ({frame}%done == {done_count}) goto {label}"
            for done_count, label in enumerate(labels, 1)
        )
        yield from ["end if"] * 3

    def _resolve_var(self, var: Var) -> tuple[Variable, str]:
        variable = self._file.variables.variable_by_var[var]
        name = find_visible_name(self._scope, variable)
        assert name
        return variable, name

    def _emit_slot_assignment(self, slot: str, var: Var) -> Iterator[str]:
        variable, name = self._resolve_var(var)
        (descriptor_field, dimension_index), symbol = (
            variable.descriptor_fields[var],
            variable.symbol,
        )
        if descriptor_field in (DescriptorField.VALUE, DescriptorField.PRESENT):
            value = name if descriptor_field is DescriptorField.VALUE else f"sdfg__present({name})"
            yield f"{slot} = {value}"
            return
        inquiries = {"OPTIONAL": "present", "ALLOCATABLE": "allocated", "POINTER": "associated"}
        tests = [
            inquiry for attribute, inquiry in inquiries.items() if symbol.has_attribute(attribute)
        ]
        if tests:
            yield f"{slot} = 0"
        yield from (f"if (sdfg__{test}({name})) then" for test in tests)
        if descriptor_field is DescriptorField.ADDRESS:
            yield from self._emit_address(slot, variable, name)
        elif descriptor_field is DescriptorField.STRIDE:
            yield from self._emit_address(f"{self._frame}%first", variable, name)
            yield from self._emit_address(slot, variable, name, advanced_dimension=dimension_index)
            yield f"{slot} = {slot} - {self._frame}%first"
        else:
            yield f"{slot} = {self._format_bound(name, descriptor_field, dimension_index)}"
        yield from ["end if"] * len(tests)

    def _format_bound(
        self, name: str, descriptor_field: DescriptorField, dimension_index: int
    ) -> str:
        intrinsic = "lbound" if descriptor_field is DescriptorField.LOWER else "size"
        return f"sdfg__{intrinsic}({name},{dimension_index + 1}{self._kind_argument})"

    def _emit_address(
        self, slot: str, variable: Variable, name: str, advanced_dimension: int | None = None
    ) -> list[str]:
        """Return statements that store in `slot` the address of the first element of `variable`, or
        of the next element along `advanced_dimension`. Passing a single element never makes a copy.
        """
        subscripts = [
            (
                str(dimension.lower.value)
                if isinstance(dimension.lower, Const)
                else self._format_bound(name, DescriptorField.LOWER, index)
            )
            + ("+1" if index == advanced_dimension else "")
            for index, dimension in enumerate(variable.dimensions)
        ]
        element_text = f"{name}({','.join(subscripts)})" if subscripts else name
        if not needs_class_star(variable):
            return [f"call sdfg__address({slot},{element_text})"]
        call = f"call sdfg__object({slot},{element_text})"
        # USE also imports the generated module's CLASS(*) vtable, which must not replace the
        # file's.
        return (
            ["block", "use sdfg__hooks", call, "end block"] if self._file.has_class_star else [call]
        )

    def _format_estimate(self, expr: Expr) -> str:
        """Return the work estimate `expr` as a Fortran expression in integers of kind 8."""
        match expr:
            case Const():
                return f"({expr.value}_8)"
            case Var() | Memlet():
                return f"(0_8+{self._format_operand(expr)})"
            case Op(name="cast" | "neg" as name, args=(operand,)) if operand.type is not Type.BOOL:
                return f"({'-' if name == 'neg' else ''}{self._format_estimate(operand)})"
            case Op(name="shr", args=(operand, Const(value=bits))):
                return f"({self._format_estimate(operand)}/{1 << bits})"
            case Op(name="select", args=(Op(name=name) as condition, then_value, else_value)) if (
                name in COMPARISONS
            ):
                arguments = map(self._format_estimate, (then_value, else_value, condition))
                return f"sdfg__merge({','.join(arguments)})"
            case Op(name="min" | "max" as name, args=(left, right)):
                return f"sdfg__{name}({self._format_estimate(left)},{self._format_estimate(right)})"
            case Op(name=name, args=(left, right)):
                return f"({self._format_estimate(left)}{INFIX[name]}{self._format_estimate(right)})"
        raise _NotExpressible

    def _format_operand(self, expr: Var | Memlet) -> str:
        var = expr.base if isinstance(expr, Memlet) else expr
        if not isinstance(var, Var) or var not in self._slots or expr.type in (Type.BOOL, Type.U8):
            raise _NotExpressible
        variable, name = self._resolve_var(var)
        descriptor_field, dimension_index = variable.descriptor_fields[var]
        if variable.symbol.has_attribute("OPTIONAL") or descriptor_field is DescriptorField.STRIDE:
            raise _NotExpressible
        if isinstance(expr, Var):
            return (
                name
                if descriptor_field is DescriptorField.VALUE
                else self._format_bound(name, descriptor_field, dimension_index)
            )
        if expr not in self._file.load_texts:
            raise _NotExpressible
        return self._file.load_texts[expr].format(name)
