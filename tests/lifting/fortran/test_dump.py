"""The reader of gfortran's dump rejects unknown content, and scales to large sources."""

import shlex
import shutil
import sys
from pathlib import Path

import pytest

from sdfg.drivers.compile.fortran_self_check import find_mismatch
from tests.support.programs import (
    FORCED_OPTIONS,
    compare_builds,
    compare_runs,
    read_report,
    require_tool,
    run_command,
    run_unchecked,
)

pytestmark = [pytest.mark.usefixtures("working_directory"), pytest.mark.fault_case]

# Only the internal procedure reads `total`.
PROGRAM = """\
real(8) :: a(999), total
total = 0
do i = 1, 999
  a(i) = 1d0/i
  total = total + a(i)
end do
call print_total()
contains
subroutine print_total()
  real(8) :: scaled(99)
  do j = 1, 99
    scaled(j) = total/j
  end do
  print *, scaled(7)
end subroutine
end
"""


def install_mock_gfortran(dump_edit, version=""):
    """Write a gfortran wrapper that filters dumps through the sed script `dump_edit`, and return
    its path.

    The wrapper logs its arguments, and reports `version` if that is not empty.
    """
    require_tool("gfortran")
    compiler, script = shlex.quote(shutil.which("gfortran")), Path("edited-gfortran").absolute()
    version_command = (
        f"{compiler} --version | sed '1s/) .*/) {version}/'" if version else f'{compiler} "$@"'
    )
    script.write_text(
        f'#!/bin/sh\necho "$@" >> "$0.log"\ncase "$*" in\n--version) {version_command};;\n'
        f'*-fdump-fortran-original*) {compiler} "$@" | sed {shlex.quote(dump_edit)};;\n'
        f'*) exec {compiler} "$@";;\nesac\n'
    )
    script.chmod(0o755)
    Path("main.f90").write_text(PROGRAM)
    run_command("gfortran", "-O2", "main.f90", "-o", "baseline")
    return script


@pytest.mark.parametrize(
    ("dump_edit", "reason"),
    [
        (r"s/ASSIGN print_total:scaled.*/PERMUTE/", "the unknown line 'PERMUTE'"),
        (
            r"/procedure name = print_total/a\    overlay: scaled",
            "the unknown line 'overlay: scaled'",
        ),
        (
            r"/symtree: 'scaled'/,+2s/DIMENSION/& MIRRORED/",
            "scaled has the unknown property MIRRORED",
        ),
        (
            r"/symtree: 'scaled'/a\      alias of: a",
            "scaled has the unknown property 'alias of: a'",
        ),
    ],
    ids=["statement", "declaration", "attribute", "symbol property"],
)
def test_unknown_dump_content_affects_only_its_procedure(dump_edit, reason):
    run_command(
        "sdfg-f90",
        *FORCED_OPTIONS,
        "-O2",
        "main.f90",
        "-o",
        "optimized",
        SDFG_FC=install_mock_gfortran(dump_edit),
    )
    assert [region["region"] for region in compare_runs().regions if region["runs"]] == [
        "main.f90:3"
    ]
    assert reason in read_report("optimized")["main.f90:11"]["reason"]


def test_installed_gfortran_passes_self_check(working_directory):
    require_tool("gfortran")
    assert find_mismatch(["gfortran"], working_directory) == ""


def test_self_check_of_untested_version_is_cached():
    compiler = install_mock_gfortran("", version="17.1.0")
    log, dump_counts = Path(f"{compiler}.log"), []
    for _ in range(2):
        log.unlink(missing_ok=True)
        process = run_unchecked(
            "sdfg-f90", *FORCED_OPTIONS, "-O2", "main.f90", "-o", "optimized", SDFG_FC=compiler
        )
        assert (process.returncode, process.stderr) == (0, b"")
        dump_counts.append(log.read_text().count("-fdump-fortran-original"))
    assert dump_counts[1] < dump_counts[0]
    assert compare_runs().sum_counter("runs") > 0


def test_failed_self_check_warns_once():
    compiler = install_mock_gfortran(r"s/(parens \(.*\)) __convert/\1 __convert/", version="17.1.0")
    Path("other.f90").write_text("subroutine other()\nend subroutine\n")
    process = run_unchecked(
        "sdfg-f90",
        *FORCED_OPTIONS,
        "-O2",
        "main.f90",
        "other.f90",
        "-o",
        "optimized",
        SDFG_FC=compiler,
    )
    (warning,) = process.stderr.decode().splitlines()
    assert process.returncode == 0 and "warning" in warning and "failed the self-check" in warning
    assert not compare_runs().regions


def test_file_with_unlimited_polymorphic_argument_is_lifted():
    Path("main.f90").write_text(
        "module shows\ncontains\nsubroutine show(x)\nclass(*) :: x\nselect type (x)\n"
        "type is (real(8))\nprint *, x\nend select\nend subroutine\nend module\nuse shows\n"
        + PROGRAM.replace("call print_total()", "call show(total)")
    )
    assert compare_builds("-O2", "main.f90", host="gfortran").sum_counter("runs") > 0


POLYMORPHIC_MODULE = """\
module objects
type field
  real(8) :: cells(999)
contains
  procedure :: fill
end type
contains
subroutine fill(self)
  class(field), intent(inout) :: self
  class(*), allocatable :: payload
  do i = 1, 999
    self%cells(i) = 1d0/i
  end do
end subroutine
end module
"""


def test_hook_preserves_unlimited_polymorphic_vtables():
    Path("objects.f90").write_text(POLYMORPHIC_MODULE)
    Path("main.f90").write_text(
        "use objects\ntype(field) :: item\nclass(*), allocatable :: box\ncall item%fill()\n"
        "box = item%cells(7)\ndeallocate (box)\nprint *, item%cells(7), allocated(box)\nend\n"
    )
    result = compare_builds("-O2", "objects.f90", "main.f90", host="gfortran")
    assert [region["region"] for region in result.regions if region["runs"]] == ["objects.f90:11"]


def test_array_constructor_above_length_limit_is_refused():
    Path("main.f90").write_text(
        "real(8) :: a(200, 200)\na = reshape([(1d0/i, i = 1, 40000)], [200, 200])\n"
        "do i = 2, 200\na(:, i) = a(:, i) + a(:, i - 1)\nend do\nprint *, sum(a)\nend\n"
    )
    assert compare_builds("-O2", "main.f90", host="gfortran").sum_counter("runs") > 0
    assert "more than 64 elements" in read_report("optimized")["main.f90:2"]["reason"]


def measure_peak_bytes(*command):
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)"
    )
    return int(run_command(sys.executable, "-c", script, *command))


def test_peak_memory_is_subquadratic_in_routine_count():
    require_tool("gfortran")
    routine = "subroutine scale{}(a, n)\nreal :: a(n)\ndo i = 1, n\na(i) = a(i)/3\nend do\nend\n"
    routines = "".join(map(routine.format, range(200)))
    Path("routines.f90").write_text(f"module routines\ncontains\n{routines}end module\n")
    assert measure_peak_bytes("sdfg-f90", *FORCED_OPTIONS, "-O1", "-c", "routines.f90") < 250 << 20
    assert len(read_report("routines.o")) == 200
