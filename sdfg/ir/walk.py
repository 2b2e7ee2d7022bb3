"""Generic traversal and rewriting of nodes."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any, assert_never

from sdfg.ir.analysis_cache import cache_analysis
from sdfg.ir.build import fold_root, substitute
from sdfg.ir.expressions import (
    Const,
    Expr,
    Memlet,
    Op,
    OpFlags,
    Var,
    collect_loads,
    count_subexpressions,
    get_operands,
    has_load,
    map_operands,
    variables,
    walk_subexpressions,
)
from sdfg.ir.nodes import (
    Allocate,
    Assume,
    Block,
    Body,
    Branch,
    Call,
    Exit,
    Guard,
    Hook,
    Loop,
    Node,
    Opaque,
    Tasklet,
    While,
)


def get_bodies(node: Node) -> tuple[Body, ...]:
    match node:
        case Branch():
            return (node.then, node.otherwise)
        case While() | Loop() | Block() | Allocate():
            return (node.body,)
        case Tasklet() | Call() | Exit() | Opaque() | Hook() | Assume() | Guard():
            return ()
        case _:
            assert_never(node)


def replace_arms(branch: Branch, then: Body, otherwise: Body) -> Branch:
    """Return `branch` with the arms `then` and `otherwise`. An unchanged branch keeps its identity,
    so that its analyses stay cached.
    """
    is_unchanged = (then, otherwise) == (branch.then, branch.otherwise)
    return branch if is_unchanged else replace(branch, then=then, otherwise=otherwise)


def map_bodies(node: Node, transform: Callable[[Body], Body]) -> Node:
    """Return `node` with `transform` applied to each body, or `node` itself if no body changes."""
    if isinstance(node, Branch):
        return replace_arms(node, transform(node.then), transform(node.otherwise))
    if isinstance(node, While | Loop | Block | Allocate):
        body = transform(node.body)
        return node if body == node.body else replace(node, body=body)
    return node


def get_inputs(node: Node) -> tuple[Expr, ...]:
    """Return the expressions that `node` itself evaluates, including those in a store's address."""
    match node:
        case Tasklet():
            return (node.value, *get_operands(node.target))
        case Call():
            return (*node.args, *filter(None, [node.variant]))
        case Branch() | While() | Guard():
            return (node.condition,)
        case Loop():
            return (node.start, node.stop, *filter(None, [node.estimated_cycles]))
        case Allocate():
            return (node.size,)
        case Assume():
            return (node.value,)
        case Opaque():
            return node.reads
        case Block() | Exit() | Hook():
            return ()
        case _:
            assert_never(node)


def map_expressions(node: Node, transform: Callable[[Expr], Expr]) -> Node:
    """Return `node` with `transform` applied to its direct expressions, and to the memlet that it
    stores to.
    """
    match node:
        case Tasklet():
            target = node.target if isinstance(node.target, Var) else transform(node.target)
            assert isinstance(target, Var | Memlet)
            value = transform(node.value)
            # Reusing the node keeps its analyses cached.
            is_unchanged = target is node.target and value is node.value
            return node if is_unchanged else Tasklet(target, value, node.loc)
        case Call():
            variant = node.variant and transform(node.variant)
            return replace(node, args=tuple(map(transform, node.args)), variant=variant)
        case Branch() | While() | Guard():
            return _replace_fields(node, condition=transform(node.condition))
        case Loop():
            cycles = node.estimated_cycles and transform(node.estimated_cycles)
            return _replace_fields(
                node,
                start=transform(node.start),
                stop=transform(node.stop),
                estimated_cycles=cycles,
            )
        case Allocate():
            return _replace_fields(node, size=transform(node.size))
        case Assume():
            return _replace_fields(node, value=transform(node.value))
        case Block() | Exit() | Hook() | Opaque():
            return node
        case _:
            assert_never(node)


def _replace_fields[N: Node](node: N, **fields: Any) -> N:
    is_unchanged = all(getattr(node, name) is value for name, value in fields.items())
    return node if is_unchanged else replace(node, **fields)


@cache_analysis
def _flatten_subtree(node: Node) -> tuple[Node, ...]:
    return (node, *chain.from_iterable(map(walk, get_bodies(node))))


def walk(body: Iterable[Node]) -> Iterator[Node]:
    """Yield every node of `body`, parents first and in program order."""
    return chain.from_iterable(map(_flatten_subtree, body))


def find_nodes[N: Node](body: Iterable[Node], kind: type[N]) -> Iterator[N]:
    return (node for node in walk(body) if isinstance(node, kind))


def rewrite(body: Body, transform: Callable[[Node], Iterable[Node]]) -> Body:
    """Replace each node of `body` by the nodes that `transform` returns for it, children first."""
    return tuple(
        replacement
        for node in body
        for replacement in transform(map_bodies(node, lambda inner: rewrite(inner, transform)))
    )


def rewrite_expressions(body: Body, transform: Callable[[Expr], Expr]) -> Body:
    return rewrite(body, lambda node: (map_expressions(node, transform),))


def rewrite_memlets(body: Body, transform: Callable[[Memlet], Expr]) -> Body:
    """Apply `transform` to every load and store in `body`, inner ones first."""

    def rewrite_expr(expr: Expr) -> Expr:
        if not has_load(expr):
            return expr
        changed = map_operands(expr, rewrite_expr)
        if isinstance(changed, Memlet):
            return transform(changed)
        has_constant = any(isinstance(operand, Const) for operand in get_operands(changed))
        return fold_root(changed) if changed is not expr and has_constant else changed

    return rewrite_expressions(body, rewrite_expr)


def add_op_flags(body: Body, flags: OpFlags, predicate: Callable[[Op], bool]) -> Body:
    """Return `body` with `flags` added to the floating-point operations that satisfy
    `predicate`."""

    def rewrite_expr(expr: Expr) -> Expr:
        expr = map_operands(expr, rewrite_expr)
        if isinstance(expr, Op) and expr.args[0].type.is_floating and predicate(expr):
            return replace(expr, flags=expr.flags | flags)
        return expr

    return rewrite_expressions(body, rewrite_expr)


def substitute_in_body(body: Body, values: Mapping[Var, Expr]) -> Body:
    """Return `body` with the variables in `values`, which it must only read, replaced by their
    values.
    """
    return rewrite_expressions(body, lambda expr: substitute(expr, values))


def rename_vars(body: Body, names: Mapping[Var, Var]) -> Body:
    """Return `body` with the variables in `names` renamed, in reads and in assignments."""

    def rename_group(group: tuple[Var, ...]) -> tuple[Var, ...]:
        return tuple(names.get(var, var) for var in group)

    def rename_targets(node: Node) -> Body:
        match node:
            case Tasklet(target=Var() as target) if target in names:
                node = replace(node, target=names[target])
            case Call(result=Var() as result) if result in names:
                node = replace(node, result=names[result])
            case Loop(index=index) if index in names:
                node = replace(node, index=names[index])
            case Allocate(pointer=pointer) if pointer in names:
                node = replace(node, pointer=names[pointer])
            case Opaque():
                node = replace(
                    node, reads=rename_group(node.reads), writes=rename_group(node.writes)
                )
            case Hook():
                node = replace(node, slots=rename_group(node.slots))
        return (node,)

    return rewrite(substitute_in_body(body, names), rename_targets)


def demote_to_memory(body: Body, memlets_by_var: Mapping[Var, Memlet]) -> Body:
    """Return `body` with each scalar in `memlets_by_var` loaded from and stored to its memlet."""

    def rewrite_store(node: Node) -> Body:
        if (
            isinstance(node, Tasklet)
            and isinstance(node.target, Var)
            and node.target in memlets_by_var
        ):
            return (replace(node, target=memlets_by_var[node.target]),)
        return (node,)

    return (
        rewrite(substitute_in_body(body, memlets_by_var), rewrite_store) if memlets_by_var else body
    )


def get_outputs(node: Node) -> tuple[Var, ...]:
    """Return the variables that `node` itself assigns."""
    match node:
        case Call():
            return (*filter(None, [node.result]), *node.updates)
        case Tasklet(target=Var() as var):
            return (var,)
        case Loop(index=var) | Allocate(pointer=var):
            return (var,)
        case Opaque():
            return node.writes
    return ()


@cache_analysis
def _collect_subtree_assigned(node: Node) -> frozenset[Var]:
    return frozenset(get_outputs(node)).union(*map(collect_assigned, get_bodies(node)))


def collect_assigned(body: Iterable[Node]) -> frozenset[Var]:
    return frozenset[Var]().union(*map(_collect_subtree_assigned, body))


@cache_analysis
def get_direct_reads(node: Node) -> frozenset[Var]:
    return frozenset[Var]().union(*map(variables, get_inputs(node)))


@cache_analysis
def _collect_subtree_used(node: Node) -> frozenset[Var]:
    return get_direct_reads(node).union(*map(collect_used, get_bodies(node)))


def collect_used(body: Iterable[Node]) -> frozenset[Var]:
    return frozenset[Var]().union(*map(_collect_subtree_used, body))


@cache_analysis
def get_direct_memlets(node: Node) -> tuple[tuple[Memlet, bool], ...]:
    """Return the loads and the store of `node` itself, each paired with whether it is the store."""
    accesses = [(load, False) for expr in get_inputs(node) for load in collect_loads(expr)]
    if isinstance(node, Tasklet) and isinstance(node.target, Memlet):
        accesses.append((node.target, True))
    return tuple(accesses)


def memlets(body: Iterable[Node]) -> Iterator[tuple[Memlet, bool]]:
    """Yield every load and store in `body`, each paired with whether it is a store."""
    return chain.from_iterable(map(get_direct_memlets, walk(body)))


def find_stores(body: Iterable[Node]) -> Iterator[Memlet]:
    return (memlet for memlet, is_store in memlets(body) if is_store)


@cache_analysis
def _collect_subtree_exits(node: Node) -> frozenset[str]:
    if isinstance(node, Exit):
        return frozenset({node.label})
    inner = frozenset[str]().union(*map(collect_exit_labels, get_bodies(node)))
    return inner - {node.label} if isinstance(node, Block) else inner


def collect_exit_labels(body: Iterable[Node]) -> frozenset[str]:
    """Return the labels outside `body` that it may jump to."""
    return frozenset[str]().union(*map(_collect_subtree_exits, body))


def find_operations(body: Iterable[Node]) -> Iterator[Op]:
    subexpressions = (
        subexpression
        for node in walk(body)
        for expr in get_inputs(node)
        for subexpression in walk_subexpressions(expr)
    )
    return (subexpression for subexpression in subexpressions if isinstance(subexpression, Op))


@cache_analysis
def _has_loop(node: Node) -> bool:
    return isinstance(node, Loop | While) or any(map(has_loop, get_bodies(node)))


def has_loop(body: Iterable[Node]) -> bool:
    return any(map(_has_loop, body))


@cache_analysis
def _count_subtree_nodes(node: Node) -> int:
    return 1 + sum(map(count_nodes, get_bodies(node)))


def count_nodes(body: Iterable[Node]) -> int:
    return sum(map(_count_subtree_nodes, body))


@cache_analysis
def _measure_subtree_size(node: Node) -> int:
    return sum(map(count_subexpressions, get_inputs(node))) + sum(
        map(measure_code_size, get_bodies(node))
    )


def measure_code_size(body: Iterable[Node]) -> int:
    """Return the number of subexpressions in `body`."""
    return sum(map(_measure_subtree_size, body))


def sort_vars(variables: Iterable[Var]) -> list[Var]:
    """Return `variables` sorted by name, so that no output depends on the order of a set."""
    return sorted(variables, key=lambda var: var.name)
