"""The interface of a procedure as its callers need it: its name, parameters and result."""

import re
from dataclasses import replace

from sdfg.ir.abi import DescriptorField
from sdfg.ir.expressions import Var
from sdfg.lifting.errors import UnsupportedConstruct
from sdfg.lifting.fortran.parsing.dump import Scope, Symbol
from sdfg.lifting.fortran.parsing.syntax import (
    AstNode,
    Designator,
    FunctionReference,
    Number,
    Operation,
    PartRef,
    format_expression,
)
from sdfg.lifting.fortran.semantics.variables import Variable, find_procedure_symbol


def get_unique_name(procedure: Scope) -> str:
    hosts = [scope.name for scope in procedure.walk_enclosing_scopes()][1:]
    return "#".join([re.sub(r"^master\.\d+\.", "", procedure.name), *hosts])


def list_dummy_arguments(procedure: Scope) -> list[Symbol]:
    symbol, dummies = find_procedure_symbol(procedure), []
    names = symbol.properties.get("Formal arglist", "").split() if symbol else []
    for name in names:
        candidates = procedure.get_entities(name)
        if not candidates or candidates[0].has_attribute("PROCEDURE"):
            kind = f"the dummy procedure {name}" if candidates else "an alternate return"
            raise UnsupportedConstruct(f"{procedure.name} has {kind}")
        dummies.append(candidates[0])
    return dummies


def find_result_symbol(procedure: Scope) -> Symbol | None:
    symbol = find_procedure_symbol(procedure)
    if not (symbol and symbol.has_attribute("FUNCTION")):
        return None
    return next(iter(procedure.get_entities(symbol.properties.get("result", ""))), symbol)


def list_result_parameters(result: Variable) -> list[Var]:
    """Return the parameters through which the caller provides memory for an array or derived-type
    `result`. The address comes last.
    """
    return (
        [*result.get_field_vars(DescriptorField.STRIDE), result.var]
        if result.is_caller_allocated
        else []
    )


def list_dummy_parameters(dummy: Variable) -> list[Var]:
    """Return the IR parameters that a caller passes for `dummy`. The callee computes the other
    bounds from its declarations.
    """
    kinds = [DescriptorField.VALUE, DescriptorField.ADDRESS, DescriptorField.PRESENT]
    kind = dummy.shape.kind if dummy.shape else ""
    if kind in ("ASSUMED_SHAPE", "DEFERRED"):
        kinds += [DescriptorField.EXTENT, DescriptorField.STRIDE]
    if kind == "DEFERRED":
        kinds.append(DescriptorField.LOWER)
    return dummy.get_field_vars(*kinds)


def substitute_arguments(
    node: AstNode | None, arguments_by_dummy: dict[Symbol, AstNode | None]
) -> AstNode:
    """Return `node`, a bound of a function's result, with each dummy replaced by its actual
    argument from `arguments_by_dummy`.
    """
    dummies_by_name = {(dummy.scope.name, dummy.name): dummy for dummy in arguments_by_dummy}
    match node:
        case Operation():
            return replace(
                node,
                operands=tuple(
                    substitute_arguments(operand, arguments_by_dummy) for operand in node.operands
                ),
            )
        case FunctionReference(name="size", arguments=(Designator() as array, *rest)):
            dummy = dummies_by_name.get((array.scope, array.parts[0].name))
            is_whole = array.parts == (PartRef(array.parts[0].name),)
            if dummy and is_whole and "ASSUMED_SHAPE" in dummy.properties["Array spec"]:
                other_arguments = (
                    argument and substitute_arguments(argument, arguments_by_dummy)
                    for argument in rest
                )
                return replace(node, arguments=(arguments_by_dummy[dummy], *other_arguments))
        case FunctionReference():
            arguments = (
                argument and substitute_arguments(argument, arguments_by_dummy)
                for argument in node.arguments
            )
            return replace(node, arguments=tuple(arguments))
        case Designator(parts=(PartRef(name=name, subscripts=()),)):
            dummy = dummies_by_name.get((node.scope, name))
            actual = arguments_by_dummy[dummy] if dummy else node
            if actual and not (dummy and dummy.has_attribute("DIMENSION")):
                return actual
        case Number():
            return node
    raise UnsupportedConstruct(
        f"a function's result has the unsupported bound {format_expression(node)}"
    )
