"""Interprocedural propagation of constants and points-to sets from call sites to parameters."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from sdfg.ir import build
from sdfg.ir.abi import ExpectedValue
from sdfg.ir.expressions import Const, Expr, FloatConst, Memlet, Var, map_operands, variables
from sdfg.ir.nodes import SDFG, Allocate, Body, Call, Hook, Linkage, Node, Tasklet, Unit
from sdfg.ir.types import Type
from sdfg.ir.walk import collect_assigned, collect_used, find_nodes, rewrite
from sdfg.passes.analysis.escape import analyze_function_pointers
from sdfg.passes.analysis.points_to import PointsToAnalysis
from sdfg.passes.canonicalize.propagate_scalars import Propagator, ValueMap, is_propagatable

PointsToSet = frozenset[str]  # The allocations that a pointer may point into.
# Any two objects named by linker symbols may alias.
_SYMBOL_OBJECTS = frozenset({"<linker symbol>"})


@dataclass(frozen=True)
class ArgumentFacts:
    """The constants, expected values and points-to sets that hold on entry to a function."""

    constants: ValueMap = field(default_factory=dict)
    # For parameters and their pointees. A caller outside the link may pass other values.
    expected_values: dict[Expr, Expr] = field(default_factory=dict)
    points_to_sets: dict[Var, PointsToSet] = field(default_factory=dict)

    @property
    def fingerprint(self) -> str:
        return repr(
            (
                self.constants,
                self.expected_values,
                [(v, sorted(s)) for v, s in self.points_to_sets.items()],
            )
        )


class ArgumentPropagation:
    def __init__(self, unit: Unit, is_whole_program: bool) -> None:
        self._unit, self._is_whole_program = unit, is_whole_program
        self._globals = frozenset(unit.globals)
        self._escaping = frozenset(unit.address_taken_functions)
        self._noalias_globals = frozenset(unit.noalias_pointers)
        bound_globals = (binding.var for binding in unit.global_bindings)
        object_pointers = frozenset(memory_object.pointer for memory_object in unit.objects)
        self._objects = object_pointers.intersection(bound_globals)
        self._call_sites: dict[str, list[tuple[SDFG, Call]]] = defaultdict(list)
        self._facts: dict[str, ArgumentFacts] = {}
        self._values: dict[tuple[str, bool], dict[Node, ValueMap]] = {}
        self._points_to: dict[str, PointsToAnalysis] = {}
        for function in unit.functions:
            for call in find_nodes(function.body, Call):
                self._call_sites[call.function].append((function, call))

    def get_facts(self, function: SDFG) -> ArgumentFacts:
        if function.name not in self._facts:
            self._facts[function.name] = ArgumentFacts()  # A recursive query gets no facts.
            self._facts[function.name] = self._compute_facts(function)
        return self._facts[function.name]

    def get_constants_at(
        self, function: SDFG, node: Hook | Call, includes_expected: bool = False
    ) -> ValueMap:
        """Return the scalars of `function` that are constant at `node`.

        With `includes_expected`, also return those that are constant for every visible caller.
        """
        facts = self.get_facts(function)
        key = function.name, includes_expected
        if key not in self._values:
            referenced_vars = collect_used(function.body) | collect_assigned(function.body)
            escaped_vars = (referenced_vars & self._globals).union(function.statics)
            propagator = Propagator(self._is_constant, escaped_vars)
            values = dict(facts.constants)
            body = function.body
            if includes_expected:
                values |= {
                    var: value
                    for var, value in facts.expected_values.items()
                    if isinstance(var, Var)
                }
                body = _replace_pointees_with_scalars(body, facts.expected_values)
            propagator.rewrite_body(body, values)
            self._values[key] = propagator.values_at_node
        return self._values[key].get(node, {})

    def get_points_to(self, function: SDFG) -> PointsToAnalysis:
        if function.name not in self._points_to:
            self._points_to[function.name] = analyze_function_pointers(function, self._globals)
        return self._points_to[function.name]

    def find_allocation_sites(self, function: SDFG, pointer: Expr) -> PointsToSet | None:
        local_objects = {
            *function.noalias_pointers,
            *(node.pointer for node in find_nodes(function.body, Allocate)),
        }
        sites: set[str] = set()
        for base_object in self.get_points_to(function).get_objects(pointer):
            if not isinstance(base_object, Var):
                return None
            if base_object in local_objects or base_object in self._noalias_globals:
                scope = "" if base_object in self._globals else function.name
                sites.add(base_object.name + scope)
            elif base_object in self._objects:
                sites |= _SYMBOL_OBJECTS
            else:
                argument_sites = self.get_facts(function).points_to_sets.get(base_object)
                if argument_sites is None or base_object in collect_assigned(function.body):
                    return None
                sites |= argument_sites
        return frozenset(sites)

    def _is_constant(self, value: Expr) -> bool:
        if self._unit.host.rounding_math:  # A value then depends on the dynamic rounding mode.
            return isinstance(value, Const | FloatConst)
        return not variables(value) and is_propagatable(value)

    def _compute_facts(self, function: SDFG) -> ArgumentFacts:
        calls, facts = self._call_sites[function.name], ArgumentFacts()
        is_private = function.linkage is Linkage.PRIVATE
        is_only_called_directly = function.symbol and function.symbol not in self._escaping
        are_callers_visible = self._is_whole_program and is_only_called_directly
        if not (calls and (is_private or are_callers_visible)):
            return facts
        if any(len(call.args) != len(function.params) for _, call in calls):
            return facts
        for index, param in enumerate(function.params):
            arguments = [(caller, call, call.args[index]) for caller, call in calls]
            value = _get_unique_value(
                build.substitute(arg, self.get_constants_at(caller, call))
                for caller, call, arg in arguments
            )
            if is_private and value and self._is_constant(value) and value.type is param.type:
                facts.constants[param] = value  # The host compiler propagates these too.
            elif param.type.is_integer:
                value = _get_unique_value(
                    self._get_expected_value(*argument) for argument in arguments
                )
                if isinstance(value, Const) and value.type is param.type:
                    facts.expected_values[param] = value
            elif param.type is Type.PTR:
                value = _get_unique_value(
                    self._get_expected_pointee(*argument) for argument in arguments
                )
                if isinstance(value, Const):
                    facts.expected_values[Memlet(param, (), value.type)] = value
                if not is_private:
                    continue
                sites = [self.find_allocation_sites(caller, arg) for caller, _, arg in arguments]
                if None not in sites:
                    facts.points_to_sets[param] = frozenset[str]().union(*filter(None, sites))
        return facts

    def _get_expected_value(self, caller: SDFG, call: Call, value: Expr) -> Expr:
        value = _substitute_loads(value, self.get_facts(caller).expected_values)
        return build.substitute(value, self.get_constants_at(caller, call, includes_expected=True))

    def _get_expected_pointee(self, caller: SDFG, call: Call, pointer: Expr) -> Expr | None:
        """Return the expected integer that `pointer` points to, as for a Fortran argument."""
        if not isinstance(pointer, Var):
            return None
        loads = (
            load for load in self.get_facts(caller).expected_values if isinstance(load, Memlet)
        )
        caller_values = [
            self.get_facts(caller).expected_values[load] for load in loads if load.base == pointer
        ]
        values = self.get_constants_at(caller, call, includes_expected=True)
        copies = (values.get(_get_pointee_variable(pointer, type)) for type in (Type.I32, Type.I64))
        return next(filter(None, [*caller_values, *copies]), None)


def merge_expected_values(expected_values: Iterable[ExpectedValue]) -> ValueMap:
    values = defaultdict(set)
    for expected in expected_values:
        values[expected.var].add(None if expected.value is None else Const(expected.value))
    return {
        var: value for var, candidates in values.items() if (value := _get_unique_value(candidates))
    }


def _get_unique_value(values: Iterable[Expr | None]) -> Expr | None:
    distinct_values = set(values)
    return distinct_values.pop() if len(distinct_values) == 1 else None


def _get_pointee_variable(pointer: Var, type: Type) -> Var:
    return Var(pointer.name + "#content", type)


def _substitute_loads(expr: Expr, values: Mapping[Expr, Expr]) -> Expr:
    if isinstance(expr, Memlet) and expr in values:
        return values[expr]
    return build.fold_root(map_operands(expr, lambda operand: _substitute_loads(operand, values)))


def _replace_pointees_with_scalars(body: Body, expected_values: Mapping[Expr, Expr]) -> Body:
    """Approximate `body` by treating stores through plain pointers as scalar assignments.

    Aliasing is ignored. Hooks and calls keep their identity.
    """

    def rewrite_node(node: Node) -> Body:
        if not isinstance(node, Tasklet):
            return (node,)
        target = node.target
        if isinstance(target, Memlet) and isinstance(target.base, Var) and not target.path:
            target = _get_pointee_variable(target.base, target.type)
        return (Tasklet(target, _substitute_loads(node.value, expected_values), node.loc),)

    return rewrite(body, rewrite_node)
