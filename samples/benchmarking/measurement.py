"""Builds and times all variants of one program."""

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarking.builds import (
    copy_sources,
    find_built_executable,
    get_build_commands,
    read_extra_flags,
)
from benchmarking.comparison import allows_inexact_results, compare_streams
from benchmarking.model import (
    BASELINE,
    OUTCOMES,
    SAME,
    Compilers,
    Options,
    Program,
    Result,
    Row,
    VariantError,
    print_note,
)
from benchmarking.processes import pop_reported_seconds, time_command

STREAMS = ("stdout", "stderr")


@dataclass
class Trial:
    """The variants of one program, each in its own directory under `root`."""

    program: Program
    root: Path
    options: Options
    row: Row

    @contextlib.contextmanager
    def record_errors(self, variant: str) -> Iterator[None]:
        try:
            yield
        except VariantError as error:
            self.row[variant] = Result(self.row[variant].build_seconds, error=error.label)
            print_note(f"{self.program.name}, {variant}: {error.label}: {error}")

    def should_run(self, variant: str) -> bool:
        return not (self.row[variant].failed or self.row[BASELINE].failed)

    def build(self, variant: str, compilers: Compilers) -> None:
        run_directory = self.root / variant
        commands = get_build_commands(self.program, compilers, self.options.cflags)
        copy_sources(self.program.directory, run_directory / "copy")
        self.row[variant].build_seconds = sum(
            time_command("build", command, run_directory, self.options.timeout)
            for command in commands
        )

    def run(self, variant: str) -> None:
        run_directory, result = self.root / variant, self.row[variant]
        command = [find_built_executable(run_directory / "copy"), *self.options.args]
        seconds = time_command("run", command, run_directory, self.options.timeout)
        if self.options.self_timed:
            seconds = pop_reported_seconds(run_directory / "stdout")
        result.seconds = seconds if result.seconds is None else min(seconds, result.seconds)
        if variant != BASELINE:  # Every run is checked, because a race may show in only one.
            result.output = max(
                result.output or SAME, *self.compare_outputs(run_directory), key=OUTCOMES.index
            )

    def compare_outputs(self, run_directory: Path) -> list[str]:
        flags = [*self.options.cflags, *read_extra_flags(self.program.directory)]
        # gfortran picks vector math routines and expands intrinsics without being asked.
        is_inexact = self.program.has_fortran or allows_inexact_results(flags)
        tolerance = self.options.tolerance if is_inexact else None
        return [
            compare_streams(self.root / BASELINE / stream, run_directory / stream, tolerance)
            for stream in STREAMS
        ]


def measure_program(program: Program, compilers: dict[str, Compilers], options: Options) -> Row:
    row = {variant: Result() for variant in compilers}
    variants = [variant for variant in compilers if compilers[variant].can_build(program)]
    with tempfile.TemporaryDirectory(prefix="sdfg-bench-") as root:
        trial = Trial(program, Path(root), options, row)
        for variant in filter(trial.should_run, variants):
            with trial.record_errors(variant):
                trial.build(variant, compilers[variant])
        # Interleaving spreads a busy spell of the machine over all the variants.
        for variant in filter(trial.should_run, variants * options.runs):
            with trial.record_errors(variant):
                trial.run(variant)
    baseline = row[BASELINE].seconds
    for result in row.values():
        if baseline and result.seconds and not result.failed:
            result.speedup = baseline / result.seconds
    return row
