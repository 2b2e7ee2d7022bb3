"""Results that depend on the host compiler's code generation match the baseline build bit for bit.

HOST_BITS_FLAGS adds flag sets, as in `HOST_BITS_FLAGS="-Os,-O3 -mavx2"`.
"""

import os
import platform
from pathlib import Path

import pytest

from tests.lifting.host_code import fortran_cases
from tests.support.programs import (
    FORCED_OPTIONS,
    build_offloaded,
    compare_builds,
    compare_runs,
    read_report,
    require_tool,
    run_command,
    run_with_stats,
)

pytestmark = [pytest.mark.usefixtures("working_directory"), pytest.mark.fault_case]

EXTRA_FLAGS = list(filter(None, os.environ.get("HOST_BITS_FLAGS", "").split(",")))
requires_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="x86-64 instructions")


def build_cases(cases, flags, data_set_count=1):
    """Build the baseline and the optimized program for `cases` with `flags`, and return the line
    range of each case.
    """
    require_tool("gfortran")
    line_ranges = fortran_cases.write_program(cases, data_set_count)
    run_command("gfortran", "-c", "driver.f90")
    arguments = (*flags.split(), "cases.f90", "powers.f90", "driver.o")
    run_command("gfortran", *arguments, "-o", "baseline")
    run_command("sdfg-f90", *FORCED_OPTIONS, *arguments, "-o", "optimized")
    return line_ranges


def find_optimized_cases(result, line_ranges):
    assert result.max_threads > 1
    lines = [
        int(region["region"].rpartition(":")[2])
        for region in result.regions
        if region["runs"] and region["region"].startswith("cases.f90")
    ]
    return {name for name, span in line_ranges.items() if any(line in span for line in lines)}


@pytest.mark.parametrize("flags", ["-O3", *EXTRA_FLAGS])
def test_vector_math_selection_matches_baseline_per_iteration(flags):
    line_ranges = build_cases(fortran_cases.VECTOR_MATH, flags)
    optimized_cases = find_optimized_cases(compare_runs(), line_ranges)
    assert set(line_ranges) - optimized_cases <= {
        "unrolled",
        "overlap",
        "concurrent",
        "split",
        "recurrence",
    }
    assert run_command("./optimized", SDFG_DISABLE=1) == run_command("./baseline")


@pytest.mark.parametrize("flags", ["-O2", *EXTRA_FLAGS])
def test_matmul_powers_and_sums_match_baseline(flags):
    line_ranges = build_cases(fortran_cases.ARITHMETIC, flags)
    optimized_cases = find_optimized_cases(compare_runs(), line_ranges)
    assert set(line_ranges) - optimized_cases <= {"transposed_vector", "known_power"}
    assert run_command("./optimized", SDFG_DISABLE=1) == run_command("./baseline")
    entry = read_report("optimized")[f"cases.f90:{line_ranges['transposed_vector'][8]}"]
    assert "gfortran calls its library for this MATMUL" in str(entry)


def test_extrema_match_baseline_for_nans_and_signed_zeros():
    line_ranges = build_cases(fortran_cases.EXTREMA, "-O2", data_set_count=5)
    optimized_cases = find_optimized_cases(compare_runs(), line_ranges)
    assert set(line_ranges) - optimized_cases <= {"maxloc"}
    assert run_command("./optimized", SDFG_DISABLE=1) == run_command("./baseline")


@pytest.mark.parametrize("flags", ["-O3", *EXTRA_FLAGS])
def test_vectorized_extrema_propagate_nans(flags):
    """For the cases in `inconsistent_cases`, gcc's unrolled copies disagree with one another, so
    only NaN counts are compared.
    """
    inconsistent_cases = (b"single", b"columns")
    build_cases(fortran_cases.EXTREMA, flags, data_set_count=5)
    result = run_with_stats("./optimized")
    assert result.max_threads > 1
    for expected, actual in zip(
        run_command("./baseline").splitlines(), result.output.splitlines(), strict=True
    ):
        name, _, data_set, _, nan_count = expected.split()
        if name in inconsistent_cases and data_set != b"1":
            assert int(actual.split()[-1]) >= int(nan_count), name
        else:
            assert actual == expected


ZEROS_AND_NANS = r"""
#include <math.h>
#include <stdio.h>
enum { N = 3001 };
double x[N], y[N], z[N], results[5];
__attribute__((noinline)) void compute(int n, double exponent) {
  double most = -1, least = 1, restarted = -1, filtered = -1;
  for (int i = 0; i < n; i++) most = fmax(most, x[i]);
  for (int i = 0; i < n; i++) least = fmin(y[i], least);
  for (int i = 0; i < n; i++) restarted = restarted > x[i] ? restarted : x[i];
  for (int i = 0; i < n; i++) filtered = x[i] > filtered ? x[i] : filtered;
  for (int i = 0; i < n; i++) z[i] = fmax(y[i], 2 * x[i]) * pow(1 + i / 7., exponent);
  results[0] = most, results[1] = least, results[2] = restarted, results[3] = filtered;
}
int main(int argc, char **argv) {
  for (int set = 0; set < 3; set++) {
    for (int i = 0; i < N; i++) {
      x[i] = (i % 3 ? -0. : 0.) - (set > 0) * (i % 11), y[i] = i % 5 ? 0. : -0.;
      if (set == 2 && i % 701 == 9) x[i] = NAN;
    }
    compute(N - argc, 1 + argc);
    for (int i = 0; i < N; i++) printf("%a\n", i < 4 ? results[i] : z[i]);
  }
}
"""


def test_c_extrema_match_baseline_for_nans_and_signed_zeros():
    Path("main.c").write_text(ZEROS_AND_NANS)
    assert compare_builds("-O2", "main.c").max_threads > 1


@requires_x86
def test_fast_math_uses_libmvec_only_where_host_compiler_does():
    Path("main.c").write_text(r"""
        #include <math.h>
        #include <stdio.h>
        double x[4000];
        int main(int argc, char **argv) {
          for (int i = 0; i < 3000 + argc; i++) x[i] = exp(i);
          for (int i = 0; i < 700; i++) printf("%a\n", x[i]);
        }""")
    assert compare_builds("-O2", "-ffast-math", "-fno-tree-vectorize", "main.c").max_threads > 1
    assert b"_ZGV" not in Path("optimized").read_bytes()
    run_command("sdfg-cc", *FORCED_OPTIONS, "-O3", "-ffast-math", "main.c", "-o", "vector", "-lm")
    assert b"sdfg_vector_exp" in Path("vector").read_bytes()


OFFLOADED_PROGRAM = """
program main
  real(8), allocatable :: x(:), y(:), z(:)
  real(8) :: most
  n = 5001 + command_argument_count()
  allocate (x(n), y(n), z(n))
  x = [(modulo(i * 0.7548776662466927d0, 3d0) - 1.5d0, i = 1, n)]
  do nan_index = 2000, n, n - 2000
    call compute(n, x, y, z, most)
    print '(2z17)', most, iparity(transfer(y, [0_8]))
    print *, count(z /= z)
    x(nan_index) = transfer(-1_8, most)
  end do
  call compute(n, x, y, z, most)
  print *, most
end program
subroutine compute(n, x, y, z, most)
  real(8) :: x(n), y(n), z(n), most
  most = 0
  do i = 1, n
    z(i) = max(x(i), 0d0)
    y(i) = (1 + i / 9d3)**5 + (1 + i / 7d3)**6 * (1 + i / 5d3)**7 + (1 + i / 8d3)**(-9) &
      + (i / 3d3)**10 + (i / 31d2)**11 + (i / 32d2)**12 + (i / 33d2)**13 + (i / 34d2)**14 &
      + (i / 35d2)**15 + (i / 36d2)**16 + (i / 37d2)**8
  end do
  ! In gcc's vector lanes, the result beside a NaN has no order that a device could follow.
  !GCC$ novector
  do i = 1, n
    most = max(most, abs(x(i)) / i)
  end do
end subroutine
"""


@pytest.mark.parametrize("target", ["opencl", "fpga"])
def test_offloaded_extrema_and_powers_match_baseline(target):
    result = build_offloaded(target, {"main.f90": OFFLOADED_PROGRAM})()
    assert result.sum_counter("runs") >= 3


def test_hooks_remain_when_they_force_alias_versioning():
    """At -O2, hooks force a run-time alias check from gfortran 15 on, which vectorizes loops of
    unknown trip count.
    """
    Path("main.f90").write_text("""
        real(8), allocatable :: x(:, :), y(:, :), z(:, :)
        n = 301 + command_argument_count()
        allocate (x(n, n), y(n, n), z(n, n))
        x = spread([(real(i, 8) / n, i = 1, n)], dim=2, ncopies=n)
        y = transpose(x)
        z = exp(-x * y)
        do i = 1, 3
          z = z + x * y
        end do
        print *, iparity(transfer(z, [0_8]))
        end""")
    assert compare_builds("-O2", "main.f90", host="gfortran").max_threads > 1
    assert run_command("./optimized", SDFG_DISABLE=1) == run_command("./baseline")


@pytest.mark.parametrize(
    "update",
    ["m = x[i] > m ? x[i] : m;", "if (x[i] > m) m = x[i];", "m = fmax(m, x[i]);"],
)
def test_finite_math_maximum_propagates_nan_like_baseline(update):
    Path("main.c").write_text(f"""
        #include <math.h>
        #include <stdio.h>
        #include <stdlib.h>
        double x[4000];
        __attribute__((noinline)) double find_maximum(int n) {{
          double m = 0;
          for (int i = 0; i < n; i++) {{ {update} }}
          return m;
        }}
        int main(int argc, char **argv) {{
          for (int i = 0; i < 4000; i++) x[i] = i < 2000 ? i : atof("nan");
          printf("%g %g", find_maximum(1000 + argc), find_maximum(3000 + argc));
        }}""")
    assert compare_builds("-O2", "-ffast-math", "main.c").sum_counter("runs")
