"""A pass of your own. Build with: make CC=sdfg-cc SDFGFLAGS=--sdfg-passes=tile_columns.py"""

from itertools import pairwise

import sdfg
from sdfg.ir.expressions import variables
from sdfg.ir.nodes import Loop
from sdfg.ir.walk import has_loop, memlets


def is_column_traversal(loop: Loop) -> bool:
    rows = (step.value for access, _ in memlets(loop.body) for step in access.indices[:-1])
    return not has_loop(loop.body) and any(loop.index in variables(row) for row in rows)


@sdfg.compiler_pass
def tile_columns(graph: sdfg.SDFG) -> sdfg.SDFG:
    """Tile each nest of two loops in `graph` that traverses columns, to reuse cache lines."""
    for (outer, outer_loop), (inner, loop) in reversed([*pairwise(graph.loops.items())]):
        if outer_loop.body == (loop,) and is_column_traversal(loop):
            # A step that could change a result raises a refusal, which goes into the report.
            graph = graph.tile(outer, inner, size=64).parallelize(f"{outer_loop.index.shown}_tile")
    return graph
