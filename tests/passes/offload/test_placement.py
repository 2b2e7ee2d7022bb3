"""The passes that describe, create and synchronize the device copies of the arrays of a region."""

from sdfg.ir import build
from sdfg.ir.nodes import Tasklet
from sdfg.ir.printer import format_expr
from sdfg.ir.walk import find_nodes, memlets
from sdfg.passes.offload.placement import replace_body_with_sync
from sdfg.passes.offload.target_data import OffloadData
from tests.passes.harness import assert_pass_produces, run_pass

ARRAYS = "double x[100], y[100];"
DIFFERENCES = "for (int i = 0; i < 99; i++) y[i] = x[i + 1] - x[i];"
MAXIMUM = "for (int i = 0; i < 99; i++) if (x[i] > s) s = x[i];"


def format_descriptors(code):
    """Return each array's descriptor: base, flags, alignment, rank, the first and last subscript
    and the stride of each dimension, and the byte range within an element.

    The flags are 1 for written, 2 for overwritten completely, and 4 for not read before that.
    """
    region = run_pass(code, "measure_arrays", target="opencl", prelude=ARRAYS).after
    bounds = {node.target: node.value for node in find_nodes(region.prologue, Tasklet)}
    return [
        ", ".join(format_expr(build.substitute(entry, bounds)) for entry in mapping.descriptor)
        for mapping in region.get_target_data(OffloadData).mappings
    ]


def test_descriptors_give_the_accessed_ranges():
    assert format_descriptors(DIFFERENCES) == [
        "x, 0, 8, 1, 0, 99, 8, 0, 8",
        "y, 7, 8, 1, 0, 98, 8, 0, 8",
    ]


def test_updated_array_is_not_flagged_as_write_only():
    assert format_descriptors("for (int i = 0; i < 99; i++) y[i] *= 2;") == [
        "y, 3, 8, 1, 0, 98, 8, 0, 8"
    ]


def test_conditionally_written_array_is_not_flagged_as_overwritten():
    assert format_descriptors("for (int i = 0; i < 99; i++) if (x[i] > 0) y[i] = 0;") == [
        "x, 0, 8, 1, 0, 98, 8, 0, 8",
        "y, 5, 8, 1, 0, 98, 8, 0, 8",
    ]


def test_prologue_maps_the_arrays_and_reserves_scratch_memory():
    """The call takes two cycle estimates, the scratch sizes, and the array descriptors."""
    assert_pass_produces(
        MAXIMUM,
        "place_arrays",
        """
        x_first = 0
        x_last = 98
        placed = call sdfg_device_map_views(1e+30, 0.0, 1, 8192, 1, x, 0, 8, 1, x_first, x_last, 8, 0, 8)
        guard placed  # the arrays fit in device memory and offloading is profitable
        """,  # noqa: E501
        part="prologue",
        target="opencl",
        prelude=ARRAYS,
        force=True,
    )


def test_epilogue_commits_the_results():
    assert_pass_produces(
        DIFFERENCES,
        "place_arrays",
        """
        call sdfg_device_commit()
        """,
        part="epilogue",
        target="opencl",
        prelude=ARRAYS,
    )


def test_body_accesses_the_device_copies():
    region = run_pass(DIFFERENCES, "place_arrays", target="opencl", prelude=ARRAYS).after
    device_pointers = {mapping.pointer for mapping in region.get_target_data(OffloadData).mappings}
    assert {memlet.base for memlet, _ in memlets(region.body)} == device_pointers


def test_load_in_the_prologue_is_synchronized_first():
    """The prologue promotes `x[3]` to a scalar, which prints under the same name."""
    assert_pass_produces(
        "for (int i = 0; i < 99; i++) s = fmax(s, y[i] * x[3]);",
        "fetch_for_entry",
        """
        readable = call sdfg_readable(&x[3], 8)
        guard readable  # x[3] is readable
        call sdfg_device_sync_to_host(&x[3], 8, 0)
        x[3] = x[3]
        y_first = 0
        y_last = 98
        """,
        part="prologue",
        target="opencl",
        prelude=ARRAYS,
    )


def test_host_statement_is_replaced_with_a_fetch_of_its_sections():
    assert_pass_produces(
        MAXIMUM,
        replace_body_with_sync,
        """
        x_first = 0
        x_last = 98
        call sdfg_device_sync_views(1, x, 0, 8, 1, x_first, x_last, 8, 0, 8)
        """,
        part="all",
        after="measure_arrays",
        target="opencl",
        prelude=ARRAYS,
    )
