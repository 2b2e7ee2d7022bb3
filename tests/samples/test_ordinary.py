"""Each program in samples/ordinary matches its baseline, and gets the transformations that its
speed-up depends on.
"""

import pytest

from tests.support.programs import PROJECT_ROOT, STRICT_OPTIONS, compare_builds, read_report
from tests.support.projects import collect_remarks

pytestmark = pytest.mark.slow

# For each program, its command-line arguments and the remarks that its report must contain.
PROGRAMS = {
    "channel_flow": ("60 3", "unrolled", "peeled at its ends", "vectorized"),
    "digit_network": ("200 1", "tiled"),
    "escape_times": ("200 99", "vectorized across its inner loops"),
    "groundwater": ("600 3", "run as a wavefront", "reduction of change"),
    "liquid_argon": ("500 3", "filtered by vectors"),
    "microwave_cavity": ("50 9", "tiled in time"),
    "option_book": ("99 200", "threaded"),
    "panel_method": ("300 2", "threaded"),
    "signal_match": ("700 3", "run as a wavefront"),
    "smoke_plume": ("200 3", "peeled at its ends"),
    "tide_gauge": ("9000 300", "vectorized across its inner loops"),
    "truss_solver": ("20 3", "threaded", "fused"),
}
SAMPLE_DIRECTORY = PROJECT_ROOT / "samples/ordinary"


def test_every_program_is_listed():
    assert {path.name for path in SAMPLE_DIRECTORY.iterdir()} == set(PROGRAMS)


@pytest.mark.parametrize("name", PROGRAMS)
def test_program_is_optimized_and_matches_baseline(name, working_directory):
    arguments, *expected_remarks = PROGRAMS[name]
    (source,) = (SAMPLE_DIRECTORY / name).iterdir()
    host = "gcc" if source.suffix == ".c" else "gfortran"
    result = compare_builds(
        "-O2", source, options=STRICT_OPTIONS, args=arguments.split(), host=host
    )
    assert result.sum_counter("runs") > 0
    assert collect_remarks(read_report("optimized")) >= set(expected_remarks)
