"""The model: cells spread through tissue, and multiply where there is room."""

import numpy as np

import sdfg

ROWS, COLUMNS = sdfg.symbol("rows"), sdfg.symbol("columns")


@sdfg.kernel
def growth_rate(
    cells: sdfg.f64[ROWS, COLUMNS],
    rate: sdfg.f64[ROWS, COLUMNS],
    mobility: float,
    fertility: float,
):
    here = cells[1:-1, 1:-1]
    around = cells[2:, 1:-1] + cells[:-2, 1:-1] + cells[1:-1, 2:] + cells[1:-1, :-2]
    rate[1:-1, 1:-1] = mobility * (around - 4 * here) + fertility * here * (1 - here)


@sdfg.kernel
def visible_cells(cells: sdfg.f64[ROWS, COLUMNS], threshold: float) -> int:
    return np.count_nonzero(cells > threshold)
