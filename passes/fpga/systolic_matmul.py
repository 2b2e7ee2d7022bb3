"""Matrix multiplication on a linear systolic array of processing elements.

Each element holds one row of a result tile, and adds one term to one pack of columns per cycle. It
revisits a pack only after all other packs, so the sums keep their order and the pipeline does not
stall.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Memlet, Var, collect_loads, variables
from sdfg.ir.nodes import Allocate, Body, Guard, Location, Loop, Schedule, Tasklet
from sdfg.ir.printer import format_expr
from sdfg.ir.walk import (
    collect_assigned,
    collect_exit_labels,
    find_nodes,
    find_stores,
    has_loop,
    memlets,
    rewrite_memlets,
)
from sdfg.passes.analysis.accesses import find_guarded_loads, get_array_name, get_subscripts
from sdfg.passes.analysis.cost_model import Stride, classify_stride, get_constant_trip_count
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.analysis.loop_context import LoopContext
from sdfg.passes.core.region import Refusal, create_variable
from sdfg.passes.core.source_names import format_access
from sdfg.passes.fpga import resource_model
from sdfg.passes.fpga.boards import Resources
from sdfg.passes.fpga.resource_model import Estimate, assume_extent
from sdfg.passes.fpga.streaming import build_contiguity_guard
from sdfg.passes.loops.match_contractions import canonicalize_updates, match_contraction
from sdfg.passes.symbolic.polynomial import Poly, simplify_index

PACKS_PER_ROW = 32  # In a tile; also the cycles between two terms of one sum.
TERMS_PER_LOAD = 64  # The block that a feeder loads at once.
MAX_PROCESSING_ELEMENTS = 16  # A feeder needs two of a row's cycles per element.
MAX_OPERANDS = 4
MIN_EXTENT = 8


@dataclass(frozen=True)
class MatmulKernel:
    """A matrix multiplication, and the size of the systolic array that computes it."""

    rows: Loop
    columns: Loop
    reduction: Loop
    prologue: Body  # Initializes the update's target.
    update: Tasklet
    epilogue: Body
    left: tuple[Memlet, ...]  # The loads that are invariant along a row.
    right: tuple[Memlet, ...]
    element_count: int = 1
    lane_count: int = 1  # Above 1 only if the right operands are contiguous along a row.

    scalars = frozenset[Var]()  # None beyond the scalars that the nest reads.

    @property
    def arrays(self) -> list[Memlet]:
        return [memlet for memlet, _ in memlets((*self.prologue, self.update, *self.epilogue))]

    @property
    def guards(self) -> list[Guard]:
        loc, wide_operands = self.rows.loc, self.right if self.lane_count > 1 else ()
        has_terms = build.compare("lt", self.reduction.start, self.reduction.stop)
        return [
            Guard(has_terms, f"the reduction loop {self.reduction.index.shown} is not empty", loc),
            *(build_contiguity_guard(operand, loc) for operand in wide_operands),
        ]

    @property
    def estimate(self) -> Estimate:
        rows, columns, terms = (
            assume_extent(simplify_index(build.sub(loop.stop, loop.start)))
            for loop in (self.rows, self.columns, self.reduction)
        )
        row_tiles = build.ceildiv(rows, self.element_count)
        column_tiles = build.ceildiv(columns, PACKS_PER_ROW * self.lane_count)
        drain_cycles = self.element_count * PACKS_PER_ROW
        # A narrow feeder loads and sends in turn. A tile is filled and drained one value at a time.
        compute_cycles = build.add(
            build.mul(terms, PACKS_PER_ROW * (1 if self.lane_count > 1 else 2)), 2 * drain_cycles
        )
        tile_cycles = build.maximum(compute_cycles, drain_cycles * self.lane_count)
        outer_accesses = list(memlets(self.prologue + self.epilogue))
        points = build.mul(rows, columns)
        bytes_read = (
            build.multiply_all(
                [column_tiles, rows, terms, Const(sum(memlet.type.size for memlet in self.left))]
            ),
            build.multiply_all(
                [row_tiles, columns, terms, Const(sum(memlet.type.size for memlet in self.right))]
            ),
            build.mul(
                points, sum(memlet.type.size for memlet, is_store in outer_accesses if not is_store)
            ),
        )
        bytes_written = build.mul(
            points, sum(memlet.type.size for memlet, is_store in outer_accesses if is_store)
        )
        description = f"{self.element_count} processing elements, {self.lane_count} wide"
        cycles = build.add(
            build.multiply_all([row_tiles, column_tiles, tile_cycles]),
            2 * drain_cycles * self.lane_count,
        )
        return Estimate(
            description,
            cycles,
            resource_model.sum_expressions(bytes_read),
            bytes_written,
            self._estimate_resources(),
        )

    def _estimate_resources(self) -> Resources:
        pack_bytes = self.lane_count * self.update.target.type.size
        element_resources = (
            resource_model.estimate_logic((self.update,)) * self.lane_count
            + resource_model.estimate_storage(PACKS_PER_ROW, pack_bytes) * 3
        )
        narrow_operands = len(self.left) + len(self.right) * (self.lane_count == 1)
        result_ports = sum(
            len({memlet.container for memlet, _ in memlets(part)})
            for part in (self.prologue, self.epilogue)
        )
        return (
            element_resources * self.element_count
            + resource_model.estimate_logic(self.prologue + self.epilogue)
            + resource_model.estimate_storage(self.element_count * PACKS_PER_ROW, pack_bytes) * 2
            + resource_model.estimate_storage(PACKS_PER_ROW * TERMS_PER_LOAD, 8)
            * (2 * narrow_operands)
            + resource_model.NARROW_PORT * (narrow_operands + result_ports)
            + (resource_model.WIDE_PORT + Resources(ports=1))
            * (len(self.right) * (self.lane_count > 1))
        )


def plan_matmul_kernel(nest: Loop, context: LoopContext, budget: Resources) -> MatmulKernel:
    """Return the largest systolic array for `nest` that fits `budget`, or raise a Refusal."""
    kernel = _match_matmul(canonicalize_updates(nest, context), context)
    is_wide = _can_use_wide_ports(kernel.right, kernel.columns.index, kernel.reduction.index)
    max_lanes = (
        resource_model.WORD_BYTES // max(4, *(operand.type.size for operand in kernel.right))
        if is_wide
        else 1
    )
    element_count = min(
        MAX_PROCESSING_ELEMENTS, get_constant_trip_count(kernel.rows) or MAX_PROCESSING_ELEMENTS
    )
    lane_count = max_lanes
    while lane_count > 1 and PACKS_PER_ROW * lane_count >= 2 * (
        get_constant_trip_count(kernel.columns) or PACKS_PER_ROW * lane_count
    ):
        lane_count //= 2
    while not (
        kernel := replace(kernel, element_count=element_count, lane_count=lane_count)
    ).estimate.resources.can_fit_in(budget):
        if element_count == lane_count == 1:
            raise Refusal(
                "a single processing element needs"
                f" {kernel.estimate.resources.format_excess(budget)}",
                nest.loc,
            )
        element_count, lane_count = (
            (element_count - 1, lane_count) if element_count > 1 else (1, lane_count // 2)
        )
    return kernel


def _can_use_wide_ports(operands: tuple[Memlet, ...], column: Var, reduction: Var) -> bool:
    def is_contiguous(load: Memlet) -> bool:
        *outer_subscripts, last = map(Poly.from_value, get_subscripts(load))
        linear_form = last.split_linear(column)
        return (
            classify_stride(load, column) is Stride.UNIT
            and load.indices[-1].stride != build.ONE
            and not load.offset
            and bool(linear_form and linear_form[0].value == 1)
            and all(column not in subscript.variables for subscript in outer_subscripts)
            and all(subscript.split_linear(reduction) for subscript in (*outer_subscripts, last))
        )

    return all(map(is_contiguous, operands))


def _match_matmul(nest: Loop, context: LoopContext) -> MatmulKernel:
    match nest:
        case Loop(schedule=Schedule.PARALLEL, body=(Loop(schedule=Schedule.PARALLEL) as inner,)):
            body = _promote_accumulator(inner.body)
        case _:
            raise Refusal(
                f"loop {nest.index.shown} does not start a perfect nest of two parallel loops",
                nest.loc,
            )
    position = next((position for position, node in enumerate(body) if has_loop((node,))), 0)
    match body[position:]:
        case (
            Loop(body=(Tasklet(target=Var() as accumulator) as update,)) as reduction,
            *remaining_nodes,
        ):
            prologue, epilogue = body[:position], tuple(remaining_nodes)
        case _:
            raise Refusal(
                f"loop {inner.index.shown} contains no reduction loop with a single update",
                inner.loc,
            )
    band, loop_variant = (nest, inner, reduction), collect_assigned((nest,))
    indices, operands = [loop.index for loop in band], dict(find_guarded_loads(update.value))
    _check_bounds(band, context.region.inputs)
    if not match_contraction(update, indices):
        raise Refusal(f"the update of {accumulator.shown} is not a tensor contraction", update.loc)
    _check_operands(operands, accumulator, indices[:2], epilogue, update.loc)
    prologue_flow, epilogue_flow = summarize_dataflow(prologue), summarize_dataflow(epilogue)
    if (
        has_loop(epilogue)
        or any(find_stores(prologue))
        or collect_exit_labels(prologue) | collect_exit_labels(epilogue)
        or any(find_nodes(body, Allocate))
        or accumulator not in prologue_flow.must_define
        or prologue_flow.upward_exposed & loop_variant - {*indices[:2]}
        or (variables(update.value) | epilogue_flow.upward_exposed)
        & loop_variant - {accumulator, *indices}
    ):
        raise Refusal(
            f"the statements around loop {reduction.index.shown} do more than initialize and store"
            f" {accumulator.shown}",
            inner.loc,
        )

    def build_candidate(rows: Loop, columns: Loop) -> MatmulKernel:
        right = tuple(load for load in operands if columns.index in variables(load))
        left = tuple(load for load in operands if load not in right)
        return MatmulKernel(rows, columns, reduction, prologue, update, epilogue, left, right)

    candidates = (build_candidate(nest, inner), build_candidate(inner, nest))
    return max(
        candidates,
        key=lambda kernel: _can_use_wide_ports(kernel.right, kernel.columns.index, reduction.index),
    )


def _check_bounds(band: Sequence[Loop], invariant_vars: frozenset[Var]) -> None:
    """Raise a Refusal if a loop of `band` is too short, or has bounds outside `invariant_vars`."""
    for loop in band:
        name = loop.index.shown
        for bound in (loop.start, loop.stop):
            if collect_loads(bound) or not variables(bound) <= invariant_vars:
                raise Refusal(
                    f"the bound {format_expr(bound)} of loop {name} is not invariant", loop.loc
                )
        if (trip_count := get_constant_trip_count(loop) or MIN_EXTENT) < MIN_EXTENT:
            raise Refusal(
                f"loop {name} has {trip_count} iterations,"
                f" below the systolic array's minimum of {MIN_EXTENT}",
                loop.loc,
            )


def _check_operands(
    operands: Mapping[Memlet, Expr],
    accumulator: Var,
    result_indices: Sequence[Var],
    epilogue: Body,
    loc: Location,
) -> None:
    """Raise a Refusal at `loc` unless feeders can stream all `operands`, which map each load to
    the condition under which it executes.
    """
    if len(operands) > MAX_OPERANDS:
        raise Refusal(
            f"the update of {accumulator.shown} has {len(operands)} operands,"
            f" above the limit of {MAX_OPERANDS}",
            loc,
        )
    written_containers = {store.container for store in find_stores(epilogue)}
    for load, condition in operands.items():
        if condition != build.TRUE or collect_loads(load)[1:] or accumulator in variables(load):
            raise Refusal(f"the load {format_access(load)} is conditional or indirect", loc)
        if load.container in written_containers:
            raise Refusal(f"the nest writes the array of {format_access(load)}", loc)
        if {*result_indices} <= variables(load):
            raise Refusal(f"{format_access(load)} varies along both rows and columns", loc)


def _promote_accumulator(body: Body) -> Body:
    accumulator: Expr | None = next(
        (memlet for loop in find_nodes(body, Loop) for memlet in find_stores(loop.body)), None
    )
    if not isinstance(accumulator, Memlet) or variables(accumulator) & collect_assigned(body):
        return body
    if any(
        memlet.container == accumulator.container and memlet != accumulator
        for memlet, _ in memlets(body)
    ):
        return body
    scalar, loc = create_variable(get_array_name(accumulator), accumulator.type), body[0].loc
    body = rewrite_memlets(body, lambda memlet: scalar if memlet == accumulator else memlet)
    initial_load = (
        [Tasklet(scalar, accumulator, loc)]
        if scalar in summarize_dataflow(body).upward_exposed
        else []
    )
    return (*initial_load, *body, Tasklet(accumulator, scalar, loc))
