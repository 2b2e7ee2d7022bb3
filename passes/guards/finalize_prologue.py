"""Put the prologue in its final order, and write promoted scalars back in the epilogue."""

from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.nodes import Body, Call, Guard, GuardKind, Node
from sdfg.ir.walk import collect_assigned, collect_used, find_nodes, get_inputs, rewrite, walk
from sdfg.passes.analysis.side_effects import find_trapping_divisors
from sdfg.passes.core.region import Region
from sdfg.passes.symbolic.value_ranges import build_divisor_guard


def hoist_guards(region: Region) -> Region:
    """Move the guards in the body of `region`, which test only its inputs, to its prologue."""
    body = rewrite(region.body, lambda node: () if isinstance(node, Guard) else (node,))
    return replace(region, prologue=(*region.prologue, *find_nodes(region.body, Guard)), body=body)


def finalize_prologue(region: Region) -> Region:
    region = hoist_guards(region)
    prologue = _hoist_profitability_guard(region.prologue)
    write_backs = tuple(
        # The original may not execute the store, so it is made only if the value changed.
        Call(
            "sdfg_store_if_changed",
            (build.address(scalar.memlet.base, scalar.memlet.path), scalar.initial, scalar.current),
            None,
            scalar.loc,
        )
        for scalar in region.promoted_scalars
        if scalar.current
    )
    return replace(
        region,
        prologue=(
            *(new_node for node in prologue for new_node in _guard_divisions(node)),
            *region.inspector,
            *region.checks,
        ),
        inspector=(),
        checks=(),
        epilogue=(*region.epilogue, *write_backs),
    )


def _hoist_profitability_guard(prologue: Body) -> Body:
    """Move the profitability guard to the start of `prologue`, so small inputs skip the other
    guards.
    """
    guard_slice: list[Node] = []
    for node in reversed(prologue):
        is_profitability_guard = isinstance(node, Guard) and node.kind is GuardKind.PROFITABILITY
        if is_profitability_guard or collect_assigned((node,)) & collect_used(guard_slice):
            guard_slice.insert(0, node)
    return (*guard_slice, *(node for node in prologue if node not in guard_slice))


def _guard_divisions(node: Node) -> Body:
    """Return `node` preceded by guards that its divisors are positive.

    The prologue evaluates divisions that the original code may never execute.

    """
    divisors = (
        divisor
        for inner_node in walk((node,))
        for expr in get_inputs(inner_node)
        for divisor in find_trapping_divisors(expr)
    )
    return (*(build_divisor_guard(divisor, node.loc) for divisor in dict.fromkeys(divisors)), node)
