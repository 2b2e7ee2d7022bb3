"""The environment for running a program with a preload library, and the run's statistics."""

import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sdfg.linkstage.support.options import UsageError


def find_program(command: Sequence[str]) -> Path:
    if not command:
        raise UsageError("specify the program to run, as in: -- ./program ARGUMENTS")
    if (path := shutil.which(command[0])) is None:
        raise UsageError(f"{command[0]}: no such program")
    return Path(path)


def prepare_environment(stats_path: Path, library: Path | None) -> dict[str, str]:
    stats_path.unlink(missing_ok=True)
    variables = {**os.environ, "SDFG_STATS": str(stats_path)}
    if library:
        if " " in str(library) or ":" in str(library):
            raise UsageError(f"cannot preload {library}; use a TMPDIR without spaces or colons")
        variables["LD_PRELOAD"] = f"{variables.get('LD_PRELOAD', '')} {library}".lstrip()
    return variables


def read_statistics(path: Path) -> list[dict[str, Any]]:
    """Return the per-region statistics in `path`. The list is empty if the program has no generated
    code, or terminated before writing them.
    """
    try:
        regions: list[dict[str, Any]] = json.loads(path.read_bytes())
    except OSError, ValueError:
        return []
    return regions
