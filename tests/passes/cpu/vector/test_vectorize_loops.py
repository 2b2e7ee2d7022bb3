"""Selection of vector loops."""

import pytest

from sdfg.ir.expressions import OpFlags
from tests.passes.harness import assert_pass_produces, collect_remarks
from tests.support.c_kernels import I, J

STEP = "vectorize_loops"
SHORT_LOOP = "for (int i = 0; i < 100; i++)"


def test_innermost_map_is_vectorized():
    code = f"{I} {J} a[i * n + j] = 2;"
    expected = """
        map i in 0:n [threads]
          map j in 0:n [vector]
            a[i][j] = 2.0
        """
    assert_pass_produces(code, STEP, expected)


def test_reassociable_sum_gets_accumulator_per_lane():
    code = f"{SHORT_LOOP} s += a[i];"
    expected = """
        s = 0.0
        allocate s_parts, 128 bytes
          map lane in 0:16 [vector]
            s2 = -0.0
            s_parts[lane] = s2
          loop i_strip in 0:6
            map lane in 0:16 [vector]
              s_parts[lane] = s_parts[lane] + a[16 * i_strip + lane]
          loop lane in 0:16
            s = s + s_parts[lane]
        loop i in 96:100
          s = s + a[i]
        """
    assert_pass_produces(code, STEP, expected, is_numbered=True, op_flags=OpFlags.REASSOCIATE)


def test_maximum_of_nonnegative_terms_is_vectorized():
    assert collect_remarks(f"{SHORT_LOOP} s = fmax(s, fabs(a[i]));", STEP) == ["1: vectorized"]


@pytest.mark.parametrize(
    ("body", "remark"),
    [
        (
            "s = fmax(s, a[i]);",
            (
                "1: not vectorized: reordering the reduction into s could change the sign of a "
                "zero or the handling of a NaN"
            ),
        ),
        (
            "{ a[2 * i] = 1; b[2 * i] = a[2 * i] + 2; }",
            (
                "1: not vectorized: the interleaved accesses a[2 * i] and b[2 * i] may alias "
                "within one iteration"
            ),
        ),
    ],
)
def test_order_dependent_loop_is_not_vectorized(body, remark):
    assert collect_remarks(f"{SHORT_LOOP} {body}", STEP) == [remark]
