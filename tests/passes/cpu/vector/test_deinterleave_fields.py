"""Deinterleaving of struct fields."""

from tests.passes.harness import assert_pass_produces, assert_unchanged_by

STEP = "gather_fields"
POINTS = "static struct { double x, y, z; } points[1000];"
LOOP = "for (int i = 0; i < 1000; i++)"


def test_field_is_gathered_into_contiguous_array():
    code = f"{LOOP} a[i] = sqrt(points[i].x) / 3;"
    expected = """
        loop i_strip in 0:16
          allocate points_lanes, 512 bytes
            loop i in 64 * i_strip:min(1000, 64 * i_strip + 64)
              points = points[i].x
              points_lanes[i - 64 * i_strip] = points
            map i in 64 * i_strip:min(1000, 64 * i_strip + 64) [vector]
              points = points_lanes[i - 64 * i_strip]
              a[i] = sqrt(points) / 3.0
        """
    assert_pass_produces(code, STEP, expected, prelude=POINTS)


def test_conditionally_loaded_field_is_not_gathered():
    assert_unchanged_by(
        f"{LOOP} if (p[i]) a[i] = sqrt(points[i].x) / 3;", STEP, prelude=POINTS, force=True
    )
