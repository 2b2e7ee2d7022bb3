"""Sinking of the stores that both arms of a branch make to one element. Masked stores are slow."""

from dataclasses import replace

from sdfg.ir.expressions import Memlet, collect_loads, variables
from sdfg.ir.nodes import Body, Branch, Node, Tasklet
from sdfg.ir.walk import collect_assigned, memlets, rewrite
from sdfg.passes.analysis.accesses import get_array_name
from sdfg.passes.analysis.vector_legality import rewrite_vector_loops
from sdfg.passes.core.region import Region, create_variable


def merge_stores(region: Region) -> Region:
    """Merge the matching stores in both arms of each branch in the vector loops of `region`."""
    return rewrite_vector_loops(
        region, lambda loop, _: (replace(loop, body=rewrite(loop.body, _merge_branch_stores)),)
    )


def _merge_branch_stores(node: Node) -> Body:
    if not isinstance(node, Branch):
        return (node,)
    then_stores, else_stores = _find_last_stores(node.then), _find_last_stores(node.otherwise)
    assigned_vars = collect_assigned((node,))
    target = next(
        (
            memlet
            for memlet in then_stores
            if memlet in else_stores and not variables(memlet) & assigned_vars
        ),
        None,
    )
    if target is None:
        return (node,)
    value = create_variable(get_array_name(target), target.type)
    then, otherwise = (
        tuple(
            replace(store, target=value) if statement is store else statement for statement in arm
        )
        for arm, store in ((node.then, then_stores[target]), (node.otherwise, else_stores[target]))
    )
    merged_nodes = _merge_branch_stores(replace(node, then=then, otherwise=otherwise))
    return (*merged_nodes, Tasklet(target, value, then_stores[target].loc))


def _find_last_stores(arm: Body) -> dict[Memlet, Tasklet]:
    """Return the direct stores in `arm` that no later access to their container follows."""
    last_stores: dict[Memlet, Tasklet] = {}
    accessed_containers: set[str] = set()
    for node in reversed(arm):
        match node:
            case Tasklet(target=Memlet() as target) if collect_loads(target) == [target]:
                last_stores |= {} if target.container in accessed_containers else {target: node}
        accessed_containers.update(memlet.container for memlet, _ in memlets((node,)))
    return last_stores
