"""Data scopes, in which the regions of a time loop keep their arrays on the device.

That is safe if a hook precedes every host memory access until the loop ends. Each such hook gets an
action, which synchronizes the data that its statement accesses.
"""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from sdfg.ir.expressions import Const
from sdfg.ir.nodes import Allocate, Body, Call, Hook, Location, Node, While, create_closing_hook
from sdfg.ir.sync_hooks import MAX_SYNC_HOOKS, pair_with_hooks
from sdfg.ir.walk import collect_assigned, collect_used, find_nodes, get_bodies, walk
from sdfg.linkstage.planning.compile_region import RegionCompiler
from sdfg.linkstage.results.plan import Plan, ScopeAction
from sdfg.passes.core.region import Refusal
from sdfg.passes.interprocedural.region_extraction import RegionExtractor
from sdfg.passes.offload import host_accesses
from sdfg.passes.offload.host_accesses import (
    RELEASE,
    SYNC_ALL,
    SYNC_FOR_READ,
    SYNC_TO_HOST,
    HostAccessAnalysis,
    collect_callee_bodies,
)

# `RegionCompiler.compile_fetch_action`, with a timeout.
FetchCompiler = Callable[[Hook, Node], ScopeAction | None]
_NO_SYNC_HOOKS = f"the loop needs more than {MAX_SYNC_HOOKS} synchronization hooks,"
" or its object has format 1 or 2"
_TRANSFER_DESCRIPTIONS = {
    SYNC_FOR_READ: "an array section is copied",
    SYNC_TO_HOST: "one element is copied",
    SYNC_ALL: "written arrays are copied back",
    RELEASE: "all arrays are evicted from the device",
}
_NO_SCOPE = "arrays are copied back after each region"


def add_data_scopes(
    plan: Plan, compiler: RegionCompiler, extractor: RegionExtractor, compile_fetch: FetchCompiler
) -> Plan:
    """Return `plan` with the actions and report lines of the data scopes in its function."""
    scope_plan = _ScopePlan()
    _ScopePlanner(plan, compiler, extractor, compile_fetch).find_scopes(
        compiler.function.body, scope_plan
    )
    regions = (
        replace(
            region,
            keeps_arrays_on_device=region.is_offloaded and region.hook in scope_plan.resident_hooks,
        )
        for region in plan.regions
    )
    loop_reports = (
        loop_report
        if loop_report.call_chain and loop_report.region
        else replace(loop_report, data_scope=scope_plan.report_lines.get(loop_report.loop, ()))
        for loop_report in plan.loop_reports
    )
    return Plan(
        tuple(regions), tuple(loop_reports), plan.internal_errors, tuple(scope_plan.actions)
    )


@dataclass
class _ScopePlan:
    """The accumulated results for one data scope, or for all those of a function."""

    actions: list[ScopeAction] = field(default_factory=list)
    # Symbols of the hooks whose arrays stay on the device.
    resident_hooks: set[str] = field(default_factory=set)
    report_lines: dict[Location, tuple[str, ...]] = field(default_factory=dict)
    transfers: list[str] = field(default_factory=list)
    keep_on_host_calls: list[Node] = field(default_factory=list)


class _ScopePlanner:
    def __init__(
        self,
        plan: Plan,
        compiler: RegionCompiler,
        extractor: RegionExtractor,
        compile_fetch: FetchCompiler,
    ) -> None:
        self._compile_fetch = compile_fetch
        self._compiler, self._extractor, self._calls = compiler, extractor, extractor.calls
        self._offloaded_spans = {
            region.hook: region.statement_count for region in plan.regions if region.is_offloaded
        }
        self._multi_statement_hooks = {
            region.hook for region in plan.regions if region.statement_count > 1
        }
        self._cpu_hooks = {region.hook for region in plan.regions if not region.is_offloaded}

    def _is_offloaded(self, hook: Hook) -> bool:
        return self._compiler.get_hook_symbol(hook) in self._offloaded_spans

    def _has_closing_hook(self, hook: Hook) -> bool:
        """Return whether a closing hook always runs after the loop of `hook`. A region of several
        statements would jump past the closing hook.
        """
        return (
            hook.has_closing_hook
            and self._compiler.get_hook_symbol(hook) not in self._multi_statement_hooks
        )

    def _has_offloaded_region(self, statement: Node) -> bool:
        return any(map(self._is_offloaded, find_nodes((statement,), Hook)))

    def find_scopes(self, body: Body, scope_plan: _ScopePlan, has_sync_hooks: bool = False) -> None:
        """Add the data scopes in `body` to `scope_plan`. No array is on the device when `body`
        starts.
        """
        for hook, node in pair_with_hooks(body):
            if hook and self._has_closing_hook(hook) and self._has_offloaded_region(node):
                try:
                    self._plan_scope(hook, node, scope_plan)
                    continue
                except Refusal as refusal:
                    scope_plan.report_lines[node.loc] = (
                        f"{_NO_SCOPE}: {refusal.reason} (at {refusal.loc})",
                    )
            if isinstance(node, While):
                scope_plan.report_lines.setdefault(
                    node.loc, self._explain_missing_scope(node, has_sync_hooks)
                )
            for inner_body in get_bodies(node):
                self.find_scopes(
                    inner_body, scope_plan, has_sync_hooks or bool(hook and hook.has_closing_hook)
                )

    def _explain_missing_scope(self, loop: While, has_sync_hooks: bool) -> tuple[str, ...]:
        """Return the report lines that explain why `loop`, which stays on the host around
        offloadable work, is not a data scope.
        """
        if not self._calls.summarize((loop,)).blocker:
            return ()
        calls = find_nodes(loop.body, Call)
        calls_with_hooks = [
            call
            for call in calls
            if any(find_nodes(sum(collect_callee_bodies((call,), self._calls), ()), Hook))
        ]
        blocked_calls = (
            call for call in calls_with_hooks if self._calls.summarize((call,)).blocker
        )
        causes = [
            f"{host_accesses.describe_sync_reason(call, self._calls)} (at {call.loc})"
            for call in blocked_calls
        ]
        if (calls_with_hooks or self._has_offloaded_region(loop)) and not has_sync_hooks:
            causes.insert(0, _NO_SYNC_HOOKS)
        return tuple(f"{_NO_SCOPE}: {cause}" for cause in causes)

    def _plan_scope(self, hook: Hook, loop: Node, scope_plan: _ScopePlan) -> None:
        """Add a data scope around `loop` to `scope_plan`. Raise a `Refusal` if the host accesses
        memory in `loop` where no hook can synchronize it."""
        objects = self._extractor.collect_object_pointers(self._compiler.function)
        access_analysis = HostAccessAnalysis(self._calls, loop, objects)
        inner_plan, loc = _ScopePlan(), hook.loc
        for node in access_analysis.find_uncovered_nodes((loop,)):
            if (keep_calls := access_analysis.build_keep_on_host_calls(node)) is None:
                raise Refusal(host_accesses.describe_sync_reason(node, self._calls), node.loc)
            inner_plan.keep_on_host_calls += keep_calls
        self._plan_body(sum(get_bodies(loop), ()), access_analysis, inner_plan)
        scalars = self._calls.globals & (collect_used((loop,)) | collect_assigned((loop,)))
        scalars |= access_analysis.callee_globals
        inner_plan.keep_on_host_calls += (
            host_accesses.build_keep_on_host_call(scalar, loc)
            for scalar in self._extractor.find_aliasable_scalars(scalars)
        )
        scope_id = Const(zlib.crc32(self._compiler.get_hook_symbol(hook).encode()) + 1)
        distinct_calls = {
            node.args: node for node in find_nodes(inner_plan.keep_on_host_calls, Call)
        }.values()
        open_calls = (Call("sdfg_device_open_scope", (scope_id,), None, loc), *distinct_calls)
        close_calls = (
            Call("sdfg_device_close_scope", (scope_id,), None, loc),
            Call(RELEASE, (), None, loc),
        )
        open_action = replace(
            self._compiler.compile_action(hook, open_calls), runs_before_region=True
        )
        scope_plan.actions += (
            open_action,
            *inner_plan.actions,
            self._compiler.compile_action(create_closing_hook(hook), close_calls),
        )
        scope_plan.resident_hooks |= inner_plan.resident_hooks
        scope_plan.report_lines |= inner_plan.report_lines | {
            loop.loc: ("keeps arrays on the device", *dict.fromkeys(inner_plan.transfers))
        }

    def _plan_body(
        self, body: Body, access_analysis: HostAccessAnalysis, scope_plan: _ScopePlan
    ) -> None:
        # Covered statements run only after a failed region has copied all arrays back.
        covered_count = 0
        for hook, node in pair_with_hooks(body):
            if covered_count:
                covered_count -= 1
            elif hook and self._is_offloaded(hook):
                scope_plan.resident_hooks.add(symbol := self._compiler.get_hook_symbol(hook))
                covered_count = self._offloaded_spans[symbol] - 1
            elif hook:
                self._plan_host_statement(hook, node, access_analysis, scope_plan)
            else:
                self._plan_body(sum(get_bodies(node), ()), access_analysis, scope_plan)

    def _plan_host_statement(
        self,
        hook: Hook,
        statement: Node,
        access_analysis: HostAccessAnalysis,
        scope_plan: _ScopePlan,
    ) -> None:
        """Add the action that synchronizes the data of `statement`, which runs on the host."""
        symbol = self._compiler.get_hook_symbol(hook)
        host_nodes = access_analysis.find_uncovered_nodes((statement,))
        has_inner_regions = self._has_offloaded_region(statement) and symbol not in self._cpu_hooks
        late_accesses = (
            {
                host_node: access_analysis.build_keep_on_host_calls(host_node)
                for host_node in _find_nodes_after_hook(statement, host_nodes)
            }
            if has_inner_regions
            else {}
        )
        if (
            hook.span
            and host_nodes
            and not has_inner_regions
            and self._add_fetch_action(hook, statement, scope_plan)
        ):
            return
        sync_code: Body
        if symbol in self._cpu_hooks or None in late_accesses.values():
            host_nodes = (
                [host_node for host_node in late_accesses if late_accesses[host_node] is None]
                or host_nodes
                or [statement]
            )
            sync_code = (Call(RELEASE, (), None, host_nodes[0].loc),)
        else:
            scope_plan.keep_on_host_calls += (
                call for calls in late_accesses.values() for call in calls or ()
            )
            self._plan_body(sum(get_bodies(statement), ()), access_analysis, scope_plan)
            sync_code = access_analysis.build_sync_slice(statement, frozenset(late_accesses))
        if any(find_nodes(sync_code, Call)):
            self._add_sync_action(hook, sync_code, host_nodes, scope_plan)

    def _add_sync_action(
        self, hook: Hook, sync_code: Body, host_nodes: list[Node], scope_plan: _ScopePlan
    ) -> None:
        """Add an action that runs `sync_code` for `host_nodes`. If `hook` cannot access one of its
        variables, the action evicts all arrays instead."""
        try:
            scope_plan.actions.append(self._compiler.compile_action(hook, sync_code))
        except Refusal:
            sync_code = (Call(RELEASE, (), None, host_nodes[0].loc),)
            scope_plan.actions.append(self._compiler.compile_action(hook, sync_code))
        for call in find_nodes(sync_code, Call):
            node = next(
                (candidate for candidate in host_nodes if candidate.loc == call.loc), host_nodes[0]
            )
            transfer = _TRANSFER_DESCRIPTIONS[call.function]
            reason = host_accesses.describe_sync_reason(node, self._calls)
            scope_plan.transfers.append(f"{transfer}: {reason} (at {call.loc})")

    def _add_fetch_action(self, hook: Hook, statement: Node, scope_plan: _ScopePlan) -> bool:
        """Add an action that fetches the sections that `statement` accesses, and return whether
        that succeeded. It is skipped if `hook` has a region of several statements, which accesses
        more.
        """
        if self._compiler.get_hook_symbol(hook) in self._multi_statement_hooks:
            return False
        if action := self._compile_fetch(hook, statement):
            scope_plan.actions.append(action)
            reason = f"the host uses {action.fetched_arrays}"
            scope_plan.transfers.append(
                f"{_TRANSFER_DESCRIPTIONS[SYNC_FOR_READ]}: {reason} (at {hook.loc})"
            )
        return action is not None


def _find_nodes_after_hook(statement: Node, host_nodes: list[Node]) -> list[Node]:
    """Return the `host_nodes` that may run after a region inside `statement`."""
    preorder = list(walk((statement,)))
    first_index = next(
        index
        for index, node in enumerate(preorder)
        if isinstance(node, Hook)
        or (isinstance(node, While | Allocate) and any(find_nodes((node,), Hook)))
    )
    return [node for node in host_nodes if node in preorder[first_index:]]
