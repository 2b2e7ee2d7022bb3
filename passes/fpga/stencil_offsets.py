"""Alignment of a dataflow graph's nests to one grid, so that each access has a constant offset from
its point.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median_low

from sdfg.ir.expressions import Const, Expr, Memlet, Var, has_load, variables
from sdfg.ir.printer import format_expr
from sdfg.ir.walk import collect_assigned, find_stores, memlets
from sdfg.passes.analysis.accesses import get_subscripts
from sdfg.passes.analysis.cost_model import Stride, classify_stride
from sdfg.passes.core.region import Refusal
from sdfg.passes.core.source_names import format_access
from sdfg.passes.fpga.boxes import Box, Interval, Offset
from sdfg.passes.fpga.nests import MapNest
from sdfg.passes.symbolic.polynomial import Poly

RANK = 3
MAX_OFFSET = 8

# For each grid dimension, the position of the subscript that it indexes.
Axes = tuple[int | None, ...]


@dataclass(frozen=True)
class GridArray:
    """An array mapped to the grid. It may lack grid dimensions, and have further subscripts that
    are invariant.
    """

    container: str
    axes: Axes
    invariant_subscripts: tuple[tuple[int, Poly], ...]
    sample: Memlet = field(compare=False)


@dataclass(frozen=True)
class AlignedNest:
    """A nest with its iteration domain in the grid, and the stencil offset of each access."""

    nest: MapNest
    domain: Box
    # Per index: its dimension, and the coordinate minus the index.
    origins: Mapping[Var, tuple[int, Poly]]
    offsets: Mapping[Memlet, tuple[GridArray, Offset]]


class GridAlignment:
    """The alignment of `nests`. Each subscript is a grid coordinate plus the array's base plus the
    access's offset.
    """

    def __init__(self, nests: Sequence[MapNest]) -> None:
        self.rank = max((len(nest.loops) for nest in nests), default=0)
        if not 0 < self.rank <= RANK:
            raise Refusal(
                f"the deepest nest has {self.rank} loops, and a dataflow kernel has 1 to {RANK}",
                nests[0].loc,
            )
        self.bases: dict[tuple[GridArray, int], Poly] = {}
        self._written_containers = {
            store.container for nest in nests for store in find_stores(nest.body)
        }
        self._axes: dict[str, Axes] = {}
        full_rank_nests = [nest for nest in nests if len(nest.loops) == self.rank]
        for nest in full_rank_nests:
            indices = self._map_full_rank_indices(nest)
            for memlet, _ in memlets(nest.body):
                axes = _find_axes(memlet, indices)
                if axes.count(None) == RANK - self.rank:
                    self._axes.setdefault(memlet.container, axes)
        self._first_domain: Box | None = None
        aligned_nests = {id(nest): self._align_nest(nest) for nest in (*full_rank_nests, *nests)}
        self.nests = [aligned_nests[id(nest)] for nest in nests]
        self._check_arrays_disjoint()

    def _map_full_rank_indices(self, nest: MapNest) -> list[Var | None]:
        store = next(find_stores(nest.body), None)
        order = [
            loop.index
            for subscript in (get_subscripts(store) if store else ())
            for loop in nest.loops
            if loop.index in variables(subscript)
        ]
        if len(order) != self.rank or len(set(order)) != self.rank:
            raise Refusal(
                f"{nest.display_name} does not store to one distinct element per iteration",
                nest.loc,
            )
        return [*[None] * (RANK - self.rank), *order]

    def _map_indices(self, nest: MapNest) -> list[Var | None]:
        """Return the loop index of `nest` for each grid dimension, or None where a boundary nest
        has no loop.
        """
        if len(nest.loops) == self.rank:
            return self._map_full_rank_indices(nest)
        store = next(find_stores(nest.body), None)
        loop_indices = {loop.index for loop in nest.loops}
        if store is None or store.container not in self._axes:
            raise Refusal(
                f"{nest.display_name} stores to no array with the grid's {self.rank} dimensions",
                nest.loc,
            )
        indices = [
            None
            if axis is None
            else min(loop_indices & variables(get_subscripts(store)[axis]), key=str, default=None)
            for axis in self._axes[store.container]
        ]
        if len(loop_indices) != len(indices) - indices.count(None) or not loop_indices <= set(
            indices
        ):
            raise Refusal(
                f"{nest.display_name} does not store to one distinct element per iteration",
                nest.loc,
            )
        return indices

    def _create_grid_array(
        self, memlet: Memlet, nest: MapNest, indices: list[Var | None]
    ) -> GridArray:
        axes = _find_axes(memlet, indices)
        is_known = memlet.container in self._axes and len(nest.loops) < self.rank
        if memlet.container in self._written_containers or is_known:
            if memlet.container not in self._axes:
                raise Refusal(
                    f"{format_access(memlet)} does not have the grid's {self.rank} dimensions",
                    nest.loc,
                )
            axes = self._axes[memlet.container]
        values, column, last_stride = get_subscripts(memlet), axes[-1], memlet.indices[-1].stride
        probe = Memlet(
            memlet.base, (type(memlet.indices[-1])(_PROBE_INDEX, last_stride),), memlet.type
        )
        is_dense = column == len(values) - 1 and classify_stride(probe, _PROBE_INDEX) is Stride.UNIT
        if (
            memlet.offset
            or not (column is None or is_dense)
            or last_stride == Const(1) != Const(memlet.type.size)
        ):
            raise Refusal(
                f"{format_access(memlet)} is not unit-stride in the innermost grid dimension",
                nest.loc,
            )
        invariant_subscripts = tuple(
            (axis, Poly.from_value(subscript))
            for axis, subscript in enumerate(values)
            if axis not in axes
        )
        return GridArray(memlet.container, axes, invariant_subscripts, memlet)

    def _align_nest(self, nest: MapNest) -> AlignedNest:
        indices = self._map_indices(nest)
        accesses = [*find_stores(nest.body), *(memlet for memlet, _ in memlets(nest.body))]
        arrays = {memlet: self._create_grid_array(memlet, nest, indices) for memlet in accesses}
        loop_variant = collect_assigned(nest.body).union(loop.index for loop in nest.loops)

        def require_invariant(value: Poly, memlet: Memlet) -> Poly:
            if value.variables & loop_variant or has_load(value.to_expr()):
                raise Refusal(
                    f"{format_access(memlet)} is not at a constant offset from the loop indices",
                    nest.loc,
                )
            return value

        offsets = {memlet: [0] * RANK for memlet in arrays}
        intervals, origins = [], dict[Var, tuple[int, Poly]]()
        for dimension, index in enumerate(indices):
            remainders: dict[GridArray, dict[Memlet, Poly]] = defaultdict(dict)
            for memlet, array in arrays.items():
                if (axis := array.axes[dimension]) is not None:
                    remainders[array][memlet] = require_invariant(
                        Poly.from_value(get_subscripts(memlet)[axis]) - (index or 0), memlet
                    )
            loop = next((loop for loop in nest.loops if loop.index == index), None)
            start, stop = (
                (Poly.from_value(loop.start), Poly.from_value(loop.stop))
                if loop
                else (Poly(), Poly.from_value(1))
            )
            origin = self._compute_origin(dimension, remainders, start, stop, nest)
            for array, group in remainders.items():
                base = self.bases.setdefault((array, dimension), _compute_median(group) - origin)
                for memlet, remainder in group.items():
                    offset = (remainder - origin - base).value
                    if offset is None or abs(offset) > MAX_OFFSET:
                        offset_text = format_expr((remainder - origin - base).to_expr())
                        raise Refusal(
                            f"{format_access(memlet)} has the stencil offset {offset_text},"
                            f" which is not a constant from {-MAX_OFFSET} to {MAX_OFFSET}",
                            nest.loc,
                        )
                    offsets[memlet][dimension] = offset
            intervals.append(Interval((start + origin,), (stop + origin,)))
            origins |= {index: (dimension, origin)} if index else {}
        for memlet, array in arrays.items():
            for _, value in array.invariant_subscripts:
                require_invariant(value, memlet)
        domain = Box(tuple(intervals))
        self._first_domain = self._first_domain or domain
        return AlignedNest(
            nest,
            domain,
            origins,
            {access: (arrays[access], tuple(offsets[access])) for access in arrays},
        )

    def _compute_origin(
        self,
        dimension: int,
        remainders: Mapping[GridArray, Mapping[Memlet, Poly]],
        start: Poly,
        stop: Poly,
        nest: MapNest,
    ) -> Poly:
        """Return the origin of `nest` along `dimension`.

        It follows from an array that an earlier nest has aligned, or else from the bounds of the
        first nest.
        """
        for array, group in remainders.items():
            if (array, dimension) in self.bases:
                return _compute_median(group) - self.bases[array, dimension]
        if self._first_domain is None or not remainders:
            return next(map(_compute_median, remainders.values()), Poly())
        (low,), (high,) = (
            self._first_domain.intervals[dimension].lows,
            self._first_domain.intervals[dimension].highs,
        )
        excess = (high - low - (stop - start)).value
        if excess is None or abs(excess) > 2 * MAX_OFFSET:
            raise Refusal(
                f"the extent of {nest.display_name} is not provably within {2 * MAX_OFFSET} of the"
                " first nest's",
                nest.loc,
            )
        return low - start + excess // 2

    def _check_arrays_disjoint(self) -> None:
        """Raise a Refusal unless the grid arrays within each written container are provably
        disjoint.
        """
        by_container: dict[str, dict[GridArray, None]] = defaultdict(dict)
        types = defaultdict(set)
        for aligned_nest in self.nests:
            for memlet, (array, _) in aligned_nest.offsets.items():
                by_container[array.container][array] = None
                types[array.container].add(memlet.type)
        for container, group in by_container.items():
            symbolic_parts = {
                tuple(subscript - subscript.constant for _, subscript in array.invariant_subscripts)
                for array in group
            }
            if len(types[container]) > 1 or (
                container in self._written_containers and len(symbolic_parts) > 1
            ):
                name = format_access(next(iter(group)).sample)
                raise Refusal(
                    f"{name} may overlap another access to the same array", self.nests[0].nest.loc
                )


_PROBE_INDEX = Var("probe#alignment")


def _find_axes(memlet: Memlet, indices: Sequence[Var | None]) -> Axes:
    values: list[Expr] = get_subscripts(memlet)
    return tuple(
        next((axis for axis, value in enumerate(values) if index in variables(value)), None)
        for index in indices
    )


def _compute_median(group: Mapping[Memlet, Poly]) -> Poly:
    first = next(iter(group.values()))
    return first - first.constant + median_low({remainder.constant for remainder in group.values()})
