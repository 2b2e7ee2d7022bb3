"""Non-streaming kernels, whose innermost loops are pipelined, and their cost estimates."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Var
from sdfg.ir.nodes import Allocate, Body, Loop, Node, Remark, RemarkKind, Schedule, While
from sdfg.ir.types import Type
from sdfg.ir.walk import (
    collect_assigned,
    find_nodes,
    get_bodies,
    get_direct_memlets,
    has_loop,
    memlets,
    rewrite,
    walk,
)
from sdfg.passes.analysis.cost_model import speculate_expr
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.analysis.loop_context import add_remark
from sdfg.passes.fpga import resource_model
from sdfg.passes.fpga.boards import Resources
from sdfg.passes.fpga.resource_model import Estimate
from sdfg.passes.symbolic.polynomial import simplify_index


@dataclass(frozen=True)
class LoopKernel:
    """A kernel that is emitted directly from its IR body."""

    estimate: Estimate


@dataclass(frozen=True)
class OnChipMemory:
    """An array in on-chip memory."""

    depth: int
    type: Type
    read_ports: int  # The maximum loads per iteration; each gets a replica.


def describe_memory(allocation: Allocate) -> OnChipMemory:
    assert isinstance(allocation.size, Const)
    array_memlets = [
        memlet for memlet, _ in memlets(allocation.body) if memlet.base == allocation.pointer
    ]
    type = array_memlets[0].type if array_memlets else Type.U8
    load_counts = (
        len(
            {
                memlet
                for memlet, is_store in memlets(loop.body)
                if memlet in array_memlets and not is_store
            }
        )
        for loop in find_nodes(allocation.body, Loop)
        if not has_loop(loop.body)
    )
    return OnChipMemory(
        max(1, -(-allocation.size.value // type.size)), type, max(1, *load_counts, 0)
    )


def estimate_memory_resources(body: Body) -> Resources:
    memories = map(describe_memory, find_nodes(body, Allocate))
    return sum(
        (
            resource_model.estimate_storage(memory.depth, memory.type.size) * memory.read_ports
            for memory in memories
        ),
        Resources(),
    )


def estimate_initiation_interval(loop: Loop | While, on_chip_arrays: frozenset[Var]) -> int:
    """Estimate the initiation interval of the innermost `loop`, in cycles."""
    off_chip_accesses = {
        access for access in memlets(loop.body) if access[0].base not in on_chip_arrays
    }
    accesses_by_port = Counter(
        (memlet.container, is_store) for memlet, is_store in off_chip_accesses
    )
    cycles = max(accesses_by_port.values(), default=1)
    if isinstance(loop, Loop) and loop.schedule is Schedule.VECTOR and isinstance(loop.stop, Const):
        return max(cycles, -(-resource_model.estimate_latency(loop.body) // loop.stop.value))
    if isinstance(loop, Loop) and loop.schedule is not Schedule.SEQUENTIAL:
        return cycles
    if any(is_store and (name, False) in accesses_by_port for name, is_store in accesses_by_port):
        return resource_model.MEMORY_LATENCY + resource_model.estimate_latency(loop.body)
    carried_vars = summarize_dataflow(loop.body).upward_exposed & collect_assigned(loop.body)
    return max(
        cycles, resource_model.ACCUMULATION_CYCLES * any(var.type.is_real for var in carried_vars)
    )


def add_pipelining_remarks(body: Body) -> Body:
    """Return `body` with a remark on each innermost loop, and with its initiation interval if that
    exceeds one.
    """
    on_chip_arrays = frozenset(node.pointer for node in find_nodes(body, Allocate))

    def annotate_loop(loop: Node) -> Body:
        if not isinstance(loop, Loop) or has_loop(loop.body):
            return (loop,)
        if (cycles := estimate_initiation_interval(loop, on_chip_arrays)) > 1:
            text = (
                f"loop {loop.index.shown} has an estimated initiation interval of {cycles} cycles"
            )
            remark = Remark(loop.loc, text, loop.loc, RemarkKind.INITIATION_INTERVAL, text)
            loop = replace(loop, remarks=(*loop.remarks, remark))
        return (add_remark(loop, RemarkKind.PIPELINED),)

    return rewrite(body, annotate_loop)


def plan_loop_kernel(
    body: Body, runtime_vars: frozenset[Var], constants: Mapping[Var, Expr]
) -> LoopKernel:
    """Return the kernel for `body`, with its cost estimate. `runtime_vars` have no value at the
    region's entry.
    """
    on_chip_arrays = frozenset(node.pointer for node in find_nodes(body, Allocate))

    def estimate_trip_count(loop: Loop | While) -> Expr:
        if isinstance(loop, While):
            return Const(resource_model.ASSUMED_SIZE)
        extent = build.substitute(simplify_index(build.sub(loop.stop, loop.start)), constants)
        assumed_extent = resource_model.substitute_assumed_sizes(extent)
        expected_count = (
            max(assumed_extent.value, 0)
            if isinstance(assumed_extent, Const)
            else resource_model.ASSUMED_SIZE
        )
        entry_extent = speculate_expr(extent, {}, runtime_vars)
        return (
            build.expect_value(build.maximum(entry_extent, 0), expected_count)
            if entry_extent
            else Const(expected_count)
        )

    def estimate_traffic(nodes: Body, counts_stores: bool) -> Expr:
        def estimate_node_traffic(node: Node) -> Expr:
            off_chip_accesses = {
                memlet
                for memlet, is_store in get_direct_memlets(node)
                if is_store == counts_stores and memlet.base not in on_chip_arrays
            }
            body_bytes = resource_model.sum_expressions(
                estimate_traffic(child_body, counts_stores) for child_body in get_bodies(node)
            )
            if isinstance(node, Loop | While) and body_bytes != build.ZERO:
                body_bytes = build.mul(estimate_trip_count(node), body_bytes)
            return build.add(body_bytes, sum(memlet.type.size for memlet in off_chip_accesses))

        return resource_model.sum_expressions(map(estimate_node_traffic, nodes))

    def estimate_cycles(node: Node) -> Expr:
        if not has_loop((node,)):
            is_off_chip = any(memlet.base not in on_chip_arrays for memlet, _ in memlets((node,)))
            return Const(
                resource_model.estimate_latency((node,))
                + resource_model.MEMORY_LATENCY * is_off_chip
            )
        if not isinstance(node, Loop | While):
            return resource_model.sum_expressions(
                estimate_cycles(child) for child_body in get_bodies(node) for child in child_body
            )
        if has_loop(node.body):
            return build.mul(
                estimate_trip_count(node),
                resource_model.sum_expressions(map(estimate_cycles, node.body)),
            )
        # A lane loop is flattened into the enclosing sweep, so its pipeline never drains.
        is_flattened = isinstance(node, Loop) and node.schedule is Schedule.VECTOR
        fill_cycles = (
            build.ZERO
            if is_flattened
            else resource_model.sum_expressions(map(estimate_cycles, node.body[:1]))
        )
        return build.add(
            build.mul(
                estimate_trip_count(node), estimate_initiation_interval(node, on_chip_arrays)
            ),
            fill_cycles,
        )

    arrays = {memlet.container for memlet, _ in memlets(body) if memlet.base not in on_chip_arrays}
    resources = (
        resource_model.estimate_logic(body)
        + estimate_memory_resources(body)
        + resource_model.NARROW_PORT * len(arrays)
    )
    lane_counts = [
        inner.stop for inner in find_nodes(body, Loop) if inner.schedule is Schedule.VECTOR
    ]
    description = (
        "pipelined loops"
        if any(has_loop((node,)) for node in walk(body))
        else "statements in order"
    )
    if lane_counts and isinstance(lane_counts[0], Const):
        description = f"{lane_counts[0].value} interleaved sweeps"
    total_cycles = resource_model.sum_expressions(map(estimate_cycles, body))
    return LoopKernel(
        Estimate(
            description,
            total_cycles,
            estimate_traffic(body, False),
            estimate_traffic(body, True),
            resources,
        )
    )
