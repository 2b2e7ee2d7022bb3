"""The structure of a file as derived from its text: where its program units and constructs end.

gfortran's dump has no line numbers, but it shows labels. So gfortran reads a copy with a label on
every statement, and each label maps back to a source statement.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import count, takewhile

from sdfg.lifting.fortran.parsing.source import Statement

MAX_LABEL = 99999
_NAME = r"(?:[a-z][\w$]*:(?!:))?"
_DO = re.compile(_NAME + r"do(\d*),?(?:[a-z][\w$]*=[^,]+,.+|while\(\)|concurrent\(\).*)?")
_DO_LABEL = re.compile(r"((?:[\w$\s]+:)?\s*d\s*o)[\d\s]+,?", re.I)
_MASKED_CONSTRUCT = re.compile(_NAME + r"(where|forall)\(\)")
_CONSTRUCT_END = re.compile(r"end(do|where|forall)[\w$]*")
_BRANCH_END = re.compile(r"end(if|select|associate|block(?!data))[\w$]*")
_UNIT_END = re.compile(
    r"contains|end((subroutine|function|program|module|submodule|blockdata|procedure)[\w$]*)?"
)
_PRECEDES_DECLARATIONS = re.compile(r"(use|import|implicit|include)(=>|[^=])*")
_UNLABELLED_STATEMENT = re.compile(
    r"(end(?!file)|else|case|contains|typeis|classis|classdefault|rank|format)[\w$()]*"
    r"|include''"
)


def strip_parenthesized(statement: Statement) -> str:
    """Return the normalized text of `statement` with the contents of all parentheses and brackets
    removed.
    """
    depth, tokens = 0, []
    for token in re.split(r"([][()])", statement.normalized_text):
        depth -= token in (")", "]")
        tokens += [token] if depth == 0 else []
        depth += token in ("(", "[")
    return "".join(tokens)


def get_construct_name(statement: Statement) -> str:
    match = re.match(_NAME, statement.normalized_text)
    return match[0].removesuffix(":") if match else ""


def convert_to_block_form(statements: list[Statement]) -> list[Statement]:
    """Return `statements` with a separate END DO for each DO, so that code can be inserted after an
    inner loop that shared its terminal statement. The label of an END IF moves to a following
    CONTINUE, since gfortran cannot dump a labelled END IF.
    """
    result: list[Statement] = []
    open_loops: list[tuple[int, str]] = []
    for statement in statements:
        pattern, label = strip_parenthesized(statement), statement.label
        if (loop := _DO.fullmatch(pattern)) and loop[1]:
            open_loops.append((int(loop[1]), get_construct_name(statement)))
            statement = replace(statement, text=_DO_LABEL.sub(r"\1 ", statement.text, count=1))
        if label and _BRANCH_END.fullmatch(pattern):
            result.append(replace(statement, label=0))
            statement = Statement("continue", statement.loc, label)
        result.append(statement)
        is_closed = bool(_CONSTRUCT_END.fullmatch(pattern))
        while open_loops and open_loops[-1][0] == label:
            name = open_loops.pop()[1]
            result += [] if is_closed else [Statement(f"end do {name}", statement.loc)]
            is_closed = False
    return result


class Outline:
    """The statements of one file and their structure. A statement is identified by its index in
    `statements`.
    """

    def __init__(self, statements: list[Statement]) -> None:
        self.statements = statements
        self._patterns = [strip_parenthesized(statement) for statement in statements]
        self.user_labels = frozenset(statement.label for statement in statements)
        self._unused_labels = (label for label in count(1) if label not in self.user_labels)
        self._index_by_added_label: dict[int, int] = {}
        self.construct_ends = self._find_construct_ends()  # For DO, WHERE and FORALL.

    def _find_construct_ends(self) -> dict[int, int]:
        ends, open_constructs = {}, []
        for index, pattern in enumerate(self._patterns):
            if _DO.fullmatch(pattern) or _MASKED_CONSTRUCT.fullmatch(pattern):
                open_constructs.append(index)
            elif open_constructs and _CONSTRUCT_END.fullmatch(pattern):
                ends[open_constructs.pop()] = index
        return ends

    def add_labels(self) -> list[Statement]:
        """Return a copy of the statements with a label on each, for gfortran to dump. Once
        `MAX_LABEL` is reached, further statements get no label and cannot be located.
        """
        result = []
        for index, statement in enumerate(self.statements):
            needs_label = not (
                statement.label or _UNLABELLED_STATEMENT.fullmatch(self._patterns[index])
            )
            if needs_label and (label := next(self._unused_labels)) <= MAX_LABEL:
                self._index_by_added_label[label] = index
                statement = replace(statement, label=label)
            result.append(statement)
        return result

    def locate_labels(self, labels: list[int]) -> dict[int, int]:
        """Return the statement index of each of `labels`, which belong to one program unit. The
        user's labels are looked up only in that unit, since they may recur in others.
        """
        added_labels = {
            label: self._index_by_added_label[label]
            for label in labels
            if label in self._index_by_added_label
        }
        if not added_labels:
            return {}
        first_index = last_index = min(added_labels.values())
        while first_index > 0 and not _UNIT_END.fullmatch(self._patterns[first_index - 1]):
            first_index -= 1
        while last_index + 1 < len(self._patterns) and not _UNIT_END.fullmatch(
            self._patterns[last_index]
        ):
            last_index += 1
        user_labels = {
            self.statements[index].label: index for index in range(first_index, last_index + 1)
        }
        return {
            label: user_labels[label] for label in labels if label and label in user_labels
        } | added_labels

    def find_unit_start(self, statement_index: int) -> int:
        """Return the index of the first statement of the program unit that contains
        `statement_index`.
        """
        return next(
            (
                index + 1
                for index in self._iterate_backward(statement_index)
                if _UNIT_END.fullmatch(self._patterns[index])
            ),
            0,
        )

    def find_first_declaration(self, start: int, statement_index: int) -> int:
        """Return the first index from `start` that follows all USE and IMPLICIT statements of the
        program unit that contains `statement_index`.
        """
        unit_indices = takewhile(
            lambda index: index >= start, self._iterate_backward(statement_index)
        )
        preamble_indices = (
            index
            for index in unit_indices
            if _PRECEDES_DECLARATIONS.fullmatch(self._patterns[index])
        )
        return max(next(preamble_indices, -1) + 1, start)

    def list_declarations(self, first_executable: int) -> list[Statement]:
        """Return a unit's statements up to and including the one at `first_executable`."""
        start = self.find_unit_start(first_executable)
        earlier_indices = takewhile(
            lambda index: index >= start, self._iterate_backward(first_executable)
        )
        return [self.statements[index] for index in sorted((*earlier_indices, first_executable))]

    def _iterate_backward(self, statement_index: int) -> Iterator[int]:
        """Yield the indices before `statement_index` in descending order, skipping interface blocks
        and type definitions.
        """
        interface_depth, in_type = 0, False
        for index in range(statement_index - 1, -1, -1):
            pattern = self._patterns[index]
            interface_depth += bool(re.fullmatch(r"endinterface[\w$()]*", pattern))
            interface_depth -= bool(
                interface_depth and re.fullmatch(r"(abstract)?interface[\w$()]*", pattern)
            )
            if pattern.startswith(("type", "endtype")) and not pattern.startswith("type()"):
                in_type = pattern.startswith("endtype")
            if not (interface_depth or in_type):
                yield index

    def find_last_bound_type_end(self) -> int:
        """Return the index of the END TYPE of the last derived type with type-bound procedures, or
        0 if there is none.
        """
        ends, has_bindings = [0], False
        for index, pattern in enumerate(self._patterns):
            if has_bindings and pattern.startswith("endtype"):
                ends.append(index)
            has_bindings = pattern == "contains" or (has_bindings and not pattern.startswith("end"))
        return ends[-1]

    def has_blanket_save(self, statement_index: int) -> bool:
        """Return whether a SAVE without a list precedes `statement_index` in its program unit."""
        unit_indices = takewhile(
            lambda index: not _UNIT_END.fullmatch(self._patterns[index]),
            self._iterate_backward(statement_index),
        )
        return any(self._patterns[index] == "save" for index in unit_indices)

    def is_single_statement(self, index: int) -> bool:
        """Return whether the IF, WHERE or FORALL at `index` is a single statement, as opposed to a
        construct.
        """
        return index not in self.construct_ends and not self._patterns[index].endswith("()then")
