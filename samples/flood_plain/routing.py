"""Water runs to the lower neighbours of each cell, as far as the cell has any."""

import numpy as np

import sdfg

NY, NX = sdfg.symbol("ny"), sdfg.symbol("nx")


def flow(level_from, level_to, depth_from, depth_to):
    """Positive from the first cell to the second."""
    drop = level_from - level_to
    return 0.2 * np.where(drop > 0, np.minimum(drop, depth_from), np.maximum(drop, -depth_to))


@sdfg.kernel
def inflow(ground: sdfg.f64[NY, NX], depth: sdfg.f64[NY, NX], gain: sdfg.f64[NY, NX]):
    level = ground + depth
    east = flow(level[1:-1, :-1], level[1:-1, 1:], depth[1:-1, :-1], depth[1:-1, 1:])
    south = flow(level[:-1, 1:-1], level[1:, 1:-1], depth[:-1, 1:-1], depth[1:, 1:-1])
    gain[1:-1, 1:-1] = east[:, :-1] - east[:, 1:] + south[:-1] - south[1:]
