"""Translation of `for` and `while` loops, comprehensions and unpacking."""

import ast
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from sdfg.ir import build
from sdfg.ir.expressions import Expr
from sdfg.ir.nodes import Block, Body, Branch, Call, Exit, Loop, Node, While
from sdfg.ir.types import Type
from sdfg.ir.walk import collect_exit_labels
from sdfg.python_frontend.arrays.builder import HEAP
from sdfg.python_frontend.arrays.materialize import materialize_value
from sdfg.python_frontend.arrays.values import CapturedObject, IterationRange, Value
from sdfg.python_frontend.errors import create_unsupported_error
from sdfg.python_frontend.language import liveness, statements
from sdfg.python_frontend.language.expressions import evaluate_condition, evaluate_expression
from sdfg.python_frontend.language.liveness import Names
from sdfg.python_frontend.language.merge_points import MergePoint
from sdfg.python_frontend.language.scope import JumpTarget, Scope, defer_errors
from sdfg.python_frontend.language.unpacking import unpack_iterable
from sdfg.python_frontend.library.iteration import convert_to_range

_MAX_WIDENING_ROUNDS = 30


def translate_loop(scope: Scope, node: ast.For | ast.While, live_out: Names) -> bool:
    cx, assigned_names = scope.cx, liveness.collect_assigned_names([node])
    items = evaluate_expression(scope, node.iter) if isinstance(node, ast.For) else None
    if isinstance(items, CapturedObject):
        items = tuple(unpack_iterable(scope, items))
    if isinstance(node, ast.For) and not isinstance(items, tuple):
        iteration_range = items = convert_to_range(cx, items)
        if iteration_range.trip_count == build.ONE:
            items = (iteration_range.get_item(iteration_range.start),)
    loop = _LoopTranslator(scope, node, live_out)
    is_unrolled = isinstance(items, tuple)
    with (
        nullcontext() if is_unrolled else cx.enter_source_loop(items is not None, bool(node.orelse))
    ):
        with cx.capture_nodes() as nodes:
            falls_through = (
                loop.unroll_items(materialize_value(cx, items))
                if isinstance(items, tuple)
                else loop.emit_loop(items)
            )
            with (
                cx.constraints.assume_locally(build.TRUE)
                if loop.break_target.merge_point.edges
                else nullcontext()
            ):
                if falls_through and statements.translate_block(scope, node.orelse, live_out):
                    loop.break_target.merge_point.add_edge(scope.variables)
        cx.emit(*_wrap_in_block(loop.break_target.label, nodes, scope))
    unchanged_variables = {
        name: value for name, value in scope.variables.items() if name not in assigned_names
    }
    scope.variables = unchanged_variables | loop.break_target.merge_point.merge_edges()
    return bool(loop.break_target.merge_point.edges)


def _wrap_in_block(label: str, nodes: Sequence[Node], scope: Scope) -> Body:
    return (
        (Block(label, tuple(nodes), scope.cx.loc),)
        if label in collect_exit_labels(nodes)
        else tuple(nodes)
    )


class _LoopTranslator:
    def __init__(self, scope: Scope, node: ast.For | ast.While, live_out: Names) -> None:
        self._scope, self._cx, self._node = scope, scope.cx, node
        self._assigned_names = liveness.collect_assigned_names([node])
        self._live_at_header = (
            liveness.compute_live_at_header(node, live_out, scope.live_at_jumps) | scope.always_live
        )
        self._live_out = live_out
        # For a loop condition that emits statements.
        self.exit_label = self._cx.create_name("done")
        self.break_target = JumpTarget(
            self._cx.create_name("break"), scope.create_merge_point(self._assigned_names & live_out)
        )

    def _translate_iteration(
        self, continue_point: MergePoint, bind_target: Callable[[], object]
    ) -> Body:
        scope, target = self._scope, JumpTarget(self._cx.create_name("continue"), continue_point)
        saved_state = scope.jump_targets, scope.live_at_jumps
        scope.jump_targets = {
            **scope.jump_targets,
            ast.Break: self.break_target,
            ast.Continue: target,
        }
        scope.live_at_jumps = self._live_out | self._live_at_header
        with (
            self._cx.capture_nodes() as nodes,
            self._cx.constraints.assume_locally(build.TRUE),
            defer_errors(scope),
        ):
            bind_target()
            if statements.translate_block(scope, self._node.body, self._live_at_header):
                continue_point.add_edge(scope.variables)
        scope.jump_targets, scope.live_at_jumps = saved_state
        return _wrap_in_block(target.label, nodes, scope)

    def _get_unchanged_variables(self) -> dict[str, Value]:
        return {
            x: value for x, value in self._scope.variables.items() if x not in self._assigned_names
        }

    def _bind_target(self, item: Value) -> None:
        assert isinstance(self._node, ast.For)
        statements.assign_target(self._scope, self._node.target, item)

    def unroll_items(self, items: Sequence[Value]) -> bool:
        for item in items:
            continue_point = self._scope.create_merge_point(
                self._assigned_names & self._live_at_header
            )
            self._cx.emit(
                *self._translate_iteration(continue_point, partial(self._bind_target, item))
            )
            self._scope.variables = self._get_unchanged_variables() | continue_point.merge_edges()
            if not continue_point.edges:
                return False
        return True

    def emit_loop(self, items: IterationRange | None) -> bool:
        """Emit a loop over `items`, or a `while` loop if `items` is None, and return whether it can
        fall through.

        The body is translated repeatedly until the variables' types reach a fixed point.
        """
        scope, cx = self._scope, self._cx
        header = scope.create_merge_point(self._assigned_names & self._live_at_header, is_loop=True)
        header.add_edge(scope.variables)
        header.widen_forms()
        outer_merge_points = [
            target.merge_point for target in (*scope.jump_targets.values(), self.break_target)
        ]
        edge_counts = [
            (merge_point, len(merge_point.edges)) for merge_point in (header, *outer_merge_points)
        ]
        for _ in range(_MAX_WIDENING_ROUNDS):
            for merge_point, count in edge_counts:
                del merge_point.edges[count:]
            header_variables = self._get_unchanged_variables() | header.create_phis()
            scope.variables = dict(header_variables)
            allocation_count = len(cx.allocations)
            loop, falls_through = (
                self._build_for_loop(header, items) if items else self._build_while_loop(header)
            )
            if not header.widen_forms():
                break
        else:
            raise create_unsupported_error(
                f"a loop whose variables' types do not converge in {_MAX_WIDENING_ROUNDS} passes",
                "give each variable one type",
            )
        header.emit_edge_moves()
        if any(buffer.escapes for buffer in list(cx.allocations.values())[allocation_count:]):
            loop = self._add_heap_sweep(loop, header)
        cx.emit(*_wrap_in_block(self.exit_label, [loop], scope))
        for name in header.find_names_bound_in_loop() if items else ():
            assert items
            header_variables[name] = replace(
                header_variables[name], is_bound=build.compare("lt", items.start, items.stop)
            )
        if items and (last_values := dict(header.find_last_values())):
            is_nonempty = build.compare("lt", items.start, items.stop)
            if (
                cx.constraints.prove_or_guard
                if cx.constraints.is_invariant(is_nonempty)
                else cx.constraints.can_prove
            )(is_nonempty):
                header_variables |= {
                    name: materialize_value(cx, x, name) for name, x in last_values.items()
                }
        scope.variables = header_variables
        return falls_through

    def _build_for_loop(
        self, header: MergePoint, items: IterationRange
    ) -> tuple[Loop | While, bool]:
        assert isinstance(self._node, ast.For)
        index = self._cx.create_variable(getattr(self._node.target, "id", "at"), Type.I64)
        with self._cx.constraints.enter_loop(index, items.start, items.stop):
            body = self._translate_iteration(
                header, lambda: self._bind_target(items.get_item(index))
            )
        return Loop(index, items.start, items.stop, body, self._cx.loc), True

    def _build_while_loop(self, header: MergePoint) -> tuple[Loop | While, bool]:
        cx = self._cx
        assert isinstance(self._node, ast.While)
        with cx.constraints.assume_locally(build.TRUE):
            test: Expr = build.FALSE
            with cx.capture_nodes() as test_nodes, defer_errors(self._scope):
                test = evaluate_condition(self._scope, self._node.test)
            cx.constraints.add_assumption(test)
            body = self._translate_iteration(header, lambda: None) if test != build.FALSE else ()
        if failure_flag := cx.get_while_failure_flag():
            test = build.all_of((build.compare("eq", failure_flag, build.ZERO), test))
        if not test_nodes:
            return While(
                test, body, cx.loc
            ), test != build.TRUE or self.exit_label in collect_exit_labels(body)
        exit_branch = Branch(build.negate(test), (Exit(self.exit_label, cx.loc),), (), cx.loc)
        return While(build.TRUE, (*test_nodes, exit_branch, *body), cx.loc), True

    def _add_heap_sweep(self, loop: Loop | While, header: MergePoint) -> Loop | While:
        """Return `loop` with a call after each iteration that frees the heap arrays that are dead
        at `header`.
        """
        cx, mark = self._cx, self._cx.create_variable("mark", Type.I64)
        cx.emit(Call("sdfg_heap_mark", (HEAP,), mark, cx.loc))
        live_pointers = (buffer.pointer for buffer in header.buffers.values())
        return replace(
            loop,
            body=(*loop.body, Call("sdfg_heap_keep", (HEAP, mark, *live_pointers), None, cx.loc)),
        )
