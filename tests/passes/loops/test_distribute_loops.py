"""Loop distribution, and the sinking of definitions into an inner loop."""

from dataclasses import replace

import pytest

from sdfg.passes.analysis.loop_context import rewrite_loops, rewrite_top_down
from sdfg.passes.loops.distribute_loops import distribute_loop, sink_definitions
from tests.passes.harness import (
    assert_pass_produces,
    assert_unchanged_by,
    find_outer_loops,
    optimize_kernel,
)
from tests.support.c_kernels import I, J


def distribute_all_loops(region):
    return rewrite_loops(region, rewrite_top_down, lambda *args: tuple(distribute_loop(*args)))


def sink_all_definitions(region):
    return rewrite_loops(region, rewrite_top_down, lambda *args: (sink_definitions(*args),))


def test_statements_are_distributed_in_dependence_order():
    code = f"{I} {{ b[i] = a[i]; a[i + 1] = 1; }}"
    expected = """
        loop i in 0:n
          a[i + 1] = 1.0
        loop i in 0:n
          b[i] = a[i]
        """
    assert_pass_produces(code, distribute_all_loops, expected, after="add_guards")


@pytest.mark.parametrize(
    "body",
    [
        pytest.param("b[i] = a[i]; a[i + 1] = b[i];", id="dependence_cycle"),
        pytest.param("s += a[i]; b[i] = s;", id="shared_scalar"),
        pytest.param("a[i] = exp(a[i]); b[i] = exp(b[i]);", id="errno"),
    ],
)
def test_inseparable_statements_are_not_distributed(body):
    assert_unchanged_by(f"{I} {{ {body} }}", distribute_all_loops, after="add_guards")


def test_definition_sinks_into_inner_loop():
    code = f"{I} {{ double t = b[i]; {J} a[i * n + j] *= t; }}"
    expected = """
        loop i in 0:n
          loop j in 0:n
            t = b[i]
            a[i][j] = a[i][j] * t
        """
    assert_pass_produces(code, sink_all_definitions, expected, after="add_guards")


def test_load_of_overwritten_element_does_not_sink():
    code = f"{I} {{ double t = a[i * n]; {J} a[i * n + j] *= t; }}"
    assert_unchanged_by(code, sink_all_definitions, after="add_guards")


def test_sinking_accepts_empty_loop_body():
    ((loop, context),) = find_outer_loops(optimize_kernel(f"{I} a[i] = 0;", "add_guards"))
    empty_loop = replace(loop, body=())
    assert sink_definitions(empty_loop, context) is empty_loop
