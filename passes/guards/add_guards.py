"""Add the run-time checks for the assumptions of the analyses.

These are: no integer that was evaluated as unbounded wraps, each subscript stays within its
dimension, and no written container overlaps another. The run time's `sdfg_disjoint` checks the last
two, from a table that `_build_descriptor` writes and runtime/overlap.c describes.
"""

from collections import Counter, defaultdict
from dataclasses import replace
from functools import reduce

import islpy as isl

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Memlet, Var
from sdfg.ir.nodes import Allocate, Assume, Body, Call, Guard, GuardKind, Node, Tasklet
from sdfg.ir.types import Type
from sdfg.ir.walk import collect_assigned, find_nodes, memlets, rewrite
from sdfg.passes.analysis.accesses import (
    collect_guarded_memlets,
    get_array_name,
    get_root_pointer,
    get_subscripts,
    walk_with_domains,
)
from sdfg.passes.analysis.points_to import PointsToAnalysis
from sdfg.passes.core.region import Extent, Refusal, Region, create_variable
from sdfg.passes.core.source_names import format_access
from sdfg.passes.guards.inspector import InspectedSubscript, build_inspector
from sdfg.passes.symbolic import affine
from sdfg.passes.symbolic.polynomial import Poly
from sdfg.passes.symbolic.value_ranges import EMPTY_BOUND, Range, RangeAnalysis

_WRITTEN, _NOALIAS = 1, 2  # Descriptor flags. A noalias one is only bounds-checked.


def add_guards(region: Region) -> Region:
    builder = _GuardBuilder(region)
    for node, domain in walk_with_domains(region.body):
        builder.visit_node(node, domain)
    return builder.build_region()


def _create_extent(memlet: Memlet) -> Extent:
    return Extent(
        *(create_variable(f"{get_array_name(memlet)}_{end}") for end in ("first", "last"))
    )


class _GuardBuilder:
    def __init__(self, region: Region) -> None:
        self._region = region
        self._ranges = RangeAnalysis(region.inputs, collect_assigned(region.body), region.loc)
        self._local_containers = {node.pointer.name for node in find_nodes(region.body, Allocate)}
        self._members: dict[str, list[Memlet]] = defaultdict(list)
        self._written_containers: set[str] = set()
        for memlet, is_store in dict.fromkeys(memlets(region.body)):
            self._members[memlet.container].append(memlet)
            self._written_containers.update([memlet.container] if is_store else [])
        self._may_overlap = bool(self._written_containers - self._local_containers) or any(
            scalar.current for scalar in region.promoted_scalars
        )
        self._is_noalias = self._has_distinct_allocations()
        self._extents = {
            name: tuple(_create_extent(members[0]) for _ in get_subscripts(members[0]))
            for name, members in self._members.items()
            if self._needs_extents(name)
        }
        self._static_ranges: dict[Extent, dict[Range, None]] = defaultdict(dict)
        self._inspected_subscripts: dict[Node, list[InspectedSubscript]] = defaultdict(list)
        # Containers bounded by their object's size, not by extents.
        self._object_sizes: dict[str, int] = {}
        self._assumptions: dict[Expr, Node] = {}

    def _needs_extents(self, name: str) -> bool:
        target = self._region.settings.target
        if name in self._local_containers:
            has_rows = len(get_subscripts(self._members[name][0])) > 1
            return (name in self._written_containers and has_rows) or target.needs_local_extents
        return target.needs_extents or (
            name in self._written_containers if self._is_noalias else self._may_overlap
        )

    def _has_distinct_allocations(self) -> bool:
        """Return whether no written container shares an allocation with another container."""
        region, points_to = self._region, PointsToAnalysis.from_region(self._region)
        base_groups = [
            (name in self._written_containers, {memlet.base for memlet in members})
            for name, members in self._members.items()
            if name not in self._local_containers
        ]
        base_groups += [
            (bool(scalar.current), {scalar.memlet.base}) for scalar in region.promoted_scalars
        ]
        read_counts, write_counts = Counter[str](), Counter[str]()
        for is_written, bases in base_groups:
            for base_object in (
                base_object for base in bases for base_object in points_to.get_objects(base)
            ):
                if not (isinstance(base_object, Var) and base_object in region.facts.points_to):
                    return False
                (write_counts if is_written else read_counts).update(
                    region.facts.points_to[base_object]
                )
        return all(count == 1 and site not in read_counts for site, count in write_counts.items())

    def visit_node(self, node: Node, domain: isl.Set) -> None:
        if isinstance(node, Assume) and node.high - node.low < Type.U64.max_value:
            value = Poly.from_value(node.value)
            is_proven = value.value is not None and node.low <= value.value <= node.high
            in_range = (
                build.TRUE
                if is_proven
                else self._ranges.build_range_condition(value, domain, node.low, node.high)
            )
            if in_range == build.FALSE:
                raise Refusal(f"the assumption that {node.reason} never holds", node.loc)
            if in_range is None:
                self._inspected_subscripts[node] = []
            elif in_range != build.TRUE:
                self._assumptions.setdefault(
                    in_range, Guard(in_range, node.reason, node.loc, node.kind)
                )
        for memlet, _, condition in collect_guarded_memlets(node):
            access_domain = domain.intersect(affine.convert_condition(condition))
            extents = self._extents.get(memlet.container, ())
            for subscript, extent in zip(get_subscripts(memlet), extents, strict=False):
                if value_range := self._ranges.get_range(Poly.from_value(subscript), access_domain):
                    self._static_ranges[extent][value_range] = None
                elif (
                    self._is_noalias
                    and len(extents) == 1
                    and not self._region.settings.target.needs_extents
                ):
                    # A 1-D noalias array needs no bounds check.
                    self._object_sizes[memlet.container] = 0
                elif size := self._get_object_size(memlet):
                    self._object_sizes[memlet.container] = size
                else:
                    self._inspected_subscripts[node].append(
                        InspectedSubscript(subscript, condition, extent, memlet)
                    )

    def _get_object_size(self, memlet: Memlet) -> int:
        has_rows = memlet.container in self._written_containers and len(memlet.indices) > 1
        base = memlet.base
        return (
            self._region.facts.object_sizes.get(base, 0)
            if isinstance(base, Var) and not has_rows
            else 0
        )

    def build_region(self) -> Region:
        region, loc = self._region, self._region.loc
        inspected_containers = {
            inspected.memlet.container
            for group in self._inspected_subscripts.values()
            for inspected in group
        }
        bounds: list[Node] = []
        for extent in (extent for extents in self._extents.values() for extent in extents):
            lows, highs = zip(
                *self._static_ranges[extent] or [(Const(EMPTY_BOUND), Const(-EMPTY_BOUND))],
                strict=True,
            )
            bounds.append(Tasklet(extent.low, reduce(build.minimum, lows), loc))
            bounds.append(Tasklet(extent.high, reduce(build.maximum, highs), loc))
        self._refuse_out_of_bounds(bounds, inspected_containers)
        prologue = [*region.prologue, *self._ranges.nodes, *self._assumptions.values(), *bounds]
        # The inspector must not read index arrays that the region overwrites.
        prologue += self._build_overlap_check(
            [name for name in self._extents if name not in inspected_containers]
        )
        inspector: Body = ()
        checks: Body = ()
        if self._inspected_subscripts:
            failure_flag = create_variable("broken")
            prologue.append(Tasklet(failure_flag, build.ZERO, loc))
            inspector = build_inspector(region, self._inspected_subscripts, failure_flag)
            has_succeeded = build.compare("eq", failure_flag, build.ZERO)
            checks = (
                Guard(has_succeeded, self._format_inspector_reason(), loc),
                *self._build_overlap_check(list(self._extents) if inspected_containers else []),
            )
        extents = {
            name: container_extents
            for name, container_extents in self._extents.items()
            if name not in self._object_sizes
        }
        return replace(
            region,
            body=rewrite(region.body, lambda node: () if isinstance(node, Assume) else (node,)),
            prologue=tuple(prologue),
            inspector=inspector,
            checks=checks,
            extents=extents,
            inputs=region.inputs | collect_assigned(bounds),
        )

    def _format_inspector_reason(self) -> str:
        """Return the conditions that the inspector checks, joined as one guard reason."""
        groups = self._inspected_subscripts
        conditions = [node.reason for node in groups if isinstance(node, Assume)]
        if names := {get_array_name(entry.memlet) for group in groups.values() for entry in group}:
            conditions.append(f"the inspector bounds the subscripts of {', '.join(sorted(names))}")
        return " and ".join(dict.fromkeys(conditions))

    def _refuse_out_of_bounds(self, bounds: list[Node], inspected_containers: set[str]) -> None:
        """Refuse the region if `bounds` prove that a subscript exceeds its dimension.

        A guard that always fails would only keep the inner loops from getting their own regions.
        """
        bound_values = {node.target: node.value for node in bounds if isinstance(node, Tasklet)}
        for name in self._written_containers.intersection(self._extents) - inspected_containers:
            memlet = self._members[name][0]
            steps = list(
                zip(memlet.indices, self._extents[name][-len(memlet.indices) :], strict=True)
            )
            dimensions = [
                (step.stride, bound_values[extent.low], bound_values[extent.high])
                for step, extent in steps[-2:]
            ]
            match dimensions:
                case [
                    (Const(value=row_bytes), Const(value=first), Const(value=last)),
                    (Const(value=stride), Const(value=low), Const(value=high)),
                ] if first < last and (high - low + 1) * stride > row_bytes:
                    reason = (
                        f"the last subscript of {get_array_name(memlet)} spans {low} to {high},"
                        f" but a row has {row_bytes // stride} elements"
                    )
                    raise Refusal(reason, self._region.loc)

    def _build_overlap_check(self, containers: list[str]) -> Body:
        descriptors = []
        for group, name in enumerate(containers):
            aliases = {get_root_pointer(memlet): memlet for memlet in self._members[name]}
            flags = _WRITTEN if name in self._written_containers else 0
            if name in self._local_containers or self._is_noalias:
                flags |= _NOALIAS
            descriptors += [
                self._build_descriptor(memlet, flags, group) for memlet in aliases.values()
            ]
        scalars = (
            self._region.promoted_scalars
            if (containers or self._may_overlap) and not self._is_noalias
            else ()
        )
        for group, scalar in enumerate(scalars, len(containers)):
            fields = (_WRITTEN if scalar.current else 0, group, 1, 0, 0, scalar.memlet.type.size)
            descriptors.append(
                [build.address(scalar.memlet.base, scalar.memlet.path), *map(Const, fields)]
            )
        has_rows = any(
            len(get_subscripts(self._members[name][0])) > 1
            for name in self._written_containers.intersection(containers)
        )
        if (len(descriptors) < 2 or self._is_noalias) and not has_rows:
            return ()
        is_disjoint, loc = create_variable("disjoint", Type.BOOL), self._region.loc
        table = (
            Const(len(descriptors)),
            *(field for descriptor in descriptors for field in descriptor),
        )
        names = {get_array_name(member) for name in self._extents for member in self._members[name]}
        names = names or {format_access(scalar.memlet).lstrip("*") for scalar in scalars}
        hazard = (
            "out-of-bounds subscript" if self._is_noalias else "overlap or out-of-bounds subscript"
        )
        reason = f"no {hazard} in {', '.join(sorted(names))}"
        guard = Guard(is_disjoint, reason, loc, GuardKind.NO_ALIAS)
        return Call("sdfg_disjoint", table, is_disjoint, loc), guard

    def _build_descriptor(self, memlet: Memlet, flags: int, group: int) -> list[Expr]:
        name = memlet.container
        fields: list[Expr] = [
            Const(0, Type.PTR) if flags & _NOALIAS else get_root_pointer(memlet),
            Const(flags),
            Const(group),
        ]
        if name in self._object_sizes:
            return [*fields, *map(Const, (1, 0, 0, self._object_sizes[name]))]
        levels = [memlet]
        while isinstance(levels[0].base, Memlet):
            levels.insert(0, levels[0].base)
        fields.append(Const(len(levels)))
        extents = iter(self._extents[name])
        for level in levels:
            fields.append(Const(len(level.indices)))
            for step, extent in zip(level.indices, extents, strict=False):
                fields += [extent.low, extent.high, step.stride]
            level_memlets = self._members[name] if level is memlet else [level]
            fields.append(Const(min(member.offset for member in level_memlets)))
            fields.append(Const(max(member.offset + member.type.size for member in level_memlets)))
        return fields
