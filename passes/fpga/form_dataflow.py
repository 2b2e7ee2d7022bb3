"""Formation of dataflow kernels from sequences of nests and from matrix multiplications."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.build import branch
from sdfg.ir.expressions import Expr, Var, variables
from sdfg.ir.nodes import Allocate, Body, Loop, Node, Remark, RemarkKind, Schedule, Tasklet
from sdfg.ir.types import Type
from sdfg.ir.walk import (
    collect_assigned,
    find_nodes,
    has_loop,
    map_bodies,
    memlets,
    rewrite,
    sort_vars,
    substitute_in_body,
)
from sdfg.passes.analysis.accesses import replace_subscripts
from sdfg.passes.analysis.cost_model import get_constant_trip_count, speculate_expr
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.analysis.loop_context import (
    LoopContext,
    add_missed_remark,
    add_remark,
    rewrite_bottom_up,
    rewrite_loops,
)
from sdfg.passes.analysis.parallelism import is_map, try_check_parallelizable
from sdfg.passes.core.region import Refusal, Region, create_variable
from sdfg.passes.fpga.boards import Resources
from sdfg.passes.fpga.dataflow_graph import build_dataflow_graph
from sdfg.passes.fpga.nests import check_speculative_divisions, extract_nests
from sdfg.passes.fpga.streaming import StreamingKernel, plan_streaming_kernel
from sdfg.passes.fpga.systolic_matmul import MatmulKernel, plan_matmul_kernel
from sdfg.passes.fpga.target_data import FpgaData, get_board, get_kernel_designs
from sdfg.passes.guards.finalize_prologue import hoist_guards
from sdfg.passes.loops.distribute_loops import distribute_loop
from sdfg.passes.memory.contract_arrays import find_dead_containers
from sdfg.passes.offload.serial_kernels import build_serial_kernel, check_kernel
from sdfg.passes.symbolic.polynomial import simplify_index

KERNEL_BOARD_FRACTION, REGION_BOARD_FRACTION = 1 / 4, 1 / 2  # A kernel should fit one die.
MAX_STAGES = 16
MAX_STATEMENTS, MAX_FAILURES = 24, 4
TIME_UNROLL_FACTORS = (8, 4, 3, 2)


def distribute_reductions(region: Region) -> Region:
    """Distribute the reductions out of the nests of `region`, so that the remaining maps can be
    streamed.
    """

    def distribute_reduction(loop: Loop, context: LoopContext) -> Body:
        parts = distribute_loop(loop, context) if try_check_parallelizable(loop, context) else []
        if not any(is_map(part, context) for part in parts if any(memlets((part,)))):
            raise Refusal(f"distributing loop {loop.index.shown} yields no parallel loop", loop.loc)
        return tuple(add_remark(part, RemarkKind.DISTRIBUTED) for part in parts)

    return rewrite_loops(region, rewrite_bottom_up, distribute_reduction)


def hoist_allocations_and_guards(region: Region) -> Region:
    """Hoist the allocations and guards of `region` to its entry, so that they neither separate
    nests nor keep a loop on the host.
    """
    hoisted_allocations: dict[Var, Allocate] = {}
    assigned_vars = collect_assigned(region.body)

    def extract_allocations(body: Body) -> Body:
        result: list[Node] = []
        for node in body:
            if isinstance(node, Allocate) and speculate_expr(node.size, {}, assigned_vars):
                hoisted_allocations[node.pointer] = node
                result += extract_allocations(node.body)
            elif isinstance(node, Loop) and node.schedule is Schedule.PARALLEL:
                result.append(node)
            else:
                result.append(map_bodies(node, extract_allocations))
        return tuple(result)

    body = extract_allocations(region.body)
    for allocation in hoisted_allocations.values():
        body = (replace(allocation, body=body),)
    return hoist_guards(replace(region, body=body))


def form_dataflow(region: Region) -> Region:
    """Form the dataflow kernels of `region`, with smaller budgets if together they exceed
    `REGION_BOARD_FRACTION`.
    """
    board = get_board(region)
    result = _KernelBuilder(region, board.compute_budget(KERNEL_BOARD_FRACTION)).form_kernels()
    designs = get_kernel_designs(result)
    total_resources = sum(
        (hls_kernel.estimate.resources for hls_kernel in designs.values()), Resources()
    )
    if not replace(total_resources, ports=0).can_fit_in(
        board.compute_budget(REGION_BOARD_FRACTION)
    ):
        result = _KernelBuilder(
            region, board.compute_budget(REGION_BOARD_FRACTION / len(designs))
        ).form_kernels()
    return result


class _KernelBuilder:
    """Rewriter that replaces statements with dataflow kernels, each within `budget`."""

    def __init__(self, region: Region, budget: Resources) -> None:
        self._region, self._budget = region, budget
        self._hls_kernels: dict[Var, StreamingKernel | MatmulKernel] = {}
        self._remarks: list[Remark] = []
        self._access_counts = Counter(memlet.container for memlet, _ in memlets(region.body))
        local_arrays = (node.pointer.name for node in find_nodes(region.body, Allocate))
        self._dead_containers = {*local_arrays, *find_dead_containers(region)}

    def form_kernels(self) -> Region:
        region = self._region
        body = self._rewrite_body(
            rewrite(region.body, _drop_missed_remarks), LoopContext.from_region(region)
        )
        guards = (
            guard
            for hls_kernel in self._hls_kernels.values()
            for guard in hls_kernel.guards
            if guard.condition != build.TRUE
        )
        return replace(
            region,
            body=body,
            prologue=(*region.prologue, *{guard.condition: guard for guard in guards}.values()),
            remarks=(*region.remarks, *self._remarks),
        ).update_target_data(FpgaData, designs=self._hls_kernels)

    def _rewrite_body(self, body: Body, context: LoopContext) -> Body:
        nodes_with_context, result = list(context.iter_nodes(body)), list[Node]()
        while nodes_with_context:
            try:
                count, nodes = self._stream_longest_prefix(nodes_with_context)
            except Refusal as refusal:
                count, nodes = 1, self._rewrite_statement(*nodes_with_context[0], refusal)
            result += nodes
            del nodes_with_context[:count]
        return tuple(result)

    def _stream_longest_prefix(
        self, nodes_with_context: list[tuple[Node, LoopContext]]
    ) -> tuple[int, Body]:
        """Replace the longest streamable prefix of `nodes_with_context`, and return its length and
        its kernel.

        If there is no such prefix, raise the Refusal of the first statement.
        """
        longest_match, refusals = None, list[Refusal]()
        for count in range(1, min(len(nodes_with_context), MAX_STATEMENTS) + 1):
            statements = tuple(node for node, _ in nodes_with_context[:count])
            try:
                longest_match = (
                    statements,
                    self._plan_streaming_kernel(
                        statements, nodes_with_context[count - 1][1].liveness.live_vars, statements
                    ),
                )
                refusals.clear()
            except Refusal as refusal:  # A later nest may still define a boundary nest's grid.
                refusals += [refusal] if has_loop(statements[-1:]) or count == 1 else []
                if len(refusals) > MAX_FAILURES:
                    break
        if longest_match is None:
            raise refusals[0]
        return len(longest_match[0]), (
            self._build_kernel_loop(longest_match[1], longest_match[0], RemarkKind.STREAMED),
        )

    def _plan_streaming_kernel(
        self, statements: Body, live_out: frozenset[Var], original: Body
    ) -> StreamingKernel:
        nests = extract_nests(statements, live_out)
        if not 0 < len(nests) <= MAX_STAGES:
            raise Refusal(
                f"the statements contain {len(nests)} loop nests,"
                f" and a dataflow kernel has 1 to {MAX_STAGES}",
                statements[0].loc,
            )
        access_counts = Counter(memlet.container for memlet, _ in memlets(original))
        graph = build_dataflow_graph(
            nests,
            frozenset(
                container
                for container in self._dead_containers
                if access_counts[container] == self._access_counts[container]
            ),
        )
        check_kernel(original, self._region)
        check_speculative_divisions(original)
        return plan_streaming_kernel(graph, self._region, self._budget)

    def _rewrite_statement(self, node: Node, context: LoopContext, refusal: Refusal) -> Body:
        if isinstance(node, Loop):
            with suppress(Refusal):
                hls_kernel = plan_matmul_kernel(node, context, self._budget)
                check_kernel((node,), self._region)
                check_speculative_divisions((node,))
                return (self._build_kernel_loop(hls_kernel, (node,), RemarkKind.SYSTOLIC),)
            with suppress(Refusal):
                return self._unroll_time_loop(node, context)
            if not _can_amortize_launches(node):
                return (add_missed_remark(node, RemarkKind.NOT_STREAMED, refusal),)
        return (context.transform_bodies(node, self._rewrite_body),)

    def _unroll_time_loop(self, loop: Loop, context: LoopContext) -> Body:
        """Unroll the time loop `loop`, so that several steps form one dataflow graph.

        In the last launch, the steps past the loop's end have empty domains.
        """
        if loop.index in _collect_subscript_variables(loop) or loop.is_scheduled or not loop.body:
            raise Refusal(f"loop {loop.index.shown} is not a time loop", loop.loc)
        live_out, loc = context.enter_node(loop).liveness.live_vars, loop.loc
        single_step_kernel = self._plan_streaming_kernel(loop.body, live_out, loop.body)
        block, step = create_variable("pass"), create_variable(loop.index.name)
        for step_count in (
            factor
            for factor in TIME_UNROLL_FACTORS
            if factor <= (get_constant_trip_count(loop) or factor)
        ):
            copies = (
                branch(
                    build.compare("lt", build.add(step, offset), loop.stop)
                    if offset
                    else build.TRUE,
                    substitute_in_body(loop.body, {loop.index: build.add(step, offset)}),
                    loc,
                )
                for offset in range(step_count)
            )
            statements = sum(copies, ())
            with suppress(Refusal):
                hls_kernel = self._plan_streaming_kernel(statements, live_out, loop.body)
                if hls_kernel.quality >= single_step_kernel.quality and not variables(
                    loop.stop
                ) & collect_assigned((loop,)):
                    break
        else:
            raise Refusal(
                f"no unrolling of loop {loop.index.shown} keeps the lane count and the buffer sizes"
                " of a single step",
                loc,
            )
        description = (
            f"{hls_kernel.estimate.description}, for {step_count} steps of the loop at {loc}"
        )
        hls_kernel = replace(
            hls_kernel, estimate=replace(hls_kernel.estimate, description=description)
        )
        step_definition = Tasklet(step, build.add(loop.start, build.mul(block, step_count)), loc)
        block_count = build.ceildiv(simplify_index(build.sub(loop.stop, loop.start)), step_count)
        body = (
            step_definition,
            self._build_kernel_loop(hls_kernel, statements, RemarkKind.STREAMED),
        )
        return (
            Loop(
                block,
                build.ZERO,
                block_count,
                body,
                loc,
                remarks=(Remark.create_applied(loc, RemarkKind.TIME_CHAINED),),
            ),
        )

    def _build_kernel_loop(
        self, hls_kernel: StreamingKernel | MatmulKernel, statements: Body, kind: RemarkKind
    ) -> Loop:
        """Return the loop that represents `hls_kernel`. Its body only lists the arguments: the
        scalars, and one element of each array.
        """
        arrays = {memlet.container: memlet for memlet in hls_kernel.arrays}.values()
        elements = (
            replace_subscripts(memlet, [build.ZERO] * len(memlet.indices)) for memlet in arrays
        )
        scalars = (
            var
            for var in sort_vars(hls_kernel.scalars | summarize_dataflow(statements).upward_exposed)
            if var.type is not Type.PTR
        )
        arguments: list[Expr] = [*elements, *scalars]
        kernel = build_serial_kernel(
            tuple(
                Tasklet(create_variable("passed", argument.type), argument, statements[0].loc)
                for argument in arguments
            )
        )
        self._hls_kernels[kernel.index] = hls_kernel
        self._remarks += (
            Remark.create_applied(loop.loc, kind) for loop in find_nodes(statements, Loop)
        )
        return replace(kernel, is_scheduled=True)


def _drop_missed_remarks(node: Node) -> Body:
    """Remove the missed remarks of `node`, which concern threading and not streaming."""
    if isinstance(node, Loop):
        node = replace(
            node, remarks=tuple(remark for remark in node.remarks if remark.cause_loc is None)
        )
    return (node,)


def _collect_subscript_variables(loop: Loop) -> frozenset[Var]:
    return frozenset[Var]().union(*(variables(memlet) for memlet, _ in memlets(loop.body)))


def _can_amortize_launches(loop: Loop) -> bool:
    """Return whether one kernel launch per iteration of `loop` is profitable, which it is not for
    single rows.
    """
    maps = (inner for inner in find_nodes(loop.body, Loop) if inner.schedule is Schedule.PARALLEL)
    return loop.index not in _collect_subscript_variables(loop) or any(
        inner.schedule is Schedule.PARALLEL
        for outer_map in maps
        for inner in find_nodes(outer_map.body, Loop)
    )
