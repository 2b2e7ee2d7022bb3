"""The campaign detects and reduces output differences; generated code passes the sanitizers."""

import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.programs import PROJECT_ROOT, require_tool, run_command

from .campaign import RAN_GENERATED_CODE, classify_program, generate_program, reduce_source


@pytest.mark.parametrize("seed", [2, 6, 12])
def test_generated_code_passes_sanitizers(seed):
    assert classify_program(*generate_program(seed), use_sanitizers=True) == RAN_GENERATED_CODE


def test_campaign_counts_forced_and_unforced_builds(working_directory):
    command = (sys.executable, "-m", "tests.random_programs.campaign", "2", "4", "--flags=-O2")
    totals = run_command(*command, PYTHONPATH=PROJECT_ROOT).decode().splitlines()[-1]
    assert totals.count(f"1 {RAN_GENERATED_CODE}") == 2 and totals.endswith("2 in all")


def test_output_difference_is_detected():
    require_tool("gcc")
    text = "int main(int n, char **v) { __builtin_puts(v[0]); }"
    assert classify_program({"main.c": text}).startswith("differs")


@given(st.sets(st.integers(0, 39), min_size=1, max_size=4))
def test_reduction_keeps_only_required_lines(needed):
    def has_required_lines(text):
        return needed <= set(map(int, text.split()))

    text = "".join(f"{number}\n" for number in range(40))
    assert list(map(int, reduce_source(text, has_required_lines).split())) == sorted(needed)
