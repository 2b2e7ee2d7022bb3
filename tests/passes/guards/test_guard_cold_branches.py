"""Branches that cannot be lifted are replaced with guards that they are not reached."""

from tests.passes.harness import assert_pass_produces, assert_pass_refuses
from tests.support.c_kernels import I

PRELUDE = 'void fail(void) { __asm__("ud2"); }'


def test_affine_condition_is_decided_by_isl():
    code = f"{I} {{ if (i > 5000) fail(); a[i] = 0; }}"
    expected = """
        guard n < 5002  # the cold branch at k.c:1 is not reached
        loop i in 0:n
          a[i] = 0.0
        """
    assert_pass_produces(code, "guard_rare_arms", expected, part="all", prelude=PRELUDE)


def test_floating_point_condition_is_decided_by_slice():
    code = f"{I} {{ if (n * 0.5 > 99) fail(); a[i] = 0; }}"
    expected = """
        taken = 0
        if 0 < n
          if f64(n) * 0.5 > 99.0
            taken = 1
        guard !taken  # the cold branch at k.c:1 is not reached
        loop i in 0:n
          a[i] = 0.0
        """
    assert_pass_produces(code, "guard_rare_arms", expected, part="all", prelude=PRELUDE)


def test_data_dependent_condition_is_refused():
    code = f"{I} {{ if (a[i] < 0) fail(); a[i] = 0; }}"
    expected = "1: it contains inline assembly or another unsupported statement"
    assert_pass_refuses(code, "guard_rare_arms", expected, prelude=PRELUDE)
