"""Replace sizes that must be equal with one variable, so that loops over them can be fused.

Each array of an array statement has its own extents, which the front end assumes to be equal. A
callee's leading dimension is nearly always that of its actual argument.
"""

from collections.abc import Iterator
from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.expressions import Expr, Var, collect_loads
from sdfg.ir.nodes import Assume, Body, Branch, Guard, GuardKind
from sdfg.ir.walk import find_stores, get_bodies, memlets, substitute_in_body
from sdfg.passes.analysis.accesses import get_array_name
from sdfg.passes.core.region import Region
from sdfg.passes.symbolic.polynomial import Poly


def unify_sizes(region: Region) -> Region:
    values: dict[Var, Poly] = {}
    guards = []

    def substitute_sizes(size: Poly) -> Poly:
        return Poly.from_value(
            build.substitute(
                size.to_expr(), {var: value.to_expr() for var, value in values.items()}
            )
        )

    for assumption in (*_find_size_equalities(region.body), *_find_stride_equalities(region)):
        difference = substitute_sizes(Poly.from_value(assumption.value))
        if assumption.kind is GuardKind.EQUAL_STRIDES:
            difference = _remove_common_factor(difference)
        if collect_loads(difference.to_expr()) or not difference.variables <= region.inputs:
            continue
        for var in (atom for atom in reversed(difference.atoms) if isinstance(atom, Var)):
            linear_form = difference.split_linear(var)
            if linear_form and linear_form[0].value in (1, -1):
                condition = build.compare("eq", difference.to_expr(), build.ZERO)
                guards.append(Guard(condition, assumption.reason, assumption.loc, assumption.kind))
                values[var] = -linear_form[1] * linear_form[0]
                values = {size_var: substitute_sizes(value) for size_var, value in values.items()}
                break
    body = substitute_in_body(region.body, {var: value.to_expr() for var, value in values.items()})
    return replace(region, body=body, prologue=(*region.prologue, *guards)) if values else region


def _remove_common_factor(difference: Poly) -> Poly:
    """Divide `difference` by each atom that divides all its terms.

    Two plane strides with equal row lengths differ only in their row counts.
    """
    for atom in difference.atoms if len(difference.terms) > 1 else ():
        quotient, remainder = difference.divide(Poly.from_value(atom))
        difference = difference if remainder else quotient
    return difference


def _find_size_equalities(body: Body) -> Iterator[Assume]:
    """Yield the equality assumptions in `body` outside branches, whose arrays may be absent."""
    for node in body:
        if isinstance(node, Assume) and node.low == node.high == 0:
            yield node
        for inner_body in () if isinstance(node, Branch) else get_bodies(node):
            yield from _find_size_equalities(inner_body)


def _find_stride_equalities(region: Region) -> Iterator[Assume]:
    """Yield stride equalities for each written array of `region` that has several declarations."""
    written_bases = {store.base for store in find_stores(region.body)}
    first_strides: dict[tuple[Expr, int], Poly] = {}
    for memlet in dict.fromkeys(memlet for memlet, _ in memlets(region.body)):
        element_size, rank = Poly.from_value(memlet.type.size), 0
        for step in (
            reversed(memlet.indices) if memlet.base in written_bases and not memlet.offset else ()
        ):
            stride = Poly.from_value(step.stride)
            if stride == element_size:
                rank = 1
            elif rank:
                rank += 1
                first_stride = first_strides.setdefault((memlet.base, rank), stride)
                length_difference, remainder = (stride - first_stride).divide(element_size)
                if length_difference and not remainder:
                    reason = f"all declarations of {get_array_name(memlet)} have equal strides"
                    yield Assume(
                        length_difference.to_expr(),
                        0,
                        0,
                        region.loc,
                        reason,
                        GuardKind.EQUAL_STRIDES,
                    )
