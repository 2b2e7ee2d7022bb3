"""Seeded random kernels in which Python and NumPy scalars merge after branches and in loops.

`JOIN_SEEDS=500` tests more seeds.
"""

import os
import random
from contextlib import suppress

import numpy as np
import pytest

from sdfg.python_frontend.errors import UnsupportedOverflowError
from tests.support.python_kernels import compare_calls, import_source

NAMES = ("p", "q", "r")
ATOMS = (*NAMES, *NAMES, "a[i]", "b[i]", "0", "1", "-1", "0.0", "0.1", "100", "x", "n")
EXPRESSION_TEMPLATES = (
    *("({} + {})", "({} - {})", "({} * {})", "({} / {})", "max({}, {})", "min({}, {})", "abs({})"),
    *("({} if b[i] > 0 else {})", "({} or {})", "-{}"),
)
DTYPES = ("f4", "f4", "f8", "f8", "i1", "i4", "i8", "u1")


def create_expression(rng, depth):
    if not depth:
        return rng.choice(ATOMS)
    operands = (create_expression(rng, rng.randrange(depth)) for _ in range(2))
    return rng.choice(EXPRESSION_TEMPLATES).format(*operands)


def create_statement(rng):
    name, value = rng.choice(NAMES), create_expression(rng, rng.randrange(3))
    return rng.choice(
        (
            f"{name} = {value}",
            f"{name} += {value}",
            f"{name} = max({name}, {value})",
            f"if {value} < {name}: {name} = {value}",
            f"if a[i] > 1: {name} = {value}",
            f"if {value} > 2: {rng.choice(('break', 'continue'))}",
        )
    )


@pytest.mark.parametrize("seed", range(int(os.environ.get("JOIN_SEEDS", "6"))))
def test_scalars_keep_values_and_types_at_merge_points(seed, tmp_path):
    rng = random.Random(seed)
    lines = [
        "def run(a, b, x, n):",
        f"    p, q, r = {', '.join(rng.choices(('0', '0.0', '-1', '0.1', 'x', 'n'), k=3))}",
        "    for i in range(len(a)):",
        *(f"        {create_statement(rng)}" for _ in range(3)),
        "    return p, q, r, p * q",
    ]
    dtypes = rng.choices(DTYPES, k=2)
    calls = [
        (*map(np.ndarray.astype, rows, dtypes, strict=True), 0.3, 2)
        for rows in np.random.default_rng(seed).integers(-3, 5, (12, 2, 3))
    ]
    print(*lines, dtypes, sep="\n")
    with suppress(UnsupportedOverflowError):
        compare_calls(import_source("\n".join(lines), tmp_path).run, *calls)
