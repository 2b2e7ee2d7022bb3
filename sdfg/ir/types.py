"""The scalar types. Everything larger is a view of bytes."""

from enum import StrEnum


class Type(StrEnum):
    BOOL = "bool"
    I8 = "i8"
    I16 = "i16"
    I32 = "i32"
    I64 = "i64"
    I128 = "i128"
    U8 = "u8"
    U16 = "u16"
    U32 = "u32"
    U64 = "u64"
    U128 = "u128"
    F32 = "f32"
    F64 = "f64"
    LONG_DOUBLE = "long_double"
    C64 = "c64"
    C128 = "c128"
    PTR = "ptr"

    def __init__(self, name: str) -> None:
        self.is_signed = name[0] == "i"
        self.is_integer = name[0] in "iub"
        self.is_complex = name[0] == "c"
        self.is_real = name[0] in "fl"
        self.is_floating = self.is_real or self.is_complex
        self.size = {"bool": 1, "ptr": 8, "long_double": 16}.get(name) or int(name[1:]) // 8
        bits = 1 if name == "bool" else 8 * self.size
        self.min_value = -(1 << bits - 1) if self.is_signed else 0
        self.max_value = self.min_value + (1 << bits) - 1

    def wrap(self, value: int) -> int:
        """Return the value of this integer type that equals `value` modulo the type's range."""
        return (value - self.min_value) % (self.max_value - self.min_value + 1) + self.min_value

    def can_represent(self, other: Type) -> bool:
        """Return whether this type can represent every value of the integer type `other`."""
        return self.min_value <= other.min_value and other.max_value <= self.max_value

    @property
    def component(self) -> Type:
        """The type of the real and the imaginary part."""
        return {Type.C64: Type.F32, Type.C128: Type.F64}.get(self, self)


def get_integer_type(size: int, signed: bool) -> Type:
    return Type(f"{'i' if signed else 'u'}{8 * size}")


# The C name of each type, in hooks and in generated code.
C_TYPE_NAMES = {
    Type.BOOL: "_Bool",
    Type.I8: "signed char",
    Type.I16: "short",
    Type.I32: "int",
    Type.I64: "long",
    Type.I128: "__int128",
    Type.U8: "unsigned char",
    Type.U16: "unsigned short",
    Type.U32: "unsigned",
    Type.U64: "unsigned long",
    Type.U128: "unsigned __int128",
    Type.F32: "float",
    Type.F64: "double",
    Type.LONG_DOUBLE: "long double",
    Type.C64: "float _Complex",
    Type.C128: "double _Complex",
    Type.PTR: "void *",
}

# A hook's frame is an array of these, one for each variable that it passes.
SLOT_BYTES = 16
C_SLOT = "union { " + " ".join(f"{c} as_{t};" for t, c in C_TYPE_NAMES.items()) + " }"
