"""The optimization report: the result for each loop, as data, text and JSON."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any

from sdfg.ir.nodes import Location
from sdfg.linkstage.program.observable_state import ObservableState

INTERNAL_ERROR = "the optimizer had an internal error"


@dataclass(frozen=True)
class CallStep:
    """One call in a call chain."""

    stored_tag = "Step"

    function: str
    call: Location

    def __str__(self) -> str:
        return f"{self.function} ({self.call})"


@dataclass(frozen=True)
class KernelEstimate:
    """The estimates for one launch of an FPGA kernel. A size that is unknown at link time counts as
    256.
    """

    kernel: str
    what: str
    cycles: int
    bytes_read: int
    bytes_written: int
    luts: int
    dsps: int
    brams: int
    urams: int
    ports: int

    def __str__(self) -> str:
        return (
            f"kernel {self.kernel}: {self.what}; estimated for one launch: {self.cycles:,} cycles,"
            f" {self.bytes_read:,} bytes read, {self.bytes_written:,} written; estimated size:"
            f" {self.dsps:,} DSP, {self.brams:,} block RAM, {self.urams:,} UltraRAM,"
            f" {self.luts:,} LUT"
        )


@dataclass(frozen=True)
class LoopReport:
    stored_tag = "Verdict"

    loop: Location
    function: str
    is_lifted: bool  # The loop and all that it calls are in the SDFG.
    region: Location | None = None  # The location of the region that contains the loop.
    done: tuple[str, ...] = ()
    reason: str = ""  # Why the loop was not optimized, or not further.
    reason_location: Location | None = None
    guards: tuple[str, ...] = ()
    # From the region to the loop, or else from the loop to the unliftable statement.
    call_chain: tuple[CallStep, ...] = ()
    inlined_functions: tuple[str, ...] = ()  # Set for the first loop of a region.
    caller_reports: tuple[LoopReport, ...] = ()  # The loop's results in the regions of callers.
    transfers: tuple[str, ...] = ()  # The arrays that the region may copy to and from a device.
    offload_refusal: str = ""  # Why the loop stays on the host under a device target.
    data_scope: tuple[str, ...] = ()  # The transfers during the loop, if it is a data scope.
    estimates: tuple[KernelEstimate, ...] = ()  # Set for the first loop of an FPGA region.


@dataclass(frozen=True)
class Report:
    loop_reports: tuple[LoopReport, ...]
    link_options: tuple[str, ...] = ()
    # From the first link, since the run time references all these symbols.
    observable_state: ObservableState | None = None


def merge_loop_reports(loop_reports: Iterable[LoopReport]) -> tuple[LoopReport, ...]:
    """Merge `loop_reports` into one for each loop, in source order. The report from the loop's own
    region takes precedence over those from callers' regions.
    """
    reports_by_loop: dict[Location, list[LoopReport]] = defaultdict(list)
    for loop_report in dict.fromkeys(loop_reports):
        reports_by_loop[loop_report.loop].append(loop_report)
    result = []
    for group in reports_by_loop.values():
        primary, *others = sorted(group, key=lambda item: (not item.region, bool(item.call_chain)))
        result.append(
            replace(
                primary,
                caller_reports=tuple(item for item in others if item.region and item.call_chain),
            )
        )
    file_order = {
        file: index for index, file in enumerate(dict.fromkeys(item.loop.file for item in result))
    }
    return tuple(sorted(result, key=lambda item: (file_order[item.loop.file], item.loop)))


def format_report(loop_reports: Iterable[LoopReport]) -> str:
    return "".join(
        "\n  ".join([format_headline(loop_report), *format_details(loop_report)]) + "\n"
        for loop_report in loop_reports
    )


def format_headline(loop_report: LoopReport) -> str:
    """Format the first line of `loop_report` as a compiler note, which editors can jump to."""
    loop = loop_report.loop
    return (
        f"{loop}:{max(loop.column, 1)}: note: {loop_report.function}: {format_outcome(loop_report)}"
    )


def format_details(loop_report: LoopReport) -> list[str]:
    caller_lines = (
        f"also {format_outcome(caller_report)}" for caller_report in loop_report.caller_reports
    )
    return [*loop_report.data_scope, *map(str, loop_report.estimates), *caller_lines]


def format_outcome(loop_report: LoopReport) -> str:
    return "; ".join(format_clauses(loop_report))


def format_clauses(loop_report: LoopReport) -> list[str]:
    """Return the clauses of the first report line of `loop_report`."""
    reason = loop_report.reason + (
        f" (at {loop_report.reason_location})" if loop_report.reason_location else ""
    )
    chain = (
        f", through {' > '.join(map(str, loop_report.call_chain))}"
        if loop_report.call_chain
        else ""
    )
    if loop_report.region is None:
        return [f"{'not optimized' if loop_report.is_lifted else 'not lifted'}: {reason}{chain}"]
    parts = [", ".join(loop_report.done), reason]
    if loop_report.region != loop_report.loop or chain:
        parts.append(f"in the region at {loop_report.region}{chain}")
    if loop_report.inlined_functions:
        parts.append("inlines " + ", ".join(loop_report.inlined_functions))
    if loop_report.guards:
        parts.append("checked at run time: " + ", ".join(loop_report.guards))
    if loop_report.transfers:
        parts.append("copies " + ", ".join(loop_report.transfers))
    if loop_report.offload_refusal:
        parts.append("not offloaded: " + loop_report.offload_refusal)
    return list(filter(None, parts))


def convert_to_json(loop_reports: Iterable[LoopReport]) -> list[dict[str, Any]]:
    return [
        {
            "loop": str(loop_report.loop),
            "function": loop_report.function,
            "lifted": loop_report.is_lifted,
            "optimized": loop_report.region is not None,
            "region": loop_report.region and str(loop_report.region),
            "done": list(loop_report.done),
            "reason": loop_report.reason or None,
            "place": loop_report.reason_location and str(loop_report.reason_location),
            "guards": list(loop_report.guards),
            "calls": [
                {"function": step.function, "call": str(step.call)}
                for step in loop_report.call_chain
            ],
            "inlines": list(loop_report.inlined_functions),
            "transfers": list(loop_report.transfers),
            "scope": list(loop_report.data_scope),
            "estimates": list(map(asdict, loop_report.estimates)),
            "not_offloaded": loop_report.offload_refusal or None,
            "elsewhere": convert_to_json(loop_report.caller_reports),
        }
        for loop_report in loop_reports
    ]
