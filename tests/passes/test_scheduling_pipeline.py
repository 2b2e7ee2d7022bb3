"""The output of the scheduling passes on small nests, and the nests that they leave unchanged."""

import pytest

from sdfg.ir.expressions import OpFlags
from sdfg.ir.printer import format_body
from tests.passes.harness import assert_becomes, assert_unchanged_by, get_refusal, optimize_kernel
from tests.support.c_kernels import I, J, K, assert_optimized
from tests.support.programs import STRICT_OPTIONS

I_FROM_ONE = "for (int i = 1; i < n; i++)"


def collect_remark_texts(code, until, **options):
    return [remark.text for remark in optimize_kernel(code, until, **options).all_remarks]


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (
            f"{I_FROM_ONE}\n a[i] += a[i-1];",
            "2: loop i may carry a flow dependence from a[i] to a[i - 1]",
        ),
        (
            f"{I}\n s += a[i];",
            "2: the floating-point reduction into s cannot be reordered without --sdfg-reassociate",
        ),
        (
            f"{I} a[p[i]] = b[i];",
            "1: loop i may carry an output dependence from a[p[i]] to a[p[i]]",
        ),
        (f"{I} a[i] = s = s * b[i] + 1;", "1: the scalar s is loop-carried and is not a reduction"),
    ],
)
def test_sequential_or_unprofitable_loop_is_refused(code, reason):
    assert get_refusal(code) == reason


def test_scratch_array_is_privatized_except_in_last_iteration():
    code = f"{I} {{ {J} c[j] = a[i * n + j]; {J} b[i * n + j] = c[n - 1 - j]; }}"
    expected = """
        map i in 0:n - 1 [parallel]
          allocate c, max(c_last - c_first + 1, 1) * 8 bytes
            map j in 0:n [parallel]
              c[j - c_first] = a[i][j]
            map j in 0:n [parallel]
              b[i][j] = c[n - c_first - j - 1]
        if 0 < n
          map j in 0:n [parallel]
            c[j] = a[n - 1][j]
          map j in 0:n [parallel]
            b[n - 1][j] = c[n - j - 1]
        """
    assert_becomes(code, "mark_maps", expected)


def test_small_scratch_array_is_scalarized():
    prelude = "static double w[2];"
    code = f"{I} {{ for (int k = 0; k < 2; k++) w[k] = b[i + k]; a[i] = w[0] * w[1]; }}"
    assert "allocate" not in format_body(optimize_kernel(code, "privatize_arrays", prelude).body)
    assert "threaded" in collect_remark_texts(code, "thread_loops", prelude=prelude)


def test_array_with_loop_carried_values_is_not_privatized():
    code = f"{I} {{ {J} b[i * n + j] = c[j]; {J} c[j] = a[i * n + j]; }}"
    assert_unchanged_by(code, "privatize_arrays")


def format_local_array_function(first_statement, second_statement):
    return f"""static void f(int n, double *a) {{
      double t[999];
      {I} {{ {K} {first_statement}; {K} {second_statement}; }}
    }}"""


def test_allocation_sinks_into_defining_loop():
    prelude = format_local_array_function("t[k] = a[i * n + k]", "a[i * n + k] = t[n - 1 - k]")
    text = format_body(optimize_kernel(f"{J} f(n, a);", "sink_allocations", prelude).body)
    assert text.startswith("loop j in 0:n\n  loop i in 0:n\n    allocate t, 7992 bytes\n")


def test_allocation_with_loop_carried_values_is_not_sunk():
    prelude = format_local_array_function("a[i * n + k] = i ? t[k] : 0", "t[k] = a[i * n + k] + 1")
    text = format_body(optimize_kernel(f"{J} f(n, a + j);", "sink_allocations", prelude).body)
    assert text.startswith("loop j in 0:n\n  allocate t, 7992 bytes\n    loop i in 0:n\n")


def test_accumulator_is_promoted_to_scalar():
    expected = """
        map i in 0:n [parallel]
          a = a[i]
          loop j in 0:n
            a = a + b[i][j]
          a[i] = a
        """
    assert_becomes(f"{I} {J} a[i] += b[i * n + j];", "hoist_invariants", expected)


def test_aliased_accumulator_is_not_promoted():
    assert_unchanged_by(f"{I} {J} a[i] += a[j];", "hoist_invariants")


def test_select_subscript_unfolds_into_select_of_loads():
    expected = """
        loop i in 0:n
          c[i] = a[i] > 0.0 ? b[i] : b[i + 1]
        """
    code = f"{I} {{ int d = a[i] > 0 ? i : i + 1; c[i] = b[d]; }}"
    assert_becomes(code, "make_exact", expected)


def test_indirect_subscript_is_not_unfolded():
    assert_unchanged_by(f"{I} {{ int d = p[i]; c[i] = b[d]; }}", "choose_loads")


def test_only_idempotent_loops_are_removed():
    code = f"{I_FROM_ONE} {{ {J} a[i * n + j] += a[(i - 1) * n + j]; s = b[0]; }}"
    assert format_body(optimize_kernel(code, "drop_repeats").body).count("loop") == 2
    assert_unchanged_by(f"{I} s = s * 3 + exp(a[0]);", "drop_repeats")


def test_libm_call_is_not_vectorized():
    assert (
        "not vectorized: the vector version of exp rounds differently from the scalar one"
        in collect_remark_texts(f"{I} a[i] = exp(b[i]);", "vectorize_loops")
    )


def test_sum_is_parallelized_only_with_reassociation():
    assert "reduction of s" in collect_remark_texts(
        f"{I} s += a[i];", "thread_loops", op_flags=OpFlags.REASSOCIATE
    )
    assert "reduction of s" not in collect_remark_texts(f"{I} s += a[i];", "thread_loops")


def test_exceeding_isl_operation_limit_is_refused(monkeypatch):
    monkeypatch.setattr("sdfg.passes.core.pass_manager.MAX_ISL_OPERATIONS", 50)
    code = f"{I} {J} a[i * n + j + 77] = b[j * n + i + 5];"
    assert get_refusal(code).startswith("1: its analysis exceeds the limit of 50 isl operations")


@pytest.mark.parametrize(("tile_extent", "is_map"), [("size", True), ("size + 1", False)])
def test_variable_size_tiles_are_parallel_unless_they_overlap(tile_extent, is_map):
    code = f"""for (int t = 0; t < n; t += size)
        for (int i = t; i < t + {tile_extent}; i++) a[i] += 1;"""
    assert (
        format_body(optimize_kernel(code, "mark_maps", prelude="static int size;").body).startswith(
            "map"
        )
        == is_map
    )


def test_cache_set_conflicts_select_smaller_jam_factor(working_directory):
    code = f"{I} {J} a[i * n + j] = b[j * n + i] / c[j * n + i] + a[i * n + j];"
    text = format_body(optimize_kernel(code, "jam_lanes").body)
    assert "& 2047" in text and "8 * i_strip" in text
    assert_optimized(code, "threaded", sizes="250, 256, 512", options=STRICT_OPTIONS)
