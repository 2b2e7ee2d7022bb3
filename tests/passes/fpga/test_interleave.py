"""The interleaving of independent recurrences, which keeps the pipeline of a loop full."""

import pytest

from sdfg.passes.fpga.interleave import interleave_loop
from tests.passes.fpga.steps import find_first_loop
from tests.passes.harness import assert_pass_produces, format_part, get_refusal, run_pass
from tests.support.c_kernels import I

SWEEP = "for (int j = 1; j < n; j++)"
UPDATE = "a[i * n + j] += a[i * n + j - 1]"


def interleave_first_loop(region):
    interleave_loop(*find_first_loop(region))


def test_row_sums_are_interleaved_over_16_lanes():
    """The allocated `x` and `y` are on-chip tile buffers, which print like the arrays they copy."""
    code = """
        for (int i = 0; i < 64; i++) {
          double t = 0;
          for (int j = 0; j < 100; j++) t += x[i][j];
          y[i] = t;
        }
    """
    assert_pass_produces(
        code,
        "interleave_sweeps",
        """
        loop i_tile in 0:4
          allocate t, 128 bytes
            allocate y, 128 bytes
              allocate x, 12800 bytes
                first = i_tile * 16
                lanes = min(64 - first, 16)
                map lane in usually(max(x_first - first, 0), 0):usually(min(x_last - first + 1, lanes), 16) [parallel]
                  map level in x_first:x_last + 1 [parallel]
                    x[level - x_first][lane] = x[first + lane][level]
                map lane in usually(max(y_first - first, 0), 0):usually(min(y_last - first + 1, lanes), 16) [parallel]
                  y[0][lane] = y[first + lane]
                map lane in 0:16 [vector]
                  if lane < lanes
                    t[0][lane] = 0.0
                loop j in 0:100
                  map lane in 0:16 [vector]
                    if lane < lanes
                      t[0][lane] = t[0][lane] + x[j - x_first][lane]
                map lane in 0:16 [vector]
                  if lane < lanes
                    y[0][lane] = t[0][lane]
                map lane in usually(max(y_first - first, 0), 0):usually(min(y_last - first + 1, lanes), 16) [parallel]
                  y[first + lane] = y[0][lane]
        """,  # noqa: E501
        target="fpga",
        prelude="double x[64][100], y[64];",
    )


def test_sweep_of_unknown_length_is_guarded():
    region = run_pass(f"{I} {SWEEP} {UPDATE};", "interleave_sweeps", target="fpga").after
    assert (
        format_part(region, "body").splitlines()[0]
        == "guard a_last - a_first + 1 <= 4096  # each sweep in loop i has at most 4096 steps"
    )


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (f"{I} a[i] = b[n - 1 - i];", "1: loop i is not a parallel loop around a recurrence"),
        (
            f"for (int i = 0; i < 4; i++) {SWEEP} {UPDATE};",
            "1: loop i has 4 iterations, below the interleaving threshold of 8",
        ),
        (
            f"{I} for (int j = 1; j < i; j++) {UPDATE};",
            "1: the bounds or conditions of a sweep differ between iterations of loop i",
        ),
        (
            f"{I} {SWEEP} {UPDATE} * b[p[j]];",
            (
                "1: an iteration of loop i does not access b along a single dimension with known"
                " bounds"
            ),
        ),
        (
            f"{I} {SWEEP} {UPDATE} * b[2 * i];",
            "1: b[2 * i] does not use i with coefficient 1 in a subscript of its own",
        ),
        (
            "for (int i = 0; i < 64; i++) for (int j = 0; j < 1000000; j++) a[i] += b[j];",
            "1: the tile buffers of loop i need 3,907 UltraRAMs, above the budget of 84",
        ),
    ],
    ids=[
        "no recurrence",
        "few sweeps",
        "triangle",
        "indirect access",
        "strided lanes",
        "long sweeps",
    ],
)
def test_unsupported_loop_is_refused(code, expected):
    assert (
        get_refusal(code, interleave_first_loop, after="forward_stores", target="fpga") == expected
    )
