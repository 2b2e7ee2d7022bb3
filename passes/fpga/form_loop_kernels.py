"""Outlining of the remaining memory accesses into pipelined-loop kernels, with cycle estimates for
all kernels.
"""

from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.expressions import Const, Var
from sdfg.ir.nodes import Allocate, Body, Loop, Node, While
from sdfg.ir.printer import format_expr
from sdfg.ir.types import Type
from sdfg.ir.walk import (
    collect_assigned,
    collect_used,
    find_nodes,
    get_bodies,
    get_direct_memlets,
    has_loop,
    rewrite,
    walk,
)
from sdfg.passes.analysis.accesses import get_array_name
from sdfg.passes.analysis.cost_model import get_constant_trip_count, speculate_expr
from sdfg.passes.core.region import Refusal, Region
from sdfg.passes.fpga.boards import Resources
from sdfg.passes.fpga.interleave import collect_prologue_constants
from sdfg.passes.fpga.pipelined_loops import LoopKernel, add_pipelining_remarks, plan_loop_kernel
from sdfg.passes.fpga.resource_model import ASSUMED_SIZE, evaluate_estimate
from sdfg.passes.fpga.target_data import FpgaData, get_board, get_kernel_designs
from sdfg.passes.guards.finalize_prologue import hoist_guards
from sdfg.passes.offload.serial_kernels import is_kernel, outline_serial_kernels

MAX_ON_CHIP_BYTES = 16 << 10  # For one array that the program allocates.
HOST_CYCLES_PER_BOARD_CYCLE = 10
LAUNCH_CYCLES = 150_000  # In host cycles.


def form_loop_kernels(region: Region) -> Region:
    """Outline the memory accesses of `region` that no dataflow kernel covers, and check that all
    kernels fit the board.
    """
    region = hoist_guards(region)
    body, assigned_vars = outline_serial_kernels(region.body, region), collect_assigned(region.body)
    tile_buffers = {
        allocation.pointer
        for loop in find_nodes(body, Loop)
        if loop.is_scheduled
        for allocation in find_nodes(loop.body, Allocate)
    }
    hls_kernels, hoisted_allocations = dict(get_kernel_designs(region)), dict[Var, Allocate]()

    def hoist_large_allocation(node: Node) -> Body:
        if not isinstance(node, Allocate) or node.pointer in tile_buffers:
            return (node,)
        if isinstance(node.size, Const) and node.size.value <= MAX_ON_CHIP_BYTES:
            return (node,)
        if speculate_expr(node.size, {}, assigned_vars) is None:
            raise Refusal(
                f"the size of {node.pointer.shown}, {format_expr(node.size)} bytes,"
                " is unknown at the region's entry",
                node.loc,
            )
        hoisted_allocations[node.pointer] = node
        return node.body

    def finalize_kernel(node: Node) -> Body:
        if isinstance(node, Allocate) and node.pointer not in collect_used(node.body):
            return node.body  # The array exists only as streams.
        if not (isinstance(node, Loop) and is_kernel(node)):
            return (node,)
        if node.index not in hls_kernels:
            node = replace(
                node, body=add_pipelining_remarks(rewrite(node.body, hoist_large_allocation))
            )
            hls_kernels[node.index] = plan_loop_kernel(
                node.body,
                assigned_vars | collect_assigned(body),
                collect_prologue_constants(region),
            )
        cycles = build.cast(hls_kernels[node.index].estimate.cycles, Type.F64)
        host_cycles = build.add(build.mul(cycles, HOST_CYCLES_PER_BOARD_CYCLE), LAUNCH_CYCLES)
        return (
            replace(node, estimated_cycles=speculate_expr(host_cycles, {}, collect_assigned(body))),
        )

    body = rewrite(body, finalize_kernel)
    for allocation in hoisted_allocations.values():
        body = (replace(allocation, body=body),)
    kernels = [node for node in find_nodes(body, Loop) if is_kernel(node)]
    if not get_kernel_designs(region) and not any(has_loop(kernel.body) for kernel in kernels):
        raise Refusal("no loop accesses an array, so no kernel has a loop to pipeline", region.loc)
    _check_uniform_types(body)
    board = get_board(region)
    resources = sum((kernel.estimate.resources for kernel in hls_kernels.values()), Resources())
    if not resources.can_fit_in(budget := board.compute_budget(1)):
        raise Refusal(
            f"on the {board.name}, the region's kernels need {resources.format_excess(budget)}",
            region.loc,
        )
    return replace(region, body=body).update_target_data(FpgaData, designs=hls_kernels)


def _check_uniform_types(body: Body) -> None:
    """Raise a Refusal if `body` accesses a container with several types, because a port has one
    type and cannot be cast.
    """
    types: dict[str, Type] = {}
    for node in walk(body):
        for memlet, _ in get_direct_memlets(node):
            is_bytewise = (
                memlet.indices and memlet.indices[-1].stride == build.ONE and memlet.type.size > 1
            )
            if (
                types.setdefault(memlet.container, memlet.type) is not memlet.type
                or is_bytewise
                or memlet.offset % memlet.type.size
            ):
                raise Refusal(
                    f"{get_array_name(memlet)} is not accessed as an array of"
                    f" {types[memlet.container]} only, and a port has one element type",
                    node.loc,
                )


def estimate_benefit(region: Region) -> int:
    """Estimate the arithmetic that `region` executes on the board. Pipelined-loop kernels, which
    gain nothing, count least.
    """

    def estimate_node_benefit(node: Node) -> int:
        if isinstance(node, Loop) and is_kernel(node):
            hls_kernel = get_kernel_designs(region)[node.index]
            weight = (
                1
                if isinstance(hls_kernel, LoopKernel)
                else 1000 + hls_kernel.estimate.resources.dsps
            )
            return evaluate_estimate(hls_kernel.estimate.cycles) * weight
        trip_count = (isinstance(node, Loop) and get_constant_trip_count(node)) or ASSUMED_SIZE
        body_benefit = sum(
            estimate_node_benefit(child) for child_body in get_bodies(node) for child in child_body
        )
        return body_benefit * (trip_count if isinstance(node, Loop | While) else 1)

    return sum(map(estimate_node_benefit, region.body))
