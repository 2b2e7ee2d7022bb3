"""Symbol resolution, read from the symbol table of the system linker's output."""

from collections import defaultdict
from collections.abc import Sequence

from sdfg.ir.abi import get_marker_symbol
from sdfg.ir.nodes import SDFG, Linkage, Unit
from sdfg.linkstage.program.elf import Binary

Definition = tuple[Unit, SDFG]


class SymbolResolver:
    def __init__(self, binary: Binary, units: Sequence[Unit]) -> None:
        self._is_linked = binary.is_linked
        self._entries = binary.read_symbols()
        self._by_symbol: dict[str, list[Definition]] = defaultdict(list)
        self._by_address: dict[int, list[Definition]] = defaultdict(list)
        for unit in units:
            for sdfg in filter(lambda function: function.symbol, unit.functions):
                self._by_symbol[sdfg.symbol].append((unit, sdfg))
                for entry in self._entries.get(get_marker_symbol(unit.key, sdfg.symbol), ()):
                    self._by_address[entry.address].append((unit, sdfg))

    def is_wrapped(self, symbol: str) -> bool:
        """Return whether `--wrap` applies to `symbol`. Linkers differ in which calls they redirect,
        so no such call is followed.
        """
        return "__wrap_" + symbol in self._entries

    def is_replaced(self, symbol: str) -> bool:
        """Return whether the program defines or wraps the C library function `symbol`."""
        return self.is_wrapped(symbol) or symbol in self._by_symbol

    def has_data_symbol(self, symbol: str) -> bool:
        entries = self._entries.get(symbol, ())
        is_ordinary = bool(entries) and not any(entry.is_tls_or_ifunc for entry in entries)
        return not self._is_linked or (is_ordinary and not self.is_wrapped(symbol))

    def has_marker(self, unit: Unit, sdfg: SDFG) -> bool:
        return get_marker_symbol(unit.key, sdfg.symbol) in self._entries

    def resolve_symbol(self, symbol: str) -> Definition | str:
        """Return the definition that calls of `symbol` reach, or else a reason that completes "it
        calls the function, which".
        """
        candidates = self._by_symbol.get(symbol, [])
        if not self._is_linked:  # The report for an object predicts the link.
            strong_definitions = [
                definition for definition in candidates if definition[1].linkage is not Linkage.WEAK
            ]
            if len(strong_definitions) == 1:
                return strong_definitions[0]
            return "another definition may replace" if candidates else "is not defined in this file"
        if self.is_wrapped(symbol):
            return "the linker wraps"
        entries = self._entries.get(symbol, [])
        # The linker makes a hidden symbol local, like any static function of that name.
        global_entries = [entry for entry in entries if entry.is_global]
        for entry in global_entries or entries:
            definitions = [] if entry.is_tls_or_ifunc else self._by_address.get(entry.address, [])
            # Another symbol at that address is an alias, or results from identical code folding.
            exact_matches = [
                definition for definition in definitions if definition[1].symbol == symbol
            ]
            if exact_matches or (definitions and global_entries):
                return (exact_matches or definitions)[0]
        if any(entry.is_tls_or_ifunc for entry in global_entries):
            return "is an indirect function that is resolved at load time"
        if global_entries and not global_entries[0].is_defined:
            return "is not in this link, or is in a shared library"
        return "was not lifted where it is defined"
