"""Lookup of tuning parameters by nest key."""

from sdfg.passes.core.tuning_parameters import TuningParameters
from sdfg.passes.loops.apply_tuning import compute_nest_key
from tests.passes.harness import optimize_kernel
from tests.support.c_kernels import I

STEP = "follow_schedules"
STENCIL = f"{I} a[i] = b[i] + b[i + 1];"


def compute_key(code):
    return compute_nest_key(optimize_kernel(code, STEP))


def test_matching_parameters_change_machine_model():
    parameters = TuningParameters(cache_kib=64, lanes=16)
    settings = optimize_kernel(
        STENCIL, STEP, nest_tuning={compute_key(STENCIL): parameters}
    ).settings
    assert (settings.tuning, settings.machine.cache_bytes) == (parameters, 64 << 10)


def test_parameters_of_other_nest_are_ignored():
    nest_tuning = {compute_key(f"{I} a[i] = b[i] + b[i + 2];"): TuningParameters(lanes=16)}
    assert optimize_kernel(STENCIL, STEP, nest_tuning=nest_tuning).settings.tuning.lanes == 0


def test_key_ignores_names_and_lower_bounds():
    assert compute_key("for (int j = 1; j < 99; j++) c[j] = a[j - 1] + a[j];") == compute_key(
        STENCIL
    )
