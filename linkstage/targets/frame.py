"""The calling convention of a generated region, which all back ends share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sdfg.ir.expressions import Var


@dataclass(frozen=True)
class Frame:
    """The layout of a region's inputs and results, other than the addresses of symbols."""

    slots: Sequence[Var]
    statement_count: int
    # The accessor symbol and the index of each static variable that the region uses.
    statics: Mapping[Var, tuple[str, int]]
    has_aliases: bool = False  # Containers are then disjoint only within each threaded loop.
    returns_guard_number: bool = False  # If guard n fails, the function returns -n.
    writes_results: bool = True  # To the slots and the statics.
    is_python_kernel: bool = False  # It has no original code, and raises MemoryError instead.
