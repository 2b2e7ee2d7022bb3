"""The C extension that dispatches kernel calls, and the process-wide kernel state."""

import atexit
import json
import os
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Callable
from functools import cache, cached_property
from importlib import import_module
from importlib.resources import files
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any
lazy import ctypes
lazy from concurrent.futures import ThreadPoolExecutor

import numpy as np

from sdfg.linkstage.planning.tuning_file import read_tuning_parameters
from sdfg.linkstage.support.cache import Cache, compute_digest, compute_optimizer_digest
from sdfg.linkstage.support.environment import find_host_compiler, read_env_arguments
from sdfg.linkstage.support.options import Options, UsageError, parse_options
from sdfg.linkstage.targets.registry import check_target_name
from sdfg.python_frontend.device_arrays import DeviceView
from sdfg.python_frontend.input_guards import as_ndarray, get_raised_errors
lazy from sdfg.linkstage.api import shared_libraries


class ProcessState:
    def __init__(self) -> None:
        self.options: Options = parse_options(read_env_arguments("SDFGFLAGS"))
        check_target_name(self.options.target)
        self.compiler = tuple(find_host_compiler())
        self.memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        self.cache = Cache(_create_scratch_directory)
        compiler_stat = os.stat(shutil.which(self.compiler[0]) or "")
        with open("/proc/cpuinfo") as lines:
            cpu_features = next(
                (line for line in lines if line.startswith(("flags", "Features"))), ""
            )
        # Identify the compiler by its file, since running it takes longer than loading a kernel.
        tool_versions = (
            sys.version,
            np.__version__,
            self.compiler,
            compiler_stat.st_size,
            compiler_stat.st_mtime,
        )
        self._extension_key = compute_digest(compute_optimizer_digest(), tool_versions) + ".so"
        self.schedules = read_tuning_parameters(self.options.schedules)
        configuration = (self.options, self.schedules, __debug__)
        self.identity = compute_digest(
            self._extension_key, cpu_features, self.memory >> 30, configuration
        )
        self._wait_for_extension: Callable[[], Path] | None = None
        self._region_indices: dict[str, int] = {}

    def start_extension_build(self) -> None:
        """Start compiling the C extension in a background thread, unless the cache has it.

        The build then overlaps with the translation of the first kernel.
        """
        if self._wait_for_extension is None and (
            cached_path := self.cache.find_entry(self._extension_key)
        ):
            self._wait_for_extension = lambda: cached_path
        elif self._wait_for_extension is None:
            executor = ThreadPoolExecutor(1)
            self._wait_for_extension = executor.submit(self._build_extension).result
            executor.shutdown(wait=False)

    def _build_extension(self) -> Path:
        include_directory = sysconfig.get_path("include")
        if not os.path.exists(os.path.join(include_directory, "Python.h")):
            raise UsageError(
                f"kernels need Python's C headers in {include_directory}; install python3-dev"
            )
        source = (files(__package__) / "extension.c").read_text()
        library = shared_libraries.build_runtime_library(
            source, (include_directory, np.get_include()), self.compiler
        )
        return self.cache.write_entry(self._extension_key, library)

    @cached_property
    def extension(self) -> Any:
        self.start_extension_build()
        assert self._wait_for_extension
        spec = spec_from_file_location("sdfg_entry", self._wait_for_extension())
        assert spec and spec.loader
        spec.loader.exec_module(module := module_from_spec(spec))
        # NumPy's public errstate query is slower than the rest of a kernel call.
        errstate = getattr(import_module("numpy._core.umath"), "_extobj_contextvar", None)
        module.initialize_module(as_ndarray, DeviceView, get_raised_errors, errstate)
        return module

    @cached_property
    def set_stream(self) -> Callable[[int], None]:
        """Return the function that sets the CUDA stream of the calling thread's kernels.

        The first access loads the device run time.
        """
        key = compute_digest(self._extension_key, "device") + ".so"
        path = self.cache.find_entry(key) or self.cache.write_entry(
            key, shared_libraries.build_device_library(self.compiler)
        )
        self.extension.load_device_runtime(os.fsencode(path))
        function = ctypes.PyDLL(path).sdfg_direct_set_stream
        function.argtypes = [ctypes.c_void_p]
        return function

    def load_region(self, library: str, symbol: str, name: str) -> int | None:
        """Load `symbol` from the cached `library`, and return its index in the extension's table.

        Return None if `library` has been evicted from the cache.
        """
        if library not in self._region_indices and (path := self.cache.find_entry(library)):
            self._region_indices[library] = self.extension.load_region(
                os.fsencode(path), symbol, json.dumps(name)
            )
        return self._region_indices.get(library)


def _create_scratch_directory() -> Path:
    directory = tempfile.mkdtemp(prefix="sdfg-")
    owner_pid = os.getpid()
    atexit.register(
        lambda: owner_pid == os.getpid() and shutil.rmtree(directory, ignore_errors=True)
    )
    return Path(directory)


@cache
def get_process_state() -> ProcessState:
    return ProcessState()
