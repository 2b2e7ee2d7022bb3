"""The run time's overlap guard, checked against brute-force enumeration of addresses."""

import ctypes
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sdfg.linkstage.targets.cpu.hook_table import create_support_sources
from sdfg.linkstage.toolchain.compile_sources import save_sources
from tests.support.programs import run_command

BASE_ADDRESS = 1 << 20


@pytest.fixture(scope="module")
def is_disjoint(tmp_path_factory):
    directory = tmp_path_factory.mktemp("runtime")
    sources = create_support_sources([], [], [], b"")
    save_sources(sources, directory)
    export_prefix = '#include "sdfg.h"\n__attribute__((visibility("default")))\n'
    (directory / "export.c").write_text(
        export_prefix + "int check(long *t) { return sdfg_check_views(t); }"
    )
    run_command(
        "gcc",
        "-shared",
        *sources[0].flags,
        *directory.glob("*.c"),
        "-o",
        directory / "run.so",
        "-lm",
    )
    library = ctypes.CDLL(str(directory / "run.so"))
    return lambda *table: bool(library.check((ctypes.c_long * len(table))(*table)))


DIMENSIONS = st.tuples(st.integers(-1, 2), st.integers(0, 3), st.sampled_from([8, 16, -8, 40, 64]))
VIEWS = st.tuples(st.integers(0, 40), st.booleans(), st.lists(DIMENSIONS, min_size=1, max_size=2))


def enumerate_offsets(start, shape):
    ranges = (range(low, high + 1) for low, high, _ in shape)
    strides = [stride for _, _, stride in shape]
    return [
        8 * start + sum(map(int.__mul__, point, strides, strict=True)) for point in product(*ranges)
    ]


@settings(max_examples=1500)
@given(st.lists(VIEWS, min_size=1, max_size=3))
def test_guard_rejects_every_overlap_with_written_element(is_disjoint, given_views):
    table, accessed_offsets, written_offsets = [len(given_views)], [], set()
    for group, (start, is_written, shape) in enumerate(given_views):
        table += [BASE_ADDRESS + 8 * start, is_written, group, 1, len(shape), *sum(shape, ()), 0, 8]
        accessed_offsets += enumerate_offsets(start, shape)
        written_offsets.update(enumerate_offsets(start, shape) if is_written else ())
    assert not is_disjoint(*table) or all(
        accessed_offsets.count(address) == 1 for address in written_offsets
    )


@pytest.mark.parametrize(("column", "expected"), [(4, True), (3, False)])
def test_guard_distinguishes_disjoint_submatrices(is_disjoint, column, expected):
    block = (1, 2, 0, 9, 64, 0, 3, 8, 0, 8)
    assert (
        is_disjoint(2, BASE_ADDRESS, 1, 0, *block, BASE_ADDRESS + 8 * column, 0, 1, *block)
        == expected
    )


def test_guard_does_not_dereference_unmapped_pointer_array(is_disjoint):
    assert not is_disjoint(1, 4096, 1, 0, 2, 1, 0, 3, 8, 0, 8, 1, 0, 3, 8, 0, 8)
