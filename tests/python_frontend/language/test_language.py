"""Python statements, numbers and function calls inside a kernel."""

import math
import resource
from collections import namedtuple

import numpy as np
import pytest

import sdfg
from tests.support.python_kernels import (
    assert_matches_numpy,
    assert_raises_like_numpy,
    compare_calls,
    create_array,
    import_source,
)

A, V = create_array(6, 5), create_array(9)


def test_all_iterable_forms_match_python():
    def iterate_all_forms(a, v, n, step):
        total, digits = 0, 0
        for i in range(n, -1, -step):
            digits = digits * 3 + i
        for index, (row, x) in enumerate(zip(a, v), 1):  # noqa: B905
            total += row[index % 5] * x
        for x in reversed(v[1:]):
            total = total / 2 + x
        for di, dj in ((0, 1), (-1, 2)):
            total += a[di, dj]
        return total, digits, i, sum(v[k] * k for k in range(n) if k % 2), [x * 2 for x in v[:2]]

    compare_calls(iterate_all_forms, (A, V, 7, 2), (A, V, 4, 1), (A, V, 3, -1), (A, V, 3, 0))


def test_break_continue_and_loop_else_match_python():
    def find_above_limit(v, limit):
        skip_count = 0
        for i in range(len(v)):
            if v[i] < 0:
                skip_count += 1
                continue
            if v[i] > limit:
                break
        else:
            return -1, skip_count
        while v[i] > 1 and i < 99:
            v[i] /= 2
            if v[i] == 1.5:
                return -2, skip_count
        return i, skip_count

    compare_calls(
        find_above_limit,
        *((V, limit) for limit in (-1.0, 1.0, 2.9, 9.0)),
        (V[:0], 0.0),
        (V * 0 + 3, 1.0),
    )


def test_explicit_sums_preserve_order():
    def sum_sequentially(v):
        total = 0.0
        for x in v:
            total += x * 1.1
        return total, sum(v)

    assert_matches_numpy(sum_sequentially, np.random.default_rng(0).normal(size=5000) ** 9)


def test_negative_indices_wrap_in_loops():
    def apply_periodic_stencil(v, out):
        n = len(v)
        for i in range(n):
            out[i] = v[i - 1] + v[(i + 1) % n] + v[-i] + (v[i + 2] if i + 2 < n else 0)

    compare_calls(apply_periodic_stencil, *((create_array(n), np.zeros(n)) for n in (9, 1, 0, 40)))


def test_linearized_subscripts_match_numpy():
    def update_linearized(v, n, m):
        for i in range(n):
            for j in range(m):
                v[i * m + j] += i

    compare_calls(
        update_linearized,
        (create_array(12), 3, 4),
        (create_array(12), 0, 4),
        (create_array(12), 4, 4),
    )


def test_array_rebinding_in_loop_matches_numpy():
    def integrate_steps(x, v, n):
        initial_x = x
        for _ in range(n):
            previous_x = x
            x = x + 0.5 * v
            v = v - previous_x
            x[0] = 1
        return x, v, initial_x

    compare_calls(integrate_steps, *((V, V[::-1].copy(), n) for n in (3, 0, 1)))


def test_array_swap_in_time_loop_matches_numpy():
    def diffuse_grid(u, n):
        w = np.zeros_like(u)
        for _ in range(n):
            w[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
            u, w = w, u
        return u

    compare_calls(diffuse_grid, *((create_array(30, 21), n) for n in (8, 5, 0)))


def test_may_alias_names_match_numpy():
    def shift_elements(a, b, n):
        target = b
        for i in range(n):
            target[1:] = a[:-1] + i
            target = a
        source = a if n % 2 else b
        b[1:] = source[:-1]
        return source

    compare_calls(shift_elements, *((V, V * 2, n) for n in range(4)))


def test_array_size_may_change_between_iterations():
    def count_primes(n):
        candidates, count = np.arange(2, n), 0
        while len(candidates):
            candidates = candidates[candidates % candidates[0] != 0]
            count += 1
        return count, candidates

    assert_matches_numpy(count_primes, 300)


def test_rebinding_frees_previous_arrays():
    @sdfg.kernel
    def increment_repeatedly(x, n):
        for _ in range(n):
            x = x + 1
        return x

    initial_peak_rss = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    assert increment_repeatedly(np.zeros(1 << 17), 1000)[0] == 1000
    assert all(increment_repeatedly(np.zeros(1 << 17), 1)[0] == 1 for _ in range(1000))
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - initial_peak_rss < 400_000


def test_possibly_unbound_variable_matches_python():
    def get_last_row(a, n):
        for i in range(n):
            row = a[i] * 2
            if a[i, 0] > 100:
                match_index = i
        return row if n < 4 else row + match_index

    compare_calls(get_last_row, (A, 2), (A, 0), (A, 5), (A + 200, 5))


def scale_or_negate(x, factor=2, *, shift=0.5):
    if x.ndim == 1 and x[0] > 0:
        return x * factor + shift
    return -x


def increment_in_place(x):
    x += 1
    return 1


inner_kernel = sdfg.kernel(lambda x, *more: x + more[0] * len(more))


def test_helper_functions_and_kernels_are_inlined():
    def call_helpers(a, v):
        def read_closure(k):
            return v[k] + a[0, 0]

        return (
            scale_or_negate(v),
            scale_or_negate(a, shift=1),
            scale_or_negate(-v, 3),
            read_closure(2),
            (lambda y: y * y)(v[0]),
            inner_kernel(v, 2, 3),
        )

    assert_matches_numpy(call_helpers, A, V)


def test_operands_are_evaluated_before_later_side_effects():
    assert_matches_numpy(
        lambda v: (
            v[0] + increment_in_place(v),
            v * 2 + increment_in_place(v),
            v + increment_in_place(v),
            bool(v[1] > 9) or increment_in_place(v) > 0,
        ),
        V,
    )


def test_python_number_operators_match_cpython():
    def apply_operators(n, m, x):
        integers = (
            n // m,
            n % m,
            -n // 4,
            n / m,
            n**3,
            n << 2,
            n >> m % 5,
            n & m,
            ~n,
            abs(n),
            divmod(n, 3),
        )
        reals = (
            x // 2,
            x % -1.5,
            x**2,
            2**x,
            int(x),
            round(x),
            math.floor(x),
            max(x, 1.0),
            min(n, m, 4),
        )
        return (
            integers,
            reals,
            n < m <= 7,
            not n,
            n and m,
            n in (1, 7),
            complex(x, n) * 1j,
            True + (n > 0),
        )

    compare_calls(apply_operators, (7, 3, 2.5), (-7, 3, -3.75), (0, -2, 0.0), (7, 0, 1.0))


def test_math_functions_match_cpython_bitwise():
    def apply_math_functions(v):
        out = np.empty(len(v))
        for i, x in enumerate(v):
            out[i] = (
                math.exp(x)
                + math.sin(x) * math.log(x + 5, 3)
                + math.sqrt(x + 4)
                + math.erf(x) * math.pi
            )
        return out

    assert_matches_numpy(apply_math_functions, create_array(200))
    assert_raises_like_numpy(ValueError, apply_math_functions, create_array(200) - 0.75)


def test_python_integer_overflow_raises():
    @sdfg.kernel
    def compute_factorial(n):
        result = 1
        for i in range(2, n + 1):
            result *= i
        return result

    assert compute_factorial(20) == math.factorial(20)
    with pytest.raises(OverflowError, match="64 bits"):
        compute_factorial(21)
    double = sdfg.kernel(lambda n: n + n)
    assert double(2**61) == 2**62
    for n in (2**62, 2**63, 2**70):
        with pytest.raises((OverflowError, sdfg.UnsupportedError)):
            double(n)


def test_merge_point_does_not_narrow_python_integer():
    @sdfg.kernel
    def find_minimum(v):
        minimum = 1000
        for x in v:
            if x < minimum:
                minimum = x
        return minimum

    assert find_minimum(np.array([100, 50], np.int8)) == 50


class DivergenceError(ArithmeticError):
    pass


def test_raise_and_assert_propagate_with_message():
    def double_with_limit(v, limit):
        assert len(v) > 2, "too short"
        for i in range(len(v)):
            v[i] *= 2
            if v[i] > limit:
                raise DivergenceError(f"{v[i]:.1f} at {i} of {v.shape}")

    error = compare_calls(double_with_limit, (V, 99.0), (V[:1], 1.0), (np.arange(5.0), 5.0))
    assert str(error) == "6.0 at 3 of (5,)"
    assert "test_language.py" in error.__notes__[0]


def test_oversized_allocation_raises_memory_error():
    for function in (lambda n: np.zeros((n, n))[0, 0], lambda n: np.ones((n, n, n))):
        with pytest.raises(MemoryError):
            sdfg.kernel(function)(2**32)


Point = namedtuple("Point", "x y")


class Model:
    def __init__(self):
        self.rate, self.state, self.options = 0.5, V.copy(), {"steps": 2}

    @sdfg.kernel
    def advance_state(self, point, mode="add"):
        for _ in range(self.options["steps"]):
            self.state[:] = self.compute_next_state(point) if mode == "add" else 0

    def compute_next_state(self, point):
        return self.state * self.rate + point.x - point[1]


def test_object_tuple_and_string_arguments_are_supported():
    actual, expected = Model(), Model()
    for rate, step_count, mode in ((0.5, 2, "add"), (2.0, 3, "add"), (1.0, 1, "clear")):
        for model, advance in (
            (actual, Model.advance_state),
            (expected, Model.advance_state.__wrapped__),
        ):
            model.rate, model.options["steps"] = rate, step_count
            advance(model, Point(1.0, rate), mode=mode)
        assert actual.state.tolist() == expected.state.tolist()


def test_axis_may_be_runtime_argument():
    compare_calls(
        lambda a, axis, keepdims: a.sum(axis, keepdims=keepdims),
        (A, 0, False),
        (A, 1, False),
        (A, -1, True),
        (A, None, False),
    )


def test_annotation_symbols_are_bound_to_sizes():
    n = sdfg.symbol("n")

    @sdfg.kernel
    def get_last_element(v: sdfg.f64[n]):
        return v[n - 1]

    assert get_last_element(V) == V[-1]


@pytest.mark.parametrize(
    ("statement", "advice"),
    [
        ("print(a)", "print them outside"),
        ("x = {1: a}", "a dict is not supported"),
        ("x = []; x.append(a)", "np.empty"),
        ("return np.fft.fft(a)", "numpy.fft.fft is not supported"),
        ("return a.sum(where=a > 0)", "its parameters here are"),
        ("return a.astype(np.float16)", "astype"),
        ("return kernel(a)", "write a loop"),
        ("global x", "return the new value"),
        ("x = a if a[0] > 0 else None", "same element type and rank"),
        ("a.shape = (3, 3)", "use reshape"),
        ("return [i for i in range(int(a[0]))]", "fill an array"),
    ],
)
def test_unsupported_code_reports_line_and_workaround(statement, advice, tmp_path):
    module = import_source(f"def kernel(a):\n    a[0] = 1\n    {statement}\n", tmp_path)
    v = np.zeros(9)
    with pytest.raises(sdfg.UnsupportedError, match=advice) as error_info:
        sdfg.kernel(module.kernel)(v)
    assert str(error_info.value).startswith(f"{module.__file__}:6: ")
    assert str(error_info.value).endswith(statement)
    assert not v.any()


def test_expression_with_600_terms_compiles(tmp_path):
    module = import_source("def kernel(a):\n    return a" + " + a * 0.5" * 600, tmp_path)
    assert_matches_numpy(module.kernel, V)


def test_out_of_bounds_gather_leaves_same_state_as_numpy():
    def gather_differences(out, x, indices):
        for i in range(len(out)):
            out[i] = x[indices[i, 0]] - x[indices[i, 1]]

    indices = create_array(300, 2, dtype=int)
    invalid_indices = np.where(np.arange(300)[:, None] % 140 == 139, indices + 99, indices)
    error = compare_calls(
        gather_differences,
        (create_array(300), create_array(17), indices),
        (create_array(300), create_array(17), invalid_indices),
    )
    assert str(error).startswith(f"index {invalid_indices[139, 0]} is out of bounds")


def test_error_is_raised_only_if_its_branch_executes():
    def raise_conditionally(v, k):
        v[0] = 1
        if v[1] > k:
            v[0, 0] = 2
        return v[2] if v[3] > k or v[4] > v[k, k] else undefined  # noqa: F821

    compare_calls(
        raise_conditionally, (np.arange(5.0), 2), (np.arange(5.0), 0), (np.arange(5.0), 9)
    )


def test_huge_range_with_early_return_terminates():
    def find_integer_root(square, limit):
        for n in range(limit):
            if n * n >= square:
                return n
        return -1

    compare_calls(find_integer_root, (50, 10**18), (50, 3))
