"""The attributes of arrays and scalars, such as `shape`, `T` and `real`."""

from dataclasses import replace
from functools import partial

import numpy as np

from sdfg.ir import build
from sdfg.ir.expressions import Expr, Field
from sdfg.ir.types import Type
from sdfg.python_frontend.arrays import ufunc_scalars
from sdfg.python_frontend.arrays.builder import KernelContext
from sdfg.python_frontend.arrays.materialize import as_array, get_memlet
from sdfg.python_frontend.arrays.values import (
    Array,
    BoundMethod,
    MaskedSelection,
    Scalar,
    Shape,
    Value,
    as_scalar,
    describe_value,
    is_number,
    wrap_size,
)
from sdfg.python_frontend.dtypes import DTYPES
from sdfg.python_frontend.errors import create_unsupported_error, evaluate_constant, is_symbolic
from sdfg.python_frontend.library import decompositions, shapes
from sdfg.python_frontend.library.registry import METHODS, register_function


def is_method(name: str) -> bool:
    return name in METHODS or name in decompositions.METHODS


def get_attribute(cx: KernelContext, owner: Value, name: str) -> Value:
    is_data = isinstance(owner, Array | MaskedSelection | Scalar)
    if (is_data or is_number(owner)) and name in METHODS:
        return BoundMethod(METHODS[name], owner)
    if is_data and name in decompositions.METHODS:
        return BoundMethod(getattr(np, name), owner)
    if isinstance(owner, tuple):
        raise create_unsupported_error(
            f"{name} of a list or a tuple", "allocate an array with np.empty, and fill it"
        )
    if not is_data:
        if is_symbolic(owner):
            raise create_unsupported_error(
                f"{name} of {describe_value(owner)}", "keep it in a variable"
            )
        value = evaluate_constant(getattr, owner, name)
        if isinstance(value, np.ndarray) or (isinstance(value, list) and not name.startswith("__")):
            raise create_unsupported_error(
                f"{name} of {describe_value(owner)}", "pass it as an argument"
            )
        return value
    if name in ("real", "imag"):
        return get_component(name, cx, owner)
    array = as_array(cx, owner)
    match name:
        case "shape":
            return tuple(map(wrap_size, array.shape))
        case "size":
            return wrap_size(array.size)
        case "nbytes":
            return wrap_size(build.mul(array.size, array.type.size))
        case "ndim":
            return array.rank
        case "dtype":
            return DTYPES[array.type]
        case "itemsize":
            return array.type.size
        case "T":
            return shapes.transpose(cx, array) if array.rank else owner
        case "mT":
            return shapes.swapaxes(cx, array, -1, -2)
    raise create_unsupported_error(
        f"the attribute {name} of {describe_value(owner)}", "write it as a loop, or use it outside"
    )


def get_component(name: str, cx: KernelContext, val: Value) -> Value:
    """Return the real or the imaginary component of `val`, as `name` selects."""
    function = ufunc_scalars.get_real_part if name == "real" else ufunc_scalars.get_imag_part
    if is_number(val):
        scalar = as_scalar(val)
        is_python_bool = scalar.is_weak and scalar.type is Type.BOOL
        return Scalar(
            function(build.cast(scalar.expr, Type.I64) if is_python_bool else scalar.expr),
            scalar.is_weak,
        )
    array = as_array(cx, val)
    type = array.type.component
    if name == "real" and not array.type.is_complex:
        return array
    if not (array.buffer and array.type.is_complex):
        return replace(array.map_elements(type, function), is_read_only=not array.type.is_complex)

    def get_component_memlet(indices: Shape) -> Expr:
        memlet = get_memlet(array, indices)
        return replace(
            memlet, path=(*memlet.path, Field(type.size if name == "imag" else 0, name)), type=type
        )

    return replace(array, type=type, get_element=get_component_memlet)


def _get_array_attribute(name: str, cx: KernelContext, a: Value) -> Value:
    return get_attribute(cx, as_array(cx, a), name)


for _name in ("real", "imag"):
    register_function(getattr(np, _name))(partial(get_component, _name))
for _name in ("shape", "size", "ndim"):
    register_function(getattr(np, _name))(partial(_get_array_attribute, _name))
