"""Lifts assignments, WHERE and FORALL.

A right-hand side that may overlap its left-hand side is evaluated into a temporary, and a mask is
stored before it is used. The optimizer removes both buffers wherever it can fuse their loops.
"""

from collections.abc import Callable, Sequence

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Memlet, Var, variables
from sdfg.ir.nodes import Branch
from sdfg.ir.types import Type
from sdfg.lifting.errors import UnsupportedConstruct
from sdfg.lifting.fortran.lowering.array_intrinsics import NonConstantDimension
from sdfg.lifting.fortran.lowering.arrays import (
    Array,
    Buffer,
    Indices,
    Value,
    get_element,
    merge_extents,
    require_scalar,
)
from sdfg.lifting.fortran.lowering.context import Extents
from sdfg.lifting.fortran.lowering.designators import Section
from sdfg.lifting.fortran.lowering.expressions import ExpressionLifter
from sdfg.lifting.fortran.lowering.inquiries import build_storage_test
from sdfg.lifting.fortran.lowering.loop_indices import (
    LoopIndex,
    bind_loop_indices,
    create_loop_index,
)
from sdfg.lifting.fortran.parsing.dump import Code
from sdfg.lifting.fortran.parsing.syntax import (
    VARIABLE_PATTERN,
    AstNode,
    Designator,
    Parser,
    parse_expression,
)

_UNDECIDED, _MASKED_OUT = Const(0, Type.I32), Const(-1, Type.I32)  # In a WHERE's buffer.


def parse_assignment(code: Code) -> tuple[Designator, AstNode]:
    if code.keyword != "ASSIGN":
        raise UnsupportedConstruct(f"its WHERE or FORALL contains a {code.keyword} statement")
    parser = Parser(code.text)
    target = parser.parse_designator()
    parser.expect_token(" ")
    value = parser.parse_expression()
    parser.expect_end()
    return target, value


class AssignmentLifter:
    def __init__(self, expressions: ExpressionLifter) -> None:
        self._expressions, self._context = expressions, expressions.context

    def _emit_store(self, lvalue: Var | Memlet, value: Expr) -> None:
        self._context.emit_assignment(lvalue, build.cast(value, lvalue.type))

    def lift_assignment(self, code: Code, mask: Array | None = None) -> None:
        context = self._context
        try:
            with context.capture_nodes() as nodes:
                self._emit_assignment(code, mask)
            context.emit(*nodes)
        except NonConstantDimension as error:
            dimension = require_scalar(error.dimension)
            if (
                context.specialized_dimensions
                or variables(dimension) - context.file.variables.variable_by_var.keys()
            ):
                raise
            dimension_value = context.copy_to_temporary(build.cast(dimension, Type.I64))
            context.assume_range(
                dimension_value, 1, error.rank, f"the DIM argument is from 1 to {error.rank}"
            )
            try:
                for value in map(Const, range(1, error.rank + 1)):
                    context.specialized_dimensions = {dimension: value}
                    context.emit_conditional(
                        build.compare("eq", dimension_value, value),
                        lambda: self._emit_assignment(code, mask),
                    )
            finally:
                context.specialized_dimensions = {}

    def _emit_assignment(self, code: Code, mask: Array | None) -> None:
        context, (left, right) = self._context, parse_assignment(code)
        with context.capture_nodes():
            element_type = self._expressions.lift_section(left).element
        context.may_store_integers = not (
            element_type.storage_type and element_type.storage_type.is_floating
        )
        target = self._expressions.lift_section(left)
        if target.element.record and not target.axes:
            if target.is_allocatable:
                raise UnsupportedConstruct(
                    f"it assigns to {target.source_text}, an allocatable of derived type"
                )
            self._expressions.records.copy_record(
                target.build_address(), target.element.record, right
            )
            return
        value = self._expressions.lift_value(right)
        if not target.axes:
            if target.is_allocatable:
                context.assume_range(
                    build_storage_test(target), 1, 1, f"{target.source_text} is allocated"
                )
            self._emit_store(target.build_lvalue(), get_element(value, ()))
            return
        # Under a mask, gfortran evaluates a scalar right-hand side again for each selected element.
        value = value if mask or isinstance(value, Array) else context.copy_to_temporary(value)
        target_array = target.build_value()
        assert isinstance(target_array, Array)
        shapes = [
            operand.extents for operand in (target_array, value, mask) if isinstance(operand, Array)
        ]
        if target.is_allocatable and isinstance(value, Array):
            context.assume_range(
                build_storage_test(target), 1, 1, f"{target.source_text} is allocated"
            )
        reads = (*target_array.reads[1:], *(value.reads if isinstance(value, Array) else ()))
        if any(target.footprint.needs_temporary(read) for read in target_array.reads[1:]):
            raise UnsupportedConstruct(
                f"the assignment to {target.source_text} may modify its own subscripts"
            )
        may_overlap = any(target.footprint.needs_temporary(read) for read in reads)
        self._emit_array_assignment(
            merge_extents(*shapes),
            target.build_lvalue,
            value,
            target.element.value_type,
            mask,
            may_overlap,
        )

    def _emit_array_assignment(
        self,
        shapes: Extents,
        build_lvalue: Callable[[Indices], Var | Memlet],
        value: Value,
        type: Type,
        mask: Array | None,
        may_overlap: bool,
    ) -> None:
        context = self._context
        extents = context.unify_extents(shapes)

        def emit_masked(indices: Indices, emit_body: Callable[[], None]) -> None:
            context.emit_conditional(mask.get_element(indices) if mask else build.TRUE, emit_body)

        if may_overlap:
            buffer, source = Buffer(context, "temporary", type, extents), value

            def store_in_temporary(indices: Indices) -> None:
                element_value = context.create_variable("saved", type)
                context.emit_assignment(element_value, build.zero(type))
                emit_masked(
                    indices, lambda: self._emit_store(element_value, get_element(source, indices))
                )
                context.emit_assignment(buffer.get_element(indices), element_value)

            context.emit_loop_nest(extents, store_in_temporary)
            value = buffer.array
        context.emit_loop_nest(
            extents,
            lambda indices: emit_masked(
                indices,
                lambda: self._emit_store(build_lvalue(indices), get_element(value, indices)),
            ),
        )

    def lift_where(self, code: Code, outer_mask: Array | None = None) -> None:
        """Lift the WHERE `code` under `outer_mask`. One buffer records which arm each element
        selects.
        """
        context, arm_buffer = self._context, None
        for arm_number, arm in enumerate((code, *code.arms), 1):
            context.may_store_integers = True
            condition = (
                build.TRUE
                if arm.text == "()"
                else self._expressions.lift_value(parse_expression(arm.text))
            )
            shapes = [
                operand.extents
                for operand in (condition, outer_mask, arm_buffer and arm_buffer.array)
                if isinstance(operand, Array)
            ]
            extents = context.unify_extents(merge_extents(*shapes))
            is_first = arm_buffer is None
            arm_buffer = arm_buffer or Buffer(context, "mask", Type.I32, extents)
            arm_id = Const(arm_number, Type.I32)
            self._emit_arm_selection(
                arm_buffer, arm_id, condition, outer_mask if is_first else None, is_first
            )
            mask = _create_arm_mask(arm_buffer, arm_id)
            context.statement_text = ""  # The WHERE statement's text does not apply to its body.
            for statement in arm.body:
                if statement.keyword == "WHERE":
                    self.lift_where(statement, mask)
                elif statement.keyword != "NOP":
                    self.lift_assignment(statement, mask)

    def _emit_arm_selection(
        self,
        arm_buffer: Buffer,
        arm: Const,
        condition: Value,
        outer_mask: Array | None,
        is_first: bool,
    ) -> None:
        context = self._context

        def select_arm(indices: Indices) -> None:
            state = context.create_variable("arm", Type.I32)
            is_active = outer_mask.get_element(indices) if outer_mask else build.TRUE
            initial_state = (
                build.select(is_active, _UNDECIDED, _MASKED_OUT)
                if is_first
                else arm_buffer.get_element(indices)
            )
            context.emit_assignment(state, initial_state)
            selection = context.build_scope(
                lambda: context.emit_assignment(
                    state, build.select(get_element(condition, indices), arm, _UNDECIDED)
                )
            )
            context.emit(Branch(build.compare("eq", state, _UNDECIDED), selection, (), context.loc))
            context.emit_assignment(arm_buffer.get_element(indices), state)

        context.emit_loop_nest(arm_buffer.extents, select_arm)

    def lift_concurrent_header(self, header: str) -> tuple[list[LoopIndex], Array | None]:
        """Return the indices in the FORALL or DO CONCURRENT `header`, innermost first, and its
        stored mask.
        """
        context, parser = self._context, Parser(header)
        loop_indices: list[LoopIndex] = []
        expression: AstNode | None = None
        while not (parser.is_at_end or expression):
            if loop_indices and not parser.accept_token(",") and parser.accept_token("()"):
                break
            expression = parser.parse_expression()
            if isinstance(expression, Designator) and not parser.is_at_end:
                loop_indices.append(self._lift_triplet(expression, parser))
                expression = None
        parser.expect_end()
        if expression is None:
            return loop_indices, None
        condition, arm = expression, Const(1, Type.I32)
        arm_buffer = Buffer(
            context, "mask", Type.I32, [loop_index.trip_count for loop_index in loop_indices]
        )
        values = Array(
            arm_buffer.array.extents,
            lambda indices: self._lift_at_iteration(loop_indices, indices, condition),
        )
        self._emit_arm_selection(arm_buffer, arm, values, None, is_first=True)
        return loop_indices, _create_arm_mask(arm_buffer, arm)

    def _lift_triplet(self, index: Designator, parser: Parser) -> LoopIndex:
        bounds = []
        for separator in " ::":
            parser.expect_token(separator)
            bounds.append(self._expressions.lift_scalar(parser.parse_expression()))
        return create_loop_index(self._context, index, bounds)

    def _lift_at_iteration(
        self, loop_indices: Sequence[LoopIndex], indices: Indices, node: AstNode
    ) -> Expr:
        with bind_loop_indices(self._context, loop_indices, indices):
            return self._expressions.lift_scalar(node)

    def lift_forall(self, code: Code) -> None:
        loop_indices, mask = self.lift_concurrent_header(code.text)
        self._context.statement_text = ""
        for statement in code.body:
            if statement.keyword != "NOP":
                self._lift_forall_assignment(statement, loop_indices, mask)

    def _lift_forall_assignment(
        self, code: Code, loop_indices: list[LoopIndex], mask: Array | None
    ) -> None:
        left, right = parse_assignment(code)

        def lift_target(indices: Indices) -> Section:
            with bind_loop_indices(self._context, loop_indices, indices):
                return self._expressions.lift_section(left)

        with self._context.capture_nodes():
            first_target = lift_target([build.ZERO] * len(loop_indices))
        names = [name for _, name in VARIABLE_PATTERN.findall(code.text)]
        subscript_variables = VARIABLE_PATTERN.findall(code.text.partition(") ")[0])[1:]
        if any(name == names[0] for _, name in subscript_variables):
            raise UnsupportedConstruct(
                f"its FORALL assigns to {names[0]}, which its subscripts read"
            )
        footprint = first_target.footprint
        # Like gfortran, assume that no function reads the target.
        may_overlap = names.count(names[0]) > 1 or footprint.is_aliased or footprint.is_equivalenced
        symbols = (
            self._context.resolve_symbol(*pair) for pair in VARIABLE_PATTERN.findall(code.text)
        )
        if footprint.is_aliased and any(
            symbol.has_attribute("ASSOCIATE-VAR") for symbol in symbols
        ):
            raise UnsupportedConstruct(
                f"its FORALL assigns to the target {names[0]}, and uses an ASSOCIATE name"
            )
        if first_target.axes or first_target.element.record:
            if may_overlap:
                raise UnsupportedConstruct(
                    f"its FORALL assigns to {first_target.source_text}, which it may also read"
                )
            self._lift_forall_as_loop(code, loop_indices, mask)
            return
        shapes = tuple((loop_index.trip_count,) for loop_index in loop_indices)
        value = Array(shapes, lambda indices: self._lift_at_iteration(loop_indices, indices, right))
        type = first_target.element.value_type
        self._emit_array_assignment(
            shapes,
            lambda indices: lift_target(indices).build_lvalue(),
            value,
            type,
            mask,
            may_overlap,
        )

    def _lift_forall_as_loop(
        self, code: Code, loop_indices: list[LoopIndex], mask: Array | None
    ) -> None:
        context = self._context

        def emit_iteration(indices: Indices) -> None:
            with bind_loop_indices(context, loop_indices, indices):
                context.emit_conditional(
                    mask.get_element(indices) if mask else build.TRUE,
                    lambda: self.lift_assignment(code),
                )

        context.emit_loop_nest(
            [loop_index.trip_count for loop_index in loop_indices], emit_iteration
        )


def _create_arm_mask(arm_buffer: Buffer, arm: Const) -> Array:
    return Array(
        arm_buffer.array.extents,
        lambda indices: build.compare("eq", arm_buffer.get_element(indices), arm),
    )
