"""Data placement: the arrays that a region needs on the device, and the guard that offloading is
profitable.

`sdfg_device_map_views` takes the descriptor table that runtime/device/memory.c defines. It finds or
creates a device copy of each array, and fails if the device is missing, full or slower than the
host.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import reduce

import islpy as isl

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Memlet, Var
from sdfg.ir.nodes import Allocate, Body, Call, Guard, Loop, Node, Schedule
from sdfg.ir.types import SLOT_BYTES, Type
from sdfg.ir.walk import (
    collect_assigned,
    count_nodes,
    find_nodes,
    find_stores,
    map_bodies,
    memlets,
    rewrite,
    rewrite_memlets,
)
from sdfg.passes.analysis import cost_model
from sdfg.passes.analysis.accesses import build_element_set, get_array_name, replace_subscripts
from sdfg.passes.analysis.array_liveness import compute_exposed_reads, compute_must_write
from sdfg.passes.analysis.side_effects import find_trapping_divisors
from sdfg.passes.core.region import Region, create_variable
from sdfg.passes.offload.host_accesses import (
    SYNC_ALL,
    SYNC_VIEWS,
    build_sync_call,
    build_sync_calls,
)
from sdfg.passes.offload.serial_kernels import get_grid_levels, is_kernel, is_serial, remove_kernels
from sdfg.passes.offload.target_data import DeviceMapping, OffloadData
from sdfg.passes.symbolic import affine

ON_DEVICE = "the arrays fit in device memory and offloading is profitable"
_WRITTEN, _DENSE, _WRITE_ONLY = 1, 2, 4
_UNKNOWN_SIZE: Expr = Const(-1)

# Times are in host cycles.
_LAUNCH_CYCLES = 12_000
_ROUND_TRIP_CYCLES = 40_000
_THREAD_SLOWDOWN = 20.0
_MAX_EFFECTIVE_THREADS = 4000.0  # With more threads, memory bandwidth is the limit.
_MAX_ANALYZED_NODES = 150


def collect_device_mappings(region: Region) -> Region:
    """Record the arrays that `region` needs on the device, and its estimated cycles on the host.

    This must run before the passes whose results the analyses cannot read.
    """
    local_arrays = {node.pointer for node in find_nodes(region.body, Allocate)}
    memlets_by_pointer: dict[tuple[str, Expr], list[Memlet]] = defaultdict(list)
    for memlet, _ in memlets(region.body):
        if memlet.base not in local_arrays:
            memlets_by_pointer[memlet.container, memlet.base].append(memlet)
    written_pointers = {(store.container, store.base) for store in find_stores(region.body)}
    alias_counts = Counter(container for container, _ in memlets_by_pointer)
    mappings = []
    for key, group in memlets_by_pointer.items():
        flags: Expr = Const(_WRITTEN if key in written_pointers else 0)
        if key in written_pointers and alias_counts[key[0]] == 1 and key[0] in region.extents:
            flags = build.add(flags, _build_coverage_flags(region, group))
        name, descriptor = get_array_name(group[0]), _build_descriptor(region, group, flags)
        mappings.append(
            DeviceMapping(
                *key, name, key in written_pointers, descriptor, create_variable(name, Type.PTR)
            )
        )
    return region.update_target_data(
        OffloadData,
        mappings=tuple(mappings),
        host_cycles=cost_model.build_cycle_estimate(region.body),
    )


def _build_descriptor(region: Region, group: list[Memlet], flags: Expr) -> tuple[Expr, ...]:
    first = group[0]
    alignment = Const(max(memlet.type.component.size for memlet in group))
    if first.container not in region.extents:  # A named object with data-dependent subscripts.
        assert isinstance(first.base, Var)
        return (
            first.base,
            flags,
            alignment,
            build.ZERO,
            build.ZERO,
            Const(region.facts.object_sizes[first.base]),
        )
    dimensions = zip(region.extents[first.container], first.indices, strict=True)
    return (
        *(first.base, flags, alignment, Const(len(first.indices))),
        *(
            entry
            for extent, subscript in dimensions
            for entry in (extent.low, extent.high, subscript.stride)
        ),
        Const(min(memlet.offset for memlet in group)),
        Const(max(memlet.offset + memlet.type.size for memlet in group)),
    )


def _build_coverage_flags(region: Region, group: list[Memlet]) -> Expr:
    """Return the descriptor flags that state how `region` covers the bounding box of the accesses
    in `group`.

    `_DENSE` means that it stores to every element, and `_WRITE_ONLY` that it also has no
    upward-exposed load.
    """
    first, assigned_vars = group[0], collect_assigned(region.body)
    is_homogeneous = len({(memlet.offset, memlet.type) for memlet in group}) == 1
    if not is_homogeneous or count_nodes(region.body) > _MAX_ANALYZED_NODES:
        return build.ZERO
    coordinates = [create_variable("place") for _ in first.indices]
    bounds = zip(coordinates, region.extents[first.container], strict=True)
    bound_tests = (
        build.compare("le", *pair)
        for coordinate, extent in bounds
        for pair in ((extent.low, coordinate), (coordinate, extent.high))
    )
    box = build_element_set(replace_subscripts(first, coordinates)).intersect_params(
        affine.convert_condition(build.all_of(bound_tests))
    )
    box = affine.project_out(box, coordinates)
    empty_set = isl.Set.empty(box.get_space())
    must_write = compute_must_write(region.body, first.container, empty_set)
    if not affine.is_projection_exact(must_write, assigned_vars, frozenset()):
        return build.ZERO
    flags: Expr = build.ZERO
    for flag, violations in (
        (_DENSE, box.subtract(must_write)),
        (_WRITE_ONLY, compute_exposed_reads(region.body, first.container, empty_set)),
    ):
        failing_params = affine.overapproximate_set(
            affine.project_out(violations.params(), assigned_vars)
        )
        if any(map(find_trapping_divisors, affine.collect_parameters(failing_params))):
            break
        flags = build.add(
            flags, build.select(affine.build_set_condition(failing_params), build.ZERO, Const(flag))
        )
    return flags


def place_arrays(region: Region) -> Region:
    """Redirect the accesses of `region` to the device copies, and add the call and guard that
    create these copies.
    """
    loc, target = region.loc, region.settings.target
    offload_data = region.get_target_data(OffloadData)
    used_pointers = {(memlet.container, memlet.base) for memlet, _ in memlets(region.body)}
    mappings = tuple(
        mapping
        for mapping in offload_data.mappings
        if (mapping.container, mapping.base) in used_pointers
    )
    pointers = {(mapping.container, mapping.base): mapping.pointer for mapping in mappings}
    body = rewrite_memlets(
        region.body,
        lambda memlet: replace(
            memlet, base=pointers.get((memlet.container, memlet.base), memlet.base)
        ),
    )
    scratch_sizes = _list_scratch_sizes(body, has_private_arrays=not target.has_on_chip_arrays)
    timed_body = body if target.has_kernel_cycle_estimates else _annotate_kernel_cycles(body)
    cycles = (offload_data.host_cycles, cost_model.build_cycle_estimate(timed_body))
    if region.settings.force:
        cycles = (build.real(1e30), build.real(0))
    table = (
        Const(len(scratch_sizes)),
        *scratch_sizes,
        Const(len(mappings)),
        *(entry for mapping in mappings for entry in mapping.descriptor),
    )
    is_placed = create_variable("placed", Type.BOOL)
    placement_nodes = (
        Call("sdfg_device_map_views", (*cycles, *table), is_placed, loc),
        Guard(is_placed, ON_DEVICE, loc),
    )
    return replace(
        region.update_target_data(OffloadData, mappings=mappings),
        body=body,
        prologue=(*rewrite(region.prologue, _sync_before_update), *placement_nodes),
        epilogue=(
            Call("sdfg_device_commit", (), None, loc),
            *rewrite(region.epilogue, _sync_before_update),
        ),
    )


def _list_scratch_sizes(body: Body, has_private_arrays: bool) -> list[Expr]:
    """Return the bytes to reserve for each allocation that the host makes for `body`.

    If `has_private_arrays`, each kernel's private arrays form one allocation, for which one
    thread's size suffices.
    """
    groups = [[node] for node in find_nodes(remove_kernels(body), Allocate)]
    if has_private_arrays:
        kernels = {level: None for level in find_nodes(body, Loop) if is_kernel(level)}
        inner_levels = {level for kernel in kernels for level in get_grid_levels(kernel)[1:]}
        groups += (
            list(find_nodes((kernel,), Allocate))
            for kernel in kernels
            if kernel not in inner_levels
        )
    loop_variant, sizes = collect_assigned(body), []
    for group in filter(None, groups):
        if all(cost_model.speculate_expr(node.size, {}, loop_variant) for node in group):
            sizes.append(reduce(build.add, (pad_to_slots(node.size) for node in group)))
        else:
            sizes.append(_UNKNOWN_SIZE)
    return sizes


def pad_to_slots(size: Expr) -> Expr:
    return build.mul(build.ceildiv(build.maximum(size, 0), SLOT_BYTES), SLOT_BYTES)


def _annotate_kernel_cycles(body: Body) -> Body:
    """Return `body` with each kernel's estimated cycles set to the host's waiting time."""

    def annotate_node(node: Node) -> Node:
        if not (isinstance(node, Loop) and node.schedule is Schedule.GRID):
            return map_bodies(node, _annotate_kernel_cycles)
        serial_cycles = build.mul(
            cost_model.build_cycle_estimate((node,)), build.real(_THREAD_SLOWDOWN)
        )
        typical_indices: Mapping[Var, Expr] = {}
        trip_counts = []
        for level in get_grid_levels(node):
            trip_count, typical_indices = cost_model.estimate_trip_count(
                level, typical_indices, collect_assigned((node,))
            )
            trip_counts.append(trip_count)
        thread_count = build.maximum(
            build.minimum(reduce(build.mul, trip_counts), build.real(_MAX_EFFECTIVE_THREADS)),
            build.real(1),
        )
        overhead = build.real(_LAUNCH_CYCLES + (_ROUND_TRIP_CYCLES if is_serial(node) else 0))
        return replace(
            node,
            estimated_cycles=build.add(
                overhead, build.op("div", (serial_cycles, thread_count), Type.F64)
            ),
        )

    return tuple(map(annotate_node, body))


def _sync_before_update(node: Node) -> Body:
    """Prepend a host synchronization if `node` is a write-back, because an earlier region may have
    left its target on the device.
    """
    if isinstance(node, Call) and node.function == "sdfg_store_if_changed":
        return build_sync_call(node.args[0], node.args[1].type.size, True, node.loc), node
    return (node,)


def replace_body_with_sync(region: Region) -> Region:
    """Replace the body of `region`, which stays on the host, with calls that download the ranges
    that it accesses.
    """
    mappings = region.get_target_data(OffloadData).mappings
    table = (Const(len(mappings)), *(entry for mapping in mappings for entry in mapping.descriptor))
    stored_scalars = (cell.memlet for cell in region.promoted_scalars if cell.current)
    sync_calls = (
        Call(SYNC_VIEWS, table, None, region.loc),
        *(
            build_sync_call(
                build.address(memlet.base, memlet.path), memlet.type.size, True, region.loc
            )
            for memlet in stored_scalars
        ),
    )
    return replace(
        region,
        prologue=(*region.prologue, *sync_calls),
        body=(),
        epilogue=(),
        flops_and_bytes=(),
        live_out=frozenset(),
    )


def sync_prologue(region: Region) -> Region:
    """Synchronize the memory that the guards of `region` read, because an earlier region may have
    left the host copy stale.
    """

    def prepend_sync(node: Node) -> Body:
        return (*build_sync_calls(node), node)

    sync_calls = (Call(SYNC_ALL, (), None, region.loc),) if region.inspector else ()
    return replace(
        region,
        prologue=rewrite(region.prologue, prepend_sync),
        inspector=(*sync_calls, *region.inspector),
    )
