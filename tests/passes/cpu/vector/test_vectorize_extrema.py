"""Vectorization of a maximum whose result depends on the order of its terms."""
# ruff: noqa: E501

from sdfg.passes.cpu.vector.vectorize_loops import vectorize_loops
from tests.passes.harness import assert_pass_produces, collect_remarks
from tests.passes.loop_rewrites import replace_fmax
from tests.support.c_kernels import I


def vectorize_ordered_maximum(region):
    return vectorize_loops(replace_fmax(region, "max"))


def test_strip_is_reduced_again_after_nan_or_zero():
    code = f"{I} s = fmax(s, a[i]);"
    expected = """
        s = 0.0
        loop i_strip in 0:floordiv(n + 512 - 1, 512)
          allocate terms, 4096 bytes
            s_before = s
            if floordiv(max(min(n, 512 * i_strip + 512) - 512 * i_strip, 0), 16) > 0
              allocate s_parts, 128 bytes
                map lane in 0:16 [vector]
                  s2 = s
                  s_parts[lane] = s2
                loop i_strip2 in 0:floordiv(max(min(n, 512 * i_strip + 512) - 512 * i_strip, 0), 16)
                  map lane in 0:16 [vector]
                    term = a[512 * i_strip + 16 * i_strip2 + lane]
                    terms[512 * i_strip + 16 * i_strip2 + lane - 512 * i_strip] = term
                    s_parts[lane] = maximum(s_parts[lane], term)
                loop lane in 0:16
                  s = maximum(s, s_parts[lane])
            loop i in 512 * i_strip + floordiv(max(min(n, 512 * i_strip + 512) - 512 * i_strip, 0), 16) * 16:min(n, 512 * i_strip + 512)
              term = a[i]
              terms[i - 512 * i_strip] = term
              s = maximum(s, term)
            if s != s || s == 0.0
              s = s_before
              loop i2 in 512 * i_strip:min(n, 512 * i_strip + 512)
                s = max(s, terms[i2 - 512 * i_strip])
        """
    assert_pass_produces(
        code, vectorize_ordered_maximum, expected, is_numbered=True, after="add_guards"
    )


def test_conditional_update_is_not_vectorized():
    code = f"{I} if (p[i]) s = fmax(s, a[i]);"
    assert collect_remarks(code, vectorize_ordered_maximum, after="add_guards") == [
        (
            "1: not vectorized: reordering the reduction into s could change the sign of a "
            "zero or the handling of a NaN"
        )
    ]
