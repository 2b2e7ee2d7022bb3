"""The syntax tree and parser for expressions as `gfortran -fdump-fortran-original` prints them.

In the dump, names are resolved, constants are folded, conversions are explicit and arguments are in
dummy order.
"""

import re
from dataclasses import dataclass

from sdfg.lifting.errors import UnsupportedConstruct, abbreviate_text

MAX_EXPRESSION_DEPTH = 400
VARIABLE_PATTERN = re.compile(r"([A-Za-z_][\w.@$]*):([A-Za-z_][\w$]*)")
_NUMBER = re.compile(r"(-?\d+(?:\.\d*e[-+]?\d+)?)(?:_(\d+))?")
_OPERATOR = re.compile(r"\((U[-+]|\*\*|[-+*]|[/=<>]=?|AND|OR|N?EQV|NOT|parens|complex) ")
_FUNCTION = re.compile(r"([\w$<>]+)(\[\[?)")
_STRUCTURE = re.compile(r"[a-z][\w$]*\((?!\))")
_KEYWORD = re.compile(r"[a-z][\w$]* = ")
_COMPONENT = re.compile(r" % ([\w$]+)| INQUIRY_(RE|IM) ")
_STRING = re.compile(r"'(\d+)(\+?)'")
_LOGICAL = re.compile(r"\.(true|false)\.")
_ABSENT = "(arg not-present)"


@dataclass(frozen=True)
class Number:
    """A numeric literal. A real zero is printed like an integer, so only its context determines its
    type.
    """

    digits: str
    kind: int  # 0 for the default kind.


@dataclass(frozen=True)
class Logical:
    value: bool


@dataclass(frozen=True)
class StringLiteral:
    """A string literal, reduced to the code of its first character."""

    code: int
    is_multi_character: bool


@dataclass(frozen=True)
class Range:
    start: AstNode | None
    stop: AstNode | None
    step: AstNode | None


@dataclass(frozen=True)
class PartRef:
    """A variable name, or a component of the preceding part. Empty `subscripts` denote a whole
    array.
    """

    name: str
    subscripts: tuple[AstNode | Range, ...] = ()


@dataclass(frozen=True)
class Designator:
    scope: str
    parts: tuple[PartRef, ...]


@dataclass(frozen=True)
class Operation:
    operator: str
    operands: tuple[AstNode, ...]


@dataclass(frozen=True)
class FunctionReference:
    """A reference to a function by its specific name."""

    name: str
    arguments: tuple[AstNode | None, ...]


@dataclass(frozen=True)
class ArrayConstructor:
    items: tuple[AstNode, ...]


@dataclass(frozen=True)
class ImpliedDo:
    """An implied DO loop in an array constructor."""

    values: ArrayConstructor
    index: Designator
    bounds: tuple[AstNode, ...]  # The start, the stop and the step.


@dataclass(frozen=True)
class StructureConstructor:
    """A derived-type value, given by its components. A default initializer may omit components."""

    items: tuple[AstNode | None, ...]

    @property
    def is_complete(self) -> bool:
        return all(map(_is_complete, self.items))


def _is_complete(item: AstNode | None) -> bool:
    if isinstance(item, StructureConstructor | ArrayConstructor):
        return all(map(_is_complete, item.items))
    return item is not None


AstNode = (
    Number
    | Logical
    | StringLiteral
    | Designator
    | Operation
    | FunctionReference
    | ArrayConstructor
    | ImpliedDo
    | StructureConstructor
)


class Parser:
    """A recursive-descent parser for one line of the dump. Unknown syntax raises
    `UnsupportedConstruct`.
    """

    def __init__(self, text: str) -> None:
        self._text, self._offset, self._depth = text.rstrip() + " ", 0, 0

    def _create_error(self) -> UnsupportedConstruct:
        if "'" in self._text:
            return UnsupportedConstruct("it uses a string")
        excerpt = abbreviate_text(self._text[self._offset :].strip() or self._text)
        return UnsupportedConstruct(f"gfortran's dump has unsupported syntax at {excerpt!r}")

    def _match_pattern(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self._text, self._offset):
            self._offset = match.end()
        return match

    def has_prefix(self, *texts: str) -> bool:
        return self._text.startswith(texts, self._offset)

    def accept_token(self, text: str) -> bool:
        is_present = self.has_prefix(text)
        self._offset += len(text) if is_present else 0
        return is_present

    def expect_token(self, text: str) -> None:
        if not self.accept_token(text):
            raise self._create_error()

    @property
    def is_at_end(self) -> bool:
        return not self._text[self._offset :].strip()

    def expect_end(self) -> None:
        if not self.is_at_end:
            raise self._create_error()

    def parse_optional_expression(self) -> AstNode | None:
        return None if self.accept_token("()") else self.parse_expression()

    def parse_expression(self) -> AstNode:
        self._depth += 1
        if self._depth > MAX_EXPRESSION_DEPTH:
            raise UnsupportedConstruct(
                f"an expression is nested more than {MAX_EXPRESSION_DEPTH} deep"
            )
        result = self._parse_primary()
        self._depth -= 1
        return result

    def _parse_primary(self) -> AstNode:
        if match := self._match_pattern(_NUMBER):
            return Number(match[1], int(match[2] or 0))
        if match := self._match_pattern(_LOGICAL):
            return Logical(match[1] == "true")
        if match := self._match_pattern(_STRING):
            return StringLiteral(int(match[1]), bool(match[2]))
        if match := self._match_pattern(_OPERATOR):
            return self._parse_operation(match[1])
        if match := self._match_pattern(_FUNCTION):
            arguments = self.parse_arguments()
            self.expect_token("]" * len(match[2]))
            return FunctionReference(match[1], arguments)
        if self._match_pattern(_STRUCTURE):
            return self._parse_structure()
        return self._parse_implied_do() if self.accept_token("((/ ") else self.parse_designator()

    def _parse_list(self, first_item: AstNode, terminator: str) -> tuple[AstNode, ...]:
        items = [first_item]
        while self.accept_token(" , "):
            items.append(self.parse_expression())
        self.expect_token(terminator)
        return tuple(items)

    def _parse_structure(self) -> StructureConstructor:
        items = [self.parse_optional_expression()]
        while self.accept_token(" , "):
            items.append(self.parse_optional_expression())
        self.expect_token(")")
        return StructureConstructor(tuple(items))

    def _parse_implied_do(self) -> ImpliedDo:
        values = ArrayConstructor(self._parse_list(self.parse_expression(), " /) "))
        index, bounds = self.parse_designator(), []
        for separator in "=,,":
            self.expect_token(separator)
            bounds.append(self.parse_expression())
        self.expect_token(")")
        return ImpliedDo(values, index, tuple(bounds))

    def _parse_operation(self, operator: str) -> AstNode:
        operands = [self.parse_expression()]
        if operator == "/" and self.has_prefix(" , ", " /)"):
            return ArrayConstructor(self._parse_list(operands[0], " /)"))
        if self.accept_token(" "):
            operands.append(self.parse_expression())
        self.expect_token(")")
        return Operation(operator, tuple(operands))

    def parse_arguments(self) -> tuple[AstNode | None, ...]:
        arguments: list[AstNode | None] = []
        self.expect_token("(")
        while not self.accept_token(")"):
            self.accept_token(" ")
            self.expect_token("(")
            self._match_pattern(_KEYWORD)
            arguments.append(None if self.accept_token(_ABSENT) else self.parse_expression())
            self.expect_token(")")
        return tuple(arguments)

    def parse_designator(self) -> Designator:
        if not (match := self._match_pattern(VARIABLE_PATTERN)):
            raise self._create_error()
        parts = [PartRef(match[2], self._parse_subscripts())]
        while component := self._match_pattern(_COMPONENT):
            parts.append(
                PartRef(component[1] or "%" + component[2].lower(), self._parse_subscripts())
            )
        return Designator(match[1], tuple(parts))

    def _parse_subscripts(self) -> tuple[AstNode | Range, ...]:
        # The mask of a DO CONCURRENT follows its last step without a space.
        is_mask = _OPERATOR.match(self._text, self._offset) or self.has_prefix("()")
        if is_mask or self.accept_token("(FULL)") or not self.accept_token("("):
            return ()
        subscripts = [self._parse_subscript()]
        while self.accept_token(" , "):
            subscripts.append(self._parse_subscript())
        self.expect_token(")")
        return tuple(subscripts)

    def _parse_subscript(self) -> AstNode | Range:
        start = None if self.has_prefix(":") else self.parse_expression()
        if not self.accept_token(":"):
            assert start
            return start
        stop = None if self.has_prefix(":", " , ", ")") else self.parse_expression()
        return Range(start, stop, self.parse_expression() if self.accept_token(":") else None)


def parse_expression(text: str) -> AstNode:
    parser = Parser(text)
    result = parser.parse_expression()
    parser.expect_end()
    return result


def format_expression(node: AstNode | Range | None) -> str:
    """Return an approximation of the source text of `node`, for the report."""
    match node:
        case Number():
            return node.digits
        case Range():
            return ":".join(
                map(format_expression, (node.start, node.stop, node.step))
            ).removesuffix(":")
        case Designator():
            parts = (
                part.name.lstrip("%") + f"({','.join(map(format_expression, part.subscripts))})"
                if part.subscripts
                else part.name.lstrip("%")
                for part in node.parts
            )
            return "%".join(parts)
        case Operation(operator="parens", operands=(operand,)):
            return f"({format_expression(operand)})"
        case Operation(operator=operator, operands=(operand,)):
            return operator.removeprefix("U") + format_expression(operand)
        case Operation():
            return node.operator.join(map(format_expression, node.operands))
        case FunctionReference(name=name, arguments=(operand,)) if name.startswith("__convert"):
            return format_expression(operand)
        case FunctionReference():
            name = re.sub(r"^_(_|gfortran_)|_[irc]?\d+$", "", node.name)
            return f"{name}({','.join(map(format_expression, filter(None, node.arguments)))})"
    return "" if node is None else "..."
