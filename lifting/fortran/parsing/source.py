"""Splits fixed-form and free-form source into statements, and writes statements back in the same
form.
"""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from sdfg.ir.nodes import Location

MAX_INCLUDE_DEPTH = 50
_FREE_LINE_LENGTH = 132  # The smallest default limit of any gfortran version.
_ENCODING = "latin-1"  # Round-trips arbitrary bytes.
_LINE_MARKER = re.compile(r'#\s*(?:line\s+)?(\d+)\s+"((?:\\.|[^"\\])*)"')
_INCLUDE = re.compile(r"""\s*include\s*(['"])(.*?)\1\s*(!.*)?""", re.I)
_TAB_FORMAT = re.compile(r"([^\t]{0,5})\t([1-9]?)")
_STRING = re.compile(r"""'[^']*'|"[^"]*\"""")
# Tokens that change the scanner's state. A count before an H begins a Hollerith constant.
_DELIMITER = re.compile(r"""['"!;]|(?:[(,/=]|\d\*) *(\d+)[hH]""")
# In a FORMAT, a Hollerith constant needs no preceding comma.
_FORMAT = re.compile(r"\s*\d+\s*format\s*\(", re.I)
_DELIMITER_IN_FORMAT = re.compile(r"""['"!;]|(\d+)[hH]""")


@dataclass(frozen=True)
class SourceForm:
    """The source form and the lexical options that the user's flags select for a file."""

    is_fixed: bool
    line_length: int  # 0 if there is no limit.
    pads_lines: bool = True
    compiles_debug_lines: bool = False
    has_openmp: bool = False
    include_path: tuple[str, ...] = ()


@dataclass(frozen=True)
class Statement:
    text: str  # Without its label, comments and continuation marks.
    loc: Location
    label: int = 0
    directives: tuple[str, ...] = ()  # The directive lines that precede it.

    @cached_property
    def normalized_text(self) -> str:
        """The text in lower case, without whitespace, and with empty string literals."""
        return "".join(_STRING.sub("''", self.text).lower().split())


def read_statements(data: bytes, name: str, form: SourceForm) -> list[Statement]:
    assembler = _StatementAssembler(form)
    for loc, line in _read_lines(data, name, form, 0):
        assembler.add_line(loc, line)
    assembler.finish_statement()
    return assembler.statements


def _read_lines(
    data: bytes, name: str, form: SourceForm, depth: int
) -> Iterator[tuple[Location, str]]:
    text = data.removeprefix(b"\xef\xbb\xbf").decode(_ENCODING).replace("\r", "")
    line_number = 0
    for line in text.split("\n"):
        line_number += 1
        if marker := _LINE_MARKER.match(line):
            line_number = int(marker[1]) - 1
            name = os.fsdecode(re.sub(r"\\(.)", r"\1", marker[2]).encode(_ENCODING))
        elif depth < MAX_INCLUDE_DEPTH and (include_file := _find_include_file(line, form)):
            yield from _read_lines(
                include_file.read_bytes(), os.path.normpath(include_file), form, depth + 1
            )
        elif not line.startswith("#"):
            yield Location(name, line_number, 1), line


def _find_include_file(line: str, form: SourceForm) -> Path | None:
    """Return the file that the INCLUDE statement `line` names, or None if `line` is no INCLUDE or
    the file is not on the include path. A file that only the compiler can find, such as `mpif.h`,
    keeps its INCLUDE line.
    """
    match = _INCLUDE.fullmatch(line[: form.line_length or None])
    name = os.fsdecode(match[2].encode(_ENCODING)) if match else ""
    candidates = (Path(directory, name) for directory in form.include_path if name)
    return next(filter(Path.is_file, candidates), None)


@dataclass
class _StatementAssembler:
    form: SourceForm
    statements: list[Statement] = field(default_factory=list)
    _parts: list[str] = field(default_factory=list)
    _directives: list[str] = field(default_factory=list)
    _loc: Location | None = None
    _quote: str = ""  # The delimiter of a string that is still open.
    _hollerith_remaining: int = 0  # Unread characters of a Hollerith constant.
    _is_continued: bool = False

    def add_line(self, loc: Location, line: str) -> None:
        comment_prefix = "[!cC*]" if self.form.is_fixed else r"\s*!"
        sentinel = re.match(rf"{comment_prefix}(?i:(gcc\$|\$omp)|\$(?=[\s&\d]))", line)
        if sentinel and sentinel[1] and (self.form.has_openmp or sentinel[1][0] != "$"):
            self.finish_statement()
            self._directives.append(line)
            return
        if sentinel and not sentinel[1] and self.form.has_openmp:
            line = " " * sentinel.end() + line[sentinel.end() :]
        (self._add_fixed_form_line if self.form.is_fixed else self._add_free_form_line)(loc, line)

    def _add_fixed_form_line(self, loc: Location, line: str) -> None:
        form = self.form
        if line[:1] in ("d", "D") and form.compiles_debug_lines:
            line = " " + line[1:]
        if tab := _TAB_FORMAT.match(line):
            line = tab[1].ljust(5) + (tab[2] or " ") + line[tab.end() :]
        line = line[: form.line_length or None]
        is_comment = line.lstrip().startswith("!") and line.index("!") != 5
        if not line.strip() or line[0] in "cCdD*" or is_comment:
            return
        if line[5:6] in " 0":
            self.finish_statement()
            self._parts.append("".join(line[:5].split()) + " ")
        self._scan_line(loc, line.ljust(form.line_length if form.pads_lines else 0)[6:])
        if self._parts and not (self._quote or self._hollerith_remaining):
            self._parts[-1] = self._parts[-1].rstrip() + " "

    def _add_free_form_line(self, loc: Location, line: str) -> None:
        line = line[: self.form.line_length or None].strip()
        if not line or line.startswith("!"):
            return
        if self._is_continued:
            separator = "" if self._quote else " "
            line = line[1:] if line.startswith("&") else separator + line
        self._scan_line(loc, line)
        last_part = self._parts.pop().rstrip() if self._parts else ""
        self._is_continued = last_part.endswith("&")
        self._parts.append(last_part.removesuffix("&"))
        if not self._is_continued:
            self.finish_statement()

    def _scan_line(self, loc: Location, line: str) -> None:
        """Append `line` up to any comment, and end a statement at each semicolon."""
        start = index = 0
        is_format = _FORMAT.match("".join([*self._parts[:2], line]))
        delimiter = _DELIMITER_IN_FORMAT if is_format else _DELIMITER
        while index < len(line):
            if self._hollerith_remaining:
                index, self._hollerith_remaining = (
                    index + self._hollerith_remaining,
                    max(index + self._hollerith_remaining - len(line), 0),
                )
            elif self._quote:
                index = line.find(self._quote, index) + 1 or len(line) + 1
                self._quote = self._quote if index > len(line) else ""
            elif not (match := delimiter.search(line, index)):
                break
            elif match[0] == "!":
                line = line[: match.start()]
            elif match[0] == ";":
                self._append_text(loc, line[start : match.start()], start)
                self.finish_statement()
                start = index = match.end()
            else:
                index, self._hollerith_remaining = match.end(), int(match[1] or 0)
                self._quote = "" if match[1] else match[0]
        self._append_text(loc, line[start:], start)

    def _append_text(self, loc: Location, text: str, column: int) -> None:
        if self._loc is None and text.strip():
            self._loc = Location(loc.file, loc.line, column + 1)
        self._parts.append(text)

    def finish_statement(self) -> None:
        text = "".join(self._parts)
        label = re.match(r"\s*(\d*)\s*", text)
        assert label
        if self._loc:
            directives, self._directives = tuple(self._directives), []
            body = text[label.end() :]
            self.statements.append(Statement(body, self._loc, int(label[1] or 0), directives))
        self._parts, self._loc, self._quote, self._hollerith_remaining = [], None, "", 0


def write_statements(statements: Iterable[Statement], name: str, form: SourceForm) -> bytes:
    """Return the source of `statements` in `form`. Line markers preserve each statement's location
    for the debugger and for run-time error messages.
    """
    lines = [_format_line_marker(Location(name, 1, 1))]
    for statement in statements:
        lines += [*statement.directives, _format_line_marker(statement.loc)]
        text, label = statement.text, str(statement.label or "")
        if form.is_fixed:
            width, continuation_mark = form.line_length - 6 if form.line_length else len(text), ""
        else:
            width, continuation_mark = (form.line_length or _FREE_LINE_LENGTH) - 7, "&"
        first_chunk, *other_chunks = (
            text[offset : offset + width] for offset in range(0, len(text), width)
        )
        lines.append(f"{label:5} {first_chunk}")
        for chunk in other_chunks:
            lines[-1] += continuation_mark
            lines += [_format_line_marker(statement.loc), "     &" + chunk]
    return "\n".join([*lines, ""]).encode(_ENCODING)


def _format_line_marker(loc: Location) -> str:
    name = re.sub(r'(["\\])', r"\\\1", os.fsencode(loc.file).decode(_ENCODING))
    return '# {} "{}"'.format(loc.line, re.sub(r"[\r\n]", "?", name))
