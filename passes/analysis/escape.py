"""Escape analysis of the pointers of a whole function."""

from collections.abc import Container, Hashable, Iterable, Mapping

from sdfg.ir.expressions import Expr, Memlet, Var, get_operands
from sdfg.ir.nodes import SDFG, Body, Call, Node, Opaque, Tasklet
from sdfg.ir.types import Type
from sdfg.ir.walk import get_direct_memlets, get_inputs, get_outputs, walk
from sdfg.passes.analysis.points_to import PointsToAnalysis

_UNKNOWN_POINTER = Var("unknown#pointer", Type.PTR)


def collect_value_sources(expr: Expr) -> frozenset[Var]:
    """Return the variables whose values may flow into `expr`, except through loads and tests."""
    if isinstance(expr, Var):
        return frozenset({expr})
    if isinstance(expr, Memlet) or expr.type is Type.BOOL:
        return frozenset()
    return frozenset[Var]().union(*map(collect_value_sources, get_operands(expr)))


def find_written_params(
    function: SDFG, functions: Mapping[str, SDFG], written_params: Mapping[str, frozenset[Var]]
) -> frozenset[Var]:
    """Return the parameters through which `function` may store.

    `written_params` holds the same result for its callees among `functions`.
    """
    written_vars: set[Var] = set()
    for node in walk(function.body):
        values: Iterable[Expr] = ()
        if isinstance(node, Tasklet):
            values = (node.value, *get_operands(node.target)[:1])
        elif isinstance(node, Call) and node.function in written_params:
            pairs = zip(node.args, functions[node.function].params, strict=False)
            values = (arg for arg, param in pairs if param in written_params[node.function])
        elif isinstance(node, Call | Opaque):
            values = get_inputs(node)
        written_vars.update(*map(collect_value_sources, values))
    is_lifted = not (function.body and isinstance(function.body[0], Opaque))
    return frozenset(written_vars if is_lifted else function.params).intersection(function.params)


def analyze_function_pointers(function: SDFG, shared_vars: Container[Var]) -> PointsToAnalysis:
    """Return the flow-insensitive points-to analysis of `function`.

    An assigned pointer in `shared_vars` may also point to an unknown object.
    """
    nodes = list(walk(function.body))
    assigned_vars = {node.target for node in nodes if isinstance(node, Tasklet)}
    external_vars = {
        var for node in nodes if isinstance(node, Call | Opaque) for var in get_outputs(node)
    }
    external_vars |= {*function.params, *function.statics}
    untracked_vars = (var for var in assigned_vars if var in external_vars or var in shared_vars)
    return PointsToAnalysis(
        [*nodes, *(Tasklet(var, _UNKNOWN_POINTER, function.loc) for var in untracked_vars)]
    )


def may_escape(
    function: SDFG, statements: Body, array: Hashable, points_to: PointsToAnalysis
) -> bool:
    """Return whether code of `function` outside `statements` may read or capture `array`."""

    def may_point_to_array(values: Iterable[Expr]) -> bool:
        return any(
            array in points_to.get_objects(value) for value in values if value.type is Type.PTR
        )

    inner_nodes = set(walk(statements))
    for node in walk(function.body):
        if isinstance(node, Opaque) and node.only_frees:
            continue
        is_copy = isinstance(node, Tasklet) and isinstance(node.target, Var)
        is_copy = is_copy and _is_tracked_copy(node, function, points_to)
        values = (node.value,) if isinstance(node, Tasklet) else get_inputs(node)
        if not (is_copy or (node in inner_nodes and isinstance(node, Call))) and any(
            may_point_to_array(collect_value_sources(value)) for value in values
        ):
            return True
        if node not in inner_nodes and may_point_to_array(
            memlet.base for memlet, is_store in get_direct_memlets(node) if not is_store
        ):
            return True
    return False


def _is_tracked_copy(copy: Node, function: SDFG, points_to: PointsToAnalysis) -> bool:
    assert isinstance(copy, Tasklet)
    is_local = copy.target.type is Type.PTR and copy.target != function.result
    return is_local and _UNKNOWN_POINTER not in points_to.get_objects(copy.target)
