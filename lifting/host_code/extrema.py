"""Gives each floating-point MAX and MIN the operand order of the host compiler's instructions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import count

from sdfg.ir import build
from sdfg.ir.expressions import (
    Expr,
    FloatConst,
    Memlet,
    Op,
    OpFlags,
    Var,
    count_subexpressions,
    map_operands,
    replace_subexpressions,
    variables,
)
from sdfg.ir.nodes import Block, Body, Node, Tasklet, While
from sdfg.ir.operations import NAN_PROPAGATING
from sdfg.ir.walk import (
    collect_assigned,
    collect_used,
    find_operations,
    map_bodies,
    map_expressions,
)
from sdfg.lifting.host_code.counted_loops import CountedLoop, recognize_counted_loop
from sdfg.lifting.host_code.extremum_chains import is_real_extremum, list_operands, merge_updates
from sdfg.lifting.host_code.extremum_order import (
    ExtremumTable,
    Grouping,
    OperandFeatures,
    OperandOrder,
    describe_operand,
)
from sdfg.lifting.host_code.source_lines import SourceLine, get_source_line

_MAX_EXPANDED_SIZE = 200  # Limits the substitution of scalars by their definitions.

# One operation: its statement, its name and its operands.
ExtremumSite = tuple[SourceLine, str, tuple[OperandFeatures, OperandFeatures]]


def depends_on_operand_order(op: Op) -> bool:
    """Return whether the result of the extremum `op` depends on the host compiler's operand order.
    gcc always passes a constant to `fmax` last, unless fast math turns the call into an
    instruction.
    """
    is_call = op.name not in NAN_PROPAGATING and OpFlags.REASSOCIATE not in op.flags
    return is_real_extremum(op) and not (
        is_call and any(isinstance(argument, FloatConst) for argument in op.args)
    )


@dataclass(frozen=True)
class _EnclosingLoop:
    counted_loop: CountedLoop | None
    assigned_vars: frozenset[Var]


class ExtremumRewriter:
    def __init__(self, table: ExtremumTable) -> None:
        self.table = table
        self._name_counter = count()
        self.sites: set[ExtremumSite] = set()  # The operations rewritten so far.

    def rewrite_function(self, body: Body) -> Body:
        if not any(map(is_real_extremum, find_operations(body))):
            return body
        return self._rewrite_body(merge_updates(body), {}, _EnclosingLoop(None, frozenset()))

    def _rewrite_body(self, body: Body, values: dict[Expr, Expr], loop: _EnclosingLoop) -> Body:
        """Return `body`, which is inside `loop`, with the host compiler's operand order in each
        extremum. `values` tracks the expressions last assigned to scalars, and serves only to
        describe operands.
        """
        nodes: list[Node] = []
        for node in body:
            if isinstance(node, Block) and not node.label:
                nodes.append(replace(node, body=self._rewrite_body(node.body, values, loop)))
                continue
            if isinstance(node, While):
                nodes += self._rewrite_loop(node)
            else:
                rewritten_node = map_bodies(
                    node, lambda arm: self._rewrite_body(arm, {**values}, loop)
                )
                nodes.append(self._rewrite_statement(rewritten_node, values, loop))
            value = (
                replace_subexpressions(node.value, values) if isinstance(node, Tasklet) else None
            )
            for var in collect_assigned((node,)):
                values.pop(var, None)
                if value and count_subexpressions(value) <= _MAX_EXPANDED_SIZE:
                    values[var] = value
        return tuple(nodes)

    def _rewrite_loop(self, node: While) -> Body:
        counted_loop = recognize_counted_loop(node, f"extremum{next(self._name_counter)}")
        loop = _EnclosingLoop(counted_loop, collect_assigned(node.body))
        node = replace(node, body=self._rewrite_body(node.body, {}, loop))
        rewritten_node = self._rewrite_statement(node, {}, replace(loop, counted_loop=None))
        is_counted = counted_loop and counted_loop.start in collect_used(node.body)
        return (
            (*counted_loop.prologue, rewritten_node)
            if counted_loop and is_counted
            else (rewritten_node,)
        )

    def _rewrite_statement(
        self, node: Node, values: Mapping[Expr, Expr], loop: _EnclosingLoop
    ) -> Node:
        line, accumulator = get_source_line(node.loc), _find_accumulator(node, values, loop)

        def expand_call(expr: Expr) -> Expr:
            """Return `expr` with `fmax` and `fmin` replaced by `max` and `min` where the host
            compiler emitted an instruction, as it does under -ffinite-math-only.
            """
            expr = map_operands(expr, expand_call)
            if is_real_extremum(expr) and not self.table.has_instruction(line, expr.name):
                name = expr.name.removeprefix("f")
                return replace(expr, name=name) if self.table.has_instruction(line, name) else expr
            return expr

        def order_operands(expr: Expr) -> Expr:
            if not is_real_extremum(expr):
                return map_operands(expr, order_operands)
            operands = list_operands(expr)
            features = tuple(
                describe_operand(
                    replace_subexpressions(operand, values),
                    expr.name if operand == accumulator else "",
                )
                for operand in operands
            )
            order = self.table.find_order(line, expr.name, features)
            pairs = _list_pairs(order.main, expr.name, features)
            self.sites.update((line, expr.name, pair) for pair in pairs)
            chain = _Chain(expr, list(map(order_operands, operands)))
            if accumulator in operands:
                return chain.order_reduction(order, operands.index(accumulator))
            return chain.order_elementwise(order, loop.counted_loop)

        return map_expressions(node, lambda expr: order_operands(expand_call(expr)))


def _find_accumulator(node: Node, values: Mapping[Expr, Expr], loop: _EnclosingLoop) -> Expr | None:
    """Return the target of `node` if its value comes from the previous iteration of `loop`."""
    match node:
        case Tasklet(target=Memlet() as memlet) if variables(memlet).isdisjoint(loop.assigned_vars):
            return memlet
        case Tasklet(target=Var() as var) if var in variables(values.get(var, var)):
            return var
    return None


@dataclass(frozen=True)
class _Chain:
    root: Op
    operands: Sequence[Expr]

    def apply_grouping(self, grouping: Grouping | int) -> Expr:
        """Return the operands combined as `grouping` specifies. Where their order is unknown, a NaN
        in any operand propagates.
        """
        if isinstance(grouping, int):
            return self.operands[grouping]
        name = self.root.name
        name = name if grouping.is_ordered else NAN_PROPAGATING.get(name, name)
        return reduce(
            lambda left, right: replace(self.root, name=name, args=(left, right)),
            map(self.apply_grouping, grouping.operands),
        )

    def _propagate_nans(self) -> Expr:
        return self.apply_grouping(Grouping(tuple(range(len(self.operands))), is_ordered=False))

    def order_reduction(self, order: OperandOrder, accumulator_index: int) -> Expr:
        """Return the chain as a reduction in `order`, whose accumulator is operand
        `accumulator_index`. Unless the accumulator is the last operand, a NaN resets it. In a
        vector loop that affects one lane only, so the host's result depends on its shuffles; in
        that case every NaN propagates.
        """
        grouping, positions = order.main, set[int]()
        while isinstance(grouping, Grouping) and grouping.is_ordered:
            position = int(_contains_operand(grouping.operands[1], accumulator_index))
            positions.add(position)
            grouping = grouping.operands[position]
        is_known = grouping == accumulator_index and order.main == order.remainder
        if is_known and (positions == {1} or order.vectorization_factor == 1):
            return self.apply_grouping(order.main)
        return self._propagate_nans()

    def order_elementwise(self, order: OperandOrder, loop: CountedLoop | None) -> Expr:
        if order.main == order.remainder:
            return self.apply_grouping(order.main)
        if loop is None or count_subexpressions(self.root) > _MAX_EXPANDED_SIZE:
            return self._propagate_nans()
        factor = order.vectorization_factor
        in_main = loop.build_prefix_test(build.mul(build.floordiv(loop.trip_count, factor), factor))
        return build.select(in_main, *map(self.apply_grouping, (order.main, order.remainder)))


def _list_pairs(
    grouping: Grouping | int, name: str, features: Sequence[OperandFeatures]
) -> Iterator[tuple[OperandFeatures, OperandFeatures]]:
    """Yield the two operands of each `name` in `grouping`, whose leaves are `features`."""

    def describe_subtree(operand: Grouping | int) -> OperandFeatures:
        if isinstance(operand, int):
            return features[operand]
        names = (describe_subtree(child).names for child in operand.operands)
        return OperandFeatures(frozenset({name}), frozenset[str]().union(*names))

    if isinstance(grouping, Grouping) and len(grouping.operands) == 2:
        yield describe_subtree(grouping.operands[0]), describe_subtree(grouping.operands[1])
        for operand in grouping.operands:
            yield from _list_pairs(operand, name, features)


def _contains_operand(grouping: Grouping | int, index: int) -> bool:
    if isinstance(grouping, int):
        return grouping == index
    return any(_contains_operand(operand, index) for operand in grouping.operands)
