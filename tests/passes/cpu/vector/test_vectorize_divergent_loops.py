"""Outer-loop vectorization around a loop with a data-dependent trip count."""

import pytest

from sdfg.passes.cpu.vector.vectorize_divergent_loops import vectorize_outer_loop
from tests.passes.harness import assert_pass_produces
from tests.passes.loop_rewrites import get_loop_refusal
from tests.support.c_kernels import I, J

STEP = "mask_loops"


def test_lanes_iterate_until_all_have_exited():
    code = f"{I} {{ double x = a[i]; while (x > 1) x *= 0.5; b[i] = x; }}"
    expected = """
        if n >= 16
          map i_strip in 0:floordiv(n + 16 - 1, 16) [threads]
            allocate x_lanes, 128 bytes
              allocate stays_lanes, 128 bytes
                allocate active_lanes, 128 bytes
                  map i in 16 * i_strip:min(n, 16 * i_strip + 16) [vector]
                    x = a[i]
                    stays = 1
                    active = stays != 0 && x > 1.0
                    active_lanes[i - 16 * i_strip] = active
                    stays_lanes[i - 16 * i_strip] = stays
                    x_lanes[i - 16 * i_strip] = x
                  remaining = 0
                  map i in 16 * i_strip:min(n, 16 * i_strip + 16) [vector]
                    active = active_lanes[i - 16 * i_strip]
                    remaining = remaining + active
                  while remaining != 0
                    map i in 16 * i_strip:min(n, 16 * i_strip + 16) [vector]
                      active = active_lanes[i - 16 * i_strip]
                      stays = stays_lanes[i - 16 * i_strip]
                      x = x_lanes[i - 16 * i_strip]
                      if active != 0
                        x = x * 0.5
                        active = stays != 0 && x > 1.0
                      active_lanes[i - 16 * i_strip] = active
                      x_lanes[i - 16 * i_strip] = x
                    remaining = 0
                    map i in 16 * i_strip:min(n, 16 * i_strip + 16) [vector]
                      active = active_lanes[i - 16 * i_strip]
                      remaining = remaining + active
                  map i in 16 * i_strip:min(n, 16 * i_strip + 16) [vector]
                    x = x_lanes[i - 16 * i_strip]
                    b[i] = x
        else
          map i in 0:n [threads]
            x = a[i]
            while x > 1.0
              x = x * 0.5
            b[i] = x
        """
    assert_pass_produces(code, STEP, expected)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (f"{J} a[i * n + j] = 0;", "the loop at k.c:1 is not an innermost uncounted loop"),
        (
            "int x = p[i]; while (x & 1) x >>= 1; b[i] = x;",
            "the inner loop of loop i has no floating-point operation",
        ),
        ("while (a[i] > 1) a[i] *= 0.5;", "the inner loop of loop i stores to a[i]"),
        (
            "s += a[i]; while (s > 1) s *= 0.5;",
            "the inner loop of loop i depends on the loop-carried scalar s",
        ),
    ],
)
def test_illegal_or_unprofitable_vectorization_is_refused(body, reason):
    assert get_loop_refusal(f"{I} {{ {body} }}", STEP, vectorize_outer_loop) == reason
