"""Unroll-and-jam of outer maps."""

import pytest

from sdfg.ir.printer import format_body
from sdfg.passes.core.tuning_parameters import TuningParameters
from sdfg.passes.cpu.vector.unroll_and_jam import jam_loop
from tests.passes.harness import assert_pass_produces, optimize_kernel
from tests.passes.loop_rewrites import get_loop_refusal
from tests.support.c_kernels import I, J

STEP = "jam_lanes"


def test_ordered_row_sums_run_in_lanes():
    code = f"{I} {{ double t = 0; {J} t += a[i * n + j] * b[j]; c[i] = t; }}"
    expected = """
        map i_strip in 0:floordiv(n + 8 - 1, 8) [parallel]
          if 8 * i_strip + 8 <= n
            allocate t_lanes, 64 bytes
              map i in 8 * i_strip:8 * i_strip + 8 [vector]
                t_lanes[i - 8 * i_strip] = 0.0
              loop j in 0:n
                map i in 8 * i_strip:8 * i_strip + 8 [vector]
                  t_lanes[i - 8 * i_strip] = t_lanes[i - 8 * i_strip] + a[i][j] * b[j]
              map i in 8 * i_strip:8 * i_strip + 8 [vector]
                c[i] = t_lanes[i - 8 * i_strip]
          else
            loop i in 8 * i_strip:min(n, 8 * i_strip + 8)
              t = 0.0
              loop j in 0:n
                t = t + a[i][j] * b[j]
              c[i] = t
        """
    assert_pass_produces(code, STEP, expected)


def test_column_wise_traversal_becomes_row_wise():
    code = f"{J} {I} a[(i + 1) * n + j] += a[i * n + j];"
    expected = """
        map j_strip in 0:floordiv(n + 64 - 1, 64) [parallel]
          loop i in 0:n
            map j in 64 * j_strip:min(n, 64 * j_strip + 64) [vector]
              a[i + 1][j] = a[i + 1][j] + a[i][j]
        """
    assert_pass_produces(code, STEP, expected, tuning=TuningParameters(lanes=64))


def test_diagonal_condition_is_confined_to_one_block():
    code = f"{I} {J} if (j != i) a[i] += 1 / (b[i] - b[j]);"
    text = format_body(optimize_kernel(code, STEP, force=True).body)
    assert (text.count("loop j in"), text.count("if j != i")) == (3, 1)


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (
            f"{I} {J} a[i * n + j] = b[i * n + j];",
            (
                "loop i costs an estimated 19000 cycles when jammed and 2500 otherwise, a "
                "speedup below the minimum of 1.25"
            ),
        ),
        (
            f"{I} for (int j = 0; j < p[i]; j++) a[i] += b[j];",
            "loop i is not a map of at least 8 iterations around a loop with uniform bounds",
        ),
    ],
)
def test_illegal_or_unprofitable_jam_is_refused(code, reason):
    assert get_loop_refusal(code, STEP, jam_loop) == reason


def build_row_sums(target):
    """Return a time loop that sums every other row of the pointer array `rows` into `target`."""
    return f"""
        for (int t = 1; t < n; t++)
          for (int i = 0; i < 8; i++) {{
            double sum = 0; {J} sum += rows[32 * t + 2 * i - 32][j];
            {target} = sum;
          }}"""


@pytest.mark.parametrize(
    ("target", "is_gathered"), [("c[i]", True), ("rows[32 * t + 2 * i][0]", False)]
)
def test_row_pointers_are_gathered_only_for_read_only_arrays(target, is_gathered):
    text = format_body(optimize_kernel(build_row_sums(target), STEP, prelude="double **rows;").body)
    assert "sum_lanes" in text
    assert ("rows_lanes" in text) == is_gathered


def test_loop_around_jammed_nest_keeps_dependence_through_row_pointers():
    code = build_row_sums("rows[32 * t + 2 * i][0]")
    region = optimize_kernel(code, "thread_loops", prelude="double **rows;")
    assert format_body(region.body).startswith("loop t in 1:n")
