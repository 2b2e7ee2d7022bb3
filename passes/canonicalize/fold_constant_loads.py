"""Replace each load from a constant array at constant subscripts with the element's value."""

from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.expressions import Expr, Memlet, Var, map_operands
from sdfg.ir.walk import collect_used, rewrite_expressions
from sdfg.passes.canonicalize.scalarize_aggregates import get_constant_element
from sdfg.passes.core.region import Region


def fold_constant_loads(region: Region) -> Region:
    def fold_expr(expr: Expr) -> Expr:
        new_expr = map_operands(expr, fold_expr)
        if isinstance(new_expr, Memlet) and isinstance(new_expr.base, Var):
            values = region.facts.constant_arrays.get(new_expr.base)
            element = get_constant_element(new_expr)
            if values and element and values[0].type is new_expr.type:
                index, remainder = divmod(element[0], new_expr.type.size)
                return values[index] if not remainder and 0 <= index < len(values) else new_expr
        return expr if new_expr is expr else build.fold_root(new_expr)

    if collect_used(region.body).isdisjoint(region.facts.constant_arrays):
        return region
    return replace(region, body=rewrite_expressions(region.body, fold_expr))
