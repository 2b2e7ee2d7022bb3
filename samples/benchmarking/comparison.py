"""Compares the output of a variant with the baseline's."""

import filecmp
import math
import re
from collections.abc import Sequence
from decimal import Decimal
from itertools import zip_longest
from pathlib import Path

from benchmarking.model import CLOSE, DIFFERS, SAME

# The padding belongs to the number, because a sign or one more digit takes its place.
NUMBER = re.compile(rb" *([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,4})?)")


def allows_inexact_results(flags: Sequence[str]) -> bool:
    contract = [flag for flag in flags if flag.startswith("-ffp-contract=")]
    may_fuse = any(flag == "-mfma" or flag.startswith("-march=") for flag in flags)
    fast_math = "-ffast-math" in flags or "-Ofast" in flags
    return fast_math or (may_fuse and contract[-1:] != ["-ffp-contract=off"])


def are_numbers_close(left: bytes, right: bytes, tolerance: float) -> bool:
    a, b = Decimal(left.decode()), Decimal(right.decode())
    if left.lstrip(b"+-").isdigit() and right.lstrip(b"+-").isdigit():
        return a == b  # A count that is off by one is not rounding.
    # The finer of the two units counts, because %g drops trailing zeros.
    unit = Decimal(1).scaleb(min(int(a.as_tuple().exponent), int(b.as_tuple().exponent)))
    return abs(a - b) <= unit or math.isclose(a, b, rel_tol=tolerance)


def are_lines_close(left: bytes, right: bytes, tolerance: float) -> bool:
    a, b = NUMBER.split(left), NUMBER.split(right)  # Text and numbers alternate.
    return a[::2] == b[::2] and all(
        x == y or are_numbers_close(x, y, tolerance) for x, y in zip(a[1::2], b[1::2], strict=True)
    )


def compare_streams(expected: Path, actual: Path, tolerance: float | None) -> str:
    """Compare the files `expected` and `actual`. If `tolerance` is None, they must be identical."""
    filecmp.clear_cache()  # Each run rewrites the same path.
    if filecmp.cmp(expected, actual, shallow=False):
        return SAME
    if tolerance is None:
        return DIFFERS
    with open(expected, "rb") as left, open(actual, "rb") as right:
        pairs = zip_longest(left, right, fillvalue=b"")
        return (
            CLOSE if all(a == b or are_lines_close(a, b, tolerance) for a, b in pairs) else DIFFERS
        )
