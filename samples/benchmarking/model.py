"""The options, programs, results and errors that all modules of the benchmark share."""

import sys
from dataclasses import dataclass
from pathlib import Path

BASELINE = "gcc"
PRODUCT = "sdfg"
VARIANTS = (BASELINE, "lto", "autopar", "lto-autopar", "polly", PRODUCT)
SAME = "same"
CLOSE = "close"
DIFFERS = "DIFFERS"
OUTCOMES = (SAME, CLOSE, DIFFERS)  # From best to worst.


Command = tuple[str, ...]


class UsageError(Exception):
    """The command line asks for something that cannot be done."""


class VariantError(Exception):
    """A variant of one program produced no timing. `label` is shown in its table cell."""

    def __init__(self, label: str, detail: str) -> None:
        super().__init__(detail)
        self.label = label


@dataclass(frozen=True)
class Options:
    directories: list[Path]
    variants: list[str]
    cflags: list[str]
    runs: int
    only: list[str]
    args: list[str]
    timeout: float
    tolerance: float
    json: Path | None
    self_timed: bool


@dataclass(frozen=True)
class Program:
    directory: Path
    has_fortran: bool

    @property
    def name(self) -> str:
        return self.directory.name


@dataclass(frozen=True)
class Compilers:
    """A variant's CC and FC. They hold its flags, since some Makefiles link without CFLAGS."""

    cc: Command
    fc: Command = ()  # Empty if the variant has none, or if no program needs it.

    def can_build(self, program: Program) -> bool:
        return bool(self.fc) or not program.has_fortran


@dataclass
class Result:
    """The measurements of one variant of one program."""

    build_seconds: float | None = None
    seconds: float | None = None
    speedup: float | None = None
    output: str | None = None
    error: str | None = None

    @property
    def failed(self) -> bool:
        return self.error is not None or self.output == DIFFERS


Row = dict[str, Result]


def print_note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
