"""The link cache: incremental rebuilds, concurrent links, interrupted links and corrupt entries."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests.support.programs import FORCED_OPTIONS, compare_runs, run_command
from tests.support.projects import (
    build_project,
    compile_objects,
    count_region_runs,
    create_c_main,
    write_sources,
)

pytestmark = pytest.mark.slow

FOR_I = "for (int i = 0; i < n; i++)"
FILES = {
    "bend.c": "double bend(double x) { return x * x + 1; }",
    "user.c": f"double bend(double); void user(int n, double *x) {{ {FOR_I} x[i] = bend(x[i]); }}",
    "apart.c": f"void apart(int n, double *x) {{ {FOR_I} x[i] = x[i] / 3; }}",
} | create_c_main(
    f'{FOR_I} c[i] -= 1;\nputs(""); user(n, a); puts(""); apart(n, b);',
    "void user(int, double *), apart(int, double *);",
)
LINK_COMMAND = ("sdfg-cc", *FORCED_OPTIONS, *(f"optimized-{Path(name).stem}.o" for name in FILES))


@pytest.fixture(autouse=True)
def cache_directory(working_directory, monkeypatch):
    monkeypatch.setenv("SDFG_CACHE_DIR", str(working_directory / "cache"))
    return working_directory / "cache"


def test_only_regions_depending_on_changed_file_are_rebuilt(cache_directory):
    build_project(FILES)
    old_entries = set(cache_directory.iterdir())
    build_project(FILES | {"bend.c": "double bend(double x) { return x * x + 2; }"})
    assert count_region_runs(compare_runs()) == 1
    new_entries = set(cache_directory.iterdir()) - old_entries
    (plan,) = (path for path in new_entries if path.suffix == ".plan")
    assert b"user.c" in plan.read_bytes()
    assert sum(path.suffix == ".o" for path in new_entries) == 2  # The region and the hook table.


def test_concurrent_links_share_empty_cache(cache_directory):
    write_sources(FILES)
    compile_objects(FILES, True)
    links = [subprocess.Popen([*LINK_COMMAND, "-o", f"optimized{number}"]) for number in range(4)]
    assert [link.wait() for link in links] == [0] * 4
    assert len({Path(f"optimized{number}").read_bytes() for number in range(4)}) == 1
    assert not list(cache_directory.glob("*.part"))
    run_command("gcc", *compile_objects(FILES, False), "-o", "baseline")
    os.rename("optimized0", "optimized")
    assert count_region_runs(compare_runs()) == 1


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_interrupted_link_leaves_valid_program_or_none(
    signal_number, cache_directory, working_directory
):
    write_sources(FILES)
    run_command("gcc", *compile_objects(FILES, False), "-o", "baseline")
    compile_objects(FILES, True)
    # The tests may run as a shell's background job, which ignores SIGINT.
    command = [
        "env",
        "--default-signal=INT",
        f"TMPDIR={working_directory}",
        *LINK_COMMAND,
        "-o",
        "optimized",
    ]
    link = subprocess.Popen(command)
    while not any(cache_directory.glob("*.plan")) and link.poll() is None:
        time.sleep(0.005)
    link.send_signal(signal_number)
    assert link.wait() != 0
    if signal_number == signal.SIGKILL:
        compare_runs()
    else:
        assert not Path("optimized").exists()
    run_command(*LINK_COMMAND, "-o", "optimized")
    assert count_region_runs(compare_runs()) == 1


def test_corrupt_cache_entries_are_rebuilt(cache_directory):
    build_project(FILES)
    for path in cache_directory.glob("*.*"):
        path.write_bytes(path.read_bytes()[:40])
    run_command(*LINK_COMMAND, "-o", "optimized")
    assert count_region_runs(compare_runs()) == 1
