"""Gives the max and min instructions of the hooked build the operand order of the baseline build.

Hooks change register allocation, and with it which operand such an instruction returns if one is
NaN. The hooked code runs whenever a guard fails, so it must match the baseline build too.
"""

import re
from collections import defaultdict
from collections.abc import Iterable

from sdfg.lifting.host_code.assembly import Instruction
from sdfg.lifting.host_code.extrema import ExtremumSite
from sdfg.lifting.host_code.extremum_order import ExtremumTable, Grouping, count_lanes
from sdfg.lifting.host_code.source_lines import SourceLine

_SPILL_BYTES = 192  # The red zone, and one vector below it.
_DEBUG_SECTION = re.compile(r"\t\.section\s+\.debug_")
_OTHER_SECTION = re.compile(r"\t\.(section|text|data|bss|ident)\b")
_LINE_DIRECTIVE = re.compile(r"\t\.(loc|file)\s+\d")


def find_changed_reductions(
    baseline: ExtremumTable, hooked: ExtremumTable, sites: Iterable[ExtremumSite]
) -> set[SourceLine]:
    """Return the statements of the reductions among `sites` whose vector widths differ."""
    return {
        site[0]
        for site in sites
        if any(operand.is_accumulator for operand in site[2])
        and len({table.find_order(*site).vectorization_factor for table in (baseline, hooked)}) > 1
    }


def restore_operand_order(
    text: str, baseline: ExtremumTable, hooked: ExtremumTable, sites: Iterable[ExtremumSite]
) -> str:
    """Return the assembly `text`, from which `hooked` was parsed, with the operands swapped in
    those instructions for `sites` whose order differs from `baseline`.
    """
    mismatches = defaultdict[Instruction, set[bool]](set)
    for site in sites:
        order = baseline.find_order(*site)
        for instruction, trees in hooked.match_instructions(*site):
            expected = order.main if count_lanes(instruction) > 1 else order.remainder
            if isinstance(expected, Grouping) and expected.is_ordered:
                mismatches[instruction].add(expected.operands not in trees)
    lines = text.split("\n")
    unused_registers = [f"%xmm{number}" for number in range(8, 16) if f"mm{number}" not in text]
    for instruction, mismatch_results in mismatches.items():
        if mismatch_results == {True} and "{" not in "".join(instruction.operands):
            replacement = _swap_operands(
                instruction, unused_registers[0] if unused_registers else None
            )
            lines[instruction.text_index] = "\n".join("\t" + line for line in replacement)
    return "\n".join(lines)


def _swap_operands(instruction: Instruction, unused_register: str | None) -> list[str]:
    """Return instructions that compute `instruction` with its sources swapped. They preserve the
    flags, and all registers except the destination and `unused_register`.
    """
    operation, (second, *_, result) = instruction.mnemonic, instruction.operands
    is_register = second.startswith(("%xmm", "%ymm", "%zmm"))
    is_packed = count_lanes(instruction) > 1
    load = "movups" if is_packed or is_register else "movs" + operation[-1]
    adjusted_operand = re.sub(
        r"^(.*)\(%rsp", lambda match: f"{_SPILL_BYTES}+{match[1] or 0}(%rsp", second
    )
    reserve_stack, release_stack = (f"leaq {sign}{_SPILL_BYTES}(%rsp), %rsp" for sign in ("-", ""))
    if operation.startswith("v"):
        first = instruction.operands[1]
        if is_register:
            return [f"{operation} {first}, {second}, {result}"]
        if first != result:
            return [f"v{load} {second}, {result}", f"{operation} {first}, {result}, {result}"]
        return [
            *(reserve_stack, f"vmovups {first}, (%rsp)", f"v{load} {adjusted_operand}, {result}"),
            *(f"{operation} (%rsp), {result}, {result}", release_stack),
        ]
    scratch = unused_register or min({"%xmm13", "%xmm14", "%xmm15"} - {second, result})
    computation = [f"{operation} {result}, {scratch}", f"movaps {scratch}, {result}"]
    if unused_register:
        return [f"{load} {second}, {scratch}", *computation]
    return [
        *(reserve_stack, f"movups {scratch}, (%rsp)", f"{load} {adjusted_operand}, {scratch}"),
        *(*computation, f"movups (%rsp), {scratch}", release_stack),
    ]


def strip_annotations(text: str, keeps_debug_info: bool) -> str:
    """Return the assembly `text` without the comment lines of -fverbose-asm, and without the debug
    information of -g1 unless `keeps_debug_info`.
    """
    output_lines, in_debug_section = [], False
    for line in text.split("\n"):
        if _OTHER_SECTION.match(line):
            in_debug_section = bool(_DEBUG_SECTION.match(line))
        is_debug_info = in_debug_section or _LINE_DIRECTIVE.match(line)
        if not line.startswith("#") and (keeps_debug_info or not is_debug_info):
            output_lines.append(line)
    return "\n".join(output_lines)
