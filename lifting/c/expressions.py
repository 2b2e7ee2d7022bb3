"""Lifts C expressions: side effects are emitted as nodes, and the result is a pure IR expression.

The value of an array or a struct is its address.
"""

import re
from collections.abc import Callable
from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.abi import format_linked_name
from sdfg.ir.expressions import Const, Expr, Field, FloatConst, Index, Memlet, Op, OpFlags, Var
from sdfg.ir.nodes import Branch, Call
from sdfg.ir.operations import COMPARISONS, INFIX
from sdfg.ir.types import Type
from sdfg.lifting.builder import get_math_flags
from sdfg.lifting.c import library_calls
from sdfg.lifting.c.context import FunctionContext
from sdfg.lifting.c.libclang import AstNode, CursorKind
from sdfg.lifting.c.symbols import fold_constant
from sdfg.lifting.c.types import CType, compute_common_type, get_ctype, promote_integer
from sdfg.lifting.errors import UnsupportedConstruct

MAX_EXPRESSION_DEPTH = 400
MAX_COPIED_BYTES = 512  # A larger struct is copied by a loop.

_OPERATION_NAMES = {symbol: name for name, symbol in INFIX.items()}
_CONSTANT_BUILTINS = re.compile(r"__builtin_(inf|huge_val)f?")
_CONSTANT_OPERATORS = (b"__builtin_offsetof", b"__builtin_types_compatible_p")
_SCALAR_SIZES = {b"char": 1, b"short": 2, b"int": 4, b"float": 4, b"long": 8, b"double": 8}
_ARRAY_OF_SCALARS = re.compile(
    rb"sizeof\s*\(\s*(?:unsigned\s+)?(%b)\s*((?:\[[^][]+\]\s*)+)\)" % b"|".join(_SCALAR_SIZES)
)

LValue = Var | Memlet


class ExpressionLifter:
    def __init__(
        self, context: FunctionContext, lift_statement_expression: Callable[[AstNode], Expr]
    ) -> None:
        self.context = context
        self._lift_statement_expression = lift_statement_expression
        self._depth = 0

    def lift_value(self, node: AstNode) -> Expr:
        if self._depth >= MAX_EXPRESSION_DEPTH:
            raise UnsupportedConstruct(
                f"an expression is nested more than {MAX_EXPRESSION_DEPTH} deep"
            )
        self._depth += 1
        try:
            return self._dispatch_expression(node)
        finally:
            self._depth -= 1

    def lift_condition(self, node: AstNode) -> Expr:
        return build.cast_to_bool(self.lift_value(node))

    def lift_side_effects(self, node: AstNode) -> None:
        """Lift `node` for its side effects only, without the temporaries that its value needs."""
        while node.kind == CursorKind.PARENTHESES:
            node = node.children[0]
        if node.kind == CursorKind.UNARY and node.operator in ("x++", "x--", "++x", "--x"):
            self._lift_increment(node, is_value_used=False)
        elif node.kind == CursorKind.BINARY and node.operator == ",":
            for child in node.children:
                self.lift_side_effects(child)
        elif node.kind == CursorKind.COMPOUND_ASSIGNMENT or (
            node.kind == CursorKind.BINARY and node.operator == "="
        ):
            self._lift_assignment(node, is_value_used=False)
        else:
            result = self.lift_value(node)
            if isinstance(result, Op):
                self.context.copy_to_temporary(result)  # A math call may set errno.

    def _dispatch_expression(self, node: AstNode) -> Expr:
        match node.kind:
            case CursorKind.PARENTHESES:
                return self.lift_value(node.children[0])
            case CursorKind.UNEXPOSED_EXPR if node.is_implicit_conversion:
                return self._convert_value(self.lift_value(node.children[0]), get_ctype(node))
            case CursorKind.CAST:
                return self._lift_cast(node)
            case CursorKind.NAME:
                return self._lift_identifier(node)
            case CursorKind.SUBSCRIPT | CursorKind.MEMBER | CursorKind.COMPOUND_LITERAL:
                return self._lift_load(node)
            case (
                CursorKind.INTEGER | CursorKind.CHARACTER | CursorKind.FLOATING | CursorKind.BOOLEAN
            ):
                return self._lift_constant(node)
            case CursorKind.NULL_POINTER:
                return build.zero(Type.PTR)
            case CursorKind.INITIALIZER_LIST if (
                scalar_type := get_ctype(node).scalar_type
            ) is not None:
                elements = node.children
                return (
                    build.cast(self.lift_value(elements[0]), scalar_type)
                    if elements
                    else build.zero(scalar_type)
                )
            case CursorKind.IMAGINARY:
                imaginary_part = self.lift_value(node.children[0])
                return Op(
                    "complex",
                    (build.zero(imaginary_part.type), imaginary_part),
                    get_ctype(node).value_type,
                )
            case CursorKind.SIZEOF:
                return self._lift_sizeof(node)
            case CursorKind.UNARY:
                return self._lift_unary(node)
            case CursorKind.BINARY:
                return self._lift_binary(node)
            case CursorKind.COMPOUND_ASSIGNMENT:
                return self._lift_assignment(node, is_value_used=True)
            case CursorKind.CONDITIONAL:
                return self._lift_conditional(node)
            case CursorKind.CALL:
                return self._lift_call(node)
            case CursorKind.STATEMENT_EXPRESSION if not get_ctype(node).is_record:
                return self._lift_statement_expression(node.children[0])
            case CursorKind.GENERIC:
                return self.lift_value(self._select_generic_association(node))
            case CursorKind.STRING:
                raise UnsupportedConstruct(f"it uses the string literal {self._quote_source(node)}")
        if self._get_source_text(node).startswith(_CONSTANT_OPERATORS):
            return self._lift_constant(node)
        raise UnsupportedConstruct(
            f"it uses an unsupported extension or builtin in {self._quote_source(node)}"
        )

    def _get_source_text(self, node: AstNode) -> bytes:
        return self.context.file.text[node.start : node.end]

    def _quote_source(self, node: AstNode) -> str:
        return self.context.file.quote_source(node)

    def _convert_value(self, value: Expr, ctype: CType) -> Expr:
        return value if ctype.is_void else build.cast(value, ctype.value_type)

    def _lift_cast(self, node: AstNode) -> Expr:
        ctype, operand = get_ctype(node), node.children[-1]
        if ctype.is_record:
            raise UnsupportedConstruct(f"it casts to {ctype}")
        if ctype.variable_extent_count:
            for size in filter(lambda child: child.is_expression, node.children[:-1]):
                self.lift_side_effects(size)
        return self._convert_value(self.lift_value(operand), ctype)

    def _lift_constant(self, node: AstNode) -> Expr:
        type = get_ctype(node).value_type
        if type is Type.LONG_DOUBLE and node.kind == CursorKind.FLOATING:
            # libclang would round it to double.
            literal = self._get_source_text(node).decode("latin-1")
            literal = literal.replace("'", "")
            if re.fullmatch(r"[\d.]+([eE][+-]?\d+)?[lL]", literal):
                return FloatConst(literal[:-1], type)
        constant = fold_constant(node, type)
        if constant is None:
            raise UnsupportedConstruct(
                f"libclang cannot evaluate the constant {self._quote_source(node)} exactly"
            )
        return constant

    def _lift_identifier(self, node: AstNode) -> Expr:
        if node.referenced.kind == CursorKind.ENUM_CONSTANT:
            # If one constant exceeds int, gcc 13 and later give all of them the enum's type.
            enum, is_uniform = node.referenced.semantic_parent, self.context.file.uniform_enums
            if enum.identity not in is_uniform:
                constants = (
                    child for child in enum.children if child.kind == CursorKind.ENUM_CONSTANT
                )
                is_uniform[enum.identity] = (
                    len({get_ctype(constant).scalar_type for constant in constants}) == 1
                )
            if not is_uniform[enum.identity] and get_ctype(node).scalar_type is Type.I32:
                raise UnsupportedConstruct(
                    f"the type of the enum constant {node.name} varies by compiler"
                )
            return self._lift_constant(node)
        variable = self.context.resolve_variable(node)
        return variable.constant or (self._lift_load(node) if variable.in_memory else variable.var)

    def _lift_load(self, node: AstNode) -> Expr:
        ctype = get_ctype(node)
        return (
            self.lift_address(node) if ctype.is_array or ctype.is_record else self.lift_lvalue(node)
        )

    def lift_lvalue(self, node: AstNode) -> LValue:
        """Return the variable or memlet that the scalar lvalue `node` designates."""
        while node.kind == CursorKind.PARENTHESES:
            node = node.children[0]
        if (
            node.kind == CursorKind.NAME
            and not (variable := self.context.resolve_variable(node)).in_memory
        ):
            return variable.var
        ctype = get_ctype(node)
        if ctype.is_volatile:
            raise UnsupportedConstruct(
                f"it accesses the volatile or atomic object {self._quote_source(node)}"
            )
        return build.memlet(self.lift_address(node), (), ctype.value_type)

    def lift_address(self, node: AstNode) -> Expr:
        match node.kind:
            case CursorKind.PARENTHESES:
                return self.lift_address(node.children[0])
            case CursorKind.NAME if (variable := self.context.resolve_variable(node)).in_memory:
                return variable.var
            case CursorKind.UNARY if node.operator == "*":
                return self.lift_value(node.children[0])
            case CursorKind.UNARY if node.operator in ("real", "imag"):
                offset = get_ctype(node).size if node.operator == "imag" else 0
                return build.address(self.lift_address(node.children[0]), (Field(offset),))
            case CursorKind.SUBSCRIPT:
                pointer, index = sorted(
                    node.children, key=lambda child: not get_ctype(child).is_pointer
                )
                return self._offset_pointer(
                    self.lift_value(pointer), pointer, self.lift_value(index)
                )
            case CursorKind.MEMBER:
                return self._lift_member_address(node)
            case CursorKind.COMPOUND_LITERAL:
                ctype = get_ctype(node)
                return self.create_initialized_object(ctype, node.children[-1])
        if get_ctype(node).is_record:
            return self.lift_value(node)
        raise UnsupportedConstruct(f"it uses the unsupported lvalue {self._quote_source(node)}")

    def _lift_member_address(self, node: AstNode) -> Expr:
        if node.referenced.is_bit_field:
            raise UnsupportedConstruct(f"it uses the bit-field {node.name}")
        base = node.children[0]
        record = get_ctype(base).target if get_ctype(base).is_pointer else get_ctype(base)
        return build.address(
            self.lift_value(base), (Field(record.get_member_offset(node.name), node.name),)
        )

    def _offset_pointer(
        self, base: Expr, pointer: AstNode, count: Expr, is_backward: bool = False
    ) -> Expr:
        """Return `base`, the value of the expression `pointer`, offset by `count` elements."""
        if not get_ctype(pointer).is_pointer:
            raise UnsupportedConstruct(
                f"it subscripts {self._quote_source(pointer)}, which has a vector type"
            )
        count = build.cast(count, Type.I64)
        if is_backward:
            count = build.op("neg", (count,), Type.I64, OpFlags.WRAPS)
        return build.address(
            base, (Index(count, self.compute_type_size(get_ctype(pointer).target, pointer)),)
        )

    def compute_type_size(self, ctype: CType, source: AstNode) -> Expr:
        """Return the size in bytes of `ctype`, which is a component of the type of the expression
        `source`.
        """
        if not (ctype.is_array and ctype.variable_extent_count):
            if not ctype.size or ctype.is_function:
                raise UnsupportedConstruct(f"the size of the type {ctype} is unknown")
            return Const(ctype.size)
        count: Expr = Const(ctype.element_count)
        if ctype.is_variable_array:
            extents = self._find_extents(source)
            if len(extents) < ctype.variable_extent_count:
                raise UnsupportedConstruct(
                    f"the variable-length type {ctype} is not that of a variable"
                )
            count = extents[-ctype.variable_extent_count]
        return build.mul(count, self.compute_type_size(ctype.target, source))

    def _find_extents(self, node: AstNode) -> tuple[Var, ...]:
        """Return the extents of the variable from which `node` derives its variable-length type."""
        node = node.strip_wrappers()
        if node.kind == CursorKind.NAME:
            return self.context.resolve_variable(node).extents
        if node.kind in (CursorKind.SUBSCRIPT, CursorKind.UNARY, CursorKind.BINARY):
            variably_modified_children = [
                child for child in node.children if get_ctype(child).variable_extent_count
            ]
            if len(variably_modified_children) == 1:
                return self._find_extents(variably_modified_children[0])
        return ()

    def _lift_sizeof(self, node: AstNode) -> Expr:
        if constant := fold_constant(node, Type.U64):
            return constant
        operands = [child for child in node.children if child.is_expression]
        if len(operands) == 1 and get_ctype(operands[0]).is_array:
            self.lift_side_effects(operands[0])
            return build.cast(self.compute_type_size(get_ctype(operands[0]), operands[0]), Type.U64)
        # libclang does not expose a type operand, so only the form `double[n][m]` is parsed.
        array_type_match = _ARRAY_OF_SCALARS.fullmatch(self._get_source_text(node))
        lengths = sorted({child.start: child for child in operands}.items())
        if not array_type_match or len(lengths) != array_type_match[2].count(b"["):
            raise UnsupportedConstruct(
                f"{self._quote_source(node)} has a variable-length type operand"
            )
        size: Expr = Const(_SCALAR_SIZES[array_type_match[1]], Type.U64)
        for _, length in lengths:
            factor = build.cast(self.lift_value(length), Type.U64)
            size = build.op("mul", (factor, size), Type.U64, OpFlags.WRAPS)
        return size

    def _select_generic_association(self, node: AstNode) -> AstNode:
        # libclang does not report the selected association, but the result has exactly its type.
        result_type = node.type_handle.a
        associations = [child for child in node.children[1:] if child.type_handle.a == result_type]
        if len(associations) != 1:
            raise UnsupportedConstruct(
                f"its _Generic has {len(associations)} associations of type {get_ctype(node)}"
            )
        return associations[0]

    def _lift_unary(self, node: AstNode) -> Expr:
        operand = node.children[0]
        match node.operator:
            case "*":
                return self._lift_load(node)
            case "&":
                return self.lift_address(operand)
            case "+" | "extension":
                return self.lift_value(operand)
            case "!":
                return build.cast(build.negate(self.lift_condition(operand)), Type.I32)
            case "-" | "~" | "real" | "imag" as operator:
                value = self.lift_value(operand)
                if value.type.is_complex and operator != "-":
                    name = {"~": "conj", "real": "creal", "imag": "cimag"}[operator]
                    return Op(name, (value,), get_ctype(node).value_type)
                if operator in ("real", "imag"):
                    return value if operator == "real" else build.zero(value.type)
                name = "neg" if operator == "-" else "invert"
                return build.op(
                    name, (value,), value.type, self.context.get_arithmetic_flags(value.type)
                )
        return self._lift_increment(node, is_value_used=True)

    def _lift_increment(self, node: AstNode, is_value_used: bool) -> Expr:
        target = node.children[0]
        lvalue = self.lift_lvalue(target)
        is_postfix = is_value_used and node.operator[0] == "x"
        old_value = self.context.copy_to_temporary(lvalue) if is_postfix else lvalue
        new_value = self._build_compound_update(
            node.operator[1], old_value, target, Const(1, Type.I32)
        )
        result = self._emit_store(lvalue, new_value, is_value_used and not is_postfix)
        return old_value if is_postfix else result

    def _emit_store(self, lvalue: LValue, value: Expr, is_value_used: bool) -> Expr:
        value = self.context.copy_to_temporary(value) if is_value_used else value
        self.context.emit_assignment(lvalue, value)
        return value

    def _build_compound_update(
        self, operator: str, old_value: Expr, target: AstNode, operand: Expr
    ) -> Expr:
        if old_value.type is Type.PTR:
            return self._offset_pointer(old_value, target, operand, is_backward=operator == "-")
        is_shift = operator in ("<<", ">>")
        type = (
            promote_integer(old_value.type)
            if is_shift
            else compute_common_type(old_value.type, operand.type)
        )
        left = self._convert_operand(old_value, type)
        right = operand if is_shift else self._convert_operand(operand, type)
        return build.cast(self._build_arithmetic(operator, left, right, type), old_value.type)

    def _convert_operand(self, value: Expr, type: Type) -> Expr:
        return build.cast(value, type if value.type.is_complex else type.component)

    def _build_arithmetic(self, operator: str, left: Expr, right: Expr, type: Type) -> Expr:
        # gcc defines a left shift that overflows.
        flags = OpFlags.WRAPS if operator == "<<" else self.context.get_arithmetic_flags(type)
        operands = [left, right]
        if self.context.file.dialect.contracts_expressions and operator in "+-" and type.is_real:
            for index, operand in enumerate(operands):
                if isinstance(operand, Op) and operand.name == "mul":
                    operands[index] = replace(operand, flags=operand.flags | OpFlags.CONTRACT)
                    flags |= OpFlags.CONTRACT
                    break
        return build.op(_OPERATION_NAMES[operator], tuple(operands), type, flags)

    def _lift_assignment(self, node: AstNode, is_value_used: bool) -> Expr:
        target, source = node.children
        if get_ctype(target).is_record:
            destination = self.context.copy_to_temporary(self.lift_address(target))
            self.copy_record(destination, self.lift_value(source), get_ctype(target))
            return destination
        value = self.lift_value(source)
        lvalue = self.lift_lvalue(target)
        if node.operator != "=":
            value = self._build_compound_update(node.operator[:-1], lvalue, target, value)
        return self._emit_store(lvalue, build.cast(value, lvalue.type), is_value_used)

    def _lift_binary(self, node: AstNode) -> Expr:
        operator, (left_node, right_node) = node.operator, node.children
        if operator == "=":
            return self._lift_assignment(node, is_value_used=True)
        if operator == ",":
            self.lift_side_effects(left_node)
            return self.lift_value(right_node)
        if operator in ("&&", "||"):
            return build.cast(self._lift_logical(operator, left_node, right_node), Type.I32)
        left, right = self.lift_value(left_node), self.lift_value(right_node)
        if _OPERATION_NAMES[operator] in COMPARISONS:
            if Type.PTR in (left.type, right.type):
                left, right = build.cast(left, Type.PTR), build.cast(right, Type.PTR)
            return build.cast(build.compare(_OPERATION_NAMES[operator], left, right), Type.I32)
        if left.type is right.type is Type.PTR:
            distance = build.sub(build.cast(left, Type.I64), build.cast(right, Type.I64))
            return build.op(
                "div",
                (distance, self.compute_type_size(get_ctype(left_node).target, left_node)),
                Type.I64,
            )
        if left.type is Type.PTR:
            return self._offset_pointer(left, left_node, right, is_backward=operator == "-")
        if right.type is Type.PTR:
            return self._offset_pointer(right, right_node, left)
        return self._build_arithmetic(operator, left, right, get_ctype(node).value_type)

    def _lift_logical(self, operator: str, left_node: AstNode, right_node: AstNode) -> Expr:
        left = self.lift_condition(left_node)
        if operator == "&&":
            return self._build_conditional(
                left, lambda: self.lift_condition(right_node), lambda: build.FALSE
            )
        return self._build_conditional(
            left, lambda: build.TRUE, lambda: self.lift_condition(right_node)
        )

    def _lift_conditional(self, node: AstNode) -> Expr:
        condition, then, otherwise = node.children
        ctype = get_ctype(node)

        def lift_operand(syntax: AstNode) -> Expr:
            if not ctype.is_void:
                return self._convert_value(self.lift_value(syntax), ctype)
            self.lift_side_effects(syntax)
            return build.ZERO

        return self._build_conditional(
            self.lift_condition(condition),
            lambda: lift_operand(then),
            lambda: lift_operand(otherwise),
        )

    def _build_conditional(
        self, condition: Expr, lift_then: Callable[[], Expr], lift_else: Callable[[], Expr]
    ) -> Expr:
        """Return the value of `lift_then` if `condition` holds, and otherwise that of `lift_else`.
        Emit a branch if either has side effects; otherwise return a pure expression.
        """
        context = self.context
        if isinstance(condition, Const):
            return lift_then() if condition.value else lift_else()
        with context.capture_nodes() as then_nodes:
            then_value = lift_then()
        with context.capture_nodes() as else_nodes:
            else_value = lift_else()
        if then_nodes or else_nodes:
            result = context.create_variable("tmp", then_value.type)
            for nodes, value in ((then_nodes, then_value), (else_nodes, else_value)):
                with context.capture_nodes() as assignment:
                    context.emit_assignment(result, value)
                nodes += assignment
            context.emit(Branch(condition, tuple(then_nodes), tuple(else_nodes), context.loc))
            return result
        if else_value == build.FALSE:
            return build.all_of((condition, then_value))
        return (
            build.any_of((condition, else_value))
            if then_value == build.TRUE
            else build.select(condition, then_value, else_value)
        )

    def _lift_call(self, node: AstNode) -> Expr:
        callee, *arguments = node.children
        callee = callee.strip_wrappers()
        if callee.kind == CursorKind.GENERIC:
            callee = self._select_generic_association(callee).strip_wrappers()
        if callee.kind != CursorKind.NAME or callee.referenced.kind != CursorKind.FUNCTION:
            raise UnsupportedConstruct(
                f"it calls through the function pointer {self._quote_source(callee)}"
            )
        name, ctype, context = callee.name, get_ctype(node), self.context
        if name == "__builtin_unreachable":
            return build.ZERO
        if _CONSTANT_BUILTINS.fullmatch(name):
            return self._lift_constant(node)
        try:
            args = tuple(self.lift_value(argument) for argument in arguments)
        except UnsupportedConstruct:
            if name in context.file.defined_functions or library_calls.is_supported_function(name):
                raise
            raise UnsupportedConstruct(f"it calls {name}") from None
        library_name = library_calls.resolve_library_name(
            name, callee.referenced.in_system_header, context.file
        )
        if library_name and (
            result := self._lift_library_call(library_name, arguments, args, ctype)
        ):
            return result
        if name.startswith(("__builtin_", "__sync_", "__atomic_")):
            raise UnsupportedConstruct(f"it calls {name}")
        context.passes_array |= any(_is_float_array(get_ctype(argument)) for argument in arguments)
        function = name
        if name not in context.file.defined_functions and (symbol := callee.referenced.symbol):
            function = format_linked_name(name, symbol)
        if ctype.is_record:  # The callee stores the struct through one more argument.
            result_buffer = context.declare_object(
                context.create_variable(name, Type.PTR), ctype.size
            )
            context.emit(Call(function, (*args, result_buffer), None, context.loc))
            return result_buffer
        result_var = None if ctype.is_void else context.create_variable(name, ctype.value_type)
        context.emit(Call(function, args, result_var, context.loc))
        return result_var or build.ZERO

    def _lift_library_call(
        self, name: str, arguments: list[AstNode], args: tuple[Expr, ...], result_type: CType
    ) -> Expr | None:
        if name == "expect" and len(args) == 2:
            return args[0]
        if name in ("memcpy", "memset") and len(args) == 3 and result_type.is_pointer:
            destination = arguments[0].strip_wrappers()
            while (
                destination.kind == CursorKind.CAST
                and get_ctype(destination.children[-1]).is_pointer
            ):
                destination = destination.children[-1].strip_wrappers()
            if not get_ctype(destination).is_pointer or (name == "memcpy") != (
                args[1].type is Type.PTR
            ):
                return None
            target = self.context.copy_to_temporary(args[0])
            emit_loop = library_calls.emit_memcpy if name == "memcpy" else library_calls.emit_memset
            emit_loop(self.context, target, args[1], args[2], get_ctype(destination).target)
            return target
        if operation := library_calls.find_operation(name, args, result_type.scalar_type):
            type = result_type.value_type
            flags = self.context.file.dialect.float_flags
            flags |= get_math_flags(operation, type, self.context.file.vector_math)
            return Op(operation, args, type, flags if args[0].type.is_floating else OpFlags.NONE)
        return None

    def copy_record(self, target: Expr, source: Expr, ctype: CType) -> None:
        if ctype.size > MAX_COPIED_BYTES and not ctype.is_volatile:
            library_calls.emit_memcpy(self.context, target, source, Const(ctype.size), ctype)
            return
        source = self.context.copy_to_temporary(source)
        for offset, name, type in ctype.flatten_to_scalars():
            path = (Field(offset, name),)
            self.context.emit_assignment(
                build.memlet(target, path, type), build.memlet(source, path, type)
            )

    def create_initialized_object(self, ctype: CType, initializer: AstNode) -> Var:
        pointer = self.context.declare_object(
            self.context.create_variable("literal", Type.PTR), ctype.size
        )
        self.initialize_object(pointer, ctype, initializer)
        return pointer

    def initialize_object(self, target: Expr, ctype: CType, initializer: AstNode | None) -> None:
        """Initialize the object of type `ctype` at `target`. Members that `initializer` omits are
        set to zero.
        """
        context = self.context
        is_list = initializer is not None and initializer.kind == CursorKind.INITIALIZER_LIST
        elements = initializer.children if initializer and is_list else []
        if ctype.is_volatile or (ctype.is_record and ctype.is_union and is_list):
            raise UnsupportedConstruct(f"it initializes a union or volatile object of type {ctype}")
        if not (ctype.is_array or ctype.is_record):
            source = (elements[0] if elements else None) if is_list else initializer
            value = self.lift_value(source) if source else build.zero(ctype.value_type)
            context.emit_assignment(
                build.memlet(target, (), ctype.value_type), self._convert_value(value, ctype)
            )
        elif initializer and not is_list:
            if get_ctype(initializer).is_record and get_ctype(initializer).size == ctype.size:
                self.copy_record(target, self.lift_value(initializer), ctype)
            else:
                raise UnsupportedConstruct(
                    f"it initializes {ctype} from a string or with elided braces"
                )
        else:
            self._initialize_members(target, ctype, elements)

    def _initialize_members(self, target: Expr, ctype: CType, elements: list[AstNode]) -> None:
        is_large = ctype.size > MAX_COPIED_BYTES
        if is_large:
            library_calls.emit_memset(self.context, target, build.ZERO, Const(ctype.size), ctype)
        elif ctype.is_record:  # Padding is zeroed too, since a later struct copy reads it.
            for offset, name, type in ctype.flatten_to_scalars():
                self.context.emit_assignment(
                    build.memlet(target, (Field(offset, name),), type), build.zero(type)
                )
        if (
            len(elements) == 1
            and elements[0].kind == CursorKind.INTEGER
            and elements[0].evaluate_constant() == 0
        ):
            elements = []  # `{0}` needs no further braces.
        for index, (offset, name, member) in enumerate(ctype.iterate_members()):
            if index >= len(elements) and (is_large or ctype.is_record):
                break
            step = Index(Const(index), Const(member.size)) if ctype.is_array else None
            member_address = build.address(target, (step or Field(offset, name),))
            self.initialize_object(
                member_address, member, elements[index] if index < len(elements) else None
            )


def _is_float_array(ctype: CType) -> bool:
    element = ctype
    while element.is_pointer:
        element = element.target
    return ctype.is_pointer and element.scalar_type is not None and element.scalar_type.is_floating
