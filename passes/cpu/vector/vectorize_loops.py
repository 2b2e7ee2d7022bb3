"""Selection of the innermost loops that the C compiler must vectorize."""

from dataclasses import replace
from functools import partial

from sdfg.ir import build
from sdfg.ir.build import branch
from sdfg.ir.expressions import Const
from sdfg.ir.nodes import Body, Loop, Remark, RemarkKind, Schedule
from sdfg.ir.walk import collect_assigned, demote_to_memory, has_loop, memlets, substitute_in_body
from sdfg.passes.analysis.accesses import collect_node_accesses
from sdfg.passes.analysis.cost_model import Stride, classify_stride
from sdfg.passes.analysis.dependence import create_loop_tester, prime_index
from sdfg.passes.analysis.loop_context import (
    LoopContext,
    add_missed_remark,
    add_remark,
    rewrite_bottom_up,
    rewrite_loops,
)
from sdfg.passes.analysis.parallelism import SharedScalars, check_parallelizable
from sdfg.passes.analysis.reductions import Reduction, match_reduction
from sdfg.passes.analysis.vector_legality import find_vectorization_blocker
from sdfg.passes.core.region import Refusal, Region, create_variable
from sdfg.passes.core.source_names import format_access
from sdfg.passes.cpu.vector.vectorize_extrema import vectorize_extrema
from sdfg.passes.loops.split_reductions import PartialResults
from sdfg.passes.symbolic import affine
from sdfg.passes.symbolic.polynomial import Poly

REDUCTION_LANES = 16  # Fixed, so that a reassociated sum is the same on every machine.


def vectorize_loops(region: Region) -> Region:
    """Vectorize the innermost loops of `region`, and add a missed remark to each refused loop."""
    return rewrite_loops(region, rewrite_bottom_up, _try_vectorize_loop)


def _try_vectorize_loop(loop: Loop, context: LoopContext) -> Body:
    if has_loop(loop.body):
        return (loop,)
    try:
        return vectorize_loop(loop, context)
    except Refusal as refusal:
        return (add_missed_remark(loop, RemarkKind.NOT_VECTORIZED, refusal),)


def vectorize_loop(loop: Loop, context: LoopContext) -> Body:
    """Return the innermost `loop` with a vector schedule, or raise a Refusal."""
    scalars, settings = check_parallelizable(loop, context), context.region.settings
    if blocker := find_vectorization_blocker(loop.body, loop.index):
        raise blocker
    _check_interleaved_order(loop, context)
    float_reductions = tuple(
        reduction for reduction in scalars.reductions if reduction.var.type.is_floating
    )
    if ordered_reductions := [
        reduction
        for reduction in float_reductions
        if not reduction.may_interleave(loop.body, settings)
    ]:
        if checked_body := vectorize_extrema(
            loop,
            ordered_reductions,
            settings,
            partial(_vectorize_relaxed_reductions, float_reductions),
        ):
            return checked_body
        reason = (
            f"reordering the reduction into {ordered_reductions[0].var.shown} could change"
            " the sign of a zero or the handling of a NaN"
        )
        raise Refusal(reason, ordered_reductions[0].updates[0][0].loc)
    loop = add_remark(loop, RemarkKind.VECTORIZED)
    if float_reductions:
        return _vectorize_reductions(loop, SharedScalars(float_reductions, ()))
    if loop.schedule is Schedule.THREADS:  # The emitter vectorizes each chunk.
        return (loop,)
    return (replace(loop, schedule=Schedule.VECTOR),)


def _vectorize_relaxed_reductions(reductions: tuple[Reduction, ...], loop: Loop) -> Body:
    """Vectorize `loop`, in which the operation of some of `reductions` has been replaced."""
    relaxed_reductions = tuple(
        match_reduction(reduction.var, loop.body) for reduction in reductions
    )
    return _vectorize_reductions(
        add_remark(loop, RemarkKind.VECTORIZED), SharedScalars(relaxed_reductions, ())
    )


def _check_interleaved_order(loop: Loop, context: LoopContext) -> None:
    """Raise a Refusal if interleaved accesses in `loop` may alias within one iteration.

    In a loop that is declared independent, gcc reorders such accesses whenever it cannot compare
    their addresses.
    """
    loop_variant = collect_assigned(loop.body)
    if all(
        classify_stride(memlet, loop.index, loop_variant) is not Stride.SHORT
        for memlet, is_store in memlets(loop.body)
        if is_store
    ):
        return
    same_iteration = affine.convert_condition(
        build.compare("eq", loop.index, prime_index(loop.index))
    )
    tester = create_loop_tester(loop, context.domain)
    for position, node in enumerate(loop.body):
        store_accesses = [access for access in collect_node_accesses(node) if access.is_store]
        later_accesses = [
            access
            for later_node in loop.body[position:]
            for access in collect_node_accesses(later_node)
        ]
        for dependence in tester.find_dependences(store_accesses, later_accesses, same_iteration):
            if dependence.source.memlet != dependence.sink.memlet:
                raise Refusal(
                    f"the interleaved accesses {format_access(dependence.source.memlet)} and"
                    f" {format_access(dependence.sink.memlet)} may alias within one iteration",
                    dependence.sink.loc,
                )


def _vectorize_reductions(loop: Loop, scalars: SharedScalars) -> Body:
    """Strip-mine `loop` with one accumulator per lane for each of `scalars`.

    gcc would leave a floating-point reduction scalar.
    """
    loc = loop.loc
    lane = create_variable("lane")
    strip = create_variable(loop.index.shown + "_strip")
    results = PartialResults(scalars, lane, REDUCTION_LANES, loc)
    strip_count = build.floordiv(
        build.maximum((Poly.from_value(loop.stop) - loop.start).to_expr(), 0), REDUCTION_LANES
    )
    index = Poly.from_value(loop.start) + Poly.from_value(strip) * REDUCTION_LANES + lane
    lane_body = substitute_in_body(
        demote_to_memory(results.privatize_body(loop.body), results.slots),
        {loop.index: index.to_expr()},
    )

    def build_lane_loop(body: Body) -> Loop:
        return Loop(lane, build.ZERO, Const(REDUCTION_LANES), body, loc, Schedule.VECTOR)

    main_loops = (
        build_lane_loop((*results.build_initialization(), *results.build_stores())),
        Loop(
            strip,
            build.ZERO,
            strip_count,
            (build_lane_loop(lane_body),),
            loc,
            remarks=(Remark.create_applied(loc, RemarkKind.VECTORIZED),),
        ),
    )
    remainder_loop = replace(
        loop, start=build.add(loop.start, build.mul(strip_count, REDUCTION_LANES))
    )
    return (
        *branch(
            build.compare("gt", strip_count, build.ZERO),
            results.wrap_chunks(main_loops, Const(REDUCTION_LANES)),
            loc,
        ),
        remainder_loop,
    )
