"""Lifts a preprocessed C file to a `Unit`, and rewrites the file with hooks inserted."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sdfg.ir.abi import DescriptorField, Dummy, GlobalBinding, Parameter, get_symbol_address
from sdfg.ir.call_summaries import CallSummaries
from sdfg.ir.expressions import OpFlags, Var
from sdfg.ir.nodes import SDFG, Call, HostCompilerInfo, Linkage, Opaque, Unit, get_display_name
from sdfg.ir.validate import validate_body
from sdfg.ir.walk import find_nodes, sort_vars
from sdfg.lifting.builder import create_placeholder_loop
from sdfg.lifting.c.annotations import find_unknown_annotations
from sdfg.lifting.c.context import Dialect, FileContext, FunctionContext
from sdfg.lifting.c.gcc_dialect import expand_embeds, parse_text
from sdfg.lifting.c.hook_insertion import insert_hooks
from sdfg.lifting.c.libclang import LOOP_KINDS, AstNode, CursorKind, ParseError
from sdfg.lifting.c.statements import StatementLifter
from sdfg.lifting.c.symbols import IDENTIFIER, Variable, get_attribute_text
from sdfg.lifting.c.types import CType, get_ctype
from sdfg.lifting.hook_placement import ScopeQueries, select_hooks

_NO_CONTRACTION = re.compile(rb"#[ \t]*pragma[ \t]+(STDC[ \t]+FP_CONTRACT[ \t]+OFF|clang[ \t]+fp)")
# glibc declares these under -ffast-math.
_VECTOR_FUNCTION = re.compile(rb'__simd__ \("notinbranch"\)\)\) extern (?:double|float) (\w+)')
_WEAK_PRAGMA = re.compile(rb"#[ \t]*pragma[ \t]+weak[ \t]+(\w+)")
_STATUS_READERS = re.compile(rb"mxcsr|getcsr|fn?stsw|fpsr")
_INFERRED_TYPE = re.compile(rb"auto|typeof|sizeof|_Generic")


@dataclass(frozen=True)
class LiftRequest:
    """The driver's description of one C file to lift."""

    preprocessed: Path
    source: str
    key: str
    dialect: Dialect
    host: HostCompilerInfo
    options: tuple[str, ...] = ()
    hook_small_loops: bool = False
    is_excluded: Callable[..., bool] = lambda *_: False  # Receives function and file names.
    # Applies the host compiler's choices.
    adapt_functions: Callable[[Sequence[SDFG]], list[SDFG]] = list


def lift_unit(request: LiftRequest) -> tuple[Unit, bytes]:
    """Return the unit for `request`, and C source that contains the user's code, the hooks and the
    serialized unit.
    """
    text, dialect = expand_embeds(request.preprocessed.read_bytes()), request.dialect
    if _NO_CONTRACTION.search(text):
        flags = dialect.float_flags & ~OpFlags.CONTRACT
        dialect = replace(dialect, float_flags=flags, contracts_expressions=False)
    file = FileContext(text, dialect)
    file.vector_math = frozenset(name.decode() for name in _VECTOR_FUNCTION.findall(text))
    root, errors = parse_text(text, dialect, request.preprocessed.parent)
    definitions, refusals, reads_fp_status = _scan_file(file, root, errors)
    functions, scopes = [], {}
    for definition in definitions:
        sdfg, scopes[definition.name] = _lift_function(file, definition, refusals.get(definition))
        validate_body(sdfg.body, after="lifting")
        functions.append(sdfg)
    functions = request.adapt_functions(functions)
    global_variables = [variable for variable in file.globals.values() if not variable.refusal]
    unit = Unit(
        source=request.source,
        key=request.key,
        functions=_assign_linkage(file, definitions, functions),
        globals=tuple(variable.var for variable in global_variables),
        objects=tuple(
            variable.memory_object for variable in global_variables if variable.in_memory
        ),
        host=replace(request.host, reads_fp_flags=reads_fp_status),
        options=request.options,
        global_bindings=tuple(
            GlobalBinding(variable.var, get_symbol_address(symbol))
            for identity, variable in file.globals.items()
            if not variable.refusal and (symbol := file.declarations[identity].symbol)
        ),
        noalias_pointers=_collect_noalias_arrays(file),
        address_taken_functions=_collect_escaping_functions(file, root, functions),
    )
    unit = replace(unit, accessor_globals=_collect_accessor_globals(unit))

    def is_declared_outside(function: SDFG, var: Var, hook: int) -> bool:
        variable = scopes[function.name].get(var)
        return variable is not None and variable.declaration_offset < file.sites[hook].start

    def are_adjacent(first: int, second: int) -> bool:
        return file.sites[first].end == file.sites[second].start

    queries = ScopeQueries(is_declared_outside, are_adjacent)
    unit = select_hooks(unit, queries, request.hook_small_loops, request.is_excluded)
    return unit, insert_hooks(file, unit, scopes)


def _scan_file(
    file: FileContext, root: AstNode, errors: list[ParseError]
) -> tuple[list[AstNode], dict[AstNode, Opaque], bool]:
    """Record in `file` how the tree `root` uses its variables. Return the user's function
    definitions, an opaque node for each one that cannot be lifted, and whether any reads the
    floating-point status directly.
    """
    definitions, refusals, reads_fp_status = [], {}, False
    declaration_errors = set(errors)
    errors = sorted(errors, key=lambda error: error.offset)
    offsets = [error.offset for error in errors]
    function_annotations, file_annotation = _locate_annotations(file, root)
    for node in root.children:
        if node.kind == CursorKind.VARIABLE:
            _scan_global_variable(file, node)
        elif node.kind == CursorKind.FUNCTION and node.is_definition:
            first_index = bisect_right(offsets, node.children[-1].start) if errors else 0
            body_errors = errors[first_index : bisect_left(offsets, node.end)]
            declaration_errors.difference_update(body_errors)
            if node.in_system_header:
                continue
            definitions.append(node)
            file.defined_functions.add(node.name)
            file.usage.scan_tree(node)
            reads_fp_status |= bool(_STATUS_READERS.search(file.text, node.start, node.end))
            if refusal := _find_function_refusal(
                file, node, body_errors, function_annotations.get(node.name)
            ):
                refusals[node] = refusal
                file.usage.unparsed_names.update(
                    IDENTIFIER.findall(file.text, node.start, node.end)
                )
    # After an error in a declaration, clang silently drops or retypes the code that depends on it.
    if declaration_errors:
        first_error = next(error for error in errors if error in declaration_errors)
        refusals = dict.fromkeys(definitions, _create_parse_error_node(first_error))
    elif file_annotation:
        reason = f"the file uses {file_annotation}"
        refusals = {node: Opaque(reason, (), (), node.loc) for node in definitions}
    return definitions, refusals, reads_fp_status


def _locate_annotations(file: FileContext, root: AstNode) -> tuple[dict[str, str], str | None]:
    """Return the unknown attributes that affect one function, by its name, and an attribute or
    pragma that may affect the whole file."""
    by_function: dict[str, str] = {}
    declarations: list[AstNode] = []
    for annotation in find_unknown_annotations(file.text):
        declarations = declarations or [node for node in root.children if not node.in_system_header]
        if annotation.is_pragma or not declarations:
            return by_function, annotation.description
        offset = annotation.offset
        index = min(
            bisect_right(declarations, offset, key=lambda declaration: declaration.end),
            len(declarations) - 1,
        )
        node, previous = declarations[index], declarations[max(index - 1, 0)]
        # The extent of a prototype may end before its attributes.
        if not previous.is_definition and file.text.find(b";", previous.end, offset) < 0:
            node = previous
        is_in_body = node.is_definition and node.children and node.children[-1].start < offset
        if node.kind != CursorKind.FUNCTION or not (is_in_body or annotation.is_function_attribute):
            return by_function, annotation.description
        by_function[node.name] = annotation.description
    return by_function, None


def _scan_global_variable(file: FileContext, node: AstNode) -> None:
    previous_declaration = file.declarations.get(node.identity)
    if (
        previous_declaration is None
        or (not previous_declaration.initializer and node.storage_class != "extern")
        or node.initializer
    ):
        file.declarations[node.identity] = node
    # Identifiers suffice to find what an initializer points to, and avoid walking large tables.
    text = file.text[node.start : node.end]
    if node.initializer and (b"&" in text or get_ctype(node).scalar_type is None):
        file.usage.unparsed_names.update(IDENTIFIER.findall(text.partition(b"=")[2]))
    elif node.initializer:
        file.usage.scan_tree(node)
    for target in re.findall(rb'alias\w*\s*\(\s*"(\w+)"', get_attribute_text(node, file.text)):
        file.usage.unparsed_names.add(target)


def _create_parse_error_node(error: ParseError) -> Opaque:
    return Opaque(f"clang cannot parse it ({error.message})", (), (), error.location)


def _find_function_refusal(
    file: FileContext, node: AstNode, errors: list[ParseError], annotation: str | None
) -> Opaque | None:
    if errors:
        return _create_parse_error_node(errors[0])
    if annotation:
        return Opaque(f"its function uses {annotation}", (), (), node.loc)
    # clang treats an unknown builtin as a function that returns int.
    text = file.text[node.start : node.end]
    if b"__builtin_" in text and _INFERRED_TYPE.search(text):
        for name in (child for child in node.walk_subtree() if child.kind == CursorKind.NAME):
            if name.name.startswith("__builtin_") and get_ctype(name).lacks_prototype:
                return Opaque(f"a type may depend on the result of {name.name}", (), (), name.loc)
    if re.search(rb"setjmp|vfork", text):
        return Opaque("its function calls setjmp or vfork", (), (), node.loc)
    return None


def _lift_function(
    file: FileContext, node: AstNode, refusal: Opaque | None
) -> tuple[SDFG, dict[Var, Variable]]:
    if refusal:
        loops = [
            create_placeholder_loop(refusal, child.loc)
            for child in node.walk_subtree()
            if child.kind in LOOP_KINDS
        ]
        return SDFG(node.name, (), None, (refusal, *loops), Linkage.LOCAL, (), (), node.loc), {}
    context = FunctionContext(file, node.loc)
    lifter = StatementLifter(context, node)
    params, body = lifter.lift_function()
    objects = tuple(
        variable.memory_object for variable in context.locals.values() if variable.in_memory
    )
    statics = tuple(context.statics)
    sdfg = SDFG(node.name, params, lifter.result, body, Linkage.LOCAL, statics, objects, node.loc)
    parameter_types = (
        get_ctype(child) for child in node.children if child.kind == CursorKind.PARAMETER
    )
    dummies = tuple(map(_describe_parameter, params, parameter_types, strict=False))
    arrays = tuple(var for var in statics if context.variables[var].ctype.is_array)
    return replace(sdfg, dummies=dummies, noalias_pointers=arrays), context.variables


def _describe_parameter(param: Var, ctype: CType) -> Dummy:
    ctype = ctype.target if ctype.is_pointer else ctype
    while ctype.is_array:
        ctype = ctype.target
    size = 0 if ctype.is_void else ctype.size
    return Dummy((Parameter(param, DescriptorField.VALUE, 0),), ctype.scalar_type, size)


def _collect_accessor_globals(unit: Unit) -> tuple[Var, ...]:
    """Return the static variables of `unit` that a region in another file may need to access."""
    calls = CallSummaries(unit)
    summaries = (calls.summarize(sdfg.body) for sdfg in unit.functions if sdfg.symbol)
    referenced_vars = {
        var for summary in summaries if not summary.blocker for var in summary.referenced
    }
    return tuple(
        sort_vars(referenced_vars.difference(binding.var for binding in unit.global_bindings))
    )


def _collect_noalias_arrays(file: FileContext) -> tuple[Var, ...]:
    """Return the file-scope arrays of `file` that no other variable aliases. External arrays are
    excluded, since another file may define an alias.
    """
    return tuple(
        variable.var
        for identity, variable in file.globals.items()
        if variable.ctype.is_array
        and not (variable.refusal or file.declarations[identity].is_external)
    )


def _collect_escaping_functions(
    file: FileContext, root: AstNode, functions: list[SDFG]
) -> tuple[str, ...]:
    call_counts = Counter(
        get_display_name(call.function)
        for function in functions
        for call in find_nodes(function.body, Call)
    )
    escaping_functions = {
        node.name: node
        for node in root.children
        if node.kind == CursorKind.FUNCTION and not node.in_system_header
        if file.usage.references[node.identity] > call_counts[node.name]
        or file.usage.has_unparsed_use(node)
    }
    return tuple(filter(None, (node.symbol for node in escaping_functions.values())))


def _assign_linkage(
    file: FileContext, definitions: list[AstNode], functions: list[SDFG]
) -> tuple[SDFG, ...]:
    call_counts = Counter(
        call.function for sdfg in functions for call in find_nodes(sdfg.body, Call)
    )
    weak_names = {name.decode() for name in _WEAK_PRAGMA.findall(file.text)}
    alias_targets = set(re.findall(rb'(?:alias|ifunc)\w*\s*\(\s*"(\w+)"', file.text))

    def determine_linkage(node: AstNode) -> Linkage:
        attributes = get_attribute_text(node, file.text)
        if node.name in weak_names or b"weak" in attributes:
            return Linkage.WEAK
        if node.is_external:
            return Linkage.EXPORTED if node.has_default_visibility else Linkage.LOCAL
        escapes = (
            call_counts[node.name] != file.usage.references[node.identity]
            or file.usage.has_unparsed_use(node)
            or node.name.encode() in alias_targets
            or re.search(rb"used|structor", attributes)
        )
        return Linkage.LOCAL if escapes else Linkage.PRIVATE

    pairs = zip(definitions, functions, strict=True)
    return tuple(
        replace(sdfg, linkage=determine_linkage(node), symbol=_get_function_symbol(file, node))
        for node, sdfg in pairs
    )


def _get_function_symbol(file: FileContext, definition: AstNode) -> str:
    """Return the linker symbol of `definition`, or "" if it has no unique one. The compiler may
    emit no code for an inline function, and several versions of one with a target attribute.
    """
    signature = file.text[definition.start : definition.children[-1].start]
    has_versions = (
        b"target" in get_attribute_text(definition, file.text) or b"target_clones" in signature
    )
    return "" if definition.is_inline or has_versions else definition.symbol
