"""Cached compilation of generated C with ninja."""

import json
import os
import re
import shlex
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path

lazy import ninja
lazy from ninja import ninja_syntax

from sdfg.linkstage.support.cache import Cache, compute_digest
from sdfg.linkstage.support.progress import show_progress
from sdfg.linkstage.toolchain.host_compiler import Toolchain
from sdfg.passes.core.runtime_limits import MAX_STACK_ARRAY_BYTES, MIN_THREAD_CYCLES

_RUNTIME = files("sdfg.linkstage.runtime")
_HEADER = "sdfg.h"
_STATUS_PREFIX = "[compiled] "
_FAILED_OBJECT = re.compile(r"FAILED: .*?(\w+)\.o\b")


@dataclass(frozen=True)
class Source:
    name: str  # The stem of the file that --sdfg-save-temps writes; empty for none.
    text: str
    flags: tuple[str, ...]


def create_region_source(text: str, flags: Sequence[str]) -> tuple[str, Source]:
    """Return a symbol and a source for the C code `text`, which defines SDFG_REGION. The symbol is
    a digest of `text` and `flags`, so identical regions share it.
    """
    symbol = "sdfg_region_" + compute_digest(text, list(flags))[:16]
    return symbol, Source("", f"#define SDFG_REGION {symbol}\n{text}", tuple(flags))


class CompileError(Exception):
    def __init__(self, message: str, failed_texts: Iterable[str] = ()) -> None:
        """Create an error with `message`. `failed_texts` has the text of each source that is known
        not to compile.
        """
        super().__init__(message)
        self.failed_texts = frozenset(failed_texts)


def read_runtime_files(names: Iterable[str]) -> str:
    return "".join((_RUNTIME / name).read_text() for name in names)


@cache
def read_runtime_header() -> str:
    return read_runtime_files(("power.h", _HEADER, "heap.h", "device/device.h", "checks/checks.h"))


def create_runtime_source(flags: tuple[str, ...]) -> Source:
    """Return the run time as one source with `flags`. Starting the compiler takes longer than
    compiling any one of its files.
    """
    paths = sorted((path for path in _RUNTIME.iterdir() if path.name.endswith(".c")), key=str)
    return Source("runtime", "\n".join(path.read_text() for path in paths), flags)


def save_sources(sources: Sequence[Source], directory: Path) -> None:
    (directory / _HEADER).write_text(read_runtime_header())
    for source in filter(lambda source: source.name, sources):
        flags = json.dumps(" ".join(source.flags))
        (directory / f"{source.name}.c").write_text(f"{source.text}\n// Compiled with {flags}\n")


def compile_sources(
    sources: Sequence[Source], toolchain: Toolchain, cache: Cache, scratch_directory: Path
) -> list[Path]:
    """Compile `sources`, and return the path of each distinct object file in `cache`."""
    compiler_identity = (
        toolchain.compiler,
        sorted(toolchain.macros.items()),
        read_runtime_header(),
    )
    sources_by_key = {
        compute_digest(compiler_identity, source.text, source.flags): source for source in sources
    }
    objects = {key: cache.find_entry(f"{key}.o") for key in sources_by_key}
    missing_sources = {key: sources_by_key[key] for key, path in objects.items() if path is None}
    messages = (
        _run_ninja(missing_sources, toolchain, scratch_directory) if missing_sources else None
    )
    failed_keys = set(_FAILED_OBJECT.findall(messages or ""))
    # Cache the objects even after a failure, for the link's next attempt.
    for key in missing_sources.keys() - failed_keys:
        if (output := scratch_directory / f"{key}.o").exists():
            objects[key] = cache.write_entry(output.name, output.read_bytes())
    if messages is not None or None in objects.values():
        raise CompileError(
            f"generated code does not compile:\n{(messages or 'no object was written')[:2000]}",
            (sources_by_key[key].text for key, path in objects.items() if path is None),
        )
    return [path for path in objects.values() if path]


def _run_ninja(sources: dict[str, Source], toolchain: Toolchain, directory: Path) -> str | None:
    """Compile `sources` to `KEY.o` in `directory`. Return the compiler's messages if any source
    fails.
    """
    (directory / _HEADER).write_text(read_runtime_header())
    # ninja runs in `directory`, where a relative path to the compiler would not resolve.
    compiler = [
        os.path.abspath(argument) if "/" in argument and os.path.exists(argument) else argument
        for argument in toolchain.compiler
    ]
    with (directory / "build.ninja").open("w", errors="surrogateescape") as file:
        writer = ninja_syntax.Writer(file, width=1 << 20)  # type: ignore[arg-type]
        writer.rule("cc", f"{ninja_syntax.escape(shlex.join(compiler))} $flags -c $in -o $out")
        for key, source in sorted(sources.items(), key=lambda item: -len(item[1].text)):
            (directory / f"{key}.c").write_text(source.text)
            flags = shlex.join([*source.flags, f"-fdebug-prefix-map={directory}=."])
            writer.build(
                [f"{key}.o"], "cc", [f"{key}.c"], variables={"flags": ninja_syntax.escape(flags)}
            )
    job_count = str(len(os.sched_getaffinity(0)))
    command = [os.path.join(ninja.BIN_DIR, "ninja"), "-j", job_count, "-k", "0"]
    # Make's jobserver and dependency files are meant only for the user's own sources.
    removed_variables = ("MAKEFLAGS", "DEPENDENCIES_OUTPUT", "SUNPRO_DEPENDENCIES")
    environment = {
        name: value for name, value in os.environ.items() if name not in removed_variables
    }
    messages: list[bytes] = []
    with (
        show_progress("compiling", len(sources), "files") as advance,
        subprocess.Popen(
            command,
            cwd=directory,
            env=environment | {"NINJA_STATUS": _STATUS_PREFIX},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as process,
    ):
        for line in process.stdout or ():
            advance(is_status := line.startswith(_STATUS_PREFIX.encode()))
            messages += [] if is_status else [line]
    return os.fsdecode(b"".join(messages)) if process.returncode else None


LIMIT_FLAGS = (
    f"-DSDFG_THREAD_WORK={MIN_THREAD_CYCLES}",
    f"-DSDFG_STACK_BYTES={MAX_STACK_ARRAY_BYTES}",
)

# A compiler wrapper may add -ffast-math, but generated code takes its fast-math flags from the IR.
COMMON_FLAGS = ("-std=gnu11", "-w", "-fno-fast-math", "-fPIC", "-fvisibility=hidden", *LIMIT_FLAGS)
