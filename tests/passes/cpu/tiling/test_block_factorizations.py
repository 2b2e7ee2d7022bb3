"""Blocking of factorizations and triangular solves."""

import pytest

from sdfg.passes.cpu.tiling.block_factorizations import block_factorization
from tests.passes.harness import assert_pass_produces
from tests.passes.loop_rewrites import get_loop_refusal
from tests.support.c_kernels import I, J

STEP = "block_eliminations"
BELOW_DIAGONAL = "for (int j = 0; j < i; j++)"


def test_triangular_solve_is_blocked():
    code = f"{I} {{ {BELOW_DIAGONAL} b[i] -= a[i * n + j] * b[j]; b[i] /= c[i]; }}"
    expected = """
        if n >= 112
          loop block in 0:floordiv(n + 32 - 1, 32)
            level = block * 32
            first_pivot = 0
            reach = level + 32
            map row in level:min(reach, n) [parallel]
              loop pivot in max(0, first_pivot):level
                b[row] = b[row] - a[row][pivot] * b[pivot]
            loop i in max(0, level):min(level + 31, n - 1) + 1
              loop j in max(0, level):i
                b[i] = b[i] - a[i][j] * b[j]
              b[i] = b[i] / c[i]
        else
          loop i in 0:n
            loop j in 0:i
              b[i] = b[i] - a[i][j] * b[j]
            b[i] = b[i] / c[i]
        """
    assert_pass_produces(code, STEP, expected)


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (
            f"{I} {J} b[i] -= a[i * n + j] * b[j];",
            "loop i is not a triangular nest that reads its own results",
        ),
        (
            f"{I} {BELOW_DIAGONAL} b[i] = a[i * n + j] * b[j];",
            "loop i contains no contraction or row reduction",
        ),
        (
            f"{I} {BELOW_DIAGONAL} b[i] -= a[i * n + j] * b[i - j - 1];",
            "delaying the updates in loop i would violate a dependence",
        ),
    ],
)
def test_other_nests_are_refused(code, reason):
    assert get_loop_refusal(code, STEP, block_factorization) == reason
