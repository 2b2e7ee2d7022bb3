"""Index-set splitting of an inner loop where its index crosses the lane index, as in `if (j != i)`.

On either side of that diagonal block, all lanes take the same branch.
"""

from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Op, Var, map_operands, variables, walk_subexpressions
from sdfg.ir.nodes import Body, Branch, Loop, Node
from sdfg.ir.operations import COMPARISONS
from sdfg.ir.types import Type
from sdfg.ir.walk import get_inputs, has_loop, map_expressions, rewrite, walk
from sdfg.passes.symbolic.polynomial import Poly, simplify_index

MAX_OFFSET = 8


def find_diagonal_tests(inner: Loop, lane: Var) -> dict[Expr, int]:
    """Map each comparison of the index of `inner` with `lane` to the sign of that index in it."""
    tests: dict[Expr, int] = {}
    for comparison in (
        subexpression
        for node in walk(inner.body)
        for expr in get_inputs(node)
        for subexpression in walk_subexpressions(expr)
    ):
        if (
            isinstance(comparison, Op)
            and comparison.name in COMPARISONS
            and comparison.args[0].type is Type.I64
        ):
            for sign in (1, -1):
                distance = (Poly.from_value(inner.index) - lane) * sign
                offset = (Poly.from_value(comparison.args[0]) - comparison.args[1] - distance).value
                if offset is not None and abs(offset) <= MAX_OFFSET:
                    tests[comparison] = sign
    return tests


def split_at_diagonal(inner: Loop, lane: Var, first: Expr, stop: Expr) -> list[Loop]:
    """Split `inner` before and after the diagonal block of the lanes `first <= lane < stop`."""
    tests = find_diagonal_tests(inner, lane)
    if not tests:
        return [inner]
    end = build.maximum(inner.stop, inner.start)
    low, high = (
        build.minimum(build.maximum(bound, inner.start), end)
        for bound in (build.sub(first, MAX_OFFSET), build.add(stop, MAX_OFFSET))
    )
    return [
        replace(inner, stop=low, body=_fold_diagonal_tests(inner.body, tests, -1)),
        replace(inner, start=low, stop=high),
        replace(inner, start=high, body=_fold_diagonal_tests(inner.body, tests, 1)),
    ]


def _fold_diagonal_tests(body: Body, tests: dict[Expr, int], side: int) -> Body:
    """Fold `tests` in `body` for the range before (`side` -1) or after (1) the diagonal."""

    def fold_expression(expr: Expr) -> Expr:
        if isinstance(expr, Op) and expr in tests:
            return build.compare(expr.name, Const(tests[expr] * side), build.ZERO)
        return build.fold_root(map_operands(expr, fold_expression))

    def fold_branch(node: Node) -> Body:
        node = map_expressions(node, fold_expression)
        if isinstance(node, Branch) and isinstance(node.condition, Const):
            return node.then if node.condition.value else node.otherwise
        return (node,)

    return rewrite(body, fold_branch)


def specialize_off_diagonal(body: Body, inner: Loop, lane: Var) -> Body:
    """Return `body` specialized for the off-diagonal iterations of `inner`, for cost estimates."""
    tests = find_diagonal_tests(inner, lane)
    return (
        (_fold_diagonal_tests(body, tests, 1) or _fold_diagonal_tests(body, tests, -1))
        if tests
        else body
    )


def split_common_iterations(body: Body, lane: Var, first: Expr, last: Expr) -> tuple[Body, Body]:
    """Isolate the iterations common to the lanes `first` to `last` in each loop of `body`.

    Only loops whose bounds depend on `lane` are split. Return the split body, and the body
    restricted to the common iterations.
    """
    split_nodes: list[Node] = []
    common_nodes: list[Node] = []
    for node in (
        new_node for statement in body for new_node in _remove_zero_trip_test(statement, lane)
    ):
        parts = _split_common_range(node, lane, first, last) if isinstance(node, Loop) else None
        split_nodes += filter(None, parts or [node])
        common_nodes.append(parts[1] if parts else node)
    return tuple(split_nodes), tuple(common_nodes)


def _remove_zero_trip_test(node: Node, lane: Var) -> Body:
    """Move the loop out of a `node` of the form `if (start < stop) { load; loop; store; }`."""
    if isinstance(node, Branch) and not node.otherwise and lane in variables(node.condition):
        for position, inner in enumerate(node.then):
            if isinstance(inner, Loop) and node.condition == build.compare(
                "lt", inner.start, inner.stop
            ):
                prologue, epilogue = node.then[:position], node.then[position + 1 :]
                return replace(node, then=prologue), inner, replace(node, then=epilogue)
    return (node,)


def _split_common_range(
    inner: Loop, lane: Var, first: Expr, last: Expr
) -> tuple[Loop | None, Loop, Loop | None] | None:
    linear_forms = [
        Poly.from_value(bound).split_linear(lane) for bound in (inner.start, inner.stop)
    ]
    slopes = [linear_form and linear_form[0].value for linear_form in linear_forms]
    if not any(slopes) or None in slopes or has_loop(inner.body):
        return None
    start, stop = (
        simplify_index(build.substitute(bound, {lane: last if (slope or 0) * side > 0 else first}))
        for bound, slope, side in zip((inner.start, inner.stop), slopes, (1, -1), strict=True)
    )
    head_loop = replace(inner, stop=build.minimum(inner.stop, start)) if slopes[0] else None
    tail_loop = replace(inner, start=build.maximum(start, stop)) if slopes[1] else None
    return head_loop, replace(inner, start=start, stop=stop), tail_loop
