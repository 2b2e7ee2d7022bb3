"""The instrumented code for --sdfg-verify: a region as lifted and as optimized, each logging its
stores to the run time. runtime/checks/verify.c runs both beside the real region.
"""

import os
from collections.abc import Hashable
from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.expressions import Const, Memlet, Var
from sdfg.ir.nodes import Allocate, Assume, Body, Call, Location, Loop, Node, Schedule, Tasklet
from sdfg.ir.section_format import format_c_string
from sdfg.ir.types import SLOT_BYTES, Type
from sdfg.ir.walk import rewrite, sort_vars
from sdfg.linkstage.targets.c.statements import emit_block
from sdfg.linkstage.targets.cpu import emit as cpu
from sdfg.linkstage.targets.frame import Frame
from sdfg.linkstage.toolchain.compile_sources import COMMON_FLAGS, Source, create_region_source
from sdfg.passes.analysis.accesses import get_array_name, get_subscripts
from sdfg.passes.analysis.points_to import PointsToAnalysis
from sdfg.passes.analysis.rounding import allows_inexact_results
from sdfg.passes.core.region import Region

REFERENCE_FLAGS = (*COMMON_FLAGS, "-ffp-contract=off", "-fno-strict-aliasing", "-frounding-math")
_FORTRAN_SUFFIXES = (".f", ".for", ".ftn", ".fpp", ".f77", ".f90", ".f95", ".f03", ".f08")


def serialize_loops(region: Region) -> Region:
    def serialize_loop(node: Node) -> Body:
        if isinstance(node, Loop) and node.schedule is not Schedule.SEQUENTIAL:
            node = replace(node, schedule=Schedule.SEQUENTIAL, remarks=())
        return (node,)

    return replace(
        region,
        prologue=rewrite(region.prologue, serialize_loop),
        body=rewrite(region.body, serialize_loop),
    )


def emit_site(name: str, loc: Location, type: Type, rank: int = 0, is_dead: bool = False) -> str:
    """Return the declaration of an `sdfg_access_site` called `sdfg_here`, for an access of `type`
    to `name` at `loc`.
    """
    kind = "SDFG_SIGNED" if type.is_signed else "SDFG_UNSIGNED"
    kind = "SDFG_FLOATING" if type.is_floating else kind
    kind = "SDFG_POINTER" if type is Type.PTR else kind
    strings = ", ".join(format_c_string(os.fsencode(text)) for text in (str(loc), name))
    facts = (
        type.size,
        type.component.size,
        rank,
        loc.file.lower().endswith(_FORTRAN_SUFFIXES),
        is_dead,
    )
    fields = ", ".join((strings, kind, *(f"{fact:d}" for fact in facts)))
    return f"static sdfg_access_site sdfg_here = {{{fields}}};"


class StoreLogger(cpu.RegionWriter):
    def __init__(self, region: Region, dead_pointers: frozenset[Hashable] = frozenset()) -> None:
        """Create a writer for `region`. The arrays of `dead_pointers` are not read after the
        region.
        """
        super().__init__(region, tracks_sqrt=False, has_vector_math=False)
        self._dead_pointers, self._origins = dead_pointers, PointsToAnalysis.from_region(region)
        self._restrict_pointers = set()

    def emit_statement(self, node: Node) -> list[str]:
        c = self._c
        match node:
            case Tasklet(target=Memlet() as target):
                is_dead = bool(self._dead_pointers & self._origins.get_objects(target.base))
                index = ", ".join(map(c.print, get_subscripts(target))) or "0"
                site_declaration = emit_site(
                    get_array_name(target),
                    node.loc,
                    target.type,
                    len(get_subscripts(target)),
                    is_dead,
                )
                log_call = (
                    f"sdfg_record_store(&{c.print(target)}, &sdfg_here, (long[]){{{index}}});"
                )
                return emit_block("", [site_declaration, log_call, *super().emit_statement(node)])
            case Call(function="sdfg_store_if_changed", args=(address, _, value)):
                log_call = f"sdfg_record_store({c.print(address)}, &sdfg_here, 0);"
                return emit_block(
                    "",
                    [
                        emit_site("a scalar", node.loc, value.type),
                        log_call,
                        *super().emit_statement(node),
                    ],
                )
            case Call(
                function="sdfg_record_result" | "sdfg_compare_result",
                args=(result_index, Var() as var),
            ):
                call = f"{node.function}({c.print(result_index)}, &{c.get_name(var)}, &sdfg_here);"
                return emit_block("", [emit_site(var.shown, node.loc, var.type), call])
            case Assume():
                if node.high - node.low >= Type.U64.max_value:
                    return []
                assumed_value = f"(__int128)({c.print(build.cast(node.value, Type.I64))})"
                return [
                    f"if ({assumed_value} < {node.low}"
                    f" || {assumed_value} > {node.high}) sdfg_abort_check();"
                ]
        return super().emit_statement(node)

    def _emit_allocation(self, node: Allocate) -> str:
        name = self._c.get_name(node.pointer)
        owner = f"char {name}_own_ __attribute__((cleanup(sdfg_unregister_array)))"
        registration = f"sdfg_register_array({name}, {self._c.print(node.size)})"
        return f"{super()._emit_allocation(node)} {owner} = {registration};"


def build_result_checks(region: Region, frame: Frame) -> tuple[Body, Body]:
    """Return the calls that record the expected scalar results of `region`, and the calls that
    compare against them.
    """
    results = [
        var for var in sort_vars(region.live_out) if var in frame.slots or var in frame.statics
    ]
    expect_calls, compare_calls = (
        tuple(
            Call(function, (Const(index), var), None, region.loc)
            for index, var in enumerate(results)
        )
        for function in ("sdfg_record_result", "sdfg_compare_result")
    )
    return expect_calls, compare_calls


def emit_checks(
    lifted_region: Region, final_region: Region, frame: Frame
) -> tuple[str, tuple[Source, ...]]:
    """Return the symbol and the sources of an `sdfg_checks` table that compares `final_region` with
    `lifted_region`.
    """
    expect_calls, compare_calls = build_result_checks(final_region, frame)
    empty_region = replace(
        final_region, body=(), epilogue=(), live_out=frozenset(), flops_and_bytes=()
    )
    writers = [
        StoreLogger(
            replace(lifted_region, epilogue=expect_calls), frozenset(final_region.facts.temporaries)
        ),
        StoreLogger(replace(empty_region, prologue=compare_calls)),
        *(
            []
            if final_region.settings.target.has_device_memory
            else [StoreLogger(serialize_loops(replace(final_region, flops_and_bytes=())))]
        ),
    ]
    read_only_frame = replace(frame, writes_results=False)
    symbols, sources = zip(
        *(
            create_region_source(x.emit_file(read_only_frame), (*REFERENCE_FLAGS, "-O1"))
            for x in writers
        ),
        strict=True,
    )
    is_inexact = allows_inexact_results(lifted_region, reference_has_vector_math=False)
    fields = (SLOT_BYTES * len(frame.slots), len(expect_calls), is_inexact)
    location = format_c_string(os.fsencode(str(final_region.loc)))
    table = (
        f'#include "sdfg.h"\nint {", ".join(f"{x}(void *)" for x in symbols)};\nconst sdfg_checks'
        f" SDFG_REGION = {{{location}, {', '.join(f'{x:d}' for x in fields)},"
        f" {', '.join(symbols)}}};\n"
    )
    symbol, source = create_region_source(table, COMMON_FLAGS)
    return symbol, (*sources, source)
