"""Chains of one floating-point MAX or MIN, which gcc reassociates even across statements."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import TypeGuard

from sdfg.ir.expressions import Expr, FloatConst, Op, Var, replace_subexpressions, variables
from sdfg.ir.nodes import Assume, Block, Body, Hook, Node, Tasklet
from sdfg.ir.operations import EXTREMA, NAN_PROPAGATING
from sdfg.ir.types import Type
from sdfg.ir.walk import collect_assigned, collect_used, get_bodies, rewrite, walk
from sdfg.lifting.host_code.extremum_order import MAX_OPERANDS


def is_real_extremum(expr: Expr) -> TypeGuard[Op]:
    return isinstance(expr, Op) and expr.name in EXTREMA and expr.type in (Type.F32, Type.F64)


def list_operands(op: Op) -> list[Expr]:
    """Return the operands of the chain rooted at `op`. gcc reassociates instructions, but not
    calls.
    """
    return [
        operand
        for arg in op.args
        for operand in (
            list_operands(arg)
            if isinstance(arg, Op) and arg.name == op.name and op.name in NAN_PROPAGATING
            else (arg,)
        )
    ]


def merge_updates(body: Body) -> Body:
    """Return `body` with `v = max(v, a)` and a later `v = max(v, b)` merged into one chain."""
    replacements: dict[Node, Body] = {}
    name_counter = count()
    for sequence in (body, *(child_body for node in walk(body) for child_body in get_bodies(node))):
        pending: dict[Var, tuple[Tasklet, Op]] = {}  # Updates whose results nothing has read.
        for node in _flatten_statements(sequence):
            update = {}
            match node:
                case Tasklet(target=Var() as var, value=value) if (
                    is_real_extremum(value) and node not in replacements
                ):
                    if var in pending and _can_merge(pending[var][1], value, var):
                        statement, earlier_update = pending[var]
                        term_copies, earlier_update = _save_terms(
                            earlier_update, statement, name_counter
                        )
                        replacements[statement] = term_copies
                        value = _replace_operands(value, {var: earlier_update})
                        replacements[node] = (replace(node, value=value),)
                    update = {var: (node, value)}
            accessed_vars = collect_used((node,)) | collect_assigned((node,))
            is_straight_line = isinstance(node, Tasklet | Assume | Hook)
            pending = {
                pending_var: pending[pending_var]
                for pending_var in pending
                if is_straight_line and pending_var not in accessed_vars
            } | update
    return rewrite(body, lambda node: replacements.get(node, (node,)))


def _flatten_statements(body: Body) -> Iterator[Node]:
    """Yield the nodes of `body`, replacing each block that has only tasklets with those tasklets.
    No region can start at such a block.
    """
    for node in body:
        is_simple = isinstance(node, Block) and all(
            isinstance(child, Tasklet) for child in node.body
        )
        yield from get_bodies(node)[0] if is_simple else (node,)


def _can_merge(first_update: Op, second_update: Op, var: Var) -> bool:
    chains = (list_operands(first_update), list_operands(second_update))
    return (
        first_update.name == second_update.name
        and second_update.name in NAN_PROPAGATING
        and sum(map(len, chains)) - 1 <= MAX_OPERANDS
        and all(
            [operand for operand in chain if var in variables(operand)] == [var] for chain in chains
        )
    )


def _replace_operands(op: Op, replacements: dict[Expr, Expr]) -> Op:
    return replace(op, args=tuple(replace_subexpressions(arg, replacements) for arg in op.args))


def _save_terms(update: Op, statement: Tasklet, name_counter: Iterator[int]) -> tuple[Body, Op]:
    """Return tasklets that copy the terms of `update` to temporaries at `statement`, and `update`
    rewritten to use the temporaries.
    """
    copies: dict[Expr, Var] = {
        term: Var(f"term#chain{next(name_counter)}", update.type)
        for term in list_operands(update)
        if term != statement.target and not isinstance(term, FloatConst)
    }
    assignments = tuple(Tasklet(copy, term, statement.loc) for term, copy in copies.items())
    return assignments, _replace_operands(update, {**copies})
