"""Parses the scopes, symbols and statements that `gfortran -fdump-fortran-original` prints.

The parser accepts only the lines that it knows. An unknown line in a symbol's entry makes that
symbol unsupported. Any other unknown line makes the code of its whole scope unsupported, since it
might contain a jump or an alias. Expressions remain text until they are lifted, so a parse error in
one affects only its statement.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from sdfg.lifting.fortran.parsing import attributes

BLANK_COMMON = "__BLNK__"

_SYMTREE = re.compile(r"symtree: '(.*?)' *(?:Ambiguous)?\|\| symbol: '(.*?)' *(from namespace)?")
_BINDING_LABEL = re.compile(r"\|\| binding_label: '(.*?)'")
_PROPERTY_LINE = re.compile(
    r"(type spec|attributes|value|Array spec|Generic interfaces|result|components|hash"
    r"|Procedure bindings|Operator bindings|Formal arglist|variables) ?: ?(.*)"
)
_MEMBER_LINE = re.compile(r"\(|FINAL |PROCEDURE, |GENERIC, ")
_DEFINED_OPERATOR = re.compile(r"[a-z]+:( [\w$]+)*")
_STRING = re.compile(r"'(?:[^']|'')*'")
# These may appear on the same line as the preceding statement.
_CONSTRUCT_END = re.compile(r"(?<!OMP )(?<!ACC )(?=END (?:DO|WHERE|FORALL)|ELSE WHERE)")
_LINE = re.compile(r"(\d*)\s*(.*)")
_KEYWORD = re.compile(
    r"DO CONCURRENT|DO WHILE|SELECT (?:CASE|TYPE|RANK)|ELSE IF|ELSE WHERE|END [A-Z]+|!\$|\w*"
)
_ARITHMETIC_IF = re.compile(r"(.*) (\d+), (\d+), (\d+)")
# gfortran 14 and later print the association around a SELECT TYPE under that statement's name.
_SELECTOR_OPENING = re.compile(r"^([\d\s]*)SELECT (?:TYPE|RANK)(?:  [\w$]* = | *$)")
_SELECTOR_CLOSING = re.compile(r"^(\s*)END SELECT (?:TYPE|RANK)")
# For each construct, the keywords that begin another arm, and the one that ends it.
_CONSTRUCTS: dict[str, tuple[tuple[str, ...], str]] = {
    **dict.fromkeys(("DO", "DO WHILE", "DO CONCURRENT"), ((), "END DO")),
    **dict.fromkeys(("SELECT CASE", "SELECT TYPE", "SELECT RANK"), (("CASE",), "END SELECT")),
    **dict.fromkeys(("READ", "WRITE", "IOLENGTH"), ((), "DT_END")),
    **{name: ((), "END " + name) for name in ("FORALL", "BLOCK", "ASSOCIATE")},
    "IF": (("ELSE", "ELSE IF"), "ENDIF"),
    "WHERE": (("ELSE WHERE",), "END WHERE"),
}
_ARM_AND_END_KEYWORDS = {keyword for arms, end in _CONSTRUCTS.values() for keyword in (*arms, end)}
_SIMPLE_STATEMENTS = frozenset(
    """NOP CONTINUE ENTRY ASSIGN LABEL POINTER GOTO CALL RETURN PAUSE STOP ERROR CYCLE EXIT ALLOCATE
    DEALLOCATE OPEN CLOSE BACKSPACE ENDFILE REWIND FLUSH INQUIRE WAIT TRANSFER SYNC LOCK UNLOCK
    EVENT !$""".split()  # noqa: SIM905
)


class DumpError(Exception):
    """The dump is truncated, has an unknown line, or has improperly nested statements."""


class TruncatedDumpError(DumpError):
    """The dump ends within the statements of a scope."""

    def __init__(self) -> None:
        super().__init__("gfortran's dump of its procedure is truncated")


@dataclass(eq=False)
class Symbol:
    name: str
    scope: Scope = field(repr=False)
    local_name: str  # As renamed by USE. A name with @ is not writable in source.
    properties: dict[str, str]  # Keyed by gfortran's headings, such as "type spec".
    member_lines: list[str]  # The lines without a heading: components and bindings.
    # The first attribute or line in its entry that the parser does not know.
    unknown_property: str = ""

    def __post_init__(self) -> None:
        tokens = self.properties.get("attributes", "").strip().removeprefix("(")[:-1].split()
        names = [token.partition("(")[0] for token in tokens]
        self.attributes = frozenset((*tokens, *names))
        self.module = next((token[10:-1] for token in tokens if token.startswith("USE-ASSOC(")), "")
        self.unknown_property = self.unknown_property or next(
            (name for name in names if name not in attributes.KNOWN_ATTRIBUTES), ""
        )

    def has_attribute(self, *attributes: str) -> bool:
        """Return whether the symbol has any of `attributes`."""
        return not self.attributes.isdisjoint(attributes)

    @property
    def is_entity(self) -> bool:
        is_generic = (
            "Generic interfaces" in self.properties and "Formal arglist" not in self.properties
        )
        return not (is_generic or self.has_attribute("DERIVED", "MODULE"))

    @property
    def is_polymorphic(self) -> bool:
        return self.properties["type spec"].startswith("(CLASS ")

    @property
    def has_derived_type(self) -> bool:
        """Whether the symbol is declared with TYPE, as opposed to CLASS."""
        return self.properties["type spec"].startswith("(DERIVED ")

    @property
    def refusal(self) -> str:
        """The reason why no use of the symbol can be lifted, or "" if its entry is supported."""
        if self.unknown_property:
            return (
                f"{self.name} has the unknown property {self.unknown_property} in gfortran's dump"
            )
        unsupported_attributes = self.attributes.intersection(attributes.UNSUPPORTED_ATTRIBUTES)
        return (
            f"{self.name} {attributes.UNSUPPORTED_ATTRIBUTES[min(unsupported_attributes)]}"
            if unsupported_attributes
            else ""
        )


@dataclass(eq=False)
class Code:
    keyword: str
    text: str
    label: int
    arms: list[Code] = field(default_factory=list)  # Subsequent arms, such as ELSE.
    body: list[Code] = field(default_factory=list)
    scope: Scope | None = None  # Set for a BLOCK or an ASSOCIATE.
    omitted_variables: str = ""  # Source variables that gfortran may omit from `text`.
    # The ASSOCIATE names whose selectors are in parentheses; None if the source cannot be parsed.
    parenthesized_names: frozenset[str] | None = None

    def walk(self) -> Iterator[Code]:
        stack = [self]
        while stack:
            yield (code := stack.pop())
            stack += reversed(code.body + code.arms)


@dataclass(eq=False)
class Scope:
    name: str
    parent: Scope | None = field(repr=False)
    symbols: list[Symbol] = field(default_factory=list)
    commons: dict[str, list[str]] = field(default_factory=dict)
    equivalence_text: str = ""
    code: list[Code] = field(default_factory=list)
    contained: list[Scope] = field(default_factory=list)
    parse_error: str = ""  # Why its code could not be parsed.
    is_truncated: bool = False  # Whether `parse_error` is a truncation.
    has_unknown_declaration: bool = False  # If so, contained scopes inherit `parse_error`.

    def get_symbols(self, name: str) -> list[Symbol]:
        """Return the symbols with the original `name`, which USE may import more than once."""
        return self._symbols_by_name.get(name, [])

    def get_entities(self, name: str) -> list[Symbol]:
        """Return the symbols with the original `name` that an expression or a call can refer to,
        which excludes derived types, modules and generic interfaces."""
        return [symbol for symbol in self.get_symbols(name) if symbol.is_entity]

    @cached_property
    def _symbols_by_name(self) -> dict[str, list[Symbol]]:
        index: dict[str, list[Symbol]] = {}
        for symbol in self.symbols:
            index.setdefault(symbol.name, []).append(symbol)
        return index

    def walk_code(self) -> Iterator[Code]:
        return (descendant for code in self.code for descendant in code.walk())

    def walk_enclosing_scopes(self) -> Iterator[Scope]:
        """Yield this scope and then each enclosing scope, innermost first."""
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent


def _abbreviate_string(string: re.Match[str]) -> str:
    """Return the literal `string` reduced to the code of its first character: 'N' becomes `'78'`,
    and 'No transpose' becomes `'78+'`. Other strings are emptied, since they could be mistaken for
    code.
    """
    text = string[0][1:-1]
    return (
        f"'{ord(text[0])}{'+' if len(text) > 1 else ''}'"
        if text[:1].isalnum() and text.isascii()
        else "''"
    )


def _count_indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def parse_dump(text: str, is_complete: bool) -> list[Scope]:
    """Return every program unit and procedure in the dump `text`, each host before its contained
    procedures. `is_complete` is false if the dump may be truncated.
    """
    lines = [line for line in text.split("\n") if line.strip()]
    scopes: list[Scope] = []
    hosts: list[tuple[int, Scope]] = []
    index = 0
    while index < len(lines):
        line, index = lines[index], index + 1
        if not line.lstrip().startswith("Namespace:"):
            continue
        hosts = [(indent, host) for indent, host in hosts if indent < _count_indent(line)]
        scope = Scope("", hosts[-1][1] if hosts else None)
        index = _parse_declarations(lines, index, scope)
        start = index
        while index < len(lines) and not lines[index].startswith(
            ("CONTAINS", "-----", "Namespace:")
        ):
            index += 1
        try:
            if invalid_scope := next(
                (
                    outer_scope
                    for outer_scope in scope.walk_enclosing_scopes()
                    if outer_scope.has_unknown_declaration
                ),
                None,
            ):
                raise DumpError(invalid_scope.parse_error)
            scope.code = _CodeParser(lines[start:index], scope).parse_code(
                is_complete or index < len(lines)
            )
        except DumpError as error:
            scope.parse_error = str(error)
            scope.is_truncated = isinstance(error, TruncatedDumpError)
        for _, host in hosts[-1:]:
            host.contained.append(scope)
        hosts.append((_count_indent(line), scope))
        scopes.append(scope)
    return scopes


def _describe_unknown_line(line: str) -> str:
    return f"gfortran's dump of its procedure has the unknown line {line[:40]!r}"


def _is_defined_operator(line: str) -> bool:
    return line != "code:" and bool(_DEFINED_OPERATOR.fullmatch(line))


def _parse_declarations(lines: list[str], index: int, scope: Scope) -> int:
    while index < len(lines) and lines[index].strip() != "code:":
        line = lines[index].strip()
        if _SYMTREE.match(line):
            index = _parse_symbol(lines, index, scope)
            continue
        if line.startswith("procedure name = "):
            scope.name = line.rpartition(" ")[2]
        elif common := re.match(r"common: /(.*?)/ (.*)", line):
            scope.commons[common[1]] = common[2].split(", ")
        elif line.startswith("Equivalence:"):
            scope.equivalence_text += line + " "
        elif line == "User operators:":
            while index + 1 < len(lines) and _is_defined_operator(lines[index + 1].strip()):
                index += 1
        elif not line.startswith("Operator interfaces for "):
            scope.parse_error, scope.has_unknown_declaration = _describe_unknown_line(line), True
        index += 1
    return index + 1


def _parse_symbol(lines: list[str], start: int, scope: Scope) -> int:
    header = _SYMTREE.match(lines[start].strip())
    assert header
    properties = {"binding label": "".join(_BINDING_LABEL.findall(lines[start]))}
    member_lines, unknown_property, is_nested = [], "", False
    index, indent = start + 1, _count_indent(lines[start])
    while index < len(lines) and _count_indent(lines[index]) > indent:
        line, index = lines[index].strip(), index + 1
        is_nested |= line == "Formal namespace"  # The dummies of its interface end the entry.
        if is_nested:
            continue
        if match := _PROPERTY_LINE.match(line):
            properties[match[1]] = _STRING.sub(_abbreviate_string, match[2])
        elif _MEMBER_LINE.match(line):
            member_lines.append(line)
        else:
            unknown_property = unknown_property or repr(line[:40])
    if not header[3]:
        scope.symbols.append(
            Symbol(header[2], scope, header[1].lower(), properties, member_lines, unknown_property)
        )
    return index


class _CodeParser:
    def __init__(self, lines: list[str], scope: Scope) -> None:
        self._lines: list[str] = []
        for line in lines:
            line = _SELECTOR_OPENING.sub(r"\1ASSOCIATE = ", line)
            line = _SELECTOR_CLOSING.sub(r"\1END ASSOCIATE", line)
            pieces = (
                [line]
                if "symtree:" in line
                else _CONSTRUCT_END.split(_STRING.sub(_abbreviate_string, line))
            )
            self._lines += filter(str.strip, pieces)
        self._line_index, self._scope = 0, scope

    def parse_code(self, is_complete: bool) -> list[Code]:
        body, unmatched_code = self._parse_sequence()
        if unmatched_code or not is_complete:
            raise TruncatedDumpError
        return body

    def _parse_statement(self) -> Code | None:
        label = 0
        while self._line_index < len(self._lines):
            match = _LINE.fullmatch(self._lines[self._line_index])
            assert match
            self._line_index += 1
            label = int(match[1] or label)
            if keyword := match[2] and _KEYWORD.match(match[2]):
                return Code(keyword[0], match[2][keyword.end() :].strip(), label)
        return None

    def _parse_sequence(self) -> tuple[list[Code], Code | None]:
        """Return the next statements, and the arm or end statement that terminates them, if any."""
        body: list[Code] = []
        while (code := self._parse_statement()) and code.keyword not in _ARM_AND_END_KEYWORDS:
            if code.keyword == "IF" and _ARITHMETIC_IF.fullmatch(code.text):
                code.keyword = "ARITHMETIC IF"
            elif code.keyword in _CONSTRUCTS:
                self._parse_construct(code)
            elif code.keyword not in _SIMPLE_STATEMENTS:
                raise DumpError(_describe_unknown_line(f"{code.keyword} {code.text}".strip()))
            body.append(code)
        return body, code

    def _parse_construct(self, code: Code) -> None:
        (arm_keywords, end_keyword), outer_scope = _CONSTRUCTS[code.keyword], self._scope
        if code.keyword in ("BLOCK", "ASSOCIATE"):
            self._scope = code.scope = self._parse_construct_scope()
        code.body, terminator = self._parse_sequence()
        while terminator and terminator.keyword in arm_keywords:
            code.arms.append(terminator)
            terminator.body, terminator = self._parse_sequence()
        if not terminator or terminator.keyword != end_keyword:
            raise TruncatedDumpError
        if end_keyword == "DT_END":
            code.body.append(terminator)
        self._scope = outer_scope

    def _parse_construct_scope(self) -> Scope:
        scope, lines = Scope("", self._scope), self._lines
        while self._line_index < len(lines) and _SYMTREE.match(lines[self._line_index].strip()):
            self._line_index = _parse_symbol(lines, self._line_index, scope)
        names = (symbol.name for symbol in scope.symbols if symbol.name.startswith("block@"))
        scope.name = next(names, "")
        return scope
