"""Narrow the min/max reductions of the inspector's innermost loops, or replace them by closed
forms.

Most processors have no vector minimum for 64-bit integers, and most index arrays are narrower.
"""

from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.build import branch
from sdfg.ir.expressions import Const, Expr, Op, Var, collect_loads, variables
from sdfg.ir.nodes import Body, Loop, Node, Tasklet
from sdfg.ir.walk import collect_assigned, rewrite
from sdfg.passes.core.region import create_variable
from sdfg.passes.symbolic.polynomial import Poly


def narrow_scans(inspector: Body) -> Body:
    return rewrite(inspector, _narrow_loop)


def _narrow_loop(loop: Node) -> Body:
    if not isinstance(loop, Loop):
        return (loop,)
    assigned_vars, loc = collect_assigned(loop.body), loop.loc
    initializers: list[Node] = []
    loop_body: list[Node] = []
    epilogue: list[Node] = []
    for node in loop.body:
        match node:
            case Tasklet(
                target=Var() as bound, value=Op(name="min" | "max", args=(accumulator, value))
            ):
                if accumulator != bound or variables(value) & assigned_vars:
                    return (loop,)
            case _:
                return (loop,)
        assert isinstance(node.value, Op)
        build_extremum = build.minimum if node.value.name == "min" else build.maximum
        if not collect_loads(value) and Poly.from_value(value).split_linear(loop.index):
            endpoints = (loop.start, build.sub(loop.stop, 1))
            values = [build.substitute(value, {loop.index: endpoint}) for endpoint in endpoints]
            epilogue.append(Tasklet(bound, build_extremum(bound, build_extremum(*values)), loc))
        elif decomposition := _split_narrow_term(value, loop.index):
            narrow_value, offset = decomposition
            narrow_bound = create_variable(bound.name, narrow_value.type)
            identity = (
                narrow_value.type.max_value
                if node.value.name == "min"
                else narrow_value.type.min_value
            )
            initializers.append(Tasklet(narrow_bound, Const(identity, narrow_value.type), loc))
            loop_body.append(Tasklet(narrow_bound, build_extremum(narrow_bound, narrow_value), loc))
            wide_bound = (offset + build.cast(narrow_bound, bound.type)).to_expr()
            epilogue.append(Tasklet(bound, build_extremum(bound, wide_bound), loc))
        else:
            loop_body.append(node)
    if not epilogue:
        return (loop,)
    scan = [replace(loop, body=tuple(loop_body))] if loop_body else []
    return branch(
        build.compare("lt", loop.start, loop.stop), (*initializers, *scan, *epilogue), loc
    )


def _split_narrow_term(value: Expr, index: Var) -> tuple[Expr, Poly] | None:
    """Split `value` into a 32-bit integer and an offset that is invariant in `index`, or return
    None.
    """
    polynomial = Poly.from_value(value)
    for atom in polynomial.atoms:
        if isinstance(atom, Op) and atom.name == "cast" and atom.args[0].type.size == 4:
            offset = polynomial - atom
            if (
                atom.args[0].type.is_integer
                and index not in offset.variables
                and not collect_loads(offset.to_expr())
            ):
                return atom.args[0], offset
    return None
