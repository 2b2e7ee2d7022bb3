"""Runs the link stage on a linked program, and links it again with the generated code."""

import os
import subprocess
import sys
from collections.abc import Sequence
from functools import cache, partial
from itertools import chain
from pathlib import Path

from sdfg.drivers.flags.command_line import Argument, CommandLine, format_response_file
from sdfg.drivers.process import print_diagnostic, print_warning
from sdfg.linkstage import link
from sdfg.linkstage.program.elf import read_binary
from sdfg.linkstage.results import report
from sdfg.linkstage.results.plan import PlannedUnit
from sdfg.linkstage.second_link import link_valid_regions
from sdfg.linkstage.support.atomic_files import replace_file
from sdfg.linkstage.support.cache import Cache
from sdfg.linkstage.support.options import UsageError

RUNTIME_LIBRARIES = ("-Wl,--push-state,--as-needed", "-lm", "-ldl", "-lpthread", "-Wl,--pop-state")
# libgfortran refers to these weakly, and calls them all once the program can start threads. A
# static link must therefore be told to take them in.
_THREAD_FUNCTIONS = (
    *("cond_broadcast", "cond_destroy", "cond_init", "cond_wait", "getspecific", "setspecific"),
    *("key_create", "key_delete", "mutex_destroy", "mutex_init", "mutex_lock", "mutex_trylock"),
    *("mutex_unlock", "self", "rwlock_destroy", "rwlock_init", "rwlock_rdlock", "rwlock_wrlock"),
    *("rwlock_tryrdlock", "rwlock_trywrlock", "rwlock_unlock"),
)
_STRIP_FLAGS = ("-s", "--strip-all", "-strip-all", "-x", "--discard-all", "-discard-all")


class LinkStep:
    def __init__(
        self, compiler: Sequence[str], command: CommandLine, options: Sequence[str], scratch: Path
    ) -> None:
        self._compiler = compiler
        self._command = command
        self._options = options
        self._scratch = scratch
        self.is_strict = False  # An object's stored options can set it too.
        self.internal_errors: list[str] = []

    def run(self, program: Path, objects: dict[Argument, Path]) -> None:
        """Optimize `program`, the host compiler's output, in place. `objects` replace the sources
        that its command named.
        """
        args = self._command.build_link_args(objects)
        if objects:
            replace_file(program, self._run_linker(args, program))
        try:
            binary = read_binary(program)
        except UsageError:
            return  # The user asked the linker for another format.
        if not binary.section:
            return
        if (unstripped := _remove_strip_flags(args)) != args:
            binary = read_binary(self._run_linker(unstripped, program))
        link_cache = Cache(lambda: self._scratch)
        planned = link.plan_program(
            binary, self._options, self._compiler, link_cache, print_warning
        )
        self.is_strict = any(unit.options.strict for unit in planned)
        self.internal_errors += [error for unit in planned for error in unit.plan.internal_errors]
        # Each note is printed once, whatever the number of attempts.
        print_note = cache(partial(print_diagnostic, "note"))

        def build_program(units: list[PlannedUnit]) -> None:
            generated = link.generate_objects(
                units, self._options, self._compiler, binary, link_cache, self._scratch, print_note
            )
            link_flags = dict.fromkeys(
                region.link_flags for unit in units for region in unit.plan.regions
            )
            arguments = [*args, *map(str, generated), *chain(*link_flags), *RUNTIME_LIBRARIES]
            if {"-static", "--static", "-static-pie"}.intersection(args):
                arguments += (f"-Wl,-u,pthread_{name}" for name in _THREAD_FUNCTIONS)
            replace_file(program, self._run_linker(arguments, program))

        if any(unit.plan.regions for unit in planned):
            planned, errors = link_valid_regions(planned, build_program)
            self.internal_errors += errors
        reported = [unit for unit in planned if unit.options.report]
        sys.stderr.write(report.format_report(link.merge_unit_reports(reported)))
        link_cache.evict_entries()

    def _run_linker(self, args: list[str], program: Path) -> Path:
        """Link with `args` into the scratch directory, and return the output's path. Warnings are
        discarded, since the user's own link has printed them. The output keeps the name of
        `program`, which some linkers record in it.
        """
        output, response_file = self._scratch / "linked" / program.name, self._scratch / "arguments"
        output.parent.mkdir(exist_ok=True)
        args = [*args, "-o", str(output)]
        if sum(map(len, args)) > 100_000:
            response_file.write_bytes(format_response_file(args))
            args = [f"@{response_file}"]
        result = subprocess.run(
            [*self._compiler, *args],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            close_fds=False,
        )
        if result.returncode:
            raise RuntimeError(
                f"linking the generated objects failed: {os.fsdecode(result.stderr)[:1000]}"
            )
        return output


def _remove_strip_flags(args: list[str]) -> list[str]:
    """Return `args` without the flags that strip the symbol table, which shows the definitions that
    the linker chose.
    """
    result: list[str] = []
    for arg in args:
        if arg.startswith("-Wl,"):
            parts = [part for part in arg.split(",") if part not in _STRIP_FLAGS]
            if len(parts) > 1:
                result.append(",".join(parts))
        elif arg in _STRIP_FLAGS and result[-1:] == ["-Xlinker"]:
            result.pop()
        elif arg != "-s":
            result.append(arg)
    return result
