"""A local array shrinks to one row if each iteration accesses only its own."""

from sdfg.passes.memory.shrink_allocations import shrink_allocations
from tests.passes.harness import assert_pass_produces, assert_unchanged_by
from tests.support.c_kernels import I, J, K


def test_matrix_shrinks_to_row():
    code = f"""
        {K} {{
          double t[n][n];
          {I} {{
            {J} t[i][j] = a[i * n + j];
            {J} a[i * n + j] = t[i][n - 1 - j];
          }}
        }}
        """
    expected = """
        loop k in 0:n
          loop i in 0:n
            allocate t, 8 * n bytes
              loop j in 0:n
                t[j] = a[i][j]
              loop j in 0:n
                a[i][j] = t[n - j - 1]
        """
    assert_pass_produces(code, shrink_allocations, expected, after="add_guards")


def test_matrix_read_at_another_row_is_kept():
    code = f"""
        {K} {{
          double t[n][n];
          {I} {J} {{ t[i][j] = a[i * n + j]; a[i * n + j] = t[0][j]; }}
        }}
        """
    assert_unchanged_by(code, shrink_allocations, after="add_guards")
