"""The CPU's heuristics for the size of a region: which statements to fuse, and when an outer
region is no better than the regions inside it."""

from functools import partial
from itertools import pairwise

from sdfg.ir.call_summaries import CallSummaries
from sdfg.ir.expressions import Op, variables
from sdfg.ir.nodes import Body, Branch, Call, Hook, Node, RemarkKind, While
from sdfg.ir.walk import count_nodes, find_nodes, get_bodies, has_loop, walk
from sdfg.linkstage.targets.backend import MAX_SEQUENCE_NODE_COUNT
from sdfg.passes import pipelines
from sdfg.passes.canonicalize.propagate_scalars import Propagator
from sdfg.passes.core.pass_manager import Pass, Pipeline
from sdfg.passes.core.region import Refusal, RefusalKind, Region

MAX_LOOP_VERSIONS = 2  # Under one branch of a callee that is a candidate for fusion.
# A larger region needs a cross-nest transformation, because its nests have regions of their own.
MAX_UNFUSED_NODE_COUNT = 300
_CROSS_NEST_REMARKS = (RemarkKind.FUSED, RemarkKind.TIME_TILED, RemarkKind.ARRAY_CONTRACTED)


def find_fusable_prefix(statements: Body, calls: CallSummaries) -> Body:
    """Return the longest prefix of `statements` in which each neighbouring pair may fuse."""
    if calls.summarize_region(statements[:1]).blocker:
        return ()
    for length, (first, second) in enumerate(pairwise(statements), 1):
        if (
            not _may_fuse_statements(first, second, calls)
            or calls.count_inlined_nodes(statements[: length + 1]) > MAX_SEQUENCE_NODE_COUNT
        ):
            return statements[:length]
    return statements


def build_pipeline(statements: Body, calls: CallSummaries) -> Pipeline:
    """Return `pipelines.CPU_REGION`, with the early refusals that apply to `statements`."""
    callees = (calls.functions[name] for name in calls.summarize(statements).functions)
    has_callee_hooks = any(any(find_nodes(callee.body, Hook)) for callee in callees)
    fusion_check = Pass("require_fusion", partial(_require_fusion, statements=statements))
    return (
        *pipelines.build_normalization(bails_out_early=has_callee_hooks),
        *pipelines.build_cpu_schedule((fusion_check,) if len(statements) > 1 else ()),
        *pipelines.FINALIZE,
    )


def check_outer_region_profitability(region: Region, statements: Body) -> None:
    """Refuse the optimized `region` if the regions in the callees of `statements` gain as much."""
    remark_kinds = {remark.kind for remark in region.all_remarks}
    is_single_call = len(statements) == 1 and not has_loop(statements)
    if is_single_call and RemarkKind.ARRAY_CONTRACTED not in remark_kinds:
        raise Refusal(
            "inlining the call contracts no array, so the callee's own regions suffice", region.loc
        )
    if region.settings.force or not remark_kinds.isdisjoint(_CROSS_NEST_REMARKS):
        return
    node_count = count_nodes(region.body)
    is_large = any(find_nodes(statements, Call)) and node_count > MAX_UNFUSED_NODE_COUNT
    if is_large and region.is_outer_loop_sequential:
        raise Refusal(
            f"the loop stays sequential and has {node_count} IR nodes after inlining, above the"
            f" limit of {MAX_UNFUSED_NODE_COUNT} without fusion, time tiling or contraction",
            region.loc,
        )


def _require_fusion(region: Region, statements: Body) -> Region:
    """Refuse `region`, which was extracted from several `statements`, unless some have fused."""
    fused_loops = {remark.loop for remark in region.all_remarks if remark.kind is RemarkKind.FUSED}
    if all(has_loop((statement,)) for statement in statements):  # Inner loops do not count then.
        fused_loops &= {statement.loc for statement in statements}
    if not (region.is_user_transformed or fused_loops):
        raise Refusal(
            f"none of the {len(statements)} statements fuses with its neighbour",
            region.loc,
            RefusalKind.NOT_FUSED,
        )
    return region


def _may_fuse_statements(first: Node, second: Node, calls: CallSummaries) -> bool:
    """Return whether `first` and `second` have equal loop bounds, or call simple loop routines."""
    if calls.summarize_region((second,)).blocker:
        return False
    if has_loop((first,)) and has_loop((second,)):
        return _compute_bound_key(first) == _compute_bound_key(second)
    call_statements = (statement for statement in (first, second) if not has_loop((statement,)))
    return all(_has_fusable_callees(statement, calls) for statement in call_statements)


def _has_fusable_callees(statement: Node, calls: CallSummaries) -> bool:
    """Return whether `statement` calls loops, with at most `MAX_LOOP_VERSIONS` under any branch.

    A routine that selects one of many loops by its options or strides does not fuse.
    """
    callee_bodies = [calls.functions[name].body for name in calls.summarize((statement,)).functions]
    branches = (node for body in callee_bodies for node in walk(body) if isinstance(node, Branch))
    return any(map(has_loop, callee_bodies)) and all(
        len(_collect_outermost_loops((branch,))) <= MAX_LOOP_VERSIONS for branch in branches
    )


def _compute_bound_key(statement: Node) -> object:
    """Return the variables in the bound of the last loop of `statement`, or else `statement`."""
    loops = _collect_outermost_loops(Propagator(lambda _: True).rewrite_body((statement,), {}))
    condition = loops[-1].condition if loops else None
    return variables(condition.args[-1]) if isinstance(condition, Op) else statement


def _collect_outermost_loops(body: Body) -> list[While]:
    loops = []
    for node in body:
        if isinstance(node, While):
            loops.append(node)
        else:
            loops += _collect_outermost_loops(sum(get_bodies(node), ()))
    return loops
