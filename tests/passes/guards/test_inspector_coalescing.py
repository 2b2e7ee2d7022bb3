"""The inspector scans all rows of a sparse matrix in one loop."""

from tests.passes.harness import assert_pass_produces
from tests.support.c_kernels import I


def test_row_scans_are_coalesced():
    code = f"{I} for (int k = p[i]; k < p[i + 1]; k++) a[i] += b[column[k]];"
    expected = """
        first = 1152921504606846976
        stop = -1152921504606846976
        count = 0
        loop i in 0:n
          k = p[i]
          stop2 = p[i + 1]
          first = min(first, stop2 - k > 0 ? k : 1152921504606846976)
          stop = max(stop, stop2 - k > 0 ? stop2 : -1152921504606846976)
          count = count + max(stop2 - k, 0)
        if stop - first <= count * 4
          if first < stop
            loop k2 in first:stop
              b_first = min(b_first, column[k2])
              b_last = max(b_last, column[k2])
            column_first = min(column_first, min(first, stop - 1))
            column_last = max(column_last, max(first, stop - 1))
        else
          broken = 1
        """
    assert_pass_produces(
        code, "add_guards", expected, part="inspector", is_numbered=True, prelude="long *column;"
    )
