"""C types, reduced to the properties that address computation and arithmetic need."""

from collections.abc import Iterator
from ctypes import c_char_p, c_longlong, c_uint
from functools import cached_property

from sdfg.ir.types import Type, get_integer_type
from sdfg.lifting.c.libclang import (
    AstNode,
    Cursor,
    CursorKind,
    TypeHandle,
    bind_function,
    collect_record_fields,
    format_type,
)
from sdfg.lifting.errors import UnsupportedConstruct

_get_canonical_type = bind_function("getCanonicalType", TypeHandle, TypeHandle)
_get_size = bind_function("Type_getSizeOf", c_longlong, TypeHandle)
_get_pointee_type = bind_function("getPointeeType", TypeHandle, TypeHandle)
_get_element_type = bind_function("getElementType", TypeHandle, TypeHandle)
_get_element_count = bind_function("getNumElements", c_longlong, TypeHandle)
_is_volatile = bind_function("isVolatileQualifiedType", c_uint, TypeHandle)
_is_const = bind_function("isConstQualifiedType", c_uint, TypeHandle)
_get_declaration = bind_function("getTypeDeclaration", Cursor, TypeHandle)
_get_enum_integer_type = bind_function("getEnumDeclIntegerType", TypeHandle, Cursor)
_get_member_offset = bind_function("Type_getOffsetOf", c_longlong, TypeHandle, c_char_p)
_get_result_type = bind_function("getResultType", TypeHandle, TypeHandle)

# CXTypeKind
_VOID, _BOOL, _COMPLEX, _POINTER, _RECORD, _ENUM, _ATOMIC = 2, 3, 100, 101, 105, 106, 177
_UNSIGNED, _SIGNED = range(4, 13), range(13, 21)
_NULL_POINTER, _UNPROTOTYPED_FUNCTION, _FUNCTION = 24, 110, 111
_FIXED_ARRAY, _INCOMPLETE_ARRAY, _VARIABLE_ARRAY = 112, 114, 115
_SCALAR_TYPES = {
    _BOOL: Type.BOOL,
    21: Type.F32,
    22: Type.F64,
    23: Type.LONG_DOUBLE,
    _POINTER: Type.PTR,
}

_type_cache: dict[int, CType] = {}


def intern_type(handle: TypeHandle) -> CType:
    # Syntax trees are never freed, so this address identifies one type permanently.
    key = handle.a or 0
    if key not in _type_cache:
        _type_cache[key] = CType(_get_canonical_type(handle))
    return _type_cache[key]


def get_ctype(node: AstNode) -> CType:
    """Return the type of `node`. For a parameter declared as an array, libclang reports the array
    type, not the decayed pointer type.
    """
    return intern_type(node.type_handle)


class CType:
    def __init__(self, handle: TypeHandle) -> None:
        self._handle = handle
        self._offsets: dict[str, int] = {}
        kind = self._kind = handle.kind
        self.is_void = kind == _VOID
        self.is_record = kind == _RECORD
        self.is_function = kind in (_UNPROTOTYPED_FUNCTION, _FUNCTION)
        self.lacks_prototype = kind == _UNPROTOTYPED_FUNCTION
        self.is_array = kind in (_FIXED_ARRAY, _INCOMPLETE_ARRAY, _VARIABLE_ARRAY)
        self.is_variable_array = kind == _VARIABLE_ARRAY
        self.is_pointer = kind == _POINTER or self.is_array

    def __str__(self) -> str:
        return format_type(self._handle)

    @cached_property
    def scalar_type(self) -> Type | None:
        kind = self._kind
        if kind in _UNSIGNED or kind in _SIGNED:
            return get_integer_type(self.size, kind in _SIGNED)
        if kind == _ENUM:
            return intern_type(_get_enum_integer_type(_get_declaration(self._handle))).scalar_type
        if kind == _COMPLEX:
            component_type = intern_type(_get_element_type(self._handle)).scalar_type
            return (
                Type.C64
                if component_type is Type.F32
                else Type.C128
                if component_type is Type.F64
                else None
            )
        return Type.PTR if kind == _NULL_POINTER else _SCALAR_TYPES.get(kind)

    @property
    def value_type(self) -> Type:
        """The IR type of a value of this type. Arrays and records are represented by their
        addresses.
        """
        if self.is_array or self.is_record:
            return Type.PTR
        if self.scalar_type is None:
            raise UnsupportedConstruct(f"it uses the unsupported type {self}")
        return self.scalar_type

    @cached_property
    def size(self) -> int:
        """The size in bytes, or 0 if it is unknown or variable."""
        if self.is_array:
            return self.element_count * self.target.size
        return 1 if self.is_void else max(int(_get_size(self._handle)), 0)

    @cached_property
    def element_count(self) -> int:
        return max(int(_get_element_count(self._handle)), 0) if self._kind == _FIXED_ARRAY else 0

    @cached_property
    def target(self) -> CType:
        """The pointee type of a pointer, or the element type of an array."""
        return intern_type(
            (_get_element_type if self.is_array else _get_pointee_type)(self._handle)
        )

    @property
    def result_type(self) -> CType:
        return intern_type(_get_result_type(self._handle))

    @cached_property
    def variable_extent_count(self) -> int:
        """The number of variable-length dimensions in this type and its pointee or elements."""
        return self.is_variable_array + self.target.variable_extent_count if self.is_pointer else 0

    @cached_property
    def is_volatile(self) -> bool:
        return bool(_is_volatile(self._handle)) or self._kind == _ATOMIC

    @property
    def is_const(self) -> bool:
        return bool(_is_const(self._handle))

    @property
    def is_union(self) -> bool:
        return bool(_get_declaration(self._handle).kind == CursorKind.UNION)

    def get_member_offset(self, member: str) -> int:
        """Return the byte offset of `member`, looking through anonymous members, which libclang
        omits from a member access.
        """
        if member not in self._offsets:
            self._offsets[member] = _get_member_offset(self._handle, member.encode())
        if self._offsets[member] < 0:
            raise UnsupportedConstruct(f"the offset of the member {member} in {self} is unknown")
        return self._offsets[member] // 8

    def iterate_members(self) -> Iterator[tuple[int, str, CType]]:
        """Yield the offset, name and type of each array element or record field."""
        if self.is_array:
            for index in range(self.element_count):
                yield index * self.target.size, "", self.target
            return
        for member in collect_record_fields(self._handle):
            if member.is_bit_field:
                raise UnsupportedConstruct(f"it uses the bit-field {member.name}")
            yield member.field_offset, member.name, get_ctype(member)

    def flatten_to_scalars(self) -> list[tuple[int, str, Type]]:
        """Return the offsets, names and types of scalars that cover every byte of this type once,
        including padding.
        """
        if self.is_volatile:
            raise UnsupportedConstruct(f"it copies an object of the volatile or atomic type {self}")
        if not (self.is_array or self.is_record):
            return [(0, "", self.value_type)]
        scalars: list[tuple[int, str, Type]] = []
        end = 0
        for offset, name, member in (
            () if self.is_record and self.is_union else self.iterate_members()
        ):
            scalars += _split_into_integers(end, offset)
            scalars += [
                (offset + inner_offset, inner_name or name, type)
                for inner_offset, inner_name, type in member.flatten_to_scalars()
            ]
            end = offset + member.size
        return scalars + _split_into_integers(end, self.size)


def _split_into_integers(start: int, stop: int) -> list[tuple[int, str, Type]]:
    scalars = []
    while start < stop:
        size = next(n for n in (8, 4, 2, 1) if start % n == 0 and start + n <= stop)
        scalars.append((start, "", get_integer_type(size, signed=False)))
        start += size
    return scalars


def promote_integer(type: Type) -> Type:
    return Type.I32 if type.is_integer and type.size < 4 else type


def compute_common_type(left: Type, right: Type) -> Type:
    """Return the result type of C's usual arithmetic conversions on `left` and `right`."""
    if not (left.is_floating or right.is_floating):
        return max(
            promote_integer(left),
            promote_integer(right),
            key=lambda type: (type.size, not type.is_signed),
        )
    component_type = max(
        left.component, right.component, key=lambda type: (type.is_real, type.size)
    )
    if not (left.is_complex or right.is_complex):
        return component_type
    if component_type is Type.LONG_DOUBLE:
        raise UnsupportedConstruct("it uses the unsupported type long double complex")
    return Type.C64 if component_type is Type.F32 else Type.C128
