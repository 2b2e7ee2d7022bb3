"""NumPy functions, indexing and type promotion inside a kernel."""

import math

import numpy as np
import pytest

import sdfg
from tests.support.python_kernels import (
    assert_matches_numpy,
    assert_raises_like_numpy,
    compare_calls,
    create_array,
)

A, B, V, W = create_array(6, 5), create_array(6, 5, seed=1), create_array(5), create_array(6)
CUBE = create_array(3, 4, 5)
INDICES = np.array([4, -1, 0, 2, 2])
SPECIAL_VALUES = np.array([0.0, -0.0, 1.5, -2.5, 3.0, np.inf, -np.inf, np.nan, 1e-310, -7.0])
DTYPES = [
    np.bool,
    np.int8,
    np.uint8,
    np.int32,
    np.uint32,
    np.int64,
    np.uint64,
    np.float32,
    np.float64,
]

EXACT_CASES = {
    "slices": (lambda a: (a[1:-1, ::2], a[::-1, -2:], a[4:1:-2], a[7:], a[-9:3, 1:99], a[2]), A),
    "new axes": (lambda a: (a[None, ..., 1], a[..., None], a[1, ..., 2, 3], a[:, None, -1]), CUBE),
    "broadcasting": (lambda a, v, w: (a + v, a * w[:, None], w[:, None] - v, a[:1] / a), A, V, W),
    "gathers": (
        lambda a, i: (a[i], a[:, i], a[i, i], a[i[:, None], i], a[[0, 2], 1:], a[i, 1]),
        A,
        INDICES,
    ),
    "separated gathers": (
        lambda c, i: (c[[0, 2], :, [1, 3]], c[1, :, i], c[:, 2, i]),
        CUBE,
        INDICES,
    ),
    "masks": (lambda a, w: (a[a > 0], a[w > 0], a[a > 0] * 2 + a[a > 0], a[:, a[0] < 0]), A, W),
    "masked sums": (lambda a: (a[a > 0].sum(), a[a > 0].mean(), a[a > 0].max(), len(a[a > 9])), A),
    "where": (lambda a, b: (np.where(a > b, a, 0), np.where(a > 0), np.where(a, 1, 2.5)), A, B),
    "clip": (lambda a, b: (np.clip(a, -1, 2), a.clip(b, None), np.clip(a, max=1)), A, B),
    "sums": (lambda c: (c.sum(), c.sum(0), c.sum((0, 2)), np.sum(c, -1, keepdims=True)), CUBE),
    "extrema": (lambda c: (c.max(), c.min(1), np.max(c, (1, 2), keepdims=True), np.ptp(c)), CUBE),
    "argmax and argmin": (lambda a: (a.argmax(), a.argmin(0), np.argmax(a, 1, keepdims=True)), A),
    "NaN propagation": (
        lambda s: (s.max(), s.min(), s.argmax(), s[:5].max(), s[::-1].argmin()),
        SPECIAL_VALUES,
    ),
    "boolean reductions": (
        lambda a: ((a > 0).any(1), np.all(a), np.count_nonzero(a, 0), (a > 0).sum()),
        A,
    ),
    "scans": (
        lambda a: (
            a.cumsum(),
            np.cumsum(a, 0),
            a.cumprod(1),
            np.maximum.accumulate(a),
            a[0].prod(),
        ),
        A,
    ),
    "matmul": (lambda a, b, v, w: (a @ b.T, a @ v, w @ a, v @ v), A, B, V, W),
    "batched matmul": (lambda c, a, v: (c @ a.T, c @ c.mT, c @ v, c[:1] @ c.mT), CUBE, A, V),
    "products": (
        lambda a, v, w: (np.dot(a, v), np.outer(w, v), np.inner(a, a), a.T.dot(2), np.vdot(a, a)),
        A,
        V,
        W,
    ),
    "einsum": (
        lambda a, c, v: (
            np.einsum("ij,kj", a, a),
            np.einsum("ii", a[:5]),
            np.einsum("ii->i", a[:5]),
            np.einsum("...j,j->...", c, v),
            np.einsum("i,ji,jk->k", v, a, a),
            np.einsum("ijk->kij", c),
        ),
        *(A, CUBE, V),
    ),
    "complex products": (
        lambda z, a: (z @ z.conj().T, a.T @ z, z @ z[0]),
        create_array(6, 5, dtype=complex),
        A,
    ),
    "integer products": (
        lambda m: (m @ m.T, m.sum(), (m > 0) @ (m > 0).T),
        create_array(4, 3, dtype=np.int8),
    ),
    "transposes": (
        lambda c: (c.T, c.transpose(1, 0, 2), np.swapaxes(c, 0, -1), np.moveaxis(c, 0, 2)),
        CUBE,
    ),
    "reshapes": (
        lambda a: (
            a.reshape(-1),
            a.reshape(3, 2, -1),
            a.T.ravel(),
            a[::2].reshape(5, 3),
            a.flatten(),
        ),
        A,
    ),
    "unit axes": (
        lambda a: (np.expand_dims(a, 1), a[:1].squeeze(), a.reshape(6, 1, 5), np.flip(a, 0)),
        A,
    ),
    "diagonals": (
        lambda a, v: (np.diag(v), np.diag(v, -1), np.diag(a, 2), a.diagonal(-3), a.trace()),
        A,
        V,
    ),
    "triangles": (lambda a: (np.triu(a), np.tril(a, -1), np.eye(3, 4, 1), np.identity(2, int)), A),
    "concatenation": (
        lambda a, v: (
            np.vstack((a, v)),
            np.hstack([v, v[1:]]),
            np.stack((a, a), 1),
            np.concatenate((a, a), 1),
        ),
        A,
        V,
    ),
    "rolls": (
        lambda a: (
            np.roll(a, 1, 0),
            np.roll(a, -2, 1),
            np.roll(a, 7),
            np.roll(a, (1, -13), (0, 1)),
        ),
        A,
    ),
    "repeats": (
        lambda a, v: (
            np.repeat(a, 2, 0),
            np.tile(v, (2, 2)),
            np.diff(a, axis=0),
            a.take([1, 0], 1),
        ),
        A,
        V,
    ),
    "creation": (
        lambda a, n: (
            np.zeros((n, 2)),
            np.ones(n, np.int32),
            np.full((2, n), 7),
            np.zeros_like(a),
            np.full_like(a, 0.5, np.float32),
        ),
        *(A, 3),
    ),
    "ranges": (
        lambda n: (
            np.arange(n),
            np.arange(n, -4, -3),
            np.arange(0.1, n, 0.7),
            np.linspace(-1, n, n),
        ),
        7,
    ),
    "grids": (
        lambda v, n: (*np.meshgrid(v, v[1:]), *np.mgrid[0:n, 1:4], np.array([[n, 2.0], [v[0], 4]])),
        V,
        3,
    ),
    "attributes": (
        lambda a: (
            a.shape,
            a.ndim,
            a.size,
            len(a),
            a.nbytes,
            a.dtype == np.float64,
            a[0, 0].item(),
        ),
        A,
    ),
    "conversions": (
        lambda a: (
            a.astype(np.int8),
            a.astype(bool),
            np.float32(a[0, 0]),
            np.asarray(a, "f4"),
            np.round(a / 3, 2),
        ),
        A,
    ),
    "complex": (
        lambda z, a: (z * z + a, z.real, z.imag, z.conj(), z * 1j, z == z, z.sum()),
        create_array(6, 5, dtype=complex),
        A,
    ),
    "searching": (
        lambda v, i: (
            np.searchsorted(np.arange(-3, 3), v),
            np.bincount(abs(i)),
            *np.histogram(v, 3),
        ),
        V,
        INDICES,
    ),
    "special values": (
        lambda s: (
            np.sign(s),
            np.isnan(s),
            np.isinf(s),
            np.isfinite(s),
            np.signbit(s[:7]),
            np.floor(s),
            np.rint(s),
            abs(s),
            s**2,
            1 / s,
        ),
        SPECIAL_VALUES,
    ),
    "pairs of special values": (
        lambda s, t: (
            s // t,
            s % t,
            np.fmod(s, t),
            np.maximum(s, t),
            np.fmin(s, t),
            s < t,
            np.heaviside(s, t),
            np.isclose(s, t),
        ),
        *(SPECIAL_VALUES[:, None], SPECIAL_VALUES),
    ),
}
INEXACT_CASES = {
    "functions": (
        lambda a: (
            np.exp(a),
            np.sin(a),
            np.tanh(a),
            np.log(a),
            np.sqrt(a),
            np.arctan2(a, 2),
            a**1.5,
            a**3,
        ),
        A,
    ),
    "in single precision": (
        lambda a: (np.exp(a), np.cos(a * 0.1), np.hypot(a, 1), np.logaddexp(a, 1)),
        A.astype("f4"),
    ),
    "statistics": (
        lambda a: (
            a.mean(),
            a.var(0),
            np.std(a, 1, ddof=1, keepdims=True),
            np.cov(a),
            np.average(a, weights=a * a),
        ),
        A,
    ),
    "norms": (
        lambda a: (
            np.linalg.norm(a),
            np.linalg.norm(a, axis=1),
            np.linalg.norm(a[0], 1),
            np.linalg.norm(a[0], np.inf),
            np.cross(a[:, :3], a[0, 2:]),
        ),
        A,
    ),
    "linear solves": (
        lambda m, v: (np.linalg.solve(m, v), np.linalg.inv(m)),
        A[:5] + 9 * np.eye(5)[::-1],
        V,
    ),
    "cholesky": (lambda m: np.linalg.cholesky(m), A.T @ A + np.eye(5)),
    "complex": (
        lambda z: (abs(z), np.exp(z), z / (z + 0.1), np.sqrt(z), z**3, np.angle(z), z.var()),
        create_array(7, dtype=complex),
    ),
}


@pytest.mark.parametrize("name", EXACT_CASES)
def test_values_and_types_match_numpy_exactly(name):
    assert_matches_numpy(*EXACT_CASES[name])


@pytest.mark.parametrize("name", INEXACT_CASES)
def test_values_match_numpy_within_tolerance(name):
    assert_matches_numpy(*INEXACT_CASES[name], close=True)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.int64, np.uint64])
def test_integers_wrap_and_never_trap(dtype):
    info = np.iinfo(dtype)
    values = np.array([0, 1, 2, 7, 64, info.max, info.min, -1 if info.min else 9], dtype)

    def apply_integer_operators(a, b):
        return (
            a + b,
            a - b,
            a * b,
            a // b,
            a % b,
            a << b,
            a >> b,
            a ^ b,
            -a,
            abs(a),
            ~a,
            a**3,
            a / b,
        )

    assert_matches_numpy(apply_integer_operators, values[:, None], values)


@pytest.mark.parametrize("dtype", DTYPES)
def test_python_scalars_follow_weak_type_promotion(dtype):
    def apply_mixed_operators(a, n, x, k):
        return a + n, a * x, a + k, a[0] + n, a[0] * x, a > 300, a == -1, a + a, a.sum(), a.mean()

    assert_matches_numpy(
        apply_mixed_operators, create_array(5, dtype=dtype), 3, 0.1, np.int16(2), close=True
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_long_sums_have_pairwise_summation_accuracy(dtype):
    values = np.full(1 << 23, 0.1, dtype)
    expected = math.fsum(values.tolist())
    for actual in sdfg.kernel(
        lambda a: (a.sum(), a.reshape(2048, -1).sum(), a.reshape(2, -1).sum(1).sum())
    )(values):
        assert abs(actual - expected) <= 12 * np.finfo(dtype).eps * expected


def test_overlapping_assignment_evaluates_rhs_first():
    def assign_overlapping_slices(a, v, i):
        v[1:] = v[:-1] + 1
        v[:-1] += v[1:]
        v[:] = v[::-1]
        a[1:-1] = a[2:] - a[:-2]
        a[:5] += a[:5].T
        a[:] = a - a[2] + a[:, 1:2]
        a /= a[0, 0] + 0.125
        v[i] += v
        i[i] = i[::-1]

    assert_matches_numpy(assign_overlapping_slices, A, V, INDICES)


def test_masked_and_indexed_stores_match_numpy():
    def scatter_values(a, b, v, i):
        a[a > 2] = 0
        a[b > 0] = b[b > 0] * a[b > 0]
        a[a < -1] += 0.5
        b[b < 0] = np.arange((b < 0).sum())
        a[i, 1] = v
        b[:, i] *= 2
        np.add.at(v, i, v)
        np.multiply(a, 2, out=b)
        np.fill_diagonal(a, 9)

    assert_matches_numpy(scatter_values, A, B, V, INDICES)


def test_views_share_memory_and_copies_do_not():
    def store_through_views(a, z):
        row, flat_view, copy, sum = a[1], a.reshape(-1), a.copy(), a + 1
        row += 1
        flat_view[7] = row[2] * 2
        a.T[0] = -1
        z.imag[:2] = z.real[1:3]
        return row, flat_view[5:10], copy, sum, a[1, 2]

    assert_matches_numpy(store_through_views, A, create_array(4, dtype=complex))


@pytest.mark.parametrize(
    "create_view",
    [
        lambda x: x.T,
        lambda x: x[::2, ::-1],
        lambda x: x[1:, 1:],
        lambda x: np.broadcast_to(x[0], (3, 5)),
    ],
)
def test_strided_and_broadcast_layouts_match_numpy(create_view):
    assert_matches_numpy(
        lambda a: (a[1:] * 2 - a[:-1], a.sum(0), a.ravel(), a @ a.T), create_view(A)
    )


def test_overlapping_arguments_match_numpy():
    def add_neighbors(out, x):
        out[1:] = x[:-1] + x[1:]
        for i in range(len(x)):
            out[i] += x[i]

    vector = create_array(60)
    calls = [
        (vector[:20], vector[30:50]),
        (vector, vector),
        (vector[1:], vector[:-1]),
        (vector[:-3], vector[3:]),
    ]
    compare_calls(add_neighbors, *calls, (vector[::2], vector[1::2]), (vector[::-1], vector))


def test_self_overlapping_view_matches_numpy():
    def update_windows(a):
        a[None] += 1
        a[0] = a[1] * 2

    assert_matches_numpy(
        update_windows, np.lib.stride_tricks.sliding_window_view(create_array(9), 3, writeable=True)
    )


def test_empty_broadcast_and_out_of_bounds_sizes_match_numpy():
    def slice_arrays(a, b, k):
        return a[k:] * b, a[:k][::-2], a[1:-1].sum(), a[k]

    sizes = [(n, m, k) for n in (0, 1, 2, 7) for m in (0, 1, 2, 5) for k in (-8, -2, 0, 2, 7)]
    compare_calls(slice_arrays, *((create_array(n), create_array(m), k) for n, m, k in sizes))


@pytest.mark.parametrize(
    ("exception_type", "message", "function"),
    [
        (IndexError, "index 6 is out of bounds for axis 0 with size 6", lambda a, i: a[6]),
        (IndexError, "index -6 is out of bounds for axis 1 with size 5", lambda a, i: a[0, -6]),
        (IndexError, "index 8 is out of bounds for axis 0", lambda a, i: a[i * 2]),
        (IndexError, "index -12 is out of bounds", lambda a, i: a[i[0] * -3]),
        (IndexError, "too many indices", lambda a, i: a[0, 0, 0]),
        (IndexError, "boolean index did not match", lambda a, i: a[i > 0]),
        (IndexError, "valid indices", lambda a, i: a[a[0, 0]]),
        (ValueError, r"broadcast together with shapes \(6,5\) \(5,6\)", lambda a, i: a + a.T),
        (ValueError, "differ in size", lambda a, i: a @ a),
        (ValueError, "cannot reshape", lambda a, i: a.reshape(4, -1)),
        (ValueError, "zero-size array", lambda a, i: a[:0].max()),
        (ValueError, "negative dimensions", lambda a, i: np.zeros(i[1])),
        (ValueError, "ambiguous", lambda a, i: 1 if a > 0 else 0),
        (ValueError, "negative integer powers", lambda a, i: i**i),
        (np.exceptions.AxisError, "axis 2", lambda a, i: a.sum(2)),
        (OverflowError, "out of bounds for int8", lambda a, i: i.astype(np.int8) + a.size * 10),
        (np.linalg.LinAlgError, "Singular", lambda a, i: np.linalg.inv(a[:5] * 0)),
    ],
)
def test_exception_type_and_message_match_numpy(exception_type, message, function):
    assert_raises_like_numpy(exception_type, function, A, INDICES, match=message)


def test_out_of_bounds_store_leaves_same_state_as_numpy():
    def store_out_of_bounds(a, indices, n):
        for i in range(n):
            a[indices[i]] = i
        a[:2] = a[:n]

    padded_array = create_array(30)
    compare_calls(
        store_out_of_bounds,
        (padded_array[10:20], np.arange(20), 12),
        (padded_array[10:20], np.arange(4), 6),
    )
    assert_raises_like_numpy(
        ValueError,
        store_out_of_bounds,
        padded_array[10:20],
        np.arange(9),
        3,
        match="could not broadcast",
    )


def test_stores_follow_numpy_casting_rules():
    def add_in_place(i, x):
        i += x

    def assign_with_truncation(i, x):
        i[:] = x
        i[0] = -2.75
        i[1] += 0.5

    assert_raises_like_numpy(TypeError, add_in_place, INDICES, V, match="same_kind")
    assert_matches_numpy(assign_with_truncation, INDICES, V)


def test_reshape_returns_view_exactly_where_numpy_does():
    def store_through_reshape(a, n):
        split_axes = a[:, :4].reshape(n, -1, 2, 2)
        merged_axes = a[:, :4].reshape(-1)
        transpose = a.T.reshape(a.shape)
        a += 1
        split_axes[0] = 0
        merged_axes[-1] = 7
        return split_axes, merged_axes, transpose

    compare_calls(
        store_through_reshape, (A, 2), (A[:1], 1), (create_array(6, 4), 3), (A[::2], 3), (A, 4)
    )


def test_zero_dimensional_array_accepts_boolean_mask():
    def rectify_scalar(x):
        value = np.asarray(x)
        value[value < 0] *= -2
        return value

    compare_calls(rectify_scalar, (1.5,), (-1.5,))


def test_argmax_and_argmin_of_long_arrays_match_numpy():
    values = create_array(5000)
    nan_values = np.where(np.arange(5000) % 2100 == 2099, np.nan, values)
    ascending_values = np.arange(5000.0)
    compare_calls(
        lambda v: (v.argmax(), v.argmin()),
        (values,),
        (nan_values,),
        (ascending_values,),
        (ascending_values - np.inf,),
        (values[:0],),
    )
