"""Helpers that run a function under NumPy and as a kernel, and compare results, arguments and
exceptions.
"""

import copy
import importlib.util
import json
import sys
import warnings
from itertools import count
from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest

import sdfg
from tests.support.programs import run_command

_module_numbers = count()


def create_array(*shape, dtype=np.float64, seed=0):
    """Return a random array of multiples of 0.25 in [-4, 4], whose sums and products are exact in
    any order.
    """
    rng = np.random.default_rng([seed, *shape])
    kind = np.dtype(dtype).kind
    values = rng.integers(0 if kind == "u" else -16, 17, shape)
    if kind == "c":
        return (values + 1j * rng.integers(-16, 17, shape)).astype(dtype) / 4
    return np.asarray(values > 0 if kind == "b" else values / 4 if kind == "f" else values).astype(
        dtype
    )


def copy_arguments(args):
    """Return copies of `args` that preserve their strides and their aliasing."""
    bases = {}

    def copy_argument(value):
        if not isinstance(value, np.ndarray):
            return (
                tuple(map(copy_argument, value)) if type(value) is tuple else copy.deepcopy(value)
            )
        base = value
        while getattr(base, "base", None) is not None:
            base = base.base
        memory = bases.setdefault(id(base), base.copy("K").ravel("K"))
        offset = value.ctypes.data - base.ctypes.data if value.size else 0
        return np.ndarray(value.shape, value.dtype, memory, offset, value.strides)

    return copy_argument(tuple(args))


def assert_equivalent(actual, expected, close=False, label="the result"):
    """Assert that `actual` has the type, shape and values of `expected`, within a rounding
    tolerance if `close`.
    """
    assert type(actual) is type(expected), f"{label}: {actual!r} differs in type from {expected!r}"
    if isinstance(expected, tuple | list):
        assert len(actual) == len(expected)
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_equivalent(*pair, close, f"{label}[{index}]")
    elif isinstance(expected, np.ndarray | np.generic | float | complex):
        actual, expected = np.asarray(actual), np.asarray(expected)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), label
        if close and expected.dtype.kind in "fc":
            tolerance = 200 * np.finfo(expected.dtype).eps
            scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
            np.testing.assert_allclose(
                actual, expected, tolerance, tolerance * scale, err_msg=label
            )
        else:
            np.testing.assert_array_equal(actual, expected, label)
    else:
        assert actual == expected, label


def capture_outcome(function, args):
    """Call `function` with `args`, and return the pair of its result and its exception."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return function(*args), None
        except sdfg.UnsupportedError:
            raise
        except (
            ArithmeticError,
            LookupError,
            ValueError,
            TypeError,
            NameError,
            AssertionError,
        ) as error:
            return None, error


def compare_calls(function, *calls, close=False):
    """Compare `function` with its kernel for each argument tuple in `calls`. Return the last call's
    exception, or None.
    """
    kernel = sdfg.kernel(function)
    for args in calls:
        kernel_args, numpy_args = copy_arguments(args), copy_arguments(args)
        (expected, expected_error) = capture_outcome(function, numpy_args)
        (actual, error) = capture_outcome(kernel, kernel_args)
        if error and not expected_error:
            raise error
        if expected_error:
            exception_type = next(
                base for base in type(expected_error).__mro__ if base.__name__[0] not in "_U"
            )
            assert isinstance(error, exception_type), (
                f"NumPy raises {expected_error!r}, and the kernel {error!r}"
            )
        assert_equivalent(actual, expected, close)
        if not hasattr(error, "__notes__") and error:
            continue  # The error was raised at compile time, so no argument was modified.
        assert_equivalent(kernel_args, numpy_args, close, "the arguments")
    return error


def assert_matches_numpy(function, *args, close=False):
    error = compare_calls(function, args, close=close)
    assert error is None, error


def assert_raises_like_numpy(exception_type, function, *args, match=""):
    error = compare_calls(function, args)
    with pytest.raises(exception_type, match=match or None):
        if error:
            raise error


def import_source(text, directory):
    """Write `text` as a module in `directory`, with the standard imports, and import it."""
    path = Path(directory, f"kernels_{next(_module_numbers)}.py")
    path.write_text("import math\nimport numpy as np\nimport sdfg\n" + dedent(text))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def run_script(text, name="script.py", **environment):
    """Run `text` in a new Python process, and return its output and its SDFG_STATS entries."""
    Path(name).write_text("import numpy as np\nimport sdfg\n" + dedent(text))
    Path("stats.json").unlink(missing_ok=True)
    output = run_command(sys.executable, name, SDFG_STATS="stats.json", **environment).decode()
    stats_path = Path("stats.json")
    return output, json.loads(stats_path.read_text()) if stats_path.exists() else []
