"""Swapping the operands of a max instruction in the hooked assembly restores the baseline's NaN
result.
"""

import platform
from pathlib import Path

import pytest

from sdfg.ir import build
from sdfg.ir.expressions import Var
from sdfg.ir.nodes import Location
from sdfg.ir.types import Type
from sdfg.lifting.host_code.assembly import Assembly
from sdfg.lifting.host_code.extremum_order import ExtremumTable, describe_operand
from sdfg.lifting.host_code.operand_swaps import restore_operand_order, strip_annotations
from sdfg.lifting.host_code.source_lines import LineIndex
from tests.support.programs import run_command

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="x86-64 instructions")

# Each body computes max(x, 0) for x in %xmm0, and returns 0 if x is NaN.
FUNCTION = """\
\t.file 1 "k.f90"
\t.text
\t.globl clamp
clamp:
\t.loc 1 1 1
\tpxor %xmm1, %xmm1
\tmovups %xmm1, -24(%rsp)
\t{body}
\tret
\t.section .note.GNU-stack,"",@progbits
"""
NAN_PROPAGATING_BODY = "maxsd %xmm0, %xmm1\n\tmovaps %xmm1, %xmm0"
USES_ALL_REGISTERS = "".join(f"\n\tmovaps %xmm{n}, %xmm{n}" for n in range(8, 16))
MAIN = """#include <stdio.h>
double clamp(double);
int main(void) { printf("%g %g %g", clamp(__builtin_nan("")), clamp(2), clamp(-2)); }"""


@pytest.mark.parametrize(
    "body",
    [
        "maxsd %xmm1, %xmm0",
        "maxsd -24(%rsp), %xmm0" + USES_ALL_REGISTERS,
        "maxpd %xmm1, %xmm0" + USES_ALL_REGISTERS,
        "vmaxsd %xmm1, %xmm0, %xmm0",
        "vmaxsd -24(%rsp), %xmm0, %xmm2\n\tmovaps %xmm2, %xmm0",
        "vmaxpd -24(%rsp), %xmm0, %xmm0",
    ],
)
def test_swapped_instruction_propagates_nan_like_baseline(body, working_directory):
    line_index = LineIndex([Location("k.f90", 1, 1)])
    baseline_text, hooked_text = (
        FUNCTION.format(body=instructions) for instructions in (NAN_PROPAGATING_BODY, body)
    )
    baseline_table, hooked_table = (
        ExtremumTable(Assembly(text, line_index)) for text in (baseline_text, hooked_text)
    )
    operands = (describe_operand(Var("x", Type.F64)), describe_operand(build.real(0.0)))
    text = restore_operand_order(
        hooked_text, baseline_table, hooked_table, [(("k.f90", 1), "max", operands)]
    )
    Path("clamp.s").write_text(strip_annotations(text, keeps_debug_info=False))
    Path("main.c").write_text(MAIN)
    run_command("gcc", "main.c", "clamp.s", "-o", "program")
    assert run_command("./program") == b"nan 2 0"
    assert ".loc" not in Path("clamp.s").read_text()
