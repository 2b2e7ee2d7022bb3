"""Parses gcc's x86-64 assembly, and finds the instructions that define an operand."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from sdfg.lifting.host_code.source_lines import LineIndex, SourceLine

_FILE = re.compile(r'\t\.file\s+(\d+)\s+(?:".*"\s+)?"(.*)"')
_LOC = re.compile(r"\t\.loc\s+(\d+)\s+(\d+)")
_LABEL = re.compile(r"([\w.$]+):")
_JUMP_TARGET = re.compile(r"\.L\d+")
_INSTRUCTION = re.compile(r"\t([a-z]\w*)[ \t]*([^#]*?)\s*(?:#(.*))?")
_OPERAND = re.compile(r"(?:\([^)]*\)|[^,(])+")
_VECTOR_REGISTER = re.compile(r"%[xyz]mm(\d+).*")
_STACK_SLOT = re.compile(r"-?\d*\(%rsp\)|-\d+\(%rbp\)")
_WRITES_NO_OPERAND = re.compile(r"v?u?comis[sd]|v?p?test\w*|cmp[bwlq]?|j\w+|push\w*")
_COPIES = re.compile(r"v?(mov([au]p[sd]|s[sd]|[qdl]|dq[au]\d*|ddup|s[hl]dup)|p?broadcast\w+)")
_SHUFFLES = re.compile(
    r"v?(p?unpck\w+|p?shuf\w+|mov(h|l|hl|lh)p[sd]|perm\w+|extract\w+|insert\w+|psrldq|p?align\w+)"
)
_MAX_VISITS = 20_000  # Bounds the search for one operand's definitions.


@dataclass(frozen=True, eq=False)
class Instruction:
    mnemonic: str
    operands: tuple[str, ...]  # In AT&T order: the destination is last.
    comments: tuple[str, ...]  # The -fverbose-asm name of each operand.
    source_line: SourceLine
    text_index: int  # The index of its line in the assembly text.
    block: int  # The index of its basic block.
    function: int  # The index of its function.

    @property
    def sources(self) -> tuple[str, ...]:
        """The operands that the instruction reads. An SSE instruction also reads its destination,
        unless it is a copy. A call is assumed to have two floating-point arguments, listed in the
        same reversed order.
        """
        if self.mnemonic == "call":
            return "%xmm1", "%xmm0"
        overwrites_destination = self.mnemonic.startswith("v") or _COPIES.fullmatch(self.mnemonic)
        return self.operands[:-1] if overwrites_destination else self.operands


@dataclass(frozen=True)
class Definition:
    """The index of an instruction that computes a value, or that reads it from `memory`."""

    index: int
    memory: str = ""


def _normalize_register(operand: str) -> str:
    return _VECTOR_REGISTER.sub(r"%xmm\1", operand)


class Assembly:
    def __init__(self, text: str, lines: LineIndex) -> None:
        """Parse the assembly `text`, which must have line information. `lines` maps its lines to
        statements.
        """
        self.instructions: list[Instruction] = []
        self._entries: set[int] = set()
        files: dict[str, str] = {}
        labels: dict[str, int] = {}
        source_line, block = ("", 0), 0
        for text_index, line in enumerate(text.split("\n")):
            if match := _INSTRUCTION.fullmatch(line):
                operands = tuple(operand.strip() for operand in _OPERAND.findall(match[2]))
                comments = tuple((match[3] or "").split(", "))
                position = (source_line, text_index, block, len(self._entries))
                self.instructions.append(Instruction(match[1], operands, comments, *position))
                block += match[1].startswith("j")
            elif match := _LOC.match(line):
                source_line = lines.find_start(files.get(match[1], ""), int(match[2]))
            elif match := _FILE.match(line):
                files[match[1]] = match[2]
            elif match := _LABEL.match(line):
                if _JUMP_TARGET.fullmatch(match[1]):
                    labels[match[1]] = len(self.instructions)
                    block += 1
                elif not match[1].startswith(".L"):
                    self._entries.add(len(self.instructions))
        self._jumps_to: dict[int, list[int]] = defaultdict(list)
        for index, instruction in enumerate(self.instructions):
            if instruction.mnemonic.startswith("j") and instruction.operands[0] in labels:
                self._jumps_to[labels[instruction.operands[0]]].append(index)

    def _get_predecessors(self, index: int) -> Iterator[int]:
        yield from self._jumps_to.get(index, ())
        has_fallthrough = index and index not in self._entries
        if has_fallthrough and self.instructions[index - 1].mnemonic not in ("jmp", "ret", "ud2"):
            yield index - 1

    def find_definitions(self, index: int, operand: str) -> set[Definition]:
        """Return the reaching definitions of `operand` at instruction `index`, looking through
        copies, shuffles and spills. The set is empty if the search exceeds its budget."""
        definitions: set[Definition] = set()
        pending: list[tuple[int, str]] = []
        visited: set[tuple[int, str]] = set()

        def trace_operand(use_index: int, source: str) -> None:
            if source.startswith("%") or _STACK_SLOT.fullmatch(source):
                pending.extend(
                    (predecessor, _normalize_register(source))
                    for predecessor in self._get_predecessors(use_index)
                )
            elif not source.startswith("$") or _COPIES.fullmatch(
                self.instructions[use_index].mnemonic
            ):
                definitions.add(Definition(use_index, source))

        trace_operand(index, operand)
        while pending:
            if (state := pending.pop()) in visited:
                continue
            if len(visited) > _MAX_VISITS:
                return set()
            visited.add(state)
            current_index, location = state
            instruction = self.instructions[current_index]
            if not _writes_location(instruction, location):
                trace_operand(current_index, location)
            elif _COPIES.fullmatch(instruction.mnemonic):
                trace_operand(current_index, instruction.operands[0])
            elif _SHUFFLES.fullmatch(instruction.mnemonic):
                for source in instruction.sources:
                    trace_operand(current_index, source)
            else:
                definitions.add(Definition(current_index))
        return definitions


def _writes_location(instruction: Instruction, location: str) -> bool:
    if instruction.mnemonic == "call":
        return location == "%xmm0"
    return (
        bool(instruction.operands)
        and _normalize_register(instruction.operands[-1]) == location
        and not _WRITES_NO_OPERAND.fullmatch(instruction.mnemonic)
    )
