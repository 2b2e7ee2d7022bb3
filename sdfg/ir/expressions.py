"""Typed expression trees. They have no side effects, and every conversion is explicit."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntFlag
from functools import cached_property
from operator import is_
from typing import assert_never

from sdfg.ir.analysis_cache import cache_analysis
from sdfg.ir.types import Type


class OpFlags(IntFlag):
    """The overflow and fast-math flags of one operation."""

    NONE = 0
    WRAPS = 1  # An integer result is taken modulo its type. Without this, it is known to fit.
    CONTRACT = 2  # A product may be fused with a sum.
    REASSOCIATE = 4  # A sum may be reordered.
    PLAIN_COMPLEX = 8  # A complex product or quotient does not recover infinities from NaNs.
    NO_ERRNO = 16  # Nothing depends on whether a math function sets errno.
    VECTOR_MATH = 32  # A math function may come from the vector library, which rounds otherwise.
    UNFOLDED = 64  # A math function is left to libm, though an operand turns out to be constant.
    # With VECTOR_MATH: an extra i32 operand selects the function's version in glibc. 0 is the
    # scalar one, and 1 to 4 are those for SSE, AVX, AVX2 and AVX-512.
    HOST_VARIANT = 128
    CALLER_VARIANT = 256  # Inlining gives a math function the `variant` of the call, if it has one.
    OPAQUE_OPERANDS = 512  # A math function is called even if some operands turn out constant.


@dataclass(frozen=True)
class Const:
    """An integer, a boolean or a null pointer."""

    value: int
    type: Type = Type.I64


@dataclass(frozen=True)
class FloatConst:
    """A floating-point constant, kept as a C literal so that -0.0 differs from 0.0."""

    stored_tag = "Real"

    literal: str
    type: Type


@dataclass(frozen=True)
class Var:
    """A scalar that no pointer can reach, or the address of a named object.

    The user's name comes first; anything after a `#` only makes the name unique.
    """

    name: str
    type: Type = Type.I64

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def shown(self) -> str:
        return self.name.partition("#")[0]


@dataclass(frozen=True)
class Index:
    """A step of `value` elements, each `stride` bytes long."""

    value: Expr
    stride: Expr


@dataclass(frozen=True)
class Field:
    """A step of a fixed number of bytes."""

    offset: int
    name: str = ""


@dataclass(frozen=True)
class Memlet:
    """One element in memory: `base` followed along `path`. As an expression, it is a load.

    The link stage fills in `container`. Memlets of different containers never overlap where one
    of them is written, and those of one container have the same strides.
    """

    base: Expr
    path: tuple[Index | Field, ...]
    type: Type
    container: str = ""
    source_text: str = field(default="", compare=False)  # For the report.

    @cached_property
    def _hash(self) -> int:
        return hash((self.base, self.path, self.type))

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def indices(self) -> tuple[Index, ...]:
        return tuple(step for step in self.path if isinstance(step, Index))

    @cached_property
    def offset(self) -> int:
        return sum(step.offset for step in self.path if isinstance(step, Field))


@dataclass(frozen=True)
class Address:
    """The pointer `base` followed along `path`."""

    base: Expr
    path: tuple[Index | Field, ...]

    @property
    def type(self) -> Type:
        return Type.PTR


@dataclass(frozen=True)
class Op:
    """One of `operations.OPERATIONS`, applied to `args`."""

    name: str
    args: tuple[Expr, ...]
    type: Type
    flags: OpFlags = OpFlags.NONE

    @cached_property
    def _hash(self) -> int:
        return hash((self.name, self.args, self.type, self.flags))

    def __hash__(self) -> int:
        return self._hash

    @property
    def wraps(self) -> bool:
        return OpFlags.WRAPS in self.flags

    @property
    def value_args(self) -> tuple[Expr, ...]:
        """`args` without the operand that selects a variant."""
        return self.args[:-1] if OpFlags.HOST_VARIANT in self.flags else self.args


Expr = Const | FloatConst | Var | Memlet | Address | Op
Step = Index | Field


def get_operands(expr: Expr) -> tuple[Expr, ...]:
    match expr:
        case Op():
            return expr.args
        case Const() | FloatConst() | Var():
            return ()
        case Memlet() | Address():
            operands = [expr.base]
            for step in expr.path:
                if isinstance(step, Index):
                    operands += (step.value, step.stride)
            return tuple(operands)
        case _:
            assert_never(expr)


def map_operands(expr: Expr, transform: Callable[[Expr], Expr]) -> Expr:
    """Return `expr` with `transform` applied to each direct operand."""
    match expr:
        case Op():
            args = tuple(map(transform, expr.args))
            is_unchanged = all(map(is_, args, expr.args, strict=True))
            return expr if is_unchanged else Op(expr.name, args, expr.type, expr.flags)
        case Const() | FloatConst() | Var():
            return expr
        case Memlet() | Address():
            path = tuple([_map_step(step, transform) for step in expr.path])
            base = transform(expr.base)
            is_unchanged = base is expr.base and all(map(is_, path, expr.path, strict=True))
            if is_unchanged:
                return expr
            if isinstance(expr, Address):
                return Address(base, path)
            return Memlet(base, path, expr.type, expr.container, expr.source_text)
        case _:
            assert_never(expr)


def _map_step(step: Step, transform: Callable[[Expr], Expr]) -> Step:
    if isinstance(step, Field):
        return step
    value, stride = transform(step.value), transform(step.stride)
    return step if value is step.value and stride is step.stride else Index(value, stride)


def walk_subexpressions(expr: Expr) -> Iterator[Expr]:
    """Yield `expr` and all its subexpressions in preorder."""
    stack = [expr]
    while stack:
        current = stack.pop()
        yield current
        stack.extend(reversed(get_operands(current)))


@cache_analysis
def variables(expr: Expr) -> frozenset[Var]:
    """Return the variables that occur in `expr`."""
    if isinstance(expr, Var):
        return frozenset({expr})
    return frozenset[Var]().union(*map(variables, get_operands(expr)))


def collect_loads(expr: Expr) -> list[Memlet]:
    """Return the memlets that `expr` loads, in preorder."""
    loads, stack = [], [expr]
    while stack:
        if has_load(current := stack.pop()):
            if isinstance(current, Memlet):
                loads.append(current)
            stack += get_operands(current)[::-1]
    return loads


@cache_analysis
def has_load(expr: Expr) -> bool:
    return isinstance(expr, Memlet) or any(map(has_load, get_operands(expr)))


@cache_analysis
def count_subexpressions(expr: Expr) -> int:
    return 1 + sum(map(count_subexpressions, get_operands(expr)))


def replace_subexpressions(expr: Expr, replacements: Mapping[Expr, Expr]) -> Expr:
    """Return `expr` with the keys of `replacements` replaced, outermost first and without
    folding."""
    if expr in replacements:
        return replacements[expr]
    return map_operands(expr, lambda operand: replace_subexpressions(operand, replacements))
