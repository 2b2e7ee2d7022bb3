"""GPU kernels match the baseline bit for bit, and a program without a device runs on the CPU."""

import shutil

import pytest

from tests.linkstage.targets.gpu import random_time_loops
from tests.support.programs import (
    PROJECT_ROOT,
    read_report,
    require_tool,
    run_command,
    run_unchecked,
    run_with_stats,
)

pytestmark = pytest.mark.slow

PROGRAM_TEMPLATE = """\
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
void work(int n, double (*a)[n], double (*b)[n], double (*c)[n], double *out) {
  BODY
}
int main(int argc, char **argv) {
  int n = atoi(argv[1]);
  double (*a)[n] = calloc(3 * n + 1, sizeof *a), out[2] = {0};
  for (volatile int i = 0; i < 3 * n * n; i++) a[0][i] = (i * 37 % 101) / 7.0 - 5;
  work(n, a, a + n, a + 2 * n, out);
  fwrite(a, sizeof *a, 3 * n, stdout);
  printf("%a %a\\n", out[0], out[1]);
}
"""
FULL_NEST = "for (int i = 0; i < n; i++) for (int j = 0; j < n; j++)"
INTERIOR_NEST = "for (int i = 1; i < n - 1; i++) for (int j = 1; j < n - 1; j++)"
MATMUL = f"{FULL_NEST} for (int k = 0; k < n; k++) c[i][j] += a[i][k] * b[k][j];"
STENCIL = f"{INTERIOR_NEST} b[i][j] = a[i - 1][j] + a[i + 1][j] * a[i][j - 1] / (9 + a[i][j + 1]);"
SWEEP = """for (int j = 0; j < n; j++) { double column[n];
    column[0] = a[0][j];
    for (int i = 1; i < n; i++) column[i] = a[i][j] + column[i - 1] / 3;
    for (int i = 0; i < n; i++) b[i][j] = column[n - 1 - i]; }"""
REDUCTION = f"""double most = 0; long count = 0;
  {FULL_NEST} {{ most = fmax(most, a[i][j] * b[i][j]); count += c[i][j] > 1; }}
  out[0] = most, out[1] = count;"""
ROW_MAXIMA = """for (int i = 0; i < n; i++) { double most = -9; int count = 0;
    for (int j = 0; j < n; j++) if (a[i][j] > most) most = a[i][j];
    for (int j = 0; j < n; j++) count += b[j][i] > most / 2;
    for (int j = 0; j < n; j++) c[i][j] = most * count + j; }"""


def create_program(body):
    return {"main.c": PROGRAM_TEMPLATE.replace("BODY", body)}


@pytest.mark.parametrize(
    ("body", "expected_fragment"),
    [
        (MATMUL, "SDFG_BARRIER;"),
        (STENCIL, "i_tile"),
        (SWEEP, "sdfg_private +"),
        (f"{INTERIOR_NEST} b[j][i] = a[j][i] + b[j - 1][i] / 3;", "b_2_ = "),
        (REDUCTION, "most_parts"),
        (ROW_MAXIMA, "j_part"),
        (
            f"for (int t = 0; t < 3; t++) {{ {STENCIL} {INTERIOR_NEST} a[i][j] = b[i][j]; }}",
            "kernel_1",
        ),
        (
            f"for (int t = 0; t < 9; t++) {{ {FULL_NEST} a[i][j] /= 2; if (a[0][0] > -1) break; }}",
            "",
        ),
    ],
    ids=[
        "matmul",
        "stencil",
        "private array",
        "sweep",
        "reduction",
        "row reductions",
        "time loop",
        "break",
    ],
)
def test_gpu_kernel_matches_baseline(build_for_gpu, working_directory, body, expected_fragment):
    compare_outputs = build_for_gpu(create_program(body), "--sdfg-save-temps=temps")
    for size in ("3", "67", "130"):
        assert compare_outputs(size).sum_counter("runs") > 0
    kernel_source = "".join(
        path.read_text() for path in working_directory.glob("temps/*.device.[ch][lui]*")
    )
    assert expected_fragment in kernel_source.partition("sdfg_kernel_0")[2]


def test_fully_overwritten_array_is_not_uploaded(build_for_gpu):
    result = build_for_gpu(create_program(f"{FULL_NEST} b[i][j] = 2 * a[i][j];"))("50")
    assert (result.sum_counter("bytes_to_device"), result.sum_counter("bytes_to_host")) == (
        20000,
        20000,
    )


def test_sum_is_offloaded_only_with_reassociation(build_for_gpu):
    files = create_program(f"double sum = 0; {FULL_NEST} sum += (int)a[i][j]; *out = sum;")
    assert build_for_gpu(files)("70").sum_counter("runs") == 0
    assert "cannot be reordered" in read_report("optimized")["main.c:5"]["not_offloaded"]
    assert build_for_gpu(files, "--sdfg-reassociate")("70").sum_counter("runs") == 1


def test_host_math_option_keeps_libm_calls_on_cpu(build_for_gpu):
    assert (
        build_for_gpu(create_program(f"{FULL_NEST} b[i][j] = exp(a[i][j]);"), "--sdfg-host-math")(
            "70"
        ).regions
        == []
    )


def test_region_below_offload_threshold_runs_on_cpu(working_directory, gpu_target):
    (working_directory / "main.c").write_text(create_program(STENCIL)["main.c"])
    run_command(
        "sdfg-cc",
        "-O2",
        f"--sdfg-target={gpu_target}",
        "--sdfg-strict",
        "main.c",
        "-o",
        "optimized",
    )
    assert count_runs_by_target(gpu_target, "300") == {gpu_target: 0, "cpu": 1}


def count_runs_by_target(target, size):
    regions = run_with_stats("./optimized", size).regions
    return {
        name: sum(region["runs"] for region in regions if region["target"] == name)
        for name in (target, "cpu")
    }


def test_missing_device_warns_once_and_falls_back_to_cpu(build_for_gpu, working_directory):
    build_for_gpu(random_time_loops.generate_program(0))
    (working_directory / "none").mkdir()
    process = run_unchecked(
        "./optimized", OCL_ICD_VENDORS=working_directory / "none", CUDA_VISIBLE_DEVICES=""
    )
    assert (process.returncode, process.stdout) == (0, run_command("./baseline"))
    assert process.stderr.count(b"sdfg: running on the CPU, since there is no usable") == 1


def test_missing_cuda_toolkit_is_reported(working_directory):
    (working_directory / "main.c").write_text(create_program(STENCIL)["main.c"])
    run_command("sdfg-cc", "-O2", "-c", "main.c")
    (working_directory / "bin").mkdir()
    for tool in ("gcc", "as", "ld"):
        (working_directory / "bin" / tool).symlink_to(shutil.which(tool))
    command = (shutil.which("sdfg-cc"), "--sdfg-target=cuda", "main.o", "-o", "optimized")
    process = run_unchecked(*command, PATH=working_directory / "bin")
    assert process.returncode and b"needs nvcc; install NVIDIA's CUDA toolkit" in process.stderr
    assert not (working_directory / "optimized").exists()


# The CUDA toolkit is too large to require, so it is tested only where it is installed.
@pytest.mark.parametrize("dialect", ["hip", "cuda"] if shutil.which("nvcc") else ["hip"])
def test_hip_and_cuda_dialects_compile(working_directory, dialect):
    require_tool({"hip": "hipcc", "cuda": "nvcc"}[dialect])
    (working_directory / "main.c").write_text(
        create_program(f"{MATMUL} {SWEEP} {REDUCTION}")["main.c"]
    )
    run_command("gcc", "-O2", "main.c", "-o", "baseline", "-lm")
    run_command(
        "sdfg-cc",
        "-O2",
        f"--sdfg-target={dialect}",
        "--sdfg-strict",
        "main.c",
        "-o",
        "optimized",
        "-lm",
    )
    assert "offloaded" in read_report("optimized")["main.c:5"]["done"]
    assert run_command("./optimized", "40") == run_command("./baseline", "40")


@pytest.mark.parametrize("name", ["plate_cooling", "tumour_growth"])
def test_offloaded_sample_matches_baseline(name, working_directory, gpu_target):
    require_tool("make")
    require_tool("gfortran")
    flags = f"--sdfg-strict --sdfg-force --sdfg-host-math --sdfg-target={gpu_target}"
    for program, c_compiler, fortran_compiler in (
        ("baseline", "gcc", "gfortran"),
        ("optimized", "sdfg-cc", "sdfg-f90"),
    ):
        shutil.copytree(PROJECT_ROOT / "samples" / name, program + "-build")
        run_command(
            "make",
            "-B",
            "-C",
            program + "-build",
            f"CC={c_compiler}",
            f"FC={fortran_compiler}",
            SDFGFLAGS=flags,
        )
        shutil.move(f"{program}-build/{name}", program)
    assert run_command("./optimized", "60", "3") == run_command("./baseline", "60", "3")
    assert count_runs_by_target(gpu_target, "60")[gpu_target] > 0
