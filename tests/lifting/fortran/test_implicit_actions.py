"""Lifting preserves implicit initialization, deallocation and association, which gfortran's dump
omits.
"""

from pathlib import Path

import pytest

from tests.support.programs import (
    FORCED_OPTIONS,
    compare_runs,
    read_report,
    require_tool,
    run_command,
)

pytestmark = pytest.mark.fault_case

PROGRAM_DIRECTORY = Path(__file__).with_name("implicit_actions")


@pytest.mark.parametrize("name", ["initialization", "lifetime", "association"])
def test_output_matches_baseline_and_marked_loops_are_optimized(name, working_directory):
    require_tool("gfortran")
    source = PROGRAM_DIRECTORY / f"{name}.f90"
    for compiler, output in (
        (("gfortran",), "baseline"),
        (("sdfg-f90", *FORCED_OPTIONS), "optimized"),
    ):
        run_command(*compiler, "-O2", "-c", PROGRAM_DIRECTORY / "a_types.f90")
        run_command(*compiler, "-O2", source, "a_types.o", "-o", output)
    executed_regions = {region["region"] for region in compare_runs().regions if region["runs"]}
    lines = enumerate(source.read_text().splitlines(), 1)
    expected_regions = {
        f"{source}:{number}" for number, line in lines if line.endswith("! generated")
    }
    report = read_report("optimized")
    assert not {
        loop: report[loop]["reason"] for loop in expected_regions if not report[loop]["optimized"]
    }
    assert expected_regions & executed_regions
