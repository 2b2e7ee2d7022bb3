"""Give each iteration a private copy of an array that it writes before it reads.

The last iteration is peeled and uses the original array, which therefore ends with the original's
values.
"""

from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.build import branch
from sdfg.ir.expressions import Const, Expr, Field, Index, Memlet, Var, variables
from sdfg.ir.nodes import Allocate, Body, Loop, Node, RemarkKind
from sdfg.ir.types import Type
from sdfg.ir.walk import (
    collect_assigned,
    has_loop,
    measure_code_size,
    memlets,
    rewrite_memlets,
    substitute_in_body,
)
from sdfg.passes.analysis.accesses import collect_accesses, get_array_name, get_subscripts
from sdfg.passes.analysis.array_liveness import build_privatization_guards
from sdfg.passes.analysis.dependence import create_loop_tester, prime_index
from sdfg.passes.analysis.loop_context import (
    LoopContext,
    add_remark,
    rewrite_loops,
    rewrite_top_down,
)
from sdfg.passes.analysis.parallelism import classify_scalars, find_first_dependence
from sdfg.passes.canonicalize.scalarize_aggregates import scalarize_allocation
from sdfg.passes.core.region import Refusal, Region, create_variable
from sdfg.passes.symbolic import affine
from sdfg.passes.symbolic.polynomial import simplify_index

MAX_PEELED_SIZE = 2000  # Each level of privatization doubles the code of the last iteration.


def privatize_arrays(region: Region) -> Region:
    return rewrite_loops(region, rewrite_top_down, privatize_loop_arrays)


def privatize_loop_arrays(loop: Loop, context: LoopContext) -> Body:
    if find_first_dependence(loop, context) is None or not _is_candidate_loop(loop):
        raise Refusal(f"loop {loop.index.shown} has no array to privatize", loop.loc)
    classify_scalars(loop, context)
    accesses = collect_accesses(loop.body)
    order = affine.build_less_than(loop.index, prime_index(loop.index))
    tester = create_loop_tester(loop, context.domain)
    copies: dict[str, _PrivateArray] = {}
    guards: list[Node] = []
    while dependence := next(
        tester.find_dependences(
            accesses, accesses, order, lambda access: access.memlet.container not in copies
        ),
        None,
    ):
        memlet = dependence.source.memlet
        if loop.index in variables(memlet) or memlet.container not in context.region.extents:
            raise dependence.to_refusal()
        guards += build_privatization_guards(loop, memlet, context, needs_last_value=True)
        copies[memlet.container] = _PrivateArray(memlet, loop, context.region)

    def redirect_memlet(memlet: Memlet) -> Expr:
        return (
            copies[memlet.container].redirect_memlet(memlet)
            if memlet.container in copies
            else memlet
        )

    body = rewrite_memlets(loop.body, redirect_memlet)
    for copy in copies.values():
        body = scalarize_allocation(Allocate(copy.buffer, copy.size, body, loop.loc))
    last_index = simplify_index(build.sub(loop.stop, 1))
    main_loop = replace(loop, stop=last_index, body=body)
    for name in sorted(copy.buffer.shown for copy in copies.values()):
        main_loop = add_remark(main_loop, RemarkKind.ARRAY_PRIVATIZED, name)
    last_iteration = substitute_in_body(loop.body, {loop.index: last_index})
    if measure_code_size(last_iteration) <= MAX_PEELED_SIZE:
        last_iteration = rewrite_top_down(
            last_iteration, context.enter_node(loop), privatize_loop_arrays
        )
    return (
        *guards,
        main_loop,
        *branch(build.compare("lt", loop.start, loop.stop), last_iteration, loop.loc),
    )


def _is_candidate_loop(loop: Loop) -> bool:
    store_memlets = (memlet for memlet, is_store in memlets(loop.body) if is_store)
    return any(loop.index in variables(memlet) for memlet in store_memlets) or has_loop(loop.body)


class _PrivateArray:
    """A dense array that covers the subscripts that the region uses in a container."""

    def __init__(self, memlet: Memlet, loop: Loop, region: Region) -> None:
        members = {
            member for member, _ in memlets(loop.body) if member.container == memlet.container
        }
        element_stride = memlet.indices[-1].stride
        if (
            len({member.base for member in members if isinstance(member.base, Var)}) > 1
            or not isinstance(element_stride, Const)
            or element_stride.value == 1 < max(member.type.size for member in members)
        ):
            reason = f"{get_array_name(memlet)} has no single base pointer and element size"
            raise Refusal(f"{reason} in loop {loop.index.shown}", loop.loc)
        self.buffer = create_variable(get_array_name(memlet), Type.PTR)
        # A subscript that is the same in all accesses needs no dimension in the copy.
        dimension_subscripts = list(zip(*map(get_subscripts, members), strict=True))
        self._dimensions: dict[int, tuple[Expr, Expr]] = {}
        self.size: Expr = element_stride
        for dimension, extent in reversed(list(enumerate(region.extents[memlet.container]))):
            subscript, *other_subscripts = set(dimension_subscripts[dimension])
            is_invariant = not (
                other_subscripts or variables(subscript) & collect_assigned(loop.body)
            )
            if not is_invariant or dimension == len(dimension_subscripts) - 1:
                values = [
                    subscript.value
                    for subscript in dimension_subscripts[dimension]
                    if isinstance(subscript, Const)
                ]
                is_constant = len(values) == len(dimension_subscripts[dimension])
                low = Const(min(values)) if is_constant else extent.low
                high = Const(max(values)) if is_constant else extent.high
                self._dimensions[dimension] = low, self.size
                length = build.maximum(build.add(build.sub(high, low), 1), 1)
                self.size = build.mul(length, self.size)

    def redirect_memlet(self, memlet: Memlet) -> Memlet:
        values = get_subscripts(memlet)
        path = [
            Index(simplify_index(build.sub(values[dimension], low)), stride)
            for dimension, (low, stride) in sorted(self._dimensions.items())
        ]
        fields = [step for step in memlet.path if isinstance(step, Field)]
        return replace(memlet, base=self.buffer, path=(*path, *fields), container=self.buffer.name)
