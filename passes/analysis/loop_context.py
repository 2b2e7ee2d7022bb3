"""Traversal of a region's loops, with the iteration domain and the liveness at each node."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import islpy as isl

from sdfg.ir.nodes import Body, Branch, Loop, Node, Remark, RemarkKind, Schedule
from sdfg.ir.walk import find_nodes, get_bodies, map_bodies, replace_arms, rewrite
from sdfg.passes.analysis.accesses import build_body_domain
from sdfg.passes.analysis.liveness import Liveness
from sdfg.passes.core.region import Refusal, Region
from sdfg.passes.symbolic import affine


@dataclass(frozen=True)
class LoopContext:
    """The iteration domain of a node, and the liveness after it."""

    region: Region
    liveness: Liveness
    domain: isl.Set
    is_in_parallel_loop: bool = False  # If so, an enclosing loop already uses the threads.
    has_opaque_bounds: bool = False  # If so, inner bounds are omitted from `domain`.

    @staticmethod
    def from_region(region: Region) -> LoopContext:
        return LoopContext(region, Liveness(region.live_out), affine.get_universe())

    def enter_node(self, node: Node, body_index: int = 0) -> LoopContext:
        is_parallel = isinstance(node, Loop) and node.schedule is not Schedule.SEQUENTIAL
        has_opaque_bounds = self.has_opaque_bounds or (
            isinstance(node, Loop) and node.has_opaque_bounds
        )
        domain = self.domain
        if not has_opaque_bounds:
            domain = affine.overapproximate_set(
                domain.intersect(build_body_domain(node, body_index))
            )
        return LoopContext(
            self.region,
            self.liveness.enter_node(node),
            domain,
            self.is_in_parallel_loop or is_parallel,
            has_opaque_bounds,
        )

    def iter_nodes(self, body: Body) -> Iterator[tuple[Node, LoopContext]]:
        for node, liveness in self.liveness.iter_live_out(body):
            yield node, replace(self, liveness=liveness)

    def transform_bodies(self, node: Node, transform: Callable[[Body, LoopContext], Body]) -> Node:
        """Return `node` with `transform` applied to its bodies, unless it is a scheduled nest."""
        if isinstance(node, Loop) and node.is_scheduled:
            return node
        if isinstance(node, Branch):
            arms = (
                transform(arm, self.enter_node(node, index))
                for index, arm in enumerate(get_bodies(node))
            )
            return replace_arms(node, *arms)
        return map_bodies(node, lambda body: transform(body, self.enter_node(node)))


LoopRewrite = Callable[[Loop, LoopContext], Body]


def has_scheduled_nest(loop: Loop) -> bool:
    return any(
        inner_loop.is_scheduled or inner_loop.has_opaque_bounds
        for inner_loop in find_nodes((loop,), Loop)
    )


def mark_scheduled(body: Body) -> Body:
    """Return `body` with every loop sequential and excluded from later transformations."""

    def mark_loop(node: Node) -> Body:
        if isinstance(node, Loop):
            return (replace(node, schedule=Schedule.SEQUENTIAL, is_scheduled=True),)
        return (node,)

    return rewrite(body, mark_loop)


def _try_rewrite(rewrite: LoopRewrite, node: Node, context: LoopContext) -> Body | None:
    if not isinstance(node, Loop) or has_scheduled_nest(node):
        return None
    try:
        return rewrite(node, context)
    except Refusal:
        return None


def rewrite_bottom_up(body: Body, context: LoopContext, rewrite: LoopRewrite) -> Body:
    """Apply `rewrite` to each loop of `body`, innermost first. A refused loop is unchanged."""
    result: list[Node] = []
    for node, node_context in context.iter_nodes(body):
        node = node_context.transform_bodies(
            node,
            lambda inner_body, inner_context: rewrite_bottom_up(inner_body, inner_context, rewrite),
        )
        replacement = _try_rewrite(rewrite, node, node_context)
        result += (node,) if replacement is None else replacement
    return tuple(result)


def rewrite_top_down(body: Body, context: LoopContext, rewrite: LoopRewrite) -> Body:
    """Apply `rewrite` to the outermost loops of `body` that it does not refuse."""
    result: list[Node] = []
    for node, node_context in context.iter_nodes(body):
        replacement = _try_rewrite(rewrite, node, node_context)
        if replacement is None:
            replacement = (
                node_context.transform_bodies(
                    node,
                    lambda inner_body, inner_context: rewrite_top_down(
                        inner_body, inner_context, rewrite
                    ),
                ),
            )
        result += replacement
    return tuple(result)


def rewrite_loops(
    region: Region,
    traversal: Callable[[Body, LoopContext, LoopRewrite], Body],
    rewrite: LoopRewrite,
) -> Region:
    return replace(region, body=traversal(region.body, LoopContext.from_region(region), rewrite))


def add_remark(loop: Loop, kind: RemarkKind, detail: str = "") -> Loop:
    """Return `loop` with a remark that `kind` was applied; `detail` is appended to its text."""
    return replace(loop, remarks=(*loop.remarks, Remark.create_applied(loop.loc, kind, detail)))


def add_missed_remark(loop: Loop, kind: RemarkKind, refusal: Refusal) -> Loop:
    """Return `loop` with a missed-optimization remark of `kind`, explained by `refusal`."""
    remark = Remark(loop.loc, f"{kind}: {refusal.reason}", refusal.loc, kind, refusal.reason)
    return loop if remark in loop.remarks else replace(loop, remarks=(*loop.remarks, remark))
