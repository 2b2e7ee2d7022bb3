"""Tiled GPU kernels for tensor contractions: operands are staged in shared memory, and results stay
in registers.

Each element accumulates its terms in the original order, so the results are bitwise identical.
"""

from dataclasses import dataclass

from sdfg.ir.expressions import Expr, Var, collect_loads, replace_subexpressions, variables
from sdfg.ir.nodes import Allocate, Body, Loop, Tasklet
from sdfg.ir.operations import SHORT_CIRCUIT
from sdfg.ir.types import C_TYPE_NAMES
from sdfg.ir.walk import (
    collect_assigned,
    find_nodes,
    find_operations,
    find_stores,
    has_loop,
    memlets,
)
from sdfg.linkstage.targets.c.statements import emit_block, indent_lines
from sdfg.linkstage.targets.gpu.kernels import KernelWriter
from sdfg.passes.analysis.cost_model import Stride, classify_stride, get_constant_trip_count
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.core.region import create_variable
from sdfg.passes.gpu.grids import sort_by_hardware_axis
from sdfg.passes.loops.match_contractions import (
    ContractionIndices,
    extract_operands,
    match_contraction,
)
from sdfg.passes.offload.serial_kernels import get_grid_levels

# Threads per block side, results per thread side, terms per step.
BLOCK_SIDE, THREAD_TILE, TILE_DEPTH = 16, 4, 16
TILE_SIDE = BLOCK_SIDE * THREAD_TILE
MAX_OPERANDS = 4


@dataclass(frozen=True)
class _Matmul:
    rows: Loop
    columns: Loop
    prologue: Body
    reduction: Loop
    update: Tasklet
    epilogue: Body
    operands: tuple[list[Expr], list[Expr]]


def create_kernel_writer(nest: Loop, live_out: frozenset[Var]) -> KernelWriter:
    matmul = _match_matmul(nest)
    return _MatmulWriter(nest, live_out, matmul) if matmul else KernelWriter(nest, live_out)


def _match_matmul(nest: Loop) -> _Matmul | None:
    levels = get_grid_levels(nest)
    if len(levels) != 2 or nest.body != (levels[1],):
        return None
    columns, rows = sort_by_hardware_axis(levels)
    body = levels[1].body
    loop_positions = [position for position, node in enumerate(body) if has_loop((node,))]
    if len(loop_positions) != 1:
        return None
    prologue = body[: loop_positions[0]]
    reduction = body[loop_positions[0]]
    epilogue = body[loop_positions[0] + 1 :]
    match reduction:
        case Loop(body=(Tasklet(target=Var() as accumulator) as update,)):
            pass
        case _:
            return None
    assigned_vars, band = collect_assigned((nest,)), (rows, columns, reduction)
    indices = [loop.index for loop in band]
    read_containers = {memlet.container for memlet, _ in memlets((reduction,))}
    operands = (
        extract_operands(update, ContractionIndices(*indices))
        if match_contraction(update, indices)
        else None
    )
    if (
        operands is None
        or sum(map(len, operands)) > MAX_OPERANDS
        or any(assigned_vars & (variables(loop.start) | variables(loop.stop)) for loop in band)
        or any((get_constant_trip_count(loop) or BLOCK_SIDE) < BLOCK_SIDE for loop in band)
        or (variables(update.value) | summarize_dataflow(epilogue).upward_exposed)
        & assigned_vars - {accumulator, *indices}
        or any(store.container in read_containers for store in find_stores(body))
        or any(op.name in SHORT_CIRCUIT for op in find_operations((update,)))
        or any(find_nodes(body, Allocate))
    ):
        return None
    return _Matmul(rows, columns, prologue, reduction, update, epilogue, operands)


class _MatmulWriter(KernelWriter):
    def __init__(self, nest: Loop, live_out: frozenset[Var], matmul: _Matmul) -> None:
        super().__init__(nest, live_out)
        self._matmul = matmul

    def _get_tile_size(self) -> int:
        return TILE_SIDE

    def _emit_kernel_body(self) -> list[str]:
        """Return the tiled and the untiled kernel body. The run time defines SDFG_UNTILED if a tile
        exceeds an OpenCL device's limits.
        """
        return [
            "#ifdef SDFG_UNTILED",
            *super()._emit_kernel_body(),
            "#else",
            *self._emit_tiles(),
            "#endif",
        ]

    def _emit_tiles(self) -> list[str]:
        matmul, c = self._matmul, self._c
        accumulator = matmul.update.target
        assert isinstance(accumulator, Var)
        sides = [
            (loop, [(x, create_variable("operand", x.type)) for x in group])
            for loop, group in zip((matmul.rows, matmul.columns), matmul.operands, strict=True)
        ]
        staged_operands = {operand: var for _, group in sides for operand, var in group}
        band = (matmul.rows, matmul.columns, matmul.reduction)
        lines = [f"long {', '.join(c.get_name(loop.index) for loop in band)};"]
        # The padding avoids shared memory bank conflicts along a column.
        lines += (
            f"SDFG_SHARED {C_TYPE_NAMES[x.type]}"
            f" {c.get_name(x)}tile[{TILE_DEPTH}][{TILE_SIDE + 1}];"
            for x in staged_operands.values()
        )
        register_tile = f"{c.get_name(accumulator)}held"
        register = f"{register_tile}[sdfg_r][sdfg_c]"
        step: list[str] = []
        for (_, group), axis, dimension in zip(sides, "yx", "rc", strict=True):
            subscript = f"tile[sdfg_k][SDFG_LOCAL_ID({axis}) + {BLOCK_SIDE} * sdfg_{dimension}]"
            step += (
                f"{c.format_type(var)}{c.get_name(var)} = {c.get_name(var)}{subscript};"
                for _, var in group
            )
        update = replace_subexpressions(matmul.update.value, staged_operands)
        step += [f"{c.get_name(accumulator)} = {register};", f"{register} = {c.print(update)};"]
        start, stop = c.print(matmul.reduction.start), c.print(matmul.reduction.stop, 9)
        partial_step = _emit_for_loop(
            "int sdfg_k = 0; sdfg_k < sdfg_terms; sdfg_k++", _emit_register_loops(step)
        )
        full_step = [
            "SDFG_UNROLLED",
            *_emit_for_loop(
                f"int sdfg_k = 0; sdfg_k < {TILE_DEPTH}; sdfg_k++", _emit_register_loops(step)
            ),
        ]
        depth_step = [
            f"int sdfg_terms = sdfg_min_i64(({stop}) - sdfg_depth, {TILE_DEPTH});",
            *(
                line
                for loop, group in sides
                for pair in group
                for line in self._emit_operand_load(loop, *pair)
            ),
            "SDFG_BARRIER;",
            *(
                f"if (sdfg_terms == {TILE_DEPTH}) {{",
                *indent_lines(full_step),
                "} else {",
                *indent_lines(partial_step),
                "}",
            ),
            "SDFG_BARRIER;",
        ]
        tile = [
            f"{c.format_type(accumulator)}{register_tile}[{THREAD_TILE}][{THREAD_TILE}]"
            f" = {{{{0}}}};",
            *self._emit_for_valid_results(
                [
                    *self._emit_statements(matmul.prologue),
                    f"{register} = {c.get_name(accumulator)};",
                ]
            ),
            *_emit_for_loop(
                f"long sdfg_depth = {start}; sdfg_depth < {stop}; sdfg_depth += {TILE_DEPTH}",
                depth_step,
            ),
            *self._emit_for_valid_results(
                [
                    f"{c.get_name(accumulator)} = {register};",
                    *self._emit_statements(matmul.epilogue),
                ]
            ),
        ]
        for loop, axis in ((matmul.columns, "x"), (matmul.rows, "y")):
            tile_start = f"{c.get_name(loop.index)}first"
            initializer = (
                f"long {tile_start} = ({c.print(loop.start)}) + {TILE_SIDE} * SDFG_GROUP_ID({axis})"
            )
            condition = f"{tile_start} < {c.print(loop.stop, 9)}"
            increment = f"{tile_start} += {TILE_SIDE} * SDFG_GROUP_COUNT({axis})"
            tile = _emit_for_loop(f"{initializer}; {condition}; {increment}", tile)
        return lines + tile

    def _emit_operand_load(self, side: Loop, operand: Expr, var: Var) -> list[str]:
        """Return the lines that load a tile of `operand` into shared memory. Adjacent threads load
        along the contiguous index.
        """
        c, reduction = self._c, self._matmul.reduction
        is_contiguous_in_depth = any(
            classify_stride(load, reduction.index) is Stride.UNIT for load in collect_loads(operand)
        )
        term, position = (
            (f"sdfg_at % {TILE_DEPTH}", f"sdfg_at / {TILE_DEPTH}")
            if is_contiguous_in_depth
            else (f"sdfg_at / {TILE_SIDE}", f"sdfg_at % {TILE_SIDE}")
        )
        index = c.get_name(side.index)
        is_in_bounds = f"{term} < sdfg_terms && {index} < {c.print(side.stop, 9)}"
        body = [
            (
                f"int sdfg_at = (sdfg_turn * {BLOCK_SIDE} + SDFG_LOCAL_ID(y)) * {BLOCK_SIDE}"
                " + SDFG_LOCAL_ID(x);"
            ),
            (
                f"{index} = {index}first + {position}, {c.get_name(reduction.index)} = sdfg_depth"
                f" + {term};"
            ),
            (
                f"{c.get_name(var)}tile[{term}][{position}] = {is_in_bounds}"
                f" ? {c.print(operand, 1)} : 1;"
            ),
        ]
        return [
            "SDFG_UNROLLED",
            *_emit_for_loop(
                (
                    f"int sdfg_turn = 0; sdfg_turn < {TILE_SIDE * TILE_DEPTH // BLOCK_SIDE**2};"
                    " sdfg_turn++"
                ),
                body,
            ),
        ]

    def _emit_for_valid_results(self, lines: list[str]) -> list[str]:
        c, sides = self._c, (self._matmul.rows, self._matmul.columns)
        names = [c.get_name(loop.index) for loop in sides]
        index_assignments = (
            f"{name} = {name}first + SDFG_LOCAL_ID({axis}) + {BLOCK_SIDE} * sdfg_{dimension};"
            for name, axis, dimension in zip(names, "yx", "rc", strict=True)
        )
        condition = " && ".join(
            f"{name} < {c.print(loop.stop, 9)}" for name, loop in zip(names, sides, strict=True)
        )
        return _emit_register_loops(
            [*index_assignments, f"if ({condition}) {{", *indent_lines(lines), "}"]
        )


def _emit_for_loop(header: str, lines: list[str]) -> list[str]:
    return emit_block(f"for ({header})", lines)


def _emit_register_loops(lines: list[str]) -> list[str]:
    for dimension in "cr":
        lines = [
            "SDFG_UNROLLED",
            *_emit_for_loop(
                f"int sdfg_{dimension} = 0; sdfg_{dimension} < {THREAD_TILE}; sdfg_{dimension}++",
                lines,
            ),
        ]
    return lines
