"""The synchronization calls that precede a host statement in a data scope."""

from sdfg.ir.nodes import Tasklet
from sdfg.ir.printer import format_body
from sdfg.ir.walk import find_nodes
from sdfg.passes.offload.host_accesses import build_sync_calls
from tests.passes.harness import run_pass
from tests.support.c_kernels import I


def format_sync_calls(statement):
    """Return the calls for `statement`, whose arguments are address, size, and 1 for a store."""
    region = run_pass(f"{I} {statement}", "add_guards", target="opencl").after
    (tasklet,) = find_nodes(region.body, Tasklet)
    return format_body(build_sync_calls(tasklet)).splitlines()


def test_index_array_is_synchronized_before_the_element_that_it_selects():
    assert format_sync_calls("a[i] = b[p[i]];") == [
        "call sdfg_device_sync_to_host(&p[i], 4, 0)",
        "call sdfg_device_sync_to_host(&b[p[i]], 8, 0)",
        "call sdfg_device_sync_to_host(&a[i], 8, 1)",
    ]


def test_updated_element_is_synchronized_once_as_a_store():
    assert format_sync_calls("a[i] += 1;") == ["call sdfg_device_sync_to_host(&a[i], 8, 1)"]
