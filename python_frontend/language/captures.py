"""Conversion of the Python objects that a kernel reads to symbolic values, with an access path for
each.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cmp_to_key
from typing import Any

import numpy as np

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Var
from sdfg.ir.nodes import Tasklet
from sdfg.ir.types import Type
from sdfg.python_frontend import input_guards
from sdfg.python_frontend.arrays.builder import READ_ONLY_MESSAGE, KernelContext
from sdfg.python_frontend.arrays.materialize import as_array
from sdfg.python_frontend.arrays.values import (
    MAX_EXTENT,
    Array,
    Buffer,
    CapturedObject,
    ListValue,
    Scalar,
    Value,
    as_scalar,
    compute_dense_strides,
    create_view,
)
from sdfg.python_frontend.dtypes import get_ir_type
from sdfg.python_frontend.errors import (
    TranslationError,
    UnsupportedOverflowError,
    create_unsupported_error,
)
from sdfg.python_frontend.input_guards import ABSENT, GuardKind, Input, Layout, Overlap

MAX_INPUTS = 4096
MAX_LIST_LENGTH = 256
MAX_CONSTANT_ARRAY_SIZE = 4096


@dataclass(frozen=True)
class FrameInput:
    """An input whose value is passed in the frame, starting at `slot`."""

    input_index: int
    slot: int
    buffer: Buffer | None
    is_writable: bool = False


class CaptureTracker:
    def __init__(
        self, cx: KernelContext, roots: Sequence[Any], overlap: Overlap = Overlap.DISJOINT
    ) -> None:
        self._cx, self._overlap = cx, overlap
        self.objects = list(roots)
        guard_kinds = (GuardKind.TYPE, GuardKind.LENGTH, GuardKind.LENGTH)[: len(roots)]
        self.inputs = [
            Input(-1, "", False, index > 0, guard_kind, "")
            for index, guard_kind in enumerate(guard_kinds)
        ]
        self.symbols: dict[str, Value] = {}  # The sizes that a native caller passes.
        self.slots: list[Var] = []
        self.frame_inputs: list[FrameInput] = []
        self._values_by_path: dict[tuple[int, str | int, bool], Value] = {}

    def get_root(self, input_index: int) -> CapturedObject:
        return CapturedObject(self.objects[input_index], input_index)

    def read_attribute(self, owner: CapturedObject, name: str) -> Value:
        return self.read_member(owner, name, True, name)

    def has_read(self, owner: CapturedObject, name: str) -> bool:
        return (owner.input_index, name, True) in self._values_by_path

    def has_stores(self) -> bool:
        return any(
            frame_input.buffer and frame_input.buffer.is_written
            for frame_input in self.frame_inputs
        )

    def read_member(
        self, owner: CapturedObject, key: str | int, is_attribute: bool, name: str = ""
    ) -> Value:
        """Return the attribute or item `key` of `owner`, or ABSENT, and record it as an input.

        `name` names the IR variables for it.
        """
        path = (owner.input_index, key, is_attribute)
        if path not in self._values_by_path:
            if len(self.inputs) >= MAX_INPUTS:
                raise create_unsupported_error(
                    f"reading more than {MAX_INPUTS} objects", "store them in arrays"
                )
            member = input_guards.read_member(owner.object, key, is_attribute)
            is_argument = self.inputs[owner.input_index].is_argument
            guard_kind, fingerprint = input_guards.classify_input(member, is_argument)
            self.inputs.append(Input(*path, is_argument, guard_kind, fingerprint))
            self.objects.append(member)
            captured = CapturedObject(member, len(self.inputs) - 1)
            self._values_by_path[path] = self._convert_object(
                captured, guard_kind, name or str(key)
            )
        return self._values_by_path[path]

    def _convert_object(self, captured: CapturedObject, guard_kind: GuardKind, name: str) -> Value:
        value = captured.object
        match guard_kind:
            case GuardKind.NUMBER:
                return self._convert_number(captured, name)
            case GuardKind.ARRAY:
                return self._convert_array(captured, name)
            case GuardKind.LENGTH if type(value) in (tuple, list) and not name.startswith("__"):
                return self.read_items(captured, name)
            case GuardKind.VALUE if isinstance(value, Enum) and not isinstance(
                value, int | float | str
            ):
                return captured
            case GuardKind.VALUE if not isinstance(value, type) or input_guards.is_library_object(
                value
            ):
                return value
        return ABSENT if value is ABSENT else captured

    def read_items(self, sequence: CapturedObject, name: str) -> Value:
        container = sequence.object
        if len(container) > MAX_LIST_LENGTH:
            raise create_unsupported_error(
                f"a list of more than {MAX_LIST_LENGTH} items", "pass np.asarray() of it"
            )
        parts = (self.read_member(sequence, index, False, name) for index in range(len(container)))
        return ListValue(parts) if isinstance(container, list) else tuple(parts)

    def _add_slot(
        self, name: str, type: Type, sample_value: int | None = None, minimum: int | None = None
    ) -> Var:
        self.slots.append(
            self._cx.constraints.add_parameter(
                self._cx.create_variable(name, type), sample_value, minimum
            )
        )
        return self.slots[-1]

    def _convert_number(self, captured: CapturedObject, name: str) -> Value:
        sample = as_scalar(captured.object)
        if sample.is_weak and sample.type is Type.U64:
            raise TranslationError(f"{name} is too large for 64 bits", UnsupportedOverflowError)
        self.frame_inputs.append(FrameInput(captured.input_index, len(self.slots), None))
        value = sample.expr.value if isinstance(sample.expr, Const) else None
        scalar = wrap_parameter(self._cx, self._add_slot(name, sample.type, value), sample.is_weak)
        return replace(scalar, subclass=sample.subclass)

    def _convert_array(self, captured: CapturedObject, name: str) -> Value:
        array = input_guards.as_ndarray(captured.object)
        assert array is not None
        if max(array.shape, default=0) > MAX_EXTENT:
            raise TranslationError(
                f"{name} has an axis of more than {MAX_EXTENT} elements", ValueError
            )
        type = get_ir_type(array.dtype)
        layout = input_guards.get_layout(array)
        first_slot = len(self.slots)
        pointer = self._add_slot(name, Type.PTR)
        shape: tuple[Expr, ...] = tuple(
            self._add_slot(f"{name}_size{axis}", Type.I64, extent, 0)
            for axis, extent in enumerate(array.shape)
        )
        strides: tuple[Expr, ...] = tuple(
            self._add_slot(f"{name}_stride", Type.I64, step) for step in array.strides
        )
        order = list(range(array.ndim))[:: -1 if layout is Layout.FORTRAN else 1]
        if layout >= Layout.ROWS:
            sorted_count = array.ndim - (layout is Layout.ROWS)
            order[:sorted_count] = self._sort_axes(strides[:sorted_count])
        shape, strides = (tuple(values[axis] for axis in order) for values in (shape, strides))
        if layout is Layout.ROWS:
            strides = (*strides[:-1], Const(type.size))
        elif layout is not Layout.STRIDED:
            strides = compute_dense_strides(shape, type)
        buffer = self._cx.create_buffer(pointer, shape, strides, type)
        buffer.is_argument = True
        if layout >= Layout.ROWS and array.ndim > 1:
            are_zero = (
                self._cx.constraints.specialize_value(build.negate(build.cast_to_bool(x)))
                for x in strides
            )
            buffer.broadcast_dimensions = frozenset(x for x, zero in enumerate(are_zero) if zero)
        if not array.flags.writeable:
            buffer.store_error = TranslationError(READ_ONLY_MESSAGE, ValueError)
        if self._overlap:
            buffer.overlaps_itself = self._overlap is Overlap.WITHIN_ARRAY and layout >= Layout.ROWS
            for other in filter(None, (frame_input.buffer for frame_input in self.frame_inputs)):
                buffer.add_alias(other)
        self.frame_inputs.append(
            FrameInput(captured.input_index, first_slot, buffer, array.flags.writeable)
        )
        return create_view(buffer).permute_axes([order.index(axis) for axis in range(array.ndim)])

    def _sort_axes(self, strides: Sequence[Expr]) -> list[int]:
        """Return the axes in descending order of `strides` in the current call, and add guards for
        that order.
        """
        magnitudes = [build.maximum(x, build.sub(build.ZERO, x)) for x in strides]

        def compare_axes(first: int, second: int) -> int:
            outer, inner = sorted((first, second))
            is_shorter = build.compare("lt", magnitudes[outer], magnitudes[inner])
            is_inverted = build.all_of((is_shorter, build.cast_to_bool(strides[outer])))
            return (
                second - first
                if self._cx.constraints.specialize_value(is_inverted)
                else first - second
            )

        return sorted(range(len(strides)), key=cmp_to_key(compare_axes))


class ConstantCaptureTracker(CaptureTracker):
    """A tracker for native kernels, which compiles the captured globals in as constants."""

    def _convert_number(self, captured: CapturedObject, name: str) -> Value:
        return captured.object

    def _convert_array(self, captured: CapturedObject, name: str) -> Value:
        array = np.asarray(captured.object)
        if array.size > MAX_CONSTANT_ARRAY_SIZE:
            raise create_unsupported_error(
                f"the global array {name}, with {array.size} elements where the limit is "
                f"{MAX_CONSTANT_ARRAY_SIZE},",
                "make it a parameter",
            )
        return ConstantArray(array)


@dataclass(frozen=True, eq=False)
class ConstantArray:
    """A constant array, which is materialized at each use."""

    array: np.ndarray[Any]

    def materialize(self, cx: KernelContext) -> Array:
        def convert_to_tuples(part: Any) -> Value:
            return tuple(map(convert_to_tuples, part)) if np.ndim(part) else part

        result = as_array(cx, convert_to_tuples(self.array), get_ir_type(self.array.dtype))
        if result.buffer:
            result.buffer.store_error = create_unsupported_error(
                "a store to a global array", "make it a parameter"
            )
        return result


def wrap_parameter(cx: KernelContext, var: Var, is_weak: bool) -> Scalar:
    """Return the parameter `var` as a scalar.

    An integer within MAX_EXTENT takes part in size constraints. A larger one is copied, which hides
    it from them.
    """
    if var.type is not Type.I64:
        return Scalar(var, is_weak)
    if cx.constraints.guard_magnitude(var):
        return Scalar(var, is_weak, (-MAX_EXTENT, MAX_EXTENT))
    copy = cx.create_variable(var.shown, var.type)
    cx.setup_nodes.append(Tasklet(copy, var, cx.loc))
    return Scalar(copy, is_weak)
