"""The interface between files: symbols, bindings of globals, and argument passing.

A Fortran caller seldom knows its callee's dummy arguments. So each side describes its own, and the
link stage binds the two.
"""

import re
from dataclasses import dataclass
from enum import StrEnum, auto

from sdfg.ir.expressions import Expr, Var
from sdfg.ir.types import Type

_SYMBOL_SEPARATOR = "#@"


def is_c_identifier(symbol: str) -> bool:
    """Return whether `symbol` is valid unquoted in C and assembly. Generated code references no
    other symbol.
    """
    return bool(re.fullmatch(r"[A-Za-z_]\w*", symbol, re.ASCII))


def format_linked_name(name: str, symbol: str) -> str:
    """Return the IR name of the function or variable with the source name `name` and the linker
    symbol `symbol`.
    """
    return name + _SYMBOL_SEPARATOR + symbol


def get_linker_symbol(name: str) -> str:
    """Return the linker symbol in `name`, or an empty string if `name` is not a linked name."""
    return name.partition(_SYMBOL_SEPARATOR)[2]


def get_symbol_address(symbol: str) -> Var:
    return Var(format_linked_name(symbol, symbol), Type.PTR)


def get_marker_symbol(unit_key: str, symbol: str) -> str:
    """Return the hidden alias of the definition of `symbol`. The linker has selected that
    definition if both names have the same address.
    """
    return f"__sdfg_{unit_key}_is_{symbol}"


def get_accessor_symbol(unit_key: str) -> str:
    """Return the symbol of `void accessor(int number, slot *, int stores)`, which reads or writes
    one of `Unit.accessor_globals`. Unlike an alias, it lets the host compiler still assume that no
    pointer reaches a static scalar.
    """
    return f"__sdfg_{unit_key}_statics"


@dataclass(frozen=True)
class GlobalBinding:
    """The value of the global `var` as an expression over symbol addresses, valid in any file."""

    stored_tag = "Home"

    var: Var
    value: Expr


@dataclass(frozen=True)
class ExpectedValue:
    """A value that some statement assigns to `var`, such as an allocatable's lower bound."""

    stored_tag = "Likely"

    var: Var
    value: int | None  # None if it is no constant.


class DescriptorField(StrEnum):
    """The attribute of a variable that a hook or a call passes."""

    VALUE = auto()
    ADDRESS = auto()
    LOWER = auto()
    EXTENT = auto()
    STRIDE = auto()
    PRESENT = auto()


@dataclass(frozen=True)
class Parameter:
    var: Var
    descriptor_field: DescriptorField
    dimension: int


@dataclass(frozen=True)
class Dummy:
    """One dummy argument as the source declares it. For a C pointer, `type` and `size` describe the
    pointee. `type` is None for a record, a string and `void`.
    """

    parameters: tuple[Parameter, ...]
    type: Type | None
    size: int
    is_array: bool = True  # True if unknown, as in C.
    is_deferred: bool = False  # It is allocatable or a pointer, and so present without storage.


class PassingMode(StrEnum):
    """How one argument is represented in `Call.args`."""

    ABSENT = auto()  # Nothing.
    VALUE = auto()  # An expression.
    FIRST_CHARACTER = "initial"  # The first character of a string, for a dummy that takes no more.
    VARIABLE = auto()  # A scalar that is not in memory, and is among the call's `updates`.
    # Its address, whether it is present, whether it has storage, and for each dimension the lower
    # bound, the extent and the stride.
    DESCRIPTOR = "place"


@dataclass(frozen=True)
class Argument:
    """One actual argument. `type` and `size` describe an element in memory."""

    passing: PassingMode
    type: Type | None
    size: int
    rank: int
    has_interface: bool  # Without one, it is passed as a plain address.

    @property
    def width(self) -> int:
        return {PassingMode.ABSENT: 0, PassingMode.DESCRIPTOR: 3 + 3 * self.rank}.get(
            self.passing, 1
        )
