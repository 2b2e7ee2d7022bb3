"""Property tests that compare each function of the library table with NumPy's or Python's.

An example draws types, layouts and a shape, compiles one call of each function of a group into one
kernel, and runs it on several sets of values. `LIBRARY_EXAMPLES=50` runs 50 unseeded examples for
each group, instead of one seeded example.
"""

import os
import re
import warnings
from itertools import batched
from string import Formatter

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

import sdfg
from sdfg.python_frontend.dtypes import DTYPES
from tests.python_frontend.library.call_templates import CALLS, OPTIONS, list_table_entries
from tests.support.python_kernels import copy_arguments, import_source

EXAMPLE_COUNT = int(os.environ.get("LIBRARY_EXAMPLES", "0"))
GROUPS = list(batched(CALLS, 12, strict=False))
INPUTS_PER_KERNEL = 6
PARAMETERS = "a, b, v, m, i, x, y, n, initial"
FIRST_CALL_LINE = 5
# Calls that may round in a different order, or use a different math library than NumPy.
INEXACT_CALLS = re.compile(
    r"sin|cos|tan|exp(?!and)|log(?!ical)|cbrt|hypot|pow|\*\*|gamma|angle|sum|prod|mean|var|std|"
    r"average|dot|inner|@|matmul|cov|linalg|trace|reduce|histogram"
)
# Calls whose error is relative to their terms, which are large only for integer inputs.
CANCELLING_CALLS = re.compile(r"sum|mean|average|dot|inner|@|matmul")
# Calls for which NumPy's vector and scalar loops return zeros of different signs.
UNSPECIFIED_ZERO_SIGN_CALLS = re.compile(r"np\.[af]?(max|min)|\.(max|min)|clip|ptp")

ARRAY_TYPES = [*DTYPES.values(), *map(np.dtype, ("f8", "f8", "f4", "i8"))]
NUMBER_TYPES = [float, float, int, int, bool, complex, *(x.type for x in DTYPES.values())]
LAYOUTS = ["C", "C", "F", "strided", "rows", "reversed", "permuted", "broadcast"]


def create_values(rng, dtype, shape, is_special):
    """Return random multiples of 0.25 with `dtype` and `shape`, mixed with extreme values if
    `is_special`.
    """
    dtype = np.dtype(dtype)
    if dtype.kind == "c":
        values = np.empty(shape, dtype)
        values.real, values.imag = (create_values(rng, "f8", shape, False) for _ in range(2))
        return values
    numbers = rng.integers(0 if dtype.kind == "u" else -12, 13, shape)
    if dtype.kind == "b":
        return np.asarray(numbers > 0)
    if dtype.kind == "f":
        values = np.asarray(numbers / 4, dtype)
        special_values = [
            np.nan,
            np.inf,
            -np.inf,
            -0.0,
            0.0,
            0.1,
            1000,
            np.finfo(dtype).smallest_subnormal,
        ]
    else:
        values, limits = np.asarray(numbers, dtype), np.iinfo(dtype)
        special_values = [limits.min, limits.max, 0, 1, limits.max // 2]
    is_replaced = rng.random(shape) < (0.4 if is_special else 0)
    return np.where(is_replaced, rng.choice(np.array(special_values, dtype), shape), values)


def apply_layout(values, layout):
    """Return an array with the elements of `values` in the memory `layout`. The broadcast layout
    repeats the first row.
    """
    if not values.ndim or not values.size or layout == "C":
        return values
    if layout == "broadcast":
        return np.broadcast_to(values[:1].copy(), values.shape)
    buffer = np.zeros([2 * extent for extent in values.shape], values.dtype)
    view = {
        "F": lambda: values.copy("F"),
        "strided": lambda: buffer[(slice(None, None, 2),) * values.ndim],
        "rows": lambda: buffer[tuple(map(slice, values.shape))],
        "reversed": lambda: np.flip(values.copy()),
        "permuted": lambda: buffer.copy("F")[tuple(map(slice, values.shape))],
    }[layout]()
    view[...] = values
    return view


def create_inputs(rng):
    """Return `INPUTS_PER_KERNEL` argument tuples with the same types, shapes and layouts, but
    different values.
    """

    def choose_item(items):
        return items[rng.integers(len(items))]

    shape = tuple(
        choose_item([3, 3, 4, 5, 2, 2, 1, 0, 19])
        for _ in range(choose_item([0, 1, 1, 2, 2, 2, 2, 3]))
    )
    length, common_type = shape[-1] if shape else 3, choose_item(ARRAY_TYPES)
    shapes = [shape, shape, (length,), (length, length), shape]
    types = [choose_item([common_type, choose_item(ARRAY_TYPES)]) for _ in shapes]
    layouts = [choose_item(LAYOUTS) for _ in shapes]
    number_types, size = [choose_item(NUMBER_TYPES) for _ in "xy"], choose_item([0, 1, 2, 2, 3, 3])
    inputs = []
    for index in range(INPUTS_PER_KERNEL):
        is_special = index % 2 == 1
        *arrays, initial = (
            apply_layout(create_values(rng, dtype, extents, is_special), layout)
            for dtype, extents, layout in zip(types, shapes, layouts, strict=True)
        )
        numbers = [
            number_type(create_values(rng, number_type, (), is_special)[()])
            for number_type in number_types
        ]
        # Python would need hours for a power or a shift by a huge integer.
        numbers[1] = numbers[1] % 70 if type(numbers[1]) is int else numbers[1]
        inputs.append((*arrays, rng.integers(-2, 2, 3), *numbers, size, initial))
    return inputs


def create_call(rng, entry):
    template = CALLS[entry][rng.integers(len(CALLS[entry]))]
    parts = Formatter().parse(template)
    return "".join(text + (rng.choice(OPTIONS[key]) if key else "") for text, key, _, _ in parts)


def create_function(calls, directory):
    """Return a function that evaluates each of `calls` on a separate line, with a fresh `out`
    array.
    """
    lines = [
        f"    out = initial.copy(); result{index} = ({call}), out"
        if re.search(r"\bout\b", call)
        else f"    result{index} = {call}"
        for index, call in enumerate(calls)
    ]
    results = "".join(f"result{index}, " for index in range(len(calls)))
    return import_source(
        "\n".join((f"def run({PARAMETERS}):", *lines, f"    return {results}")), directory
    ).run


def run_function(function, arguments):
    """Call `function` on copies of `arguments`. Return the result or exception, the copies, and
    whether NumPy defines the result.
    """
    copies = copy_arguments(arguments)
    with warnings.catch_warnings(record=True, action="always") as caught_warnings:
        try:
            outcome = function(*copies)
        except Exception as error:
            outcome = error
    return (
        outcome,
        copies,
        not any("encountered in cast" in str(warning.message) for warning in caught_warnings),
    )


def describe_memory(array, arguments):
    overlaps = [np.may_share_memory(array, x) for x in arguments if isinstance(x, np.ndarray)]
    return overlaps, array.flags.c_contiguous, array.flags.f_contiguous, array.flags.writeable


def is_noncontiguous_temporary(array, arguments):
    overlaps, is_c_order, is_fortran_order, _ = describe_memory(array, arguments)
    return not (any(overlaps) or is_c_order or is_fortran_order)


def assert_equal(call, actual, expected, actual_arguments, expected_arguments):
    is_zero_dimensional = isinstance(expected, np.ndarray | np.generic) and not expected.ndim
    if not (is_zero_dimensional and isinstance(actual, np.ndarray | np.generic)):
        assert type(actual) is type(expected)
    if isinstance(expected, tuple | list):
        for pair in zip(actual, expected, strict=True):
            assert_equal(call, *pair, actual_arguments, expected_arguments)
        return
    # A kernel returns a non-contiguous view of a temporary as a contiguous array.
    if (
        isinstance(expected, np.ndarray)
        and expected.size > 1
        and not is_noncontiguous_temporary(expected, expected_arguments)
    ):
        assert describe_memory(actual, actual_arguments) == describe_memory(
            expected, expected_arguments
        ), "shared arguments, C order, Fortran order, writeable"
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    is_inexact = INEXACT_CALLS.search(call) or any(map(np.iscomplexobj, expected_arguments))
    if expected.dtype.kind == "c" or (expected.dtype.kind == "f" and is_inexact):
        assert_close(call, actual, expected, expected_arguments)
        return
    np.testing.assert_array_equal(actual, expected)
    if expected.dtype.kind == "f" and not UNSPECIFIED_ZERO_SIGN_CALLS.search(call):
        assert (np.signbit(actual) == np.signbit(expected))[expected == 0].all(), "sign of zero"


def assert_close(call, actual, expected, arguments):
    is_finite = np.isfinite(expected)
    if re.search("solve|inv", call) and not np.isfinite(arguments[3]).all():
        return  # The pivot choice for a matrix with a NaN depends on the LAPACK implementation.
    is_single = any(np.asarray(x).dtype.char in "fF" for x in (expected, *arguments))
    tolerance = np.finfo("f4" if is_single else "f8").eps * (1e4 if "linalg" in call else 100)
    scale = max(np.abs(expected[is_finite]).max(initial=0), 1)
    if CANCELLING_CALLS.search(call):
        integers = (x for x in arguments if isinstance(x, np.ndarray) and x.dtype.kind == "i")
        scale = max(scale, *(np.abs(x, dtype=float).max(initial=0) for x in integers))
    np.testing.assert_allclose(actual[is_finite], expected[is_finite], 0, tolerance * scale)
    assert not np.isfinite(actual[~is_finite]).any()
    if expected.dtype.kind == "f":
        np.testing.assert_array_equal(actual[~is_finite], expected[~is_finite])


def compare_library_calls(calls, inputs, directory):
    """Compare the kernel of `calls` with the interpreted function on `inputs`. Return the failure
    messages and the number of matching results.

    An unsupported call is dropped. After any other exception, `calls` is bisected.
    """
    if not calls:
        return [], 0
    function = create_function(calls, directory)
    kernel, failures, agreement_count = sdfg.kernel(function), {}, 0
    for arguments in inputs:
        expected, expected_arguments, is_defined = run_function(function, arguments)
        actual, actual_arguments, _ = run_function(kernel, arguments)
        if isinstance(actual, sdfg.UnsupportedError) and not hasattr(actual, "__notes__"):
            line = int(re.search(r"\.py:(\d+)", str(actual))[1]) - FIRST_CALL_LINE
            if 0 <= line < len(calls):
                return compare_library_calls(calls[:line] + calls[line + 1 :], inputs, directory)
        if isinstance(actual, Exception) and len(calls) > 1:
            halves = calls[: len(calls) // 2], calls[len(calls) // 2 :]
            first, second = (compare_library_calls(half, inputs, directory) for half in halves)
            return first[0] + second[0], first[1] + second[1]
        if isinstance(actual, sdfg.UnsupportedError) or not is_defined:
            continue
        for index, call in enumerate(calls):
            try:
                if isinstance(expected, Exception) or isinstance(actual, Exception):
                    assert is_same_exception(actual, expected), f"{actual!r}, not {expected!r}"
                else:
                    assert_equal(
                        call, actual[index], expected[index], actual_arguments, expected_arguments
                    )
                agreement_count += 1
            except AssertionError as error:
                failures.setdefault(call, f"{call}: {error}\n{describe_inputs(call, arguments)}")
    return list(failures.values()), agreement_count


def is_same_exception(actual, expected):
    """Return whether the exception `actual` matches `expected`.

    Any compile-time error matches, since NumPy and the kernel may detect different violations in
    invalid code.
    """
    error_types = (TypeError, ValueError, IndexError, AttributeError)
    is_compile_error = isinstance(actual, error_types) and not hasattr(actual, "__notes__")
    builtin_type = next(x for x in type(expected).__mro__ if x.__module__ == "builtins")
    return isinstance(expected, Exception) and (
        isinstance(actual, builtin_type) or is_compile_error
    )


def describe_inputs(call, arguments):
    named_arguments = zip(PARAMETERS.replace("initial", "out").split(", "), arguments, strict=True)
    return "\n".join(
        f"{name} = {value!r}, strides {getattr(value, 'strides', None)}"
        for name, value in named_arguments
        if re.search(rf"\b{name}\b", call)
    )


def test_each_table_entry_has_calls():
    assert sorted(entry for entry in list_table_entries() if not CALLS.get(entry)) == []


@pytest.mark.parametrize("entries", GROUPS, ids=[group[0] for group in GROUPS])
def test_function_matches_numpy_or_is_unsupported(entries, tmp_path):
    agreement_counts = []

    @seed(None if EXAMPLE_COUNT else 0)
    @settings(
        max_examples=EXAMPLE_COUNT or 1,
        deadline=None,
        database=None,
        phases=[Phase.generate],  # Each step of shrinking would compile.
        suppress_health_check=list(HealthCheck),
    )
    @given(st.integers(0, 2**64))
    def compare_example(entropy):
        rng = np.random.default_rng([entropy, GROUPS.index(entries)])
        inputs = create_inputs(rng)
        batched_calls, isolated_calls = [], []
        for call in (create_call(rng, entry) for entry in entries):
            function = create_function([call], tmp_path)
            outcomes = [run_function(function, arguments) for arguments in inputs]
            is_well_defined = all(x[2] and not isinstance(x[0], Exception) for x in outcomes)
            (batched_calls if is_well_defined else isolated_calls).append(call)
        outcomes = [
            compare_library_calls(x, inputs, tmp_path)
            for x in (batched_calls, *([y] for y in isolated_calls))
        ]
        agreement_counts.extend(count for _, count in outcomes)
        failures = [failure for messages, _ in outcomes for failure in messages]
        assert not failures, "\n\n".join(failures)

    compare_example()
    assert sum(agreement_counts) > 0
