"""Runs a pipeline on a C kernel in this process, for the passes' golden and refusal tests.

`code` is the body of the kernel in `KERNEL_TEMPLATE`, and the region is its first run of loops.
`step` is a pass's public name in the pipeline of `target`. It may also be a pass function, which
then runs after the pass named `after` and the pass functions in `setup`. Other keyword arguments
are fields of `Settings`.
"""

import re
import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from textwrap import dedent

import pytest

from sdfg.ir.call_summaries import walk_hook_spans
from sdfg.ir.expressions import OpFlags, Var
from sdfg.ir.nodes import HostCompilerInfo, Loop
from sdfg.ir.printer import format_body
from sdfg.ir.walk import get_outputs, rename_vars, walk
from sdfg.lifting.c.context import Dialect
from sdfg.lifting.c.unit import LiftRequest, lift_unit
from sdfg.linkstage.support.options import Options
from sdfg.linkstage.targets.registry import BACKENDS
from sdfg.passes import pipelines
from sdfg.passes.analysis.loop_context import LoopContext
from sdfg.passes.core.compilation import enter_compilation
from sdfg.passes.core.pass_manager import Pass, PassManager
from sdfg.passes.core.region import Machine, Refusal, Region, Settings
from sdfg.passes.interprocedural.region_extraction import RegionExtractor
from tests.support.c_kernels import KERNEL_TEMPLATE

HOST = HostCompilerInfo(vector_bytes=0, rounding_math=False, reads_fp_flags=False)
LIBM = "double sqrt(double), exp(double), fabs(double), fmax(double, double);"
PIPELINES = {
    "cpu": pipelines.CPU_REGION,
    "opencl": pipelines.GPU_REGION,
    "fpga": pipelines.FPGA_REGION,
}


@dataclass(frozen=True)
class PassRun:
    """The input and the output of one pass."""

    before: Region
    after: Region


def lift_source(source, op_flags=OpFlags.NONE):
    """Return the unit of the C text `source`, which must need no preprocessing."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "k.i")
        path.write_text(f'# 1 "k.c"\n{source}\n')
        dialect = Dialect(float_flags=op_flags)
        return lift_unit(LiftRequest(path, "k.c", "key", dialect, HOST, hook_small_loops=True))[0]


def _prepare_pass(
    code, step, *, after=None, setup=(), target="cpu", prelude="", op_flags=OpFlags.NONE, **settings
):
    """Run the passes that precede `step` on `code`, and return the region and the `Pass`."""
    source = KERNEL_TEMPLATE.format(prelude=LIBM + prelude, code=dedent(code).strip())
    unit = lift_source(source, op_flags)
    function = unit.functions[-1]
    target_info = BACKENDS[target](Options(target=target)).info
    settings = Settings(Machine(), HOST, target=target_info, **{"may_speculate": True, **settings})
    hook, statements = next(walk_hook_spans(function.body))
    region = RegionExtractor(unit).extract_region(function, hook, statements, settings)
    pipeline = PIPELINES[target]
    last_index = [pass_.name for pass_ in pipeline].index(after or step)
    passes = list(pipeline[: last_index + 1])
    if after:
        passes += (Pass(transform.__name__, transform) for transform in (*setup, step))
    return PassManager().run(region, tuple(passes[:-1])), passes[-1]


@enter_compilation()
def run_pass(code, step, **options):
    """Run the pipeline of `target` on `code`, up to and including the first `step`."""
    region, last_pass = _prepare_pass(code, step, **options)
    return PassRun(region, PassManager().run(region, (last_pass,)))


def create_loop_pass(rewrite):
    """Return a pass function that applies `rewrite` to the region's first top-level loop.

    Unlike the passes that traverse all loops, it propagates the refusal of `rewrite`.
    """

    def rewrite_first_loop(region):
        loop, context = find_outer_loops(region)[0]
        index = region.body.index(loop)
        body = (*region.body[:index], *rewrite(loop, context), *region.body[index + 1 :])
        return replace(region, body=body)

    return rewrite_first_loop


def optimize_kernel(code, step, prelude="", op_flags=OpFlags.NONE, **options):
    """Return the region of `code` after `step`."""
    return run_pass(code, step, prelude=prelude, op_flags=op_flags, **options).after


def number_homonyms(body):
    """Give the suffix 2, 3, ... to the later variables of one display name that `body` defines."""
    definitions = (var for node in walk(body) for var in get_outputs(node))
    counts, renaming = Counter(), {}
    for var in dict.fromkeys(definitions):
        counts[var.shown] += 1
        if counts[var.shown] > 1:
            renaming[var] = Var(f"{var.shown}{counts[var.shown]}", var.type)
    return rename_vars(body, renaming)


def format_part(region, part, is_numbered=False):
    """Return the text of `part` of `region`: "body", "prologue", "inspector", "epilogue" or "all".

    With `is_numbered`, homonymous variables are numbered. Generated labels have no serial number.
    """
    prologue = region.prologue + region.inspector + region.checks
    body = {
        "prologue": prologue,
        "inspector": region.inspector,
        "body": region.body,
        "epilogue": region.epilogue,
        "all": prologue + region.body + region.epilogue,
    }[part]
    return re.sub(r"#_\d+", "", format_body(number_homonyms(body) if is_numbered else body))


def assert_becomes(code, step, expected, part="body", **options):
    """Assert that `part` of the region has the text `expected` after `step`."""
    assert format_part(optimize_kernel(code, step, **options), part) == dedent(expected).lstrip(
        "\n"
    )


def assert_pass_produces(code, step, expected, part="body", is_numbered=False, **options):
    """Assert that `step` itself changes `part` of the region, to the text `expected`."""
    result = run_pass(code, step, **options)
    assert format_part(result.after, part, is_numbered) == dedent(expected).lstrip("\n")
    assert format_part(result.before, part) != format_part(result.after, part)


def assert_unchanged_by(code, step, **options):
    result = run_pass(code, step, **options)
    assert format_part(result.after, "body") == format_part(result.before, "body")


def get_refusal(code, step="finish_entry", **options):
    """Return the refusal that ends the pipeline by `step`, as `line: reason`."""
    with pytest.raises(Refusal) as caught:
        run_pass(code, step, **options)
    return f"{caught.value.loc.line}: {caught.value.reason}"


@enter_compilation()
def assert_pass_refuses(code, step, expected, **options):
    """Assert that `step` itself raises the refusal `expected`, given as `line: reason`."""
    region, last_pass = _prepare_pass(code, step, **options)
    with pytest.raises(Refusal) as caught:
        PassManager().run(region, (last_pass,))
    assert f"{caught.value.loc.line}: {caught.value.reason}" == expected


def collect_remarks(code, step, **options):
    """Return the remarks that `step` adds, applied or missed, each as `line: text`."""
    result = run_pass(code, step, **options)
    remarks = (
        remark for remark in result.after.all_remarks if remark not in result.before.all_remarks
    )
    return list(dict.fromkeys(f"{remark.loop.line}: {remark.text}" for remark in remarks))


def find_outer_loops(region):
    """Return the top-level loops of `region`, each with its context."""
    nodes = LoopContext.from_region(region).iter_nodes(region.body)
    return [(node, context) for node, context in nodes if isinstance(node, Loop)]
