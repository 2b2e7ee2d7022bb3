"""An internal error at any link stage warns once, and leaves the other regions optimized."""

import sys
from pathlib import Path

import pytest

from tests.support.programs import read_report, run_command, run_unchecked, run_with_stats

SOURCES = {
    "main.c": """#include <stdio.h>
double values[50000];
void fill_values(void), scale_values(void);
int main(void) {
  fill_values(), scale_values();
  fwrite(values, 1, sizeof values, stdout);
  for (int i = 0; i < 50000; i++) values[i] = values[i] / 3 + i;
  fwrite(values, 1, sizeof values, stdout);
}
""",
    "fill.c": """extern double values[];
void fill_values(void) { for (int i = 0; i < 50000; i++) values[i] = 1 / (i + 0.5); }
""",
    "scale.c": """extern double values[];
void scale_values(void) { for (int i = 0; i < 50000; i++) values[i] /= 7; }
""",
}
# The C wrapper, with a fault injected into one method when it processes scale.c.
FAULTY_WRAPPER = """
import os, signal
from dataclasses import replace
from sdfg.drivers.wrapper import main_c
from sdfg.linkstage.planning.compile_region import RegionCompiler
from sdfg.linkstage.planning.planner import Planner
from sdfg.linkstage.program.merge_units import Program

def append_text(region, text):
    return replace(region, source=replace(region.source, text=region.source.text + text))

original = {method}
def inject_fault(self, first, *others):
    result = original(self, first, *others)
    is_affected = "scale" in (first if isinstance(first, str) else first.loc.file)
    return {fault} if is_affected else result
{method} = inject_fault
main_c()
"""
UNDEFINED_SYMBOL = "extern int missing; int *reference = &missing;"
FAULTS = {
    "merging units": ("Program._link_function", "1 // 0"),
    "cache key": ("Planner._compute_cache_key", "1 // 0"),
    "selecting regions": ("RegionCompiler.may_be_profitable", "1 // 0"),
    "crashed worker": ("RegionCompiler.try_compile", "os.kill(os.getpid(), signal.SIGKILL)"),
    "compiling": (
        "RegionCompiler._build_generated_region",
        "append_text(result, '#error injected')",
    ),
    "second link": (
        "RegionCompiler._build_generated_region",
        f"append_text(result, {UNDEFINED_SYMBOL!r})",
    ),
}


@pytest.fixture(scope="module")
def object_directory(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory := tmp_path_factory.mktemp("objects"))
        for name, text in SOURCES.items():
            Path(name).write_text(text)
        run_command("sdfg-cc", "-O2", "--sdfg-force", "-c", *SOURCES)
        run_command("gcc", "-O2", *SOURCES, "-o", "baseline")
    return directory


@pytest.mark.parametrize(("method", "fault"), FAULTS.values(), ids=FAULTS)
def test_internal_error_disables_only_affected_region(
    object_directory, working_directory, method, fault
):
    Path("wrapper.py").write_text(FAULTY_WRAPPER.format(method=method, fault=fault))
    objects = sorted(object_directory.glob("*.o"))
    # A cached plan would hide the fault.
    no_cache_option = f"--sdfg-save-temps={working_directory}"
    process = run_unchecked(sys.executable, "wrapper.py", no_cache_option, *objects)
    assert (process.returncode, process.stderr.count(b"warning: internal error")) == (0, 1)
    assert b"scale.c" in process.stderr.splitlines()[0] and b"more)" not in process.stderr
    result = run_with_stats("./a.out")
    assert result.output == run_command(object_directory / "baseline")
    expected_regions = {"fill.c:2", "main.c:7"}
    assert {entry["region"] for entry in result.regions if entry["runs"]} == expected_regions
    assert {
        line for line, entry in read_report("a.out").items() if entry["optimized"]
    } == expected_regions
