"""Coalesce the inspector's scans of a sparse matrix's rows, which are too short to vectorize.

The loop over one row only records the row's bounds, and one long loop then scans from the first row
to the last. Memory between two elements that the program reads belongs to the same array, so the
scan is safe, and at worst widens the extents.
"""

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Op, Var, collect_loads, variables
from sdfg.ir.nodes import Body, Branch, Loop, Node, Tasklet
from sdfg.ir.walk import rewrite
from sdfg.passes.analysis.side_effects import find_trapping_divisors
from sdfg.passes.core.region import create_variable
from sdfg.passes.symbolic.polynomial import Poly, simplify_index
from sdfg.passes.symbolic.value_ranges import EMPTY_BOUND


def coalesce_row_scans(
    inspector: Body, inputs: frozenset[Var], results: frozenset[Var], failure_flag: Var
) -> Body:
    """Return `inspector` with its row scans coalesced.

    The result sets `failure_flag` if the rows are too sparse for one scan to be profitable.
    """
    initializers: list[Node] = []
    scans: list[Node] = []

    def coalesce_loop(loop: Node) -> Body:
        if not isinstance(loop, Loop) or variables(loop.start) | variables(loop.stop) <= inputs:
            return (loop,)
        if not all(_is_extent_update(node, loop.index, inputs, results) for node in loop.body):
            return (loop,)
        loc = loop.loc
        first = create_variable("first")
        stop = create_variable("stop")
        element_count = create_variable("count")
        initial_values = ((first, EMPTY_BOUND), (stop, -EMPTY_BOUND), (element_count, 0))
        initializers.extend(Tasklet(var, Const(value), loc) for var, value in initial_values)
        scan = Loop(loop.index, first, stop, loop.body, loc)
        is_dense = build.compare("le", build.sub(stop, first), build.mul(element_count, 4))
        scans.append(Branch(is_dense, (scan,), (Tasklet(failure_flag, build.ONE, loc),), loc))
        length = simplify_index(build.sub(loop.stop, loop.start))
        is_nonempty = build.compare("gt", length, build.ZERO)
        return (
            Tasklet(
                first,
                build.minimum(first, build.select(is_nonempty, loop.start, Const(EMPTY_BOUND))),
                loc,
            ),
            Tasklet(
                stop,
                build.maximum(stop, build.select(is_nonempty, loop.stop, Const(-EMPTY_BOUND))),
                loc,
            ),
            Tasklet(element_count, build.add(element_count, build.maximum(length, 0)), loc),
        )

    body = rewrite(inspector, coalesce_loop)
    return (*initializers, *body, *scans)


def _is_extent_update(
    node: Node, index: Var, inputs: frozenset[Var], results: frozenset[Var]
) -> bool:
    match node:
        case Tasklet(
            target=Var() as bound, value=Op(name="min" | "max", args=(accumulator, value))
        ):
            is_update = (
                bound == accumulator and bound in results and variables(value) <= inputs | {index}
            )
            return (
                is_update
                and not find_trapping_divisors(value)
                and _has_only_linear_loads(value, index)
            )
    return False


def _has_only_linear_loads(value: Expr, index: Var) -> bool:
    return all(
        isinstance(load.base, Var)
        and not any(collect_loads(step.value) for step in load.indices)
        and all(Poly.from_value(step.value).split_linear(index) for step in load.indices)
        for load in collect_loads(value)
    )
