"""Region selection: the outermost and longest profitable statement sequence for each hook."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TypeGuard

from sdfg.ir.call_summaries import get_spanned_statements
from sdfg.ir.nodes import MIN_HOOK_WORK, SDFG, Block, Body, Call, Hook, Location, Node, While
from sdfg.ir.sync_hooks import is_sync_hook
from sdfg.ir.walk import find_nodes, get_bodies
from sdfg.linkstage.planning.compile_region import RegionAttempt, RegionCompiler
from sdfg.linkstage.planning.data_scopes import add_data_scopes
from sdfg.linkstage.results.collect_remarks import ReportCollector
from sdfg.linkstage.results.plan import GeneratedRegion, Plan, ScopeAction
from sdfg.linkstage.results.report import INTERNAL_ERROR
from sdfg.linkstage.support.options import UsageError
from sdfg.linkstage.support.workers import Failure, StepRunner
from sdfg.passes.core.region import Refusal, RefusalKind
from sdfg.passes.interprocedural.region_extraction import RegionExtractor

TIMEOUT_SECONDS = 8  # CPU time for one attempt at a region.
REDUCED_TIMEOUT_SECONDS = 4  # After a timeout, since the inner loops are likely to time out too.
_BELOW_HOOK_THRESHOLD = (
    f"the loop runs fewer than {MIN_HOOK_WORK} estimated operations, the threshold for a hook"
)
_SHADOWS_FORCED_OFFLOAD = (
    "a host region for the loop could bypass device regions that --sdfg-force requires"
)


def plan_function(
    compilers: Sequence[RegionCompiler],
    extractor: RegionExtractor,
    step_runner: StepRunner,
    disabling_option: str,
) -> Plan:
    """Select and compile the regions of one function, with each of `compilers` in turn.

    At run time, a hook tries its regions in that order. If `disabling_option` names an option,
    no region is generated, and the report gives that option as the reason.
    """
    function = compilers[0].function
    selector = _RegionSelector(function, extractor, step_runner)
    if disabling_option:
        selector.reports.skip_all_loops(f"{disabling_option} disables code generation for it")
    else:
        for compiler in compilers:
            selector.select_regions(compiler, function.body)
    plan = Plan(tuple(selector.regions), selector.reports.get_reports(), ())
    for compiler in compilers:
        # --sdfg-verify needs the results of each region on the host.
        if compiler.is_offloading and not compiler.options.verify:
            with selector.record_internal_error(function.loc):
                build_fetch_action = partial(selector.build_fetch_action, compiler)
                plan = add_data_scopes(plan, compiler, extractor, build_fetch_action)
    return replace(plan, internal_errors=tuple(selector.internal_errors))


class _RegionSelector:
    """Accumulates the regions, loop reports and internal errors of one function."""

    def __init__(self, function: SDFG, extractor: RegionExtractor, step_runner: StepRunner) -> None:
        self._step_runner, self._calls = step_runner, extractor.calls
        self._should_specialize = bool(
            extractor.argument_propagation.get_facts(function).expected_values
        )
        self.reports = ReportCollector(function, extractor.calls)
        self.regions: list[GeneratedRegion] = []
        self.internal_errors: list[str] = []
        self._timeout_seconds = TIMEOUT_SECONDS
        self._offloaded_hooks: set[Hook] = set()
        self._is_offload_forced = False
        self._unfusable_statements: set[Node] = set()  # Fusion with the successor has failed.

    @contextmanager
    def record_internal_error(self, loc: Location) -> Iterator[None]:
        """Record an exception as an internal error at `loc`, so that other regions are kept."""
        try:
            yield
        except UsageError:
            raise
        except Exception as error:
            self.internal_errors.append(f"{loc}: {type(error).__name__}: {error}")

    def select_regions(self, compiler: RegionCompiler, body: Body) -> None:
        """Generate the outermost profitable regions in `body` with `compiler`."""
        self._is_offload_forced |= compiler.is_offloading and compiler.is_forced
        covered_statements: set[Node] = set()
        for index, node in enumerate(body):
            if _is_region_hook(node, compiler) and body[index + 1] not in covered_statements:
                with self.record_internal_error(node.loc):
                    statements = get_spanned_statements(body, index)
                    covered_statements.update(self._select_region(compiler, node, statements))
            if node in covered_statements:
                continue
            is_source_loop = isinstance(node, While) or (isinstance(node, Block) and not node.label)
            if is_source_loop and not compiler.is_offloading:
                # A loop without a blocker lacks a hook only if the compile step found it too small.
                self.reports.add_refusal(node, Refusal(_BELOW_HOOK_THRESHOLD, node.loc))
            for inner_body in get_bodies(node):
                self.select_regions(compiler, inner_body)

    def build_fetch_action(
        self, compiler: RegionCompiler, hook: Hook, statement: Node
    ) -> ScopeAction | None:
        """Return the action that fetches the data of `statement`, unless its analysis fails."""
        result = self._step_runner.run_step(
            partial(compiler.compile_fetch_action, hook, statement), self._timeout_seconds
        )
        if isinstance(result, Failure) and not result.is_timeout:
            self.internal_errors.append(f"{hook.loc}: {result.cause}")
        return None if isinstance(result, Failure) else result

    def _select_region(self, compiler: RegionCompiler, hook: Hook, statements: Body) -> Body:
        """Generate a region for a prefix of `statements`, and return that prefix, or else ()."""
        # Unless the loop has a blocker, only a forced offload leaves it without any candidate.
        refusal = Refusal(_SHADOWS_FORCED_OFFLOAD, hook.loc)
        for sequence in self._iter_candidate_sequences(compiler, hook, statements):
            attempt = self._compile_with_timeout(compiler, hook, sequence)
            if attempt.region:
                self.regions.append(attempt.region)
                self.reports.add_reports(attempt.loop_reports)
                if compiler.is_offloading:
                    self._offloaded_hooks.add(hook)
                if attempt.needs_fallback_regions:
                    self.select_regions(compiler, sequence)
                return sequence
            if attempt.refusal_kind is RefusalKind.NOT_FUSED:
                self._unfusable_statements.update(sequence[:-1])
            refusal = Refusal(attempt.reason, attempt.location or hook.loc)
            if compiler.is_offloading:
                self.reports.add_offload_refusal(sequence[0], refusal)
        if not compiler.is_offloading:
            self.reports.add_refusal(statements[0], refusal)
        return ()

    def _iter_candidate_sequences(
        self, compiler: RegionCompiler, hook: Hook, statements: Body
    ) -> Iterator[Body]:
        """Yield the prefixes of `statements` to try: the back end's longest, then one statement."""
        for length, statement in enumerate(statements, 1):
            if statement in self._unfusable_statements:
                statements = statements[:length]
                break
        longest_sequence = compiler.backend.find_longest_sequence(statements, self._calls)
        for sequence in filter(None, dict.fromkeys((longest_sequence, longest_sequence[:1]))):
            if compiler.is_offloading or (
                not self._may_shadow_forced_offload(hook, sequence)
                and compiler.may_be_profitable(hook, sequence)
            ):
                yield sequence

    def _may_shadow_forced_offload(self, hook: Hook, sequence: Body) -> bool:
        """Return whether a host region for `sequence` could bypass a forced device region.

        Without --sdfg-force, the host region is preferred, because it avoids the transfers.
        """
        if not self._is_offload_forced or hook in self._offloaded_hooks:
            return False
        has_offloaded_hook = not self._offloaded_hooks.isdisjoint(find_nodes(sequence, Hook))
        return any(find_nodes(sequence, Call)) or len(sequence) > 1 or has_offloaded_hook

    def _compile_with_timeout(
        self, compiler: RegionCompiler, hook: Hook, sequence: Body
    ) -> RegionAttempt:
        """Compile `sequence` as one step of the worker, which a timeout or a crash may end."""
        result = self._step_runner.run_step(
            lambda: compiler.try_compile(hook, sequence, self._should_specialize),
            self._timeout_seconds,
        )
        if not isinstance(result, Failure):
            return result
        if not result.is_timeout:
            self.internal_errors.append(f"{hook.loc}: {result.cause}")
            return RegionAttempt(reason=INTERNAL_ERROR)
        if self._should_specialize:  # Constants can make isl's problems much harder.
            self._should_specialize = False
            return self._compile_with_timeout(compiler, hook, sequence)
        expired_timeout, self._timeout_seconds = self._timeout_seconds, REDUCED_TIMEOUT_SECONDS
        return RegionAttempt(
            reason=f"optimizing the loop exceeds the limit of {expired_timeout} s of CPU time"
        )


def _is_region_hook(node: Node, compiler: RegionCompiler) -> TypeGuard[Hook]:
    """Return whether `node` is a hook at which `compiler` may start a region."""
    if not isinstance(node, Hook):
        return False
    return node.span > 0 if compiler.is_offloading else not is_sync_hook(node)
