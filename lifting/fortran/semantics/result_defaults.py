"""Finds the default initialization of function results, which gfortran 12 and 13 do not dump.

The type may be defined in another file, so the source does not show it either. The dump of an
ASSOCIATE name does show the default value of its type, so gfortran dumps a copy in which each such
result is associated with a name.
"""

from collections.abc import Callable

from sdfg.lifting.fortran.parsing.dump import Scope, Symbol, parse_dump
from sdfg.lifting.fortran.parsing.outline import Outline
from sdfg.lifting.fortran.parsing.source import Statement
from sdfg.lifting.fortran.semantics.signatures import find_result_symbol, get_unique_name
from sdfg.lifting.fortran.semantics.source_facts import list_symbols

UNKNOWN_VALUE = "?"
_PROBE = "sdfg__probe"


def add_result_defaults(
    scopes: list[Scope], outline: Outline, dump_statements: Callable[[list[Statement]], str]
) -> None:
    """Set the "value" property of each scalar derived-type result in `scopes` that has a default
    value. `dump_statements` returns gfortran's dump of a file with the given statements.
    """
    results: dict[str, Symbol] = {}
    probes: dict[int, list[Statement]] = {}
    for scope in scopes:
        result = find_result_symbol(scope)
        if not (result and result.has_derived_type):
            continue
        result.properties["value"] = UNKNOWN_VALUE
        label_indices = outline.locate_labels([code.label for code in scope.walk_code()])
        if label_indices and not result.has_attribute(
            "POINTER", "ALLOCATABLE", "DIMENSION", "ENTRY-MASTER"
        ):
            first_index = min(label_indices.values())
            lines = (f"associate ({_PROBE} => {result.name})", "end associate")
            probes[first_index] = [
                Statement(line, outline.statements[first_index].loc) for line in lines
            ]
            results[get_unique_name(scope)] = result
    if not probes:
        return
    probed_statements = [
        output_statement
        for index, statement in enumerate(outline.statements)
        for output_statement in (*probes.get(index, ()), statement)
    ]
    for scope in parse_dump(dump_statements(probed_statements), is_complete=True):
        for symbol in list_symbols(scope):
            if symbol.name == _PROBE and (result := results.get(get_unique_name(scope))):
                result.properties["value"] = symbol.properties.get("value", "")
