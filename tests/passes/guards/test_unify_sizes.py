"""Sizes that must be equal are replaced with one variable, behind a guard."""

from tests.passes.harness import assert_pass_produces
from tests.support.c_kernels import I


def test_two_row_lengths_of_one_array_are_unified():
    prelude = """
        static long width, pitch;
        static void clear_pad(int i, long m, double x[][m]) { x[i][m - 2] = 0; }
        static void set_last(int i, long m, double x[][m]) { x[i][m - 1] = 1; }
        """
    code = f"{I} {{ clear_pad(i, width, (void *)a); set_last(i, pitch, (void *)a); }}"
    expected = """
        guard pitch - width == 0  # all declarations of a have equal strides
        loop i in 0:n
          a[i][pitch - 2] = 0.0
          a[i][pitch - 1] = 1.0
        """
    assert_pass_produces(code, "unify_sizes", expected, part="all", prelude=prelude)
