"""Each optimization applies, its generated code runs, and the results match the baseline bit for
bit.
"""

import pytest

from tests.support.c_kernels import I, J, K, assert_optimized, run_kernel
from tests.support.programs import FORCED_OPTIONS, STRICT_OPTIONS, run_command, run_with_stats

pytestmark = pytest.mark.usefixtures("working_directory")

I_FROM_ONE = "for (int i = 1; i < n; i++)"
MATMUL = f"{I} {K} {J} c[i * n + j] += a[i * n + k] * b[k * n + j];"

ESCAPE_TIME_DECLARATIONS = "double x = b[i], y = 0; int m = 0;"
CASES = {
    "data-dependent trip count": (
        f"{I} {{ {ESCAPE_TIME_DECLARATIONS}"
        " while (m < 40 && x < 4) x = x * x + b[i], m++; a[i] = x; p[i] = m; }",
        *("vectorized across", "threaded"),
    ),
    "inner loop with break": (
        f"{I} {{ {ESCAPE_TIME_DECLARATIONS}"
        " for (; m < 9; m++) { x = x * x + b[i]; if (x > 1) { y = m; break; }"
        " x += 0.01; } a[i] = x + y; }",
        "vectorized across",
    ),
    "cutoff": (
        f"{I} for (int j = i + 1; j < n; j++) {{ double d = (b[i] - b[j]) / (c[i] + c[j] + 1);"
        " if (d * d < 0.01) s += d, a[i] += d, a[j] -= d; }",
        "filtered by vectors",
    ),
    "triangular upper bound": (
        f"{I} for (int k = 0; k < n - i; k++) a[i] += b[k] * b[k + i];",
        "vectorized across",
    ),
    "triangular lower bound": (
        f"{I} for (int k = i + 1; k < n; k++) a[i] += b[k] * c[k + i];",
        "vectorized across",
    ),
    "convolution": (f"{I} {K} a[i] += b[k] * c[k + i];", "vectorized across"),
    "interleaved fields": (
        "for (int i = 0; i < n * n / 5; i++) { double *x = a + 5 * i, *y = b + 5 * i;"
        " double m = x[0] + x[1] + x[2] + x[3] + x[4];"
        " for (int k = 0; k < 5; k++) if (m > 0) y[k] = x[k] / m; else y[k] = x[4 - k] / 3; }",
        "vectorized",
    ),
    "periodic subscript": (
        f"{I} {J} a[i * n + j] = b[(p[j] + 2 * i - n) % n + n];",
        "threaded",
    ),
    "vector remainder": (
        f"{I} {J} a[i * n + j] = (a[i * n + j] + c[i]) / (b[i * n + j] + 2);",
        "vectorized",
    ),
    "matmul": (MATMUL, "tiled", "threaded", "vectorized"),
    "matmul with scalar accumulator": (
        f"{I} {J} {{ double t = 0; {K} t += a[i * n + k] * b[j * n + k]; c[i * n + j] = 2 * t; }}",
        *("split", "tiled", "threaded"),
    ),
    "triangular matmul": (
        f"{I} for (int j = 0; j <= i; j++) for (int k = j; k < n; k++)"
        " c[i * n + j] -= a[i * n + k] * b[k * n + j];",
        "tiled",
    ),
    "interchange": (
        f"{I_FROM_ONE} {J} a[i * n + j] += a[(i - 1) * n + j];",
        *("interchanged", "threaded"),
    ),
    "distribution": (
        f"{I_FROM_ONE} {{ a[i] += a[i - 1]; b[i] = exp(a[i]); }}",
        "split",
        "threaded",
    ),
    "fusion": (f"{I} a[i] = 2 * b[i];\n{I} c[i] = a[i] + 1;", "fused", "vectorized"),
    "private array": (
        f"{I} {{ {J} c[j] = a[i * n + j]; {J} b[i * n + j] = c[n - 1 - j]; }}",
        *("private c", "threaded"),
    ),
    "live-out scalar": (f"{I} {{ s = a[i] * 2; b[i] = s; }}", "threaded"),
    "outer-loop vectorization": (f"{I} {J} a[i] += b[i * n + j];", "vectorized across"),
    "all pairs": (
        f"{I} {J} if (j != i) a[i] += b[3 * j] / (b[3 * i + 1] - b[3 * j + 1]);",
        *("vectorized across", "threaded"),
    ),
    "lower triangle": (f"{I} {J} if (j < i - 2) a[i] += 1 / b[j];", "vectorized across"),
    "periodic": (f"{I} a[i] = b[(i + 1) % n] - b[(i + n - 2) % n];", "peeled", "vectorized"),
    "clamped": (
        f"{I} for (int k = -3; k <= 3; k++)"
        " a[i] += b[i + k < 0 ? 0 : i + k > n - 1 ? n - 1 : i + k];",
        "peeled",
    ),
    "expensive reduction terms": (f"{I} s += exp(a[i]) * b[i];", "terms of s buffered", "threaded"),
    "conditional reduction terms": (
        f"{I} {{ double t = sin(a[i]); b[i] = t; if (t > 0) s -= t * t; }}",
        "terms of s buffered",
    ),
    "argmax": (
        f"int index = -1; {I} {{ double t = cos(a[i]); if (t > s) s = t, index = i; }} s += index;",
        "terms of",
    ),
    "integer sum": (f"int t = 0; {I} t += p[i] * 7; s = t;", "reduction of t", "threaded"),
    "maximum of differences": (
        f"{I} {{ double d = fabs(a[i] - b[i]); if (d > s) s = d; }}",
        *("reduction of s", "vectorized"),
    ),
    "maximum with NaN": (
        f"if (n > 9) a[n / 2] = NAN; {I} s = s > a[i] ? s : a[i];",
        "reduction of s",
    ),
    "red-black sweep": (
        "for (int i = 1; i < n - 1; i++) for (int j = 1 + i % 2; j < n - 1; j += 2)"
        " a[i * n + j] = a[(i - 1) * n + j] + a[i * n + j + 1];",
        "threaded",
    ),
    "matmul with two updates": (
        f"{I} {J} {K} {{ c[i * n + j] += a[i * n + k] * b[j * n + k];"
        " c[i * n + j] -= b[i * n + k] * a[j * n + k]; }",
        "tiled",
    ),
    "pivot": (
        f"{K} {I} {J} a[i * n + j] = (a[i * n + j] + a[i * n + k] * a[k * n + j]) / 2;",
        *("split at its pivot", "threaded", "vectorized"),
    ),
    "upwind": (
        f"{I_FROM_ONE} {{ int d; if (i > 2 && a[i] > 0) d = i - 2; else d = i + 1; c[i] = b[d]; }}",
        "vectorized",
    ),
    "cold expensive branch": (
        "for (int i = 0; i < n * n; i++) { double t = a[i] * 3; _Bool low = b[i] < 0; c[i] = t;"
        " if (t > 2.09) c[i] = 1 / t / (low ? 2 : b[i]) / (t + 1); a[i] = c[i] + low; }",
        *("vectorized", "threaded"),
    ),
    "table lookup": (f"{I} a[i] = b[(int)(fabs(c[i]) * n)];", "threaded"),
    "stores in both branches": (
        f"{I} if (a[i] > 0) {{ b[i] = 1; c[i] = b[i] + a[i]; }} else {{ c[i] = 2; b[i] = c[i]; }}",
        "vectorized",
    ),
    "CSR rows": (
        "for (int i = 0; i <= n; i++) p[n * n - i] = (n - i) * (n / 3);"
        f" const int *start = p + n * n - n;\n{I}"
        " for (int k = start[i]; k < start[i + 1]; k++) a[i] += c[k] * b[p[k]];",
        "threaded",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_optimization_matches_baseline(name):
    assert_optimized(*CASES[name])


@pytest.mark.parametrize("arch", ["x86-64", "x86-64-v3"])
def test_matmul_matches_baseline_on_narrower_vectors(arch):
    if b"x86_64" not in run_command("gcc", "-dumpmachine"):
        arch = "armv8-a"
    assert_optimized(MATMUL, "tiled", options=(*FORCED_OPTIONS, f"--sdfg-arch={arch}"))


def test_matmul_spans_multiple_cache_blocks():
    assert_optimized(MATMUL, "tiled", "threaded", sizes="531", options=STRICT_OPTIONS)


def test_scalar_accumulator_matmul_is_profitable_with_few_blocks():
    result, _ = run_kernel(
        CASES["matmul with scalar accumulator"][0], sizes="400", options=STRICT_OPTIONS
    )
    assert (result.sum_counter("fallbacks"), result.max_threads > 1) == (0, True)


def test_rows_with_cache_set_conflicts_execute_once():
    code = f"{I} for (int j = 1; j < n; j++) a[i * n + j] += a[i * n + j - 1] / b[i * n + j];"
    assert_optimized(code, "vectorized across", sizes="255, 256")


@pytest.mark.parametrize("flags", [[], ["-frounding-math"]])
def test_if_conversion_preserves_live_out_value(flags):
    code = (
        "for (int i = 0; i < n * n; i++) { if (b[i] > 0) s = b[i];"
        " if (a[i] > 0.6) s = c[i] = 1 / a[i] / b[i] / (a[i] + 1); }"
    )
    assert_optimized(code, "vectorized", flags=flags)


def test_speculated_load_tolerates_null_pointer():
    code = f"{I} {J} if (a[i * n + j] > 1) a[i * n + j] = c[i];"
    assert_optimized(code, "vectorized", arguments="a, b, 0, p")


def test_buffered_reduction_spans_multiple_blocks():
    code = "for (int i = 0; i < n * n; i++) s += exp(a[i]);"
    assert_optimized(code, "terms of s buffered", "threaded", sizes="777", options=STRICT_OPTIONS)


def test_local_scratch_array_is_privatized():
    prelude = f"""static void reverse_rows(int n, double *a) {{
      double t[999];
      {I} {{ {K} t[k] = a[i * n + k]; {K} a[i * n + k] = t[n - 1 - k] + 1; }}
    }}"""
    result, _ = run_kernel("for (int t = 0; t < 3; t++) reverse_rows(n, a);", prelude)
    assert result.max_threads > 1


@pytest.mark.parametrize("arguments", ["a + 1, a, c, p", "a, a + 3, c, p"])
def test_overlapping_arguments_fall_back(arguments):
    result, _ = run_kernel(f"{I} a[i] = b[i] + 1;", arguments=arguments, sizes="133")
    assert (result.sum_counter("runs"), result.sum_counter("fallbacks")) == (0, 1)


def test_exactly_aliased_arguments_pass_overlap_guard():
    assert_optimized(f"{I} a[i] = b[i] + c[i];", "threaded", arguments="a, a, c, p")


def test_disjoint_submatrices_pass_overlap_guard():
    code = f"{I} for (int j = 0; j < n / 2; j++) a[i * n + j] = b[i * n + n / 2 - 1 - j];"
    assert_optimized(code, "threaded", arguments="a, a + n / 2, c, p")


def test_small_trip_count_runs_original_code():
    result, _ = run_kernel(
        f"{I} {J} a[i * n + j] = exp(b[j]);", sizes="3, 500", options=STRICT_OPTIONS
    )
    assert (result.sum_counter("runs"), result.max_threads > 1) == (1, True)


@pytest.mark.parametrize("flags", [["--sdfg-reassociate"], ["-march=native"], ["-ffast-math"]])
def test_fast_math_results_are_independent_of_thread_count(flags):
    run_kernel(f"{MATMUL}\nfor (int i = 0; i < n * n; i++) s += c[i] * a[i];", sizes="400")
    run_command("sdfg-cc", "-O2", *STRICT_OPTIONS, *flags, "main.c", "-o", "fast_math", "-lm")
    results = [
        run_with_stats("./fast_math", thread_count=thread_count) for thread_count in (1, 2, 5)
    ]
    assert len({result.output for result in results}) == 1
    assert results[-1].max_threads > 1
    total, expected_total = (
        float.fromhex(output.split()[0].decode())
        for output in (results[0].output, run_command("./baseline"))
    )
    assert total == pytest.approx(expected_total, rel=1e-12)


def test_single_thread_runs_generated_code_under_fast_math():
    run_kernel(f"{I} {J} a[i * n + j] += b[i * n + j] * c[j];", sizes="400")
    run_command(
        "sdfg-cc",
        "-O3",
        "-march=native",
        "-ffast-math",
        *STRICT_OPTIONS,
        "main.c",
        "-o",
        "fast_math",
        "-lm",
    )
    assert [
        run_with_stats("./fast_math", thread_count=count).sum_counter("runs") for count in (1, 2)
    ] == [
        1,
        1,
    ]


def test_store_survives_host_induction_variable_optimization():
    code = (
        "static float m[140][140]; float *f = (void *)c;"
        f" {I} {J} m[i][j] = a[i] + j, f[i * n + j] = b[j]; s = p[0];\n"
        "for (long i = 0; i < n; ++i) for (unsigned j = 0; j < i + 1; ++j) { float t = 0;"
        f" {K} t += f[i * n + k] * m[n - 1 - i][j] / 64; m[i][j] = t; }}\n"
        "if (n) s = m[n - 1][0];"
    )
    assert_optimized(code, "interchanged")


def test_constant_table_loads_fold_into_subscripts():
    prelude = (
        "static const int step[2][3] = {{-1, 0, 1}, {1, 1, -1}}, turn[7] = {6, 5, 4, 3, 2, 1, 0};"
    )
    code = f"{I_FROM_ONE} for (int k = 0; k < 7; k++) a[i] += b[i + turn[k] + step[1][k % 3]];"
    assert_optimized(code, "unrolled", "vectorized", prelude=prelude)


@pytest.mark.parametrize(
    "table", ["int turn[7] = {1, 2, 3, 4, 5, 6, 7}", "const int turn[7] = {[3] = 2, 1}"]
)
def test_mutable_or_sparsely_initialized_table_is_not_folded(table):
    store = "" if "const" in table else "turn[2] = n % 5;"
    code = f"{store}\n{I} for (int k = 0; k < 7; k++) a[i] += b[i + turn[k]];"
    assert_optimized(code, "threaded", prelude=f"static {table};")


def test_reduction_with_at_most_one_iteration_is_preserved():
    assert_optimized(
        f"{I_FROM_ONE} {{ {J} c[j] += a[i]; for (int k = i; k < 2; k++) a[i] += b[k]; }}"
    )


def test_escaping_local_array_stays_in_memory():
    prelude = """static double *last;
        static double f(double x) { double t[2]; t[0] = x; last = t; return t[0] + 1; }"""
    assert_optimized(f"{I} a[i] = f(b[i]);\ns = last != 0;", prelude=prelude)


@pytest.mark.parametrize(
    "terms",
    [
        "{0} = {0} + x[3 * j + 1] + x[3 * j] + x[3 * j + 2];",
        "{{ {0} += x[3 * j + 2]; {0} += x[3 * j]; {0} += x[3 * j + 1]; }}",
        "for (int k = 0; k < 3; k++) {0} += x[3 * j + 2 - k];",
    ],
)
@pytest.mark.parametrize("accumulator", ["t", "c[i]"])
def test_terms_of_one_iteration_are_summed_in_source_order(terms, accumulator, working_directory):
    row_loop = f"for (int j = 0; j < i / 3; j++) {terms.format(accumulator)}"
    assert_optimized(f"{I} {{ double t = c[i], *x = a + i * n; {row_loop} b[i] = t; }}")
