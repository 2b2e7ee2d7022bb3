"""Thread coarsening: each thread of a small two-dimensional kernel computes several rows."""

import pytest

from tests.passes.harness import assert_pass_produces, assert_unchanged_by
from tests.support.c_kernels import I, J, K


def test_each_thread_computes_four_rows():
    assert_pass_produces(
        f"{I} {J} a[i * n + j] = b[i * n + j];",
        "tile_rows",
        """
        map i_tile in 0:floordiv(n + 4 - 1, 4) [grid]
          map j in 0:n [grid]
            if i_tile * 4 + 4 <= n
              a[4 * i_tile][j] = b[4 * i_tile][j]
              a[4 * i_tile + 1][j] = b[4 * i_tile + 1][j]
              a[4 * i_tile + 2][j] = b[4 * i_tile + 2][j]
              a[4 * i_tile + 3][j] = b[4 * i_tile + 3][j]
            else
              loop i in i_tile * 4:n
                a[i][j] = b[i][j]
        """,
        target="opencl",
    )


@pytest.mark.parametrize(
    "code",
    [
        pytest.param(f"{I} for (int j = 0; j < i; j++) a[i * n + j] = 0;", id="triangular nest"),
        pytest.param(f"{I} {J} {K} c[i * n + j] += a[i * n + k] * b[k * n + j];", id="inner loop"),
        pytest.param(f"{I} a[i] = 0;", id="one dimension"),
    ],
)
def test_other_grids_are_not_coarsened(code):
    assert_unchanged_by(code, "tile_rows", target="opencl")
