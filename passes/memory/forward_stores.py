"""Forward a value that one iteration stores to the next iteration's load, through a register.

gcc does this only if it can disambiguate all the loop's stores, which it cannot for row pointers.
"""

from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.build import branch
from sdfg.ir.expressions import Expr, Memlet, Var, collect_loads, variables
from sdfg.ir.nodes import Body, Loop, Node, Schedule, Tasklet
from sdfg.ir.walk import (
    collect_assigned,
    collect_exit_labels,
    find_stores,
    has_loop,
    rewrite,
    rewrite_memlets,
)
from sdfg.passes.analysis.accesses import (
    collect_guarded_memlets,
    get_array_name,
    get_subscripts,
    simplify_subscripts,
)
from sdfg.passes.core.region import Region, create_variable
from sdfg.passes.symbolic.polynomial import Poly


def forward_stores(region: Region) -> Region:
    return replace(region, body=rewrite(region.body, _forward_in_loop))


def _forward_in_loop(loop: Node) -> Body:
    if not isinstance(loop, Loop) or loop.schedule is not Schedule.SEQUENTIAL:
        return (loop,)
    if has_loop(loop.body) or collect_exit_labels(loop.body):
        return (loop,)
    body, loc = rewrite_memlets(loop.body, simplify_subscripts), loop.loc
    unconditional_loads = {
        memlet
        for node in body
        for memlet, is_store, condition in collect_guarded_memlets(node)
        if condition == build.TRUE and not is_store
    }
    carried_vars: dict[Memlet, Var] = {}
    statements: list[Node] = []
    rotations: list[Node] = []
    for node in body:
        store = node.target if isinstance(node, Tasklet) else None
        if (
            isinstance(node, Tasklet)
            and isinstance(store, Memlet)
            and _is_only_writer(store, body, loop)
        ):
            previous_element = _substitute_index(store, loop.index, build.sub(loop.index, 1))
            if previous_element in unconditional_loads:
                previous_value, current_value = (
                    create_variable(get_array_name(store), store.type) for _ in range(2)
                )
                carried_vars[previous_element] = previous_value
                statements.append(replace(node, target=current_value))
                node = replace(node, value=current_value)
                rotations.append(Tasklet(previous_value, current_value, loc))
        statements.append(node)
    if not carried_vars:
        return (loop,)
    body = rewrite_memlets(tuple(statements), lambda memlet: carried_vars.get(memlet, memlet))
    initial_loads = (
        Tasklet(var, _substitute_index(load, loop.index, loop.start), loc)
        for load, var in carried_vars.items()
    )
    is_nonempty = build.compare("lt", loop.start, loop.stop)
    return branch(is_nonempty, (*initial_loads, replace(loop, body=(*body, *rotations))), loc)


def _substitute_index(memlet: Memlet, index: Var, value: Expr) -> Memlet:
    new_memlet = build.substitute(memlet, {index: value})
    assert isinstance(new_memlet, Memlet)
    return simplify_subscripts(new_memlet)


def _is_only_writer(store: Memlet, body: Body, loop: Loop) -> bool:
    """Return whether `store` advances with the index of `loop`, and aliases no other store in
    `body`.
    """
    linear_forms = [
        Poly.from_value(subscript).split_linear(loop.index) for subscript in get_subscripts(store)
    ]
    has_constant_step = any(linear_form and linear_form[0].value for linear_form in linear_forms)
    if (
        not has_constant_step
        or variables(store) & collect_assigned(body)
        or store.indices[-1].stride == build.ONE
    ):
        return False

    def is_disjoint(other: Memlet) -> bool:
        pairs = zip(get_subscripts(store), get_subscripts(other), strict=True)
        return any(
            loop.index not in variables(a) and (Poly.from_value(a) - b).value for a, b in pairs
        )

    container_stores = [
        other_store for other_store in find_stores(body) if other_store.container == store.container
    ]
    is_direct = all(not collect_loads(subscript) for subscript in get_subscripts(store))
    return is_direct and sum(not is_disjoint(other_store) for other_store in container_stores) == 1
