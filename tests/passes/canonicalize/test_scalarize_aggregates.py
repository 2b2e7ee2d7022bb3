"""Small local aggregates become scalars, and short inner loops are unrolled."""

from sdfg.passes.canonicalize.canonicalize_loops import canonicalize_loops
from sdfg.passes.canonicalize.dead_code import remove_dead_code
from sdfg.passes.canonicalize.propagate_scalars import propagate_scalars
from sdfg.passes.canonicalize.scalarize_aggregates import scalarize_aggregates, unroll_short_loops
from tests.passes.harness import assert_pass_produces, assert_unchanged_by
from tests.support.c_kernels import I

COUNTED = {
    "after": "inline_calls",
    "setup": (canonicalize_loops, propagate_scalars, remove_dead_code),
}


def test_local_array_with_constant_subscripts_becomes_scalars():
    code = f"{I} {{ double v[2]; v[0] = a[i]; v[1] = b[i]; c[i] = v[0] * v[1]; }}"
    expected = """
        i = 0
        while i < n
          v[0] = 0.0
          v[1] = 0.0
          v[0] = a[i]
          v[1] = b[i]
          c[i] = v[0] * v[1]
          i = i + 1
        """
    assert_pass_produces(code, scalarize_aggregates, expected, after="inline_calls")


def test_local_array_with_variable_subscript_stays_in_memory():
    code = f"{I} {{ double v[2]; v[0] = a[i]; v[1] = b[i]; c[i] = v[p[i]]; }}"
    assert_unchanged_by(code, scalarize_aggregates, after="inline_calls")


def test_short_inner_loop_is_unrolled():
    code = f"{I} for (int k = 0; k < 3; k++) a[i] += b[k];"
    expected = """
        loop i in 0:n
          a[i] = a[i] + b[0]
          a[i] = a[i] + b[1]
          a[i] = a[i] + b[2]
        """
    assert_pass_produces(code, unroll_short_loops, expected, **COUNTED)


def test_loop_above_trip_count_limit_is_not_unrolled():
    code = f"{I} for (int k = 0; k < 6; k++) a[i] += b[k];"
    assert_unchanged_by(code, unroll_short_loops, **COUNTED)
