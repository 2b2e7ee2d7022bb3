"""C sources with unusual encodings, line endings, paths and sizes."""

from pathlib import Path

import pytest

from tests.support.programs import compare_builds, read_report

pytestmark = pytest.mark.usefixtures("working_directory")

SOURCE = """\
#include <stdio.h>
static double a[999]; /* température */
int main(void) {
  for (int i = 0; i < 999; i++)
    a[i] = i / 7.0;
  printf("%a é %d\\n", a[500], __LINE__);
}
"""
UTF8_SOURCE = SOURCE.encode()


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("crlf.c", UTF8_SOURCE.replace(b"\n", b"\r\n")),
        ("tabs.c", UTF8_SOURCE.replace(b"  ", b"\t")),
        ("latin.c", SOURCE.encode("latin-1")),
        ("bom.c", b"\xef\xbb\xbf" + UTF8_SOURCE),
        ("no_final_newline.c", UTF8_SOURCE.rstrip()),
        ("names.c", UTF8_SOURCE.replace(b"a[", "ä$[".encode())),
        ("""my "odd" dir/$x `y` ü%s\\n*/.c""", UTF8_SOURCE),
    ],
)
def test_encoding_and_path_variants_are_optimized(name, data):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(data)
    result = compare_builds("-O2", name)
    assert [region["region"] for region in result.regions] == [f"{name}:4"]
    assert result.max_threads > 1
    assert read_report("optimized")[f"{name}:4"]["optimized"]


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("a[i] = 1" + " + i" * 3000 + ";", "an expression is nested more than 400 deep"),
        ("if (i) { " * 300 + "a[i] = 1;" + " }" * 300, "statements are nested more than 200 deep"),
        ("{" + "a[i] += 1;" * 5000 + "}", "after inlining, above the limit of 4000"),
        (
            "".join(f"for (int j{k} = 0; j{k} <= i / 9999; j{k}++)" for k in range(60)) + "a[i]++;",
            "loops are nested more than 16 deep",
        ),
    ],
    ids=["expression", "nesting", "length", "loops"],
)
def test_loop_exceeding_size_limit_is_not_optimized(statement, reason):
    Path("main.c").write_text(SOURCE.replace("a[i] = i / 7.0;", statement))
    assert not compare_builds("-O1", "main.c").regions
    assert read_report("optimized")["main.c:4"]["reason"].endswith(reason)
