"""Expressions for the position of an iteration within a lifted loop."""

from dataclasses import dataclass, replace

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Op, Var
from sdfg.ir.nodes import Body, Tasklet, While
from sdfg.ir.types import Type


@dataclass(frozen=True)
class CountedLoop:
    """A `While` whose `counter` advances by `step`. `prologue` defines `start` and `trip_count`."""

    counter: Expr
    step: int
    start: Var
    trip_count: Var
    prologue: Body

    def build_prefix_test(self, count: Expr) -> Expr:
        """Return the condition that the current iteration is one of the first `count`."""
        stop = build.add(self.start, build.mul(count, self.step))
        return build.compare("lt" if self.step > 0 else "gt", self.counter, stop)


def recognize_counted_loop(loop: While, suffix: str) -> CountedLoop | None:
    """Return `loop` as a counted loop if it has a form that the Fortran front end emits, and
    otherwise None. `suffix` makes the new variable names unique.
    """
    match loop.condition, loop.body:
        case Op(name="lt" | "le" | "ge" as comparison, args=(counter, stop)), (
            *_,
            Tasklet(target=target, value=Op(name="add", args=(old_value, Const(value=step)))),
        ) if target == old_value == counter and step and (step < 0) == (comparison == "ge"):
            counter, stop = build.cast(counter, Type.I64), build.cast(stop, Type.I64)
        case _:
            return None
    start, trip_count = Var(f"start#{suffix}"), Var(f"trip_count#{suffix}")
    distance = build.sub(stop, start) if step > 0 else build.sub(start, stop)
    count = build.floordiv(build.add(distance, abs(step) - (comparison == "lt")), abs(step))
    start_assignment = Tasklet(start, counter, loop.loc)
    prologue = (start_assignment, replace(start_assignment, target=trip_count, value=count))
    return CountedLoop(counter, step, start, trip_count, prologue)
