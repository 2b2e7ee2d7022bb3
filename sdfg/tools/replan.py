"""Replanning of a binary, as its link did or would, so that a tool can examine each region."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from sdfg.ir import section_format
from sdfg.ir.nodes import Unit
from sdfg.linkstage import link
from sdfg.linkstage.program.elf import Binary, read_binary
from sdfg.linkstage.results.report import LoopReport, Report
from sdfg.linkstage.support.cache import Cache
from sdfg.linkstage.support.environment import find_host_compiler, read_env_arguments
from sdfg.linkstage.support.options import PREFIX, UsageError, make_path_absolute
from sdfg.linkstage.toolchain.host_compiler import find_toolchain
lazy from sdfg.linkstage.planning.planner import Planner

Warn = Callable[[str], None]
# Inspecting a binary must not run scripts or write to paths that its stored options name.
_UNTRUSTED_OPTIONS = (PREFIX + "passes=", PREFIX + "save-temps=")


@contextmanager
def open_cache() -> Iterator[Cache]:
    with tempfile.TemporaryDirectory(prefix="sdfg-") as directory:
        yield Cache(lambda: Path(directory))


@dataclass(frozen=True)
class InspectedBinary:
    path: Path
    binary: Binary
    warn: Warn
    options: tuple[str, ...] = ()  # The options of the current command.

    @staticmethod
    def from_path(path: Path, warn: Warn, options: Sequence[str] = ()) -> InspectedBinary:
        if not (binary := read_binary(path)).section:
            raise UsageError(
                f"{path}: no {section_format.SECTION} section; compile with sdfg-cc or sdfg-f90,"
                " and -O"
            )
        all_options = (
            *(
                argument
                for argument in read_env_arguments("SDFGFLAGS")
                if argument.startswith(PREFIX + "passes=")
            ),
            *options,
        )
        return InspectedBinary(path, binary, warn, tuple(map(make_path_absolute, all_options)))

    @property
    def report(self) -> Report | None:
        """The report that the link stored, or None if the link generated no code."""
        for record in section_format.parse_records(self.binary.section):
            if (
                isinstance(record, section_format.Record)
                and record.kind == section_format.RecordKind.REPORT
            ):
                try:
                    return record.load(Report)
                except ValueError as error:
                    raise UsageError(f"the stored report is corrupt: {error}") from None
        return None

    def read_units(self) -> list[tuple[Unit, bytes]]:
        return link.read_units(self.binary, self.warn)

    def create_planner(self, *extra_options: str, propagates_constants: bool = True) -> Planner:
        units, report = self.read_units(), self.report
        link_options = report.link_options if report else ()
        for option in sorted(
            {*link_options, *(option for unit, _ in units for option in unit.options)}
        ):
            if option.startswith(_UNTRUSTED_OPTIONS[0]) and option not in self.options:
                self.warn(
                    f"{self.path} was built with {option}; give that option here to run it too"
                )

        def filter_trusted(options: Sequence[str]) -> tuple[str, ...]:
            return tuple(option for option in options if not option.startswith(_UNTRUSTED_OPTIONS))

        return Planner(
            [
                (replace(unit, options=filter_trusted(unit.options)), payload)
                for unit, payload in units
            ],
            replace(
                self.binary,
                observable_state=(report and report.observable_state)
                or self.binary.observable_state,
            ),
            (*filter_trusted(link_options), *self.options, *extra_options),
            partial(find_toolchain, tuple(find_host_compiler())),
            propagates_constants,
        )

    def get_loop_reports(self) -> tuple[LoopReport, ...]:
        """Return the stored loop reports, or else those that a link would produce. An executable
        without a stored report has no generated code.
        """
        if (report := self.report) and report.loop_reports:
            return report.loop_reports
        with open_cache() as cache:
            return self.adjust_to_link(
                link.merge_unit_reports(self.create_planner().plan_units(cache))
            )

    def adjust_to_link(self, loop_reports: Sequence[LoopReport]) -> tuple[LoopReport, ...]:
        """Return `loop_reports` with every region marked as not optimized if the executable has no
        generated code.
        """
        reason = (
            f"{self.path.name} was linked without the link stage,"
            " or with options that exclude this loop"
        )
        is_unoptimized = self.binary.is_linked and not self.report
        return tuple(
            LoopReport(loop_report.loop, loop_report.function, loop_report.is_lifted, reason=reason)
            if is_unoptimized and loop_report.region
            else loop_report
            for loop_report in loop_reports
        )
