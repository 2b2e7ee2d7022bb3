"""`--sdfg-verify` and `sdfg verify` accept correct code, and detect an incorrect pass."""

import re
import signal

import pytest

from tests.support.programs import run_command, run_unchecked, run_with_stats
from tests.support.projects import create_c_main
from tests.support.smoothing import (
    DECREMENT_STOP,
    INCREMENT_STOP,
    MARK_ALL_PARALLEL,
    SMOOTH_C,
    SMOOTH_FORTRAN,
    WRONG_FACTOR,
    build_optimized,
    write_user_pass,
)

pytestmark = pytest.mark.usefixtures("working_directory")
MISMATCH_PATTERN = r"should be (\S+), but is ([^\s;]+)"
MAXIMUM_PROGRAM = {
    "k.c": """
        double largest(int n, double *a) {
          double most = 0;
          for (int i = 0; i < n; i++) if (0.25 * a[i] > most) most = 0.25 * a[i];
          return most;
        }""",
    **create_c_main('printf("%a", largest(cells, a));', "double largest(int, double *);"),
}


def assert_verification_aborts(pattern):
    process = run_unchecked("./optimized")
    assert process.returncode == -signal.SIGABRT
    match = re.search(pattern, process.stderr.decode())
    assert match, process.stderr
    return match


@pytest.mark.parametrize("target", ["cpu", "opencl"])
@pytest.mark.parametrize(
    "files", [SMOOTH_C, SMOOTH_FORTRAN, MAXIMUM_PROGRAM], ids=["c", "f", "scalar"]
)
def test_correct_program_passes_runtime_verification(files, target):
    build_optimized(files, "--sdfg-verify", f"--sdfg-target={target}")
    result = run_with_stats("./optimized")
    assert result.output == run_command("./optimized", SDFG_DISABLE=1)
    assert any(region["runs"] and region["target"] == target for region in result.regions)


@pytest.mark.parametrize(
    ("files", "element"),
    [
        (SMOOTH_C, r"k.c:4: to\[\d+\]"),
        (SMOOTH_FORTRAN, r"k.f90:4: to\(2, 2\), counting from 1,"),
        (MAXIMUM_PROGRAM, "k.c:3: most"),
    ],
    ids=["c", "fortran", "scalar"],
)
def test_wrong_value_is_reported_offline_and_at_runtime(files, element):
    build_optimized(files, "--sdfg-verify", option := write_user_pass(WRONG_FACTOR))
    process = run_unchecked("sdfg", "verify", "optimized", option)
    assert process.returncode == 1
    offline_match = re.search(
        f"error: careless changes a result: {element} {MISMATCH_PATTERN}", process.stdout.decode()
    )
    assert float(offline_match[1]) != float(offline_match[2])
    runtime_match = assert_verification_aborts(f"{element} {MISMATCH_PATTERN}")
    assert float(runtime_match[2]) == 2 * float(runtime_match[1]) != 0


@pytest.mark.parametrize(
    "miscompilation", [DECREMENT_STOP, INCREMENT_STOP], ids=["missing", "extra"]
)
def test_missing_or_extra_store_is_reported_offline_and_at_runtime(miscompilation):
    build_optimized(
        SMOOTH_C, "--sdfg-verify", option := write_user_pass(miscompilation, after="thread_loops")
    )
    assert_verification_aborts(r"k.c:4: to\[(138|1\]\[69)\] " + MISMATCH_PATTERN)
    assert (
        b"careless changes a result" in run_unchecked("sdfg", "verify", "optimized", option).stdout
    )


def test_loop_incorrectly_marked_parallel_is_detected():
    kernel = "void f(int n, double *a) { for (int i = 1; i < n; i++) a[i] += a[i - 1]; }"
    build_optimized({"k.c": kernel}, "-c")
    process = run_unchecked("sdfg", "verify", "optimized", write_user_pass(MARK_ALL_PARALLEL))
    assert b"careless changes a result: k.c:1: a[" in process.stdout


def test_inputs_are_generated_for_pointer_arrays_structs_and_indices():
    kernel = """
        struct grid { int n, m; double **rows; };
        void twice(struct grid *g) {
          for (int i = 0; i < g->n; i++) for (int j = 0; j < g->m; j++) g->rows[i][j] *= 2;
        }
        void gather(int n, double *a, double *b, int *p) {
          for (int i = 0; i < n; i++) a[i] = b[p[i]] + 1;
        }
        void product(int n, double *a, double *b, double *c) {
          for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) for (int k = 0; k < n; k++)
            c[i * n + j] += a[i * n + k] * b[k * n + j];
        }
        void chaos(int n, double *a) {
          for (int i = 0; i < n; i++) for (int t = 0; t < 99; t++) a[i] = 1 - 1.9 * a[i] * a[i];
        }"""
    build_optimized({"k.c": kernel}, "-c", "-march=native")
    assert run_command("sdfg", "verify", "optimized").endswith(
        b"4 regions: 4 agree, 0 differ, 0 not checked\n"
    )


def test_inputs_are_deterministic_per_seed():
    build_optimized(SMOOTH_C)
    option = write_user_pass(WRONG_FACTOR)
    first_run, repeated_run, other_seed_run = (
        run_unchecked("sdfg", "verify", "optimized", option, f"--seed={seed}") for seed in "112"
    )
    assert first_run.stdout == repeated_run.stdout != other_seed_run.stdout


def test_inspection_does_not_execute_stored_user_passes(working_directory):
    build_optimized(SMOOTH_C, write_user_pass("graph"))
    (working_directory / "mine.py").write_text("open('has_run', 'w')")
    for command in ("verify", "view"):
        process = run_unchecked("sdfg", command, "optimized")
        assert (process.returncode, b"give that option here" in process.stderr) == (0, True)
    assert not (working_directory / "has_run").exists()


def test_impossible_strides_cause_no_false_positive():
    kernel = """
        subroutine shift(from, to)
          real(8), pointer :: from(:), to(:)
          real(8), allocatable, save :: a(:, :), z(:, :)
          do i = 1, size(to); to(i) = to(i) + from(i); end do
          print *
          do j = 1, 400; do i = 1, 500; z(i, j) = z(i, j) + a(i, j); end do; end do
        end"""
    build_optimized({"k.f90": kernel}, "-c")
    assert b"2 agree, 0 differ" in run_command("sdfg", "verify", "optimized")
