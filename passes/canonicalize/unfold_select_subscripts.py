"""Convert a load with a data-dependent select in its subscript to a select of two loads.

In an upwind scheme, `d = u[i] > 0 ? i - 1 : i; ... a[d]` becomes `test ? a[i - 1] : a[i]`. The
subscripts are then affine, so they need neither an inspector nor vector gathers.
"""

from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.expressions import Expr, Memlet, Op, Var, map_operands, variables, walk_subexpressions
from sdfg.ir.nodes import Body, Branch, Node, Tasklet
from sdfg.ir.types import Type
from sdfg.ir.walk import collect_assigned, map_expressions, memlets, rewrite
from sdfg.passes.canonicalize.dead_code import remove_dead_code
from sdfg.passes.canonicalize.propagate_scalars import is_propagatable, propagate_scalars
from sdfg.passes.core.region import Region, create_variable

MAX_CONDITIONS_PER_LOAD = 3  # Each condition doubles the number of loads.


def unfold_select_subscripts(region: Region) -> Region:
    subscript_vars = {var for memlet, _ in memlets(region.body) for var in variables(memlet)}
    tests: set[Var] = set()

    def extract_condition(node: Node) -> Body:
        condition = _get_select_condition(node)
        if (
            condition is None
            or is_propagatable(condition)
            or not collect_assigned((node,)) & subscript_vars
        ):
            return (node,)
        tests.add(test := create_variable("test", Type.BOOL))
        return Tasklet(test, condition, node.loc), _replace_condition(
            node, _replace_data_terms(test, condition)
        )

    def unfold_node(node: Node) -> Body:
        if isinstance(node, Tasklet):
            return (replace(node, value=_unfold_loads(node.value, tests)),)
        return (map_expressions(node, lambda expr: _unfold_loads(expr, tests)),)

    named_region = replace(region, body=rewrite(region.body, extract_condition))
    if not tests:
        return region
    body = propagate_scalars(named_region).body
    if not any(variables(memlet) & tests for memlet, is_store in memlets(body) if not is_store):
        return region
    return remove_dead_code(replace(region, body=rewrite(body, unfold_node)))


def _get_select_condition(node: Node) -> Expr | None:
    match node:
        case Branch() if all(
            isinstance(statement, Tasklet) for statement in node.then + node.otherwise
        ):
            return node.condition
        case Tasklet(target=Var(), value=Op(name="select", args=args)) if args[1].type.is_integer:
            return args[0]
    return None


def _replace_condition(node: Node, condition: Expr) -> Node:
    if isinstance(node, Branch):
        return replace(node, condition=condition)
    assert isinstance(node, Tasklet) and isinstance(node.value, Op)
    return replace(node, value=build.select(condition, *node.value.args[1:]))


def _replace_data_terms(test: Var, condition: Expr) -> Expr:
    """Replace each data-dependent term of `condition` with `test`, which holds all of `condition`.

    The value is unchanged, and an affine term such as `i > 0` stays visible to the analyses.
    """
    if isinstance(condition, Op) and condition.name in ("and", "or"):
        operands = (_replace_data_terms(test, operand) for operand in condition.args)
        return build.op(condition.name, tuple(dict.fromkeys(operands)), Type.BOOL)
    return condition if is_propagatable(condition) else test


def _unfold_loads(expr: Expr, tests: set[Var]) -> Expr:
    if not isinstance(expr, Memlet):
        return map_operands(expr, lambda operand: _unfold_loads(operand, tests))
    selects = (
        subexpr
        for subexpr in walk_subexpressions(expr)
        if isinstance(subexpr, Op) and subexpr.name == "select"
    )
    condition = next(
        (select.args[0] for select in selects if variables(select.args[0]) & tests), None
    )
    if condition is None or len(variables(expr) & tests) > MAX_CONDITIONS_PER_LOAD:
        return expr
    then_load, else_load = (
        _unfold_loads(_resolve_selects(expr, condition, arm), tests) for arm in (1, 2)
    )
    return build.select(condition, then_load, else_load)


def _resolve_selects(expr: Expr, condition: Expr, operand_index: int) -> Expr:
    if isinstance(expr, Op) and expr.name == "select" and expr.args[0] == condition:
        return _resolve_selects(expr.args[operand_index], condition, operand_index)
    return map_operands(expr, lambda operand: _resolve_selects(operand, condition, operand_index))
