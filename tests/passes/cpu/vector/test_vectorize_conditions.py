"""Vectorization of the condition of a sequential loop."""

import pytest

from sdfg.passes.cpu.vector.vectorize_conditions import vectorize_condition
from tests.passes.harness import assert_pass_produces
from tests.passes.loop_rewrites import get_loop_refusal
from tests.support.c_kernels import I

STEP = "filter_iterations"


def test_cutoff_is_vectorized_and_sum_stays_in_order():
    code = f"{I} {{ double d = sqrt(a[i]) / b[i]; if (d < 1) s += d; }}"
    expected = """
        s = 0.0
        loop i_strip in 0:floordiv(n + 32 - 1, 32)
          allocate taken_lanes, 256 bytes
            allocate d_lanes, 256 bytes
              count = 0
              map i in 32 * i_strip:min(n, 32 * i_strip + 32) [vector]
                d = sqrt(a[i]) / b[i]
                taken = d < 1.0
                count = count + taken
                d_lanes[i - 32 * i_strip] = d
                taken_lanes[i - 32 * i_strip] = taken
              if count != 0
                loop i in 32 * i_strip:min(n, 32 * i_strip + 32)
                  d = d_lanes[i - 32 * i_strip]
                  taken = taken_lanes[i - 32 * i_strip]
                  if taken != 0
                    s = s + d
        """
    assert_pass_produces(code, STEP, expected)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("s += a[i];", "loop i is not an innermost loop that ends in a one-armed branch"),
        (
            "if (a[i] / b[i] < s) s += c[i];",
            "the condition of loop i depends on the loop-carried scalar s",
        ),
        (
            "if (a[i] / b[i] < 1) a[i + 1] = 0;",
            "the condition of loop i accesses a[i], whose array the loop writes",
        ),
        (
            "if (a[i] / b[p[i]] < 1) s += c[i];",
            "the condition of loop i needs a gather for b[p[i]]",
        ),
        (
            "if (a[i] < 1) s += c[i];",
            (
                "the condition of loop i costs an estimated 0.8 cycles, below the vectorization"
                " threshold of 5"
            ),
        ),
    ],
)
def test_dependent_or_cheap_condition_is_refused(body, reason):
    assert get_loop_refusal(f"{I} {body}", STEP, vectorize_condition) == reason
