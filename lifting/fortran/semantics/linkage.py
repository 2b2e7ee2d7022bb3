"""The link-time interface of a file: linker symbols, bindings of globals, and dummy arguments."""

import re
from collections.abc import Iterator
from math import prod

from sdfg.ir import build
from sdfg.ir.abi import (
    DescriptorField,
    Dummy,
    GlobalBinding,
    Parameter,
    get_marker_symbol,
    get_symbol_address,
    is_c_identifier,
)
from sdfg.ir.expressions import Expr, Field
from sdfg.ir.nodes import Unit
from sdfg.ir.types import Type
from sdfg.lifting.errors import UnsupportedConstruct
from sdfg.lifting.fortran.parsing.dump import BLANK_COMMON, Symbol
from sdfg.lifting.fortran.semantics import types
from sdfg.lifting.fortran.semantics.dialect import Dialect
from sdfg.lifting.fortran.semantics.signatures import list_dummy_parameters
from sdfg.lifting.fortran.semantics.variables import (
    Variable,
    find_owning_procedure,
    is_pointer_or_allocatable,
)


def _mangle_external_name(name: str, dialect: Dialect) -> str:
    return name + "_" * min(dialect.underscore_count, 1 + ("_" in name))


def get_linker_symbol(symbol: Symbol, dialect: Dialect) -> str:
    """Return the linker symbol of the procedure or module variable `symbol`, or "" if it has no
    usable one.
    """
    if symbol.has_attribute("BIND(C)"):
        name = symbol.properties.get("binding label", "")
    elif symbol.has_attribute(
        "INTERNAL-PROC", "PROGRAM", "DUMMY", "PROC-POINTER", "STATEMENT-PROC"
    ):
        name = ""
    elif symbol.has_attribute("PROCEDURE") and not symbol.has_attribute(
        "MODULE-PROC", "MODULE-PROCEDURE"
    ):
        name = _mangle_external_name(symbol.name, dialect)
    else:
        module = symbol.module or list(symbol.scope.walk_enclosing_scopes())[-1].name
        # A submodule defines it in its ancestor's name.
        if symbol.has_attribute("MODULE-PROCEDURE"):
            module = module.partition(".")[0]
        name = f"__{module}_MOD_{symbol.name}"
    return name if is_c_identifier(name) else ""


def collect_global_bindings(variable: Variable, dialect: Dialect) -> Iterator[GlobalBinding]:
    """Yield a binding for each descriptor field of the global `variable`. Yield nothing if it has
    no linker symbol, or if its offset from that symbol is unknown.
    """
    symbol = variable.symbol
    has_static_address = not (
        symbol.has_attribute("THREADPRIVATE", "PARAMETER")
        or "CLASS" in symbol.properties["type spec"]
    )
    if not has_static_address or find_owning_procedure(symbol):
        return
    address: Expr | None
    if symbol.has_attribute("IN-COMMON"):
        address = _compute_common_address(symbol, dialect)
    else:
        address = get_symbol_address(name) if (name := get_linker_symbol(symbol, dialect)) else None
    if address is not None:
        for var, (descriptor_field, dimension_index) in variable.descriptor_fields.items():
            yield GlobalBinding(
                var, _build_descriptor_field(variable, address, descriptor_field, dimension_index)
            )


def _build_descriptor_field(
    variable: Variable, address: Expr, descriptor_field: DescriptorField, dimension_index: int
) -> Expr:
    def load_field(offset: int, type: Type = Type.I64) -> Expr:
        return build.memlet(address, (Field(offset),), type)

    start = types.DIMENSIONS_OFFSET + dimension_index * types.DIMENSION_BYTES
    if descriptor_field is DescriptorField.ADDRESS:
        return load_field(0, Type.PTR) if variable.may_lack_storage else address
    if descriptor_field is DescriptorField.STRIDE:
        return build.mul(load_field(start + types.STRIDE_OFFSET), load_field(types.SPAN_OFFSET))
    lower, upper = load_field(start + types.LOWER_OFFSET), load_field(start + types.UPPER_OFFSET)
    return (
        lower
        if descriptor_field is DescriptorField.LOWER
        else build.add(build.sub(upper, lower), 1)
    )


def _compute_common_address(symbol: Symbol, dialect: Dialect) -> Expr | None:
    scope = symbol.scope
    block = next((name for name, members in scope.commons.items() if symbol.name in members), "")
    if not block or scope.equivalence_text:  # An EQUIVALENCE can change the padding.
        return None
    offset = 0
    for name in scope.commons[block]:
        candidates = [
            member for member in scope.get_entities(name) if member.has_attribute("IN-COMMON")
        ]
        if len(candidates) != 1 or candidates[0].has_attribute(
            "POINTER", "BIND(C)", "IN-BIND-C-COMMON"
        ):
            return None
        try:
            element = types.parse_element_type(candidates[0].properties["type spec"], scope)
            shape = types.parse_shape(candidates[0].properties.get("Array spec", ""))
            count = prod(extent for _, extent in types.iterate_constant_bounds(shape))
        except UnsupportedConstruct:
            return None
        if not element.size:
            return None
        offset += -offset % element.alignment if dialect.aligns_commons else 0
        if name == symbol.name:
            break
        offset += element.size * count
    name = re.sub(r"^_\d+_", "", block)  # gfortran numbers the blocks that USE imports.
    label = name if name == BLANK_COMMON else _mangle_external_name(name, dialect)
    return (
        build.address(get_symbol_address(label), (Field(offset),))
        if is_c_identifier(label)
        else None
    )


def describe_dummy(variable: Variable) -> Dummy:
    parameters = (
        Parameter(var, *variable.descriptor_fields[var]) for var in list_dummy_parameters(variable)
    )
    element, is_deferred = variable.element, is_pointer_or_allocatable(variable.symbol)
    return Dummy(
        tuple(parameters), element.storage_type, element.size, bool(variable.shape), is_deferred
    )


def emit_definition_aliases(unit: Unit, assembly: str) -> str:
    """Return assembler directives that define a hidden alias for each function of `unit` that
    `assembly` defines.
    """
    defined_symbols = set(re.findall(r"^(\w+):", assembly, re.M))
    pairs = (
        (get_marker_symbol(unit.key, function.symbol), function.symbol)
        for function in unit.functions
    )
    return "".join(
        f".weak {alias}\n.hidden {alias}\n.set {alias}, {symbol}\n"
        for alias, symbol in pairs
        if symbol in defined_symbols
    )
