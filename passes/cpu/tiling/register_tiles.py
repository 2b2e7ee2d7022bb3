"""Register tiling of one contraction, with packed operands and accumulators in registers.

Each element receives its updates in the order of the reduction index, so results are bit-identical.
"""

from dataclasses import replace
from functools import reduce

from sdfg.ir import build
from sdfg.ir.build import branch
from sdfg.ir.expressions import (
    Const,
    Expr,
    Memlet,
    Op,
    OpFlags,
    Var,
    map_operands,
    replace_subexpressions,
    variables,
)
from sdfg.ir.nodes import (
    Allocate,
    Body,
    Location,
    Loop,
    Node,
    Remark,
    RemarkKind,
    Schedule,
    Tasklet,
)
from sdfg.ir.printer import format_expr
from sdfg.ir.types import Type
from sdfg.ir.walk import find_operations
from sdfg.passes.analysis import loop_bounds
from sdfg.passes.analysis.accesses import collect_node_accesses, find_guarded_loads
from sdfg.passes.analysis.cost_model import scale_cycle_estimate
from sdfg.passes.analysis.dependence import DependenceTester, prime_index
from sdfg.passes.analysis.loop_context import LoopContext
from sdfg.passes.analysis.side_effects import collect_errno_functions
from sdfg.passes.analysis.vector_legality import find_unvectorizable_operation
from sdfg.passes.core.region import Machine, Refusal, create_variable
from sdfg.passes.core.source_names import format_access
from sdfg.passes.loops.match_contractions import (
    ContractionIndices,
    extract_operands,
    match_contraction,
)
from sdfg.passes.symbolic import affine
from sdfg.passes.symbolic.polynomial import Poly

MIN_EXTENT = 8
REDUCTION_BLOCK_SIZE = 256  # Amortizes loading and storing the accumulators.
OUTER_BLOCK_SIZE = 3072  # Rows and columns packed at once; bounds the buffer sizes.
_QUIET_NAN_OPERATIONS = frozenset({"add", "sub", "mul", "div", "neg", "fma", "fabs", "cast"})
_TILED_TIME_RATIO = 0.05
PANELS_PER_TASK = (16, 8)  # Row panels and column panels.


def tile_for_registers(band: tuple[Loop, ...], update: Tasklet, context: LoopContext) -> Body:
    """Tile the perfect nest `band` around `update`. Small sizes run the original nest."""
    indices = match_contraction(update, [loop.index for loop in band])
    operands = indices and extract_operands(update, indices)
    if not (indices and operands and isinstance(update.target, Memlet)):
        raise Refusal(
            f"the update of {format_expr(update.target)} does not separate into"
            " row and column operands",
            update.loc,
        )
    _check_arithmetic(band, update, context)
    _check_dependences(band, update, indices, context)
    tiler = _RegisterTiler(
        loop_bounds.build_band_inequalities(band),
        update,
        indices,
        operands,
        context.region.settings.machine,
    )
    remarks = [Remark.create_applied(loop.loc, RemarkKind.TILED) for loop in band] + [
        remark for loop in band for remark in loop.remarks
    ]
    for loop in band:
        if loop.index != indices.reduction:
            kind = RemarkKind.VECTORIZED if loop.index == indices.column else RemarkKind.THREADED
            remarks.append(Remark.create_applied(loop.loc, kind))
    cycles = scale_cycle_estimate(band[0], _TILED_TIME_RATIO)
    tiled_nest = replace(
        tiler.build_nest(), estimated_cycles=cycles, remarks=tuple(remarks), is_scheduled=True
    )
    is_large = build.TRUE if context.region.settings.force else tiler.build_size_guard()
    return branch(is_large, (tiled_nest,), update.loc, band[:1])


def compute_tile_width(type: Type, machine: Machine) -> int:
    """Return the width of a register tile on `machine`, in elements of `type`.

    Tiling is unprofitable below half that many columns.
    """
    return machine.vector_registers // 8 * machine.vector_bytes // max(type.size, 4)


def _check_arithmetic(band: tuple[Loop, ...], update: Tasklet, context: LoopContext) -> None:
    if reason := find_unvectorizable_operation(update.value):
        raise Refusal(reason, update.loc)
    conditioned_loads = list(find_guarded_loads(update.value))
    unconditional_loads = {load for load, condition in conditioned_loads if condition == build.TRUE}
    if errno_functions := collect_errno_functions((update,)):
        raise Refusal(f"the update calls {min(errno_functions)}, which may set errno", update.loc)
    for load, _ in conditioned_loads:
        if load not in unconditional_loads:
            raise Refusal(
                f"{format_access(load)} is loaded conditionally, so it cannot be packed", update.loc
            )
    if update.target.type.is_floating and not context.region.settings.may_speculate:
        # Boundary tiles compute on quiet NaN padding, for which basic arithmetic raises no flag.
        names = {
            op.name
            for op in find_operations((update,))
            if op.type.is_floating or op.type is Type.BOOL
        }
        indices = {loop.index for loop in band}
        is_rectangular = all(
            indices.isdisjoint(variables(loop.start) | variables(loop.stop)) for loop in band
        )
        if not (
            names <= _QUIET_NAN_OPERATIONS
            and (is_rectangular or (isinstance(update.value, Op) and update.value.name == "fma"))
        ):
            raise Refusal(
                f"updating {format_expr(update.target)} on padding may raise floating-point"
                " exception flags, which the program can observe",
                update.loc,
            )


def _get_padding_value(type: Type) -> Expr:
    return build.real(float("nan"), type) if type.is_real else build.zero(type)


def _check_dependences(
    band: tuple[Loop, ...], update: Tasklet, contraction: ContractionIndices, context: LoopContext
) -> None:
    """Raise a Refusal unless the dependences of `update` allow tiling `band`.

    The target elements must be distinct, and an operand may be overwritten only by an iteration
    that is not earlier in any dimension, as in an in-place triangular product.
    """
    indices = [loop.index for loop in band]
    domain = reduce(
        lambda points, loop: points.intersect(affine.build_loop_domain(loop)), band, context.domain
    )
    tester = DependenceTester(indices, domain, frozenset())
    store_accesses = [access for access in collect_node_accesses(update) if access.is_store]
    operand_accesses = [
        access for access in collect_node_accesses(update) if access.memlet != update.target
    ]
    different_element = build.any_of(
        build.compare("ne", index, prime_index(index))
        for index in (contraction.row, contraction.column)
    )
    earlier_iteration = build.any_of(
        build.compare("lt", prime_index(index), index) for index in indices
    )
    for source_accesses, relation in (
        (store_accesses, different_element),
        (operand_accesses, earlier_iteration),
    ):
        for dependence in tester.find_dependences(
            source_accesses, store_accesses, affine.convert_condition(relation)
        ):
            raise dependence.to_refusal()


class _PanelDimension:
    """The row or column dimension of a contraction, with operands packed in panels of `width`."""

    def __init__(
        self, index: Var, operands: list[Expr], width: int, bounds: tuple[Expr, Expr]
    ) -> None:
        self.index, self.width = index, width
        self.start, self.stop = bounds
        self.buffers = {
            operand: create_variable(f"packed_{index.shown}", Type.PTR) for operand in operands
        }
        self.block = create_variable(index.shown + "_block")
        self.panel = create_variable(index.shown + "_panel")
        self.block_start = (
            Poly.from_value(self.start) + Poly.from_value(self.block) * OUTER_BLOCK_SIZE
        )
        block_extent = build.minimum(
            (Poly.from_value(self.stop) - self.block_start).to_expr(), OUTER_BLOCK_SIZE
        )
        self.panels = build.ceildiv(block_extent, width)
        self.panel_start = self.block_start + Poly.from_value(self.panel) * width

    @property
    def extent(self) -> Expr:
        return (Poly.from_value(self.stop) - self.start).to_expr()

    @property
    def lane(self) -> Expr:
        return (Poly.from_value(self.index) - self.panel_start).to_expr()

    def build_panel_constraints(self) -> loop_bounds.Inequalities:
        return loop_bounds.build_index_inequalities(
            self.index, self.panel_start.to_expr(), (self.panel_start + self.width).to_expr()
        )

    def build_panel_loop(self, body: Body, schedule: Schedule, loc: Location) -> Loop:
        return Loop(
            self.index,
            self.panel_start.to_expr(),
            (self.panel_start + self.width).to_expr(),
            body,
            loc,
            schedule,
        )


class _RegisterTiler:
    """Builder of the tiled loop nest for one contraction."""

    def __init__(
        self,
        system: loop_bounds.Inequalities,
        update: Tasklet,
        indices: ContractionIndices,
        operands: tuple[list[Expr], list[Expr]],
        machine: Machine,
    ) -> None:
        self._system = system
        self._update = update
        self._loc = update.loc
        self._k = indices.reduction
        self._indices = (indices.row, indices.column, indices.reduction)
        vectors_per_row = machine.vector_registers // 8
        free_registers = (
            machine.vector_registers - vectors_per_row * len(operands[1]) - len(operands[0]) - 1
        )
        height = (
            6
            if free_registers >= 6 * vectors_per_row
            else 4
            if free_registers >= 4 * vectors_per_row
            else 2
        )
        width = compute_tile_width(update.target.type, machine)
        self._rows = _PanelDimension(
            indices.row, operands[0], height, self._compute_bounds(indices.row)
        )
        self._columns = _PanelDimension(
            indices.column, operands[1], width, self._compute_bounds(indices.column)
        )
        self._dimensions = (self._rows, self._columns)
        self._k_start, self._k_stop = self._compute_bounds(indices.reduction)
        self._k_block = create_variable(indices.reduction.shown + "_block")
        self._k_first = (
            Poly.from_value(self._k_start) + Poly.from_value(self._k_block) * REDUCTION_BLOCK_SIZE
        )
        self._k_block_constraints = loop_bounds.build_index_inequalities(
            self._k, self._k_first.to_expr(), (self._k_first + REDUCTION_BLOCK_SIZE).to_expr()
        )
        self._k_block_size = build.minimum(
            (Poly.from_value(self._k_stop) - self._k_start).to_expr(), REDUCTION_BLOCK_SIZE
        )
        self._tile = create_variable("tile", Type.PTR)
        subscripts = ((self._rows.lane, width), (self._columns.lane, 1))
        self._accumulator = build.buffer_element(self._tile, update.target.type, *subscripts)

    def _compute_bounds(self, index: Var) -> tuple[Expr, Expr]:
        other_indices = [other_index for other_index in self._indices if other_index != index]
        return loop_bounds.eliminate_index(
            loop_bounds.eliminate_indices(self._system, other_indices, self._loc), index, self._loc
        )[:2]

    def build_size_guard(self) -> Expr:
        sizes = [
            (dimension.extent, max(MIN_EXTENT, dimension.width // 2))
            for dimension in self._dimensions
        ]
        sizes.append((self._k_block_size, MIN_EXTENT))
        return build.all_of(build.compare("ge", size, Const(minimum)) for size, minimum in sizes)

    def build_nest(self) -> Loop:
        loc = self._loc
        block_body = (*map(self._build_packing_loop, self._dimensions), self._build_task_loop())
        block_count = build.ceildiv(
            (Poly.from_value(self._k_stop) - self._k_start).to_expr(), REDUCTION_BLOCK_SIZE
        )
        body: Body = (Loop(self._k_block, build.ZERO, block_count, block_body, loc),)
        for dimension in self._dimensions:
            for operand, buffer in dimension.buffers.items():
                size = build.mul(
                    build.maximum(self._k_block_size, 0), dimension.width * operand.type.size
                )
                body = (Allocate(buffer, build.mul(size, dimension.panels), body, loc),)
        for dimension in reversed(self._dimensions):
            loop = Loop(
                dimension.block,
                build.ZERO,
                build.ceildiv(dimension.extent, OUTER_BLOCK_SIZE),
                body,
                loc,
            )
            body = (loop,)
        return loop

    def _get_packed_element(self, dimension: _PanelDimension, operand: Expr) -> Memlet:
        k_offset = (Poly.from_value(self._k) - self._k_first).to_expr()
        subscripts = (
            (dimension.panel, build.mul(self._k_block_size, dimension.width)),
            (k_offset, dimension.width),
            (dimension.lane, 1),
        )
        return build.buffer_element(dimension.buffers[operand], operand.type, *subscripts)

    def _build_threaded_loop(
        self, index: Var, trip_count: Expr, body: Body, cycles: float, *sizes: Expr
    ) -> Loop:
        factors = (build.cast(size, Type.F64) for size in (*sizes, self._k_block_size))
        total_cycles = reduce(build.mul, [build.real(cycles), *factors])
        return Loop(index, build.ZERO, trip_count, body, self._loc, Schedule.THREADS, total_cycles)

    def _build_packing_loop(self, dimension: _PanelDimension) -> Loop:
        """Return the loop that packs the operands of `dimension`.

        Elements that the original does not read are padded.
        """
        loc, other_dimension = self._loc, self._dimensions[dimension is self._rows]
        read_constraints = loop_bounds.eliminate_indices(self._system, [other_dimension.index], loc)
        copy_body = tuple(
            Tasklet(self._get_packed_element(dimension, operand), operand, loc)
            for operand in dimension.buffers
        )
        padding_body = tuple(
            Tasklet(
                self._get_packed_element(dimension, operand), _get_padding_value(operand.type), loc
            )
            for operand in dimension.buffers
        )
        start, stop, _ = loop_bounds.eliminate_index(
            self._k_block_constraints
            + loop_bounds.build_index_inequalities(self._k, self._k_start, self._k_stop),
            self._k,
            loc,
        )

        def build_panel_nest(body: Body) -> Body:
            return (
                Loop(
                    self._k,
                    start,
                    stop,
                    (dimension.build_panel_loop(body, Schedule.VECTOR, loc),),
                    loc,
                ),
            )

        partial_copy = loop_bounds.generate_loops(
            read_constraints + self._k_block_constraints + dimension.build_panel_constraints(),
            [self._k, dimension.index],
            copy_body,
            loc,
        )
        box = {
            dimension.index: (dimension.panel_start, dimension.panel_start + dimension.width - 1),
            self._k: (Poly.from_value(start), Poly.from_value(stop) - 1),
        }
        is_full_panel = loop_bounds.build_system_condition(
            [_minimize_over_box(row, box) for row in read_constraints]
        )
        body = branch(
            is_full_panel,
            build_panel_nest(copy_body),
            loc,
            build_panel_nest(padding_body) + partial_copy,
        )
        return self._build_threaded_loop(
            dimension.panel, dimension.panels, body, 1.0 * dimension.width, dimension.panels
        )

    def _build_task_loop(self) -> Loop:
        """Return the threaded loop over blocks of tiles whose packed rows fit the L2 cache."""
        task, loc = create_variable("task"), self._loc
        task_sizes = PANELS_PER_TASK
        task_counts = [
            build.ceildiv(dimension.panels, task_size)
            for dimension, task_size in zip(self._dimensions, task_sizes, strict=True)
        ]
        column_tasks = build.maximum(task_counts[1], 1)
        body = self._build_tile()
        for dimension, task_size, operation in zip(
            self._dimensions, task_sizes, ("div", "rem"), strict=True
        ):
            first_panel = build.mul(build.op(operation, (task, column_tasks), Type.I64), task_size)
            body = (
                Loop(
                    dimension.panel,
                    first_panel,
                    build.minimum(build.add(first_panel, task_size), dimension.panels),
                    body,
                    loc,
                ),
            )
        cycles = self._rows.width * 2.0
        return self._build_threaded_loop(
            task, build.mul(*task_counts), body, cycles, self._rows.panels, self._columns.panels
        )

    def _build_tile_loops(self, body: Body) -> Body:
        column_loop = self._columns.build_panel_loop(body, Schedule.VECTOR, self._loc)
        return (self._rows.build_panel_loop((column_loop,), Schedule.UNROLLED, self._loc),)

    def _build_tile(self) -> Body:
        loc, target, accumulator = self._loc, self._update.target, self._accumulator
        points = (
            self._system
            + self._k_block_constraints
            + self._rows.build_panel_constraints()
            + self._columns.build_panel_constraints()
        )
        elements = loop_bounds.eliminate_indices(points, [self._k], loc)
        box = {
            dimension.index: (dimension.panel_start, dimension.panel_start + dimension.width - 1)
            for dimension in self._dimensions
        }
        is_full_tile = loop_bounds.build_system_condition(
            [_minimize_over_box(row, box) for row in elements]
        )
        order = [dimension.index for dimension in self._dimensions]
        load, store = (Tasklet(accumulator, target, loc),), (Tasklet(target, accumulator, loc),)
        padding_body = self._build_tile_loops(
            (Tasklet(accumulator, _get_padding_value(target.type), loc),)
        )
        body = (
            *branch(
                is_full_tile,
                self._build_tile_loops(load),
                loc,
                padding_body + loop_bounds.generate_loops(elements, order, load, loc),
            ),
            *self._build_microkernel(points, box),
            *branch(
                is_full_tile,
                self._build_tile_loops(store),
                loc,
                loop_bounds.generate_loops(elements, order, store, loc),
            ),
        )
        size = Const(self._rows.width * self._columns.width * target.type.size)
        is_nonempty = loop_bounds.build_system_condition(
            loop_bounds.eliminate_indices(elements, order, loc)
        )
        return branch(is_nonempty, (Allocate(self._tile, size, body, loc),), loc)

    def _build_microkernel(
        self, points: loop_bounds.Inequalities, box: dict[Var, tuple[Poly, Poly]]
    ) -> Body:
        """Return the reduction loops of the tile `box`, whose iterations are `points`.

        The iterations common to all elements run in registers. If the reduction bounds depend on
        the element, separate loops run the iterations before and after them.
        """
        loc, k = self._loc, self._k
        replacements: dict[Expr, Expr] = {self._update.target: self._accumulator}
        replacements |= {
            operand: self._get_packed_element(dimension, operand)
            for dimension in self._dimensions
            for operand in dimension.buffers
        }
        value = replace_subexpressions(self._update.value, replacements)
        update_body = (Tasklet(self._accumulator, _mark_wrapping(value), loc),)
        k_constraints = [row for row in self._system if k in row.variables]
        start, stop, _ = loop_bounds.eliminate_index(
            [_minimize_over_box(row, box) for row in k_constraints] + self._k_block_constraints,
            k,
            loc,
        )
        first, last = create_variable(k.shown + "_first"), create_variable(k.shown + "_stop")
        nodes: list[Node] = [
            Tasklet(first, start, loc),
            Tasklet(last, build.maximum(stop, first), loc),
        ]
        coefficients = {
            linear_form[0].value
            for row in k_constraints
            if row.variables & set(box) and (linear_form := row.split_linear(k))
        }
        order = [self._rows.index, k, self._columns.index]
        if 1 in coefficients:
            nodes += loop_bounds.generate_loops(
                [*points, Poly.from_value(first) - k - 1], order, update_body, loc
            )
        nodes.append(Loop(k, first, last, self._build_tile_loops(update_body), loc))
        if -1 in coefficients:
            nodes += loop_bounds.generate_loops(
                [*points, Poly.from_value(k) - last], order, update_body, loc
            )
        return tuple(nodes)


def _minimize_over_box(constraint: Poly, box: dict[Var, tuple[Poly, Poly]]) -> Poly:
    """Return the minimum of the affine `constraint` over `box`."""
    for index, (low, high) in box.items():
        linear_form = constraint.split_linear(index)
        assert linear_form is not None
        constraint = (
            linear_form[0] * (low if (linear_form[0].value or 0) > 0 else high) + linear_form[1]
        )
    return constraint


def _mark_wrapping(value: Expr) -> Expr:
    """Mark the integer arithmetic in `value` as wrapping, because it may overflow on padding."""
    value = map_operands(value, _mark_wrapping) if isinstance(value, Op) else value
    may_overflow = (
        isinstance(value, Op) and value.type.is_integer and value.name in ("add", "sub", "mul")
    )
    return replace(value, flags=OpFlags.WRAPS) if isinstance(value, Op) and may_overflow else value
