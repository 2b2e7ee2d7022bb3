"""The graph of the array versions that the stages of a dataflow kernel read and write."""

from tests.passes.fpga.steps import build_graph, get_graph_refusal
from tests.passes.harness import run_pass

ARRAYS = "double x[100], y[100];"
INTERIOR = "for (int i = 1; i < 99; i++)"


def format_versions(versions):
    return [f"{version.name}{version.number}" for version in versions]


def test_second_stage_reads_the_version_that_the_first_writes():
    """The first stage also reads `y0`, to pass on the boundary elements that it does not store."""
    code = f"{INTERIOR} y[i] = x[i - 1] + x[i + 1]; {INTERIOR} x[i] = y[i - 1] + y[i + 1];"
    graph = build_graph(run_pass(code, "allocate_first", target="fpga", prelude=ARRAYS).after)
    edges = [
        (format_versions(stage.inputs), format_versions(stage.outputs.values()))
        for stage in graph.stages
    ]
    assert format_versions(graph.sources) == ["y0", "x0"]
    assert edges == [(["y0", "x0"], ["y1"]), (["y1"], ["x1"])]
    assert format_versions(graph.sinks) == ["y1", "x1"]


def test_overwrite_that_could_overtake_a_read_is_refused():
    code = f"{INTERIOR} y[i] = x[i - 1] + x[i + 1]; {INTERIOR} x[i] = 0;"
    assert (
        get_graph_refusal(code, prelude=ARRAYS)
        == "1: x may be overwritten before its reader stream has loaded it"
    )
