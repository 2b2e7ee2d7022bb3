"""A program slice computes a region's peak scratch memory."""

from dataclasses import replace

from sdfg.ir.nodes import Allocate
from sdfg.ir.walk import find_nodes
from sdfg.passes.memory.scratch_size import compute_scratch_size
from tests.passes.harness import (
    assert_pass_produces,
    assert_pass_refuses,
)
from tests.support.c_kernels import I


def slice_sizes(region):
    allocations = set(find_nodes(region.body, Allocate))
    return replace(region, body=compute_scratch_size(region.body, allocations).nodes)


def test_variant_size_keeps_its_loop():
    code = f"{I} {{ char t[i + 1]; t[i] = p[i]; a[i] = t[i]; }}"
    expected = """
        caller_bytes = 0
        worker_bytes = 0
        loop i in 0:n
          used_bytes = floordiv(min(max(i + 1, 0), 1125899906842624) + 4096 - 1, 4096) * 4096 + 320
          caller_bytes = max(caller_bytes, used_bytes)
        """
    assert_pass_produces(code, slice_sizes, expected, after="add_guards")


def test_data_dependent_branch_is_assumed_taken():
    code = f"{I} if (a[i] > 0) {{ char t[n]; t[i] = p[i]; a[i] = t[i]; }}"
    expected = """
        caller_bytes = 0
        worker_bytes = 0
        if 0 < n
          used_bytes = floordiv(min(max(n, 0), 1125899906842624) + 4096 - 1, 4096) * 4096 + 320
          caller_bytes = max(caller_bytes, used_bytes)
        """
    assert_pass_produces(code, slice_sizes, expected, after="add_guards")


def test_size_that_region_stores_is_refused():
    code = f"{I} {{ char t[p[i]]; t[i] = 1; p[i + 1] = t[i]; }}"
    expected = "1: the size of t cannot be computed on entry to the region"
    assert_pass_refuses(code, slice_sizes, expected, after="add_guards")
