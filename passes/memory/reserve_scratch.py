"""Reserve all scratch memory of a region in its prologue, where a failure can still fall back.

One block holds the calling thread's arrays and one partition per worker. Each `Allocate` becomes an
address in its thread's partition, so nothing is allocated after the first store. This runs last
before C emission, since no analysis supports its result.
"""

from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.expressions import Const, Index, Var
from sdfg.ir.nodes import Allocate, Body, Call, Guard, Loop, Node, Schedule, Tasklet
from sdfg.ir.types import Type
from sdfg.ir.walk import find_nodes, get_bodies, map_bodies
from sdfg.passes.core.region import Region, create_variable
from sdfg.passes.core.runtime_limits import MAX_STACK_ARRAY_BYTES, MAX_STACK_FRAME_BYTES
from sdfg.passes.memory.scratch_size import build_footprint, compute_scratch_size

BEGIN_ARRAY = "sdfg_begin_array"
_GET_THREAD_SCRATCH = "sdfg_get_thread_scratch"


def reserve_scratch(region: Region) -> Region:
    """Return `region` with its non-stack arrays placed in one reservation.

    Raise a Refusal if the prologue cannot compute the size of an array.
    """
    reserved_allocations = set[Allocate]()
    _select_reserved_allocations(region.body, reserved_allocations)
    if not reserved_allocations:
        return region
    size, loc = compute_scratch_size(region.body, reserved_allocations), region.loc
    scratch, memory = create_variable("scratch", Type.PTR), create_variable("free_memory", Type.PTR)

    names = ", ".join(sorted({allocation.pointer.shown for allocation in reserved_allocations}))
    reason = f"there is enough scratch memory for {names}"

    def assign_addresses(body: Body, address: Var) -> Body:
        return tuple(new_node for node in body for new_node in assign_node_addresses(node, address))

    def assign_node_addresses(node: Node, address: Var) -> Body:
        if reserved_allocations.isdisjoint(find_nodes((node,), Allocate)):
            return (node,)
        next_address = create_variable("free_memory", Type.PTR)
        if isinstance(node, Allocate) and node in reserved_allocations:
            end = build.address(address, (Index(build_footprint(node.size), build.ONE),))
            begin = Call(BEGIN_ARRAY, (address,), node.pointer, node.loc)
            return (
                Tasklet(next_address, end, node.loc),
                begin,
                *assign_addresses(node.body, next_address),
            )
        if isinstance(node, Loop) and node.schedule is Schedule.THREADS:
            select = Call(_GET_THREAD_SCRATCH, (scratch, address), next_address, node.loc)
            return (replace(node, body=(select, *assign_addresses(node.body, next_address))),)
        return (map_bodies(node, lambda body: assign_addresses(body, address)),)

    return replace(
        region,
        prologue=(
            *region.prologue,
            *size.nodes,
            Call("sdfg_reserve_scratch", (size.caller_bytes, size.worker_bytes), scratch, loc),
            Guard(build.cast_to_bool(scratch), reason, loc),
        ),
        body=(
            Call("sdfg_get_caller_scratch", (scratch,), memory, loc),
            *assign_addresses(region.body, memory),
        ),
        epilogue=(*region.epilogue, Call("sdfg_release_scratch", (scratch,), None, loc)),
    )


def find_reservation(loop: Loop) -> Var | None:
    """Return the reservation that holds the workers' arrays of the threaded `loop`, if any."""
    match loop.body:
        case (Call(args=(Var() as scratch, _)) as call, *_) if call.function == _GET_THREAD_SCRATCH:
            return scratch
    return None


def has_stack_size(allocation: Allocate) -> bool:
    return isinstance(allocation.size, Const) and allocation.size.value <= MAX_STACK_ARRAY_BYTES


def _select_reserved_allocations(body: Body, reserved_allocations: set[Allocate]) -> int:
    """Add the non-stack allocations of `body` to `reserved_allocations`; return the peak stack
    bytes.

    Inner allocations get the stack first, since they may be promoted to registers.
    """
    peak_bytes = 0
    for node in body:
        stack_bytes = max(
            (
                _select_reserved_allocations(inner_body, reserved_allocations)
                for inner_body in get_bodies(node)
            ),
            default=0,
        )
        if isinstance(node, Allocate):
            array_bytes = node.size.value if isinstance(node.size, Const) else 0
            if has_stack_size(node) and stack_bytes + array_bytes <= MAX_STACK_FRAME_BYTES:
                stack_bytes += array_bytes
            else:
                reserved_allocations.add(node)
        peak_bytes = max(peak_bytes, stack_bytes)
    return peak_bytes
