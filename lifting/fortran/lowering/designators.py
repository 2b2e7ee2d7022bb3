"""Lifts designators such as `a%b(i)%c(:,k)` to the memory that they denote."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Field, Index, Memlet, Var, collect_loads
from sdfg.ir.types import Type
from sdfg.lifting.errors import UnsupportedConstruct
from sdfg.lifting.fortran.lowering.arrays import (
    Array,
    Footprint,
    Indices,
    Value,
    build_table_lookup,
    compute_trip_count,
    require_scalar,
)
from sdfg.lifting.fortran.lowering.context import ProcedureContext
from sdfg.lifting.fortran.parsing.syntax import (
    ArrayConstructor,
    AstNode,
    Designator,
    PartRef,
    Range,
    format_expression,
    parse_expression,
)
from sdfg.lifting.fortran.semantics import types
from sdfg.lifting.fortran.semantics.types import ElementType
from sdfg.lifting.fortran.semantics.variables import (
    Dimension,
    Variable,
    is_equivalenced,
    is_pointer_or_allocatable,
    may_alias_any_target,
)


@dataclass(frozen=True)
class Axis:
    """An array section's dimension: a triplet from `start` by `step`, or a `vector` subscript."""

    start: Expr
    step: Expr
    stride: Expr
    extent: Expr | None = field(compare=False)
    lower: Expr = field(default=build.ONE, compare=False)
    vector: Array | None = None

    def build_subscript(self, index: Expr) -> Index:
        if self.vector:
            index = build.cast(self.vector.get_element([index]), Type.I64)
        return Index(build.add(self.start, build.mul(index, self.step)), self.stride)

    @property
    def known_extent(self) -> Expr:
        if self.extent is None:
            raise UnsupportedConstruct("it needs the last extent of an assumed-size array")
        return self.extent


@dataclass(frozen=True)
class Section:
    """The elements that a designator denotes: a scalar, an array section or a whole array."""

    variable: Variable
    base: Expr
    steps: tuple[Index | Field | Axis, ...]
    element: ElementType
    footprint: Footprint
    source_text: str = ""
    is_allocatable: bool = False  # A whole allocatable, which an assignment may allocate.
    may_be_null: bool = False
    constants: tuple[Expr, ...] = ()  # The values of a PARAMETER, which has no address.

    @property
    def axes(self) -> list[Axis]:
        return [step for step in reversed(self.steps) if isinstance(step, Axis)]

    @property
    def is_register(self) -> bool:
        return not self.variable.in_memory

    def _build_path(self, indices: Indices) -> tuple[Index | Field, ...]:
        outermost_first = reversed(indices)
        return tuple(
            step.build_subscript(next(outermost_first)) if isinstance(step, Axis) else step
            for step in self.steps
        )

    def build_address(self, indices: Indices = ()) -> Expr:
        """Return the address of the element at `indices`, by default the first."""
        if self.constants or self.is_register or any(axis.vector for axis in self.axes):
            raise UnsupportedConstruct(f"{self.source_text} has no address")
        return build.address(self.base, self._build_path(indices or [build.ZERO] * len(self.axes)))

    def build_lvalue(self, indices: Indices = ()) -> Var | Memlet:
        if self.is_register and self.steps:
            raise UnsupportedConstruct(f"it assigns to a part of {self.variable.symbol.name}")
        if self.is_register:
            return self.variable.var
        storage_type = self.element.storage_type or self.element.value_type
        return Memlet(
            self.base, self._build_path(indices), storage_type, source_text=self.source_text
        )

    def load_element(self, indices: Indices = ()) -> Expr:
        if self.constants:
            flat_index: Expr = build.ZERO
            for step in self._build_path(indices):
                assert isinstance(step, Index) and isinstance(step.stride, Const)
                scale = step.stride.value // self.element.size
                flat_index = build.add(flat_index, build.mul(step.value, scale))
            return build_table_lookup(self.constants, flat_index)
        return build.cast(self.build_lvalue(indices), self.element.value_type)

    def build_value(self) -> Value:
        if not (axes := self.axes):
            return self.load_element()
        extents = tuple((axis.known_extent,) for axis in axes)
        subscript_reads = (read for axis in axes if axis.vector for read in axis.vector.reads)
        reads = (self.footprint, *(replace(read, mapping=None) for read in subscript_reads))
        return Array(extents, self.load_element, () if self.constants else reads)


class DesignatorLifter:
    def __init__(self, context: ProcedureContext, lift_value: Callable[[AstNode], Value]) -> None:
        self._context, self._lift_value = context, lift_value

    def lift_section(self, node: Designator) -> Section:
        symbol = self._context.resolve_symbol(node.scope, node.parts[0].name)
        variable = self._context.file.variables.get_variable(symbol)
        footprint = Footprint(
            (variable,), variable.is_aliased, may_alias_any_target(symbol), is_equivalenced(symbol)
        )
        section = Section(
            variable, variable.var, (), variable.element, footprint, format_expression(node)
        )
        if symbol.has_attribute("PARAMETER"):
            section = replace(section, constants=self._lift_named_constant(variable, node))
        is_allocatable = symbol.has_attribute("ALLOCATABLE") or symbol.is_polymorphic
        section = self._apply_subscripts(
            section, variable.dimensions, node.parts[0], is_allocatable
        )
        section = replace(section, may_be_null=is_pointer_or_allocatable(symbol))
        text = "{}"
        for part in node.parts[1:]:
            if part.name != "_data":
                text += "%" + part.name.lstrip("%")
                section = self._select_component(section, part, text)
        if not section.axes and not section.is_register and section.element.storage_type:
            self._record_load_text(section.build_lvalue(), text)
        mapping = (
            None if any(axis.vector for axis in section.axes) else (section.base, section.steps)
        )
        return replace(section, footprint=replace(section.footprint, mapping=mapping))

    def _record_load_text(self, load: Expr, text: str) -> None:
        if isinstance(load, Memlet) and not load.indices:
            self._context.file.load_texts[load] = text

    def _lift_named_constant(self, variable: Variable, node: Designator) -> tuple[Expr, ...]:
        constructor = parse_expression(variable.symbol.properties.get("value", ""))
        count = len(constructor.items) if isinstance(constructor, ArrayConstructor) else -1
        is_complete = count * variable.element.size == variable.size
        if not (isinstance(constructor, ArrayConstructor) and is_complete) or len(node.parts) > 1:
            raise UnsupportedConstruct(
                f"gfortran's dump lacks the values of {variable.symbol.name}"
            )
        type = variable.element.value_type
        return tuple(
            build.cast(require_scalar(self._lift_value(item)), type) for item in constructor.items
        )

    def _lift_index(self, node: AstNode) -> Expr:
        return build.cast(require_scalar(self._lift_value(node)), Type.I64)

    def _evaluate_bound_once(self, value: Expr) -> Expr:
        """Return the section bound `value`, copied to a temporary if the statement's stores could
        change it.
        """
        may_change = any(
            self._context.may_store_integers or load.indices for load in collect_loads(value)
        )
        return self._context.copy_to_temporary(value) if may_change else value

    def _apply_subscripts(
        self,
        section: Section,
        dimensions: tuple[Dimension, ...],
        part: PartRef,
        is_allocatable: bool,
    ) -> Section:
        steps: list[Index | Axis] = []
        if not part.subscripts:
            steps += (
                Axis(build.ZERO, build.ONE, dimension.stride, dimension.extent, dimension.lower)
                for dimension in dimensions
            )
        elif len(part.subscripts) != len(dimensions):
            raise UnsupportedConstruct(f"it uses a substring of {part.name}")
        else:
            steps += map(self._lift_subscript, part.subscripts, dimensions, strict=False)
        if section.axes or any(isinstance(step, Axis) for step in steps):
            steps = [
                replace(step, value=self._evaluate_bound_once(step.value))
                if isinstance(step, Index)
                else step
                for step in steps
            ]
        return replace(
            section,
            steps=(*section.steps, *reversed(steps)),
            is_allocatable=is_allocatable and not part.subscripts,
        )

    def _lift_subscript(self, subscript: AstNode | Range, dimension: Dimension) -> Index | Axis:
        lower, stride = dimension.lower, dimension.stride
        if not isinstance(subscript, Range):
            value = self._lift_value(subscript)
            if isinstance(value, Array):
                (extent,) = self._context.unify_extents(value.extents)
                return Axis(build.sub(build.ZERO, lower), build.ONE, stride, extent, vector=value)
            return Index(build.sub(build.cast(value, Type.I64), lower), stride)
        start, stop, step = (
            self._evaluate_bound_once(self._lift_index(bound)) if bound else None
            for bound in (subscript.start, subscript.stop, subscript.step)
        )
        offset = build.sub(start, lower) if start else build.ZERO
        step = step or build.ONE
        if stop is None:
            extent = Axis(offset, step, stride, dimension.extent).known_extent
            distance = build.sub(extent, offset)  # The index distance from first to last, plus one.
        else:
            distance = build.add(build.sub(stop, start or lower), 1)
        if step != build.ONE:
            distance = compute_trip_count(build.ONE, distance, step)
        return Axis(offset, step, stride, distance)

    def _select_component(self, section: Section, part: PartRef, text: str) -> Section:
        element, footprint = section.element, section.footprint
        if part.name in ("%re", "%im") and element.storage_type:
            part_type = types.create_scalar_element(element.storage_type.component)
            member = Field(part_type.size if part.name == "%im" else 0, part.name[1:])
            return replace(
                section, steps=(*section.steps, member), element=part_type, is_allocatable=False
            )
        if element.record is None:
            raise UnsupportedConstruct(f"the offset of the component {part.name} is unknown")
        component = types.find_component(element.record, part.name)
        component_type = types.parse_element_type(component.type_spec, element.record.scope)
        is_class = component.type_spec.startswith("(CLASS")
        is_indirect = component.is_pointer or component.is_allocatable or is_class
        if component.is_pointer or is_class:
            footprint = replace(footprint, is_aliased=True, is_pointer=True)
        # Inherited components can be named with or without the parent, so the path omits parents.
        is_parent = component.type_spec == f"(DERIVED {part.name})"
        path = footprint.path if is_parent else (*footprint.path, part.name)
        section = replace(
            section,
            steps=(*section.steps, Field(component.offset, part.name)),
            element=component_type,
            footprint=replace(footprint, path=path),
            may_be_null=is_indirect,
        )
        if component.shape and not component_type.size:
            raise UnsupportedConstruct(f"the element size of {part.name} is unknown")
        if not is_indirect:
            return self._apply_subscripts(
                section, _compute_constant_dimensions(component, component_type), part, False
            )
        descriptor = section.build_address()
        dimensions = self._read_descriptor(descriptor, component, component_type, text)
        pointer = replace(build.memlet(descriptor, (), Type.PTR), source_text=text[3:])
        section = replace(section, base=pointer, steps=())
        return self._apply_subscripts(
            section, dimensions, part, component.is_allocatable or is_class
        )

    def _read_descriptor(
        self, descriptor: Expr, component: types.Component, element: ElementType, text: str
    ) -> tuple[Dimension, ...]:
        def load_field(offset: int, name: str) -> Memlet:
            load = build.memlet(descriptor, (Field(offset, name),), Type.I64)
            return replace(load, source_text=f"{name}({text[3:]})")

        dimensions = []
        for dimension_index in range(len(component.shape.bounds) if component.shape else 0):
            start = types.DIMENSIONS_OFFSET + dimension_index * types.DIMENSION_BYTES
            lower = load_field(start + types.LOWER_OFFSET, "lbound")
            upper = load_field(start + types.UPPER_OFFSET, "ubound")
            self._record_load_text(lower, f"sdfg__lbound({text},{dimension_index + 1})")
            self._record_load_text(upper, f"sdfg__ubound({text},{dimension_index + 1})")
            element_span = (
                load_field(types.SPAN_OFFSET, "span")
                if component.is_pointer
                else Const(element.size)
            )
            stride = build.mul(load_field(start + types.STRIDE_OFFSET, "stride"), element_span)
            if dimension_index == 0:
                stride = (
                    build.expect_value(stride, element.size)
                    if component.is_pointer
                    else element_span
                )
            dimensions.append(Dimension(lower, build.add(build.sub(upper, lower), 1), stride))
        return tuple(dimensions)


def _compute_constant_dimensions(
    component: types.Component, element: ElementType
) -> tuple[Dimension, ...]:
    dimensions, stride = [], element.size
    for lower, extent in types.iterate_constant_bounds(component.shape):
        dimensions.append(Dimension(Const(lower), Const(extent), Const(stride)))
        stride *= extent
    return tuple(dimensions)
