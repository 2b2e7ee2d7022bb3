"""Distribution of vector math calls away from conditionals."""

from sdfg.ir.expressions import OpFlags
from tests.passes.harness import assert_pass_produces, assert_unchanged_by
from tests.support.c_kernels import I

STEP = "isolate_vector_calls"


def test_call_and_select_get_separate_loops():
    code = f"{I} a[i] = exp(b[i] > 0 ? b[i] : c[i]);"
    expected = """
        map i_strip in 0:floordiv(n + 128 - 1, 128) [threads]
          allocate exp_lanes, 1024 bytes
            allocate argument_lanes, 1024 bytes
              map i in 128 * i_strip:min(n, 128 * i_strip + 128) [vector]
                argument = b[i] > 0.0 ? b[i] : c[i]
                argument_lanes[i - 128 * i_strip] = argument
              map i in 128 * i_strip:min(n, 128 * i_strip + 128) [vector]
                argument = argument_lanes[i - 128 * i_strip]
                exp = exp(argument)
                exp_lanes[i - 128 * i_strip] = exp
              map i in 128 * i_strip:min(n, 128 * i_strip + 128) [vector]
                exp = exp_lanes[i - 128 * i_strip]
                a[i] = exp
        """
    assert_pass_produces(code, STEP, expected, op_flags=OpFlags.VECTOR_MATH)


def test_loop_without_conditional_is_not_distributed():
    assert_unchanged_by(f"{I} a[i] = exp(b[i] + c[i]);", STEP, op_flags=OpFlags.VECTOR_MATH)
