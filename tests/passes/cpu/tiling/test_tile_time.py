"""Time tiling, and tiled fusion of sweeps. These tests cover `skewed_tiles` too."""
# ruff: noqa: E501

import pytest

from sdfg.passes.cpu.tiling.tile_time import tile_time_loop
from tests.passes.harness import assert_pass_produces, collect_remarks
from tests.passes.loop_rewrites import get_loop_refusal

STEP = "tile_time"
TIME, INTERIOR = "for (int t = 0; t < n; t++)", "for (int i = 1; i < n - 1; i++)"
SWEEPS = f"{INTERIOR} b[i] = a[i - 1] + a[i + 1];\n{INTERIOR} a[i] = b[i];"


def test_time_loop_runs_in_skewed_bands():
    code = f"{TIME} {{ {SWEEPS} }}"
    expected = """
        if n >= 3 && (max(n - 2, 1) >= 256 && max(n - 2, 1) > 16384)
          low = 1
          high = n - 1
          width = 1
          height = max(floordiv(16384, max(width * 16, 1)), 1)
          bands = max(min(threads * (max(high - low, 0) >= threads * 2048 ? 2 : 1), floordiv(max(high - low, 0), 128)), 1)
          loop t_block in 0:floordiv(n + 32 - 1, 32)
            loop phase in 0:2
              map band in 0:bands - phase [threads]
                top = low + floordiv(max(high - low, 0) * (band + phase), max(bands, 1))
                bottom = low + floordiv(max(high - low, 0) * (band + 1), max(bands, 1))
                top_slope = phase != 0 ? -1 : band > 0
                bottom_slope = phase != 0 ? 1 : 0 - (band + 1 < bands)
                loop row_tile in 0:floordiv(bottom + 64 * bottom_slope - top + 64 + max(height, 1) - 1, max(height, 1))
                  loop t in t_block * 32:min(n, t_block * 32 + 32)
                    map i in max(max(1, height * row_tile + 64 * t_block + top - 2 * t), 2 * t * top_slope + top - 64 * t_block * top_slope):min(min(n - 1, height * row_tile + height + 64 * t_block + top - 2 * t), 2 * bottom_slope * t + bottom - 64 * bottom_slope * t_block) [vector]
                      b[i] = a[i - 1] + a[i + 1]
                    map i in max(max(1, height * row_tile + 64 * t_block + top - 2 * t - 1), 2 * t * top_slope + top + top_slope - 64 * t_block * top_slope):min(min(n - 1, height * row_tile + height + 64 * t_block + top - 2 * t - 1), 2 * bottom_slope * t + bottom + bottom_slope - 64 * bottom_slope * t_block) [vector]
                      a[i] = b[i]
        else
          loop t in 0:n
            map i in 1:n - 1 [threads]
              b[i] = a[i - 1] + a[i + 1]
            map i in 1:n - 1 [threads]
              a[i] = b[i]
        """
    assert_pass_produces(code, STEP, expected)


def test_sweeps_without_time_loop_are_fused_in_tiles():
    assert collect_remarks(SWEEPS, STEP) == ["1: fused in tiles", "2: fused in tiles"]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (f"s = 2 * s + 1; {INTERIOR} a[i + 1] += s * a[i];", "time loop t carries the scalar s"),
        ("a[t + 1] += a[t];", "loop t contains no sweep over an array"),
        (
            f"double m = 0; {INTERIOR} m += a[i]; {INTERIOR} a[i] /= m;",
            "the scalar m flows between sweeps",
        ),
    ],
)
def test_loop_without_regular_sweeps_is_refused(body, reason):
    assert get_loop_refusal(f"{TIME} {{ {body} }}", STEP, tile_time_loop) == reason
