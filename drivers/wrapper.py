"""`sdfg-cc` and `sdfg-f90`: the host's command line, with lifting and the link stage added.

The user's own command always runs, unchanged. It gives the diagnostics, the exit status, the
dependency files and a plain result, which ours replaces only once it is complete.

The lifter and the link stage are imported only when they are needed, because a build runs this
once for every file and every configure test.
"""

import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NoReturn

from sdfg.drivers import process
from sdfg.drivers.flags.command_line import Argument, CommandLine, Mode, parse_command_line
from sdfg.drivers.flags.host_options import is_gfortran
from sdfg.linkstage.support.atomic_files import replace_file
from sdfg.linkstage.support.environment import find_host_compiler, read_env_arguments
from sdfg.linkstage.support.options import UsageError, make_path_absolute, parse_options
from sdfg.linkstage.targets.registry import check_target_name
lazy from sdfg.drivers.compile import python as compile_python
lazy from sdfg.drivers.compile.job import CompileJob
lazy from sdfg.drivers.compile.lift_sources import lift_sources, load_lifters
lazy from sdfg.drivers.link_step import LinkStep

# The link stage needs a whole program, and libc to run it with.
_NO_LINK_STAGE = ("-r", "-Wl,-r", "-nostdlib", "-nodefaultlibs", "-nolibc", "-")


def main_c() -> NoReturn:
    process.run_main(lambda args: run_wrapper(find_host_compiler(), args))


def main_fortran() -> NoReturn:
    process.run_main(
        lambda args: run_wrapper(find_host_compiler("SDFG_FC", "gfortran"), args, True)
    )


def run_wrapper(compiler: list[str], args: list[str], is_fortran: bool = False) -> int:
    command = parse_command_line(args)
    sdfg_options = tuple(
        map(make_path_absolute, (*read_env_arguments("SDFGFLAGS"), *command.sdfg_options))
    )
    options = parse_options(sdfg_options)
    check_target_name(options.target)
    is_strict = options.strict
    if command.mode is not Mode.OTHER and any(argument.is_python for argument in command.arguments):
        return compile_python.compile_python_sources(
            command, args, sdfg_options, partial(run_wrapper, compiler, is_fortran=is_fortran)
        )
    sources = command.sources if _is_optimizing([*compiler[1:], *command.flags]) else []
    if command.mode is Mode.OTHER or (command.mode is Mode.COMPILE and not sources):
        os.execvp(compiler[0], [*compiler, *command.host_args])
    if is_fortran and not is_gfortran(compiler):
        process.print_warning(
            f"{compiler[0]} is not gfortran, so its code is kept and nothing is lifted"
        )
        os.execvp(compiler[0], [*compiler, *command.host_args])
    with tempfile.TemporaryDirectory(prefix="sdfg-") as directory:
        jobs = [
            CompileJob(
                compiler,
                source,
                command.flags,
                sdfg_options,
                Path(directory, str(number)),
                _get_baseline_output(command, source),
            )
            for number, source in enumerate(sources)
            if os.path.isfile(source.name)  # A pipe can be read only once.
        ]
        # Open descriptors may belong to make's jobserver.
        with subprocess.Popen([*compiler, *command.host_args], close_fds=False) as host:
            load_lifters(jobs)
            needs_modules = any(source.fortran_language for source in sources)
            internal_errors = [] if needs_modules and host.wait() else lift_sources(jobs)
        if host.returncode:
            return host.returncode
        objects = {job.source: job.object_path for job in jobs if job.object_path.exists()}
        if command.mode is Mode.COMPILE:
            # Of two sources with one name, the later leaves its object.
            outputs = {command.get_object_path(source): objects.get(source) for source in sources}
            for output, hooked in outputs.items():
                if hooked and output.is_file():
                    replace_file(output, hooked)
            return _report_internal_errors(internal_errors, is_strict, list(outputs))
        program = Path(command.output or "a.out")
        if program.is_file() and not any(
            argument.name in _NO_LINK_STAGE for argument in command.arguments
        ):
            is_strict |= _run_link_stage(
                program, objects, compiler, command, sdfg_options, Path(directory), internal_errors
            )
        return _report_internal_errors(internal_errors, is_strict, [program])


def _get_baseline_output(command: CommandLine, source: Argument) -> Path | None:
    """Return the user's own output for `source`, if it exists by the time of lifting. That holds
    only for Fortran, which is lifted after the user's command has finished.
    """
    if not source.fortran_language:
        return None
    is_compile = command.mode is Mode.COMPILE
    return command.get_object_path(source) if is_compile else Path(command.output or "a.out")


def _is_optimizing(flags: Sequence[str]) -> bool:
    levels = [flag for flag in flags if re.fullmatch(r"-O(\d*|s|z|g|fast)", flag)]
    return bool(levels) and not re.fullmatch(r"-O(0+|g)", levels[-1])


def _run_link_stage(
    program: Path,
    objects: dict[Argument, Path],
    compiler: list[str],
    command: CommandLine,
    sdfg_options: Sequence[str],
    scratch: Path,
    internal_errors: list[str],
) -> bool:
    """Run the link stage on `program`, and append to `internal_errors`. Return whether an object's
    options make those fatal.
    """
    step = LinkStep(compiler, command, sdfg_options, scratch)
    try:
        process.run_with_deep_stack(lambda: step.run(program, objects))
    except UsageError, KeyboardInterrupt, SystemExit:
        program.unlink(missing_ok=True)  # Or make would take the plain program for a finished one.
        raise
    except Exception as error:
        step.internal_errors.append(f"{program}: {type(error).__name__}: {error}")
    internal_errors += step.internal_errors
    return step.is_strict


def _report_internal_errors(
    internal_errors: list[str], is_strict: bool, outputs: list[Path]
) -> int:
    if not internal_errors:
        return 0
    suffix = f" (and {len(internal_errors) - 1} more)" if len(internal_errors) > 1 else ""
    if not is_strict:
        process.print_warning(
            "internal error, so the host compiler's code is kept there:"
            f" {internal_errors[0]}{suffix}"
        )
        return 0
    process.print_diagnostic("error", f"internal error: {internal_errors[0]}{suffix}")
    for output in filter(Path.is_file, outputs):
        output.unlink()
    return 1
