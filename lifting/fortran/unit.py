"""Lifts a Fortran file to a `Unit`, and rewrites the file with hooks inserted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sdfg.ir.abi import Dummy, ExpectedValue
from sdfg.ir.expressions import Var
from sdfg.ir.nodes import (
    SDFG,
    Body,
    HostCompilerInfo,
    Linkage,
    Location,
    MemoryObject,
    Opaque,
    Unit,
    While,
)
from sdfg.ir.validate import validate_body
from sdfg.ir.walk import collect_assigned, find_nodes
from sdfg.lifting.builder import create_placeholder_loop
from sdfg.lifting.errors import UnsupportedConstruct
from sdfg.lifting.fortran.hook_insertion import (
    HookedSource,
    InsertionPoints,
    insert_hooks,
    needs_class_star,
)
from sdfg.lifting.fortran.lowering.context import FileContext, ProcedureContext
from sdfg.lifting.fortran.lowering.statements import StatementLifter
from sdfg.lifting.fortran.parsing.dump import Scope, Symbol
from sdfg.lifting.fortran.parsing.outline import Outline
from sdfg.lifting.fortran.semantics.dialect import Dialect
from sdfg.lifting.fortran.semantics.linkage import (
    collect_global_bindings,
    describe_dummy,
    get_linker_symbol,
)
from sdfg.lifting.fortran.semantics.signatures import (
    find_result_symbol,
    get_unique_name,
    list_dummy_arguments,
    list_result_parameters,
)
from sdfg.lifting.fortran.semantics.variables import (
    Variable,
    VariableTable,
    find_procedure_symbol,
    find_visible_name,
)
from sdfg.lifting.hook_placement import ScopeQueries, select_hooks


@dataclass(frozen=True)
class LiftRequest:
    """The driver's description of one Fortran file to lift."""

    outline: Outline
    scopes: list[Scope]  # From the dump of the outline's labelled statements.
    source: str
    key: str
    dialect: Dialect
    host: HostCompilerInfo
    options: tuple[str, ...] = ()
    hook_small_loops: bool = False
    is_excluded: Callable[..., bool] = lambda *_: False  # Receives procedure and file names.
    first_hookable_index: int = 0  # Earlier statements must not get a hook.
    # Applies the host compiler's choices.
    adapt_functions: Callable[[Sequence[SDFG]], list[SDFG]] = list


def lift_unit(request: LiftRequest) -> tuple[Unit, HookedSource]:
    variables = VariableTable(request.dialect.stack_limit)
    file = FileContext(request.outline, request.scopes, request.dialect, variables)
    functions, insertion_points = [], {}
    for scope in file.scopes:
        if find_procedure_symbol(scope) and not scope.name.startswith("__"):
            function, points = _lift_procedure(file, scope, request.source)
            validate_body(function.body, after="lifting")
            functions.append(function)
            insertion_points[function.name] = points
    functions = request.adapt_functions(functions)
    functions += _collect_undumped_loops(file, functions)
    shared_variables = [variable for variable in variables if variable.is_shared]
    unit = Unit(
        source=request.source,
        key=request.key,
        functions=tuple(functions),
        globals=tuple(
            dict.fromkeys(
                var for variable in shared_variables for var in variable.descriptor_fields
            )
        ),
        objects=_collect_memory_objects(shared_variables),
        host=request.host,
        options=request.options,
        global_bindings=tuple(
            binding
            for variable in shared_variables
            for binding in collect_global_bindings(variable, file.dialect)
        ),
        noalias_pointers=tuple(
            variable.var for variable in shared_variables if _is_noalias_array(variable)
        ),
        expected_values=_select_expected_values(file, shared_variables),
        address_taken_functions=tuple(sorted(file.escaping_symbols - {""})),
    )
    queries = _create_scope_queries(file, insertion_points, request.first_hookable_index)
    unit = select_hooks(unit, queries, request.hook_small_loops, request.is_excluded)
    return unit, insert_hooks(file, unit, insertion_points)


def _create_scope_queries(
    file: FileContext, insertion_points: dict[str, InsertionPoints], first_hookable_index: int
) -> ScopeQueries:
    variable_by_var, sites = file.variables.variable_by_var, file.sites

    def is_declared_outside(_: SDFG, var: Var, hook: int) -> bool:
        variable = variable_by_var.get(var)
        if variable is None or variable.is_shared or variable.is_saved:
            return variable is not None
        return variable.symbol.scope in sites[hook].scope.walk_enclosing_scopes()

    def are_adjacent(first: int, second: int) -> bool:
        second_statement = file.outline.statements[sites[second].first_index]
        is_unlabelled = not (second_statement.label or second_statement.directives)
        return is_unlabelled and sites[first].last_index + 1 == sites[second].first_index

    # Before 2008 there is no BLOCK to declare a frame in.
    lacks_block_construct = file.dialect.standard < 2008
    frameless_procedures = {
        name
        for name, points in insertion_points.items()
        if points.declaration_index is None and lacks_block_construct
    }

    def is_visible(var: Var, hook: int) -> bool:
        return find_visible_name(sites[hook].scope, variable_by_var[var]) is not None

    def get_refusal_reason(hook: int, slots: tuple[Var, ...]) -> str:
        scope = sites[hook].scope
        if sites[hook].first_index < first_hookable_index:
            return "a hook here would reorder the bindings of a type that is defined later"
        if not frameless_procedures.isdisjoint(map(get_unique_name, scope.walk_enclosing_scopes())):
            return "its procedure has a SAVE without a list, and -std allows no BLOCK"
        if (
            lacks_block_construct
            and file.has_class_star
            and any(needs_class_star(variable_by_var[var]) for var in slots)
        ):
            return "it passes a derived type in a file that uses CLASS(*), and -std allows no BLOCK"
        invisible_vars = (var for var in slots if not is_visible(var, hook))
        return next((f"{var.shown} is not visible in this scope" for var in invisible_vars), "")

    return ScopeQueries(is_declared_outside, are_adjacent, get_refusal_reason, is_visible)


def _select_expected_values(
    file: FileContext, variables: list[Variable]
) -> tuple[ExpectedValue, ...]:
    field_vars = {var for variable in variables for var in variable.descriptor_fields}
    return tuple(
        dict.fromkeys(
            expected_value
            for expected_value in file.expected_values
            if expected_value.var in field_vars
        )
    )


def _is_noalias_array(variable: Variable) -> bool:
    symbol = variable.symbol
    aliasing_attributes = (
        "DUMMY",
        "POINTER",
        "IN-COMMON",
        "ASSOCIATE-VAR",
        "RESULT",
        "FUNCTION",
        "BIND(C)",
    )
    owns_storage = symbol.has_attribute("ALLOCATABLE") or not (
        symbol.module or symbol.scope.equivalence_text
    )
    return bool(variable.shape) and owns_storage and not symbol.has_attribute(*aliasing_attributes)


def _collect_memory_objects(variables: list[Variable]) -> tuple[MemoryObject, ...]:
    """Return the memory objects among `variables` that always have storage. Dummy arrays are
    excluded, since their declared size is not reliable.
    """
    return tuple(
        MemoryObject(variable.var, variable.size if variable.shape else 0)
        for variable in variables
        if variable.in_memory and not variable.may_lack_storage
        if not (
            variable.shape
            and variable.symbol.has_attribute("DUMMY", "ASSOCIATE-VAR", "RESULT", "FUNCTION")
        )
    )


def _lift_procedure(file: FileContext, scope: Scope, source: str) -> tuple[SDFG, InsertionPoints]:
    outline = file.outline
    label_indices = outline.locate_labels([code.label for code in scope.walk_code()])
    entry_labels = {code.label for code in scope.walk_code() if code.keyword == "ENTRY"}
    first_index = min(
        (index for label, index in label_indices.items() if label not in entry_labels), default=None
    )
    start = 0 if first_index is None else outline.find_unit_start(first_index)
    loc = Location(source, 1, 1) if first_index is None else outline.statements[start].loc
    lifter = StatementLifter(ProcedureContext(file, scope, loc), label_indices)
    params: list[Var] = []
    dummies: list[Dummy] = []
    result, refusals = None, [scope.parse_error] if scope.parse_error else []
    try:
        dummies = [
            describe_dummy(file.variables.get_variable(symbol))
            for symbol in list_dummy_arguments(scope)
        ]
        params = [parameter.var for dummy in dummies for parameter in dummy.parameters]
        if symbol := find_result_symbol(scope):
            result_variable = file.variables.get_variable(symbol)
            params += list_result_parameters(result_variable)
            result = None if result_variable.is_caller_allocated else result_variable.var
    except UnsupportedConstruct as error:
        refusals.append(str(error))
    body: Body = lifter.lift_procedure(*filter(None, [find_result_symbol(scope)]))
    local_variables = [
        variable for variable in lifter.declarations.locals if not variable.is_shared
    ]
    host_associated = [
        local for local in lifter.declarations.locals if local.is_shared and not local.is_saved
    ]
    procedure = find_procedure_symbol(scope)
    assert procedure
    constants = lifter.declarations.lift_data_constants(local_variables, body)
    local_variables = [
        variable for variable in local_variables if variable.var not in collect_assigned(constants)
    ]
    function = SDFG(
        name=get_unique_name(scope),
        params=tuple(params),
        result=result,
        body=(*(Opaque(reason, (), (), loc) for reason in refusals), *constants, *body),
        linkage=_choose_linkage(scope, procedure),
        statics=tuple(
            var
            for variable in local_variables
            if variable.is_saved
            for var in variable.descriptor_fields
        ),
        objects=_collect_memory_objects(local_variables),
        loc=loc,
        symbol=get_linker_symbol(procedure, file.dialect),
        dummies=tuple(dummies),
        host_associated=tuple(
            var for variable in host_associated for var in variable.descriptor_fields
        ),
        noalias_pointers=tuple(
            variable.var for variable in local_variables if _is_noalias_array(variable)
        ),
        expected_values=_select_expected_values(file, local_variables),
    )
    use_index = start + (scope.name != "MAIN__")  # A main program may lack a PROGRAM statement.
    if outline.has_blanket_save(first_index or 0) and scope.name != "MAIN__":
        return function, InsertionPoints(use_index, None)
    return function, InsertionPoints(
        use_index, outline.find_first_declaration(use_index, first_index or 0)
    )


def _choose_linkage(scope: Scope, procedure: Symbol) -> Linkage:
    if scope.parent and find_procedure_symbol(scope.parent):
        return Linkage.LOCAL
    return Linkage.WEAK if procedure.has_attribute("ATTRIBUTE-WEAK") else Linkage.EXPORTED


def _collect_undumped_loops(file: FileContext, functions: list[SDFG]) -> list[SDFG]:
    """Return a placeholder function with the loops of `file` that are missing from `functions`
    because of a truncated or unknown dump, so that the report lists them.
    """
    lifted_locations = {
        loop.loc for function in functions for loop in find_nodes(function.body, While)
    }
    statements = file.outline.statements
    missing_locations = [
        statements[index].loc
        for index in sorted(file.outline.construct_ends)
        if statements[index].loc not in lifted_locations
    ]
    unparsed_scope = next((scope for scope in file.scopes if scope.parse_error), None)
    if not (missing_locations and unparsed_scope):
        return []
    reason = (
        "gfortran's dump ends before this loop"
        if unparsed_scope.is_truncated
        else unparsed_scope.parse_error
    )
    loops = (create_placeholder_loop(Opaque(reason, (), (), loc), loc) for loc in missing_locations)
    return [SDFG("?", (), None, tuple(loops), Linkage.LOCAL, (), (), missing_locations[0])]
