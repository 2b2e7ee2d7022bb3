"""Wavefront execution. These tests cover `wavefront_tiles` too."""
# ruff: noqa: E501

import pytest

from sdfg.passes.cpu.tiling.skew_wavefronts import skew_loop
from tests.passes.harness import assert_pass_produces
from tests.passes.loop_rewrites import get_loop_refusal

STEP = "wavefronts"
NEST = "for (int i = 1; i < 200; i++) for (int j = 1; j < 200; j++)"
GRID = "static double g[300][300];"


def test_doubly_dependent_nest_runs_by_diagonals_of_tiles():
    code = f"{NEST} g[i][j] = g[i - 1][j] / g[i][j - 1];"
    expected = """
        loop diagonal in 0:5
          map tile in diagonal == 0 ? 0 : diagonal - 1:(diagonal >= 3 ? 3 : diagonal) + 1 [parallel]
            loop strip in 0:16
              first_front = 16 * tile + strip >= 0 && 16 * tile + strip <= 48 && 80 * tile + strip + 49 >= 64 * diagonal && 64 * diagonal + 63 >= 80 * tile + strip ? (diagonal == tile + 1 ? 258 : 64 * tile + 4 * strip + 5) : 0
              last_front = (16 * tile + strip >= 0 && 16 * tile + strip <= 48 && 80 * tile + strip + 49 >= 64 * diagonal && 64 * diagonal + 63 >= 80 * tile + strip ? (16 * tile + strip >= 15 && diagonal == tile ? 257 : 64 * tile + 4 * strip + 200) : -1) + 1
              loop part in 0:2
                low = part != 0 ? last_front : -1152921504606846976
                high = part != 0 ? 1152921504606846976 : first_front
                if 16 * tile + strip >= 0
                  loop step in max(max(low, -256 * tile + 256 * diagonal + 2), 64 * tile + 4 * strip + 2):min(min(min(398, high - 1), -256 * tile + 256 * diagonal + 257), 64 * tile + 4 * strip + 203) + 1
                    loop i in max(64 * tile + 4 * strip + 1, step - 199):min(min(199, 64 * tile + 4 * strip + 4), step - 1) + 1
                      g[i][step - i] = g[i - 1][step - i] / g[i][step - i - 1]
                if part != 0
                else
                  loop front in first_front:last_front
                    g[4 * strip + 64 * tile + 1][front - 4 * strip - 64 * tile - 1] = g[4 * strip + 64 * tile][front - 4 * strip - 64 * tile - 1] / g[4 * strip + 64 * tile + 1][front - 4 * strip - 64 * tile - 2]
                    g[4 * strip + 64 * tile + 2][front - 4 * strip - 64 * tile - 2] = g[4 * strip + 64 * tile + 1][front - 4 * strip - 64 * tile - 2] / g[4 * strip + 64 * tile + 2][front - 4 * strip - 64 * tile - 3]
                    g[4 * strip + 64 * tile + 3][front - 4 * strip - 64 * tile - 3] = g[4 * strip + 64 * tile + 2][front - 4 * strip - 64 * tile - 3] / g[4 * strip + 64 * tile + 3][front - 4 * strip - 64 * tile - 4]
                    g[4 * strip + 64 * tile + 4][front - 4 * strip - 64 * tile - 4] = g[4 * strip + 64 * tile + 3][front - 4 * strip - 64 * tile - 4] / g[4 * strip + 64 * tile + 4][front - 4 * strip - 64 * tile - 5]
        """
    assert_pass_produces(code, STEP, expected, prelude=GRID)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (
            "g[i][j] = g[i - 1][j + 9] / g[i][j - 1];",
            "the dependences of loops i and j need a skew factor above 4",
        ),
        ("g[i][j] = g[i - 1][j + 1] / 3;", "loop j carries no dependence"),
        (
            "g[i][j] = g[i - 1][j] + g[i][j - 1];",
            (
                "loop j has an estimated latency of 2.5 cycles per iteration, below the "
                "wavefront threshold of 4"
            ),
        ),
        (
            "s += g[i][j] = g[i - 1][j] / g[i][j - 1];",
            "s depends on the iteration order of loops i and j",
        ),
    ],
)
def test_illegal_or_unprofitable_wavefront_is_refused(body, reason):
    assert get_loop_refusal(f"{NEST} {body}", STEP, skew_loop, prelude=GRID) == reason
