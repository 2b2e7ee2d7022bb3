"""Lifts calls. Calls within the file are bound here; others get argument descriptors for the link
stage.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.abi import PassingMode, format_linked_name
from sdfg.ir.expressions import Expr, Var, variables
from sdfg.ir.nodes import Call
from sdfg.ir.types import Type
from sdfg.lifting.errors import UnsupportedConstruct
from sdfg.lifting.fortran.lowering.arguments import (
    ActualArgument,
    ArgumentLifter,
    NonContiguousArgument,
)
from sdfg.lifting.fortran.lowering.arrays import (
    Array,
    Buffer,
    Footprint,
    Indices,
    Value,
    map_elementwise,
    merge_extents,
    require_scalar,
)
from sdfg.lifting.fortran.lowering.context import ProcedureContext
from sdfg.lifting.fortran.lowering.designators import Section
from sdfg.lifting.fortran.lowering.records import RecordLifter
from sdfg.lifting.fortran.parsing.dump import Scope, Symbol
from sdfg.lifting.fortran.parsing.syntax import (
    AstNode,
    Designator,
    FunctionReference,
    parse_expression,
)
from sdfg.lifting.fortran.semantics.linkage import get_linker_symbol
from sdfg.lifting.fortran.semantics.signatures import (
    find_result_symbol,
    get_unique_name,
    list_dummy_arguments,
    list_dummy_parameters,
    substitute_arguments,
)
from sdfg.lifting.fortran.semantics.types import parse_element_type
from sdfg.lifting.fortran.semantics.variables import Variable, find_procedure_symbol, get_entity_key

ArgumentSource = AstNode | Expr | ActualArgument | None


class CallLifter:
    def __init__(
        self,
        context: ProcedureContext,
        lift_value: Callable[[AstNode], Value],
        lift_section: Callable[[Designator], Section],
    ) -> None:
        self._context, self._lift_value, self._lift_section = context, lift_value, lift_section
        self.records = RecordLifter(context, lift_value, lift_section, self._lift_record_function)
        self.arguments = ArgumentLifter(context, lift_value, lift_section, self.records)

    def resolve_procedure(self, name: str) -> Symbol | None:
        """Return the user procedure called `name` in the current scope, or None if `name` is an
        intrinsic.
        """
        context = self._context
        candidates = [
            candidate
            for scope in context.current_scope.walk_enclosing_scopes()
            for candidate in scope.get_entities(name)
        ]
        candidates = [symbol for symbol in candidates if symbol.has_attribute("PROCEDURE")]
        user_procedures = [
            symbol
            for symbol in candidates
            if not symbol.has_attribute("INTRINSIC", "INTRINSIC-PROC")
        ]
        if name.startswith("_") or not user_procedures:
            return None
        if len(user_procedures) < len(candidates):  # As after `use m, only: length => size`.
            raise UnsupportedConstruct(f"{name} names both an intrinsic and a user procedure")
        if len({get_entity_key(symbol) for symbol in candidates}) > 1:
            candidates = [
                candidate
                for candidate in candidates
                if re.match(rf"call{re.escape(candidate.local_name)}(\(|$)", context.statement_text)
            ][:1]
        if not candidates:
            raise UnsupportedConstruct(f"the procedure name {name} is ambiguous in gfortran's dump")
        if candidates[0].unknown_property:
            raise UnsupportedConstruct(candidates[0].refusal)
        return candidates[0]

    def _find_definition(self, symbol: Symbol) -> Scope | None:
        """Return the scope that defines the procedure `symbol`, or None if it is defined in another
        file.
        """
        if symbol.has_attribute("DUMMY", "PROC-POINTER", "POINTER"):
            raise UnsupportedConstruct(
                f"it calls {symbol.name}, a dummy procedure or procedure pointer"
            )
        is_contained = symbol.has_attribute("MODULE-PROC", "INTERNAL-PROC")
        for scope in self._context.file.scopes_by_name.get(symbol.name, ()):
            if (procedure := find_procedure_symbol(scope)) is None:
                continue
            is_external = not (
                scope.parent
                or procedure.has_attribute("BIND(C)")
                or symbol.has_attribute("BIND(C)")
            )
            if get_entity_key(procedure) == get_entity_key(symbol) if is_contained else is_external:
                return scope
        return None

    def _require_definition(self, symbol: Symbol, description: str) -> Scope:
        if (callee := self._find_definition(symbol)) is None:
            raise UnsupportedConstruct(
                f"it calls {symbol.name}, which {description} and is in another file"
            )
        return callee

    def lift_subroutine_call(self, name: str, arguments: Sequence[AstNode | None]) -> None:
        if (symbol := self.resolve_procedure(name)) is None:
            raise UnsupportedConstruct(f"it calls {re.sub(r'^_gfortran_|_[ir]?[0-9]+$', '', name)}")
        if symbol.has_attribute("ELEMENTAL") and (callee := self._find_definition(symbol)):
            self._lift_elemental_subroutine(callee, arguments)
        else:
            self._emit_call(symbol, arguments)

    def _emit_call(
        self, symbol: Symbol, arguments: Sequence[ArgumentSource], result: Var | None = None
    ) -> None:
        context, callee = self._context, self._find_definition(symbol)
        if callee:
            # gfortran passes a copy of a strided section, which only the link stage can create.
            with suppress(NonContiguousArgument):
                with context.capture_nodes() as nodes:
                    self._emit_bound_call(callee, arguments, result)
                context.emit(*nodes)
                return
        linker_name = get_linker_symbol(symbol, context.file.dialect)
        if not (callee or linker_name):
            raise UnsupportedConstruct(f"it calls {symbol.name}, whose linker symbol is unknown")
        has_interface = "Formal arglist" in symbol.properties
        lifted_arguments = [
            self.arguments.describe_argument(source, has_interface) for source in arguments
        ]
        descriptors = tuple(argument for argument, _ in lifted_arguments)
        if symbol.has_attribute("ELEMENTAL") and any(argument.rank for argument in descriptors):
            raise UnsupportedConstruct(
                f"it passes arrays to {symbol.name}, which is elemental and in another file"
            )
        args = tuple(value for _, values in lifted_arguments for value in values)
        by_reference_values = (
            values[0]
            for argument, values in lifted_arguments
            if argument.passing is PassingMode.VARIABLE
        )
        updates = tuple(
            dict.fromkeys(var for value in by_reference_values for var in variables(value))
        )
        name = get_unique_name(callee) if callee else format_linked_name(symbol.name, linker_name)
        context.emit(Call(name, args, result, context.loc, not result, descriptors, updates))

    def _lift_elemental_subroutine(
        self, callee: Scope, arguments: Sequence[AstNode | None]
    ) -> None:
        context = self._context
        operands: list[Section | AstNode | Value | None] = []
        written_sections: list[Section] = []
        for dummy, argument in zip(list_dummy_arguments(callee), arguments, strict=False):
            if isinstance(argument, Designator) and not dummy.has_attribute("DUMMY(IN)", "VALUE"):
                section = self._lift_section(argument)
                operands.append(section if section.axes else argument)
                if section.axes:
                    written_sections.append(section)
                    self.arguments.assume_present(
                        argument if dummy.has_attribute("OPTIONAL") else None
                    )
            else:
                operands.append(
                    self._lift_elemental_argument(argument, dummy.has_attribute("OPTIONAL"))
                )
        values = [
            operand.build_value() if isinstance(operand, Section) else operand
            for operand in operands
        ]
        arrays = [value for value in values if isinstance(value, Array)]
        if not arrays:
            self._emit_bound_call(callee, arguments)
            return
        reads = [
            read for array in arrays for read in array.reads
        ] + self._collect_scalar_footprints(operands)
        if any(
            target.footprint.needs_temporary(read) for target in written_sections for read in reads
        ):
            raise UnsupportedConstruct(f"the arguments of {callee.name} may overlap")

        def get_element_argument(
            operand: Section | AstNode | Value | None, indices: Indices
        ) -> ArgumentSource:
            if isinstance(operand, Section):
                return ActualArgument(operand.build_address(indices))
            return operand.get_element(indices) if isinstance(operand, Array) else operand

        context.emit_loop_nest(
            context.unify_extents(merge_extents(*(array.extents for array in arrays))),
            lambda indices: self._emit_bound_call(
                callee, [get_element_argument(operand, indices) for operand in operands]
            ),
        )

    def _collect_scalar_footprints(self, arguments: Sequence[object]) -> list[Footprint]:
        """Return the footprints of the scalars among `arguments` that are passed by reference, and
        so are read again for each element.
        """
        with self._context.capture_nodes():
            sections = [
                self._lift_section(argument)
                for argument in arguments
                if isinstance(argument, Designator)
            ]
        return [replace(section.footprint, mapping=None) for section in sections]

    def _require_caller_allocated_result(self, callee: Scope) -> Variable:
        symbol = find_result_symbol(callee)
        if not (
            symbol
            and (result := self._context.file.variables.get_variable(symbol)).is_caller_allocated
        ):
            raise UnsupportedConstruct(
                f"it calls {callee.name}, whose result is allocatable or a pointer"
            )
        return result

    def _lift_record_function(self, node: FunctionReference, size: int) -> Expr:
        context, symbol = self._context, self.resolve_procedure(node.name)
        callee = self._require_definition(symbol, "returns a derived type") if symbol else None
        result = self._require_caller_allocated_result(callee) if callee else None
        if not (callee and result) or result.shape or result.element.size != size:
            raise UnsupportedConstruct(f"it uses a derived-type result of {node.name}")
        result_buffer = context.declare_object(context.create_variable(callee.name, Type.PTR), size)
        self._emit_bound_call(callee, node.arguments, result_parameters=[result_buffer])
        return result_buffer

    def _lift_array_function(self, callee: Scope, arguments: Sequence[AstNode | None]) -> Array:
        result = self._require_caller_allocated_result(callee)
        assert result.shape
        arguments_by_dummy = dict(zip(list_dummy_arguments(callee), arguments, strict=False))
        extents = []
        for bounds in result.shape.bounds:
            low, high = (
                require_scalar(self._lift_value(substitute_arguments(bound, arguments_by_dummy)))
                for bound in bounds
            )
            span = build.sub(build.cast(high, Type.I64), build.cast(low, Type.I64))
            extents.append(self._context.copy_to_temporary(build.add(span, 1)))
        type = result.element.value_type
        buffer = Buffer(self._context, callee.name, result.element.storage_type or type, extents)
        strides = (build.mul(stride, buffer.type.size) for stride in buffer.strides)
        self._emit_bound_call(callee, arguments, result_parameters=[*strides, buffer.pointer])
        return replace(
            buffer.array, get_element=lambda indices: build.cast(buffer.get_element(indices), type)
        )

    def lift_function_call(self, symbol: Symbol, arguments: Sequence[AstNode | None]) -> Value:
        context = self._context
        if symbol.has_attribute("STATEMENT-PROC"):
            return self._inline_statement_function(symbol, arguments)
        callee = self._find_definition(symbol)
        result_symbol = find_result_symbol(callee) if callee else symbol
        if result_symbol and result_symbol.has_attribute("DIMENSION", "ALLOCATABLE"):
            return self._lift_array_function(
                self._require_definition(symbol, "returns an array"), arguments
            )
        type = parse_element_type(symbol.properties["type spec"], symbol.scope).value_type

        if type is Type.U8:
            raise UnsupportedConstruct(f"it calls {symbol.name}, which returns a string")

        def emit_scalar_call(operands: Sequence[AstNode | Expr | None]) -> Expr:
            result = context.create_variable(symbol.name, type)
            self._emit_call(symbol, operands, result)
            return result

        if not symbol.has_attribute("ELEMENTAL"):
            return emit_scalar_call(arguments)
        if not symbol.has_attribute("PURE"):
            raise UnsupportedConstruct(f"it calls {symbol.name}, which is elemental but impure")
        # Arrays are passed element by element, and other arguments as in any call.
        dummies = list_dummy_arguments(callee) if callee else []
        required_indices = {
            index for index, dummy in enumerate(dummies) if not dummy.has_attribute("OPTIONAL")
        }
        values = [
            self._lift_elemental_argument(argument, index not in required_indices)
            for index, argument in enumerate(arguments)
        ]
        arrays = [value for value in values if isinstance(value, Array)]

        def call_on_elements(*elements: Expr) -> Expr:
            remaining_elements = iter(elements)
            return emit_scalar_call(
                [
                    next(remaining_elements) if isinstance(value, Array) else value
                    for value in values
                ]
            )

        result = map_elementwise(context, call_on_elements, *arrays)
        if not isinstance(result, Array):
            return result
        unknown_reads = [Footprint(())] if symbol.has_attribute("ARRAY-OUTER-DEPENDENCY") else []
        return replace(
            result, reads=(*result.reads, *self._collect_scalar_footprints(values), *unknown_reads)
        )

    def _lift_elemental_argument(
        self, argument: AstNode | None, may_be_absent: bool
    ) -> AstNode | Value | None:
        if (
            isinstance(argument, Designator)
            and argument.parts[0].name not in self._context.bound_values
        ):
            with self._context.capture_nodes():
                section = self._lift_section(argument)
            may_lack_storage = section.variable.may_lack_storage or section.may_be_null
            if not section.axes and (section.element.record or may_lack_storage):
                return argument
        self.arguments.assume_present(argument if may_be_absent else None)
        value = self._lift_value(argument) if argument else None
        return (
            value
            if value is None or isinstance(value, Array)
            else self._context.copy_to_temporary(value)
        )

    def _inline_statement_function(
        self, symbol: Symbol, arguments: Sequence[AstNode | None]
    ) -> Expr:
        context = self._context
        argument_values = {}
        for name, node in zip(
            symbol.properties.get("Formal arglist", "").split(), arguments, strict=True
        ):
            dummy = context.resolve_symbol(symbol.scope.name, name)
            type = parse_element_type(dummy.properties["type spec"], dummy.scope).value_type
            argument_values[name] = context.copy_to_temporary(
                build.cast(require_scalar(self._lift_value(node) if node else None), type)
            )
        outer_state = context.bound_values, context.statement_text
        context.bound_values, context.statement_text = argument_values, ""
        try:
            value = require_scalar(
                self._lift_value(parse_expression(symbol.properties.get("value", "")))
            )
        finally:
            context.bound_values, context.statement_text = outer_state
        return build.cast(
            value, parse_element_type(symbol.properties["type spec"], symbol.scope).value_type
        )

    def _emit_bound_call(
        self,
        callee: Scope,
        arguments: Sequence[ArgumentSource],
        result: Var | None = None,
        result_parameters: Sequence[Expr] = (),
    ) -> None:
        """Emit a call of `callee`, a procedure in this file, with `arguments` bound to its dummies.
        `result_parameters` are the additional parameters for a result in memory.
        """
        context, name = self._context, get_unique_name(callee)
        dummies = [
            context.file.variables.get_variable(symbol) for symbol in list_dummy_arguments(callee)
        ]
        if len(dummies) != len(arguments):
            raise UnsupportedConstruct(
                f"it passes {len(arguments)} arguments to {callee.name}, which has {len(dummies)}"
            )
        copies: dict[Var, Expr] = {}  # A scalar that is passed twice has one address.
        values: list[Expr] = []
        is_elemental = bool(
            (symbol := find_procedure_symbol(callee)) and symbol.has_attribute("ELEMENTAL")
        )
        for dummy, argument in zip(dummies, arguments, strict=True):
            if argument is None:
                values += (build.zero(var.type) for var in list_dummy_parameters(dummy))
                continue
            actual = (
                argument
                if isinstance(argument, ActualArgument)
                else self.arguments.lift_actual(dummy, argument, copies)
            )
            if actual.dimensions and is_elemental:
                raise UnsupportedConstruct(f"it calls {callee.name} on arrays of a derived type")
            values += (
                actual.get_descriptor_field(*dummy.descriptor_fields[var])
                for var in list_dummy_parameters(dummy)
            )
        is_function = bool(result or result_parameters)
        context.emit(
            Call(
                name,
                (*values, *result_parameters),
                result,
                context.loc,
                is_sequenced=not is_function,
            )
        )
        for var, address in copies.items():
            if var not in context.counters and not (
                symbol and symbol.has_attribute("PURE") and is_function
            ):
                storage_type = (
                    self._context.file.variables.variable_by_var[var].element.storage_type
                    or var.type
                )
                context.emit_assignment(
                    var, build.cast(build.memlet(address, (), storage_type), var.type)
                )
