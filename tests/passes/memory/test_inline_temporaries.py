"""The elements of a temporary array are recomputed at their uses."""

from dataclasses import replace

from sdfg.ir.nodes import Loop
from sdfg.ir.walk import find_nodes
from sdfg.passes.memory.inline_temporaries import inline_temporaries, remove_unread_stores
from tests.passes.harness import (
    assert_pass_produces,
    assert_unchanged_by,
)
from tests.support.c_kernels import I


def get_temporary(region):
    """Return the kernel's pointer `c`, which these tests treat as a temporary array."""
    return next(var for var in region.inputs if var.shown == "c")


def inline_temporary(region):
    allocations = {next(find_nodes(region.body, Loop)): get_temporary(region)}
    return replace(region, body=inline_temporaries(region.body, allocations, aliases={}))


def remove_stores(region):
    temporaries = frozenset({get_temporary(region)})
    return replace(region, body=remove_unread_stores(region.body, temporaries))


def test_producer_is_recomputed_at_shifted_subscripts():
    code = f"""
        {I} c[i] = a[i] * 2;
        for (int j = 1; j < n; j++) b[j] = c[j] - c[j - 1];
        """
    expected = """
        map j in 1:n [parallel]
          c = a[j] * 2.0
          c2 = a[j - 1] * 2.0
          b[j] = c - c2
        """
    assert_pass_produces(code, inline_temporary, expected, is_numbered=True, after="mark_maps")


def test_consumer_that_overwrites_producer_input_is_not_inlined():
    code = f"""
        {I} c[i] = a[i] * 2;
        for (int j = 1; j < n; j++) a[j] = c[j] - c[j - 1];
        """
    assert_unchanged_by(code, inline_temporary, after="mark_maps")


def test_store_to_unread_temporary_is_removed():
    code = f"{I} {{ c[i] = a[i]; b[i] = a[i]; }}"
    expected = """
        loop i in 0:n
          b[i] = a[i]
        """
    assert_pass_produces(code, remove_stores, expected, after="simplify")
