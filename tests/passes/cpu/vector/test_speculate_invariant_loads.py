"""Speculation of conditional loop-invariant loads."""

from tests.passes.harness import assert_pass_produces, assert_unchanged_by
from tests.support.c_kernels import I, J

STEP = "preload_invariants"


def test_conditional_load_is_probed_and_hoisted():
    code = f"{I} {J} if (a[i * n + j] > 0) a[i * n + j] = c[i];"
    expected = """
        map i in 0:n [threads]
          readable = call sdfg_readable(&c[i], 8)
          c = readable ? c[i] : 0.0
          map j in 0:n [vector]
            if a[i][j] > 0.0
              a[i][j] = c
        """
    assert_pass_produces(code, STEP, expected)


def test_unconditional_load_is_not_probed():
    assert_unchanged_by(f"{I} {J} a[i * n + j] = c[i];", STEP)
