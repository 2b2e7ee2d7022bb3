"""Fortran statements whose rounding depends on the host compiler's code generation, and a driver
program for them.
"""

from pathlib import Path

VECTOR_MATH = {
    "loop": "do i = 1, n; y(i) = exp(x(i)); end do",
    "hoisted": "do i = 1, n; y(i) = exp(-t) * exp(x(i)) + i; end do",
    "single": "do i = 1, n; f(i) = log(2 + f(i)) * cos(f(i)); end do",
    "gaps": "do i = 1, n / 2; y(i) = log(2 + x(2 * i - 1)); end do",
    "downward": "do i = n, 2, -1; y(i) = sin(x(i)); end do",
    "step": "do i = 1, n, 3; y(i) = exp(x(i)); end do",
    "ordered_sum": "do i = 1, n; t = t + cos(x(i)); end do",
    "sum": "t = sum(exp(x))",
    "array": "y = abs(sin(x))**1.7d0",
    "matrix": "a = exp(b) + tanh(a)",
    "triangle": "do j = 1, m; do i = j, n; a(i, j) = exp(b(i, j) * x(j)); end do; end do",
    "repeated": "do i = 1, n; y(i) = exp(x(i)); z(i) = 2 * exp(x(i)); end do",
    "sine_and_cosine": "do i = 1, n; y(i) = sin(x(i)) * cos(x(i)); end do",
    "inlined": "do i = 1, n; y(i) = gauss(x(i)); end do",
    "elemental": "y = gauss(x) + gauss(z)",
    "branches": "do i = 1, n; if (x(i) > 0) y(i) = exp(x(i)); end do",
    "constant": "do i = 1, 64; u(i) = exp(u(i)); end do",
    "remainder": "do i = 1, 63; u(i) = cos(u(i) * i); end do",
    "unrolled": "do i = 1, n; do j = 1, 3; a(i, j) = exp(b(i, j)); end do; end do",
    "overlap": "y(2:n) = exp(y(1:n - 1))",
    "concurrent": "do concurrent (j = 1:m, i = 1:n); a(i, j) = exp(b(i, j)); end do",
    "split": "do i = 1, n; if (i < m) then; y(i) = exp(x(i)); else; y(i) = exp(z(i)); "
    "end if; end do",
    "recurrence": "do i = 2, n; y(i) = 0.5d0 * y(i - 1) + exp(x(i)); end do",
    "rows": "do j = 1, m; t = exp(x(j)); do i = 1, n; a(i, j) = t * exp(b(i, j)); end do; end do",
}

EXTREMA = {
    "term_first": "do i = 1, n; t = max(abs(x(i) - z(i)), t); end do",
    "term_last": "do i = 1, n; t = max(t, abs(x(i) - z(i))); end do",
    "signed": "do i = 1, n; t = min(t, x(i)); end do",
    "chain": "do i = 1, n; t = max(t, abs(x(i)), abs(z(i))); end do",
    "two_updates": "s = 0; do i = 1, n; s = max(s, abs(x(i))); s = max(s, z(i)**2); end do; t = s",
    "stored": "do j = 1, m; do i = 1, n; a(i, j) = 2 * b(i, j); t = max(a(i, j), t); "
    "end do; end do",
    "guarded": "do i = 1, n; if (z(i) > 0) t = max(t, x(i)); end do",
    "clamp": "do i = 1, n; y(i) = max(x(i), 0d0); end do",
    "clamp_first": "y = max(0d0, x * z)",
    "both_ends": "do i = 1, n; y(i) = min(1d0, max(-0.5d0, x(i) + z(i))); end do",
    "floor": "do i = 1, n; y(i) = z(i) / max(x(i), t); end do",
    "pair": "do i = 1, n; y(i) = max(x(i), z(i)); end do",
    "limiter": "do i = 1, n; y(i) = min(abs(x(i)), abs(z(i))); end do",
    "single": "f = min(f, 0.25)",
    "columns": "do j = 1, m; do i = 1, n; y(i) = max(y(i), abs(b(i, j))); end do; end do",
    "maxval": "t = maxval(x); y(1) = minval(abs(b)); y(2) = maxval(x, mask=z > 0)",
    "maxval_along": "y = maxval(b, dim=2)",
    "maxloc": "y(1:1) = maxloc(x); y(2) = minloc(x, 1)",
    "dim": "y = dim(x, z) + sign(x, z)",
}

ARITHMETIC = {
    "powers": "y = x**3 + x**5 * z**(-7) + x**6 + x**15",
    "long_powers": "y = x**5_8 + z**(-2_8) + x**(-6_8)",
    "variable_power": "y = x**m",
    "series": "do i = 1, n; do j = 1, 7; y(i) = y(i) + x(i)**j; end do; end do",
    "passed_power": "do i = 1, n; y(i) = raise(x(i), 6) + raise_real(z(i), 2d0); end do",
    "product": "a(:, 1:m) = matmul(b(:, 1:m), b(1:m, 1:m))",
    "transposed": "a(1:m, 1:m) = matmul(transpose(b), b)",
    "matrix_vector": "y = matmul(b, x(1:m))",
    "vector_matrix": "y(1:m) = matmul(x, b)",
    "transposed_vector": "y(1:m) = matmul(transpose(b), x)",
    "rotation": "do i = 1, n; a(i, 1:3) = matmul(b(1:3, 1:3), b(i, 1:3)); end do",
    "reduced_product": "do i = 1, n; y(i) = sum(matmul(b(1:3, 1:3), b(1:3, 2:4))) * x(i); end do",
    "sums": "t = sum(b); y(1) = dot_product(x, z); y(2) = norm2(b); y(3) = product(1 + x / 9)",
    "sums_along": "y = sum(b, 2) * product(b, 2); z(1:m) = sum(b, 1, b > 0)",
    "listed_sum": "do i = 1, n; y(i) = sum([x(i), b(i, 1:3), z(i)]); end do",
    "known_power": "s = 2; y = x**s + z**exponents(1)",
    "complex": "y = abs(cmplx(x, z, 8)**3 / cmplx(z, 1, 8) * sqrt(cmplx(x, y, 8)))",
}

_PROCEDURE = """
subroutine case_{name}(n, m, x, y, z, a, b, f, u, t)
  implicit none
  integer :: n, m, i, j
  real(8) :: x(n), y(n), z(n), a(n, m), b(n, m), u(64), s, t
  real(8), save :: exponents(1) = -1
  real(8), external :: raise, raise_real
  real(4) :: f(n)
  {statements}
contains
  elemental real(8) function gauss(v)
    real(8), intent(in) :: v
    gauss = exp(-v * v)
  end function
end subroutine
"""

_POWERS = """
real(8) function raise(base, exponent)
  real(8) :: base
  integer :: exponent
  raise = base**exponent
end function
real(8) function raise_real(base, exponent)
  real(8) :: base, exponent
  raise_real = base**exponent
end function
"""

# Each line of output has a case's name, the size, the data set, a checksum and a count of NaNs.
_DRIVER = """
program main
  implicit none
  integer, parameter :: m = 6, sizes(*) = [6, 7, 9, 12, 15, 31, 37, 150, 1203, 2048]
  real(8), allocatable :: x(:), y(:), z(:), a(:, :), b(:, :)
  real(4), allocatable :: f(:)
  real(8) :: u(64), t
  integer :: n, size_index, data_set
  do size_index = 1, size(sizes)
    n = sizes(size_index)
    do data_set = 1, {data_set_count}
{calls}
    end do
  end do
contains
  function generate_values(count, seed) result(values)
    integer :: count, seed, i
    real(8) :: values(count), nan
    nan = transfer(-1_8, nan)
    values = [(modulo(i * 0.7548776662466927d0 * seed, 3d0) - 1.5d0, i = 1, count)]
    if (data_set == 2) values(seed:count:5 + seed) = nan
    if (data_set == 3 .and. seed /= 2) values = nan
    if (data_set == 4 .and. seed /= 2) values(count) = nan
    if (data_set == 5) values = sign(0d0, values)
  end function
  subroutine fill_arrays
    x = generate_values(n, 1); z = generate_values(n, 2); y = generate_values(n, 3)
    a = reshape(generate_values(n * m, 4), [n, m]); b = reshape(generate_values(n * m, 5), [n, m])
    f = real(x); u = generate_values(64, 6); t = 0
  end subroutine
  subroutine print_results(name)
    character(*) :: name
    real(8), allocatable :: values(:)
    integer(8) :: checksum
    integer :: i
    values = [y, z, a, dble(f), u, t]
    checksum = 0
    do i = 1, size(values)
      if (values(i) == values(i)) checksum = ieor(ishftc(checksum, 7), transfer(values(i), 0_8))
    end do
    print '(a, 2i6, z17, i7)', name, n, data_set, checksum, count(values /= values)
  end subroutine
end program
"""


def write_program(cases, data_set_count):
    """Write `cases` to cases.f90, with powers.f90 and driver.f90, and return the line range of each
    case.

    The driver runs `data_set_count` data sets: the first is finite, the next three hold NaNs, and
    the fifth holds zeros of both signs.
    """
    text, line_ranges = "", {}
    for name, statements in cases.items():
        first_line = text.count("\n") + 1
        text += _PROCEDURE.format(name=name, statements=statements.replace("; ", "\n  "))
        line_ranges[name] = range(first_line, text.count("\n") + 1)
    calls = (
        f"call fill_arrays\ncall case_{name}(n, m, x, y, z, a, b, f, u, t)\n"
        f"call print_results('{name}')"
        for name in cases
    )
    Path("cases.f90").write_text(text)
    Path("powers.f90").write_text(_POWERS)
    Path("driver.f90").write_text(
        _DRIVER.format(calls="\n".join(calls), data_set_count=data_set_count)
    )
    return line_ranges
