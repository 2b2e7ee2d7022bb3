"""Time loops are tiled, and their temporaries contracted, only where the results are preserved."""

import pytest

from sdfg.ir.printer import format_body
from tests.passes.harness import assert_becomes, assert_unchanged_by, optimize_kernel
from tests.support.c_kernels import I, assert_optimized
from tests.support.programs import STRICT_OPTIONS

TIME_LOOP = "for (int t = 0; t < n; t++)"
INTERIOR_LOOP = "for (int i = 1; i < n - 1; i++)"
INTERIOR_NEST = f"{INTERIOR_LOOP} for (int j = 1; j < n - 1; j++)"


def format_stencil(destination, source):
    value = f"({source}[(i - 1) * n + j] + {source}[i * n + j + 1]) / 2"
    return f"{INTERIOR_NEST} {destination}[i * n + j] = {value};"


STENCIL_1D = f"{INTERIOR_LOOP} b[i] = a[i - 1] + a[i + 1]; {INTERIOR_LOOP} a[i] = b[i] / 2;"
BOUNDARY_UPDATE = f"{INTERIOR_LOOP} a[i] = a[n + i], a[(n - 1) * n + i] = t;"
TILEABLE_STEPS = {
    "1D stencil": STENCIL_1D,
    "alternating grids": format_stencil("b", "a") + format_stencil("a", "b"),
    "boundaries": BOUNDARY_UPDATE + format_stencil("b", "a") + format_stencil("a", "b"),
    "pointer swap": format_stencil("b", "a") + "double *old = a; a = b; b = old;",
    "pointer rotation": format_stencil("c", "a") + "double *old = b; b = a; a = c; c = old;",
    "source and probe": f"{STENCIL_1D} a[n / 2] += t; c[t] = a[n / 3];",
    "live-out scalar": f"{STENCIL_1D} s = t;",
}


@pytest.mark.parametrize("name", TILEABLE_STEPS)
def test_time_tiling_matches_baseline(name, working_directory):
    code = (
        f"int steps = p[0] % 9 + 3;\nfor (int t = 0; t < steps; t++) {{ {TILEABLE_STEPS[name]} }}"
    )
    code += "\ns += a[1] - b[1];"
    assert_optimized(code, "tiled in time", "threaded", sizes="4, 5, 7, 40, 133")


def test_default_tile_size_matches_baseline(working_directory):
    code = f"for (int t = 0; t < 29; t++) {{ {TILEABLE_STEPS['boundaries']} }}"
    assert_optimized(code, "tiled in time", "threaded", sizes="1201", options=STRICT_OPTIONS)


def test_time_tiling_emits_time_blocks_and_parallel_bands():
    text = format_body(optimize_kernel(f"{TIME_LOOP} {{ {STENCIL_1D} }}", "tile_time").body)
    assert "loop t_block in" in text
    assert text.count("map band in") == text.count("[threads]") - 2 == 1


@pytest.mark.parametrize(
    "step",
    [
        f"{INTERIOR_LOOP} b[i] = a[n - 1 - i]; {INTERIOR_LOOP} a[i] = b[i];",
        f"{INTERIOR_LOOP} b[i] = a[i] + a[1]; {INTERIOR_LOOP} a[i] = b[i];",
        f"{INTERIOR_LOOP} b[i] = a[i - 1] * s; {INTERIOR_LOOP} a[i] = b[i]; s = a[1];",
        f"a[0] = a[n - 2]; {STENCIL_1D}",
    ],
    ids=["reversed subscript", "invariant element", "scalar", "periodic"],
)
def test_step_with_unbounded_dependence_distance_is_not_tiled(step):
    region = optimize_kernel(f"{TIME_LOOP} {{ {step} }}", "tile_time")
    assert "tiled in time" not in [remark.text for remark in region.all_remarks]


def test_scratch_array_is_contracted_except_in_last_step():
    code = f"{TIME_LOOP} {{ {I} c[i] = a[i] * a[i]; {I} a[i] += c[i]; }}"
    expected = """
        loop t in 0:n - 1
          map i in 0:n [parallel]
            c = a[i] * a[i]
            a[i] = a[i] + c
        if 0 < n
          map i in 0:n [parallel]
            c[i] = a[i] * a[i]
            a[i] = a[i] + c[i]
        """
    assert_becomes(code, "contract_temporaries", expected)


def test_array_read_at_nonzero_offset_is_not_contracted():
    code = f"{TIME_LOOP} {{ {I} c[i] = a[i] * a[i]; {INTERIOR_LOOP} a[i] += c[i - 1]; }}"
    assert_unchanged_by(code, "contract_temporaries")


STENCIL_SEQUENCE = (
    format_stencil("b", "a") + "\n" + format_stencil("c", "b") + "\n" + format_stencil("a", "c")
)


def test_sweeps_of_one_step_are_fused_in_tiles(working_directory):
    assert_optimized(STENCIL_SEQUENCE, "fused in tiles", "threaded")
    assert_optimized(
        STENCIL_SEQUENCE, "fused in tiles", "threaded", sizes="1201", options=STRICT_OPTIONS
    )


def test_sweeps_are_fused_if_time_tiling_is_illegal():
    region = optimize_kernel(
        f"{TIME_LOOP} {{ {STENCIL_SEQUENCE} a[0] = a[n * n - 1]; }}", "tile_time"
    )
    assert "fused in tiles" in [remark.text for remark in region.all_remarks]


def test_boundary_store_follows_pointer_swap(working_directory):
    code = f"""
        for (int t = 0; t < n; t++) {{
          {INTERIOR_LOOP} c[i] += a[i + 1] + b[i - 1];
          b[0] = b[n] + t;
          double *old = a; a = b; b = old;
        }}
        s = a[1];
        """
    assert_optimized(code, sizes="4, 5, 7, 40, 133")


def test_3d_grid_is_tiled_only_above_last_level_cache_size():
    headers = " ".join(f"for (int {x} = 1; {x} < n - 1; {x}++)" for x in "ijk")
    sweeps = (
        f"{headers} {destination}[(i * n + j) * n + k] = {source}[((i - 1) * n + j) * n + k] * 0.5;"
        for destination, source in ("ab", "ba")
    )
    code = f"for (int t = 0; t < n; t++) {{ {' '.join(sweeps)} }}"
    assert f"> {(24 << 20) // 16}" in format_body(optimize_kernel(code, "tile_time").body)
