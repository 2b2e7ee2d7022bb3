"""Compilation of a function's region into a Python callable."""

import ctypes
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from sdfg.ir import build
from sdfg.ir.abi import DescriptorField
from sdfg.ir.expressions import Var
from sdfg.ir.nodes import Allocate, Guard
from sdfg.ir.types import Type
from sdfg.ir.walk import find_nodes, memlets
from sdfg.linkstage.api import shared_libraries
from sdfg.linkstage.api.argument_frame import ArgumentFrame, get_dtype
from sdfg.linkstage.api.function_regions import Signature, create_frame
from sdfg.linkstage.targets.cpu import emit as cpu
from sdfg.passes.analysis.accesses import get_array_name
from sdfg.passes.analysis.points_to import PointsToAnalysis
from sdfg.passes.core.region import Region, create_variable
from sdfg.passes.guards.finalize_prologue import finalize_prologue


class CompiledFunction:
    """A callable that takes the function's parameters and then the globals that it uses, by
    position or by name.

    Sizes that follow from the arrays' shapes are omitted. A call raises ValueError if a guard
    fails.
    """

    def __init__(self, region: Region, signature: Signature) -> None:
        self._signature = signature
        pointers = [var for var in signature.parameters if var.type is Type.PTR]
        self._byte_bounds = {
            var: (create_variable("low"), create_variable("high")) for var in pointers
        }
        self._element_types, self._written_pointers = _collect_pointer_uses(region, pointers)
        bounds_checks = _build_bounds_checks(region, self._byte_bounds.values())
        region = finalize_prologue(replace(region, checks=(*region.checks, *bounds_checks)))
        self._frame = replace(create_frame(region, signature), returns_guard_number=True)
        self._guards = list(find_nodes(region.prologue, Guard))
        symbol, source, helpers = cpu.emit_region(
            region, self._frame, shared_libraries.find_native_toolchain()
        )
        self._function = shared_libraries.load_sources([source, *helpers])[symbol]
        self._function.argtypes = [ctypes.c_void_p]

    @property
    def parameters(self) -> list[str]:
        return [var.shown for var in self._signature.parameters]

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        signature, names = self._signature, self.parameters
        if len(args) > len(names) or keywords.keys() != {*names[len(args) :]}:
            raise TypeError(f"{signature.name} takes {', '.join(names) or 'nothing'}")
        arguments = dict(
            zip(signature.parameters, (*args, *map(keywords.get, names[len(args) :])), strict=True)
        )
        frame, arrays = ArgumentFrame(self._frame.slots), {}
        for var, value in arguments.items():
            if var.type is not Type.PTR:
                frame[var] = value
                continue
            array = arrays[var] = self._convert_array(var, value)
            frame[var] = array.ctypes.data
            frame[self._byte_bounds[var][0]], frame[self._byte_bounds[var][1]] = byte_bounds(array)
        for var, value in self._compute_derived_parameters(arrays).items():
            frame[var] = value
        status = self._function(frame.address)
        if -status > len(self._guards):  # The emitter adds the last guard, for scratch memory.
            raise MemoryError(f"{signature.name} cannot allocate its scratch arrays")
        if status < 0:
            guard = self._guards[-status - 1]
            raise ValueError(f"{guard.loc}: a guard of {signature.name} failed: {guard.reason}")
        results = tuple(frame[var] for var in signature.results)
        return results if results[1:] else next(iter(results), None)

    def _convert_array(self, var: Var, value: Any) -> np.ndarray[Any]:
        types, is_written = self._element_types[var], var in self._written_pointers
        dtype = get_dtype(*types) if len(types) == 1 else None
        if isinstance(value, int | float | complex | np.number) and dtype and not is_written:
            return np.array(value, dtype)  # Fortran passes its scalars by address.
        if not isinstance(value, np.ndarray) or (dtype and value.dtype != dtype):
            raise TypeError(f"{var.shown} must be a NumPy array{f' of {dtype}' if dtype else ''}")
        if is_written and not value.flags.writeable:
            raise ValueError(f"{var.shown} is read-only")
        descriptor_fields = {
            parameter.descriptor_field
            for parameter in self._signature.derived_parameters
            if parameter.array == var
        }
        is_contiguous = value.flags.c_contiguous or (
            value.flags.f_contiguous and not descriptor_fields
        )
        if (
            not (is_contiguous or DescriptorField.STRIDE in descriptor_fields)
            or not value.flags.aligned
        ):
            raise ValueError(f"{var.shown} must be aligned and contiguous")
        return value

    def _compute_derived_parameters(self, arrays: dict[Var, np.ndarray[Any]]) -> dict[Var, int]:
        values: dict[Var, int] = {}
        for parameter in self._signature.derived_parameters:
            array = arrays[parameter.array]
            value = 1  # A lower bound, or the presence flag.
            if parameter.descriptor_field in (DescriptorField.EXTENT, DescriptorField.STRIDE):
                if parameter.axis >= array.ndim:
                    raise ValueError(
                        f"{parameter.array.shown} has {array.ndim} dimensions,"
                        f" but needs at least {parameter.axis + 1}"
                    )
                value = (
                    array.shape
                    if parameter.descriptor_field is DescriptorField.EXTENT
                    else array.strides
                )[parameter.axis]
            if values.setdefault(parameter.var, value) != value:
                raise ValueError(
                    f"{parameter.var.shown} is {values[parameter.var]},"
                    f" but {value} in {parameter.array.shown}"
                )
        return values


def _collect_pointer_uses(
    region: Region, pointers: list[Var]
) -> tuple[dict[Var, set[Type]], set[Var]]:
    """Return the element types that `region` accesses through each of `pointers`, and the pointers
    that it stores through.
    """
    origins = PointsToAnalysis.from_region(region)
    types = {pointer: set[Type]() for pointer in pointers}
    written_pointers = set[Var]()
    promoted_accesses = ((cell.memlet, bool(cell.current)) for cell in region.promoted_scalars)
    for memlet, is_store in (*memlets(region.body), *promoted_accesses):
        for pointer in origins.get_objects(memlet.base) & types.keys():
            assert isinstance(pointer, Var)
            types[pointer].add(memlet.type)
            written_pointers |= {pointer} if is_store else set()
    return types, written_pointers


def _build_bounds_checks(region: Region, byte_bounds: Any) -> Iterator[Guard]:
    """Yield guards that each address range accessed by `region` lies within one argument array.
    `byte_bounds` has the variables for each array's start and end.
    """
    local_pointers = {node.pointer for node in find_nodes(region.body, Allocate)}
    last_field_accesses = {
        (x.container, x.base): x for x, _ in sorted(memlets(region.body), key=lambda x: x[0].offset)
    }
    for memlet in last_field_accesses.values():
        extents = region.extents.get(memlet.container)
        if memlet.base in local_pointers or not isinstance(memlet.base, Var) or extents is None:
            continue
        low = high = build.add(build.cast(memlet.base, Type.I64), memlet.offset)
        for extent, step in zip(extents, memlet.indices, strict=True):
            end_offsets = (build.mul(extent.low, step.stride), build.mul(extent.high, step.stride))
            low = build.add(low, build.minimum(*end_offsets))
            high = build.add(high, build.maximum(*end_offsets))
        is_unused = (build.compare("gt", extent.low, extent.high) for extent in extents)
        is_contained = (
            build.all_of(
                (
                    build.compare("le", start, low),
                    build.compare("le", build.add(high, memlet.type.size), end),
                )
            )
            for start, end in byte_bounds
        )
        reason = f"the subscripts of {get_array_name(memlet)} are within the bounds of its array"
        yield Guard(build.any_of((*is_unused, *is_contained)), reason, region.loc)
