"""A smoothing stencil in C and in Fortran, and user passes that deliberately miscompile it."""

from pathlib import Path
from textwrap import dedent

from tests.support.programs import FORCED_OPTIONS, run_command
from tests.support.projects import (
    create_c_main,
    create_fortran_main,
    get_compiler_command,
    write_sources,
)

SMOOTH_C = {
    "k.c": """
        void smooth(int n, const double *from, double *to) {
          for (int i = 1; i < n - 1; i++)
            for (int j = 1; j < n - 1; j++)
              to[i * n + j] = 0.25 * (from[(i - 1) * n + j] + from[i * n + j + 1]);
        }""",
    **create_c_main("smooth(n, a, b);", "void smooth(int, const double *, double *);"),
}
SMOOTH_FORTRAN = {
    "k.f90": """
        subroutine smooth(n, from, to)
          real(8) :: from(n, n), to(n, n)
          do i = 2, n - 1; do j = 2, n - 1
            to(j, i) = 0.25d0 * (from(j, i - 1) + from(j + 1, i))
          end do; end do
        end""",
    **create_fortran_main("call smooth(n, a, b)"),
}
# The volatile function pointer prevents inlining. The third call's arrays overlap.
THREE_CALL_PROGRAM = SMOOTH_C | create_c_main(
    "call(n, a, b); call(n, b, c); call(n, a, a + 1);",
    "void smooth(int, const double *, double *); __typeof__(smooth) *volatile call = smooth;",
)
_PASS_TEMPLATE = """\
from dataclasses import replace
import sdfg
from sdfg.ir import build
from sdfg.ir.nodes import Loop, Schedule, Tasklet
from sdfg.ir.walk import rewrite

@sdfg.compiler_pass{after}
def careless(graph):
    if not graph.region.loc.file.startswith("k."):
        return graph
    def loops(change):
        return graph.with_body(rewrite(graph.body, lambda x: (change(x) if isinstance(x, Loop) else x,)))
    return {result}
"""  # noqa: E501
WRONG_FACTOR = "graph.map_expressions(lambda x: build.real(0.5) if x == build.real(0.25) else x)"
DECREMENT_STOP = "loops(lambda x: replace(x, stop=build.sub(x.stop, 1)))"
INCREMENT_STOP = "loops(lambda x: replace(x, stop=build.add(x.stop, 1)))"
MARK_ALL_PARALLEL = "loops(lambda x: replace(x, schedule=Schedule.PARALLEL, is_scheduled=True))"


def write_user_pass(result, after=""):
    """Write a user pass that returns the expression `result` for regions in `k.*`, and runs after
    the pass `after`. Return the option that loads it.
    """
    text = _PASS_TEMPLATE.format(result=dedent(result), after=f"(after={after!r})" if after else "")
    Path("mine.py").write_text(text)
    return "--sdfg-passes=mine.py"


def build_optimized(files, *options, base_options=FORCED_OPTIONS, **environment):
    """Write `files`, and build the optimized program with `base_options` and `options`."""
    write_sources(files)
    run_command(
        *get_compiler_command(files, True, base_options),
        "-O2",
        *options,
        *files,
        "-o",
        "optimized",
        "-lm",
        **environment,
    )
