"""A time loop that permutes its array pointers is unrolled by the period."""

from sdfg.passes.canonicalize.canonicalize_loops import canonicalize_loops
from sdfg.passes.canonicalize.dead_code import remove_dead_code
from sdfg.passes.canonicalize.propagate_scalars import propagate_scalars
from sdfg.passes.canonicalize.unroll_pointer_swaps import unroll_pointer_swaps
from tests.passes.harness import assert_pass_produces, assert_unchanged_by, collect_remarks
from tests.support.c_kernels import I, K

COUNTED = {
    "after": "inline_calls",
    "setup": (canonicalize_loops, propagate_scalars, remove_dead_code),
}


def test_swap_of_two_pointers_is_unrolled_twice():
    code = f"{K} {{ {I} b[i] = a[i]; double *t = a; a = b; b = t; }}"
    expected = """
        loop k in 0:floordiv(max(n, 0) + 2 - 1, 2)
          loop i in 0:n
            b[i] = a[i]
          if 2 * k + 1 < n
            loop i in 0:n
              a[i] = b[i]
        """
    assert_pass_produces(code, "simplify", expected)


def test_unrolling_is_reported():
    code = f"{K} {{ {I} b[i] = a[i]; double *t = a; a = b; b = t; }}"
    expected = ["1: unrolled"]
    assert collect_remarks(code, unroll_pointer_swaps, **COUNTED) == expected


def test_assignment_that_is_no_permutation_is_not_unrolled():
    code = f"{K} {{ {I} b[i] = a[i]; a = b; b = c; }}"
    assert_unchanged_by(code, unroll_pointer_swaps, **COUNTED)
