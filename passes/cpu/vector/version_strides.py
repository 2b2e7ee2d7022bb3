"""Loop versioning for the expected values of symbolic strides."""

from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.expressions import Expr, Op, replace_subexpressions, walk_subexpressions
from sdfg.ir.nodes import Body, Branch, Loop, Schedule
from sdfg.ir.walk import memlets, rewrite_expressions
from sdfg.passes.analysis.vector_legality import rewrite_vector_loops
from sdfg.passes.core.region import Region


def version_strides(region: Region) -> Region:
    """Give each vector loop in `region` a version that is specialized for its expected strides."""
    return rewrite_vector_loops(region, lambda loop, _: _version_loop(loop))


def _version_loop(loop: Loop) -> Body:
    strides = (subscript.stride for memlet, _ in memlets(loop.body) for subscript in memlet.indices)
    subexprs = (subexpr for stride in strides for subexpr in walk_subexpressions(stride))
    expected_values: dict[Expr, Expr] = {
        subexpr: subexpr.args[1]
        for subexpr in subexprs
        if isinstance(subexpr, Op) and subexpr.name == "usually"
    }
    if not expected_values:
        return (loop,)
    condition = build.all_of(
        build.compare("eq", stride, value) for stride, value in expected_values.items()
    )
    specialized_loop = replace(
        loop,
        body=rewrite_expressions(
            loop.body, lambda expr: replace_subexpressions(expr, expected_values)
        ),
    )
    schedule = Schedule.SEQUENTIAL if loop.schedule is Schedule.VECTOR else loop.schedule
    return (
        Branch(
            condition,
            (specialized_loop,),
            (replace(loop, schedule=schedule, remarks=()),),
            loop.loc,
        ),
    )
