"""Vectorization of a maximum or minimum whose result depends on the order of its terms.

The order matters only if a term is NaN or the result is zero. Each strip of the loop therefore runs
a NaN-propagating vector reduction and saves its terms; in those two cases the strip is reduced
again sequentially.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Op, Var, variables
from sdfg.ir.nodes import Allocate, Body, Branch, Loop, Node, Schedule, Tasklet
from sdfg.ir.operations import NAN_PROPAGATING
from sdfg.ir.types import Type
from sdfg.passes.analysis.reductions import Reduction
from sdfg.passes.core.region import Settings, create_variable
from sdfg.passes.loops.recompute_extrema import build_order_test, propagate_nans
from sdfg.passes.symbolic.polynomial import simplify_index

_STRIP_LENGTH = 512  # Amortizes the lane combination; the terms fit the L1 cache.


def vectorize_extrema(
    loop: Loop, extrema: Sequence[Reduction], settings: Settings, vectorize: Callable[[Loop], Body]
) -> Body | None:
    """Return `loop` strip-mined, with each strip rewritten by `vectorize`.

    Return None unless each of `extrema` is a `min` or a `max` that every iteration updates.
    """
    updates = {node: extremum.var for extremum in extrema for node, _ in extremum.updates}
    names = (node.value.name if isinstance(node.value, Op) else "" for node in updates)
    if not (set(updates) <= set(loop.body) and set(names) <= NAN_PROPAGATING.keys()):
        return None
    loc = loop.loc
    strip = create_variable(loop.index.shown + "_strip")
    index = create_variable(loop.index.name)
    strip_start = simplify_index(build.add(loop.start, build.mul(strip, _STRIP_LENGTH)))
    stop = build.minimum(loop.stop, build.add(strip_start, _STRIP_LENGTH))
    body: list[Node] = []
    ordered_updates: list[Tasklet] = []
    buffers: dict[Var, Type] = {}

    def save_terms(expr: Expr, var: Var) -> tuple[Expr, Expr]:
        """Emit stores of the terms of `expr`. Return `expr` over temporaries, and over loads."""
        if expr == var:
            return var, var
        if isinstance(expr, Op) and var in variables(expr):
            direct_args, reloaded_args = zip(
                *(save_terms(arg, var) for arg in expr.args), strict=True
            )
            return replace(expr, args=direct_args), replace(expr, args=reloaded_args)
        term, buffer = create_variable("term", var.type), create_variable("terms", Type.PTR)
        buffers[buffer] = var.type
        store_slot, load_slot = (
            build.buffer_element(
                buffer, var.type, (simplify_index(build.sub(loop_index, strip_start)), 1)
            )
            for loop_index in (loop.index, index)
        )
        body.extend((Tasklet(term, expr, loc), Tasklet(store_slot, term, loc)))
        return term, load_slot

    for node in loop.body:
        if isinstance(node, Tasklet) and node in updates:
            direct_expr, reloaded_expr = save_terms(node.value, updates[node])
            ordered_updates.append(replace(node, value=reloaded_expr))
            node = replace(node, value=propagate_nans(direct_expr, updates[node]))
        body.append(node)
    saves: list[Node] = []
    checks: list[Node] = []
    for extremum in extrema:
        var = extremum.var
        saved_value = create_variable(extremum.var.shown + "_before", extremum.var.type)
        test = build_order_test(extremum, loop.body, settings)
        extremum_updates = tuple(node for node in ordered_updates if node.target == var)
        ordered_loop = Loop(index, strip_start, stop, extremum_updates, loc, is_scheduled=True)
        saves.append(Tasklet(saved_value, var, loc))
        checks.append(Branch(test, (Tasklet(var, saved_value, loc), ordered_loop), (), loc))
    strip_loop = replace(
        loop, start=strip_start, stop=stop, body=tuple(body), estimated_cycles=None
    )
    strip_body: Body = (*saves, *vectorize(strip_loop), *checks)
    for buffer, type in buffers.items():
        strip_body = (Allocate(buffer, Const(_STRIP_LENGTH * type.size), strip_body, loc),)
    strip_count = build.ceildiv(simplify_index(build.sub(loop.stop, loop.start)), _STRIP_LENGTH)
    return (Loop(strip, build.ZERO, strip_count, strip_body, loc, Schedule.SEQUENTIAL),)
