"""Heap arrays become addresses in one reservation that the prologue makes."""

from sdfg.passes.memory.reserve_scratch import reserve_scratch
from tests.passes.harness import assert_pass_produces, assert_unchanged_by
from tests.support.c_kernels import I, J


def test_allocation_becomes_address_in_reservation():
    code = f"{I} {{ double t[n]; {J} t[j] = b[j]; a[i] = t[i]; }}"
    expected = """
        caller_bytes = 0
        worker_bytes = 0
        if 0 < n
          used_bytes = floordiv(min(max(n * 8, 0), 1125899906842624) + 4096 - 1, 4096) * 4096 + 320
          caller_bytes = max(caller_bytes, used_bytes)
        scratch = call sdfg_reserve_scratch(caller_bytes, worker_bytes)
        guard scratch != 0  # there is enough scratch memory for t
        free_memory = call sdfg_get_caller_scratch(scratch)
        loop i in 0:n
          free_memory2 = &free_memory[floordiv(min(max(n * 8, 0), 1125899906842624) + 4096 - 1, 4096) * 4096 + 320]
          t = call sdfg_begin_array(free_memory)
          loop j in 0:n
            t[j] = b[j]
          a[i] = t[i]
        call sdfg_release_scratch(scratch)
        """  # noqa: E501
    assert_pass_produces(
        code, reserve_scratch, expected, part="all", is_numbered=True, after="simplify"
    )


def test_small_array_stays_on_stack():
    code = f"{I} {{ double t[8]; t[i & 7] = b[i]; a[i] = t[i & 7]; }}"
    assert_unchanged_by(code, reserve_scratch, after="simplify")
