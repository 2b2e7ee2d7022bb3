"""An array becomes a scalar where each iteration stores one element and then uses it."""

from dataclasses import replace

from sdfg.ir.nodes import Allocate
from sdfg.ir.walk import rewrite
from sdfg.passes.memory.contract_arrays import contract_allocation, contract_temporaries
from tests.passes.harness import (
    assert_pass_produces,
    assert_unchanged_by,
)
from tests.support.c_kernels import I, K


def contract_allocations(region):
    def contract_node(node):
        return contract_allocation(node) if isinstance(node, Allocate) else (node,)

    return replace(region, body=rewrite(region.body, contract_node))


def test_local_array_becomes_scalar():
    code = f"{K} {{ double t[n]; {I} {{ t[i] = a[i] + 1; a[i] = t[i] * t[i]; }} }}"
    expected = """
        loop k in 0:n
          loop i in 0:n
            t = a[i] + 1.0
            a[i] = t * t
        """
    assert_pass_produces(code, contract_allocations, expected, after="add_guards")


def test_argument_array_is_stored_only_in_last_time_step():
    code = f"{K} {I} {{ c[i] = a[i] + 1; a[i] = c[i] * b[i + 1]; }}"
    expected = """
        loop k in 0:n - 1
          loop i in 0:n
            c = a[i] + 1.0
            a[i] = c * b[i + 1]
        if 0 < n
          loop i in 0:n
            c[i] = a[i] + 1.0
            a[i] = c[i] * b[i + 1]
        """
    assert_pass_produces(code, contract_temporaries, expected, after="add_guards")


def test_array_read_at_another_subscript_is_kept():
    code = f"{K} {I} {{ c[i + 1] = a[i] + 1; a[i] = c[i]; }}"
    assert_unchanged_by(code, contract_temporaries, after="add_guards")
