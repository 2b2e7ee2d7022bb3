"""Normalization turns every form of a loop nest into counted loops over containers."""

import pytest

from sdfg.ir.printer import format_body
from tests.passes.harness import assert_becomes, get_refusal, optimize_kernel
from tests.support.c_kernels import I, J


def test_call_is_inlined():
    prelude = "static double twice(double x) { return x + x; }"
    expected = """
        loop i in 0:n
          a[i] = b[i] + b[i]
        """
    assert_becomes(f"{I} a[i] = twice(b[i]);", "tidy_expressions", expected, prelude=prelude)


def test_store_through_incremented_parameter_is_side_effect():
    prelude = "static double bump(double *x) { x++; return ++*x; }"
    assert "is unsequenced" in get_refusal(f"{I} a[i] = bump(b) - b[1];", prelude=prelude)


def test_unsequenced_calls_with_side_effects_are_refused():
    prelude = "static int calls; static int next(void) { return calls++; }"
    assert get_refusal(f"{I} a[i] = next() - next();", prelude=prelude) == (
        "1: the call to next has side effects and is unsequenced in its expression"
    )


@pytest.mark.parametrize(
    "loop",
    [
        f"{I} a[i] = 1;",
        "int i = 0; while (i < n) { a[i] = 1; i += 1; }",
        "for (long i = 0; i <= n - 1; ++i) *(a + i) = 1;",
        "for (double *i = a; i < a + n; i++) *i = 1;",
        f"double *q = a; {I} *q++ = 1;",
    ],
)
def test_equivalent_loop_forms_are_canonicalized(loop):
    lines = (
        format_body(optimize_kernel(loop, "find_containers").body).replace("q[", "a[").splitlines()
    )
    assert lines[-2].startswith("loop i in 0:n")
    assert lines[-1] == "  a[i] = 1.0"


def test_negative_step_is_normalized_to_unit_step():
    expected = """
        loop i in 0:floordiv(n + 1, 2)
          a[n - 2 * i - 1] = 1.0
        """
    assert_becomes("for (int i = n - 1; i >= 0; i -= 2) a[i] = 1;", "find_containers", expected)


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (f"{I}\n if (a[i] < 0) break;", "2: the loop has an early exit (break, goto or return)"),
        (
            "for (int i = 1; i < n; i *= 2) a[i] = 0;",
            "1: the loop condition reads i, which is not a linear induction variable",
        ),
        (
            "for (int i = 0; i < p[0]; i++) p[i] = 0;",
            "1: the loop condition reads p[0], which is not loop-invariant",
        ),
        (
            f"{I} {{ a[i] = 0; double *t = a; a = b; b = t; }}",
            "1: the pointer a is neither invariant nor an induction variable",
        ),
        (
            f"{I} {{ p[i + 1] = 0; a[p[i]] = 1; }}",
            "1: the subscripts of a[p[i]] depend on p[i], which the region may overwrite",
        ),
    ],
)
def test_refusal_reports_reason_and_line(code, reason):
    assert get_refusal(code) == reason


def test_continue_is_converted_to_branch():
    expected = """
        loop i in 0:n
          if !(a[i] < 0.0)
            b[i] = 1.0
        """
    assert_becomes(f"{I} {{ if (a[i] < 0) continue; b[i] = 1; }}", "simplify", expected)


def test_small_local_array_is_scalarized():
    code = (
        f"{I} {{ double v[2]; for (int k = 0; k < 2; k++) v[k] = a[i + k]; b[i] = v[0] * v[1]; }}"
    )
    expected = """
        loop i in 0:n
          b[i] = a[i] * a[i + 1]
        """
    assert_becomes(code, "tidy_expressions", expected)


def test_dead_code_elimination_keeps_calls_that_set_errno():
    expected = """
        loop i in 0:n
          y = exp(a[i])
        """
    assert_becomes(f"{I} {{ double x = a[i] * 2, y = exp(a[i]); }}", "simplify", expected)


def test_global_bound_is_loaded_once():
    region = optimize_kernel("for (int i = 0; i < size; i++) a[i] = 0;", "simplify", "int size;")
    assert format_body(region.body) == "loop i in 0:size\n  a[i] = 0.0\n"
    assert format_body(region.prologue).startswith("size = *size\n")


def test_conditional_update_is_combined_into_max():
    region = optimize_kernel(f"{I} if (p[i] > m) m = p[i];", "tidy_expressions", "static int m;")
    assert format_body(region.body).endswith("loop i in 0:n\n  m = max(p[i], m)\n")


def test_flat_subscripts_and_row_pointers_are_delinearized():
    expected = """
        loop i in 0:n
          map j in 0:n [parallel]
            a[i + 1][j] = a[i][j]
        """
    code = f"{I} {{ double *row = a + (i + 1) * n; {J} row[j] = a[i * n + j]; }}"
    assert_becomes(code, "mark_maps", expected)


def test_trip_count_of_variable_step_is_hoisted():
    region = optimize_kernel("for (int i = 0; i < n; i += p[0]) a[i] = 1;", "name_invariants")
    assert "loop i in 0:trips" in format_body(region.body)


def test_prologue_checks_profitability_before_overlap():
    prologue = format_body(
        optimize_kernel(f"{I} a[i] = b[i + 1];", "finish_entry").prologue
    ).splitlines()
    assert prologue[0].endswith("# the estimated cycles reach the profitability threshold")
    assert prologue[-1] == "guard disjoint  # no overlap or out-of-bounds subscript in a, b"


def test_csr_inspector_coalesces_row_scans():
    code = f"{I} for (int k = p[i]; k < p[i + 1]; k++) a[i] += b[column[k]];"
    inspector = format_body(optimize_kernel(code, "add_guards", "int *column;").inspector)
    row_loop, scan = inspector.split("if stop - first <= count * 4")
    assert "column" not in row_loop
    assert "b_last = max(b_last, column[k])" in scan


EARLY_EXIT_TEMPLATE = """void fail(void) {{ __asm__("ud2"); }}
    static void scale(int n, double *x) {{ if ({test}) {{ {exit} return; }} {loop} x[i] *= 2; }}"""
ROW_LOOP = "for (int j = 0; j < n; j++) scale(n, a + j * n);"


def test_error_exit_is_converted_to_guard():
    prelude = EARLY_EXIT_TEMPLATE.format(test="n > 5000", exit="fail();", loop=I)
    region = optimize_kernel(ROW_LOOP, "guard_rare_arms", prelude)
    assert "if" not in format_body(region.body)
    assert "is not reached" in format_body(region.prologue)


def test_data_dependent_error_exit_is_refused():
    prelude = EARLY_EXIT_TEMPLATE.format(test="x[0] < 0", exit="fail();", loop=I)
    assert "inline assembly" in get_refusal(ROW_LOOP, prelude=prelude)


def test_value_defined_only_in_cold_branch_is_refused():
    code = "int keep = 0; for (int i = 0; i < 99; i++) p[i] = keep ? i : ask();"
    prelude = 'static int ask(void) { __asm__("nop"); return 1; }'
    assert "inline assembly" in get_refusal(code, prelude=prelude)


def test_early_return_for_empty_range_is_removed():
    prelude = EARLY_EXIT_TEMPLATE.format(test="n < 1", exit="", loop=I)
    assert "if" not in format_body(optimize_kernel(ROW_LOOP, "skip_size_tests", prelude).body)
