"""Scalars at invariant addresses are loaded once, and kept in variables."""

from sdfg.passes.canonicalize.promote_scalars import promote_scalars
from tests.passes.harness import assert_pass_produces, assert_unchanged_by
from tests.support.c_kernels import I


def test_conditional_load_is_probed_before_it_is_hoisted():
    code = f"{I} a[i] = *b;"
    expected = """
        readable = call sdfg_readable(b, 8)
        guard readable  # *b is readable
        b = *b
        i = 0
        while i < n
          a[i] = b
          i = i + 1
        """
    assert_pass_produces(code, promote_scalars, expected, part="all", after="inline_calls")


def test_stored_scalar_accumulates_in_variable():
    code = f"{I} *c += a[i];"
    expected = """
        readable = call sdfg_readable(c, 8)
        guard readable  # *c is readable
        c = *c
        c2 = c
        i = 0
        while i < n
          c2 = c2 + a[i]
          i = i + 1
        """
    assert_pass_produces(
        code, promote_scalars, expected, part="all", is_numbered=True, after="inline_calls"
    )


def test_element_that_a_store_may_alias_is_not_promoted():
    code = f"{I} a[i] = a[0];"
    assert_unchanged_by(code, promote_scalars, after="inline_calls")
