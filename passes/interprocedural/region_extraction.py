"""Extraction of the region behind a hook, with its input values and live-out scalars."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.abi import get_linker_symbol
from sdfg.ir.call_summaries import CallSummaries, is_pruned_branch
from sdfg.ir.expressions import Const, Memlet, Var, variables
from sdfg.ir.nodes import (
    RETURN,
    SDFG,
    Allocate,
    Assume,
    Body,
    Branch,
    Hook,
    Location,
    Node,
    Tasklet,
    Unit,
    While,
)
from sdfg.ir.types import Type
from sdfg.ir.walk import (
    collect_assigned,
    find_nodes,
    find_operations,
    get_bodies,
    rename_vars,
    sort_vars,
    walk,
)
from sdfg.passes.analysis.escape import may_escape
from sdfg.passes.analysis.liveness import Liveness, summarize_dataflow
from sdfg.passes.canonicalize.propagate_scalars import ValueMap
from sdfg.passes.core.region import (
    THREAD_COUNT,
    Refusal,
    Region,
    RegionFacts,
    Settings,
    create_variable,
)
from sdfg.passes.core.source_names import format_expected_value
from sdfg.passes.interprocedural.argument_propagation import (
    ArgumentPropagation,
    merge_expected_values,
)
from sdfg.passes.interprocedural.inline_calls import disable_math_folding


class RegionExtractor:
    def __init__(
        self, unit: Unit, is_whole_program: bool = False, propagates_constants: bool = True
    ) -> None:
        """Prepare to extract regions from `unit`.

        Unless `propagates_constants` is set, each region is valid for all values of its inputs.
        """
        self._propagates_constants = propagates_constants
        self.calls = CallSummaries(unit)
        self.argument_propagation = ArgumentPropagation(unit, is_whole_program)
        self._global_bindings = {binding.var: binding.value for binding in unit.global_bindings}
        self._accessor_globals = frozenset(unit.accessor_globals)
        self._objects = {memory_object.pointer: memory_object for memory_object in unit.objects}
        self._expected_values = merge_expected_values(unit.expected_values)
        self._live_out_cache: dict[str, dict[Node, frozenset[Var]]] = {}

    def extract_region(
        self,
        function: SDFG,
        hook: Hook,
        statements: Body,
        settings: Settings,
        specializes: bool = True,
    ) -> Region:
        """Return the region for the `statements` behind `hook` in `function`.

        If `specializes` is set, the region is specialized, behind guards, to the values that
        visible callers pass.
        """
        summary = self.calls.summarize_region(statements)
        if summary.blocker:
            raise Refusal(summary.blocker.reason, summary.blocker.loc)
        body, loc = self.calls.prune_cold_branches(statements), hook.loc
        if summary.functions:
            _refuse_periodic_branches(body)
        external_vars = sort_vars(summary.referenced.difference(hook.slots))
        global_loads = self._build_global_loads(external_vars, loc)
        available_vars = frozenset((*hook.slots, *external_vars))
        assigned_vars = available_vars & (collect_assigned(body) | summary.assigned)
        proven_values = (
            self.argument_propagation.get_constants_at(function, hook)
            if self._propagates_constants
            else {}
        )
        specializes &= self._propagates_constants
        constants = {var: proven_values[var] for var in hook.slots if var in proven_values}
        expected_values = {
            var: self._expected_values[var]
            for var in sort_vars(summary.referenced)
            if var in self._expected_values
        }
        exposed_vars = summarize_dataflow(body).upward_exposed - constants.keys()
        expected_values |= self._find_expected_values(function, hook, exposed_vars, specializes)
        constants |= expected_values
        initial_vars = {
            var: create_variable(var.name, var.type)
            for var in sort_vars(assigned_vars - constants.keys())
        }
        initializers = [
            Tasklet(var, value, loc) for var, value in (constants | initial_vars).items()
        ]
        objects = [
            *function.objects,
            *(self._objects[var] for var in available_vars if var in self._objects),
        ]
        inputs = available_vars - assigned_vars - constants.keys()
        pointers = sort_vars(var for var in inputs if var.type is Type.PTR)
        sites = {
            var: self.argument_propagation.find_allocation_sites(function, var) for var in pointers
        }
        expected_arguments = (
            self.argument_propagation.get_facts(function).expected_values if specializes else {}
        )
        facts = RegionFacts(
            object_sizes={memory_object.pointer: memory_object.size for memory_object in objects},
            constant_arrays={
                memory_object.pointer: memory_object.values
                for memory_object in objects
                if memory_object.values
            },
            call_summaries=self.calls,
            expected_values={
                load: value
                for load, value in expected_arguments.items()
                if isinstance(load, Memlet)
            },
            points_to={var: points_to_set for var, points_to_set in sites.items() if points_to_set},
            temporaries=frozenset(self._find_temporaries(function, statements, pointers)),
            invariant_inputs=_find_invariant_inputs(function, hook, inputs, summary.referenced),
        )
        region = Region(
            body=(*initializers, *body),
            loc=loc,
            inputs=inputs.union(initial_vars.values(), [THREAD_COUNT]),
            live_out=assigned_vars
            & (self._get_live_out(function, statements[-1]) | summary.referenced),
            settings=settings,
            facts=facts,
            prologue=(
                *global_loads,
                *(Tasklet(copy, var, loc) for var, copy in initial_vars.items()),
            ),
        )
        for var, value in expected_values.items():
            reason = format_expected_value(var, value)
            region = region.add_guard(build.compare("eq", var, value), reason, loc)
        if expected_arguments or expected_values:
            region = replace(region, body=disable_math_folding(region.body, expected_values))
        return region

    def extract_host_region(self, hook: Hook, nodes: Body, settings: Settings) -> Region:
        """Return a region with an empty body, whose prologue runs `nodes`."""
        external_vars = [
            var
            for var in sort_vars(summarize_dataflow(nodes).upward_exposed.difference(hook.slots))
            if not get_linker_symbol(var.name)
        ]
        copies = {
            var: create_variable(var.name, var.type) for var in sort_vars(collect_assigned(nodes))
        }
        initializers = (
            Tasklet(copies[var], var, hook.loc)
            for var in sort_vars(summarize_dataflow(nodes).upward_exposed)
            if var in copies
        )
        prologue = (
            *self._build_global_loads(external_vars, hook.loc),
            *initializers,
            *rename_vars(nodes, copies),
        )
        return Region((), hook.loc, frozenset(), frozenset(), settings, prologue=prologue)

    def find_aliasable_scalars(self, scalars: frozenset[Var]) -> list[Memlet]:
        """Return the memlets of the `scalars` that another file may access as part of an array."""
        bindings = (self._global_bindings.get(var) for var in sort_vars(scalars))
        addresses = (
            binding for binding in self._global_bindings.values() if not isinstance(binding, Memlet)
        )
        symbols = frozenset[Var]().union(*map(variables, addresses))
        return [
            binding
            for binding in bindings
            if isinstance(binding, Memlet) and binding.base in symbols
        ]

    def collect_object_pointers(self, function: SDFG) -> frozenset[Var]:
        return frozenset(
            (*self._objects, *(memory_object.pointer for memory_object in function.objects))
        )

    def _build_global_loads(self, external_vars: list[Var], loc: Location) -> Body:
        """Return the loads of `external_vars`, the globals that the hook does not pass.

        Each is reached through its linker symbol or through an accessor.
        """
        for var in external_vars:
            if var not in self._global_bindings and var not in self._accessor_globals:
                reason = f"a callee uses {var.shown}, which has no linker symbol or accessor"
                raise Refusal(reason, loc)
        bindings = ((var, self._global_bindings.get(var, var)) for var in external_vars)
        return tuple(Tasklet(var, value, loc) for var, value in bindings if value != var)

    def _find_expected_values(
        self, function: SDFG, hook: Hook, exposed_vars: frozenset[Var], specializes: bool
    ) -> ValueMap:
        values = merge_expected_values(function.expected_values)
        values |= (
            self.argument_propagation.get_constants_at(function, hook, includes_expected=True)
            if specializes
            else {}
        )
        candidates = ((var, values.get(var)) for var in hook.slots if var in exposed_vars)
        return {
            var: value
            for var, value in candidates
            if isinstance(value, Const) and var.type.is_integer
        }

    def _find_temporaries(
        self, function: SDFG, statements: Body, pointers: list[Var]
    ) -> Iterator[Var]:
        """Yield each of `pointers` that is the only pointer to an array that only `statements`
        read.
        """
        points_to = self.argument_propagation.get_points_to(function)
        local_objects = {
            *function.noalias_pointers,
            *(node.pointer for node in find_nodes(function.body, Allocate)),
        }
        pointer_counts = Counter(
            base_object for pointer in pointers for base_object in points_to.get_objects(pointer)
        )
        for pointer in pointers:
            array, *other_objects = points_to.get_objects(pointer) or [None]
            is_local = (
                array in local_objects
                and array not in self.calls.globals
                and pointer_counts[array] == 1
            )
            if (
                is_local
                and not other_objects
                and not may_escape(function, statements, array, points_to)
            ):
                yield pointer

    def _get_live_out(self, function: SDFG, statement: Node) -> frozenset[Var]:
        if function.name not in self._live_out_cache:
            self._live_out_cache[function.name] = {}
            live_at_return = frozenset(filter(None, [function.result]))
            self._record_liveness(
                function.body,
                Liveness(live_at_return, {RETURN: live_at_return}),
                self._live_out_cache[function.name],
            )
        # The next call reads the statics.
        live_statics = summarize_dataflow(function.body).upward_exposed.intersection(
            function.statics
        )
        return self._live_out_cache[function.name][statement] | live_statics

    def _record_liveness(
        self, body: Body, liveness: Liveness, live_out_by_node: dict[Node, frozenset[Var]]
    ) -> None:
        for node, live_out in liveness.iter_live_out(body):
            live_out_by_node[node] = live_out.live_vars
            for inner_body in get_bodies(node):
                self._record_liveness(inner_body, live_out.enter_node(node), live_out_by_node)


def _find_invariant_inputs(
    function: SDFG, hook: Hook, inputs: frozenset[Var], global_vars: frozenset[Var]
) -> frozenset[Var]:
    """Return the `inputs` that are equal each time `hook` runs in the lifetime of a local array."""
    if function.shown != "MAIN__" and not set(function.statics).isdisjoint(
        function.noalias_pointers
    ):
        return frozenset()
    enclosing_loops = [loop for loop in find_nodes(function.body, While) if hook in walk(loop.body)]
    return (
        inputs - collect_assigned(enclosing_loops) - global_vars.union(function.statics)
        if enclosing_loops
        else inputs
    )


def _refuse_periodic_branches(body: Body) -> None:
    """Refuse `body` if a cold branch depends on a loop counter's remainder, and so is periodic.

    This is cheaper to detect here than after inlining.
    """
    for loop in find_nodes(body, While):
        counters = variables(loop.condition) & collect_assigned(loop.body)
        for branch in find_nodes(loop.body, Branch):
            tests = (
                op
                for op in find_operations((replace(branch, then=(), otherwise=()),))
                if op.name == "rem"
            )
            arm = next(filter(is_pruned_branch, branch.then + branch.otherwise), None)
            if isinstance(arm, Assume) and any(variables(op) & counters for op in tests):
                raise Refusal(arm.reason, arm.loc)
