"""The public `SDFG` API and `sdfg apply`: each transformation preserves results or raises
`Refusal`.
"""

import ctypes
import random
from pathlib import Path

import numpy as np
import pytest

import sdfg
from tests.support.programs import PROJECT_ROOT, require_tool, run_command, run_unchecked
from tests.support.projects import write_sources
from tests.support.python_kernels import create_array

pytestmark = pytest.mark.usefixtures("working_directory")
I, J, K = (f"for (int {x} = 2; {x} < n - 2; {x}++)" for x in "ijk")  # noqa: E741
SIZE = 23
N, M = sdfg.symbol("N"), sdfg.symbol("M")


def load_c_kernel(code):
    """Compile the C statements `code`, and return their SDFG and a function that compares an SDFG's
    results with gcc's.
    """
    Path("k.c").write_text(f"void f(int n, double a[n][n], double b[n][n]) {{\n{code}\n}}\n")
    run_command("sdfg-cc", "-O2", "-shared", "-fPIC", "--sdfg-target=none", "k.c", "-o", "k.so")
    expected = [np.random.default_rng(seed).random((SIZE, SIZE)) for seed in (1, 2)]
    inputs = [array.copy() for array in expected]
    ctypes.CDLL(Path("k.so").absolute()).f(SIZE, *(array.ctypes for array in expected))

    def check_results(graph):
        arrays = [array.copy() for array in inputs]
        graph.compile()(SIZE, *arrays)
        np.testing.assert_array_equal(arrays, expected, str(graph))

    return sdfg.load("k.so"), check_results


@pytest.mark.parametrize(
    ("code", "transform", "expected_loops"),
    [
        (
            f"{I} {J} a[i][j] += a[i - 1][j - 1];",
            lambda x: x.tile("i", "j", size=[4, 5]),
            "i_tile j_tile i j",
        ),
        (
            f"{I} for (int j = 0; j < i; j++) a[i][j] += b[j][i];",
            lambda x: x.tile("i", "j", size=4),
            "i_tile j_tile i j",
        ),
        (
            f"{I} for (int j = 0; j < i; j++) a[i][j] += a[i - 1][j];",
            lambda x: x.interchange("i", "j"),
            "j i",
        ),
        (f"{I} a[0][i] *= 2; {J} b[0][j] += a[0][j - 1];", lambda x: x.fuse("i", "j"), "i"),
        (f"{I} {{ a[0][i] += a[0][i - 1]; b[0][i] *= 3; }}", lambda x: x.split("i"), "i i.2"),
        (f"{I} a[0][i] += a[0][i - 1];", lambda x: x.unroll("i", 4), "i i.2"),
        (f"{I} {J} a[i][j] += b[j][i];", lambda x: x.vectorize("j").parallelize("i"), "i j"),
    ],
)
def test_legal_transformation_applies_and_round_trips(code, transform, expected_loops):
    graph, check_results = load_c_kernel(code)
    transformed_graph = transform(graph)
    assert list(transformed_graph.loops) == expected_loops.split()
    assert str(transformed_graph) != str(graph)
    transformed_graph.save("f.sdfg")
    assert str(sdfg.load("f.sdfg")) == str(transformed_graph)
    check_results(sdfg.load("f.sdfg"))


@pytest.mark.parametrize(
    ("code", "transform", "reason"),
    [
        (
            f"{I} {J} a[i][j] += a[i - 1][j + 1];",
            lambda x: x.tile("i", "j"),
            r"a\[i - 1\]\[j \+ 1\]",
        ),
        (
            f"{I} {J} a[i][j] += a[i - 1][j + 1];",
            lambda x: x.interchange("j", "i"),
            r"a\[i - 1\]\[j \+ 1\]",
        ),
        (
            f"double s = 0; {I} {J} s += a[i][j]; b[0][0] = s;",
            lambda x: x.interchange("i", "j"),
            "s depends on the iteration order",
        ),
        (
            f"{I} a[0][i] *= 2; {J} b[0][j] += a[0][j + 1];",
            lambda x: x.fuse("i", "j"),
            "after fusion",
        ),
        (
            f"{I} a[0][i] = 1; {J} a[1][j] = 2; {K} a[2][k] = 3;",
            lambda x: x.fuse("i", "k"),
            "are not adjacent",
        ),
        (
            f"{I} {{ a[0][i] += b[0][i - 1]; b[0][i] = a[0][i]; }}",
            lambda x: x.split("i"),
            "form one dependence cycle",
        ),
        (f"{I} a[0][i] += a[0][i - 1];", lambda x: x.vectorize("i"), "flow dependence"),
        (f"{I} a[0][i] += a[0][i - 1];", lambda x: x.parallelize("i"), "flow dependence"),
        (f"{I} a[0][i] = 1;", lambda x: x.unroll("z"), "no loop z; the loops are i"),
    ],
)
def test_illegal_transformation_is_refused_with_reason(code, transform, reason):
    with pytest.raises(sdfg.Refusal, match=reason) as error_info:
        transform(load_c_kernel(code)[0])
    assert error_info.value.loc.file == "k.c"


def generate_nests(rng):
    def generate_element(indices):
        row, column = rng.sample(indices, 2) if rng.random() < 0.15 else indices[-2:]
        offsets = (rng.choice(["", "", "", " - 1", " + 1", " - 2"]) for _ in "rc")
        return f"{rng.choice('ab')}[{row}{next(offsets)}][{column}{next(offsets)}]"

    def generate_nest():
        indices = rng.choice(["ij", "ij", "kij"])
        stops = {"k": "5", "i": "n - 2", "j": rng.choice(["n - 2", "n - 2", "i + 1"])}
        headers = " ".join(f"for (int {x} = 2; {x} < {stops[x]}; {x}++)" for x in indices)
        operand_lists = (
            [generate_element(indices) for _ in range(3)] for _ in range(rng.randint(1, 2))
        )
        return (
            f"{headers} {{ {' '.join('{} = 0.3 * {} + {};'.format(*x) for x in operand_lists)} }}"
        )

    return "\n".join(generate_nest() for _ in range(rng.randint(1, 2)))


@pytest.mark.parametrize("seed", range(12))
def test_random_transformations_preserve_results(seed):
    rng, applied_count = random.Random(seed), 0
    graph, check_results = load_c_kernel(generate_nests(rng))
    for _ in range(30):
        names = list(graph.loops)
        index, other_name = rng.randrange(len(names)), rng.choice(names)
        method, arguments, keywords = rng.choice(
            [
                ("tile", names[index : index + rng.randint(1, 3)], {"size": rng.randint(1, 7)}),
                *(
                    (method, (names[index], other_name), {})
                    for method in ("interchange", "fuse") * 2
                ),
                *((method, (other_name,), {}) for method in ("split", "vectorize", "parallelize")),
                ("unroll", (other_name,), {"factor": rng.randint(1, 3)}),
            ]
        )
        try:
            graph, applied_count = getattr(graph, method)(*arguments, **keywords), applied_count + 1
        except sdfg.Refusal:
            continue
        if applied_count == 4:
            break
    assert applied_count
    check_results(graph.optimize() if seed % 2 else graph)


def test_python_function_infers_symbols_from_array_shapes():
    def compute_outer_product(a: sdfg.f64[N], b: sdfg.f64[M], c: sdfg.f64[N, M]):
        for i in range(N):
            for j in range(M):
                c[i, j] = a[i] * b[j]

    function = sdfg.build(compute_outer_product).interchange("i", "j").compile()
    c = np.zeros((5, 7))
    function(create_array(5), create_array(7), c=c)
    np.testing.assert_array_equal(c, np.outer(create_array(5), create_array(7)))
    with pytest.raises(ValueError, match="M is 6, but 7 in c"):
        function(create_array(5), create_array(6), c)


def test_fortran_function_takes_assumed_shapes_and_returns_its_result():
    require_tool("gfortran")
    code = "real(8) function total(a, by); real(8) a(:, :), by; total = by * sum(a); end"
    write_sources({"k.f90": code})
    run_command("sdfg-f90", "-O2", "-c", "k.f90")
    assert sdfg.load("k.o").compile()(a := create_array(6, 9)[::2], 2.0) == 2 * a.sum()


def test_invalid_arguments_are_rejected_before_execution():
    function, a = load_c_kernel(f"{I} {J} a[i][j] += b[j][i];")[0].compile(), create_array(9, 9)
    for arguments, exception_type, message in (
        ((9, a), TypeError, "f takes n, a, b"),
        ((9, a, a.astype("f4")), TypeError, "b must be a NumPy array of float64"),
        ((9, a, a), ValueError, "no overlap"),
        ((9, a, create_array(3, 3)), ValueError, "the subscripts of b are within the bounds"),
    ):
        with pytest.raises(exception_type, match=message):
            function(*arguments)
    np.testing.assert_array_equal(a, create_array(9, 9))


def test_saved_sdfg_of_format_4_loads_and_runs():
    graph = sdfg.load(PROJECT_ROOT / "tests/ir/format_4.sdfg")
    assert list(graph.loops) == ["i_tile", "j_tile", "i", "j"]
    image, rotated_image = create_array(70, 70, dtype="f4"), np.zeros((70, 70), "f4")
    graph.compile()(70, image, rotated_image)
    np.testing.assert_array_equal(rotated_image, 0.75 * np.rot90(image, -1))


def test_apply_command_matches_python_api():
    graph, check_results = load_c_kernel(f"{I} {J} a[i][j] += b[j][i];")
    text = run_command(
        "sdfg", "apply", "k.so", "--tile=i,j:4,8", "--parallelize=i_tile", "-o", "f.sdfg"
    )
    assert text.decode() == str(graph.tile("i", "j", size=[4, 8]).parallelize("i_tile"))
    assert run_command("sdfg", "show", "f.sdfg") == text
    check_results(sdfg.load("f.sdfg"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["k.so", "--parallelize=i"], b"k.c:2: cannot parallelize i: "),
        (["k.so", "--unroll=i:0"], b"the factor must be an integer from 1"),
        (["k.so", "--fuse=i"], b"expected LOOP,LOOP"),
        (["k.so", "-f", "g"], b"no function is named g; the functions with loops are: f"),
        (["cut.sdfg"], b"cut.sdfg: not a saved SDFG"),
        (["later.sdfg"], b"format 99 needs a later sdfg-cc"),
        (["nothing"], b"nothing: No such file"),
    ],
)
def test_apply_reports_error_and_writes_no_output(arguments, message):
    load_c_kernel(f"{I} a[0][i] += a[0][i - 1];")[0].save("f.sdfg")
    Path("cut.sdfg").write_bytes(Path("f.sdfg").read_bytes()[:200])
    Path("later.sdfg").write_text('{"sdfg-format": 99}')
    process = run_unchecked("sdfg", "apply", *arguments, "-o", "new.sdfg")
    assert process.returncode and message in process.stderr and b"Traceback" not in process.stderr
    assert not Path("new.sdfg").exists()
