"""Lifts the statements of one procedure. An unsupported statement becomes an opaque node."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import zip_longest

from sdfg.ir import build
from sdfg.ir.abi import DescriptorField, ExpectedValue
from sdfg.ir.expressions import Const, Expr, Memlet, Var
from sdfg.ir.nodes import RETURN, Block, Body, Branch, Exit, Hook, HookRole, Opaque, While
from sdfg.ir.sync_hooks import MemoryRange
from sdfg.ir.types import Type
from sdfg.ir.walk import has_loop, sort_vars
from sdfg.lifting.builder import create_placeholder_loop
from sdfg.lifting.errors import UnsupportedConstruct
from sdfg.lifting.fortran.lowering.arrays import (
    Array,
    Indices,
    compute_address_range,
    compute_trip_count,
    infer_element_type,
    require_scalar,
)
from sdfg.lifting.fortran.lowering.assignments import AssignmentLifter
from sdfg.lifting.fortran.lowering.context import HookSite, ProcedureContext
from sdfg.lifting.fortran.lowering.declarations import DeclarationLifter
from sdfg.lifting.fortran.lowering.expressions import ExpressionLifter
from sdfg.lifting.fortran.lowering.intrinsics import unify_types
from sdfg.lifting.fortran.lowering.loop_indices import bind_loop_indices
from sdfg.lifting.fortran.parsing.dump import Code, Scope, Symbol
from sdfg.lifting.fortran.parsing.outline import get_construct_name
from sdfg.lifting.fortran.parsing.syntax import (
    VARIABLE_PATTERN,
    Designator,
    Number,
    Operation,
    Parser,
    Range,
    parse_expression,
)
from sdfg.lifting.fortran.semantics.jumps import JumpAnalysis, collect_directive_code, may_jump
from sdfg.lifting.fortran.semantics.linkage import get_linker_symbol
from sdfg.lifting.fortran.semantics.variables import Variable

MAX_NESTING = 200
_LOOP_KEYWORDS = ("DO", "DO WHILE", "DO CONCURRENT")
# An assignment to several elements, or with an intrinsic that reads several.
_ARRAY_STATEMENT = re.compile(
    r"^(?:\S| [,%] )*?(?:\(FULL\)|[(,] ?:|:\)|: ,|\d:)|_gfortran_m?(?:sum|m..val|dot_product)"
)
_SIMPLE_ALLOCATION = re.compile(r"(DE)?ALLOCATE (STAT=)?[^=%]*")
_SYNC_HOOK_KEYWORDS = ("READ", "WRITE", "OPEN", "CLOSE", "FLUSH", "STOP", "ERROR", "RETURN", "GOTO")
# A WRITE to a unit, with no specifier that stores a result.
_SIMPLE_WRITE = re.compile(r"UNIT=(\S+)(?: FMT=(?:-?\d+|'[^']*'))?(?: ADVANCE='[^']*')? *")
_CLOCK_CALL = re.compile(r"_gfortran_(cpu_time|system_clock)_")
_STATEMENT_DESCRIPTIONS = {
    **dict.fromkeys(("READ", "WRITE", "OPEN", "CLOSE", "INQUIRE", "FLUSH"), "does input or output"),
    **dict.fromkeys(("ALLOCATE", "DEALLOCATE"), "allocates or frees memory"),
    **{
        "POINTER": "assigns a pointer",
        "STOP": "may stop the program",
        "ERROR": "may stop the program",
    },
}


@dataclass(frozen=True)
class _Construct:
    name: str
    exit_label: str
    cycle_label: str  # Empty unless it is a loop.


@cache
def _join_statement_functions(scope: Scope) -> str:
    return " ".join(
        symbol.properties.get("value", "")
        for symbol in scope.symbols
        if symbol.has_attribute("STATEMENT-PROC")
    )


def _is_continuation(code: Code | None) -> bool:
    """Return whether gfortran generated `code` from the same source statement as the preceding
    code, which has the label.
    """
    return code is not None and not code.label and code.keyword not in ("!$", "NOP", "CONTINUE")


class StatementLifter:
    def __init__(self, context: ProcedureContext, label_indices: dict[int, int]) -> None:
        """Create a lifter for the procedure of `context`. `label_indices` maps the labels in its
        code to the indices of their source statements.
        """
        self._context = context
        self._label_indices = label_indices
        self._procedure = context.current_scope
        self._expressions = ExpressionLifter(context)
        self._assignments = AssignmentLifter(self._expressions)
        self.declarations = DeclarationLifter(
            self._expressions, self._procedure, self._fall_back_to_opaque
        )
        self._jumps = JumpAnalysis(self._procedure)
        self._constructs: list[_Construct] = []
        self._statement_index: int | None = None  # None if the source statement is unknown.
        # As `Code.omitted_variables`, for the current statement or arm.
        self._omitted_variables = ""
        self._depth = 0

    def lift_procedure(self, *results: Symbol) -> Body:
        def emit_body() -> None:
            self.declarations.enter_scope(self._procedure, *results)
            if any(code.keyword == "ENTRY" for code in self._procedure.walk_code()):
                self._emit_clobber(f"{self._procedure.name} has an ENTRY statement")
            self._context.emit(*self._lift_sequence(self._procedure.code))

        return self._context.build_scope(emit_body)

    @contextmanager
    def _fall_back_to_opaque(self, text: str, *results: Var) -> Iterator[None]:
        """Lift code inside the `with` block. If it is unsupported, emit an opaque node for the dump
        `text` instead, which also writes `results`.
        """
        context = self._context
        loc = context.loc
        try:
            with context.capture_nodes() as nodes:
                yield
        except UnsupportedConstruct as error:
            context.loc = loc
            self._emit_opaque(str(error), text, *results)
        else:
            context.emit(*nodes)

    def _collect_reachable_variables(self, text: str) -> list[Variable]:
        """Return the variables that the dump `text` may access, directly or through statement
        functions.
        """
        scopes = self._context.current_scope.walk_enclosing_scopes()
        return self._collect_variables(" ".join([text, *map(_join_statement_functions, scopes)]))

    def _collect_variables(self, text: str) -> list[Variable]:
        scopes, variables = list(self._context.current_scope.walk_enclosing_scopes()), []
        for scope_name, name in dict.fromkeys(VARIABLE_PATTERN.findall(text)):
            for scope in (scope for scope in scopes if scope.name == scope_name):
                for symbol in scope.get_entities(name):
                    with suppress(UnsupportedConstruct):
                        variables.append(self._context.file.variables.get_variable(symbol))
        return variables

    def _emit_opaque(self, reason: str, text: str, *results: Var) -> None:
        variables = (
            self.declarations.locals if may_jump(text) else self._collect_reachable_variables(text)
        )
        if _SIMPLE_ALLOCATION.fullmatch(text):  # An allocation reads only the bounds.
            bound_variables = self._collect_reachable_variables(
                " ".join(re.findall(r"\((.*?)\)(?= [\w.@$]+:| *$)", text))
            )
            variables = [
                variable
                for variable in variables
                if variable in bound_variables or not variable.shape or variable.element.record
            ]
        self._emit_opaque_access(
            reason, [*variables, *self._collect_variables(self._omitted_variables)], *results
        )
        file, scopes = self._context.file, list(self._context.current_scope.walk_enclosing_scopes())
        symbols = (
            symbol
            for name in re.findall(r"\w+", text)
            for scope in scopes
            for symbol in scope.get_entities(name)
        )
        file.escaping_symbols.update(
            get_linker_symbol(symbol, file.dialect)
            for symbol in symbols
            if symbol.has_attribute("PROCEDURE")
        )

    def _emit_clobber(self, reason: str) -> None:
        self._emit_opaque_access(reason, self.declarations.locals)

    def _emit_opaque_access(self, reason: str, variables: list[Variable], *results: Var) -> None:
        reads = sort_vars({var for variable in variables for var in variable.descriptor_fields})
        writes = sort_vars(
            {
                var
                for variable in variables
                for var in variable.get_field_vars(DescriptorField.VALUE)
            }
        )
        self._context.emit(Opaque(reason, tuple(reads), (*writes, *results), self._context.loc))

    def _lift_condition(self, text: str, lift_test: Callable[[], Expr] | None = None) -> Expr:
        condition: Expr = self._context.create_variable("test", Type.BOOL)
        assert isinstance(condition, Var)
        with self._fall_back_to_opaque(text, condition):
            condition = (
                lift_test() if lift_test else self._expressions.lift_scalar(parse_expression(text))
            )
        return condition

    def _lift_sequence(self, codes: list[Code], statement_index: int | None = None) -> Body:
        """Return the nodes for `codes`. If they are the action of an IF statement,
        `statement_index` is the index of that statement.
        """
        context = self._context

        def emit_body() -> None:
            directive_code = collect_directive_code(codes)
            for code, next_code in zip_longest(codes, codes[1:]):
                self._set_location(code, statement_index)
                self._lift_label(code)
                if code in directive_code:
                    self._skip_construct(code, "it is inside an OpenMP construct")
                elif self._depth >= MAX_NESTING:
                    self._skip_construct(
                        code, f"statements are nested more than {MAX_NESTING} deep"
                    )
                else:
                    self._lift_statement(code, is_expanded=_is_continuation(next_code))

        self._depth += 1
        try:
            return context.build_scope(emit_body)
        finally:
            self._depth -= 1

    def _set_location(self, code: Code, default_index: int | None = None) -> None:
        context = self._context
        self._statement_index = self._label_indices.get(code.label, default_index)
        context.statement_text = ""
        context.may_store_integers = True
        self._omitted_variables = code.omitted_variables
        if self._statement_index is not None:
            statement = context.file.outline.statements[self._statement_index]
            context.statement_text, context.loc = statement.normalized_text, statement.loc

    def _lift_label(self, code: Code) -> None:
        """Lift the label of `code`. A forward label closes a `Block` around all nodes emitted
        before it.
        """
        if self._jumps.is_forward_label(code.label):
            nodes = self._context.nodes
            nodes[:] = self._context.wrap_in_block(f"goto {code.label}", tuple(nodes))
        elif self._jumps.is_jump_target(code.label):
            self._emit_clobber(f"the label {code.label} is the target of an unstructured jump")
        elif code.keyword == "ENTRY":
            self._emit_clobber(f"it contains the ENTRY {code.text}")

    def _skip_construct(self, code: Code, reason: str) -> None:
        """Emit an opaque node with `reason` for all of `code`, and a placeholder for each loop in
        it so that the report lists the loop.
        """
        self._emit_clobber(reason)
        opaque = self._context.nodes[-1]
        for descendant in code.walk():
            if descendant.keyword in _LOOP_KEYWORDS and descendant.label in self._label_indices:
                self._set_location(descendant)
                self._context.emit(create_placeholder_loop(opaque, self._context.loc))

    def _lift_statement(self, code: Code, is_expanded: bool) -> None:
        """Lift `code`. A statement that contains loops or passes an array becomes a `Hook` followed
        by a `Block`. If `is_expanded`, gfortran generated more than `code` from the source
        statement, so no hook can replace it.
        """
        context, outline = self._context, self._context.file.outline
        loc, statement_index, scope = context.loc, self._statement_index, context.current_scope
        name = (
            get_construct_name(outline.statements[statement_index])
            if statement_index is not None
            else ""
        )
        is_loop = code.keyword in _LOOP_KEYWORDS
        cycle_label = context.create_name("cycle") if is_loop else ""
        self._constructs.append(_Construct(name, context.create_name("exit"), cycle_label))
        context.passes_array = False
        body = context.build_scope(lambda: self._dispatch_statement(code))
        context.loc = loc
        body = context.wrap_in_block(self._constructs.pop().exit_label, body)
        is_replaceable = code.keyword in ("ASSIGN", "WHERE", "FORALL", "CALL") or is_loop
        is_replaceable |= (
            code.keyword == "IF"
            and statement_index is not None
            and outline.is_single_statement(statement_index)
        )
        if not (
            is_replaceable
            and (has_loop(body) or context.passes_array)
            and code.label in self._label_indices
        ):
            in_loop = any(construct.cycle_label for construct in self._constructs)
            is_simple = is_replaceable or code.keyword in _SYNC_HOOK_KEYWORDS
            if (
                in_loop
                and is_simple
                and code.label in self._label_indices
                and statement_index is not None
                and not context.bound_values
                and statement_index not in outline.construct_ends
            ):
                context.file.sites.append(
                    HookSite(statement_index, statement_index, scope, context.counters)
                )
                body = (
                    Hook(len(context.file.sites) - 1, 1, (), loc, HookRole.SYNC),
                    Block("", body, loc),
                )
            context.emit(*body)
            return
        assert statement_index is not None
        # Inside a DO CONCURRENT, the indices are IR values that a hook cannot pass.
        if not (context.bound_values or is_expanded) and (
            statement_index in outline.construct_ends or not is_loop
        ):
            last_index = outline.construct_ends.get(statement_index, statement_index)
            context.file.sites.append(
                HookSite(statement_index, last_index, scope, context.counters)
            )
            context.emit(Hook(len(context.file.sites) - 1, 1, (), loc))
        context.emit(Block("", body, loc))

    def _dispatch_statement(self, code: Code) -> None:
        handlers: dict[str, Callable[[Code], None]] = {
            "DO": self._lift_do_loop,
            "DO WHILE": self._lift_while_loop,
            "DO CONCURRENT": self._lift_concurrent_loop,
            "IF": self._lift_if,
            **dict.fromkeys(("SELECT CASE", "SELECT TYPE", "SELECT RANK"), self._lift_select),
            **dict.fromkeys(("BLOCK", "ASSOCIATE"), self._lift_block),
        }
        if handler := handlers.get(code.keyword):
            handler(code)
            return
        context = self._context
        text = " ".join(f"{descendant.keyword} {descendant.text}" for descendant in code.walk())
        self._omitted_variables = " ".join(
            descendant.omitted_variables for descendant in code.walk()
        )
        with self._fall_back_to_opaque(text):
            self._lift_action_statement(code)
        if code.keyword in ("WRITE", "FLUSH"):
            context.limit_opaque_effects(lambda: self._lift_output_operands(code))
        elif code.keyword == "CALL" and _CLOCK_CALL.match(code.text):
            context.limit_opaque_effects(lambda: self._lift_clock_arguments(code.text))
        last_node = context.nodes[-1] if context.nodes else None
        is_array_statement = code.keyword in ("WHERE", "FORALL") or (
            code.keyword == "ASSIGN" and _ARRAY_STATEMENT.search(code.text)
        )
        if is_array_statement and isinstance(last_node, Opaque):
            context.emit(create_placeholder_loop(last_node, context.loc))

    def _lift_output_operands(self, code: Code) -> Iterator[Expr | MemoryRange]:
        """Yield the unit and the numeric items of the output statement `code`. Raise
        `UnsupportedConstruct` if it has any other operand.
        """
        control_list = _SIMPLE_WRITE.fullmatch(code.text)
        items = [child for child in code.body if child.keyword != "DT_END"]
        if not control_list or any(transfer.keyword != "TRANSFER" for transfer in items):
            raise UnsupportedConstruct(f"its {code.keyword} has an unsupported specifier or item")
        for text in (control_list[1], *(transfer.text.strip() for transfer in items)):
            if not re.fullmatch(r"'[^']*'", text):
                value = self._expressions.lift_value(item := parse_expression(text))
                # Maybe an internal file.
                if infer_element_type(self._context, value) in (Type.U8, Type.PTR):
                    raise UnsupportedConstruct(
                        f"its {code.keyword} has a character or pointer operand"
                    )
                if isinstance(value, Array) and isinstance(item, Designator):
                    yield compute_address_range(self._context, value)
                else:
                    yield require_scalar(value)

    def _lift_clock_arguments(self, text: str) -> Iterator[Expr]:
        """Yield the arguments of the clock call `text`. Raise `UnsupportedConstruct` unless all are
        scalars that are not in memory.
        """
        scalar_call_pattern = rf"\w+ (\(+({VARIABLE_PATTERN.pattern}|arg not-present)\)+ ?)+"
        values = [
            self._expressions.lift_scalar(parse_expression(name[0]))
            for name in VARIABLE_PATTERN.finditer(text)
        ]
        if not re.fullmatch(scalar_call_pattern, text) or not all(
            isinstance(value, Var) for value in values
        ):
            raise UnsupportedConstruct("the clock intrinsic stores its result in memory")
        yield from values

    def _lift_action_statement(self, code: Code) -> None:
        context = self._context
        match code.keyword:
            case "NOP" | "CONTINUE" | "ENTRY":
                pass
            case "ASSIGN":
                self._assignments.lift_assignment(code)
            case "WHERE":
                self._assignments.lift_where(code)
            case "FORALL":
                self._assignments.lift_forall(code)
            case "CALL" if call := re.fullmatch(r"([\w$]+) (\(.*\))", code.text):
                self._expressions.calls.lift_subroutine_call(
                    call[1], Parser(call[2]).parse_arguments()
                )
            case "RETURN" if not code.text:
                context.emit(Exit(RETURN, context.loc))
            case "GOTO":
                context.emit(self._lift_goto(code.text))
            case "ARITHMETIC IF":
                self._lift_arithmetic_if(code)
            case "EXIT" | "CYCLE":
                context.emit(Exit(self._find_exit_label(code.keyword), context.loc))
            case keyword:
                if keyword == "ALLOCATE":
                    self._record_lower_bounds(code.text)
                description = _STATEMENT_DESCRIPTIONS.get(
                    keyword, f"contains an unsupported {keyword} statement"
                )
                raise UnsupportedConstruct(f"it {description}")

    def _record_lower_bounds(self, text: str) -> None:
        context, parser = self._context, Parser(re.sub(r"^(\s*[A-Z]+=\S+ )*", "", text))
        with suppress(UnsupportedConstruct):
            while not parser.is_at_end:
                array = parser.parse_designator()
                parser.expect_token(" ")
                variable = context.file.variables.get_variable(
                    context.resolve_symbol(array.scope, array.parts[0].name)
                )
                bounds = array.parts[0].subscripts if len(array.parts) == 1 else ()
                for var, bound in zip(
                    variable.get_field_vars(DescriptorField.LOWER), bounds, strict=False
                ):
                    lower = bound.start if isinstance(bound, Range) else Number("1", 0)
                    value = int(lower.digits) if isinstance(lower, Number) else None
                    context.file.expected_values.append(ExpectedValue(var, value))

    def _lift_goto(self, label: str) -> Exit:
        if not label.isdigit():
            raise UnsupportedConstruct("it contains an assigned GOTO")
        if not self._jumps.is_forward_label(int(label)):
            raise UnsupportedConstruct(f"the label {label} is the target of an unstructured jump")
        return Exit(f"goto {label}", self._context.loc)

    def _lift_arithmetic_if(self, code: Code) -> None:
        text, *labels = code.text.replace(",", " ,").rsplit(" , ", 2)
        text, _, first_label = text.rpartition(" ")
        value = self._context.copy_to_temporary(
            self._expressions.lift_scalar(parse_expression(text))
        )
        loc = self._context.loc
        negative, zero, positive = ((self._lift_goto(label),) for label in (first_label, *labels))
        is_negative, is_not_positive = (
            build.compare(comparison, value, build.zero(value.type)) for comparison in ("lt", "le")
        )
        self._context.emit(
            Branch(is_not_positive, (Branch(is_negative, negative, zero, loc),), positive, loc)
        )

    def _find_exit_label(self, keyword: str) -> str:
        """Return the IR label that the current EXIT or CYCLE, given by `keyword`, jumps to. The
        construct name is read from the source, since the dump omits it.
        """
        match = re.fullmatch(
            rf"(?:if\(.*\))?{keyword.lower()}([\w$]*)", self._context.statement_text
        )
        for construct in reversed(self._constructs):
            if match and (construct.name == match[1] if match[1] else construct.cycle_label):
                return construct.exit_label if keyword == "EXIT" else construct.cycle_label
        raise UnsupportedConstruct(f"the target construct of its {keyword} is unknown")

    def _lift_loop_body(self, code: Code) -> Body:
        context, cycle_label = self._context, self._constructs[-1].cycle_label
        saved_state = context.loc, context.counters
        if code.keyword == "DO" and (counter := VARIABLE_PATTERN.match(code.text)):
            context.counters += tuple(
                variable.var for variable in self._collect_variables(counter[0])
            )
        body = self._lift_sequence(code.body)
        context.loc, context.counters = saved_state
        return context.wrap_in_block(cycle_label, body)

    def _lift_opaque_loop(self, code: Code, reason: str) -> None:
        """Lift the loop `code`, whose header is unsupported because of `reason`. Its body is lifted
        as usual, so inner loops can still be optimized.
        """
        context = self._context
        condition = context.create_variable("test", Type.BOOL)
        self._emit_opaque(reason, code.text, condition)
        header = context.nodes[-1]
        context.emit(While(condition, (*self._lift_loop_body(code), header), context.loc))

    def _lift_do_loop(self, code: Code) -> None:
        context = self._context
        try:
            counter, (start, stop, step) = self._lift_loop_control(code)
        except UnsupportedConstruct as error:
            self._lift_opaque_loop(code, str(error))
            return
        increments: list[tuple[Var | Memlet, Expr]] = [
            (counter, context.build_arithmetic("add", counter, step))
        ]
        if isinstance(step, Const):
            condition = build.compare("le" if step.value > 0 else "ge", counter, stop)
        else:
            iteration = context.create_variable("iteration", Type.I64)
            condition = build.compare(
                "lt", iteration, context.copy_to_temporary(compute_trip_count(start, stop, step))
            )
            context.emit_assignment(iteration, build.ZERO)
            increments.append((iteration, build.add(iteration, 1)))
        context.emit_assignment(counter, start)
        with context.capture_nodes() as body:
            context.emit(*self._lift_loop_body(code))
            for target, value in increments:
                context.emit_assignment(target, value)
        context.emit(While(condition, tuple(body), context.loc))

    def _lift_loop_control(self, code: Code) -> tuple[Var | Memlet, list[Expr]]:
        parser, bounds = Parser(code.text), []
        counter = self._expressions.lift_section(parser.parse_designator()).build_lvalue()
        if not counter.type.is_integer:
            raise UnsupportedConstruct(f"its DO variable has the non-integer type {counter.type}")
        for separator in "=  ":
            parser.expect_token(separator)
            bound = build.cast(
                self._expressions.lift_scalar(parser.parse_expression()), counter.type
            )
            bounds.append(self._context.copy_to_temporary(bound))
        return counter, bounds

    def _lift_while_loop(self, code: Code) -> None:
        context, loc = self._context, self._context.loc
        with context.capture_nodes() as condition_nodes:
            condition = self._lift_condition(code.text)
        if not condition_nodes:
            context.emit(While(condition, self._lift_loop_body(code), loc))
            return
        exit_branch = Branch(
            build.negate(condition), (Exit(self._constructs[-1].exit_label, loc),), (), loc
        )
        exit_test = context.build_scope(lambda: context.emit(*condition_nodes, exit_branch))
        context.emit(While(build.TRUE, (*exit_test, *self._lift_loop_body(code)), loc))

    def _lift_concurrent_loop(self, code: Code) -> None:
        context = self._context
        try:
            loop_indices, mask = self._assignments.lift_concurrent_header(code.text)
        except UnsupportedConstruct as error:
            self._skip_construct(code, str(error))
            return

        def emit_iteration(indices: Indices) -> None:
            with bind_loop_indices(context, loop_indices, indices):
                body = self._lift_loop_body(code)
            context.emit(
                *([Branch(mask.get_element(indices), body, (), context.loc)] if mask else body)
            )

        context.emit_loop_nest(
            [loop_index.trip_count for loop_index in loop_indices], emit_iteration
        )

    def _lift_if(self, code: Code) -> None:
        outline, statement_index = self._context.file.outline, self._statement_index
        action_index = (
            statement_index
            if statement_index is not None and outline.is_single_statement(statement_index)
            else None
        )
        arms = [
            (partial(self._lift_condition, arm.text) if arm.text else None, arm)
            for arm in (code, *code.arms)
        ]
        self._emit_branch_chain(arms, action_index)

    def _emit_branch_chain(
        self,
        arms: Sequence[tuple[Callable[[], Expr] | None, Code]],
        statement_index: int | None = None,
    ) -> None:
        """Emit nested branches for `arms`, each a callable that lifts its condition and its code.
        The last arm may have no condition.
        """
        context, loc = self._context, self._context.loc
        (lift_condition, arm), *remaining_arms = arms
        self._omitted_variables = arm.omitted_variables
        condition = lift_condition() if lift_condition else None
        then = self._lift_sequence(arm.body, statement_index)
        context.statement_text, context.loc = "", loc
        if condition is None:
            context.emit(*then)
        else:
            otherwise = (
                context.build_scope(lambda: self._emit_branch_chain(remaining_arms))
                if remaining_arms
                else ()
            )
            context.emit(Branch(condition, then, otherwise, loc))

    def _lift_select(self, code: Code) -> None:
        context, selector = self._context, None
        if len(code.arms) > MAX_NESTING:
            self._skip_construct(
                code, f"it has {len(code.arms)} cases, above the limit of {MAX_NESTING}"
            )
            return
        with self._fall_back_to_opaque(code.text):
            if code.keyword != "SELECT CASE":
                raise UnsupportedConstruct(f"it contains a {code.keyword}")
            selector = context.copy_to_temporary(
                self._expressions.lift_scalar(parse_expression(code.text))
            )
        default = "(() ())"
        arms: list[tuple[Callable[[], Expr] | None, Code]] = [
            (
                None
                if arm.text == default
                else partial(self._lift_case_condition, selector, arm.text),
                arm,
            )
            for arm in sorted(code.arms, key=lambda arm: arm.text == default)
        ]
        if arms:
            self._emit_branch_chain(arms)

    def _lift_case_condition(self, selector: Expr | None, text: str) -> Expr:
        def lift_case_ranges() -> Expr:
            parser, tests = Parser(text), []
            if selector is None:
                raise UnsupportedConstruct("its SELECT has an unsupported selector")
            while parser.accept_token("("):
                low = parser.parse_optional_expression()
                parser.expect_token(" ")
                high = parser.parse_optional_expression()
                parser.expect_token(") ")
                comparisons = [("eq", low)] if low == high else [("ge", low), ("le", high)]
                values = (
                    (name, self._expressions.lift_scalar(bound))
                    for name, bound in comparisons
                    if bound
                )
                tests.append(
                    build.all_of(
                        build.compare(comparison, *unify_types(selector, value))
                        for comparison, value in values
                    )
                )
            parser.expect_end()
            return build.any_of(tests)

        return self._lift_condition(text, lift_case_ranges)

    def _lift_block(self, code: Code) -> None:
        context, outer_scope = self._context, self._context.current_scope
        assert code.scope
        associate_names = [
            symbol for symbol in code.scope.symbols if symbol.has_attribute("ASSOCIATE-VAR")
        ]
        field_vars: list[Var] = []
        for symbol in associate_names:
            with suppress(UnsupportedConstruct):
                field_vars += context.file.variables.get_variable(symbol).descriptor_fields
        if code.keyword == "ASSOCIATE":
            with self._fall_back_to_opaque(code.text, *field_vars):
                self._lift_associations(code, {symbol.name: symbol for symbol in associate_names})
        outer_values = context.bound_values
        shadowed_names = {symbol.name for symbol in code.scope.symbols}
        context.current_scope, context.statement_text = code.scope, ""
        context.bound_values = {
            f"{name}#" if name in shadowed_names else name: value
            for name, value in outer_values.items()
        }
        self.declarations.enter_scope(code.scope)
        context.emit(*self._lift_sequence(code.body))
        context.current_scope, context.bound_values = outer_scope, outer_values

    def _lift_associations(self, code: Code, names: dict[str, Symbol]) -> None:
        context, parser = self._context, Parser(code.text)
        if parser.has_prefix("= "):
            raise UnsupportedConstruct("it contains a SELECT TYPE or a SELECT RANK")
        while not parser.is_at_end:
            name = next((name for name in names if parser.accept_token(f"{name} = ")), None)
            selector = parser.parse_expression()
            parser.expect_token(" ")
            if name is None or code.parenthesized_names is None:
                raise UnsupportedConstruct(f"the ASSOCIATE of {', '.join(names)} cannot be parsed")
            variable = context.file.variables.get_variable(names[name])
            if name in code.parenthesized_names and isinstance(selector, Designator):
                selector = Operation("parens", (selector,))
            # gfortran makes no copy for some of these, such as TRANSPOSE or a whole variable.
            is_array_expression = variable.shape and not isinstance(selector, Designator)
            if is_array_expression or (variable.element.record and isinstance(selector, Operation)):
                raise UnsupportedConstruct(
                    f"the selector of {name} is an array or derived-type expression"
                )
            actual = self._expressions.calls.arguments.lift_actual(variable, selector, {})
            for var, descriptor_field in variable.descriptor_fields.items():
                context.emit_assignment(var, actual.get_descriptor_field(*descriptor_field))
