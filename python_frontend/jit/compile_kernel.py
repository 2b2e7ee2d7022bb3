"""Compilation of one kernel specialization: translation, optimization and code generation."""

import sys
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, count
from pathlib import Path
from typing import Any

import numpy as np

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr
from sdfg.ir.nodes import HostCompilerInfo, Location
from sdfg.ir.validate import validate_body
from sdfg.linkstage.api import shared_libraries
from sdfg.linkstage.api.backend_loader import load_backend
from sdfg.linkstage.planning.save_temps import create_stage_writer, get_location_stem
from sdfg.linkstage.results import report
from sdfg.linkstage.results.collect_remarks import build_reports_from_remarks
from sdfg.linkstage.support.cache import compute_digest
from sdfg.linkstage.targets.backend import FunctionBackend
from sdfg.linkstage.targets.frame import Frame
from sdfg.linkstage.toolchain.compile_sources import save_sources
from sdfg.linkstage.toolchain.host_compiler import detect_machine, find_runnable_toolchain
from sdfg.passes.core.compilation import enter_compilation
from sdfg.passes.core.pass_manager import PassManager
from sdfg.passes.core.region import Refusal, Region, Settings
from sdfg.passes.function_optimizer import FunctionOptimizer
from sdfg.python_frontend.arrays.builder import EXCEPTION_CODE, HEAP, KernelContext
from sdfg.python_frontend.arrays.materialize import get_address_and_strides
from sdfg.python_frontend.arrays.values import (
    Array,
    CapturedObject,
    ListValue,
    Scalar,
    Value,
    as_scalar,
    describe_value,
    is_number,
)
from sdfg.python_frontend.arrays.variants import list_variants, narrow_to_variant
from sdfg.python_frontend.device_arrays import is_on_device
from sdfg.python_frontend.dtypes import DTYPES
from sdfg.python_frontend.errors import TranslationError, UnsupportedError, create_unsupported_error
from sdfg.python_frontend.input_guards import (
    ARGUMENTS,
    ERROR_CATEGORIES,
    KEYWORDS,
    Layout,
    Overlap,
    as_ndarray,
    get_layout,
    get_raised_errors,
)
from sdfg.python_frontend.jit.extension import get_process_state
from sdfg.python_frontend.jit.specializations import (
    FrameLayout,
    RaisedException,
    ResultTag,
    Slot,
    Specialization,
)
from sdfg.python_frontend.language.captures import CaptureTracker
from sdfg.python_frontend.lowering.finalize import collect_aliases, finalize_body
from sdfg.python_frontend.lowering.translate import (
    pause_garbage_collection,
    report_errors,
    translate_kernel,
)

_HOST = HostCompilerInfo(vector_bytes=0, rounding_math=False, reads_fp_flags=False)


def compile_specialization(roots: Sequence[Any], speculates: bool, target: str) -> Specialization:
    # A kernel has no host code to fall back on, so --sdfg-host-math does not apply to it.
    backend = load_backend(replace(get_process_state().options, target=target, host_math=False))
    assert isinstance(backend, FunctionBackend)
    on_device = backend.info.has_device_memory
    with pause_garbage_collection(), enter_compilation():
        kernel = _TranslatedKernel(roots, speculates, Overlap.DISJOINT, on_device)
        if overlap := kernel.detect_overlap():
            kernel = _TranslatedKernel(roots, speculates, overlap, on_device)
        with report_errors(kernel.cx):
            return Specialization(kernel.frame, speculates, *_build_library(kernel, backend))


class _TranslatedKernel:
    def __init__(
        self, roots: Sequence[Any], speculates: bool, overlap: Overlap, on_device: bool
    ) -> None:
        function, args, keywords = self._roots = roots
        code = function.__code__
        self.name, self.loc = function.__name__, Location(code.co_filename, code.co_firstlineno, 1)
        cx = self.cx = KernelContext(
            self.loc, speculates, get_process_state().memory, on_device=on_device
        )
        raised_errors = get_raised_errors()
        cx.raised_errors = frozenset(
            x for bit, x in enumerate(ERROR_CATEGORIES) if raised_errors >> bit & 1
        )
        captures = self._captures = CaptureTracker(cx, roots, overlap)
        self.slots, self._strings = captures.slots, list[str]()
        self.slots += (HEAP, EXCEPTION_CODE)
        with report_errors(cx):
            names = (*code.co_varnames[: code.co_argcount], *["argument"] * len(args))
            values = [
                captures.read_member(captures.get_root(ARGUMENTS), index, False, names[index])
                for index in range(len(args))
            ]
            keyword_values = {
                key: captures.read_member(captures.get_root(KEYWORDS), key, False)
                for key in keywords
            }
            result = translate_kernel(cx, captures, values, keyword_values)
            self._check_array_devices(on_device)
            first_result_slot = len(self.slots)
            results = tuple(self._encode_result(result))
            self.body = finalize_body(cx, frozenset(self.slots[first_result_slot:]))
        self.slots += dict.fromkeys(
            var for exception in cx.raise_sites for var in exception.details
        )
        self.live_out = frozenset((EXCEPTION_CODE, *self.slots[first_result_slot:]))
        frame_inputs = {
            frame_input.input_index: frame_input for frame_input in captures.frame_inputs
        }
        self.frame = FrameLayout(
            tuple(captures.inputs),
            tuple(
                frame_inputs[index].slot if index in frame_inputs else 0
                for index in range(len(captures.inputs))
            ),
            tuple(
                frame_input.input_index
                for frame_input in captures.frame_inputs
                if frame_input.buffer and frame_input.buffer.is_written and frame_input.is_writable
            ),
            tuple(
                x.input_index
                for x in captures.frame_inputs
                if x.buffer and cx.has_refused_store and not x.is_writable
            ),
            raised_errors,
            overlap,
            len(self.slots),
            self.slots.index(EXCEPTION_CODE),
            tuple(self._list_exceptions()),
            results,
            tuple(self._strings),
            on_device,
        )

    def _check_array_devices(self, on_device: bool) -> None:
        for frame_input in self._captures.frame_inputs:
            if (
                frame_input.buffer
                and is_on_device(self._captures.objects[frame_input.input_index]) != on_device
            ):
                location, advice = (
                    ("in host memory", "pass cupy.asarray() of it")
                    if on_device
                    else ("on a GPU", 'use sdfg.kernel(target="cuda")')
                )
                raise TranslationError(
                    f"{frame_input.buffer.pointer.shown} is {location}; {advice}", TypeError
                )

    def _add_result_slots(self, *values: Expr) -> int:
        first_slot = len(self.slots)
        for value in values:
            self.slots.append(self.cx.create_variable("result", value.type))
            self.cx.emit_assignment(self.slots[-1], value)
        return first_slot

    def _encode_result(self, value: Value) -> Iterator[int]:
        if value is None:
            yield ResultTag.NONE
        elif isinstance(value, str):
            yield from (ResultTag.TEXT, 2 * len(self._captures.inputs) + len(self._strings))
            self._strings.append(value)
        elif isinstance(value, tuple):
            yield from (
                ResultTag.LIST if isinstance(value, ListValue) else ResultTag.TUPLE,
                len(value),
            )
            for part in value:
                yield from self._encode_result(part)
        elif isinstance(value, Scalar) and value.variants:
            variants = list_variants(value)
            index: Expr = Const(len(variants) - 1)
            for position, variant in reversed(list(enumerate(variants[:-1]))):
                index = build.select(variant.condition, Const(position), index)
            yield from (ResultTag.VARIANTS, len(variants), self._add_result_slots(index))
            for variant in variants:
                yield from self._encode_result(narrow_to_variant(value, variant))
        elif is_number(value):
            scalar = as_scalar(value)
            kind = ResultTag.PYTHON if scalar.is_weak else ResultTag.NUMPY
            yield from (kind, DTYPES[scalar.type].num, self._add_result_slots(scalar.expr))
        elif isinstance(value, Array) and value.buffer:
            for buffer in value.buffer.alias_set:
                buffer.escapes = True
            address, strides = get_address_and_strides(self.cx, value)
            slot = self._add_result_slots(address, *value.shape, *strides)
            kind = ResultTag.READ_ONLY_ARRAY if value.is_read_only else ResultTag.ARRAY
            yield from (kind, DTYPES[value.type].num, value.rank, slot)
        else:
            raise create_unsupported_error(
                f"returning {describe_value(value)}", "return numbers, arrays and tuples"
            )

    def _list_exceptions(self) -> Iterator[RaisedException]:
        for exception in self.cx.raise_sites:
            details = tuple(Slot(self.slots.index(var), var.type) for var in exception.details)
            if isinstance(exception.error_type, CapturedObject):
                yield RaisedException(
                    exception.error_type.input_index,
                    "",
                    "",
                    exception.message,
                    details,
                    str(exception.loc),
                )
            else:
                qualified_name = (exception.error_type.__module__, exception.error_type.__name__)
                yield RaisedException(
                    None, *qualified_name, exception.message, details, str(exception.loc)
                )

    def detect_overlap(self) -> Overlap:
        """Return how the array arguments of this call overlap in memory.

        Contiguous, disjoint arrays are recognized here, so that they need not wait for the C
        extension to compile.
        """
        objects = self._captures.objects
        arrays = [
            as_ndarray(objects[x.input_index]) for x in self._captures.frame_inputs if x.buffer
        ]
        views = [array for array in arrays if array is not None]
        if all(get_layout(view) < Layout.ROWS for view in views) and not any(
            np.may_share_memory(*pair) for pair in combinations(views, 2)
        ):
            return Overlap.DISJOINT
        overlap = get_process_state().extension.classify_overlap(
            self.frame.create_dispatch_entry(0, objects), *self._roots
        )
        return Overlap.DISJOINT if overlap is NotImplemented else Overlap(overlap)


def _build_library(kernel: _TranslatedKernel, backend: FunctionBackend) -> tuple[str, str]:
    """Optimize and compile `kernel`, and return its library's cache key and its entry symbol."""
    cx, options, cache = kernel.cx, get_process_state().options, get_process_state().cache
    toolchain = find_runnable_toolchain(get_process_state().compiler, options.arch)
    settings = Settings(
        detect_machine(toolchain),
        _HOST,
        options.force,
        may_speculate=True,
        target=backend.info,
        nest_tuning=get_process_state().schedules,
    )
    stem, region_numbers = get_location_stem(kernel.loc, compute_digest(kernel.frame)), count()
    if options.save_temps:
        Path(options.save_temps).mkdir(parents=True, exist_ok=True)

    def optimize_nests(region: Region, may_alias: bool) -> Region:
        directory = options.save_temps
        observer = (
            create_stage_writer(directory, f"{stem}-{next(region_numbers)}") if directory else None
        )
        return backend.optimize_nests(region, may_alias, PassManager(observer=observer))

    optimizer = FunctionOptimizer(
        settings,
        collect_aliases(cx),
        {
            pointer: tuple(map(cx.constraints.apply_substitutions, x.shape))
            for pointer, x in cx.buffers.items()
        },
        optimize_nests,
    )
    validate_body(kernel.body, after="translation")
    try:
        body = optimizer.run(kernel.body, kernel.live_out)
    except Exception as error:
        if options.strict:
            raise
        cause = f"{type(error).__name__}: {error}"
        warnings.warn(
            f"{kernel.loc}: internal error, so {kernel.name} is not optimized: {cause}",
            RuntimeWarning,
            5,
        )
        body = kernel.body
    if options.report:
        sys.stderr.write(
            report.format_report(
                build_reports_from_remarks(optimizer.remarks, kernel.name, kernel.loc)
            )
        )
    region = Region(
        body,
        kernel.loc,
        frozenset(),
        kernel.live_out,
        optimizer.tuned_settings or settings,
        prologue=tuple(cx.constraints.prologue),
        target_data=optimizer.target_data,
    )
    frame = Frame(kernel.slots, 1, {}, bool(optimizer.aliases), is_python_kernel=True)
    try:
        artifacts = backend.emit_function(region, frame, toolchain, cache)
    except Refusal as refusal:
        raise UnsupportedError(
            f"{refusal.loc}: this cannot run on the target {backend.name}, since {refusal.reason}"
        ) from None
    symbol, source, helpers = artifacts.symbol, artifacts.source, artifacts.helpers
    if options.save_temps:
        save_sources([replace(source, name=stem)], Path(options.save_temps))
    name = compute_digest(get_process_state().identity, source) + ".so"
    if not cache.find_entry(name):
        cache.write_entry(
            name, shared_libraries.build_region_library(source, helpers, toolchain, cache)
        )
    return name, symbol
