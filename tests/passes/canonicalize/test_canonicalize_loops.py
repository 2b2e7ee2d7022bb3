"""`While` nodes become counted loops; the others are refused with the obstacle as the reason."""

from tests.passes.harness import assert_pass_produces, assert_pass_refuses
from tests.support.c_kernels import I


def test_while_loop_becomes_counted_loop():
    code = "int i = 2; while (i <= n) { a[i] = 0; i++; }"
    expected = """
        loop i in 2:n + 1
          a[i] = 0.0
        """
    assert_pass_produces(code, "simplify", expected)


def test_secondary_induction_variable_gets_closed_form():
    code = f"int k = 0; {I} {{ a[k] = b[i]; k += 3; }}"
    expected = """
        loop i in 0:n
          a[3 * i] = b[i]
        """
    assert_pass_produces(code, "simplify", expected)


def test_bottom_tested_loop_runs_at_least_once():
    code = "int i = 0; do a[i] = 0; while (++i < n);"
    expected = """
        loop i in 0:max(n - 1, 0) + 1
          a[i] = 0.0
        """
    assert_pass_produces(code, "simplify", expected)


def test_early_exit_is_refused():
    code = f"""
        {I}
          if (p[i]) break;
        """
    expected = "2: the loop has an early exit (break, goto or return)"
    assert_pass_refuses(code, "require_counted_loop", expected)


def test_nonlinear_counter_is_refused():
    code = "for (int i = n; i > 0; i /= 2) a[i] = 0;"
    expected = "1: the loop condition reads i, which is not a linear induction variable"
    assert_pass_refuses(code, "require_counted_loop", expected)


def test_variant_load_in_condition_is_refused():
    code = "for (int i = 0; p[i] > 0; i++) a[i] = 0;"
    expected = "1: the loop condition reads p[i], which is not loop-invariant"
    assert_pass_refuses(code, "require_counted_loop", expected)


def test_short_circuited_load_in_condition_is_refused():
    code = "for (int i = 0; i < n && i < p[1] / n; i++) a[i] = 0;"
    expected = "1: the loop test i < p[1] / n may trap unless i < n"
    assert_pass_refuses(code, "require_counted_loop", expected)


def test_quadratic_condition_is_refused():
    code = "for (int i = 0; i * i < n; i++) a[i] = 0;"
    expected = "1: the loop condition i * i < n gives no closed-form trip count"
    assert_pass_refuses(code, "require_counted_loop", expected)
