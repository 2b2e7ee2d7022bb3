"""Options for in-process kernels: threading is forced, and internal errors are fatal."""

import pytest


@pytest.fixture(autouse=True)
def forced_options(monkeypatch):
    monkeypatch.setenv("SDFGFLAGS", "--sdfg-strict --sdfg-force")
