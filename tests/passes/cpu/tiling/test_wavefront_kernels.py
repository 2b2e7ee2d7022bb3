"""In-place stencil sweeps run as wavefronts, and match the baseline bit for bit."""

import pytest

from sdfg.ir.printer import format_body
from tests.passes.harness import assert_unchanged_by, optimize_kernel
from tests.support.c_kernels import assert_optimized
from tests.support.programs import STRICT_OPTIONS

INTERIOR_NEST = "for (int i = 1; i < n - 1; i++) for (int j = 1; j < n - 1; j++)"
TIME_LOOP = "for (int t = 0; t < 7; t++)"
NEIGHBOR_AVERAGE = (
    "(a[(i - 1) * n + j] + a[i * n + j - 1] + a[i * n + j + 1] + a[(i + 1) * n + j]) / 3.9"
)
SWEEP = f"{INTERIOR_NEST} a[i * n + j] = {NEIGHBOR_AVERAGE} + b[i * n + j];"
DIAGONAL_SWEEP = f"{INTERIOR_NEST} a[i * n + j] = {NEIGHBOR_AVERAGE} - a[(i - 1) * n + j + 1] / 9;"
CASES = {
    "one sweep": (SWEEP,),
    "diagonal neighbor": (DIAGONAL_SWEEP,),
    "backward": (
        "for (int i = n - 2; i > 0; i--) for (int j = n - 2; j > 0; j--)"
        f" a[i * n + j] = {NEIGHBOR_AVERAGE};",
    ),
    "maximum reduction": (
        f"{INTERIOR_NEST} {{ double x = {NEIGHBOR_AVERAGE};"
        " s = fmax(s, fabs(x - a[i * n + j])); a[i * n + j] = x; }",
        "reduction of s",
    ),
    "with a maximum that restarts at each NaN": (
        f"{INTERIOR_NEST} {{ double x = {NEIGHBOR_AVERAGE}, z = b[i * n + j] < 0.699,"
        " t = (x - a[i * n + j]) * z / z;"
        " s = s > t ? s : t; a[i * n + j] = x; }",
        "reduction of s",
    ),
    "in a time loop": (f"{TIME_LOOP} {DIAGONAL_SWEEP}", "tiled in time", "vectorized"),
    "with a source, in a time loop": (f"{TIME_LOOP} {SWEEP}", "tiled in time", "vectorized"),
    "with boundaries": (
        f"{TIME_LOOP} {{ {SWEEP} for (int j = 0; j < n; j++) a[j] = a[n + j]; }}",
        "vectorized",
    ),
    "conditional update": (
        f"{TIME_LOOP} {INTERIOR_NEST} if (b[i * n + j] > 0) a[i * n + j] = {NEIGHBOR_AVERAGE};",
    ),
    "interval dynamic programming": (
        """for (int i = n - 1; i >= 0; i--) for (int j = i + 1; j < n; j++) {
             a[i * n + j] += a[i * n + j - 1] / 2;
             for (int k = i; k < j; k++) a[i * n + j] += a[i * n + k] * a[(k + 1) * n + j] / n;
           }""",
        "vectorized across",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_wavefront_matches_baseline(name, working_directory):
    code, *expected_remarks = CASES[name]
    assert_optimized(
        code, "run as a wavefront", "threaded", *expected_remarks, sizes="3, 4, 7, 40, 133"
    )


@pytest.mark.parametrize("code", [SWEEP, f"for (int t = 0; t < 37; t++) {DIAGONAL_SWEEP}"])
def test_default_tile_size_matches_baseline(code, working_directory):
    assert_optimized(
        code, "run as a wavefront", "threaded", sizes="30, 1001", options=STRICT_OPTIONS
    )


def test_wavefronts_are_contiguous_in_skewed_copy():
    code = f"{TIME_LOOP} {SWEEP}".replace("n - 1;", "99;")
    text = format_body(optimize_kernel(code, "vectorize_loops").body)
    assert "a[step - 2][i - 1] + a[step - 2][i] + a[step][i] + a[step][i + 1]" in text


@pytest.mark.parametrize(
    "code",
    [
        f"{INTERIOR_NEST} a[i * n + j] = {NEIGHBOR_AVERAGE} + a[(i - 1) * n + n - 1 - j];",
        f"{INTERIOR_NEST} s += a[i * n + j] = {NEIGHBOR_AVERAGE};",
    ],
    ids=["mirrored row", "ordered sum"],
)
def test_order_dependent_sweep_is_not_skewed(code):
    assert_unchanged_by(code, "wavefronts")
