"""The README's commands, and installation of the package outside the checkout."""

import json
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.programs import PROJECT_ROOT, require_tool, run_command, run_unchecked

pytestmark = pytest.mark.slow

IGNORE_BUILD_ARTIFACTS = shutil.ignore_patterns(".*", "build", "dist", "*.egg-info", "__pycache__")
PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check")
AGREEMENT_MESSAGE = b"The outputs of sdfg and gcc agree"


def build_wheel():
    run_command(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", "checkout")
    return next(Path("dist").glob("*.whl"))


def create_git_url():
    require_tool("git")
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Test"]):
        run_command("git", "-C", "checkout", *command)
    return "git+" + Path("checkout").absolute().as_uri()


@pytest.mark.parametrize("create_package", [build_wheel, create_git_url])
def test_installed_package_builds_sample(create_package, working_directory):
    shutil.copytree(PROJECT_ROOT, "checkout", symlinks=True, ignore=IGNORE_BUILD_ARTIFACTS)
    run_command(
        *PIP,
        "wheel",
        "--no-deps",
        "--no-build-isolation",
        "--wheel-dir",
        "wheels",
        create_package(),
    )
    shutil.move("checkout/samples", "samples")
    shutil.rmtree("checkout")
    run_command(sys.executable, "-m", "venv", "--without-pip", "env")
    run_command(
        *PIP, "--python", "env/bin/python", "install", "--no-deps", *Path("wheels").iterdir()
    )
    # The dependencies come from the current environment, so the test needs no network.
    (site_packages,) = working_directory.glob("env/lib/*/site-packages")
    (site_packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    module_path = run_command(
        "env/bin/python", "-c", "import sdfg.passes; print(sdfg.passes.__file__)"
    )
    assert module_path.startswith(bytes(site_packages))
    process = run_unchecked(
        *("env/bin/python", "samples/bench.py", "samples/heat", "--variants", "gcc,sdfg"),
        *("--runs", "1", "--args", "500 5", "--cflags", "-O2"),
        SDFGFLAGS="--sdfg-strict",
        SDFG_STATS=working_directory / "stats.json",
    )
    assert AGREEMENT_MESSAGE in process.stdout, process.stderr
    assert any(
        region["runs"] for region in json.loads((working_directory / "stats.json").read_text())
    )
    kernel = "import sdfg; print(sdfg.kernel(lambda x: 2 * x)(21))"
    assert run_command("env/bin/python", "-c", kernel) == b"42\n"


def test_demo_prints_both_timings_and_output_agreement():
    assert "\nscripts/demo\n" in (PROJECT_ROOT / "README.md").read_text()
    header, row, _, summary = run_command(
        PROJECT_ROOT / "scripts/demo", "--args", "99 9"
    ).splitlines()
    assert header.split()[:3] == [b"program", b"gcc", b"sdfg"]
    assert row.split()[2:5:2] == [b"s", b"s"]
    assert summary.startswith(AGREEMENT_MESSAGE)
