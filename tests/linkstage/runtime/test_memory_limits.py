"""Generated code bounds its scratch memory, and falls back when an allocation fails."""

import re
import sys
from pathlib import Path

import pytest

from tests.support.programs import (
    FORCED_OPTIONS,
    STRICT_OPTIONS,
    compare_builds,
    run_command,
    run_unchecked,
    run_with_stats,
)

pytestmark = pytest.mark.fault_case

PROGRAM_DIRECTORY = Path(__file__).parent / "programs"


def build_test_program(name, options=STRICT_OPTIONS):
    run_command("gcc", "-O2", PROGRAM_DIRECTORY / name, "-o", "baseline", "-lm")
    run_command("sdfg-cc", "-O2", *options, PROGRAM_DIRECTORY / name, "-o", "optimized", "-lm")


def run_with_limit(ulimit_option, thread_count):
    return run_with_stats(
        "bash", "-c", f"ulimit {ulimit_option}; exec ./optimized", thread_count=thread_count
    )


def measure_peak_megabytes(program, thread_count):
    process = run_unchecked(program, OMP_NUM_THREADS=thread_count)
    return process.stdout, int(re.search(rb"(\d+) MB", process.stderr)[1])


def test_copies_of_large_private_array_are_bounded(working_directory):
    build_test_program("private_array_memory.c")
    expected, baseline_megabytes = measure_peak_megabytes("./baseline", 1)
    for thread_count, extra_megabytes in ((1, 16), (16, 256 + 16)):
        output, megabytes = measure_peak_megabytes("./optimized", thread_count)
        assert output == expected and megabytes < baseline_megabytes + extra_megabytes
    limited_run = run_with_limit("-v 200000", thread_count=16)
    assert (limited_run.output, limited_run.sum_counter("runs"), limited_run.max_threads) == (
        expected,
        1,
        2,
    )


def test_region_falls_back_if_skewed_copy_does_not_fit(working_directory):
    build_test_program("scratch_limit.c")
    expected = run_command("./baseline")
    for ulimit_option in ("-v 220000", "-d 220000"):
        limited_run = run_with_limit(ulimit_option, thread_count=2)
        assert (limited_run.output, limited_run.sum_counter("fallbacks") > 0) == (expected, True)
    unlimited_run = run_with_stats("./optimized")
    assert (unlimited_run.output, unlimited_run.sum_counter("fallbacks")) == (expected, 0)


def test_worker_stacks_leave_address_space_to_program(working_directory):
    build_test_program("worker_stacks.c")
    for kilobytes in (250000, 500000):
        limited_run = run_with_limit(f"-v {kilobytes}", thread_count=64)
        assert limited_run.output == run_command("./baseline") and limited_run.max_threads > 4


def test_prologue_bounds_loop_variant_scratch_sizes(working_directory):
    result = compare_builds("-O2", PROGRAM_DIRECTORY / "scratch_sizes.c")
    source_lines = (PROGRAM_DIRECTORY / "scratch_sizes.c").read_text().splitlines()
    loop_lines = [
        number for number, line in enumerate(source_lines, 1) if line.startswith("  for (int row")
    ]
    thread_counts = {
        int(region["region"].rpartition(":")[2]): region["threads"] for region in result.regions
    }
    assert [thread_counts.get(line) for line in loop_lines] == [5, 5, 5, None]
    for free_bytes in (5 << 20, 10 << 20):
        limited_run = run_with_stats("./optimized", str(free_bytes), thread_count=5)
        assert limited_run.output == run_command("./baseline", str(free_bytes))


LARGE_THREAD_LOCAL = r"""
#include <stdio.h>
__thread char buffer[20 << 20];
static double values[100000];
int main(void) {
  for (int i = 0; i < 100000; i++) values[i] = 1 / (i + 0.5);
  fwrite(values, 1, sizeof values, stdout), puts(buffer);
}
"""


def test_workers_start_in_program_with_large_thread_local_data(working_directory):
    Path("main.c").write_text(LARGE_THREAD_LOCAL)
    assert compare_builds("-O2", "main.c", options=FORCED_OPTIONS).max_threads == 5
    assert run_with_stats("./optimized", thread_count=64).max_threads == 1 + 256 // 20


KERNELS = """
import resource
import numpy as np, sdfg

def sweep(grid, sweep_count):
    for _ in range(sweep_count):
        for i in range(1, grid.shape[0] - 1):
            for j in range(1, grid.shape[1] - 1):
                grid[i, j] = 0.25 * (grid[i-1, j] + grid[i+1, j] + grid[i, j-1] + grid[i, j+1])

@sdfg.kernel
def pick_prefix_sum(length, index):
    sums = np.zeros(length)
    for i in range(1, length):
        sums[i] = sums[i - 1] + i
    return sums[index]

@sdfg.kernel
def chain_prefix_sums(values):
    first = np.cumsum(values)
    second = np.cumsum(first[::-1])
    third = np.cumsum(second[::-1])
    fourth = np.cumsum(third[::-1])
    return fourth[0] + fourth[-1]

ones = np.ones(5 << 20)
chain_prefix_sums(ones[:100])
expected_sum = chain_prefix_sums.__wrapped__(ones)
kernel = sdfg.kernel(sweep)
grid = np.random.default_rng(0).random((1500, 1500))
expected = grid.copy()
kernel(expected, 10)
assert pick_prefix_sum(1000, 3) == 6
with open("/proc/self/statm") as file:
    used_bytes = int(file.read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used_bytes + ones.nbytes * 5 // 2, -1))
assert chain_prefix_sums(ones) == expected_sum
try:
    pick_prefix_sum(1 << 26, 3)
except MemoryError as error:
    print(error)
reserved = []  # This takes what the failed allocation has released from the cache.
try:
    while True:
        reserved.append(np.empty(1 << 19))
except MemoryError:
    reserved.pop()
kernel(grid, 10)
del reserved
print(np.array_equal(grid, expected), pick_prefix_sum(1000, 4))
"""


def test_kernel_raises_memory_error_only_for_user_arrays(working_directory):
    Path("main.py").write_text(KERNELS)
    result = run_with_stats(sys.executable, "main.py", thread_count=4)
    assert result.output == b"Unable to allocate 536870912 bytes for an array\nTrue 10.0\n"
    assert result.sum_counter("runs") == 7
