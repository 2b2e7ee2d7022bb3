"""Linking for an FPGA board or its C simulation, resource budgets, and device residency between
kernels.
"""

import json
import os
import re
from pathlib import Path

import pytest

from tests.linkstage.targets.fpga.kernels import KINDS, PROGRAMS
from tests.linkstage.targets.gpu.test_data_scopes import create_c_time_loop
from tests.support.programs import (
    STRICT_OPTIONS,
    build_offloaded,
    read_report,
    require_tool,
    run_command,
    run_unchecked,
    run_with_stats,
)
from tests.support.projects import write_sources

pytestmark = pytest.mark.slow

MOCK_DIRECTORY = Path(__file__).with_name("mocks")
LINK_COMMAND = ("sdfg-cc", "-O2", *STRICT_OPTIONS, "--sdfg-target=fpga")
SUM_PROGRAM = """\
#include <stdio.h>
__attribute__((noinline)) double total(int n, double *a) {
  double sum = 0;
  for (int i = 0; i < n; i++) sum += a[i] = 1.0 / (i + 1);
  return sum;
}
int main(int argc, char **argv) { static double a[90000]; printf("%a\\n", total(90000 / argc, a)); }
"""


def test_simulation_link_prints_one_note_and_saves_design(working_directory):
    write_sources({"sum.c": SUM_PROGRAM})
    process = run_unchecked(*LINK_COMMAND, "--sdfg-save-temps=temps", "sum.c", "-o", "optimized")
    (note,) = process.stderr.splitlines()
    assert b"C simulation" in note
    run_command("gcc", "-O2", "sum.c", "-o", "baseline")
    result = run_with_stats("./optimized")
    assert result.output == run_command("./baseline")
    assert [region["runs"] for region in result.regions if region["target"] == "fpga"] == [1]
    assert {"Makefile", "link.cfg", "sdfg_hls.h"} < set(os.listdir("temps/fpga"))
    assert re.search(
        rb"estimated for one launch: [\d,]+ cycles", run_command("sdfg", "report", "optimized")
    )


def test_vitis_build_runs_through_opencl(working_directory, monkeypatch):
    require_tool("g++")
    require_tool("make")
    monkeypatch.setenv("PATH", str(MOCK_DIRECTORY), prepend=os.pathsep)
    monkeypatch.setenv("VPP_LOG", str(log := working_directory / "log"))
    write_sources(files := PROGRAMS["c"])
    run_command("gcc", "-O2", *files, "-o", "baseline")
    run_command(
        "gcc", "-w", "-shared", "-fPIC", MOCK_DIRECTORY / "opencl.c", "-o", "libOpenCL.so.1"
    )
    link_command = (
        *LINK_COMMAND,
        "--sdfg-force",
        "--sdfg-arch=u250",
        "--sdfg-save-temps=temps",
        *files,
        "-o",
        "optimized",
    )
    run_command(*link_command)
    build_log = log.read_text()
    assert build_log.endswith("xilinx_u250_gen3x16_xdma_4_1_202210_1 kernels.xclbin\n")
    for kind in map(str, range(len(KINDS))):
        process = run_unchecked(
            "./optimized", kind, "21", "5", LD_LIBRARY_PATH=working_directory, SDFG_STATS="stats"
        )
        # AMD's models add output.
        assert process.stdout.startswith(run_command("./baseline", kind, "21", "5"))
        assert process.stderr.startswith(b"bank 0\nbank 1\nbank 2\n")
        assert any(
            region["runs"]
            for region in json.loads(Path("stats").read_text())
            if region["target"] == "fpga"
        )
    fallback_process = run_unchecked("./optimized", "0", "21", "5")
    assert fallback_process.stdout == run_command("./baseline", "0", "21", "5")
    assert fallback_process.stderr.count(b"running on the CPU") == 1
    run_command(*link_command)
    assert log.read_text() == build_log
    command_count = run_command("make", "-n", "-C", "temps/fpga", "TARGET=hw_emu").count(b"v++ -")
    assert command_count == len(build_log.splitlines())


def test_long_file_name_fits_xclbin_instance_name(working_directory, monkeypatch):
    require_tool("g++")
    monkeypatch.setenv("PATH", str(MOCK_DIRECTORY), prepend=os.pathsep)
    monkeypatch.setenv("VPP_LOG", str(working_directory / "log"))
    file_name = "shallow_water_flux_limiter.c"
    write_sources({file_name: "/**/\n" * 12000 + SUM_PROGRAM})
    run_command(*LINK_COMMAND, "--sdfg-force", file_name, "-o", "optimized")
    assert re.search(r" sdfg_shallow_wa_12004_\w{8}\.xo", (working_directory / "log").read_text())


def test_vitis_failure_output_is_reported(working_directory, monkeypatch):
    write_sources({"sum.c": SUM_PROGRAM, "v++": "#!/bin/sh\necho no licence; exit 1\n"})
    Path("v++").chmod(0o755)
    monkeypatch.setenv("PATH", str(working_directory), prepend=os.pathsep)
    process = run_unchecked(*LINK_COMMAND, "sum.c", "-o", "optimized")
    assert (
        process.returncode == 1
        and b"no licence" in process.stderr
        and b"Traceback" not in process.stderr
    )


def test_unknown_board_error_lists_supported_boards(working_directory):
    write_sources({"sum.c": SUM_PROGRAM})
    process = run_unchecked(*LINK_COMMAND, "--sdfg-arch=u999", "sum.c", "-o", "optimized")
    assert process.returncode == 1 and b"u50, u55c, u280, u200, u250" in process.stderr


@pytest.mark.parametrize(("board", "dsp_count"), [("u50", 5952), ("u250", 12288)])
def test_matmul_dsp_usage_scales_with_board(working_directory, board, dsp_count):
    write_sources({"solvers.c": PROGRAMS["c"]["solvers.c"]})
    exclude_options = [f"--sdfg-exclude={name}" for name in ("plate", "cube", "laplace", "sweep")]
    run_command(*LINK_COMMAND, f"--sdfg-arch={board}", *exclude_options, "-c", "solvers.c")
    (estimate,) = read_report("solvers.o")["solvers.c:24"]["estimates"]
    assert dsp_count / 8 < estimate["dsps"] < dsp_count / 4


def test_arrays_stay_device_resident_between_kernels(working_directory):
    compare_outputs = build_offloaded("fpga", create_c_time_loop('printf("%a\\n", b[77]);'))
    short_run, long_run = compare_outputs("3"), compare_outputs("13")
    assert long_run.sum_counter("runs") >= short_run.sum_counter("runs") + 20
    assert long_run.sum_counter("bytes_to_device") == short_run.sum_counter("bytes_to_device")
    assert long_run.sum_counter("bytes_to_host") == short_run.sum_counter("bytes_to_host") + 80


def test_regions_beyond_resource_budget_stay_on_cpu(working_directory):
    names = [f"step{number}" for number in range(9)]
    loop = "for (int i = 0; i < n; i++) b[i] += a[i] * c[i] / {};"
    parameters = "(int n, double *a, double *b, double *c)"
    kernels = "".join(
        f"void {x}{parameters} {{ {loop.format(3 + index)} }}\n" for index, x in enumerate(names)
    )
    calls = "".join(f'{x}(9000, a, b, c); puts(""); {x}(9000, b, a, c); puts("");\n' for x in names)
    main = f"""#include <stdio.h>
    void {", ".join(x + parameters for x in names)};
    static double a[9000] = {{1}}, b[9000], c[9000] = {{0.5}};
    int main(void) {{ for (int t = 0; t < 3; t++) {{\n{calls}}} printf("%a\\n", b[0]); }}"""
    result = build_offloaded(
        "fpga", {"k.c": kernels, "main.c": main}, "--sdfg-arch=u250", is_forced=False
    )()
    assert result.sum_counter("runs") > 0
    assert b"of higher priority, the u250 would need" in run_command("sdfg", "report", "optimized")
    estimates = {
        x["kernel"]: x for entry in read_report("optimized").values() for x in entry["estimates"]
    }
    assert 0 < sum(x["ports"] for x in estimates.values()) <= 15
