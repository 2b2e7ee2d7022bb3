"""The IR representation of Fortran variables.

A local scalar that nothing can alias is a `Var`. Any other variable is in memory: its `Var` is the
address of its first element, and additional `Var`s hold its non-constant bounds and strides.
"""

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import count

from sdfg.ir import build
from sdfg.ir.abi import DescriptorField
from sdfg.ir.expressions import Const, Expr, Var
from sdfg.ir.types import Type
from sdfg.lifting.errors import UnsupportedConstruct
from sdfg.lifting.fortran.parsing.dump import Scope, Symbol
from sdfg.lifting.fortran.parsing.syntax import VARIABLE_PATTERN, Number
from sdfg.lifting.fortran.semantics.types import (
    ElementType,
    Shape,
    compute_descriptor_size,
    parse_element_type,
    parse_shape,
)

_ADDRESS_TAKEN_ATTRIBUTES = (
    "TARGET",
    "POINTER",
    "ALLOCATABLE",
    "IN-NAMELIST",
    "ASSOCIATE-VAR",
    "THREADPRIVATE",
)


@dataclass(frozen=True)
class Dimension:
    lower: Expr
    extent: Expr | None  # May be negative. None for the last dimension of an assumed size.
    stride: Expr  # In bytes.


@dataclass(frozen=True, eq=False)
class Variable:
    symbol: Symbol
    element: ElementType
    shape: Shape | None
    var: Var
    dimensions: tuple[Dimension, ...]
    descriptor_fields: dict[Var, tuple[DescriptorField, int]]  # Each with its 0-based dimension.
    is_shared: bool  # More than one procedure may name it.
    is_saved: bool
    is_aliased: bool  # A pointer or a target.
    may_lack_storage: bool  # Optional, allocatable, a pointer or polymorphic.

    @property
    def in_memory(self) -> bool:
        return self.var.type is Type.PTR

    @property
    def is_caller_allocated(self) -> bool:
        """Whether the variable is an array or derived-type function result whose size is known on
        entry.
        """
        symbol = self.symbol
        is_result = symbol.has_attribute("RESULT", "FUNCTION") and not symbol.has_attribute(
            "POINTER", "ALLOCATABLE"
        )
        return is_result and bool(self.shape or self.element.record) and not self.may_lack_storage

    def get_field_vars(self, *kinds: DescriptorField) -> list[Var]:
        return [
            var
            for var, (descriptor_field, _) in self.descriptor_fields.items()
            if descriptor_field in kinds
        ]

    @property
    def size(self) -> int:
        """The size in bytes, or 0 if it is not constant."""
        size = self.element.size
        for dimension in self.dimensions:
            size *= max(dimension.extent.value, 0) if isinstance(dimension.extent, Const) else 0
        return size


@cache
def find_procedure_symbol(scope: Scope) -> Symbol | None:
    """Return the symbol of the procedure or program `scope`, or None for a module or a BLOCK."""
    candidates = (
        symbol
        for outer_scope in list(scope.walk_enclosing_scopes())[:2]
        for symbol in outer_scope.get_symbols(scope.name)
    )
    return next(
        (
            symbol
            for symbol in candidates
            if symbol.has_attribute("SUBROUTINE", "FUNCTION", "PROGRAM")
        ),
        None,
    )


def find_owning_procedure(symbol: Symbol) -> Scope | None:
    """Return the procedure to which the variable `symbol` is local, or None for a global."""
    scope = symbol.scope
    if symbol.has_attribute("FUNCTION"):
        return next(
            (
                candidate
                for candidate in (scope, *scope.contained)
                if find_procedure_symbol(candidate) is symbol
            ),
            None,
        )
    if symbol.module or symbol.has_attribute("IN-COMMON"):
        return None
    return next(filter(find_procedure_symbol, scope.walk_enclosing_scopes()), None)


def _iterate_expression_texts(scope: Scope) -> Iterator[str]:
    blocks = [code.scope for code in scope.walk_code() if code.scope]
    yield from (f"{code.text} {code.omitted_variables}" for code in scope.walk_code())
    for symbol in (symbol for inner_scope in (scope, *blocks) for symbol in inner_scope.symbols):
        yield from (
            symbol.properties.get(name, "") for name in ("value", "Array spec", "type spec")
        )


@cache
def collect_references(scope: Scope) -> frozenset[tuple[str, str]]:
    """Return the scope and name of each variable in the code and declarations of `scope`."""
    return frozenset(
        pair for text in _iterate_expression_texts(scope) for pair in VARIABLE_PATTERN.findall(text)
    )


def _is_host_associated(symbol: Symbol, owner: Scope) -> bool:
    """Return whether a procedure contained in `owner` may use the variable `symbol`."""
    if _has_unparsed_procedure(owner):
        return symbol.scope is owner or symbol.has_attribute("FUNCTION")
    return any(
        (symbol.scope.name, symbol.name) in collect_references(procedure)
        for procedure in owner.contained
    )


@cache
def _has_unparsed_procedure(host: Scope) -> bool:
    parsed_names = {procedure.name for procedure in host.contained if not procedure.parse_error}
    return any(
        symbol.has_attribute("INTERNAL-PROC") and symbol.name not in parsed_names
        for symbol in host.symbols
    )


def _get_container_kind(symbol: Symbol) -> str:
    """Return "p" if `symbol` is a polymorphic pointer, "a" if it is a polymorphic allocatable, and
    otherwise "". gfortran encodes those attributes in the name of the variable's type.
    """
    match = re.fullmatch(r"\(CLASS \w+_([ap])\)", symbol.properties["type spec"])
    return match[1] if match else ""


def is_pointer_or_allocatable(symbol: Symbol) -> bool:
    return symbol.has_attribute("POINTER", "ALLOCATABLE") or bool(_get_container_kind(symbol))


def may_alias_any_target(symbol: Symbol) -> bool:
    """Return whether `symbol` may alias any target: it is a pointer, or an assumed-shape TARGET
    dummy.
    """
    is_target_dummy = symbol.has_attribute("TARGET") and "ASSUMED_SHAPE" in symbol.properties.get(
        "Array spec", ""
    )
    return symbol.has_attribute("POINTER") or _get_container_kind(symbol) == "p" or is_target_dummy


def is_equivalenced(symbol: Symbol) -> bool:
    return symbol.name in _list_equivalenced(symbol.scope)


@cache
def _list_equivalenced(scope: Scope) -> frozenset[str]:
    return frozenset(name for _, name in VARIABLE_PATTERN.findall(scope.equivalence_text))


@cache
def _collect_aliased_scalars(procedure: Scope) -> frozenset[str]:
    """Return the names of the scalars in `procedure` that get an alias: by EQUIVALENCE, ASSOCIATE
    or LOC, or as an argument of a procedure that also accesses them by host association.
    """
    contained_pattern = "|".join(re.escape(scope.name) for scope in procedure.contained) or "$^"
    texts = [procedure.equivalence_text]
    for code in (code for scope in (procedure, *procedure.contained) for code in scope.walk_code()):
        if code.keyword == "ASSOCIATE":
            texts += re.findall(r"= ([\w.@$]+:[\w$]+)(?= |$)", code.text)
        elif "loc[" in code.text or "%LOC" in code.text:
            texts.append(code.text)
        elif re.search(rf"(?<![\w:])({contained_pattern})\b", code.text):
            arguments = VARIABLE_PATTERN.findall(
                " ".join(re.findall(r"[( ]([\w.@$]+:[\w$]+)\)", code.text))
            )
            host_associated = (
                pair
                for pair in arguments
                if any(
                    pair in collect_references(inner_scope) for inner_scope in procedure.contained
                )
            )
            texts += map(":".join, host_associated)
    return frozenset(name for text in texts for _, name in VARIABLE_PATTERN.findall(text))


def get_entity_key(symbol: Symbol) -> Hashable:
    """Return a key that is equal for all symbols that denote the same entity as `symbol` in any
    scope.
    """
    scope = symbol.scope
    if symbol.module:
        return symbol.module, symbol.name
    if scope.parent is None and find_procedure_symbol(scope) is None:
        return scope.name, symbol.name
    for block, members in scope.commons.items():
        if symbol.name in members:  # Its offset depends on the preceding members.
            properties_by_name = {member.name: member.properties for member in scope.symbols}
            preceding_members = (
                properties_by_name.get(name, {})
                for name in members[: members.index(symbol.name) + 1]
            )
            return block, tuple(
                (properties.get("type spec"), properties.get("Array spec"))
                for properties in preceding_members
            )
    return symbol


class VariableTable:
    """The variables of one file, by entity."""

    def __init__(self, stack_limit: int | None) -> None:
        self._stack_limit = stack_limit
        self._variables: dict[Hashable, Variable] = {}
        self._bounds: dict[Hashable, Var] = {}
        self._name_counter = count()
        self.variable_by_var: dict[Var, Variable] = {}  # For each `Var` that a hook can pass.

    def __iter__(self) -> Iterator[Variable]:
        return iter(self._variables.values())

    def get_variable(self, symbol: Symbol) -> Variable:
        if symbol.refusal:
            raise UnsupportedConstruct(symbol.refusal)
        if (key := get_entity_key(symbol)) not in self._variables:
            variable = self._variables[key] = self._create_variable(symbol)
            self.variable_by_var |= dict.fromkeys(
                variable.descriptor_fields.keys() - self.variable_by_var, variable
            )
        return self._variables[key]

    def _create_var(self, name: str, type: Type = Type.I64) -> Var:
        return Var(f"{name}#f{next(self._name_counter)}", type)

    def _create_variable(self, symbol: Symbol) -> Variable:
        element = parse_element_type(symbol.properties.get("type spec", "()"), symbol.scope)
        shape = parse_shape(symbol.properties.get("Array spec", ""))
        owner = find_owning_procedure(symbol)
        is_class = symbol.is_polymorphic
        has_entries = owner is not None and owner.name.startswith("master.")
        is_dummy = symbol.has_attribute("DUMMY")
        is_deferred = symbol.has_attribute("POINTER", "ALLOCATABLE")
        is_by_reference = is_dummy and not symbol.has_attribute("VALUE")
        may_be_aliased = (
            not owner
            or symbol.has_attribute(*_ADDRESS_TAKEN_ATTRIBUTES)
            or symbol.name in _collect_aliased_scalars(owner)
        )
        in_memory = (
            is_by_reference
            or may_be_aliased
            or shape is not None
            or element.storage_type in (None, Type.U8)
        )
        if symbol.has_attribute("VALUE") and (in_memory or symbol.has_attribute("OPTIONAL")):
            raise UnsupportedConstruct(f"{symbol.name} is passed by value, and needs an address")
        if has_entries and (
            symbol.has_attribute("RESULT", "FUNCTION") or (is_dummy and (is_deferred or is_class))
        ):
            raise UnsupportedConstruct(
                f"{symbol.name} belongs to only some ENTRY points of its procedure"
            )
        var = self._create_var(symbol.name, Type.PTR if in_memory else element.value_type)
        descriptor_fields = {
            var: (DescriptorField.ADDRESS if in_memory else DescriptorField.VALUE, 0)
        }
        is_optional = symbol.has_attribute("OPTIONAL") or (has_entries and is_dummy)
        dimensions = (
            self._create_dimensions(symbol, shape, element, descriptor_fields, not is_optional)
            if shape
            else ()
        )
        if symbol.has_attribute("OPTIONAL"):
            descriptor_fields[self._create_var(symbol.name + "_present", Type.BOOL)] = (
                DescriptorField.PRESENT,
                0,
            )
        variable = Variable(
            *(symbol, element, shape, var, dimensions, descriptor_fields),
            is_shared=not owner or _is_host_associated(symbol, owner),
            is_saved=False,
            is_aliased=symbol.has_attribute("TARGET") or may_alias_any_target(symbol),
            may_lack_storage=is_optional or is_deferred or is_class,
        )
        is_automatic = is_dummy or symbol.has_attribute("RESULT", "FUNCTION", "ASSOCIATE-VAR")
        is_static = symbol.has_attribute("EXPLICIT-SAVE", "IMPLICIT-SAVE", "DATA")
        is_static |= is_equivalenced(symbol) or self._exceeds_stack_limit(variable, owner)
        has_fixed_size = variable.size or is_deferred
        return replace(variable, is_saved=bool(is_static and has_fixed_size and not is_automatic))

    def _exceeds_stack_limit(self, variable: Variable, owner: Scope | None) -> bool:
        """Return whether gfortran makes `variable`, a local of `owner`, static due to its size."""
        symbol, procedure = variable.symbol, owner and find_procedure_symbol(owner)
        is_recursive = procedure and procedure.has_attribute("RECURSIVE") and symbol.scope is owner
        if self._stack_limit is None or is_recursive:
            return False
        size = variable.size
        # Only its address or descriptor is local.
        if symbol.has_attribute("POINTER", "ALLOCATABLE"):
            size = compute_descriptor_size(len(variable.dimensions))
        return size > self._stack_limit

    def _create_dimensions(
        self,
        symbol: Symbol,
        shape: Shape,
        element: ElementType,
        descriptor_fields: dict[Var, tuple[DescriptorField, int]],
        shares_bounds: bool,
    ) -> tuple[Dimension, ...]:
        def create_field_var(descriptor_field: DescriptorField, dimension_index: int) -> Var:
            var = self._create_var(
                f"{symbol.name}_{descriptor_field.name.lower()}{dimension_index + 1}"
            )
            # Arrays with identical declarations share their bounds, so that their loops can be
            # fused.
            if (
                shares_bounds
                and shape.bounds[dimension_index][1]
                and descriptor_field is not DescriptorField.STRIDE
            ):
                var = self._bounds.setdefault(
                    (symbol.scope, descriptor_field, shape.bounds[dimension_index]), var
                )
            descriptor_fields.setdefault(var, (descriptor_field, dimension_index))
            return var

        is_assumed = shape.kind == "ASSUMED_SHAPE" and not symbol.has_attribute("CONTIGUOUS")
        is_strided = is_assumed or symbol.has_attribute(
            "POINTER", "ASSOCIATE-VAR", "RESULT", "FUNCTION"
        )
        if not element.size and not is_strided:
            raise UnsupportedConstruct(f"the element size of {symbol.name} is unknown")
        dimensions = []
        stride: Expr = Const(element.size)
        for dimension_index, (low, high) in enumerate(shape.bounds):
            lower = (
                Const(int(low.digits))
                if isinstance(low, Number)
                else create_field_var(DescriptorField.LOWER, dimension_index)
            )
            extent: Expr | None = None
            if isinstance(lower, Const) and isinstance(high, Number):
                extent = Const(int(high.digits) - lower.value + 1)
            elif high or shape.kind != "ASSUMED_SIZE":
                extent = create_field_var(DescriptorField.EXTENT, dimension_index)
            if is_strided:
                stride = create_field_var(DescriptorField.STRIDE, dimension_index)
                stride = stride if dimension_index else build.expect_value(stride, element.size)
            dimensions.append(Dimension(lower, extent, stride))
            stride = build.mul(stride, extent or 1)
        return tuple(dimensions)


def find_visible_name(scope: Scope, variable: Variable) -> str | None:
    """Return the name by which code in `scope` can refer to `variable`, or None."""
    shadowed_names: set[str] = set()
    for outer_scope in scope.walk_enclosing_scopes():
        for name in _index_names_by_entity(outer_scope).get(get_entity_key(variable.symbol), ()):
            if name[0].isalpha() and name not in shadowed_names:
                return name
        shadowed_names.update(symbol.local_name for symbol in outer_scope.symbols)
    return None


@cache
def _index_names_by_entity(scope: Scope) -> dict[Hashable, list[str]]:
    names: dict[Hashable, list[str]] = {}
    for symbol in scope.symbols:
        if not symbol.has_attribute("DERIVED", "MODULE"):
            names.setdefault(get_entity_key(symbol), []).append(symbol.local_name)
    return names
