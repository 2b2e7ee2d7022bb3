"""Regression programs, one per directory, that an unsound loop optimizer miscompiles."""

import os
from pathlib import Path

import pytest

from tests.support.programs import (
    FORCED_OPTIONS,
    compare_runs,
    require_tool,
    run_command,
    run_with_stats,
)

pytestmark = pytest.mark.fault_case

TRAP_DIRECTORY = Path(__file__).parent
TRAPS = sorted(directory.name for directory in TRAP_DIRECTORY.glob("*-*"))

# Every other trap must run generated code on several threads.
UNOPTIMIZED_TRAPS = {
    "c-fwrapv",
    "c-openmp-existing",
    "c-unsigned-wrap",
    "f-equivalence",
    "f-named-exit-cycle",
    "link-constant-global",
    "link-wrap",
}
FPGA_UNSUPPORTED_TRAPS = {"c-char-alias", "c-rounding-mode", "f-complex-arith"}
# HLS kernels compile slowly: a trap with a hundred kernels takes a minute.
SIMULATED_TRAPS = {
    "all": set(TRAPS),
    "none": set(),
    "some": {
        *("c-char-alias", "c-fusion-hazards", "c-narrow-counters", "c-row-overrun"),
        *("c-strict-c89", "f-associate", "f-do-concurrent", "f-implicit-typing"),
        *("f-openmp-dormant", "f-saved-locals", "f-use-and-host", "link-constant-global"),
        "link-weak-override",
    },
}["all" if "ALL_TRAPS" in os.environ else "none" if "NO_FPGA_TRAPS" in os.environ else "some"]


def build_trap(directory, output, *compiler):
    flags = (directory / "flags").read_text().split() if (directory / "flags").exists() else []
    sources = sorted(directory.glob("*.[cfF]")) + sorted(directory.glob("*.[fF]90"))
    sources.sort()
    if directory.name.startswith("f-"):
        sources.append(TRAP_DIRECTORY / "zz_sums.f90")
    objects = {source: f"{output}-{source.stem}.o" for source in sources}
    for source, object_name in objects.items():
        run_command(*compiler, "-O2", "-c", *flags, "-I", TRAP_DIRECTORY, source, "-o", object_name)
    link_command = (*compiler, *flags, *objects.values(), "-o", output, "-lm")
    run_command(*link_command)
    return link_command


@pytest.mark.parametrize("trap", TRAPS)
def test_trap_output_matches_baseline(trap, working_directory):
    has_fortran = any((TRAP_DIRECTORY / trap).glob("*.[fF]*"))
    host, wrapper = ("gfortran", "sdfg-f90") if has_fortran else ("gcc", "sdfg-cc")
    require_tool(host)
    build_trap(TRAP_DIRECTORY / trap, "baseline", host)
    link_command = build_trap(TRAP_DIRECTORY / trap, "optimized", wrapper, *FORCED_OPTIONS)
    result = compare_runs()
    assert trap in UNOPTIMIZED_TRAPS or (result.sum_counter("runs") > 0 and result.max_threads > 1)
    if trap not in SIMULATED_TRAPS:
        return
    run_command(
        *link_command, "--sdfg-target=fpga", "--sdfg-exclude=check.h", "--sdfg-exclude=zz_sums.f90"
    )
    simulation_result = run_with_stats("./optimized")
    assert simulation_result.output == result.output
    has_run = any(
        region["runs"] for region in simulation_result.regions if region["target"] == "fpga"
    )
    assert has_run or trap in UNOPTIMIZED_TRAPS | FPGA_UNSUPPORTED_TRAPS


@pytest.mark.parametrize("prefix", ["c-", "f-", "link-"])
def test_at_most_30_percent_of_traps_are_unoptimized(prefix):
    traps = {trap for trap in TRAPS if trap.startswith(prefix)}
    assert len(UNOPTIMIZED_TRAPS & traps) <= 0.3 * len(traps)
