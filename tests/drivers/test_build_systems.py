"""Build systems and compiler launchers accept the wrappers as host compilers, and produce optimized
programs.
"""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from tests.support.programs import (
    compare_runs,
    require_tool,
    run_command,
    run_unchecked,
    run_with_stats,
)
from tests.support.projects import write_sources

pytestmark = pytest.mark.slow

SOURCES = {
    "fill.c": "void fill(int n, double *a) {\n  for (int i = 0; i < n; i++)\n    a[i] = sin(i);\n}",
    "main.c": """
        void fill(int, double *);
        static double a[200000];
        int main(void) { fill(200000, a); printf("%a\\n", a[199999]); }
        """,
}
FORTRAN_SOURCES = {
    "field.f90": """
        module field
        contains
          subroutine root(a)
            real(8) :: a(:)
            a = sqrt(abs(a)) / 3
          end subroutine
        end module
        """,
    "main.f90": """
        use field
        real(8), save :: a(200000)
        call fill(%val(size(a)), a)
        print *, a(9)
        call root(a)
        print *, a(9)
        end
        """,
    "fill_.c": "void fill(int, double *); void fill_(int n, double *a) { fill(n, a); }",
}
WRAPPER_VARIABLES = {"CC": "sdfg-cc", "FC": "sdfg-f90", "SDFGFLAGS": "--sdfg-strict"}


@pytest.fixture(autouse=True)
def baseline_program(working_directory):
    write_sources(SOURCES)
    run_command("gcc", "-O2", *SOURCES, "-o", "baseline", "-lm")


def assert_optimized(program, *files):
    if program != "optimized":
        shutil.copy(program, "optimized")
    executed_paths = {
        Path(region["region"]).name for region in compare_runs().regions if region["runs"]
    }
    assert {name.partition(":")[0] for name in executed_paths} == {"fill.c", *files}


def add_fortran_sources():
    require_tool("gfortran")
    write_sources(FORTRAN_SOURCES)
    run_command("gfortran", "-O2", "fill.c", *FORTRAN_SOURCES, "-o", "baseline")
    Path("field.mod").unlink()
    return " ".join(["fill.c", *FORTRAN_SOURCES])


@pytest.mark.parametrize(("generator", "tool"), [("Unix Makefiles", "make"), ("Ninja", "ninja")])
def test_cmake_builds_optimized_program(generator, tool):
    require_tool("cmake"), require_tool(tool)
    project = f"project(p C Fortran)\nadd_executable(p {add_fortran_sources()})\n"
    Path("CMakeLists.txt").write_text("cmake_minimum_required(VERSION 3.21)\n" + project)
    log = run_command(
        "cmake", "-G", generator, "-B", "b d", "-DCMAKE_BUILD_TYPE=Release", **WRAPPER_VARIABLES
    )
    assert log.count(b"compiler identification is GNU") == 2
    run_command("cmake", "--build", "b d", "-j", "3", **WRAPPER_VARIABLES)
    assert_optimized("b d/p", "field.f90")


@pytest.mark.parametrize("library_type", ["STATIC", "SHARED"])
def test_toolchain_file_routes_cxx_links_through_link_stage(library_type):
    require_tool("cmake"), require_tool("g++"), require_tool("make")
    text = SOURCES["main.c"].replace("void fill", '#include <iostream>\nextern "C" void fill')
    write_sources({"main.cc": text, "empty.cc": "#include <string>\nstd::string name;"})
    Path("CMakeLists.txt").write_text(
        f"""cmake_minimum_required(VERSION 3.21)
        project(p C CXX)
        add_library(numerics {library_type} fill.c empty.cc)
        add_executable(p main.cc)
        target_link_libraries(p numerics)
        """
    )
    toolchain = os.fsdecode(run_command("sdfg", "toolchain").strip())
    run_command("cmake", "--toolchain", toolchain, "-B", "b", "-DCMAKE_BUILD_TYPE=Release")
    run_command("cmake", "--build", "b", SDFGFLAGS="--sdfg-strict")
    assert_optimized("b/p")


def test_meson_builds_optimized_program():
    require_tool("meson")
    files = add_fortran_sources().split()
    Path("meson.build").write_text(f"project('p', 'c', 'fortran')\nexecutable('p', {files})\n")
    log = run_command("meson", "setup", "--buildtype=release", "b", **WRAPPER_VARIABLES)
    assert re.search(rb"C compiler .* sdfg-cc \(gcc ", log)
    run_command("meson", "compile", "-C", "b", **WRAPPER_VARIABLES)
    assert_optimized("b/p", "field.f90")


def test_autoconf_and_parallel_make_build_optimized_program():
    require_tool("autoconf"), require_tool("make")
    checks = "AC_PROG_CC\nAC_CHECK_LIB(m, sin)\nAC_CHECK_FUNCS(no_such_function)\n"
    Path("configure.ac").write_text(
        f"AC_INIT(p, 1)\n{checks}AC_CONFIG_FILES(Makefile)\nAC_OUTPUT\n"
    )
    Path("Makefile.in").write_text("CC=@CC@\nCFLAGS=@CFLAGS@\nLDLIBS=@LIBS@\nmain: main.o fill.o\n")
    run_command("autoconf")
    log = run_command("./configure", **WRAPPER_VARIABLES)
    assert b"GNU C... yes" in log and b"no_such_function... no" in log
    assert not run_unchecked("make", "-j3", SDFGFLAGS="--sdfg-strict").stderr
    assert_optimized("main")


@pytest.mark.parametrize(
    "command", [("ccache", "sdfg-cc"), ("env", "SDFG_CC=ccache gcc", "sdfg-cc")]
)
def test_ccache_hits_as_launcher_and_as_host_compiler(command, working_directory):
    require_tool("ccache")
    for _ in range(2):
        for name in SOURCES:
            run_command(
                *command,
                "--sdfg-strict",
                "-O2",
                "-c",
                name,
                CCACHE_DIR=working_directory / "ccache",
            )
        run_command(
            *command,
            "main.o",
            "fill.o",
            "-o",
            "optimized",
            "-lm",
            CCACHE_DIR=working_directory / "ccache",
        )
        assert_optimized("optimized")
    statistics = run_command("ccache", "--print-stats", CCACHE_DIR=working_directory / "ccache")
    assert re.search(rb"cache_hit\t[1-9]", statistics)


def test_ccache_key_includes_sdfg_options(working_directory):
    require_tool("ccache")
    for option in ("--sdfg-exclude=fill", "--sdfg-strict"):
        run_command(
            "ccache",
            "sdfg-cc",
            option,
            "-O2",
            "-c",
            "fill.c",
            CCACHE_DIR=working_directory / "ccache",
        )
    run_command("sdfg-cc", "main.c", "fill.o", "-o", "optimized", "-lm")
    assert_optimized("optimized")


MPI_MAIN = """
    #include <mpi.h>
    void fill(int, double *);
    static double a[200000];
    int main(int argc, char **argv) {
      int rank;
      MPI_Init(&argc, &argv);
      MPI_Comm_rank(MPI_COMM_WORLD, &rank);
      fill(200000, a);
      MPI_Allreduce(MPI_IN_PLACE, a, 9, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
      if (!rank) printf("%a\\n", a[199999]);
      return MPI_Finalize();
    }
    """


@pytest.mark.parametrize(
    "command",
    [("MPICH_CC=sdfg-cc", "mpicc.mpich"), ("SDFG_CC=mpicc.mpich", "sdfg-cc")],
    ids=["called by mpicc", "calling mpicc"],
)
def test_mpich_ranks_divide_available_cores(command):
    require_tool("mpicc.mpich", "libmpich-dev")
    write_sources({"main.c": MPI_MAIN})
    run_command("env", *command, "--sdfg-strict", "-O2", *SOURCES, "-o", "optimized", "-lm")
    core_count = min(os.process_cpu_count(), 2)
    taskset_command = (
        "taskset",
        "-c",
        ",".join(map(str, sorted(os.sched_getaffinity(0))[:core_count])),
    )
    for rank_count, thread_count in ((1, core_count), (os.cpu_count(), 1))[
        : 1 + (os.cpu_count() <= 8)
    ]:
        rank_command = "SDFG_STATS=stats$PMI_RANK.json exec ./optimized"
        assert run_command(
            *taskset_command, "mpiexec.hydra", "-n", str(rank_count), "sh", "-c", rank_command
        ) == run_command("./baseline")
        (region,) = json.loads(Path("stats0.json").read_text())
        assert max(region["threads"], 1) == thread_count  # With one core, the original loop runs.


def test_mpif90_works_as_host_compiler():
    require_tool("mpif90.mpich", "libmpich-dev")
    files = add_fortran_sources().split()
    run_command(
        "sdfg-f90", "--sdfg-strict", "-O2", *files, "-o", "optimized", SDFG_FC="mpif90.mpich"
    )
    assert_optimized("optimized", "field.f90")


def test_gdb_resolves_source_lines_in_generated_code():
    require_tool("gdb")
    for name in SOURCES:
        run_command("sdfg-cc", "--sdfg-strict", "-g", "-O2", "-c", name)
    run_command("sdfg-cc", "main.o", "fill.o", "-o", "optimized", "-lm")
    assert run_with_stats("./optimized").sum_counter("runs") == 1
    breakpoints = run_command(
        "gdb", "-nx", "-batch", "-ex", "break fill.c:3", "-ex", "info break", "./optimized"
    )
    assert re.search(rb"in sdfg_share_\w* +at \S*fill.c:3", breakpoints)


def test_build_succeeds_with_unwritable_home_directory(monkeypatch):
    monkeypatch.delenv("SDFG_CACHE_DIR")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    arguments = ("--sdfg-strict", "-O2", *SOURCES, "-o", "optimized", "-lm")
    process = run_unchecked("sdfg-cc", *arguments, HOME="/proc/none")
    assert (process.returncode, process.stderr) == (0, b"")
    assert_optimized("optimized")


def test_stdin_source_is_passed_to_host_compiler():
    arguments = ("--sdfg-strict", "-O2", "-c", "-x", "c", "-", "-o", "main.o")
    run_command("sdfg-cc", *arguments, stdin=Path("main.c").read_bytes())
    run_command("sdfg-cc", "--sdfg-strict", "-O2", "fill.c", "main.o", "-o", "optimized", "-lm")
    assert_optimized("optimized")
