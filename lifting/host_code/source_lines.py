"""Maps the line numbers in the host compiler's output to the statements that contain them."""

import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable

from sdfg.ir.nodes import Location

# A file's base name and the first line of a statement. Directories are omitted because the compiler
# may rewrite them, as under -fdebug-prefix-map.
SourceLine = tuple[str, int]


def get_source_line(location: Location) -> SourceLine:
    return os.path.basename(location.file), location.line


class LineIndex:
    def __init__(self, starts: Iterable[Location]) -> None:
        """Index `starts`, the first line of each statement or of each function."""
        self._starts: dict[str, list[int]] = defaultdict(list)
        for name, line in sorted(set(map(get_source_line, starts))):
            self._starts[name].append(line)

    def find_start(self, path: str, line: int) -> SourceLine:
        """Return the last start in `path` at or before `line`, or line 0 if there is none."""
        name = os.path.basename(path)
        index = bisect_right(self._starts[name], line)
        return name, self._starts[name][index - 1] if index else 0
