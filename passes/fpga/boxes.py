"""Boxes in a three-dimensional grid, with symbolic bounds."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce

from sdfg.ir import build
from sdfg.ir.expressions import Expr
from sdfg.passes.symbolic.polynomial import Poly

Offset = tuple[int, ...]  # In planes, rows and columns.
ZERO_OFFSET: Offset = (0, 0, 0)


def subtract_offsets(first: Offset, second: Offset) -> Offset:
    return tuple(a - b for a, b in zip(first, second, strict=True))


def _prune_bounds(bounds: Iterable[Poly], select: Callable[[int, int], int]) -> tuple[Poly, ...]:
    """Keep, of the `bounds` that differ only by a constant, the one that `select` chooses."""
    constants: dict[Poly, int] = {}
    for bound in bounds:
        symbolic_part = bound - bound.constant
        constants[symbolic_part] = select(
            constants.get(symbolic_part, bound.constant), bound.constant
        )
    return tuple(symbolic_part + constant for symbolic_part, constant in constants.items())


@dataclass(frozen=True)
class Interval:
    """The half-open interval from the minimum of `lows` to the maximum of `highs`."""

    lows: tuple[Poly, ...]
    highs: tuple[Poly, ...]

    @property
    def low(self) -> Expr:
        return reduce(build.minimum, (bound.to_expr() for bound in self.lows))

    @property
    def high(self) -> Expr:
        return reduce(build.maximum, (bound.to_expr() for bound in self.highs))

    @property
    def size(self) -> Expr:
        return (Poly.from_value(self.high) - self.low).to_expr()


@dataclass(frozen=True)
class Box:
    intervals: tuple[Interval, ...]

    def translate(self, offset: Offset) -> Box:
        return Box(
            tuple(
                Interval(
                    tuple(bound + distance for bound in interval.lows),
                    tuple(bound + distance for bound in interval.highs),
                )
                for interval, distance in zip(self.intervals, offset, strict=True)
            )
        )

    def __or__(self, other: Box) -> Box:
        """Return the bounding box of `self` and `other`."""
        return Box(
            tuple(
                Interval(_prune_bounds(a.lows + b.lows, min), _prune_bounds(a.highs + b.highs, max))
                for a, b in zip(self.intervals, other.intervals, strict=True)
            )
        )

    def contains_box(self, other: Box) -> bool:
        """Return whether `self` contains `other` for all values of the symbolic bounds."""
        return self | other == self
