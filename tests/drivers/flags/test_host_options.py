"""The host compiler's effective options decide what is lifted, whether they come from flags,
wrappers or spec files.
"""

import os
from pathlib import Path

import pytest

from sdfg.drivers.flags import c as c_flags
from sdfg.drivers.flags import fortran as fortran_flags
from sdfg.drivers.flags.host_options import UnsupportedOptionError, query_options
from sdfg.ir.expressions import OpFlags
from tests.support.programs import (
    FORCED_OPTIONS,
    compare_builds,
    compare_runs,
    require_tool,
    run_command,
    run_unchecked,
)

pytestmark = [pytest.mark.usefixtures("working_directory"), pytest.mark.fault_case]

CONTRACT, REASSOCIATE, NONE = OpFlags.CONTRACT, OpFlags.REASSOCIATE, OpFlags.NONE

C_SOURCE = """#include <stdio.h>
double a[9999];
int main(void) {
  double sum = 0;
  for (int i = 0; i < 9999; i++) a[i] = 1.0 / (i + 1);
  for (int i = 0; i < 9999; i++) sum += a[i];
  printf("%a\\n", sum);
}
"""
FORTRAN_SOURCE = """real(8) :: a(9999)
do i = 1, 9999
  a(i) = 1d0 / i
end do
print *, a(::999)
end
"""
DISTRIBUTION_FLAGS = """-O2 -g -pipe -Wall -fPIC -pthread -flto=auto -ffat-lto-objects -fexceptions
-fstack-protector-strong -fstack-clash-protection -fcf-protection -fno-omit-frame-pointer -fno-plt
-mno-omit-leaf-frame-pointer -fasynchronous-unwind-tables -m64 -march=native -mtune=native -mavx2
-ffunction-sections -fdata-sections -ffile-prefix-map=/a=b -fvisibility=hidden -funroll-loops
-fno-strict-aliasing -ftree-vectorize -fopenmp -fno-trapping-math -fno-math-errno -mcmodel=medium
-fdiagnostics-color=always -fno-semantic-interposition -fno-common -mfpmath=sse"""
FORTRAN_FLAGS = """-cpp -ffree-line-length-none -fbacktrace -fimplicit-none -fconvert=big-endian
-fallow-argument-mismatch -fno-range-check -fdefault-real-8 -fdefault-double-8 -frecord-marker=4
-fstack-arrays -fno-second-underscore -std=legacy -fcheck=no-array-temps -ffpe-summary=none"""


def query_dialect(compiler, flags):
    require_tool(compiler)
    if compiler == "gfortran":
        return fortran_flags.derive_dialect(query_options([compiler], flags.split(), "f95"), None)[
            0
        ]
    return c_flags.derive_dialect(query_options([compiler], flags.split(), "c"))[0]


def write_script(name, text):
    Path(name).write_text(f"#!/bin/sh\n{text}\n")
    Path(name).chmod(0o755)
    return os.path.abspath(name)


@pytest.mark.parametrize("compiler", ["gcc", "gfortran", "clang"])
@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("-O2", NONE),
        ("-Ofast", REASSOCIATE),
        ("-O2 -ffast-math -fno-associative-math", NONE),
        ("-Ofast -fno-unsafe-math-optimizations", NONE),
        ("-O2 -fassociative-math", NONE),
        ("-O1 -ffast-math", NONE),
        ("-Ofast -fno-tree-vectorize", NONE),
        ("-O2 -fassociative-math -fno-signed-zeros -fno-trapping-math", REASSOCIATE),
        ("-O2 -mfma -ffp-contract=fast", CONTRACT),
        ("-O2 -mfma -ffp-contract=on", NONE),
        ("-O2 -mfma -ffp-contract=off", NONE),
    ],
)
def test_fast_math_flags_follow_effective_options(compiler, flags, expected):
    assert query_dialect(compiler, flags).float_flags & (CONTRACT | REASSOCIATE) == expected


@pytest.mark.parametrize(
    "flags",
    [
        *("-O1", "-O2", "-Os", "-O1 -fexpensive-optimizations", "-O3 -fno-expensive-optimizations"),
        *("-O2 -std=c11", "-Ofast -std=c11", "-O2 -std=c11 -ffp-contract=fast"),
        *("-O1 -ffp-contract=on", "-O2 -ffp-contract=on"),
    ],
)
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_fp_contraction_matches_host_assembly(compiler, flags):
    dialect = query_dialect(compiler, f"-mfma {flags}")
    Path("sum.c").write_text("double sum(double a, double b, double c) { return a * b + c; }")
    assembly = run_command(compiler, "-mfma", *flags.split(), "-S", "sum.c", "-o", "-")
    is_contracted = dialect.contracts_expressions or bool(dialect.float_flags & CONTRACT)
    assert is_contracted == (b"vfmadd" in assembly)


@pytest.mark.parametrize("compiler", ["gcc", "gfortran", "clang"])
def test_march_native_defines_target_macros(compiler):
    require_tool(compiler)
    language = "f95" if compiler == "gfortran" else "c"
    macros = query_options([compiler], ["-O2", "-march=native"], language).macros
    assert ("__FMA__" in macros) == (" fma " in Path("/proc/cpuinfo").read_text())


@pytest.mark.parametrize("compiler", ["gcc", "gfortran", "clang"])
def test_distribution_build_flags_are_supported(compiler):
    flags = f"{DISTRIBUTION_FLAGS} {FORTRAN_FLAGS if compiler == 'gfortran' else ''} -fwrapv"
    dialect = query_dialect(compiler, flags)
    assert dialect.integers_wrap if compiler == "gfortran" else dialect.signed_wraps


@pytest.mark.parametrize(
    ("compiler", "flag"),
    [
        ("gfortran", "-fcheck=no-array-temps,bounds"),
        ("gfortran", "-faggressive-function-elimination"),
        ("gcc", "-ftrivial-auto-var-init=pattern"),
        ("gcc", "-fpcc-struct-return"),
        ("gcc", "-ffixed-r10"),
        ("gcc", "-malign-double"),
        ("clang", "-fsanitize=undefined"),
    ],
)
def test_unknown_flag_disables_lifting(compiler, flag):
    with pytest.raises(UnsupportedOptionError, match=flag):
        query_dialect(compiler, f"-O2 -march=native {flag}")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", 65536),
        ("-fmax-stack-var-size=100", 100),
        ("-fopenmp", None),
        ("-fopenmp -fmax-stack-var-size=100", 100),
        ("-frecursive -fmax-stack-var-size=100", None),
        ("-fno-automatic -frecursive", 0),
    ],
)
def test_stack_limit_matches_gfortran_static_allocation(flags, expected):
    assert query_dialect("gfortran", f"-O2 {flags}").stack_limit == expected
    sizes = (1, 100, 101, 65536, 65537)
    declarations = "".join(f"integer(1) a{size}({size})\n" for size in sizes)
    arguments = ",".join(f"a{size}" for size in sizes)
    Path("s.f90").write_text(f"subroutine s\n{declarations}call t({arguments})\nend\n")
    assembly = run_command("gfortran", "-O2", *flags.split(), "-S", "s.f90", "-o", "-").decode()
    static_sizes = [size for size in sizes if f"a{size}." in assembly]
    assert static_sizes == [size for size in sizes if expected is not None and size > expected]


@pytest.mark.parametrize(
    "flags", ["-fmax-stack-var-size=4", "-fmax-stack-var-size=4 -finit-local-zero"]
)
def test_scalar_above_stack_limit_persists_between_calls(flags):
    Path("main.f90").write_text("""subroutine step(y)
  real(8) :: y(999), last
  print *, last
  do i = 1, 999
    last = y(i) + i
    y(i) = last * 2
  end do
end
real(8) :: y(999) = 1
call step(y); call step(y)
end
""")
    result = compare_builds("-O2", *flags.split(), "main.f90", host="gfortran")
    assert bool(result.sum_counter("runs")) == ("-finit" not in flags)


def test_options_from_wrapper_script_and_spec_file_apply():
    Path("main.c").write_text(C_SOURCE)
    wrapper = write_script("wrapper", 'exec gcc "$@" -fno-associative-math')
    assert compare_builds("-Ofast", "main.c", host=wrapper).sum_counter("runs")
    wrapper = write_script("wrapper", 'exec gcc -ffast-math "$@"')
    Path("main.c").write_text(C_SOURCE.replace("1.0 / (i + 1)", "(i + 1) / 7.0"))
    assert compare_builds("-O2", "-fno-fast-math", "main.c", host=wrapper).sum_counter("runs")
    Path("extra.specs").write_text("*cc1:\n+ -fsingle-precision-constant\n")
    process = run_unchecked("sdfg-cc", "-O2", "-specs=extra.specs", "--sdfg-report", "-c", "main.c")
    assert (
        b"main.c is left to the host compiler: the effect of -fsingle-precision" in process.stderr
    )


@pytest.mark.parametrize("code_model", ["medium", "large"])
def test_static_data_above_two_gigabytes_is_supported(code_model):
    Path("main.c").write_text(C_SOURCE.replace("a[9999];", "a[300000000];"))
    assert compare_builds("-O2", f"-mcmodel={code_model}", "main.c").sum_counter("runs")


def test_non_gfortran_host_warns_once_and_builds_unoptimized():
    require_tool("gfortran")
    version = 'case $1 in --version) echo "flang version 22.1.0" && exit; esac'
    flang = write_script("flang", f'{version}\nexec gfortran "$@"')
    Path("main.f90").write_text(FORTRAN_SOURCE)
    run_command(flang, "-O2", "main.f90", "-o", "baseline")
    process = run_unchecked(
        "sdfg-f90", *FORCED_OPTIONS, "-O2", "main.f90", "-o", "optimized", SDFG_FC=flang
    )
    assert process.returncode == 0
    assert process.stderr.count(b"\n") == 1 and b"flang is not gfortran" in process.stderr
    assert not compare_runs().regions
