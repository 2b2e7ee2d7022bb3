"""Unpacking of iterables whose length is known at compile time."""

from sdfg.ir import build
from sdfg.ir.expressions import Const
from sdfg.passes.symbolic.polynomial import simplify_index
from sdfg.python_frontend.arrays.values import CapturedObject, Value, describe_value
from sdfg.python_frontend.errors import TranslationError, create_unsupported_error
from sdfg.python_frontend.language.descriptors import find_python_method
from sdfg.python_frontend.language.scope import Scope
from sdfg.python_frontend.library.iteration import convert_to_range

MAX_UNROLL_COUNT = 256


def unpack_iterable(scope: Scope, value: Value, count: int | None = None) -> list[Value]:
    """Return the items of the iterable `value`, whose length is a compile-time constant or must
    equal `count`.
    """
    if isinstance(value, CapturedObject) and isinstance(value.object, tuple):
        if find_python_method(value.object, "__iter__"):
            raise create_unsupported_error(
                f"iterating over {describe_value(value)}", "pass tuple() of it"
            )
        value = scope.captures.read_items(value, "item")
    if not isinstance(value, tuple):
        iteration_range = convert_to_range(scope.cx, value)
        length = iteration_range.trip_count
        if count is not None:
            message = f"wrong number of values to unpack (expected {count}, got {{0}})"
            scope.cx.emit_check(
                build.compare("eq", length, Const(count)), ValueError, message, length
            )
        elif (
            count := scope.cx.constraints.specialize_value(length)
        ) is None or count > MAX_UNROLL_COUNT:
            raise create_unsupported_error(
                f"a list whose length is a run-time value or exceeds {MAX_UNROLL_COUNT},",
                "fill an array from np.empty in a for loop",
            )
        return [
            iteration_range.get_item(simplify_index(build.add(iteration_range.start, index)))
            for index in range(count)
        ]
    if count is not None and len(value) != count:
        message = f"wrong number of values to unpack (expected {count}, got {len(value)})"
        raise TranslationError(message, ValueError)
    return list(value)
