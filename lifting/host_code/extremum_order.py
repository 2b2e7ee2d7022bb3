"""Determines which source operand of a MAX or MIN the host's instruction returns if one is NaN.

x86 computes `first > second ? first : second`, and gcc's register allocator chooses the operand
order. gcc also reassociates chains of these operations. Machine operands are matched to source
operands by the features of their definitions.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations, product

from sdfg.ir.expressions import Expr, FloatConst, Op, variables
from sdfg.ir.operations import EXTREMA, MATH
from sdfg.lifting.host_code.assembly import Assembly, Definition, Instruction
from sdfg.lifting.host_code.source_lines import SourceLine

_INSTRUCTION = re.compile(r"v?(max|min)[sp][sd]")
_LIBRARY_CALL = re.compile(r"\*?(fmax|fmin)f?(@.*)?")
_KIND_BY_MNEMONIC = {
    "fabs": re.compile(r"v?(andp[sd]|pand[dq]?)"),
    "arithmetic": re.compile(r"v?(add|sub|mul|div|fn?m(add|sub)\d+)[sp][sd]"),
    "sqrt": re.compile(r"v?sqrt[sp][sd]"),
    "cast": re.compile(r"v?cvt\w+"),
    "call": re.compile("call"),
}
_CONSTANT, _ACCUMULATOR = "constant", "accumulator"
_ARITHMETIC = ("add", "sub", "mul", "div")
# A user's variable in a -fverbose-asm comment: `x`, `x_12(D)`, `x__lsm.7`, `__m_MOD_x`, etc.
_VARIABLE = re.compile(
    r"(?:(?<![\w.$])|_MOD_)(?:vectp_)?([a-z]\w*?)(?:_+lsm|_\d+|_I_lsm)*(?!\w|\()"
)
_DEFAULT_DEFINITION = "(D)"
_NAME_DEPTH = 4  # The depth of the search for variable names.
MAX_OPERANDS = 5  # All permutations of them are tried.

type _Tree[Leaf] = Leaf | tuple[_Tree[Leaf], _Tree[Leaf]]


def _get_extremum_name(instruction: Instruction) -> str:
    """Return the name of the IR operation that `instruction` computes, if it is an extremum."""
    if instruction.mnemonic == "call":
        match = _LIBRARY_CALL.fullmatch(instruction.operands[0])
    else:
        match = _INSTRUCTION.fullmatch(instruction.mnemonic)
    return match[1] if match else ""


@dataclass(frozen=True)
class OperandFeatures:
    """The kinds of operation that compute a source or machine operand, and the names of its input
    variables.
    """

    kinds: frozenset[str]
    names: frozenset[str]

    @property
    def is_accumulator(self) -> bool:
        return _ACCUMULATOR in self.kinds


def describe_operand(operand: Expr, accumulated_by: str = "") -> OperandFeatures:
    """Return the features of the source `operand`. `accumulated_by` names the extremum whose
    previous result `operand` is, if any.
    """
    names = frozenset(var.shown.lower() for var in variables(operand))
    match operand:
        case _ if accumulated_by:
            return OperandFeatures(frozenset({accumulated_by, _ACCUMULATOR}), names)
        case FloatConst():
            kind = _CONSTANT
        case Op(name=name) if name in _ARITHMETIC or name == "power":
            kind = "arithmetic"
        case Op(name=name) if name in _KIND_BY_MNEMONIC or name in EXTREMA:
            kind = name
        case Op(name=name) if name in MATH and MATH[name].is_costly:
            kind = "call"
        case _:
            return OperandFeatures(frozenset(), names)
    return OperandFeatures(frozenset({kind}), names)


@dataclass(frozen=True)
class Grouping:
    """The host compiler's association of source operands. Each of `operands` is an index or a
    nested grouping.

    If `is_ordered`, there are two operands, and the second is the result unless the first compares
    strictly greater (for MAX) or less (for MIN).
    """

    operands: tuple[Grouping | int, ...]
    is_ordered: bool


@dataclass(frozen=True)
class OperandOrder:
    """The groupings in a loop's main body and in its remainder."""

    main: Grouping | int
    remainder: Grouping | int
    vectorization_factor: int


def _list_leaves[Leaf](tree: _Tree[Leaf]) -> list[Leaf]:
    return (
        [leaf for subtree in tree for leaf in _list_leaves(subtree)]
        if isinstance(tree, tuple)
        else [tree]
    )


def _relabel_leaves[Leaf](tree: _Tree[Leaf], indices: Iterator[int]) -> _Tree[int]:
    if isinstance(tree, tuple):
        return _relabel_leaves(tree[0], indices), _relabel_leaves(tree[1], indices)
    return next(indices)


def _merge_trees(trees: Sequence[_Tree[int]], indices: Sequence[int]) -> Grouping | int:
    """Return the most specific grouping that is consistent with all `trees`, whose leaves are
    `indices`.
    """
    if len(indices) == 1:
        return indices[0]
    pairs = [tree for tree in trees if isinstance(tree, tuple)]
    splits = {tuple(tuple(sorted(_list_leaves(half))) for half in pair) for pair in pairs}
    if len(set(map(frozenset, splits))) != 1:
        return Grouping(tuple(indices), is_ordered=False)
    halves = (
        _merge_trees([x for pair in pairs for x in pair if part[0] in _list_leaves(x)], part)
        for part in min(splits)
    )
    return Grouping(tuple(halves), is_ordered=len(splits) == 1)


def count_lanes(instruction: Instruction) -> int:
    if instruction.mnemonic[-2] != "p":
        return 1
    register_bytes = {"y": 32, "z": 64}.get(instruction.operands[-1][1], 16)
    return register_bytes // (4 if instruction.mnemonic.endswith("s") else 8)


class ExtremumTable:
    """The max and min instructions of one assembly file, by source statement."""

    def __init__(self, assembly: Assembly) -> None:
        self._assembly = assembly
        self._indices: dict[tuple[SourceLine, str], list[int]] = defaultdict(list)
        for index, instruction in enumerate(assembly.instructions):
            if name := _get_extremum_name(instruction):
                self._indices[instruction.source_line, name].append(index)

    def has_instruction(self, line: SourceLine, name: str) -> bool:
        return (line, name) in self._indices

    def match_instructions(
        self, line: SourceLine, name: str, operands: Sequence[OperandFeatures]
    ) -> Iterator[tuple[Instruction, list[_Tree[int]]]]:
        """Yield each instruction that computes the extremum `name` of `operands` at `line`, with
        the trees of operand indices that match it best. An instruction that all trees match equally
        is omitted.
        """
        for index in self._indices.get((line, name), ()) if len(operands) <= MAX_OPERANDS else ():
            if self._is_horizontal_reduction(index):
                continue
            scores: dict[_Tree[int], tuple[int, int]] = {}
            for tree in self._expand_instruction(index, len(operands)):
                leaves = _list_leaves(tree)
                for order in permutations(range(len(operands))):
                    pairs = list(zip((operands[x] for x in order), leaves, strict=True))
                    scores[_relabel_leaves(tree, iter(order))] = (
                        sum(len(source.kinds & machine.kinds) for source, machine in pairs),
                        sum(len(source.names & machine.names) for source, machine in pairs),
                    )
            if len(set(scores.values())) > 1:
                best_score = max(scores.values())
                yield (
                    self._assembly.instructions[index],
                    [x for x in scores if scores[x] == best_score],
                )

    def find_order(
        self, line: SourceLine, name: str, operands: Sequence[OperandFeatures]
    ) -> OperandOrder:
        matches = list(self.match_instructions(line, name, operands))
        lane_count = max((count_lanes(instruction) for instruction, _ in matches), default=1)
        widest_matches = [match for match in matches if count_lanes(match[0]) == lane_count]
        narrower_matches = [match for match in matches if count_lanes(match[0]) < lane_count]
        copies_per_block = Counter(instruction.block for instruction, _ in widest_matches).values()
        main, remainder = (
            _merge_trees([tree for _, trees in group for tree in trees], range(len(operands)))
            for group in (widest_matches, narrower_matches or widest_matches)
        )
        return OperandOrder(
            main, remainder, lane_count * max(copies_per_block) if lane_count > 1 else 1
        )

    def _is_horizontal_reduction(self, index: int) -> bool:
        """Return whether instruction `index` takes both operands from one vector."""
        second, first = self._assembly.instructions[index].sources[:2]
        find_definitions = self._assembly.find_definitions
        return find_definitions(index, first) == find_definitions(index, second)

    def _expand_instruction(self, index: int, leaf_count: int) -> Iterator[_Tree[OperandFeatures]]:
        """Yield the trees with `leaf_count` leaves whose root is instruction `index`."""
        second, first = self._assembly.instructions[index].sources[:2]
        for first_count in range(1, leaf_count):
            yield from product(
                self._expand_operand(index, first, first_count),
                self._expand_operand(index, second, leaf_count - first_count),
            )

    def _expand_operand(
        self, index: int, operand: str, leaf_count: int
    ) -> list[_Tree[OperandFeatures]]:
        if leaf_count == 1:
            return [self._describe_machine_operand(index, operand)]
        name = _get_extremum_name(self._assembly.instructions[index])
        match list(self._assembly.find_definitions(index, operand)):
            case [definition] if self._classify_definition(definition) == name:
                return list(self._expand_instruction(definition.index, leaf_count))
        return []

    def _describe_machine_operand(self, index: int, operand: str) -> OperandFeatures:
        definitions = self._assembly.find_definitions(index, operand)
        kinds = set(map(self._classify_definition, definitions))
        # An accumulator is also defined by its initial value, which does not identify it.
        name = _get_extremum_name(self._assembly.instructions[index])
        if len(definitions) > 1 and name in kinds:
            kinds = {name, _ACCUMULATOR}
        elif kinds != {_CONSTANT}:
            kinds -= {_CONSTANT, ""}
        return OperandFeatures(
            frozenset(kinds), frozenset(self._collect_names(definitions, _NAME_DEPTH))
        )

    def _classify_definition(self, definition: Definition) -> str:
        instruction = self._assembly.instructions[definition.index]
        if definition.memory:
            return _CONSTANT if definition.memory.startswith((".LC", "$")) else ""
        if "xor" in instruction.mnemonic and len(set(instruction.sources)) == 1:
            return _CONSTANT
        if name := _get_extremum_name(instruction):
            return name
        patterns = _KIND_BY_MNEMONIC.items()
        return next(
            (kind for kind, pattern in patterns if pattern.fullmatch(instruction.mnemonic)), ""
        )

    def _collect_names(self, definitions: set[Definition], depth: int) -> Iterator[str]:
        for definition in definitions:
            instruction = self._assembly.instructions[definition.index]
            if definition.memory:
                text = f"{instruction.comments[0]} {definition.memory}"
                yield from _VARIABLE.findall(text.replace(_DEFAULT_DEFINITION, ""))
            elif depth and len(definitions) == 1 and instruction.mnemonic != "call":
                for source in instruction.sources:
                    source_definitions = self._assembly.find_definitions(definition.index, source)
                    yield from self._collect_names(source_definitions, depth - 1)
