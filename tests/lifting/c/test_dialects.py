"""Lifting of C23, of the system headers, and of attributes and pragmas that change semantics."""

import re
from pathlib import Path

import pytest

from tests.support.programs import compare_builds, read_report, run_command

pytestmark = [pytest.mark.usefixtures("working_directory"), pytest.mark.fault_case]

HEADERS = """assert complex fenv float inttypes limits omp pthread signal stdalign stdarg stdatomic
stdbool stddef stdint stdio stdlib string tgmath threads uchar unistd wchar"""

SYSTEM_HEADERS = """
static double a[999];
static float b[999];
static double complex z[999];
static atomic_int counter;
int main(void) {
  atomic_fetch_add(&counter, 2);
  for (size_t i = 0; i < 999; i++) b[i] = sqrt(i / 7.f) + fmax(i / 9.f, 3); /* lifted */
  atomic_store(&counter, atomic_load(&counter) + 1);
  for (size_t i = 0; i < 999; i++) a[i] = sqrt(i) + fabs(b[i] - 9) + pow(b[i], 1.5f); /* lifted */
  puts("");
  for (size_t i = 0; i < 999; i++) z[i] = conj(a[i] + b[i] * I) + creal(z[i]); /* lifted */
  for (size_t i = 0; i < 999; i++) printf("%a %a %a %d\\n", a[i], b[i], cimag(z[i]), counter);
}
"""

# Entries are (minimum gcc version, declarations, loop body). Each body stores to `a[i]`.
C23_LOOPS = [
    (12, "", "a[i] = 1'000 + 0b101 * i + (double)1'0.5L;"),
    (12, "", "[[maybe_unused]] int k = i; if (i & 1) goto next; k++; next: int m = k; a[i] = m;"),
    (12, "", "switch (i % 2) { case 0: a[i] = 1; [[fallthrough]]; default: a[i] += i; }"),
    (13, "", "bool odd = false; if (i & 1) odd = true; a[i] = odd + sizeof true;"),
    (13, "", "double *p = a; if (p != nullptr) p[i] = i;"),
    (13, "constexpr int n = 3; static int t[n] = {4, 5, 6};", "a[i] = t[i % n] + sizeof t;"),
    (13, "", "constexpr float third = 0.25; auto x = i * third / 3; typeof(x) y = x; a[i] = y;"),
    (13, "enum small : unsigned char { top = 255 };", "enum small e = top; e += i; a[i] = e;"),
    (13, "", "double x = {}, row[4] = {}; row[i % 4] = i; a[i] = x + row[1];"),
    (13, "", "double row[i % 3 + 2] = {}; row[i % 2] = i + 1; a[i] = row[1];"),
    (13, "", "switch (i % 2) { case 0: a[i] = 1; break; case 1: break; default: unreachable(); }"),
    (13, "static double half() { return 0.5; }", "a[i] = i * half();"),
    (15, 'static const unsigned char text[] = {\n#embed "main.c"\n};', "a[i] = text[i];"),
]
C23_OPAQUE_LOOPS = [
    (13, "enum { one = 1, wide = 1L << 40 };", "a[i] = one - 2 < 0;"),
    (14, "", "unsigned _BitInt(5) k = i; switch (k) { case 1: a[i] = 7; } a[i] += k;"),
]


def get_gcc_version():
    return int(run_command("gcc", "-dumpversion").split(b".")[0])


def write_loops(loops, prologue=""):
    """Write main.c with a function for each of `loops`, and return the location of each loop."""
    text = f"#include <stddef.h>\n#include <stdio.h>\nstatic double a[999];\n{prologue}\n"
    locations = []
    for index, (declarations, body) in enumerate(loops):
        text += f"{declarations}\nvoid kernel_{index}(void) {{\n"
        locations.append(f"main.c:{text.count('\n') + 1}")
        text += f"for (int i = 0; i < 999; i++) {{ {body} }}\n"
        text += 'for (int i = 0; i < 999; i++) printf("%a\\n", a[i]); }\n'
    calls = "".join(f"kernel_{index}();" for index in range(len(loops)))
    Path("main.c").write_text(f"{text}int main(void) {{ {calls} }}\n")
    return locations


def get_executed_regions(result):
    return {region["region"] for region in result.regions if region["runs"]}


@pytest.mark.parametrize("flags", ["-D_GNU_SOURCE -include immintrin.h", "-std=c2x"])
def test_system_headers_do_not_stop_lifting(flags):
    text = "".join(f"#include <{name}.h>\n" for name in HEADERS.split()) + SYSTEM_HEADERS
    Path("main.c").write_text(text)
    lines = enumerate(text.splitlines(), 1)
    expected = {f"main.c:{number}" for number, line in lines if "lifted" in line}
    assert get_executed_regions(compare_builds("-O2", *flags.split(), "main.c")) == expected


def test_c23_features_are_lifted():
    version = get_gcc_version()
    lifted_loops = [loop[1:] for loop in C23_LOOPS if loop[0] <= version]
    opaque_loops = [loop[1:] for loop in C23_OPAQUE_LOOPS if loop[0] <= version]
    locations = write_loops(lifted_loops + opaque_loops)
    result = compare_builds("-O2", "-std=gnu2x", "main.c")
    assert get_executed_regions(result) == set(locations[: len(lifted_loops)])


def test_old_style_definition_is_lifted_in_c23():
    loops = [("static double scale(x) double x; { return x / 3; }", "a[i] = scale(i + .5);")]
    if get_gcc_version() >= 13:
        loops.append(("", "auto x = i / 3.; bool is_odd = i & true; a[i] = is_odd ? x : 0;"))
    locations = write_loops(loops)
    assert get_executed_regions(compare_builds("-O2", "-std=gnu2x", "main.c")) == set(locations)


def test_unknown_attribute_disables_lifting_of_its_function():
    loops = [
        ('__attribute__((noinline, __optimize__("wrapv")))', "a[i] = i / 3.;"),
        ('void kernel_1(void) __attribute__((target("fpmath=387")));', "a[i] = i / 3. * 7;"),
        ('[[gnu::target_clones("default", "fma")]]', "a[i] = a[i] * 0.1 + i;"),
        ("", "int k __attribute__((no_such_attribute)) = i; a[i] = k;"),
        (
            "static void count(void *row) { a[0]++; }",
            "double row[i + 1] __attribute__((cleanup(count))); row[0] = i; a[i] = row[0];",
        ),
        ("", "__auto_type x = __builtin_assoc_barrier(i / 3.); a[i] = x;"),
        ("#pragma scop\n#pragma GCC diagnostic push\n__attribute__((hot))", "a[i] += i;"),
    ]
    locations = write_loops(loops, 'const char *text = "[[x]] __attribute__((y))";')
    result = compare_builds("-O2", "-std=gnu2x", "-w", "main.c")
    assert get_executed_regions(result) == {locations[-1]}
    assert (
        read_report("optimized")[locations[1]]["reason"] == "its function uses the attribute target"
    )


@pytest.mark.parametrize(
    "prologue",
    [
        '#pragma GCC target("fpmath=387")',
        "#pragma STDC FENV_ACCESS ON",
        "struct __attribute__((ms_struct)) bits { char c; int i : 3; };",
    ],
)
def test_unknown_file_scope_annotation_disables_lifting(prologue):
    (location,) = write_loops([("", "a[i] = i / 3. * 7;")], prologue)
    assert not compare_builds("-O2", "-w", "main.c").regions
    assert re.match(
        "the file uses (pragma|the attribute)", read_report("optimized")[location]["reason"]
    )
