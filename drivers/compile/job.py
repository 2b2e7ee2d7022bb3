"""The job of lifting one source in any language, and compiling it again with hooks."""

import hashlib
import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sdfg.drivers.flags.command_line import Argument
from sdfg.linkstage.support.options import Options, parse_options


@dataclass(frozen=True)
class CompileJob:
    compiler: list[str]
    source: Argument
    flags: list[str]
    sdfg_options: tuple[str, ...]
    scratch_directory: Path
    baseline_output: Path | None = None  # The user's object or program, if already written.

    @property
    def options(self) -> Options:
        return parse_options(self.sdfg_options)

    @property
    def object_path(self) -> Path:
        return self.scratch_directory / "hooked.o"

    def compute_key(self, content: bytes) -> str:
        """Return the unit key for the source text `content`. Equal keys imply equal SDFGs, so
        objects with the same hook symbols may share generated code.
        """
        identity = ascii((self.source.name, self.flags, self.sdfg_options)).encode() + content
        return hashlib.sha256(identity).hexdigest()[:16]

    @property
    def layout_flags(self) -> list[str]:
        """The flags that align loops. Hooks shift the host compiler's loops, and a short loop that
        then straddles two cache lines can run 50% longer.
        """
        has_explicit_alignment = any(
            flag.startswith(("-Os", "-Oz", "-falign-l", "-fno-align-l")) for flag in self.flags
        )
        return [] if has_explicit_alignment else ["-falign-loops=32"]

    def write_object(self, command: Sequence[str | Path]) -> None:
        """Run `command` to create `object_path`, which is renamed into place only when it is
        complete.
        """
        partial_path = self.object_path.with_suffix(".part")
        run_host_compiler([*command, "-o", partial_path])
        partial_path.rename(self.object_path)


def run_host_compiler(command: Sequence[str | Path]) -> None:
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    if result.returncode:
        raise RuntimeError(
            f"{command[0]} failed on an intermediate file: {os.fsdecode(result.stderr)[:1000]}"
        )
