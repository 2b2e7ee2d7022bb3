"""Keeps the value of `compiler_options()`, which our own flags would change.

gfortran is asked for the value under the user's flags, and the calls become that string.
"""

import re
import subprocess
from dataclasses import replace
from pathlib import Path

from sdfg.drivers.compile.fortran_dump import DUMP_FLAGS, Dump
from sdfg.drivers.compile.job import CompileJob
from sdfg.lifting.fortran.parsing.source import Statement

_LOCAL_NAME = re.compile(
    r"symtree: '([a-z][\w$]*)' *\|\| symbol: 'compiler_options' *\n.*\n.*INTRINSIC"
)
# It is valid in both source forms, and free of warnings.
_PROBE = """\
      subroutine sdfg__options(text)
      use, intrinsic :: iso_fortran_env, only: compiler_options
      character(len=*), intent(out) :: text
      text = compiler_options()
      end subroutine
"""


def substitute_options_text(
    statements: list[Statement], original: Dump, job: CompileJob
) -> list[Statement]:
    """Return `statements` with a literal for each call of the intrinsic, under any local name."""
    names = "|".join(map(re.escape, sorted(set(_LOCAL_NAME.findall(original.text)))))
    call = re.compile(rf"""'[^']*'|"[^"]*"|(?<![\w$%])({names})\s*\(\s*\)""", re.I)
    if not (
        names
        and any(match[1] for statement in statements for match in call.finditer(statement.text))
    ):
        return statements
    literal = _query_literal(job)
    return [
        replace(
            statement,
            text=call.sub(lambda match: literal if match[1] else match[0], statement.text),
        )
        for statement in statements
    ]


def _query_literal(job: CompileJob) -> str:
    probe = job.scratch_directory / f"options{Path(job.source.name).suffix}"
    probe.write_text(_PROBE)
    language = ["-x", job.source.language or "none"]
    command = [*job.compiler, *job.flags, *DUMP_FLAGS, *language, str(probe), "-o", f"{probe}.o"]
    result = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, encoding="latin-1"
    )
    if not (match := re.search(r"ASSIGN sdfg__options:text '(.*)'", result.stdout)):
        raise RuntimeError(f"{job.compiler[0]} does not tell its options: {result.stderr[:1000]}")
    text = " ".join(flag for flag in match[1].split(" ") if flag not in DUMP_FLAGS)
    text = re.sub(r"\\x([0-9A-F]{2})", lambda code: chr(int(code[1], 16)), text)
    return "'{}'".format(text.replace("\\", "\\\\") if "-fbackslash" in job.flags else text)
