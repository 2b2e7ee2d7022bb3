"""Each kind of HLS kernel matches the baseline build bit for bit in the C simulation."""

import json
import os
from contextlib import chdir
from pathlib import Path

import pytest

from tests.linkstage.targets.fpga import random_stencils
from tests.linkstage.targets.fpga.kernels import KINDS, PROGRAMS
from tests.support.programs import build_offloaded, read_report, run_command, run_unchecked

pytestmark = pytest.mark.slow

EXPECTED_DESCRIPTIONS = {
    "plate": "steps of the loop",
    "cube": "a pipeline of",
    "chain": "a pipeline of",
    "product": "processing elements",
    "sweep": "interleaved sweeps",
}


@pytest.fixture(scope="module", params=PROGRAMS)
def simulation_build(request, tmp_path_factory):
    with chdir(directory := tmp_path_factory.mktemp(request.param)):
        return directory, build_offloaded("fpga", PROGRAMS[request.param])


@pytest.fixture
def compare_kernel(simulation_build):
    with chdir(simulation_build[0]):
        yield lambda kind, *sizes: simulation_build[1](str(KINDS.index(kind)), *map(str, sizes))


def read_estimates():
    entries = json.loads(run_command("sdfg", "report", "--json", "optimized"))
    return {estimate["kernel"]: estimate for entry in entries for estimate in entry["estimates"]}


def get_launched_kernels(result):
    """Return the kernel statistics of `result`, except for the Fortran program's array
    initialization.
    """
    regions = (
        region
        for region in result.regions
        if region["region"] not in ("main.f90:12", "main.f90:13")
    )
    return [kernel for region in regions for kernel in region.get("kernels", ())]


@pytest.mark.parametrize("kind", KINDS)
def test_hls_kernel_matches_baseline(compare_kernel, kind):
    kernel_estimates = read_estimates()
    for size, step_count in ((37, 5), (8, 1), (5, 8), (66 if kind == "cube" else 270, 3)):
        kernels = get_launched_kernels(compare_kernel(kind, size, step_count))
        assert EXPECTED_DESCRIPTIONS[kind] in kernel_estimates[kernels[0]["kernel"]]["what"]
        assert len(kernels) == 1 or kind == "sweep"
    compare_kernel(kind, 1, 0)


@pytest.mark.parametrize("kind", ["plate", "chain"])
def test_launch_reads_each_input_once_as_estimated(compare_kernel, kind):
    size = 256  # The size that the report's estimates assume.
    (kernel,) = get_launched_kernels(compare_kernel(kind, size, 9))
    estimate, launch_count = read_estimates()[kernel["kernel"]], kernel["launches"]
    assert launch_count < 9
    read_ports = [port for port in kernel["ports"] if "bytes_read" in port]
    assert len({port["array"] for port in read_ports}) == len(read_ports) > 0
    for port in read_ports:
        assert 0.98 < port["bytes_read"] / (launch_count * 8 * size**2) < 1.001
    for counter in ("bytes_read", "bytes_written"):
        measured_bytes = sum(port.get(counter, 0) for port in kernel["ports"])
        assert measured_bytes == pytest.approx(launch_count * estimate[counter], rel=0.03)


def test_undersized_fifo_reports_deadlock(compare_kernel):
    process = run_unchecked(
        "./optimized", str(KINDS.index("chain")), "300", "1", SDFG_FIFO_DEPTH=16
    )
    assert process.returncode != 0 and not process.stdout
    for fragment in (b"there is a deadlock", b"which is full", b"which is empty", b"the region at"):
        assert fragment in process.stderr


@pytest.mark.parametrize("seed", range(*map(int, os.environ.get("SEEDS", "0:3").split(":"))))
def test_random_stencil_sequence_matches_baseline(working_directory, seed):
    files, argument_lists = random_stencils.generate_program(seed)
    compare_outputs = build_offloaded("fpga", files)
    has_run = sum(compare_outputs(*sizes).sum_counter("runs") for sizes in argument_lists) > 0
    assert has_run or files["run.c"].count("for") == 1


WIDE_ROW_PROGRAM = """\
#include <stdio.h>
#include <stdlib.h>
__attribute__((noinline)) void blur(int n, double a[][n], double b[][n], double c[][n]) {
  for (int i = 2; i < 10; i++) for (int j = 0; j < n; j++) b[i][j] = a[i - 2][j] + a[i + 2][j];
  for (int i = 3; i < 9; i++) for (int j = 0; j < n; j++) c[i][j] = b[i + 1][j] * a[i - 1][j];
}
int main(int argc, char **argv) {
  int n = atoi(argv[1]);
  double *all = calloc(36L * n, sizeof *all);
  for (volatile int i = 0; i < 12 * n; i++) all[i] = i % 11;
  blur(n, (void *)all, (void *)(all + 12 * n), (void *)(all + 24 * n));
  fwrite(all, sizeof *all, 36L * n, stdout);
}
"""


def test_row_longer_than_line_buffer_falls_back_to_cpu(working_directory):
    compare_outputs = build_offloaded("fpga", {"wide.c": WIDE_ROW_PROGRAM})
    assert "a row fits buffers of 8192 elements" in read_report("optimized")["wide.c:4"]["guards"]
    assert [compare_outputs(str(n)).sum_counter("runs") for n in (8192, 8193)] == [1, 0]


def test_constant_sizes_give_exact_estimates_and_small_buffers(working_directory):
    compare_outputs = build_offloaded(
        "fpga", {"wide.c": WIDE_ROW_PROGRAM.replace("atoi(argv[1])", "40")}, "--sdfg-save-temps=t"
    )
    (estimate,) = read_estimates().values()
    (kernel,) = get_launched_kernels(compare_outputs())
    port_bytes = [port.get("bytes_read") or port["bytes_written"] for port in kernel["ports"]]
    assert (estimate["bytes_read"], estimate["bytes_written"]) == (12 * 320, 14 * 320)
    assert port_bytes[0] - estimate["bytes_read"] in (0, 64) and sum(port_bytes[1:]) == 14 * 320
    assert "a_line_1[" in Path("t/fpga", kernel["kernel"] + ".cpp").read_text()
    assert estimate["urams"] == 0
