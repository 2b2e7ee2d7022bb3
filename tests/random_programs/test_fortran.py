"""Random Fortran programs print the same output as their baseline builds. SEEDS=FIRST:STOP selects
other seeds.
"""

import os

import pytest

from tests.support.programs import (
    FORCED_OPTIONS,
    compare_builds,
    compare_runs,
    require_tool,
    run_command,
)

from . import fortran_types
from .fortran import generate_program

SEEDS = range(*map(int, os.environ.get("SEEDS", "2:4").split(":")))
OPTIMIZATION_LEVELS = ("-O2", "-O3", "-O2", "-O1")
CHECK_FLAGS = (
    "-std=f2008",
    "-O0",
    "-finit-real=snan",
    "-ffpe-trap=invalid,zero,overflow",
    "-ftrapv",
)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_program_matches_baseline(seed, working_directory):
    require_tool("gfortran")
    (working_directory / "random.f90").write_text(generate_program(seed))
    arguments = (OPTIMIZATION_LEVELS[seed % 4], "random.f90", "-o")
    run_command("gfortran", *arguments, "baseline")
    run_command("sdfg-f90", *FORCED_OPTIONS, *arguments, "optimized")
    result = compare_runs()
    assert result.sum_counter("runs") > 0 and result.max_threads > 1


@pytest.mark.parametrize("seed", SEEDS)
def test_random_derived_type_program_matches_baseline(seed, working_directory):
    files = fortran_types.generate_program(seed)
    for name, text in files.items():
        (working_directory / name).write_text(text)
    options = (*FORCED_OPTIONS, "--sdfg-exclude=fill_all", "--sdfg-exclude=checksum_all")
    assert compare_builds("-O2", *files, options=options, host="gfortran").sum_counter("runs") > 0


@pytest.mark.parametrize("seed", SEEDS[:3])
def test_random_program_has_defined_behavior(seed, working_directory):
    require_tool("gfortran")
    modules, start, main = generate_program(seed).partition("program random")
    (working_directory / "modules.f90").write_text(modules)
    (working_directory / "main.f90").write_text(start + main)
    run_command("gfortran", *CHECK_FLAGS, "-fcheck=all", "-c", "modules.f90")
    # In the main program, -fcheck also makes libgfortran reject some valid empty results.
    run_command("gfortran", *CHECK_FLAGS, "main.f90", "modules.o", "-o", "checked")
    run_command("gfortran", "-O2", "modules.f90", "main.f90", "-o", "baseline")
    assert run_command("./checked") == run_command("./baseline")
