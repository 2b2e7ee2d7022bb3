"""A Fortran test program that runs a kernel at several sizes and prints its results."""

from pathlib import Path
from textwrap import dedent

from tests.support.c_kernels import assert_generated_code_ran
from tests.support.programs import FORCED_OPTIONS, compare_builds, read_report

# `a`, `b` and `c` are n by n, `u` and `v` have n elements, and `p` holds as many subscripts. Line 1
# of k.f90 is the kernel's first line. It may leave a result in `s`, or in `i` and `j`.
PROGRAM_TEMPLATE = """\
# 1 "check.h"
module helpers
{shared}
contains
subroutine nothing()
end subroutine
{procedures}
subroutine kernel(n, a, b, c, u, v, p, s)
  integer :: n, p(n), i, j, k
  real(8) :: a(n, n), b(n, n), c(n, n), u(n), v(n), s
{declarations}
  i = 0; j = 0
# 1 "k.f90"
{code}
# 1 "check.h"
  print *, i, j
{contained}
end subroutine
end module

use helpers, only: kernel
integer, parameter :: sizes(*) = [{sizes}]
real(8), allocatable :: x(:, :, :), y(:, :)
integer, allocatable :: p(:)
real(8) :: s
integer(8), volatile :: seed = 1
do m = 1, size(sizes)
  n = sizes(m)
  allocate (x(n, n, 3), y(n, 2), p(n))
  x = reshape([(random(), i = 1, size(x))], shape(x))
  y = reshape([(random(), i = 1, size(y))], shape(y))
  p = [(1 + int((random() + 0.3d0) * n), i = 1, n)]
  s = 0
  call kernel(n, x(:, :, 1), x(:, :, 2), x(:, :, 3), y(:, 1), y(:, 2), p, s)
  print '(8z17)', s, x, y, p
  deallocate (x, y, p)
end do
contains
real(8) function random()
  seed = mod(seed * 48271, 2147483647_8)
  random = seed / 2147483648d0 - 0.3d0
end function
end
"""


def run_kernel(code, flags=(), options=FORCED_OPTIONS, sizes="0, 1, 2, 7, 40, 133", **parts):
    """Compare the results of the kernel `code` with the baseline build's at each of `sizes`.

    Return the last run and the kernel's report entries. `parts` fills the other fields of
    `PROGRAM_TEMPLATE`.
    """
    parts = {"shared": "", "procedures": "", "declarations": "", "contained": "", **parts}
    Path("main.f90").write_text(
        PROGRAM_TEMPLATE.format(code=dedent(code).strip(), sizes=sizes, **parts)
    )
    arguments = ("-O2", "-ffree-line-length-none", *flags, "main.f90")
    report = compare_builds(*arguments, options=options, host="gfortran"), read_report("optimized")
    return report[0], {loop: entry for loop, entry in report[1].items() if loop.startswith("k.")}


def assert_optimized(code, *expected_remarks, **options):
    """Assert that every loop of `code` runs as generated code, and that the report has
    `expected_remarks`.
    """
    result, report = run_kernel(code, **options)
    assert not [entry["reason"] for entry in report.values() if not entry["optimized"]]
    assert_generated_code_ran(result, report, *expected_remarks)
