"""Scalar expansion: replace a nest's private scalars with arrays, so that it can be distributed."""

from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.expressions import Expr, Memlet, Var, collect_loads, variables
from sdfg.ir.nodes import Body, Loop, Node, Tasklet
from sdfg.ir.types import Type
from sdfg.ir.walk import collect_assigned, collect_used, demote_to_memory, find_nodes, sort_vars
from sdfg.passes.analysis.accesses import collect_accesses, collect_node_accesses
from sdfg.passes.analysis.dependence import create_loop_tester, prime_index
from sdfg.passes.analysis.instances import compute_value_hull, extract_statements
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.analysis.loop_context import LoopContext
from sdfg.passes.core.region import Refusal, create_variable
from sdfg.passes.symbolic import affine

MAX_RANK = 2


class ScalarExpansion:
    """A `nest` whose only scalars are its indices, and the sizes in bytes of its new `buffers`."""

    def __init__(self, nest: Loop, context: LoopContext) -> None:
        self._statements = extract_statements(nest)
        self._pointers: dict[tuple[Var, int], Var] = {}
        self.buffers: dict[Var, Expr] = {}
        self.nest = self._expand_loop(nest, context, ())
        indices = {loop.index for loop in find_nodes((self.nest,), Loop)}
        if remaining_scalars := collect_assigned((self.nest,)) - indices:
            reason = (
                f"the scalar {sort_vars(remaining_scalars)[0].shown} is not private to one of the"
                f" outer {MAX_RANK} loops of the nest of loop {nest.index.shown}"
            )
            raise Refusal(reason, nest.loc)

    def _expand_loop(
        self, loop: Loop, context: LoopContext, outer_indices: tuple[Var, ...]
    ) -> Loop:
        body_context, indices = context.enter_node(loop), (*outer_indices, loop.index)
        body = tuple(
            self._expand_loop(node, node_context, indices) if isinstance(node, Loop) else node
            for node, node_context in body_context.iter_nodes(loop.body)
        )
        inner_indices = {inner_loop.index for inner_loop in find_nodes(body, Loop)}
        private_vars = (
            collect_assigned(body)
            - inner_indices
            - summarize_dataflow(body).upward_exposed
            - body_context.liveness.live_vars
        )
        for var in sort_vars(private_vars) if len(indices) <= MAX_RANK else ():
            final_element = _find_final_element(var, replace(loop, body=body), context)
            body = demote_to_memory(
                body, {var: final_element or self._create_buffer_element(var, indices)}
            )
        return replace(loop, body=tuple(node for node in body if not _is_self_assignment(node)))

    def _create_buffer_element(self, var: Var, indices: tuple[Var, ...]) -> Memlet:
        dimensions: list[tuple[Expr, Expr]] = []
        element_count: Expr = build.ONE
        for depth, index in reversed(list(enumerate(indices))):
            deep_statements = (
                statement for statement in self._statements if len(statement.indices) > depth
            )
            low, stop = compute_value_hull(
                (statement.indices[depth], statement) for statement in deep_statements
            )
            dimensions.insert(0, (build.sub(index, low), element_count))
            element_count = build.mul(element_count, build.maximum(build.sub(stop, low), 1))
        pointer = self._pointers.setdefault(
            (var, len(indices)), create_variable(var.name, Type.PTR)
        )
        self.buffers[pointer] = build.mul(element_count, var.type.size)
        return build.buffer_element(pointer, var.type, *dimensions)


def _is_self_assignment(node: Node) -> bool:
    return isinstance(node, Tasklet) and node.target == node.value


def _find_final_element(var: Var, loop: Loop, context: LoopContext) -> Memlet | None:
    """Return the element that `loop` finally stores to, if it can hold `var` for its live range."""
    use_indices = [
        index
        for index, node in enumerate(loop.body)
        if var in collect_used((node,)) | collect_assigned((node,))
    ]
    first, last = loop.body[use_indices[0]], loop.body[use_indices[-1]]
    if not (isinstance(first, Tasklet) and isinstance(last, Tasklet)):
        return None
    target = last.target
    if not isinstance(target, Memlet) or target.type is not var.type:
        return None
    if variables(target) & collect_assigned(loop.body) or any(
        collect_loads(step.value) for step in target.indices
    ):
        return None
    (store,) = (access for access in collect_node_accesses(last) if access.is_store)
    live_range: Body = loop.body[use_indices[0] + 1 : use_indices[-1] + 1]
    other_accesses = [access for access in collect_accesses(live_range) if access is not store]
    same_iteration = affine.convert_condition(
        build.compare("eq", loop.index, prime_index(loop.index))
    )
    return (
        None
        if any(
            create_loop_tester(loop, context.domain).find_dependences(
                [store], other_accesses, same_iteration
            )
        )
        else target
    )
