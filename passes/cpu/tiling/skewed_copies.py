"""Skewed array copies, in which the points of a wavefront are contiguous."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import reduce

import islpy as isl

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Memlet, Var, variables
from sdfg.ir.nodes import Allocate, Body, Location, Loop, Tasklet, get_display_name
from sdfg.ir.types import Type
from sdfg.ir.walk import (
    collect_assigned,
    find_nodes,
    find_stores,
    get_bodies,
    memlets,
    rewrite_memlets,
)
from sdfg.passes.analysis.accesses import (
    collect_guarded_memlets,
    get_array_name,
    get_subscripts,
    replace_subscripts,
)
from sdfg.passes.analysis.instances import (
    Statement,
    compute_value_hull,
    generate_loops,
    get_entry_condition,
)
from sdfg.passes.analysis.loop_context import LoopContext
from sdfg.passes.core.region import Refusal, create_variable
from sdfg.passes.core.runtime_limits import MAX_COPY_BYTES
from sdfg.passes.core.source_names import format_access
from sdfg.passes.symbolic import affine
from sdfg.passes.symbolic.polynomial import Poly, simplify_index

_COPY_BLOCK_ROWS = 16  # Both source and destination then use whole cache lines.


class SkewedCopies:
    """The skewed copies for `scope`, which contains the sweep over `point`.

    Along a wavefront, the loop indices change by `increments`. Addresses in the copies ascend when
    the row index changes by `direction`.
    """

    def __init__(
        self, scope: Body, point: Statement, increments: Mapping[Var, int], context: LoopContext
    ) -> None:
        self._loc = point.loop_locations[0]
        deltas_by_container: dict[str, set[tuple[int, ...]]] = {}
        for memlet, _ in memlets(point.body):
            if memlet.type is not Type.PTR:
                deltas_by_container.setdefault(memlet.container, set()).add(
                    _compute_subscript_delta(memlet, increments, self._loc)
                )
        self._copies: dict[str, _SkewedCopy] = {}
        for container, deltas in deltas_by_container.items():
            if any(map(any, (delta[:-1] for delta in deltas))):
                if len(deltas) > 1:
                    raise Refusal(
                        f"a wavefront traverses {get_display_name(container)} in"
                        f" {len(deltas)} directions",
                        self._loc,
                    )
                self._copies[container] = _SkewedCopy(
                    container, deltas.pop(), scope, context, self._loc
                )
        if not self._copies:
            raise Refusal("every access is already contiguous along a wavefront", self._loc)
        self.direction = next(iter(self._copies.values())).direction

    def build_size_guard(self) -> Expr:
        sizes = (copy.size for copy in self._copies.values())
        return build.all_of(build.compare("le", size, Const(MAX_COPY_BYTES)) for size in sizes)

    def redirect_accesses(self, body: Body) -> Body:
        def redirect_access(memlet: Memlet) -> Memlet:
            copy = self._copies.get(memlet.container)
            return copy.get_element(get_subscripts(memlet)) if copy else memlet

        return rewrite_memlets(body, redirect_access)

    def wrap_body(self, body: Body) -> Body:
        """Wrap `body` in the allocation, copy-in and copy-out of every copy."""
        for copy in self._copies.values():
            body = (Allocate(copy.buffer, copy.size, copy.wrap_body(body), self._loc),)
        return body


def _compute_subscript_delta(
    memlet: Memlet, increments: Mapping[Var, int], loc: Location
) -> tuple[int, ...]:
    """Return the change of each subscript of `memlet` when the indices advance by `increments`."""
    shifted_indices = {
        index: build.add(index, increment) for index, increment in increments.items()
    }
    deltas = [
        (Poly.from_value(build.substitute(subscript, shifted_indices)) - subscript).value
        for subscript in get_subscripts(memlet)
    ]
    if None in deltas:
        raise Refusal(f"{format_access(memlet)} has no constant stride along a wavefront", loc)
    return tuple(delta or 0 for delta in deltas)


class _SkewedCopy:
    """The skewed copy of one container.

    Its last subscript is the lane axis, which changes by one along a wavefront. The other
    subscripts are skewed against it, so that they are constant along a wavefront.
    """

    def __init__(
        self,
        container: str,
        delta: tuple[int, ...],
        scope: Body,
        context: LoopContext,
        loc: Location,
    ) -> None:
        container_memlets = [
            memlet for memlet, _ in memlets(scope) if memlet.container == container
        ]
        self._prototype, self._outer_domain, self._loc = container_memlets[0], context.domain, loc
        self._name = get_array_name(self._prototype)
        zeros = [build.ZERO] * len(delta)
        has_element_stride = (
            self._prototype.indices[-1].stride != Const(1) or self._prototype.type.size == 1
        )
        if (
            not has_element_stride
            or len({replace_subscripts(memlet, zeros) for memlet in container_memlets}) > 1
        ):
            raise Refusal(f"the accesses to {self._name} differ in type or stride", loc)
        if not {-1, 1}.intersection(delta):
            raise Refusal(
                f"no subscript of {self._name} changes by 1 or -1 along a wavefront: {delta}",
                loc,
            )
        self._lane_axis = [abs(change) for change in delta].index(1)
        self.direction = delta[self._lane_axis]
        self._skew_factors = [change * self.direction for change in delta]
        self._indices = tuple(create_variable("element") for _ in delta)
        self._accessed_elements, self._written_elements = (
            self._compute_footprint(scope, only_stores) for only_stores in (False, True)
        )
        self.buffer = create_variable(self._name, Type.PTR)
        self._ranges = [
            self._compute_range(coordinate)
            for coordinate in self._skew_subscripts(list(self._indices))
        ]
        self._strides, length = self._compute_layout()
        self.size = build.mul(length, self._prototype.type.size)

    def _compute_footprint(self, scope: Body, only_stores: bool) -> Statement:
        """Return the exact set of elements that `scope` accesses, or writes if `only_stores`.

        Raise a Refusal if the set depends on data, because the copy must not access any other
        element.
        """
        empty_set = affine.build_point(self._indices).subtract(affine.build_point(self._indices))
        must_access = may_access = empty_set
        loop_indices = {loop.index for loop in find_nodes(scope, Loop)}
        runtime_vars = collect_assigned(scope) - loop_indices
        for memlet, is_store, domain, is_exact in _collect_access_domains(
            scope, affine.get_universe(), True, runtime_vars
        ):
            if memlet.container == self._prototype.container and is_store >= only_stores:
                values = get_subscripts(memlet)
                if any(
                    affine.convert_expr(value) is None or variables(value) & runtime_vars
                    for value in values
                ):
                    raise Refusal(f"{format_access(memlet)} has a non-affine subscript", self._loc)
                elements = affine.build_point(values).intersect_params(domain)
                is_exact &= affine.is_projection_exact(
                    elements, frozenset(loop_indices), frozenset(loop_indices)
                )
                elements = affine.project_out(elements, loop_indices)
                may_access = may_access.union(elements)
                must_access = must_access.union(elements) if is_exact else must_access
        if not may_access.is_subset(must_access):
            raise Refusal(
                f"the set of accessed elements of {self._name} depends on data", self._loc
            )
        domain = must_access.coalesce().intersect(affine.build_point(self._indices)).params()
        return Statement((), self._indices, (self._loc,) * len(self._indices), domain, ())

    def _compute_range(self, value: Expr) -> tuple[Expr, Expr]:
        low, stop = compute_value_hull([(value, self._accessed_elements)])
        return low, build.maximum(simplify_index(build.sub(stop, low)), 1)

    def _skew_subscripts(self, values: list[Expr]) -> list[Expr]:
        lane = values[self._lane_axis]
        pairs = zip(values, self._skew_factors, strict=True)
        skewed_values = [
            (Poly.from_value(value) - Poly.from_value(lane) * factor).to_expr()
            for value, factor in pairs
        ]
        return [*skewed_values[: self._lane_axis], *skewed_values[self._lane_axis + 1 :], lane]

    def _compute_layout(self) -> tuple[list[Expr], Expr]:
        """Return the strides and the element count of the copy.

        A diagonal of a matrix spans only some rows, so the pitch may be less than the row count.
        """
        *extents, row_count = (extent for _, extent in self._ranges)
        pitch = row_count
        if len(extents) == 1 and (factor := abs(self._skew_factors[1 - self._lane_axis])):
            width = self._compute_range(self._indices[1 - self._lane_axis])[1]
            pitch = build.minimum(row_count, build.add(build.floordiv(width, factor), 2))
        # A pitch of an odd number of cache lines avoids conflict misses between wavefronts.
        line_elements = 64 // self._prototype.type.size
        pitch = build.add(
            build.mul(build.ceildiv(pitch, 2 * line_elements), 2 * line_elements), line_elements
        )
        strides: list[Expr] = [pitch, build.ONE]
        for extent in extents[:0:-1]:
            strides.insert(0, build.mul(strides[0], extent))
        return strides, build.add(reduce(build.mul, [*extents, pitch]), row_count)

    def get_element(self, values: list[Expr]) -> Memlet:
        dimensions = zip(self._skew_subscripts(values), self._ranges, self._strides, strict=True)
        strided_subscripts = (
            (simplify_index(build.sub(value, low)), stride)
            for value, (low, _), stride in dimensions
        )
        return build.buffer_element(self.buffer, self._prototype.type, *strided_subscripts)

    def wrap_body(self, body: Body) -> Body:
        indices: list[Expr] = list(self._indices)
        copy_element = self.get_element(indices)
        original_element = replace_subscripts(self._prototype, indices)
        *outer_subscripts, lane = self._skew_subscripts(indices)

        def build_copy_nest(points: Statement, target: Memlet, source: Memlet) -> Body:
            points = replace(points, body=(Tasklet(target, source, self._loc),))
            order = (build.floordiv(lane, _COPY_BLOCK_ROWS), *outer_subscripts, lane)
            return generate_loops(
                [points.set_schedule(*order)],
                self._outer_domain,
                parallel_dimensions=range(len(order)),
            )

        is_written = any(store.container == self.buffer.name for store in find_stores(body))
        copy_out = (
            build_copy_nest(self._written_elements, original_element, copy_element)
            if is_written
            else ()
        )
        return (
            *build_copy_nest(self._accessed_elements, copy_element, original_element),
            *body,
            *copy_out,
        )


def _collect_access_domains(
    body: Body, domain: isl.Set, is_domain_exact: bool, runtime_vars: frozenset[Var]
) -> Iterator[tuple[Memlet, bool, isl.Set, bool]]:
    """Yield each access in `body` as (memlet, is_store, iteration domain, is_domain_exact)."""

    def is_exact(condition: Expr) -> bool:
        return affine.is_affine(condition) and not variables(condition) & runtime_vars

    for node in body:
        for memlet, is_store, condition in collect_guarded_memlets(node):
            access_domain = (
                domain.intersect(affine.convert_condition(condition))
                if is_exact(condition)
                else domain
            )
            yield memlet, is_store, access_domain, is_domain_exact and is_exact(condition)
        entry_condition = get_entry_condition(node)
        for arm, child_body in enumerate(get_bodies(node)):
            if entry_condition is not None and is_exact(entry_condition):
                arm_domain = affine.convert_condition(
                    build.negate(entry_condition) if arm else entry_condition
                )
                yield from _collect_access_domains(
                    child_body, domain.intersect(arm_domain), is_domain_exact, runtime_vars
                )
            else:
                yield from _collect_access_domains(child_body, domain, False, runtime_vars)
