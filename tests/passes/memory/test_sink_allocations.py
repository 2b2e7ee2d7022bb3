"""A local array moves into the loops whose iterations write it before reading it."""

from sdfg.passes.memory.sink_allocations import sink_allocations
from tests.passes.harness import assert_pass_produces, assert_unchanged_by
from tests.support.c_kernels import I, J, K


def test_work_array_moves_into_outer_loop():
    code = f"""
        {K} {{
          double t[n];
          {I} {{
            {J} t[j] = a[i * n + j];
            {J} a[i * n + j] = t[n - 1 - j];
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
    assert_pass_produces(code, "sink_allocations", expected)


def test_array_live_across_iterations_is_not_sunk():
    code = f"""
        {K} {{
          double t[n];
          {I} {J} {{ t[j] = i ? t[j] + 1 : 0; a[i * n + j] = t[j]; }}
        }}
        """
    assert_unchanged_by(code, sink_allocations, after="add_guards")
