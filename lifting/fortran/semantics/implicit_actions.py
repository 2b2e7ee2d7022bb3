"""Classifies the implicit actions on a variable at scope entry and exit.

| action                           | applies to                      | here              |
|----------------------------------|---------------------------------|-------------------|
| default initialization           | locals, results, INTENT(OUT)    | modelled          |
| finalization                     | locals, results, INTENT(OUT)    | refused           |
| deallocation, also of components | locals, results, INTENT(OUT)    | refused           |
| all three, by the dynamic type   | polymorphic locals, INTENT(OUT) | refused           |
| NAMELIST input and output        | the group's members             | refused, escaping |

None depends on whether the variable is referenced. A refusal is an opaque node at the start of the
scope: the scope is never inlined, and the loops inside it are still tried.
"""

from sdfg.lifting.errors import UnsupportedConstruct
from sdfg.lifting.fortran.parsing.dump import Symbol
from sdfg.lifting.fortran.semantics.types import is_trivial_record, may_finalize, parse_element_type


def is_redefined_on_entry(symbol: Symbol) -> bool:
    """Return whether the variable `symbol` loses its previous value each time that its scope is
    entered.
    """
    if symbol.has_attribute("DUMMY"):
        return symbol.has_attribute("DUMMY(OUT)")
    return not symbol.has_attribute("EXPLICIT-SAVE", "IMPLICIT-SAVE", "DATA", "ASSOCIATE-VAR")


def find_unmodelled_action(symbol: Symbol, is_referenced: bool) -> str:
    """Return the reason why the scope of the variable `symbol` needs an action that is not lifted,
    or "" if it needs none.
    """
    if symbol.has_attribute("IN-NAMELIST"):
        return f"{symbol.name} is in a NAMELIST"
    if not is_redefined_on_entry(symbol):
        return ""
    if symbol.is_polymorphic or symbol.has_attribute("ALLOCATABLE", "POINTER"):
        kind = "polymorphic" if symbol.is_polymorphic else "allocatable or a pointer"
        return f"{symbol.name} is {kind}" if is_referenced or symbol.has_attribute("DUMMY") else ""
    if not symbol.has_derived_type:
        return ""
    try:
        record = parse_element_type(symbol.properties["type spec"], symbol.scope).record
    except UnsupportedConstruct as error:
        return str(error)
    assert record
    return (
        "" if is_trivial_record(record) else f"{symbol.name} may need finalization or deallocation"
    )


def is_read_implicitly(symbol: Symbol) -> bool:
    """Return whether a statement that does not name the variable `symbol` may read its memory."""
    if symbol.has_attribute("IN-NAMELIST"):
        return True
    if not symbol.has_derived_type:
        return False
    record = parse_element_type(symbol.properties["type spec"], symbol.scope).record
    return record is not None and (record.has_attribute("ALLOC-COMP") or may_finalize(record))
