"""Trial runs of a program for tuning, and the comparison of their results with the baseline's."""

import hashlib
import os
import signal
import stat
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from sdfg.tools import run_program

MAX_FILES = 20_000


@dataclass(frozen=True)
class Trial:
    status: int | None  # None after a timeout.
    seconds: float
    regions: list[dict[str, Any]]
    # The output lines by number, and the digests of the written files by path.
    results: dict[int | str, bytes]

    def matches_baseline(self, first: Trial, second: Trial) -> bool:
        """Return whether this trial reproduces every result on which the baseline runs `first` and
        `second` agree. That excludes timings and dates.
        """
        stable_results = {
            key: value for key, value in first.results.items() if second.results.get(key) == value
        }
        return self.status == first.status and all(
            self.results.get(key) == value for key, value in stable_results.items()
        )


def run_trial(
    command: Sequence[str], directory: Path, library: Path | None, timeout: float
) -> Trial:
    """Run `command` with `library` preloaded, for at most `timeout` seconds. Standard input is
    rewound if it is a regular file, and is otherwise empty.
    """
    is_file = stat.S_ISREG(os.fstat(0).st_mode)
    if is_file:
        os.lseek(0, 0, os.SEEK_SET)
    stats_path, initial_mtimes = directory / "stats.json", _collect_mtimes()
    environment = run_program.prepare_environment(stats_path, library)
    start_time = time.perf_counter()
    with (directory / "output").open("w+b") as output:
        stdin = None if is_file else subprocess.DEVNULL
        process = subprocess.Popen(
            command,
            stdin=stdin,
            stdout=output,
            stderr=subprocess.DEVNULL,
            env=environment,
            process_group=0,
        )
        try:
            status: int | None = process.wait(timeout)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        seconds = time.perf_counter() - start_time
        output.seek(0)
        results: dict[int | str, bytes] = dict(enumerate(output))
    results["lines"] = b"%d" % len(results)
    for path in (
        path for path, mtime in _collect_mtimes().items() if initial_mtimes.get(path) != mtime
    ):
        with suppress(OSError), open(path, "rb") as file:
            results[path] = hashlib.file_digest(file, "sha256").digest()
    return Trial(status, seconds, run_program.read_statistics(stats_path), results)


def _collect_mtimes() -> dict[str, int]:
    """Return the modification time of each regular file under the working directory, for at most
    `MAX_FILES` files.
    """
    mtimes = {}
    paths = (
        os.path.join(directory, name) for directory, _, names in os.walk(".") for name in names
    )
    for path in islice(paths, MAX_FILES):
        with suppress(OSError):
            if stat.S_ISREG((status := os.stat(path)).st_mode):
                mtimes[path] = status.st_mtime_ns
    return mtimes
