"""Tail folding with masked vectors."""

from dataclasses import replace

from sdfg.passes.core.region import Machine
from sdfg.passes.cpu.vector.fold_tails import fold_tails
from tests.passes.harness import assert_pass_produces, assert_unchanged_by
from tests.support.c_kernels import I, J

ROWS = f"{I} {J} a[i * n + j] /= b[j];"


def fold_tails_with_avx512(region):
    settings = replace(region.settings, machine=Machine(vector_bytes=64))
    return fold_tails(replace(region, settings=settings))


def test_remainder_runs_as_one_masked_vector():
    expected = """
        map i in 0:n [threads]
          count = n
          if count > 0
            whole = count & -8
            map j in 0:whole [vector]
              a[i][j] = a[i][j] / b[j]
            if whole < count
              map lane in 0:8 [vector]
                if lane < count - whole
                  a[i][lane + whole] = a[i][lane + whole] / b[lane + whole]
        """
    assert_pass_produces(ROWS, fold_tails_with_avx512, expected, after="mask_arithmetic")


def test_narrower_vectors_keep_scalar_remainder():
    assert_unchanged_by(ROWS, "mask_remainders")


def test_observable_exception_flags_keep_scalar_remainder():
    assert_unchanged_by(ROWS, fold_tails_with_avx512, after="mask_arithmetic", may_speculate=False)
