"""Unroll a time loop that swaps or rotates array pointers by the period of that permutation.

The pointers then become invariant, and the time steps can be analysed and tiled together.
"""

from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.build import branch
from sdfg.ir.expressions import Const, Expr, Var
from sdfg.ir.nodes import Body, Loop, Node, Remark, RemarkKind, Tasklet
from sdfg.ir.types import Type
from sdfg.ir.walk import (
    collect_assigned,
    collect_exit_labels,
    count_nodes,
    find_nodes,
    has_loop,
    rename_vars,
    rewrite,
    sort_vars,
    substitute_in_body,
)
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.canonicalize.propagate_scalars import Propagator
from sdfg.passes.core.region import Region, create_variable
from sdfg.passes.symbolic.polynomial import simplify_index

MAX_PERIOD = 4
MAX_UNROLLED_NODES = 240


def unroll_pointer_swaps(region: Region) -> Region:
    return replace(region, body=rewrite(region.body, _unroll_loop))


def _find_pointer_permutation(loop: Loop) -> dict[Var, Var]:
    """Map each loop-carried pointer of `loop` to the pointer whose value it has after one
    iteration.

    The result is empty unless that mapping is a permutation.
    """
    pointers = [
        var
        for var in summarize_dataflow(loop.body).upward_exposed & collect_assigned(loop.body)
        if var.type is Type.PTR
    ]
    initial_vars = {create_variable(var.name, Type.PTR): var for var in sort_vars(pointers)}
    values: dict[Var, Expr] = {var: initial_var for initial_var, var in initial_vars.items()}
    if pointers:
        Propagator(lambda value: isinstance(value, Var)).rewrite_body(loop.body, values)
    final_values = {
        var: initial_var for var in pointers if isinstance(initial_var := values.get(var), Var)
    }
    is_permutation = set(final_values.values()) == set(initial_vars)
    return (
        {var: initial_vars[final_values[var]] for var in initial_vars.values()}
        if is_permutation
        else {}
    )


def _unroll_loop(loop: Node) -> Body:
    if not isinstance(loop, Loop) or not has_loop(loop.body) or collect_exit_labels(loop.body):
        return (loop,)
    permutation, loc = _find_pointer_permutation(loop), loop.loc
    # The permutation's powers, one for each time step.
    powers = [{var: var for var in permutation}]
    while (power := {var: powers[-1][permutation[var]] for var in permutation}) != powers[0]:
        powers.append(power)
        if len(powers) > MAX_PERIOD:
            return (loop,)
    period = len(powers)
    if period == 1 or period * count_nodes(loop.body) > MAX_UNROLLED_NODES:
        return (loop,)
    saved_pointers = {var: create_variable(var.name, Type.PTR) for var in permutation}
    period_index, body = create_variable(loop.index.name), list[Node]()
    for offset, power in enumerate(powers):
        step = simplify_index(
            build.add(build.add(loop.start, build.mul(period_index, period)), offset)
        )
        names = {var: create_variable(var.name, Type.PTR) for var in permutation}
        names |= {
            inner_loop.index: create_variable(inner_loop.index.name)
            for inner_loop in find_nodes(loop.body, Loop)
        }
        step_body = (
            *(Tasklet(names[var], saved_pointers[power[var]], loc) for var in permutation),
            *substitute_in_body(rename_vars(loop.body, names), {loop.index: step}),
        )
        body += branch(
            build.compare("lt", step, loop.stop) if offset else build.TRUE, step_body, loc
        )
    trip_count = build.maximum(simplify_index(build.sub(loop.stop, loop.start)), 0)
    remainder = build.op("rem", (trip_count, Const(period)), Type.I64)
    epilogue = []
    for var in permutation:
        value: Expr = saved_pointers[var]
        for offset, power in enumerate(powers[1:], 1):
            value = build.select(
                build.compare("eq", remainder, Const(offset)), saved_pointers[power[var]], value
            )
        epilogue.append(Tasklet(var, value, loc))
    remarks = (*loop.remarks, Remark.create_applied(loc, RemarkKind.UNROLLED))
    return (
        *(Tasklet(copy, var, loc) for var, copy in saved_pointers.items()),
        Loop(
            period_index,
            build.ZERO,
            build.ceildiv(trip_count, period),
            tuple(body),
            loc,
            remarks=remarks,
        ),
        *epilogue,
    )
