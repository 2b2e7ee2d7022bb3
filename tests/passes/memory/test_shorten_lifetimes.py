"""A heap array holds memory only from its first use to its last."""

from dataclasses import replace

from sdfg.passes.memory.shorten_lifetimes import shorten_lifetimes
from tests.passes.harness import (
    assert_pass_produces,
    assert_unchanged_by,
)
from tests.support.c_kernels import I, K


def shorten_region_lifetimes(region):
    return replace(region, body=shorten_lifetimes(region.body))


def test_chained_temporaries_are_acquired_late_and_discarded_early():
    code = f"""
        {K} {{
          double t[n], u[n];
          {I} t[i] = a[i];
          {I} u[i] = t[n - 1 - i];
          {I} a[i] = u[i];
        }}
        """
    expected = """
        loop k in 0:n
          allocate t, n * 8 bytes
            allocate u, n * 8 bytes
              call sdfg_acquire_array(t)
              loop i in 0:n
                t[i] = a[i]
              call sdfg_acquire_array(u)
              loop i in 0:n
                u[i] = t[n - 1 - i]
              call sdfg_discard_array(t)
              loop i in 0:n
                a[i] = u[i]
              call sdfg_discard_array(u)
        """
    assert_pass_produces(code, shorten_region_lifetimes, expected, after="simplify")


def test_stack_array_is_not_marked():
    code = f"{I} {{ double t[8]; t[i & 7] = b[i]; a[i] = t[i & 7]; }}"
    assert_unchanged_by(code, shorten_region_lifetimes, after="simplify")
