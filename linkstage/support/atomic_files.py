"""Atomic file replacement: an interruption leaves either the old file or the new one."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from sdfg.linkstage.support.options import UsageError


@contextmanager
def _replace_atomically(path: Path, mode_source: Path | None = None) -> Iterator[Path]:
    """Yield a temporary file that then replaces `path`. It gets the permissions of the old file, or
    else those of `mode_source`.
    """
    target = path.resolve()
    mode_source = target if target.exists() else mode_source
    temporary_path = target.with_name(f".sdfg-{os.urandom(8).hex()}")
    temporary_path.touch(0o600 if mode_source else 0o666, exist_ok=False)
    try:
        yield temporary_path
        if mode_source:
            shutil.copymode(mode_source, temporary_path)
        os.replace(temporary_path, target)
    finally:
        temporary_path.unlink(missing_ok=True)


def replace_file(target: Path, source: Path) -> None:
    with _replace_atomically(target, source) as temporary_path:
        shutil.copyfile(source, temporary_path)


def write_atomically(path: Path, data: bytes) -> None:
    if path.exists() and not path.is_file():  # Such as /dev/stdout.
        path.write_bytes(data)
        return
    try:
        with _replace_atomically(path) as temporary_path:
            temporary_path.write_bytes(data)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def require_writable(path: Path, inputs: Sequence[Path]) -> None:
    """Raise a UsageError if `path` is not writable or is one of `inputs`. Call this before long
    work, whose result would otherwise be lost.
    """
    if any(
        path.exists() and input_path.exists() and path.samefile(input_path) for input_path in inputs
    ):
        raise UsageError(f"{path} is both an input and an output")
    if path.is_dir() or not (os.access(path.resolve().parent, os.W_OK) or path.exists()):
        raise UsageError(f"cannot write {path}")
