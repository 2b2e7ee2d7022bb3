"""The distribution of maps, and their conversion to the grids of GPU kernels."""

from tests.passes.harness import (
    assert_pass_produces,
    assert_unchanged_by,
    collect_remarks,
    get_refusal,
)
from tests.support.c_kernels import I, J, K


def test_map_around_two_nests_is_distributed():
    assert_pass_produces(
        f"{I} {{ {J} a[i * n + j] = 1; {J} {K} b[(i * n + j) * n + k] = 2; }}",
        "separate_maps",
        """
        map i in 0:n [parallel]
          map j in 0:n [parallel]
            a[i][j] = 1.0
        map i in 0:n [parallel]
          map j in 0:n [parallel]
            map k in 0:n [parallel]
              b[i][j][k] = 2.0
        """,
        target="opencl",
    )


def test_perfect_nest_is_not_distributed():
    assert_unchanged_by(f"{I} {J} a[i * n + j] = 1;", "separate_maps", target="opencl")


def test_nest_of_maps_becomes_one_grid():
    assert_pass_produces(
        f"{I} {J} a[i * n + j] = b[i * n + j];",
        "form_kernels",
        """
        map i in 0:n [grid]
          map j in 0:n [grid]
            a[i][j] = b[i][j]
        """,
        target="opencl",
    )


def test_grid_has_three_levels_including_the_unit_stride_loop():
    assert_pass_produces(
        f"{I} {J} {K} for (int l = 0; l < n; l++) a[((i * n + j) * n + k) * n + l] = 0;",
        "form_kernels",
        """
        map i in 0:n [grid]
          map j in 0:n [grid]
            loop k in 0:n
              map l in 0:n [grid]
                a[i][j][k][l] = 0.0
        """,
        target="opencl",
    )


def test_short_map_around_other_maps_stays_on_the_host():
    code = f"for (int t = 0; t < 6; t++) if (b[t] > 0) {I} a[t * n + i] *= 2;"
    assert collect_remarks(code, "form_kernels", target="opencl") == [
        (
            "1: not threaded: loop t has 6 iterations,"
            " below the minimum of 8 for a grid around other parallel loops"
        ),
        "1: offloaded",
    ]


def test_region_without_parallel_loop_is_refused():
    assert (
        get_refusal(f"{I} a[i] = a[i + 1];", "form_kernels", target="opencl")
        == "1: loop i may carry an anti-dependence from a[i + 1] to a[i]"
    )


def test_region_without_array_access_in_a_loop_is_refused():
    assert (
        get_refusal(f"{I} p[0] ^= i;", "form_kernels", target="opencl")
        == "1: no parallel loop accesses an array"
    )
