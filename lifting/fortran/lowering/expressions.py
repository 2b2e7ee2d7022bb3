"""Lifts Fortran expressions: calls and reductions are emitted as nodes, and the result is a pure
value.
"""

import re
import struct
from dataclasses import replace
from functools import partial, reduce

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Op, OpFlags
from sdfg.ir.nodes import Call
from sdfg.ir.types import Type, get_integer_type
from sdfg.ir.walk import find_nodes
from sdfg.lifting.errors import UnsupportedConstruct
from sdfg.lifting.fortran.lowering import array_intrinsics, inquiries, intrinsics
from sdfg.lifting.fortran.lowering.arrays import (
    MAX_TABLE_SIZE,
    Array,
    Indices,
    Value,
    build_table_lookup,
    map_elementwise,
    require_scalar,
    store_in_buffer,
)
from sdfg.lifting.fortran.lowering.calls import CallLifter
from sdfg.lifting.fortran.lowering.context import ProcedureContext
from sdfg.lifting.fortran.lowering.designators import DesignatorLifter
from sdfg.lifting.fortran.lowering.intrinsics import unify_types
from sdfg.lifting.fortran.lowering.loop_indices import bind_loop_indices, create_loop_index
from sdfg.lifting.fortran.parsing.syntax import (
    ArrayConstructor,
    AstNode,
    Designator,
    FunctionReference,
    ImpliedDo,
    Logical,
    Number,
    Operation,
    StringLiteral,
    StructureConstructor,
    format_expression,
)

_ARITHMETIC = {"+": "add", "-": "sub", "*": "mul", "/": "div"}
_COMPARISONS = {
    **{"==": "eq", "=": "eq", "/=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"},
    **{"EQV": "eq", "NEQV": "ne"},
}
_REAL_TYPES = {4: Type.F32, 8: Type.F64}


class ExpressionLifter:
    def __init__(self, context: ProcedureContext) -> None:
        self.context = context
        self.lift_section = DesignatorLifter(context, self.lift_value).lift_section
        self.calls = CallLifter(context, self.lift_value, self.lift_section)
        self.records = self.calls.records

    def lift_scalar(self, node: AstNode) -> Expr:
        return require_scalar(self.lift_value(node))

    def lift_value(self, node: AstNode) -> Value:
        match node:
            case Number():
                return self._lift_number(node, is_real=not node.digits.lstrip("-").isdigit())
            case Logical():
                return build.TRUE if node.value else build.FALSE
            case StringLiteral():
                if node.is_multi_character:
                    raise UnsupportedConstruct("it uses a string of more than one character")
                return Const(node.code, Type.U8)
            case Designator():
                return self._lift_designator(node)
            case Operation(operator="complex", operands=(Number() as real, Number() as imaginary)):
                parts = (self._lift_number(real, True), self._lift_number(imaginary, True))
                return Op("complex", parts, Type.C64 if parts[0].type is Type.F32 else Type.C128)
            case Operation(operator="AND" | "OR", operands=(left, right)):
                return self._lift_short_circuit(node.operator, left, right)
            case Operation():
                build_operation = partial(self._build_operation, node.operator)
                return map_elementwise(
                    self.context, build_operation, *map(self.lift_value, node.operands)
                )
            case FunctionReference():
                return self._lift_function_reference(node)
            case ArrayConstructor(
                items=(ImpliedDo(values=ArrayConstructor(items=(item,))) as loop,)
            ):
                return self._lift_implied_do(loop, item)
            case ArrayConstructor() if len(node.items) > MAX_TABLE_SIZE:
                raise UnsupportedConstruct(
                    f"it uses an array constant of more than {MAX_TABLE_SIZE} elements"
                )
            case ArrayConstructor():
                items = unify_types(
                    *(
                        element
                        for item in node.items
                        for element in self._expand_constructor_item(item)
                    )
                )
                return Array(
                    ((Const(len(items)),),), lambda indices: build_table_lookup(items, indices[0])
                )
            case ImpliedDo() | StructureConstructor():
                raise UnsupportedConstruct(
                    "it uses an unsupported implied DO or structure constructor"
                )

    def _lift_short_circuit(self, operator: str, left: AstNode, right: AstNode) -> Value:
        """Lift `left` AND or OR `right`, making the calls in `right` only if `left` does not
        determine the result. gfortran does so when it optimizes, and programs rely on it, as in `i
        <= n .and. is_valid(a(i))`.
        """
        context, left_value = self.context, self.lift_value(left)
        with context.capture_nodes() as nodes:
            right_value = self.lift_value(right)
        has_call = any(find_nodes(tuple(nodes), Call))
        if isinstance(left_value, Array) or isinstance(right_value, Array) or not has_call:
            context.emit(*nodes)
            return map_elementwise(
                context, partial(self._build_operation, operator), left_value, right_value
            )
        result = context.create_variable("test", Type.BOOL)
        context.emit_assignment(result, left_value)

        def evaluate_right() -> None:
            context.emit(*nodes)
            context.emit_assignment(result, right_value)

        context.emit_conditional(
            result if operator == "AND" else build.negate(result), evaluate_right
        )
        return result

    def _expand_constructor_item(self, node: AstNode) -> list[Expr]:
        context, value = self.context, self.lift_value(node)
        if not isinstance(value, Array):
            return [context.copy_to_temporary(value)]
        match context.unify_extents(value.extents):
            case [Const(value=count)] if 0 < count <= MAX_TABLE_SIZE:
                return [
                    context.copy_to_temporary(value.get_element([Const(index)]))
                    for index in range(count)
                ]
        raise UnsupportedConstruct(
            f"the size of the array constructor item {format_expression(node)} "
            f"is not a constant from 1 to {MAX_TABLE_SIZE}"
        )

    def _lift_implied_do(self, loop: ImpliedDo, item: AstNode) -> Array:
        context = self.context
        loop_index = create_loop_index(
            context, loop.index, [self.lift_scalar(bound) for bound in loop.bounds]
        )

        def lift_item(indices: Indices) -> Expr:
            with bind_loop_indices(context, [loop_index], indices):
                return self.lift_scalar(item)

        return store_in_buffer(context, Array(((loop_index.trip_count,),), lift_item)).array

    def _lift_number(self, node: Number, is_real: bool) -> Expr:
        dialect = self.context.file.dialect
        if not (is_real or node.digits == "-0"):
            kind = node.kind or dialect.integer_kind
            if kind not in (1, 2, 4, 8):
                raise UnsupportedConstruct(f"it uses a constant of kind {kind}")
            return Const(int(node.digits), get_integer_type(kind, signed=True))
        type = _REAL_TYPES.get(kind := node.kind or dialect.real_kind)
        if type is None:
            raise UnsupportedConstruct(f"it uses a constant of kind {kind}")
        # The digits are enough to identify the value, but they are not its exact expansion.
        format_code = "f" if type is Type.F32 else "d"
        return build.real(
            struct.unpack(format_code, struct.pack(format_code, float(node.digits)))[0], type
        )

    def _lift_designator(self, node: Designator) -> Value:
        first_part, last_part = node.parts[0], node.parts[-1]
        if last_part.name in ("%re", "%im"):
            complex_designator = replace(node, parts=node.parts[:-1])
            extract_part = partial(
                intrinsics.extract_complex_part, "creal" if last_part.name == "%re" else "cimag"
            )
            return map_elementwise(self.context, extract_part, self.lift_value(complex_designator))
        if first_part.name in self.context.bound_values and len(node.parts) == 1:
            return self.context.bound_values[first_part.name]
        return self.lift_section(node).build_value()

    def _lift_function_reference(self, node: FunctionReference) -> Value:
        context = self.context
        if procedure := self.calls.resolve_procedure(node.name):
            return self.calls.lift_function_call(procedure, node.arguments)
        if (
            re.fullmatch(r"__ia?char_\d+", node.name)
            and node.arguments[0]
            and not any(node.arguments[1:])
        ):
            kind = get_integer_type(context.file.dialect.integer_kind, signed=True)
            return build.cast(self.lift_scalar(node.arguments[0]), kind)
        name, kinds = intrinsics.resolve_generic_name(node.name, context.statement_text)
        if inquiry := inquiries.INQUIRIES.get(name):
            return inquiry(
                inquiries.Inquiry(context, node.arguments, self.lift_value, self.lift_section)
            )
        if name in array_intrinsics.TRANSFORMATIONAL_INTRINSICS or name in ("cmplx", "min", "max"):
            required_count = 2 if name in ("min", "max", "matmul", "dot_product") else 1
            self.calls.arguments.assume_present(*node.arguments[required_count:])
        if name not in array_intrinsics.TRANSFORMATIONAL_INTRINSICS:
            function, arity = intrinsics.resolve_elemental(context, name, kinds)
            operands = map(self.lift_value, filter(None, node.arguments[:arity]))
            return map_elementwise(context, function, *operands)
        match node.arguments:
            case ArrayConstructor(items=(_, _, *_) as items), *other_arguments if (
                name in ("sum", "product") and not any(other_arguments)
            ) and context.file.dialect.optimizes_front_end:
                return array_intrinsics.reduce_items(context, name, map(self.lift_value, items))
        values = [self.lift_value(argument) if argument else None for argument in node.arguments]
        return array_intrinsics.TRANSFORMATIONAL_INTRINSICS[name](context, *values)

    def _build_operation(self, operator: str, *operands: Expr) -> Expr:
        context, first_operand = self.context, operands[0]
        match operator:
            case "parens" if isinstance(first_operand, Op) and first_operand.type.is_floating:
                # gfortran neither contracts nor reassociates across parentheses.
                disallowed_flags = (
                    OpFlags.CONTRACT if first_operand.name == "mul" else OpFlags.REASSOCIATE
                )
                return replace(first_operand, flags=first_operand.flags & ~disallowed_flags)
            case "parens" | "U+":
                return first_operand
            case "U-":
                return context.build_arithmetic("neg", first_operand)
            case "NOT" | "AND" | "OR" if all(operand.type is Type.BOOL for operand in operands):
                return build.op(operator.lower(), operands, Type.BOOL)
            case "**":
                return self._build_power(*operands)
            case _ if operator in _COMPARISONS:
                return build.compare(_COMPARISONS[operator], *unify_types(*operands))
            case _ if operator in _ARITHMETIC:
                return context.build_arithmetic(_ARITHMETIC[operator], *unify_types(*operands))
        type_names = " and ".join(operand.type for operand in operands)
        raise UnsupportedConstruct(f"the operator {operator} is unsupported for {type_names}")

    def _build_power(self, base: Expr, exponent: Expr) -> Expr:
        """Return `base` raised to `exponent`, with the same operations as gfortran's expansion."""
        context, type = self.context, base.type
        if exponent.type.is_real and exponent == build.real(2.0, exponent.type):
            exponent = Const(2)
        if exponent.type.is_floating:
            return context.build_math_call(
                "cpow" if type.is_complex else "pow", *unify_types(base, exponent)
            )
        constant_exponent = exponent.value if isinstance(exponent, Const) else None
        min_exponent, max_exponent = (
            (0, 16) if type.is_integer else (-1 if type.is_complex else -2, 2)
        )
        if (
            type.is_real
            and exponent.type.size == 8
            and constant_exponent
            and not -1 <= constant_exponent <= 2
        ):
            return intrinsics.build_library_power(context, base, constant_exponent)
        if constant_exponent is not None and min_exponent <= constant_exponent <= max_exponent:
            one, factor = build.cast(build.ONE, type), context.copy_to_temporary(base)
            factors = [factor] * abs(constant_exponent) or [one]
            product = reduce(partial(context.build_arithmetic, "mul"), factors)
            return (
                context.build_arithmetic("div", one, product) if constant_exponent < 0 else product
            )
        if type.is_real and exponent.type.size <= 4:
            return Op("power", (base, build.cast(exponent, Type.I32)), type)
        if type.is_integer and base in (Const(-1, type), Const(2, type)):
            return intrinsics.build_integer_power(base, context.copy_to_temporary(exponent))
        if type.is_complex and constant_exponent is not None and constant_exponent > 0:
            return self._build_power_by_squaring(base, constant_exponent)
        power = (
            "a variable power" if constant_exponent is None else f"the power {constant_exponent}"
        )
        raise UnsupportedConstruct(f"it raises a value of type {type} to {power}")

    def _build_power_by_squaring(self, base: Expr, exponent: int) -> Expr:
        """Return `base` raised to `exponent` by repeated squaring, in the same order as
        libgfortran.
        """
        context, product = self.context, build.cast(build.ONE, base.type)
        for bit in reversed(f"{exponent:b}"):
            base = context.copy_to_temporary(base)
            product = (
                context.copy_to_temporary(context.build_arithmetic("mul", product, base))
                if bit == "1"
                else product
            )
            base = context.build_arithmetic("mul", base, base)
        return product
