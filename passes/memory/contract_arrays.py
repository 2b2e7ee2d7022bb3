"""Array contraction: replace an array with scalars once fusion has joined its stores and loads."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.build import branch
from sdfg.ir.expressions import Expr, Memlet, collect_loads, variables
from sdfg.ir.nodes import Allocate, Body, Loop, Node, RemarkKind, Schedule, Tasklet
from sdfg.ir.types import Type
from sdfg.ir.walk import (
    collect_assigned,
    collect_used,
    find_stores,
    map_bodies,
    memlets,
    rewrite_memlets,
    sort_vars,
    substitute_in_body,
)
from sdfg.passes.analysis.accesses import get_array_name
from sdfg.passes.analysis.array_liveness import build_privatization_guards
from sdfg.passes.analysis.loop_context import (
    LoopContext,
    add_remark,
    rewrite_loops,
    rewrite_top_down,
)
from sdfg.passes.analysis.points_to import PointsToAnalysis
from sdfg.passes.core.region import Refusal, Region, create_variable
from sdfg.passes.symbolic.polynomial import simplify_index


def contract_allocation(allocation: Allocate) -> Body:
    body = _replace_allocation(allocation)
    return body if body and allocation.pointer not in collect_used(body) else (allocation,)


def _replace_allocation(allocation: Allocate) -> Body | None:
    name = allocation.pointer.name
    uses = {memlet for memlet, _ in memlets(allocation.body) if memlet.container == name}
    element = uses.pop() if len(uses) == 1 else None
    if (
        element
        and collect_loads(element) == [element]
        and not variables(element) & collect_assigned(allocation.body)
    ):
        scalar = create_variable(name, element.type)
        body = rewrite_memlets(
            allocation.body, lambda memlet: scalar if memlet == element else memlet
        )
        return (Tasklet(scalar, build.zero(scalar.type), allocation.loc), *body)
    return _contract_container(allocation.body, name)


def contract_temporaries(region: Region) -> Region:
    """Contract the arrays of `region`, keeping the final values of those that other code reads."""
    body = region.body
    for container in find_dead_containers(region):
        body = _contract_container(body, container) or body
    return rewrite_loops(
        replace(region, body=body), rewrite_top_down, _contract_except_last_iteration
    )


def find_dead_containers(region: Region) -> Iterator[str]:
    outputs: list[Expr] = [*find_stores(region.body), *region.live_out]
    # A pointer output may let an array escape.
    if any(output.type is Type.PTR for output in outputs):
        return
    points_to = PointsToAnalysis.from_region(region)
    all_memlets = [
        *(memlet for memlet, _ in memlets(region.body)),
        *(cell.memlet for cell in region.promoted_scalars),
    ]
    for pointer in sort_vars(region.facts.temporaries):
        containers = {
            memlet.container
            for memlet in all_memlets
            if pointer in points_to.get_objects(memlet.base)
        }
        members = (memlet for memlet in all_memlets if memlet.container in containers)
        if len(containers) == 1 and all(
            points_to.get_objects(memlet.base) == {pointer} for memlet in members
        ):
            yield from filter(None, containers)


def _contract_except_last_iteration(loop: Loop, context: LoopContext) -> Body:
    """Contract the privatizable arrays of the time loop `loop`, and peel its last iteration.

    The peeled iteration writes the arrays for later readers.
    """
    body: Body = loop.body
    guards: list[Node] = []
    read_containers = {memlet.container for memlet, is_store in memlets(body) if not is_store}
    stores_by_container = {store.container: store for store in find_stores(body)}
    for name, store in stores_by_container.items() if loop.schedule is Schedule.SEQUENTIAL else ():
        if (
            name in read_containers
            and name in context.region.extents
            and (new_body := _contract_container(body, name))
        ):
            with suppress(Refusal):
                guards += build_privatization_guards(loop, store, context, needs_last_value=True)
                body = new_body
    if body is loop.body:
        raise Refusal(f"loop {loop.index.shown} has no contractible array", loop.loc)
    last_index = simplify_index(build.sub(loop.stop, 1))
    last_iteration = substitute_in_body(loop.body, {loop.index: last_index})
    is_nonempty = build.compare("lt", loop.start, loop.stop)
    return (
        *guards,
        replace(loop, stop=last_index, body=body),
        *branch(is_nonempty, last_iteration, loop.loc),
    )


def _contract_container(body: Body, container: str) -> Body | None:
    """Return `body` with `container` replaced by scalars.

    Return None unless each access is in a loop whose iterations store to one element before using
    it.
    """

    def collect_uses(nodes: Body) -> list[Memlet]:
        return [memlet for memlet, _ in memlets(nodes) if memlet.container == container]

    def contract_in_loop(node: Node) -> Body:
        first_user = (
            next((child for child in node.body if collect_uses((child,))), None)
            if isinstance(node, Loop)
            else None
        )
        if not (isinstance(node, Loop) and isinstance(first_user, Tasklet)):
            return (node,)
        element = first_user.target
        if collect_uses((first_user,)) != [element] or set(collect_uses(node.body)) != {element}:
            return (node,)
        assert isinstance(element, Memlet)
        if variables(element) & collect_assigned(node.body) or any(
            collect_loads(step.value) for step in element.indices
        ):
            return (node,)
        scalar = create_variable(get_array_name(element), element.type)
        new_body = rewrite_memlets(
            node.body, lambda memlet: scalar if memlet == element else memlet
        )
        return (
            add_remark(replace(node, body=new_body), RemarkKind.ARRAY_CONTRACTED, scalar.shown),
        )

    def contract_top_down(nodes: Body) -> Body:
        """Contract in the outermost loops of `nodes` first, since an element may outlive an inner
        loop.
        """
        return tuple(
            map_bodies(new_node, contract_top_down)
            for node in nodes
            for new_node in contract_in_loop(node)
        )

    new_body = contract_top_down(body)
    return None if collect_uses(new_body) else new_body
