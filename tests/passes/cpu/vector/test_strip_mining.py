"""Strip mining with distribution."""

from dataclasses import replace

from sdfg.passes.cpu.vector.strip_mining import StripMiner, is_live_out_preserved
from tests.passes.harness import assert_pass_produces, find_outer_loops, optimize_kernel
from tests.support.c_kernels import I


def distribute_in_strips(region):
    (loop,) = region.body
    miner, head, tail = StripMiner(loop, 8), loop.body[:1], loop.body[1:]
    lane_loops = (miner.build_lane_loop(head, tail), miner.build_lane_loop(tail))
    return replace(region, body=miner.build_strip_loop(lane_loops))


def test_scalar_flows_through_lane_array():
    code = f"{I} {{ double t = a[i] / 3; b[i] = exp(t) * t; }}"
    expected = """
        map i_strip in 0:floordiv(n + 8 - 1, 8) [parallel]
          allocate t_lanes, 64 bytes
            map i in 8 * i_strip:min(n, 8 * i_strip + 8) [vector]
              t = a[i] / 3.0
              t_lanes[i - 8 * i_strip] = t
            loop i in 8 * i_strip:min(n, 8 * i_strip + 8)
              t = t_lanes[i - 8 * i_strip]
              b[i] = exp(t) * t
        """
    assert_pass_produces(code, distribute_in_strips, expected, after="mark_maps")


def test_live_out_scalar_may_be_assigned_in_only_one_part():
    region = optimize_kernel(f"{I} {{ s = a[i]; if (p[i]) s = b[i]; }}", "add_guards")
    ((loop, context),) = find_outer_loops(region)
    parts, live_out = [loop.body[:1], loop.body[1:]], context.liveness.live_vars
    assert not is_live_out_preserved(parts, live_out)
    assert is_live_out_preserved([loop.body], live_out)
