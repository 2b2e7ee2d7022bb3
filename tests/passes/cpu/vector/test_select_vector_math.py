"""Selection of the calls that use the vector math library."""

import pytest

from sdfg.ir.expressions import OpFlags
from sdfg.ir.printer import format_expr
from sdfg.ir.walk import find_operations
from tests.passes.harness import run_pass
from tests.support.c_kernels import I, J


def list_vector_calls(region):
    return [
        format_expr(op)
        for op in find_operations(region.body)
        if op.name == "exp" and op.flags & OpFlags.VECTOR_MATH
    ]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        pytest.param(f"{I} a[i] = exp(b[i]);", ["exp(b[i])"], id="map"),
        pytest.param(f"{I} a[i + 1] = exp(a[i]);", [], id="recurrence"),
        pytest.param(f"{I} a[i] = exp(b[i]) + (p[i] ? exp(c[i]) : 0);", [], id="conditional_call"),
        pytest.param(
            f"{I} {{ {J} a[i * n + j] = exp(b[j]); c[i] = exp(c[i]); }}",
            ["exp(b[j])"],
            id="outside_innermost_loop",
        ),
    ],
)
def test_flag_remains_only_on_vectorizable_calls(code, expected):
    result = run_pass(code, "choose_vector_math", op_flags=OpFlags.VECTOR_MATH)
    assert len(list_vector_calls(result.before)) == code.count("exp")
    assert list_vector_calls(result.after) == expected
