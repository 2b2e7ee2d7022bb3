"""If-conversion that raises no new floating-point exception flag."""

from tests.passes.harness import assert_pass_produces, assert_unchanged_by
from tests.support.c_kernels import I

STEP = "mask_arithmetic"
CONDITIONAL_DIVISION = f"{I} if (p[i]) a[i] = c[i] / b[i];"


def test_inactive_lanes_divide_zero_by_one():
    expected = """
        map i in 0:n [threads]
          active = p[i] != 0
          active2 = !active
          masked = active ? c[i] : 0.0
          masked2 = active ? b[i] : 1.0
          masked3 = masked / masked2
          if active
            a[i] = masked3
        """
    assert_pass_produces(
        CONDITIONAL_DIVISION, STEP, expected, is_numbered=True, may_speculate=False
    )


def test_speculation_makes_masks_unnecessary():
    assert_unchanged_by(CONDITIONAL_DIVISION, STEP, may_speculate=True)


def test_conditional_copy_needs_no_mask():
    assert_unchanged_by(f"{I} if (p[i]) a[i] = -b[i];", STEP, may_speculate=False)
