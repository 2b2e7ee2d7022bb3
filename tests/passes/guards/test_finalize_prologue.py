"""The prologue gets its final order, and the epilogue writes promoted scalars back."""

from sdfg.ir.nodes import Guard, GuardKind
from sdfg.ir.walk import find_nodes
from sdfg.passes.guards.finalize_prologue import finalize_prologue
from tests.passes.harness import assert_pass_produces, format_part, run_pass
from tests.support.c_kernels import I


def test_promoted_scalar_is_written_back():
    code = f"{I} *p += i;"
    expected = """
        readable = call sdfg_readable(p, 4)
        guard readable  # *p is readable
        p = *p
        p2 = p
        loop i in 0:n
          p2 = p2 + i
        call sdfg_store_if_changed(p, p, p2)
        """
    assert_pass_produces(
        code, finalize_prologue, expected, part="all", is_numbered=True, after="simplify"
    )


def test_profitability_guard_precedes_other_guards():
    result = run_pass(f"{I} a[i] = b[i + 1];", "finish_entry")
    before, after = (
        [guard.kind for guard in find_nodes(region.prologue, Guard)]
        for region in (result.before, result.after)
    )
    assert before[-1] is after[0] is GuardKind.PROFITABILITY
    assert after[1:] == before[:-1]


def test_division_in_prologue_is_guarded():
    code = "for (int i = 0; i < 99 / n; i++) a[i] = b[i];"
    result = run_pass(code, finalize_prologue, after="add_guards")
    guard = "guard n > 0  # the divisor n is positive\n"
    assert guard not in format_part(result.before, "prologue")
    assert guard in format_part(result.after, "prologue")
