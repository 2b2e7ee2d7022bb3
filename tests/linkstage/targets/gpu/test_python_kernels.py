"""Tests of Python kernels with `target="cuda"` that need no GPU."""

import sys

import numpy as np
import pytest

import sdfg
from tests.linkstage.targets.gpu.mock_driver import MOCK_DIRECTORY, build_mock_driver
from tests.support.programs import PROJECT_ROOT, run_unchecked


class MockDeviceArray:
    def __init__(self, device=0):
        self._device = device

    @property
    def __cuda_array_interface__(self):
        return {"version": 3, "shape": (4,), "typestr": "<f8", "data": (4096, False)}

    def __dlpack_device__(self):
        return 2, self._device


def test_array_in_wrong_memory_space_is_rejected():
    with pytest.raises(TypeError, match=r"x is in host memory; pass cupy\.asarray"):
        sdfg.kernel(target="cuda")(lambda x: x + 1)(np.ones(4))
    cpu_kernel = sdfg.kernel(lambda x: x + 1)
    assert cpu_kernel(np.ones(4))[0] == 2
    with pytest.raises(TypeError, match="x is on a GPU"):
        cpu_kernel(MockDeviceArray())


def test_unsupported_device_and_target_are_rejected():
    with pytest.raises(ValueError, match="first GPU"):
        sdfg.kernel(target="cuda")(lambda x: x + 1)(MockDeviceArray(1))
    with pytest.raises(ValueError, match="not 'fpga'"):
        sdfg.kernel(target="fpga")


def test_kernels_run_on_mock_cuda_and_cupy(working_directory):
    process = run_unchecked(
        *(sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"),
        *(MOCK_DIRECTORY.with_name("nvidia_tests.py"), "-k", "not stream and not tensors"),
        PYTHONPATH=f"{MOCK_DIRECTORY}:{PROJECT_ROOT}",
        **build_mock_driver(working_directory),
    )
    assert process.returncode == 0 and b"skipped" not in process.stdout, process.stdout.decode()
