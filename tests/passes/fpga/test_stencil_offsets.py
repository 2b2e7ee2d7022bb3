"""The alignment of nests on one grid, where each access is at a constant offset from its point."""

import pytest

from sdfg.passes.core.source_names import format_access
from sdfg.passes.fpga.nests import extract_nests
from sdfg.passes.fpga.stencil_offsets import GridAlignment
from tests.passes.fpga.steps import get_graph_refusal
from tests.passes.harness import run_pass
from tests.support.c_kernels import I, J, K


def test_offsets_are_relative_to_the_median_access():
    code = f"{I} {J} a[i * n + j] = x[i][j + 1] + x[i + 1][j] + x[i + 2][j + 2];"
    region = run_pass(code, "allocate_first", target="fpga", prelude="double x[99][99];").after
    (nest,) = GridAlignment(extract_nests(region.body, region.live_out)).nests
    offsets = {format_access(memlet): offset for memlet, (_, offset) in nest.offsets.items()}
    assert offsets == {
        "a[i * n + j]": (0, 0, 0),
        "x[i][j + 1]": (0, -1, 0),
        "x[i + 1][j]": (0, 0, -1),
        "x[i + 2][j + 2]": (0, 1, 1),
    }


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (
            f"{I} a[i] = b[n - 1 - i];",
            "1: b[n - 1 - i] is not at a constant offset from the loop indices",
        ),
        (
            f"{I} a[i] = b[i] + b[i + 40];",
            "1: b[i + 40] has the stencil offset 40, which is not a constant from -8 to 8",
        ),
        (
            f"{I} {J} a[i * n + j] = b[j * n + i];",
            "1: b[j * n + i] is not unit-stride in the innermost grid dimension",
        ),
        (
            f"{I} {J} {K} for (int l = 0; l < n; l++) a[((i * n + j) * n + k) * n + l] = 1;",
            "1: the deepest nest has 4 loops, and a dataflow kernel has 1 to 3",
        ),
        (
            f"{I} {J} a[i * n + j] = 1; {I} b[i] = a[i * n];",
            "1: the nest over i stores to no array with the grid's 2 dimensions",
        ),
    ],
    ids=["reversal", "distant neighbour", "transposition", "four dimensions", "lower rank"],
)
def test_unaligned_access_is_refused(code, expected):
    assert get_graph_refusal(code) == expected
