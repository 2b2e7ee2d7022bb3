"""The indices of FORALL, DO CONCURRENT and implied DO, which are lifted as values instead of
variables.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from sdfg.ir import build
from sdfg.ir.expressions import Expr
from sdfg.ir.types import Type
from sdfg.lifting.fortran.lowering.arrays import Indices, compute_trip_count
from sdfg.lifting.fortran.lowering.context import ProcedureContext
from sdfg.lifting.fortran.parsing.syntax import Designator
from sdfg.lifting.fortran.semantics.types import parse_element_type


@dataclass(frozen=True)
class LoopIndex:
    name: str
    type: Type
    start: Expr
    step: Expr
    trip_count: Expr


def create_loop_index(
    context: ProcedureContext, index: Designator, bounds: Sequence[Expr]
) -> LoopIndex:
    symbol = context.resolve_symbol(index.scope, index.parts[0].name)
    type = parse_element_type(symbol.properties["type spec"], symbol.scope).value_type
    start, stop, step = (build.cast(context.copy_to_temporary(bound), Type.I64) for bound in bounds)
    return LoopIndex(symbol.name, type, start, step, compute_trip_count(start, stop, step))


@contextmanager
def bind_loop_indices(
    context: ProcedureContext, loop_indices: Sequence[LoopIndex], iterations: Indices
) -> Iterator[None]:
    """Bind each of `loop_indices` to its value in the zero-based `iterations` inside the `with`
    block.
    """
    outer_values = context.bound_values
    context.bound_values = outer_values | {
        loop_index.name: build.cast(
            build.add(loop_index.start, build.mul(iteration, loop_index.step)),
            loop_index.type,
            False,
        )
        for loop_index, iteration in zip(loop_indices, iterations, strict=True)
    }
    try:
        yield
    finally:
        context.bound_values = outer_values
