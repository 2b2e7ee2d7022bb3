"""The command line of samples/bench.py, run on trivial programs."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest

from tests.support.programs import require_tool

BENCH_SCRIPT = Path(__file__).parents[2] / "samples" / "bench.py"

# VARIANT is 1 only in the lto build. The link takes no CFLAGS, as in many projects.
MAKEFILE = """\
prog: main.o
\t$(CC) -o $@ main.o
main.o: main.c
\t$(CC) $(CFLAGS) -DVARIANT=$(if $(findstring -flto,$(CC)),1,0) -c main.c
"""

# The Makefile of a Fortran main program that calls C. Its link succeeds only with FC.
MIXED_MAKEFILE = """\
VARIANT = -DFC_LTO=$(if $(findstring -flto,$(FC)),1,0) -DCC_LTO=$(if $(findstring -flto,$(CC)),1,0)
prog:
\t$(CC) $(CFLAGS) -c src/twice.c
\t$(FC) $(FFLAGS) $(VARIANT) -c src/main.F90
\t$(FC) -o $@ main.o twice.o
"""

MIXED_MAIN = """\
use iso_c_binding
interface
  integer(c_int) function twice(n) bind(c)
    import
    integer(c_int), value :: n
  end function
end interface
{body}
end
"""

Process = subprocess.CompletedProcess[str]


def write_program(directory: Path, body: str, *, makefile: bool = True) -> Path:
    directory.mkdir(parents=True)
    includes = "".join(f"#include <{name}.h>\n" for name in ("math", "stdio", "unistd"))
    (directory / "main.c").write_text(f"{includes}int main(int argc, char **argv) {{\n{body}\n}}\n")
    if makefile:
        require_tool("make")
        (directory / "Makefile").write_text(MAKEFILE)
    return directory


def write_files(directory: Path, files: dict[str, str]) -> Path:
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    return directory


def write_mixed_program(directory: Path, body: str) -> Path:
    require_tool("gfortran")
    files = {
        "Makefile": MIXED_MAKEFILE,
        "src/main.F90": MIXED_MAIN.format(body=body),
        "src/twice.c": "int twice(int n) { return 2 * n; }\n",
    }
    return write_files(directory, files)


def create_tool_directory(
    directory: Path, *tools: str, scripts: dict[str, str] | None = None
) -> Path:
    """Create `directory` for use as the entire `PATH`: Python, gcc, binutils, `tools` and
    `scripts`.
    """
    directory.mkdir()
    for name, text in (scripts or {}).items():
        (directory / name).write_text(f"#!/bin/sh\n{text}\n")
        (directory / name).chmod(0o755)
    for tool in ("gcc", "as", "ld", *tools):
        require_tool(tool)
        (directory / tool).symlink_to(str(shutil.which(tool)))
    (directory / "python").symlink_to(sys.executable)
    return directory


def run_bench(*args: str | Path, python: str | Path = sys.executable) -> Process:
    command = [
        python,
        BENCH_SCRIPT,
        "--variants",
        "gcc,lto",
        "--runs",
        "1",
        "--cflags",
        "-O1",
        *args,
    ]
    return subprocess.run(command, capture_output=True, text=True, check=False, timeout=120)


def run_bench_with_path(tool_directory: Path, *args: str | Path) -> Process:
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(tool_directory))
        return run_bench(*args, python=tool_directory / "python")


def collect_bench_report(directory: Path, *args: str) -> Any:
    report_path = directory.parent / "report.json"
    process = run_bench(directory, "--json", report_path, *args)
    assert process.returncode == 0, process.stderr
    return json.loads(report_path.read_text())


def measure_lto_variant(directory: Path, *args: str) -> Any:
    return collect_bench_report(directory, *args)["programs"][0]["variants"]["lto"]


@pytest.mark.parametrize(
    ("baseline", "variant", "expected_status"),
    [
        ("sum 1.5", "sum 1.5", "same"),
        ("1.000000000000e+00", "1.000000000321e+00", "close"),
        ("1.000000000000e+00", "1.000000321000e+00", "DIFFERS"),
        ("0.12 7", "0.13 7", "close"),
        ("0.12", "0.14", "DIFFERS"),
        ("x =  0.00", "x = -0.00", "close"),
        ("1", "1.4", "DIFFERS"),
        ("41 steps", "42 steps", "DIFFERS"),
        ("sum 1.5", "max 1.5", "DIFFERS"),
        ("1.5", "nan", "DIFFERS"),
        ("1.5", r"1.5\n1.5", "DIFFERS"),
    ],
)
def test_output_comparison_classifies_differences(
    tmp_path: Path, baseline: str, variant: str, expected_status: str
) -> None:
    program = write_program(tmp_path / "p", f'puts(VARIANT ? "{variant}" : "{baseline}");')
    assert measure_lto_variant(program, "--cflags", "-march=native")["output"] == expected_status


@pytest.mark.parametrize(
    ("cflags", "expected_status"),
    [("-O2", "DIFFERS"), ("-march=native -ffp-contract=off", "DIFFERS"), ("-Ofast", "close")],
)
def test_rounding_differences_are_tolerated_only_under_inexact_flags(
    tmp_path: Path, cflags: str, expected_status: str
) -> None:
    program = write_program(tmp_path / "p", 'fputs(VARIANT ? "0.13" : "0.12", stderr);')
    assert measure_lto_variant(program, "--cflags", cflags)["output"] == expected_status


def test_directory_without_makefile_receives_flags_and_arguments(tmp_path: Path) -> None:
    body = "puts(argv[0]); return cbrt(argc + EXTRA) < 1.9 || argv[1][1] != 'n';"
    program = write_program(tmp_path / "two words", body, makefile=False)
    (program / "flags").write_text("-DEXTRA=6\n")
    assert measure_lto_variant(program, "--args", "-n")["output"] == "same"
    assert sorted(path.name for path in program.iterdir()) == ["flags", "main.c"]


def test_stale_build_products_are_ignored(tmp_path: Path) -> None:
    program = write_program(tmp_path / "p", 'puts("fresh");')
    (program / "main.o").write_text("not an object")
    shutil.copy("/bin/false", program / "prog")
    assert measure_lto_variant(program)["output"] == "same"


def test_self_timed_line_is_parsed_and_excluded_from_comparison(tmp_path: Path) -> None:
    program = write_program(tmp_path / "p", 'puts("result"); puts(VARIANT ? "0.5" : "2.0");')
    result = measure_lto_variant(program, "--self-timed", "--runs", "2")
    assert (result["seconds"], result["speedup"], result["output"]) == (0.5, 4.0, "same")


def test_summary_excludes_variant_with_different_output(tmp_path: Path) -> None:
    suite = tmp_path / "suite"
    write_program(suite / "a", 'puts(VARIANT ? "1" : "2");')
    write_program(suite / "b", 'puts(VARIANT ? "1" : "8");')
    write_program(suite / "c", 'puts(VARIANT ? "wrong\\n1" : "right\\n100");')
    write_program(suite / "skipped", "not C")
    summary = collect_bench_report(suite, "--self-timed", "--only", "[ab]", "--only", "c")[
        "summary"
    ]
    assert summary["lto"] == pytest.approx({"programs": 2, "geometric_mean": 4, "minimum": 2})


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("#if VARIANT\n#error no\n#endif", "build failed"),
        ("return VARIANT;", "run failed"),
        ("if (VARIANT) pause();", "timed out"),
    ],
)
def test_failing_comparison_variant_is_not_fatal(tmp_path: Path, body: str, error: str) -> None:
    process = run_bench(write_program(tmp_path / "p", body), "--timeout", "3")
    assert process.returncode == 0
    assert error in process.stdout


@pytest.mark.parametrize(
    ("body", "args", "message"),
    [
        ("not C", [], "build failed"),
        ("return 3;", [], "exit status 3"),
        ('puts("done");', ["--self-timed"], "not a time: 'done'"),
    ],
)
def test_failing_baseline_is_fatal(
    tmp_path: Path, body: str, args: list[str], message: str
) -> None:
    process = run_bench(write_program(tmp_path / "p", body), *args)
    assert process.returncode == 1
    assert message in process.stderr


@pytest.mark.parametrize(
    ("flag", "status", "text"),
    [("", 0, "agree byte for byte"), ("-DWRONG", 1, "DIFFERS"), ("--bad", 1, "build failed")],
)
def test_sdfg_variant_determines_exit_status(
    tmp_path: Path, flag: str, status: int, text: str
) -> None:
    tool_directory = tmp_path / "my tools"
    tool_directory.mkdir()
    (tool_directory / "python").symlink_to(sys.executable)
    (tool_directory / "sdfg-cc").write_text(f'#!/bin/sh\nexec gcc {flag} "$@"\n')
    (tool_directory / "sdfg-cc").chmod(0o755)
    program = write_program(tmp_path / "p", '#ifdef WRONG\nputs("wrong");\n#endif')
    process = run_bench(program, "--variants", "sdfg", python=tool_directory / "python")
    assert process.returncode == status
    assert text in process.stdout


@pytest.mark.parametrize(
    "args",
    [
        ["no such directory"],
        ["--variants", "gcc,icc"],
        ["--runs", "0"],
        ["--timeout", "nan"],
        ["--only", "no-such-program"],
        ["--cflags", "'-O2"],
        ["--json", "no/such/directory/report.json"],
    ],
)
def test_invalid_arguments_print_one_error_line(args: list[str]) -> None:
    process = run_bench(*args)
    assert (process.returncode, process.stdout) == (2, "")
    assert process.stderr.startswith("bench.py: error: ")
    assert process.stderr.count("\n") == 1


def test_make_receives_both_compilers_and_flags(tmp_path: Path) -> None:
    program = write_mixed_program(tmp_path / "p", "print *, twice(BASE) - FC_LTO - 2 * CC_LTO")
    bench_report = collect_bench_report(
        program, "--self-timed", "--cflags", "-DBASE=2", "--variants", "lto,autopar"
    )
    results = bench_report["programs"][0]["variants"]
    assert {variant: result["seconds"] for variant, result in results.items()} == {
        "gcc": 4,
        "lto": 1,
        "autopar": 4,
    }
    autopar_flag = f"-ftree-parallelize-loops={bench_report['cores']}"
    assert bench_report["fortran_compilers"]["autopar"] == ["gfortran", autopar_flag]


@pytest.mark.parametrize(("error", "expected_status"), [("1d-11", "close"), ("1d-6", "DIFFERS")])
def test_fortran_rounding_differences_are_tolerated_under_all_flags(
    tmp_path: Path, error: str, expected_status: str
) -> None:
    program = write_mixed_program(tmp_path / "p", f"print '(es20.12)', 1 + FC_LTO * {error}")
    assert measure_lto_variant(program, "--cflags", "-O0")["output"] == expected_status


def test_fortran_without_makefile_compiles_in_name_order(tmp_path: Path) -> None:
    require_tool("gfortran")
    files = {
        "a.f90": "module a\ninteger :: i = 1\nend\n",
        "b.f": "      MODULE B\n      USE A\n      END\n",
        "c.F": "      MODULE C\n      USE B\n      INTEGER :: J = EXTRA\n      END\n",
        "main.F90": "use c\n" + MIXED_MAIN.format(body="print *, twice(i + j)"),
        "main.c": "int twice(int n) { return 2 * n + EXTRA; }\n",
        "flags": "-DEXTRA=3 -lm\n",
    }
    program = write_files(tmp_path / "two words", files)
    assert measure_lto_variant(program, "--self-timed")["seconds"] == 11
    assert {path.name for path in program.iterdir()} == set(files)


def test_stale_modules_are_ignored(tmp_path: Path) -> None:
    require_tool("gfortran")
    files = {
        "Makefile": "prog: a.mod\n\t$(FC) -o $@ main.f90\na.mod:\n\t$(FC) -c a.f90\n",
        "a.f90": "module a\nend\n",
        "main.f90": "use a\nend\n",
        "a.mod": "not a module",
    }
    assert measure_lto_variant(write_files(tmp_path / "p", files))["output"] == "same"


def test_polly_skips_fortran(tmp_path: Path) -> None:
    suite, report_path = tmp_path / "suite", tmp_path / "report.json"
    write_program(suite / "c", "")
    write_mixed_program(suite / "fortran", "")
    clang = 'case "$*" in *probe.c) ;; *) exec gcc main.c -o prog ;; esac'
    tool_directory = create_tool_directory(
        tmp_path / "tools", "gfortran", "make", scripts={"clang": clang}
    )
    process = run_bench_with_path(
        tool_directory, suite, "--variants", "polly", "--json", report_path
    )
    assert (process.returncode, process.stderr) == (0, "")
    assert process.stdout.splitlines()[2].split()[:4:3] == ["fortran", "-"]
    assert json.loads(report_path.read_text())["summary"]["polly"]["programs"] == 1


def test_fortran_is_skipped_without_gfortran(tmp_path: Path) -> None:
    suite, tool_directory = tmp_path / "suite", create_tool_directory(tmp_path / "tools")
    write_program(suite / "in_c", "", makefile=False)
    write_files(suite, {"old/main.f": "      END\n", "new/main.f90": "end\n"})
    for glob, status, rows in (("*", 0, ["program", "in_c"]), ("old", 2, [])):
        process = run_bench_with_path(tool_directory, suite, "--variants", "gcc", "--only", glob)
        assert process.returncode == status
        assert [line.split()[0] for line in process.stdout.splitlines()] == rows
        (message,) = process.stderr.splitlines()
        assert "the package gfortran" in message
    assert not run_bench_with_path(
        tool_directory, suite, "--variants", "gcc", "--only", "in_c"
    ).stderr


def test_only_fortran_programs_require_sdfg_f90(tmp_path: Path) -> None:
    suite = tmp_path / "suite"
    write_program(suite / "c", "")
    write_mixed_program(suite / "fortran", "")
    tool_directory = create_tool_directory(
        tmp_path / "tools", "gfortran", "make", scripts={"sdfg-cc": 'exec gcc "$@"'}
    )
    assert (
        run_bench_with_path(tool_directory, suite, "--variants", "sdfg", "--only", "c").returncode
        == 0
    )
    process = run_bench_with_path(tool_directory, suite, "--variants", "sdfg")
    assert process.returncode == 2
    assert "cannot find sdfg-f90" in process.stderr


@pytest.mark.parametrize(("n", "status", "text"), [(1, 0, "byte for byte"), (2, 1, "DIFFERS")])
def test_sdfg_variant_builds_fortran_with_sdfg_f90(
    tmp_path: Path, n: int, status: int, text: str
) -> None:
    scripts = {"sdfg-cc": 'exec gcc "$@"', "sdfg-f90": f'exec gfortran "$@" -UN -DN={n}'}
    tool_directory = create_tool_directory(
        tmp_path / "my tools", "gfortran", "make", scripts=scripts
    )
    program = write_mixed_program(tmp_path / "p", "print *, N")
    process = run_bench_with_path(
        tool_directory, program, "--variants", "sdfg", "--cflags", "-DN=1"
    )
    assert process.returncode == status
    assert text in process.stdout


def test_fortran_makefile_requires_make(tmp_path: Path) -> None:
    process = run_bench_with_path(
        create_tool_directory(tmp_path / "tools", "gfortran"),
        write_mixed_program(tmp_path / "p", ""),
    )
    assert process.returncode == 1
    assert "needs make" in process.stdout
