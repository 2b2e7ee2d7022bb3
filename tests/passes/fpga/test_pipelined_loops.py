"""The initiation intervals of pipelined loops, as the report gives them."""

import pytest

from tests.passes.harness import collect_remarks
from tests.support.c_kernels import I


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (f"{I} a[i] = b[n - 1 - i];", ["1: pipelined"]),
        (
            f"{I} a[i] = b[i] + b[n - 1 - i];",
            ["1: loop i has an estimated initiation interval of 2 cycles", "1: pipelined"],
        ),
        (
            f"{I} s += a[i];",
            ["1: loop i has an estimated initiation interval of 8 cycles", "1: pipelined"],
        ),
        (
            f"{I} a[p[i]] += 1;",
            ["1: loop i has an estimated initiation interval of 84 cycles", "1: pipelined"],
        ),
    ],
    ids=[
        "one access per port",
        "two loads on one port",
        "carried sum",
        "dependence through memory",
    ],
)
def test_remarks_give_the_initiation_interval(code, expected):
    assert collect_remarks(code, "form_plain_kernels", target="fpga") == expected
