"""The IR builder for one kernel: its nodes, allocations and run-time checks."""

from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from sdfg.ir import build
from sdfg.ir.expressions import (
    Const,
    Expr,
    FloatConst,
    Memlet,
    Op,
    Var,
    count_subexpressions,
    get_operands,
    has_load,
    variables,
)
from sdfg.ir.nodes import Body, Branch, Exit, Location, Loop, Node, Opaque, Schedule, Tasklet
from sdfg.ir.types import Type
from sdfg.ir.walk import get_direct_memlets, substitute_in_body
from sdfg.lifting.builder import Builder
from sdfg.passes.analysis.side_effects import find_trapping_divisors
from sdfg.passes.symbolic.polynomial import Poly, simplify_index
from sdfg.python_frontend.arrays.shape_constraints import ShapeConstraints, compare_le
from sdfg.python_frontend.arrays.values import (
    Array,
    Buffer,
    Shape,
    Value,
    compute_dense_strides,
    create_view,
    multiply_as_floats,
    multiply_extents,
)
from sdfg.python_frontend.errors import TranslationError

RAISE_LABEL = "raise"  # The exit label for exceptions.
EXCEPTION_CODE = Var("fault#kernel", Type.I32)  # The 1-based index of the raised exception.
HEAP = Var("heap#kernel", Type.PTR)  # The heap for arrays that escape their block.
READ_ONLY_MESSAGE = "assignment destination is read-only"
_DEFERRED_CODE = Var("late_fault#kernel", Type.I32)
_MAX_DUPLICATED_SIZE = 12


@dataclass(frozen=True)
class RaiseSite:
    """A point that raises an exception. `message` is a format string for `details`."""

    error_type: Value
    message: str
    details: tuple[Var, ...]
    loc: Location


@dataclass
class _InnerWhile:
    """A `while` loop directly inside a `for` loop.

    Its exception flag is a separate variable until the `while` ends, so that the `for` loop can
    still be vectorized.
    """

    failure_flag: Var
    exception: RaiseSite | None = None


class KernelContext(Builder):
    def __init__(
        self,
        loc: Location,
        speculates: bool,
        memory_limit: int,
        is_native: bool = False,
        on_device: bool = False,
    ) -> None:
        super().__init__(loc)
        self.constraints, self.on_device = ShapeConstraints(speculates, loc), on_device
        self.setup_nodes: list[Node] = []  # Runs after the guards, before `nodes`.
        self.raise_sites: list[RaiseSite] = []
        self.buffers: dict[Expr, Buffer] = {}  # By pointer.
        self.allocations: dict[Node, Buffer] = {}  # By placeholder node.
        self.replacements: dict[Node, Body] = {}  # The code for each other placeholder.
        self.target_name = ""  # The variable being assigned, which names new arrays.
        self.statement_count = 0
        self.in_counted_loop, self.loop_depth = False, 0
        self._inner_while: _InnerWhile | None = None
        self.raised_errors: frozenset[str] = frozenset()  # The `np.errstate` categories that raise.
        self.has_refused_store = False
        self._has_deferred_error = False
        self._value_numbers = ChainMap[Expr, Var]()
        self._memory_limit, self._is_native, self._top_level_nodes = (
            memory_limit,
            is_native,
            self.nodes,
        )

    @property
    def may_defer_errors(self) -> bool:
        """Whether an error here may be raised at run time instead of at compile time.

        Unconditional errors, and all errors of a native kernel, are reported at compile time.
        """
        return self.nodes is not self._top_level_nodes and not self._is_native

    def emit_placeholder(self) -> Node:
        self.emit(node := Opaque("placeholder", (), (), self.loc))
        return node

    def freeze_value(self, expr: Expr, name: str = "tmp") -> Expr:
        """Return an expression for the current value of `expr` that later stores and assignments
        cannot change.

        `name` is that of the temporary, if one is needed.
        """
        is_immutable = not has_load(expr) and self.constraints.mutable_vars.isdisjoint(
            variables(expr)
        )
        if _is_literal(expr) or (is_immutable and isinstance(expr, Var)):
            return expr
        if is_immutable and expr.type is Type.I64 and _is_analyzable(expr):
            return simplify_index(expr)
        if (
            is_immutable
            and expr.type is Type.BOOL
            and count_subexpressions(expr) < 40
            and _has_only_integer_vars(expr)
        ):
            return expr
        var = self.create_variable(name, expr.type)
        if self.constraints.is_invariant(expr) and not find_trapping_divisors(expr):
            return self.constraints.hoist_invariant(expr, var)
        # Reuse the variable of an equal expression, so that its constraints still apply.
        if is_immutable and (existing_var := self._value_numbers.setdefault(expr, var)) is not var:
            return existing_var
        self.emit_assignment(var, expr)
        return var

    @contextmanager
    def capture_nodes(self) -> Iterator[list[Node]]:
        self._value_numbers = self._value_numbers.new_child()
        try:
            with super().capture_nodes() as nodes:
                yield nodes
        finally:
            self._value_numbers = self._value_numbers.parents

    def share_value(self, expr: Expr, limit: int = _MAX_DUPLICATED_SIZE) -> Expr:
        """Return `expr` for repeated use, assigned to a temporary if it has more than `limit`
        nodes.
        """
        return (
            expr
            if isinstance(expr, Memlet) or count_subexpressions(expr) <= limit
            else self.copy_to_temporary(expr)
        )

    def emit_check(self, condition: Expr, error_type: Value, message: str, *details: Expr) -> None:
        """Emit code that raises `error_type` unless `condition` holds. `message` is formatted with
        `details`.
        """
        if self.constraints.prove_or_guard(condition):
            return
        with self.capture_nodes() as failure_nodes:
            self.emit_raise(error_type, message, *details)
        self.emit(Branch(build.negate(condition), tuple(failure_nodes), (), self.loc))
        self.constraints.add_assumption(condition)

    def emit_raise(self, error_type: Value, message: str, *details: Expr) -> None:
        slots = tuple(
            Var(f"detail#{index}{expr.type}", expr.type) for index, expr in enumerate(details)
        )
        for slot, detail in zip(slots, details, strict=True):
            self.emit_assignment(slot, detail)
        self.emit_assignment(
            EXCEPTION_CODE,
            self._register_raise_site(RaiseSite(error_type, message, slots, self.loc)),
        )
        self.emit(Exit(RAISE_LABEL, self.loc))

    def _register_raise_site(self, site: RaiseSite) -> Const:
        self.raise_sites.append(site)
        return Const(len(self.raise_sites), Type.I32)

    def emit_deferred_check(
        self, condition: Expr, error_type: type[Exception], message: str
    ) -> None:
        """Emit a check of `condition` that raises `error_type` only after the enclosing `for` loop
        ends.

        This is for arithmetic errors, after which execution can safely continue. A loop with an
        early exit can be neither parallelized nor vectorized.
        """
        if not self.in_counted_loop:
            self.emit_check(condition, error_type, message)
        elif not self.constraints.prove_or_guard(condition):
            self._defer_error(condition, RaiseSite(error_type, message, (), self.loc))

    def emit_while_check(self, condition: Expr, error_type: type[Exception], message: str) -> None:
        """Emit a deferred check of `condition` whose failure also ends a `while` loop inside the
        `for` loop.
        """
        if not (loop := self._inner_while):
            self.emit_deferred_check(condition, error_type, message)
        elif not self.constraints.prove_or_guard(condition):
            loop.exception = RaiseSite(error_type, message, (), self.loc)
            has_failed = build.cast(build.negate(condition), Type.I64)
            self.emit_assignment(
                loop.failure_flag, build.op("bitor", (loop.failure_flag, has_failed), Type.I64)
            )

    def get_while_failure_flag(self) -> Var | None:
        """Return the flag that must end the current `while` loop once it is nonzero, if there is
        one.
        """
        loop = self._inner_while
        return loop.failure_flag if loop and loop.exception else None

    def _defer_error(self, condition: Expr, site: RaiseSite) -> None:
        code = build.select(condition, Const(0, Type.I32), self._register_raise_site(site))
        self.emit_assignment(_DEFERRED_CODE, build.maximum(_DEFERRED_CODE, code))
        self._has_deferred_error = True

    @contextmanager
    def enter_source_loop(self, is_counted: bool, has_else: bool) -> Iterator[None]:
        """Track the deferred checks of the source loop that the block translates, and raise their
        errors after it.

        `is_counted` is true for a `for` loop, and `has_else` for a loop with an `else` clause.
        """
        is_in_counted_loop = self.in_counted_loop
        had_deferred_error = self._has_deferred_error
        outer_while = self._inner_while
        self.in_counted_loop, self._has_deferred_error = is_counted, False
        is_inner_while = is_in_counted_loop and not (is_counted or has_else)
        loop = self._inner_while = (
            _InnerWhile(self.create_variable("fault", Type.I64)) if is_inner_while else None
        )
        placeholder = self.emit_placeholder()
        self.replacements[placeholder] = ()
        self.loop_depth += 1
        try:
            yield
        finally:
            self.loop_depth -= 1
            self.in_counted_loop, self._inner_while = is_in_counted_loop, outer_while
        if loop and loop.exception:
            self.replacements[placeholder] = (Tasklet(loop.failure_flag, build.ZERO, self.loc),)
            self._defer_error(build.compare("eq", loop.failure_flag, build.ZERO), loop.exception)
        if self._has_deferred_error and not is_in_counted_loop:
            self.replacements[placeholder] = (
                Tasklet(_DEFERRED_CODE, Const(0, Type.I32), self.loc),
            )
            raise_nodes = (
                Tasklet(EXCEPTION_CODE, _DEFERRED_CODE, self.loc),
                Exit(RAISE_LABEL, self.loc),
            )
            self.emit(Branch(build.cast_to_bool(_DEFERRED_CODE), raise_nodes, (), self.loc))
        self._has_deferred_error = had_deferred_error or (
            is_in_counted_loop and self._has_deferred_error
        )

    def create_indices(self, count: int) -> tuple[Var, ...]:
        return tuple(self.create_variable("ijklmn"[axis % 6], Type.I64) for axis in range(count))

    def emit_loop_nest(
        self, indices: Sequence[Var], shape: Sequence[Expr], body: Sequence[Node], is_map: bool
    ) -> None:
        schedule, nodes = Schedule.PARALLEL if is_map else Schedule.SEQUENTIAL, tuple(body)
        for index, extent in reversed(list(zip(indices, shape, strict=True))):
            if extent == build.ONE:
                nodes = substitute_in_body(nodes, {index: build.ZERO})
            else:
                nodes = (Loop(index, build.ZERO, extent, nodes, self.loc, schedule),)
        self.emit(*nodes)

    def emit_for_each(
        self, shape: Sequence[Expr], emit_body: Callable[[Shape], object], is_map: bool
    ) -> None:
        indices = self.create_indices(len(shape))
        with self.capture_nodes() as body:
            emit_body(indices)
        self.emit_loop_nest(indices, shape, body, is_map)

    def create_buffer(self, name: str | Var, shape: Shape, strides: Shape, type: Type) -> Buffer:
        pointer = name if isinstance(name, Var) else self.create_variable(name, Type.PTR)
        self.buffers[pointer] = Buffer(pointer, shape, strides, type)
        return self.buffers[pointer]

    def allocate_array(
        self, name: str, shape: Shape, type: Type, order: Sequence[int] = ()
    ) -> Array:
        """Allocate an array of `shape` and `type`, with its axes in `order` from outermost to
        innermost.

        If `name` is empty, the array is named after the variable being assigned.
        """
        order = list(order or range(len(shape)))
        self._check_size(shape, type)
        memory_shape = tuple(shape[axis] for axis in order)
        buffer = self.create_buffer(
            name or self.target_name or "array",
            memory_shape,
            compute_dense_strides(memory_shape, type),
            type,
        )
        self.allocations[self.emit_placeholder()] = buffer
        return create_view(buffer).permute_axes([order.index(axis) for axis in range(len(shape))])

    def _check_size(self, shape: Shape, type: Type) -> None:
        if not self.constraints.prove_or_guard(
            compare_le(multiply_extents(shape), Const(self._memory_limit // type.size))
        ):
            byte_count = multiply_as_floats((Const(type.size), *shape))
            is_within_limit = compare_le(byte_count, build.real(self._memory_limit))
            self.emit_check(
                is_within_limit,
                MemoryError,
                "Unable to allocate {0:.0f} bytes for an array",
                byte_count,
            )

    def record_store(self, target: Array) -> None:
        assert target.buffer
        if target.is_read_only:
            raise TranslationError(READ_ONLY_MESSAGE, ValueError)
        if target.buffer.store_error:
            self.has_refused_store = True
            raise target.buffer.store_error
        for buffer in target.buffer.alias_set:
            buffer.is_written = True


def find_loop_order(indices: Sequence[Var], body: Sequence[Node], value: Expr) -> list[int]:
    """Return the axes of `indices` in the memory order of the first access in `body` or `value`
    that uses all of them.
    """
    nodes = (*body, Tasklet(Var("value", value.type), value, Location("", 0, 0)))
    for memlet, _ in (access for node in nodes for access in get_direct_memlets(node)):
        if variables(memlet).issuperset(indices):
            depths = [
                max(
                    depth
                    for depth, step in enumerate(memlet.indices)
                    if index in variables(step.value)
                )
                for index in indices
            ]
            return sorted(range(len(indices)), key=depths.__getitem__)
    return list(range(len(indices)))


def _is_literal(expr: Expr) -> bool:
    is_pair = isinstance(expr, Op) and expr.name == "complex"
    return all(
        isinstance(x, Const | FloatConst) for x in (get_operands(expr) if is_pair else [expr])
    )


def _has_only_integer_vars(expr: Expr) -> bool:
    return all(var.type is Type.I64 for var in variables(expr))


def _is_analyzable(expr: Expr) -> bool:
    """Return whether `expr` is a small polynomial, which the analyses handle better than a
    temporary.
    """
    return count_subexpressions(expr) < 60 and all(
        map(_is_analyzable_atom, Poly.from_value(expr).atoms)
    )


def _is_analyzable_atom(atom: Expr) -> bool:
    match atom:
        case Op(name="floordiv" | "rem", args=(dividend, Const())):
            return _is_analyzable(dividend)
    return isinstance(atom, Var)


def escape_braces(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")
