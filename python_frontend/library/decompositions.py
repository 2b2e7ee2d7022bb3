"""Decompositions: NumPy functions implemented as kernel source, and translated like user code."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from sdfg.python_frontend.errors import UnsupportedError, UnsupportedLinAlgError

FUNCTIONS: dict[Any, FunctionType] = {}
METHODS = ("trace", "searchsorted")
_CANCELLATION_LIMIT = 2.0**-50  # A pivot below this fraction of its terms is only rounding error.


def _register_decomposition[F: Callable[..., Any]](original: Any = None) -> Callable[[F], F]:
    def add_decomposition(function: F) -> F:
        assert isinstance(function, FunctionType)
        FUNCTIONS[original or function] = function
        return function

    return add_decomposition


@_register_decomposition(np.trace)
def trace(a: Any, offset: Any = 0) -> Any:
    return np.sum(np.diagonal(a, offset), -1)


@_register_decomposition(np.ptp)
def ptp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.subtract(np.max(a, axis, keepdims=keepdims), np.min(a, axis, keepdims=keepdims))


@_register_decomposition(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: Any = False) -> Any:
    if weights is None:
        return np.mean(a, axis, keepdims=keepdims)
    a, weights = np.asarray(a), np.asarray(weights)
    if weights.ndim == 1 and a.ndim > 1 and axis is not None and not isinstance(axis, tuple):
        if len(weights) != a.shape[axis]:
            raise ValueError("the length of the weights differs from that of the axis")
        weights = np.moveaxis(np.expand_dims(weights, _list_axes(a.ndim - 1)), -1, axis)
    elif weights.ndim != a.ndim:
        raise UnsupportedError("average needs weights with the array's rank, or for a single axis")
    elif weights.shape != a.shape:
        if isinstance(axis, tuple):
            raise UnsupportedError("average over several axes needs weights of the array's shape")
        if axis is None:
            raise TypeError("Axis must be specified when shapes of a and weights differ.")
        raise ValueError("the shape of the weights differs from that of the array")
    dtype = np.result_type(_convert_to_inexact(a), weights)
    total = np.sum(weights, axis, dtype, keepdims=keepdims)
    if np.any(total == 0):
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    return np.sum(np.multiply(a, weights, dtype=dtype), axis, keepdims=keepdims) / total


@_register_decomposition()
def _list_axes(count: Any) -> Any:
    return tuple([axis for axis in range(count)])  # noqa: C416


@_register_decomposition(np.angle)
def angle(z: Any, deg: Any = False) -> Any:
    z = np.asarray(z)
    radians = np.arctan2(z.imag if np.issubdtype(z.dtype, np.complexfloating) else 0, z.real)
    return radians * (180 / np.pi) if deg else radians


@_register_decomposition(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    a, b = _convert_to_operand(a), _convert_to_operand(b)
    b = (
        b * 1.0
        if isinstance(b, int)
        else b
        if isinstance(b, (float, complex))
        else _convert_to_inexact(b)
    )
    with np.errstate(invalid="ignore"):
        is_close = np.less_equal(abs(a - b), atol + rtol * abs(b)) & np.isfinite(b) | (a == b)
    return is_close | np.isnan(a) & np.isnan(b) if equal_nan else is_close


@_register_decomposition()
def _convert_to_operand(a: Any) -> Any:
    return a if isinstance(a, (int, float, complex)) else np.asarray(a)


@_register_decomposition(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    return bool(np.all(np.isclose(a, b, rtol, atol, equal_nan)))


@_register_decomposition(np.cross)
def cross(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim == 0 or b.ndim == 0 or a.shape[-1] != 3 or b.shape[-1] != 3:
        raise ValueError("both arrays must hold 3-dimensional vectors")
    parts = [a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return np.ascontiguousarray(np.stack(parts, -1))


@_register_decomposition()
def _convert_to_inexact(a: Any) -> Any:
    a = np.asarray(a)
    return a if np.issubdtype(a.dtype, np.inexact) else a.astype(np.float64)


@_register_decomposition(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    x = _convert_to_inexact(x)
    rank = x.ndim if axis is None else len(axis) if isinstance(axis, tuple) else 1
    if rank not in (1, 2) and not (ord is None and axis is None):
        raise ValueError("Improper number of dimensions to norm.")
    if ord is None or (rank == 2 and ord in ("fro", "f")) or (rank == 1 and ord == 2):
        return np.sqrt(np.sum((x.conj() * x).real, axis, keepdims=keepdims))
    if rank == 2:
        return _compute_matrix_norm(np.abs(x), ord, (0, 1) if axis is None else axis, keepdims)
    if isinstance(ord, str):
        raise ValueError(f"Invalid norm order '{ord}' for vectors")
    if ord == np.inf:
        return np.max(np.abs(x), axis, keepdims=keepdims, initial=0)
    if ord == -np.inf:
        return np.min(np.abs(x), axis, keepdims=keepdims)
    if ord == 0:
        return np.sum(x != 0, axis, x.real.dtype, keepdims=keepdims)
    if ord == 1:
        return np.sum(np.abs(x), axis, keepdims=keepdims)
    with np.errstate(divide="ignore"):
        total = np.sum(np.abs(x) ** float(ord), axis, keepdims=keepdims)
    return total ** np.reciprocal(float(ord), dtype=total.dtype)


@_register_decomposition()
def _compute_matrix_norm(magnitudes: Any, ord: Any, axes: Any, keepdims: Any) -> Any:
    if isinstance(ord, str) or ord in (2, -2):
        raise UnsupportedError(
            "a matrix norm that needs singular values is not supported in a kernel"
        )
    if ord not in (1, -1, np.inf, -np.inf):
        raise ValueError("Invalid norm order for matrices.")
    if ord in (1, -1):
        sums = np.sum(magnitudes, axes[0], keepdims=True)
    else:
        sums = np.sum(magnitudes, axes[1], keepdims=True)
    if ord > 0:
        return np.max(sums, axes, keepdims=keepdims, initial=0)
    return np.min(sums, axes, keepdims=keepdims)


@_register_decomposition()
def _require_square(a: Any) -> Any:
    a = _convert_to_inexact(a)
    if a.ndim < 2 or a.shape[-2] != a.shape[-1]:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    return a


@_register_decomposition(np.linalg.cholesky)
def cholesky(a: Any) -> Any:
    """Return the lower Cholesky factor of `a`, computed in double precision as in NumPy."""
    a = _require_square(a)
    if a.ndim > 2:
        factors = np.empty(a.shape, a.dtype)
        for index in range(len(a)):
            factors[index] = np.linalg.cholesky(a[index])
        return factors
    lower = np.tril(a.astype(np.promote_types(a.dtype, np.float64)))
    squares = np.empty(len(a))
    with np.errstate(all="ignore"):
        for i in range(len(a)):
            for j in range(i):
                lower[i, j] = (lower[i, j] - np.vdot(lower[j, :j], lower[i, :j])) / lower[j, j].real
            squares[i] = (lower[i, i] - np.vdot(lower[i, :i], lower[i, :i])).real
            lower[i, i] = np.sqrt(squares[i])
    for i in range(len(a)):
        if squares[i] <= 0:
            raise np.linalg.LinAlgError("Matrix is not positive definite")
    return np.asarray(lower, a.dtype)


@_register_decomposition(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    a, b = _require_square(a), _convert_to_inexact(b)
    if b.ndim == 1:
        return np.linalg.solve(a, b[:, None])[..., 0]
    if b.ndim == 0 or b.shape[-2] != a.shape[-1]:
        raise ValueError("solve: the matrix and the right-hand side differ in their number of rows")
    dtype = np.promote_types(a.dtype, b.dtype)
    if a.ndim == 2 and b.ndim == 2:
        with np.errstate(all="ignore"):
            return _solve_augmented(
                np.hstack((a, b)).astype(np.promote_types(dtype, np.float64))
            ).astype(dtype)
    batch = (np.zeros(a.shape[:-2], bool) | np.zeros(b.shape[:-2], bool)).shape
    a, b = np.broadcast_to(a, batch + a.shape[-2:]), np.broadcast_to(b, batch + b.shape[-2:])
    solutions = np.empty(b.shape, dtype)
    for index in range(len(a)):
        solutions[index] = np.linalg.solve(a[index], b[index])
    return solutions


@_register_decomposition()
def _solve_augmented(system: Any) -> Any:
    """Solve the augmented matrix `system` by Gaussian elimination with partial pivoting."""
    rows, n = system.copy(), len(system)
    for k in range(n):
        pivot = k + np.argmax(np.abs(rows[k:, k].real) + np.abs(rows[k:, k].imag))
        if rows[pivot, k] == 0:
            raise np.linalg.LinAlgError("Singular matrix")
        subtracted = np.sum(np.abs(rows[pivot, :k]) * np.abs(rows[:k, k]))
        if np.abs(rows[pivot, k]) < _CANCELLATION_LIMIT * subtracted:
            raise UnsupportedLinAlgError("Singular matrix, to within rounding error")
        for j in range(rows.shape[1]):
            rows[k, j], rows[pivot, j] = rows[pivot, j], rows[k, j]
        for i in range(k + 1, n):
            factor = rows[i, k] / rows[k, k]
            rows[i, k] = factor
            rows[i, k + 1 :] -= factor * rows[k, k + 1 :]
    x = rows[:, n:].copy()
    for k in range(n - 1, -1, -1):
        x[k] /= rows[k, k]
        for i in range(k):
            x[i] -= rows[i, k] * x[k]
    return x


@_register_decomposition(np.linalg.inv)
def inv(a: Any) -> Any:
    a = _require_square(a)
    return np.linalg.solve(a, np.eye(a.shape[-1], dtype=a.dtype))


@_register_decomposition(np.cov)
def cov(m: Any) -> Any:
    m = np.asarray(m)
    if m.ndim > 2:
        raise ValueError("m has more than 2 dimensions")
    rows = np.vstack((m,)).astype(np.promote_types(m.dtype, np.float64))
    rows = rows - np.mean(rows, -1, keepdims=True)
    return np.squeeze(rows @ rows.conj().T * (1 / np.float64(max(rows.shape[1] - 1, 0))))


@_register_decomposition(np.histogram)
def histogram(a: Any, bins: Any = 10, range: Any = None, *, weights: Any = None) -> Any:
    if isinstance(bins, str) or np.issubdtype(np.asarray(a).dtype, np.complexfloating):
        raise UnsupportedError(
            "a histogram in a kernel needs real values, and edges or a bin count"
        )
    values = np.ravel(a)
    if weights is not None and np.shape(weights) != np.shape(a):
        raise ValueError("weights should have the same shape as a.")
    terms = np.broadcast_to(1, values.shape) if weights is None else np.ravel(weights)
    if np.ndim(bins):
        return _count_between_edges(values, np.asarray(bins), terms)
    if bins < 1:
        raise ValueError("`bins` must be positive, when an integer")
    if range is not None:
        low, high = range
    elif len(values):
        low, high = _convert_to_inexact(values).min(), _convert_to_inexact(values).max()
    else:
        low, high = 0, 1
    if not (np.isfinite(low) and np.isfinite(high) and low <= high):
        raise ValueError("a histogram needs a finite range, whose first end is not the larger")
    if low == high:
        low, high = low - 0.5, high + 0.5
    dtype = _convert_to_inexact(np.zeros((), np.result_type(low, high, values))).dtype
    edges = np.linspace(low, high, bins + 1, dtype=dtype)
    if np.any(edges[:-1] >= edges[1:]):
        raise ValueError("Too many bins for data range.")
    counts = np.zeros(bins, np.int64 if weights is None else np.promote_types(terms.dtype, float))
    first, last = edges[0], edges[-1]
    for value, term in zip(values.astype(dtype), terms, strict=True):
        if first <= value <= last:
            index = min(np.int64((value - first) / (last - first) * bins), bins - 1)
            index -= value < edges[index]  # Correct an off-by-one bin caused by rounding.
            index += value >= edges[index + 1] and index != bins - 1
            counts[index] += term
    return np.asarray(counts, terms.dtype), edges


@_register_decomposition()
def _count_between_edges(values: Any, edges: Any, terms: Any) -> Any:
    if edges.ndim != 1 or np.any(edges[:-1] > edges[1:]):
        raise ValueError("`bins` must be 1d and increase monotonically, when an array")
    counts = np.zeros(max(len(edges) - 1, 0), terms.dtype)
    for value, term in zip(values, terms, strict=True):
        if len(counts) and edges[0] <= value and not _is_ordered_before(edges[-1], value):
            counts[min(int(np.searchsorted(edges, value, "right")), len(counts)) - 1] += term
    return counts, edges


@_register_decomposition(np.bincount)
def bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Any:
    x = np.asarray(x)
    if x.ndim != 1 or minlength < 0 or (weights is not None and np.shape(weights) != x.shape):
        raise ValueError("bincount needs a vector, as many weights, and a minlength of at least 0")
    if np.issubdtype(x.dtype, np.inexact):
        raise TypeError("bincount needs integers")
    x = np.asarray(x, np.int64)
    if np.min(x, initial=0) < 0:
        raise ValueError("'list' argument must have no negative elements")
    size = max(int(np.max(x, initial=0)) + 1 if len(x) else 0, minlength)
    counts = np.zeros(size, np.int64 if weights is None else np.float64)
    np.add.at(counts, x, 1 if weights is None else np.add(weights, 0, dtype=np.float64))
    return counts


@_register_decomposition(np.searchsorted)
def searchsorted(a: Any, v: Any, side: Any = "left") -> Any:
    a, v = np.asarray(a), v if isinstance(v, np.generic) else np.asarray(v)
    if a.ndim != 1 or side not in ("left", "right"):
        raise ValueError('searchsorted needs a vector, and the side "left" or "right"')
    if np.ndim(v):
        positions = np.empty(v.shape, np.int64)
        for index in range(len(v)):
            positions[index] = np.searchsorted(a, v[index], side)
        return positions
    convert = np.result_type(a, v).type
    low, high, key = 0, len(a), convert(v)
    while low < high:
        middle = low + (high - low) // 2
        item = convert(a[middle])
        if _is_ordered_before(item, key) if side == "left" else not _is_ordered_before(key, item):
            low = middle + 1
        else:
            high = middle
    return np.int64(low)


@_register_decomposition()
def _is_ordered_before(first: Any, second: Any) -> Any:
    return first < second or (second != second and first == first)
