"""Obtains gfortran's parse-tree dump of one source file, validated and completed for the lifter."""

import re
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

from sdfg.lifting.fortran.parsing.dump import Scope, parse_dump
from sdfg.lifting.fortran.parsing.dump_comparison import normalize_dump
from sdfg.lifting.fortran.parsing.outline import Outline
from sdfg.lifting.fortran.parsing.source import SourceForm, Statement, write_statements
from sdfg.lifting.fortran.semantics.result_defaults import add_result_defaults
from sdfg.lifting.fortran.semantics.source_facts import add_source_facts

DUMP_FLAGS = ("-fsyntax-only", "-fdump-fortran-original")


@dataclass(frozen=True)
class Dump:
    text: str
    is_complete: bool  # gfortran stops with an internal error at a statement that it cannot show.
    error: str  # Why gfortran rejected the file; empty if it did not.


@dataclass(frozen=True)
class Dumper:
    """Runs `compiler`, a command with all its flags, on versions of the source `source_name`."""

    compiler: list[str]
    source_name: str
    form: SourceForm
    scratch_directory: Path

    def dump_file(self, path: Path) -> Dump:
        # Side files go where the output does.
        flags = [*DUMP_FLAGS, "-fno-frontend-optimize", "-o", str(self.scratch_directory / "dump")]
        result = subprocess.run(
            [*self.compiler, *flags, path],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="latin-1",
        )
        is_rejected = result.returncode and not re.search(
            "(?i)internal (compiler )?error", result.stderr
        )
        return Dump(
            result.stdout, not result.returncode, result.stderr[:1000] if is_rejected else ""
        )

    def dump_statements(self, statements: list[Statement]) -> Dump:
        copy = self.scratch_directory / "dumped.f90"
        copy.write_bytes(write_statements(statements, self.source_name, self.form))
        return self.dump_file(copy)

    def dump_outline(self, outline: Outline, original: Dump | None = None) -> Dump:
        """Return the dump of the labelled statements. It must equal `original`, labels aside."""
        dump = self.dump_statements(outline.add_labels())
        if dump.error:
            raise RuntimeError(f"{self.compiler[0]} failed on the labelled copy: {dump.error}")
        if not (original and original.is_complete and dump.is_complete):
            return dump
        if normalize_dump(dump.text) != normalize_dump(original.text):
            raise RuntimeError("the dump of the labelled copy differs from the source's dump")
        return dump

    def read_scopes(self, dump: Dump, outline: Outline) -> list[Scope]:
        """Return the scopes in `dump`, which is that of `outline`, with all that it leaves out."""
        scopes = parse_dump(dump.text, dump.is_complete)
        add_source_facts(scopes, outline)
        # ASSOCIATE is not Fortran 95.
        lenient = replace(self, compiler=[*self.compiler, "-std=gnu"])
        add_result_defaults(scopes, outline, lambda copy: lenient.dump_statements(copy).text)
        return scopes
