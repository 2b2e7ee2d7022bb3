"""Finds the programs to benchmark."""

import fnmatch
import os
import shutil
from pathlib import Path

from benchmarking.model import Options, Program, UsageError, print_note

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
FORTRAN_SUFFIXES = (".f", ".F", ".f90", ".F90")


def has_makefile(directory: Path) -> bool:
    return any((directory / name).is_file() for name in MAKEFILES)


def list_sources(directory: Path, *suffixes: str) -> list[str]:
    return sorted(
        path.name for path in directory.glob("*") if path.suffix in suffixes and path.is_file()
    )


def is_program(directory: Path) -> bool:
    return has_makefile(directory) or bool(list_sources(directory, ".c", *FORTRAN_SUFFIXES))


def has_fortran(directory: Path) -> bool:
    directories = directory.glob("**") if has_makefile(directory) else [directory]
    return any(list_sources(subdirectory, *FORTRAN_SUFFIXES) for subdirectory in directories)


def list_programs(directory: Path) -> list[Path]:
    if not directory.is_dir():
        raise UsageError(f"{directory} is not a directory")
    programs = (
        [directory] if is_program(directory) else sorted(filter(is_program, directory.iterdir()))
    )
    if not programs:
        raise UsageError(
            f"no Makefile, C or Fortran is in {directory} or its direct subdirectories"
        )
    return [Path(os.path.abspath(program)) for program in programs]


def find_programs(options: Options) -> list[Program]:
    candidates = dict.fromkeys(
        path for directory in options.directories for path in list_programs(directory)
    )
    globs = options.only or ["*"]
    selected = [
        path for path in candidates if any(fnmatch.fnmatchcase(path.name, glob) for glob in globs)
    ]
    if not selected:
        raise UsageError(f"no program's name matches {' or '.join(globs)}")
    programs = [Program(directory, has_fortran(directory)) for directory in selected]
    return programs if shutil.which("gfortran") else drop_fortran_programs(programs)


def drop_fortran_programs(programs: list[Program]) -> list[Program]:
    reason = "gfortran is not on PATH (on Debian, install the package gfortran)"
    remaining = [program for program in programs if not program.has_fortran]
    if not remaining:
        raise UsageError(f"every chosen program has Fortran in it, but {reason}")
    if len(remaining) < len(programs):
        print_note(f"leaving out the Fortran programs: {reason}")
    return remaining
