"""Partial results of chunks, for the scalars whose combination needs a state."""
# ruff: noqa: E501

from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.nodes import Loop
from sdfg.passes.analysis.parallelism import classify_scalars
from sdfg.passes.core.region import create_variable
from sdfg.passes.loops.split_reductions import PartialResults
from tests.passes.harness import assert_pass_produces, find_outer_loops
from tests.support.c_kernels import I


def run_as_one_chunk(region):
    ((loop, context),) = find_outer_loops(region)
    chunk = create_variable("chunk")
    results = PartialResults(classify_scalars(loop, context), chunk, 1, loop.loc)
    private_loop = replace(loop, body=results.privatize_body(loop.body))
    chunk_body = (*results.build_initialization(), private_loop, *results.build_stores())
    chunks = Loop(chunk, build.ZERO, build.ONE, chunk_body, loop.loc)
    return replace(region, body=(*region.body[:-1], *results.wrap_chunks((chunks,), build.ONE)))


def test_last_value_comes_from_last_chunk_that_assigns_it():
    code = f"{I} if (p[i]) s = a[i];"
    expected = """
        s = 0.0
        allocate s_state_parts, 4 bytes
          allocate s_parts, 8 bytes
            loop chunk in 0:1
              s2 = 0.0
              s_state = 0
              loop i in 0:n
                if p[i] != 0
                  s_state = 2
                  s2 = a[i]
              s_parts[chunk] = s2
              s_state_parts[chunk] = s_state
            loop chunk in 0:1
              if s_state_parts[chunk] != 0
                s = s_state_parts[chunk] == 2 ? s_parts[chunk] : s_parts[chunk]
        """
    assert_pass_produces(code, run_as_one_chunk, expected, is_numbered=True, after="add_guards")


def test_nan_in_chunk_discards_earlier_maximum():
    code = f"{I} s = s > a[i] ? s : a[i];"
    expected = """
        s = 0.0
        allocate s_state_parts, 4 bytes
          allocate s_parts, 8 bytes
            loop chunk in 0:1
              s2 = -inf
              s_state = 0
              loop i in 0:n
                s_state = max(s_state, a[i] != a[i] ? 2 : 1)
                s2 = s2 > a[i] ? s2 : a[i]
              s_parts[chunk] = s2
              s_state_parts[chunk] = s_state
            loop chunk in 0:1
              if s_state_parts[chunk] != 0
                s = s_state_parts[chunk] == 2 ? s_parts[chunk] : (s_parts[chunk] < s ? s : s_parts[chunk])
        """
    assert_pass_produces(code, run_as_one_chunk, expected, is_numbered=True, after="add_guards")
