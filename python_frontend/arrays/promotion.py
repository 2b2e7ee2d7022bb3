"""NumPy's type promotion, in which Python's numbers are weak."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sdfg.ir.types import Type
from sdfg.python_frontend.arrays.values import (
    Array,
    MaskedSelection,
    Scalar,
    Value,
    as_scalar,
    is_number,
)
from sdfg.python_frontend.dtypes import DTYPES, get_ir_type
from sdfg.python_frontend.errors import TranslationError

type Operand = Scalar | Array | MaskedSelection
_WEAK_TYPES: dict[Type, type] = {Type.I64: int, Type.U64: int, Type.F64: float, Type.C128: complex}


def get_element_type(operand: Operand) -> Type:
    return operand.values.type if isinstance(operand, MaskedSelection) else operand.type


def _get_promotion_type(operand: Operand) -> Any:
    type = get_element_type(operand)
    is_weak = isinstance(operand, Scalar) and operand.is_weak and not operand.subclass
    return (_WEAK_TYPES if is_weak and type in _WEAK_TYPES else DTYPES)[type]


def find_common_type(values: Sequence[Value]) -> Type:
    dtypes = (
        _get_promotion_type(as_scalar(value) if is_number(value) else value) for value in values
    )
    return get_ir_type(
        np.result_type(*(dtype() if isinstance(dtype, type) else dtype for dtype in dtypes))
    )


def resolve_signature(
    ufunc: np.ufunc, operands: Sequence[Operand], result_type: Type | None = None
) -> list[Type]:
    """Return the input types and the output type that NumPy resolves for `ufunc` on `operands`.

    `result_type`, if given, fixes the output type.
    """
    dtypes = list(map(_get_promotion_type, operands))
    if all(isinstance(dtype, type) for dtype in dtypes) and not result_type:
        dtypes = [DTYPES[get_element_type(operand)] for operand in operands]
    try:
        fixed_types = (*[None] * ufunc.nin, DTYPES[result_type] if result_type else None)
        return list(map(get_ir_type, ufunc.resolve_dtypes((*dtypes, None), signature=fixed_types)))
    except TypeError as error:
        raise TranslationError(str(error), TypeError) from None
