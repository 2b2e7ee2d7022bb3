"""The symbolic values that a kernel's expressions evaluate to during translation.

A value is an instance of one of these classes, a compile-time constant, or a tuple of values.
"""

import ast
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from math import inf
from typing import Any

import numpy as np

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Index, Memlet, Op, Var
from sdfg.ir.types import Type
from sdfg.passes.symbolic.polynomial import simplify_index
from sdfg.python_frontend.dtypes import PYTHON_TYPES, get_ir_type
from sdfg.python_frontend.errors import TranslationError, create_unsupported_error

type Value = Any
type Shape = tuple[Expr, ...]
type Interval = tuple[float, float]

# The limit of an extent, and of an integer argument in size constraints. Their sums cannot wrap.
MAX_EXTENT = 1 << 48

creation_counter = count()


@dataclass(frozen=True)
class Variant:
    """The type and interval of a number on the paths where `condition` holds. A constant has a
    `literal`.
    """

    type: Type
    is_weak: bool
    subclass: Any
    interval: Interval
    literal: str | None
    condition: Expr = build.TRUE

    @property
    def type_key(self) -> tuple[Type, bool, Any]:
        return self.type, self.is_weak, self.subclass


@dataclass(frozen=True, eq=False)
class Scalar:
    """A number. If `is_weak`, it is a Python number, which NumPy promotes to the other operand's
    type.
    """

    expr: Expr
    is_weak: bool = False
    bounds: Interval | None = None  # Set if narrower than the type's range. NaN is not excluded.
    subclass: Any = None  # The class, if it is a subclass of a Python number, such as an IntEnum.
    variants: tuple[Variant, ...] = ()  # Set if the type is path-dependent. See variants.py.

    @property
    def type(self) -> Type:
        return self.expr.type

    @property
    def interval(self) -> Interval:
        if isinstance(self.expr, Const):
            return self.expr.value, self.expr.value
        type_range = (
            (self.type.min_value, self.type.max_value) if self.type.is_integer else (-inf, inf)
        )
        return self.bounds or type_range


@dataclass(eq=False)
class Buffer:
    """A container: memory with one shape and strides. Dimensions are ordered from outermost to
    innermost.
    """

    pointer: Var
    shape: Shape
    strides: Shape
    type: Type
    aliases: set[Buffer] = field(default_factory=set)  # The buffers that may share its memory.
    overlaps_itself: bool = False
    is_argument: bool = False
    broadcast_dimensions: frozenset[int] = frozenset()  # The dimensions with stride 0.
    is_written: bool = False
    escapes: bool = False  # Whether the buffer outlives the block that allocates it.
    store_error: TranslationError | None = None  # The error that a store raises.
    creation_index: int = field(default_factory=creation_counter.__next__)

    def create_memlet(self, subscripts: Sequence[Expr]) -> Memlet:
        path = list(map(Index, map(simplify_index, subscripts), self.strides, strict=True))
        # The analyses require a unit stride last.
        if not path or path[-1].stride != Const(self.type.size):
            path.append(Index(build.ZERO, Const(self.type.size)))
        return Memlet(self.pointer, tuple(path), self.type, self.pointer.name)

    @property
    def alias_set(self) -> set[Buffer]:
        return {self, *self.aliases}

    def add_alias(self, other: Buffer) -> None:
        self.aliases.add(other)
        other.aliases.add(self)


@dataclass(frozen=True, eq=False)
class Array:
    """An array, as a function `get_element` from indices to elements, which may emit statements.

    A view of a `buffer` returns memlets. Any other array is lazy: it has no memory, and must be
    used or materialized before its operands change. `cost` is then the cost of computing one
    element, and `get_subscripts` gives an element's position in the array that NumPy would have
    allocated.
    """

    shape: Shape
    type: Type
    get_element: Callable[[Shape], Expr]
    buffer: Buffer | None = None
    cost: int = 0
    get_subscripts: Callable[[Shape], Shape] = tuple
    is_read_only: bool = False
    is_gapless: Expr = build.TRUE  # False for a strided slice of a lazy array.

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Expr:
        return multiply_extents(self.shape)

    def locate_element(self, indices: Shape) -> Shape:
        """Return the memory subscripts of the element at `indices`, from outermost to innermost."""
        if self.buffer and isinstance(memlet := self.get_element(indices), Memlet):
            broadcast_dimensions = self.buffer.broadcast_dimensions
            return tuple(
                x.value
                for depth, x in enumerate(memlet.indices)
                if depth not in broadcast_dimensions
            )
        return self.get_subscripts(indices)

    def remap_indices(
        self, shape: Sequence[Expr], index_map: Callable[[Shape], Sequence[Expr]]
    ) -> Array:
        """Return an array of `shape` whose element `i` is this array's element `index_map(i)`."""
        return replace(
            self,
            shape=tuple(shape),
            get_element=lambda indices: self.get_element(tuple(index_map(indices))),
            get_subscripts=lambda indices: self.get_subscripts(tuple(index_map(indices))),
        )

    def map_elements(self, type: Type, function: Callable[[Expr], Expr]) -> Array:
        """Return a lazy array of `type`, in the same memory order, that applies `function` to each
        element.
        """
        return Array(
            self.shape,
            type,
            lambda i: function(self.get_element(i)),
            None,
            self.cost,
            self.locate_element,
        )

    def permute_axes(self, axes: Sequence[int]) -> Array:
        positions = [list(axes).index(axis) for axis in range(self.rank)]
        return self.remap_indices(
            [self.shape[axis] for axis in axes], lambda i: [i[p] for p in positions]
        )


@dataclass(frozen=True, eq=False)
class MaskedSelection:
    """A lazy `values[mask]`, which is compacted only if an operation requires it."""

    mask: Array
    values: Array


class ListValue(tuple[Value, ...]):
    """A Python list of fixed length. As an index, it acts as an array and not as a tuple."""


class TupleIterator(tuple[Value, ...]):
    """The result of `zip`, `enumerate` or `reversed` on tuples, which can be consumed only once."""

    # The loop depth at which the iterator was bound to a name; None once that name is read.
    unconsumed_depth: int | None = 0


@dataclass(frozen=True, eq=False)
class CapturedObject:
    """A Python object that the kernel reads, with its index among the inputs. Each member read from
    it is an input too.
    """

    object: Any
    input_index: int


@dataclass(frozen=True, eq=False)
class Closure:
    """A function that is defined inside a kernel."""

    definition: ast.FunctionDef | ast.Lambda
    file: str | None
    lookup_nonlocal: Callable[[str], Value]
    defaults: tuple[Value, ...]


@dataclass(frozen=True, eq=False)
class BoundMethod:
    function: Value
    owner: Value


@dataclass(frozen=True, eq=False)
class IterationRange:
    """The iterable of a `for` loop: `get_item(index)` for each `start <= index < stop`."""

    start: Expr
    stop: Expr
    get_item: Callable[[Expr], Value]
    # For an iterator, the loop depth of its creation. The list is cleared when it is consumed.
    unconsumed_depths: list[int] | None = None

    @property
    def trip_count(self) -> Expr:
        """The number of items, which may be negative for an empty range."""
        return simplify_index(build.sub(self.stop, self.start))


@dataclass(frozen=True, eq=False)
class MaybeUnbound:
    """A variable that has `value` only where the condition `is_bound` holds."""

    value: Value
    is_bound: Expr


def multiply_extents(factors: Sequence[Expr]) -> Expr:
    return simplify_index(build.multiply_all((build.ONE, *factors)))


def multiply_as_floats(factors: Sequence[Expr]) -> Expr:
    """Return the product of `factors` in double precision, which cannot wrap."""
    return build.multiply_all(
        (build.real(1), *(build.cast(factor, Type.F64) for factor in factors))
    )


def compute_dense_strides(shape: Shape, type: Type) -> Shape:
    return tuple(
        multiply_extents((Const(type.size), *shape[axis + 1 :])) for axis in range(len(shape))
    )


def create_view(buffer: Buffer) -> Array:
    return Array(buffer.shape, buffer.type, buffer.create_memlet, buffer)


def wrap_size(size: Expr) -> Value:
    return size.value if isinstance(size, Const) else Scalar(size, True, (0, MAX_EXTENT))


def is_number(value: Value) -> bool:
    return isinstance(value, Scalar | int | float | complex | np.number | np.bool)


def is_static(value: Value) -> bool:
    return not any(
        isinstance(part, Scalar | Array | MaskedSelection) for part in iterate_leaves(value)
    )


def iterate_leaves(value: Value) -> Iterator[Value]:
    if isinstance(value, slice):
        value = (value.start, value.stop, value.step)
    if isinstance(value, tuple):
        for part in value:
            yield from iterate_leaves(part)
    else:
        yield value


def map_leaves(value: Value, function: Callable[[Value], Value]) -> Value:
    if isinstance(value, slice):
        return slice(*map_leaves((value.start, value.stop, value.step), function))
    if type(value) in (tuple, ListValue, TupleIterator):
        return type(value)(map_leaves(part, function) for part in value)
    return function(value)


def create_constant(number: Any, type: Type) -> Expr:
    if type.is_complex:
        parts = (create_constant(part, type.component) for part in (number.real, number.imag))
        return Op("complex", tuple(parts), type)
    if type.is_real:
        with np.errstate(over="ignore"):
            return build.real(np.float32(number) if type is Type.F32 else number, type)
    return Const(int(number), type)


def as_scalar(value: Value) -> Scalar:
    if isinstance(value, Scalar):
        return value
    if isinstance(value, Array) and not value.rank:
        return Scalar(value.get_element(()))
    if not is_number(value):
        raise create_unsupported_error(
            f"{describe_value(value)} where a scalar is required", "pass a single number"
        )
    if isinstance(value, np.generic):
        type, is_weak = get_ir_type(value.dtype), False
    else:
        type = next(t for python_type, t in PYTHON_TYPES.items() if isinstance(value, python_type))
        is_weak = True
    if type is Type.I64 and type.wrap(int(value)) != value:
        if not 0 < value <= Type.U64.max_value:
            raise create_unsupported_error("an integer of more than 64 bits", "write it as a float")
        type = Type.U64
    bounds = (float(value), float(value)) if type.is_real and value == value else None
    subclass = value.__class__ if is_weak and value.__class__ not in PYTHON_TYPES else None
    return Scalar(create_constant(value, type), is_weak, bounds, subclass)


def describe_value(value: Value) -> str:
    match value:
        case Scalar():
            return "a number"
        case Array():
            return f"a {value.rank}-dimensional array"
        case MaskedSelection():
            return "an array"
        case ListValue():
            return "a list"
        case IterationRange() | TupleIterator():
            return "a range or an iterator"
        case Closure():
            return "an inner function"
        case BoundMethod():
            return "a bound method"
        case None:
            return "None"
    return f"a value of type {type(getattr(value, 'object', value)).__name__}"
