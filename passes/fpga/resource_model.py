"""Approximate latencies and resources of operations and buffers on an UltraScale+ device at 300
MHz.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from math import ceil

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Memlet, Op, Var, get_operands, map_operands
from sdfg.ir.nodes import Body, Tasklet
from sdfg.ir.operations import MATH
from sdfg.ir.types import Type
from sdfg.ir.walk import find_operations, get_inputs, walk
from sdfg.passes.fpga.boards import Resources

WORD_BYTES = 64
ASSUMED_SIZE = 256  # The estimate for an extent that is unknown at link time.
MEMORY_LATENCY = 70
ACCUMULATION_CYCLES = 8  # The latency of a loop-carried floating-point sum.
WIDE_PORT = Resources(luts=6000, dsps=12, brams=8)  # Includes the shifter and the buffers.
NARROW_PORT = Resources(luts=1500, brams=2, ports=1)
_MAX_LUTRAM_DEPTH, _MAX_BRAM_DEPTH = 32, 2048

# Cycles, DSPs and LUTs in double precision. Single precision takes about half.
_FLOAT_COSTS = {
    **dict.fromkeys(("add", "sub"), (8, 3, 700)),
    "mul": (8, 8, 200),
    "fma": (16, 11, 900),
    "div": (31, 0, 3200),
    "sqrt": (30, 0, 1900),
    "cast": (5, 0, 300),
    "power": (64, 16, 4000),
}
_LIBRARY_COST, _DEFAULT_COST = (90, 60, 8000), (2, 0, 100)
_INTEGER_COSTS = {"mul": (3, 3, 50), **dict.fromkeys(("div", "rem", "floordiv"), (36, 0, 1800))}


@dataclass(frozen=True)
class Estimate:
    """The estimated cost of one launch. Unknown extents in the expressions are marked by
    `assume_extent`.
    """

    description: str
    cycles: Expr
    bytes_read: Expr
    bytes_written: Expr
    resources: Resources


def assume_extent(extent: Expr) -> Expr:
    """Return `extent`, clamped at zero, with `ASSUMED_SIZE` as its expected value."""
    return build.expect_value(build.maximum(extent, 0), ASSUMED_SIZE)


def substitute_assumed_sizes(expr: Expr) -> Expr:
    if isinstance(expr, Op) and expr.name == "usually":
        return expr.args[1]
    return build.fold_root(map_operands(expr, substitute_assumed_sizes))


def evaluate_estimate(expr: Expr) -> int:
    """Return the value of `expr` with every unknown extent replaced by its expected value."""
    result = substitute_assumed_sizes(expr)
    assert isinstance(result, Const)
    return result.value


def sum_expressions(terms: Iterable[Expr]) -> Expr:
    result: Expr = build.ZERO
    for term in terms:
        result = build.add(result, term)
    return result


def _get_operation_cost(op: Op) -> tuple[int, int, int]:
    types = {op.type, op.args[0].type}
    if not any(type.is_real for type in types):
        is_cheap = isinstance(op.args[-1], Const) or isinstance(op.args[0], Const)
        return (1, 0, 40) if is_cheap else _INTEGER_COSTS.get(op.name, (1, 0, 40))
    is_library = op.name in MATH and MATH[op.name].is_costly
    cycles, dsps, luts = _FLOAT_COSTS.get(op.name, _LIBRARY_COST if is_library else _DEFAULT_COST)
    return (cycles, dsps, luts) if Type.F64 in types else (cycles, ceil(dsps / 2), luts // 2)


def estimate_logic(body: Body) -> Resources:
    """Estimate the LUTs and DSPs of `body`, counting each common subexpression once."""
    costs = map(_get_operation_cost, dict.fromkeys(find_operations(body)))
    return sum((Resources(luts, dsps) for _, dsps, luts in costs), Resources())


def estimate_latency(body: Body) -> int:
    """Return the length in cycles of the critical path through `body`."""
    ready_times: dict[Var, int] = {}

    def compute_ready_time(expr: Expr) -> int:
        if isinstance(expr, Var):
            return ready_times.get(expr, 0)
        latency = (
            _get_operation_cost(expr)[0] if isinstance(expr, Op) else 2 * isinstance(expr, Memlet)
        )
        return latency + max(map(compute_ready_time, get_operands(expr)), default=0)

    max_latency = 0
    for node in walk(body):
        node_latency = max(map(compute_ready_time, get_inputs(node)), default=0)
        if isinstance(node, Tasklet) and isinstance(node.target, Var):
            ready_times[node.target] = node_latency
        max_latency = max(max_latency, node_latency)
    return max_latency + 1


def select_memory_kind(depth: int) -> str:
    """Return the `bind_storage` implementation for a buffer of `depth` words."""
    return (
        "lutram" if depth <= _MAX_LUTRAM_DEPTH else "bram" if depth <= _MAX_BRAM_DEPTH else "uram"
    )


def estimate_storage(depth: int, width_bytes: int) -> Resources:
    columns = ceil(8 * width_bytes / 72)
    return {
        "lutram": Resources(luts=8 * width_bytes),
        "bram": Resources(brams=columns * ceil(depth / 512)),
        "uram": Resources(urams=columns * ceil(depth / 4096)),
    }[select_memory_kind(depth)]
