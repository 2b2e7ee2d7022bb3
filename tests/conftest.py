"""Pytest options and fixtures: every test uses the installed commands, a temporary cache, and no
inherited settings.
"""

import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from sdfg.passes.core.compilation import enter_compilation

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")
pytest.register_assert_rewrite(
    "tests.support.programs",
    "tests.support.projects",
    "tests.support.python_kernels",
    "tests.support.c_kernels",
    "tests.passes.loop_rewrites",
    "tests.passes.harness",
)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")
    parser.addoption("--target", default="opencl", help="the target of the GPU tests")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", report.longrepr[-1]
    return report


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    """Unset the SDFG, OpenMP and make variables, and set `PATH` and `SDFG_CACHE_DIR`."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        for name in [name for name in os.environ if name.startswith(("SDFG", "OMP_", "MAKE"))]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        monkeypatch.setenv("SDFG_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """Change to an empty temporary directory, and return its path."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def compilation():
    """An active compilation, for tests that run passes without a command or the public API."""
    with enter_compilation() as active_compilation:
        yield active_compilation
