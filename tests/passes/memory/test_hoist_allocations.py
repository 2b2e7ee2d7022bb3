"""A scratch array of invariant size is allocated once, outside its loop."""

from sdfg.passes.memory.hoist_allocations import hoist_allocations
from tests.passes.harness import assert_pass_produces, assert_unchanged_by
from tests.support.c_kernels import I, J


def test_invariant_allocation_is_hoisted():
    code = f"{I} {{ double t[n]; {J} t[j] = b[j]; a[i] = t[i]; }}"
    expected = """
        if 0 < n
          allocate t, 8 * n bytes
            loop i in 0:n
              loop j in 0:n
                t[j] = b[j]
              a[i] = t[i]
        """
    assert_pass_produces(code, hoist_allocations, expected, after="add_guards")


def test_allocation_of_variant_size_is_kept():
    code = f"{I} {{ double t[i + 1]; t[i] = b[i]; a[i] = t[i]; }}"
    assert_unchanged_by(code, hoist_allocations, after="add_guards")


def test_stack_array_is_kept():
    code = f"{I} {{ double t[8]; t[i & 7] = b[i]; a[i] = t[i & 7]; }}"
    assert_unchanged_by(code, hoist_allocations, after="add_guards")
