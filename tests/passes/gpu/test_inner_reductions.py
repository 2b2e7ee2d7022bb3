"""Reductions inside a map, which are split among several GPU threads for each result."""

from sdfg.ir.expressions import OpFlags
from tests.passes.harness import assert_pass_produces, assert_unchanged_by
from tests.support.c_kernels import I, J

ROW_SUMS = f"{I} {{ double t = 0; {J} t += a[i * n + j]; b[i] = t; }}"


def test_row_sums_are_split_into_partial_sums():
    assert_pass_produces(
        ROW_SUMS,
        "share_inner_reductions",
        """
        parts = max(min(floordiv(n, 16), min(max(floordiv(262144, max(n, 1)), 32), 1024)), 1)
        allocate t_parts, 8 * (max(n, 1) * parts) bytes
          map i in 0:n [parallel]
            t = 0.0
            map j_part in 0:parts [parallel]
              part = j_part * max(n, 1) + i
              t = -0.0
              loop turn in 0:floordiv(max(n, 0) - j_part + max(parts, 1) - 1, max(parts, 1))
                t = t + a[i][j_part + turn * max(parts, 1)]
              t_parts[part] = t
          map i in 0:n [parallel]
            t = 0.0
            loop j_part in 0:parts
              part = j_part * max(n, 1) + i
              t = t + t_parts[part]
            b[i] = t
        """,
        target="opencl",
        op_flags=OpFlags.REASSOCIATE,
    )


def test_floating_point_sums_are_not_split_without_reassociation():
    assert_unchanged_by(ROW_SUMS, "share_inner_reductions", target="opencl")


def test_short_reduction_is_not_split():
    code = f"{I} {{ double t = 0; for (int j = 0; j < 100; j++) t += a[i * n + j]; b[i] = t; }}"
    assert_unchanged_by(
        code, "share_inner_reductions", target="opencl", op_flags=OpFlags.REASSOCIATE
    )
