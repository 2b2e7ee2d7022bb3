"""Dispatch of library calls to their implementations, including the `out` argument."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from sdfg.ir.types import Type
from sdfg.python_frontend.arrays.assignment import store_array, store_ufunc_result
from sdfg.python_frontend.arrays.broadcasting import as_operand
from sdfg.python_frontend.arrays.builder import KernelContext
from sdfg.python_frontend.arrays.materialize import as_array, materialize_array
from sdfg.python_frontend.arrays.promotion import find_common_type, get_element_type
from sdfg.python_frontend.arrays.shape_checks import check_same_shape
from sdfg.python_frontend.arrays.values import (
    Array,
    MaskedSelection,
    Scalar,
    Value,
    describe_value,
    is_number,
)
from sdfg.python_frontend.dtypes import DTYPES
from sdfg.python_frontend.errors import (
    TranslationError,
    create_unsupported_error,
    evaluate_constant,
    is_symbolic,
)
from sdfg.python_frontend.library import (  # noqa: F401 - Imported to fill the registry.
    contractions,
    creation,
    diagonals,
    iteration,
    joining,
    python_builtins,
    python_math,
    rearranging,
    reductions,
    reshaping,
    shapes,
    ufuncs,
)
from sdfg.python_frontend.library.registry import FUNCTIONS, METHODS

_TYPE_QUERIES = (np.dtype, np.finfo, np.iinfo, np.issubdtype, np.promote_types, str)
_MUTATING_FUNCTIONS = (np.copyto, np.fill_diagonal)
# Functions whose result depends on the value of a number, but not on its type.
_TYPE_INSENSITIVE_FUNCTIONS = (bool, complex, float, int, range, round, np.empty, np.zeros, np.ones)
_ADVICE = {
    "print": "return the values, and print them outside",
    "append": "allocate the whole array with np.empty, and fill it",
    "vectorize": "call the function in a for loop",
}


def may_store(function: Any, argument_count: int) -> bool:
    return function in _MUTATING_FUNCTIONS or argument_count > 2 or function not in FUNCTIONS


def is_variant_independent(function: Any, numbers: Sequence[Scalar]) -> bool:
    """Return whether `function` gives the same result for each variant of `numbers` as for their
    storage type.
    """
    is_by_value = (
        function in _TYPE_INSENSITIVE_FUNCTIONS or getattr(function, "__module__", None) == "math"
    )
    needs_integers = function in (range, np.empty, np.zeros, np.ones)
    return is_by_value and all(
        x.type.is_integer and x.type in DTYPES
        if needs_integers
        else x.type in (Type.F32, Type.F64, Type.I32, Type.I64)
        for x in numbers
    )


def check_arguments(
    function: Callable[..., Any], name: str, /, *args: Any, **keywords: Any
) -> None:
    try:
        inspect.signature(function).bind(*args, **keywords)
    except TypeError as error:
        parameter_names = [x for x in inspect.signature(function).parameters if x != "cx"]
        advice = f"its parameters here are {', '.join(parameter_names)}"
        raise create_unsupported_error(f"this call of {name} ({error})", advice) from None


def call_library_function(
    cx: KernelContext, function: Value, args: Sequence[Value], keywords: Mapping[str, Value]
) -> Value:
    name = _get_function_name(function)
    if is_symbolic(function) and not isinstance(function, Array | Scalar):
        raise create_unsupported_error(
            f"calling {describe_value(function)}", "call a plain function or a lambda"
        )
    if not callable(function):
        raise TranslationError(f"{describe_value(function)} is not callable", TypeError)
    if function is np.result_type:
        return DTYPES[find_common_type([_convert_for_promotion(cx, x) for x in args])]
    if function in _TYPE_QUERIES and not is_symbolic((*args, *keywords.values())):
        return evaluate_constant(function, *args, **keywords)
    implementation = function if function in METHODS.values() else _find_implementation(function)
    if implementation is None:
        module = getattr(function, "__module__", None) or "builtins"
        advice = _ADVICE.get(name, "write it as a loop, or call it outside and pass its result")
        raise create_unsupported_error(f"{module}.{name}".removeprefix("builtins."), advice)
    keywords = dict(keywords)
    out = keywords.pop("out", None)
    if isinstance(function, np.ufunc) and len(args) == function.nin + 1:
        *args, out = args
    check_arguments(implementation, name, cx, *args, **keywords)
    if out is None:
        return implementation(cx, *args, **keywords)
    out = out[0] if isinstance(out, tuple) and len(out) == 1 else out
    if not isinstance(out, Array | MaskedSelection):
        raise create_unsupported_error(f"{describe_value(out)} as `out`", "pass an array")
    out = materialize_array(cx, as_array(cx, out))
    is_ufunc = isinstance(function, np.ufunc) and function is not np.matmul
    if is_ufunc or implementation is ufuncs.clip or name == "outer":
        store_ufunc_result(cx, out, implementation(cx, *args, **keywords))
    else:
        _call_with_output(
            cx, inspect.signature(implementation).bind(cx, *args, **keywords), implementation, out
        )
    return out


def _get_function_name(function: Value) -> str:
    """Return the name of `function` in the user's code, also if it implements a method."""
    method_names = (name for name, method in METHODS.items() if method is function)
    return next(method_names, getattr(function, "__name__", ""))


def _convert_for_promotion(cx: KernelContext, value: Value) -> Value:
    if is_number(value) or isinstance(value, Array | MaskedSelection):
        return as_operand(cx, value)
    return DTYPES[creation.parse_dtype(value)].type()


def _call_with_output(
    cx: KernelContext,
    arguments: inspect.BoundArguments,
    implementation: Callable[..., Value],
    out: Array,
) -> None:
    """Call `implementation` on `arguments`, and store the result in `out`.

    A sum or a product accumulates in the type of `out` if that is wider than the operand's.
    """
    argument_values, function = arguments.arguments, getattr(implementation, "func", implementation)
    (ufunc,) = getattr(implementation, "args", ()) or (None,)
    if function in reductions.ACCUMULATING_FUNCTIONS and argument_values.get("dtype") is None:
        operand = argument_values["a"] = as_operand(cx, argument_values["a"])
        is_logical = ufunc in (np.logical_and, np.logical_or, np.logical_xor)
        if not is_logical and not (
            function is reductions.mean and get_element_type(operand).is_integer
        ):
            argument_values["dtype"] = np.result_type(
                DTYPES[get_element_type(operand)], DTYPES[out.type]
            )
    result = as_array(cx, implementation(*arguments.args, **arguments.kwargs))
    is_rounded = result.type.is_floating and np.can_cast(
        DTYPES[result.type], DTYPES[out.type], "same_kind"
    )
    is_exact = result.type is Type.BOOL and function is not reductions.mean
    is_modular = function in (
        reductions.cumsum,
        reductions.cumprod,
        contractions.matmul,
    ) or ufunc in (np.add, np.multiply)
    is_exact |= (
        is_modular and result.type.is_integer and out.type.is_integer and out.type is not Type.BOOL
    )
    if result.type is not out.type and not (
        function in (*reductions.ACCUMULATING_FUNCTIONS, contractions.matmul)
        and (is_exact or is_rounded)
    ):
        construct = f"an `out` of {DTYPES[out.type]} for a result of {DTYPES[result.type]}"
        raise create_unsupported_error(construct, "assign the result with `out[...] =`")
    check_same_shape(cx, out.shape, result.shape, "`out` and the result differ in shape")
    store_array(cx, out, result)


def _find_implementation(function: Any) -> Callable[..., Value] | None:
    if function in FUNCTIONS:
        return FUNCTIONS[function]
    if isinstance(function, np.ufunc):
        return partial(ufuncs.call_ufunc, function)
    if isinstance(owner := getattr(function, "__self__", None), np.ufunc):
        method = ufuncs.METHODS.get(function.__name__)
        return method and partial(method, owner)
    if isinstance(function, type) and issubclass(function, np.number | np.bool):
        return partial(creation.call_scalar_type, function)
    return None
