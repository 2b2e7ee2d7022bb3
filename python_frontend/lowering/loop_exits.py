"""Lowering of loops with early exits. An IR `Loop` has none, so most become a `While`.

That would serialize every loop with a bounds check. For independent iterations, two other lowerings
keep the loop parallelizable and leave the arguments in the same state as NumPy.
"""

from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.expressions import Memlet, Var
from sdfg.ir.nodes import Block, Body, Branch, Call, Exit, Loop, Node, Tasklet, While
from sdfg.ir.walk import (
    collect_assigned,
    collect_exit_labels,
    find_nodes,
    find_stores,
    map_bodies,
    memlets,
    rewrite,
)
from sdfg.passes.analysis.dependence import find_carried_dependences
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.canonicalize.dead_code import eliminate_dead_statements
from sdfg.passes.symbolic import affine
from sdfg.python_frontend.arrays.builder import EXCEPTION_CODE, RAISE_LABEL, KernelContext


def lower_loop_exits(cx: KernelContext, body: Body, is_sequential: bool = False) -> Body:
    result: list[Node] = []
    for node in body:
        if not (isinstance(node, Loop) and collect_exit_labels(node.body)):
            result.append(
                map_bodies(node, lambda inner: lower_loop_exits(cx, inner, is_sequential))
            )
        elif not is_sequential and (parallel_form := _lower_parallel_loop(cx, node)):
            result += parallel_form
        else:
            result += convert_to_while(
                replace(node, body=lower_loop_exits(cx, node.body, is_sequential))
            )
    return tuple(result)


def convert_to_while(loop: Loop) -> Body:
    step = Tasklet(loop.index, build.add(loop.index, 1), loop.loc)
    test = build.compare("lt", loop.index, loop.stop)
    return Tasklet(loop.index, loop.start, loop.loc), While(test, (*loop.body, step), loop.loc)


def _lower_parallel_loop(cx: KernelContext, loop: Loop) -> Body | None:
    written_buffers = {cx.buffers[store.base] for store in find_stores(loop.body)}
    accessed_buffers = {cx.buffers[memlet.base] for memlet, _ in memlets(loop.body)}
    if (
        collect_exit_labels(loop.body) != {RAISE_LABEL}
        or any(find_nodes(loop.body, Call))
        or any(
            buffer.overlaps_itself or buffer.aliases & accessed_buffers
            for buffer in written_buffers
        )
        or summarize_dataflow(loop.body).upward_exposed & collect_assigned(loop.body)
        or next(find_carried_dependences(loop, affine.get_universe()), None)
    ):
        return None
    if any(alias.is_argument for buffer in written_buffers for alias in buffer.alias_set):
        return _hoist_checks(cx, loop)
    # The loop writes only temporaries, so iterations after a failing one are unobservable.
    return _localize_exits(cx, loop), Branch(
        build.cast_to_bool(EXCEPTION_CODE), (Exit(RAISE_LABEL, loop.loc),), (), loop.loc
    )


def _localize_exits(cx: KernelContext, loop: Loop) -> Loop:
    """Return `loop` with each exception exit redirected to the end of its own iteration."""
    label = cx.create_name("iteration")

    def redirect_exit(node: Node) -> Body:
        return (
            Exit(label, node.loc) if isinstance(node, Exit) and node.label == RAISE_LABEL else node,
        )

    body = (Block(label, rewrite(loop.body, redirect_exit), loop.loc),)
    return replace(loop, body=lower_loop_exits(cx, body, is_sequential=True))


def _hoist_checks(cx: KernelContext, loop: Loop) -> Body | None:
    """Run the checks of `loop` in a separate loop first, and an unchecked `loop` if all pass.

    Return None if the checks load floating-point data or memory that `loop` writes.
    """
    exception_code, loc = cx.create_variable("fails", EXCEPTION_CODE.type), loop.loc

    def remove_stores(node: Node) -> Body:
        if isinstance(node, Tasklet) and node.target == EXCEPTION_CODE:
            return (replace(node, target=exception_code),)
        return () if isinstance(node, Tasklet) and isinstance(node.target, Memlet) else (node,)

    def remove_checks(node: Node) -> Body:
        is_check = (
            isinstance(node, Branch)
            and not node.otherwise
            and collect_exit_labels(node.then) == {RAISE_LABEL}
        )
        return (
            ()
            if isinstance(node, Branch)
            and is_check
            and not summarize_dataflow(node.then).may_fall_through
            else (node,)
        )

    check_loop = _localize_exits(cx, replace(loop, body=rewrite(loop.body, remove_stores)))
    check_slice = eliminate_dead_statements((check_loop,), frozenset[Var]({exception_code}))
    slice_loads = [memlet for memlet, _ in memlets(check_slice)]
    unchecked_loop = replace(loop, body=rewrite(loop.body, remove_checks))
    written_bases = {store.base for store in find_stores(loop.body)}
    if collect_exit_labels(unchecked_loop.body) or any(
        x.base in written_bases or x.type.is_floating for x in slice_loads
    ):
        return None
    arms = (
        lower_loop_exits(cx, (version,), is_sequential=True) for version in (loop, unchecked_loop)
    )
    return (
        Tasklet(exception_code, build.zero(exception_code.type), loc),
        *check_slice,
        Branch(build.cast_to_bool(exception_code), next(arms), next(arms), loc),
    )
