"""Compilation of one region: optimize the statements after a hook, and emit their code."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from sdfg.ir.expressions import Var
from sdfg.ir.nodes import (
    SDFG,
    Body,
    Call,
    Guard,
    GuardKind,
    Hook,
    Location,
    Node,
    get_flag_symbol,
    get_hook_symbol,
)
from sdfg.ir.types import SLOT_BYTES
from sdfg.ir.walk import collect_used, find_nodes, has_loop
from sdfg.linkstage.api import plugins
from sdfg.linkstage.planning.save_temps import create_stage_writer, get_region_stem
from sdfg.linkstage.program.merge_units import Program
from sdfg.linkstage.results.collect_remarks import collect_loop_reports
from sdfg.linkstage.results.plan import GeneratedRegion, ScopeAction
from sdfg.linkstage.results.report import LoopReport
from sdfg.linkstage.support.workers import cancel_timeout
from sdfg.linkstage.targets.backend import Artifacts, Backend
from sdfg.linkstage.targets.frame import Frame
from sdfg.linkstage.targets.offload.host_code import emit_action
from sdfg.linkstage.toolchain.compile_sources import Source
from sdfg.linkstage.toolchain.host_compiler import Toolchain
from sdfg.passes import pipelines
from sdfg.passes.core.pass_manager import Pass, PassManager
from sdfg.passes.core.region import Refusal, RefusalKind, Region, Settings
from sdfg.passes.interprocedural.region_extraction import RegionExtractor
from sdfg.passes.offload.target_data import OffloadData


@dataclass(frozen=True)
class RegionAttempt:
    """A compiled region, or the reason for its refusal."""

    region: GeneratedRegion | None = None
    loop_reports: tuple[LoopReport, ...] = ()
    needs_fallback_regions: bool = False  # Its guards may fail where those of its nests pass.
    reason: str = ""
    location: Location | None = None
    refusal_kind: RefusalKind = RefusalKind.OTHER


@dataclass(frozen=True)
class PassHistory:
    """A compiled region, with its IR after each pass."""

    stages: tuple[tuple[str, Region], ...]  # Pass names and their results.
    generated: GeneratedRegion


RegionCallback = Callable[[PassHistory], str]


@dataclass(frozen=True)
class Extensions:
    """The user's additions to a back end, from --sdfg-passes and --sdfg-library."""

    extra_passes: Mapping[str, Sequence[Pass]] = field(default_factory=dict)
    library_nodes: Sequence[plugins.LibraryNode] = ()


class RegionCompiler:
    """Compiles the regions and the scope actions of one function with one back end."""

    def __init__(
        self,
        function: SDFG,
        program: Program,
        extractor: RegionExtractor,
        toolchain: Toolchain,
        settings: Settings,
        backend: Backend,
        extensions: Extensions,
        callback: RegionCallback | None = None,
    ) -> None:
        self.function, self._file = function, program.get_file(function.name)
        self._accessors, self._extractor = program.accessors, extractor
        self._toolchain, self._settings, self._callback = toolchain, settings, callback
        self.options = self._file.options
        self.backend, self._extensions = backend, extensions

    def may_be_profitable(self, hook: Hook, statements: Body) -> bool:
        """Return whether a region for `statements` may be profitable. A single call improves on its
        callee's own regions only if it has privatizable arrays.

        This also caches the analyses of the whole function for all later attempts.
        """
        is_single_call = len(statements) == 1 and not has_loop(statements)
        with suppress(Refusal):
            region = self._extractor.extract_region(self.function, hook, statements, self._settings)
            return bool(region.facts.temporaries) or not is_single_call
        return not is_single_call

    def try_compile(self, hook: Hook, statements: Body, should_specialize: bool) -> RegionAttempt:
        """Extract, optimize and emit `statements`, which follow `hook`.

        With `should_specialize`, the region is guarded by the expected values of its inputs.
        """
        calls = self._extractor.calls
        stages: list[tuple[str, Region]] = []
        write_stage = None
        if directory := self.options.save_temps:
            write_stage = create_stage_writer(directory, self._get_file_stem(hook))

        def record_stage(pass_name: str, region: Region) -> None:
            stages.append((pass_name, region))
            if write_stage:
                write_stage(pass_name, region)

        try:
            region = self._extractor.extract_region(
                self.function, hook, statements, self._settings, should_specialize
            )
            pass_manager = PassManager(self._extensions.extra_passes, record_stage)
            region = self.backend.optimize_region(region, statements, calls, pass_manager)
            frame = self._build_frame(hook, statements)
            artifacts = self._emit_region(region, frame)
            generated = self._build_generated_region(hook, artifacts, frame, stages[0][1], region)
            if self._callback:
                cancel_timeout()
                generated = replace(
                    generated, tool_output=self._callback(PassHistory(tuple(stages), generated))
                )
        except Refusal as refusal:
            return RegionAttempt(
                reason=refusal.reason, location=refusal.loc, refusal_kind=refusal.kind
            )
        except RecursionError:
            limit = sys.getrecursionlimit()
            return RegionAttempt(reason=f"its nesting exceeds the recursion limit of {limit}")
        first_report, *other_reports = collect_loop_reports(
            region, statements, self.function, calls
        )
        first_report = replace(
            first_report, transfers=artifacts.transfers, estimates=artifacts.estimates
        )
        has_cold_branches = calls.prune_cold_branches(statements) != statements
        needs_fallbacks = has_cold_branches or _needs_fallback_regions(region, statements)
        return RegionAttempt(generated, (first_report, *other_reports), needs_fallbacks)

    @property
    def is_forced(self) -> bool:
        return self._settings.force

    @property
    def is_offloading(self) -> bool:
        return self.backend.info.has_device_memory

    def _get_file_stem(self, hook: Hook) -> str:
        return get_region_stem(self._file.unit, hook) + (".device" if self.is_offloading else "")

    def compile_action(self, hook: Hook, nodes: Body) -> ScopeAction:
        """Return an action that runs `nodes` at `hook`. Raise a Refusal if they use a variable that
        the hook cannot access.
        """
        match nodes:
            case (Call(args=()) as call,):
                return ScopeAction(*self._describe_hook(hook), call.function)
        return self._emit_action(
            hook, self._extractor.extract_host_region(hook, nodes, self._settings)
        )

    def compile_fetch_action(self, hook: Hook, statement: Node) -> ScopeAction | None:
        """Return an action that fetches the array sections that `statement` accesses, or None if
        they cannot be computed in advance.
        """
        try:
            region = self._extractor.extract_region(
                self.function, hook, (statement,), self._settings, specializes=False
            )
            region = PassManager().run(region, pipelines.FETCH_SECTIONS)
        except Refusal, RecursionError:
            return None
        mappings = region.get_target_data(OffloadData).mappings
        names = ", ".join(dict.fromkeys(mapping.name for mapping in mappings))
        return replace(self._emit_action(hook, region), fetched_arrays=names or "scalars")

    def _emit_action(self, hook: Hook, region: Region) -> ScopeAction:
        statics = self._find_static_accessors(collect_used(region.prologue))
        symbol, source = emit_action(region, Frame(hook.slots, 1, statics))
        return ScopeAction(
            *self._describe_hook(hook),
            symbol,
            replace(source, name=self._get_file_stem(hook) + ".scope"),
        )

    def _describe_hook(self, hook: Hook) -> tuple[str, str, int]:
        """Return the symbol, the flag symbol and the frame size in bytes of `hook`."""
        flag = get_flag_symbol(self._file.unit.key, hook.number)
        return self.get_hook_symbol(hook), flag, SLOT_BYTES * len(hook.slots)

    def get_hook_symbol(self, hook: Hook) -> str:
        return get_hook_symbol(self._file.unit.key, hook.number)

    def _build_frame(self, hook: Hook, statements: Body) -> Frame:
        summary = self._extractor.calls.summarize(statements)
        # Statics in the slots are included: the hook reads back only what its own file assigns.
        statics = self._find_static_accessors(summary.referenced)
        return Frame(hook.slots, len(statements), statics)

    def _find_static_accessors(self, variables: Iterable[Var]) -> dict[Var, tuple[str, int]]:
        """Return the accessor symbol and index of each static variable among `variables`."""
        return {var: self._accessors[var] for var in variables if var in self._accessors}

    def _emit_region(self, region: Region, frame: Frame) -> Artifacts:
        region, link_flags = plugins.lower_library_nodes(region, self._extensions.library_nodes)
        artifacts = self.backend.emit_region(region, frame, self._toolchain)
        return replace(artifacts, link_flags=link_flags + artifacts.link_flags)

    def _build_generated_region(
        self,
        hook: Hook,
        artifacts: Artifacts,
        frame: Frame,
        reference: Region,
        optimized: Region,
    ) -> GeneratedRegion:
        """Return the plan's record of `artifacts`, which were emitted from `optimized`.

        Under --sdfg-verify, add the checks that compare `optimized` to `reference`.
        """
        checks_symbol, check_sources = "", tuple[Source, ...]()
        if self.options.verify:
            checks_symbol, check_sources = self.backend.emit_checks(reference, optimized, frame)
        return GeneratedRegion(
            *self._describe_hook(hook),
            artifacts.symbol,
            hook.loc,
            replace(artifacts.source, name=self._get_file_stem(hook)),
            artifacts.helpers + check_sources,
            self._settings.force,
            frame.statement_count,
            self.backend.name,
            artifacts.device_code,
            priority=artifacts.priority,
            checks_symbol=checks_symbol,
            link_flags=artifacts.link_flags,
        )


def _needs_fallback_regions(region: Region, statements: Body) -> bool:
    """Return whether the nests inside `region` need regions of their own.

    A time loop's guard covers all of its nests, and fails if two of them access an array with
    different shapes. Their own guards may still pass.
    """
    return (
        region.is_outer_loop_sequential
        and any(
            guard.kind in (GuardKind.NO_ALIAS, GuardKind.EQUAL_STRIDES)
            for guard in find_nodes(region.prologue, Guard)
        )
        and any(hook.span > 1 for hook in find_nodes(statements, Hook))
    )
