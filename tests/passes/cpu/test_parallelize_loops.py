"""Multithreading of outer loops."""
# ruff: noqa: E501

from sdfg.ir.expressions import OpFlags
from tests.passes.harness import assert_pass_produces, collect_remarks
from tests.support.c_kernels import I, J

STEP = "thread_loops"


def test_only_outermost_map_is_threaded():
    code = f"{I} {J} a[i * n + j] = 2;"
    expected = """
        map i in 0:n [threads]
          map j in 0:n [parallel]
            a[i][j] = 2.0
        """
    assert_pass_produces(code, STEP, expected)


def test_reassociable_sum_is_split_into_chunks():
    code = "for (int i = 0; i < 64000; i++) s += a[i];"
    expected = """
        s = 0.0
        parts = 64
        allocate s_parts, 512 bytes
          map part in 0:parts [threads]
            s2 = -0.0
            loop i in floordiv(64000 * part, max(parts, 1)):floordiv(64000 * (part + 1), max(parts, 1))
              s2 = s2 + a[i]
            s_parts[part] = s2
          loop part in 0:parts
            s = s + s_parts[part]
        """
    assert_pass_produces(
        code, STEP, expected, is_numbered=True, op_flags=OpFlags.REASSOCIATE, force=True
    )


def test_short_outer_loop_leaves_threads_to_inner_loop():
    code = f"for (int i = 0; i < 7; i++)\n{J} a[i * n + j] = 2;"
    reason = "loop i has a trip count of 7, below the minimum of 8"
    assert collect_remarks(code, STEP) == [f"1: not threaded: {reason}", "2: threaded"]


def test_cheap_loop_is_not_threaded():
    (remark,) = collect_remarks("for (int i = 0; i < 100; i++) a[i] = 0;", STEP)
    reason = "loop i costs an estimated 60 cycles, below the threading threshold of 16000"
    assert remark == f"1: not threaded: {reason}"
