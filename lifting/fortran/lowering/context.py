"""The lifter's state for one Fortran file and for one procedure."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from sdfg.ir import build
from sdfg.ir.abi import ExpectedValue
from sdfg.ir.expressions import Expr, Memlet, Op, OpFlags, Var
from sdfg.ir.nodes import Allocate, Assume, Body, Branch, GuardKind, Location, While
from sdfg.ir.types import Type
from sdfg.lifting.builder import Builder, get_math_flags
from sdfg.lifting.errors import UnsupportedConstruct
from sdfg.lifting.fortran.parsing.dump import Scope, Symbol
from sdfg.lifting.fortran.parsing.outline import Outline
from sdfg.lifting.fortran.semantics.dialect import Dialect
from sdfg.lifting.fortran.semantics.variables import VariableTable, get_entity_key

Extents = tuple[tuple[Expr, ...], ...]  # For each dimension, the extents of all the operands.


@dataclass(frozen=True)
class HookSite:
    """A statement or construct that may get a hook, given by the indices of its first and last
    statement.
    """

    first_index: int
    last_index: int
    scope: Scope
    counters: tuple[Expr, ...]


@dataclass
class FileContext:
    outline: Outline
    scopes: list[Scope]
    dialect: Dialect
    variables: VariableTable
    sites: list[HookSite] = field(default_factory=list)
    expected_values: list[ExpectedValue] = field(default_factory=list)
    escaping_symbols: set[str] = field(default_factory=set)  # Procedures that opaque code names.
    # The Fortran text of the loads that a work estimate may contain, with {} for the variable.
    load_texts: dict[Memlet, str] = field(default_factory=dict)

    @cached_property
    def has_class_star(self) -> bool:
        """Whether the file declares or imports any CLASS(*) entity."""
        return any("STAR" in symbol.name for scope in self.scopes for symbol in scope.symbols)

    @cached_property
    def scopes_by_name(self) -> dict[str, list[Scope]]:
        index: dict[str, list[Scope]] = {}
        for scope in self.scopes:
            index.setdefault(scope.name, []).append(scope)
        return index


class ProcedureContext(Builder):
    def __init__(self, file: FileContext, scope: Scope, loc: Location) -> None:
        super().__init__(loc)
        self.file = file
        self.current_scope = scope
        self.statement_text = ""  # The normalized source of the statement, if known.
        self.bound_values: dict[str, Expr] = {}  # Loop indices and statement function dummies.
        # DIM arguments fixed by a branch.
        self.specialized_dimensions: dict[Expr | None, Expr] = {}
        self.counters: tuple[Expr, ...] = ()  # The read-only counters of the enclosing loops.
        self.may_store_integers = True  # If so, the statement may change its own subscripts.
        self._recent_extents: list[Expr] = []

    def resolve_symbol(self, scope_name: str, name: str) -> Symbol:
        scope = next(
            (
                outer_scope
                for outer_scope in self.current_scope.walk_enclosing_scopes()
                if outer_scope.name == scope_name
            ),
            None,
        )
        candidates = scope.get_entities(name) if scope else []
        if len({get_entity_key(symbol) for symbol in candidates}) > 1:
            candidates = [
                symbol for symbol in candidates if symbol.local_name in self.statement_text
            ]
        if len({get_entity_key(symbol) for symbol in candidates}) != 1:
            raise UnsupportedConstruct(f"the variable name {name} is ambiguous in gfortran's dump")
        return candidates[0]

    def build_arithmetic(self, name: str, *args: Expr) -> Expr:
        type, dialect = args[0].type, self.file.dialect
        flags = dialect.float_flags if type.is_floating else OpFlags(dialect.integers_wrap)
        return build.op(name, args, type, flags)

    def build_math_call(self, name: str, *args: Expr, type: Type | None = None) -> Expr:
        dialect = self.file.dialect
        flags = dialect.float_flags | get_math_flags(name, args[0].type, dialect.vector_math)
        return Op(name, args, type or args[0].type, flags)

    def assume_range(
        self, value: Expr, low: int, high: int, reason: str, kind: GuardKind = GuardKind.OTHER
    ) -> None:
        self.emit(Assume(build.cast(value, Type.I64), low, high, self.loc, reason, kind))

    def allocate_memory(self, pointer: Var, size: Expr) -> None:
        """Allocate `size` bytes at `pointer` until the end of the current scope."""
        self.emit(Allocate(pointer, size, (), self.loc))

    def build_scope(self, emit_body: Callable[[], object]) -> Body:
        def emit_with_allocations() -> None:
            emit_body()
            for index in reversed(range(len(self.nodes))):
                if isinstance(node := self.nodes[index], Allocate) and not node.body:
                    self.nodes[index:] = [replace(node, body=tuple(self.nodes[index + 1 :]))]

        return super().build_scope(emit_with_allocations)

    def emit_conditional(self, condition: Expr, emit_body: Callable[[], object]) -> None:
        """Emit the nodes from `emit_body` in a branch that runs only if `condition` holds."""
        body = self.build_scope(emit_body)
        self.emit(*(body if condition == build.TRUE else [Branch(condition, body, (), self.loc)]))

    def unify_extents(self, extents: Extents) -> tuple[Expr, ...]:
        """Return one of `extents` for each dimension, and assume that the others equal it. An
        extent that recent statements used is preferred, so that their loops can be fused.
        """
        unified_extents = []
        for candidates in extents:
            recent_candidates = (
                extent for extent in reversed(self._recent_extents) if extent in candidates
            )
            unified_extents.append(next(recent_candidates, candidates[0]))
            for candidate in dict.fromkeys(candidates):
                if candidate != unified_extents[-1]:
                    self.assume_range(
                        build.sub(candidate, unified_extents[-1]),
                        0,
                        0,
                        "the array operands have the same shape",
                    )
        self._recent_extents = [*self._recent_extents[-8:], *unified_extents]
        return tuple(unified_extents)

    def emit_loop_nest(
        self, extents: Sequence[Expr], emit_body: Callable[[list[Expr]], object]
    ) -> None:
        """Emit a nest of zero-based loops over `extents`, with the first extent innermost.
        `emit_body` receives the indices.
        """

        def emit_level(outer_indices: list[Expr]) -> None:
            if len(outer_indices) == len(extents):
                emit_body(outer_indices)
                return
            level, loc = len(extents) - len(outer_indices) - 1, self.loc
            index = self.create_variable("ijklmn"[min(level, 5)], Type.I64)
            stop = self.copy_to_temporary(extents[level])
            self.emit_assignment(index, build.ZERO)
            with self.capture_nodes() as body:
                self.emit(*self.build_scope(lambda: emit_level([index, *outer_indices])))
                self.loc = loc
                self.emit_assignment(index, build.add(index, 1))
            self.emit(While(build.compare("lt", index, stop), tuple(body), loc))

        emit_level([])
