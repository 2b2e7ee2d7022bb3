"""Parallel evaluation of the terms of an ordered reduction."""
# ruff: noqa: E501

import pytest

from sdfg.passes.cpu.buffer_ordered_reductions import buffer_reduction
from tests.passes.harness import assert_pass_produces
from tests.passes.loop_rewrites import get_loop_refusal
from tests.support.c_kernels import I

STEP = "buffer_terms"


def test_expensive_terms_are_buffered_and_summed_in_order():
    code = f"{I} s += exp(a[i]);"
    expected = """
        s = 0.0
        allocate terms, max(min(n, max(threads, 1) * 4096), 1) * 8 bytes
          loop i_block in 0:floordiv(n + max(threads, 1) * 4096 - 1, max(threads, 1) * 4096)
            map i in i_block * (max(threads, 1) * 4096):min(n, i_block * (max(threads, 1) * 4096) + max(threads, 1) * 4096) [parallel]
              terms[i - 4096 * i_block * max(threads, 1)] = exp(a[i])
            loop i in i_block * (max(threads, 1) * 4096):min(n, i_block * (max(threads, 1) * 4096) + max(threads, 1) * 4096)
              s = s + terms[i - 4096 * i_block * max(threads, 1)]
        """
    assert_pass_produces(code, STEP, expected)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (
            "s += a[i];",
            (
                "the terms of loop i cost an estimated 1.0 cycles per iteration, below the "
                "buffering threshold of 8"
            ),
        ),
        ("s += exp(s * a[i]);", "the ordered part calls exp, which may set errno"),
        ("b[i] = s += exp(a[i]);", "a store or an inner loop depends on the loop-carried scalar s"),
    ],
)
def test_cheap_or_dependent_terms_are_refused(body, reason):
    assert get_loop_refusal(f"{I} {body}", STEP, buffer_reduction) == reason
