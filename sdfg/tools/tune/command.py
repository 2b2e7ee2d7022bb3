"""`sdfg tune`: a greedy search over the schedules of a program's hot regions, one parameter at a
time.
"""

import json
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

from sdfg.ir.call_summaries import walk_hook_spans
from sdfg.ir.nodes import SDFG, Body, Hook, get_hook_symbol
from sdfg.linkstage.planning.compile_region import PassHistory, RegionAttempt
from sdfg.linkstage.planning.select_regions import TIMEOUT_SECONDS
from sdfg.linkstage.planning.tuning_file import TuningEntry, format_parameters
from sdfg.linkstage.results.plan import GeneratedRegion
from sdfg.linkstage.support.options import UsageError
from sdfg.linkstage.support.progress import show_progress
from sdfg.linkstage.support.workers import Failure, StepRunner, run_in_workers
from sdfg.linkstage.targets.registry import is_default_target
from sdfg.passes.core.tuning_parameters import TuningParameters
from sdfg.passes.loops.apply_tuning import compute_nest_key
from sdfg.passes.pipelines import APPLY_TUNING, OPTIONAL_PASSES
from sdfg.tools import replan
from sdfg.tools.tune.preload_library import PreloadBuilder
from sdfg.tools.tune.trials import Trial, run_trial

MIN_TIME_FRACTION, MAX_TUNED_REGIONS = 0.03, 8
MIN_SPEEDUP = 1.04  # A smaller speedup is treated as noise.
RESERVED_RUN_PAIRS, MAX_RUN_PAIRS = 5, 15  # For the final comparison.

ParameterChange = dict[str, Any]


@dataclass
class _Search:
    """The search state of one region."""

    region_index: int  # In the program's region table.
    baseline_region: GeneratedRegion
    function: SDFG
    hook: Hook
    statements: Body
    best_seconds: float
    key: str = ""
    pending_changes: list[ParameterChange] = field(default_factory=list)
    tried_symbols: set[str] = field(default_factory=set)
    best_parameters: TuningParameters = field(default_factory=TuningParameters)
    best_region: GeneratedRegion | None = None  # None until a candidate beats the baseline.

    def pop_next_parameters(self) -> TuningParameters:
        change = self.pending_changes.pop(0)
        return replace(
            self.best_parameters,
            **change | {"skip": self.best_parameters.skip + change.get("skip", ())},
        )


def _list_parameter_changes(history: PassHistory) -> str:
    """Return JSON with the nest key of the region in `history`, and the parameter changes that
    could affect its code.
    """
    effective_passes = [
        name for (_, before), (name, after) in pairwise(history.stages) if before.body != after.body
    ]
    normalized_region = dict(history.stages)[APPLY_TUNING.name]
    machine = normalized_region.settings.machine
    changes: list[ParameterChange] = [
        {"skip": [name]} for name in OPTIONAL_PASSES if name in effective_passes
    ]
    changes += [{"vector_bytes": 32}] if machine.vector_bytes > 32 else []
    if "tile_time" in effective_passes:
        changes += ({"time_steps": steps} for steps in (4, 8, 16, 32, 64))
        changes += ({"cache_kib": machine.cache_bytes * multiple >> 12} for multiple in (16, 1, 64))
    if "jam_lanes" in effective_passes:
        changes += ({"lanes": lanes} for lanes in (64, 16, 512, 32, 128, 8, 2048))
    changes += ({"unroll": factor} for factor in (4, 2))
    return json.dumps([compute_nest_key(normalized_region), changes])


class Tuner:
    def __init__(
        self,
        program: replan.InspectedBinary,
        command: Sequence[str],
        budget: float,
        print_line: Callable[[str], None],
    ) -> None:
        self._program, self._command, self._print_line = program, command, print_line
        self._budget, self._start_time = budget, time.monotonic()
        self._preload_builder = PreloadBuilder(program)
        if not program.report:
            raise UsageError(
                f"{program.path} has no generated code; `sdfg report` gives the reasons"
            )
        if not (self._preload_builder.has_symbols and program.binary.is_dynamic):
            raise UsageError(
                f"{program.path} is stripped or statically linked;"
                " tuning needs a dynamic executable with symbols"
            )
        self._planner = program.create_planner()
        self._baseline: list[Trial] = []

    @property
    def _remaining_seconds(self) -> float:
        return self._start_time + self._budget - time.monotonic()

    def tune(self) -> dict[str, TuningEntry]:
        with (
            tempfile.TemporaryDirectory(prefix="sdfg-") as directory,
            show_progress("tuning", self._budget, "seconds") as advance,
        ):
            self._directory, self._advance_progress, self._last_progress_time = (
                Path(directory),
                advance,
                self._start_time,
            )
            searches = self._find_hot_regions()
            reserved_seconds = (2 * RESERVED_RUN_PAIRS + 3) * self._baseline[0].seconds + 2
            while any(
                search.pending_changes for search in searches
            ) and self._remaining_seconds > min(reserved_seconds, self._budget / 2):
                self._run_search_round([search for search in searches if search.pending_changes])
            lines, entries = self._confirm_speedups(searches)
        for line in lines:
            self._print_line(line)
        return entries

    def _run_with_regions(self, regions: dict[int, GeneratedRegion]) -> Trial:
        library = self._directory / "candidates.so" if regions else None
        if library:
            library.write_bytes(self._preload_builder.build_library(regions, self._directory))
        timeout = 4 * self._baseline[0].seconds + 2 if self._baseline else self._budget / 3
        trial = run_trial(self._command, self._directory, library, timeout)
        self._advance_progress(time.monotonic() - self._last_progress_time)
        self._last_progress_time = time.monotonic()
        return trial

    def _find_hot_regions(self) -> list[_Search]:
        for _ in range(2):
            self._baseline.append(trial := self._run_with_regions({}))
            if trial.status is None:
                raise UsageError(
                    f"one run takes more than a third of the {self._budget:g} s budget;"
                    " raise --budget, or shorten the run"
                )
            if trial.status:
                raise UsageError(
                    f"{self._program.path} fails before any tuning, with exit status {trial.status}"
                )
        with replan.open_cache() as cache:
            baseline_regions = [
                x for unit in self._planner.plan_units(cache) for x in unit.plan.regions
            ]
        if [str(x.loc) for x in baseline_regions] != [
            x["region"] for x in trial.regions[: len(baseline_regions)]
        ]:
            raise UsageError(
                f"{self._program.path} was linked with different settings; link it again"
            )
        program = self._planner.program
        hooks = {
            get_hook_symbol(program.get_file(function.name).unit.key, hook.number): (
                function,
                hook,
                statements,
            )
            for function in program.unit.functions
            for hook, statements in walk_hook_spans(function.body)
        }
        searches = []
        for index, region in enumerate(baseline_regions):
            seconds = min(
                baseline_trial.regions[index]["seconds"] for baseline_trial in self._baseline
            )
            function, hook, statements = hooks[region.hook]
            if seconds >= MIN_TIME_FRACTION * trial.seconds and is_default_target(region.target):
                searches.append(
                    _Search(
                        index, region, function, hook, statements[: region.statement_count], seconds
                    )
                )
        searches = sorted(searches, key=lambda search: -search.best_seconds)[:MAX_TUNED_REGIONS]
        default_regions = self._compile_candidates(
            [(search, TuningParameters()) for search in searches]
        )
        for search, default_region in zip(searches, default_regions, strict=True):
            if default_region:
                search.key, changes = json.loads(default_region.tool_output)
                # The cost model's schedule is a candidate too, since the build may have used a
                # tuned one.
                search.pending_changes = [
                    {},
                    *({**x, "skip": tuple(x.get("skip", ()))} for x in changes),
                ]
                search.tried_symbols.add(search.baseline_region.function)
        # Regions with the same nest key share one entry, which the hotter region determines.
        return list({x.key: x for x in reversed(searches) if x.key}.values())[::-1]

    def _compile_candidates(
        self, candidates: list[tuple[_Search, TuningParameters]]
    ) -> list[GeneratedRegion | None]:
        def compile_candidate(
            search: _Search, parameters: TuningParameters, step_runner: StepRunner
        ) -> RegionAttempt | Failure:
            compiler = self._planner.create_compiler(
                search.function, _list_parameter_changes, tuning=parameters
            )
            return step_runner.run_step(
                partial(compiler.try_compile, search.hook, search.statements, True), TIMEOUT_SECONDS
            )

        attempts = run_in_workers(
            [partial(compile_candidate, *candidate) for candidate in candidates]
        )
        return [
            attempt.region if isinstance(attempt, RegionAttempt) else None for attempt in attempts
        ]

    def _get_best_regions(self, searches: list[_Search]) -> dict[int, GeneratedRegion]:
        return {
            search.region_index: search.best_region for search in searches if search.best_region
        }

    def _measure_regions(
        self, regions: dict[int, GeneratedRegion], searches: list[_Search]
    ) -> list[float]:
        """Run the program with `regions` installed, and return the time of each region in
        `searches`. The time is infinite if the results or the region's run count differ from the
        baseline.
        """
        trial, (first, second) = self._run_with_regions(regions), self._baseline
        is_correct = trial.matches_baseline(first, second) and len(trial.regions) == len(
            first.regions
        )
        if not is_correct and trial.status is not None:
            locations = ", ".join(str(region.loc) for region in regions.values())
            self._program.warn(
                f"the results differ with a candidate for {locations}, so it is dropped"
            )
        return [
            trial.regions[search.region_index]["seconds"]
            if is_correct
            and trial.regions[search.region_index]["runs"]
            == first.regions[search.region_index]["runs"]
            else float("inf")
            for search in searches
        ]

    def _run_search_round(self, searches: list[_Search]) -> None:
        """Try the next candidate of each of `searches`. Each region has its own timer, so one run
        measures them all.
        """
        candidates = [(search, search.pop_next_parameters()) for search in searches]
        new_candidates = [
            (search, parameters, region)
            for (search, parameters), region in zip(
                candidates, self._compile_candidates(candidates), strict=True
            )
            if region and region.function not in search.tried_symbols
        ]
        if not new_candidates:
            return
        searches = [x for x, _, _ in new_candidates]
        regions = {x.region_index: region for x, _, region in new_candidates}
        times = self._measure_regions(regions, searches)
        for search, _, region in new_candidates:
            search.tried_symbols.add(region.function)
        if not any(
            MIN_SPEEDUP * seconds < x.best_seconds
            for seconds, x in zip(times, searches, strict=True)
        ):
            return
        # The machine's load may have changed, so measure both the best and the candidate again.
        best_times = self._measure_regions(self._get_best_regions(searches), searches)
        repeated_times = self._measure_regions(regions, searches)
        for (search, parameters, region), *candidate_times, best_time in zip(
            new_candidates, times, repeated_times, best_times, strict=True
        ):
            search.best_seconds = (
                search.best_seconds + min(best_time, 2 * search.best_seconds)
            ) / 2
            if MIN_SPEEDUP * sum(candidate_times) / 2 < min(search.best_seconds, best_time):
                search.best_region = region
                search.best_parameters = parameters
                search.best_seconds = sum(candidate_times) / 2

    def _confirm_speedups(
        self, searches: list[_Search]
    ) -> tuple[list[str], dict[str, TuningEntry]]:
        """Compare the best candidates of `searches` with the baseline in new runs. Return the
        summary lines, and a tuning entry for each candidate that wins nearly every comparison.
        """
        ratios: list[list[float]] = []
        best_regions = self._get_best_regions(searches)
        while (
            best_regions
            and len(ratios) < MAX_RUN_PAIRS
            and (len(ratios) < 2 or self._remaining_seconds > 0)
        ):
            order = -1 if len(ratios) % 2 else 1  # Alternate, to cancel order effects.
            baseline_times, tuned_times = [
                self._measure_regions(x, searches) for x in [{}, best_regions][::order]
            ][::order]
            ratios.append(
                [a / max(b, 1e-9) for a, b in zip(baseline_times, tuned_times, strict=True)]
            )
        lines, entries = [], {}
        for index, search in enumerate(searches):
            speedups, loc = sorted(row[index] for row in ratios), search.baseline_region.loc
            summary = f"{len(search.tried_symbols) - 1} other schedules" + (
                ", until the budget ran out" if search.pending_changes else ""
            )
            if (
                search.best_region
                and median(speedups) >= MIN_SPEEDUP
                and speedups[len(speedups) // 5] > 1
            ):
                note = f"{loc}: {median(speedups):.2f} times as fast"
                entries[search.key] = TuningEntry(search.best_parameters, note)
                settings = (
                    "; ".join(format_parameters(search.best_parameters))
                    or "the cost model's schedule"
                )
                lines.append(f"{note} with {settings} ({summary})")
            else:
                lines.append(f"{loc}: no candidate is faster than the current schedule ({summary})")
        return lines or [f"No region on the CPU takes {MIN_TIME_FRACTION:.0%} of the run."], entries
