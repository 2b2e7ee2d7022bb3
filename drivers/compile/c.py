"""Builds the object of one C source: the host compiler's code, hooks, and a `.sdfg` section."""

import re
from pathlib import Path

from sdfg.drivers.compile.host_probe import HostProbe
from sdfg.drivers.compile.job import CompileJob, run_host_compiler
from sdfg.drivers.flags import c as c_flags
from sdfg.drivers.flags.host_options import query_options
from sdfg.lifting.c.unit import LiftRequest, lift_unit

# These only shape the preprocessor's output, which we parse.
_PREPROCESSOR_OUTPUT = re.compile(r"-(P|C|CC|H|v|d[DNIU])")
_FORCED_INCLUDE_FLAGS = ("-include", "-imacros", "--include")


def build_hooked_object(job: CompileJob) -> None:
    """Write `job.object_path`, or raise UnsupportedOptionError."""
    compiler, source = job.compiler, job.source
    filtered_flags = (flag for flag in job.flags if not _PREPROCESSOR_OUTPUT.fullmatch(flag))
    # Under -g3 the preprocessor would keep its macros, and clang would expand them again.
    flags = [re.sub(r"^(-g(gdb)?)3$", r"\1", flag) for flag in filtered_flags]
    compile_flags = _remove_forced_includes(flags)
    host_options = query_options(compiler, compile_flags, "c")
    dialect, host = c_flags.derive_dialect(host_options)
    preprocessed, hooked = job.scratch_directory / "original.i", job.scratch_directory / "hooked.i"
    if source.c_language == "c":
        run_host_compiler(
            [*compiler, *flags, "-w", "-E", "-x", "c", source.name, "-o", preprocessed]
        )
    else:
        preprocessed.write_bytes(Path(source.name).read_bytes())
    key = job.compute_key(preprocessed.read_bytes())
    options = (job.sdfg_options, job.options.force, job.options.is_excluded)
    probe = HostProbe(
        job, host_options, [*compiler, *compile_flags, "-w", "-x", "cpp-output", preprocessed]
    )
    request = LiftRequest(
        preprocessed, source.name, key, dialect, host, *options, probe.adapt_functions
    )
    hooked.write_bytes(lift_unit(request)[1])
    # A slim LTO object would have no section of ours until it is linked.
    lto_flags = ["-ffat-lto-objects"] if any(flag.startswith("-flto") for flag in flags) else []
    job.write_object(
        [
            *compiler,
            *compile_flags,
            *job.layout_flags,
            *lto_flags,
            "-w",
            "-c",
            "-x",
            "cpp-output",
            hooked,
        ]
    )


def _remove_forced_includes(flags: list[str]) -> list[str]:
    result, remaining = [], iter(flags)
    for flag in remaining:
        if flag in _FORCED_INCLUDE_FLAGS:
            next(remaining, None)
        elif not flag.startswith("-finput-charset="):
            result.append(flag)
    return result
