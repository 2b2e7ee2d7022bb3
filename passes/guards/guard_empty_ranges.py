"""Remove tests such as `if (n <= 0) return`, which separate a callee's loops from its caller's."""

from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.expressions import Const, Var, variables
from sdfg.ir.nodes import Body, Branch, Loop, Node
from sdfg.ir.printer import format_expr
from sdfg.ir.types import Type
from sdfg.ir.walk import collect_assigned, find_nodes, find_stores, get_inputs, has_loop, walk
from sdfg.passes.analysis.loop_context import LoopContext
from sdfg.passes.analysis.side_effects import find_trapping_divisors
from sdfg.passes.canonicalize.dead_code import remove_dead_code
from sdfg.passes.canonicalize.propagate_scalars import propagate_scalars
from sdfg.passes.core.region import Region
from sdfg.passes.symbolic import affine

_MAX_DEGENERATE_SIZE = 2


def guard_empty_ranges(region: Region) -> Region:
    """Remove each size test in `region` that is redundant or that a guard can decide.

    A test is redundant if its loops have no iterations whenever it fails.
    """
    guarded_branches: list[Branch] = []

    def rewrite_body(body: Body, context: LoopContext) -> Body:
        result: list[Node] = []
        for node, node_context in context.iter_nodes(body):
            node = node_context.transform_bodies(node, rewrite_body)
            branch = _match_loop_branch(node)
            if branch is None:
                result.append(node)
            elif _is_redundant_test(branch, node_context):
                result += branch.then
            elif _is_size_test(branch, region):
                guarded_branches.append(branch)
                result += branch.then
            else:
                result.append(node)
        return tuple(result)

    if not any(map(_match_loop_branch, walk(region.body))):
        return region
    region = replace(region, body=rewrite_body(region.body, LoopContext.from_region(region)))
    for branch in guarded_branches:
        reason = f"the size test {format_expr(branch.condition)} holds"
        region = region.add_guard(branch.condition, reason, branch.loc)
    return remove_dead_code(propagate_scalars(region))


def _match_loop_branch(node: Node) -> Branch | None:
    """Match `node` as an affine branch with loops in exactly one arm; return it with that arm
    first.
    """
    if not (isinstance(node, Branch) and has_loop(node.then) != has_loop(node.otherwise)):
        return None
    if not affine.is_affine(node.condition) or find_trapping_divisors(node.condition):
        return None
    if has_loop(node.then):
        return node
    return Branch(build.negate(node.condition), node.otherwise, node.then, node.loc)


def _is_redundant_test(branch: Branch, context: LoopContext) -> bool:
    if branch.otherwise or collect_assigned(branch.then) & (
        context.liveness.live_vars | variables(branch.condition)
    ):
        return False
    else_domain = context.domain.intersect(affine.convert_condition(build.negate(branch.condition)))
    return all(
        isinstance(node, Loop)
        and not any(map(find_trapping_divisors, get_inputs(node)))
        and affine.is_implied(else_domain, build.compare("ge", node.start, node.stop))
        for node in branch.then
    )


def _is_size_test(branch: Branch, region: Region) -> bool:
    """Return whether the condition of `branch` holds for all non-degenerate loop sizes."""
    sizes = variables(branch.condition)
    bound_vars = frozenset[Var]().union(
        *(variables(loop.stop) for loop in find_nodes(branch.then, Loop))
    )
    if not sizes <= region.inputs & bound_vars or any(find_stores(branch.otherwise)):
        return False
    are_large = (
        build.compare("gt", build.cast(var, Type.I64), Const(_MAX_DEGENERATE_SIZE)) for var in sizes
    )
    return affine.is_implied(affine.convert_condition(build.all_of(are_large)), branch.condition)
