"""Loops without dependences are marked parallel; the others get the dependence as a remark."""

from tests.passes.harness import assert_pass_produces, collect_remarks
from tests.support.c_kernels import I, J


def test_only_loop_without_dependence_is_marked():
    code = f"{I} {J} a[(i + 1) * n + j] = a[i * n + j];"
    expected = """
        loop i in 0:n
          map j in 0:n [parallel]
            a[i + 1][j] = a[i][j]
        """
    assert_pass_produces(code, "mark_maps", expected)


def test_flow_dependence_is_reported():
    code = f"{I} a[i + 1] = a[i];"
    expected = ["1: not threaded: loop i may carry a flow dependence from a[i + 1] to a[i]"]
    assert collect_remarks(code, "mark_maps") == expected


def test_anti_dependence_is_reported():
    code = f"{I} a[i] = a[i + 1];"
    expected = ["1: not threaded: loop i may carry an anti-dependence from a[i + 1] to a[i]"]
    assert collect_remarks(code, "mark_maps") == expected


def test_output_dependence_is_reported():
    code = f"{I} a[i / 2] = b[i];"
    expected = [
        ("1: not threaded: loop i may carry an output dependence from a[i / 2] to a[i / 2]")
    ]
    assert collect_remarks(code, "mark_maps") == expected


def test_scalar_recurrence_is_reported():
    code = f"{I} s = s * a[i] + 1;"
    expected = ["1: not threaded: the scalar s is loop-carried and is not a reduction"]
    assert collect_remarks(code, "mark_maps") == expected


def test_floating_point_reduction_is_reported():
    code = f"{I} s *= a[i];"
    expected = [
        (
            "1: not threaded: the floating-point reduction into s cannot be reordered without"
            " --sdfg-reassociate"
        )
    ]
    assert collect_remarks(code, "mark_maps") == expected
