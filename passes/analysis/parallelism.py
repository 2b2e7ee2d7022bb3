"""Detection of parallel loops, whose iterations may run in any order."""

from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

from sdfg.ir.expressions import Var
from sdfg.ir.nodes import Body, Loop, RemarkKind, Schedule
from sdfg.ir.walk import collect_assigned, sort_vars
from sdfg.passes.analysis.dependence import Dependence, find_carried_dependences
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.analysis.loop_context import (
    LoopContext,
    add_missed_remark,
    rewrite_bottom_up,
    rewrite_loops,
)
from sdfg.passes.analysis.reductions import Reduction, match_reduction
from sdfg.passes.core.region import Refusal, Region

_dependence_cache: WeakKeyDictionary[Loop, dict[str, Dependence | None]] = WeakKeyDictionary()


@dataclass(frozen=True)
class SharedScalars:
    """The scalars shared between iterations. All other assigned scalars are private."""

    reductions: tuple[Reduction, ...]
    last_private: tuple[Var, ...]  # Only their last value is read, after the loop.

    def __bool__(self) -> bool:
        return bool(self.reductions or self.last_private)


def classify_scalars(loop: Loop, context: LoopContext) -> SharedScalars:
    assigned_vars = collect_assigned(loop.body)
    carried_vars = summarize_dataflow(loop.body).upward_exposed & assigned_vars
    reductions = tuple(match_reduction(var, loop.body) for var in sort_vars(carried_vars))
    return SharedScalars(
        reductions, tuple(sort_vars((assigned_vars & context.liveness.live_vars) - carried_vars))
    )


def find_first_dependence(loop: Loop, context: LoopContext) -> Dependence | None:
    loop_cache, key = _dependence_cache.setdefault(loop, {}), str(context.domain)
    if key not in loop_cache:
        loop_cache[key] = next(find_carried_dependences(loop, context.domain), None)
    return loop_cache[key]


def check_parallelizable(loop: Loop, context: LoopContext) -> SharedScalars:
    """Return the shared scalars that parallelizing `loop` must handle, or raise a Refusal."""
    scalars = classify_scalars(loop, context)
    if loop.schedule is Schedule.SEQUENTIAL and (
        dependence := find_first_dependence(loop, context)
    ):
        raise dependence.to_refusal()
    for reduction in scalars.reductions:
        if not reduction.may_split:
            reason = (
                f"the floating-point reduction into {reduction.var.shown} cannot be reordered"
                " without --sdfg-reassociate"
            )
            raise Refusal(reason, reduction.updates[0][0].loc)
    return scalars


def try_check_parallelizable(loop: Loop, context: LoopContext) -> SharedScalars | None:
    try:
        return check_parallelizable(loop, context)
    except Refusal:
        return None


def is_map(loop: Loop, context: LoopContext) -> bool:
    """Return whether `loop` is parallel and has no reduction or last-private scalar."""
    scalars = try_check_parallelizable(loop, context)
    return scalars is not None and not scalars


def mark_parallel_loops(region: Region) -> Region:
    def mark_loop(loop: Loop, context: LoopContext) -> Body:
        try:
            is_independent = not check_parallelizable(loop, context)
        except Refusal as refusal:
            return (add_missed_remark(loop, RemarkKind.NOT_THREADED, refusal),)
        return (replace(loop, schedule=Schedule.PARALLEL),) if is_independent else (loop,)

    return rewrite_loops(region, rewrite_bottom_up, mark_loop)
