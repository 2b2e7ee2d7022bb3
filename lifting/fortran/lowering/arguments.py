"""Argument association: binds dummy arguments and ASSOCIATE names to their actual arguments."""

from collections.abc import Callable
from dataclasses import dataclass

from sdfg.ir import build
from sdfg.ir.abi import Argument, DescriptorField, PassingMode
from sdfg.ir.expressions import Const, Expr, Var
from sdfg.ir.nodes import Tasklet
from sdfg.ir.types import Type
from sdfg.lifting.errors import UnsupportedConstruct
from sdfg.lifting.fortran.lowering.arrays import Array, Buffer, Value, store_in_buffer
from sdfg.lifting.fortran.lowering.context import ProcedureContext
from sdfg.lifting.fortran.lowering.designators import Section
from sdfg.lifting.fortran.lowering.inquiries import build_lower_bound, build_storage_test
from sdfg.lifting.fortran.lowering.records import RecordLifter
from sdfg.lifting.fortran.parsing.syntax import AstNode, Designator, StringLiteral
from sdfg.lifting.fortran.semantics.variables import (
    Dimension,
    Variable,
    find_procedure_symbol,
    is_pointer_or_allocatable,
)


@dataclass(frozen=True)
class ActualArgument:
    """The entity with which a dummy argument or an ASSOCIATE name is associated."""

    base: Expr  # The address, or the value if passed by value.
    dimensions: tuple[Dimension, ...] = ()
    present: Expr = build.TRUE

    def get_descriptor_field(self, descriptor_field: DescriptorField, dimension_index: int) -> Expr:
        if descriptor_field in (DescriptorField.VALUE, DescriptorField.ADDRESS):
            return self.base
        if descriptor_field is DescriptorField.PRESENT:
            return self.present
        if (
            dimension_index >= len(self.dimensions)
            or self.dimensions[dimension_index].extent is None
        ):
            raise UnsupportedConstruct(
                f"it passes an array whose extent in dimension {dimension_index + 1} is unknown"
            )
        dimension = self.dimensions[dimension_index]
        field_values = {
            DescriptorField.LOWER: dimension.lower,
            DescriptorField.STRIDE: dimension.stride,
        }
        return field_values.get(descriptor_field) or dimension.extent or build.ZERO


class NonContiguousArgument(UnsupportedConstruct):
    pass


class ArgumentLifter:
    def __init__(
        self,
        context: ProcedureContext,
        lift_value: Callable[[AstNode], Value],
        lift_section: Callable[[Designator], Section],
        records: RecordLifter,
    ) -> None:
        self._context = context
        self._lift_value = lift_value
        self._lift_section = lift_section
        self._records = records

    def assume_present(self, *arguments: AstNode | None) -> None:
        """Assume that `arguments`, which go to optional dummies and are read before the call, are
        present. An absent dummy counts as absent, and so does a pointer or an allocatable without
        storage.
        """
        context = self._context
        for argument in arguments:
            if (
                isinstance(argument, Designator)
                and argument.parts[0].name not in context.bound_values
            ):
                section = self._lift_section(argument)
                tests: list[Expr] = [*section.variable.get_field_vars(DescriptorField.PRESENT)]
                if section.may_be_null and not argument.parts[-1].subscripts:
                    tests.append(build_storage_test(section))
                for test in tests:
                    context.assume_range(
                        test, 1, 1, f"the optional argument {section.source_text} is present"
                    )

    def lift_actual(
        self, dummy: Variable, argument: AstNode | Expr, copies: dict[Var, Expr]
    ) -> ActualArgument:
        context = self._context
        is_variable = (
            isinstance(argument, Designator) and argument.parts[0].name not in context.bound_values
        )
        if is_variable and dummy.in_memory:
            assert isinstance(argument, Designator)
            section = self._lift_section(argument)
            if section.is_register and not section.steps:
                var = section.variable.var
                if not dummy.symbol.has_attribute("DUMMY(IN)") or var in copies:
                    return ActualArgument(
                        copies.setdefault(var, copies.get(var) or self._copy_to_memory(dummy, var))
                    )
            elif _has_address(section):
                return self._pass_in_place(dummy, section)
        if dummy.element.record and not (dummy.shape or isinstance(argument, Expr)):
            return ActualArgument(self._records.lift_address(dummy.element.record, argument))
        if (
            isinstance(argument, StringLiteral)
            and dummy.element.storage_type is Type.U8
            and not dummy.shape
        ):
            argument = Const(argument.code, Type.U8)  # The dummy has length 1.
        value = argument if isinstance(argument, Expr) else self._lift_value(argument)
        if not isinstance(value, Array):
            type = dummy.element.value_type
            return ActualArgument(
                self._copy_to_memory(dummy, value) if dummy.in_memory else build.cast(value, type)
            )
        return _pass_buffer(store_in_buffer(context, value, dummy.element.storage_type))

    def describe_argument(
        self, actual_argument: AstNode | Expr | ActualArgument | None, has_interface: bool
    ) -> tuple[Argument, tuple[Expr, ...]]:
        """Return the descriptor of `actual_argument` and its values in `Call.args`, for a callee
        whose dummies are unknown until link time.
        """
        context = self._context
        assert not isinstance(actual_argument, ActualArgument)

        def pass_by_descriptor(
            actual: ActualArgument, type: Type | None, size: int, has_storage_test: Expr
        ) -> tuple[Argument, tuple[Expr, ...]]:
            # An array of assumed size has no shape to pass.
            shape = (
                actual.dimensions
                if all(dimension.extent for dimension in actual.dimensions)
                else ()
            )
            bounds = (
                bound
                for dimension in shape
                for bound in (dimension.lower, dimension.extent, dimension.stride)
                if bound
            )
            argument = Argument(PassingMode.DESCRIPTOR, type, size, len(shape), has_interface)
            return argument, (actual.base, actual.present, has_storage_test, *bounds)

        def pass_scalar(
            passing: PassingMode, value: Expr, type: Type
        ) -> tuple[Argument, tuple[Expr, ...]]:
            return Argument(passing, type, type.size, 0, has_interface), (value,)

        if actual_argument is None:
            return Argument(PassingMode.ABSENT, None, 0, 0, has_interface), ()
        if (
            isinstance(actual_argument, Designator)
            and actual_argument.parts[0].name not in context.bound_values
        ):
            section = self._lift_data_object(actual_argument)
            element, var = section.element, section.variable.var
            if section.is_register and not section.steps:
                is_read_only = var in context.counters or section.variable.symbol.has_attribute(
                    "DUMMY(IN)"
                )
                passing = PassingMode.VALUE if is_read_only else PassingMode.VARIABLE
                return pass_scalar(passing, var, element.storage_type or var.type)
            if _has_address(section):
                context.passes_array |= bool(
                    section.variable.shape or section.axes
                ) and _has_floating_elements(section)
                is_present = build.all_of(section.variable.get_field_vars(DescriptorField.PRESENT))
                has_storage_test = (
                    build_storage_test(section) if section.may_be_null else build.TRUE
                )
                actual = ActualArgument(
                    section.build_address(), _compute_dimensions(section), is_present
                )
                # The dump does not show whether a C pointer is passed by value or by reference.
                is_handle = element.record and element.record.name in ("c_ptr", "c_funptr")
                return pass_by_descriptor(
                    actual, element.storage_type, 0 if is_handle else element.size, has_storage_test
                )
        if isinstance(actual_argument, StringLiteral) and actual_argument.is_multi_character:
            return pass_scalar(
                PassingMode.FIRST_CHARACTER, Const(actual_argument.code, Type.U8), Type.U8
            )
        value = (
            actual_argument
            if isinstance(actual_argument, Expr)
            else self._lift_value(actual_argument)
        )
        if not isinstance(value, Array):
            return pass_scalar(PassingMode.VALUE, value, value.type)
        buffer = store_in_buffer(context, value)
        if buffer.type is Type.BOOL:
            raise UnsupportedConstruct(
                "it passes a logical array expression to a procedure in another file"
            )
        return pass_by_descriptor(_pass_buffer(buffer), buffer.type, buffer.type.size, build.TRUE)

    def _lift_data_object(self, node: Designator) -> Section:
        symbol = self._context.resolve_symbol(node.scope, node.parts[0].name)
        enclosing_procedures = (
            find_procedure_symbol(scope)
            for scope in self._context.current_scope.walk_enclosing_scopes()
        )
        is_result = (
            symbol in enclosing_procedures and symbol.properties.get("result") == symbol.name
        )
        if symbol.has_attribute("PROCEDURE") and not is_result:
            raise UnsupportedConstruct(f"it passes the procedure {symbol.name}")
        return self._lift_section(node)

    def _copy_to_memory(self, dummy: Variable, value: Expr) -> Expr:
        context, element = self._context, dummy.element
        if value.type is not element.value_type and value != Const(0, value.type):
            raise UnsupportedConstruct(
                f"the argument for {dummy.symbol.name} has type {value.type}, "
                f"not {element.value_type}"
            )
        copy = context.declare_object(
            context.create_variable(dummy.symbol.name, Type.PTR), element.size
        )
        type = element.storage_type or value.type
        context.emit(Tasklet(build.memlet(copy, (), type), build.cast(value, type), context.loc))
        return copy

    def _pass_in_place(self, dummy: Variable, section: Section) -> ActualArgument:
        dimensions = _compute_dimensions(section)
        self._context.passes_array |= bool(dummy.shape) and _has_floating_elements(section)
        if dummy.shape and not dummy.get_field_vars(DescriptorField.STRIDE):
            self._assume_contiguous(section, dimensions)
        tests: list[Expr] = [*section.variable.get_field_vars(DescriptorField.PRESENT)]
        if section.may_be_null and not is_pointer_or_allocatable(dummy.symbol):
            tests.append(build_storage_test(section))
        return ActualArgument(section.build_address(), dimensions, build.all_of(tests))

    def _assume_contiguous(self, section: Section, dimensions: tuple[Dimension, ...]) -> None:
        """Assume that `section` with `dimensions` is contiguous, since gfortran would otherwise
        pass a copy.
        """
        expected_stride: Expr = Const(section.element.size)
        for dimension in dimensions:
            stride_difference = build.sub(dimension.stride, expected_stride)
            if isinstance(stride_difference, Const) and stride_difference.value:
                raise NonContiguousArgument(
                    f"it passes {section.source_text}, which is not contiguous"
                )
            if dimension.stride != expected_stride:
                self._context.assume_range(
                    stride_difference, 0, 0, f"the argument {section.source_text} is contiguous"
                )
            expected_stride = build.mul(expected_stride, dimension.extent or 1)


def _has_address(section: Section) -> bool:
    return not (
        section.constants or section.is_register or any(axis.vector for axis in section.axes)
    )


def _has_floating_elements(section: Section) -> bool:
    return section.element.storage_type is not None and section.element.storage_type.is_floating


def _compute_dimensions(section: Section) -> tuple[Dimension, ...]:
    return tuple(
        Dimension(build_lower_bound(axis), axis.extent, build.mul(axis.stride, axis.step))
        for axis in section.axes
    )


def _pass_buffer(buffer: Buffer) -> ActualArgument:
    strides = (build.mul(stride, buffer.type.size) for stride in buffer.strides)
    return ActualArgument(
        buffer.pointer,
        tuple(map(Dimension, [build.ONE] * 15, buffer.extents, strides, strict=False)),
    )
