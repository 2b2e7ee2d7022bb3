"""Every test of a pass runs inside a compilation."""

import pytest


@pytest.fixture(autouse=True)
def _require_compilation(compilation):
    """Activate `compilation` for each test in this directory."""
