"""Type annotations that give a kernel a C signature, as in `a: sdfg.f64[N, M]`."""

from dataclasses import dataclass, replace
from typing import Any

from sdfg.ir.types import Type


@dataclass(frozen=True)
class Size:
    """A polynomial in size symbols. Each term is a coefficient and the names of its symbols."""

    terms: tuple[tuple[int, tuple[str, ...]], ...]

    @staticmethod
    def from_value(value: Size | int) -> Size:
        if isinstance(value, Size):
            return value
        if type(value) is not int:
            raise TypeError(f"a size is made of integers and sdfg.symbol(...), not of {value!r}")
        return Size(((value, ()),))

    def __add__(self, other: Size | int) -> Size:
        return Size(self.terms + Size.from_value(other).terms)

    def __mul__(self, other: Size | int) -> Size:
        other_terms = Size.from_value(other).terms
        return Size(tuple((a * b, m + n) for a, m in self.terms for b, n in other_terms))

    def __sub__(self, other: Size | int) -> Size:
        return self + Size.from_value(other) * -1

    def __rsub__(self, other: int) -> Size:
        return self * -1 + other

    __radd__ = __add__
    __rmul__ = __mul__

    @property
    def names(self) -> list[str]:
        return [name for _, names in self.terms for name in names]

    def __repr__(self) -> str:
        products = (
            "*".join(names if coefficient == 1 and names else (str(coefficient), *names))
            for coefficient, names in self.terms
        )
        return " + ".join(products).replace("+ -", "- ")


def symbol(name: str) -> Any:
    """Create the size symbol `name`, whose value the caller of a native kernel passes."""
    if not (isinstance(name, str) and name.isascii() and name.isidentifier()):
        raise ValueError(f"a symbol's name must be an ASCII identifier, which {name!r} is not")
    return Size(((1, (name,)),))


@dataclass(frozen=True)
class Annotation:
    """A scalar type or, if `shape` is not empty, the type of an array in C order."""

    type: Type
    shape: tuple[Size, ...] = ()

    def __getitem__(self, shape: Any) -> Annotation:
        sizes = shape if isinstance(shape, tuple) else (shape,)
        return replace(self, shape=tuple(map(Size.from_value, sizes)))

    def __repr__(self) -> str:
        return f"sdfg.{self.type}" + (f"{list(self.shape)}" if self.shape else "")


i8, i16, i32, i64 = map(Annotation, (Type.I8, Type.I16, Type.I32, Type.I64))
u8, u16, u32, u64 = map(Annotation, (Type.U8, Type.U16, Type.U32, Type.U64))
f32, f64, c64, c128 = map(Annotation, (Type.F32, Type.F64, Type.C64, Type.C128))
boolean = Annotation(Type.BOOL)
