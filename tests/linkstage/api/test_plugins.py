"""User passes, and targets and library nodes from installed packages."""

import shutil
from pathlib import Path

import pytest

from tests.support.programs import (
    PROJECT_ROOT,
    STRICT_OPTIONS,
    compare_builds,
    read_report,
    run_command,
    run_unchecked,
    run_with_stats,
)
from tests.support.projects import create_c_main, write_sources
from tests.support.smoothing import SMOOTH_C, WRONG_FACTOR, build_optimized, write_user_pass

pytestmark = pytest.mark.usefixtures("working_directory")
PLUGIN_SOURCE = """\
import sdfg
from sdfg.ir import build
from sdfg.ir.expressions import Memlet
from sdfg.ir.nodes import Tasklet

def copies(loop):
    match loop.body:
        case (Tasklet(target=Memlet() as to, value=Memlet() as source),):
            ends = (build.substitute(x, {loop.index: loop.start}) for x in (to, source))
            return [*(build.address(x.base, x.path) for x in ends), build.sub(loop.stop, loop.start)]

SOURCE = '''
long write(int, const void *, unsigned long);
static void copy(void *to, void *from, long n) {
  if (n > 0) write(2, "copied", 6), __builtin_memcpy(to, from, 8 * n);
}'''
node = sdfg.LibraryNode("copy", copies, SOURCE)
target = sdfg.Target(
    schedule=lambda graph: graph.unroll(list(graph.loops)[-1], 2),
    emit=lambda graph: graph.c_source() + "\\nconst char NAME[] __attribute__((weak)) = {1};",
    compile_flags=("-DNAME=made_by_mine",),
)
"""  # noqa: E501
ENTRY_POINTS = """\
[sdfg.targets]
mine = mine:target
broken = mine:copies
[sdfg.library_nodes]
copy = mine:node
"""


@pytest.fixture
def installed_plugin(working_directory, monkeypatch):
    (working_directory / "site/mine-1.dist-info").mkdir(parents=True)
    (working_directory / "site/mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    (working_directory / "site/mine-1.dist-info/entry_points.txt").write_text(ENTRY_POINTS)
    (working_directory / "site/mine.py").write_text(PLUGIN_SOURCE)
    monkeypatch.setenv("PYTHONPATH", str(working_directory / "site"))


def test_sample_pass_tiles_and_threads_loop():
    shutil.copytree(PROJECT_ROOT / "samples/own_pass", ".", dirs_exist_ok=True)
    options = (*STRICT_OPTIONS, "--sdfg-passes=tile_columns.py")
    assert compare_builds("-O2", "rotate.c", options=options, args=("700", "3")).max_threads > 1
    assert {"tiled", "threaded", "changed by tile_columns"} <= {
        *read_report("optimized")["rotate.c:9"]["done"]
    }


def test_edited_pass_invalidates_cache():
    outputs = []
    for result in ("graph", WRONG_FACTOR):
        build_optimized(SMOOTH_C, write_user_pass(result))
        outputs.append(run_command("./optimized"))
    assert run_command("./optimized", SDFG_DISABLE=1) == outputs[0] != outputs[1]


def test_user_pass_refusal_appears_in_report():
    build_optimized(SMOOTH_C, write_user_pass("graph.split('i')"))
    assert b"not changed by careless: cannot split i" in run_command("sdfg", "report", "optimized")


@pytest.mark.parametrize(
    ("result", "after", "message"),
    [
        ("1 / 0", "", b"mine.py:13: careless, at k.c:2: ZeroDivisionError"),
        ("None", "", b"a pass must return an SDFG, not NoneType"),
        ("(", "", b"mine.py:13: loading its passes: SyntaxError"),
        ("graph", "nothing", b"no pass is named 'nothing'"),
    ],
)
def test_user_pass_error_fails_link_with_source_line(result, after, message):
    write_sources(SMOOTH_C)
    process = run_unchecked(
        "sdfg-cc", "-O2", write_user_pass(result, after), *SMOOTH_C, "-o", "optimized"
    )
    assert (
        process.returncode == 1 and message in process.stderr and b"Traceback" not in process.stderr
    )
    assert not Path("optimized").exists()


def test_target_is_loaded_from_entry_point(installed_plugin):
    build_optimized(SMOOTH_C, "--sdfg-target=mine")
    result = run_with_stats("./optimized")
    assert result.output == run_command("./optimized", SDFG_DISABLE=1)
    assert any(region["runs"] and region["target"] == "mine" for region in result.regions)
    assert "unrolled" in read_report("optimized")["k.c:3"]["done"]
    assert b"made_by_mine" in Path("optimized").read_bytes()
    for name, message in (("broken", b"expected an sdfg.Target"), ("other", b"none, broken, mine")):
        assert message in run_unchecked("sdfg-cc", "-O2", f"--sdfg-target={name}", *SMOOTH_C).stderr


def test_library_node_is_loaded_from_entry_point(installed_plugin):
    build_optimized(
        create_c_main("for (int i = 1; i < cells; i++) a[i] = b[i - 1];"), "--sdfg-library=copy"
    )
    process = run_unchecked("./optimized")
    assert (process.stderr, process.stdout) == (
        b"copied",
        run_command("./optimized", SDFG_DISABLE=1),
    )
    assert "run by copy" in read_report("optimized")["main.c:1"]["done"]
