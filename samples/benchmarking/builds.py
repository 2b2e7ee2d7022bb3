"""Copies a program, and derives the commands that build it."""

import os
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from benchmarking.model import Compilers, Program, UsageError, VariantError
from benchmarking.programs import FORTRAN_SUFFIXES, has_makefile, list_sources


def is_executable(path: Path) -> bool:
    """Return whether `path` is a compiled program, as opposed to a script or a shared library."""
    if ".so" in path.suffixes or not path.is_file() or not os.access(path, os.X_OK):
        return False
    with open(path, "rb") as file:
        return file.read(4) == b"\x7fELF"


def list_build_products(directory: str, names: list[str]) -> list[str]:
    return [
        name
        for name in names
        if name == ".git"
        or name.endswith((".o", ".mod", ".smod"))
        or is_executable(Path(directory, name))
    ]


def copy_sources(program: Path, copy: Path) -> None:
    shutil.copytree(program, copy, ignore=list_build_products, ignore_dangling_symlinks=True)
    for path in (copy, *copy.rglob("*")):  # The original may be read-only.
        path.chmod(path.stat().st_mode | 0o200)


def uses_make(program: Path) -> bool:
    return has_makefile(program) and shutil.which("make") is not None


def read_extra_flags(program: Path) -> list[str]:
    file = program / "flags"
    if uses_make(program) or not file.is_file():
        return []
    try:
        return shlex.split(file.read_text())
    except ValueError as error:
        raise UsageError(f"cannot read {file}: {error}") from error


def get_make_command(program: Program, compilers: Compilers, cflags: list[str]) -> list[str]:
    variables: dict[str, Sequence[str]] = {"CC": compilers.cc, "CFLAGS": cflags}
    if program.has_fortran:
        variables |= {"FC": compilers.fc, "FFLAGS": cflags}
    return ["make", *(f"{k}={shlex.join(v)}".replace("$", "$$") for k, v in variables.items())]


def get_build_commands(
    program: Program, compilers: Compilers, cflags: list[str]
) -> list[list[str]]:
    directory = program.directory
    if uses_make(directory):
        return [get_make_command(program, compilers, cflags)]
    c_files, extra = list_sources(directory, ".c"), read_extra_flags(directory)
    if not program.has_fortran:
        return [[*compilers.cc, *cflags, *c_files, *extra, "-lm"]]
    if has_makefile(directory):  # Only the Makefile knows the order of the modules.
        raise VariantError("needs make", "make is not on PATH (install the package make)")
    # The object of util.c is util.c.o, because there may be a util.f90 too.
    steps = [[*compilers.cc, *cflags, "-c", name, "-o", f"{name}.o", *extra] for name in c_files]
    inputs = [*list_sources(directory, *FORTRAN_SUFFIXES), *(f"{name}.o" for name in c_files)]
    return [*steps, [*compilers.fc, *cflags, *inputs, *extra]]


def find_built_executable(copy: Path) -> str:
    """Return the one executable in `copy`, as a relative path, so that every variant sees the same
    argv[0].
    """
    paths = sorted(f"./{path.relative_to(copy)}" for path in copy.rglob("*") if is_executable(path))
    if len(paths) != 1:
        listing = ", ".join(paths) or "none"
        raise VariantError("build failed", f"expected one new executable, but found {listing}")
    return paths[0]
