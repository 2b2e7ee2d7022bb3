"""The memory accesses of a statement, with their conditions and iteration domains."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import islpy as isl

from sdfg.ir import build
from sdfg.ir.analysis_cache import cache_analysis
from sdfg.ir.expressions import (
    Const,
    Expr,
    Index,
    Memlet,
    Op,
    Var,
    get_operands,
)
from sdfg.ir.nodes import Allocate, Body, Branch, Location, Loop, Node, Tasklet
from sdfg.ir.operations import SHORT_CIRCUIT
from sdfg.ir.printer import format_expr
from sdfg.ir.walk import collect_assigned, find_nodes, get_bodies, get_inputs
from sdfg.passes.core.compilation import cache_per_compilation
from sdfg.passes.symbolic import affine
from sdfg.passes.symbolic.polynomial import simplify_index


def find_guarded_loads(expr: Expr, condition: Expr = build.TRUE) -> Iterator[tuple[Memlet, Expr]]:
    """Yield each load in `expr`, innermost first, with the condition under which it executes."""
    conditions = [condition] * len(get_operands(expr))
    if isinstance(expr, Op) and expr.name in SHORT_CIRCUIT:
        if_true, if_false = (
            build.all_of((condition, c)) for c in (expr.args[0], build.negate(expr.args[0]))
        )
        conditions = [condition, if_false if expr.name == "or" else if_true, if_false]
    for operand, operand_condition in zip(get_operands(expr), conditions, strict=False):
        yield from find_guarded_loads(operand, operand_condition)
    if isinstance(expr, Memlet):
        yield expr, condition


@cache_analysis
def collect_guarded_memlets(node: Node) -> tuple[tuple[Memlet, bool, Expr], ...]:
    """Return (memlet, is_store, condition) for each memlet of `node`, excluding nested bodies."""
    entries = [
        (load, False, test) for expr in get_inputs(node) for load, test in find_guarded_loads(expr)
    ]
    if isinstance(node, Tasklet) and isinstance(node.target, Memlet):
        entries.append((node.target, True, build.TRUE))
    return tuple(dict.fromkeys(entries))


def build_body_domain(node: Node, body_index: int) -> isl.Set:
    """Return the constraints that hold inside body `body_index` of `node`."""
    if isinstance(node, Loop):
        return affine.build_loop_domain(node)
    if isinstance(node, Branch):
        condition = build.negate(node.condition) if body_index else node.condition
        return affine.project_out(
            affine.convert_condition(condition), collect_assigned(get_bodies(node)[body_index])
        )
    return affine.get_universe()


def walk_with_domains(body: Body, domain: isl.Set | None = None) -> Iterator[tuple[Node, isl.Set]]:
    """Yield every node of `body` with a superset of its iteration domain within `domain`."""
    domain = affine.get_universe() if domain is None else domain
    for node in body:
        yield node, domain
        for body_index, inner_body in enumerate(get_bodies(node)):
            yield from walk_with_domains(
                inner_body, domain.intersect(build_body_domain(node, body_index))
            )


def get_subscripts(memlet: Memlet) -> list[Expr]:
    """Return the subscripts of `memlet`, preceded by those of the pointer arrays in its base."""
    outer_subscripts = get_subscripts(memlet.base) if isinstance(memlet.base, Memlet) else []
    return outer_subscripts + [step.value for step in memlet.indices]


def replace_subscripts(memlet: Memlet, values: Sequence[Expr]) -> Memlet:
    path_values = iter(values[len(values) - len(memlet.indices) :])
    path = (
        replace(step, value=next(path_values)) if isinstance(step, Index) else step
        for step in memlet.path
    )
    base = memlet.base
    if isinstance(base, Memlet):
        base = replace_subscripts(base, values[: len(values) - len(memlet.indices)])
    return replace(memlet, base=base, path=tuple(path))


def simplify_subscripts(memlet: Memlet) -> Memlet:
    return replace_subscripts(memlet, list(map(simplify_index, get_subscripts(memlet))))


@cache_per_compilation
def build_element_set(memlet: Memlet) -> isl.Set:
    """Return the set of the subscripts of `memlet`, followed by its bytes within the element."""
    *outer_subscripts, last_subscript = [
        affine.convert_expr(value) for value in get_subscripts(memlet)
    ]
    intervals = [affine.build_interval(subscript) for subscript in outer_subscripts]
    if memlet.indices[-1].stride == Const(1):
        intervals.append(affine.build_interval(last_subscript, memlet.type.size))
    else:
        intervals += [
            affine.build_interval(last_subscript),
            affine.build_interval(affine.build_constant(memlet.offset), memlet.type.size),
        ]
    return reduce(lambda left, right: left.flat_product(right), intervals)


@dataclass(frozen=True)
class Access:
    memlet: Memlet
    is_store: bool
    loc: Location
    domain: isl.Set
    assigned_vars: frozenset[Var]  # The variables that the analysed code assigns.

    @cached_property
    def elements(self) -> isl.Set:
        """The accessed elements, in terms of variables outside `assigned_vars`."""
        domain = affine.overapproximate_set(self.domain)
        elements = affine.project_out(
            build_element_set(self.memlet).intersect_params(domain), self.assigned_vars
        )
        return affine.overapproximate_set(elements)


@cache_per_compilation
def collect_node_accesses(node: Node) -> tuple[Access, ...]:
    """Return the accesses of `node` and its descendants, except those to arrays it allocates."""
    assigned_vars = collect_assigned((node,))
    local_containers = {inner_node.pointer.name for inner_node in find_nodes((node,), Allocate)}
    accesses = {}
    for inner_node, domain in walk_with_domains((node,)):
        for memlet, is_store, test in collect_guarded_memlets(inner_node):
            key = (memlet, is_store, id(domain), test)
            if memlet.container not in local_containers and key not in accesses:
                access_domain = (
                    domain
                    if test == build.TRUE
                    else domain.intersect(affine.convert_condition(test))
                )
                accesses[key] = (
                    Access(memlet, is_store, inner_node.loc, access_domain, assigned_vars),
                    domain,
                )
    return tuple(access for access, _ in accesses.values())


def collect_accesses(body: Body) -> list[Access]:
    return [access for node in body for access in collect_node_accesses(node)]


def get_root_pointer(memlet: Memlet) -> Expr:
    return get_root_pointer(memlet.base) if isinstance(memlet.base, Memlet) else memlet.base


def get_array_name(memlet: Memlet) -> str:
    """Return the source-level name of the array that `memlet` accesses."""
    if isinstance(memlet.base, Memlet):
        return get_array_name(memlet.base)
    index = next((index for index, step in enumerate(memlet.path) if isinstance(step, Index)), None)
    return format_expr(replace(memlet, path=memlet.path[:index])).lstrip("*")
