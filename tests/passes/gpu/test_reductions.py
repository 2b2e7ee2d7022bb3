"""Reductions on a GPU: one partial result per thread, and kernels that combine them.

The printer shows a reduction variable and its thread-private copies under the same name.
"""

from sdfg.ir.expressions import OpFlags
from tests.passes.harness import assert_pass_produces, get_refusal
from tests.support.c_kernels import I


def test_reassociable_sum_uses_cyclic_chunks_and_two_combining_kernels():
    assert_pass_produces(
        f"{I} s += a[i];",
        "form_kernels",
        """
        s = 0.0
        parts = max(min(n, 262144), 1)
        allocate s_parts, 2097152 bytes
          map i_part in 0:parts [grid]
            part = i_part
            s = -0.0
            loop turn in 0:floordiv(max(n, 0) - i_part + max(parts, 1) - 1, max(parts, 1))
              s = s + a[i_part + turn * max(parts, 1)]
            s_parts[part] = s
          parts = max(min(parts, 512), 1)
          allocate s_parts, 4096 bytes
            map part_part in 0:parts [grid]
              part = part_part
              s = -0.0
              loop turn in 0:floordiv(max(parts, 0) - part_part + max(parts, 1) - 1, max(parts, 1))
                s = s + s_parts[part_part + turn * max(parts, 1)]
              s_parts[part] = s
            map one thread in 0:1 [grid]
              loop part in 0:parts
                s = s + s_parts[part]
        """,
        target="opencl",
        op_flags=OpFlags.REASSOCIATE,
    )


def test_order_dependent_maximum_uses_contiguous_chunks():
    """The order decides between 0.0 and -0.0, so the chunks are combined from left to right."""
    assert_pass_produces(
        f"{I} if (a[i] > s) s = a[i];",
        "form_kernels",
        """
        s = 0.0
        parts = max(min(n, 1024), 1)
        allocate s_parts, 8192 bytes
          map i_part in 0:parts [grid]
            part = i_part
            s = -inf
            loop i in floordiv(max(n, 0) * i_part, max(parts, 1)):floordiv(max(n, 0) * (i_part + 1), max(parts, 1))
              s = a[i] > s ? a[i] : s
            s_parts[part] = s
          map one thread in 0:1 [grid]
            loop part in 0:parts
              s = s_parts[part] > s ? s_parts[part] : s
        """,  # noqa: E501
        target="opencl",
    )


def test_floating_point_sum_is_refused_without_reassociation():
    assert (
        get_refusal(f"{I} s += a[i];", "form_kernels", target="opencl")
        == "1: the floating-point reduction into s cannot be reordered without --sdfg-reassociate"
    )
