"""Pattern matching of tensor contractions."""

from sdfg.ir.nodes import Loop, Tasklet
from sdfg.ir.printer import format_expr
from sdfg.ir.walk import find_nodes
from sdfg.passes.loops.match_contractions import (
    canonicalize_updates,
    extract_operands,
    match_contraction,
)
from tests.passes.harness import find_outer_loops, optimize_kernel
from tests.support.c_kernels import I, J, K


def match_nest(body):
    """Return the update of the three-loop nest around `body`, and its classified indices."""
    region = optimize_kernel(f"{K} {J} {I} {{ {body} }}", "add_guards")
    nest = canonicalize_updates(*find_outer_loops(region)[0])
    (update,) = find_nodes((nest,), Tasklet)
    return update, match_contraction(update, [loop.index for loop in find_nodes((nest,), Loop)])


def test_indices_and_operands_follow_from_subscripts():
    update, indices = match_nest("double t = 2 * a[i * n + k]; c[i * n + j] += t * b[k * n + j];")
    assert (indices.row.shown, indices.column.shown, indices.reduction.shown) == ("i", "j", "k")
    left, right = extract_operands(update, indices)
    assert [*map(format_expr, left)] == ["2.0 * a[i][k]"]
    assert [*map(format_expr, right)] == ["b[k][j]"]


def test_update_without_column_operand_does_not_match():
    assert match_nest("c[i * n + j] += a[i * n + k];")[1] is None


def test_load_with_row_and_column_index_is_no_operand():
    update, indices = match_nest("c[i * n + j] += a[i * n + k] * b[k * n + j] * p[i * n + j];")
    assert extract_operands(update, indices) is None
