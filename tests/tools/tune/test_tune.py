"""`sdfg tune`: the search, the validation of candidates, and the stability of nest keys."""

import re
from pathlib import Path

import pytest

from sdfg.linkstage.planning.tuning_file import read_tuning_file
from sdfg.passes.core.tuning_parameters import TuningParameters
from sdfg.passes.loops.apply_tuning import compute_nest_key
from sdfg.tools.replan import InspectedBinary
from sdfg.tools.tune import command as tune
from sdfg.tools.tune.trials import Trial
from tests.passes.harness import optimize_kernel
from tests.support.programs import (
    PROJECT_ROOT,
    run_command,
    run_unchecked,
    run_with_stats,
)
from tests.support.projects import create_c_main
from tests.support.python_kernels import run_script
from tests.support.smoothing import SMOOTH_C, SMOOTH_FORTRAN, build_optimized

# The fork warning is about pytest-xdist's threads.
pytestmark = [pytest.mark.filterwarnings("ignore:.*use of fork"), pytest.mark.slow]
FORMAT_1_TUNING_FILE = PROJECT_ROOT / "tests/tools/tune/schedules_1.toml"
REPEATED_CALL_PROGRAM = SMOOTH_C | create_c_main(
    "for (int t = 0; t < 50; t++) call(n, a, b);",
    "void smooth(int, const double *, double *); __typeof__(smooth) *volatile call = smooth;",
)
SMOOTH_PYTHON = """
    @sdfg.kernel
    def loops(source, to):
        for i in range(1, to.shape[0] - 1):
            for j in range(1, to.shape[1] - 1):
                to[i, j] = 0.25 * (source[i - 1, j] + source[i, j + 1])

    @sdfg.kernel
    def slices(source, to):
        to[1:-1, 1:-1] = 0.25 * (source[:-2, 1:-1] + source[1:-1, 2:])

    {}(np.ones((50, 50)), np.ones((50, 50)))
"""


def is_unrolled():
    return any(b"max-unroll-times=7" in path.read_bytes() for path in Path("temps").glob("*.c"))


@pytest.mark.parametrize("files", [SMOOTH_C, SMOOTH_FORTRAN], ids=["c", "fortran"])
def test_stored_entry_matches_nest_in_c_and_fortran(files, working_directory):
    """Nest keys must be stable: a changed key invalidates users' tuning files."""
    build_optimized(files, f"--sdfg-schedules={FORMAT_1_TUNING_FILE}", "--sdfg-save-temps=temps")
    assert is_unrolled()
    result = run_with_stats("./optimized")
    assert result.sum_counter("runs") and result.output == run_command(
        "./optimized", SDFG_DISABLE=1
    )


@pytest.mark.parametrize("kernel", ["loops", "slices"])
def test_stored_entry_matches_nest_in_python(kernel, working_directory):
    flags = f"--sdfg-schedules={FORMAT_1_TUNING_FILE} --sdfg-save-temps=temps"
    run_script(SMOOTH_PYTHON.format(kernel), SDFGFLAGS=flags)
    assert is_unrolled()


def test_distinct_nests_have_distinct_keys():
    values = (
        "b[i]",
        "b[i] + c[i]",
        "b[i] * c[i]",
        "b[i] + b[i + 1]",
        "b[i] + b[i + 2]",
        "b[2 * i]",
    )
    nests = (
        optimize_kernel(f"for (int i = 0; i < n; i++) a[i] = {x};", "add_guards") for x in values
    )
    assert len(set(map(compute_nest_key, nests))) == len(values)


@pytest.fixture
def tune_with_mock_clock(working_directory, monkeypatch, compilation):
    """Return a function that tunes with real runs and mock timings, in which the flag `fast_flag`
    halves the time.
    """

    def run_search(fast_flag, corrupt_trial=lambda trial: None):
        build_optimized(REPEATED_CALL_PROGRAM)
        real_trial = tune.run_trial
        real_library = tune.PreloadBuilder.build_library
        flags = []
        warnings = []

        def record_library_flags(self, regions, directory):
            flags[:] = [flag for region in regions.values() for flag in region.source.flags]
            return real_library(self, regions, directory)

        def run_mock_trial(command, directory, preload_library, timeout):
            trial = real_trial(command, directory, preload_library, timeout)
            is_fast = preload_library and any(flag.endswith(fast_flag) for flag in flags)
            for region in trial.regions:
                region["seconds"] = (region["region"] == "k.c:2") * (0.5 if is_fast else 1)
            if is_fast:
                corrupt_trial(trial)
            return Trial(trial.status, 1, trial.regions, trial.results)

        monkeypatch.setattr(tune.PreloadBuilder, "build_library", record_library_flags)
        monkeypatch.setattr(tune, "run_trial", run_mock_trial)
        program = InspectedBinary.from_path(Path("optimized"), warnings.append)
        return tune.Tuner(program, ["./optimized"], 200, print).tune(), warnings

    return run_search


def test_search_finds_fastest_candidate(tune_with_mock_clock):
    entries, warnings = tune_with_mock_clock("max-unroll-times=4")
    assert list(entries) == list(read_tuning_file(FORMAT_1_TUNING_FILE))
    assert [entry.parameters for entry in entries.values()] == [TuningParameters(unroll=4)]
    assert not warnings


def test_faster_candidate_with_different_results_is_rejected(tune_with_mock_clock):
    entries, warnings = tune_with_mock_clock(
        "max-unroll-times=4", lambda trial: trial.results.update({0: b"other"})
    )
    assert not entries
    assert "the results differ with a candidate for k.c:2" in warnings[0]


def test_nondeterministic_outputs_are_not_compared():
    first, second, matching_trial, differing_trial = (
        Trial(0, 1, [], {0: clock, "out.dat": digest})
        for clock, digest in ((b"1", b"x"), (b"2", b"x"), (b"3", b"x"), (b"1", b"y"))
    )
    assert matching_trial.matches_baseline(first, second) and not differing_trial.matches_baseline(
        first, second
    )


def test_tuning_preserves_entries_of_other_programs(working_directory):
    build_optimized(REPEATED_CALL_PROGRAM)
    Path("s.toml").write_text("format = 1\n[nest.other]\nlanes = 16\n")
    process = run_unchecked(
        "sdfg", "tune", "--budget=5", "-o", "s.toml", "--", "./optimized", "400"
    )
    assert re.search(rb"k.c:2: .* other schedules", process.stdout) and not process.stderr
    assert read_tuning_file("s.toml")["other"].parameters == TuningParameters(lanes=16)
