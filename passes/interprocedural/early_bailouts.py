"""Cheap tests that refuse a region whose analysis is likely to fail.

They apply only where the callees have their own regions as a fallback.
"""

from sdfg.ir.expressions import Op, Var, variables, walk_subexpressions
from sdfg.ir.nodes import Allocate, Tasklet, While
from sdfg.ir.walk import find_nodes, get_direct_memlets, get_direct_reads, memlets, walk
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.core.region import Refusal, Region
from sdfg.passes.core.source_names import format_access

MAX_SUBSCRIPT_SELECTS = 5


def refuse_variant_strides(region: Region) -> Region:
    """Refuse `region` if a stride varies in its outer loop, as over blocks of different shapes."""
    outer_loop = next(find_nodes(region.body, While), None)
    if outer_loop is None or outer_loop.loc != region.loc:
        return region
    updates = (
        node
        for node in find_nodes(outer_loop.body, Tasklet)
        if node.target in get_direct_reads(node)
    )
    carried_vars = summarize_dataflow(outer_loop.body).upward_exposed
    variant_vars = {update.target for update in updates} & carried_vars
    # Passed by reference.
    reference_arguments = {node.pointer for node in find_nodes(region.body, Allocate)}
    for node in walk(outer_loop.body):
        for memlet, _ in get_direct_memlets(node):
            if any(variant_vars & variables(step.stride) for step in memlet.indices):
                reason = f"a stride of {format_access(memlet)} is not invariant in the region"
                raise Refusal(reason, node.loc)
        if isinstance(node, Tasklet) and isinstance(node.target, Var):
            if variant_vars & get_direct_reads(node):
                variant_vars.add(node.target)
            else:
                variant_vars.discard(node.target)
        elif isinstance(node, Tasklet) and variant_vars & variables(node.value):
            variant_vars |= variables(node.target) & reference_arguments
    return region


def refuse_many_selects(region: Region) -> Region:
    """Refuse `region` if its subscripts have too many selects; each doubles isl's case count."""
    subexprs = (
        subexpr for memlet, _ in memlets(region.body) for subexpr in walk_subexpressions(memlet)
    )
    selects = {
        subexpr for subexpr in subexprs if isinstance(subexpr, Op) and subexpr.name == "select"
    }
    if len(selects) > MAX_SUBSCRIPT_SELECTS:
        reason = f"the subscripts contain {len(selects)} selects"
        raise Refusal(f"{reason}, above the limit of {MAX_SUBSCRIPT_SELECTS}", region.loc)
    return region
