"""The `kernel` decorator: accepted argument types, caching, and the causes of recompilation."""

import array
import gc
import os
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import sdfg
from sdfg.python_frontend.jit import compile_kernel, dispatch
from tests.support.programs import run_command, run_unchecked
from tests.support.python_kernels import import_source, run_script


@pytest.fixture
def compilations(monkeypatch):
    """Return a list to which every compiled specialization is appended."""
    specializations = []

    def record_compilation(*args):
        specializations.append(compile_kernel.compile_specialization(*args))
        return specializations[-1]

    monkeypatch.setattr(dispatch, "compile_specialization", record_compilation)
    return specializations


def test_specializes_on_type_rank_and_layout_but_not_on_sizes(compilations):
    kernel = sdfg.kernel(lambda a, x, n: (a[1:] - a[:-1]) * x + n)
    for size in (3, 1, 1000, 77):
        assert kernel(np.arange(size) * 2.0, size / 2, size).tolist() == [2 * size] * (size - 1)
    assert len(compilations) == 1
    for a in (np.ones(4, np.float32), np.ones((4, 2)), np.ones((4, 2)).T, np.ones(8)[::2]):
        assert (kernel(a, 1.0, 5) == 5).all()
    assert len(compilations) == 5


def test_specialization_count_is_bounded(compilations):
    kernel = sdfg.kernel(lambda index: ((1, 2.5) * 20)[index])
    assert [kernel(index) for index in range(40)] == [1, 2.5] * 20
    assert len(compilations) <= dispatch.MAX_SPECULATIONS + 1


def test_changes_to_captured_objects_take_effect(tmp_path, compilations):
    module = import_source(
        """
        import types
        SCALE, COUNT, TABLE = 2.0, 2, np.array([1.0, 2.0])
        settings = types.SimpleNamespace(shift=0.0, weights=[1.0, 1.0])
        def helper(x, extra=0):
            return abs(x) + extra
        def other(x, extra=0):
            return 10 * x + extra
        @sdfg.kernel
        def kernel(x):
            return helper(x) * SCALE * COUNT + TABLE[1] + settings.shift + sum(settings.weights)
        """,
        tmp_path,
    )

    def assert_up_to_date(expected_count):
        assert module.kernel(-3.0) == module.kernel.__wrapped__(-3.0)
        assert len(compilations) == expected_count

    assert_up_to_date(1)
    module.SCALE = 3.0
    module.settings.shift = 1.0
    module.TABLE[1] = 7
    module.settings.weights[0] = 4.0
    assert_up_to_date(1)
    module.TABLE = np.arange(5.0)
    assert_up_to_date(1)
    changes = (
        lambda: setattr(module, "COUNT", 3),
        lambda: module.settings.weights.append(5.0),
        lambda: setattr(module, "abs", lambda x: x * x),
        lambda: setattr(module.helper, "__defaults__", (5,)),
        lambda: setattr(module.helper, "__code__", module.other.__code__),
    )
    for expected_count, change in enumerate(changes, 2):
        change()
        assert_up_to_date(expected_count)
    module.helper = module.other
    assert module.kernel(-3.0) == module.kernel.__wrapped__(-3.0)


def test_closures_share_one_specialization(compilations):
    def create_scaling_kernel(factor):
        def set_factor(new_factor):
            nonlocal factor
            factor = new_factor

        return sdfg.kernel(lambda x: x * factor), set_factor

    (double, set_double_factor) = create_scaling_kernel(2.0)
    (triple, _) = create_scaling_kernel(3.0)
    assert (double(1.0), triple(1.0)) == (2, 3)
    set_double_factor(5.0)
    assert (double(1.0), len(compilations)) == (5, 1)


def test_lambdas_on_one_line_are_distinguished():
    functions = lambda a, b: a - b, lambda a, b: b - a, lambda a, b: (lambda a, b: a * b)(a, b) + 1
    kernels = map(sdfg.kernel, functions)
    assert [kernel(5, 3) for kernel in kernels] == [2, -2, 16]


class DLPackExporter:
    def __init__(self, values):
        self._values = values

    def __dlpack__(self, **options):
        return self._values.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._values.__dlpack_device__()


@sdfg.kernel
def increment_array(a):
    a += 1
    return a[1:]


def test_buffers_and_dlpack_are_not_copied():
    numbers, byte_buffer, values = array.array("d", [1, 2]), bytearray(b"ab"), np.arange(6.0)
    for argument in (numbers, byte_buffer, memoryview(numbers), DLPackExporter(values[::2])):
        increment_array(argument)
    assert (numbers.tolist(), byte_buffer, values.tolist()) == ([3, 4], b"bc", [1, 1, 3, 3, 5, 5])


def test_read_only_and_unsupported_arrays_are_rejected():
    read_only_array = np.zeros(3)
    increment_array(read_only_array)
    read_only_array.flags.writeable = False
    for argument in (read_only_array, b"abc"):
        with pytest.raises(ValueError, match="read-only"):
            increment_array(argument)
    for argument in (np.ma.masked_array([1.0]), np.zeros(3, ">f8"), np.zeros(3, object)):
        with pytest.raises(sdfg.UnsupportedError):
            increment_array(argument)


class CpuTensor(DLPackExporter):
    """A tensor whose `__cuda_array_interface__` raises on the CPU, as in PyTorch and JAX."""

    @property
    def __cuda_array_interface__(self):
        raise AttributeError("the array is not on a GPU")


class LazyTensor(CpuTensor):
    """A tensor with conjugate and negative bits that its exported memory does not reflect, as in
    PyTorch.
    """

    def __init__(self, values, bit):
        super().__init__(values)
        self.is_conj, self.is_neg = (lambda: bit == "conj"), (lambda: bit == "neg")

    resolve_conj = resolve_neg = None


def test_accepts_read_only_cpu_array_with_cuda_interface():
    values = np.arange(3.0)
    values.flags.writeable = False
    assert sdfg.kernel(lambda a: a * 2)(CpuTensor(values)).tolist() == [0, 2, 4]
    with pytest.raises(ValueError, match="read-only"):
        increment_array(CpuTensor(values))


@pytest.mark.parametrize("bit", ["conj", "neg"])
def test_tensor_with_lazy_bit_is_rejected_after_compilation(bit):
    assert increment_array(LazyTensor(np.zeros(2), None)).tolist() == [1]
    with pytest.raises(sdfg.UnsupportedError, match=f"resolve_{bit}"):
        increment_array(LazyTensor(np.zeros(2), bit))


def test_masked_array_error_suggests_passing_mask():
    with pytest.raises(sdfg.UnsupportedError, match="getmaskarray") as error_info:
        increment_array(np.ma.masked_array([1.0, 2.0], [True, False]))
    assert "asarray" not in str(error_info.value)


def test_results_own_their_buffers_without_reference_leaks():
    a = np.zeros(4)
    reference_count = sys.getrefcount(a)
    view = increment_array(a)
    assert view.base is a
    del view
    assert sys.getrefcount(a) == reference_count
    assert sdfg.kernel(lambda x: x)(a) is a

    @sdfg.kernel
    def split_range(n):
        values = np.arange(2 * n)
        return values[:n], values[n:]

    second_half = split_range(100_000)[1]
    gc.collect()
    split_range(100_000)[1][:] = 0
    assert second_half.tolist() == list(range(100_000, 200_000))


def test_invalid_calls_raise_descriptive_errors():
    with pytest.raises(TypeError, match="missing a required argument"):
        increment_array()
    with pytest.raises(TypeError, match="takes a function"):
        sdfg.kernel(np.sum)
    with pytest.raises(sdfg.UnsupportedError, match="no source"):
        sdfg.kernel(eval("lambda: 1"))()


def test_kernel_releases_gil():
    @sdfg.kernel
    def iterate_sine(progress, n):
        x = 0.5
        progress[0] = 1
        for _ in range(n):
            x = np.sin(x) + 1
        progress[1] = x

    iterate_sine(np.zeros(2), 1)
    progress, observed_states = np.zeros(2), set()
    worker = threading.Thread(target=iterate_sine, args=(progress, 20_000_000))
    worker.start()
    while worker.is_alive():
        observed_states.add((progress[0], progress[1]))
        time.sleep(0.001)
    assert (1, 0) in observed_states


def test_concurrent_first_calls_are_thread_safe():
    kernel, results = sdfg.kernel(lambda a: (a * 3).sum()), []
    threads = [
        threading.Thread(target=lambda: results.append(kernel(np.ones(9999)))) for _ in range(4)
    ]
    for method in (threading.Thread.start, threading.Thread.join):
        list(map(method, threads))
    assert results == [29997] * 4


def test_source_edited_after_import_is_never_compiled(tmp_path):
    module = import_source("def add_one(x): return x + 1\n", tmp_path)
    Path(module.__file__).write_text(Path(module.__file__).read_text().replace("+", "-"))
    with pytest.raises(sdfg.UnsupportedError, match="has changed since it was imported"):
        sdfg.kernel(module.add_one)(1)
    module = import_source("@sdfg.kernel\ndef add_one(x): return x + 1\n", tmp_path)
    Path(module.__file__).write_text("")
    assert module.add_one(1) == 2


SCRIPT = """
    import sys
    from helpers import weight
    @sdfg.kernel
    def kernel(a):
        return (a * weight()).sum()
    print(kernel(np.ones(100_000)), "islpy" in sys.modules)
"""


def test_disk_cache_hits_in_new_process(working_directory):
    environment = {
        "SDFG_CACHE_DIR": working_directory / "cache",
        "PYTHONDONTWRITEBYTECODE": 1,
        "OMP_NUM_THREADS": 2,
    }
    for weight, is_compiled in ((2, True), (2, False), (3, True), (2, False)):
        Path("helpers.py").write_text(f"def weight(): return {weight}\n")
        output, (region,) = run_script(SCRIPT, **environment)
        assert output.split() == [f"{weight}00000.0", str(is_compiled)]
        assert (region["region"], region["runs"], region["threads"]) == (
            f"{working_directory}/script.py:6",
            1,
            2,
        )
    for entry in Path("cache").iterdir():
        entry.write_bytes(entry.read_bytes()[:100])
    assert run_script(SCRIPT, **environment)[0].split() == ["200000.0", "True"]
    assert run_script(SCRIPT, SDFG_DISABLE=1) == ("200000.0 False\n", [])


def test_kernel_runs_without_cache_directory_and_after_fork(working_directory):
    script = """
        import multiprocessing
        @sdfg.kernel
        def total(a):
            return a.sum()
        total(np.ones(100_000))
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(total, [np.ones(100_000), np.ones(5, int)]))
    """
    Path("scratch").mkdir()
    output, _ = run_script(
        script, SDFG_CACHE_DIR="/dev/null/cache", TMPDIR=working_directory / "scratch"
    )
    assert output == "[np.float64(100000.0), np.int64(5)]\n"
    assert not os.listdir("scratch")


def test_kernel_compiles_in_ipython_and_command_string(working_directory):
    cells = [
        "import numpy as np, sdfg\n%precision 3\ndef weight(): return 2",
        "@sdfg.kernel\ndef f(a): return np.sum(a) * weight()",
        "print(f(np.ones(3)))",
        "def weight(): return 5",
        "print(f(np.ones(3)), sdfg.kernel(lambda x: x + 1)(1))",
    ]
    script = f"""
        from IPython.core.interactiveshell import InteractiveShell
        for cell in {cells!r}:
            InteractiveShell.instance().run_cell(cell, store_history=True).raise_error()
    """
    assert run_script(script, IPYTHONDIR=working_directory)[0].split() == ["6.0", "15.0", "2"]
    assert (
        run_command(sys.executable, "-c", "import sdfg; print(sdfg.kernel(lambda x: x * 2)(4))")
        == b"8\n"
    )


def test_missing_host_compiler_is_reported(working_directory):
    process = run_unchecked(
        sys.executable, "-c", "import sdfg; sdfg.kernel(lambda: 1)()", SDFG_CC="no-cc"
    )
    assert b"cannot find the host compiler no-cc" in process.stderr
