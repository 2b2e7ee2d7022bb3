"""The optimizations that NumPy code gets under default options."""

import re
import sys
from pathlib import Path

import pytest

from tests.support.programs import run_unchecked
from tests.support.python_kernels import run_script

HARNESS = """
import copy
random = np.random.default_rng(0)
def create_array(*shape): return random.integers(-16, 17, shape) / 4
args = {args}
copies = copy.deepcopy(args)
np.testing.assert_equal((sdfg.kernel(kernel)(*args), args), (kernel(*copies), copies))
"""


def optimize_kernel(text, args):
    """Run the kernel in `text` on `args`, and assert that it matches NumPy bit for bit on two
    threads. Return the final SDFG dumps and the generated C.
    """
    flags = "--sdfg-strict --sdfg-save-temps=temps"
    script = re.sub(r"\n {8}", "\n", text) + HARNESS.format(args=args)
    _, regions = run_script(script, SDFGFLAGS=flags, OMP_NUM_THREADS=2)
    assert [(region["runs"], region["fallbacks"], region["threads"]) for region in regions] == [
        (1, 0, 2)
    ]
    dumps = "".join(path.read_text() for path in Path("temps").glob("*finish_entry.sdfg"))
    return dumps, "".join(path.read_text() for path in Path("temps").glob("*.c"))


def test_stencil_sequence_fuses_without_temporaries_or_bounds_checks(working_directory):
    dump, code = optimize_kernel(
        """
        def laplacian(u):
            return 4 * u[1:-1, 1:-1] - (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
        def kernel(u, out):
            lap = laplacian(u)
            flux = lap[1:] - lap[:-1]
            limited = np.where(flux > 0, 0, flux)
            out[2:-2, 1:-1] = limited[1:] - limited[:-1]
        """,
        "create_array(900, 700), create_array(900, 700)",
    )
    assert re.findall(r"\[(threads|vector)\]|allocate", dump) == ["threads", "vector"]
    assert "goto" not in code


def test_temporary_is_contracted_to_one_row(working_directory):
    dump, _ = optimize_kernel(
        """
        def kernel(x):
            scaled = np.sqrt(np.abs(x - x.max(1, keepdims=True))) / 3 / 5 / 7
            return scaled - scaled.min(1, keepdims=True)
        """,
        "create_array(900, 700),",
    )
    sizes = re.findall(r"allocate scaled, (.*) bytes", dump)
    assert "8 * x_size1" in sizes
    assert not any("x_size0" in size for size in sizes)


@pytest.mark.parametrize("product", ["2 * a @ b", "np.einsum('ik,jk->ij', a, b)", "(a + 1j) @ b"])
def test_matmul_is_register_tiled(product, working_directory):
    dump, _ = optimize_kernel(
        f"def kernel(a, b): return {product} @ b + 1",
        "create_array(300, 200), create_array(200, 200)",
    )
    assert "[unrolled]" in dump


@pytest.mark.parametrize("last_statement", ["u[1:-1, 1:-1] = w[1:-1, 1:-1]", "u, w = w, u"])
def test_time_loops_are_tiled(last_statement, working_directory):
    dump, _ = optimize_kernel(
        f"""
        def kernel(u, w, steps):
            for _ in range(steps):
                w[1:-1, 1:-1] = 0.1 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
                {last_statement}
        """,
        "create_array(900, 700), create_array(900, 700), 9",
    )
    assert "band" in dump


def test_vertical_sweep_is_threaded_over_columns(working_directory):
    dump, _ = optimize_kernel(
        """
        def kernel(a, b):
            for k in range(1, a.shape[2]):
                factor = 1 / (9 + a[:, :, k - 1])
                a[:, :, k] *= factor
                b[:, :, k] -= b[:, :, k - 1] * factor
        """,
        "create_array(90, 70, 60), create_array(90, 70, 60)",
    )
    assert dump.index("[threads]") < dump.index("loop k")


@pytest.mark.parametrize("first_statement", ["y = np.empty(len(starts) - 1)", "pass"])
def test_loop_with_bounds_checks_is_threaded(first_statement, working_directory):
    dump, _ = optimize_kernel(
        f"""
        def kernel(starts, columns, values, x, y):
            {first_statement}
            for i in range(len(y)):
                row = slice(starts[i], starts[i + 1])
                y[i] = values[row] @ x[columns[row]]
            return y
        n = 900_000
        """,
        "np.arange(0, n + 1, 9), random.integers(-9, 9, n), *map(create_array, (n, 9, n // 9))",
    )
    assert re.search(r"\[threads\].*y\[i\] =", dump, re.S)


def test_masks_and_complex_numbers_are_vectorized(working_directory):
    dump, _ = optimize_kernel(
        """
        def kernel(z, inside):
            inside &= z.real > 0
            z[inside] = z[inside] ** 2 + 1j
        """,
        "create_array(900, 700) + 1j, create_array(900, 700) > 0",
    )
    assert "[vector]" in dump
    assert "complex" not in dump


def test_report_is_printed_for_compiled_and_cached_kernels(working_directory):
    Path("k.py").write_text(
        "import numpy as np, sdfg\n@sdfg.kernel\ndef f(a):\n    a += 1\nf(np.ones(5))\n"
    )
    for _ in ("compiled", "cached"):
        process = run_unchecked(sys.executable, "k.py", SDFGFLAGS="--sdfg-report")
        assert b"k.py:4:1: note: f: threaded, vectorized" in process.stderr


def test_while_loop_with_overflow_checks_is_vectorized(working_directory):
    dump, _ = optimize_kernel(
        """
        def kernel(counts, limit):
            for i in range(len(counts)):
                x, count = 0.0, 0
                while count < limit and x**2 < 4.0:
                    x, count = x**2 + i / 1024 - 2, count + 1
                counts[i] = count
        """,
        "np.zeros(4096, np.int64), 100",
    )
    assert "active_lanes" in dump
