"""The variables of a C file, and their IR representation.

A scalar whose address is never taken becomes a `Var`, which nothing can alias. Any other variable
is an object in memory, and its `Var` holds the address.
"""

import re
from collections import Counter
from dataclasses import dataclass, field

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Var
from sdfg.ir.nodes import MemoryObject
from sdfg.ir.types import Type
from sdfg.lifting.c.libclang import AstNode, CursorKind
from sdfg.lifting.c.types import CType, get_ctype

IDENTIFIER = re.compile(rb"[A-Za-z_$\\\x80-\xff][\w$\\\x80-\xff]*")
MAX_TABLE_BYTES = 1024
_INCREMENT_OPERATORS = ("x++", "x--", "++x", "--x")
_TYPE_CONTEXTS = (
    CursorKind.SIZEOF,
    CursorKind.VARIABLE,
    CursorKind.PARAMETER,
    CursorKind.CAST,
    CursorKind.TYPEDEF,
)


def escape_identifier(name: str) -> str:
    """Return `name` with non-ASCII characters as universal character names, as gcc's preprocessor
    writes them.
    """
    return "".join(
        character if character.isascii() else f"\\U{ord(character):08x}" for character in name
    )


@dataclass
class DeclarationUses:
    """The uses of each declaration in the whole file, keyed by `AstNode.identity`."""

    assigned: set[int] = field(default_factory=set)
    address_taken: set[int] = field(default_factory=set)
    references: Counter[int] = field(default_factory=Counter)
    unparsed_names: set[bytes] = field(default_factory=set)  # In text that has no syntax tree.

    def scan_tree(self, root: AstNode) -> None:
        stack = [root]
        while stack:
            parent = stack.pop()
            for index, child in enumerate(parent.children):
                while child.kind == CursorKind.PARENTHESES:
                    child = child.children[0]
                if child.kind == CursorKind.NAME:
                    self._record_use(child.referenced.identity, parent, index)
                else:
                    stack.append(child)

    def _record_use(self, identity: int, parent: AstNode, index: int) -> None:
        self.references[identity] += 1
        if parent.kind in _TYPE_CONTEXTS or parent.is_implicit_conversion:
            return
        is_store = parent.kind in (CursorKind.BINARY, CursorKind.COMPOUND_ASSIGNMENT) and index == 0
        is_increment = parent.kind == CursorKind.UNARY and parent.operator in _INCREMENT_OPERATORS
        (self.assigned if is_store or is_increment else self.address_taken).add(identity)

    def has_unparsed_use(self, declaration: AstNode) -> bool:
        return escape_identifier(declaration.name).encode() in self.unparsed_names


@dataclass(frozen=True)
class Variable:
    var: Var
    ctype: CType
    in_memory: bool
    source_text: str  # A C expression for `var`, where the variable is in scope.
    declaration_offset: int  # A byte offset; -1 for file scope.
    size: int = 0  # The size in bytes of an array defined in this file.
    constant: Expr | None = None
    extents: tuple[Var, ...] = ()  # Variable-length dimensions, outermost first.
    refusal: str = ""
    values: tuple[Expr, ...] = ()

    @property
    def memory_object(self) -> MemoryObject:
        return MemoryObject(self.var, self.size, self.values)


def get_attribute_text(declaration: AstNode, text: bytes) -> bytes:
    return b" ".join(
        text[child.start : child.end] for child in declaration.children if child.is_attribute
    )


def create_variable(
    declaration: AstNode, name: str, usage: DeclarationUses, text: bytes, offset: int
) -> Variable:
    """Return the variable, with the unique `name`, for `declaration` at byte `offset`."""
    ctype, source_text = get_ctype(declaration), escape_identifier(declaration.name)
    attributes = get_attribute_text(declaration, text)
    is_static = offset < 0 or declaration.storage_class in ("static", "extern")
    initializer = declaration.initializer
    decays = ctype.is_array and (
        declaration.kind == CursorKind.PARAMETER
        or (initializer is not None and not _is_array_initializer(initializer))
    )
    scalar_type = Type.PTR if decays else ctype.scalar_type
    has_linker_attribute = bool(re.search(rb"used|alias|section|weak", attributes))
    is_address_taken = declaration.identity in usage.address_taken or (
        offset < 0 and usage.has_unparsed_use(declaration)
    )
    may_be_aliased = is_address_taken or declaration.is_external or has_linker_attribute
    refusal = ""
    if re.search(rb'cleanup|weak|"', attributes):  # A string is an assembler name or an alias.
        refusal = f"{declaration.name} has a cleanup, weak, alias or asm attribute"
    elif decays and may_be_aliased:
        refusal = f"the address of the array parameter {declaration.name} is taken"
    elif declaration.storage_class == "register" and scalar_type is None:
        refusal = f"{declaration.name} is an aggregate declared register"
    constant = None
    is_read_only = ctype.is_const or not (may_be_aliased or declaration.identity in usage.assigned)
    if is_static and scalar_type and initializer and is_read_only and not ctype.is_volatile:
        constant = fold_constant(declaration, scalar_type)
    if scalar_type is not None and not may_be_aliased and (decays or not ctype.is_volatile):
        return Variable(
            Var(name, scalar_type), ctype, False, source_text, offset, 0, constant, (), refusal
        )
    size = ctype.size if ctype.is_array and declaration.storage_class != "extern" else 0
    is_table = is_static and 0 < size <= MAX_TABLE_BYTES and not has_linker_attribute
    values = _read_constant_table(initializer, ctype, text) if is_table and initializer else ()
    return Variable(
        Var(name, Type.PTR),
        ctype,
        True,
        "&" + source_text,
        offset,
        size,
        constant,
        (),
        refusal,
        values,
    )


def _read_constant_table(
    initializer: AstNode, ctype: CType, text: bytes, is_const: bool = False
) -> tuple[Expr, ...]:
    """Return the elements of a constant array of type `ctype`, or an empty tuple unless
    `initializer` lists them all in order.
    """
    is_const |= ctype.is_const
    if not ctype.is_array:
        is_read_only = is_const and not ctype.is_volatile
        value = ctype.scalar_type and is_read_only and fold_constant(initializer, ctype.scalar_type)
        return (value,) if value else ()
    is_list = initializer.kind == CursorKind.INITIALIZER_LIST and not ctype.is_volatile
    if not is_list or re.search(rb"[\[\"]", text[initializer.start : initializer.end]):
        return ()
    rows = [
        _read_constant_table(child, ctype.target, text, is_const) for child in initializer.children
    ]
    values = sum(rows, ())
    return values if rows and all(rows) and len(values) * values[0].type.size == ctype.size else ()


def _is_array_initializer(initializer: AstNode) -> bool:
    """Return whether `initializer` is a list or a string. Otherwise the declared "array" is
    `typeof` a parameter, whose type libclang reports before its decay to a pointer.
    """
    return (
        initializer.kind == CursorKind.INITIALIZER_LIST
        or initializer.strip_wrappers().kind == CursorKind.STRING
    )


def fold_constant(node: AstNode, type: Type) -> Expr | None:
    """Return the constant of `type` that clang computes for `node`, or None if the host compiler's
    value might differ.
    """
    value = node.evaluate_constant() if type.size <= 8 else None
    if isinstance(value, int) and type.is_integer:
        return Const(type.wrap(value), type)
    if isinstance(value, float) and type.is_real and value == value:
        return build.real(value, type)
    return None
