"""Random C programs print the same output as their baseline builds. SEEDS=FIRST:STOP selects other
seeds.
"""

import os

import pytest

from tests.support.programs import FORCED_OPTIONS, STRICT_OPTIONS, compare_builds
from tests.support.projects import compare_project

from . import factorizations, stencils
from .generator import generate_program

SEEDS = range(*map(int, os.environ.get("SEEDS", "0:5").split(":")))
FLAGS = (("-O2",), ("-O3",), ("-O1", "-fwrapv"))


@pytest.mark.parametrize("seed", SEEDS)
def test_random_program_matches_baseline(seed, working_directory):
    (working_directory / "random.c").write_text(generate_program(seed))
    is_forced = seed % 5 < 4
    result = compare_builds(
        *FLAGS[seed % 3], "random.c", options=FORCED_OPTIONS if is_forced else STRICT_OPTIONS
    )
    assert not is_forced or (result.sum_counter("runs") > 0 and result.max_threads > 1)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_time_loop_matches_baseline(seed, working_directory):
    files, sizes = stencils.generate_program(seed)
    result, _ = compare_project(files, sizes)
    assert result.sum_counter("runs") > 0


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_random_factorization_matches_baseline(seed, working_directory):
    (working_directory / "random.c").write_text(factorizations.generate_program(seed))
    assert compare_builds("-O2", "random.c").sum_counter("runs") > 0
