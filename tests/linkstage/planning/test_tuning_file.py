"""Reading, writing and applying the tuning file."""

import re
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sdfg.linkstage.planning.tuning_file import TuningEntry, format_tuning_file, read_tuning_file
from sdfg.passes.core.tuning_parameters import PARAMETER_RANGES, TuningParameters
from sdfg.passes.loops.apply_tuning import compute_nest_key
from sdfg.passes.pipelines import OPTIONAL_PASSES
from tests.passes.harness import optimize_kernel
from tests.support.programs import (
    read_report,
    run_unchecked,
)
from tests.support.projects import create_c_main, write_sources
from tests.support.smoothing import SMOOTH_C, build_optimized

pytestmark = pytest.mark.slow


def test_edited_tuning_file_invalidates_cache(working_directory):
    code = "for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) for (int k = 0; k < n; k++)"
    code += " c[i * n + j] += a[i * n + k] * b[k * n + j];"
    key = compute_nest_key(optimize_kernel(code, "follow_schedules"))
    for skipped_passes, is_tiled in (([], True), (["tile_contractions", "jam_lanes"], False)):
        Path("s.toml").write_text(
            f"\ufeffformat = 1\r\n[nest.{key}]\r\nskip = {skipped_passes}\r\n"
        )
        build_optimized(create_c_main(code), "--sdfg-schedules=s.toml")
        assert ("tiled" in read_report("optimized")["main.c:1"]["done"]) == is_tiled


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format = 2", "needs the line `format = 1`"),
        ("format = 1\n[nest.x\n", "at line 2"),
        ("format = 1\n[nest.x]\nlanes = 7", "nest.x: lanes must be from 8"),
        ("format = 1\n[nest.x]\nskip = ['add_guards']", "nest.x: skip must list some of"),
        ("format = 1\n[nest.x]\ntile = 3", "nest.x: tile is none of"),
    ],
)
def test_invalid_tuning_file_is_reported_with_reason(text, message, working_directory):
    write_sources(SMOOTH_C | {"s.toml": text})
    process = run_unchecked("sdfg-cc", "-O2", "--sdfg-schedules=s.toml", *SMOOTH_C)
    assert process.returncode == 1 and re.search(f"s.toml: .*{message}", process.stderr.decode())


_TUNING_PARAMETERS = st.builds(
    TuningParameters,
    st.lists(st.sampled_from(OPTIONAL_PASSES)).map(tuple),
    **{
        name: st.sampled_from([0, values[0], values[-1]])
        for name, values in PARAMETER_RANGES.items()
    },
)


@given(st.dictionaries(st.text(), st.builds(TuningEntry, _TUNING_PARAMETERS, st.text())))
def test_tuning_file_round_trips(tmp_path_factory, entries):
    path = tmp_path_factory.getbasetemp() / "schedules.toml"
    path.write_text(text := format_tuning_file(entries))
    assert tomllib.loads(text)["format"] == 1
    assert read_tuning_file(path) == entries
