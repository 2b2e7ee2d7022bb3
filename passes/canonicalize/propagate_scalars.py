"""Substitute the definitions of scalars into their uses.

This resolves row pointers and index temporaries, so that each memlet's address is in terms of loop
indices and inputs. Floating-point values are propagated only if they are constants or copies.
"""

from collections.abc import Callable
from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.analysis_cache import cache_analysis
from sdfg.ir.expressions import (
    Const,
    Expr,
    Memlet,
    Var,
    collect_loads,
    count_subexpressions,
    get_operands,
    variables,
)
from sdfg.ir.nodes import Block, Body, Branch, Call, Exit, Hook, Loop, Node, Opaque, Tasklet, While
from sdfg.ir.types import Type
from sdfg.ir.walk import (
    collect_assigned,
    collect_exit_labels,
    get_outputs,
    map_bodies,
    map_expressions,
    replace_arms,
    walk,
)
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.analysis.points_to import PointsToAnalysis
from sdfg.passes.analysis.side_effects import collect_expr_errno_functions
from sdfg.passes.core.region import Region

MAX_EXPR_SIZE = 60

ValueMap = dict[Var, Expr]


def propagate_scalars(region: Region) -> Region:
    points_to = PointsToAnalysis.from_region(region)
    invariance_cache: dict[Memlet, bool] = {}

    def is_invariant_pointer(load: Memlet) -> bool:
        if load not in invariance_cache:
            invariance_cache[load] = load.type is Type.PTR and points_to.is_invariant_load(
                load, region.body
            )
        return invariance_cache[load]

    def may_propagate(value: Expr) -> bool:
        if value.type is Type.PTR:
            return _is_integer_expr(value) and all(map(is_invariant_pointer, collect_loads(value)))
        return is_propagatable(value)

    return replace(region, body=Propagator(may_propagate).rewrite_body(region.body, {}))


def propagate_copies(region: Region) -> Region:
    """Propagate only the copies and constants in `region`.

    This suits a front end that has deliberately named the expressions that are costly to analyse.
    """
    propagator = Propagator(
        lambda value: isinstance(value, Var) or (not variables(value) and is_propagatable(value))
    )
    return replace(region, body=propagator.rewrite_body(region.body, {}))


@cache_analysis
def _is_integer_expr(value: Expr) -> bool:
    return not value.type.is_floating and all(map(_is_integer_expr, get_operands(value)))


def is_propagatable(value: Expr) -> bool:
    if collect_loads(value) or collect_expr_errno_functions(value):
        return False
    return isinstance(value, Var) or not variables(value) or _is_integer_expr(value)


class Propagator:
    def __init__(
        self, may_propagate: Callable[[Expr], bool], escaped_vars: frozenset[Var] = frozenset()
    ):
        """Propagate values that satisfy `may_propagate`. Calls may assign the `escaped_vars`."""
        self._may_propagate = may_propagate
        self._escaped_vars = escaped_vars
        self.values_at_node: dict[Node, ValueMap] = {}  # The known values at each hook and call.

    def rewrite_body(self, body: Body, values: ValueMap) -> Body:
        """Substitute `values` into `body`, and update `values` to the state after `body`."""
        return tuple(new_node for node in body for new_node in self._rewrite_node(node, values))

    def _collect_clobbered_vars(self, body: Body) -> frozenset[Var]:
        has_call = self._escaped_vars and any(
            isinstance(node, Call | Opaque) for node in walk(body)
        )
        return collect_assigned(body) | self._escaped_vars if has_call else collect_assigned(body)

    def _rewrite_node(self, node: Node, values: ValueMap) -> Body:
        if isinstance(node, Hook | Call):
            self.values_at_node[node] = dict(values)
        if isinstance(node, Loop | While):
            _invalidate_values(values, self._collect_clobbered_vars((node,)))
        node = map_expressions(node, lambda expr: build.substitute(expr, values))
        match node:
            case Tasklet(target=Var() as target):
                _invalidate_values(values, frozenset({target}))
                self._record_value(values, target, node.value)
            case Branch():
                return self._rewrite_branch(node, values)
            case Loop() | While():
                node = map_bodies(node, lambda body: self.rewrite_body(body, dict(values)))
            case Block() if node.label in collect_exit_labels(node.body):
                inner_values = dict(values)
                _invalidate_values(values, self._collect_clobbered_vars(node.body))
                node = map_bodies(node, lambda body: self.rewrite_body(body, inner_values))
            case Call() | Opaque():
                _invalidate_values(values, self._collect_clobbered_vars((node,)))
            case Exit() | Hook():
                pass
            case _:
                _invalidate_values(values, frozenset(get_outputs(node)))
                node = map_bodies(node, lambda body: self.rewrite_body(body, values))
                _invalidate_values(values, frozenset(get_outputs(node)))
        return (node,)

    def _record_value(self, values: ValueMap, var: Var, value: Expr) -> None:
        if (
            var not in variables(value)
            and count_subexpressions(value) <= MAX_EXPR_SIZE
            and self._may_propagate(value)
        ):
            values[var] = value

    def _rewrite_branch(self, node: Branch, values: ValueMap) -> Body:
        arms = (node.then, node.otherwise)
        # A goto may enter an arm that the condition never selects.
        if isinstance(node.condition, Const) and not any(
            isinstance(inner, Opaque) for arm in arms for inner in walk(arm)
        ):
            return self.rewrite_body(arms[not node.condition.value], values)
        then_values, else_values = dict(values), dict(values)
        then = self.rewrite_body(node.then, then_values)
        otherwise = self.rewrite_body(node.otherwise, else_values)
        values.clear()
        if (
            not summarize_dataflow(then).may_fall_through
            or not summarize_dataflow(otherwise).may_fall_through
        ):
            values.update(then_values if summarize_dataflow(then).may_fall_through else else_values)
        else:
            assigned_vars = self._collect_clobbered_vars((node,))
            for var in filter(else_values.__contains__, then_values):
                if then_values[var] == else_values[var]:
                    values[var] = then_values[var]
                elif var.type.is_integer:
                    # A select on a variable that only one arm assigns would look like an undefined
                    # read.
                    merged_value = build.select(node.condition, then_values[var], else_values[var])
                    if not variables(merged_value) & assigned_vars:
                        self._record_value(values, var, merged_value)
        return (replace_arms(node, then, otherwise),)


def _invalidate_values(values: ValueMap, assigned_vars: frozenset[Var]) -> None:
    if assigned_vars:
        for var in [
            name
            for name, value in values.items()
            if name in assigned_vars or not assigned_vars.isdisjoint(variables(value))
        ]:
            del values[var]
