"""Vectorization of the condition that selects a loop's active iterations, such as a cutoff test.

The guarded statements stay sequential, so they may have any loop-carried dependence.
"""

from sdfg.ir import build
from sdfg.ir.expressions import Expr, Var
from sdfg.ir.nodes import Body, Branch, Loop, RemarkKind, Schedule, Tasklet
from sdfg.ir.types import Type
from sdfg.ir.walk import (
    collect_assigned,
    collect_exit_labels,
    collect_used,
    find_stores,
    has_loop,
    memlets,
)
from sdfg.passes.analysis.cost_model import (
    Stride,
    classify_stride,
    estimate_expr_cycles,
    estimate_iteration_cycles,
)
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.analysis.loop_context import (
    LoopContext,
    add_remark,
    rewrite_bottom_up,
    rewrite_loops,
)
from sdfg.passes.analysis.vector_legality import find_vectorization_blocker, is_vector_loop
from sdfg.passes.core.region import Refusal, Region, create_variable
from sdfg.passes.core.source_names import format_access, format_names
from sdfg.passes.cpu.vector.strip_mining import StripMiner
from sdfg.passes.loops.preconditions import check_errno_order, check_trip_count

MIN_CYCLES = 5  # For the condition and the statements before it.
STRIP_LENGTH = 32  # Short, so that many strips have no active iteration.


def vectorize_conditions(region: Region) -> Region:
    """Vectorize the conditions of the scalar loops in `region` that end in a branch."""
    return rewrite_loops(region, rewrite_bottom_up, vectorize_condition)


def match_filter_loop(loop: Loop, context: LoopContext) -> tuple[Body, Branch]:
    """Return the statements before the final branch of `loop`, and that branch.

    Raise a Refusal unless evaluating them ahead with vectors is legal and profitable.
    """
    *head, branch = loop.body or [loop]
    if not isinstance(branch, Branch) or branch.otherwise or has_loop(loop.body):
        raise Refusal(
            f"loop {loop.index.shown} is not an innermost loop that ends in a one-armed branch",
            loop.loc,
        )
    condition_slice = (*head, Branch(branch.condition, (), (), branch.loc))
    if blocker := find_vectorization_blocker(condition_slice, loop.index):
        raise blocker
    _check_condition_independent(loop, condition_slice, context)
    cycles = estimate_iteration_cycles(tuple(head)) + estimate_expr_cycles(branch.condition)
    _check_profitable(loop, condition_slice, cycles)
    return tuple(head), branch


def _check_condition_independent(loop: Loop, condition_slice: Body, context: LoopContext) -> None:
    """Raise a Refusal if `condition_slice` may depend on an earlier iteration of `loop`."""
    subject = f"the condition of loop {loop.index.shown}"
    live_vars = summarize_dataflow(loop.body).upward_exposed | context.liveness.live_vars
    slice_vars = collect_used(condition_slice) | collect_assigned(condition_slice)
    if carried_vars := live_vars & collect_assigned(loop.body) & slice_vars:
        names = format_names(carried_vars)
        raise Refusal(f"{subject} depends on the loop-carried scalar {names}", loop.loc)
    written_containers = {store.container for store in find_stores(loop.body)}
    for memlet, _ in memlets(condition_slice):
        if memlet.container in written_containers:
            raise Refusal(
                f"{subject} accesses {format_access(memlet)}, whose array the loop writes", loop.loc
            )
    if collect_exit_labels(loop.body):
        raise Refusal(f"loop {loop.index.shown} has an early exit", loop.loc)
    check_errno_order(condition_slice, loop.loc)


def _check_profitable(loop: Loop, condition_slice: Body, cycles: float) -> None:
    """Raise a Refusal unless vectorizing `condition_slice`, which costs `cycles`, is profitable."""
    subject, loop_variant = f"the condition of loop {loop.index.shown}", collect_assigned(loop.body)
    for memlet, _ in memlets(condition_slice):
        if classify_stride(memlet, loop.index, loop_variant) in (Stride.LONG, Stride.IRREGULAR):
            raise Refusal(f"{subject} needs a gather for {format_access(memlet)}", loop.loc)
    if cycles < MIN_CYCLES:
        raise Refusal(
            f"{subject} costs an estimated {cycles:.1f} cycles,"
            f" below the vectorization threshold of {MIN_CYCLES}",
            loop.loc,
        )
    check_trip_count(loop, STRIP_LENGTH)


def vectorize_condition(loop: Loop, context: LoopContext) -> Body:
    """Strip-mine `loop` into a vector loop for its condition and a scalar loop for the rest."""
    if is_vector_loop(loop):
        raise Refusal(f"loop {loop.index.shown} is already vectorized", loop.loc)
    head, branch = match_filter_loop(loop, context)
    loc = loop.loc
    miner = StripMiner(loop, STRIP_LENGTH)
    is_taken = create_variable("taken")
    active_count = create_variable("count")
    guarded_body = (Branch(build.cast_to_bool(is_taken), branch.then, (), branch.loc),)
    assignments: list[tuple[Var, Expr]] = [
        (is_taken, build.cast(branch.condition, Type.I64)),
        (active_count, build.add(active_count, is_taken)),
    ]
    condition_loop = miner.build_lane_loop(
        (*head, *(Tasklet(*assignment, loc) for assignment in assignments)), guarded_body
    )
    guarded_loop = miner.build_lane_loop(guarded_body, schedule=Schedule.SEQUENTIAL)
    strip_branch = Branch(build.cast_to_bool(active_count), (guarded_loop,), (), loc)
    (result,) = miner.build_strip_loop(
        (Tasklet(active_count, build.ZERO, loc), condition_loop, strip_branch)
    )
    assert isinstance(result, Loop)
    return (add_remark(result, RemarkKind.CONDITION_VECTORIZED),)
