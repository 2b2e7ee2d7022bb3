"""Tiling of tensor contractions. The tiled nest itself is covered by test_register_tiles.py."""
# ruff: noqa: E501

from dataclasses import replace

import pytest

from sdfg.ir.nodes import Loop
from sdfg.ir.walk import rewrite
from sdfg.passes.cpu.tiling.tile_contractions import tile_contractions, tile_nest
from tests.passes.harness import assert_pass_produces, collect_remarks
from tests.passes.loop_rewrites import get_loop_refusal
from tests.support.c_kernels import I, J, K

STEP = "tile_contractions"
MATMUL = "c[i * n + j] += a[i * n + k] * b[k * n + j];"


def abbreviate_tiled_nests(region):
    """Tile `region`, and keep only the header of each tiled nest."""
    body = rewrite(
        tile_contractions(region).body,
        lambda node: (
            replace(node, body=()) if isinstance(node, Loop) and node.is_scheduled else node,
        ),
    )
    return replace(region, body=body)


def test_initialization_is_distributed_from_contraction():
    code = f"{I} {J} {{ c[i * n + j] = 0; {K} {MATMUL} }}"
    expected = """
        map i in 0:n [parallel]
          map j in 0:n [parallel]
            c[i][j] = 0.0
        if n >= 8 && n >= 8 && min(n, 256) >= 8
          loop i_block in 0:floordiv(n + 3072 - 1, 3072)
        else
          map i in 0:n [parallel]
            map j in 0:n [parallel]
              loop k in 0:n
                c[i][j] = c[i][j] + a[i][k] * b[k][j]
        """
    assert_pass_produces(code, abbreviate_tiled_nests, expected, after="mark_maps")


def test_scalar_accumulator_is_expanded_into_matrix():
    reduction = f"{K} t += a[i * n + k] * b[k * n + j];"
    code = f"{I} {J} {{ double t = 0; {reduction} c[i * n + j] = 2 * t; }}"
    expected = """
        if n >= 1 && n <= 87381 && n >= 1
          map i_block in 0:floordiv(n + 384 - 1, 384) [parallel]
            allocate t, n * 3072 bytes
              loop i in i_block * 384:min(n, i_block * 384 + 384)
                map j in 0:n [parallel]
                  t[i - i_block * 384][j] = 0.0
              loop i_block2 in 0:floordiv(min(n, 384 * i_block + 384) - 384 * i_block + 3072 - 1, 3072)
              loop i in i_block * 384:min(n, i_block * 384 + 384)
                map j in 0:n [parallel]
                  c[i][j] = 2.0 * t[i - i_block * 384][j]
        else
          map i in 0:n [parallel]
            map j in 0:n [parallel]
              t2 = 0.0
              loop k in 0:n
                t2 = t2 + a[i][k] * b[k][j]
              c[i][j] = 2.0 * t2
        """
    assert_pass_produces(
        code, abbreviate_tiled_nests, expected, is_numbered=True, after="mark_maps", force=True
    )


@pytest.mark.parametrize(("reduction_length", "is_tiled"), [(10, False), (40, True)])
def test_accumulator_is_expanded_only_for_long_reductions(reduction_length, is_tiled):
    reduction = f"for (int k = 0; k < {reduction_length}; k++) t += a[i * 40 + k] * b[k * n + j];"
    code = f"{I} {J} {{ double t = 0; {reduction} c[i * n + j] = t > 0 ? t : 0; }}"
    assert ("1: tiled" in collect_remarks(code, STEP)) == is_tiled


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (
            f"{I} {J} c[i] += a[i * n + j] * b[j];",
            "loop i does not start a three-loop tensor contraction with trip counts of at least 8",
        ),
        (
            f"{I} {J} {K} s += a[i * n + k] * b[k * n + j];",
            "the accumulator s is live outside one iteration of loop j",
        ),
        (
            f"{I} {J} {K} {{ {MATMUL} a[i * n + k] = c[i * n + j]; }}",
            "the contraction in loop i cannot be distributed into a perfect nest",
        ),
    ],
)
def test_nest_without_isolated_contraction_is_refused(code, reason):
    assert get_loop_refusal(code, STEP, tile_nest) == reason
