"""Distribution and interchange that make an outer loop parallel."""

from tests.passes.harness import assert_pass_produces, assert_unchanged_by
from tests.support.c_kernels import I, J

STEP = "expose_parallelism"
FROM_ONE = "for (int i = 1; i < n; i++)"


def test_parallel_loop_is_interchanged_outward():
    code = f"{FROM_ONE} {J} a[i * n + j] += a[(i - 1) * n + j];"
    expected = """
        loop j in 0:n
          loop i in 1:n
            a[i][j] = a[i][j] + a[i - 1][j]
        """
    assert_pass_produces(code, STEP, expected)


def test_interchange_recomputes_triangular_bounds():
    code = f"{I} for (int j = 0; j <= i; j++) b[j] += a[i * n + j];"
    expected = """
        loop j in 0:n
          loop i in max(0, j):n
            b[j] = b[j] + a[i][j]
        """
    assert_pass_produces(code, STEP, expected)


def test_recurrence_is_distributed_from_expensive_parallel_statement():
    code = f"{FROM_ONE} {{ a[i] += a[i - 1]; b[i] = exp(a[i]); }}"
    expected = """
        loop i in 1:n
          a[i] = a[i] + a[i - 1]
        loop i in 1:n
          b[i] = exp(a[i])
        """
    assert_pass_produces(code, STEP, expected)


def test_cheap_parallel_statement_is_not_distributed():
    assert_unchanged_by(f"{FROM_ONE} {{ a[i] += a[i - 1]; b[i] = a[i]; }}", STEP)


def test_skewed_dependence_prevents_interchange():
    code = f"{FROM_ONE} for (int j = 0; j < n - 1; j++) a[i * n + j] += a[(i - 1) * n + j + 1];"
    assert_unchanged_by(code, STEP)
