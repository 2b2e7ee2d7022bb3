"""Replanning a linked program from its stored SDFGs."""

from pathlib import Path

import pytest

from sdfg.tools import replan
from tests.support.smoothing import SMOOTH_C, build_optimized

pytestmark = pytest.mark.usefixtures("working_directory")


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_replanning_reproduces_linked_regions(target, compilation):
    build_optimized(SMOOTH_C, f"--sdfg-target={target}")
    program = replan.InspectedBinary.from_path(Path("optimized"), pytest.fail)
    with replan.open_cache() as link_cache:
        function_names = [
            region.function
            for unit in program.create_planner().plan_units(link_cache)
            for region in unit.plan.regions
        ]
    assert function_names and program.binary.read_symbols().keys() >= set(function_names)
