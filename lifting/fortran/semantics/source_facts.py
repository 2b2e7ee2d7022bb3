"""Recovers from the source the information that gfortran's dump omits.

| lost in the dump                                         | versions     |
|----------------------------------------------------------|--------------|
| lengths in type specifications, NEWUNIT= and the like    | all          |
| the members of blank COMMON                              | all          |
| the name of a named BLOCK or ASSOCIATE                   | all          |
| the parentheses around an ASSOCIATE selector             | 13 and later |
| that a procedure is a pointer, weak, or has variants     | up to 14     |

fparser reads the statements whose structure matters. Its import takes longer than lifting a typical
file, so it is imported only for files with such statements.
"""

import re
from collections.abc import Iterable
from functools import cache

lazy from fparser.two import Fortran2003
lazy from fparser.two.parser import ParserFactory
lazy from fparser.two.utils import FparserException, walk

from sdfg.lifting.fortran.parsing.dump import BLANK_COMMON, Code, Scope, Symbol
from sdfg.lifting.fortran.parsing.outline import Outline, get_construct_name, strip_parenthesized
from sdfg.lifting.fortran.parsing.source import Statement
from sdfg.lifting.fortran.parsing.syntax import VARIABLE_PATTERN
from sdfg.lifting.fortran.semantics.variables import find_procedure_symbol

# Neither a component nor an argument's keyword.
_NAME = re.compile(r"(?<![\w$%])[a-z][\w$]*+(?!=(?!=))")
_POINTER_DECLARATION = re.compile(r"pointer[^=]+|.*,pointer[,:].*")
_WEAK = re.compile(r"gcc\$\s*attributes.*\bweak\b.*::(.*)", re.I)
_VARIANT = re.compile(r"\$omp\s+declare\s*variant", re.I)


def add_source_facts(scopes: list[Scope], outline: Outline) -> None:
    """Complete `scopes` in place from the statements of `outline`."""
    pointer_names = {
        name
        for statement in outline.statements
        if _POINTER_DECLARATION.fullmatch(statement.normalized_text)
        for name in re.findall(r"[\w$]+", statement.normalized_text.removeprefix("pointer"))
    }
    directives = [line for statement in outline.statements for line in statement.directives]
    weak_lists = (match[1] for line in directives if (match := _WEAK.search(line)))
    weak_names = set(re.findall(r"[\w$]+", " ".join(weak_lists).lower()))
    for scope in scopes:
        label_indices = outline.locate_labels([code.label for code in scope.walk_code()])
        _complete_code(scope, outline, label_indices)
        if label_indices:
            _complete_declarations(scope, outline.list_declarations(min(label_indices.values())))
        for symbol in list_symbols(scope):
            if (
                symbol.has_attribute("EXTERNAL")
                and symbol.name in pointer_names
                and not symbol.module
            ):
                symbol.attributes |= {"PROC-POINTER"}
            if symbol.has_attribute("PROCEDURE") and symbol.name in weak_names:
                symbol.attributes |= {"ATTRIBUTE-WEAK"}


def mark_procedure_pointers(scopes: list[Scope], assembly: str) -> bool:
    """Mark the procedure pointers that `scopes` import from other files' modules, and return
    whether there are any.

    Neither the source nor the dump distinguishes them from external procedures. Only a pointer is a
    variable of its module, so only its symbol appears in the file's `assembly`.
    """
    symbols = (symbol for scope in scopes for symbol in list_symbols(scope))
    candidates = [
        symbol
        for symbol in symbols
        if symbol.module
        and symbol.has_attribute("EXTERNAL")
        and not symbol.has_attribute("PROC-POINTER")
    ]
    referenced_symbols = set(re.findall(r"__[\w.]+_MOD_\w+", assembly)) if candidates else set()
    pointers = [
        symbol
        for symbol in candidates
        if f"__{symbol.module}_MOD_{symbol.name}" in referenced_symbols
        and not symbol.has_attribute("MODULE-PROC", "MODULE-PROCEDURE")
    ]
    for symbol in pointers:
        symbol.attributes |= {"PROC-POINTER"}
    return bool(pointers)


def list_symbols(procedure: Scope) -> list[Symbol]:
    """Return the symbols of `procedure` and of the BLOCK and ASSOCIATE constructs in it."""
    blocks = (code.scope for code in procedure.walk_code() if code.scope)
    return [symbol for scope in (procedure, *blocks) for symbol in scope.symbols]


def _complete_code(procedure: Scope, outline: Outline, label_indices: dict[int, int]) -> None:
    # An ELSE IF or an ELSEWHERE shows no label, so it may be any of those in the procedure.
    unit_statements = outline.statements[
        min(label_indices.values(), default=0) : max(label_indices.values(), default=0)
    ]
    typed_arms = " ".join(
        statement_in_unit.normalized_text
        for statement_in_unit in unit_statements
        if re.match(r"else.*::", statement_in_unit.normalized_text)
    )
    pending: list[tuple[Code, Scope]] = [(code, procedure) for code in procedure.code]
    while pending:
        code, scope = pending.pop()
        if code.label in label_indices:
            statement = outline.statements[label_indices[code.label]]
            # The action of a one-line IF, and the items of a READ, have no labels of their own.
            parts = [code, *(child for child in code.body if not child.label)]
            omitted_variables = _find_omitted_variables(
                statement.normalized_text, [part.text for part in parts], scope
            )
            for part in parts:
                part.omitted_variables = omitted_variables
            if code.scope:
                code.scope.name = code.scope.name or get_construct_name(statement)
            if code.keyword == "ASSOCIATE":
                code.parenthesized_names = _find_parenthesized_names(statement)
        for arm in code.arms:
            arm.omitted_variables = _find_omitted_variables(typed_arms, [arm.text], scope)
        pending += ((child, code.scope or scope) for child in code.body + code.arms)


def _find_omitted_variables(source: str, dumped_texts: list[str], scope: Scope) -> str:
    """Return the variables in `source` that `dumped_texts` lack, in the dump's `scope:name`
    notation.
    """
    dumped_variables = {pair for text in dumped_texts for pair in VARIABLE_PATTERN.findall(text)}
    symbols = (_resolve_name(name, scope) for name in dict.fromkeys(_NAME.findall(source)))
    pairs = (
        (symbol.scope.name, symbol.name)
        for symbol in symbols
        if symbol and symbol.has_attribute("VARIABLE")
    )
    return " ".join(":".join(pair) for pair in pairs if pair not in dumped_variables)


def _resolve_name(name: str, scope: Scope) -> Symbol | None:
    return next(
        filter(
            None,
            (
                _index_local_names(outer_scope).get(name)
                for outer_scope in scope.walk_enclosing_scopes()
            ),
        ),
        None,
    )


@cache
def _index_local_names(scope: Scope) -> dict[str, Symbol]:
    return {
        symbol.local_name: symbol for symbol in scope.symbols if not symbol.has_attribute("DERIVED")
    }


@cache
def _load_grammar() -> None:
    ParserFactory().create(std="f2008")


def _find_parenthesized_names(statement: Statement) -> frozenset[str] | None:
    """Return the names in the ASSOCIATE `statement` whose selectors are in parentheses, or None if
    it cannot be parsed.
    """
    if "=>(" not in statement.normalized_text:
        return frozenset()
    _load_grammar()
    text = statement.normalized_text.removeprefix(get_construct_name(statement) + ":")
    try:
        associations = walk(Fortran2003.Associate_Stmt(text), Fortran2003.Association)
    except FparserException:
        return None
    pairs = ((association.children[0], association.children[2]) for association in associations)
    return frozenset(
        str(name) for name, selector in pairs if isinstance(selector, Fortran2003.Parenthesis)
    )


def _complete_declarations(procedure: Scope, declarations: list[Statement]) -> None:
    named_block_members = {name for block in procedure.commons.values() for name in block}
    blank_block_members = {
        member.name
        for member in procedure.symbols
        if member.has_attribute("IN-COMMON") and not member.module
    } - named_block_members
    if blank_block_members and sorted(members := _list_blank_common(declarations)) == sorted(
        blank_block_members
    ):
        procedure.commons[BLANK_COMMON] = members
    has_variant = any(
        _VARIANT.search(line) for declaration in declarations for line in declaration.directives
    )
    if has_variant and (symbol := find_procedure_symbol(procedure)):
        symbol.unknown_property = "DECLARE VARIANT"


def _list_blank_common(declarations: Iterable[Statement]) -> list[str]:
    """Return the members of blank COMMON in `declarations`, in order, or an empty list if a COMMON
    statement cannot be parsed.
    """
    _load_grammar()
    members: list[str] = []
    for statement in declarations:
        if re.fullmatch(r"common[^=]+", strip_parenthesized(statement)):
            try:
                parsed = Fortran2003.Common_Stmt(
                    "common " + statement.normalized_text[len("common") :]
                )
            except FparserException:
                return []
            for block, objects in parsed.children[0]:
                if block is None:
                    members += (
                        str(walk(member, Fortran2003.Name)[0]) for member in objects.children
                    )
    return members
