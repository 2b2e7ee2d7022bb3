"""`sdfg-cc` is a drop-in replacement for gcc: the same diagnostics and output files, and an
optimized program.
"""

import os
import shutil
from pathlib import Path

import pytest

from tests.support.programs import (
    STRICT_OPTIONS,
    compare_runs,
    read_report,
    require_tool,
    run_command,
    run_unchecked,
    run_with_stats,
)

KERNEL = """\
#include <math.h>
void fill(int n, double *a) {
  for (int i = 0; i < n; i++)
    a[i] = sin(i);
}
"""
MAIN = """\
#include <stdio.h>
void fill(int, double *);
static double a[200000];
int main(void) { fill(200000, a); printf("%a\\n", a[199999]); }
"""


@pytest.fixture(autouse=True)
def baseline_program(working_directory):
    Path("kernel.c").write_text(KERNEL)
    Path("main.c").write_text(MAIN)
    run_command("gcc", "-O2", "main.c", "kernel.c", "-o", "baseline", "-lm")


def run_wrapper(*arguments, **environment):
    return run_command("sdfg-cc", *STRICT_OPTIONS, *arguments, **environment)


def build_program(*arguments, **environment):
    run_wrapper("-O2", "main.c", "kernel.c", *arguments, "-o", "optimized", "-lm", **environment)


def assert_optimized():
    result = compare_runs()
    assert [(region["region"], region["runs"], region["threads"]) for region in result.regions] == [
        ("kernel.c:3", 1, 5)
    ]


def assert_not_optimized():
    assert not compare_runs().regions


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "-g3 -pipe -Wall -Wextra -Werror -pedantic -std=c99",
        "-static",
        "-no-pie -s -ffunction-sections -Wl,--gc-sections",
        "-flto",
        "-Os -save-temps",
    ],
)
def test_single_command_compiles_and_links(flags):
    build_program(*flags.split())
    assert_optimized()


@pytest.mark.parametrize(("linker", "package"), [("gold", "binutils"), ("lld", "lld")])
def test_gold_and_lld_link_optimized_program(linker, package):
    require_tool(f"ld.{linker}", package)
    build_program(f"-fuse-ld={linker}")
    assert_optimized()


def test_clang_works_as_host_compiler():
    require_tool("clang")
    build_program(SDFG_CC="clang")
    assert_optimized()


@pytest.mark.parametrize("linker", ["sdfg-cc", "sdfg-ld"])
@pytest.mark.parametrize("ar_mode", ["rc", "rcT"])
def test_objects_and_archives_link_without_flags(linker, ar_mode):
    run_wrapper("-O2", "-c", "main.c", "kernel.c")
    run_command("ar", ar_mode, "libkernel.a", "kernel.o")
    assert read_report("libkernel.a")["kernel.c:3"]["optimized"]
    run_command(linker, "main.o", "-L.", "-lkernel", "-lm", "-o", "optimized")
    assert_optimized()


def test_gcc_links_hooked_objects_without_link_stage():
    run_wrapper("-O2", "-c", "main.c", "kernel.c")
    run_command("gcc", "main.o", "kernel.o", "-lm", "-o", "optimized")
    assert_not_optimized()
    assert "linked without the link stage" in read_report("optimized")["kernel.c:3"]["reason"]


def test_shared_library_is_optimized_at_its_own_link():
    run_wrapper("-O2", "-fPIC", "-shared", "kernel.c", "-o", "libkernel.so", "-lm")
    run_command("gcc", "main.c", "./libkernel.so", "-o", "optimized")
    assert_optimized()


def test_sdfg_ld_links_cxx_runtime_library():
    require_tool("g++")
    Path("main.cc").write_text(
        MAIN.replace("void fill", '#include <iostream>\nextern "C" void fill')
    )
    run_command("g++", "-c", "main.cc")
    run_wrapper("-O2", "-c", "kernel.c")
    run_command("sdfg-ld", "main.o", "kernel.o", "-o", "optimized")
    assert_optimized()


def test_response_file_with_language_option_is_expanded():
    os.rename("kernel.c", "kernel.inc")
    Path("arguments").write_text("-O2 --sdfg-strict 'main.c' -x c kernel.inc -o optimized -lm")
    run_command("sdfg-cc", "@arguments")
    assert compare_runs().sum_counter("runs") == 1


@pytest.mark.parametrize(
    "arguments",
    [
        "-O2 -Wall -c warning.c",
        "-O2 -Werror -Wall -c warning.c",
        "-O2 -c error.c",
        "-O2 -c missing.c",
        "-O2 main.c",
        "-O2 -fno-such-flag -c main.c",
        "-O2 -E -P kernel.c",
        "-O2 -S kernel.c -o -",
        "-O2 -MM kernel.c",
        "-O2 -c kernel.c -o /dev/null",
        "--version",
        "",
    ],
)
def test_diagnostics_and_exit_status_match_gcc(arguments):
    Path("warning.c").write_text(KERNEL.replace("for", "int unused; for"))
    Path("error.c").write_text(KERNEL.replace("a[i]", "b[i]"))
    actual, expected = (
        run_unchecked(compiler, *arguments.split()) for compiler in ("sdfg-cc", "gcc")
    )
    assert (actual.returncode, actual.stdout) == (expected.returncode, expected.stdout)
    # A failed link names gcc's own temporary object.
    skipped_line_count = 1 if arguments == "-O2 main.c" else 0
    assert (
        actual.stderr.splitlines()[skipped_line_count:]
        == expected.stderr.splitlines()[skipped_line_count:]
    )


def test_dependency_file_matches_gcc_and_no_temporaries_remain():
    run_command("gcc", "-O2", "-MD", "-c", "kernel.c")
    expected, files = Path("kernel.d").read_bytes(), sorted(os.listdir())
    run_wrapper("-O2", "-MD", "-c", "kernel.c", TMPDIR=os.getcwd())
    assert (Path("kernel.d").read_bytes(), sorted(os.listdir())) == (expected, files)


@pytest.mark.parametrize("flags", ["-O0", "-Og", "-O2 -O0", "-g", "-O2 -fsanitize=undefined"])
def test_unlifted_file_yields_identical_object(flags):
    run_wrapper(*flags.split(), "-c", "kernel.c", "-o", "optimized.o")
    run_command("gcc", *flags.split(), "-c", "kernel.c")
    assert Path("optimized.o").read_bytes() == Path("kernel.o").read_bytes()


@pytest.mark.parametrize(
    "option", ["--sdfg-target=none", "--sdfg-exclude=kern*.c", "--sdfg-exclude=fill"]
)
def test_exclusion_options_disable_optimization(option):
    build_program(SDFGFLAGS=option)
    assert_not_optimized()


def test_link_options_override_options_stored_in_object():
    run_wrapper("-O2", "-c", "--sdfg-target=none", "main.c", "kernel.c")
    run_wrapper("main.o", "kernel.o", "-lm", "-o", "optimized")
    assert_not_optimized()
    run_wrapper("main.o", "kernel.o", "-lm", "-o", "optimized", "--sdfg-target=cpu")
    assert_optimized()


def test_sdfg_disable_skips_generated_code():
    build_program()
    result = run_with_stats("./optimized", SDFG_DISABLE=1)
    assert (result.output, result.sum_counter("runs")) == (run_command("./baseline"), 0)


def test_save_temps_writes_pass_dumps_and_generated_code():
    build_program("--sdfg-save-temps=saved temps")
    saved_files = {path.name: path.read_text() for path in Path("saved temps").glob("kernel.c-3-*")}
    assert any(
        name.endswith("thread_loops.sdfg") and "[threads]" in saved_files[name]
        for name in saved_files
    )
    (code,) = (text for name, text in saved_files.items() if name.endswith(".c"))
    assert '#line 4 "kernel.c"\n    a[i] = __builtin_sin(' in code


def test_report_option_matches_sdfg_report():
    process = run_unchecked("sdfg-cc", "-O2", "--sdfg-report", "main.c", "kernel.c", "-lm")
    assert process.stderr == run_command("sdfg", "report", "a.out")
    assert process.stderr.startswith(
        b"kernel.c:3:3: note: fill: threaded; not vectorized: the vector version of sin"
    )


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--sdfg-froce", "unknown option --sdfg-froce; did you mean --sdfg-force?"),
        (
            "--sdfg-target=abacus",
            "--sdfg-target=abacus: the targets are cpu, cuda, hip, opencl, fpga, none",
        ),
        ("--sdfg-arch", "--sdfg-arch needs a value"),
        ("--sdfg-arch=abacus", "gcc rejects -march=abacus"),
        ("--sdfg-save-temps=main.c/x", "main.c/x: Not a directory"),
    ],
)
def test_invalid_option_is_reported_and_writes_no_output(option, message):
    process = run_unchecked("sdfg-cc", "-O2", option, "main.c", "kernel.c", "-lm")
    assert (process.returncode, Path("a.out").exists()) == (1, False)
    assert process.stderr.startswith(b"sdfg-cc: error: ") and message.encode() in process.stderr


def test_missing_host_compiler_is_reported():
    process = run_unchecked("sdfg-cc", "-c", "main.c", SDFG_CC="no-such-cc")
    assert (process.returncode, b"cannot find the host compiler no-such-cc" in process.stderr) == (
        1,
        True,
    )


@pytest.mark.parametrize(
    "rejected_argument", ["cpp-output", "-fvisibility=hidden"], ids=["hook", "region"]
)
def test_internal_error_warns_once_unless_strict(rejected_argument):
    Path("failing-cc").write_text(
        f'#!/bin/sh\ncase "$*" in *{rejected_argument}*) exit 1;; esac\nexec gcc "$@"\n'
    )
    Path("failing-cc").chmod(0o755)
    command = ("sdfg-cc", "-O2", "main.c", "kernel.c", "-lm", "-o", "optimized")
    process = run_unchecked(*command, SDFG_CC="./failing-cc")
    assert (process.returncode, process.stderr.count(b"sdfg-cc: warning: internal error")) == (0, 1)
    assert_not_optimized()
    assert run_unchecked(*command, *STRICT_OPTIONS, SDFG_CC="./failing-cc").returncode == 1
    assert not Path("optimized").exists()


def test_corrupt_section_warns_once_even_if_strict():
    run_wrapper("-O2", "-c", "main.c", "kernel.c")
    data = bytearray(Path("main.o").read_bytes())
    data[data.index(b"\x89SDFG") + 30] ^= 1
    Path("main.o").write_bytes(data)
    process = run_unchecked(
        "sdfg-cc", *STRICT_OPTIONS, "main.o", "kernel.o", "-lm", "-o", "optimized"
    )
    assert (process.returncode, process.stderr.count(b"warning")) == (0, 1)
    assert_optimized()


def test_relink_hits_cache_and_builds_are_reproducible():
    Path("logging-cc").write_text('#!/bin/sh\necho "$*" >> "$LOG"\nexec gcc "$@"\n')
    Path("logging-cc").chmod(0o755)
    programs = []
    for cache, log in (("a", "first"), ("a", "second"), ("b", "third")):
        build_program(SDFG_CC="./logging-cc", SDFG_CACHE_DIR=cache, LOG=Path(log).absolute())
        programs.append(Path("optimized").read_bytes())
    assert ["-DSDFG" in Path(log).read_text() for log in ("first", "second")] == [True, False]
    assert len(set(programs)) == 1


def test_build_succeeds_with_unwritable_cache_directory():
    build_program(SDFG_CACHE_DIR="main.c/cache")
    assert_optimized()


def test_show_prints_stored_sdfg():
    run_wrapper("-O2", "-c", "kernel.c")
    assert b"  while i < n\n    a[i] = sin(f64(i))\n" in run_command("sdfg", "show", "kernel.o")


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("baseline", "baseline: no .sdfg section"),
        ("main.c", "main.c: not a valid ELF object"),
        ("truncated", "truncated: not a valid ELF object"),
        ("missing", "missing: No such file"),
    ],
)
def test_report_rejects_invalid_input_file(file, message):
    shutil.copy("baseline", "truncated")
    os.truncate("truncated", 500)
    process = run_unchecked("sdfg", "report", file)
    assert process.returncode == 1
    assert process.stderr.startswith(f"sdfg: error: {message}".encode())
