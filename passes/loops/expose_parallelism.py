"""Move parallel loops to the outside of their nests by distribution and interchange.

Afterwards the loop order of the source is irrelevant: the outermost map is threaded, and
unroll-and-jam moves a strip of the most profitable map back inside.
"""

from dataclasses import replace

from sdfg.ir.nodes import Body, Loop, Node, RemarkKind, Schedule
from sdfg.ir.walk import has_loop
from sdfg.passes.analysis import loop_bounds
from sdfg.passes.analysis.cost_model import estimate_iteration_cycles, get_constant_trip_count
from sdfg.passes.analysis.loop_context import (
    LoopContext,
    add_remark,
    rewrite_bottom_up,
    rewrite_loops,
)
from sdfg.passes.analysis.parallelism import is_map, try_check_parallelizable
from sdfg.passes.analysis.side_effects import is_errno_order_dependent
from sdfg.passes.core.region import Refusal, Region
from sdfg.passes.loops.distribute_loops import distribute_loop, sink_definitions

MIN_TRIP_COUNT = 32  # A shorter loop stays innermost, where it uses whole cache lines.
MIN_DISTRIBUTION_CYCLES = 15  # Distributing an innermost loop reads its data twice.


def expose_parallelism(region: Region) -> Region:
    """Distribute and interchange the loops of `region` where that yields an outer map."""
    return rewrite_loops(region, rewrite_bottom_up, _restructure_loop)


def _restructure_loop(loop: Loop, context: LoopContext) -> Body:
    if is_map(loop, context):
        return (loop,)
    # A parallel reduction is cheaper than distributing the loop.
    scalars = try_check_parallelizable(loop, context)
    if scalars is not None and not scalars.last_private:
        return (loop,)
    parts = distribute_loop(loop, context)
    result: list[Node] = []
    is_profitable = False
    for part, node_context in context.iter_nodes(tuple(parts)):
        assert isinstance(part, Loop)
        if len(parts) > 1 and try_check_parallelizable(part, node_context) is not None:
            is_expensive = (
                has_loop(part.body)
                or estimate_iteration_cycles(part.body) >= MIN_DISTRIBUTION_CYCLES
            )
            is_profitable |= is_expensive or scalars is not None or _has_enclosing_loop(context)
            result.append(part)
        elif interchanged_nodes := _move_map_outward(part, node_context):
            is_profitable = True
            result += interchanged_nodes
        else:
            result.append(part)
    if not is_profitable:
        return (loop,)
    return tuple(
        add_remark(node, RemarkKind.DISTRIBUTED)
        if len(parts) > 1 and isinstance(node, Loop)
        else node
        for node in result
    )


def _has_enclosing_loop(context: LoopContext) -> bool:
    """Return whether `context` is inside a loop, which may become a map after distribution."""
    return not context.domain.plain_is_universe()


def _move_map_outward(loop: Loop, context: LoopContext) -> Body | None:
    """Interchange `loop` with its inner loop if that yields an outer map, or return None."""
    outer = sink_definitions(loop, context)
    match outer.body:
        case (Loop() as inner,) if not is_errno_order_dependent(outer.body):
            pass
        case _:
            return None
    if (get_constant_trip_count(inner) or MIN_TRIP_COUNT) < MIN_TRIP_COUNT:
        return None
    try:
        new_outer = interchange_loops(outer, inner)
    except Refusal:
        return None
    # If the new outer loop carries no dependence, the interchange was legal too.
    if not is_map(new_outer, context):
        return None
    return (
        add_remark(
            replace(
                new_outer,
                body=rewrite_bottom_up(
                    new_outer.body, context.enter_node(new_outer), _restructure_loop
                ),
            ),
            RemarkKind.INTERCHANGED,
        ),
    )


def interchange_loops(outer: Loop, inner: Loop) -> Loop:
    """Return the perfect nest of `outer` and `inner` interchanged, without checking legality."""
    system = loop_bounds.build_band_inequalities([outer, inner])
    start, stop, system = loop_bounds.eliminate_index(system, outer.index, outer.loc)
    new_inner = replace(
        outer, start=start, stop=stop, body=inner.body, schedule=Schedule.SEQUENTIAL
    )
    start, stop, _ = loop_bounds.eliminate_index(system, inner.index, inner.loc)
    return replace(inner, start=start, stop=stop, body=(new_inner,), schedule=Schedule.SEQUENTIAL)
