"""Finalization of translated code into a valid SDFG: placing allocations and lowering exits."""

from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Index, Memlet, Var, variables
from sdfg.ir.nodes import Allocate, Block, Body, Branch, Call, Guard, Loop, Node, Tasklet
from sdfg.ir.types import Type
from sdfg.ir.walk import (
    collect_assigned,
    collect_exit_labels,
    collect_used,
    map_bodies,
    rewrite,
    rewrite_memlets,
    sort_vars,
    substitute_in_body,
)
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.canonicalize.dead_code import eliminate_dead_statements
from sdfg.passes.canonicalize.lower_complex import lower_complex
from sdfg.passes.canonicalize.widen_booleans import widen_booleans
from sdfg.passes.memory.inline_temporaries import Aliases, inline_temporaries, remove_unread_stores
from sdfg.passes.symbolic.polynomial import simplify_index
from sdfg.python_frontend.arrays.builder import EXCEPTION_CODE, HEAP, RAISE_LABEL, KernelContext
from sdfg.python_frontend.arrays.values import Buffer, multiply_extents
from sdfg.python_frontend.lowering.loop_exits import lower_loop_exits


def collect_aliases(cx: KernelContext) -> Aliases:
    return {
        pointer: frozenset(
            alias.pointer
            for alias in (buffer.alias_set if buffer.overlaps_itself else buffer.aliases)
        )
        for pointer, buffer in cx.buffers.items()
        if buffer.aliases or buffer.overlaps_itself
    }


def finalize_body(cx: KernelContext, results: frozenset[Var]) -> Body:
    """Return the nodes emitted to `cx` as a valid body, with placeholders and loop exits lowered.

    `results` are the live-out variables, which the caller reads unless EXCEPTION_CODE is nonzero.
    """
    body = rewrite((*cx.setup_nodes, *cx.nodes), lambda node: cx.replacements.get(node, (node,)))
    if cx.constraints.substitutions:
        body = rewrite(substitute_in_body(body, cx.constraints.substitutions), _simplify_bounds)
        body = rewrite_memlets(body, simplify_subscripts)
    temporaries = {
        node: buffer.pointer
        for node, buffer in cx.allocations.items()
        if not (buffer.escapes or buffer.aliases)
    }
    body = inline_temporaries(body, temporaries, collect_aliases(cx))
    body = remove_unread_stores(body, frozenset(temporaries.values()))
    details = frozenset(var for exception in cx.raise_sites for var in exception.details)
    body = _place_allocations(cx, widen_booleans(lower_complex(body, results | details)))
    # Remove unused variant flags first, or they would count as loop-carried dependences.
    body = eliminate_dead_statements(
        (Block(RAISE_LABEL, body, cx.loc),), results | details | {EXCEPTION_CODE}
    )
    body = (Tasklet(EXCEPTION_CODE, Const(0, Type.I32), cx.loc), *lower_loop_exits(cx, body))
    results |= {EXCEPTION_CODE, *(var for exception in cx.raise_sites for var in exception.details)}
    body = eliminate_dead_statements(body, results)
    # Zero-initialize variables that only some paths assign, so that they are not live-in.
    undefined_vars = (
        (summarize_dataflow(body).upward_exposed | (results - summarize_dataflow(body).must_define))
        - cx.constraints.invariants
        - {HEAP}
    )
    return (
        *(Tasklet(var, build.zero(var.type), cx.loc) for var in sort_vars(undefined_vars)),
        *body,
    )


def simplify_subscripts(memlet: Memlet) -> Memlet:
    path = (
        Index(simplify_index(x.value), simplify_index(x.stride)) if isinstance(x, Index) else x
        for x in memlet.path
    )
    return replace(memlet, path=tuple(path))


def _simplify_bounds(node: Node) -> Body:
    if isinstance(node, Loop):
        node = replace(node, start=simplify_index(node.start), stop=simplify_index(node.stop))
    return (node,)


def _place_allocations(cx: KernelContext, body: Body) -> Body:
    """Replace the allocation placeholders in `body` with Allocate nodes or heap calls.

    Each Allocate is hoisted as far as possible, which keeps loops adjacent for fusion.
    """
    nodes: list[Node] = []
    scoped_allocations: list[tuple[int, Allocate]] = []
    for index, node in enumerate(body):
        if (buffer := cx.allocations.get(node)) is None:
            nodes.append(map_bodies(node, lambda inner: _place_allocations(cx, inner)))
            continue
        size = simplify_index(
            cx.constraints.apply_substitutions(
                multiply_extents((Const(buffer.type.size), *buffer.shape))
            )
        )
        if buffer.escapes:
            nodes += _emit_heap_allocation(cx, buffer, size, node)
        elif buffer.pointer in collect_used(body[index:]):
            start = len(nodes)
            while start and not (
                collect_exit_labels(nodes[start - 1 : start])
                or variables(size) & collect_assigned(nodes[start - 1 : start])
            ):
                start -= 1
            scoped_allocations.append((start, Allocate(buffer.pointer, size, (), node.loc)))
    for start, allocation in sorted(scoped_allocations, key=lambda entry: entry[0])[::-1]:
        nodes[start:] = [replace(allocation, body=tuple(nodes[start:]))]
    return tuple(nodes)


def _emit_heap_allocation(cx: KernelContext, buffer: Buffer, size: Expr, placeholder: Node) -> Body:
    call = Call("sdfg_heap_new", (HEAP, size), buffer.pointer, placeholder.loc)
    is_allocated = build.compare("ne", buffer.pointer, Const(0, Type.PTR))
    if (
        cx.constraints.speculates
        and placeholder in cx.nodes
        and cx.constraints.is_invariant(size)
        and not collect_exit_labels(cx.nodes[: cx.nodes.index(placeholder)])
    ):
        cx.constraints.prologue += (
            call,
            Guard(
                is_allocated,
                f"the allocation of {buffer.pointer.shown} succeeds",
                placeholder.loc,
            ),
        )
        cx.constraints.add_parameter(buffer.pointer)
        return ()
    with cx.capture_nodes() as failure_nodes:
        cx.emit_raise(MemoryError, "Unable to allocate {0} bytes for an array", size)
    return call, Branch(build.negate(is_allocated), tuple(failure_nodes), (), placeholder.loc)
