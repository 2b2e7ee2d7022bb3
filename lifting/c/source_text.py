"""Queries on the preprocessed text for information that the syntax tree lacks."""

import re

from sdfg.lifting.c.libclang import AstNode

_GAP = rb"(?:\s+|(?<=\n)#[^\n]*)*+"  # Whitespace, line markers and pragmas.
_SEMICOLON = re.compile(_GAP + rb";")
_DIRECTIVE = re.compile(rb"^[ \t]*#[ \t]*pragma[ \t]+(?:omp|acc)\b", re.MULTILINE)
_HEADER_TOKEN = re.compile(
    rb"""^#[^\n]*|\b\d[\w']*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[(){};]""", re.M
)


def find_start_with_pragmas(text: bytes, start: int) -> int:
    """Return the end offset of the last token before `start`, skipping directives, so that a hook
    does not separate a loop from its pragmas.
    """
    while True:
        while start and text[start - 1 : start].isspace():
            start -= 1
        line_start = _find_directive_start(text, start)
        if line_start is None:
            return start
        start = line_start


def _find_directive_start(text: bytes, end: int) -> int | None:
    line_start = text.rfind(b"\n", 0, end) + 1
    return (
        line_start
        if line_start < end and text[line_start : line_start + 80].lstrip().startswith(b"#")
        else None
    )


def find_end_with_semicolon(text: bytes, end: int) -> int:
    """Return the offset `end` advanced past the statement's semicolon, which clang's extent may
    omit.
    """
    match = None if text[end - 1 : end] == b";" else _SEMICOLON.match(text, end)
    return match.end() if match else end


def has_parallel_directive(text: bytes, start: int, end: int) -> bool:
    return _DIRECTIVE.search(text, start, end) is not None


def split_for_header(text: bytes, loop: AstNode) -> list[AstNode | None]:
    """Return the initializer, condition and increment of the `for` statement `loop`, with None for
    an absent clause. clang lists only the clauses that are present.
    """
    *clauses, body = loop.children
    if len(clauses) == 3:
        return list(clauses)
    depth, semicolons = 0, []
    for token in _HEADER_TOKEN.finditer(text, loop.start, body.start):
        depth += (token[0] in b"({") - (token[0] in b")}")
        if token[0] == b";" and depth == 1:
            semicolons.append(token.start())
    header: list[AstNode | None] = [None, None, None]
    for clause in clauses:
        header[sum(clause.start > offset for offset in semicolons)] = clause
    return header
