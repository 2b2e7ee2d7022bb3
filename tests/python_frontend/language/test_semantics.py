"""Corner cases of Python and NumPy semantics: types at merge points, descriptors, views and
exceptions.
"""

import math
from dataclasses import dataclass
from enum import Enum, IntEnum
from functools import cached_property

import numpy as np
import pytest

import sdfg
from tests.support.python_kernels import (
    assert_matches_numpy,
    assert_raises_like_numpy,
    compare_calls,
    create_array,
    run_script,
)

pytestmark = pytest.mark.fault_case

# A Python number keeps its type when it merges with a NumPy scalar in a branch, min or max.


def accumulate_time(limits):
    time = 0.0
    for limit in limits:
        time += min(0.001, limit)
    return time


def square_maximum(values):
    bound = max(values[0], 100000)
    return bound * bound


def find_key(keys, threshold):
    last_match = -1
    for key in keys:
        if key > threshold:
            last_match = key
    return last_match


# A property of an argument is re-evaluated at each use, since the kernel may modify its inputs.


@dataclass
class Field:
    values: np.ndarray

    @property
    def peak(self):
        return self.values.max()


def halve_until_bounded(field):
    step_count = 0
    while field.peak > 1 and step_count < 50:
        field.values[:] *= 0.5
        step_count += 1
    return step_count


# Library functions compute in a type that is wider than that of their operands.


def average_with_uint8_weights(values, weights):
    return np.average(values, weights=weights)


def average_with_int32_weights(values, weights):
    return np.average(values, weights=weights)


def compare_unsigned_elements(a, b):
    return np.isclose(a, b, atol=2)


def compare_unsigned_arrays(a, b):
    return np.allclose(a, b, atol=2)


def sum_into_output(a, output):
    np.sum(a, axis=0, out=output)


def cumsum_into_output(a, output):
    np.cumsum(a, out=output)


def cumprod_into_output(a, output):
    np.cumprod(a, out=output)


# An IntEnum argument keeps its identity.


class Scheme(IntEnum):
    UPWIND = 1
    CENTRAL = 2


def differentiate_field(u, scheme):
    if scheme is Scheme.CENTRAL:
        return (u[2:] - u[:-2]) / 2
    return u[1:-1] - u[:-2]


# np.mgrid returns one array, not a tuple.


def scale_grid(n, m):
    return np.mgrid[0:n, 0:m] * 2


# A view in NumPy is a view in the kernel.


def shift_diagonal(a):
    n = len(a)
    h = a.T + a
    h.ravel()[:: n + 1] += 1
    return h


def read_broadcast_after_store(row):
    rows = np.broadcast_to(row, (2, len(row)))
    row[0] = 9.0
    return rows.sum()


# Built-in functions differ from the NumPy functions of the same name.


def find_builtin_maximum(values):
    return max(values)


def add_builtin_predicates(values):
    return all(values > 0) + any(values > 1)


# NumPy raises an exception.


def store_nan_as_integer(counts, values):
    counts[0] = values[0]


def take_root_with_errstate(values):
    with np.errstate(invalid="raise"):
        return np.sqrt(values)


# Less common forms of arguments.


def roll_by_array(a, shifts):
    return np.roll(a, shifts, axis=(0, 1))


def count_between_edges(values, edges):
    return np.histogram(values, edges)[0]


def compute_frobenius_norm(a):
    return np.linalg.norm(a, "fro")


CASES = [
    (accumulate_time, np.ones(100000, np.float32)),
    (square_maximum, np.array([5], np.int32)),
    (find_key, np.array([1, 2, 3], np.uint64), 10),
    (average_with_uint8_weights, np.uint8([200, 100]), np.uint8([3, 5])),
    (average_with_int32_weights, np.int32([90000, 70000]), np.int32([50000, 60000])),
    (compare_unsigned_elements, np.uint8([10, 21]), np.uint8([11, 20])),
    (compare_unsigned_arrays, np.uint32([10, 21]), np.uint32([11, 20])),
    (sum_into_output, np.float32([[1e8], [1], [1]]), np.zeros(1)),
    (cumsum_into_output, np.float32([1e8, 1, 1]), np.zeros(3)),
    (cumprod_into_output, np.full(3, 10**9), np.zeros(3)),
    (differentiate_field, np.arange(5.0) ** 2, Scheme.CENTRAL),
    (scale_grid, 1, 2),
    (shift_diagonal, np.arange(4.0).reshape(2, 2)),
    (read_broadcast_after_store, np.ones(3)),
    (find_builtin_maximum, np.array([1.0, np.nan, 3.0])),
    (add_builtin_predicates, np.array([1.0, 2.0])),
    (store_nan_as_integer, np.zeros(1, np.int64), np.array([np.nan])),
    (take_root_with_errstate, np.array([4.0, -1.0])),
    (roll_by_array, np.arange(6.0).reshape(2, 3), np.array([1, 2])),
    (count_between_edges, np.arange(10.0), np.array([0.0, 2.0, 9.0])),
    (compute_frobenius_norm, np.arange(4.0).reshape(2, 2)),
]


@pytest.mark.parametrize("case", CASES, ids=[case[0].__name__ for case in CASES])
def test_kernel_matches_interpreted_function(case):
    compare_calls(case[0], case[1:])


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.uint64])
def test_number_keeps_its_type_at_merge_points(dtype):
    def merge_scalars(values, limit):
        total, maximum, last_value, scale = 0, 0.0, -1, 0.1
        for value in values:
            maximum = max(maximum, value)
            scale = scale * 0.5 + min(value, 1)
            if value > limit:
                total += value
                last_value = value
        selection = values[0] if limit > 1 else 1000
        float32_value = np.float32(3)
        return (
            total,
            maximum,
            last_value,
            scale,
            selection * selection,
            maximum * float32_value,
            last_value == -1,
            total // 2,
        )

    values = np.array([2, 0, 100, 7], dtype)
    compare_calls(merge_scalars, (values, 1), (values, 120), (values * 0, 0), (values[:1], 5))


def test_division_by_python_zero_raises_after_merge_point():
    def invert_maximum(values):
        maximum = 0.0
        for value in values:
            if value > maximum:
                maximum = value
        return 1.0 / maximum

    compare_calls(invert_maximum, (np.array([1.0, np.nan, 4.0]),), (np.array([-1.0, 0.0]),))


def test_reduction_from_python_number_stays_threaded(working_directory):
    script = """
        @sdfg.kernel
        def reduce_values(values, counts):
            best, total = 0.0, 0
            for i in range(len(values)):
                best = max(best, abs(values[i]))
                if counts[i] > 3:
                    total += counts[i]
            return best, total
        print(reduce_values(np.ones(100_000, np.float32), np.arange(100_000) % 5))
    """
    output, (region,) = run_script(script, OMP_NUM_THREADS=2)
    assert (output, region["threads"]) == ("(np.float32(1.0), np.int64(80000))\n", 2)


def test_python_operators_change_type_or_raise():
    def apply_operators(x, n):
        total = 0
        for k in range(n):
            total += 2**-k
        return total, (0 < x < 9) + (0 < np.float64(x) < 9), math.sin(x), x**2, math.exp(x)

    compare_calls(apply_operators, (1.5, 3), (1.5, 1), (math.inf, 1), (1e200, 1), (800.0, 1))


def test_large_integers_are_compared_and_divided_exactly():
    def apply_operators(n, m, x):
        return n / m, n < float(n), float(n) == n, float(n) < n, np.float64(x) ** 0.5

    compare_calls(
        apply_operators, (2**53 + 1, 3, -math.inf), (2**63 - 1, 2**55 + 3, 2.0), (-(2**60), 7, 0.0)
    )


def test_reused_iterator_is_unsupported():
    def add_repeatedly(values, count):
        pairs, total = enumerate(values), 0.0
        for _ in range(count):
            for index, value in pairs:
                total += index * value
        return total

    with pytest.raises(sdfg.UnsupportedError, match="more than once"):
        sdfg.kernel(add_repeatedly)(np.ones(3), 2)


def test_iterator_over_tuples_yields_items_once():
    def add_once(x):
        pairs, total = zip((x, 2.0), (3.0, x), strict=True), 0.0
        for left, right in pairs:
            total += left * right
        return total

    def add_twice(x):
        items = reversed((x, 2.0))
        return sum(item for item in items) + sum(item for item in items)

    assert sdfg.kernel(add_once)(5.0) == add_once(5.0)
    with pytest.raises(sdfg.UnsupportedError, match="more than once"):
        sdfg.kernel(add_twice)(5.0)


def test_overflow_error_exits_nested_while_loop():
    def square_until_overflow(steps, start):
        for i in range(len(steps)):
            x = start
            while x > 1:
                x = x**2
            steps[i] = 0

    assert_raises_like_numpy(OverflowError, square_until_overflow, np.zeros(3), 2.0)


def test_counter_near_int64_limit_is_overflow_checked():
    @sdfg.kernel
    def count_nonzeros(start, values):
        for value in values:
            if value:
                start += 1
        return start

    assert count_nonzeros(2**63 - 3, np.ones(2)) == 2**63 - 1
    with pytest.raises(sdfg.UnsupportedError, match="64 bits"):
        count_nonzeros(2**63 - 3, np.ones(3))


class MinimumDescriptor:
    def __get__(self, instance, owner):
        return instance.values.min()


class ComputedField(Field):
    smallest = MinimumDescriptor()

    def __getattr__(self, name):
        if name == "first":
            return self.values[0]
        raise AttributeError(name)

    def __getitem__(self, index):
        return self.values[index] * 2

    @cached_property
    def total(self):
        return self.values.sum()

    @property
    def median(self):
        return np.median(self.values)


class Settings(dict):
    def __getattr__(self, name):
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


def test_computed_attributes_observe_earlier_stores():
    def read_after_store(field, settings):
        total = field.total
        field.values[:] *= settings.rate
        return total, field.total, field.peak, field.smallest, field.first, field[1]

    for function in (halve_until_bounded, read_after_store):
        kernel = sdfg.kernel(function)
        for rate in (3.0, 0.5):
            extra_arguments = [Settings(rate=rate)] if function is read_after_store else []
            actual, expected = (ComputedField(np.array([8.0, rate])) for _ in range(2))
            assert kernel(actual, *extra_arguments) == function(expected, *extra_arguments)
            assert actual.values.tolist() == expected.values.tolist()


def test_instance_attribute_shadows_getattr():
    kernel, field = sdfg.kernel(lambda field: field.first), ComputedField(np.ones(2))
    assert kernel(field) == 1
    field.first = np.float64(5)
    assert kernel(field) == 5


def test_property_that_cannot_be_inlined_is_unsupported():
    with pytest.raises(sdfg.UnsupportedError, match="in the attribute median"):
        sdfg.kernel(lambda field: field.median)(ComputedField(np.ones(3)))


class Boundary(Enum):
    OPEN = 1.5
    CLOSED = 2.5


class Meters(float):
    pass


class Modular(int):
    def __add__(self, other):
        return (int(self) + other) % 7


def test_enum_and_number_subclass_arguments_match_python():
    def inspect_arguments(scheme, boundary, length, a):
        selected_scheme = Scheme.UPWIND if a[0] > 0 else Scheme.CENTRAL
        return (
            (scheme is not Scheme.UPWIND, scheme == 2, scheme in (1, 3), scheme is selected_scheme),
            (boundary is Boundary.OPEN, boundary != Boundary.OPEN, boundary in (Boundary.CLOSED,)),
            (scheme.name, boundary.value, isinstance(length, Meters), a * length, a * scheme),
        )

    a = np.float32([0.1, 2])
    compare_calls(
        inspect_arguments,
        (Scheme.UPWIND, Boundary.OPEN, Meters(0.3), a),
        (Scheme.CENTRAL, Boundary.CLOSED, Meters(2), -a),
    )
    with pytest.raises(sdfg.UnsupportedError, match="Modular"):
        sdfg.kernel(lambda n: n + 5)(Modular(4))


def test_ravel_returns_view_exactly_where_numpy_does():
    def store_through_ravel(a):
        arrays = (a.T * 2, (a + a.T).T, a[:, [1, 0]], (a * 2)[:, 1:], (a * 2)[1:], a.T.astype("f4"))
        arrays += (a[:, :1].T * 2 + a[:, :1],)
        for array in arrays:
            array.ravel()[1] = 99
        return arrays

    compare_calls(store_through_ravel, (create_array(3, 3),), (create_array(6, 6).T[::2, ::2],))


def test_read_only_array_raises_only_if_store_runs():
    @sdfg.kernel
    def clear_negatives(values):
        for i in range(len(values)):
            if values[i] < 0:
                values[i] = 0
        return values.sum()

    for sign in (1, -1):
        values = np.full(3, sign * 2.0)
        values.flags.writeable = False
        if sign > 0:
            assert clear_negatives(values) == 6
            continue
        with pytest.raises(ValueError, match="read-only"):
            clear_negatives(values)
        assert clear_negatives(values.copy()) == 0

    def store_to_diagonal(a):
        a.diagonal()[0] = 1

    assert_raises_like_numpy(ValueError, store_to_diagonal, create_array(3, 3), match="read-only")


def test_stored_scalar_must_fit_integer_type():
    def store_scalar(target, source):
        target[0] = source[0]

    reals = ([-128.9], [127.9], [128.0], [-129.0], [np.inf])
    compare_calls(
        store_scalar, *((np.zeros(1, np.int8), np.array(x)) for x in (*reals, [300], [-5]))
    )


def test_ufunc_methods_promote_python_scalars_like_operators():
    def apply_ufunc_methods(a, n):
        np.add.at(a, [0, 0], n)
        return np.add.outer(a, n)

    compare_calls(apply_ufunc_methods, (np.int8([1, 2]), 100), (np.int8([1, 2]), 800))


def test_fmin_and_fmax_reduce_booleans():
    assert_matches_numpy(
        lambda a: (np.fmin.reduce(a), np.fmax.reduce(a), a.max(), a.min()), create_array(2, 5) > 0
    )


def test_errstate_raises_inside_and_around_kernel():
    def divide_arrays(a, b):
        with np.errstate(all="raise", invalid="ignore"):
            return a / b

    pairs = ((1, 2), (0, 0), (np.inf, 0), (1, 0), (1e300, 1e-300))
    compare_calls(divide_arrays, *((np.array([x], float), np.array([y], float)) for x, y in pairs))
    kernel = sdfg.kernel(lambda a: np.log(a))
    assert kernel(np.zeros(2))[0] == -np.inf
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError, match="divide by zero"):
        kernel(np.zeros(2))
    assert kernel(np.zeros(2))[0] == -np.inf


def test_numerically_singular_matrix_raises():
    invert = sdfg.kernel(lambda a: np.linalg.inv(a))
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        invert(np.arange(1.0, 10.0).reshape(3, 3))
    assert invert(np.diag([1, 2.0**-80]))[1, 1] == 2.0**80


def test_math_hypot_and_sum_match_cpython_bitwise():
    def compute_lengths(points, lengths):
        for i in range(len(points)):
            lengths[i] = math.hypot(points[i, 0], points[i, 1])
        return sum(math.sin(x) for x in lengths)

    assert_matches_numpy(
        compute_lengths, np.random.default_rng(0).normal(size=(5000, 2)), np.zeros(5000)
    )


@pytest.mark.parametrize(
    "function",
    [
        lambda a: np.repeat(a, [1, 2, 3]),
        lambda a: a == None,  # noqa: E711
        lambda a: np.max(a[None], 0, a),
        lambda a: np.linalg.norm(np.outer(a, a), 2),
        lambda a: np.histogram(a, "auto"),
        lambda a: str(a[0]),
        lambda a: (a[0], 1) < (a[1], 2),
    ],
)
def test_valid_code_that_cannot_be_compiled_is_unsupported(function):
    function(np.arange(3.0))
    with pytest.raises(sdfg.UnsupportedError):
        sdfg.kernel(function)(np.arange(3.0))


def test_invalid_method_call_names_the_method():
    with pytest.raises(sdfg.UnsupportedError, match=r"call of var \(.*'where'"):
        sdfg.kernel(lambda a: a.var(where=True))(np.arange(3.0))


def test_internal_error_raises_unsupported_error(working_directory):
    script = """
        from sdfg.python_frontend.library import dispatch
        dispatch.FUNCTIONS[np.sum] = lambda cx, a: [][0]
        try:
            sdfg.kernel(lambda a: np.sum(a))(np.ones(2))
        except sdfg.UnsupportedError as error:
            print(error)
    """
    assert "script.py:7: this cannot be translated" in run_script(script, SDFGFLAGS="")[0]
