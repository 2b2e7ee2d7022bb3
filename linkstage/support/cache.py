"""A content-addressed cache: a directory of files, each named by a hash of its inputs.

Files are created by an atomic rename, so parallel links can share the directory. The least recently
used entries are evicted first.
"""

import hashlib
import json
import os
import tempfile
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from sdfg import ir
from sdfg.ir.serialize import decode_json

MAX_BYTES = 1 << 30
_CHECKSUM_BYTES = 4
_TRIM_INTERVAL = 3600  # Seconds. An entry used more recently may be in use, and is kept.


def compute_digest(*parts: object) -> str:
    hasher = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else ascii(part).encode()
        hasher.update(b"%d:" % len(data) + data)
    return hasher.hexdigest()[:32]


@cache
def compute_optimizer_digest() -> str:
    """Return a digest of the optimizer's own source files, which invalidates the cache when they
    change.
    """
    root = Path(ir.__file__).parents[1]
    packages = ("ir", "passes", "linkstage", "python_frontend")
    paths = (path for name in packages for path in (root / name).rglob("*.*"))
    sources = (path for path in paths if path.suffix in (".py", ".c", ".h"))
    return compute_digest(*(path.read_bytes() for path in sorted(sources)))


def _compute_checksum(data: bytes) -> bytes:
    """Return the CRC-32 of `data`. It is appended to each entry, where linkers ignore it."""
    return zlib.crc32(data).to_bytes(_CHECKSUM_BYTES)


class Cache:
    def __init__(self, get_fallback_directory: Callable[[], Path]) -> None:
        """Open the cache directory. If it is not writable, use the process-private directory that
        `get_fallback_directory` returns.
        """
        cache_home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        self.root = Path(os.environ.get("SDFG_CACHE_DIR") or Path(cache_home, "sdfg-cc")).absolute()
        with suppress(OSError):
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (self.root.is_dir() and os.access(self.root, os.W_OK | os.X_OK)):
            self.root = get_fallback_directory()

    def find_entry(self, name: str) -> Path | None:
        return None if self.read_entry(name) is None else self.root / name

    def load_value[T](self, name: str, value_type: type[T]) -> T | None:
        """Deserialize the entry `name` as a `value_type`, or return None if it is missing."""
        data = self.read_entry(name)
        return None if data is None else decode_json(json.loads(data), value_type)

    def read_entry(self, name: str) -> bytes | None:
        """Return the data of the entry `name`, or None if it is missing, corrupt, or was just
        evicted by another link.
        """
        try:
            os.utime(self.root / name)
            content = (self.root / name).read_bytes()
        except OSError:
            return None
        data = content[:-_CHECKSUM_BYTES]
        return data if content[-_CHECKSUM_BYTES:] == _compute_checksum(data) else None

    def write_entry(self, name: str, data: bytes) -> Path:
        descriptor, temporary_path = tempfile.mkstemp(dir=self.root, suffix=".part")
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(data + _compute_checksum(data))
            os.replace(temporary_path, self.root / name)
        finally:
            Path(temporary_path).unlink(missing_ok=True)
        return self.root / name

    def evict_entries(self, max_bytes: int = MAX_BYTES) -> None:
        stamp_file, cutoff_time = self.root / "trimmed", time.time() - _TRIM_INTERVAL
        with suppress(OSError):  # Another link may be evicting entries concurrently.
            if stamp_file.exists() and stamp_file.stat().st_mtime > cutoff_time:
                return
            stamp_file.touch()
            # The directory may hold the user's files too, so only digest names are considered.
            entry_paths = (path for path in self.root.glob("[0-9a-f]" * 32 + ".*"))
            entries = sorted(
                ((path.stat(), path) for path in entry_paths), key=lambda entry: -entry[0].st_mtime
            )
            for status, path in entries:
                max_bytes -= status.st_size
                if max_bytes < 0 and status.st_mtime < cutoff_time:
                    path.unlink()
