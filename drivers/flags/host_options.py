"""Asks the host compiler which options are in effect for a source.

The command line does not tell: wrappers such as mpicc and spec files add options, `-Ofast` and
`-ffast-math` imply others, and the defaults depend on the compiler's version.
"""

import os
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from sdfg.drivers.flags.command_line import split_quoted_args
from sdfg.drivers.flags.known_flags import find_unknown_flag
from sdfg.linkstage.toolchain.host_compiler import query_predefined_macros

_SETTING = re.compile(r"^  -f([\w-]+)(?:=\S*)?[ \t]+(\S+)$", re.MULTILINE)
# gfortran has no target macros, so they come from C under the flags that affect them.
_AFFECTS_MACROS = re.compile(
    r"-[mO].*|-f.*(math.*|signed-zeros|excess-precision.*)|-B.+|--?specs=.*"
)


class UnsupportedOptionError(Exception):
    """The options of a source are not modelled. The message names the option."""


@dataclass(frozen=True)
class HostOptions:
    flags: tuple[str, ...]  # With those that wrappers and spec files add, in gcc's spelling.
    macros: dict[str, str]  # Those that are predefined for C.
    # The value of each optimization option, by gcc's name without -f, such as "fp-contract".
    settings: dict[str, str]

    @property
    def is_clang(self) -> bool:
        return "__clang__" in self.macros

    def is_enabled(self, name: str) -> bool:
        return self.settings.get(name) == "[enabled]"


def query_options(compiler: Sequence[str], flags: Sequence[str], language: str) -> HostOptions:
    """Return the options with which `compiler`, given `flags`, compiles `language`: "c" or "f95".
    Raise LeftToHost if one is not known."""
    command = [*compiler, *flags, "-w", "-x", language, os.devnull]
    dry_run = _run_query([*command, "-c", "-###"]).stderr
    steps = [split_quoted_args(line) for line in dry_run.splitlines() if line.startswith(" ")]
    programs = ("f951",) if language == "f95" else ("cc1", "-cc1")
    steps = [step for step in steps if any(os.path.basename(token) in programs for token in step)]
    if not steps:
        raise UnsupportedOptionError(
            f"{compiler[0]} compiles it with none of gcc, gfortran and clang"
        )
    arguments = steps[-1]
    if "-cc1" in arguments:
        effective = [*compiler[1:], *flags, *filter(_CLANG_SEMANTICS.fullmatch, arguments)]
        settings = _read_clang_settings(arguments)
    else:
        effective = _drop_detected_extensions(arguments, dry_run)
        listing = _run_query([*command, "-fsyntax-only", "-Q", "--help=optimizers"]).stdout
        settings = dict(_SETTING.findall(listing))
        if "fp-contract" not in settings:
            raise UnsupportedOptionError(f"{compiler[0]} does not answer -Q --help=optimizers")
    if unknown := find_unknown_flag(effective, language):
        raise UnsupportedOptionError(f"the effect of {unknown} on generated code is not modelled")
    c_flags = flags if language == "c" else list(filter(_AFFECTS_MACROS.fullmatch, effective))
    return HostOptions(
        tuple(effective), query_predefined_macros(compiler, [*c_flags, "-w"]), settings
    )


def is_gfortran(compiler: Sequence[str]) -> bool:
    """Return whether `compiler` is gfortran or gcc, or a wrapper of one."""
    return "Free Software Foundation" in query_version_text(*compiler)


@cache
def query_version_text(*compiler: str) -> str:
    return _run_query([*compiler, "--version"]).stdout


def _run_query(command: Sequence[str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="surrogateescape",
        env=os.environ | {"LC_ALL": "C", "COLUMNS": "999"},
    )


def _drop_detected_extensions(arguments: list[str], dry_run: str) -> list[str]:
    """Return `arguments` with `-march=native` instead of its expansion, which names every
    processor extension. `dry_run`, the output of `-###`, also lists the options as given."""
    match = re.search(r"^COLLECT_GCC_OPTIONS=(.*)", dry_run, re.MULTILINE)
    explicit_flags = split_quoted_args(match[1]) if match else []
    if "-march=native" not in explicit_flags:
        return arguments
    others = (token for token in arguments if not token.startswith("-m"))
    return [*others, *(token for token in explicit_flags if token.startswith("-m"))]


# clang's internal command has many options that change with its version. These few of them show
# what a wrapper or a configuration file has added.
_CLANG_SEMANTICS = re.compile(
    r"-f(sanitize=.*|profile-instrument.*|profile-arcs|trapv|pack-struct.*|short-enums|no-builtin.*"
    r"|openmp(-simd)?|freestanding)|-pg"
)


def _read_clang_settings(arguments: list[str]) -> dict[str, str]:
    """Return gcc's settings that are equivalent to the `arguments` of `clang -cc1`."""
    enabled = {
        "associative-math": "-mreassociate" in arguments,
        "math-errno": "-fmath-errno" in arguments,
        "rounding-math": "-frounding-math" in arguments,
        "wrapv": "-fwrapv" in arguments,
        "cx-limited-range": "-ffast-math" in arguments,
        "tree-loop-vectorize": "-vectorize-loops" in arguments,
        "expensive-optimizations": True,
    }
    settings = {name: "[enabled]" for name, is_set in enabled.items() if is_set}
    modes = [token.partition("=")[2] for token in arguments if token.startswith("-ffp-contract=")]
    return settings | {"fp-contract": modes[-1].partition("-")[0] if modes else "off"}
