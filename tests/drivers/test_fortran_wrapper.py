"""`sdfg-f90` is a drop-in replacement for gfortran under common flags and build layouts."""

from contextlib import chdir
from pathlib import Path

import pytest

from tests.support.programs import (
    FORCED_OPTIONS,
    compare_builds,
    compare_runs,
    read_report,
    require_tool,
    run_command,
    run_unchecked,
)

MODULE = """\
module field
  implicit none
  private
  public :: fill
  type hidden
    integer :: count
  end type
  real :: step = 0.1
contains
  subroutine fill(a)
    real, intent(out) :: a(:)
    integer :: i
    do i = 1, size(a)
      a(i) = i * step
    end do
  end subroutine
end module
"""
MAIN = """\
program main
  use field, only: fill
  implicit none
  real :: a(999)
  call fill(a); print *
  a = a / 3
  print *, a
end program
"""
LOOP_LOCATIONS = ["field.f90:13", "main.f90:6"]


@pytest.fixture(autouse=True)
def source_files(working_directory):
    require_tool("gfortran")
    Path("field.f90").write_text(MODULE)
    Path("main.f90").write_text(MAIN)


def get_executed_regions(result):
    return sorted(region["region"] for region in result.regions if region["runs"])


@pytest.mark.parametrize(
    "flags",
    [
        "-std=f95 -pedantic -Wall -Wextra -Werror",
        "-fdefault-real-8 -fdefault-integer-8",
        "-g -fPIC -cpp -fno-underscoring -fno-automatic",
        "-flto -fopenmp",
        "-static",
    ],
)
def test_single_command_compiles_files_in_module_order(flags):
    result = compare_builds("-O2", *flags.split(), "field.f90", "main.f90", host="gfortran")
    assert get_executed_regions(result) == LOOP_LOCATIONS


def test_auxiliary_output_files_match_gfortran():
    def list_output_files(compiler):
        Path(compiler).mkdir()
        with chdir(compiler):
            run_command(
                compiler, "-O2", "-fstack-usage", "-fdump-tree-original", "-c", "../field.f90"
            )
            return sorted(Path().iterdir())

    assert list_output_files("sdfg-f90") == list_output_files("gfortran")


@pytest.mark.parametrize("flag", ["-O0", "-fcheck=bounds", "-ffpe-trap=zero"])
def test_debug_and_check_flags_disable_lifting(flag):
    assert not compare_builds("-O2", flag, "field.f90", "main.f90", host="gfortran").regions


@pytest.mark.parametrize("wrapped_index", [0, 1])
def test_wrapper_and_gfortran_modules_interoperate(wrapped_index):
    Path("mods").mkdir()
    run_command("gfortran", "-O2", "-Jmods", "field.f90", "main.f90", "-o", "baseline")
    expected_module = Path("mods/field.mod").read_bytes()
    Path("mods/field.mod").unlink()
    for index, source in enumerate(("field.f90", "main.f90")):
        compiler = ("sdfg-f90", *FORCED_OPTIONS) if index == wrapped_index else ("gfortran",)
        run_command(*compiler, "-O2", "-J", "mods", "-c", source)
    assert [path.read_bytes() for path in Path().rglob("*.mod")] == [expected_module]
    run_command("sdfg-ld", "field.o", "main.o", "-o", "optimized")
    assert get_executed_regions(compare_runs()) == [LOOP_LOCATIONS[wrapped_index]]
    run_command("gfortran", "field.o", "main.o", "-o", "optimized")
    assert not compare_runs().regions


def test_diagnostics_and_exit_status_match_gfortran():
    Path("bad.f90").write_text("real a(9)\ndo i = 1, 9\n a(i, 2) = 0\nend do\nend\n")
    expected, actual = (
        run_unchecked(compiler, "-O2", "-c", "bad.f90") for compiler in ("gfortran", "sdfg-f90")
    )
    assert (actual.returncode, actual.stderr) == (1, expected.stderr)
    assert not Path("bad.o").exists()


def test_c_and_fortran_link_into_one_program():
    Path("scale.c").write_text("void scale_(float *a) { for (int i = 0; i < 999; i++) a[i] *= 7; }")
    Path("main.f90").write_text(MAIN.replace("a = a / 3", "call scale(a)"))
    result = compare_builds("-O2", "field.f90", "scale.c", "main.f90", host="gfortran")
    assert get_executed_regions(result) == ["field.f90:13", "scale.c:1"]


def test_routine_with_blanket_save_stays_reentrant():
    Path("main.f90").write_text(
        "subroutine bump(a, n)\n real a(n)\n save\n a = a + 1\n end\n"
        "real, save :: b(2000, 64)\n!$omp parallel do\ndo j = 1, 64\n do k = 1, 3000\n"
        " call bump(b(1, j), 2000)\n end do\n end do\n print *, minval(b), maxval(b)\n end\n"
    )
    assert "main.f90:4" in get_executed_regions(
        compare_builds("-O2", "-fopenmp", "main.f90", host="gfortran")
    )


def test_unsupported_statement_affects_only_its_loop():
    Path("main.f90").write_text(
        MAIN.replace("  print", "  a = real(transfer(a, 1, 999))\n  a = a + 1\n  print")
    )
    result = compare_builds("-O2", "field.f90", "main.f90", host="gfortran")
    assert get_executed_regions(result) == [*LOOP_LOCATIONS, "main.f90:8"]
    assert read_report("optimized")["main.f90:7"]["reason"] == "it uses the intrinsic transfer"


BOUND_PROCEDURES_MODULE = """\
module shapes
  type box
    character(:), allocatable :: name
    real, allocatable :: cells(:)
  contains
    procedure :: one, two, three, four, five, six
  end type
contains
""" + "".join(
    f"subroutine {name}(self)\n class(box) self\n self%cells = self%cells * 2 + {index}\n end\n"
    for index, name in enumerate(("one", "two", "three", "four", "five", "six"))
)


@pytest.mark.parametrize("flag", ["-fcoarray=none", "-fcoarray=single"])
def test_hooks_preserve_type_bound_procedure_order(flag):
    Path("field.f90").write_text(MODULE + BOUND_PROCEDURES_MODULE + "end module\n")
    Path("main.f90").write_text(
        "use shapes\n class(box), allocatable :: b\n allocate (b)\n b%cells = [(i, i = 1, 99)]\n"
        "call b%six; call b%one; call b%four; call b%two; call b%five; call b%three\n"
        "print *, b%cells\n end\n"
    )
    result = compare_builds("-O1", flag, "field.f90", "main.f90", host="gfortran")
    assert (
        len([region for region in get_executed_regions(result) if region.startswith("field")]) == 6
    )
    assert "reorder the bindings" in read_report("optimized")["field.f90:13"]["reason"]
