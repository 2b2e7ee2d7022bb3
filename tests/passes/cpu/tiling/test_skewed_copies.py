"""Array copies in which the points of a wavefront are contiguous."""

from dataclasses import replace

import pytest

from sdfg.passes.analysis.instances import extract_statements
from sdfg.passes.cpu.tiling.skewed_copies import SkewedCopies
from tests.passes.harness import assert_pass_produces, find_outer_loops, get_refusal

NEST = "for (int i = 1; i < 16; i++) for (int j = 1; j < 16; j++)"
GRIDS = "static double g[40][40], h[40][40];"


def run_on_skewed_copies(region):
    """Redirect the nest of `region` to copies for the wavefronts `i + j`, keeping its order."""
    ((nest, context),) = find_outer_loops(region)
    (point,) = extract_statements(nest, depth=2)
    row, column = point.indices
    copies = SkewedCopies((nest,), point, {row: 1, column: -1}, context)
    return replace(region, body=copies.wrap_body(copies.redirect_accesses((nest,))))


def test_copy_is_indexed_by_wavefront_and_row():
    code = f"{NEST} g[i][j] += g[i - 1][j];"
    expected = """
        allocate g, 5888 bytes
          map step in 1:31 [parallel]
            map element in max(0, step - 15):min(15, step - 1) + 1 [parallel]
              g[step - 1][element] = g[element][step - element]
          loop i in 1:16
            loop j in 1:16
              g[i + j - 1][i] = g[i + j - 1][i] + g[i + j - 2][i - 1]
          map step in 2:31 [parallel]
            map element in max(1, step - 15):min(15, step - 1) + 1 [parallel]
              g[element][step - element] = g[step - 1][element]
        """
    assert_pass_produces(code, run_on_skewed_copies, expected, after="add_guards", prelude=GRIDS)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("g[i][j] += g[j][i];", "1: a wavefront traverses g in 2 directions"),
        (
            "g[i][j] += h[2 * i][2 * j];",
            "1: no subscript of h changes by 1 or -1 along a wavefront: (2, -2)",
        ),
        ("if (g[i][j] > 0) h[i][j] = 1;", "1: the set of accessed elements of h depends on data"),
        ("g[i][j] += a[p[j]];", "1: a[p[j]] has no constant stride along a wavefront"),
    ],
)
def test_irregular_array_is_refused(body, reason):
    assert (
        get_refusal(f"{NEST} {body}", run_on_skewed_copies, after="add_guards", prelude=GRIDS)
        == reason
    )
