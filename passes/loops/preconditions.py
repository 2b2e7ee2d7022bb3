"""Preconditions that several loop transformations share. Each check raises a Refusal."""

from sdfg.ir.nodes import Body, Location, Loop
from sdfg.ir.walk import count_nodes
from sdfg.passes.analysis.cost_model import get_constant_trip_count
from sdfg.passes.analysis.side_effects import collect_errno_functions, is_errno_order_dependent
from sdfg.passes.core.region import Refusal


def check_trip_count(loop: Loop, minimum: int) -> None:
    """Raise a Refusal if `loop` has a nonzero constant trip count below `minimum`."""
    trip_count = get_constant_trip_count(loop)
    if trip_count and trip_count < minimum:
        raise Refusal(
            f"loop {loop.index.shown} has a trip count of {trip_count},"
            f" below the minimum of {minimum}",
            loop.loc,
        )


def check_body_size(loop: Loop, max_nodes: int) -> None:
    """Raise a Refusal if the body of `loop` has more than `max_nodes` nodes."""
    if (node_count := count_nodes(loop.body)) > max_nodes:
        raise Refusal(
            f"the body of loop {loop.index.shown} has {node_count} nodes,"
            f" above the limit of {max_nodes}",
            loop.loc,
        )


def check_errno_order(body: Body, loc: Location) -> None:
    """Raise a Refusal at `loc` if reordering `body` may change the final value of errno."""
    if is_errno_order_dependent(body):
        names = ", ".join(sorted(collect_errno_functions(body)))
        raise Refusal(f"the final value of errno depends on the order of the calls to {names}", loc)
