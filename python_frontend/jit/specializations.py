"""A kernel specialization, as the cache stores it and as the C extension receives it."""

import sys
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from importlib import import_module
from typing import Any, NoReturn

import numpy as np

from sdfg.ir.types import SLOT_BYTES, Type
from sdfg.python_frontend.dtypes import DTYPES
from sdfg.python_frontend.input_guards import GuardKind, Input, Overlap, as_ndarray, get_layout

type DispatchEntry = tuple[bytes, tuple[Any, ...], Any]


class ResultTag(IntEnum):
    """The tags in the encoding of a kernel's result. The values match those in extension.c."""

    NONE = 0
    TEXT = 1
    TUPLE = 2
    LIST = 3
    PYTHON = 4
    NUMPY = 5
    ARRAY = 6
    READ_ONLY_ARRAY = 7
    VARIANTS = 8


@dataclass(frozen=True)
class Slot:
    index: int
    type: Type


@dataclass(frozen=True)
class RaisedException:
    """An exception that a kernel may raise. Its class is the input `input_index`, or else
    `module.name`.
    """

    input_index: int | None
    module: str
    name: str
    message: str
    details: tuple[Slot, ...]
    location: str


@dataclass(frozen=True)
class FrameLayout:
    """The assignment of a call's inputs and results to frame slots."""

    inputs: tuple[Input, ...]
    slots: tuple[int, ...]  # The first slot of each input.
    written_inputs: tuple[int, ...]  # Indices into `inputs`.
    read_only_inputs: tuple[int, ...]  # Indices of the inputs for which a store raises ValueError.
    raised_errors: int  # The bit mask from `get_raised_errors`.
    overlap: Overlap
    slot_count: int
    exception_slot: int  # The slot that holds the exception code.
    exceptions: tuple[RaisedException, ...]
    results: tuple[int, ...]
    strings: tuple[str, ...]
    on_device: bool

    def create_dispatch_entry(self, region_index: int, objects: Sequence[Any]) -> DispatchEntry:
        """Encode this layout as the C extension's entry for the code at `region_index`.

        `objects` are the resolved inputs of a call that passes the guards.
        """
        conditions = (self.overlap, self.on_device, self.raised_errors)
        table = array(
            "q", (region_index, self.slot_count, self.exception_slot, *conditions, len(self.inputs))
        )
        expected: list[Any] = []
        for index, (entry, value) in enumerate(zip(self.inputs, objects, strict=True)):
            array_guard = (0, len(value) if entry.guard_kind is GuardKind.LENGTH else 0, 0)
            if entry.guard_kind is GuardKind.ARRAY and (view := as_ndarray(value)) is not None:
                array_guard = (np.dtype(view.dtype.str).num, view.ndim, get_layout(view))
            access = (entry.parent, entry.is_attribute, entry.guard_kind, self.slots[index])
            table.extend(
                (
                    *access,
                    *array_guard,
                    index in self.written_inputs,
                    index in self.read_only_inputs,
                )
            )
            key = sys.intern(entry.key) if isinstance(entry.key, str) else entry.key
            expected += key, value if entry.guard_kind is GuardKind.VALUE else type(value)
        table.extend(self.results)
        return (
            table.tobytes(),
            (*expected, *self.strings),
            partial(self._raise_exception, expected[1::2]),
        )

    def _raise_exception(self, expected: Sequence[Any], frame: bytes) -> NoReturn:
        def read_slot(slot: Slot) -> Any:
            return np.frombuffer(frame, DTYPES[slot.type], 1, slot.index * SLOT_BYTES).item()

        exception = self.exceptions[read_slot(Slot(self.exception_slot, Type.I32)) - 1]
        error_type = (
            getattr(import_module(exception.module), exception.name)
            if exception.input_index is None
            else expected[exception.input_index]
        )
        error = (
            error_type(exception.message.format(*map(read_slot, exception.details)))
            if exception.message
            else error_type()
        )
        error.add_note(f"in the kernel, at {exception.location}")
        raise error


@dataclass(frozen=True)
class Specialization:
    frame: FrameLayout
    speculates: bool  # If false, the code has no size guards and accepts any sizes.
    library: str
    symbol: str
