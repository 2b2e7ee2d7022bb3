"""Packing and register tiling of one contraction."""
# ruff: noqa: E501

from dataclasses import replace
from itertools import permutations

import pytest

from sdfg.ir import build
from sdfg.ir.nodes import Loop
from sdfg.ir.printer import format_body
from sdfg.ir.walk import rewrite, substitute_in_body
from sdfg.passes.cpu.tiling.tile_contractions import tile_contractions, tile_nest
from tests.passes.harness import assert_pass_produces, optimize_kernel
from tests.passes.loop_rewrites import get_loop_refusal
from tests.support.c_kernels import I, J, K

STEP = "tile_contractions"
MATMUL = "c[i * n + j] += a[i * n + k] * b[k * n + j];"


def tile_first_block(region):
    """Tile `region`, and specialize it for the only block in each dimension."""

    def inline_block_loop(node):
        if isinstance(node, Loop) and node.index.shown.endswith("_block"):
            assert (node.start, node.stop) == (build.ZERO, build.ONE)
            return substitute_in_body(node.body, {node.index: build.ZERO})
        return (node,)

    return replace(region, body=rewrite(tile_contractions(region).body, inline_block_loop))


def test_matmul_is_packed_and_accumulated_in_tiles():
    code = """
        for (int i = 0; i < 20; i++) for (int j = 0; j < 30; j++) for (int k = 0; k < 40; k++)
          c[i * n + j] += a[i * n + k] * b[k * n + j];
        """
    expected = """
        allocate packed_j, 10240 bytes
          allocate packed_i, 7680 bytes
            map i_panel in 0:4 [threads]
              if 6 * i_panel >= 0 && 0 - 6 * i_panel + 14 >= 0
                loop k in 0:40
                  map i in 6 * i_panel:6 * i_panel + 6 [vector]
                    packed_i[i_panel][k][i - 6 * i_panel] = a[i][k]
              else
                loop k in 0:40
                  map i in 6 * i_panel:6 * i_panel + 6 [vector]
                    packed_i[i_panel][k][i - 6 * i_panel] = nan
                if 6 * i_panel + 5 >= 0 && 0 - 6 * i_panel + 19 >= 0
                  loop k in 0:40
                    map i in max(0, 6 * i_panel):min(20, 6 * i_panel + 6) [vector]
                      packed_i[i_panel][k][i - 6 * i_panel] = a[i][k]
            map j_panel in 0:4 [threads]
              if 8 * j_panel >= 0 && 0 - 8 * j_panel + 22 >= 0
                loop k in 0:40
                  map j in 8 * j_panel:8 * j_panel + 8 [vector]
                    packed_j[j_panel][k][j - 8 * j_panel] = b[k][j]
              else
                loop k in 0:40
                  map j in 8 * j_panel:8 * j_panel + 8 [vector]
                    packed_j[j_panel][k][j - 8 * j_panel] = nan
                if 8 * j_panel + 7 >= 0 && 0 - 8 * j_panel + 29 >= 0
                  loop k in 0:40
                    map j in max(0, 8 * j_panel):min(30, 8 * j_panel + 8) [vector]
                      packed_j[j_panel][k][j - 8 * j_panel] = b[k][j]
            map task in 0:1 [threads]
              loop j_panel in task % 1 * 8:min(task % 1 * 8 + 8, 4)
                loop i_panel in task * 16:min(task * 16 + 16, 4)
                  if 6 * i_panel + 5 >= 0 && 0 - 6 * i_panel + 19 >= 0 && 8 * j_panel + 7 >= 0 && 0 - 8 * j_panel + 29 >= 0
                    allocate tile, 384 bytes
                      if 6 * i_panel >= 0 && 0 - 6 * i_panel + 14 >= 0 && 8 * j_panel >= 0 && 0 - 8 * j_panel + 22 >= 0
                        map i in 6 * i_panel:6 * i_panel + 6 [unrolled]
                          map j in 8 * j_panel:8 * j_panel + 8 [vector]
                            tile[i - 6 * i_panel][j - 8 * j_panel] = c[i][j]
                      else
                        map i in 6 * i_panel:6 * i_panel + 6 [unrolled]
                          map j in 8 * j_panel:8 * j_panel + 8 [vector]
                            tile[i - 6 * i_panel][j - 8 * j_panel] = nan
                        if 8 * j_panel + 7 >= 0 && 0 - 8 * j_panel + 29 >= 0 && 6 * i_panel + 5 >= 0 && 0 - 6 * i_panel + 19 >= 0
                          loop i in max(0, 6 * i_panel):min(20, 6 * i_panel + 6)
                            map j in max(0, 8 * j_panel):min(30, 8 * j_panel + 8) [vector]
                              tile[i - 6 * i_panel][j - 8 * j_panel] = c[i][j]
                      k_first = 0
                      k_stop = max(40, k_first)
                      loop k in k_first:k_stop
                        map i in 6 * i_panel:6 * i_panel + 6 [unrolled]
                          map j in 8 * j_panel:8 * j_panel + 8 [vector]
                            tile[i - 6 * i_panel][j - 8 * j_panel] = tile[i - 6 * i_panel][j - 8 * j_panel] + packed_i[i_panel][k][i - 6 * i_panel] * packed_j[j_panel][k][j - 8 * j_panel]
                      if 6 * i_panel >= 0 && 0 - 6 * i_panel + 14 >= 0 && 8 * j_panel >= 0 && 0 - 8 * j_panel + 22 >= 0
                        map i in 6 * i_panel:6 * i_panel + 6 [unrolled]
                          map j in 8 * j_panel:8 * j_panel + 8 [vector]
                            c[i][j] = tile[i - 6 * i_panel][j - 8 * j_panel]
                      else
                        if 8 * j_panel + 7 >= 0 && 0 - 8 * j_panel + 29 >= 0 && 6 * i_panel + 5 >= 0 && 0 - 6 * i_panel + 19 >= 0
                          loop i in max(0, 6 * i_panel):min(20, 6 * i_panel + 6)
                            map j in max(0, 8 * j_panel):min(30, 8 * j_panel + 8) [vector]
                              c[i][j] = tile[i - 6 * i_panel][j - 8 * j_panel]
        """
    assert_pass_produces(code, tile_first_block, expected, after="mark_maps")


@pytest.mark.parametrize("loops", list(permutations((I, J, K))))
def test_microkernel_is_independent_of_loop_order(loops):
    region = optimize_kernel(" ".join(loops) + MATMUL, "rebase_lanes", force=True)
    lines = [line.strip() for line in format_body(region.body).splitlines()]
    index = lines.index("loop k in k_first:k_stop")
    assert lines[index + 1 : index + 3] == [
        "map i_lane in 0:6 [unrolled]",
        "map j_lane in 0:8 [vector]",
    ]


@pytest.mark.parametrize(
    ("update", "reason"),
    [
        (
            "a[i * n + j] += a[i * n + k] * a[k * n + j];",
            "loops i, j, k may carry an anti-dependence from a[i * n + k] to a[i * n + j]",
        ),
        (
            "c[i * n + j] += a[i * n + k] > 0 ? b[k * n + j] : 0;",
            "b[k * n + j] is loaded conditionally, so it cannot be packed",
        ),
        (
            "c[i * n + j] += a[i * n + k] * b[k * n + j] * p[i * n + j];",
            "the update of c[i][j] does not separate into row and column operands",
        ),
        (
            "c[i * n + j] += a[i * n + k] < b[k * n + j];",
            (
                "updating c[i][j] on padding may raise floating-point exception flags, which "
                "the program can observe"
            ),
        ),
    ],
)
def test_illegal_tiling_is_refused(update, reason):
    assert get_loop_refusal(f"{I} {J} {K} {update}", STEP, tile_nest, may_speculate=False) == reason
