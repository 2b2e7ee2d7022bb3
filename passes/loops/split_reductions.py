"""Privatization of a loop's reductions: each chunk computes a partial result, combined in order."""

from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Memlet, Var
from sdfg.ir.nodes import Allocate, Body, Branch, Location, Loop, Node, Tasklet
from sdfg.ir.types import Type
from sdfg.ir.walk import rename_vars, rewrite, substitute_in_body
from sdfg.passes.analysis.parallelism import SharedScalars
from sdfg.passes.analysis.reductions import ReductionKind, allow_wraparound
from sdfg.passes.core.region import create_variable

# The state of a variable after one chunk, where its value alone does not determine the result.
_UNTOUCHED, _UPDATED, _OVERWRITTEN = (Const(state, Type.I32) for state in range(3))


class PartialResults:
    """The partial results of up to `capacity` chunks. `chunk` is the index of the current chunk."""

    def __init__(
        self, scalars: SharedScalars, chunk: Var, capacity: Expr | int, loc: Location
    ) -> None:
        self._reductions = {reduction.var: reduction for reduction in scalars.reductions}
        self._chunk, self._capacity, self._loc = chunk, capacity, loc
        shared_vars = [*self._reductions, *scalars.last_private]
        nan_restarting_vars = [
            reduction.var
            for reduction in scalars.reductions
            if reduction.kind is ReductionKind.RESTARTS_AT_NAN
        ]
        self.private_vars = {var: create_variable(var.name, var.type) for var in shared_vars}
        self._states = {
            var: create_variable(var.shown + "_state", Type.I32)
            for var in (*nan_restarting_vars, *scalars.last_private)
        }
        self.slots: dict[Var, Memlet] = {
            var: build.buffer_element(
                create_variable(var.shown + "_parts", Type.PTR), var.type, (chunk, 1)
            )
            for var in (*self.private_vars.values(), *self._states.values())
        }

    def build_initialization(self) -> Body:
        """Return the statements that initialize the private variables and states of a chunk."""

        def get_initial_value(var: Var) -> Expr:
            reduction = self._reductions.get(var)
            return (reduction.identity or var) if reduction else build.zero(var.type)

        assignments = [
            Tasklet(private_var, get_initial_value(var), self._loc)
            for var, private_var in self.private_vars.items()
        ]
        return (
            *assignments,
            *(Tasklet(state, _UNTOUCHED, self._loc) for state in self._states.values()),
        )

    def privatize_body(self, body: Body) -> Body:
        """Return `body` with the shared scalars replaced by the chunk's private variables."""
        terms = {
            node: term
            for reduction in self._reductions.values()
            for node, term in reduction.updates
        }

        def track_state(node: Node) -> Body:
            if not (
                isinstance(node, Tasklet)
                and isinstance(var := node.target, Var)
                and var in self.private_vars
            ):
                return (node,)
            if var not in self._states:
                return (replace(node, value=allow_wraparound(node.value, var)),)
            state = self._states[var]
            new_state: Expr = _OVERWRITTEN
            if var in self._reductions:
                new_state = build.select(
                    build.compare("ne", terms[node], terms[node]), _OVERWRITTEN, _UPDATED
                )
                new_state = build.maximum(state, new_state)
            return Tasklet(state, new_state, node.loc), node

        return rename_vars(rewrite(body, track_state), self.private_vars)

    def move_to_slots(self, body: Body) -> Body:
        """Return the privatized `body` with each private variable replaced by its slot."""

        def replace_target(node: Node) -> Body:
            if isinstance(node, Tasklet) and isinstance(node.target, Var):
                return (replace(node, target=self.slots.get(node.target, node.target)),)
            return (node,)

        return substitute_in_body(rewrite(body, replace_target), self.slots)

    def build_stores(self) -> Body:
        """Return the statements that store the chunk's private variables to their slots."""
        return tuple(Tasklet(slot, var, self._loc) for var, slot in self.slots.items())

    def wrap_chunks(self, chunks: Body, chunk_count: Expr) -> Body:
        """Allocate the slots around `chunks`, and combine `chunk_count` results in order."""
        combine_loop = Loop(
            self._chunk,
            build.ZERO,
            chunk_count,
            self.build_combination(),
            self._loc,
            is_scheduled=True,
        )
        return self.allocate_slots((*chunks, combine_loop))

    def build_combination(self) -> Body:
        """Return the statements that fold the current chunk's results into the shared scalars."""
        return tuple(self._combine_variable(var) for var in self.private_vars)

    def allocate_slots(self, body: Body) -> Body:
        for var, slot in self.slots.items():
            assert isinstance(slot.base, Var)
            size = build.mul(Const(var.type.size), self._capacity)
            body = (Allocate(slot.base, size, body, self._loc),)
        return body

    def _combine_variable(self, var: Var) -> Node:
        value: Expr = self.slots[self.private_vars[var]]
        reduction = self._reductions.get(var)
        combined_value = reduction.combine_partials(var, value) if reduction else value
        if var not in self._states:
            return Tasklet(var, combined_value, self._loc)
        state = self.slots[self._states[var]]
        combined_value = build.select(
            build.compare("eq", state, _OVERWRITTEN), value, combined_value
        )
        return Branch(
            build.compare("ne", state, _UNTOUCHED),
            (Tasklet(var, combined_value, self._loc),),
            (),
            self._loc,
        )
