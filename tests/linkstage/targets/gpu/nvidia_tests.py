"""Python kernels on CuPy arrays and CUDA tensors. They need an NVIDIA GPU, so `scripts/gpu` runs
them.
"""

import numpy as np
import pytest

import sdfg

cupy = pytest.importorskip("cupy")
pytestmark = pytest.mark.filterwarnings("error:.*internal error")
RNG = np.random.default_rng(0)
A, B, V = RNG.normal(size=(70, 90)), RNG.normal(size=(90, 130)), RNG.normal(size=90)


def run_jacobi(a, steps):
    b = a.copy()
    for _ in range(steps):
        b[1:-1, 1:-1] = 0.25 * (a[2:, 1:-1] + a[:-2, 1:-1] + a[1:-1, 2:] + a[1:-1, :-2])
        a, b = b, a
    return a


def compute_softmax(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def halve_until_converged(x):
    iteration_count = 0
    while np.abs(x).max() > 0.1:
        x *= 0.5
        iteration_count += 1
    return iteration_count


def add_shifted_rows(x):
    x[1:] += x[:-1]
    x[0, 0] = x[3, 4]


def pack_results(result):
    if result is None:
        return ()
    return result if isinstance(result, tuple) else (result,)


CASES = {
    "jacobi": (run_jacobi, A, 5),
    "softmax": (compute_softmax, A.astype(np.float32)),
    "converge": (halve_until_converged, A),
    "shifted": (add_shifted_rows, A),
    "matmul": (lambda a, b, v: (a @ b, a @ v, b.T @ b), A, B, V),
    "sums": (lambda a: (a.sum(), a.mean(axis=0), a.argmax(), np.cumsum(a[0])), A),
    "masks": (lambda a: (a[a > 1], np.where(a > 0, a, 0).T, a > 0), A),
    "gather": (lambda v, indices: v[indices] * 2, V, np.array([3, 1, -1])),
    "complex": (lambda z: z * z + 1j, A + 2j * A),
    "integers": (lambda i: (i // 3, i % 5, i.astype(np.uint8) * 7), np.arange(-50, 50)),
    "empty": (lambda v: v[:0] + 1, V),
}


@pytest.mark.parametrize("name", CASES)
def test_cuda_kernel_matches_numpy(name):
    function, *args = CASES[name]
    device_args = [cupy.asarray(x) if isinstance(x, np.ndarray) else x for x in args]
    host_args = [x.copy() if isinstance(x, np.ndarray) else x for x in args]
    results = (sdfg.kernel(target="cuda")(function)(*device_args), function(*host_args))
    actual, expected = map(pack_results, results)
    for actual_value, expected_value in zip(
        (*actual, *device_args), (*expected, *host_args), strict=True
    ):
        assert isinstance(actual_value, cupy.ndarray) == isinstance(expected_value, np.ndarray)
        tolerance = 1e-5 if np.asarray(expected_value).dtype == np.float32 else 1e-11
        np.testing.assert_allclose(
            cupy.asnumpy(actual_value), expected_value, tolerance, tolerance, strict=True
        )


def test_overlapping_strided_views_match_numpy():
    @sdfg.kernel(target="cuda")
    def add_in_place(a, b):
        a += b

    actual, expected = cupy.asarray(A), A.copy()
    add_in_place(actual[1:, ::2], actual[:-1, ::2])
    expected[1:, ::2] += expected[:-1, ::2]
    assert (actual.get() == expected).all()


def test_kernel_launches_on_current_stream():
    double = sdfg.kernel(target="cuda")(lambda x: 2 * x)
    double(cupy.ones(9))
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.zeros(50_000_000)
        for _ in range(50):
            x += 1
        assert float(double(x).min()) == 100


def test_torch_tensors_are_returned_as_tensors():
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(A, device="cuda")
    returned_tensor, result = sdfg.kernel(target="cuda")(lambda x: (x, compute_softmax(x)))(tensor)
    assert returned_tensor is tensor and result.is_cuda
    np.testing.assert_allclose(result.cpu().numpy(), compute_softmax(A))


def test_device_errors_raise_exceptions():
    gather = sdfg.kernel(target="cuda")(lambda v, indices: v[indices])
    with pytest.raises(IndexError, match="index 90 is out of bounds"):
        gather(cupy.asarray(V), cupy.asarray([1, 90]))
    with pytest.raises(TypeError, match="in host memory"):
        gather(V, cupy.asarray([1]))
    with pytest.raises(MemoryError):
        sdfg.kernel(target="cuda")(lambda v, n: np.ones(n) + v[0])(cupy.asarray(V), 1 << 40)
    assert gather(cupy.asarray(V), cupy.asarray([1])).get() == V[1]
