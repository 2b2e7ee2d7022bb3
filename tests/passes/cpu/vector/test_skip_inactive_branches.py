"""Bypass of expensive branch arms that no lane takes."""

from tests.passes.harness import assert_pass_produces, assert_unchanged_by
from tests.support.c_kernels import I

STEP = "skip_idle_arms"


def test_strip_without_active_lane_runs_cheap_arm():
    code = f"{I} a[i] = b[i] > 0 ? sqrt(b[i]) / c[i] / a[i] : 0;"
    expected = """
        map i_strip in 0:floordiv(n + 128 - 1, 128) [threads]
          taken = 0
          map i in 128 * i_strip:min(n, 128 * i_strip + 128) [vector]
            taken = taken + (b[i] > 0.0)
          if taken != 0
            map i in 128 * i_strip:min(n, 128 * i_strip + 128) [vector]
              a[i] = b[i] > 0.0 ? sqrt(b[i]) / c[i] / a[i] : 0.0
          else
            map i in 128 * i_strip:min(n, 128 * i_strip + 128) [vector]
              a[i] = 0.0
        """
    assert_pass_produces(code, STEP, expected)


def test_cheap_arm_gets_no_bypass():
    assert_unchanged_by(f"{I} if (a[i] > 0) a[i] = b[i] * c[i];", STEP)
