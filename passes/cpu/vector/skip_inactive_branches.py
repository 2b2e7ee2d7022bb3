"""Bypass of an expensive branch arm in those strips of a vector loop where no lane takes it.

Vector code evaluates both arms, so a rarely taken, expensive arm would make it slower than scalar
code. The loop is strip-mined, and each strip first counts the lanes that take the arm.
"""

from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.expressions import Expr, Op, Var
from sdfg.ir.nodes import Body, Branch, Loop, Node, Tasklet
from sdfg.ir.types import Type
from sdfg.passes.analysis.cost_model import estimate_iteration_cycles, get_constant_trip_count
from sdfg.passes.analysis.vector_legality import rewrite_vector_loops
from sdfg.passes.core.region import Region, create_variable
from sdfg.passes.cpu.vector.strip_mining import StripMiner, is_live_out_preserved

MIN_CYCLES = 12  # The arm's extra cost: slightly more than two divisions.
MIN_COST_FRACTION = 1 / 4  # The arm's extra cost, relative to the whole body.


def skip_inactive_branches(region: Region) -> Region:
    """Add a per-strip bypass for the first expensive arm of each vector loop in `region`."""
    return rewrite_vector_loops(region, _skip_expensive_arm)


def _skip_expensive_arm(loop: Loop, live_out: frozenset[Var]) -> Body:
    if get_constant_trip_count(loop) is not None:
        return (loop,)
    min_cycles = max(MIN_CYCLES, MIN_COST_FRACTION * estimate_iteration_cycles(loop.body))
    for position, branch in enumerate(map(_convert_select_to_branch, loop.body)):
        if isinstance(branch, Branch):
            extra_cycles = estimate_iteration_cycles(branch.then) - estimate_iteration_cycles(
                branch.otherwise
            )
            if abs(extra_cycles) >= min_cycles and is_live_out_preserved(
                [loop.body[:position], loop.body[position:]], live_out
            ):
                condition = branch.condition if extra_cycles > 0 else build.negate(branch.condition)
                return _build_bypass(
                    loop, position, condition, branch.otherwise if extra_cycles > 0 else branch.then
                )
    return (loop,)


def _convert_select_to_branch(node: Node) -> Node:
    match node:
        case Tasklet(value=Op(name="select", args=(condition, true_value, false_value))):
            return Branch(
                condition,
                (replace(node, value=true_value),),
                (replace(node, value=false_value),),
                node.loc,
            )
    return node


def _build_bypass(loop: Loop, position: int, condition: Expr, cheap_arm: Body) -> Body:
    """Strip-mine `loop`, and add a version for the strips in which `condition` never holds.

    That version runs `cheap_arm` instead of the statement at `position`.
    """
    loc, miner, active_count = loop.loc, StripMiner(loop), create_variable("taken")
    head, tail = loop.body[:position], loop.body[position:]
    count_update = Tasklet(
        active_count, build.add(active_count, build.cast(condition, Type.I64)), loc
    )
    count_loop = miner.build_lane_loop((*head, count_update), tail)
    full_loop, cheap_loop = (miner.build_lane_loop(body) for body in (tail, cheap_arm + tail[1:]))
    strip_branch = Branch(build.cast_to_bool(active_count), (full_loop,), (cheap_loop,), loc)
    return miner.build_strip_loop(
        (Tasklet(active_count, build.ZERO, loc), count_loop, strip_branch)
    )
