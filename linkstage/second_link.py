"""The second link, which omits the regions that fail to compile or link."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from sdfg.linkstage.results.plan import GeneratedRegion, PlannedUnit
from sdfg.linkstage.results.report import INTERNAL_ERROR, LoopReport
from sdfg.linkstage.support.bisection import isolate_failures
from sdfg.linkstage.toolchain.compile_sources import CompileError, Source


@dataclass(frozen=True)
class _DataScopes:
    """All scope actions of one unit, which are correct only together."""

    unit_index: int


type _Part = GeneratedRegion | _DataScopes


def link_valid_regions(
    planned_units: Sequence[PlannedUnit], build_program: Callable[[list[PlannedUnit]], None]
) -> tuple[list[PlannedUnit], list[str]]:
    """Call `build_program` until it succeeds for the largest possible subset of `planned_units`.
    Return that subset, and one message for each part that failed.
    """
    sources: dict[_Part, list[Source]] = {}
    for index, unit in enumerate(planned_units):
        sources |= {region: [region.source, *region.helpers] for region in unit.plan.regions}
        if unit.plan.actions:
            sources[_DataScopes(index)] = [
                action.source for action in unit.plan.actions if action.source
            ]

    def build_parts(parts: list[_Part]) -> list[PlannedUnit]:
        selected_parts = set(parts)
        subset = [
            _restrict_unit(unit, index, selected_parts) for index, unit in enumerate(planned_units)
        ]
        build_program(subset)
        return subset

    def find_failed_parts(error: Exception) -> set[_Part]:
        failed_texts = error.failed_texts if isinstance(error, CompileError) else frozenset()
        return {
            part
            for part, part_sources in sources.items()
            if any(source.text in failed_texts for source in part_sources)
        }

    subset, errors = isolate_failures(list(sources), build_parts, find_failed_parts)
    return subset, [
        f"{'a data scope' if isinstance(part, _DataScopes) else part.loc}:"
        f" {type(error).__name__}: {error}"
        for part, error in errors.items()
    ]


def _restrict_unit(unit: PlannedUnit, index: int, parts: Collection[_Part]) -> PlannedUnit:
    """Return `unit`, which is at `index` in the link, with only the regions and data scopes in
    `parts`.
    """
    plan = unit.plan
    regions = tuple(region for region in plan.regions if region in parts)
    dropped_regions = [region for region in plan.regions if region not in parts]
    # A data scope relies on each of its regions to fetch its own arrays.
    if _DataScopes(index) not in parts or any(
        region.keeps_arrays_on_device for region in dropped_regions
    ):
        plan = replace(plan, actions=())
        regions = tuple(replace(region, keeps_arrays_on_device=False) for region in regions)
    dropped_locations = {region.loc for region in dropped_regions} - {
        region.loc for region in regions
    }
    loop_reports = (
        LoopReport(loop_report.loop, loop_report.function, True, reason=INTERNAL_ERROR)
        if loop_report.region in dropped_locations
        else loop_report
        for loop_report in plan.loop_reports
    )
    return replace(unit, plan=replace(plan, regions=regions, loop_reports=tuple(loop_reports)))
