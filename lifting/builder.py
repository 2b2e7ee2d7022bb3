"""The IR builder, which collects the nodes of one function while a front end lifts it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, FloatConst, Memlet, OpFlags, Var
from sdfg.ir.nodes import Allocate, Block, Body, Location, Loop, Node, Opaque, Tasklet, While
from sdfg.ir.sync_hooks import MemoryRange, refine_opaque_effects
from sdfg.ir.types import Type
from sdfg.ir.walk import collect_exit_labels
from sdfg.lifting.errors import UnsupportedConstruct


def get_math_flags(name: str, type: Type, vector_math: frozenset[str]) -> OpFlags:
    """Return the flags of the math operation `name` on `type`. `vector_math` holds the C names of
    the functions that the host compiler vectorizes.
    """
    c_name = {Type.F32: name + "f", Type.F64: name}.get(type)
    return OpFlags.VECTOR_MATH if c_name in vector_math else OpFlags.NONE


def create_placeholder_loop(opaque: Node, loc: Location) -> While:
    """Return a loop that never runs, in place of the source loop at `loc` that was not lifted. The
    report lists it with the reason of `opaque`."""
    return While(build.FALSE, (opaque,), loc)


class Builder:
    def __init__(self, loc: Location) -> None:
        self.loc = loc  # The source location of newly emitted nodes.
        self.nodes: list[Node] = []
        self.passes_array = False  # Whether a call in the current statement passes an array.
        self._objects: list[tuple[Var, int]] = []
        self._temporaries: set[Var] = set()
        self._name_counter = count(1)

    def create_name(self, name: str) -> str:
        return f"{name}#{next(self._name_counter)}"

    def create_variable(self, name: str, type: Type) -> Var:
        return Var(self.create_name(name), type)

    def emit(self, *nodes: Node) -> None:
        self.nodes += nodes

    def emit_assignment(self, target: Var | Memlet, value: Expr) -> None:
        self.emit(Tasklet(target, value, self.loc))

    def create_initialized_variable(self, name: str, value: Expr) -> Var:
        """Return a new variable with a unique name based on `name`, and assign `value` to it."""
        var = self.create_variable(name, value.type)
        self.emit_assignment(var, value)
        return var

    def copy_to_temporary(self, value: Expr) -> Expr:
        """Assign `value` to a new variable and return it, so that later assignments cannot change
        the result. A constant is returned as it is.
        """
        if isinstance(value, Const | FloatConst):
            return value
        temporary = self.create_initialized_variable("tmp", value)
        self._temporaries.add(temporary)
        return temporary

    @contextmanager
    def capture_nodes(self) -> Iterator[list[Node]]:
        """Redirect the nodes emitted inside the `with` block to the yielded list."""
        outer_nodes, self.nodes = self.nodes, []
        try:
            yield self.nodes
        finally:
            self.nodes = outer_nodes

    def limit_opaque_effects(
        self, get_operands: Callable[[], Iterable[Expr | MemoryRange]]
    ) -> None:
        """Record that the last node, if it is opaque, reads only the operands that `get_operands`
        returns. The node stays unchanged if lifting the operands fails or has side effects.
        """
        opaque = self.nodes[-1] if self.nodes else None
        passes_array, object_count = self.passes_array, self.object_count
        if not isinstance(opaque, Opaque):
            return
        with suppress(UnsupportedConstruct):
            with self.capture_nodes() as effects:
                operands = list(get_operands())
            if self.object_count == object_count and all(
                map(self._is_temporary_assignment, effects)
            ):
                self.nodes[-1:] = (
                    *effects,
                    *refine_opaque_effects(opaque, operands, self.create_variable),
                )
        del self._objects[object_count:]
        self.passes_array, self.loc = passes_array, opaque.loc

    def _is_temporary_assignment(self, node: Node) -> bool:
        return isinstance(node, Tasklet) and node.target in self._temporaries

    def build_scope(self, emit_body: Callable[[], object]) -> Body:
        """Return the nodes that `emit_body` emits, wrapped in an `Allocate` for each object that it
        declares.
        """
        outer_objects, self._objects = self._objects, []
        loc = self.loc
        try:
            with self.capture_nodes() as nodes:
                emit_body()
            body = tuple(nodes)
            for pointer, size in reversed(self._objects):
                body = (Allocate(pointer, Const(size), body, loc),)
            return body
        finally:
            self._objects = outer_objects

    def wrap_in_block(self, label: str, body: Body) -> Body:
        """Return `body` in a `Block` named `label`, or unchanged if nothing in it exits there."""
        return (Block(label, body, self.loc),) if label in collect_exit_labels(body) else body

    def declare_object(self, pointer: Var, size: int) -> Var:
        self._objects.append((pointer, size))
        return pointer

    @property
    def object_count(self) -> int:
        """The number of objects declared in the current scope."""
        return len(self._objects)

    def emit_element_loop(self, element_count: Expr, emit_body: Callable[[Var], None]) -> None:
        """Emit a loop of `element_count` iterations, whose body `emit_body` emits for the loop
        index.
        """
        index = self.create_variable("element", Type.I64)
        stop = self.copy_to_temporary(element_count)
        with self.capture_nodes() as body:
            emit_body(index)
        self.emit(Loop(index, build.ZERO, stop, tuple(body), self.loc))
