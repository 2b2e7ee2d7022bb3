"""A hook's argument frame, built in Python."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sdfg.ir.expressions import Var
from sdfg.ir.types import SLOT_BYTES, Type

_DTYPE_PREFIXES = {"i": "int", "u": "uint", "f": "float", "c": "complex"}
_SPECIAL_DTYPES = {Type.BOOL: "bool", Type.PTR: "uintp", Type.LONG_DOUBLE: "longdouble"}


def get_dtype(type: Type) -> np.dtype[Any]:
    """Return the NumPy dtype for `type`. Integers wider than 8 bytes map to raw bytes."""
    if type.is_integer and type.size > 8:
        return np.dtype(f"V{type.size}")
    return np.dtype(_SPECIAL_DTYPES.get(type) or _DTYPE_PREFIXES[type[0]] + type[1:])


class ArgumentFrame:
    def __init__(self, variables: Sequence[Var]) -> None:
        self.bytes = np.zeros((len(variables) + 1, SLOT_BYTES), np.uint8)
        self._slot_indices = {var: index for index, var in enumerate(variables)}

    @property
    def address(self) -> int:
        return self.bytes.ctypes.data

    def _get_slot(self, var: Var) -> np.ndarray[Any]:
        """Return a typed view of the slot of `var`. All variables outside the frame share one spare
        slot.
        """
        return self.bytes[self._slot_indices.get(var, -1)].view(get_dtype(var.type))

    def __getitem__(self, var: Var) -> Any:
        return self._get_slot(var)[0].item()

    def __setitem__(self, var: Var, value: Any) -> None:
        kinds = "biu" if var.type.is_integer else "biufc" if var.type.is_complex else "biuf"
        if np.ndim(value) or np.asarray(value).dtype.kind not in kinds:
            raise TypeError(f"{var.shown} must be a number that fits {var.type}, not {value!r}")
        self._get_slot(var)[0] = np.asarray(value).item()
