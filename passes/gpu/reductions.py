"""GPU reductions: each thread computes a partial result, and two further kernels combine these.

The chunks depend only on the problem size, so a reassociated sum is the same on every device.
"""

from collections.abc import Callable
from dataclasses import replace
from math import prod

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Var, variables
from sdfg.ir.nodes import Body, Loop, Node, Remark, RemarkKind, Schedule, Tasklet
from sdfg.ir.walk import collect_assigned, rewrite, substitute_in_body
from sdfg.passes.analysis.cost_model import scale_cycle_estimate
from sdfg.passes.analysis.loop_context import LoopContext
from sdfg.passes.analysis.parallelism import SharedScalars, try_check_parallelizable
from sdfg.passes.analysis.reductions import match_reduction
from sdfg.passes.core.region import Refusal, create_variable
from sdfg.passes.loops.split_reductions import PartialResults
from sdfg.passes.symbolic.polynomial import simplify_index

# The maximum thread count of each level, by the depth of the nest.
_MAX_THREADS_BY_DEPTH = {1: (1 << 18,), 2: (1024, 256), 3: (32, 32, 256)}
_COMBINE_THREADS = 512
_ORDERED_THREADS = 1024


def offload_reduction(
    loop: Loop, scalars: SharedScalars, context: LoopContext, build_kernel: Callable[[Body], Loop]
) -> Body:
    """Return the kernels that compute the reductions `scalars` of `loop`. `build_kernel` creates a
    single-thread kernel.
    """
    is_reorderable = not scalars.last_private and all(
        reduction.may_interleave(loop.body, context.region.settings)
        for reduction in scalars.reductions
    )
    chain, inner_context = [loop], context
    while is_reorderable and len(chain) < len(_MAX_THREADS_BY_DEPTH):
        inner_context = inner_context.enter_node(chain[-1])
        match chain[-1].body:
            case (Loop() as inner,) if (
                inner_scalars := try_check_parallelizable(inner, inner_context)
            ) is not None and not inner_scalars.last_private:
                chain.append(inner)
            case _:
                break

    def offload_combination(combine_loop: Loop) -> Body:
        try:
            partial_scalars = SharedScalars(
                tuple(
                    match_reduction(reduction.var, combine_loop.body)
                    for reduction in scalars.reductions
                ),
                (),
            )
        except Refusal:
            return (build_kernel((combine_loop,)),)
        return _build_reduction_kernels(
            [combine_loop],
            (_COMBINE_THREADS,),
            partial_scalars,
            True,
            lambda final_loop: (build_kernel((final_loop,)),),
        )

    if not is_reorderable:
        return _build_reduction_kernels(
            chain,
            (_ORDERED_THREADS,),
            scalars,
            False,
            lambda combine_loop: (build_kernel((combine_loop,)),),
        )
    return _build_reduction_kernels(
        chain, _MAX_THREADS_BY_DEPTH[len(chain)], scalars, True, offload_combination
    )


def _build_reduction_kernels(
    chain: list[Loop],
    max_threads: tuple[int, ...],
    scalars: SharedScalars,
    is_cyclic: bool,
    offload_combine_loop: Callable[[Loop], Body],
) -> Body:
    loc, chunk, loop_variant = chain[0].loc, create_variable("part"), collect_assigned(chain[:1])
    thread_indices = [create_variable(loop.index.shown + "_part") for loop in chain]
    thread_counts = [create_variable("parts") for _ in chain]
    count_definitions: list[Node] = []
    body = chain[-1].body
    for level, thread, thread_count, limit in reversed(
        list(zip(chain, thread_indices, thread_counts, max_threads, strict=True))
    ):
        trip_count = simplify_index(build.sub(level.stop, level.start))
        is_invariant = variables(trip_count).isdisjoint(loop_variant)
        count_definitions.append(
            Tasklet(
                thread_count,
                build.maximum(build.minimum(trip_count, limit), 1)
                if is_invariant
                else Const(limit),
                loc,
            )
        )
        body = (build_thread_chunk(replace(level, body=body), thread, thread_count, is_cyclic),)
    chunk_count = build.multiply_all(thread_counts)
    linear_index = build.cast(thread_indices[0], chunk.type)
    for thread, thread_count in zip(thread_indices[1:], thread_counts[1:], strict=True):
        linear_index = build.add(build.mul(linear_index, thread_count), thread)
    results = PartialResults(scalars, chunk, prod(max_threads), loc)
    body = (
        Tasklet(chunk, linear_index, loc),
        *results.build_initialization(),
        *results.privatize_body(body),
        *results.build_stores(),
    )
    for thread, thread_count in zip(thread_indices[::-1], thread_counts[::-1], strict=True):
        body = (Loop(thread, build.ZERO, thread_count, body, loc, Schedule.GRID),)
    (kernel,) = body
    assert isinstance(kernel, Loop)
    notes = (
        Remark.create_applied(loc, RemarkKind.OFFLOADED),
        *(
            Remark.create_applied(loc, RemarkKind.REDUCTION, reduction.var.shown)
            for reduction in scalars.reductions
        ),
    )
    kernel = replace(kernel, remarks=notes, estimated_cycles=scale_cycle_estimate(chain[0], 1))

    def replace_combine_loop(node: Node) -> Body:
        if not (isinstance(node, Loop) and node.index == chunk):
            return (node,)
        index = create_variable("part")
        return offload_combine_loop(
            replace(
                node,
                index=index,
                body=substitute_in_body(node.body, {chunk: index}),
                is_scheduled=False,
            )
        )

    return (
        *count_definitions,
        *rewrite(results.wrap_chunks((kernel,), chunk_count), replace_combine_loop),
    )


def build_thread_chunk(loop: Loop, thread: Var, thread_count: Expr, is_cyclic: bool) -> Loop:
    """Return the iterations of `loop` that `thread` executes, out of `thread_count` threads.

    The distribution is cyclic if `is_cyclic`, which coalesces accesses, and otherwise by blocks.
    """
    trip_count = build.maximum(simplify_index(build.sub(loop.stop, loop.start)), 0)
    thread_count = build.maximum(thread_count, 1)
    sequential_loop = replace(loop, schedule=Schedule.SEQUENTIAL, estimated_cycles=None)
    if not is_cyclic:
        offsets = (
            build.floordiv(build.mul(trip_count, thread_number), thread_count)
            for thread_number in (thread, build.add(thread, 1))
        )
        start, stop = (build.add(loop.start, offset) for offset in offsets)
        return replace(sequential_loop, start=start, stop=stop)
    iteration = create_variable("turn")
    index = build.add(build.add(loop.start, thread), build.mul(iteration, thread_count))
    iteration_count = build.ceildiv(build.sub(trip_count, thread), thread_count)
    return replace(
        sequential_loop,
        index=iteration,
        start=build.ZERO,
        stop=iteration_count,
        body=substitute_in_body(loop.body, {loop.index: index}),
    )
