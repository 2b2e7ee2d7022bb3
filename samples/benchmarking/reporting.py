"""Formats the results as a table and as JSON."""

import json
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from benchmarking.compilers import count_usable_cores
from benchmarking.model import (
    BASELINE,
    CLOSE,
    DIFFERS,
    PRODUCT,
    Compilers,
    Options,
    Program,
    Result,
    Row,
)


def format_seconds(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    return f"{seconds:.6f} s" if seconds < 0.01 else f"{seconds:.3f} s"


def format_speedup(speedup: float | None) -> str:
    return "-" if speedup is None else f"{speedup:.2f}x"


def format_cell(seconds: str, speedup: str = "", output: str = "") -> str:
    return f"{seconds:>12} {speedup:>8} {output:<7}"


def format_result(result: Result) -> str:
    if result.seconds is None:
        return format_cell(result.error or "-")
    return format_cell(
        format_seconds(result.seconds), format_speedup(result.speedup), result.output or ""
    )


def summarize_variant(rows: Sequence[Row], variant: str) -> dict[str, float]:
    speedups = [speedup for row in rows if (speedup := row[variant].speedup)]
    if not speedups:
        return {"programs": 0}
    mean = statistics.geometric_mean(speedups)
    return {"programs": len(speedups), "geometric_mean": mean, "minimum": min(speedups)}


@dataclass(frozen=True)
class Table:
    name_width: int
    variants: list[str]  # Every variant but the baseline.

    @property
    def timed_builds(self) -> list[str]:
        return [BASELINE, PRODUCT] if PRODUCT in self.variants else [BASELINE]

    def print_line(
        self, name: str, baseline: str, cells: list[str], builds: Sequence[str] = ()
    ) -> None:
        columns = [name.ljust(self.name_width), baseline.rjust(12), *cells]
        print(" ".join([*columns, *(build.rjust(11) for build in builds)]).rstrip(), flush=True)

    def print_header(self) -> None:
        cells = [format_cell(variant, "speed-up", "output") for variant in self.variants]
        self.print_line(
            "program", BASELINE, cells, [f"{variant} build" for variant in self.timed_builds]
        )

    def print_row(self, name: str, row: Row) -> None:
        baseline = row[BASELINE].error or format_seconds(row[BASELINE].seconds)
        builds = [format_seconds(row[variant].build_seconds) for variant in self.timed_builds]
        self.print_line(
            name, baseline, [format_result(row[variant]) for variant in self.variants], builds
        )

    def print_footer(self, rows: Sequence[Row]) -> None:
        summaries = [summarize_variant(rows, variant) for variant in self.variants]
        counts = [f"{s['programs']} of {len(rows)}" for s in summaries]
        for key in ("geometric_mean", "minimum"):
            speedups = [format_speedup(summary.get(key)) for summary in summaries]
            cells = [format_cell("", *pair) for pair in zip(speedups, counts, strict=True)]
            self.print_line(key.replace("_", " "), "", cells)


def describe_outputs(rows: Sequence[Row]) -> str | None:
    """Return a sentence on how the outputs of sdfg compared in `rows`, or None if some could not be
    compared.
    """
    outputs = {row[PRODUCT].output if PRODUCT in row else None for row in rows}
    if DIFFERS in outputs:
        return "The output of sdfg DIFFERS from that of gcc."
    if None in outputs:
        return None
    if CLOSE in outputs:
        return (
            "The outputs of sdfg and gcc agree, apart from rounding that is left to the compiler."
        )
    return "The outputs of sdfg and gcc agree byte for byte."


def format_json_report(
    rows: dict[Program, Row], compilers: dict[str, Compilers], options: Options
) -> str:
    programs = [
        {
            "name": program.name,
            "folder": str(program.directory),
            "fortran": program.has_fortran,
            "variants": {variant: asdict(result) for variant, result in row.items()},
        }
        for program, row in rows.items()
    ]
    report = {
        "cflags": options.cflags,
        "args": options.args,
        "runs": options.runs,
        "cores": count_usable_cores(),
        "compilers": {variant: pair.cc for variant, pair in compilers.items()},
        "fortran_compilers": {variant: pair.fc for variant, pair in compilers.items() if pair.fc},
        "programs": programs,
        "summary": {
            v: summarize_variant(list(rows.values()), v) for v in compilers if v != BASELINE
        },
    }
    return json.dumps(report, indent=2) + "\n"
