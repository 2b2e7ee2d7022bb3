"""The loop transformations that users request check legality, and name what is illegal."""

from sdfg.ir.nodes import Loop
from sdfg.ir.walk import find_nodes
from sdfg.passes import transform_api
from tests.passes.harness import assert_pass_produces, assert_pass_refuses
from tests.support.c_kernels import I, J, K


def create_step(transform, names, *arguments):
    """Return a pass function that applies `transform` to the loops whose indices are `names`."""

    def apply_transform(region):
        loops = {loop.index.shown: loop for loop in find_nodes(region.body, Loop)}
        return transform(region, *(loops[name] for name in names), *arguments)

    return apply_transform


def tile_by_eight(region, *loops):
    return transform_api.tile_loops(region, loops, [8] * len(loops))


INTERCHANGE = create_step(transform_api.interchange_loops, "ij")
TILE = create_step(tile_by_eight, "ij")
FUSE = create_step(transform_api.fuse_loop_pair, "ij")
SPLIT = create_step(transform_api.split_loop, "i")
UNROLL = create_step(transform_api.unroll_loop, "i", 2)
VECTORIZE = create_step(transform_api.vectorize_loop, "i")
PARALLELIZE = create_step(transform_api.parallelize_loop, "i")


def test_interchange_swaps_loops():
    code = f"{I} {J} a[j * n + i] = 0;"
    expected = """
        loop j in 0:n
          loop i in 0:n
            a[j][i] = 0.0
        """
    assert_pass_produces(code, INTERCHANGE, expected, after="add_guards")


def test_interchange_that_reverses_dependence_is_refused():
    code = """
        double (*m)[n] = (void *)a;
        for (int i = 1; i < n; i++)
          for (int j = 1; j < n; j++) m[i][j - 1] = m[i - 1][j];
        """
    expected = "3: loops i, j may carry a flow dependence from m[i][j - 1] to m[i - 1][j]"
    assert_pass_refuses(code, INTERCHANGE, expected, after="add_guards")


def test_interchange_of_floating_point_sum_is_refused():
    code = f"{I} {J} s += a[i * n + j];"
    expected = "1: s depends on the iteration order of loops i, j"
    assert_pass_refuses(code, INTERCHANGE, expected, after="add_guards")


def test_interchange_of_imperfect_nest_is_refused():
    code = f"{I} {{ b[i] = 0; {J} a[i * n + j] = 0; }}"
    expected = "1: loop j is not perfectly nested in loop i"
    assert_pass_refuses(code, INTERCHANGE, expected, after="add_guards")


def test_tile_adds_outer_tile_loops():
    code = f"{I} {J} a[j * n + i] = 0;"
    expected = """
        loop i_tile in 0:floordiv(n + 8 - 1, 8)
          loop j_tile in 0:floordiv(n + 8 - 1, 8)
            loop i in 8 * i_tile:min(8 * i_tile + 8, n)
              loop j in 8 * j_tile:min(8 * j_tile + 8, n)
                a[j][i] = 0.0
        """
    assert_pass_produces(code, TILE, expected, after="add_guards")


def test_tile_of_partial_band_is_refused():
    code = f"{I} {K} {J} a[j * n + i] = k;"
    expected = "1: the band consists of loops i, k, j; list all, outermost first"
    assert_pass_refuses(code, TILE, expected, after="add_guards")


def test_fuse_shifts_second_loop():
    code = f"""
        {I} a[i] = 0;
        for (int j = 1; j <= n; j++) b[j] = a[j - 1];
        """
    expected = """
        loop i in 0:n
          a[i] = 0.0
          b[i + 1] = a[i]
        """
    assert_pass_produces(code, FUSE, expected, after="add_guards")


def test_fuse_of_different_trip_counts_is_refused():
    code = f"""
        {I} a[i] = 0;
        for (int j = 1; j < n; j++) b[j] = 0;
        """
    expected = "2: the range 1:n is not a constant shift of 0:n"
    assert_pass_refuses(code, FUSE, expected, after="add_guards")


def test_fuse_that_reverses_dependence_is_refused():
    code = f"""
        {I} a[i] = 0;
        {J} b[j] = a[j + 1];
        """
    expected = "1: after fusion, loop i may carry an anti-dependence from a[j + 1] to a[i]"
    assert_pass_refuses(code, FUSE, expected, after="add_guards")


def test_fuse_of_nonadjacent_loops_is_refused():
    code = f"""
        {I} a[i] = 0;
        {K} b[k] = 0;
        {J} c[j] = 0;
        """
    expected = "3: loops i, j are not adjacent"
    assert_pass_refuses(code, FUSE, expected, after="add_guards")


def test_split_separates_independent_statements():
    code = f"{I} {{ a[i + 1] = a[i]; b[i] = 0; }}"
    expected = """
        loop i in 0:n
          a[i + 1] = a[i]
        loop i in 0:n
          b[i] = 0.0
        """
    assert_pass_produces(code, SPLIT, expected, after="add_guards")


def test_split_of_dependence_cycle_is_refused():
    code = f"{I} {{ a[i] = b[i]; b[i + 1] = a[i]; }}"
    expected = "1: the statements of loop i form one dependence cycle"
    assert_pass_refuses(code, SPLIT, expected, after="add_guards")


def test_split_of_single_statement_is_refused():
    code = f"{I} a[i] = 0;"
    expected = "1: loop i has only one statement"
    assert_pass_refuses(code, SPLIT, expected, after="add_guards")


def test_unroll_leaves_remainder_loop():
    code = f"{I} a[i] = 0;"
    expected = """
        loop i in 0:floordiv(max(n, 0), 2)
          a[2 * i] = 0.0
          a[2 * i + 1] = 0.0
        loop i in floordiv(max(n, 0), 2) * 2:n
          a[i] = 0.0
        """
    assert_pass_produces(code, UNROLL, expected, after="add_guards")


def test_unroll_of_vector_loop_is_refused():
    code = f"{I} a[i] = 0;"
    expected = "1: loop i is already threaded or vectorized; apply that transformation last"
    assert_pass_refuses(code, UNROLL, expected, after="add_guards", setup=[VECTORIZE])


def test_vectorize_sets_vector_schedule():
    code = f"{I} a[i] = 0;"
    expected = """
        map i in 0:n [vector]
          a[i] = 0.0
        """
    assert_pass_produces(code, VECTORIZE, expected, after="add_guards")


def test_vectorize_of_outer_loop_is_refused():
    code = f"{I} {J} a[i * n + j] = 0;"
    expected = "1: loop i is not innermost; interchange it inward first"
    assert_pass_refuses(code, VECTORIZE, expected, after="add_guards")


def test_parallelize_ignores_profitability():
    code = "for (int i = 0; i < 8; i++) a[i] = 0;"
    expected = """
        map i in 0:8 [threads]
          a[i] = 0.0
        """
    assert_pass_produces(code, PARALLELIZE, expected, after="add_guards")


def test_parallelize_of_threaded_nest_is_refused():
    code = f"{I} a[i] = 0;"
    expected = "1: loop i of the same nest is already threaded"
    assert_pass_refuses(code, PARALLELIZE, expected, after="add_guards", setup=[PARALLELIZE])
