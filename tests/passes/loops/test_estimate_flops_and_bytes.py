"""The flop and byte counts for the profile."""

import pytest

from sdfg.ir.expressions import FloatConst
from sdfg.passes.analysis.cost_model import get_constant_estimate
from tests.passes.harness import optimize_kernel
from tests.support.c_kernels import I

ROWS, COLUMNS = "for (int i = 0; i < 10; i++)", "for (int j = 0; j < 100; j++)"


def evaluate_count(expr):
    if isinstance(expr, FloatConst):
        return get_constant_estimate(expr)
    left, right = map(evaluate_count, expr.args)
    return {"add": left + right, "mul": left * right}[expr.name]


@pytest.mark.parametrize(
    ("code", "flops", "byte_count"),
    [
        pytest.param(
            f"{ROWS} {COLUMNS} c[i] += a[100 * i + j] * b[j];",
            2000,
            8 * (20 + 1000 + 100),
            id="each_array_once",
        ),
        pytest.param(f"{ROWS} {COLUMNS} a[j] += b[j];", 1000, 8 * 3000, id="each_time_step"),
    ],
)
def test_counts_of_constant_nest(code, flops, byte_count):
    counts = optimize_kernel(code, "count_work").flops_and_bytes
    assert list(map(evaluate_count, counts)) == [flops, byte_count]


def test_data_dependent_trip_count_has_no_estimate():
    code = f"{I} for (int j = 0; j < p[i]; j++) a[i] += 1;"
    assert optimize_kernel(code, "count_work").flops_and_bytes == ()
