"""`sdfg verify`: runs each region after every pass, and reports the first pass that changes a
result.
"""

import ctypes
import json
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Memlet, Op, OpFlags, Var, map_operands
from sdfg.ir.nodes import Assume, Body, Guard, Loop, Node, Schedule, Tasklet
from sdfg.ir.types import C_TYPE_NAMES
from sdfg.ir.walk import (
    collect_assigned,
    rewrite,
    rewrite_expressions,
    sort_vars,
    substitute_in_body,
)
from sdfg.linkstage.api import shared_libraries
from sdfg.linkstage.planning.compile_region import PassHistory
from sdfg.linkstage.support.options import PREFIX
from sdfg.linkstage.targets.c.expressions import ExpressionPrinter, PrintedExpr
from sdfg.linkstage.targets.c.statements import infer_pointee_types
from sdfg.linkstage.targets.cpu import emit as cpu
from sdfg.linkstage.targets.cpu import store_instrumentation
from sdfg.linkstage.targets.frame import Frame
from sdfg.linkstage.toolchain.compile_sources import (
    COMMON_FLAGS,
    Source,
    create_region_source,
    read_runtime_files,
)
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.analysis.rounding import allows_inexact_results
from sdfg.passes.core.region import THREAD_COUNT, Region
from sdfg.passes.guards.finalize_prologue import finalize_prologue
from sdfg.tools import replan
from sdfg.tools.verify.random_inputs import InstrumentedCode, TestHarness

AGREES, DIFFERS, UNCHECKED = "agree", "differ", "not checked"
_INEXACT_FLAGS = OpFlags.CONTRACT | OpFlags.VECTOR_MATH
_UNOPTIMIZED_FLAGS = (*store_instrumentation.REFERENCE_FLAGS, "-O0")


def verify_regions(file: replan.InspectedBinary, seed: int) -> Iterator[tuple[str, str]]:
    """Yield the outcome and the message for each region of `file`, on inputs from `seed`.

    Every legal region is generated, without constant propagation from callers, since only small
    sizes can be run this often.
    """
    planner = file.create_planner(
        PREFIX + "force", PREFIX + "target=cpu", propagates_constants=False
    )
    with replan.open_cache() as cache:
        planned_units = planner.plan_units(cache, partial(_verify_region, seed=seed))
    for plan in (unit.plan for unit in planned_units):
        for region in plan.regions:
            outcome, text = json.loads(region.tool_output)
            severity = "error" if outcome == DIFFERS else "note"
            yield outcome, f"{region.loc}:{max(region.loc.column, 1)}: {severity}: {text}"
        yield from ((DIFFERS, f"{error}: error: internal error") for error in plan.internal_errors)


class _AccessPrinter(ExpressionPrinter):
    def __init__(self, region: Region) -> None:
        super().__init__(
            infer_pointee_types(region.prologue + region.body), False, has_vector_math=False
        )
        self._loc = region.loc

    def _print_memlet(self, memlet: Memlet) -> PrintedExpr:
        element, _ = super()._print_memlet(memlet)
        has_constant_subscripts = all(isinstance(step.value, Const) for step in memlet.indices)
        base = self.print(memlet.base) if isinstance(memlet.base, Var) else "0"
        log_call = (
            f"sdfg_record_access(&{element}, {base}, &sdfg_here, {has_constant_subscripts:d})"
        )
        site_declaration = store_instrumentation.emit_site("", self._loc, memlet.type)
        return f"(*({C_TYPE_NAMES[memlet.type]} *)({{ {site_declaration} {log_call}; }}))", 99


class _AccessLogger(store_instrumentation.StoreLogger):
    def _create_printer(self, tracks_sqrt: bool, has_vector_math: bool) -> ExpressionPrinter:
        return _AccessPrinter(self._region)


def _make_runnable(region: Region) -> Region:
    """Return `region` as finalized sequential code. Parallel loops run in reverse, so that a
    wrongly parallelized loop fails deterministically.
    """

    def reverse_parallel_loop(node: Node) -> Body:
        if isinstance(node, Loop) and node.schedule in (Schedule.PARALLEL, Schedule.THREADS):
            reversed_index = build.sub(build.add(node.start, build.sub(node.stop, 1)), node.index)
            body = substitute_in_body(node.body, {node.index: reversed_index})
            return (replace(node, body=body, schedule=Schedule.SEQUENTIAL),)
        return () if isinstance(node, Assume) else (node,)

    return store_instrumentation.serialize_loops(
        finalize_prologue(
            replace(region, body=rewrite(region.body, reverse_parallel_loop), flops_and_bytes=())
        )
    )


def _remove_inexact_operations(region: Region) -> Region:
    """Return `region` without fused multiply-adds and vector math. Random inputs make many regions
    chaotic, so no tolerance could separate rounding differences from bugs.
    """

    def make_exact(expr: Expr) -> Expr:
        expr = map_operands(expr, make_exact)
        if not (isinstance(expr, Op) and expr.flags & _INEXACT_FLAGS):
            return expr
        if expr.name == "fma":
            return Op("add", (Op("mul", expr.args[:2], expr.type), expr.args[2]), expr.type)
        return replace(expr, flags=expr.flags & ~_INEXACT_FLAGS)

    return replace(region, body=rewrite_expressions(region.body, make_exact))


def _verify_region(history: PassHistory, seed: int) -> str:
    stages = [(name, _remove_inexact_operations(region)) for name, region in history.stages]
    (_, lifted_region), (_, final_region) = stages[0], stages[-1]
    used_vars = (
        lifted_region.inputs
        | lifted_region.live_out
        | summarize_dataflow(lifted_region.prologue + lifted_region.body).upward_exposed
    )
    frame = Frame(
        sort_vars(used_vars - collect_assigned(lifted_region.prologue) - {THREAD_COUNT}), 1, {}
    )
    versions = [
        (
            name,
            create_region_source(
                cpu.emit_standalone_region(_make_runnable(region), frame), _UNOPTIMIZED_FLAGS
            ),
        )
        for (_, before), (name, region) in pairwise(stages[:-1])
        if (before.body, before.promoted_scalars) != (region.body, region.promoted_scalars)
    ]
    symbol, source, helpers = cpu.emit_region(
        final_region, frame, shared_libraries.find_native_toolchain()
    )
    versions.append(("the C compiler, or the run time,", (symbol, source)))
    instrumented_sources = _emit_instrumented_code(lifted_region, final_region, frame)
    sources = [
        *(source for _, (_, source) in versions),
        *(x for _, x in instrumented_sources),
        *helpers,
    ]
    with tempfile.TemporaryDirectory(prefix="sdfg-") as directory:
        path = Path(directory, "checked.so")
        path.write_bytes(
            shared_libraries.build_shared_library(
                [*sources, *_create_runtime_sources()], Path(directory), "-lpthread"
            )
        )
        library = ctypes.CDLL(path)
    code = InstrumentedCode(*(library[symbol] for symbol, _ in instrumented_sources))
    is_inexact = allows_inexact_results(lifted_region, reference_has_vector_math=False)
    harness = TestHarness(library, code, final_region, frame.slots, is_inexact)
    try:
        return json.dumps(
            _compare_versions(harness, [(name, library[x]) for name, (x, _) in versions], seed)
        )
    finally:
        library.sdfg_unmap_arena()


def _compare_versions(
    harness: TestHarness, versions: list[tuple[str, object]], seed: int
) -> tuple[str, str]:
    checked_count = 0
    for inputs in harness.generate_inputs(seed):
        for name, function in versions:
            if difference := harness.find_difference(function):
                inputs_suffix = f"; with {inputs}" if str(inputs) else ""
                return DIFFERS, f"{name} changes a result: {difference}{inputs_suffix}"
        checked_count += difference is not None
    if checked_count:
        sets_text = f"{checked_count} set{'s' if checked_count > 1 else ''} of inputs"
        return (
            AGREES,
            f"equal results after each of the {len(versions) - 1} passes that change the region,"
            f" on {sets_text}",
        )
    if harness.failed_guard:
        return (
            UNCHECKED,
            f"not checked: no generated inputs pass the guard: {harness.failed_guard.reason}",
        )
    return (
        UNCHECKED,
        (
            "not checked: on random inputs the region crashes, accesses no memory,"
            " or exceeds the access budget"
        ),
    )


def _emit_instrumented_code(
    lifted_region: Region, final_region: Region, frame: Frame
) -> list[tuple[str, Source]]:
    """Return the symbol and the source of each function in `InstrumentedCode`, in field order."""
    empty_region = replace(
        final_region, prologue=(), body=(), epilogue=(), live_out=frozenset(), flops_and_bytes=()
    )
    tables = tuple(
        Tasklet(
            build.array_element(pointer, value.type, (Const(index), 1)), value, lifted_region.loc
        )
        for pointer, values in lifted_region.facts.constant_arrays.items()
        for index, value in enumerate(values)
        if pointer in frame.slots
    )
    expect_calls, compare_calls = store_instrumentation.build_result_checks(final_region, frame)
    # The final region's guards include these, and are more informative.
    prologue = rewrite(
        lifted_region.prologue, lambda node: () if isinstance(node, Guard) else (node,)
    )
    writers = (
        _AccessLogger(replace(empty_region, body=tables)),
        _AccessLogger(
            replace(lifted_region, prologue=prologue, epilogue=expect_calls),
            frozenset(final_region.facts.temporaries),
        ),
        _AccessLogger(
            store_instrumentation.serialize_loops(
                replace(empty_region, prologue=final_region.prologue)
            )
        ),
        store_instrumentation.StoreLogger(replace(empty_region, prologue=compare_calls)),
    )
    numbered_frame = replace(frame, returns_guard_number=True)
    return [
        create_region_source(writer.emit_file(numbered_frame), _UNOPTIMIZED_FLAGS)
        for writer in writers
    ]


def _create_runtime_sources() -> list[Source]:
    flags = (*COMMON_FLAGS, "-O2")
    text = read_runtime_files(("checks/values.c", "checks/random_inputs.c"))
    return [Source("", text, flags), *shared_libraries.create_standalone_runtime()]
