"""Matching of a statement sequence as perfect nests of maps, which become dataflow stages."""

from dataclasses import dataclass, replace

from sdfg.ir import build
from sdfg.ir.expressions import Expr, Var, has_load, variables
from sdfg.ir.nodes import Allocate, Block, Body, Branch, Exit, Location, Loop, Schedule, Tasklet
from sdfg.ir.printer import format_expr
from sdfg.ir.walk import (
    collect_assigned,
    collect_exit_labels,
    find_nodes,
    find_stores,
    get_direct_memlets,
    get_inputs,
    has_loop,
    memlets,
    walk,
)
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.analysis.side_effects import find_trapping_divisors
from sdfg.passes.canonicalize.dead_code import eliminate_dead_statements
from sdfg.passes.core.region import Refusal
from sdfg.passes.core.source_names import format_access, format_names


@dataclass(frozen=True)
class MapNest:
    """A rectangular perfect nest of maps."""

    loops: tuple[Loop, ...]  # Outermost first; empty for a single store.
    body: Body
    conditions: tuple[Expr, ...]  # The nest runs if all these invariant conditions hold.
    loc: Location

    @property
    def display_name(self) -> str:
        """The nest as messages name it."""
        indices = ", ".join(loop.index.shown for loop in self.loops)
        return f"the nest over {indices}" if indices else f"the statement at {self.loc}"


def extract_nests(statements: Body, live_out: frozenset[Var]) -> list[MapNest]:
    """Return `statements` as nests, or raise a Refusal. Scalar definitions between the nests are
    sunk into their users.
    """
    assigned_vars = collect_assigned(statements)
    _check_self_contained(statements, assigned_vars, live_out)
    written_containers = {store.container for store in find_stores(statements)}
    nests: list[MapNest] = []

    def collect_nests(body: Body, definitions: Body, conditions: tuple[Expr, ...]) -> None:
        for node in body:
            if not any(find_stores((node,))) and not has_loop((node,)):
                for memlet, _ in memlets((node,)):
                    if memlet.container in written_containers:
                        raise Refusal(
                            f"{format_access(memlet)} is loaded outside the nests that write its"
                            " array",
                            node.loc,
                        )
                definitions += (node,)
            elif isinstance(node, Branch):
                test = node.condition
                if has_load(test) or variables(test) & assigned_vars:
                    raise Refusal(
                        f"the nest runs under the condition {format_expr(test)},"
                        " which is not invariant",
                        node.loc,
                    )
                collect_nests(node.then, definitions, (*conditions, test))
                collect_nests(node.otherwise, definitions, (*conditions, build.negate(test)))
            elif isinstance(node, Block) and not node.label:
                collect_nests(node.body, definitions, conditions)
            elif isinstance(node, Loop | Tasklet):
                nest = _collect_band(MapNest((), (node,), conditions, node.loc), assigned_vars)
                nest_body = eliminate_dead_statements((*definitions, *nest.body), frozenset())
                live_in = summarize_dataflow(nest_body).upward_exposed
                if carried_vars := live_in & assigned_vars - {loop.index for loop in nest.loops}:
                    raise Refusal(
                        f"{nest.display_name} reads {format_names(carried_vars)} from another nest",
                        node.loc,
                    )
                nests.append(replace(nest, body=nest_body))
            else:
                raise Refusal(
                    f"the statement at {node.loc} is not a nest of counted loops", node.loc
                )
            if any(find_stores((node,))) and collect_assigned((node,)) & collect_assigned(
                definitions
            ):
                definitions = ()  # `node` has overwritten scalars that these statements define.

    collect_nests(statements, (), ())
    return nests


def _check_self_contained(
    statements: Body, assigned_vars: frozenset[Var], live_out: frozenset[Var]
) -> None:
    """Raise a Refusal if `statements` jump out, allocate, or assign a live scalar."""
    loc = statements[0].loc
    if shared_vars := assigned_vars & (live_out | summarize_dataflow(statements).upward_exposed):
        raise Refusal(
            f"the scalar {format_names(shared_vars)} is assigned in the nest,"
            " and is live before or after it",
            loc,
        )
    if labels := collect_exit_labels(statements):
        jump = next(node for node in find_nodes(statements, Exit) if node.label in labels)
        raise Refusal(f"the jump at {jump.loc} leaves the nest", loc)
    if allocation := next(find_nodes(statements, Allocate), None):
        raise Refusal(f"the nest allocates the private array {allocation.pointer.shown}", loc)


def _collect_band(nest: MapNest, assigned_vars: frozenset[Var]) -> MapNest:
    *head, last = nest.body
    if not has_loop(nest.body):
        return nest
    if not isinstance(last, Loop) or has_loop(head) or any(find_stores(head)) or not last.body:
        raise Refusal(f"{nest.display_name} is not a perfect nest of counted loops", nest.loc)
    name = last.index.shown
    if last.schedule is not Schedule.PARALLEL:
        raise Refusal(f"loop {name} is not parallel", last.loc)
    for bound in (last.start, last.stop):
        if has_load(bound) or variables(bound) & assigned_vars:
            raise Refusal(
                f"the bound {format_expr(bound)} of loop {name} is not invariant,"
                " so the nest is not rectangular",
                last.loc,
            )
    read_containers = {memlet.container for memlet, _ in memlets(head)}
    if collect_assigned(head) & collect_assigned(last.body) or any(
        store.container in read_containers for store in find_stores(last.body)
    ):
        raise Refusal(
            f"loop {name} overwrites a value that its enclosing loop reads or defines before it",
            last.loc,
        )
    return _collect_band(
        replace(nest, loops=(*nest.loops, last), body=(*head, *last.body)), assigned_vars
    )


def check_speculative_divisions(body: Body) -> None:
    """Raise a Refusal if a bound or subscript in `body` may divide by zero.

    A kernel evaluates its bounds and addresses up front, even if its loops do not execute.
    """
    for node in walk(body):
        control_exprs = () if isinstance(node, Tasklet) else get_inputs(node)
        for expr in (*control_exprs, *(memlet for memlet, _ in get_direct_memlets(node))):
            if find_trapping_divisors(expr):
                raise Refusal(
                    f"{format_expr(expr)} may divide by zero,"
                    " and a kernel evaluates it speculatively",
                    node.loc,
                )
