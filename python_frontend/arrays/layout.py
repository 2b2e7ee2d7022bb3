"""The memory order of new arrays, which decides whether `ravel` and `reshape` return views.

An order lists the axes from the outermost in memory to the innermost.
"""

from collections.abc import Sequence
from math import inf

from sdfg.ir import build
from sdfg.ir.expressions import Var, variables
from sdfg.ir.types import Type
from sdfg.passes.symbolic.polynomial import simplify_index
from sdfg.python_frontend.arrays.values import Array


def _find_depths(array: Array) -> list[float]:
    """Return the position of each axis in the memory order of `array`, or infinity for a broadcast
    axis.
    """
    indices = tuple(Var(f"axis#{axis}", Type.I64) for axis in range(array.rank))
    subscripts = [
        variables(simplify_index(subscript)) for subscript in array.locate_element(indices)
    ]
    return [
        min(
            (depth for depth, used_vars in enumerate(subscripts) if index in used_vars), default=inf
        )
        for index in indices
    ]


def find_copy_order(array: Array) -> list[int]:
    """Return the memory order of `np.empty_like(array)`."""
    return sorted(range(array.rank), key=_find_depths(array).__getitem__)


def find_iteration_order(
    arrays: Sequence[Array], includes_broadcast_axes: bool = False
) -> list[int]:
    """Return the memory order of a ufunc's result for `arrays`, which have equal ranks.

    Where the arrays order two axes differently, C order applies. A broadcast axis is ignored or,
    with `includes_broadcast_axes` as for `concatenate`, is innermost.
    """
    depths = [
        {
            axis: depth
            for axis, depth in enumerate(_find_depths(array))
            if array.shape[axis] != build.ONE and (includes_broadcast_axes or depth < inf)
        }
        for array in arrays
    ]
    order: list[int] = []
    for axis in reversed(range(arrays[0].rank)):
        position = 0
        for index, other in enumerate(order):
            comparisons = [x[axis] > x[other] for x in depths if axis in x and other in x]
            if not all(comparisons):
                break
            position = index + 1 if comparisons else position
        order.insert(position, axis)
    return order


def create_lazy_copy(array: Array, order: Sequence[int] = ()) -> Array:
    """Return a lazy copy of `array` with the memory order `order`, by default C order."""
    locate = (lambda indices: tuple(indices[axis] for axis in order)) if order else tuple
    return Array(array.shape, array.type, array.get_element, None, array.cost, locate)
