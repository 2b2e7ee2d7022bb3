"""If-conversion of floating-point arithmetic in vector loops that raises no new exception flag.

Vector code evaluates both arms of a branch. If the program can observe exception flags, as any
Fortran program with a STOP can, gcc may not speculate the arms. This pass hoists their operations,
and gives inactive lanes operands that raise no flag.
"""

from dataclasses import replace
from typing import TypeGuard

from sdfg.ir import build
from sdfg.ir.expressions import Expr, FloatConst, Memlet, Op, Var, get_operands, map_operands
from sdfg.ir.nodes import Body, Branch, Location, Loop, Node, Tasklet
from sdfg.ir.operations import EXTREMA, MATH, SHORT_CIRCUIT
from sdfg.ir.walk import collect_assigned, find_nodes, get_inputs, sort_vars, walk
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.analysis.vector_legality import rewrite_vector_loops
from sdfg.passes.core.region import Region, create_variable
from sdfg.passes.cpu.target_data import CpuData

_NON_TRAPPING_OPERATIONS = frozenset({"neg", "fabs", "copysign", "select"})
_ZERO_PRESERVING_OPERATIONS = frozenset(
    {"add", "sub", "mul", "fma", "neg", "fabs", "sqrt", "cast", *EXTREMA} - {"fmin", "fmax"}
)


def if_convert_loops(region: Region) -> Region:
    """If-convert the vector loops of `region`, unless the C compiler may speculate them."""
    if region.settings.may_speculate:
        return region
    body = rewrite_vector_loops(region, _if_convert_loop).body
    return replace(region, body=body).update_target_data(CpuData, has_masks=body != region.body)


def _if_convert_loop(loop: Loop, live_out: frozenset[Var]) -> Body:
    if not _has_conditional_arithmetic(loop.body):
        return (loop,)
    converter = _IfConverter(loop.loc)
    converter.convert_body(loop.body, build.TRUE)
    # Otherwise a conditionally assigned scalar would appear to be loop-carried.
    private_vars = sort_vars(
        collect_assigned(loop.body) - summarize_dataflow(loop.body).upward_exposed - live_out
    )
    initializers = (Tasklet(var, build.zero(var.type), loop.loc) for var in private_vars)
    return (replace(loop, body=(*initializers, *converter.nodes)),)


def _is_trapping_operation(expr: Expr) -> TypeGuard[Op]:
    return (
        isinstance(expr, Op)
        and expr.name not in _NON_TRAPPING_OPERATIONS
        and expr.args[0].type.is_floating
    )


def _may_raise_flag(expr: Expr) -> bool:
    return not isinstance(expr, Memlet) and (
        _is_trapping_operation(expr) or any(map(_may_raise_flag, get_operands(expr)))
    )


def _has_conditional_arithmetic(body: Body) -> bool:
    def has_trapping_arm(expr: Expr) -> bool:
        arms = expr.args[1:] if isinstance(expr, Op) and expr.name in SHORT_CIRCUIT else ()
        return any(map(_may_raise_flag, arms)) or any(map(has_trapping_arm, get_operands(expr)))

    conditional_nodes = (
        child
        for branch in find_nodes(body, Branch)
        for child in walk(branch.then + branch.otherwise)
    )
    return any(has_trapping_arm(expr) for node in walk(body) for expr in get_inputs(node)) or any(
        _may_raise_flag(expr) for node in conditional_nodes for expr in get_inputs(node)
    )


class _IfConverter:
    """If-converter for one loop body.

    In every method, `mask` selects the lanes that execute the code in the original.
    """

    def __init__(self, loc: Location) -> None:
        self.nodes: list[Node] = []
        self._loc = loc
        self._zero_outside_mask: dict[Expr, Expr] = {}

    def _emit_temporary(self, value: Expr, name: str = "masked") -> Var:
        self.nodes.append(Tasklet(var := create_variable(name, value.type), value, self._loc))
        return var

    def _split_mask(self, mask: Expr, condition: Expr) -> tuple[Var, Var]:
        """Split `mask` into the lanes in which `condition` is true and those in which it is not."""
        true_mask = self._emit_temporary(
            build.all_of((mask, self._convert_expression(condition, mask))), "active"
        )
        return true_mask, self._emit_temporary(
            build.all_of((mask, build.negate(true_mask))), "active"
        )

    def convert_body(self, body: Body, mask: Expr) -> None:
        for node in body:
            self._loc = node.loc
            if isinstance(node, Branch):
                true_mask, false_mask = self._split_mask(mask, node.condition)
                self.convert_body(node.then, true_mask)
                self.convert_body(node.otherwise, false_mask)
                continue
            assert isinstance(node, Tasklet)
            node = replace(node, value=self._convert_expression(node.value, mask))
            self.nodes.append(node if mask == build.TRUE else Branch(mask, (node,), (), node.loc))

    def _convert_expression(self, expr: Expr, mask: Expr) -> Expr:
        """Return `expr` with every operation that may raise a flag hoisted into a temporary."""
        if not (isinstance(expr, Op) and _may_raise_flag(expr)):
            return expr
        if expr.name in SHORT_CIRCUIT:
            true_mask, false_mask = self._split_mask(mask, expr.args[0])
            arm_masks = (false_mask,) if expr.name == "or" else (true_mask, false_mask)
            arms = (
                self._convert_expression(arm, arm_mask)
                for arm, arm_mask in zip(expr.args[1:], arm_masks, strict=False)
            )
            return replace(expr, args=(true_mask, *arms))
        if _is_trapping_operation(expr):
            safe_op = self._mask_operation(expr, mask)
            return safe_op if mask == build.TRUE else self._emit_temporary(safe_op)
        return map_operands(expr, lambda operand: self._convert_expression(operand, mask))

    def _mask_operation(self, op: Op, mask: Expr) -> Op:
        """Return `op` with operands that raise no flag in the lanes outside `mask`."""
        args = tuple(
            self._mask_operation(arg, mask)
            if _is_trapping_operation(arg)
            else self._convert_expression(arg, mask)
            for arg in op.args
        )
        if mask == build.TRUE:
            return replace(op, args=args)
        needs_nonzero_operand = op.name == "power" or (
            op.name in MATH and op.name not in _ZERO_PRESERVING_OPERATIONS
        )
        default_fill = 0.5 if needs_nonzero_operand else 0.0
        fill_values = (0.0, 1.0) if op.name == "div" else (default_fill,) * len(args)
        args = tuple(
            self._mask_operand(arg, fill_value, mask)
            for arg, fill_value in zip(args, fill_values, strict=True)
        )
        are_zero = [self._zero_outside_mask.get(arg) == mask for arg in args]
        result = replace(op, args=args)
        if (op.name in _ZERO_PRESERVING_OPERATIONS and all(are_zero)) or (
            op.name in ("mul", "div") and any(are_zero)
        ):
            self._zero_outside_mask[result] = mask
        return result

    def _mask_operand(self, value: Expr, fill_value: float, mask: Expr) -> Expr:
        is_safe_constant = (
            isinstance(value, FloatConst) and 1e-15 < abs(float.fromhex(value.literal)) < 1e15
        )
        if (is_safe_constant and fill_value != 0.5) or (
            not fill_value and self._zero_outside_mask.get(value) == mask
        ):
            return value
        if not value.type.is_floating:
            return value
        value = self._emit_temporary(value) if _is_trapping_operation(value) else value
        masked_value = self._emit_temporary(
            build.select(mask, value, build.real(fill_value, value.type))
        )
        if not fill_value:
            self._zero_outside_mask[masked_value] = mask
        return masked_value
