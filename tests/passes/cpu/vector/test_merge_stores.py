"""Merging of the stores in both arms of a branch."""

from tests.passes.harness import assert_pass_produces, assert_unchanged_by
from tests.support.c_kernels import I

STEP = "merge_stores"


def test_store_of_both_arms_follows_branch():
    code = f"{I} if (a[i] > 0) {{ c[i] = 2; b[i] = 1; }} else b[i] = 3;"
    expected = """
        map i in 0:n [threads]
          if a[i] > 0.0
            c[i] = 2.0
            b = 1.0
          else
            b = 3.0
          b[i] = b
        """
    assert_pass_produces(code, STEP, expected)


def test_store_before_other_access_to_array_is_not_merged():
    code = f"{I} if (a[i] > 0) {{ b[2 * i] = 1; c[i] = b[2 * i + 1]; }} else b[2 * i] = 3;"
    assert_unchanged_by(code, STEP)
