"""A region falls back to the CPU when its device fails or runs out of memory, and the program
completes.
"""

import json
from pathlib import Path

import pytest

from tests.linkstage.targets.gpu.mock_driver import build_mock_driver
from tests.linkstage.targets.gpu.test_data_scopes import create_c_time_loop
from tests.linkstage.targets.gpu.test_kernels import (
    FULL_NEST,
    INTERIOR_NEST,
    STENCIL,
    SWEEP,
    create_program,
)
from tests.support.programs import build_offloaded, run_command, run_unchecked

TIME_LOOP = f"""for (int t = 0; t < 3; t++) {{ {STENCIL} {INTERIOR_NEST} a[i][j] += b[i][j];
    out[0] += a[1][1]; }}"""
GROWING_ARRAY = f"""for (int t = 1; t < 4; t++) {{ double sums[t * n * n];
    {FULL_NEST} sums[t * (i * n + j)] = a[i][j] + t;
    {FULL_NEST} a[i][j] += sums[t * (j * n + i)]; }}"""


@pytest.fixture
def build_for_mock_cuda(working_directory, monkeypatch):
    for name, value in build_mock_driver(working_directory).items():
        monkeypatch.setenv(name, value)
    return lambda files: build_offloaded("cuda", files)


def run_with_fault(*command, **environment):
    """Run `command` and assert that it prints the baseline's output. Return stderr and the number
    of region runs on the device.
    """
    process = run_unchecked(*command, SDFG_STATS="stats.json", **environment)
    assert (process.returncode, process.stdout) == (0, run_command("./baseline", command[-1])), (
        process.stderr
    )
    regions = json.loads(Path("stats.json").read_text())
    return process.stderr, sum(region["runs"] for region in regions if region["target"] != "cpu")


def test_driver_failure_discards_partial_results(build_for_mock_cuda):
    assert build_for_mock_cuda(create_program(TIME_LOOP))("40").sum_counter("runs") == 1
    faults = ("cuLaunchKernel 1", "cuLaunchKernel 5", "cuCtxSynchronize 1", "cuModuleLoadData 1")
    for fault in (*faults, "cuMemcpyHtoD_v2 2", "cuMemcpyDtoH_v2 1", "cuMemAlloc_v2 3"):
        stderr, run_count = run_with_fault("./optimized", "40", MOCK_FAULT=fault)
        assert run_count == 0
        assert stderr.count(b"running on the CPU") == 1 and fault.split()[0].encode() in stderr


def test_driver_failure_keeps_results_of_earlier_regions(build_for_mock_cuda):
    build_for_mock_cuda(create_c_time_loop('b[70 + t] += 1; puts("");'))
    for launch_number in (2, 6, 7):
        stderr, run_count = run_with_fault(
            "./optimized", "4", MOCK_FAULT=f"cuLaunchKernel {launch_number}"
        )
        assert run_count == launch_number - 1 and b"running on the CPU" in stderr
    # The fifth upload is of the element that the host has stored to.
    stderr, run_count = run_with_fault("./optimized", "9", MOCK_FAULT="cuMemcpyHtoD_v2 5")
    assert 0 < run_count < 27 and b"running on the CPU" in stderr


def test_grid_shrinks_to_fit_private_arrays(build_for_mock_cuda):
    build_for_mock_cuda(create_program(SWEEP))
    array_bytes = 200 * 200 * 8
    memory_bytes = 2 * array_bytes + array_bytes // 4
    assert run_with_fault("./optimized", "200", MOCK_MEMORY_BYTES=memory_bytes) == (b"", 1)
    stderr, run_count = run_with_fault("./optimized", "200", MOCK_MEMORY_BYTES=array_bytes)
    assert run_count == 0 and b"out of memory" in stderr


def test_launch_reclaims_cached_device_allocations(build_for_mock_cuda):
    # The second region's array is too small to reuse the first one's block.
    second_region = "for (int i = 0; i < n / 3; i++) for (int j = 0; j < n; j++) b[i][j] = j;"
    build_for_mock_cuda(create_program(f'{FULL_NEST} a[i][j] += 1; puts(""); {second_region}'))
    array_bytes = 200 * 200 * 8
    limits = {
        "MOCK_MEMORY_BYTES": 2 * array_bytes,
        "MOCK_STACK_BYTES": array_bytes * 3 // 4,
    }
    assert run_with_fault("./optimized", "200", **limits) == (b"", 2)


def test_allocation_failure_inside_region_falls_back(build_for_mock_cuda):
    assert build_for_mock_cuda(create_program(GROWING_ARRAY))("50").sum_counter("runs") > 0
    stderr, _ = run_with_fault("./optimized", "50", MOCK_MEMORY_BYTES=50 * 50 * 8 * 7 // 2)
    assert b"out of memory" in stderr


@pytest.mark.parametrize("device", ["opencl", "fpga"])
def test_address_space_limit_keeps_program_on_cpu(working_directory, device):
    build_offloaded(device, create_program(STENCIL))
    stderr, run_count = run_with_fault("sh", "-c", 'ulimit -v 300000; exec ./optimized "$0"', "40")
    assert run_count == 0 and b"address-space limit is too low" in stderr
