"""The transformational intrinsics, which reduce or rearrange arrays. Sums preserve the order of the
elements.
"""

import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial, reduce

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Op
from sdfg.ir.nodes import Block, Exit, GuardKind
from sdfg.ir.types import Type, get_integer_type
from sdfg.lifting.errors import UnsupportedConstruct
from sdfg.lifting.fortran.lowering.arrays import (
    Array,
    Indices,
    Value,
    get_element,
    infer_element_type,
    map_elementwise,
    materialize_if_expensive,
    merge_extents,
    require_array,
    require_scalar,
)
from sdfg.lifting.fortran.lowering.context import ProcedureContext
from sdfg.lifting.fortran.lowering.intrinsics import unify_types

Context = ProcedureContext
TermVisitor = Callable[[Callable[[Expr], object]], None]  # Emits loops that visit each term.
Reducer = Callable[[Context, Type, TermVisitor], Expr]
_HUGE = {Type.F32: float.fromhex("0x1.fffffep127"), Type.F64: sys.float_info.max}


class NonConstantDimension(UnsupportedConstruct):
    """Raised for a DIM argument that is not a constant. The statement can then be lifted once for
    each possible value of `dimension`.
    """

    def __init__(self, dimension: Value, rank: int) -> None:
        super().__init__(f"a DIM argument is not a constant from 1 to {rank}")
        self.dimension, self.rank = dimension, rank


def _resolve_axis(context: Context, value: Value | None, rank: int) -> int:
    """Return the zero-based axis that the DIM argument `value` selects in an array of `rank`."""
    value = value if isinstance(value, Array) else context.specialized_dimensions.get(value, value)
    if value is not None and not (isinstance(value, Const) and 1 <= value.value <= rank):
        raise NonConstantDimension(value, rank)
    return value.value - 1 if value else 0


def _lower_reduction(
    reducer: Reducer,
    context: Context,
    terms: Value | None,
    dim: Value | None = None,
    mask: Value | None = None,
) -> Value:
    array, condition = require_array(terms), mask or build.TRUE
    condition = condition if isinstance(condition, Array) else context.copy_to_temporary(condition)
    extents = merge_extents(
        array.extents, condition.extents if isinstance(condition, Array) else array.extents
    )
    type, first_axis = infer_element_type(context, array), _resolve_axis(context, dim, len(extents))
    stop_axis = first_axis + 1 if dim else len(extents)
    reduced_extents = context.unify_extents(extents[first_axis:stop_axis])

    def reduce_element(outer_indices: Indices) -> Expr:
        def visit_term(emit_update: Callable[[Expr], object], indices: Indices) -> None:
            indices = [*outer_indices[:first_axis], *indices, *outer_indices[first_axis:]]
            context.emit_conditional(
                get_element(condition, indices), lambda: emit_update(array.get_element(indices))
            )

        return reducer(
            context,
            type,
            lambda emit_update: context.emit_loop_nest(
                reduced_extents, partial(visit_term, emit_update)
            ),
        )

    result_extents = extents[:first_axis] + extents[stop_axis:]
    return (
        replace(array.remap_elements(result_extents, reduce_element, condition), is_expensive=True)
        if result_extents
        else reduce_element(())
    )


def _accumulate_terms(
    operation: str, context: Context, type: Type, visit_terms: TermVisitor
) -> Expr:
    name, initial_value = (
        ("sum", build.zero(type)) if operation == "add" else ("product", build.ONE)
    )
    total = context.create_initialized_variable(name, build.cast(initial_value, type))
    visit_terms(
        lambda term: context.emit_assignment(
            total, context.build_arithmetic(operation, total, term)
        )
    )
    return total


def reduce_items(context: Context, name: str, items: Iterable[Value]) -> Expr:
    """Return the SUM or PRODUCT of a constructor's `items`. gfortran's front end reduces each item
    by itself, and combines the results without an initial value."""
    partial_results = (
        TRANSFORMATIONAL_INTRINSICS[name](context, item) if isinstance(item, Array) else item
        for item in items
    )
    operation = partial(context.build_arithmetic, "add" if name == "sum" else "mul")
    return reduce(
        operation,
        unify_types(
            *(
                context.copy_to_temporary(require_scalar(partial_result))
                for partial_result in partial_results
            )
        ),
    )


def _reduce_logical(is_any: bool, context: Context, _: Type, visit_terms: TermVisitor) -> Expr:
    """Return ANY of the terms if `is_any`, and otherwise ALL. The loop exits at the first term that
    determines the result.
    """
    label, loc = context.create_name("decided"), context.loc
    result = context.create_initialized_variable(
        "any" if is_any else "all", build.FALSE if is_any else build.TRUE
    )

    def emit_early_exit() -> None:
        context.emit_assignment(result, build.TRUE if is_any else build.FALSE)
        context.emit(Exit(label, loc))

    def test_term(term: Expr) -> None:
        context.emit_conditional(term if is_any else build.negate(term), emit_early_exit)

    context.emit(Block(label, context.build_scope(lambda: visit_terms(test_term)), loc))
    return result


def _reduce_extremum(name: str, context: Context, type: Type, visit_terms: TermVisitor) -> Expr:
    sign = -1 if name == "max" else 1
    if type.is_integer:
        extremum = context.create_initialized_variable(
            name + "val", Const(type.min_value if sign < 0 else type.max_value, type)
        )
        visit_terms(
            lambda term: context.emit_assignment(extremum, build.op(name, (extremum, term), type))
        )
        return extremum
    identity = build.real(sign * float("inf"), type)
    extremum = context.create_initialized_variable(name + "val", identity)

    def update_extremum(term: Expr) -> None:
        term = context.copy_to_temporary(term)
        is_better = build.compare("gt" if sign < 0 else "lt", term, extremum)
        context.emit_assignment(extremum, build.select(is_better, term, extremum))

    def classify_term(term: Expr) -> None:
        is_number = build.negate(build.cast_to_bool(Op("isnan", (term,), Type.I32)))
        is_infinite = build.any_of((is_number, build.compare("eq", extremum, identity)))
        context.emit_assignment(
            extremum, build.select(is_infinite, identity, build.real(float("nan"), type))
        )

    def handle_special_cases() -> None:
        """Emit a second pass for when the first found no extremum: an empty array yields HUGE, and
        an array of only NaNs yields NaN.
        """
        context.emit_assignment(extremum, build.real(sign * _HUGE[type], type))
        visit_terms(classify_term)

    visit_terms(update_extremum)
    context.emit_conditional(build.compare("eq", extremum, identity), handle_special_cases)
    return extremum


def _lower_extremum_location(
    name: str,
    context: Context,
    terms: Value | None,
    dim: Value | None,
    mask: Value | None,
    kind: Value | None,
    back: Value | None,
) -> Value:
    """Return MAXLOC or MINLOC of `terms`, according to `name`: the index of the first extremum that
    is not NaN, 1 if all elements are NaN, and 0 for an empty array.
    """
    if len(require_array(terms).extents) > 1 or mask or back not in (None, build.FALSE):
        raise UnsupportedConstruct(
            f"it uses {name.upper()}LOC with MASK, with BACK or on a rank above 1"
        )
    array, comparison = require_array(terms), "gt" if name == "max" else "lt"
    (length,), type = context.unify_extents(array.extents), infer_element_type(context, array)
    extremum = context.create_initialized_variable("best", build.zero(type))
    extremum_index = context.create_initialized_variable("at", build.ZERO)

    def compare_element(indices: Indices) -> None:
        term = context.copy_to_temporary(array.get_element(indices))
        is_first = (
            build.compare("eq", extremum_index, build.ZERO),
            build.compare("eq", term, term),
        )

        def record_extremum() -> None:
            context.emit_assignment(extremum, term)
            context.emit_assignment(extremum_index, build.add(indices[0], 1))

        context.emit_conditional(
            build.any_of((build.compare(comparison, term, extremum), build.all_of(is_first))),
            record_extremum,
        )

    context.emit_loop_nest([length], compare_element)
    result_kind = kind.value if isinstance(kind, Const) else context.file.dialect.integer_kind
    min_index = build.cast(build.compare("gt", length, build.ZERO), Type.I64)
    result = context.copy_to_temporary(
        build.cast(build.maximum(extremum_index, min_index), get_integer_type(result_kind, True))
    )
    return result if dim else Array(((build.ONE,),), lambda _: result)


def _reduce_norm(context: Context, type: Type, visit_terms: TermVisitor) -> Expr:
    """Return the Euclidean norm of the terms, scaled against overflow with the same operations as
    gfortran's expansion.
    """
    build_arithmetic, one = context.build_arithmetic, build.real(1.0, type)
    total = context.create_initialized_variable("norm", build.zero(type))
    scale = context.create_initialized_variable("scale", one)

    def accumulate_square(magnitude: Expr) -> None:
        exceeds_scale = context.copy_to_temporary(build.compare("gt", magnitude, scale))
        new_scale = context.copy_to_temporary(build.select(exceeds_scale, magnitude, scale))
        ratio = context.copy_to_temporary(
            build_arithmetic("div", build.select(exceeds_scale, scale, magnitude), new_scale)
        )
        square = build_arithmetic("mul", ratio, ratio)
        rescaled_total = build_arithmetic("add", build_arithmetic("mul", total, square), one)
        context.emit_assignment(
            total,
            build.select(exceeds_scale, rescaled_total, build_arithmetic("add", total, square)),
        )
        context.emit_assignment(scale, new_scale)

    visit_terms(
        lambda term: accumulate_square(
            context.copy_to_temporary(context.build_math_call("fabs", term))
        )
    )
    return build_arithmetic("mul", scale, context.build_math_call("sqrt", total))


def _lower_norm2(context: Context, terms: Value | None, dim: Value | None) -> Value:
    if dim and len(require_array(terms).extents) > 1:
        raise UnsupportedConstruct("it uses NORM2 with a DIM argument")
    return _lower_reduction(_reduce_norm, context, terms)


def _lower_count(
    context: Context, mask: Value | None, dim: Value | None, kind: Value | None
) -> Value:
    result_kind = kind.value if isinstance(kind, Const) else context.file.dialect.integer_kind
    ones = map_elementwise(
        context, lambda x: build.cast(x, get_integer_type(result_kind, True)), require_array(mask)
    )
    return _lower_reduction(partial(_accumulate_terms, "add"), context, ones, dim)


def _lower_dot_product(context: Context, left: Value | None, right: Value | None) -> Value:
    def multiply_pair(a: Expr, b: Expr) -> Expr:
        return _multiply_elements(context, Op("conj", (a,), a.type) if a.type.is_complex else a, b)

    terms = map_elementwise(context, multiply_pair, require_array(left), require_array(right))
    return _lower_reduction(partial(_accumulate_terms, "add"), context, terms)


def _multiply_elements(context: Context, left: Expr, right: Expr) -> Expr:
    if left.type is Type.BOOL:
        raise UnsupportedConstruct("it uses MATMUL or DOT_PRODUCT on logical arrays")
    return context.build_arithmetic("mul", *unify_types(left, right))


def _lower_matmul(context: Context, first: Value | None, second: Value | None) -> Value:
    if context.file.dialect.calls_blas:
        raise UnsupportedConstruct("its MATMUL calls BLAS under -fexternal-blas")
    left = materialize_if_expensive(context, first)
    right = materialize_if_expensive(context, second)
    row_rank = len(left.extents) - 1

    def build_product_term(indices: Indices) -> Expr:
        return _multiply_elements(
            context,
            left.get_element(indices[: row_rank + 1]),
            right.get_element(indices[row_rank:]),
        )

    extents = (*left.extents[:-1], left.extents[-1] + right.extents[0], *right.extents[1:])
    terms = left.remap_elements(extents, build_product_term, right)
    if infer_element_type(context, terms).is_floating:  # `host_code` sets the upper limit later.
        product_count = build.multiply_all(context.unify_extents(extents))
        reason = "MATMUL is small enough for gfortran to inline it"
        context.assume_range(
            product_count, Type.I64.min_value, Type.I64.max_value, reason, GuardKind.INLINED_MATMUL
        )
    return _lower_reduction(partial(_accumulate_terms, "add"), context, terms, Const(row_rank + 1))


def _lower_transpose(_: Context, matrix: Value | None) -> Value:
    array = require_array(matrix)
    return array.remap_elements(
        array.extents[::-1], lambda indices: array.get_element(indices[::-1])
    )


def _lower_spread(
    context: Context, source: Value | None, dim: Value | None, copies: Value | None
) -> Value:
    rank = len(source.extents) + 1 if isinstance(source, Array) else 1
    axis, count = _resolve_axis(context, dim, rank), (build.cast(require_scalar(copies), Type.I64),)
    if not isinstance(source, Array):
        value = context.copy_to_temporary(require_scalar(source))
        return Array((count,), lambda _: value)
    array = materialize_if_expensive(context, source)
    extents = (*array.extents[:axis], count, *array.extents[axis:])
    return array.remap_elements(
        extents, lambda indices: array.get_element([*indices[:axis], *indices[axis + 1 :]])
    )


def _evaluate_scalar_once(context: Context, value: Value) -> Value:
    return value if isinstance(value, Array) else context.copy_to_temporary(value)


def _lower_cshift(
    context: Context, source: Value | None, amount: Value | None, dim: Value | None
) -> Value:
    array = require_array(source)
    axis = _resolve_axis(context, dim, len(array.extents))
    (length,) = context.unify_extents(array.extents[axis : axis + 1])
    is_short = isinstance(amount, Const) and abs(amount.value) <= 8
    if isinstance(amount, Const) and is_short:
        # The optimizer peels such a shift off the ends of the loop.
        reason = f"the array of CSHIFT has an extent of at least {abs(amount.value)}"
        context.assume_range(length, abs(amount.value), Type.I64.max_value, reason)
        shift: Value = build.add(length, amount.value) if amount.value < 0 else Const(amount.value)
    else:
        modulus = build.maximum(length, 1)

        def normalize_shift(distance: Expr) -> Expr:
            remainder = build.op("rem", (build.cast(distance, Type.I64), modulus), Type.I64)
            return build.op("rem", (build.add(remainder, modulus), modulus), Type.I64)

        shift = _evaluate_scalar_once(
            context, map_elementwise(context, normalize_shift, amount or build.ZERO)
        )

    def get_shifted_element(indices: Indices) -> Expr:
        distance = get_element(shift, [*indices[:axis], *indices[axis + 1 :]])
        # The optimizer cannot prove that the normalized shift is non-negative.
        shifted_index = build.add(
            indices[axis], distance if is_short else build.maximum(distance, 0)
        )
        wrapped_index = build.op("rem", (shifted_index, length), Type.I64)
        return array.get_element([*indices[:axis], wrapped_index, *indices[axis + 1 :]])

    return array.remap_elements(array.extents, get_shifted_element, shift)


def _lower_eoshift(
    context: Context,
    source: Value | None,
    amount: Value | None,
    boundary_argument: Value | None,
    dim: Value | None,
) -> Value:
    array = require_array(source)
    axis = _resolve_axis(context, dim, len(array.extents))
    (length,), type = (
        context.unify_extents(array.extents[axis : axis + 1]),
        infer_element_type(context, array),
    )
    shift = _evaluate_scalar_once(context, amount or build.ZERO)
    boundary = _evaluate_scalar_once(context, boundary_argument or build.zero(type))

    def get_shifted_element(indices: Indices) -> Expr:
        other_indices = [*indices[:axis], *indices[axis + 1 :]]
        shifted_index = build.add(
            indices[axis], build.cast(get_element(shift, other_indices), Type.I64)
        )
        bounds_tests = (
            build.compare("ge", shifted_index, build.ZERO),
            build.compare("lt", shifted_index, length),
        )
        result = context.create_initialized_variable(
            "shifted", build.cast(get_element(boundary, other_indices), type)
        )
        source_indices = [*indices[:axis], shifted_index, *indices[axis + 1 :]]
        context.emit_conditional(
            build.all_of(bounds_tests),
            lambda: context.emit_assignment(result, array.get_element(source_indices)),
        )
        return result

    return array.remap_elements(array.extents, get_shifted_element, shift, boundary)


TRANSFORMATIONAL_INTRINSICS: dict[str, Callable[..., Value]] = {
    "sum": partial(_lower_reduction, partial(_accumulate_terms, "add")),
    "product": partial(_lower_reduction, partial(_accumulate_terms, "mul")),
    "maxval": partial(_lower_reduction, partial(_reduce_extremum, "max")),
    "minval": partial(_lower_reduction, partial(_reduce_extremum, "min")),
    "any": partial(_lower_reduction, partial(_reduce_logical, True)),
    "all": partial(_lower_reduction, partial(_reduce_logical, False)),
    "maxloc": partial(_lower_extremum_location, "max"),
    "minloc": partial(_lower_extremum_location, "min"),
    "norm2": _lower_norm2,
    "count": _lower_count,
    "dot_product": _lower_dot_product,
    "matmul": _lower_matmul,
    "transpose": _lower_transpose,
    "spread": _lower_spread,
    "cshift": _lower_cshift,
    "eoshift": _lower_eoshift,
}
