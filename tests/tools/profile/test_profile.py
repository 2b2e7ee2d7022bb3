"""`sdfg profile`: flop and byte counts, failed guards, and hotspots outside generated code."""

import json
import re
from pathlib import Path

import pytest

from tests.support.programs import STRICT_OPTIONS, run_command, run_unchecked
from tests.support.projects import create_c_main
from tests.support.smoothing import THREE_CALL_PROGRAM, build_optimized

pytestmark = pytest.mark.usefixtures("working_directory")
UNLIFTED_PROGRAM = {
    "main.c": """
        int main(void) {
          unsigned sum = 0;
          for (int i = 0; i < 10; i++) sum += rand();
          for (int i = 0; i < 20000000; i++)
            sum += rand();
          return printf("%u\\n", sum) < 0 ? 1 : 3;
        }"""
}


def test_profile_counts_flops_bytes_and_failed_guards():
    build_optimized(THREE_CALL_PROGRAM)
    text = run_command("sdfg", "profile", "-o", "p.json", "--", "./optimized", "102").decode(
        "latin-1"
    )
    assert re.search(r"\nk.c:2 .*\n  guard failed 1 time: no overlap", text)
    profile = json.loads(Path("p.json").read_text())
    (region,) = (entry for entry in profile["regions"] if entry["region"] == "k.c:2")
    point_count = 2 * 100 * 100
    assert region["gflops"] * region["seconds"] * 1e9 == pytest.approx(2 * point_count)
    assert region["gbytes"] * region["seconds"] * 1e9 == pytest.approx(16 * point_count)
    thread_count = profile["limits"]["threads"]
    assert 0 < profile["limits"]["gflops"] < 1000 * thread_count, "its loop was optimized away"


@pytest.mark.parametrize("flags", [["-g"], []], ids=["lines", "symbols"])
def test_profile_reports_hottest_unlifted_loop(flags):
    build_optimized(UNLIFTED_PROGRAM, *flags, base_options=STRICT_OPTIONS)
    process = run_unchecked("sdfg", "profile", "--", "./optimized")
    assert process.returncode == 3
    hotspots = process.stdout.decode().partition("unoptimized loops")[2]
    assert re.search(r"main.c:4:3: note: main: not lifted: it calls rand", hotspots)
    assert ("main.c:3:" in hotspots) == (not flags)


def test_missing_program_is_reported():
    process = run_unchecked("sdfg", "profile", "--", "./nothing")
    assert (process.returncode, b"./nothing: no such program" in process.stderr) == (1, True)


def test_profile_counts_grid_bytes_in_every_time_step():
    sweep = "for (int i = 0; i < n * n; i++) a[i] *= 0.5;"
    build_optimized(create_c_main(f"for (int t = 0; t < 8; t++) {{ {sweep} b[t] = a[5]; }}"))
    run_command("sdfg", "profile", "-o", "p.json", "--", "./optimized", "100")
    (region,) = json.loads(Path("p.json").read_text())["regions"]
    assert region["gbytes"] * region["seconds"] * 1e9 == pytest.approx(8 * 16e4, rel=0.01)
