"""Attribution of sampled call stacks to unoptimized loops."""

import os
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import batched, pairwise
from pathlib import Path

from elftools.elf.elffile import ELFFile

from sdfg.ir.nodes import While
from sdfg.ir.walk import find_nodes, walk
from sdfg.linkstage.program.elf import read_binary
from sdfg.linkstage.results.report import LoopReport
from sdfg.linkstage.support.options import UsageError
from sdfg.tools.replan import InspectedBinary


@dataclass(frozen=True)
class Hotspot:
    """One loop or, without line information, all loops of one function."""

    loops: tuple[LoopReport, ...]
    is_exact: bool


def count_hotspot_samples(directory: Path) -> tuple[Counter[Hotspot], int]:
    """Return the sample count of each hotspot, and the total, from the files in `directory`."""
    sample_counts, total_count = Counter[Hotspot](), 0
    for file in directory.glob("*.samples"):
        text, *paths = file.read_bytes().split(b"\0")
        for line, count in Counter(text.splitlines()).items():
            total_count += count
            for path_index, address in batched(map(int, line.split()), 2, strict=True):
                if (address_map := _load_address_map(os.fsdecode(paths[path_index]))) is None:
                    continue
                if address_map.is_generated(address):
                    break
                if hotspot := address_map.find_hotspot(address):
                    sample_counts[hotspot] += count
                    break
    return sample_counts, total_count


@cache
def _load_address_map(path: str) -> _AddressMap | None:
    try:
        binary = read_binary(Path(path))
    except UsageError:
        return None
    return (
        _AddressMap(InspectedBinary(Path(path), binary, lambda _: None)) if binary.section else None
    )


class _AddressMap:
    def __init__(self, file: InspectedBinary) -> None:
        symbols = file.binary.read_symbols().items()
        self._symbols = sorted(
            (x.address, name) for name, entries in symbols for x in entries if x.is_defined
        )
        self._names_by_address = defaultdict(set)
        for address, name in self._symbols:
            # As in `relax.constprop.0`.
            self._names_by_address[address].add(name.partition(".")[0])
        self._lines = sorted(_read_line_table(file.path)) if file.binary.has_line_table else []
        unoptimized_loops = {x.loop: x for x in file.get_loop_reports() if x.region is None}
        self._by_file: dict[str, list[tuple[int, int, LoopReport]]] = defaultdict(list)
        self._by_symbol: dict[str, dict[LoopReport, None]] = defaultdict(dict)
        for function in (x for unit, _ in file.read_units() for x in unit.functions):
            for loop in (x for x in find_nodes(function.body, While) if x.loc in unoptimized_loops):
                last_line = max(x.loc.line for x in walk((loop,)) if x.loc.file == loop.loc.file)
                self._by_file[os.path.basename(loop.loc.file)].append(
                    (loop.loc.line, last_line, unoptimized_loops[loop.loc])
                )
                self._by_symbol[function.symbol or function.shown][unoptimized_loops[loop.loc]] = (
                    None
                )

    def _find_symbol_names(self, address: int) -> set[str]:
        index = bisect_right(self._symbols, address, key=lambda symbol: symbol[0])
        return self._names_by_address[self._symbols[index - 1][0]] if index else set()

    def is_generated(self, address: int) -> bool:
        return any(name.startswith("sdfg_") for name in self._find_symbol_names(address))

    @cache  # noqa: B019
    def find_hotspot(self, address: int) -> Hotspot | None:
        index = bisect_right(self._lines, address, key=lambda row: row[0])
        if index and address < self._lines[index - 1][1]:
            *_, file, line = self._lines[index - 1]
            enclosing_loops = [span for span in self._by_file[file] if span[0] <= line <= span[1]]
            return Hotspot((enclosing_loops[-1][2],), True) if enclosing_loops else None
        loops = tuple(
            loop_report
            for name in sorted(self._find_symbol_names(address))
            for loop_report in self._by_symbol[name]
        )
        return Hotspot(loops, False) if loops else None


def _read_line_table(path: Path) -> Iterator[tuple[int, int, str, int]]:
    """Yield the start address, end address, file basename and line of each row in the DWARF line
    table of `path`.
    """
    with path.open("rb") as file:
        dwarf = ELFFile(file).get_dwarf_info()
        for program in filter(None, map(dwarf.line_program_for_CU, dwarf.iter_CUs())):
            names = [os.path.basename(os.fsdecode(entry.name)) for entry in program["file_entry"]]
            names = names if program["version"] >= 5 else ["", *names]
            for row, next_row in pairwise(
                entry.state for entry in program.get_entries() if entry.state
            ):
                if (
                    not row.end_sequence
                    and row.address < next_row.address
                    and row.file < len(names)
                ):
                    yield row.address, next_row.address, names[row.file], row.line
