"""Each iteration gets a private copy of an array that it writes before reading."""

from sdfg.passes.memory.privatize_arrays import privatize_loop_arrays
from tests.passes.harness import assert_pass_produces, assert_pass_refuses, create_loop_pass
from tests.support.c_kernels import I, J

PRIVATIZE_LOOP = create_loop_pass(privatize_loop_arrays)


def test_last_iteration_is_peeled_and_uses_original_array():
    code = f"""
        {I} {{
          {J} c[j] = a[i * n + j];
          {J} b[i * n + j] = c[n - 1 - j];
        }}
        """
    expected = """
        loop i in 0:n - 1
          allocate c, max(c_last - c_first + 1, 1) * 8 bytes
            loop j in 0:n
              c[j - c_first] = a[i][j]
            loop j in 0:n
              b[i][j] = c[n - c_first - j - 1]
        if 0 < n
          loop j in 0:n
            c[j] = a[n - 1][j]
          loop j in 0:n
            b[n - 1][j] = c[n - j - 1]
        """
    assert_pass_produces(code, "privatize_arrays", expected)


def test_array_live_across_iterations_is_refused():
    code = f"{I} {J} {{ c[j] += a[i * n + j]; b[i * n + j] = c[j]; }}"
    expected = "1: c cannot be privatized, since it is live across iterations of loop i"
    assert_pass_refuses(code, PRIVATIZE_LOOP, expected, after="add_guards")


def test_recurrence_is_refused():
    code = f"{I} a[i + 1] = a[i];"
    expected = "1: loop i may carry a flow dependence from a[i + 1] to a[i]"
    assert_pass_refuses(code, PRIVATIZE_LOOP, expected, after="add_guards")


def test_parallel_loop_is_refused():
    code = f"{I} a[i] = b[i];"
    expected = "1: loop i has no array to privatize"
    assert_pass_refuses(code, PRIVATIZE_LOOP, expected, after="add_guards")
