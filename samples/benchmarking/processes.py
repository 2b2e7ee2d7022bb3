"""Runs and times commands, with a timeout."""

import contextlib
import math
import os
import signal
import subprocess
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarking.model import (
    VariantError,
)


def kill_group(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)


def wait_for_exit(process: subprocess.Popen[bytes], timeout: float) -> None:
    # Popen.wait(timeout) polls, which would add up to 50 ms to the measured time.
    timer = threading.Timer(timeout, kill_group, [process.pid])
    timer.start()
    try:
        process.wait()
    finally:
        timer.cancel()
        if process.returncode is None:  # Ctrl-C does not reach another process group.
            kill_group(process.pid)


def time_command(stage: str, command: Sequence[str], run_directory: Path, timeout: float) -> float:
    """Run `command` in `run_directory`/copy, with its output in files of `run_directory`. Return
    the elapsed seconds.
    """
    with open(run_directory / "stdout", "wb") as out, open(run_directory / "stderr", "wb") as err:
        start = time.perf_counter()
        with subprocess.Popen(
            command,
            cwd=run_directory / "copy",
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            process_group=0,
        ) as process:
            wait_for_exit(process, timeout)
        seconds = time.perf_counter() - start
    status = process.returncode
    if status and seconds >= timeout:
        raise VariantError("timed out", f"the {stage} took more than {timeout:g} s")
    if status:
        reason = f"exit status {status}" if status > 0 else signal.strsignal(-status)
        lines = read_tail(run_directory / "stderr").decode(errors="replace").splitlines()[-8:]
        raise VariantError(f"{stage} failed", "\n    ".join([str(reason), *lines]))
    return seconds


def read_tail(path: Path) -> bytes:
    with open(path, "rb") as file:
        file.seek(max(0, path.stat().st_size - 2000))
        return file.read()


def pop_reported_seconds(stdout: Path) -> float:
    """Remove the last line from the file `stdout` of a self-timed program, and return the seconds
    in it.
    """
    line = b"".join(read_tail(stdout).splitlines(keepends=True)[-1:])
    with contextlib.suppress(ValueError):
        if 0 <= (seconds := float(line)) < math.inf:
            os.truncate(stdout, stdout.stat().st_size - len(line))
            return seconds
    excerpt = line.decode(errors="replace").strip()[:60]
    raise VariantError("run failed", f"the last line of stdout is not a time: {excerpt!r}")
