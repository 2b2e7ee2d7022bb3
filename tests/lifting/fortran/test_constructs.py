"""Common Fortran constructs are lifted, and unsupported ones become opaque nodes."""

import pytest

from tests.support.fortran_kernels import assert_optimized, run_kernel

pytestmark = pytest.mark.usefixtures("working_directory")

LOOPS = {
    "shared label": "do 10 j = 1, n\n do 10 i = 1, n\n 10 a(i, j) = b(j, i) + j",
    "goto": "do 10 i = 1, n\n if (u(i) < 0) goto 10\n v(i) = sqrt(u(i))\n 10 continue",
    "arithmetic if": "do 3 i = 1, n\n if (u(i)) 1, 3, 2\n 1 v(i) = 1\n 2 v(i) = -v(i)\n 3 continue",
    "variable step": "k = -1 - mod(n, 3); do i = n, 1, k; u(i) = v(i) / 3; end do",
    "while": "i = n; do while (i > 0); u(i) = v(i) + i; i = i - 1; end do",
    "concurrent": "do concurrent (i = 1:n, j = 1:n, i > j); a(i, j) = b(j, i); end do",
    "select case": "do i = 1, n; select case (p(i)); case (:3, 9); u(i) = 1; case (5:7); cycle;"
    " case default; u(i) = 2; end select; v(i) = 0; end do",
    "named cycle": "outer: do j = 1, n; do i = 1, n; if (b(i, j) > 0.6) cycle outer;"
    " a(i, j) = i; end do; end do outer",
    "associate": "associate (w => a(n:1:-1, :)); w = b * 2; end associate",
    "block": "do j = 1, n; block; real(8) :: w(n); w = a(:, j); b(:, j) = w(n:1:-1); end block;"
    " end do",
}
ARRAYS = {
    "overlap": "a(2:, :) = a(:n - 1, :) + a(n:2:-1, :)",
    "vector subscript": "u = v(p) * 2",
    "where": "where (a > 0.4); b = a; elsewhere (a > b); c = b; a = 0; elsewhere; c = 1; end where",
    "where with overlap": "where (c(2:, :) > 0) a(2:, :) = a(:n - 1, :)",
    "forall": "forall (i = 1:n, j = 1:n, b(i, j) > 0) a(i, j) = a(j, i)",
    "forall over sections": "forall (i = 1:n, u(i) > 0) a(i, :) = b(:, i) * u(i)",
    "sums": "u = sum(a, 2) + product(b, 1) + dot_product(v, v); s = sum(c, mask=c > 0)",
    "extrema": "u = maxval(a, 1) - minval(b, 2, b > 0.6); s = maxval(abs(c))",
    "minloc and maxloc": "do j = 1, n; p(j) = minloc(a(:, j), 1) + sum(maxloc(b(j, 2:))); end do",
    "norm": "do j = 1, n; u(j) = norm2(a(:, j) * 9); end do",
    "logicals": "do j = 1, n; if (j > 2 .and. any(a(:, j) > 0.69) .or. all(b(:2 * j / n, j) > 0))"
    " p(j) = count(c(:, j) < 0); end do",
    "matmul": "c = matmul(transpose(anint(a * 9)), anint(b * 9)) + 1",
    "spread": "a = spread(u, 1, n) * spread(v, 2, n)",
    "shifts": "a = cshift(b, 1, 1) + cshift(b, 9 - n, 2) - eoshift(c, -2, 7d0, 2)",
    "variable dimension": "do k = 1, 2; a = cshift(b, 1, k) - a * k; u = u + sum(a, k); end do",
    "constructors": "u = [(i * v(i), i = 1, n)]\n"
    "do j = 4, n; a(:4, j) = [b(:2, j), 0d0, v(j)] * spread(0d0, 1, 4) + 1; end do",
}
ARITHMETIC = {
    "rounding": "p = nint(u * 9) + floor(v * 9) * ceiling(u) + int(aint(v * 5))",
    "remainders": "u = modulo(u, 0.1d0) + mod(v, -0.2d0) + modulo(p - 9, 4) + mod(p - 9, -4)",
    "signs": "u = sign(u, v) + dim(u, v) + merge(u, v, p > 3) + max(u, v, 0.1d0) + sign(p, 5 - p)",
    "bits": "p = ieor(ishft(p, 3 - mod(p, 7)), ibits(p, 1, 3)) + ibset(p, 9) + ibclr(p, 1)",
    "narrow integers": "p = int(-p, 2) / 3_2 + mod(int(5 - mod(p, 99), 1), 3_1)",
    "powers": "u = u**2 + v**p + (-1)**p + 2**(mod(p, 9) - 2) + mod(p, 9)**3",
    "complex": "u = aimag(cmplx(u, v, 8)**3 / conjg(cmplx(v, 1, 8))) + abs(cmplx(u, 2, 8))",
    "single precision": "u = real((1d0, 2d0) * cmplx(u, v)) + real(v, 4)",
}
CONSTRUCTS = LOOPS | ARRAYS | ARITHMETIC


@pytest.mark.parametrize("name", CONSTRUCTS)
def test_construct_runs_as_generated_code(name):
    assert_optimized(CONSTRUCTS[name])


MODULE_DECLARATIONS = """
type vec; real(8) :: x, y; end type
type patch; real(8), allocatable :: cells(:, :); real(8), pointer :: edge(:); end type
type mesh; integer :: count; type(patch) :: patches(2); end type
interface operator(+); module procedure plus; end interface
real(8) :: gain = 3, table(-1:200)
common /sizes/ last
"""
PROCEDURES = """
pure type(vec) function plus(f, g)
  type(vec), intent(in) :: f, g
  plus = vec(f%x + g%x, f%y + g%y)
end function
pure function slopes(w, k) result(d)
  real(8), intent(in) :: w(:)
  integer, intent(in) :: k
  real(8) :: d(0:size(w) - k - 1)
  d = w(1 + k:) - w(:size(w) - k)
end function
elemental real(8) function damped(x, by)
  real(8), intent(in) :: x
  real(8), intent(in), optional :: by
  damped = x * gain
  if (present(by)) damped = damped / by
end function
elemental subroutine swap(x, y)
  real(8), intent(inout) :: x, y
  real(8) :: old
  old = x; x = y; y = old
end subroutine
subroutine halve(m, w)
  real(8) :: w(1), half
  data half /0.5d0/
  do l = 1, m; w(l) = w(l) * half; end do
end subroutine
subroutine number(w)
  real(8) :: w(-2:)
  do l = lbound(w, 1), ubound(w, 1); w(l) = w(l) + l; end do
end subroutine
"""
DECLARATIONS = """
type(vec) :: q(n)
type(mesh) :: m
real(8), pointer :: old(:, :), new(:, :)
target :: b, c, u
real(8) :: x, bump
bump(x) = x * x + j
"""
DATA_AND_PROCEDURE_CASES = {
    "statement function": "do j = 1, n; u(j) = bump(v(j)); end do",
    "host association": "do j = 1, n; call clear(); end do",
    "module and common": "last = n; do i = 1, last; table(i - 2) = u(i) * gain; end do\n"
    "v = table(-1:n - 2)",
    "elemental function": "a = damped(b) + damped(c, 7d0)",
    "elemental subroutine": "call swap(a(:, ::2), b(n:1:-1, ::2))",
    "array result": "do j = 2, n; a(2:, j) = slopes(b(j, :) * 2, 1) + 1; end do",
    "derived result": "do i = 1, n; q(i) = vec(u(i), 0) + vec(1, v(i)); q(i) = q(i) + q(i)\n"
    "end do\n u = q%x - q%y",
    "sequence association": "do j = 1, n; call halve(n - j + 1, a(j, j)); end do",
    "strided section": "do j = 1, n; call number(a(j, n:1:-1)); end do",
    "pointers": "old => c; new => b(:, n:1:-1)\n new = old + new",
    "nested components": "allocate (m%patches(2)%cells(0:n - 1, n)); m%patches(2)%edge => u;"
    " m%count = n\n"
    "do j = 1, m%count; m%patches(2)%cells(:, j) = m%patches(2)%edge * j; end do\n"
    "a = m%patches(2)%cells",
}
TEMPLATE_FIELDS = {
    "shared": MODULE_DECLARATIONS,
    "procedures": PROCEDURES,
    "declarations": DECLARATIONS,
}


@pytest.mark.parametrize("name", DATA_AND_PROCEDURE_CASES)
def test_data_and_procedures_run_as_generated_code(name):
    internal_procedures = "contains\nsubroutine clear(); a(:, j) = u * j; end subroutine"
    assert_optimized(
        DATA_AND_PROCEDURE_CASES[name], contained=internal_procedures, **TEMPLATE_FIELDS
    )


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("if (j == 3) print *, j", "it does input or output"),
        ("if (u(j) > 1) stop", "it may stop the program"),
        ("call cpu_time(x)", "it calls cpu_time"),
        ("old => c", "it assigns a pointer"),
        ("if (u(j) > 0.69) return", "a return leaves it"),
    ],
)
def test_inner_loop_of_unliftable_loop_is_optimized(statement, reason):
    code = f"do j = 1, n\n {statement}\n a(:, j) = b(:, j) * j\n end do"
    result, report = run_kernel(code, **TEMPLATE_FIELDS)
    assert (report["k.f90:1"]["reason"], report["k.f90:1"]["place"]) == (reason, "k.f90:2")
    assert [region["region"] for region in result.regions if region["runs"]] == ["k.f90:3"]


SET_K = "do i = 1, n; k = p(i); u(i) = k; end do\n"
HAZARDS = {
    "length in an allocation": (
        f"k = 1; {SET_K} allocate (character(len=k) :: text); j = len(text)",
        {"declarations": "character(:), allocatable :: text"},
    ),
    "length in a block": (
        f"k = 1; {SET_K} block; character(len=k) :: text; j = len(text); end block",
        {},
    ),
    "scalar under a mask": ("k = count(p < 0); where (p < 0) p = n / k; a = b", {}),
    "new unit": ("k = 1; open (newunit=k, status='scratch'); u = u + k; close (k)", {}),
    "counter of an unlifted loop": (
        "do j = 1, len_trim(text); do i = 1, n; call add(u(i), j); end do; end do",
        {
            "declarations": "character(9) :: text = 'abc'",
            "procedures": "subroutine add(x, l); real(8) :: x; x = x + l; end subroutine",
        },
    ),
    "several equivalences": (
        "x2 = 1; y2 = 1; x1 = 2; y1 = 3; u = u + x2 * y2",
        {"declarations": "equivalence (x1, x2), (y1, y2)"},
    ),
    "absent boundary": (
        "call shift(u, v); call shift(v, u, 2d0); a = b",
        {
            "procedures": "subroutine shift(x, y, edge); real(8) :: x(:), y(:), edge\n"
            "optional edge; x = eoshift(y, 1, edge); end subroutine"
        },
    ),
    "scalar argument that overlaps": (
        "t%w = 1\n t%w = first(t%w, t); s = sum(t%w)",
        {
            "shared": "type row; real(8) :: w(99); end type; type(row) :: t",
            "procedures": "elemental real(8) function first(x, r); real(8), intent(in) :: x\n"
            "type(row), intent(in) :: r; first = x + r%w(1); end function",
        },
    ),
    "modified saved variable": (
        "do j = 1, n; call tick(u(j)); end do; a = b",
        {
            "procedures": "subroutine tick(x); real(8) :: x; integer :: calls = 0\n"
            "calls = calls + 1; x = calls; end subroutine"
        },
    ),
    "aliased arguments": (
        "if (n > 1) call copy(n - 1, u, u(2)); a = b",
        {
            "procedures": "subroutine copy(m, x, y); real(8) :: x(*), y(*)\n"
            "do l = 1, m; x(l) = y(l) + 1; end do; end subroutine"
        },
    ),
}


@pytest.mark.parametrize("name", HAZARDS)
def test_hidden_dependence_preserves_results(name):
    code, parts = HAZARDS[name]
    assert run_kernel(code, **parts)[0].sum_counter("runs") > 0


def test_pointwise_routine_on_pointers_with_unknown_bounds_is_threaded(working_directory):
    procedures = """
        subroutine point(i, j, x, y)
          integer :: i, j
          real(8), pointer :: x(:, :, :), y(:, :, :)
          x(i, j, 1) = y(i, j, 1) + x(i, j, 1) / 3
        end subroutine
        subroutine sweep(m, x, y)
          integer :: m, i, j
          real(8), pointer :: x(:, :, :), y(:, :, :)
# 1 "k.f90"
          do j = 1, m
            do i = 1, m
              call point(i, j, x, y)
            end do
          end do
# 1 "check.h"
        end subroutine
        """
    code = """
        # 1 "check.h"
        allocate (x(0:n, 0:n, 1), y(n, n, 1))
        call random_seed(put=[(i, i = 1, 64)])
        call random_number(x)
        call random_number(y)
        call sweep(n, x, y)
        a = x(1:, 1:, 1)
        """
    declarations = "real(8), pointer :: x(:, :, :), y(:, :, :)"
    assert_optimized(code, "threaded", procedures=procedures, declarations=declarations)
