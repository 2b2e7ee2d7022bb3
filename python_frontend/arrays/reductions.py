"""The loops and accumulators of reductions along axes, such as `sum` and `max`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import nan

import numpy as np

from sdfg.ir import build
from sdfg.ir.build import branch
from sdfg.ir.expressions import Const, Expr, Op, OpFlags, Var
from sdfg.ir.nodes import Loop, Tasklet
from sdfg.ir.types import Type, get_integer_type
from sdfg.ir.walk import has_loop, rename_vars
from sdfg.python_frontend.arrays import ufunc_scalars
from sdfg.python_frontend.arrays.builder import KernelContext, find_loop_order
from sdfg.python_frontend.arrays.layout import find_iteration_order
from sdfg.python_frontend.arrays.materialize import get_memlet
from sdfg.python_frontend.arrays.ufunc_scalars import OPERATIONS, convert_expr
from sdfg.python_frontend.arrays.values import Array, Scalar, Shape, create_constant

REASSOCIATION_FLAGS = OpFlags.REASSOCIATE | OpFlags.CONTRACT
_ACCUMULATOR_TYPES = {Type.F32: Type.F64, Type.C64: Type.C128}
_BOOLEAN_OPERATIONS = {
    **dict.fromkeys(("add", "maximum", "fmax"), "or"),
    **dict.fromkeys(("multiply", "minimum", "fmin"), "and"),
}
_SUM_BLOCK_SIZE = 512  # Each vector lane then sums about as many terms as a block of NumPy's sum.


@dataclass(frozen=True)
class Reducer:
    """An initialized reduction. `accumulate` emits the update for one element and its indices."""

    accumulate: Callable[[Expr, Shape], object]
    get_result: Callable[[], Expr]
    partial_sum: Var | None = None  # An accumulator that is summed in blocks, for accuracy.


def create_accumulator(cx: KernelContext, initial_value: Expr, name: str) -> Var:
    var = cx.create_initialized_variable(name, initial_value)
    cx.constraints.mutable_vars.add(var)
    return var


def add_reassociable(total: Expr, term: Expr) -> Expr:
    if not total.type.is_floating:
        return ufunc_scalars.add(total, term)
    return Op("add", (total, term), total.type, REASSOCIATION_FLAGS)


def create_reducer(cx: KernelContext, ufunc: np.ufunc, initial_value: Expr) -> Reducer:
    type, name = initial_value.type, ufunc.__name__
    if name in ("maximum", "minimum") and type.is_real:
        return _create_min_max_reducer(cx, name[:3], initial_value)
    is_sum = name == "add" and type.is_floating
    # NumPy uses pairwise summation. An accumulator of twice the precision is as accurate.
    accumulator_type = (
        Type.I32 if type is Type.BOOL else _ACCUMULATOR_TYPES.get(type, type) if is_sum else type
    )
    total = create_accumulator(cx, convert_expr(initial_value, accumulator_type), name)
    if type is Type.BOOL:
        name = _BOOLEAN_OPERATIONS.get(name, name)
        name = "bitwise_" + name.rpartition("_")[2]

    def accumulate_term(term: Expr, _: Shape) -> None:
        term = convert_expr(term, accumulator_type)
        cx.emit_assignment(
            total, add_reassociable(total, term) if is_sum else OPERATIONS[name](cx, total, term)
        )

    return Reducer(
        accumulate_term,
        lambda: convert_expr(total, type),
        total if is_sum and accumulator_type is type else None,
    )


def _create_min_max_reducer(cx: KernelContext, name: str, initial_value: Expr) -> Reducer:
    """Return a reducer for the floating-point `min` or `max` given by `name`.

    NaNs are tracked in a separate flag, so that the reduction can be reordered.
    """
    flag_type = get_integer_type(initial_value.type.size, signed=True)
    flags = OpFlags.REASSOCIATE if cx.on_device else OpFlags.NONE  # A GPU may return -0 or +0.
    best = create_accumulator(cx, initial_value, name)
    has_nan = create_accumulator(
        cx, build.cast(ufunc_scalars.is_nan(initial_value), flag_type), "has_nan"
    )

    def accumulate_term(term: Expr, _: Shape) -> None:
        term = cx.copy_to_temporary(term)
        cx.emit_assignment(best, build.op(name, (best, term), best.type, flags))
        nan_flag = build.select(
            ufunc_scalars.is_nan(term), Const(1, flag_type), Const(0, flag_type)
        )
        cx.emit_assignment(has_nan, ufunc_scalars.bit_or(has_nan, nan_flag))

    return Reducer(
        accumulate_term,
        lambda: build.select(build.cast_to_bool(has_nan), create_constant(nan, best.type), best),
    )


def reduce_axes(
    cx: KernelContext,
    array: Array,
    axes: Sequence[int],
    initialize: Callable[[], Reducer],
    type: Type,
) -> Array | Scalar:
    """Reduce `array` over `axes` with the reducer that `initialize` emits, and return a result of
    `type`.

    The reduced axes are iterated in memory order.
    """
    indices = cx.create_indices(array.rank)
    with cx.capture_nodes() as initialization:
        reducer = initialize()
    with cx.capture_nodes() as update:
        value = array.get_element(indices)
        order = find_loop_order(indices, update, value)
        reducer.accumulate(value, indices)
    reduced_axes = [axis for axis in order if axis in axes]
    with cx.capture_nodes() as body:
        cx.emit(*initialization)
        cx.emit_loop_nest(*_select_axes(indices, array.shape, reduced_axes), update, is_map=False)
        # On a GPU, the per-thread partial sums already act as blocks.
        if (
            reducer.partial_sum
            and not cx.on_device
            and order[-1:] == reduced_axes[-1:]
            and isinstance(body[-1], Loop)
        ):
            _emit_blocked_sum(cx, body.pop(), reducer.partial_sum)  # type: ignore[arg-type]
    kept_axes = [axis for axis in range(array.rank) if axis not in axes]
    if not kept_axes:
        cx.emit(*body)
        return Scalar(cx.copy_to_temporary(reducer.get_result()))
    outer_axes = [axis for axis in order if axis in kept_axes]
    result_indices, shape = _select_axes(indices, array.shape, kept_axes)
    layout = [kept_axes.index(axis) for axis in find_iteration_order([array]) if axis in kept_axes]
    result = cx.allocate_array("reduced", shape, type, layout)
    with cx.capture_nodes() as write_back:
        cx.emit_assignment(get_memlet(result, result_indices), reducer.get_result())
    cx.emit_loop_nest(
        *_select_axes(indices, array.shape, outer_axes), body + write_back, is_map=True
    )
    return result


def _select_axes(
    indices: Sequence[Var], shape: Shape, axes: Sequence[int]
) -> tuple[tuple[Var, ...], Shape]:
    return tuple(indices[axis] for axis in axes), tuple(shape[axis] for axis in axes)


def _emit_blocked_sum(cx: KernelContext, loop: Loop, total: Var) -> None:
    """Emit `loop` with a separate partial sum of `total` for each block of its innermost loop.

    The partial sums are few, so they are added in extended precision.
    """
    block_sum = cx.create_variable("part", total.type)
    wide_sum = cx.create_variable("whole", Type.LONG_DOUBLE if total.type.is_real else total.type)
    loc = cx.loc

    def strip_mine_nest(nest: Loop) -> Loop:
        if isinstance(inner := nest.body[-1], Loop):
            return replace(nest, body=(*nest.body[:-1], strip_mine_nest(inner)))
        block = cx.create_variable("block", Type.I64)
        start = build.mul(block, _SUM_BLOCK_SIZE)
        block_loop = replace(
            nest, start=start, stop=build.minimum(build.add(start, _SUM_BLOCK_SIZE), nest.stop)
        )
        body = (
            Tasklet(block_sum, build.zero(block_sum.type), loc),
            *rename_vars((block_loop,), {total: block_sum}),
            Tasklet(
                wide_sum, add_reassociable(wide_sum, build.cast(block_sum, wide_sum.type)), loc
            ),
        )
        return Loop(block, build.ZERO, build.ceildiv(nest.stop, _SUM_BLOCK_SIZE), body, loc)

    load_total, store_total = (
        Tasklet(a, build.cast(b, a.type), loc) for a, b in ((wide_sum, total), (total, wide_sum))
    )
    is_short = (
        build.FALSE
        if has_loop(loop.body)
        else build.compare("le", loop.stop, Const(_SUM_BLOCK_SIZE))
    )
    cx.emit(*branch(is_short, (loop,), loc, (load_total, strip_mine_nest(loop), store_total)))


def reduce_all(cx: KernelContext, ufunc: np.ufunc, array: Array, initial_value: Expr) -> Scalar:
    """Reduce all elements of `array` with `ufunc`, starting from `initial_value`."""
    result = reduce_axes(
        cx, array, range(array.rank), lambda: create_reducer(cx, ufunc, initial_value), array.type
    )
    assert isinstance(result, Scalar)
    return result
