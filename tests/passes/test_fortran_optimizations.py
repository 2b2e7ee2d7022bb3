"""Optimizations of Fortran array statements, and their floating-point behavior."""

from pathlib import Path

import pytest

from tests.support.fortran_kernels import assert_optimized, run_kernel
from tests.support.programs import FORCED_OPTIONS, compare_runs, run_command, run_unchecked

pytestmark = pytest.mark.usefixtures("working_directory")

SAVE_TEMPS_OPTIONS = (*FORCED_OPTIONS, "--sdfg-save-temps=temps")


def read_final_body():
    """Return the body of the final SDFG dump of the region at the kernel's first line."""
    path = min(Path("temps").glob("k.f90-1-*finish_entry.sdfg"))
    return path.read_text().partition("\nbody\n")[2]


@pytest.mark.parametrize(
    "code",
    [
        "where (a > 0); b = a; elsewhere; b = -a; end where",
        "a = a * 2 + transpose(b) * spread(u, 2, n)",
        "a(:, :n / 2) = a(:, :n / 2) + b(:, 2::2)\n c(:, :n / 2) = a(:, :n / 2)",
    ],
)
def test_array_temporaries_are_eliminated(code):
    assert_optimized(code, "threaded", options=SAVE_TEMPS_OPTIONS)
    assert read_final_body().count("[threads]") == 1
    assert "allocate mask" not in read_final_body()
    assert "allocate temporary" not in read_final_body()


def test_statements_over_assumed_shape_arrays_are_fused():
    update = """subroutine update(x, y, z)
      real(8) :: x(:, :), y(:, :), z(:, :)
# 1 "k.f90"
      x = y + 1
      z = z * y
    end subroutine"""
    run_kernel(
        '# 1 "check.h"\n call update(a, b, c); print *',
        procedures=update,
        options=SAVE_TEMPS_OPTIONS,
    )
    assert read_final_body().count("[threads]") == read_final_body().count("[vector]") == 1


def test_assumed_shape_array_runs_at_any_stride():
    procedure = 'subroutine bump(x)\n real(8) :: x(:)\n# 1 "k.f90"\n x = x + 1\n end subroutine'
    code = '# 1 "check.h"\n print *, 1; call bump(u); call bump(v(n:1:-2))'
    result, _ = run_kernel(code, procedures=procedure, sizes="133", options=SAVE_TEMPS_OPTIONS)
    assert (result.sum_counter("runs"), result.sum_counter("fallbacks")) == (2, 0)
    assert read_final_body().startswith("  if usually(x_stride1, 8) == 8\n")


@pytest.mark.parametrize("bound", ["1d-30", "-1"])
def test_vectorized_branches_raise_same_fp_exceptions_as_baseline(bound):
    code = f"""
        v = max(u, 0d0); a = b
        do i = 1, n
          if (v(i) > {bound}) u(i) = 1 / v(i) + sqrt(v(i))
          if (v(i) > 9) u(i) = (v(i) + 1d300) * 1d300
        end do
        if (n == 133) stop
        """
    assert_optimized(code, "vectorized", options=SAVE_TEMPS_OPTIONS)
    expected, actual = (run_unchecked(program).stderr for program in ("./baseline", "./optimized"))
    assert actual == expected
    assert (b"IEEE_DIVIDE_BY_ZERO" in actual) == (bound == "-1")


def test_vector_math_calls_are_isolated_and_match_baseline():
    code = "a = exp(b) + max(sin(c), b) * abs(b)**0.3d0\n s = sum(a)"
    run_kernel(code, sizes="133")
    run_command("gfortran", "-O3", "main.f90", "-o", "baseline")
    run_command("sdfg-f90", "-O3", *SAVE_TEMPS_OPTIONS, "main.f90", "-o", "optimized")
    assert compare_runs().max_threads > 1
    if b"_ZGV" in Path("baseline").read_bytes():
        assert "sin = sin(c[j][i], " in read_final_body(), "sin is not isolated from MAX"
