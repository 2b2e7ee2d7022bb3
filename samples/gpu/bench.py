"""Times stencils beside the GPU's copy bandwidth, and NumPy kernels beside CuPy."""

import subprocess
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from statistics import geometric_mean, median
from types import FunctionType

import cupy
import numpy as np

import sdfg


def jacobi(a, b):
    for _ in range(10):
        b[1:-1, 1:-1] = 0.25 * (a[2:, 1:-1] + a[:-2, 1:-1] + a[1:-1, 2:] + a[1:-1, :-2])
        a[1:-1, 1:-1] = 0.25 * (b[2:, 1:-1] + b[:-2, 1:-1] + b[1:-1, 2:] + b[1:-1, :-2])
    return a


def diffusion(u, c):
    lap = 4 * u[1:-1, 1:-1] - u[2:, 1:-1] - u[:-2, 1:-1] - u[1:-1, 2:] - u[1:-1, :-2]
    flux = lap[1:] - lap[:-1]
    flux = np.where(flux * (u[2:-1, 1:-1] - u[1:-2, 1:-1]) > 0, 0, flux)
    return u[2:-2, 1:-1] - c[2:-2, 1:-1] * (flux[1:] - flux[:-1])


def haversine(a, b):
    h = np.sin((a - b) / 2) ** 2 + np.cos(a) * np.cos(b) * np.sin(a / 2) ** 2
    return 2 * np.arctan2(np.sqrt(h), np.sqrt(2 - h))


def polynomial(a, b):
    return np.clip(a, 0.2, 0.8) * 3 + b * b * 4 + 9


def distance(a, b):
    return np.sqrt(((a - b) ** 2).sum())


def softmax(a, b):
    e = np.exp(a - a.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def standardize(a, b):
    return (a - a.mean(axis=0)) / a.std(axis=0)


def matrix_vector(a, b):
    return a @ b[0] + b[1] @ a


def product(a, b):
    return a @ b


KERNELS = (
    jacobi,
    diffusion,
    haversine,
    polynomial,
    distance,
    softmax,
    standardize,
    matrix_vector,
    product,
)


def time_call(function, *args):
    times = []
    for _ in range(9):
        cupy.cuda.Device().synchronize()
        start = time.perf_counter()
        function(*args)
        cupy.cuda.Device().synchronize()
        times.append(time.perf_counter() - start)
    return median(times)


def benchmark_stencils():
    source, target = cupy.ones(1 << 27), cupy.ones(1 << 27)
    copy_bandwidth = (
        2 * source.nbytes / time_call(target.data.copy_from_device, source.data, source.nbytes)
    )
    print(f"copy: {copy_bandwidth / 1e9:.0f} GB/s")
    with tempfile.TemporaryDirectory() as directory:
        program, source_path = Path(directory, "stencils"), Path(__file__).with_name("stencils.c")
        subprocess.run(
            ["sdfg-cc", "-O2", "--sdfg-target=cuda", source_path, "-o", program], check=True
        )
        for dimensions, n in ((2, 4099), (2, 12000), (3, 301), (3, 512)):
            output = subprocess.check_output([program, str(dimensions), str(n), "400"])
            step = median(b - a for a, b in pairwise(map(float, output.split()[300:-1])))
            # Each sweep reads one array and writes one.
            bytes_per_step = 2 * 16 * (n - 2) ** dimensions
            share = bytes_per_step / step / copy_bandwidth
            print(f"stencil of {n}^{dimensions}: {share:.0%} of the copy bandwidth")


def benchmark_kernels(n):
    ratios = []
    for function in KERNELS:
        a, b = cupy.random.default_rng(0).random((2, n, n))
        sdfg_kernel = sdfg.kernel(function, target="cuda")
        cupy_kernel = FunctionType(function.__code__, {"np": cupy})
        cupy.testing.assert_allclose(
            sdfg_kernel(a.copy(), b.copy()), cupy_kernel(a.copy(), b.copy()), 1e-9, 1e-9
        )
        seconds = time_call(sdfg_kernel, a, b)
        ratios.append(time_call(cupy_kernel, a, b) / seconds)
        print(f"{function.__name__:14} n={n}: {seconds * 1e3:8.3f} ms, {ratios[-1]:.2f} times CuPy")
    print(f"geometric mean: {geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    benchmark_stencils()
    benchmark_kernels(500)
    benchmark_kernels(6000)
