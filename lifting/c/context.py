"""The lifter's state for one C file and for one function."""

from dataclasses import dataclass, field, replace

from sdfg.ir.expressions import OpFlags, Var
from sdfg.ir.nodes import Location
from sdfg.ir.types import Type
from sdfg.lifting.builder import Builder
from sdfg.lifting.c.libclang import AstNode, CursorKind
from sdfg.lifting.c.symbols import DeclarationUses, Variable, create_variable
from sdfg.lifting.errors import UnsupportedConstruct, abbreviate_text


@dataclass(frozen=True)
class Dialect:
    """The C semantics that the user's compiler flags select."""

    standard: str = "gnu17"
    parser_arguments: tuple[str, ...] = ()
    is_clang: bool = False
    float_flags: OpFlags = OpFlags.NONE
    contracts_expressions: bool = False  # Only a product that is an operand of a sum is fused.
    signed_wraps: bool = False
    has_builtins: bool = True
    excluded_builtins: frozenset[str] = frozenset()
    has_openmp: bool = False


@dataclass(frozen=True)
class HookSite:
    """The byte range `text[start:end]` of a statement that may get a hook, including its preceding
    pragmas.
    """

    start: int
    end: int


@dataclass
class FileContext:
    text: bytes
    dialect: Dialect
    usage: DeclarationUses = field(default_factory=DeclarationUses)
    globals: dict[int, Variable] = field(default_factory=dict)
    declarations: dict[int, AstNode] = field(default_factory=dict)  # File-scope variables only.
    defined_functions: set[str] = field(default_factory=set)
    sites: list[HookSite] = field(default_factory=list)
    # For each enum, whether all its constants have the same type.
    uniform_enums: dict[int, bool] = field(default_factory=dict)
    vector_math: frozenset[str] = frozenset()

    def quote_source(self, node: AstNode) -> str:
        """Return the text of `node` for a message: on one line, and abbreviated if it is long."""
        lines = self.text[node.start : min(node.end, node.start + 1000)].split(b"\n")
        code = b" ".join(line for line in lines if not line.startswith(b"#"))
        return abbreviate_text(code.decode(errors="replace"))

    def get_global_variable(self, identity: int) -> Variable | None:
        if identity not in self.globals and identity in self.declarations:
            declaration = self.declarations[identity]
            name = declaration.name + "#global"
            self.globals[identity] = create_variable(declaration, name, self.usage, self.text, -1)
        return self.globals.get(identity)


class FunctionContext(Builder):
    def __init__(self, file: FileContext, loc: Location) -> None:
        super().__init__(loc)
        self.file = file
        self.locals: dict[int, Variable] = {}
        self.variables: dict[Var, Variable] = {}  # The locals, and the extents of their types.
        self.statics: list[Var] = []

    def declare_variable(self, declaration: AstNode) -> Variable:
        name = declaration.name
        variable = create_variable(
            declaration, self.create_name(name), self.file.usage, self.file.text, declaration.start
        )
        variable = replace(variable, extents=self._declare_extents(declaration, variable))
        self.locals[declaration.identity] = self.variables[variable.var] = variable
        if declaration.storage_class == "static":
            self.statics.append(variable.var)
        return variable

    def _declare_extents(self, declaration: AstNode, variable: Variable) -> tuple[Var, ...]:
        """Create a variable for each variable-length dimension of `declaration`. A hook computes
        the extents with `sizeof`, since the variables in the declarator may have been reassigned or
        shadowed by then.
        """
        ctype, source_text = variable.ctype, variable.source_text.lstrip("&")
        extents = []
        # A parameter's first dimension decays.
        is_decayed = declaration.kind == CursorKind.PARAMETER
        while ctype.variable_extent_count:
            if ctype.is_variable_array and not is_decayed:
                extent = self.create_variable(declaration.name + "_extent", Type.I64)
                element_size = f"sizeof({source_text}[0])"
                extent_text = f"({element_size} ? sizeof({source_text}) / {element_size} : 0)"
                self.variables[extent] = Variable(
                    extent, ctype, False, extent_text, declaration.start
                )
                extents.append(extent)
            ctype, source_text, is_decayed = ctype.target, source_text + "[0]", False
        return tuple(extents)

    def find_variable(self, name: AstNode) -> Variable | None:
        identity = name.referenced.identity
        return self.locals.get(identity) or self.file.get_global_variable(identity)

    def resolve_variable(self, name: AstNode) -> Variable:
        variable = self.find_variable(name)
        if variable is None and name.referenced.kind == CursorKind.FUNCTION:
            raise UnsupportedConstruct(f"it takes the address of the function {name.name}")
        if variable is None:
            raise UnsupportedConstruct(f"{name.name} is declared extern inside a function only")
        if variable.refusal:
            raise UnsupportedConstruct(variable.refusal)
        return variable

    def get_arithmetic_flags(self, type: Type) -> OpFlags:
        """Return the fast-math or overflow flags of arithmetic in `type` under the user's compiler
        flags.
        """
        if type.is_floating:
            return self.file.dialect.float_flags
        wraps = not type.is_signed or self.file.dialect.signed_wraps
        return OpFlags.WRAPS if wraps else OpFlags.NONE
