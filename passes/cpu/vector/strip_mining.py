"""Strip mining of a vector loop, with its body distributed into several loops over each strip."""

from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.expressions import Const, Memlet, Var
from sdfg.ir.nodes import Allocate, Body, Loop, Schedule, Tasklet
from sdfg.ir.types import Type
from sdfg.ir.walk import collect_assigned, sort_vars
from sdfg.passes.analysis.cost_model import get_constant_trip_count
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.analysis.vector_legality import find_vectorization_blocker
from sdfg.passes.core.region import create_variable
from sdfg.passes.symbolic.polynomial import simplify_index

STRIP_LENGTH = 128


def is_live_out_preserved(parts: list[Body], live_out: frozenset[Var]) -> bool:
    """Return whether distribution into `parts` preserves the final values of `live_out`."""
    overwritten_vars = live_out - summarize_dataflow(sum(parts, ())).upward_exposed
    return all(
        sum(var in collect_assigned(part) for part in parts) <= 1 for var in overwritten_vars
    )


class StripMiner:
    """Builder of a strip-mined `loop`.

    Scalars that flow between the loops of a strip are expanded into arrays.
    """

    def __init__(self, loop: Loop, length: int = STRIP_LENGTH) -> None:
        self._length = length
        self._loop, self._strip = loop, create_variable(loop.index.shown + "_strip")
        self._is_single_strip = (
            loop.schedule is Schedule.VECTOR
            and 0 < (get_constant_trip_count(loop) or 0) <= self._length
        )
        self._first, self._stop = loop.start, loop.stop
        if not self._is_single_strip:
            self._first = simplify_index(
                build.add(loop.start, build.mul(self._strip, self._length))
            )
            self._stop = build.minimum(loop.stop, build.add(self._first, self._length))
        self._carried_vars = (
            collect_assigned(loop.body) & summarize_dataflow(loop.body).upward_exposed
        )
        self._lane_slots: dict[Var, Memlet] = {}

    def _get_lane_slot(self, var: Var) -> Memlet:
        if var not in self._lane_slots:
            # An array of bytes would needlessly raise the vectorization factor.
            type = Type.I32 if var.type is Type.BOOL else var.type
            lane = simplify_index(build.sub(self._loop.index, self._first))
            pointer = create_variable(var.shown + "_lanes", Type.PTR)
            self._lane_slots[var] = build.buffer_element(pointer, type, (lane, 1))
        return self._lane_slots[var]

    def build_lane_loop(
        self, body: Body, later_nodes: Body = (), schedule: Schedule | None = None
    ) -> Loop:
        """Return a loop that runs `body` over one strip.

        The scalars that `later_nodes` read are stored in lane arrays.
        """
        loc, index = self._loop.loc, self._loop.index
        outgoing_vars = sort_vars(
            (collect_assigned(body) & summarize_dataflow(later_nodes).upward_exposed)
            - self._carried_vars
        )
        body += tuple(
            Tasklet(self._get_lane_slot(var), build.cast(var, self._get_lane_slot(var).type), loc)
            for var in outgoing_vars
        )
        incoming_vars = sort_vars(
            summarize_dataflow(body).upward_exposed.intersection(self._lane_slots)
        )
        body = (
            *(
                Tasklet(var, build.cast(self._get_lane_slot(var), var.type), loc)
                for var in incoming_vars
            ),
            *body,
        )
        if schedule is None:
            is_reduction = (
                self._loop.schedule is Schedule.SEQUENTIAL
                and self._carried_vars & collect_assigned(body)
            )
            is_scalar = is_reduction or find_vectorization_blocker(body, index)
            schedule = Schedule.SEQUENTIAL if is_scalar else Schedule.VECTOR
        return Loop(index, self._first, self._stop, body, loc, schedule)

    def build_strip_loop(self, body: Body) -> Body:
        """Return the loop over strips around `body`, with the lane arrays allocated."""
        loop = self._loop
        for slot in self._lane_slots.values():
            assert isinstance(slot.base, Var)
            body = (Allocate(slot.base, Const(self._length * slot.type.size), body, loop.loc),)
        strip_count = build.ceildiv(simplify_index(build.sub(loop.stop, loop.start)), self._length)
        strip_count = build.ONE if self._is_single_strip else strip_count
        schedule = Schedule.SEQUENTIAL if loop.schedule is Schedule.VECTOR else loop.schedule
        loop = replace(
            loop, index=self._strip, start=build.ZERO, stop=strip_count, schedule=schedule
        )
        return (replace(loop, body=body),)
