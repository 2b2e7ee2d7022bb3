"""Collection of a function's loop reports from refusals and from the passes' remarks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from sdfg.ir.call_summaries import CallSummaries
from sdfg.ir.nodes import (
    SDFG,
    Body,
    Call,
    Guard,
    Location,
    Node,
    Opaque,
    Remark,
    RemarkKind,
    While,
    get_display_name,
)
from sdfg.ir.walk import find_nodes, has_loop, walk
from sdfg.linkstage.results.report import CallStep, LoopReport
from sdfg.passes.core.region import Refusal, Region

CallChain = tuple[CallStep, ...]
# A missed optimization is not reported if another version of the loop has the applied kind.
_APPLIED_KINDS = {
    RemarkKind.NOT_THREADED: RemarkKind.THREADED,
    RemarkKind.NOT_STREAMED: RemarkKind.STREAMED,
}


class ReportCollector:
    def __init__(self, function: SDFG, calls: CallSummaries) -> None:
        self._function, self._calls = function, calls
        self._loop_locations = {loop.loc for loop in find_nodes(function.body, While)}
        self._reports: dict[Location, LoopReport] = {}
        self._inlined_reports: list[LoopReport] = []
        self._offload_refusals: dict[Location, str] = {}

    def get_reports(self) -> tuple[LoopReport, ...]:
        reports = (
            replace(loop_report, offload_refusal=self._offload_refusals.get(location, ""))
            for location, loop_report in sorted(self._reports.items())
        )
        return (
            *(
                replace(loop_report, offload_refusal="") if loop_report.transfers else loop_report
                for loop_report in reports
            ),
            *self._inlined_reports,
        )

    def add_offload_refusal(self, statement: Node, refusal: Refusal) -> None:
        location_suffix = f" (at {refusal.loc})" if refusal.loc != statement.loc else ""
        self._offload_refusals[statement.loc] = refusal.reason + location_suffix

    def skip_all_loops(self, reason: str) -> None:
        for loop in self._loop_locations:
            self._reports[loop] = LoopReport(loop, self._function.shown, True, reason=reason)

    def add_refusal(self, statement: Node, refusal: Refusal) -> None:
        loop = statement.loc
        if loop not in self._loop_locations or loop in self._reports:
            return
        obstacle = self._calls.summarize_region((statement,)).blocker
        cause = obstacle or refusal
        location = cause.loc if obstacle or cause.loc != loop else None
        if obstacle:
            is_lifted = self._calls.summarize((statement,)).blocker is None
            chain = tuple(map(_create_call_step, obstacle.chain))
        else:
            is_lifted = not any(node.loc == cause.loc for node in find_nodes((statement,), Opaque))
            chains_to_cause = (
                chain
                for callee, chain in _find_inlined_callees((statement,), self._calls)
                if any(node.loc == cause.loc for node in walk(callee.body))
            )
            chain = next(chains_to_cause, ())
        self._reports[loop] = LoopReport(
            loop,
            self._function.shown,
            is_lifted,
            reason=cause.reason,
            reason_location=location,
            call_chain=chain,
        )

    def add_reports(self, loop_reports: Iterable[LoopReport]) -> None:
        """Add the `loop_reports` of one region. A loop in several regions of the function is
        reported for the outermost.
        """
        for loop_report in loop_reports:
            existing_report = self._reports.get(loop_report.loop)
            if loop_report.call_chain:
                self._inlined_reports.append(loop_report)
            elif not (existing_report and existing_report.region):
                self._reports[loop_report.loop] = loop_report


def collect_loop_reports(
    region: Region, statements: Body, enclosing_function: SDFG, calls: CallSummaries
) -> tuple[LoopReport, ...]:
    remarks = defaultdict[Location, list[Remark]](list)
    for remark in region.all_remarks:
        remarks[remark.loop].append(remark)

    def create_loop_report(loop: Location, function: SDFG, chain: CallChain = ()) -> LoopReport:
        done, obstacle = _summarize_remarks(remarks[loop])
        reason, location = (obstacle.text, obstacle.cause_loc) if obstacle else ("", None)
        done = done or ("kept in order",)
        return LoopReport(loop, function.shown, True, region.loc, done, reason, location, (), chain)

    def find_loop_locations(body: Body) -> list[Location]:
        return list(dict.fromkeys(loop.loc for loop in find_nodes(body, While)))

    callees = list(_find_inlined_callees(statements, calls))
    first_report = replace(
        create_loop_report(region.loc, enclosing_function),
        guards=tuple(dict.fromkeys(guard.reason for guard in find_nodes(region.prologue, Guard))),
        inlined_functions=tuple(dict.fromkeys(callee.shown for callee, _ in callees)),
    )
    return (
        first_report if has_loop(statements[:1]) else replace(first_report, done=("fused",)),
        *(
            create_loop_report(loop, enclosing_function)
            for loop in find_loop_locations(statements)
            if loop != region.loc
        ),
        *(
            create_loop_report(loop, callee, chain)
            for callee, chain in callees
            for loop in find_loop_locations(callee.body)
        ),
    )


def build_reports_from_remarks(
    remarks: Iterable[Remark], function: str, region: Location
) -> Iterator[LoopReport]:
    """Yield a report for each source line in `remarks`, for code whose loops are known only from
    remarks.
    """
    remarks_by_line = defaultdict[Location, list[Remark]](list)
    for remark in remarks:
        remarks_by_line[replace(remark.loop, column=0)].append(remark)
    for line in sorted(remarks_by_line):
        done, obstacle = _summarize_remarks(remarks_by_line[line])
        reason, location = (obstacle.text, obstacle.cause_loc) if obstacle else ("", None)
        yield LoopReport(line, function, True, region, done or ("kept in order",), reason, location)


def _find_inlined_callees(
    statements: Body, calls: CallSummaries
) -> Iterator[tuple[SDFG, CallChain]]:
    """Yield each function that `statements` inline, with the shortest call chain to it."""
    worklist: list[tuple[Body, CallChain]] = [(statements, ())]
    visited = set()
    for body, chain in worklist:
        for call in find_nodes(calls.prune_cold_branches(body), Call):
            if call.function not in visited:
                visited.add(call.function)
                callee = calls.functions[call.function]
                worklist.append((callee.body, (*chain, _create_call_step(call))))
                yield callee, worklist[-1][1]


def _create_call_step(call: Call) -> CallStep:
    return CallStep(get_display_name(call.function), call.loc)


def _summarize_remarks(remarks: list[Remark]) -> tuple[tuple[str, ...], Remark | None]:
    """Return the transformations that `remarks` record, and the most informative missed remark: the
    first about vectorization, or else the first.
    """
    done = tuple(dict.fromkeys(remark.text for remark in remarks if remark.cause_loc is None))
    kinds = {remark.kind for remark in remarks}
    if kinds & {RemarkKind.VECTORIZED, RemarkKind.OUTER_VECTORIZED}:
        return done, None
    missed = [
        remark
        for remark in remarks
        if remark.cause_loc and _APPLIED_KINDS.get(remark.kind) not in kinds
    ]
    return done, min(
        missed, key=lambda remark: remark.kind is not RemarkKind.NOT_VECTORIZED, default=None
    )
