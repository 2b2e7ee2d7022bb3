"""Checks that a gfortran of an untested version writes the dump that the lifter expects."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from sdfg.drivers.compile.fortran_dump import Dumper
from sdfg.lifting.fortran.parsing.dump import Code, Scope
from sdfg.lifting.fortran.parsing.outline import Outline
from sdfg.lifting.fortran.parsing.source import SourceForm, read_statements
from sdfg.linkstage.support.cache import Cache, compute_digest

_SOURCE = Path(__file__).with_suffix(".f90")
_EXPECTED_PREFIX = "!> "
_COMPARED_ATTRIBUTES = frozenset(
    """ALLOC-COMP CONTIGUOUS DERIVED DUMMY DUMMY(OUT) EXPLICIT-SAVE IN-COMMON OPTIONAL RESULT TARGET
    VALUE VOLATILE""".split()  # noqa: SIM905
)


def get_cached_mismatch(compiler: Sequence[str], version_text: str) -> str:
    """Return what `find_mismatch` does, which runs once for each command and `version_text`."""
    with tempfile.TemporaryDirectory(prefix="sdfg-") as scratch_directory:
        cache = Cache(lambda: Path(scratch_directory))
        name = compute_digest(compiler, version_text, _SOURCE.read_bytes()) + ".self-check"
        if (stored := cache.read_entry(name)) is None:
            stored = find_mismatch(compiler, Path(scratch_directory)).encode()
            cache.write_entry(name, stored)
        return stored.decode()


def find_mismatch(compiler: Sequence[str], scratch_directory: Path) -> str:
    """Return the first way in which the dump of `compiler` is not as expected; empty if none."""
    form, source = SourceForm(is_fixed=False, line_length=0), _SOURCE.read_bytes()
    command = [*compiler, "-w", f"-J{scratch_directory}", "-ffree-form", "-x", "f95"]
    dumper = Dumper(command, _SOURCE.name, form, scratch_directory)
    outline = Outline(read_statements(source, _SOURCE.name, form))
    dump = dumper.dump_statements(outline.add_labels())
    if not dump.is_complete:
        return "it fails on a test file"
    scopes = dumper.read_scopes(dump, outline)
    problems = [scope.parse_error for scope in scopes]
    problems += (
        symbol.refusal for scope in scopes for symbol in scope.symbols if symbol.unknown_property
    )
    summary = set(summarize_scopes(scopes))
    comments = (line.strip() for line in source.decode().splitlines())
    expected = (
        line.removeprefix(_EXPECTED_PREFIX)
        for line in comments
        if line.startswith(_EXPECTED_PREFIX)
    )
    problems += (f"it lacks {line!r}" for line in expected if line not in summary)
    return next(filter(None, problems), "")


def summarize_scopes(scopes: list[Scope]) -> Iterator[str]:
    """Yield a line for each symbol, and for each statement with its depth among DO and IF."""
    for scope in scopes:
        yield f"{scope.name} {scope.equivalence_text.strip()}"
        for symbol in scope.symbols:
            fields = [
                symbol.properties.get("type spec"),
                *sorted(symbol.attributes & _COMPARED_ATTRIBUTES),
            ]
            fields += [
                symbol.properties.get("Array spec"),
                symbol.properties.get("value"),
                *symbol.member_lines,
            ]
            yield " ".join([f"{scope.name}:{symbol.name}", *filter(None, fields)])
        yield from _summarize_code(scope.code, 0)


def _summarize_code(codes: list[Code], depth: int) -> Iterator[str]:
    for code in codes:
        yield f"{depth} {code.keyword} {code.text}".strip()
        yield from _summarize_code(code.body, depth + (code.keyword in ("DO", "IF", "ELSE IF")))
        yield from _summarize_code(code.arms, depth)
