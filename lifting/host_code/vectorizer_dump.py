"""Parses gcc's dumps to find the loops that call the vector math library, and their remainder
loops.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from sdfg.lifting.host_code.source_lines import LineIndex, SourceLine

# A statement, and a libm function that it calls, by its C name.
CallSite = tuple[SourceLine, str]

_FUNCTION = re.compile(r";; Function \S+ \(([^,]+),")
_LOCATION = r"\s*\[([^\]]*?):(\d+):\d+[^\]]*\] "
_SCALAR_CALL = re.compile(_LOCATION + r"(\S+) = (?:__builtin_)?(\w+) \(")
_CLONE = r"(\S+) = (?:__builtin_)?(\w+)\.simdclone\.(\d+) \("
_VECTOR_CALL = re.compile(_LOCATION + _CLONE)
_NEW_CALL = re.compile("add new stmt: " + _CLONE)
_LOOP = re.compile(r"Analyzing loop at (.*):(\d+)$")
_FACTOR = re.compile(r"(?:vectorization factor =|Updating vectorization factor to) (\d+)")
_TRIP_COUNT = re.compile(r"vectorization_factor = \d+, niters = (\d+)")
_THRESHOLD = re.compile(r"Runtime profitability threshold = (\d+)")
_SUCCESS = re.compile(r"Analysis succeeded with vector mode (\w+)")
_CHOICE = re.compile(r"Choosing (?:epilogue )?vector mode (\w+)")
_STATEMENT = re.compile(r"(?:vectorizing statement|starting from|stmt \d+):? (\S+) = \w+ \(")
_RESTART = re.compile(r"Analysis +failed|Re-trying|re-trying with")
_GAPS = "gaps requires scalar epilogue"
_UNMODELLED = re.compile(r"OUTER LOOP VECTORIZED|loop peeled for vectorization|optimized:.* masked")
_RESTRUCTURED = re.compile(r"(.*?):(\d+):\d+: optimized: +(loop split|loops interchanged)")
_LANE_BYTES = {1: 16, 2: 32, 3: 32, 4: 64}  # By variant: libmvec's b, c, d and e.


@dataclass(frozen=True)
class Stage:
    """A vector loop. It runs if at least `min_trip_count` iterations remain, and leaves at least
    `gap` iterations.
    """

    variant: int
    factor: int
    min_trip_count: int
    gap: int


@dataclass(frozen=True)
class VectorPlan:
    """The division of a host loop's iterations among `stages`. The remaining iterations call the
    scalar function.
    """

    stages: tuple[Stage, ...]
    trip_count: int | None  # If the host compiler knows it.

    def partition_iterations(self, trip_count: int) -> dict[int, int]:
        """Return how many of `trip_count` iterations call each variant, in their order."""
        counts: Counter[int] = Counter()
        for stage in self.stages:
            if (remaining_count := trip_count - counts.total()) >= stage.min_trip_count:
                counts[stage.variant] += (
                    (remaining_count - stage.gap) // stage.factor * stage.factor
                )
        return +counts


def unify_plans(plans: Iterable[VectorPlan]) -> VectorPlan | None:
    """Return one of `plans` that produces the same results as each of the others, or None."""
    distinct_plans = list(dict.fromkeys(plans))

    def is_equivalent(candidate: VectorPlan, plan: VectorPlan) -> bool:
        if plan.trip_count is None:
            return candidate == plan
        return candidate.partition_iterations(plan.trip_count) == plan.partition_iterations(
            plan.trip_count
        )

    for candidate in distinct_plans:
        if all(is_equivalent(candidate, plan) for plan in distinct_plans):
            return candidate if len(distinct_plans) == 1 else replace(candidate, trip_count=None)
    return None


@dataclass
class HostLoop:
    """One copy of a source loop, in the assembly function `function`."""

    function: str
    line: SourceLine
    plans: dict[str, VectorPlan] = field(default_factory=dict)  # By libm function.
    calls: Counter[CallSite] = field(default_factory=Counter)  # The vectorized ones.
    is_modelled: bool = True  # Whether `plans` describe the host's code completely.
    has_negative_step: bool = False


@dataclass
class VectorCalls:
    loops: list[HostLoop]
    scalar_calls: Counter[CallSite]  # Calls that the loop vectorizer did not change.
    block_calls: set[CallSite]  # Vectorized outside any loop that `loops` describes.
    splits: set[SourceLine]  # The conditions at which an earlier pass split a loop.
    interchanges: set[SourceLine]  # The outer loops of nests that an earlier pass interchanged.


class _LoopReader:
    """Parses the vectorizer's messages about one loop."""

    def __init__(self, loop: HostLoop, sites: dict[str, CallSite]) -> None:
        self.loop, self._sites = loop, sites
        self.scalar_names: set[str] = set()  # The SSA names of the calls that it vectorized.
        self._analysis = Stage(0, 1, 0, 0)
        self._analyses: dict[str, Stage] = {}
        self._chosen_stages: list[Stage] = []
        self._trip_count: int | None = None
        self._stage_index = -1
        self._variants: dict[str, dict[int, int]] = defaultdict(dict)

    def read_line(self, line: str) -> None:
        if line.startswith("\tstep: -"):
            self.loop.has_negative_step = True
        elif "=== vec_transform_loop ===" in line:
            self._stage_index += 1
        elif _UNMODELLED.search(line):
            self.loop.is_modelled = False
        elif self._stage_index < 0:
            self._read_analysis(line)
        elif match := _NEW_CALL.search(line):
            variant = int(match[3]) + 1
            previous_variant = self._variants[match[2]].setdefault(self._stage_index, variant)
            self.loop.is_modelled &= previous_variant == variant and variant in _LANE_BYTES
        elif (match := _STATEMENT.search(line)) and match[1] in self._sites:
            self.scalar_names.add(match[1])

    def _read_analysis(self, line: str) -> None:
        if match := _FACTOR.search(line):
            self._analysis = replace(self._analysis, factor=int(match[1]))
        elif match := _THRESHOLD.search(line):
            self._analysis = replace(self._analysis, min_trip_count=int(match[1]))
        elif _GAPS in line:
            self._analysis = replace(self._analysis, gap=1)
        elif match := _TRIP_COUNT.search(line):
            self._trip_count = self._trip_count or int(match[1])
        elif match := _SUCCESS.search(line):
            self._analyses[match[1]] = self._analysis
        elif match := _CHOICE.search(line):
            self._chosen_stages.append(self._analyses[match[1]])
        elif _RESTART.search(line):
            self._analysis = Stage(0, 1, 0, 0)

    def finish_loop(self) -> None:
        loop = self.loop
        self.scalar_names = {
            ssa_name for ssa_name in self.scalar_names if self._sites[ssa_name][1] in self._variants
        }
        loop.calls.update(self._sites[name] for name in self.scalar_names)
        for name, variants in self._variants.items():
            stages = []
            for index, stage in enumerate(self._chosen_stages[: self._stage_index + 1]):
                threshold = stage.min_trip_count if self._trip_count is None else 0
                min_trip_count = max(threshold, stage.factor + stage.gap)
                stages.append(
                    Stage(variants.get(index, 0), stage.factor, min_trip_count, stage.gap)
                )
            loop.plans[name] = VectorPlan(tuple(stages), self._trip_count)
            loop.is_modelled &= len(stages) == len(variants)


def _split_functions(dump: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield each line of `dump` with the assembly name of its function."""
    function = ""
    for line in dump:
        if match := _FUNCTION.match(line):
            function = match[1]
        yield function, line


def read_vector_calls(
    scalar_dump: Iterable[str],
    vectorizer_dump: Iterable[str],
    optimized_dump: Iterable[str],
    remarks: Iterable[str],
    lines: LineIndex,
) -> VectorCalls:
    """Return the vector math calls in the dumps of the passes ch_vect (`scalar_dump`), vect
    (`vectorizer_dump`) and optimized (`optimized_dump`), and in the `remarks` of -fopt-info.
    """
    sites: dict[str, dict[str, CallSite]] = defaultdict(dict)
    for function, line in _split_functions(scalar_dump):
        if match := _SCALAR_CALL.match(line):
            sites[function][match[3]] = (lines.find_start(match[1], int(match[2])), match[4])
    readers: list[_LoopReader] = []
    vector_names: set[tuple[str, str]] = set()
    for function, line in _split_functions(vectorizer_dump):
        if match := _LOOP.match(line):
            loop = HostLoop(function, lines.find_start(match[1], int(match[2])))
            readers.append(_LoopReader(loop, sites[function]))
        elif match := _VECTOR_CALL.match(line):
            vector_names.add((function, _strip_version(match[3])))
        elif readers and readers[-1].loop.function == function:
            readers[-1].read_line(line)
    for reader in readers:
        reader.finish_loop()
    vectorized_names = {(x.loop.function, name) for x in readers for name in x.scalar_names}
    scalar_calls = Counter(
        site
        for function, sites_by_name in sites.items()
        for name, site in sites_by_name.items()
        if (function, name) not in vectorized_names
    )
    loops, block_calls = [reader.loop for reader in readers], set[CallSite]()
    for function, line in _split_functions(optimized_dump):
        match = _VECTOR_CALL.match(line)
        if match and (function, _strip_version(match[3])) not in vector_names:
            site = (lines.find_start(match[1], int(match[2])), match[4])
            matching_loops = [x for x in loops if x.function == function and site in x.calls]
            if not (
                len(matching_loops) == 1
                and _add_block_stage(matching_loops[0], site, int(match[5]) + 1)
            ):
                block_calls.add(site)
    restructured_lines = defaultdict[str, set[SourceLine]](set)
    for match in filter(None, map(_RESTRUCTURED.match, remarks)):
        restructured_lines[match[3]].add(lines.find_start(match[1], int(match[2])))
    splits = restructured_lines["loop split"]
    interchanges = restructured_lines["loops interchanged"]
    return VectorCalls(loops, scalar_calls, block_calls, splits, interchanges)


def _strip_version(ssa_name: str) -> str:
    """Return `ssa_name` without its version, since unrolling copies a statement under new versions
    of one name.
    """
    return ssa_name.rpartition("_")[0]


def _add_block_stage(loop: HostLoop, site: CallSite, variant: int) -> bool:
    """Add a stage for the call of `variant` at `site` to the plan of `loop`, and return whether
    that accounts for the call. gcc unrolls a remainder of constant length, and may then vectorize
    its first iterations.
    """
    name = site[1]
    plan = loop.plans[name]
    call_count = sum(count for (_, callee), count in loop.calls.items() if callee == name)
    if plan.trip_count is None or call_count > 1 or variant not in _LANE_BYTES:
        return False
    lane_count = _LANE_BYTES[variant] // (4 if name.endswith("f") and name != "erf" else 8)
    if (
        not lane_count
        <= plan.trip_count - sum(plan.partition_iterations(plan.trip_count).values())
        < 2 * lane_count
    ):
        return False
    stage = Stage(variant, lane_count, lane_count, 0)
    loop.plans[name] = replace(plan, stages=(*plan.stages, stage))
    return True


def find_changed_sites(baseline: VectorCalls, hooked: VectorCalls) -> set[SourceLine]:
    """Return the statements and loops whose math calls may round differently in `hooked` than in
    `baseline`.
    """
    changed_lines = {line for line, _ in baseline.block_calls ^ hooked.block_calls}
    by_site: dict[CallSite, tuple[list[HostLoop], list[HostLoop]]] = defaultdict(lambda: ([], []))
    for index, build in enumerate((baseline, hooked)):
        for loop in build.loops:
            for site in loop.calls:
                by_site[site][index].append(loop)
    for site, (expected, actual) in by_site.items():
        copies = [
            Counter(
                (
                    host_loop.function,
                    host_loop.line,
                    host_loop.plans[site[1]],
                    host_loop.calls[site],
                )
                for host_loop in loops
            )
            for loops in (expected, actual)
        ]
        scalar_counts = (baseline.scalar_calls[site], hooked.scalar_calls[site])
        if copies[0] == copies[1] and scalar_counts[0] == scalar_counts[1]:
            continue
        is_uniform = unify_plans(loop.plans[site[1]] for loop in expected + actual)
        if not (expected and actual and is_uniform) or any(scalar_counts):
            changed_lines |= {site[0], *(loop.line for loop in expected + actual)}
    return changed_lines
