"""Time C and Fortran programs built by gcc, by sdfg and by their peers, and compare the outputs.

A program is a directory with a Makefile or with *.c, *.f, *.F, *.f90 or *.F90 files. It is built in
a temporary copy, so it must not name files outside itself by relative paths. Make is given CC and
CFLAGS, and also FC and FFLAGS if there is Fortran in the directory or below it. Without a Makefile,
the sources are compiled in name order, and the arguments in an optional file `flags` are added to
the commands. Polly has no Fortran compiler, so it skips programs with Fortran in them.

An output is `same` when it has gcc's bytes. It is `close` when only the last digits of its numbers
differ and the flags leave those to the compiler, as they always do in Fortran. Otherwise it
`DIFFERS`.
"""

import argparse
import os
import shlex
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NoReturn

from benchmarking.compilers import (
    find_compilers,
)
from benchmarking.measurement import measure_program
from benchmarking.model import (
    BASELINE,
    PRODUCT,
    VARIANTS,
    Options,
    Program,
    Row,
    UsageError,
    print_note,
)
from benchmarking.programs import (
    find_programs,
)
from benchmarking.reporting import (
    Table,
    describe_outputs,
    format_json_report,
)

Converter = Callable[[str], object]


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message)


def parse_variants(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    for name in names:
        if name not in VARIANTS:
            raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(VARIANTS)}")
    return [variant for variant in VARIANTS if variant == BASELINE or variant in names]


def parse_shell_args(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{error} in {text!r}") from error


def create_parser() -> Parser:
    parser = Parser(
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )

    def add_option(name: str, metavar: str, kind: Converter, default: str, text: str) -> None:
        text += f" (default: {default})" if default else ""
        parser.add_argument(name, metavar=metavar, type=kind, default=default, help=text)

    add = parser.add_argument
    add("directories", nargs="*", type=Path, metavar="DIR", help="a program or a directory of them")
    parser.set_defaults(directories=[Path(__file__).parent])
    add_option("--variants", "LIST", parse_variants, ",".join(VARIANTS), "gcc is always included")
    add_option(
        "--cflags",
        "FLAGS",
        parse_shell_args,
        "-O3 -march=native",
        "C and Fortran flags for every variant",
    )
    add_option("--runs", "N", int, "3", "take the best of N runs")
    add_option("--args", "WORDS", parse_shell_args, "", "arguments for the programs")
    add_option("--timeout", "SECONDS", float, "600", "limit for each build and each run")
    add_option("--tolerance", "T", float, "1e-9", "relative difference that is still close")
    add("--only", action="append", default=[], metavar="GLOB", help="choose programs; repeatable")
    add("--json", type=Path, metavar="FILE", help="also write the results here")
    add("--self-timed", action="store_true", help="the last line of stdout is the time in seconds")
    return parser


def attach_values(argv: Sequence[str]) -> Iterator[str]:
    """Yield `argv` with `--cflags -O2` rewritten to `--cflags=-O2`, since argparse would parse -O2
    as an option.
    """
    remaining = iter(argv)
    for arg in remaining:
        value = next(remaining, None) if arg in ("--cflags", "--args") else None
        yield arg if value is None else f"{arg}={value}"


def parse_options(argv: Sequence[str]) -> Options:
    options = Options(**vars(create_parser().parse_intermixed_args(list(attach_values(argv)))))
    if options.runs < 1:
        raise UsageError("--runs must be at least 1")
    if not 0 < options.timeout <= threading.TIMEOUT_MAX:
        raise UsageError("--timeout must be a positive number of seconds")
    if not 0 <= options.tolerance < 1:
        raise UsageError("--tolerance must be at least 0 and less than 1")
    if options.json and (options.json.is_dir() or not os.access(options.json.parent, os.W_OK)):
        raise UsageError(f"cannot write {options.json}")
    return options


def run_benchmark(options: Options) -> int:
    programs = find_programs(options)
    fortran = any(program.has_fortran for program in programs)
    compilers = {
        variant: pair for variant in options.variants if (pair := find_compilers(variant, fortran))
    }
    width = max(len("geometric mean"), *(len(program.name) for program in programs))
    table = Table(width, [variant for variant in compilers if variant != BASELINE])
    table.print_header()
    rows: dict[Program, Row] = {}
    for program in programs:
        rows[program] = measure_program(program, compilers, options)
        table.print_row(program.name, rows[program])
        if options.json:  # Written after each program, so an interrupted run keeps its results.
            options.json.write_text(format_json_report(rows, compilers, options))
    finished = list(rows.values())
    if len(finished) > 1 and table.variants:
        table.print_footer(finished)
    if sentence := describe_outputs(finished):
        print(f"\n{sentence}")
    return int(
        any(
            row[variant].failed
            for row in finished
            for variant in (BASELINE, PRODUCT)
            if variant in row
        )
    )


def main(argv: Sequence[str]) -> int:
    try:
        return run_benchmark(parse_options(argv))
    except (UsageError, OSError) as error:
        print_note(f"bench.py: error: {error}")
        return 2
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
