"""Shared libraries for a running process: one for the run time, and one for each region, which
links against it.
"""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
lazy import ctypes

from sdfg.linkstage.support.cache import Cache, compute_digest
from sdfg.linkstage.support.environment import find_host_compiler
from sdfg.linkstage.toolchain.compile_sources import (
    COMMON_FLAGS,
    CompileError,
    Source,
    compile_sources,
    create_runtime_source,
    save_sources,
)
from sdfg.linkstage.toolchain.host_compiler import Toolchain, find_toolchain
lazy from sdfg.linkstage.targets.gpu import toolkits

_RUNTIME_NAME = "libsdfg-runtime.so"
_EXPORT_FLAGS = ("-fvisibility=default", "-DSDFG_SHARED")


def build_runtime_library(
    region_table: str, include_directories: Sequence[str], compiler: Sequence[str]
) -> bytes:
    """Return the run time as a shared library. `region_table` is the C code that defines
    `sdfg_regions`.
    """
    flags = [
        *COMMON_FLAGS,
        *_EXPORT_FLAGS,
        "-O1",
        *(f"-I{directory}" for directory in include_directories),
    ]
    with tempfile.TemporaryDirectory(prefix="sdfg-") as directory:
        sources = (Source("entry", region_table, ()), create_runtime_source(()))
        save_sources(sources, Path(directory))
        paths = (os.path.join(directory, f"{source.name}.c") for source in sources)
        libraries = ("-lm", "-ldl", "-lpthread", "-Wl,-Bsymbolic")
        return _link_library([*compiler, *flags, *paths, *libraries], directory)


def build_device_library(compiler: Sequence[str]) -> bytes:
    """Return the run time for kernels whose arrays reside on an NVIDIA GPU, as a shared library."""
    source = toolkits.create_function_runtime_source()
    with tempfile.TemporaryDirectory(prefix="sdfg-") as directory:
        save_sources([source], Path(directory))
        path = os.path.join(directory, f"{source.name}.c")
        return _link_library(
            [*compiler, *source.flags, *_EXPORT_FLAGS, path, "-lm", "-ldl", "-lpthread"], directory
        )


def build_region_library(
    source: Source, helpers: Sequence[Source], toolchain: Toolchain, cache: Cache
) -> bytes:
    sources = [replace(source, flags=(*source.flags, *_EXPORT_FLAGS)), *helpers]
    with tempfile.TemporaryDirectory(prefix="sdfg-") as directory:
        objects = compile_sources(sources, toolchain, cache, Path(directory))
        return _link_library([*toolchain.compiler, *map(str, objects), "-lm"], directory)


def find_native_toolchain() -> Toolchain:
    return find_toolchain(tuple(find_host_compiler()), "native")


def build_shared_library(sources: Sequence[Source], directory: Path, *link_flags: str) -> bytes:
    """Compile `sources` in `directory`, and link them with `link_flags` into a shared library that
    exports all symbols.
    """
    toolchain = find_native_toolchain()
    exported_sources = [
        replace(source, flags=(*source.flags, *_EXPORT_FLAGS)) for source in sources
    ]
    objects = map(
        str, compile_sources(exported_sources, toolchain, Cache(lambda: directory), directory)
    )
    return _link_library(
        [*toolchain.compiler, *objects, *link_flags, "-lm", "-Wl,-Bsymbolic"], str(directory)
    )


def create_standalone_runtime() -> list[Source]:
    flags = (*COMMON_FLAGS, "-O2")
    table = (
        '#include "sdfg.h"\nsdfg_region sdfg_regions[1];\nint sdfg_region_count;\n'
        "int sdfg_cpu_is_supported(void) { return 1; }\n"
    )
    return [Source("", table, flags), create_runtime_source(flags)]


def load_sources(sources: Sequence[Source]) -> ctypes.CDLL:
    """Compile `sources` and load them into this process. All code loaded this way shares one run
    time.
    """
    with tempfile.TemporaryDirectory(prefix="sdfg-") as directory:
        (runtime := Path(directory, _RUNTIME_NAME)).write_bytes(_load_runtime())
        return _open_library(
            build_shared_library(sources, Path(directory), str(runtime)), Path(directory)
        )


@cache
def _load_runtime() -> bytes:
    """Build and load the shared run time once, and return its bytes. The dynamic loader finds the
    loaded copy by its soname.
    """
    with tempfile.TemporaryDirectory(prefix="sdfg-") as directory:
        flags = ("-ldl", "-lpthread", f"-Wl,-soname,{_RUNTIME_NAME}")
        _open_library(
            data := build_shared_library(create_standalone_runtime(), Path(directory), *flags),
            Path(directory),
        )
    return data


def _open_library(data: bytes, directory: Path) -> ctypes.CDLL:
    (path := directory / f"{compute_digest(data)}.so").write_bytes(data)
    return ctypes.CDLL(path)


def _link_library(command: list[str], directory: str) -> bytes:
    output = Path(directory, "library.so")
    process = subprocess.run(
        [*command, "-shared", "-o", output], stdin=subprocess.DEVNULL, capture_output=True
    )
    if process.returncode:
        raise CompileError("generated code does not link:\n" + os.fsdecode(process.stderr)[:2000])
    return output.read_bytes()
