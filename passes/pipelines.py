"""The public names of the passes, their stages, and the pipelines that concatenate the stages."""

from dataclasses import replace

from sdfg.ir.nodes import Loop, While
from sdfg.ir.printer import format_body
from sdfg.ir.walk import collect_assigned, collect_used, find_nodes
from sdfg.passes.analysis.parallelism import mark_parallel_loops
from sdfg.passes.canonicalize.canonicalize_loops import canonicalize_loops, explain_uncounted_loop
from sdfg.passes.canonicalize.combine_expressions import combine_expressions
from sdfg.passes.canonicalize.dead_code import remove_dead_code
from sdfg.passes.canonicalize.find_containers import find_containers
from sdfg.passes.canonicalize.fold_constant_loads import fold_constant_loads
from sdfg.passes.canonicalize.hoist_index_expressions import hoist_index_expressions
from sdfg.passes.canonicalize.promote_scalars import promote_scalars
from sdfg.passes.canonicalize.propagate_scalars import propagate_copies, propagate_scalars
from sdfg.passes.canonicalize.remove_idempotent_loops import remove_idempotent_loops
from sdfg.passes.canonicalize.scalarize_aggregates import scalarize_aggregates, unroll_short_loops
from sdfg.passes.canonicalize.structurize_exits import structurize_exits
from sdfg.passes.canonicalize.unfold_select_subscripts import unfold_select_subscripts
from sdfg.passes.canonicalize.unroll_pointer_swaps import unroll_pointer_swaps
from sdfg.passes.canonicalize.widen_indices import widen_indices
from sdfg.passes.core.pass_manager import Pass, Pipeline
from sdfg.passes.core.region import Refusal, Region
from sdfg.passes.cpu.buffer_ordered_reductions import buffer_ordered_reductions
from sdfg.passes.cpu.check_profitability import check_profitability
from sdfg.passes.cpu.parallelize_loops import parallelize_loops
from sdfg.passes.cpu.tiling.block_factorizations import block_factorizations
from sdfg.passes.cpu.tiling.skew_wavefronts import skew_wavefronts
from sdfg.passes.cpu.tiling.tile_contractions import tile_contractions
from sdfg.passes.cpu.tiling.tile_time import tile_time_loops
from sdfg.passes.cpu.vector.deinterleave_fields import deinterleave_fields
from sdfg.passes.cpu.vector.fold_tails import fold_tails
from sdfg.passes.cpu.vector.if_convert import if_convert_loops
from sdfg.passes.cpu.vector.isolate_vector_calls import isolate_vector_calls
from sdfg.passes.cpu.vector.merge_stores import merge_stores
from sdfg.passes.cpu.vector.rebase_loops import rebase_loops
from sdfg.passes.cpu.vector.select_vector_math import select_vector_math
from sdfg.passes.cpu.vector.skip_inactive_branches import skip_inactive_branches
from sdfg.passes.cpu.vector.speculate_invariant_loads import speculate_invariant_loads
from sdfg.passes.cpu.vector.unroll_and_jam import unroll_and_jam
from sdfg.passes.cpu.vector.vectorize_conditions import vectorize_conditions
from sdfg.passes.cpu.vector.vectorize_divergent_loops import vectorize_divergent_loops
from sdfg.passes.cpu.vector.vectorize_loops import vectorize_loops
from sdfg.passes.cpu.vector.version_strides import version_strides
from sdfg.passes.fpga.form_dataflow import (
    distribute_reductions,
    form_dataflow,
    hoist_allocations_and_guards,
)
from sdfg.passes.fpga.form_loop_kernels import form_loop_kernels
from sdfg.passes.fpga.interleave import interleave_sweeps
from sdfg.passes.gpu.coarsen_threads import coarsen_threads
from sdfg.passes.gpu.grids import distribute_maps, form_kernels
from sdfg.passes.gpu.inner_reductions import parallelize_inner_reductions
from sdfg.passes.guards.add_guards import add_guards
from sdfg.passes.guards.finalize_prologue import finalize_prologue
from sdfg.passes.guards.guard_cold_branches import guard_cold_branches
from sdfg.passes.guards.guard_empty_ranges import guard_empty_ranges
from sdfg.passes.guards.unify_sizes import unify_sizes
from sdfg.passes.interprocedural.early_bailouts import refuse_many_selects, refuse_variant_strides
from sdfg.passes.interprocedural.inline_calls import inline_calls
from sdfg.passes.loops.apply_tuning import apply_tuning
from sdfg.passes.loops.estimate_flops_and_bytes import estimate_flops_and_bytes
from sdfg.passes.loops.expose_parallelism import expose_parallelism
from sdfg.passes.loops.fuse_loops import fuse_loops, fuse_maps
from sdfg.passes.loops.fuse_multiply_add import fuse_multiply_add
from sdfg.passes.loops.peel_boundaries import peel_boundaries
from sdfg.passes.loops.recompute_extrema import guard_ambiguous_extrema, recompute_extrema
from sdfg.passes.loops.split_at_pivot import split_at_pivot
from sdfg.passes.memory.contract_arrays import contract_temporaries
from sdfg.passes.memory.forward_stores import forward_stores
from sdfg.passes.memory.hoist_allocations import hoist_allocations
from sdfg.passes.memory.privatize_arrays import privatize_arrays
from sdfg.passes.memory.promote_invariant_accesses import promote_invariant_accesses
from sdfg.passes.memory.shrink_allocations import shrink_allocations
from sdfg.passes.memory.sink_allocations import sink_allocations
from sdfg.passes.offload.legality import (
    check_observable_state,
    reject_inspector,
    reject_pointer_arrays,
)
from sdfg.passes.offload.placement import (
    collect_device_mappings,
    place_arrays,
    replace_body_with_sync,
    sync_prologue,
)

MAX_ROUNDS = 8

# These passes enable one another: a promoted bound makes a loop countable, whose closed forms
# resolve a pointer, through which the next bound is loaded.
_SIMPLIFICATIONS = (
    structurize_exits,
    propagate_scalars,
    fold_constant_loads,
    remove_dead_code,
    scalarize_aggregates,
    promote_scalars,
    canonicalize_loops,
    unroll_short_loops,
    unroll_pointer_swaps,
)


def simplify_to_fixed_point(region: Region) -> Region:
    """Repeat `_SIMPLIFICATIONS` until `region` stops changing, at most `MAX_ROUNDS` times."""
    previous_text = ""
    for _ in range(MAX_ROUNDS):
        previous_body = region.body
        for transform in _SIMPLIFICATIONS:
            region = transform(region)
        if region.body == previous_body:
            return region
        # Only generated names have changed.
        if (text := format_body(region.body)) == previous_text:
            break
        previous_text = text
    return remove_dead_code(propagate_scalars(region))


def require_counted_loop(region: Region) -> Region:
    """Refuse `region` unless its outermost loop is counted.

    The loops inside an uncounted loop gain as much from their own regions.
    """
    uncounted_loops = list(find_nodes(region.body, While))
    if any(find_nodes(region.body, Loop)) and all(
        loop.loc != region.loc for loop in uncounted_loops
    ):
        return region
    if not uncounted_loops:
        raise Refusal("no loop remains after dead code elimination and unrolling", region.loc)
    raise explain_uncounted_loop(uncounted_loops[0], region)


def schedule_inspector(region: Region) -> Region:
    """Parallelize and vectorize the inspector of `region`, which always runs on the host."""
    results = collect_assigned(region.inspector) & collect_used(region.checks)
    inspector = replace(region, body=region.inspector, live_out=results)
    for transform in (mark_parallel_loops, parallelize_loops, vectorize_loops):
        inspector = transform(inspector)
    return replace(region, inspector=inspector.body)


# Passes that occur in several stages or pipelines. All others are declared in their stage.

_ADD_GUARDS = Pass("add_guards", add_guards)
_CONTRACT_TEMPORARIES = Pass("contract_temporaries", contract_temporaries)
_EXPOSE_PARALLELISM = Pass("expose_parallelism", expose_parallelism)
_SYNC_PROLOGUE = Pass("fetch_for_entry", sync_prologue)
_FIND_CONTAINERS = Pass("find_containers", find_containers)
_FORWARD_STORES = Pass("forward_stores", forward_stores)
_FUSE_LOOPS = Pass("fuse_loops", fuse_loops, is_optional=True)
_FUSE_MULTIPLY_ADD = Pass("fuse_multiply_add", fuse_multiply_add)
_PROMOTE_INVARIANT_ACCESSES = Pass("hoist_invariants", promote_invariant_accesses)
_MARK_PARALLEL_LOOPS = Pass("mark_maps", mark_parallel_loops)
_COLLECT_DEVICE_MAPPINGS = Pass("measure_arrays", collect_device_mappings)
_HOIST_INDEX_EXPRESSIONS = Pass("name_invariants", hoist_index_expressions)
_REJECT_INSPECTOR = Pass("refuse_inspector", reject_inspector)
_REJECT_POINTER_ARRAYS = Pass("refuse_row_tables", reject_pointer_arrays)
_SCHEDULE_INSPECTOR = Pass("schedule_inspector", schedule_inspector)
_DISTRIBUTE_MAPS = Pass("separate_maps", distribute_maps)
_SHRINK_ALLOCATIONS = Pass("shrink_allocations", shrink_allocations)
_COMBINE_EXPRESSIONS = Pass("tidy_expressions", combine_expressions)
# The last pass of normalization, and the default anchor of users' passes.
APPLY_TUNING = Pass("follow_schedules", apply_tuning)

# Target-independent stages.

INLINE: Pipeline = (Pass("inline_calls", inline_calls),)
SIMPLIFY: Pipeline = (Pass("simplify", simplify_to_fixed_point),)
REQUIRE_COUNTED_LOOP: Pipeline = (Pass("require_counted_loop", require_counted_loop),)
CANONICALIZE: Pipeline = (
    Pass("choose_loads", unfold_select_subscripts),
    _COMBINE_EXPRESSIONS,
    Pass("make_exact", widen_indices),
)
GUARD: Pipeline = (
    Pass("guard_rare_arms", guard_cold_branches),
    Pass("skip_size_tests", guard_empty_ranges),
    Pass("unify_sizes", unify_sizes),
    _HOIST_INDEX_EXPRESSIONS,
    _FIND_CONTAINERS,
    _ADD_GUARDS,  # Later analyses may assume that different containers are disjoint.
)
ANNOTATE: Pipeline = (Pass("count_work", estimate_flops_and_bytes), APPLY_TUNING)
PRIVATIZE: Pipeline = (
    Pass("privatize_arrays", privatize_arrays),
    Pass("sink_allocations", sink_allocations),
)
FINALIZE: Pipeline = (Pass("finish_entry", finalize_prologue),)

# Stages for whole functions whose front end has inlined all calls and counted the loops.

PROPAGATE_COPIES: Pipeline = (
    Pass("structure_exits", structurize_exits),
    Pass("propagate_copies", propagate_copies),
)
CANONICALIZE_ARRAY_STATEMENTS: Pipeline = (
    Pass("unroll_tiny_loops", unroll_short_loops),
    Pass("scalarize_objects", scalarize_aggregates),
    Pass("remove_dead_code", remove_dead_code),
    _COMBINE_EXPRESSIONS,
    _HOIST_INDEX_EXPRESSIONS,
    # A loop around array statements can then be interchanged with their single nest.
    Pass("fuse_maps", fuse_maps),
)

# CPU stages.

RESTRUCTURE: Pipeline = (
    Pass("block_eliminations", block_factorizations, is_optional=True),
    _MARK_PARALLEL_LOOPS,  # Loops around a contraction cannot be analysed once it is tiled.
    # The next two change rounding, so they precede every pass that depends on cache sizes.
    _FUSE_MULTIPLY_ADD,
    Pass("choose_vector_math", select_vector_math),
    Pass("tile_contractions", tile_contractions, is_optional=True),
    _EXPOSE_PARALLELISM,
    Pass("drop_repeats", remove_idempotent_loops),
    Pass("split_at_pivot", split_at_pivot, is_optional=True),
    Pass("wavefronts", skew_wavefronts, is_optional=True),
    # For loops that are still sequential.
    Pass("buffer_terms", buffer_ordered_reductions, is_optional=True),
    _MARK_PARALLEL_LOOPS,
    _FUSE_LOOPS,  # Reverts the loop distributions that exposed no parallelism.
    _CONTRACT_TEMPORARIES,
    _SHRINK_ALLOCATIONS,
    # After fusion, which needs equal bounds.
    Pass("peel_boundaries", peel_boundaries, is_optional=True),
    _PROMOTE_INVARIANT_ACCESSES,  # Unroll-and-jam then keeps the accumulators in registers.
)
PARALLELIZE: Pipeline = (
    Pass("jam_lanes", unroll_and_jam, is_optional=True),
    Pass("thread_loops", parallelize_loops),
    Pass("vectorize_loops", vectorize_loops),
    # Last, because it gives scheduled nests bounds that isl cannot analyse.
    Pass("tile_time", tile_time_loops, is_optional=True),
)
VECTORIZE_CONTROL_FLOW: Pipeline = (
    Pass("mask_loops", vectorize_divergent_loops, is_optional=True),
    Pass("filter_iterations", vectorize_conditions, is_optional=True),
)
LOWER_VECTORS: Pipeline = (
    Pass("rebase_lanes", rebase_loops),
    Pass("gather_fields", deinterleave_fields, is_optional=True),
    Pass("isolate_vector_calls", isolate_vector_calls),
    Pass("skip_idle_arms", skip_inactive_branches, is_optional=True),
    _FORWARD_STORES,
    Pass("hoist_allocations", hoist_allocations),
    Pass("specialize_strides", version_strides, is_optional=True),
    Pass("preload_invariants", speculate_invariant_loads),
    Pass("merge_stores", merge_stores),
    Pass("mask_arithmetic", if_convert_loops),
    Pass("mask_remainders", fold_tails, is_optional=True),
)

# Device stages.

CHECK_OFFLOAD_LEGALITY: Pipeline = (
    Pass("refuse_for_device", check_observable_state),
    _REJECT_POINTER_ARRAYS,
)
RESTRUCTURE_FOR_GPU: Pipeline = (
    _MARK_PARALLEL_LOOPS,
    Pass("repeat_in_order", recompute_extrema),
    _FUSE_MULTIPLY_ADD,
    _EXPOSE_PARALLELISM,
    _MARK_PARALLEL_LOOPS,
    _FUSE_LOOPS,
    _CONTRACT_TEMPORARIES,
)
FORM_GPU_KERNELS: Pipeline = (
    _DISTRIBUTE_MAPS,
    _PROMOTE_INVARIANT_ACCESSES,
    Pass("share_inner_reductions", parallelize_inner_reductions),
    Pass("form_kernels", form_kernels),
    Pass("tile_rows", coarsen_threads),
    _FORWARD_STORES,
)
RESTRUCTURE_FOR_FPGA: Pipeline = (
    _MARK_PARALLEL_LOOPS,
    _EXPOSE_PARALLELISM,
    _MARK_PARALLEL_LOOPS,
    _FUSE_LOOPS,  # The two sweeps of a solver then share their columns on chip.
)
FORM_FPGA_KERNELS: Pipeline = (
    Pass("split_off_reductions", distribute_reductions),
    _DISTRIBUTE_MAPS,
    _MARK_PARALLEL_LOOPS,
    Pass("allocate_first", hoist_allocations_and_guards),
    Pass("form_dataflow", form_dataflow),
    _PROMOTE_INVARIANT_ACCESSES,
    _FORWARD_STORES,
    Pass("interleave_sweeps", interleave_sweeps),
    Pass("form_plain_kernels", form_loop_kernels),
)
FINALIZE_OFFLOAD: Pipeline = (
    _SCHEDULE_INSPECTOR,
    _SYNC_PROLOGUE,
    *FINALIZE,
    Pass("place_arrays", place_arrays),
)

# Pipelines for the region of a hook, which can fall back to the host compiler's code.


def build_normalization(bails_out_early: bool = False) -> Pipeline:
    """Return the target-independent passes for the region of a hook.

    With `bails_out_early`, they refuse a region that is likely to fail in a later, slower pass.
    """
    simplification = SIMPLIFY
    if bails_out_early:
        simplification = (
            Pass("refuse_changing_rows", refuse_variant_strides),
            *SIMPLIFY,
            Pass("refuse_many_cases", refuse_many_selects),
        )
    return (*INLINE, *simplification, *REQUIRE_COUNTED_LOOP, *CANONICALIZE, *GUARD, *ANNOTATE)


def build_cpu_schedule(fusion_checks: Pipeline = ()) -> Pipeline:
    """Return the CPU's passes for a normalized region, without `FINALIZE`.

    `fusion_checks` run after the last pass that can fuse loops.
    """
    return (
        Pass("repeat_on_host", guard_ambiguous_extrema),
        *PRIVATIZE,
        *RESTRUCTURE,
        *PARALLELIZE,
        *fusion_checks,
        *VECTORIZE_CONTROL_FLOW,
        _SCHEDULE_INSPECTOR,
        Pass("weigh_gain", check_profitability),
        *LOWER_VECTORS,
    )


NORMALIZE = build_normalization()
CPU_SCHEDULE = build_cpu_schedule()
CPU_REGION: Pipeline = (*NORMALIZE, *CPU_SCHEDULE, *FINALIZE)
GPU_REGION: Pipeline = (
    *NORMALIZE,
    *CHECK_OFFLOAD_LEGALITY,
    *PRIVATIZE,
    *RESTRUCTURE_FOR_GPU,
    _COLLECT_DEVICE_MAPPINGS,
    *FORM_GPU_KERNELS,
    *FINALIZE_OFFLOAD,
)
FPGA_REGION: Pipeline = (
    *NORMALIZE,
    *CHECK_OFFLOAD_LEGALITY,
    *PRIVATIZE,
    *RESTRUCTURE_FOR_FPGA,
    _COLLECT_DEVICE_MAPPINGS,
    *FORM_FPGA_KERNELS,
    *FINALIZE_OFFLOAD,
)
# For a statement that stays on the host inside a data scope.
FETCH_SECTIONS: Pipeline = (
    *NORMALIZE,
    _REJECT_POINTER_ARRAYS,
    _REJECT_INSPECTOR,
    _COLLECT_DEVICE_MAPPINGS,
    _SYNC_PROLOGUE,
    *FINALIZE,
    Pass("fetch_instead", replace_body_with_sync),
)
OPTIONAL_PASSES = tuple(pass_.name for pass_ in CPU_REGION if pass_.is_optional)

# Pipelines for whole functions. They have no baseline code, so profitability is not checked.
# A `GUARDED` pipeline is for pointers that may alias; the others need named containers.

NORMALIZE_FUNCTION: Pipeline = (*INLINE, *SIMPLIFY, *CANONICALIZE, *GUARD, *ANNOTATE)
# Before `FINALIZE`, the result can still be transformed and saved.
CPU_FUNCTION_SCHEDULE: Pipeline = (
    *PRIVATIZE,
    *RESTRUCTURE,
    *PARALLELIZE,
    *VECTORIZE_CONTROL_FLOW,
    _SCHEDULE_INSPECTOR,
    *LOWER_VECTORS,
)
CPU_FUNCTION: Pipeline = (
    *PROPAGATE_COPIES,
    *CANONICALIZE_ARRAY_STATEMENTS,
    _SHRINK_ALLOCATIONS,
    APPLY_TUNING,
    *CPU_FUNCTION_SCHEDULE,
    *FINALIZE,
)
GUARDED_CPU_FUNCTION: Pipeline = (
    *SIMPLIFY,
    *CANONICALIZE,
    *GUARD,
    *ANNOTATE,
    *CPU_FUNCTION_SCHEDULE,
    *FINALIZE,
)
# A function's arrays are already in device memory, from which the host cannot load.
_GPU_FUNCTION_SCHEDULE: Pipeline = (
    *CHECK_OFFLOAD_LEGALITY,
    *PRIVATIZE,
    *RESTRUCTURE_FOR_GPU,
    *FORM_GPU_KERNELS,
    *FINALIZE,
)
# It omits `_SHRINK_ALLOCATIONS`, because an array that shrinks to a row confines it to one thread.
GPU_FUNCTION: Pipeline = (
    *PROPAGATE_COPIES,
    *CANONICALIZE_ARRAY_STATEMENTS,
    *_GPU_FUNCTION_SCHEDULE,
)
GUARDED_GPU_FUNCTION: Pipeline = (
    *PROPAGATE_COPIES,
    _COMBINE_EXPRESSIONS,
    _HOIST_INDEX_EXPRESSIONS,
    _FIND_CONTAINERS,
    _ADD_GUARDS,
    _REJECT_INSPECTOR,
    *_GPU_FUNCTION_SCHEDULE,
)
