"""Each obstacle to vectorization is named in the refusal."""

from sdfg.passes.analysis.vector_legality import find_vectorization_blocker
from tests.passes.harness import assert_pass_refuses, assert_unchanged_by, create_loop_pass
from tests.support.c_kernels import I, J


def check_loop(loop, _):
    if refusal := find_vectorization_blocker(loop.body, loop.index):
        raise refusal
    return (loop,)


CHECK_LOOP = create_loop_pass(check_loop)


def test_conditional_arithmetic_is_accepted():
    code = f"{I} if (b[i] > 0) a[i] = sqrt(b[i]) / 2;"
    assert_unchanged_by(code, CHECK_LOOP, after="add_guards")


def test_inner_loop_is_refused():
    code = f"""
        {I}
          {J} a[i] += b[j];
        """
    expected = "2: loop i contains the inner loop j"
    assert_pass_refuses(code, CHECK_LOOP, expected, after="add_guards")


def test_scatter_is_refused():
    code = f"{I} a[p[i]] = b[i];"
    expected = "1: the store to a[p[i]] is a scatter in loop i"
    assert_pass_refuses(code, CHECK_LOOP, expected, after="add_guards")


def test_integer_division_is_refused():
    code = f"{I} p[i] /= n;"
    expected = "1: the integer division by n has no vector instruction"
    assert_pass_refuses(code, CHECK_LOOP, expected, after="add_guards")


def test_long_double_is_refused():
    code = f"{I} a[i] = b[i] * 0.1L;"
    expected = "1: the type long_double has no vector instructions"
    assert_pass_refuses(code, CHECK_LOOP, expected, after="add_guards")


def test_inexact_vector_function_is_refused():
    code = f"{I} a[i] = exp(b[i]);"
    expected = "1: the vector version of exp rounds differently from the scalar one"
    assert_pass_refuses(code, CHECK_LOOP, expected, after="add_guards")
