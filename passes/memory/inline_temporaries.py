"""Recompute the elements of a temporary array at their uses, so that it needs no memory.

Unlike fusion, this also handles reads at shifted subscripts, as in a chain of stencils. It then
repeats arithmetic, which is profitable while that costs less than the store and the loads.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from sdfg.ir import build
from sdfg.ir.expressions import Expr, Memlet, Var, replace_subexpressions, variables
from sdfg.ir.nodes import Body, Branch, Location, Loop, Node, Schedule, Tasklet, While
from sdfg.ir.walk import (
    collect_assigned,
    collect_used,
    find_stores,
    get_bodies,
    map_bodies,
    map_expressions,
    memlets,
    rename_vars,
    rewrite,
    rewrite_memlets,
    sort_vars,
    substitute_in_body,
)
from sdfg.passes.analysis.accesses import (
    collect_guarded_memlets,
    get_subscripts,
    simplify_subscripts,
)
from sdfg.passes.analysis.cost_model import estimate_arithmetic_cycles, estimate_iteration_cycles
from sdfg.passes.core.region import create_variable

MAX_RECOMPUTED_CYCLES = 14
MAX_ELEMENT_CYCLES = 150  # A costlier element would make the consumer's loop spill registers.

type Aliases = Mapping[Expr, frozenset[Var]]


@dataclass(frozen=True)
class _MapNest:
    """A perfect nest of parallel loops, in which only the last statement stores."""

    indices: tuple[Var, ...]
    scalar_statements: Body
    target: Memlet
    value: Expr


def inline_temporaries(body: Body, allocations: Mapping[Node, Var], aliases: Aliases) -> Body:
    """Return `body` with its profitable temporary arrays inlined into their consumers.

    Each node in `allocations` starts the lifetime of an unaliased array, which ends with the
    enclosing block. `aliases` maps a pointer to those that may alias it.
    """
    nodes = [
        map_bodies(node, lambda inner_body: inline_temporaries(inner_body, allocations, aliases))
        for node in body
    ]
    temporaries = {allocations[node] for node in body if node in allocations}
    index = 0
    while index < len(nodes):
        producer = _match_map_nest(nodes[index])
        is_first_use = producer and producer.target.base in temporaries - collect_used(
            nodes[:index]
        )
        new_tail = (
            _inline_producer(producer, nodes[index + 1 :], aliases)
            if producer and is_first_use
            else None
        )
        if new_tail is None:
            index += 1
        else:
            nodes[index:] = new_tail
    return tuple(nodes)


def _match_map_nest(node: Node) -> _MapNest | None:
    indices = []
    body: Body = (node,)
    while (
        len(body) == 1 and isinstance(loop := body[0], Loop) and loop.schedule is Schedule.PARALLEL
    ):
        indices.append(loop.index)
        body = loop.body
    *scalar_statements, last = body or (node,)
    are_scalar = all(
        isinstance(statement, Tasklet) and isinstance(statement.target, Var)
        for statement in scalar_statements
    )
    if indices and are_scalar and isinstance(last, Tasklet) and isinstance(last.target, Memlet):
        return _MapNest(tuple(indices), tuple(scalar_statements), last.target, last.value)
    return None


def _find_inlinable_loads(
    body: Body, pointer: Expr, enclosing_indices: frozenset[Var]
) -> Iterator[Memlet | None]:
    """Yield each load through `pointer` in `body`.

    Yield None for a store, a conditional load, or a load that an enclosing loop repeats.
    """
    for node in body:
        for memlet, is_store, condition in collect_guarded_memlets(node):
            if memlet.base == pointer:
                is_unconditional = condition == build.TRUE and isinstance(node, Tasklet | Branch)
                yield (
                    memlet
                    if is_unconditional and not is_store and enclosing_indices <= variables(memlet)
                    else None
                )
        inner_indices = (
            enclosing_indices | {node.index} if isinstance(node, Loop) else enclosing_indices
        )
        for inner_body in get_bodies(node) if pointer in collect_used((node,)) else ():
            yield from (
                [None]
                if isinstance(node, While)
                else _find_inlinable_loads(inner_body, pointer, inner_indices)
            )


def _inline_producer(producer: _MapNest, tail: list[Node], aliases: Aliases) -> Body | None:
    pointer = producer.target.base
    target_subscripts = [
        subscript for subscript in get_subscripts(producer.target) if subscript != build.ZERO
    ]
    user_indices = [index for index, node in enumerate(tail) if pointer in collect_used((node,))]
    reads = [
        load
        for index in user_indices
        for load in dict.fromkeys(_find_inlinable_loads((tail[index],), pointer, frozenset()))
    ]
    code = (
        *producer.scalar_statements,
        Tasklet(create_variable("value", producer.value.type), producer.value, Location("", 0, 0)),
    )
    cycles = min(
        estimate_iteration_cycles(code),
        estimate_arithmetic_cycles(code) + len(set(memlets(code))) / 2,
    )
    if (
        sorted(map(str, target_subscripts)) != sorted(map(str, producer.indices))
        or pointer in collect_used(code)
        or any(load is None or load.type is not producer.target.type for load in reads)
        or (len(reads) - 1) * cycles > MAX_RECOMPUTED_CYCLES
        or (reads and cycles > MAX_ELEMENT_CYCLES)
    ):
        return None
    live_range = tuple(tail[: user_indices[-1] + 1] if user_indices else ())
    new_nodes = tuple(
        new_node for node in live_range for new_node in _inline_into_node(node, producer)
    )
    sources = {memlet.base for memlet, _ in memlets(code)}
    sources |= {alias for source in sources for alias in aliases.get(source, ())}
    scalars = collect_used(code) - collect_assigned(code)
    if scalars & collect_assigned(live_range) or any(
        store.base in sources for store in find_stores(new_nodes[:-1])
    ):
        return None
    if any(store.base in sources for store in find_stores(new_nodes[-1:])) and not _is_in_place(
        new_nodes[-1], aliases
    ):
        return None
    return (*new_nodes, *tail[len(live_range) :])


def _is_in_place(node: Node, aliases: Aliases) -> bool:
    """Return whether each iteration of the nest `node` reads only its own element of the target."""
    if (nest := _match_map_nest(node)) is None:
        return False
    target_aliases = {nest.target.base, *aliases.get(nest.target.base, ())}
    return all(
        memlet == nest.target for memlet, _ in memlets((node,)) if memlet.base in target_aliases
    )


def _inline_into_node(node: Node, producer: _MapNest) -> Body:
    pointer = producer.target.base

    def inline_into_body(body: Body) -> Body:
        """Inline the producer into `body`, reusing each value until a subscript changes."""
        available_values: dict[Expr, Expr] = {}
        result: list[Node] = []
        for statement in body:
            for load, _, _ in collect_guarded_memlets(statement):
                if load.base == pointer and load not in available_values:
                    value = create_variable(load.container, load.type)
                    result += _instantiate_producer(
                        producer, _substitute_subscripts(load, available_values), value, statement
                    )
                    available_values[load] = value
            result.append(
                map_bodies(
                    map_expressions(
                        statement, partial(replace_subexpressions, replacements=available_values)
                    ),
                    inline_into_body,
                )
            )
            available_values = {
                expr: var
                for expr, var in available_values.items()
                if variables(expr).isdisjoint(collect_assigned((statement,)))
            }
        return tuple(result)

    return inline_into_body((node,)) if pointer in collect_used((node,)) else (node,)


def _substitute_subscripts(load: Memlet, available_values: Mapping[Expr, Expr]) -> list[Expr]:
    return [
        replace_subexpressions(subscript, available_values) for subscript in get_subscripts(load)
    ]


def _instantiate_producer(
    producer: _MapNest, load_subscripts: list[Expr], result: Var, user: Node
) -> Body:
    pairs = zip(get_subscripts(producer.target), load_subscripts, strict=True)
    indices = {index: value for index, value in pairs if isinstance(index, Var)}
    names = {
        var: create_variable(var.name, var.type)
        for var in sort_vars(collect_assigned(producer.scalar_statements))
    }
    code = rename_vars(
        (*producer.scalar_statements, Tasklet(result, producer.value, user.loc)), names
    )
    return rewrite_memlets(substitute_in_body(code, indices), simplify_subscripts)


def remove_unread_stores(body: Body, temporaries: frozenset[Var]) -> Body:
    """Return `body` without its stores to those `temporaries` that it never loads from."""
    unread_pointers = temporaries - {
        memlet.base for memlet, is_store in memlets(body) if not is_store
    }

    def remove_dead_store(node: Node) -> Body:
        is_dead = isinstance(node, Tasklet) and any(
            store.base in unread_pointers for store in find_stores((node,))
        )
        return () if is_dead else (node,)

    return rewrite(body, remove_dead_store)
