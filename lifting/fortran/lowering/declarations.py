"""Lifts the entry of a procedure or a BLOCK: evaluates array bounds, and allocates and initializes
locals.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress

from sdfg.ir import build
from sdfg.ir.abi import DescriptorField
from sdfg.ir.expressions import Const, Var
from sdfg.ir.nodes import Body, Opaque
from sdfg.ir.types import Type
from sdfg.ir.walk import collect_assigned
from sdfg.lifting.errors import UnsupportedConstruct
from sdfg.lifting.fortran.lowering.expressions import ExpressionLifter
from sdfg.lifting.fortran.parsing.dump import Scope, Symbol
from sdfg.lifting.fortran.parsing.syntax import (
    VARIABLE_PATTERN,
    Designator,
    PartRef,
    StructureConstructor,
    parse_expression,
)
from sdfg.lifting.fortran.semantics import implicit_actions
from sdfg.lifting.fortran.semantics.variables import (
    Variable,
    collect_references,
    find_owning_procedure,
    find_procedure_symbol,
)

OpaqueFallback = Callable[..., AbstractContextManager[None]]


class DeclarationLifter:
    def __init__(
        self, expressions: ExpressionLifter, procedure: Scope, fall_back_to_opaque: OpaqueFallback
    ) -> None:
        self._expressions, self._context = expressions, expressions.context
        self._procedure, self._fall_back_to_opaque = procedure, fall_back_to_opaque
        self._references = collect_references(procedure).union(
            *map(collect_references, procedure.contained)
        )
        self._evaluated_bounds: set[Var] = set()
        self._declared_symbols: set[Symbol] = set()
        self.locals: list[Variable] = []

    def enter_scope(self, scope: Scope, *results: Symbol) -> None:
        """Emit the actions on entry to `scope`. `results` are function results, which may be
        symbols of the host scope.
        """
        procedure = find_procedure_symbol(scope)
        for symbol in dict.fromkeys((*scope.symbols, *results, *filter(None, [procedure]))):
            if symbol.unknown_property and not symbol.module:
                self._context.emit(Opaque(symbol.refusal, (), (), self._context.loc))
                continue
            is_referenced = (
                symbol in results or (symbol.scope.name, symbol.name) in self._references
            )
            is_variable = symbol.has_attribute("VARIABLE") or (
                is_referenced and not symbol.has_attribute("PARAMETER")
            )
            if is_variable and find_owning_procedure(symbol) is self._procedure:
                self._enter_variable(symbol, is_referenced)

    def _enter_variable(self, symbol: Symbol, is_referenced: bool) -> None:
        reason = implicit_actions.find_unmodelled_action(symbol, is_referenced)
        escaping_vars: tuple[Var, ...] = ()
        try:
            if is_referenced or (symbol.has_attribute("DUMMY(OUT)") and _has_default_value(symbol)):
                variable = self._declare_variable(symbol)
                if implicit_actions.is_read_implicitly(symbol):
                    escaping_vars = (variable.var,)
                if not reason:
                    self._begin_lifetime(variable)
        except UnsupportedConstruct:  # Every statement that uses the variable reports this too.
            specification_text = (
                f"{symbol.properties.get('type spec')} {symbol.properties.get('Array spec')}"
            )
            if symbol.scope is not self._procedure and VARIABLE_PATTERN.search(specification_text):
                with self._fall_back_to_opaque(specification_text):
                    raise
        if reason:
            self._context.emit(Opaque(reason, escaping_vars, (), self._context.loc))

    def lift_data_constants(self, variables: list[Variable], body: Body) -> Body:
        """Return assignments of the initial values of the saved scalars among `variables` that
        `body` never assigns. Legacy code defines its constants with DATA.
        """
        context, assigned_vars = self._context, collect_assigned(body)
        with context.capture_nodes() as nodes:
            for variable in variables:
                if (
                    variable.is_saved
                    and not variable.in_memory
                    and variable.var not in assigned_vars
                ):
                    with suppress(UnsupportedConstruct):
                        value = self._expressions.lift_scalar(
                            parse_expression(variable.symbol.properties.get("value", ""))
                        )
                        context.emit_assignment(variable.var, build.cast(value, variable.var.type))
        return tuple(nodes)

    def _declare_variable(self, symbol: Symbol) -> Variable:
        """Add the variable `symbol` to `locals` and evaluate its bounds, after declaring the
        dummies that those bounds use.
        """
        variable = self._context.file.variables.get_variable(symbol)
        if symbol in self._declared_symbols:
            return variable
        self._declared_symbols.add(symbol)
        self.locals.append(variable)
        if symbol.has_attribute("ASSOCIATE-VAR"):
            return variable
        for scope, name in VARIABLE_PATTERN.findall(symbol.properties.get("Array spec", "")):
            with suppress(UnsupportedConstruct):
                dependency = self._context.resolve_symbol(scope, name)
                if find_owning_procedure(
                    dependency
                ) is self._procedure and dependency.has_attribute("DUMMY"):
                    self._declare_variable(dependency)
        if variable.shape and variable.shape.kind != "DEFERRED":
            self._evaluate_bounds(variable)
        return variable

    def _evaluate_bounds(self, variable: Variable) -> None:
        assert variable.shape
        for (low, high), dimension in zip(variable.shape.bounds, variable.dimensions, strict=True):
            lower, extent = dimension.lower, dimension.extent
            for var, bound in ((lower, low), (extent, high)):
                if isinstance(var, Var) and bound and var not in self._evaluated_bounds:
                    self._evaluated_bounds.add(var)
                    with self._fall_back_to_opaque(variable.symbol.properties["Array spec"], var):
                        value = build.cast(self._expressions.lift_scalar(bound), Type.I64)
                        value = value if var is lower else build.add(build.sub(value, lower), 1)
                        self._context.emit_assignment(var, value)

    def _begin_lifetime(self, variable: Variable) -> None:
        symbol = variable.symbol
        if not (
            variable.is_saved
            or variable.is_caller_allocated
            or symbol.has_attribute("DUMMY", "ASSOCIATE-VAR")
        ):
            self._allocate_local(variable)
        if implicit_actions.is_redefined_on_entry(symbol) and _has_default_value(symbol):
            with self._fall_back_to_opaque(f"{symbol.scope.name}:{symbol.name}"):
                self._emit_default_initialization(variable)

    def _allocate_local(self, variable: Variable) -> None:
        context = self._context
        if not variable.in_memory:  # Its previous value is dead, which makes it privatizable.
            context.emit_assignment(variable.var, build.zero(variable.var.type))
            return
        size = build.cast(Const(variable.element.size), Type.I64)
        for dimension in variable.dimensions:
            size = build.mul(size, build.maximum(dimension.extent or build.ZERO, 0))
        context.allocate_memory(variable.var, size)

    def _emit_default_initialization(self, variable: Variable) -> None:
        """Store the default value of the type of `variable` in each of its elements."""
        context, symbol, record = self._context, variable.symbol, variable.element.record
        procedure = find_procedure_symbol(self._procedure)
        assert record and procedure
        refusal = UnsupportedConstruct(f"{symbol.name} has an unsupported default initialization")
        # Under -fno-automatic gfortran initializes only once. A main program is never inlined.
        if variable.is_saved or (
            procedure.has_attribute("PROGRAM") and symbol.scope is self._procedure
        ):
            raise refusal
        try:
            value = parse_expression(symbol.properties["value"])
        except UnsupportedConstruct:
            raise refusal from None
        # Whether gfortran keeps the caller's other components depends on the shape of the type.
        if not isinstance(value, StructureConstructor) or (
            symbol.has_attribute("DUMMY") and not value.is_complete
        ):
            raise refusal
        section = self._expressions.lift_section(
            Designator(symbol.scope.name, (PartRef(symbol.name),))
        )

        def store_elements() -> None:
            context.emit_loop_nest(
                [axis.known_extent for axis in section.axes],
                lambda indices: self._expressions.records.store_components(
                    section.build_address(indices), record, value
                ),
            )

        context.emit_conditional(
            build.all_of(variable.get_field_vars(DescriptorField.PRESENT)), store_elements
        )


def _has_default_value(symbol: Symbol) -> bool:
    return symbol.has_derived_type and bool(symbol.properties.get("value"))
