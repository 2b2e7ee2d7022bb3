"""Helpers for multi-file programs whose files are compiled separately, as a Makefile would."""

from pathlib import Path
from textwrap import dedent

from tests.support.programs import (
    FORCED_OPTIONS,
    compare_runs,
    read_report,
    require_tool,
    run_command,
)

HEADERS = "".join(f"#include <{name}.h>\n" for name in ("math", "stdio", "stdlib"))
# Three arrays of n * n elements, where n is unknown at compile time.
C_MAIN = """\
{declarations}
int main(int argc, char **argv) {{
  int n = argc > 1 ? atoi(argv[1]) : 70, cells = n * n + 8;
  double *a = malloc(3 * cells * sizeof *a), *b = a + cells, *c = b + cells;
  for (int i = 0; i < 3 * cells; i++) a[i] = rand() / (double)RAND_MAX - 0.3;
#line 1
{code}
#line 1 "check.h"
  fwrite(a, sizeof *a, 3 * cells, stdout);
}}
"""
FORTRAN_MAIN = """\
{uses}
real(8), allocatable :: a(:, :), b(:, :), c(:, :)
character(9) :: argument
{declarations}
n = 70
call get_command_argument(1, argument)
if (argument /= '') read (argument, *) n
allocate (a(n, n), b(n, n), c(n, n))
a = reshape([(mod(i * 37, 101) / 64d0 - 0.3d0, i = 1, n * n)], [n, n])
b = reshape([(mod(i * 53, 103) / 96d0 - 0.3d0, i = 1, n * n)], [n, n])
c = reshape([(mod(i * 71, 107) / 80d0 - 0.3d0, i = 1, n * n)], [n, n])
# 1 "main.F90"
{code}
# 1 "check.h"
print '(8z17)', a, b, c
end
"""


def create_c_main(code, declarations=""):
    """Return a one-file mapping for main.c, whose line 1 is the first line of `code`."""
    return {"main.c": C_MAIN.format(code=dedent(code).strip(), declarations=declarations)}


def create_fortran_main(code, declarations="", uses=""):
    """Return a one-file mapping for main.F90, whose line 1 is the first line of `code`."""
    text = FORTRAN_MAIN.format(code=dedent(code).strip(), declarations=declarations, uses=uses)
    return {"main.F90": text}


def write_sources(files):
    """Write each dedented text of `files`, prepending `HEADERS` to C sources."""
    for name, text in files.items():
        text = dedent(text).lstrip("\n")
        Path(name).write_text(f"{HEADERS}#line 1\n{text}\n" if name.endswith(".c") else f"{text}\n")


def get_compiler_command(file_names, use_wrapper, options=FORCED_OPTIONS):
    """Return the command that compiles or links `file_names`: a wrapper with `options` if
    `use_wrapper`, or else the host compiler.
    """
    if all(name.endswith(".c") for name in file_names):
        return ("sdfg-cc", *options) if use_wrapper else ("gcc",)
    require_tool("gfortran")
    return ("sdfg-f90", *options) if use_wrapper else ("gfortran",)


def compile_objects(file_names, use_wrapper, *flags, options=FORCED_OPTIONS):
    objects = [
        f"{'optimized' if use_wrapper else 'baseline'}-{Path(name).stem}.o" for name in file_names
    ]
    for name, object_name in zip(file_names, objects, strict=True):
        run_command(
            *get_compiler_command([name], use_wrapper, options),
            "-O2",
            *flags,
            "-c",
            name,
            "-o",
            object_name,
        )
    return objects


def build_project(files, flags=(), link=(), options=FORCED_OPTIONS):
    """Compile and link `files` twice: as the baseline and as the optimized program."""
    write_sources(files)
    for use_wrapper, program in ((False, "baseline"), (True, "optimized")):
        objects = compile_objects(files, use_wrapper, *flags, options=options)
        run_command(
            *get_compiler_command(files, use_wrapper, options),
            *flags,
            *objects,
            *link,
            "-o",
            program,
            "-lm",
        )


def compare_project(files, sizes=(0, 1, 3, 70), **build_options):
    """Assert that `files` print the baseline's output at each of `sizes`. Return the last run and
    the report.
    """
    build_project(files, **build_options)
    return [compare_runs(str(size)) for size in sizes][-1], read_report("optimized")


def collect_remarks(report):
    """Return the `done` remarks of all loops in `report`, including their inlined copies."""
    entries = (variant for entry in report.values() for variant in (entry, *entry["elsewhere"]))
    return {text for entry in entries for text in entry["done"]}


def count_region_runs(result, line=1):
    """Return how often generated code ran in `result` for the statement on `line` of the main
    program.
    """
    locations = (f"main.c:{line}", f"main.F90:{line}")
    return sum(region["runs"] for region in result.regions if region["region"] in locations)


def assert_inlined(files, *expected_remarks, line=1, **build_options):
    """Assert that the statement on `line` of the main program runs as generated code with its
    callees inlined, and that the report has `expected_remarks`. Return its report entry.
    """
    result, report = compare_project(files, **build_options)
    entry = report.get(f"main.c:{line}") or report[f"main.F90:{line}"]
    assert entry["inlines"], entry["reason"]
    assert count_region_runs(result, line) > 0, entry["guards"]
    assert collect_remarks(report) >= set(expected_remarks)
    assert "threaded" not in expected_remarks or result.max_threads > 1
    return entry
