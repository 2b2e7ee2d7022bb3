"""Five kernels, each written in C, Fortran and Python.

Each program takes the arguments kind, size and step count, and runs the kernel at that index of
`KINDS`.
"""

KINDS = ("plate", "cube", "chain", "product", "sweep")

_C_MAIN = """\
#include <stdio.h>
#include <stdlib.h>
void plate(long, double *, double *, long), cube(long, double *, double *, long);
void laplace(const double *, double *, long), flux(const double *, const double *, double *, long);
void update(const double *, const double *, double *, long);
void product(const double *, const double *, double *, long);
void sweep(const double *, double *, long);
static __attribute__((noinline)) void chain(double *a, double *b, double *c, double *d, long n) {
  laplace(a, b, n);
  flux(a, b, c, n);
  update(a, c, d, n);
}
int main(int argc, char **argv) {
  long kind = atol(argv[1]), n = atol(argv[2]), steps = atol(argv[3]);
  long size = kind == 1 ? n * n * n : n * n;
  double *all[4];
  for (volatile int k = 0; k < 4; k++) {
    all[k] = (double *)malloc((size + k) * sizeof(double)) + k;
    for (volatile long i = 0; i < size; i++) all[k][i] = (i * (k + 3) % 17) / 7.0 + 1;
  }
  if (kind == 0) plate(steps, all[0], all[1], n);
  if (kind == 1) cube(steps, all[0], all[1], n);
  if (kind == 2) chain(all[0], all[1], all[2], all[3], n);
  if (kind == 3) product(all[0], all[1], all[2], n);
  if (kind == 4) sweep(all[0], all[1], n);
  for (int k = 0; k < 4; k++) fwrite(all[k], sizeof(double), size, stdout);
}
"""
_C_SOLVERS = """\
#define INSIDE(i) for (int i = 1; i < n - 1; i++)
void plate(long steps, double *a, double *b, long n) {
  for (int t = 0; t < steps; t++) {
    INSIDE(i) INSIDE(j)
      b[i*n + j] = 0.25 * (a[(i-1)*n + j] + a[(i+1)*n + j] + a[i*n + j-1] + a[i*n + j+1]);
    INSIDE(i) INSIDE(j)
      a[i*n + j] = 0.25 * (b[(i-1)*n + j] + b[(i+1)*n + j] + b[i*n + j-1] + b[i*n + j+1]);
  }
}
void cube(long steps, double *first, double *second, long n) {
  double (*a)[n][n] = (void *)first, (*b)[n][n] = (void *)second, (*other)[n][n];
  for (int t = 0; t < steps; t++) {
    INSIDE(i) INSIDE(j) INSIDE(k)
      b[i][j][k] = (a[i-1][j][k] + a[i+1][j][k] + a[i][j-1][k] + a[i][j+1][k] + a[i][j][k-1]
                    + a[i][j][k+1]) * 0.125 + a[i][j][k] * 0.25;
    other = a, a = b, b = other;
  }
}
void laplace(const double *u, double *lap, long n) {
  INSIDE(i) INSIDE(j)
    lap[i*n + j] = 4 * u[i*n + j] - u[(i-1)*n + j] - u[(i+1)*n + j] - u[i*n + j-1] - u[i*n + j+1];
}
void product(const double *a, const double *b, double *c, long n) {
  for (int i = 0; i < n; i++)
    for (int k = 0; k < n; k++)
      for (int j = 0; j < n; j++) c[i*n + j] += 1.5 * a[i*n + k] * b[k*n + j];
}
void sweep(const double *d, double *x, long n) {
  for (int i = 0; i < n; i++) {
    for (int k = 1; k < n; k++) x[i*n + k] = (x[i*n + k] - x[i*n + k-1]) / (d[i*n + k] + 2);
    for (int k = n - 2; k >= 0; k--) x[i*n + k] -= x[i*n + k+1] / d[i*n + k];
  }
}
"""
_C_FLUXES = """\
void flux(const double *u, const double *lap, double *f, long n) {
  for (int i = 1; i < n - 2; i++)
    for (int j = 1; j < n - 1; j++) {
      double step = lap[(i+1)*n + j] - lap[i*n + j];
      f[i*n + j] = step * (u[(i+1)*n + j] - u[i*n + j]) > 0 ? 0 : step;
    }
}
void update(const double *u, const double *f, double *out, long n) {
  for (int i = 2; i < n - 2; i++)
    for (int j = 1; j < n - 1; j++) out[i*n + j] = u[i*n + j] - 0.1 * (f[i*n + j] - f[(i-1)*n + j]);
}
"""

_FORTRAN_MAIN = """\
program main
  use solvers
  use fluxes
  real(8), allocatable :: a(:), b(:), c(:), d(:)
  character(9) :: argument
  integer, volatile :: arguments(3)
  integer :: i, n
  do i = 1, 3
    call get_command_argument(i, argument)
    read (argument, *) arguments(i)
  end do
  n = arguments(2)
  a = [(mod(3 * i, 17) / 7d0 + 1, i = 1, merge(n**3, n**2, arguments(1) == 1))]
  b = cshift(a, 5); c = cshift(a, 9); d = cshift(a, 11)
  if (arguments(1) == 0) call plate(arguments(3), a, b, n)
  if (arguments(1) == 1) call cube(arguments(3), a, b, n)
  if (arguments(1) == 2) call chain(a, b, c, d, n)
  if (arguments(1) == 3) call product(a, b, c, n)
  if (arguments(1) == 4) call sweep(a, b, n)
  print '(4z17)', a, b, c, d
end program
subroutine chain(a, b, c, d, n)
  use solvers
  use fluxes
  real(8), dimension(n, n) :: a, b, c, d
  call laplace(a, b)
  call flux(a, b, c)
  call update(a, c, d)
end subroutine
"""
_FORTRAN_SOLVERS = """\
module solvers
contains
  subroutine plate(steps, a, b, n)
    integer :: steps, t
    real(8) :: a(n, n), b(n, n)
    do t = 1, steps
      b(2:n-1, 2:n-1) = (a(:n-2, 2:n-1) + a(3:, 2:n-1) + a(2:n-1, :n-2) + a(2:n-1, 3:)) * 0.25d0
      a(2:n-1, 2:n-1) = b(2:n-1, 2:n-1)
      a(1, :) = a(2, :)
    end do
  end subroutine
  subroutine cube(steps, a, b, n)
    integer :: steps, t
    real(8), dimension(0:n-1, 0:n-1, 0:n-1) :: a, b
    do t = 1, steps
      do concurrent (k = 1:n-2, j = 1:n-2, i = 1:n-2)
        b(i, j, k) = ((a(i-1, j, k) + a(i+1, j, k)) + (a(i, j-1, k) + a(i, j+1, k))) &
                     + (a(i, j, k-1) + a(i, j, k+1))
      end do
      a(1:n-2, 1:n-2, 1:n-2) = b(1:n-2, 1:n-2, 1:n-2) * 0.125d0
    end do
  end subroutine
  subroutine laplace(u, lap)
    real(8) :: u(:, :), lap(:, :)
    do j = 2, size(u, 2) - 1
      do i = 2, size(u, 1) - 1
        lap(i, j) = 4 * u(i, j) - u(i-1, j) - u(i+1, j) - u(i, j-1) - u(i, j+1)
      end do
    end do
  end subroutine
  subroutine product(a, b, c, n)
    real(8) :: a(n, n), b(n, n), c(n, n), s
    do j = 1, n
      do i = 1, n
        s = 0
        do k = 1, n
          s = s + a(i, k) * b(k, j)
        end do
        c(i, j) = 2 * s + c(i, j)
      end do
    end do
  end subroutine
  subroutine sweep(d, x, n)
    real(8) :: d(n, n), x(n, n), factor(n)
    do i = 1, n
      factor(1) = 1 / d(i, 1)
      do k = 2, n
        factor(k) = 1 / (d(i, k) + 2 - factor(k-1))
        x(i, k) = (x(i, k) - x(i, k-1)) * factor(k)
      end do
      do k = n - 1, 1, -1
        x(i, k) = x(i, k) - factor(k) * x(i, k+1)
      end do
    end do
  end subroutine
end module
"""
_FORTRAN_FLUXES = """\
module fluxes
contains
  subroutine flux(u, lap, f)
    real(8) :: u(:, :), lap(:, :), f(:, :)
    m = size(u, 2)
    f(:, 2:m-2) = lap(:, 3:m-1) - lap(:, 2:m-2)
    where (f(:, 2:m-2) * (u(:, 3:m-1) - u(:, 2:m-2)) > 0) f(:, 2:m-2) = 0
  end subroutine
  subroutine update(u, f, new)
    real(8) :: u(:, :), f(:, :), new(:, :)
    m = size(u, 2)
    new(:, 3:m-2) = u(:, 3:m-2) - 0.1d0 * (f(:, 3:m-2) - f(:, 2:m-3))
  end subroutine
end module
"""

_PYTHON_HEADER = """\
import numpy as np
import sdfg
N = sdfg.symbol("N")
Grid = sdfg.f64[N, N]
"""
_PYTHON_SOLVERS = """\
def plate(steps: int, a: Grid, b: Grid):
    for _ in range(steps):
        b[1:-1, 1:-1] = 0.25 * (a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:])
        a[1:-1, 1:-1] = 0.25 * (b[:-2, 1:-1] + b[2:, 1:-1] + b[1:-1, :-2] + b[1:-1, 2:])
def cube(steps: int, a: sdfg.f64[N, N, N], b: sdfg.f64[N, N, N]):
    for _ in range(steps):
        a[1:-1, 1:-1, 1:-1] = 0.125 * (
            a[:-2, 1:-1, 1:-1] + a[2:, 1:-1, 1:-1] + a[1:-1, :-2, 1:-1] + a[1:-1, 2:, 1:-1]
            + a[1:-1, 1:-1, :-2] + a[1:-1, 1:-1, 2:] + b[1:-1, 1:-1, 1:-1])
def laplace(u: Grid, lap: Grid):
    lap[1:-1, 1:-1] = 4 * u[1:-1, 1:-1] - u[:-2, 1:-1] - u[2:, 1:-1] - u[1:-1, :-2] - u[1:-1, 2:]
def product(a: Grid, b: Grid, c: Grid):
    c[:] = a @ b
def sweep(d: Grid, x: Grid):
    for k in range(1, N):
        x[k] = (x[k] - x[k - 1]) / (d[k] + 2)
    for k in range(N - 2, -1, -1):
        x[k] -= x[k + 1] / d[k]
"""
_PYTHON_FLUXES = """\
def flux(u: Grid, lap: Grid, f: Grid):
    step = lap[2:-1, 1:-1] - lap[1:-2, 1:-1]
    f[1:-2, 1:-1] = np.where(step * (u[2:-1, 1:-1] - u[1:-2, 1:-1]) > 0, 0, step)
def update(u: Grid, f: Grid, out: Grid):
    out[2:-2, 1:-1] = u[2:-2, 1:-1] - 0.1 * (f[2:-2, 1:-1] - f[1:-3, 1:-1])
"""

PROGRAMS = {
    "c": {"solvers.c": _C_SOLVERS, "fluxes.c": _C_FLUXES, "main.c": _C_MAIN},
    "fortran": {
        "solvers.f90": _FORTRAN_SOLVERS,
        "fluxes.f90": _FORTRAN_FLUXES,
        "main.f90": _FORTRAN_MAIN,
    },
    "python": {
        "solvers.py": _PYTHON_HEADER + _PYTHON_SOLVERS,
        "fluxes.py": _PYTHON_HEADER + _PYTHON_FLUXES,
        "main.c": _C_MAIN,
    },
}
