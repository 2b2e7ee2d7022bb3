"""Lifts values of derived types. Such a value is always in memory, and is represented by its
address.
"""

from collections.abc import Callable
from math import prod

from sdfg.ir import build
from sdfg.ir.expressions import Expr, Field
from sdfg.ir.types import Type
from sdfg.lifting.errors import UnsupportedConstruct
from sdfg.lifting.fortran.lowering.arrays import Value, require_scalar
from sdfg.lifting.fortran.lowering.context import ProcedureContext
from sdfg.lifting.fortran.lowering.designators import Section
from sdfg.lifting.fortran.parsing.dump import Symbol
from sdfg.lifting.fortran.parsing.syntax import (
    ArrayConstructor,
    AstNode,
    Designator,
    FunctionReference,
    Operation,
    StructureConstructor,
)
from sdfg.lifting.fortran.semantics import types


class RecordLifter:
    def __init__(
        self,
        context: ProcedureContext,
        lift_value: Callable[[AstNode], Value],
        lift_section: Callable[[Designator], Section],
        lift_function_result: Callable[[FunctionReference, int], Expr],
    ) -> None:
        """Store the callbacks. `lift_function_result` lifts a call that returns a record of the
        given size in bytes.
        """
        self._context = context
        self._lift_value = lift_value
        self._lift_section = lift_section
        self._lift_function_result = lift_function_result

    def copy_record(self, target: Expr, record: Symbol, value: AstNode) -> None:
        context, scalars = self._context, types.flatten_record(record)
        source = context.copy_to_temporary(self.lift_address(record, value))
        destination = context.copy_to_temporary(target)
        for offset, name, type in scalars:
            path = (Field(offset, name),)
            context.emit_assignment(
                build.memlet(destination, path, type), build.memlet(source, path, type)
            )

    def lift_address(self, record: Symbol, value: AstNode) -> Expr:
        size = types.get_record_size(record)
        match value:
            case Designator():
                section = self._lift_section(value)
                if section.element.size == size and not section.axes:
                    return section.build_address()
            case FunctionReference():
                return self._lift_function_result(value, size)
            case Operation(operator="parens", operands=(operand,)):
                self.copy_record(copy := self._allocate_record(record), record, operand)
                return copy
            case StructureConstructor():
                self.store_components(temporary := self._allocate_record(record), record, value)
                return temporary
        raise UnsupportedConstruct(f"it uses an unsupported expression of type {record.name}")

    def _allocate_record(self, record: Symbol) -> Expr:
        types.flatten_record(record)  # Raises unless all components are numeric.
        pointer = self._context.create_variable(record.name, Type.PTR)
        return self._context.declare_object(pointer, types.get_record_size(record))

    def store_components(self, target: Expr, record: Symbol, value: StructureConstructor) -> None:
        """Store the items of `value` at the address `target`. Components without an item are set to
        zero.
        """
        types.flatten_record(record)
        target, components = self._context.copy_to_temporary(target), types.get_components(record)
        if len(components) != len(value.items):
            raise UnsupportedConstruct(
                f"its {record.name} constructor has {len(value.items)} items "
                f"for {len(components)} components"
            )
        for (name, component), item in zip(components.items(), value.items, strict=True):
            element = types.parse_element_type(component.type_spec, record.scope)
            count = prod(extent for _, extent in types.iterate_constant_bounds(component.shape))
            items = item.items if isinstance(item, ArrayConstructor) else (item,) * count
            if len(items) != count:
                raise UnsupportedConstruct(
                    f"its {record.name} constructor sets {name} from other arrays"
                )
            for index, element_value in enumerate(items):
                path = (Field(component.offset + index * element.size, name),)
                self._store_element(build.address(target, path), element, element_value)

    def _store_element(
        self, target: Expr, element: types.ElementType, item: AstNode | None
    ) -> None:
        if element.record and item:
            self.copy_record(target, element.record, item)
        elif element.record:
            empty_constructor = StructureConstructor(
                (None,) * len(types.get_components(element.record))
            )
            self.store_components(target, element.record, empty_constructor)
        else:
            assert element.storage_type
            value = require_scalar(self._lift_value(item)) if item else build.ZERO
            memlet = build.memlet(target, (), element.storage_type)
            self._context.emit_assignment(memlet, build.cast(value, element.storage_type))
