"""Python kernels compiled to object files, and linked into C and Fortran programs."""

import ctypes
import os
import re
import sys
from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest

from tests.support.programs import (
    FORCED_OPTIONS,
    PROJECT_ROOT,
    STRICT_OPTIONS,
    compare_runs,
    read_report,
    require_tool,
    run_command,
    run_unchecked,
)
from tests.support.projects import (
    count_region_runs,
    create_c_main,
    create_fortran_main,
    write_sources,
)
from tests.support.python_kernels import (
    assert_equivalent,
    copy_arguments,
    create_array,
    import_source,
)

PREAMBLE = 'import numpy as np\nimport sdfg\nN, M = sdfg.symbol("N"), sdfg.symbol("M")\n'
SCALE_KERNEL = """
@sdfg.kernel
def scale(x: sdfg.f64[N], t: sdfg.f64[N], by: float):
    t[:] = by * x * x
"""


def compile_kernels(text, *arguments):
    Path("kernels.py").write_text(PREAMBLE + dedent(text))
    return run_unchecked("sdfg-cc", *STRICT_OPTIONS, "kernels.py", *arguments)


def build_kernels(text, *arguments):
    process = compile_kernels(text, *arguments)
    assert (process.returncode, process.stderr) == (0, b"")


def test_kernel_is_inlined_and_fused_with_c_loop(working_directory):
    build_kernels(SCALE_KERNEL, "-c", "--sdfg-header=kernels.h", "--sdfg-force")
    code = "scale(a, b, 0.1, n * n);\nfor (long i = 0; i < n * n; i++) c[i] += b[i];"
    write_sources(create_c_main(code, '#include "kernels.h"'))
    run_command("gcc", "-O2", "main.c", "kernels.o", "-o", "baseline")
    run_command("sdfg-cc", *FORCED_OPTIONS, "-O2", "-c", "main.c")
    run_command("sdfg-ld", "main.o", "kernels.o", "-o", "optimized")
    compare_runs("0")
    assert count_region_runs(compare_runs("70")) == 1
    report = read_report("optimized")
    assert report["main.c:1"]["inlines"] == ["scale"]
    assert "fused with the loop at kernels.py:7" in report["main.c:2"]["done"]
    assert b"python" not in run_command("ldd", "optimized")
    assert b"scale" in run_command("sdfg", "show", "kernels.o")


def test_kernel_is_inlined_and_fused_with_fortran_statement(working_directory):
    require_tool("gfortran")
    text = """
    @sdfg.kernel
    def skew(x: sdfg.f64[N, M], T: sdfg.f64[N, M], t: sdfg.i32, n: float) -> float:
        T[:] = x * np.arange(M) + t
        return n / 2

    def fill(x: sdfg.f64[N, M], out: sdfg.f64[N, M]):
        out[:] = x * x + 1
    """
    build_kernels(text, "-c", "--sdfg-module=interface.f90", "--sdfg-force")
    code = """
    call fill(a, b, int(n, 8), int(n, 8))
    do j = 1, n
      c(1:n, j) = c(1:n, j) + b(1:n, j)
    end do
    print *, skew(c, a, 3, 5d0, int(n, 8), int(n, 8))
    """
    write_sources(create_fortran_main(code, uses="use kernels"))
    run_command("gfortran", "-O2", "-std=f2008", "-Wall", "-Werror", "-c", "interface.f90")
    run_command("gfortran", "-O2", "main.F90", "kernels.o", "-o", "baseline")
    run_command("sdfg-f90", *FORCED_OPTIONS, "-O2", "main.F90", "kernels.o", "-o", "optimized")
    result = compare_runs("70")
    assert count_region_runs(result) == 1
    assert float(result.output.split()[0]) == 2.5
    assert any(
        remark.startswith("fused with") for remark in read_report("optimized")["main.F90:2"]["done"]
    )


LIBRARY = """
WEIGHTS, GAIN = np.array([0.25, 0.5, 0.25]), 2.0

@sdfg.kernel
def smooth(out: sdfg.f64[N - 2], x: sdfg.f64[N]):
    out[:] = GAIN * (WEIGHTS[0] * x[:-2] + WEIGHTS[1] * x[1:-1] + WEIGHTS[2] * x[2:])

@sdfg.kernel
def product(a: sdfg.f32[M, N], b: sdfg.f32[N, M], c: sdfg.f32[M, M]) -> sdfg.f32:
    c[:] = a @ b
    return c.max()

@sdfg.kernel
def iterate(x: sdfg.f64[N], indices: sdfg.i32[M], steps: int):
    y = x
    for _ in range(steps):
        y = np.floor(y / 2) + 1
    x[indices] = y[indices]
    return (x > 1).sum()
"""


@pytest.mark.parametrize("linker", ["sdfg-cc", "gcc"])
def test_shared_library_matches_numpy(linker, working_directory):
    build_kernels(
        LIBRARY, *(["-c"] if linker == "gcc" else ["-shared", "-o", "kernels.so", "--sdfg-force"])
    )
    if linker == "gcc":
        run_command("gcc", "-shared", "kernels.o", "-o", "kernels.so", "-lm", "-Wl,--no-undefined")
    else:
        assert any(entry["optimized"] for entry in read_report("kernels.so").values())
    library = ctypes.CDLL(working_directory / "kernels.so")
    module = import_source(PREAMBLE + LIBRARY, working_directory)

    def compare_with_numpy(name, result_type, args, sizes):
        native_args = copy_arguments(args)
        numpy_args = copy_arguments(args)
        function = getattr(library, name)
        function.restype = result_type
        c_arguments = (
            ctypes.c_void_p(x.ctypes.data) if np.ndim(x) else ctypes.c_int64(x)
            for x in (*native_args, *sizes)
        )
        assert function(*c_arguments) == getattr(module, name).__wrapped__(*numpy_args)
        assert_equivalent(native_args, numpy_args)

    vector = create_array(90)
    for out, x in (
        (create_array(88), vector),
        (vector[2:], vector),
        (vector[:-2], vector),
        (create_array(0), create_array(2)),
    ):
        compare_with_numpy("smooth", None, (out, x), [len(x)])
    matrices = (create_array(*shape, dtype="f4") for shape in ((40, 70), (70, 40), (40, 40)))
    compare_with_numpy("product", ctypes.c_float, tuple(matrices), (40, 70))
    for step_count in (0, 3):
        compare_with_numpy(
            "iterate", ctypes.c_int64, (vector, np.array([3, -1], "i4"), step_count), (90, 2)
        )


@pytest.mark.parametrize("linker", ["gcc", "sdfg-cc"])
def test_exception_aborts_program_with_source_line(linker, working_directory):
    text = """
    def pick(x: sdfg.f64[N], index: int) -> float:
        if index == 3:
            raise ValueError('100%s "bad" \\\\ */ {x}')
        x += 1
        return x[index]
    """
    build_kernels(text, "-c", "--sdfg-header=kernels.h")
    Path("main.c").write_text(
        '#include <stdlib.h>\n#include "kernels.h"\n'
        "int main(int argc, char **argv) {\n"
        "  return pick((double[5]){0}, atoi(argv[1]), 5);\n}\n"
    )
    run_command(linker, "-O2", "main.c", "kernels.o", "-o", "program")
    assert run_unchecked("./program", "-5").returncode == 1
    for index, message in (
        ("5", b"kernels.py:9: IndexError: index 5 is out of bounds for axis 0 with size 5\n"),
        ("3", b'kernels.py:7: ValueError: 100%s "bad" \\ */ {x}\n'),
    ):
        process = run_unchecked("./program", index)
        assert (process.returncode, process.stderr) == (-6, message)


def test_header_escapes_reserved_and_non_ascii_names(working_directory):
    require_tool("g++")
    text = """
    def f(int: sdfg.u8[M, N + 1], new: sdfg.c128[N], größe: bool, free: np.float32, M: sdfg.i32):
        new[:] = int[0, 1:] * größe + free
    """
    build_kernels(text, "-c", "--sdfg-header=kernels.h", "--sdfg-module=kernels.f90")
    declaration = (
        "void f(const uint8_t *int_2, double _Complex *new_2, bool gr__e, float free, "
        "int32_t M, int64_t N);"
    )
    assert declaration in Path("kernels.h").read_text()
    for language in ("c", "c++"):
        run_command(
            "gcc",
            "-Wall",
            "-Werror",
            "-fsyntax-only",
            "-x",
            language,
            "-include",
            "kernels.h",
            "kernels.h",
        )
    require_tool("gfortran")
    run_command("gfortran", "-c", "kernels.f90", "-o", "interface.o")


def test_source_with_latin1_crlf_tabs_and_spaced_path_compiles(working_directory):
    os.mkdir("my code")
    source = (
        "# coding: latin-1\n# Gr\xf6\xdfe\n"
        + PREAMBLE
        + "from near import one\n"
        + SCALE_KERNEL.replace("by *", "one() *")
    )
    Path("my code/My Kernels.PY").write_bytes(
        source.replace("    ", "\t").replace("\n", "\r\n").encode("latin-1")
    )
    Path("my code/near.py").write_text("def one(): return 1", "utf-8-sig")
    run_command("sdfg-cc", "-g", "-c", "my code/My Kernels.PY")
    assert b" T scale" in run_command("nm", "My Kernels.o")
    assert sorted(os.listdir("my code")) == ["My Kernels.PY", "near.py"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def f(:", "kernels.py:4: invalid syntax"),
        ("import missing", "kernels.py:4: ModuleNotFoundError"),
        ("def f(x): pass", "kernels.py: the file has no kernel with annotated parameters"),
        (
            "def f(x: sdfg.f64[N], y): pass",
            "kernels.py:4: y of f must be a plain parameter with an",
        ),
        ("def f(x: sdfg.f64[1.5]): pass", "a size is made of integers"),
        ("def f(x: sdfg.f64[N]): return x", "returning a 1-dimensional array to C"),
        ("def f(x: sdfg.f64[N]):\n  print(x)", "kernels.py:5: print is not supported"),
        ("def f(x: sdfg.f64[N]):\n  x[0, 0] = 1", "kernels.py:5: too many indices"),
        ("def double(x: sdfg.f64[N]): pass", "double cannot be the name of a C function"),
    ],
)
def test_invalid_source_reports_error_and_writes_no_output(text, message, working_directory):
    process = compile_kernels(text, "-c", "--sdfg-header=kernels.h")
    assert process.returncode == 1
    assert message in process.stderr.decode()
    assert b"Traceback" not in process.stderr
    assert os.listdir() == ["kernels.py"]


def test_outputs_never_overwrite_input(working_directory):
    for arguments in (
        ["-o", "kernels.py"],
        ["--sdfg-module=kernels.py"],
        ["--sdfg-header=missing/kernels.h"],
    ):
        assert compile_kernels(SCALE_KERNEL, "-c", *arguments).returncode == 1
        assert os.listdir() == ["kernels.py"]
        assert Path("kernels.py").read_text().endswith(SCALE_KERNEL)


def test_documented_python_examples_run(working_directory):
    manual = (PROJECT_ROOT / "docs/python.md").read_text()
    jit_example, native_example, commands, declaration = re.findall(
        r"```\w+\n(.*?)```", manual, re.S
    )
    Path("first.py").write_text(jit_example)
    assert float(run_command(sys.executable, "first.py")) == pytest.approx(
        np.linalg.norm(np.arange(1000.0))
    )
    Path("kernels.py").write_text("import numpy as np, sdfg\n" + native_example)
    call = "relax((double[]){1, 2, 7}, (double[1]){0}, 2, 3, 1)"
    Path("main.c").write_text(f'#include "kernels.h"\nint main(void) {{ return {call}; }}')
    run_command("sh", "-ec", commands)
    assert declaration in Path("kernels.h").read_text()
    assert run_unchecked("./program").returncode == 8
