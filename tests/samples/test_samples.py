"""Each sample, built by its Makefile with defaults, is optimized and matches its baseline."""

import shutil

import pytest

from tests.support.programs import (
    PROJECT_ROOT,
    compare_runs,
    read_report,
    require_tool,
    run_command,
)

pytestmark = pytest.mark.slow

# For each sample, its problem size and a remark that its report must contain.
SAMPLES = {
    "alloy_spectrum": (600, "threaded"),
    "column_mixing": (90, "private rhs"),
    "heat": (700, "reduction of largest"),
    "image_filter": (600, "vectorized"),
    "kmeans": (20000, "tiled"),
    "nbody": (700, "vectorized across its inner loops"),
    "pagerank": (60000, "threaded"),
    "regression": (300, "tiled"),
    "shallow_water": (400, "vectorized"),
    "cloud_physics": (90, "threaded"),
    "heat_exchanger": (200, "threaded"),
    "multiblock_flow": (200, "threaded"),
    "ocean_gyre": (300, "threaded"),
    "plate_vibration": (30, "threaded"),
    "reaction_diffusion": (400, "fused"),
    "seismic_wave": (90, "vectorized"),
    "steam_pipe": (20000, "vectorized"),
    "phase_front": (100000, "contracted cube"),
    "plate_cooling": (700, "tiled in time"),
    "factor_model": (200, "tiled"),
    "yield_curves": (1000, "private curvature"),
    "tumour_growth": (700, "tiled in time"),
    "flood_plain": (500, "fused in tiles"),
    "own_pass": (700, "threaded"),
}


def test_every_sample_is_listed():
    assert {path.parent.name for path in PROJECT_ROOT.glob("samples/*/Makefile")} == set(SAMPLES)


@pytest.mark.parametrize("name", SAMPLES)
def test_sample_is_optimized_and_matches_baseline(name, working_directory):
    require_tool("make")
    size, expected_remark = SAMPLES[name]
    if any((PROJECT_ROOT / "samples" / name).glob("*.f*")):
        require_tool("gfortran")
    for program, c_compiler, fortran_compiler in (
        ("baseline", "gcc", "gfortran"),
        ("optimized", "sdfg-cc", "sdfg-f90"),
    ):
        shutil.copytree(PROJECT_ROOT / "samples" / name, "build")
        run_command(
            "make",
            "-B",
            "-C",
            "build",
            f"CC={c_compiler}",
            f"FC={fortran_compiler}",
            SDFGFLAGS="--sdfg-strict",
        )
        shutil.move(f"build/{name}", program)
        shutil.rmtree("build")
    compare_runs("9", "2")
    assert compare_runs(str(size), "3").max_threads > 1
    entries = read_report("optimized").values()
    assert any(
        expected_remark in variant["done"]
        for entry in entries
        for variant in (entry, *entry["elsewhere"])
    )


@pytest.mark.parametrize(
    "name", sorted(path.name for path in PROJECT_ROOT.glob("samples/one_routine/*"))
)
def test_single_routine_version_matches_sample_output(name, working_directory):
    require_tool("make")
    require_tool("gfortran")
    shutil.copytree(PROJECT_ROOT / "samples" / name, "build")
    run_command("make", "-B", "-C", "build", "CC=gcc", "FC=gfortran", "CFLAGS=-O1", "FFLAGS=-O1")
    (source,) = (PROJECT_ROOT / "samples/one_routine" / name).iterdir()
    run_command("gfortran", "-O1", source, "-o", "whole")
    assert run_command("./whole", "40", "3") == run_command(f"build/{name}", "40", "3")
