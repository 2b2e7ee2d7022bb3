"""Assign each memlet a container, and one subscript for each of the container's dimensions.

A container is an invariant base pointer, or an array of row pointers, with one list of strides.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.expressions import (
    Const,
    Expr,
    Field,
    Index,
    Memlet,
    Step,
    Var,
    collect_loads,
    map_operands,
    variables,
)
from sdfg.ir.nodes import Allocate, Body, Location, Loop, Node, Tasklet
from sdfg.ir.printer import format_expr
from sdfg.ir.types import Type
from sdfg.ir.walk import find_nodes, get_bodies, get_direct_memlets, rewrite_expressions
from sdfg.passes.analysis.accesses import get_array_name, get_root_pointer
from sdfg.passes.analysis.points_to import PointsToAnalysis, get_leading_offset
from sdfg.passes.core.region import Refusal, Region, create_variable
from sdfg.passes.core.source_names import format_access
from sdfg.passes.symbolic.delinearize import LinearAddress, delinearize_addresses, infer_strides
from sdfg.passes.symbolic.polynomial import Poly


def find_containers(region: Region) -> Region:
    finder = _ContainerFinder(region)
    finder.collect_memlets(region.body, ())
    new_memlets = finder.delinearize_all()

    def replace_memlets(expr: Expr) -> Expr:
        return map_operands(
            new_memlets.get(expr, expr) if isinstance(expr, Memlet) else expr, replace_memlets
        )

    return replace(
        region,
        body=rewrite_expressions(region.body, replace_memlets),
        prologue=(*region.prologue, *finder.definitions),
        inputs=region.inputs.union(finder.bases.values()),
    )


class _ContainerFinder:
    def __init__(self, region: Region) -> None:
        self._region = region
        self._points_to = PointsToAnalysis.from_region(region)
        self._allocations = {node.pointer for node in find_nodes(region.body, Allocate)}
        self._roots: dict[Hashable, dict[Memlet, LinearAddress]] = defaultdict(dict)
        self._written_roots: set[Hashable] = set()
        self._is_pointwise: dict[Memlet, bool] = defaultdict(lambda: True)
        self._locations: dict[Memlet, Location] = {}
        self.bases: dict[Hashable, Var] = {}
        self.definitions: list[Node] = []

    def _is_variant(self, atom: Expr) -> bool:
        return bool(collect_loads(atom)) or not variables(atom) <= self._region.inputs

    def collect_memlets(self, body: Body, loops: tuple[Loop, ...]) -> None:
        for node in body:
            for memlet, is_store in get_direct_memlets(node):
                root = self._get_root_key(memlet, node.loc)
                if is_store:
                    self._written_roots.add(root)
                self._locations.setdefault(memlet, node.loc)
                self._is_pointwise[memlet] &= bool(loops) and all(
                    loop.index in variables(memlet) for loop in loops
                )
                self._roots[root].setdefault(
                    memlet, self._build_linear_address(memlet, loops, node.loc)
                )
            for inner_body in get_bodies(node):
                self.collect_memlets(
                    inner_body, (*loops, node) if isinstance(node, Loop) else loops
                )

    def _get_root_key(self, memlet: Memlet, loc: Location) -> Hashable:
        base = memlet.base
        if base in self._allocations:
            return base, 0
        if isinstance(base, Memlet):
            if not self._points_to.is_invariant_load(base, self._region.body):
                raise Refusal(
                    f"the pointer {format_access(base)} may be overwritten in the region", loc
                )
            if self._get_root_key(base, loc) in {(pointer, 0) for pointer in self._allocations}:
                raise Refusal(
                    f"the pointer {format_access(base)} is loaded from a local array", loc
                )
            return self._get_root_key(base, loc), base.offset
        if self._is_variant(base):
            raise Refusal(
                f"the pointer {format_expr(base)} is neither invariant nor an induction variable",
                loc,
            )
        return base, get_leading_offset(memlet)

    def _get_base_offset(self, memlet: Memlet) -> int:
        """Return the number of leading bytes of the path of `memlet` that move into the base
        pointer.
        """
        is_whole_object = isinstance(memlet.base, Memlet) or memlet.base in self._allocations
        return 0 if is_whole_object else get_leading_offset(memlet)

    def _build_linear_address(
        self, memlet: Memlet, loops: tuple[Loop, ...], loc: Location
    ) -> LinearAddress:
        steps = tuple(
            _normalize_stride_sign(Poly.from_value(step.value), Poly.from_value(step.stride))
            for step in memlet.indices
        )
        if any(self._is_variant(atom) for _, stride in steps for atom in stride.atoms):
            raise Refusal(
                f"a stride of {format_access(memlet)} is not invariant in the region", loc
            )
        bound_sums = {loop.index: Poly.from_value(loop.start) + loop.stop for loop in loops}

        def estimate_value(value: Poly, size: int) -> float:
            def estimate_atom(atom: Expr) -> float:
                if isinstance(atom, Var) and atom in bound_sums:
                    return (estimate_value(bound_sums[atom], size) - 1) / 2
                return size / 2 if self._is_variant(atom) else size

            return value.evaluate(estimate_atom)

        return LinearAddress(
            steps, memlet.offset - self._get_base_offset(memlet), memlet.type.size, estimate_value
        )

    def delinearize_all(self) -> dict[Expr, Memlet]:
        new_memlets: dict[Expr, Memlet] = {}
        groups = [
            (root in self._written_roots, {memlet: addresses[memlet] for memlet in group})
            for root, addresses in self._roots.items()
            for group in self._partition_accesses(root, addresses)
        ]
        for _, addresses in groups:
            first_memlet = next(iter(addresses))
            strides, shapes = delinearize_addresses(list(addresses.values()), self._is_variant)
            base = self._get_base_pointer(first_memlet)
            name = (
                base.name
                if isinstance(base, Var) and base in self._allocations
                else create_variable(get_array_name(first_memlet)).name
            )
            for memlet, shape in zip(addresses, shapes, strict=True):
                path: list[Step] = [
                    Index(subscript.to_expr(), stride.to_expr())
                    for subscript, stride in zip(shape.subscripts, strides, strict=True)
                ]
                member = next(
                    (step.name for step in memlet.path[::-1][:1] if isinstance(step, Field)), ""
                )
                if shape.offset or (member and memlet.indices):
                    path.append(Field(shape.offset, member))
                new_base = memlet.base if isinstance(memlet.base, Memlet) else base
                new_memlets[memlet] = replace(
                    memlet, base=new_base, path=tuple(path), container=name
                )
        return self._merge_exact_aliases(new_memlets, groups)

    def _partition_accesses(
        self, root: Hashable, addresses: dict[Memlet, LinearAddress]
    ) -> list[list[Memlet]]:
        """Partition the accesses through `root` into containers, which the guard checks for
        overlap.
        """
        first_memlet = next(iter(addresses))
        is_pointer_array = first_memlet.type is Type.PTR
        if first_memlet.base in self._allocations or is_pointer_array:
            return [list(addresses)]
        key: Callable[[LinearAddress], Hashable]
        if root not in self._written_roots:
            key = lambda address: infer_strides(address, self._is_variant)  # noqa: E731
        elif self._is_shifted_copy(list(addresses.values())) and first_memlet.type.is_floating:
            key = self._get_invariant_offset
        else:
            return [list(addresses)]
        groups = defaultdict(list)
        for memlet, address in addresses.items():
            groups[key(address)].append(memlet)
        return list(groups.values())

    def _get_invariant_offset(self, address: LinearAddress) -> Poly:
        invariant_part = address.steps[0][0].group_terms(self._is_variant).get((), Poly())
        return invariant_part - invariant_part.constant

    def _is_shifted_copy(self, addresses: list[LinearAddress]) -> bool:
        """Return whether `addresses` differ only by invariant offsets, as in `a[to + i] = a[from +
        i]`.

        Whether those overlap is known only at run time.
        """
        if any(
            len(address.steps) != 1 or len(infer_strides(address, self._is_variant)) != 1
            for address in addresses
        ):
            return False
        variant_parts = {
            address.steps[0][0] - self._get_invariant_offset(address) - address.steps[0][0].constant
            for address in addresses
        }
        return len(variant_parts) == 1 and len(variant_parts.pop().terms) == 1

    def _get_base_pointer(self, memlet: Memlet) -> Expr:
        base, base_offset = memlet.base, self._get_base_offset(memlet)
        if isinstance(base, Memlet) or (isinstance(base, Var) and not base_offset):
            return base
        if (base, base_offset) not in self.bases:
            pointer = self.bases[base, base_offset] = create_variable(
                get_array_name(memlet), Type.PTR
            )
            start = build.address(base, (Field(base_offset),))
            self.definitions.append(Tasklet(pointer, start, self._locations[memlet]))
        return self.bases[base, base_offset]

    def _merge_exact_aliases(
        self,
        new_memlets: dict[Expr, Memlet],
        groups: list[tuple[bool, dict[Memlet, LinearAddress]]],
    ) -> dict[Expr, Memlet]:
        """Assign one container to the arrays that are all accessed only at the current iteration's
        point.

        That adds no dependence, and lets a caller pass one array twice, as in `add(n, x, x, y)`.
        """
        if self._has_computed_subscripts() or not self._region.settings.target.can_merge_containers:
            return new_memlets
        alias_groups: dict[Hashable, list[tuple[bool, Memlet]]] = defaultdict(list)
        for is_written, addresses in groups:
            memlet = next(iter(addresses))
            new_memlet = new_memlets[memlet]
            is_dense = new_memlet.type.is_real and new_memlet.indices[-1].stride == Const(
                new_memlet.type.size
            )
            is_argument = get_root_pointer(memlet) not in {
                *self._region.facts.object_sizes,
                *self._allocations,
                *self._region.facts.temporaries,
            }
            if len(addresses) == 1 and is_dense and is_argument and self._is_pointwise[memlet]:
                alias_groups[_get_access_signature(new_memlet)].append((is_written, memlet))
        for members in alias_groups.values():
            if any(is_written for is_written, _ in members):
                name = new_memlets[members[0][1]].container
                for _, memlet in members:
                    new_memlets[memlet] = replace(new_memlets[memlet], container=name)
        return new_memlets

    def _has_computed_subscripts(self) -> bool:
        """Return whether a subscript is computed from data, as in `table[(int)x[i]]`.

        The inspector could not read `x` if an array in the same container were written.
        """
        affine_vars = self._region.inputs | {
            loop.index for loop in find_nodes(self._region.body, Loop)
        }
        return any(
            not variables(step.value) <= affine_vars
            or any(load.type.is_real for load in collect_loads(step.value))
            for memlet in self._locations
            for step in memlet.indices
        )


def _normalize_stride_sign(value: Poly, stride: Poly) -> tuple[Poly, Poly]:
    """Return `value` and `stride` with a positive stride, so a reversed section counts down."""
    return (-value, -stride) if stride and stride.terms[0][1] < 0 else (value, stride)


def _get_access_signature(memlet: Memlet) -> Hashable:
    base_signature = _get_access_signature(memlet.base) if isinstance(memlet.base, Memlet) else None
    return base_signature, memlet.path, memlet.type
