"""Index-set splitting around a pivot iteration."""

import pytest

from sdfg.passes.loops.split_at_pivot import split_pivot_loop
from tests.passes.harness import assert_pass_produces
from tests.passes.loop_rewrites import get_loop_refusal
from tests.support.c_kernels import I

STEP = "split_at_pivot"


def test_loop_is_split_around_pivot():
    code = f"{I} a[i] += a[7];"
    expected = """
        loop i in 0:min(n, 7)
          a[i] = a[i] + a[7]
        loop i in 7:min(n, 8)
          a[i] = a[i] + a[7]
        loop i in 8:n
          a[i] = a[i] + a[7]
        """
    assert_pass_produces(code, STEP, expected)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("a[i] += a[7] + a[9];", "loop i has 2 pivot iterations, not exactly 1"),
        ("a[i + 1] += a[7] + a[i];", "loop i carries a dependence unrelated to its pivot 6"),
    ],
)
def test_other_dependences_prevent_splitting(body, reason):
    assert get_loop_refusal(f"{I} {body}", STEP, split_pivot_loop) == reason
