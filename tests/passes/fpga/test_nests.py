"""The extraction of perfect nests of maps, which are the stages of a dataflow kernel."""

import pytest

from sdfg.ir.printer import format_body
from sdfg.passes.fpga.nests import check_speculative_divisions, extract_nests
from tests.passes.fpga.steps import get_graph_refusal
from tests.passes.harness import get_refusal, run_pass
from tests.support.c_kernels import I, J


def test_scalar_of_the_outer_loop_is_sunk_into_the_nest():
    code = f"{I} {{ double t = b[i] * b[i]; {J} a[i * n + j] *= t; }}"
    region = run_pass(code, "allocate_first", target="fpga").after
    (nest,) = extract_nests(region.body, region.live_out)
    assert [loop.index.shown for loop in nest.loops] == ["i", "j"]
    assert format_body(nest.body).splitlines() == ["t = b[i] * b[i]", "a[i][j] = a[i][j] * t"]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (
            f"{I} s += a[i];",
            "1: the scalar s is assigned in the nest, and is live before or after it",
        ),
        (f"{I} a[i + 1] += a[i];", "1: loop i is not parallel"),
        (
            f"{I} for (int j = 0; j < i; j++) a[i * n + j] = 1;",
            "1: the bound i of loop j is not invariant, so the nest is not rectangular",
        ),
        (
            f"{I} {{ double x = b[i]; while (x > 1) x /= 2; a[i] = x; }}",
            "1: the nest over i is not a perfect nest of counted loops",
        ),
        (
            f"{I} {{ double w[n]; {J} w[j] = b[j] + i; a[i] = w[p[i]]; }}",
            "1: the nest allocates the private array w",
        ),
    ],
    ids=[
        "live scalar",
        "recurrence",
        "triangle",
        "while loop",
        "private array",
    ],
)
def test_unsupported_nest_is_refused(code, expected):
    assert get_graph_refusal(code) == expected


def test_subscript_that_may_divide_by_zero_is_refused():
    def check_divisions(region):
        check_speculative_divisions(region.body)

    assert (
        get_refusal(
            f"{I} a[i] = x[n / p[i]];",
            check_divisions,
            after="allocate_first",
            target="fpga",
            prelude="double x[100];",
        )
        == "1: x[n / p[i]] may divide by zero, and a kernel evaluates it speculatively"
    )
