"""Optimization of a function that has no original code to fall back on, such as a Python kernel.

Its regions are the longest statement sequences without run-time calls or exits. Their memlets
already name their containers, so they need guards only if pointers may alias.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from typing import Any

from sdfg.ir import build
from sdfg.ir.expressions import Expr, Var, variables
from sdfg.ir.nodes import (
    Allocate,
    Block,
    Body,
    Branch,
    Call,
    Exit,
    Guard,
    Loop,
    Node,
    Remark,
    Tasklet,
    While,
)
from sdfg.ir.types import Type
from sdfg.ir.walk import (
    collect_assigned,
    collect_exit_labels,
    collect_used,
    count_nodes,
    find_nodes,
    find_stores,
    has_loop,
    map_bodies,
    memlets,
    rewrite,
    rewrite_memlets,
    sort_vars,
)
from sdfg.passes.analysis.liveness import Liveness, summarize_dataflow
from sdfg.passes.canonicalize.dead_code import eliminate_dead_statements
from sdfg.passes.core.region import THREAD_COUNT, Extent, Refusal, Region, Settings, create_variable
from sdfg.passes.memory.inline_temporaries import Aliases

MAX_REGION_NODE_COUNT = 600  # The analyses take superlinear time.


@dataclass
class FunctionOptimizer:
    """Splits a function into regions, and replaces each with its optimized code."""

    settings: Settings
    aliases: Aliases
    shapes: Mapping[Expr, tuple[Expr, ...]]  # The extent of each dimension, by pointer.
    # The back end's pipeline. Its second argument says whether the region's pointers may alias.
    optimize_nests: Callable[[Region, bool], Region]
    remarks: list[Remark] = field(default_factory=list)
    target_data: dict[type, Any] = field(default_factory=dict)  # Merged from all regions.
    # From the last tuned region: all share one set of compiler flags.
    tuned_settings: Settings | None = None

    def run(self, body: Body, live_out: frozenset[Var]) -> Body:
        """Return the optimized `body`, after which the variables `live_out` are read."""
        return self._optimize_body(rewrite(body, self._narrow_allocation), Liveness(live_out))

    def _narrow_allocation(self, node: Node) -> Body:
        """Shrink the scope of the allocation `node` to the statement sequences that use it. An
        array that only one sequence uses then belongs to that region, which may contract it.
        """
        if not isinstance(node, Allocate) or node.pointer in self.aliases:
            return (node,)
        sequences = [tuple(sequence) for _, sequence in groupby(node.body, _is_region_candidate)]
        user_indices = [
            index
            for index, sequence in enumerate(sequences)
            if node.pointer in collect_used(sequence)
        ] or [0]
        allocation = replace(node, body=sum(sequences[user_indices[0] : user_indices[-1] + 1], ()))
        preceding_nodes = sum(sequences[: user_indices[0]], ())
        if variables(node.size) & collect_assigned(preceding_nodes):
            return (node,)
        match allocation.body:
            case (Allocate() as inner,) if not _is_region_candidate(inner):
                if variables(inner.size).isdisjoint(collect_assigned(inner.body)):
                    inner_body = self._narrow_allocation(replace(node, body=inner.body))
                    allocation = replace(inner, body=inner_body)
        return (*preceding_nodes, allocation, *sum(sequences[user_indices[-1] + 1 :], ()))

    def _optimize_body(self, body: Body, liveness: Liveness) -> Body:
        result: list[Node] = []
        for is_candidate, group in groupby(
            liveness.iter_live_out(body), lambda pair: _is_region_candidate(pair[0])
        ):
            nodes_with_liveness = list(group)
            sequence = tuple(node for node, _ in nodes_with_liveness)
            optimized_sequence = (
                self._try_optimize_region(sequence, nodes_with_liveness[-1][1].live_vars)
                if is_candidate
                else None
            )
            if optimized_sequence is not None:
                result += optimized_sequence
                continue
            for node, liveness_after in nodes_with_liveness:
                optimized_node = (
                    self._try_optimize_region((node,), liveness_after.live_vars)
                    if is_candidate and sequence[1:]
                    else None
                )
                inner_liveness = liveness_after.enter_node(node)
                result += optimized_node or [
                    map_bodies(node, partial(self._optimize_body, liveness=inner_liveness))
                ]
        return tuple(result)

    def _try_optimize_region(self, sequence: Body, live_out: frozenset[Var]) -> Body | None:
        """Return the code that replaces `sequence`, or None if it is refused or too large."""
        if not has_loop(sequence):
            return sequence
        if count_nodes(sequence) > MAX_REGION_NODE_COUNT:
            return None
        loc = next(node.loc for node in sequence if has_loop((node,)))
        dataflow, assigned_vars = summarize_dataflow(sequence), collect_assigned(sequence)
        live_in = dataflow.upward_exposed | (live_out & (assigned_vars - dataflow.must_define))
        initial_values = {
            var: create_variable(var.name, var.type) for var in sort_vars(live_in & assigned_vars)
        }
        region = Region(
            body=(*(Tasklet(var, copy, loc) for var, copy in initial_values.items()), *sequence),
            loc=loc,
            inputs=(live_in - initial_values.keys()).union(initial_values.values(), [THREAD_COUNT]),
            live_out=live_out & assigned_vars,
            settings=self.settings,
            prologue=tuple(Tasklet(copy, var, loc) for var, copy in initial_values.items()),
        )
        if may_alias := self._may_alias(sequence):
            body_without_containers = rewrite_memlets(
                region.body, lambda memlet: replace(memlet, container="")
            )
            region = replace(region, body=body_without_containers)
        else:
            region = self._add_extents(region)
        try:
            region = self.optimize_nests(region, may_alias)
        except Refusal:
            return None
        self.remarks += region.all_remarks
        self.target_data |= region.target_data
        if region.settings.tuning != self.settings.tuning:
            self.tuned_settings = region.settings
        return _add_fallback(region, sequence)

    def _may_alias(self, sequence: Body) -> bool:
        bases = {memlet.base for memlet, _ in memlets(sequence)}
        written_bases = {store.base for store in find_stores(sequence)}
        assigns_pointers = any(
            tasklet.target.type is Type.PTR for tasklet in find_nodes(sequence, Tasklet)
        )
        return assigns_pointers or any(
            bases.intersection(self.aliases.get(base, ())) for base in written_bases
        )

    def _add_extents(self, region: Region) -> Region:
        """Return `region` with the extents of the arrays that it writes. They allow a live-out
        array to be privatized in all but a loop's last iteration.
        """
        extents, bounds = {}, list[Node]()
        for store in dict.fromkeys(find_stores(region.body)):
            shape = self.shapes[store.base]
            is_invariant = all(variables(size) <= region.inputs for size in shape)
            if store.base in region.inputs and is_invariant and store.container not in extents:
                extents[store.container] = tuple(
                    Extent(create_variable("first"), create_variable("last")) for _ in store.indices
                )
                for extent, size in zip(
                    extents[store.container], (*shape, build.ONE), strict=False
                ):
                    bounds.append(Tasklet(extent.low, build.ZERO, region.loc))
                    bounds.append(Tasklet(extent.high, build.sub(size, 1), region.loc))
        return replace(
            region,
            extents=extents,
            prologue=(*region.prologue, *bounds),
            inputs=region.inputs | collect_assigned(bounds),
        )


def _is_region_candidate(node: Node) -> bool:
    """Return whether `node` may be part of a region: it has no exits or calls, and assigns pointers
    only in a loop, where the passes can follow a swap.
    """
    if isinstance(node, Allocate):
        return all(map(_is_region_candidate, node.body))
    assigns_pointers = any(
        tasklet.target.type is Type.PTR for tasklet in find_nodes((node,), Tasklet)
    )
    return not (
        collect_exit_labels((node,))
        or any(find_nodes((node,), Call))
        or (assigns_pointers and not isinstance(node, Loop | While))
    )


def _add_fallback(region: Region, original_body: Body) -> Body:
    """Return the code of `region`, which runs `original_body` instead if a guard fails."""
    code = (*region.body, *region.epilogue)
    if not any(find_nodes(region.prologue, Guard)):
        return (
            *eliminate_dead_statements(region.prologue, summarize_dataflow(code).upward_exposed),
            *code,
        )
    fallback_label, end_label = create_variable("guard").name, create_variable("region").name
    loc = region.loc

    def lower_guard(node: Node) -> Body:
        if isinstance(node, Guard):
            return (
                Branch(build.negate(node.condition), (Exit(fallback_label, loc),), (), node.loc),
            )
        return (node,)

    guarded_block = Block(
        fallback_label, (*rewrite(region.prologue, lower_guard), *code, Exit(end_label, loc)), loc
    )
    return (Block(end_label, (guarded_block, *original_body), loc),)
