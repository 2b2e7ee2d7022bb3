"""The profitability guard, and the refusal of unprofitable regions."""

import pytest

from sdfg.ir.nodes import GuardKind
from sdfg.ir.printer import format_expr
from tests.passes.harness import get_refusal, run_pass
from tests.support.c_kernels import I

STEP = "weigh_gain"


def test_guard_requires_threads_and_enough_cycles():
    result = run_pass(f"{I} a[i] = exp(b[i]);", STEP)
    assert result.after.prologue[:-1] == result.before.prologue
    guard = result.after.prologue[-1]
    assert guard.kind is GuardKind.PROFITABILITY
    assert (
        format_expr(guard.condition)
        == "threads > 1 && f64(max(n, 0)) * 21.1 >= 16000.0 && f64(max(n, 0)) * 21.1 >= 1200.0"
    )


def test_force_omits_guard():
    result = run_pass(f"{I} a[i] = exp(b[i]);", STEP, force=True)
    assert result.after.prologue == result.before.prologue


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (
            "for (int i = 0; i < 100; i++) a[i] = 0;",
            "1: loop i costs an estimated 60 cycles, below the threading threshold of 16000",
        ),
        (f"{I}\n a[i + 1] += a[i];", "2: loop i may carry a flow dependence from a[i + 1] to a[i]"),
        (
            f"{I} a[i] = b[(int)exp(c[i])];",
            (
                "1: inspecting the subscripts would cost about as much as the loop, because it "
                "needs calls to exp"
            ),
        ),
    ],
)
def test_unprofitable_region_is_refused(code, reason):
    assert get_refusal(code, STEP) == reason
