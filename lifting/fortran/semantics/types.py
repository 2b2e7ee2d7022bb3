"""Fortran's types, and their memory layout under gfortran."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from math import prod

from sdfg.ir.types import Type, get_integer_type
from sdfg.lifting.errors import UnsupportedConstruct
from sdfg.lifting.fortran.parsing.dump import Scope, Symbol
from sdfg.lifting.fortran.parsing.syntax import AstNode, Number, Parser, format_expression

# An array descriptor: its base address comes first, and each dimension has three i64.
SPAN_OFFSET, DIMENSIONS_OFFSET, DIMENSION_BYTES = 32, 40, 24
STRIDE_OFFSET, LOWER_OFFSET, UPPER_OFFSET = 0, 8, 16
MAX_COPIED_BYTES = 512

_DEFINED_ASSIGNMENT = "DEFINED-ASSIGNED-COMP"  # Copying the type calls a defined assignment.
_FLOATING_TYPES = {
    "REAL 4": Type.F32,
    "REAL 8": Type.F64,
    "COMPLEX 4": Type.C64,
    "COMPLEX 8": Type.C128,
}
_COMPONENT = re.compile(r"\(([\w$]+) (\(.*?\))((?: [A-Z_]+)*) (\((?:-?\d.*)?\))(?: [A-Z]+)?\)")
_SHAPE = re.compile(r"\((-?\d+) \[(\d+)\] AS_(\w+) (.*)\)")


@dataclass(frozen=True)
class ElementType:
    """The type of a scalar, or of an array's elements."""

    size: int
    alignment: int
    storage_type: Type | None = None  # None for a derived type.
    is_logical: bool = False
    record: Symbol | None = None

    @property
    def value_type(self) -> Type:
        if self.storage_type is None:
            operand = f"a value of type {self.record.name}" if self.record else "a string"
            raise UnsupportedConstruct(f"it uses {operand} as an operand")
        return Type.BOOL if self.is_logical else self.storage_type


def create_scalar_element(type: Type) -> ElementType:
    return ElementType(type.size, type.component.size, type)


@dataclass(frozen=True)
class Shape:
    kind: str  # EXPLICIT, ASSUMED_SIZE, ASSUMED_SHAPE or DEFERRED.
    bounds: tuple[tuple[AstNode | None, AstNode | None], ...]


@dataclass(frozen=True)
class Component:
    offset: int
    type_spec: str
    shape: Shape | None
    is_pointer: bool
    is_allocatable: bool


def compute_descriptor_size(rank: int) -> int:
    """Return the size in bytes of a pointer or an allocatable of `rank`. A scalar needs only its
    address.
    """
    return DIMENSIONS_OFFSET + DIMENSION_BYTES * rank if rank else 8


def parse_shape(text: str) -> Shape | None:
    if text in ("", "()"):
        return None
    match = _SHAPE.fullmatch(text)
    if not match or int(match[1]) < 1 or match[2] != "0":
        raise UnsupportedConstruct("it uses a coarray or an array of assumed rank")
    parser, bounds = Parser(match[4]), []
    for _ in range(2 * int(match[1])):
        bounds.append(parser.parse_optional_expression())
        parser.expect_token(" ")
    return Shape(match[3], tuple(zip(bounds[::2], bounds[1::2], strict=True)))


def parse_element_type(type_spec: str, scope: Scope) -> ElementType:
    """Return the element type that `type_spec` denotes in `scope`. For a polymorphic scalar, return
    its declared type.
    """
    kind, _, parameters = type_spec[1:-1].partition(" ")
    parameter = parameters.partition(" ")[0]
    if type := _FLOATING_TYPES.get(f"{kind} {parameter}"):
        return create_scalar_element(type)
    if kind in ("INTEGER", "LOGICAL") and parameter in ("1", "2", "4", "8"):
        return ElementType(
            int(parameter),
            int(parameter),
            get_integer_type(int(parameter), True),
            kind == "LOGICAL",
        )
    if kind == "CHARACTER" and re.fullmatch(r"\d+(_8)? 1", parameters):
        length = int(parameter.partition("_")[0])
        return ElementType(length, 1, Type.U8 if length == 1 else None)
    if kind == "DERIVED":
        record = _find_derived_type(parameter, scope)
        return ElementType(*_compute_layout(record)[1:], record=record)
    if kind == "CLASS" and (
        data_component := _COMPONENT.fullmatch(_find_derived_type(parameter, scope).member_lines[0])
    ):
        if data_component[4] == "()":
            return parse_element_type(data_component[2], scope)
        raise UnsupportedConstruct("it uses a polymorphic array")
    raise UnsupportedConstruct(f"it uses the unsupported type {kind.lower()}({parameter})")


def _find_derived_type(name: str, scope: Scope) -> Symbol:
    """Return the derived type `name` that is visible in `scope`. The name must be unique there,
    since gfortran prints it without its module.
    """
    symbol_by_module = {
        symbol.module or outer_scope.name: symbol
        for outer_scope in scope.walk_enclosing_scopes()
        for symbol in outer_scope.get_symbols(name)
        if symbol.has_attribute("DERIVED")
    }
    if len(symbol_by_module) != 1 or next(iter(symbol_by_module.values())).refusal:
        raise UnsupportedConstruct(f"the layout of the type {name} is unknown")
    return next(iter(symbol_by_module.values()))


@cache
def _compute_layout(record: Symbol) -> tuple[dict[str, Component], int, int]:
    """Return the components, size and alignment of the derived type `record`. The size is 0 if that
    of any component is unknown.
    """
    components: dict[str, Component] = {}
    end, max_alignment = 0, 1
    try:
        for line in (line for line in record.member_lines if line.startswith("(")):
            if not (match := _COMPONENT.fullmatch(line)):
                raise UnsupportedConstruct(f"the type {record.name} has an unsupported component")
            attributes, shape = match[3].split(), parse_shape(match[4])
            size, alignment = _measure_component(match[2], attributes, shape, record.scope)
            offset = -(-end // alignment) * alignment
            is_pointer = "POINTER" in attributes or "PPC" in attributes
            components[match[1]] = Component(
                offset, match[2], shape, is_pointer, "ALLOCATABLE" in attributes
            )
            end, max_alignment = offset + size, max(max_alignment, alignment)
    except UnsupportedConstruct:
        return components, 0, 0
    return components, -(-end // max_alignment) * max_alignment, max_alignment


def _measure_component(
    type_spec: str, attributes: list[str], shape: Shape | None, scope: Scope
) -> tuple[int, int]:
    """Return the size and alignment of a component with `type_spec`, `attributes` and `shape`."""
    if unknown_attributes := set(attributes) - {"POINTER", "ALLOCATABLE", "DIMENSION", "PPC"}:
        raise UnsupportedConstruct(
            f"a component has the unsupported attribute {min(unknown_attributes)}"
        )
    if "PPC" in attributes or type_spec.startswith("(VOID "):  # The latter is a coarray token.
        return 8, 8
    if type_spec.startswith("(CLASS "):
        return _require_layout(_find_derived_type(type_spec[7:-1], scope))
    if "POINTER" in attributes or "ALLOCATABLE" in attributes:
        return compute_descriptor_size(len(shape.bounds) if shape else 0), 8
    element = parse_element_type(type_spec, scope)
    if not element.alignment:
        raise UnsupportedConstruct(f"the layout of the component type {type_spec} is unknown")
    return element.size * prod(
        count for _, count in iterate_constant_bounds(shape)
    ), element.alignment


def _require_layout(record: Symbol) -> tuple[int, int]:
    _, size, alignment = _compute_layout(record)
    if not alignment:
        raise UnsupportedConstruct(f"the layout of the type {record.name} is unknown")
    return size, alignment


def iterate_constant_bounds(shape: Shape | None) -> Iterator[tuple[int, int]]:
    """Yield the lower bound and the extent of each dimension of `shape`, whose bounds must be
    literals.
    """
    for low, high in shape.bounds if shape else ():
        if not (isinstance(low, Number) and isinstance(high, Number)):
            raise UnsupportedConstruct(
                f"the array bounds {format_expression(low)}:{format_expression(high)} "
                "are not constant"
            )
        yield int(low.digits), max(int(high.digits) - int(low.digits) + 1, 0)


def get_record_size(record: Symbol) -> int:
    return _compute_layout(record)[1]


def get_components(record: Symbol) -> dict[str, Component]:
    return _compute_layout(record)[0]


def flatten_record(record: Symbol) -> list[tuple[int, str, Type]]:
    """Return the offset, name and type of each scalar in the derived type `record`, which must be
    small and contain only numeric components.
    """
    components, size, _ = _compute_layout(record)
    prefix = f"it copies a value of type {record.name}"
    if size > MAX_COPIED_BYTES:
        raise UnsupportedConstruct(
            f"{prefix}, whose {size} bytes exceed the limit of {MAX_COPIED_BYTES}"
        )
    if not is_trivial_record(record) or record.has_attribute(_DEFINED_ASSIGNMENT):
        raise UnsupportedConstruct(
            f"{prefix}, which has an unknown layout or a nontrivial assignment"
        )
    scalars = []
    for name, component in components.items():
        element = parse_element_type(component.type_spec, record.scope)
        is_indirect = (
            component.is_pointer
            or component.is_allocatable
            or component.type_spec.startswith("(CLASS")
        )
        if is_indirect or not (element.record or element.storage_type):
            raise UnsupportedConstruct(f"{prefix}, whose component {name} is indirect or a string")
        element_scalars = (
            [(0, name, element.storage_type)]
            if element.storage_type
            else flatten_record(element.record or record)
        )
        for index in range(prod(count for _, count in iterate_constant_bounds(component.shape))):
            start = component.offset + index * element.size
            scalars += [
                (start + offset, inner_name, type) for offset, inner_name, type in element_scalars
            ]
    return scalars


def is_trivial_record(record: Symbol) -> bool:
    """Return whether `record` has a known layout, and needs no finalization or deallocation."""
    return get_record_size(record) > 0 and not (
        record.has_attribute("ALLOC-COMP") or may_finalize(record)
    )


def may_finalize(record: Symbol) -> bool:
    embedded_components = (
        component
        for component in get_components(record).values()
        if not (component.is_pointer or component.is_allocatable)
    )
    embedded_type_names = (
        component.type_spec[9:-1]
        for component in embedded_components
        if component.type_spec.startswith("(DERIVED ")
    )
    return any(line.startswith("FINAL") for line in record.member_lines) or any(
        may_finalize(_find_derived_type(name, record.scope)) for name in embedded_type_names
    )


def list_ancestors(record: Symbol) -> list[Symbol]:
    """Return `record`, followed by the types that it may extend. A parent type appears as a first
    component that has the name of its type.
    """
    first_component = next(iter(_compute_layout(record)[0].items()), None)
    if first_component and first_component[1].type_spec == f"(DERIVED {first_component[0]})":
        return [record, *list_ancestors(_find_derived_type(first_component[0], record.scope))]
    return [record]


def find_component(record: Symbol, name: str) -> Component:
    for ancestor in list_ancestors(record):
        if component := _compute_layout(ancestor)[0].get(name):
            return component
        if not _compute_layout(ancestor)[2]:
            break
    raise UnsupportedConstruct(f"the offset of the component {name} in {record.name} is unknown")


def has_bindings(record: Symbol) -> bool:
    return any(
        not line.startswith("(")
        for ancestor in list_ancestors(record)
        for line in ancestor.member_lines
    )
