"""Lower complex numbers to pairs of reals, which can be vectorized.

This is valid only where multiplication need not recover infinities. Division and library calls stay
complex.
"""

from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.expressions import (
    Expr,
    Field,
    Memlet,
    Op,
    OpFlags,
    Var,
    collect_loads,
    map_operands,
    variables,
)
from sdfg.ir.nodes import Body, Node, Tasklet
from sdfg.ir.operations import SHORT_CIRCUIT
from sdfg.ir.types import Type
from sdfg.ir.walk import collect_assigned, collect_used, map_expressions, rewrite, sort_vars
from sdfg.passes.core.region import create_variable

type Components = tuple[Expr, Expr]


def lower_complex(body: Body, preserved_vars: frozenset[Var]) -> Body:
    """Return `body` with complex variables lowered to two reals, except `preserved_vars`."""
    lowered_vars = [
        var
        for var in sort_vars((collect_assigned(body) | collect_used(body)) - preserved_vars)
        if var.type.is_complex
    ]
    component_vars = {
        var: (
            create_variable(var.shown + "_re", var.type.component),
            create_variable(var.shown + "_im", var.type.component),
        )
        for var in lowered_vars
    }
    initializers = (
        Tasklet(component, Op(name, (var,), component.type), body[0].loc)
        for var in lowered_vars
        if var not in collect_assigned(body)
        for name, component in zip(("creal", "cimag"), component_vars[var], strict=True)
    )
    return (
        *initializers,
        *rewrite(body, lambda node: _ComplexLowering(component_vars, node).lower_node()),
    )


class _ComplexLowering:
    def __init__(self, component_vars: dict[Var, tuple[Var, Var]], node: Node) -> None:
        self._component_vars, self._node = component_vars, node
        self._temporary_definitions: list[Node] = []
        self._is_lazy = not isinstance(node, Tasklet)  # If so, no temporary may be evaluated early.

    def lower_node(self) -> Body:
        node = self._node
        if not (isinstance(node, Tasklet) and node.target.type.is_complex):
            node = map_expressions(node, self._lower_expr)
            return (*self._temporary_definitions, node)
        if isinstance(node.target, Var) and node.target not in self._component_vars:
            node = replace(node, value=self._lower_expr(node.value))
            return (*self._temporary_definitions, node)
        real, imaginary = self._lower_to_components(node.value)
        imaginary = (
            imaginary
            if self._is_independent_of_real_store(imaginary)
            else self._assign_temporary(imaginary)
        )
        targets = self._lower_to_components(node.target)
        assignments = (
            Tasklet(target, value, node.loc)
            for target, value in zip(targets, (real, imaginary), strict=True)
            if isinstance(target, Var | Memlet)
        )
        return (*self._temporary_definitions, *assignments)

    def _is_independent_of_real_store(self, imaginary: Expr) -> bool:
        """Return whether `imaginary` cannot read the target's real part, which is stored first."""
        assert isinstance(self._node, Tasklet)
        target = self._lower_to_components(self._node.target)[0]
        if isinstance(target, Var):
            return target not in variables(imaginary)
        return all(load.offset for load in collect_loads(imaginary))

    def _assign_temporary(self, value: Expr) -> Expr:
        self._temporary_definitions.append(
            Tasklet(var := create_variable("part", value.type), value, self._node.loc)
        )
        return var

    def _materialize_operand(self, value: Expr) -> Expr:
        return (
            value if self._is_lazy or not isinstance(value, Op) else self._assign_temporary(value)
        )

    def _lower_expr(self, expr: Expr) -> Expr:
        if expr.type.is_complex:
            return (
                Op("complex", self._lower_to_components(expr), expr.type)
                if self._can_split(expr)
                else self._lower_operands(expr)
            )
        match expr:
            case Op(name="creal" | "cimag", args=(operand,)):
                return self._lower_to_components(operand)[expr.name == "cimag"]
            case Op(name="eq" | "ne", args=(left, right)) if left.type.is_complex:
                pairs = zip(
                    self._lower_to_components(left), self._lower_to_components(right), strict=True
                )
                tests = tuple(build.compare(expr.name, *pair) for pair in pairs)
                return build.op("bitand" if expr.name == "eq" else "bitor", tests, Type.BOOL)
        return self._lower_operands(expr)

    def _lower_operands(self, expr: Expr) -> Expr:
        was_lazy = self._is_lazy
        self._is_lazy |= isinstance(expr, Op) and expr.name in SHORT_CIRCUIT
        result = map_operands(expr, self._lower_expr)
        self._is_lazy = was_lazy
        return result

    def _can_split(self, expr: Expr) -> bool:
        return expr in self._component_vars or (
            isinstance(expr, Op) and expr.name in _COMPONENTWISE_OPERATIONS
        )

    def _lower_to_components(self, expr: Expr) -> Components:
        type = expr.type.component
        if isinstance(expr, Var) and expr in self._component_vars:
            return self._component_vars[expr]
        if isinstance(expr, Memlet):
            memlet = self._lower_operands(expr)
            assert isinstance(memlet, Memlet)
            real, imaginary = (
                replace(memlet, path=(*memlet.path, Field(index * type.size, name)), type=type)
                for index, name in enumerate(("real", "imag"))
            )
            return real, imaginary
        if not (isinstance(expr, Op) and expr.name in _COMPONENTWISE_OPERATIONS):
            value = self._materialize_operand(self._lower_operands(expr))
            return Op("creal", (value,), type), Op("cimag", (value,), type)
        if expr.name == "complex":
            return self._lower_expr(expr.args[0]), self._lower_expr(expr.args[1])
        if expr.name == "select":
            test = self._materialize_operand(self._lower_expr(expr.args[0]))
            was_lazy = self._is_lazy
            self._is_lazy = True
            then_parts, else_parts = map(self._lower_to_components, expr.args[1:])
            self._is_lazy = was_lazy
            return build.select(test, then_parts[0], else_parts[0]), build.select(
                test, then_parts[1], else_parts[1]
            )

        def build_real_op(name: str, *args: Expr) -> Expr:
            return Op(name, args, type, expr.flags & ~OpFlags.PLAIN_COMPLEX)

        operands = list(map(self._lower_to_components, expr.args))
        if expr.name == "conj":
            return operands[0][0], build_real_op("neg", operands[0][1])
        if expr.name != "mul":
            return build_real_op(expr.name, *(operand[0] for operand in operands)), build_real_op(
                expr.name, *(operand[1] for operand in operands)
            )
        a, b, c, d = (
            self._materialize_operand(component) for operand in operands for component in operand
        )
        return build_real_op(
            "sub", build_real_op("mul", a, c), build_real_op("mul", b, d)
        ), build_real_op("add", build_real_op("mul", a, d), build_real_op("mul", b, c))


_COMPONENTWISE_OPERATIONS = ("complex", "select", "add", "sub", "neg", "conj", "mul")
