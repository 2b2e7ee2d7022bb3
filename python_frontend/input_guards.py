"""The inputs of a kernel (arguments, called functions and globals), and the guards on them.

Each input is an attribute or item of an earlier input, and must pass its guard for a specialization
to apply. The C extension evaluates the guards on every call, so no specialization is stale.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, IntEnum
from types import (
    BuiltinFunctionType,
    CodeType,
    EllipsisType,
    FunctionType,
    ModuleType,
    NoneType,
    WrapperDescriptorType,
)
from typing import Any

import numpy as np

from sdfg.linkstage.support.cache import compute_digest
from sdfg.python_frontend.annotations import Annotation, Size
from sdfg.python_frontend.device_arrays import (
    DeviceView,
    check_lazy_bits,
    create_device_view,
    is_on_device,
)
from sdfg.python_frontend.errors import UnsupportedError

FUNCTION, ARGUMENTS, KEYWORDS = range(3)  # The indices of the root inputs.
ABSENT = object()
ERROR_CATEGORIES = ("divide", "over", "under", "invalid")
_CONSTANT_TYPES = (
    NoneType,
    EllipsisType,
    bool,
    np.bool,
    str,
    Enum,
    np.dtype,
    range,
    Size,
    Annotation,
)
_NUMBER_METHODS = {
    *(name for name, member in vars(int).items() if isinstance(member, WrapperDescriptorType)),
    *("__round__", "__floor__", "__ceil__", "__trunc__", "__array_ufunc__"),
} - {"__repr__", "__hash__"}
_LIBRARY_PACKAGES = ("numpy", "math", "builtins")
_NDARRAY_TYPES = (np.ndarray, np.memmap, DeviceView)


class GuardKind(IntEnum):
    """The test that an input must pass. The values match those in extension.c."""

    TYPE = 0  # Same type.
    VALUE = 1  # Same type and value.
    LENGTH = 2  # Same type and length.
    ABSENT = 3
    NUMBER = 4  # Same type. The value is passed in a slot.
    ARRAY = 5  # Same element type, rank and layout. The descriptor is passed in slots.


class Layout(IntEnum):
    C = 0
    FORTRAN = 1
    ROWS = 2  # Only the last axis is contiguous.
    STRIDED = 3


class Overlap(IntEnum):
    """The memory overlap of the arrays that a kernel writes."""

    DISJOINT = 0
    BETWEEN_ARRAYS = 1  # A written array may alias another array.
    WITHIN_ARRAY = 2  # The elements of a written array may also alias one another.


@dataclass(frozen=True)
class Input:
    parent: int  # -1 for a root input.
    key: str | int
    is_attribute: bool
    is_argument: bool  # Also true inside an argument. Other integers are compile-time constants.
    guard_kind: GuardKind
    fingerprint: str  # The guarded properties, as text that is valid in any process.


def read_member(parent: Any, key: str | int, is_attribute: bool) -> Any:
    try:
        return getattr(parent, str(key)) if is_attribute else parent[key]
    except AttributeError, LookupError, TypeError, ValueError:
        return ABSENT


def hash_code_object(code: CodeType) -> str:
    constants = [
        hash_code_object(x) if isinstance(x, CodeType) else _format_constant(x)
        for x in code.co_consts
    ]
    names = (code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars)
    counts = (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags)
    location = (code.co_filename, code.co_firstlineno, code.co_linetable)
    return compute_digest(code.co_code, constants, names, counts, location)


def _format_constant(constant: object) -> str:
    return repr(sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant)


def as_ndarray(value: Any) -> np.ndarray[Any] | None:
    """Return an ndarray view of the memory of `value`, or None if `value` is not an array."""
    value_type = type(value)
    if value_type in _NDARRAY_TYPES:
        return value  # type: ignore[no-any-return]
    if is_on_device(value):
        return create_device_view(value)
    if isinstance(value, np.ndarray):
        raise UnsupportedError(
            f"the ndarray subclass {value_type.__name__} is not supported in a kernel; "
            + _get_subclass_advice(value)
        )
    if hasattr(value_type, "__dlpack__"):
        check_lazy_bits(value)
        try:
            return np.from_dlpack(value)
        except (BufferError, RuntimeError) as error:
            raise UnsupportedError(
                f"NumPy cannot view this {value_type.__name__}: {error}"
            ) from None
    if hasattr(value_type, "__buffer__") and not isinstance(value, np.generic):
        return np.asarray(memoryview(value))
    return None


def _get_subclass_advice(array: np.ndarray[Any]) -> str:
    """Return advice on passing `array` without losing the state of its ndarray subclass."""
    if isinstance(array, np.ma.MaskedArray):
        return "pass a.data and np.ma.getmaskarray(a) as two arguments, or a.filled(value)"
    if isinstance(array, np.matrix):
        return "pass a.A, write @ for the matrix product *, and note that its rows are then 1-D"
    if array.dtype.names:
        return "pass each field as an argument"
    return "pass its elements as an ndarray, and its other state, such as units, as arguments"


def get_raised_errors() -> int:
    """Return a bit mask of the ERROR_CATEGORIES that the current `np.errstate` sets to "raise"."""
    modes = dict(np.geterr())
    return sum(
        1 << bit for bit, category in enumerate(ERROR_CATEGORIES) if modes[category] == "raise"
    )


def get_layout(array: np.ndarray[Any]) -> Layout:
    if array.flags.c_contiguous or array.flags.f_contiguous:
        return Layout.C if array.flags.c_contiguous else Layout.FORTRAN
    return Layout.ROWS if array.strides[-1] == array.itemsize else Layout.STRIDED


def is_library_object(value: Any) -> bool:
    """Return whether `value` belongs to NumPy, `math` or `builtins`, assumed immutable."""
    if isinstance(value, np.ufunc | BuiltinFunctionType):
        return True
    if isinstance(value, ModuleType):
        return value.__name__.partition(".")[0] in _LIBRARY_PACKAGES
    package = str(getattr(value, "__module__", "")).partition(".")[0]
    return callable(value) and hasattr(value, "__name__") and package in _LIBRARY_PACKAGES


def is_kernel(value: object) -> bool:
    """Return whether `value` is the wrapper that `@sdfg.kernel` creates for a function.

    The test is for the wrapper's globals, since `functools.wraps` copies attributes to other
    wrappers.
    """
    return (
        isinstance(value, FunctionType)
        and value.__globals__.get("__name__") == f"{__package__}.decorator"
        and hasattr(value, "__wrapped__")
    )


def _overrides_operators(value: Any) -> bool:
    """Return whether `value` is a number whose class overrides an operator or a conversion."""
    if not isinstance(value, int | float | complex) or isinstance(value, Enum):
        return False
    bases = (x for x in type(value).__mro__ if not is_library_object(x))
    return any(name in _NUMBER_METHODS for base in bases for name in vars(base))


def classify_input(value: Any, is_argument: bool) -> tuple[GuardKind, str]:
    type_name = f"{type(value).__module__}.{type(value).__qualname__}"
    if value is ABSENT:
        return GuardKind.ABSENT, ""
    if _overrides_operators(value):
        return GuardKind.TYPE, type_name
    if isinstance(value, _CONSTANT_TYPES) or (
        isinstance(value, int | np.integer) and not is_argument
    ):
        return GuardKind.VALUE, f"{type_name} {value!r}"
    if isinstance(value, int | float | complex | np.number):
        return GuardKind.NUMBER, type_name
    if isinstance(value, CodeType):
        return GuardKind.VALUE, hash_code_object(value)
    if isinstance(value, tuple | list):
        return GuardKind.LENGTH, f"{type_name} {len(value)}"
    if isinstance(value, type) or is_library_object(value):
        owner = getattr(getattr(value, "__self__", None), "__name__", "")
        return (
            GuardKind.VALUE,
            f"{type_name} {getattr(value, '__module__', '')} {owner} {value.__name__}",
        )
    if (array := as_ndarray(value)) is not None:
        device = "GPU" if isinstance(array, DeviceView) else "host"
        return GuardKind.ARRAY, f"{array.dtype.str} {array.ndim} {get_layout(array).name} {device}"
    return GuardKind.TYPE, type_name


def resolve_inputs(inputs: Sequence[Input], roots: Sequence[Any]) -> list[Any] | None:
    """Return the object for each of `inputs`, starting from `roots`, or None if a guard fails."""
    objects = list(roots)
    for entry in inputs[len(roots) :]:
        objects.append(read_member(objects[entry.parent], entry.key, entry.is_attribute))
        if classify_input(objects[-1], entry.is_argument) != (entry.guard_kind, entry.fingerprint):
            return None
    return objects
