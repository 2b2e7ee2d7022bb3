"""Factorizations and triangular solves are blocked in every loop order, and match the baseline bit
for bit.
"""

import pytest

from sdfg.ir.printer import format_body
from tests.passes.harness import assert_unchanged_by, optimize_kernel
from tests.support.c_kernels import I, J, assert_optimized
from tests.support.programs import STRICT_OPTIONS

MATRIX_MACROS = "#define A(i, j) a[(i) * n + (j)]\n#define B(i, j) b[(i) * n + (j)]\n"
MAKE_DIAGONALLY_DOMINANT = f"{I} a[i * n + i] += 2 * n;\nif (p[0] < 0) abort();\n"


def format_loop(index, start, stop="n"):
    return f"for (int {index} = {start}; {index} < {stop}; {index}++) "


UPDATE = "a[i * n + j] -= a[i * n + k] * a[k * n + j];"
RIGHT_LOOKING_LU = (
    f"{format_loop('k', 0)}{{ {format_loop('i', 'k + 1')} a[i * n + k] /= a[k * n + k];"
    f"{format_loop('i', 'k + 1')}{format_loop('j', 'k + 1')}{UPDATE} }}"
)
CASES = {
    "up-looking LU": f"""{I} {{
        {format_loop("j", 0, "i")}{{ {format_loop("k", 0, "j")}{UPDATE} A(i, j) /= A(j, j); }}
        {format_loop("j", "i")}{format_loop("k", 0, "i")}{UPDATE} }}""",
    "right-looking LU": RIGHT_LOOKING_LU,
    "left-looking LU": f"""{J} {{
        {format_loop("k", 0, "j")}{{
          double t = A(k, j); {format_loop("i", "k + 1")} A(i, j) -= A(i, k) * t; }}
        {format_loop("i", "j + 1")} A(i, j) /= A(j, j); }}""",
    "LU through vector routines": f"""{format_loop("k", 0)}{{
        {format_loop("i", 0, "n - k - 1")} A(k + 1 + i, k) /= A(k, k);
        {format_loop("i", "k + 1")}{{
          double t = A(i, k), *x = &A(k, k + 1), *y = &A(i, k + 1);
          {format_loop("j", 0, "n - k - 1")} y[j] -= t * x[j]; }} }}""",
    "Crout LU": f"""{format_loop("i", 0, "n - 1")}{{
        {format_loop("j", "i + 1")}{{
          double t = A(j, i); {format_loop("k", 0, "i")} t -= A(j, k) * A(k, i);
          A(j, i) = t / A(i, i); }}
        {format_loop("j", "i + 1")}{format_loop("k", 0, "i + 1")}
          A(i + 1, j) -= A(i + 1, k) * A(k, j); }}""",
    "Gaussian elimination": f"""{format_loop("k", 0, "n - 1")}{format_loop("i", "k + 1")}{{
        double f = A(i, k) / A(k, k);
        {format_loop("j", "k")} A(i, j) -= f * A(k, j);
        b[i] -= f * b[k]; }}""",
    "Cholesky with a scalar accumulator": f"""{I} {{
        {format_loop("j", 0, "i")}{{
          double t = 0; {format_loop("k", 0, "j")} t += B(i, k) * B(j, k);
          B(i, j) = (A(i, j) - t) / B(j, j); }}
        double t = A(i, i); {format_loop("k", 0, "i")} t -= B(i, k) * B(i, k);
        B(i, i) = sqrt(t); }}""",
    "multiple right-hand sides": f"""{I} {J} {{
        {format_loop("k", 0, "i")} B(i, j) -= A(i, k) * B(k, j); B(i, j) /= A(i, i); }}""",
    "single right-hand side": f"""{I} {{
        double t = b[i]; {format_loop("k", 0, "i")} t -= A(i, k) * c[k]; c[i] = t / A(i, i); }}""",
}


@pytest.mark.parametrize("name", CASES)
def test_blocked_factorization_matches_baseline(name, working_directory):
    assert_optimized(
        MAKE_DIAGONALLY_DOMINANT + CASES[name],
        "blocked",
        "threaded",
        prelude=MATRIX_MACROS,
        sizes="3, 7, 40, 77",
    )


def test_default_block_size_matches_baseline(working_directory):
    assert_optimized(
        MAKE_DIAGONALLY_DOMINANT + RIGHT_LOOKING_LU,
        "blocked",
        "tiled",
        sizes="301",
        options=STRICT_OPTIONS,
    )


def test_panels_become_maps_and_trailing_update_becomes_contraction():
    lines = [
        line.strip()
        for line in format_body(optimize_kernel(RIGHT_LOOKING_LU, "block_eliminations").body).split(
            "\n"
        )
    ]
    headers = [line.split()[:2] for line in lines if line.startswith(("map", "loop"))]
    assert headers[:5] == [
        ["loop", "block"],
        ["loop", "part"],
        ["map", "row"],
        ["map", "column"],
        ["loop", "pivot"],
    ]
    assert [index for kind, index in headers[5:] if kind == "map"] == ["i", "j"]


@pytest.mark.parametrize(
    "code",
    [
        RIGHT_LOOKING_LU.replace("/= a[k * n + k]", "/= a[n * n - 1]"),
        f"{I} {{ {format_loop('k', 0, 'i')} c[n - 1 - i] -= a[i * n + k] * c[k]; }}",
    ],
    ids=["reads the last element early", "reversed rows"],
)
def test_nest_with_non_deferrable_updates_is_not_blocked(code):
    assert_unchanged_by(code, "block_eliminations")


@pytest.mark.parametrize("bound", ["i / step", "(i * step < n ? i * step : n)"])
def test_non_affine_bound_preserves_results(bound, working_directory):
    code = f"""
        int step = p[0] % 2 + 2;
        {I} {{
          for (int j = 0; j < i; j++) {{
            for (int k = 0; k < j; k++) a[i * n + j] -= a[i * n + k] * a[j * n + k];
            a[i * n + j] /= fabs(a[j * n + j]) + n;
          }}
          for (int k = 0; k < {bound}; k++) a[i * n + i] -= b[i * n + k] * b[i * n + k];
          a[i * n + i] = sqrt(fabs(a[i * n + i]));
        }}
        """
    assert_optimized(code)
