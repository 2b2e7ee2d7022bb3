"""Helpers that call parts of the FPGA passes directly, because the passes catch their refusals."""

from sdfg.ir.nodes import Loop
from sdfg.passes.analysis.loop_context import LoopContext
from sdfg.passes.fpga.boards import Resources
from sdfg.passes.fpga.dataflow_graph import build_dataflow_graph
from sdfg.passes.fpga.nests import extract_nests
from tests.passes.harness import get_refusal

LARGE_BUDGET = Resources(luts=10**6, dsps=10**4, brams=10**4, urams=10**3, ports=32)


def find_first_loop(region):
    """Return the first top-level loop of `region`, and its context."""
    nodes = LoopContext.from_region(region).iter_nodes(region.body)
    return next((node, context) for node, context in nodes if isinstance(node, Loop))


def build_graph(region):
    """Return the dataflow graph of all statements of `region`."""
    return build_dataflow_graph(extract_nests(region.body, region.live_out), frozenset())


def get_graph_refusal(code, **options):
    """Return why the statements of `code` do not form one dataflow graph."""
    return get_refusal(code, build_graph, after="allocate_first", target="fpga", **options)
