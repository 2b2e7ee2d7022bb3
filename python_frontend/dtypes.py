"""The mapping between NumPy dtypes and IR types."""

from typing import Any

import numpy as np

from sdfg.ir.types import Type
from sdfg.python_frontend.errors import create_unsupported_error

_KIND_NAMES = {"i": "int", "u": "uint", "f": "float", "c": "complex"}
_TYPES_WITHOUT_DTYPE = (Type.I128, Type.U128, Type.LONG_DOUBLE, Type.PTR)

DTYPES: dict[Type, np.dtype[Any]] = {
    type: np.dtype(bool if type is Type.BOOL else f"{_KIND_NAMES[type[0]]}{type[1:]}")
    for type in Type
    if type not in _TYPES_WITHOUT_DTYPE
}
TYPES = {dtype: type for type, dtype in DTYPES.items()}
PYTHON_TYPES: dict[type, Type] = {
    bool: Type.BOOL,
    int: Type.I64,
    float: Type.F64,
    complex: Type.C128,
}


def get_ir_type(dtype: np.dtype[Any]) -> Type:
    if dtype not in TYPES:
        raise create_unsupported_error(
            f"the element type {dtype}",
            "convert with astype to a native bool, integer, float32, float64 or complex type",
        )
    return TYPES[dtype]
