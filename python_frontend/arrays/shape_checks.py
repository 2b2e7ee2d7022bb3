"""Checks that shapes are equal or broadcastable, with NumPy's error messages."""

from sdfg.ir import build
from sdfg.ir.expressions import Expr
from sdfg.python_frontend.arrays.builder import KernelContext
from sdfg.python_frontend.arrays.values import Shape
from sdfg.python_frontend.errors import TranslationError


def format_shapes(*shapes: Shape) -> tuple[list[str], list[Expr]]:
    """Return a format string for each of `shapes` in NumPy's notation, and the extents that fill
    their fields.
    """
    extents: list[Expr] = []
    texts = []
    for shape in shapes:
        fields = [f"{{{len(extents) + axis}}}" for axis in range(len(shape))]
        texts.append(f"({fields[0]},)" if len(fields) == 1 else f"({','.join(fields)})")
        extents += shape
    return texts, extents


def check_same_shape(
    cx: KernelContext,
    first: Shape,
    second: Shape,
    message: str,
    error_type: type[Exception] = ValueError,
) -> None:
    if len(first) != len(second):
        raise TranslationError(f"{message}: {len(first)} and {len(second)} dimensions", error_type)
    are_equal = build.all_of(build.compare("eq", *pair) for pair in zip(first, second, strict=True))
    texts, extents = format_shapes(first, second)
    cx.emit_check(are_equal, error_type, f"{message}: {' and '.join(texts)}", *extents)


def is_one(extent: Expr) -> Expr:
    return build.compare("eq", extent, build.ONE)


def broadcast_shapes(
    cx: KernelContext, *shapes: Shape, error_type: type[Exception] = ValueError
) -> Shape:
    texts, extents = format_shapes(*shapes)
    message = f"operands could not be broadcast together with shapes {' '.join(texts)}"

    def broadcast_extents(left: Expr, right: Expr) -> Expr:
        if build.ONE in (left, right):
            return left if right == build.ONE else right
        if cx.constraints.ensure_equal(left, right) or cx.constraints.prove_or_guard(is_one(right)):
            return left
        if cx.constraints.prove_or_guard(is_one(left)):
            return right
        are_compatible = build.any_of(
            (build.compare("eq", left, right), is_one(left), is_one(right))
        )
        cx.emit_check(are_compatible, error_type, message, *extents)
        return freeze_extent(cx, build.select(is_one(left), right, left))

    result: list[Expr] = [build.ONE] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis in range(-len(shape), 0):
            result[axis] = broadcast_extents(result[axis], shape[axis])
    return tuple(result)


def freeze_extent(cx: KernelContext, length: Expr) -> Expr:
    """Return the run-time value `length` as an extent, and assume that it is non-negative."""
    length = cx.freeze_value(length, "length")
    cx.constraints.add_assumption(build.compare("ge", length, build.ZERO))
    return length
