"""Liveness analysis of scalars."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from sdfg.ir.analysis_cache import cache_analysis
from sdfg.ir.expressions import Const, Var
from sdfg.ir.nodes import Allocate, Block, Body, Branch, Exit, Loop, Node, Opaque, While
from sdfg.ir.walk import get_bodies, get_direct_reads, get_outputs

VarSet = frozenset[Var]
_NO_VARS: VarSet = frozenset()
_FALL_THROUGH = ""  # The pseudo-label of falling through, beside the labels of exits.


@dataclass(frozen=True)
class DataflowSummary:
    upward_exposed: VarSet  # The variables that may be read before they are assigned.
    # For each exit label, the variables assigned on every path.
    exit_definitions: Mapping[str, VarSet]

    @property
    def may_fall_through(self) -> bool:
        return _FALL_THROUGH in self.exit_definitions

    @property
    def must_define(self) -> VarSet:
        return self.exit_definitions.get(_FALL_THROUGH, _NO_VARS)


def _merge_exit(exit_definitions: dict[str, VarSet], label: str, defined_vars: VarSet) -> None:
    exit_definitions[label] = (
        exit_definitions[label] & defined_vars if label in exit_definitions else defined_vars
    )


def summarize_dataflow(body: Body) -> DataflowSummary:
    exposed_vars, defined_vars = set[Var](), _NO_VARS
    exit_definitions: dict[str, VarSet] = {}
    for node in body:
        summary = _summarize_node(node)
        exposed_vars |= summary.upward_exposed - defined_vars
        for label, node_definitions in summary.exit_definitions.items():
            if label != _FALL_THROUGH:
                _merge_exit(exit_definitions, label, defined_vars | node_definitions)
        if not summary.may_fall_through:
            return DataflowSummary(frozenset(exposed_vars), exit_definitions)
        defined_vars |= summary.must_define
    return DataflowSummary(
        frozenset(exposed_vars), {**exit_definitions, _FALL_THROUGH: defined_vars}
    )


@cache_analysis
def _summarize_node(node: Node) -> DataflowSummary:
    reads, writes = get_direct_reads(node), frozenset(get_outputs(node))
    body_summaries = [summarize_dataflow(body) for body in get_bodies(node)]
    exposed_vars = reads.union(*(summary.upward_exposed - writes for summary in body_summaries))
    exit_definitions: dict[str, VarSet] = {}
    for summary in body_summaries:
        for label, defined_vars in summary.exit_definitions.items():
            _merge_exit(
                exit_definitions,
                _FALL_THROUGH if isinstance(node, Block) and label == node.label else label,
                defined_vars,
            )
    match node:
        case Exit():
            exit_definitions = {node.label: _NO_VARS}
        case Loop(start=Const(value=start), stop=Const(value=stop)) if start < stop:
            pass
        case Loop() | While() | Opaque():
            exit_definitions[_FALL_THROUGH] = _NO_VARS
        case Branch() | Block() | Allocate():
            pass
        case _:
            exit_definitions[_FALL_THROUGH] = writes
    return DataflowSummary(exposed_vars, exit_definitions)


@dataclass(frozen=True)
class Liveness:
    """The live scalars at a program point, and after each enclosing labelled block."""

    live_vars: VarSet
    live_after_label: Mapping[str, VarSet] = field(default_factory=dict)

    def compute_live_in(self, node: Node) -> Liveness:
        """Return the liveness before `node`, given this liveness after it."""
        summary = _summarize_node(node)
        successor_sets = (
            (self.live_vars if label == _FALL_THROUGH else self.live_after_label[label])
            - defined_vars
            for label, defined_vars in summary.exit_definitions.items()
        )
        return Liveness(summary.upward_exposed.union(*successor_sets), self.live_after_label)

    def enter_node(self, node: Node) -> Liveness:
        """Return the liveness at the end of the bodies of `node`, given this liveness after it."""
        if isinstance(node, Block) and node.label:
            return Liveness(self.live_vars, {**self.live_after_label, node.label: self.live_vars})
        if isinstance(node, Loop | While):
            return Liveness(
                self.live_vars | self.compute_live_in(node).live_vars, self.live_after_label
            )
        return self

    def iter_live_out(self, body: Body) -> Iterator[tuple[Node, Liveness]]:
        """Yield each node of `body` with its live-out state, given this liveness after `body`."""
        states = [self]
        for node in body[:0:-1]:
            states.append(states[-1].compute_live_in(node))
        return zip(body, reversed(states), strict=False)
