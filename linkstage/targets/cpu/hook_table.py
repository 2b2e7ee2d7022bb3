"""The C code that a program needs beside its regions: the hook functions, the region table and the
run time.
"""

import json
import re
from collections import defaultdict
from collections.abc import Sequence

from sdfg.ir.nodes import FLAG_FORCED, FLAG_ON
from sdfg.ir.section_format import emit_section_c, format_c_string
from sdfg.linkstage.program.elf import Binary
from sdfg.linkstage.results.plan import GeneratedRegion, ScopeAction
from sdfg.linkstage.targets.cpu.backend import CpuBackend
from sdfg.linkstage.toolchain.compile_sources import (
    COMMON_FLAGS,
    Source,
    create_runtime_source,
    read_runtime_files,
)
from sdfg.linkstage.toolchain.x86_extensions import emit_guard

_HANDLER_INSTALLERS = rb"(signal|sigaction|sigset|signal_sub)[\0@]"
_NONLOCAL_JUMPS = rb"longjmp|__cxa_throw"
_LARGE_LOOP_CYCLES = 1_000_000


def create_support_sources(
    regions: Sequence[GeneratedRegion],
    actions: Sequence[ScopeAction],
    features: Sequence[str],
    report: bytes,
    binary: Binary | None = None,
) -> list[Source]:
    """Return the sources of the hook table, with `report` embedded, and of the run time. They are
    compiled for the baseline processor, since they test for `features`.
    """
    flags = (*COMMON_FLAGS, "-O2")
    hooks = _emit_hook_table(regions, actions, features)
    hooks += _define_fault_forwarding(binary) if binary else ""
    return [
        Source("hooks", hooks + emit_section_c(report), flags),
        create_runtime_source(flags),
        *(
            [Source("verify", read_runtime_files(("checks/values.c", "checks/verify.c")), flags)]
            if any(region.checks_symbol for region in regions)
            else []
        ),
    ]


def _define_fault_forwarding(binary: Binary) -> str:
    """Return the C definition of the work threshold above which a threaded loop forwards hardware
    faults, which costs system calls.

    It is 0 if `binary` installs signal handlers and can jump out of them. If a handler can only
    exit, or in a library, only large loops forward faults.
    """
    has_handlers = re.search(_HANDLER_INSTALLERS, binary.symbol_names)
    if not (has_handlers or binary.is_shared_library):
        return ""
    may_jump = has_handlers and re.search(_NONLOCAL_JUMPS, binary.symbol_names)
    return f"double sdfg_fault_forwarding_work = {0 if may_jump else _LARGE_LOOP_CYCLES};\n"


def _emit_hook_table(
    regions: Sequence[GeneratedRegion],
    actions: Sequence[ScopeAction],
    features: Sequence[str],
) -> str:
    lines = ["#include <cpuid.h>"] if features else []
    lines += ['#include "sdfg.h"', "", "int sdfg_cpu_is_supported(void) {"]
    lines += (f"  {line}" for line in emit_guard(features))
    lines += ["  return 1;", "}", ""]
    entries = []
    # Each hook makes its calls in priority order, until one has run the statements.
    hook_calls = defaultdict[tuple[str, str, int], list[tuple[int, str]]](list)
    # A data scope needs its hooks to run regardless of the trip count.
    forced_flags = {action.flag for action in actions} | {
        region.flag for region in regions if region.is_forced or region.keeps_arrays_on_device
    }
    for index, region in enumerate(regions):
        lines.append(f"int {region.function}(void *frame);")
        name = format_c_string(json.dumps(str(region.loc)).encode())
        target_fields = (
            ""
            if region.target == CpuBackend.name
            else f", {format_c_string(region.target.encode())}"
        )
        if region.is_offloaded:
            target_fields += f", {region.function}, {region.keeps_arrays_on_device:d}"
        entries.append(f"  {{{region.function}, &{region.flag}, {name}{target_fields}}},")
        priority, entry = (
            (1, "sdfg_offload_region") if region.is_offloaded else (3, "sdfg_enter_region")
        )
        call = f"{entry}(&sdfg_regions[{index}], frame)"
        if region.checks_symbol:
            lines.append(f"extern const sdfg_checks {region.checks_symbol};")
            call = (
                f"sdfg_verify_region(&{region.checks_symbol}, {entry}, &sdfg_regions[{index}],"
                " frame)"
            )
        hook_calls[region.hook, region.flag, region.frame_bytes].append((priority, call))
    for action in actions:
        lines += [f"int {action.function}(void *frame);"] if action.source else []
        release_on_failure = " || (sdfg_device_release(), 0)" if action.fetched_arrays else ""
        call = f"({action.function}({'frame' if action.source else ''}){release_on_failure}, 0)"
        hook_calls[action.hook, action.flag, action.frame_bytes].append(
            (0 if action.runs_before_region else 2, call)
        )
    for (hook, flag, frame_bytes), calls in hook_calls.items():
        lines += [
            f"char {flag} = {FLAG_FORCED if flag in forced_flags else FLAG_ON};",
            # Fortran can take the result only from the frame, where it follows the slots.
            f"int {hook}(char *frame) {{ return *(int *)(frame + {frame_bytes}) ="
            f" {' ?: '.join(call for _, call in sorted(calls))}; }}",
        ]
    lines += ["", "sdfg_region sdfg_regions[] = {", *entries, "};"]
    return "\n".join([*lines, f"int sdfg_region_count = {len(regions)};", ""])
