"""Finds the labels that structured control flow can express, and the statements inside OpenMP
constructs.
"""

import re
from collections import Counter
from collections.abc import Iterable

from sdfg.lifting.fortran.parsing.dump import Code, Scope

_IO_BRANCH_SPECIFIER = re.compile(r"\b(?:ERR|END|EOR)=([1-9]\d*)")
_JUMP = re.compile(rf"\b(?:GOTO|ARITHMETIC IF|RETURN|EXIT|CYCLE)\b|{_IO_BRANCH_SPECIFIER.pattern}")


def may_jump(text: str) -> bool:
    return bool(_JUMP.search(text))


def _count_jump_targets(codes: Iterable[Code]) -> Counter[int]:
    counts: Counter[int] = Counter()
    for code in (descendant for root in codes for descendant in root.walk()):
        if code.keyword == "GOTO" and code.text.isdigit():
            counts[int(code.text)] += 1
        elif code.keyword == "ARITHMETIC IF":
            counts.update(map(int, re.findall(r"\d+", code.text)[-3:]))
    return counts


class JumpAnalysis:
    def __init__(self, procedure: Scope) -> None:
        codes = list(procedure.walk_code())
        self._goto_counts = _count_jump_targets(procedure.code)
        self._irregular_labels = {
            int(label) for code in codes for label in _IO_BRANCH_SPECIFIER.findall(code.text)
        }
        for code in codes:
            if code.keyword == "LABEL":  # An ASSIGN, for a GOTO through a variable.
                self._irregular_labels.add(int(code.text.rpartition(" ")[2]))
        self._forward_labels: set[int] = set()
        regular_labels = self._goto_counts.keys() - self._irregular_labels
        for body in (procedure.code, *(code.body for code in codes)):
            if regular_labels.isdisjoint(code.label for code in body):
                continue
            earlier_goto_counts: Counter[int] = Counter()
            for code in body:
                if (
                    code.label in regular_labels
                    and earlier_goto_counts[code.label] == self._goto_counts[code.label]
                ):
                    self._forward_labels.add(code.label)
                earlier_goto_counts.update(_count_jump_targets([code]))

    def is_forward_label(self, label: int) -> bool:
        """Return whether `label` is reached only from earlier in its own block. A jump to such a
        label is an exit from the statements that precede it.
        """
        return label in self._forward_labels

    def is_jump_target(self, label: int) -> bool:
        return label in self._goto_counts or label in self._irregular_labels


def collect_directive_code(codes: list[Code]) -> set[Code]:
    """Return the directives among `codes`, and the statements to which they apply."""
    directive_tokens = {code: code.text.split()[1:3] for code in codes if code.keyword == "!$"}
    block_directives = {tokens[1] for tokens in directive_tokens.values() if tokens[0] == "END"}
    directive_code, depth, follows_atomic = set(), 0, False
    for code in codes:
        if depth or follows_atomic or code in directive_tokens:
            directive_code.add(code)
        directive_name = directive_tokens[code][0] if code in directive_tokens else None
        depth += (directive_name in block_directives) - (directive_name == "END")
        follows_atomic = directive_name == "ATOMIC"
    return directive_code
