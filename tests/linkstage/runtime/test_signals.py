"""A non-local exit from a signal handler stops a threaded loop's workers, and later loops are still
threaded.
"""

from contextlib import chdir
from pathlib import Path

import pytest

from tests.support.programs import FORCED_OPTIONS, require_tool, run_command, run_with_stats

pytestmark = pytest.mark.fault_case

SOURCE = Path(__file__).parent / "programs" / "interrupted.c"
EXCEPTION_HELPERS = """
extern "C" void throw_exception() { throw 1; }
extern "C" void call_and_catch(void (*function)()) { try { function(); } catch (int) {} }
"""


@pytest.fixture(scope="module")
def build_directory(tmp_path_factory):
    require_tool("g++")
    with chdir(directory := tmp_path_factory.mktemp("signals")):
        Path("exceptions.cc").write_text(EXCEPTION_HELPERS)
        run_command("g++", "-c", "exceptions.cc")
        arguments = ("-O2", SOURCE, "exceptions.o", "-lstdc++")
        run_command("gcc", *arguments, "-o", "baseline")
        run_command("sdfg-cc", *FORCED_OPTIONS, *arguments, "-o", "optimized")
    return directory


@pytest.mark.parametrize(
    ("exit_method", "signal_source"),
    [
        *((name, "timer") for name in ("siglongjmp", "longjmp", "_longjmp", "__longjmp_chk")),
        ("throw", "timer"),
        ("exit", "timer"),
        ("siglongjmp", "alternate-stack"),
        ("siglongjmp", "fault"),
        ("throw", "fault"),
        ("exit", "fault"),
        ("return", "fault"),
    ],
)
def test_no_worker_stores_after_handler_exits(
    build_directory, working_directory, exit_method, signal_source
):
    expected = run_command(build_directory / "baseline", exit_method, signal_source)
    assert expected.startswith(b"late stores: 0\n")
    result = run_with_stats(
        build_directory / "optimized", exit_method, signal_source, thread_count=4
    )
    assert result.output == expected
    thread_counts = {region["threads"] for region in result.regions if region["runs"]}
    assert thread_counts == {4}
