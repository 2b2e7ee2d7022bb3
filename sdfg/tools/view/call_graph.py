"""The drawing of the call graph, with each function's loop counts and device transfers."""

from collections import defaultdict
from collections.abc import Sequence

import networkx as nx

from sdfg.ir.nodes import Call, Location, get_display_name
from sdfg.ir.walk import find_nodes, walk
from sdfg.linkstage.api.drawing import STYLE, format_label
from sdfg.linkstage.program.merge_units import Program
from sdfg.linkstage.results.report import LoopReport

MAX_FUNCTIONS, MAX_CALLS = 150, 400


def draw_call_graph(program: Program, loop_reports: Sequence[LoopReport]) -> str:
    """Return the call graph of `program` in DOT, limited to the functions with the most loops in
    `loop_reports` and their callers.
    """
    functions = {function.name: function for function in program.unit.functions}
    function_by_location = {
        node.loc: name for name, function in functions.items() for node in walk(function.body)
    }
    reports_by_function: dict[str, list[LoopReport]] = defaultdict(list)
    for loop_report in (
        loop_report for loop_report in loop_reports if loop_report.loop in function_by_location
    ):
        reports_by_function[function_by_location[loop_report.loop]].append(loop_report)
    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_nodes_from(functions)
    transfers: dict[Location, tuple[str, ...]] = {x.loop: x.transfers for x in loop_reports}
    for name, function in functions.items():
        for call in find_nodes(function.body, Call):
            graph.add_edge(name, call.function)
            graph[name][call.function].setdefault("moves", {}).update(
                dict.fromkeys(transfers.get(call.loc, ()))
            )
    shown_functions: dict[str, None] = {}
    for name in sorted(
        reports_by_function,
        key=lambda name: (
            not any(x.transfers for x in reports_by_function[name]),
            -len(reports_by_function[name]),
        ),
    ):
        if len(shown_functions) < MAX_FUNCTIONS:
            shown_functions |= dict.fromkeys(
                [name, *sorted(nx.ancestors(graph, name))][: MAX_FUNCTIONS - len(shown_functions)]
            )
    node_ids = {name: index for index, name in enumerate(shown_functions)}
    edges = [
        (x, y, data["moves"])
        for x, y, data in graph.edges(shown_functions, data=True)
        if y in shown_functions
    ]
    omitted_counts = (
        len(reports_by_function.keys() - shown_functions.keys()),
        max(len(edges) - MAX_CALLS, 0),
    )
    title = f"{omitted_counts[0]} functions with loops and {omitted_counts[1]} calls are omitted"
    lines = [
        "digraph {",
        STYLE,
        "rankdir=LR; ranksep=0.6; labelloc=t;",
        f"label={format_label([title] if any(omitted_counts) else [])};",
    ]
    lines += (
        f"n{index} [{_format_node_attributes(name, reports_by_function.get(name, []))}];"
        for name, index in node_ids.items()
    )
    for caller, callee, edge_transfers in edges[:MAX_CALLS]:
        lines.append(
            f"n{node_ids[caller]} -> n{node_ids[callee]}"
            f" [label={format_label(edge_transfers or ())}];"
        )
    return "\n".join([*lines, "}"])


def _format_node_attributes(function: str, loop_reports: list[LoopReport]) -> str:
    optimized_count = sum(loop_report.region is not None for loop_report in loop_reports)
    lines = [
        get_display_name(function),
        *([f"{optimized_count} of {len(loop_reports)} loops optimized"] if loop_reports else []),
    ]
    lines += dict.fromkeys(
        f"copies {x}" for loop_report in loop_reports for x in loop_report.transfers
    )
    lines += (x for loop_report in loop_reports for x in loop_report.data_scope)
    colour = "white" if not loop_reports else "#d7ecd9" if optimized_count else "#fbf1d3"
    return f'label={format_label(lines)}, shape=box, style="rounded,filled", fillcolor="{colour}"'
