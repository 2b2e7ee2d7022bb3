"""Lazy array expressions, represented as functions from indices to scalars. They need no memory."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Memlet, OpFlags, collect_loads, variables
from sdfg.ir.sync_hooks import MemoryRange
from sdfg.ir.types import Type
from sdfg.lifting.errors import UnsupportedConstruct
from sdfg.lifting.fortran.lowering.context import Extents, ProcedureContext

Indices = Sequence[Expr]  # Zero-based, in Fortran's dimension order.
MAX_TABLE_SIZE = 64


@dataclass(frozen=True)
class Footprint:
    """The memory that an expression reads or a statement writes, in enough detail to decide whether
    an assignment needs a temporary.

    The rules are gfortran's. It never creates a temporary for the overlap of an ASSOCIATE name with
    its selector, although the standard requires one, and it stores the elements in array element
    order.
    """

    path: tuple[Hashable, ...]  # The variable and its components; empty for unknown memory.
    is_aliased: bool = False  # A pointer or a target.
    is_pointer: bool = False  # May alias any target.
    is_equivalenced: bool = False
    mapping: Hashable = None  # Equal, and not None, where equal indices give the same element.

    def needs_temporary(self, other: Footprint) -> bool:
        if self.mapping is not None and self.mapping == other.mapping:
            return False
        return (
            all(left == right for left, right in zip(self.path, other.path, strict=False))
            or (self.is_equivalenced and other.is_equivalenced)
            or (self.is_aliased and other.is_aliased and (self.is_pointer or other.is_pointer))
        )


@dataclass(frozen=True)
class Array:
    extents: Extents
    get_element: Callable[[Indices], Expr]  # This may emit nodes.
    reads: tuple[Footprint, ...] = ()
    is_expensive: bool = False  # Computing one element needs a loop.

    def remap_elements(
        self, extents: Extents, get_element: Callable[[Indices], Expr], *other_sources: Value
    ) -> Array:
        """Return an array of `extents` whose elements `get_element` reads from arbitrary indices of
        this array and of `other_sources`.
        """
        sources = [value for value in (self, *other_sources) if isinstance(value, Array)]
        reads = (replace(read, mapping=None) for source in sources for read in source.reads)
        return Array(
            extents, get_element, tuple(reads), any(source.is_expensive for source in sources)
        )


Value = Expr | Array


def require_scalar(value: Value | None) -> Expr:
    if value is None or isinstance(value, Array):
        raise UnsupportedConstruct("it uses an array where only a scalar is supported")
    return value


def require_array(value: Value | None) -> Array:
    if not isinstance(value, Array):
        raise UnsupportedConstruct("it uses a scalar where only an array is supported")
    return value


def get_element(value: Value, indices: Indices) -> Expr:
    return value.get_element(indices) if isinstance(value, Array) else value


def compute_trip_count(start: Expr, stop: Expr, step: Expr) -> Expr:
    """Return the trip count from `start` to `stop` inclusive by `step`, which may be negative. The
    divisor is always positive, so a region may evaluate it speculatively.
    """
    start, stop, step = (build.cast(bound, Type.I64) for bound in (start, stop, step))
    is_forward = build.compare("gt", step, build.ZERO)
    span = build.select(is_forward, build.sub(stop, start), build.sub(start, stop))
    stride = build.maximum(build.op("abs", (step,), Type.I64), 1)
    return build.op("div", (build.add(span, stride), stride), Type.I64)


def merge_extents(*extents: Extents) -> Extents:
    if len(ranks := sorted({len(operand_extents) for operand_extents in extents})) > 1:
        raise UnsupportedConstruct(f"it combines arrays of ranks {ranks[0]} and {ranks[-1]}")
    return tuple(sum(dimension, ()) for dimension in zip(*extents, strict=True))


def map_elementwise(
    context: ProcedureContext, function: Callable[..., Expr], *values: Value
) -> Value:
    """Apply `function` to `values` element by element, lazily if any is an array. Scalar operands
    are evaluated once, before any element is stored.
    """
    arrays = [value for value in values if isinstance(value, Array)]
    if not arrays:
        return function(*values)
    operands = [
        value if isinstance(value, Array) else context.copy_to_temporary(value) for value in values
    ]
    return Array(
        merge_extents(*(array.extents for array in arrays)),
        lambda indices: function(*(get_element(operand, indices) for operand in operands)),
        tuple(read for array in arrays for read in array.reads),
        any(array.is_expensive for array in arrays),
    )


def infer_element_type(context: ProcedureContext, value: Value) -> Type:
    if not isinstance(value, Array):
        return value.type
    with context.capture_nodes():
        return value.get_element([build.ZERO] * len(value.extents)).type


def compute_address_range(context: ProcedureContext, variable: Array) -> MemoryRange:
    """Return the address range that contains all elements of `variable`, a whole array or an array
    section.
    """
    indices = [context.create_variable("index", Type.I64) for _ in variable.extents]
    memlet, origin = variable.get_element(indices), dict.fromkeys(indices, build.ZERO)
    if not isinstance(memlet, Memlet) or any(
        variables(load) & {*indices} for load in collect_loads(memlet)[1:]
    ):
        raise UnsupportedConstruct("it has a vector subscript")
    address = build.cast(build.address(memlet.base, memlet.path), Type.I64)
    low = first_address = build.substitute(address, origin)
    size: Expr = Const(memlet.type.size)
    for index, (extent, *_) in zip(indices, variable.extents, strict=True):
        last_address = build.substitute(address, {**origin, index: build.sub(extent, 1)})
        span = build.op("sub", (last_address, first_address), Type.I64, OpFlags.WRAPS)
        low = build.add(low, build.minimum(span, 0))
        size = build.add(size, build.op("abs", (span,), Type.I64))
    return MemoryRange(build.cast(low, Type.PTR), size)


def build_table_lookup(items: Sequence[Expr], index: Expr) -> Expr:
    """Return a chain of selects that yields `items[index]`. It folds for a constant `index`."""
    if len(items) > MAX_TABLE_SIZE:
        raise UnsupportedConstruct(
            f"it uses an array constant of more than {MAX_TABLE_SIZE} elements"
        )
    result = items[-1]
    if len(set(items)) == 1:
        return result
    for item_index in reversed(range(len(items) - 1)):
        result = build.select(
            build.compare("eq", index, Const(item_index)), items[item_index], result
        )
    return result


class Buffer:
    """A contiguous temporary array, which is live until the end of the current scope."""

    def __init__(
        self, context: ProcedureContext, name: str, type: Type, extents: Sequence[Expr]
    ) -> None:
        self.pointer = context.create_variable(name, Type.PTR)
        self.type = type
        self.extents = extents
        self.strides: list[Expr] = []  # In elements.
        stride = size = build.cast(build.ONE, Type.I64)
        for extent in extents:
            self.strides.append(stride)
            stride, size = build.mul(stride, extent), build.mul(size, build.maximum(extent, 0))
        context.allocate_memory(self.pointer, build.mul(size, type.size))

    def get_element(self, indices: Indices) -> Memlet:
        subscripts = reversed(list(zip(indices, self.strides, strict=True)))
        return build.array_element(self.pointer, self.type, *subscripts)

    @property
    def array(self) -> Array:
        return Array(tuple((extent,) for extent in self.extents), self.get_element)


def store_in_buffer(context: ProcedureContext, array: Array, type: Type | None = None) -> Buffer:
    extents = context.unify_extents(array.extents)
    buffer = Buffer(context, "temporary", type or infer_element_type(context, array), extents)
    context.emit_loop_nest(
        extents,
        lambda indices: context.emit_assignment(
            buffer.get_element(indices), build.cast(array.get_element(indices), buffer.type)
        ),
    )
    return buffer


def materialize_if_expensive(context: ProcedureContext, value: Value | None) -> Array:
    """Return the array `value`, stored in a buffer if its elements are expensive to compute. Use
    this before reading each element many times.
    """
    array = require_array(value)
    return store_in_buffer(context, array).array if array.is_expensive else array
