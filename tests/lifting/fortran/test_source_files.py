"""Free-form and fixed-form sources with unusual encodings, line endings, paths and sizes."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sdfg.ir.nodes import Location
from sdfg.lifting.fortran.parsing.source import (
    SourceForm,
    Statement,
    read_statements,
    write_statements,
)
from tests.support.programs import compare_builds, read_report

pytestmark = pytest.mark.usefixtures("working_directory")

FREE_FORM_SOURCE = """\
real a(999) ! température
do i = 1, 999
  a(i) = i / &
    & 7.0
end do
print *, a(500), 'é; ! &
  &b'
end
"""
FIXED_FORM_SOURCE = """\
      REAL A(999)
      D O 1 0 I = 1, 9 99
C     A COMMENT BETWEEN THE PARTS
   10 A(I) = I /
     17.0 ! AND ANOTHER
      WRITE (6, 20) A(500)
   20 FORMAT (F9.5, 1X6HHELLO!, 3H';")
      END
"""
SEQUENCE_NUMBERED_SOURCE = "".join(
    f"{line:72}DECK{index:04}\n" for index, line in enumerate(FIXED_FORM_SOURCE.splitlines())
)
UTF8_SOURCE = FREE_FORM_SOURCE.encode()


def assert_loop_threaded(*arguments, loop):
    result = compare_builds("-O2", *arguments, host="gfortran")
    assert [region["region"] for region in result.regions] == [loop]
    assert result.max_threads > 1
    assert read_report("optimized")[loop]["optimized"]


@pytest.mark.parametrize(
    ("name", "data", "flags"),
    [
        ("crlf.f90", UTF8_SOURCE.replace(b"\n", b"\r\n"), ""),
        ("tabs.f90", UTF8_SOURCE.replace(b"  ", b"\t"), ""),
        ("latin.f95", FREE_FORM_SOURCE.encode("latin-1"), ""),
        ("bom.f90", b"\xef\xbb\xbf" + UTF8_SOURCE, ""),
        ("UPPER.F90", UTF8_SOURCE.upper().rstrip(), ""),
        ("""my "odd" dir/$x `y` ü%s\\n*/.f90""", UTF8_SOURCE, ""),
        ("free.f", UTF8_SOURCE, "-ffree-form"),
        ("deck.f", FIXED_FORM_SOURCE.encode(), ""),
        ("numbered.F", SEQUENCE_NUMBERED_SOURCE.replace("\n", "\r\n").encode(), ""),
        (
            "tabs.for",
            FIXED_FORM_SOURCE.replace("      ", "\t").replace("     1", "\t1").encode(),
            "",
        ),
        (
            "wide.f",
            FIXED_FORM_SOURCE.replace("I /", "I" + " " * 99 + "/").encode(),
            "-ffixed-line-length-132",
        ),
    ],
)
def test_source_form_and_encoding_variants_are_optimized(name, data, flags):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(data)
    assert_loop_threaded(*flags.split(), name, loop=f"{name}:2")


def test_loop_in_included_file_is_optimized():
    Path("headers").mkdir()
    Path("headers/size.h").write_text("#define SIZE 9 * FACTOR\n")
    Path("headers/fill.inc").write_text("\ndo i = 1, size(a)\n a(i) = i\n end do\n")
    Path("main.F90").write_text(
        '#include "size.h"\ninclude "omp_lib.h"\nreal a(SIZE)\n'
        'include "fill.inc"\nprint *, a\nend\n'
    )
    assert_loop_threaded("-Iheaders", "-DFACTOR=99", "main.F90", loop="headers/fill.inc:2")


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("a(i) = 1" + " + i" * 500, "an expression is nested more than 400 deep"),
        ("if (i > 1) then\n" * 250 + "a(i) = 1" + "\nend if" * 250, "statements are nested more"),
        ("a(i) = i\n" * 5000, "after inlining, above the limit of 4000"),
    ],
    ids=["expression", "nesting", "length"],
)
def test_loop_exceeding_size_limit_is_not_optimized(statement, reason):
    Path("main.f90").write_text(FREE_FORM_SOURCE.replace("a(i) = i / &\n    & 7.0", statement))
    assert not compare_builds("-O1", "-ffree-line-length-none", "main.f90", host="gfortran").regions
    assert reason in read_report("optimized")["main.f90:2"]["reason"]


STRING_LITERALS = st.text("ab !;&'\"", max_size=90).map(
    lambda text: "'" + text.replace("'", "''") + "'"
)


@given(st.lists(st.lists(STRING_LITERALS, min_size=1, max_size=3), min_size=1), st.booleans())
def test_statements_round_trip_through_source_text(lines, is_fixed):
    form = SourceForm(is_fixed, 72 * is_fixed)
    statements = [
        Statement("print*," + ",".join(strings), Location("a.f", line_number, 1), label=line_number)
        for line_number, strings in enumerate(lines, 1)
    ]
    parsed_statements = read_statements(write_statements(statements, "a.f", form), "a.f", form)
    assert [
        (statement.text.strip(), statement.label, statement.loc.line)
        for statement in parsed_statements
    ] == [(statement.text, statement.label, statement.loc.line) for statement in statements]
