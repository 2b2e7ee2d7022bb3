"""Lifts the statements of one C function. An unsupported statement becomes an opaque node."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Var, collect_loads, variables
from sdfg.ir.nodes import (
    RETURN,
    Allocate,
    Block,
    Body,
    Branch,
    Call,
    Exit,
    Hook,
    HookRole,
    Node,
    Opaque,
    While,
)
from sdfg.ir.types import Type
from sdfg.ir.walk import find_nodes, get_inputs, has_loop, rewrite, sort_vars, walk
from sdfg.lifting.builder import create_placeholder_loop
from sdfg.lifting.c import jumps, library_calls, source_text
from sdfg.lifting.c.context import FunctionContext, HookSite
from sdfg.lifting.c.expressions import ExpressionLifter
from sdfg.lifting.c.libclang import LOOP_KINDS, AstNode, CursorKind
from sdfg.lifting.c.symbols import Variable, fold_constant
from sdfg.lifting.c.types import CType, get_ctype
from sdfg.lifting.errors import UnsupportedConstruct

MAX_NESTING = 200  # The limit on statement depth, and on the cases and labels in one block.

_SYNC_HOOK_KINDS = (CursorKind.IF, CursorKind.COMPOUND, CursorKind.RETURN, CursorKind.GOTO)
_JUMP_KINDS = (
    CursorKind.GOTO,
    CursorKind.COMPUTED_GOTO,
    CursorKind.BREAK,
    CursorKind.CONTINUE,
    CursorKind.RETURN,
    CursorKind.ASM,
)


class StatementLifter:
    def __init__(self, context: FunctionContext, function: AstNode) -> None:
        self.context = context
        self.expressions = ExpressionLifter(context, self._lift_statement_expression)
        self.result: Var | None = None
        self._function = function
        self._return_type: CType = get_ctype(function).result_type
        self._forward_labels: set[str] | None = None
        self._case_labels: dict[int, str] = {}
        self._break_label = self._continue_label = ""
        self._depth = 0

    def lift_function(self) -> tuple[tuple[Var, ...], Body]:
        """Return the function's parameters and body. A struct is passed and returned through a
        pointer.
        """
        params: list[Var] = []

        def emit_body() -> None:
            *signature, body = self._function.children
            params.extend(
                self._lift_parameter(child)
                for child in signature
                if child.kind == CursorKind.PARAMETER
            )
            if self._return_type.is_record or self._return_type.scalar_type:
                self.result = self.context.create_variable("result", self._return_type.value_type)
            self._lift_statement(body)

        body = self.context.build_scope(emit_body)
        if self._return_type.is_record and self.result:
            params.append(self.result)
            self.result = None
        return tuple(params), body

    def _lift_parameter(self, declaration: AstNode) -> Var:
        context = self.context
        variable = context.declare_variable(declaration)
        self._emit_extents(declaration, variable)
        if not variable.in_memory:
            return variable.var
        ctype = variable.ctype
        parameter = context.create_variable(declaration.name, ctype.scalar_type or Type.PTR)
        context.declare_object(variable.var, ctype.size)
        with self._fall_back_to_opaque(declaration):
            if variable.refusal:
                raise UnsupportedConstruct(variable.refusal)
            if ctype.is_record:
                self.expressions.copy_record(variable.var, parameter, ctype)
            else:
                context.emit_assignment(build.memlet(variable.var, (), ctype.value_type), parameter)
        return parameter

    def _emit_extents(self, declaration: AstNode, variable: Variable) -> None:
        if not variable.ctype.variable_extent_count:
            return
        declarator_end = (
            declaration.initializer.start if declaration.initializer else declaration.end
        )
        sizes = [
            child
            for child in declaration.children
            if child.is_expression and child.start < declarator_end
        ]
        sizes = [
            child
            for child in sorted(sizes, key=lambda child: child.start)
            if child.evaluate_constant() is None
        ]
        with self._fall_back_to_opaque(declaration, *variable.extents):
            if len(sizes) != variable.ctype.variable_extent_count:
                raise UnsupportedConstruct(
                    f"a dimension of {declaration.name} comes from a typedef or typeof"
                )
            values = [build.cast(self.expressions.lift_value(size), Type.I64) for size in sizes]
            for extent, value in zip(reversed(variable.extents), reversed(values), strict=False):
                self.context.emit_assignment(extent, value)

    @contextmanager
    def _fall_back_to_opaque(self, node: AstNode, *results: Var) -> Iterator[None]:
        """Lift one full expression inside the `with` block. If it is unsupported, emit an opaque
        node for `node` instead, which also writes `results`.
        """
        context = self.context
        loc = context.loc = node.loc
        try:
            with context.capture_nodes() as nodes:
                yield
        except UnsupportedConstruct as error:
            context.loc = loc
            self._emit_opaque(node, str(error), results)
        else:
            context.emit(*self._mark_unordered_calls(nodes))

    def _mark_unordered_calls(self, nodes: list[Node]) -> Body:
        """Return `nodes`, the code of one full expression, with its calls marked as unordered if
        their order matters. C does not sequence a call relative to the other calls and loads of its
        expression.
        """
        call_count = len(list(find_nodes(nodes, Call)))
        if not call_count:
            return tuple(nodes)
        static_vars = {
            *self.context.statics,
            *(variable.var for variable in self.context.file.globals.values()),
        }
        other_operands = [
            expr for node in walk(nodes) if not isinstance(node, Call) for expr in get_inputs(node)
        ]
        if call_count == 1 and not any(
            collect_loads(expr) or self._has_scalar_variable(variables(expr) & static_vars)
            for expr in other_operands
        ):
            return tuple(nodes)
        return rewrite(
            tuple(nodes),
            lambda node: (replace(node, is_sequenced=False) if isinstance(node, Call) else node,),
        )

    def _has_scalar_variable(self, candidates: frozenset[Var]) -> bool:
        declared_variables = (*self.context.variables.values(), *self.context.file.globals.values())
        return (
            any(
                variable.var in candidates and not variable.in_memory
                for variable in declared_variables
            )
            if candidates
            else False
        )

    def _emit_opaque(self, node: AstNode, reason: str, results: tuple[Var, ...] = ()) -> None:
        context, subtree = self.context, list(node.walk_subtree())
        referenced_variables = [
            context.find_variable(name) for name in subtree if name.kind == CursorKind.NAME
        ]
        if any(child.kind in (*_JUMP_KINDS, *jumps.LABEL_KINDS) for child in subtree):
            # A jump may lead to or from any statement.
            referenced_variables = list(context.locals.values())
        variable_by_var = {variable.var: variable for variable in referenced_variables if variable}
        assigned_identities = context.file.usage.assigned
        assigned_locals = {
            variable.var
            for identity, variable in context.locals.items()
            if identity in assigned_identities
        }
        writes = [
            var for var in variable_by_var if var in assigned_locals or var not in context.variables
        ]
        writes = [var for var in writes if not variable_by_var[var].in_memory]
        opaque = Opaque(
            reason, tuple(sort_vars(variable_by_var)), (*sort_vars(writes), *results), context.loc
        )
        context.emit(opaque)
        # The report lists every loop, including those inside opaque statements.
        loop_locations = [
            child.loc for child in subtree if child.kind in LOOP_KINDS and _may_iterate(child)
        ]
        context.emit(*(create_placeholder_loop(opaque, loc) for loc in loop_locations))

    def _lift_full_expression(self, node: AstNode, type: Type) -> Expr:
        """Return the value of the full expression `node`, converted to `type`. If `node` is
        unsupported, return a variable that an opaque node writes.
        """
        context = self.context
        result = context.create_variable("tmp", type)
        with context.capture_nodes() as nodes, self._fall_back_to_opaque(node, result):
            context.emit_assignment(result, build.cast(self.expressions.lift_value(node), type))
        last_node = nodes[-1]
        if any(isinstance(emitted_node, Opaque) for emitted_node in nodes):
            context.emit(*nodes)
            return result
        context.emit(*nodes[:-1])
        return get_inputs(last_node)[0]

    def _lift_substatement(self, node: AstNode) -> Body:
        def emit_body() -> None:
            self._lift_hookable_statement(node, may_fuse=False)

        return self.context.build_scope(emit_body)

    def _lift_statement(self, node: AstNode) -> None:
        context = self.context
        context.loc = node.loc
        if self._depth >= MAX_NESTING:
            self._emit_opaque(node, f"statements are nested more than {MAX_NESTING} deep")
        elif self._has_parallel_directive(node):
            self._lift_parallel_construct(node)
        else:
            self._depth += 1
            try:
                self._dispatch_statement(node)
            finally:
                self._depth -= 1

    def _lift_parallel_construct(self, node: AstNode) -> None:
        if node.kind == CursorKind.DECLARATIONS:
            for declaration in filter(
                lambda child: child.kind == CursorKind.VARIABLE, node.children
            ):
                self.context.declare_variable(declaration)
        # A clause may name any variable, and clang has not parsed the clauses.
        self._emit_clobber("it is inside an OpenMP or OpenACC construct")
        self._emit_opaque(node, "it is inside an OpenMP or OpenACC construct")

    def _emit_clobber(self, reason: str) -> None:
        """Emit an opaque node with `reason` that may read and write every declared variable."""
        declared_variables = self.context.variables.values()
        scalars = tuple(variable.var for variable in declared_variables if not variable.in_memory)
        self.context.emit(
            Opaque(
                reason,
                tuple(variable.var for variable in declared_variables),
                scalars,
                self.context.loc,
            )
        )

    def _dispatch_statement(self, node: AstNode) -> None:
        context, loc = self.context, node.loc
        match node.kind:
            case CursorKind.COMPOUND:
                context.emit(*context.build_scope(lambda: self._lift_sequence(node.children)))
            case CursorKind.DECLARATIONS | CursorKind.LABEL | CursorKind.CASE | CursorKind.DEFAULT:
                self._lift_sequence([node])
            case CursorKind.IF:
                condition = self._lift_full_expression(node.children[0], Type.BOOL)
                then, otherwise = ([*map(self._lift_substatement, node.children[1:]), ()])[:2]
                context.emit(Branch(condition, then, otherwise, loc))
            case CursorKind.FOR | CursorKind.WHILE | CursorKind.DO:
                self._lift_loop_statement(node)
            case CursorKind.SWITCH:
                self._lift_switch(node)
            case CursorKind.BREAK | CursorKind.CONTINUE:
                context.emit(
                    Exit(
                        self._break_label
                        if node.kind == CursorKind.BREAK
                        else self._continue_label,
                        loc,
                    )
                )
            case CursorKind.RETURN:
                self._lift_return(node)
            case CursorKind.GOTO if self._is_forward_label(node.children[0].name):
                context.emit(Exit("goto " + node.children[0].name, loc))
            case CursorKind.GOTO:
                label = node.children[0].name
                self._emit_opaque(node, f"the label {label} is the target of an unstructured jump")
            case CursorKind.COMPUTED_GOTO:
                self._emit_opaque(
                    node, f"it contains the computed {context.file.quote_source(node)}"
                )
            # A statement's attributes.
            case CursorKind.UNEXPOSED_STATEMENT if len(node.children) == 1:
                self._dispatch_statement(node.children[0])
            case CursorKind.EMPTY:
                pass
            case _ if node.is_expression:
                self._lift_expression_statement(node)
            case _:
                self._emit_opaque(
                    node, "it contains inline assembly or another unsupported statement"
                )

    def _is_forward_label(self, label: str) -> bool:
        if self._forward_labels is None:
            labels = jumps.find_forward_labels(self._function.children[-1])
            self._forward_labels = labels if len(labels) < MAX_NESTING else set()
        return label in self._forward_labels

    def _lift_sequence(self, statements: list[AstNode]) -> None:
        """Lift the block items `statements`. A label closes a `Block` around all nodes emitted
        before it.
        """
        items: list[AstNode] = []
        for item in jumps.flatten_labels(statements):
            items += item.children if item.kind == CursorKind.DECLARATIONS else [item]
        self._lift_block_items(iter(items))

    def _lift_block_items(self, items: Iterator[AstNode]) -> None:
        context = self.context
        for item in items:
            if item.kind in jumps.LABEL_KINDS:
                self._lift_label(item)
            elif item.kind == CursorKind.VARIABLE:
                self._lift_declaration(
                    item, lift_remaining_items=lambda: self._lift_block_items(items)
                )
            elif item.kind == CursorKind.TYPEDEF and get_ctype(item).variable_extent_count:
                context.loc = item.loc
                self._emit_opaque(item, f"it declares the variable-length type {item.name}")
            elif item.kind >= CursorKind.UNEXPOSED_EXPR:
                self._lift_hookable_statement(item, may_fuse=True)

    def _lift_hookable_statement(self, node: AstNode, may_fuse: bool) -> None:
        """Lift the statement `node`, with a hook if it needs one. If `may_fuse`, a call that passes
        an array gets a region hook, since its loops may fuse with adjacent ones. Other statements
        in a loop get a synchronization hook.
        """
        context = self.context
        if not (node.is_expression or (self._continue_label and node.kind in _SYNC_HOOK_KINDS)):
            self._lift_statement(node)
            return
        context.passes_array, object_count = False, context.object_count
        with context.capture_nodes() as nodes:
            self._lift_statement(node)
        # A hook cannot pass a compound literal, which outlives its statement.
        if node.is_expression and context.object_count != object_count:
            context.emit(*nodes)
        elif may_fuse and node.is_expression and context.passes_array and not has_loop(nodes):
            self._emit_hooked_block(node, tuple(nodes))
        elif self._continue_label and not self._has_parallel_directive(node):
            self._emit_hooked_block(node, tuple(nodes), HookRole.SYNC)
        else:
            context.emit(*nodes)

    def _emit_hooked_block(
        self, node: AstNode, body: Body, role: HookRole = HookRole.REGION
    ) -> None:
        """Emit a `Hook` with `role` for the statement `node`, followed by `body` as one `Block`."""
        file = self.context.file
        start = source_text.find_start_with_pragmas(file.text, node.start)
        file.sites.append(HookSite(start, source_text.find_end_with_semicolon(file.text, node.end)))
        hook = Hook(len(file.sites) - 1, 1, (), node.loc, role)
        self.context.emit(hook, Block("", body, node.loc))

    def _has_parallel_directive(self, node: AstNode) -> bool:
        file = self.context.file
        return file.dialect.has_openmp and source_text.has_parallel_directive(
            file.text, source_text.find_start_with_pragmas(file.text, node.start), node.start
        )

    def _lift_expression_statement(self, node: AstNode) -> None:
        context = self.context
        with self._fall_back_to_opaque(node):
            self.expressions.lift_side_effects(node)
        if (values := library_calls.find_printed_values(node, context.file)) is not None:
            context.limit_opaque_effects(lambda: map(self.expressions.lift_value, values))

    def _lift_label(self, node: AstNode) -> None:
        context = self.context
        context.loc = node.loc
        if node.kind == CursorKind.LABEL:
            label = "goto " + node.name if self._is_forward_label(node.name) else None
        else:
            label = self._case_labels.get(node.start)
        if label is None:
            name = f"the label {node.name}" if node.kind == CursorKind.LABEL else "a case label"
            self._emit_clobber(f"{name} is the target of an unstructured jump")
        else:
            context.nodes[:] = context.wrap_in_block(label, tuple(context.nodes))

    def _lift_declaration(
        self, declaration: AstNode, lift_remaining_items: Callable[[], None]
    ) -> None:
        if declaration.storage_class == "extern":
            return
        context = self.context
        loc = context.loc = declaration.loc
        variable = context.declare_variable(declaration)
        ctype, initializer = variable.ctype, declaration.initializer
        self._emit_extents(declaration, variable)
        if declaration.storage_class == "static":
            if self._continue_label and not variable.constant:  # It is not visible at the hook.
                reason = f"it declares the static variable {declaration.name}"
                context.emit(Opaque(reason, (), (), loc))
            return
        if variable.in_memory and ctype.is_array and ctype.variable_extent_count and not ctype.size:
            size = _compute_array_size(ctype, variable.extents)
            with context.capture_nodes() as body:
                if variable.refusal:
                    self._emit_opaque(declaration, variable.refusal)
                elif initializer:  # Only `{}` is allowed.
                    library_calls.emit_memset(context, variable.var, build.ZERO, size, ctype)
                lift_remaining_items()
            context.emit(Allocate(variable.var, size, tuple(body), loc))
            return
        if variable.in_memory:
            context.declare_object(variable.var, ctype.size)
        with self._fall_back_to_opaque(
            declaration, *(() if variable.in_memory else (variable.var,))
        ):
            if variable.refusal:
                raise UnsupportedConstruct(variable.refusal)
            if initializer and variable.in_memory:
                self.expressions.initialize_object(variable.var, ctype, initializer)
            elif not variable.in_memory:
                # Without an initializer the previous value is dead, which makes the variable
                # privatizable.
                type = variable.var.type
                value = (
                    self.expressions.lift_value(initializer) if initializer else build.zero(type)
                )
                context.emit_assignment(variable.var, build.cast(value, type))

    def _lift_return(self, node: AstNode) -> None:
        context, result = self.context, self.result
        for value in node.children:
            with self._fall_back_to_opaque(value, *([result] if result else [])):
                if result is None:
                    self.expressions.lift_side_effects(value)
                elif self._return_type.is_record:
                    self.expressions.copy_record(
                        result, self.expressions.lift_value(value), self._return_type
                    )
                else:
                    context.emit_assignment(
                        result, build.cast(self.expressions.lift_value(value), result.type)
                    )
        context.emit(Exit(RETURN, node.loc))

    def _lift_statement_expression(self, block: AstNode) -> Expr:
        results: list[Expr] = [build.ZERO]
        loc = self.context.loc

        def emit_body() -> None:
            *leading_statements, last_statement = block.children or [block]
            if last_statement.is_expression:
                self._lift_sequence(leading_statements)
                results.append(
                    self.context.copy_to_temporary(self.expressions.lift_value(last_statement))
                )
            else:
                self._lift_sequence(block.children)

        self.context.emit(*self.context.build_scope(emit_body))
        self.context.loc = loc
        return results[-1]

    @contextmanager
    def _set_jump_targets(self, break_label: str, continue_label: str) -> Iterator[None]:
        outer_labels = self._break_label, self._continue_label
        self._break_label, self._continue_label = break_label, continue_label
        try:
            yield
        finally:
            self._break_label, self._continue_label = outer_labels

    def _lift_loop_statement(self, node: AstNode) -> None:
        body = self.context.build_scope(lambda: self._emit_loop(node))
        if _may_iterate(node):
            self._emit_hooked_block(node, body)
        else:
            self.context.emit(*body)

    def _emit_loop(self, node: AstNode) -> None:
        context, file = self.context, self.context.file
        condition_node: AstNode | None
        initializer = increment = None
        if node.kind == CursorKind.FOR:
            initializer, condition_node, increment = source_text.split_for_header(file.text, node)
        else:
            condition_node = node.children[node.kind == CursorKind.DO]
        if initializer:
            self._dispatch_statement(initializer)
        break_label, continue_label = context.create_name("break"), context.create_name("continue")
        with context.capture_nodes() as condition_nodes:
            condition = (
                self._lift_full_expression(condition_node, Type.BOOL)
                if condition_node
                else build.TRUE
            )
        with context.capture_nodes() as body:
            with self._set_jump_targets(break_label, continue_label):
                statement = node.children[0 if node.kind == CursorKind.DO else -1]
                context.emit(
                    *context.wrap_in_block(continue_label, self._lift_substatement(statement))
                )
            if increment:
                self._dispatch_statement(increment)
            if file.dialect.has_openmp and source_text.has_parallel_directive(
                file.text, node.start, node.end
            ):
                self._emit_clobber("it contains an OpenMP or OpenACC directive")
        exit_test = (
            *condition_nodes,
            Branch(build.negate(condition), (Exit(break_label, node.loc),), (), node.loc),
        )
        loop: Body
        if not _may_iterate(node):
            loop = tuple(body)
        elif node.kind == CursorKind.DO:
            loop = (While(build.TRUE, (*body, *exit_test), node.loc),)
        elif condition_nodes:
            loop = (While(build.TRUE, (*exit_test, *body), node.loc),)
        else:
            loop = (While(condition, tuple(body), node.loc),)
        context.emit(*context.wrap_in_block(break_label, loop))

    def _lift_switch(self, node: AstNode) -> None:
        """Lift the switch statement `node` to a chain of tests that exit nested blocks, so that
        fall-through needs no jump.
        """
        context, loc = self.context, node.loc
        selector, body = node.children
        type = get_ctype(selector).scalar_type or Type.I64  # A selector of another type is opaque.
        value = context.copy_to_temporary(self._lift_full_expression(selector, type))
        items = body.children if body.kind == CursorKind.COMPOUND else [body]
        cases = jumps.collect_case_labels(body)
        top_level_labels = [
            item for item in jumps.flatten_labels(items) if item.kind in jumps.LABEL_KINDS
        ]
        break_label = context.create_name("break")

        def emit_body() -> None:
            if (
                len(cases) < MAX_NESTING
                and all(case in top_level_labels for case in cases)
                and type.size <= 8
            ):
                self._emit_case_dispatch(value, cases, break_label)
            else:
                self._emit_clobber(
                    f"its switch has {MAX_NESTING} or more cases, a case inside a nested block, "
                    "or a selector of more than 64 bits"
                )
                context.emit(Branch(build.cast_to_bool(value), (Exit(break_label, loc),), (), loc))
            self._lift_sequence(items)

        with self._set_jump_targets(break_label, self._continue_label):
            context.emit(*context.wrap_in_block(break_label, context.build_scope(emit_body)))

    def _emit_case_dispatch(self, value: Expr, cases: list[AstNode], break_label: str) -> None:
        context, default_label = self.context, break_label
        for case in cases:
            label = self._case_labels[case.start] = context.create_name("case")
            bounds = [
                fold_constant(bound, value.type) or Const(0, value.type)
                for bound in case.children[:-1]
            ]
            if not bounds:
                default_label = label
                continue
            comparisons = ("eq",) if len(bounds) == 1 else ("ge", "le")
            tests = [
                build.compare(name, value, bound)
                for name, bound in zip(comparisons, bounds, strict=True)
            ]
            context.emit(Branch(build.all_of(tests), (Exit(label, case.loc),), (), case.loc))
        context.emit(Exit(default_label, context.loc))


def _may_iterate(loop: AstNode) -> bool:
    """Return whether `loop` may run its body more than once, unlike `do ... while (0)`."""
    condition = loop.children[-1].strip_wrappers()
    return not (
        loop.kind == CursorKind.DO
        and condition.kind == CursorKind.INTEGER
        and condition.evaluate_constant() == 0
    )


def _compute_array_size(ctype: CType, extents: tuple[Var, ...]) -> Expr:
    if not ctype.is_array:
        return Const(ctype.size)
    count = (
        extents[-ctype.variable_extent_count]
        if ctype.is_variable_array
        else Const(ctype.element_count)
    )
    return build.mul(count, _compute_array_size(ctype.target, extents))
