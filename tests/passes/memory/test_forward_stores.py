"""A stored value reaches the next iteration's load through a scalar."""

from sdfg.passes.memory.forward_stores import forward_stores
from tests.passes.harness import assert_pass_produces, assert_unchanged_by


def test_recurrence_is_carried_in_scalar():
    code = "for (int i = 1; i < n; i++) a[i] = a[i - 1] * b[i];"
    expected = """
        if 1 < n
          a = a[0]
          loop i in 1:n
            a2 = a * b[i]
            a[i] = a2
            a = a2
        """
    assert_pass_produces(code, forward_stores, expected, is_numbered=True, after="add_guards")


def test_second_store_to_array_prevents_forwarding():
    code = "for (int i = 1; i < n; i++) { a[i] = a[i - 1] * b[i]; a[n - i] = 0; }"
    assert_unchanged_by(code, forward_stores, after="add_guards")
