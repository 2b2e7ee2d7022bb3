"""ctypes bindings for the subset of libclang that the lifter needs.

The package's own Python layer lacks operator kinds and constant evaluation, and wraps every call in
checks that would dominate the compile time.
"""

import ctypes
import os
from collections.abc import Iterator
from ctypes import POINTER, byref, c_char_p, c_double, c_int, c_longlong, c_uint, c_void_p
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import clang

from sdfg.ir.abi import is_c_identifier
from sdfg.ir.nodes import Location


class CursorKind(IntEnum):
    """The values of libclang's `CXCursorKind` that the lifter uses."""

    UNION = 3
    ENUM_CONSTANT = 7
    FUNCTION = 8
    VARIABLE = 9
    PARAMETER = 10
    TYPEDEF = 20
    UNEXPOSED_EXPR = 100
    NAME = 101
    MEMBER = 102
    CALL = 103
    INTEGER = 106
    FLOATING = 107
    IMAGINARY = 108
    STRING = 109
    CHARACTER = 110
    PARENTHESES = 111
    UNARY = 112
    SUBSCRIPT = 113
    BINARY = 114
    COMPOUND_ASSIGNMENT = 115
    CONDITIONAL = 116
    CAST = 117
    COMPOUND_LITERAL = 118
    INITIALIZER_LIST = 119
    LABEL_ADDRESS = 120
    STATEMENT_EXPRESSION = 121
    GENERIC = 122
    BOOLEAN = 130
    NULL_POINTER = 131
    SIZEOF = 136
    UNEXPOSED_STATEMENT = 200
    LABEL = 201
    COMPOUND = 202
    CASE = 203
    DEFAULT = 204
    IF = 205
    SWITCH = 206
    WHILE = 207
    DO = 208
    FOR = 209
    GOTO = 210
    COMPUTED_GOTO = 211
    CONTINUE = 212
    BREAK = 213
    RETURN = 214
    ASM = 215
    EMPTY = 230
    DECLARATIONS = 231


LOOP_KINDS = (CursorKind.FOR, CursorKind.WHILE, CursorKind.DO)

# In the order of CXUnaryOperatorKind and CXBinaryOperatorKind.
_UNARY_OPERATORS = "? x++ x-- ++x --x & * + - ~ ! real imag extension".split()  # noqa: SIM905
_BINARY_OPERATORS = (  # noqa: SIM905
    "? .* ->* * / % + - << >> <=> < > <= >= == != & ^ | && || = *= /= %= += -= <<= >>= &= ^= |= ,"
).split()


class Cursor(ctypes.Structure):
    _fields_ = (
        ("kind", c_int),
        ("xdata", c_int),
        ("a", c_void_p),
        ("b", c_void_p),
        ("c", c_void_p),
    )


class TypeHandle(ctypes.Structure):
    _fields_ = (("kind", c_int), ("a", c_void_p), ("b", c_void_p))


class _SourceLocation(ctypes.Structure):
    _fields_ = (("a", c_void_p), ("b", c_void_p), ("raw", c_uint))


class _SourceRange(ctypes.Structure):
    _fields_ = (("a", c_void_p), ("b", c_void_p), ("begin", c_uint), ("end", c_uint))


class _String(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("flags", c_uint))


_Visitor = ctypes.CFUNCTYPE(c_int, Cursor, Cursor, ctypes.py_object)
_FieldVisitor = ctypes.CFUNCTYPE(c_int, Cursor, ctypes.py_object)
_library = ctypes.PyDLL(os.path.join(clang.__path__[0], "native", "libclang.so"))


def bind_function(name: str, result_type: Any, *argument_types: Any) -> Any:
    function = getattr(_library, "clang_" + name)
    function.restype, function.argtypes = result_type, argument_types
    return function


_UINT_POINTER = POINTER(c_uint)
_create_index = bind_function("createIndex", c_void_p, c_int, c_int)
_parse_translation_unit = bind_function(
    "parseTranslationUnit", c_void_p, c_void_p, c_char_p, c_void_p, c_int, c_void_p, c_uint, c_uint
)
_get_root_cursor = bind_function("getTranslationUnitCursor", Cursor, c_void_p)
_get_diagnostic_count = bind_function("getNumDiagnostics", c_uint, c_void_p)
_get_diagnostic = bind_function("getDiagnostic", c_void_p, c_void_p, c_uint)
_get_severity = bind_function("getDiagnosticSeverity", c_int, c_void_p)
_get_diagnostic_location = bind_function("getDiagnosticLocation", _SourceLocation, c_void_p)
_get_diagnostic_text = bind_function("getDiagnosticSpelling", _String, c_void_p)
_get_c_string = bind_function("getCString", c_char_p, _String)
_dispose_string = bind_function("disposeString", None, _String)
_visit_children = bind_function("visitChildren", c_uint, Cursor, _Visitor, ctypes.py_object)
_visit_fields = bind_function(
    "Type_visitFields", c_uint, TypeHandle, _FieldVisitor, ctypes.py_object
)
_get_spelling = bind_function("getCursorSpelling", _String, Cursor)
_get_mangling = bind_function("Cursor_getMangling", _String, Cursor)
_is_inlined = bind_function("Cursor_isFunctionInlined", c_uint, Cursor)
_get_tls_kind = bind_function("getCursorTLSKind", c_int, Cursor)
_get_cursor_type = bind_function("getCursorType", TypeHandle, Cursor)
_get_type_spelling = bind_function("getTypeSpelling", _String, TypeHandle)
_get_extent = bind_function("getCursorExtent", _SourceRange, Cursor)
_get_range_start = bind_function("getRangeStart", _SourceLocation, _SourceRange)
_get_range_end = bind_function("getRangeEnd", _SourceLocation, _SourceRange)
_get_cursor_location = bind_function("getCursorLocation", _SourceLocation, Cursor)
_get_file_location = bind_function(
    "getFileLocation", None, _SourceLocation, c_void_p, c_void_p, c_void_p, _UINT_POINTER
)
_get_presumed_location = bind_function(
    "getPresumedLocation", None, _SourceLocation, POINTER(_String), _UINT_POINTER, _UINT_POINTER
)
_is_in_system_header = bind_function("Location_isInSystemHeader", c_int, _SourceLocation)
_get_referenced = bind_function("getCursorReferenced", Cursor, Cursor)
_get_canonical_cursor = bind_function("getCanonicalCursor", Cursor, Cursor)
_get_semantic_parent = bind_function("getCursorSemanticParent", Cursor, Cursor)
_is_definition = bind_function("isCursorDefinition", c_uint, Cursor)
_get_storage_class = bind_function("Cursor_getStorageClass", c_int, Cursor)
_get_linkage = bind_function("getCursorLinkage", c_int, Cursor)
_get_visibility = bind_function("getCursorVisibility", c_int, Cursor)
_get_initializer = bind_function("Cursor_getVarDeclInitializer", Cursor, Cursor)
_is_bit_field = bind_function("Cursor_isBitField", c_uint, Cursor)
_get_field_offset = bind_function("Cursor_getOffsetOfField", c_longlong, Cursor)
_get_unary_operator = bind_function("getCursorUnaryOperatorKind", c_int, Cursor)
_get_binary_operator = bind_function("getCursorBinaryOperatorKind", c_int, Cursor)
_evaluate_cursor = bind_function("Cursor_Evaluate", c_void_p, Cursor)
_get_result_kind = bind_function("EvalResult_getKind", c_int, c_void_p)
_get_integer_result = bind_function("EvalResult_getAsLongLong", c_longlong, c_void_p)
_get_float_result = bind_function("EvalResult_getAsDouble", c_double, c_void_p)
_dispose_result = bind_function("EvalResult_dispose", None, c_void_p)


def _append_cursor(cursor: Cursor, *arguments: Any) -> int:
    arguments[-1].append(AstNode(cursor))
    return 1  # CXChildVisit_Continue


_CHILD_VISITOR, _FIELD_VISITOR = _Visitor(_append_cursor), _FieldVisitor(_append_cursor)


def _consume_string(string: _String) -> str:
    text = os.fsdecode(_get_c_string(string) or b"")
    _dispose_string(string)
    return text


def _get_byte_offset(location: _SourceLocation) -> int:
    offset = c_uint()
    _get_file_location(location, None, None, None, byref(offset))
    return offset.value


def _convert_location(location: _SourceLocation) -> Location:
    file, line, column = _String(), c_uint(), c_uint()
    _get_presumed_location(location, byref(file), byref(line), byref(column))
    return Location(_consume_string(file), line.value, column.value)


class AstNode:
    """A node of clang's syntax tree."""

    def __init__(self, cursor: Cursor) -> None:
        self.cursor = cursor
        self.kind: int = cursor.kind

    @cached_property
    def children(self) -> list[AstNode]:
        children: list[AstNode] = []
        if self.kind not in (CursorKind.NAME, CursorKind.INTEGER, CursorKind.FLOATING):
            _visit_children(self.cursor, _CHILD_VISITOR, children)
        return children

    def walk_subtree(self) -> Iterator[AstNode]:
        """Yield this node and all its descendants, in source order."""
        stack = [self]
        while stack:
            node = stack.pop()
            yield node
            stack.extend(reversed(node.children))

    @property
    def is_expression(self) -> bool:
        return 100 <= self.kind < 200

    @property
    def is_attribute(self) -> bool:
        return 400 <= self.kind < 500

    @cached_property
    def name(self) -> str:
        return _consume_string(_get_spelling(self.cursor))

    @property
    def type_handle(self) -> TypeHandle:
        handle: TypeHandle = _get_cursor_type(self.cursor)
        return handle

    @cached_property
    def operator(self) -> str:
        if self.kind == CursorKind.UNARY:
            return str(_UNARY_OPERATORS[_get_unary_operator(self.cursor)])
        return str(_BINARY_OPERATORS[_get_binary_operator(self.cursor)])

    @cached_property
    def _range(self) -> _SourceRange:
        extent: _SourceRange = _get_extent(self.cursor)
        return extent

    @cached_property
    def start(self) -> int:
        return _get_byte_offset(_get_range_start(self._range))

    @cached_property
    def end(self) -> int:
        return _get_byte_offset(_get_range_end(self._range))

    @cached_property
    def loc(self) -> Location:
        return _convert_location(_get_cursor_location(self.cursor))

    @cached_property
    def is_implicit_conversion(self) -> bool:
        """Whether this node is an implicit conversion. libclang reports these as unexposed
        expressions, among which only they have the same source range as their operand.
        """
        if self.kind != CursorKind.UNEXPOSED_EXPR or len(self.children) != 1:
            return False
        outer_range, inner_range = self._range, self.children[0]._range
        return bool(outer_range.begin == inner_range.begin and outer_range.end == inner_range.end)

    def strip_wrappers(self) -> AstNode:
        """Return the expression inside any parentheses and implicit conversions."""
        node = self
        while node.kind == CursorKind.PARENTHESES or node.is_implicit_conversion:
            node = node.children[0]
        return node

    @cached_property
    def referenced(self) -> AstNode:
        return AstNode(_get_referenced(self.cursor))

    @property
    def semantic_parent(self) -> AstNode:
        return AstNode(_get_semantic_parent(self.cursor))

    @cached_property
    def identity(self) -> int:
        """An integer that is equal for all declarations of one entity."""
        return int(_get_canonical_cursor(self.cursor).a or 0)

    @property
    def in_system_header(self) -> bool:
        return bool(_is_in_system_header(_get_cursor_location(self.cursor)))

    @property
    def is_definition(self) -> bool:
        return bool(_is_definition(self.cursor))

    @property
    def storage_class(self) -> str:
        return {2: "extern", 3: "static", 7: "register"}.get(_get_storage_class(self.cursor), "")

    @property
    def is_external(self) -> bool:
        return bool(_get_linkage(self.cursor) > 2)

    @property
    def symbol(self) -> str:
        """The linker symbol of a function or variable, or "" if it has none that other files can
        reference.
        """
        name = _consume_string(_get_mangling(self.cursor)) if self.is_external else ""
        return name if is_c_identifier(name) and not _get_tls_kind(self.cursor) else ""

    @property
    def is_inline(self) -> bool:
        return bool(_is_inlined(self.cursor))

    @property
    def has_default_visibility(self) -> bool:
        return bool(_get_visibility(self.cursor) == 3)

    @cached_property
    def initializer(self) -> AstNode | None:
        node = AstNode(_get_initializer(self.cursor))
        return node if node.is_expression else None

    @property
    def is_bit_field(self) -> bool:
        return bool(_is_bit_field(self.cursor))

    @property
    def field_offset(self) -> int:
        return int(_get_field_offset(self.cursor)) // 8

    def evaluate_constant(self) -> int | float | None:
        """Return the value of this constant expression, or None. An integer is correct modulo
        2**64.
        """
        result = _evaluate_cursor(self.cursor)
        if not result:
            return None
        read_result = {1: _get_integer_result, 2: _get_float_result}.get(_get_result_kind(result))
        value: int | float | None = read_result(result) if read_result else None
        _dispose_result(result)
        return value


def format_type(handle: TypeHandle) -> str:
    return _consume_string(_get_type_spelling(handle))


def collect_record_fields(record: TypeHandle) -> list[AstNode]:
    fields: list[AstNode] = []
    _visit_fields(record, _FIELD_VISITOR, fields)
    return fields


class ParseError(NamedTuple):
    offset: int
    location: Location
    message: str
    in_system_header: bool


def parse_file(path: str, arguments: list[str]) -> tuple[AstNode, list[ParseError]]:
    """Return the syntax tree of the file at `path`, and its errors."""
    argv = (c_char_p * len(arguments))(*map(os.fsencode, arguments))
    unit = _parse_translation_unit(
        _create_index(0, 0), os.fsencode(path), argv, len(arguments), None, 0, 0
    )
    if not unit:
        raise RuntimeError(f"libclang could not parse {path}")
    errors = []
    for index in range(_get_diagnostic_count(unit)):
        diagnostic = _get_diagnostic(unit, index)
        if _get_severity(diagnostic) >= 3:
            location = _get_diagnostic_location(diagnostic)
            message = _consume_string(_get_diagnostic_text(diagnostic))
            in_system_header = bool(_is_in_system_header(location))
            errors.append(
                ParseError(
                    _get_byte_offset(location),
                    _convert_location(location),
                    message,
                    in_system_header,
                )
            )
    return AstNode(_get_root_cursor(unit)), errors
