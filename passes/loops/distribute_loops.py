"""Loop distribution (fission) along the strongly connected components of the dependence graph."""

from dataclasses import replace
from itertools import pairwise, permutations

lazy import networkx as nx  # Loading it takes longer than compiling a small kernel.

from sdfg.ir import build
from sdfg.ir.expressions import Var, variables
from sdfg.ir.nodes import Body, Branch, Loop, Tasklet
from sdfg.ir.operations import MATH
from sdfg.ir.walk import (
    collect_assigned,
    collect_used,
    find_operations,
    find_stores,
    has_loop,
    sort_vars,
)
from sdfg.passes.analysis.accesses import collect_node_accesses
from sdfg.passes.analysis.dependence import create_loop_tester, prime_index
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.analysis.loop_context import LoopContext
from sdfg.passes.analysis.side_effects import collect_errno_functions, is_errno_order_dependent
from sdfg.passes.symbolic import affine

MAX_STATEMENTS = 24  # The dependence graph needs one isl query per statement pair.


def distribute_loop(loop: Loop, context: LoopContext) -> list[Loop]:
    """Distribute `loop` into as many loops as its dependences allow, in topological order."""
    body = loop.body
    if not 1 < len(body) <= MAX_STATEMENTS:
        return [loop]
    graph: nx.DiGraph[int] = nx.DiGraph()
    graph.add_nodes_from(range(len(body)))
    for group in _group_inseparable_statements(loop, context):
        graph.add_edges_from(edge for a, b in pairwise(group) for edge in ((a, b), (b, a)))
    tester, index = create_loop_tester(loop, context.domain), loop.index
    for first, second in permutations(range(len(body)), 2):
        precedence = affine.convert_condition(
            build.compare("le" if first < second else "lt", index, prime_index(index))
        )
        if not graph.has_edge(first, second) and any(
            tester.find_dependences(
                collect_node_accesses(body[first]), collect_node_accesses(body[second]), precedence
            )
        ):
            graph.add_edge(first, second)
    components = nx.condensation(graph)
    members = {
        component: sorted(components.nodes[component]["members"]) for component in components
    }
    sorted_components = nx.lexicographical_topological_sort(
        components, key=lambda component: members[component][0]
    )
    loops = [
        replace(loop, body=tuple(body[position] for position in members[component]))
        for component in sorted_components
    ]
    return loops if len(loops) > 1 else [loop]


def _group_inseparable_statements(loop: Loop, context: LoopContext) -> list[list[int]]:
    """Return the groups of statement indices in `loop` that share a scalar or errno."""
    body, groups = loop.body, []
    shared_vars = summarize_dataflow(body).upward_exposed | context.liveness.live_vars
    for var in sort_vars(collect_assigned(body)):
        webs: list[list[int]] = [[]]
        for position, node in enumerate(body):
            node_flow = summarize_dataflow((node,))
            if var in node_flow.upward_exposed or var in collect_assigned((node,)):
                if (
                    var not in shared_vars
                    and var in node_flow.must_define - node_flow.upward_exposed
                ):
                    webs.append([])  # A killing definition starts a new def-use web.
                elif var not in shared_vars and not _is_read_later(var, body[position:]):
                    continue
                webs[-1].append(position)
        groups += webs
    if is_errno_order_dependent(body):
        groups.append(
            [position for position, node in enumerate(body) if collect_errno_functions((node,))]
        )
    return groups


def _is_read_later(var: Var, remaining_nodes: Body) -> bool:
    return (
        var in summarize_dataflow(remaining_nodes).upward_exposed
        or var in summarize_dataflow(remaining_nodes[1:]).upward_exposed
    )


def sink_definitions(loop: Loop, context: LoopContext) -> Loop:
    """Make `loop` a perfect nest by sinking the statements that precede its inner loop.

    Only scalar definitions such as `t = a[i][k]` and branches around them are sunk. The C compiler
    hoists them again.
    """
    *head, inner = loop.body or [loop]
    if not head or not isinstance(inner, Loop):
        return loop
    defined_vars = collect_assigned(head)
    is_simple = all(isinstance(node, Tasklet | Branch) for node in head) and not has_loop(head)
    is_costly = any(op.name in MATH and MATH[op.name].is_costly for op in find_operations(head))
    if not is_simple or is_costly or any(find_stores(head)) or collect_errno_functions(head):
        return loop
    pinned_vars = (
        context.liveness.live_vars
        | summarize_dataflow(loop.body).upward_exposed
        | collect_assigned(inner.body)
    )
    pinned_vars |= variables(inner.start) | variables(inner.stop)
    if defined_vars & pinned_vars or collect_used(head) & collect_assigned(inner.body):
        return loop
    same_iteration = affine.convert_condition(
        build.compare("eq", loop.index, prime_index(loop.index))
    )
    head_accesses = [access for node in head for access in collect_node_accesses(node)]
    if any(
        create_loop_tester(loop, context.domain).find_dependences(
            head_accesses, collect_node_accesses(inner), same_iteration
        )
    ):
        return loop
    return replace(loop, body=(replace(inner, body=(*head, *inner.body)),))
