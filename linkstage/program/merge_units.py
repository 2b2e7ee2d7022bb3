"""Merging of a link's units into one, in which calls resolve to the definitions that the linker
chose.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count

import networkx as nx

from sdfg.ir import build
from sdfg.ir.abi import (
    GlobalBinding,
    get_accessor_symbol,
    get_linker_symbol,
    get_marker_symbol,
    get_symbol_address,
)
from sdfg.ir.call_summaries import walk_hook_spans
from sdfg.ir.expressions import Const, Expr, Op, OpFlags, Var, variables, walk_subexpressions
from sdfg.ir.nodes import (
    SDFG,
    Body,
    Branch,
    Call,
    HostCompilerInfo,
    Linkage,
    MemoryObject,
    Node,
    Opaque,
    Tasklet,
    Unit,
    While,
    get_display_name,
)
from sdfg.ir.operations import MATH
from sdfg.ir.sync_hooks import MemoryRange, refine_opaque_effects, remove_sync_hooks
from sdfg.ir.types import Type
from sdfg.ir.walk import (
    add_op_flags,
    collect_assigned,
    collect_used,
    find_nodes,
    get_direct_reads,
    get_inputs,
    get_outputs,
    rename_vars,
    rewrite,
    sort_vars,
)
from sdfg.linkstage.program.allocator_calls import AllocatorModel
from sdfg.linkstage.program.argument_binding import ArgumentBinder, CallMismatch
from sdfg.linkstage.program.elf import Binary
from sdfg.linkstage.program.symbol_resolution import SymbolResolver
from sdfg.linkstage.support.cache import compute_digest
from sdfg.linkstage.support.options import Options
from sdfg.passes.analysis.escape import analyze_function_pointers, find_written_params
from sdfg.passes.interprocedural.argument_propagation import merge_expected_values

_CALLS_WITHOUT_ARRAY_EFFECTS = re.compile(r"clock|fflush|putchar|omp_get_wtime_?|(?i:mpi_wtime_?)")
# Each stores at most 16 bytes through a pointer.
_CLOCK_FUNCTIONS = ("clock_gettime", "gettimeofday", "time")


@dataclass(frozen=True)
class InputFile:
    unit: Unit
    options: Options
    identity: str  # A digest of the unit and of the options that affect its code.
    keeps_sync_hooks: bool = False  # Only a target with device memory uses them.


class Program:
    """The merged units of a link. Functions and globals get program-wide unique names, and globals
    with the same binding become one variable.
    """

    def __init__(self, files: Sequence[InputFile], binary: Binary) -> None:
        self._is_library = binary.is_shared_library
        self._symbols = SymbolResolver(binary, [file.unit for file in files])
        self._global_bindings: dict[Expr, Var] = {}
        self._global_names = {file.unit.key: self._assign_global_names(file.unit) for file in files}
        self._definitions = {
            _get_qualified_name(file.unit, sdfg): (file, sdfg)
            for file in files
            for sdfg in file.unit.functions
        }
        self._local_definitions = {
            (file.unit.key, sdfg.name): sdfg for file, sdfg in self._definitions.values()
        }
        self._globals = {var for names in self._global_names.values() for var in names.values()}
        self._linked_functions: dict[str, SDFG] = {}
        self._written_pointers: dict[str, frozenset[Var]] = {}
        self._fingerprint_inputs: dict[str, list[object]] = defaultdict(list)
        self._allocator = AllocatorModel(self._symbols.is_replaced)
        self.call_graph = self._build_call_graph()
        for name in nx.dfs_postorder_nodes(self.call_graph):
            self._linked_functions[name] = self._link_function(name)
            self._written_pointers[name] = find_written_params(
                self._linked_functions[name], self._linked_functions, self._written_pointers
            )
        self.unit = self._merge_units([file.unit for file in files])
        self.accessors = {
            self._global_names[file.unit.key][var]: (get_accessor_symbol(file.unit.key), index)
            for file in files
            for index, var in enumerate(file.unit.accessor_globals)
        }
        self._fingerprints = self._compute_fingerprints()

    def get_file(self, function: str) -> InputFile:
        return self._definitions[function][0]

    def is_excluded(self, function: str) -> bool:
        file, sdfg = self._definitions[function]
        return file.options.is_excluded(sdfg.shown, sdfg.loc.file, file.unit.source)

    def compute_fingerprint(self, function: SDFG) -> str:
        """Return a digest of the file of `function` and of every function that its loops and hooked
        statements may call.
        """
        hooked_statements = (statements[0] for _, statements in walk_hook_spans(function.body))
        calls = find_nodes((*hooked_statements, *find_nodes(function.body, While)), Call)
        callee_fingerprints = sorted({self._fingerprints[call.function] for call in calls})
        return compute_digest(self._fingerprint_inputs[function.name], callee_fingerprints)

    def _compute_fingerprints(self) -> dict[str, str]:
        objects = {memory_object.pointer: memory_object for memory_object in self.unit.objects}
        bound_globals = {binding.var for binding in self.unit.global_bindings}
        all_globals = frozenset(self.unit.globals)
        expected_values = merge_expected_values(self.unit.expected_values)
        for name, sdfg in self._linked_functions.items():
            used_globals = sort_vars(collect_used(sdfg.body) & all_globals)
            facts = [
                (var.name, objects.get(var), var in bound_globals, expected_values.get(var))
                for var in used_globals
            ]
            self._fingerprint_inputs[name] += [name, self.get_file(name).identity, facts]
        components = nx.condensation(self.call_graph)
        digests: dict[int, str] = {}
        for component in reversed(list(nx.topological_sort(components))):
            inputs_of_members = [
                self._fingerprint_inputs[name]
                for name in sorted(components.nodes[component]["members"])
            ]
            digests[component] = compute_digest(
                inputs_of_members,
                sorted(digests[successor] for successor in components.successors(component)),
            )
        return {name: digests[component] for name, component in components.graph["mapping"].items()}

    def _assign_global_names(self, unit: Unit) -> dict[Var, Var]:
        names = {var: Var(f"{var.name}.{unit.key}", var.type) for var in unit.globals}
        for binding in unit.global_bindings:
            if all(
                self._symbols.has_data_symbol(get_linker_symbol(symbol.name))
                for symbol in variables(binding.value)
            ):
                name = f"{binding.var.shown}#{compute_digest(repr(binding.value))[:16]}"
                names[binding.var] = self._global_bindings.setdefault(
                    binding.value, Var(name, binding.var.type)
                )
        return names

    def _resolve_call(self, unit: Unit, call: Call) -> str | CallMismatch:
        """Return the qualified name of the function that `call` in `unit` reaches, or the reason
        why that is unknown.
        """
        local_definition = self._local_definitions.get((unit.key, call.function))
        symbol = local_definition.symbol if local_definition else get_linker_symbol(call.function)
        definition = self._symbols.resolve_symbol(symbol) if symbol else "is not lifted"
        if local_definition and not (symbol and self._symbols.is_wrapped(symbol)):
            has_marker = self._symbols.has_marker(unit, local_definition)
            if local_definition.linkage is not Linkage.WEAK and not has_marker:
                definition = unit, local_definition  # The compiler has bound or inlined the call.
            elif local_definition.linkage is not Linkage.WEAK and (
                isinstance(definition, str) or definition[1] is not local_definition
            ):
                definition = "the linker has replaced"
        if isinstance(definition, str):
            return CallMismatch(definition)
        if self._is_interposable(definition[1]) and not self._symbols.has_marker(*definition):
            return CallMismatch("another definition may replace")
        name = _get_qualified_name(*definition)
        return CallMismatch("--sdfg-exclude excludes") if self.is_excluded(name) else name

    def _is_interposable(self, sdfg: SDFG) -> bool:
        return self._is_library and sdfg.linkage in (Linkage.EXPORTED, Linkage.WEAK)

    def _build_call_graph(self) -> nx.DiGraph[str]:
        graph: nx.DiGraph[str] = nx.DiGraph()
        graph.add_nodes_from(self._definitions)
        for name, (file, sdfg) in self._definitions.items():
            targets = (self._resolve_call(file.unit, call) for call in find_nodes(sdfg.body, Call))
            graph.add_edges_from((name, target) for target in targets if isinstance(target, str))
        return graph

    def _link_function(self, name: str) -> SDFG:
        file, sdfg = self._definitions[name]
        names, serial = self._global_names[file.unit.key], count()

        def create_var(name: str, type: Type) -> Var:
            return Var(f"{name}#linked{next(serial)}", type)

        def link_node(node: Node) -> Body:
            nodes = self._link_call(name, node, create_var) if isinstance(node, Call) else (node,)
            return (*self._check_replaced_math(name, node), *nodes)

        body = self._allocator.scope_allocations(
            sdfg.body if file.keeps_sync_hooks else remove_sync_hooks(sdfg.body)
        )
        allocated_pointers = [
            call.result for call in find_nodes(body, Call) if self._is_allocation(file.unit, call)
        ]
        self._fingerprint_inputs[name].append(allocated_pointers)
        body = rewrite(body, link_node)
        if file.options.reassociate:
            body = add_op_flags(
                body, OpFlags.REASSOCIATE, lambda op: op.name in ("add", "sub", "mul")
            )
        if not (collect_used(body) | collect_assigned(body)).isdisjoint(names):
            body = rename_vars(body, names)

        def rename_globals(variables_to_rename: Iterable[Var]) -> tuple[Var, ...]:
            return tuple(names.get(var, var) for var in variables_to_rename)

        return replace(
            sdfg,
            name=name,
            params=rename_globals(sdfg.params),
            result=sdfg.result and names.get(sdfg.result, sdfg.result),
            body=body,
            linkage=Linkage.PRIVATE if sdfg.linkage is Linkage.PRIVATE else Linkage.LOCAL,
            host_associated=rename_globals(sdfg.host_associated),
            noalias_pointers=(*sdfg.noalias_pointers, *filter(None, allocated_pointers)),
        )

    def _is_allocation(self, unit: Unit, call: Call) -> bool:
        """Return whether `call` in `unit` returns newly allocated memory, as `malloc` and its
        wrappers do.
        """
        target = self._resolve_call(unit, call)
        callee = self._linked_functions.get(target) if isinstance(target, str) else None
        if callee is None or self._is_interposable(self._definitions[callee.name][1]):
            return self._allocator.is_allocation(call)
        if callee.result is None or callee.result.type is not Type.PTR:
            return False
        origins = analyze_function_pointers(callee, self._globals).get_objects(callee.result)
        return bool(origins) and origins <= set(callee.noalias_pointers) - set(callee.statics)

    def _link_call(self, caller: str, call: Call, create_var: Callable[[str, Type], Var]) -> Body:
        unit = self.get_file(caller).unit
        try:
            target = self._resolve_call(unit, call)
            if isinstance(target, CallMismatch):
                raise target
            nodes = self._bind_call(unit, call, target, create_var)
        except CallMismatch as mismatch:
            self._fingerprint_inputs[caller].append(str(mismatch))
            reason = f"it calls {get_display_name(call.function)}, which {mismatch}"
            reads = tuple(sort_vars(get_direct_reads(call)))
            opaque = Opaque(
                reason, reads, get_outputs(call), call.loc, self._allocator.is_deallocation(call)
            )
            return self._model_library_call(call, opaque, create_var) or (opaque,)
        self._fingerprint_inputs[caller].append(
            (target, self._is_library, sort_vars(self._written_pointers.get(target, ())))
        )
        file, callee = self._definitions[target]
        if not self._is_interposable(callee):
            return nodes
        # Only the dynamic loader knows which definition a library's own calls reach.
        symbols = (
            get_linker_symbol(call.function) or callee.symbol,
            get_marker_symbol(file.unit.key, callee.symbol),
        )
        resolved_address, local_address = (
            self._global_bindings.setdefault(address, address)
            for address in map(get_symbol_address, symbols)
        )
        interposed_exit = Opaque(f"another definition replaces {callee.shown}", (), (), call.loc)
        return (
            Branch(
                build.compare("ne", resolved_address, local_address),
                (interposed_exit,),
                (),
                call.loc,
            ),
            *nodes,
        )

    def _model_library_call(
        self, call: Call, opaque: Opaque, create_var: Callable[[str, Type], Var]
    ) -> Body:
        """Return nodes that model the memory effects of the library function `call`, so that a data
        scope need not copy all arrays back. Return no nodes for an unknown function.
        """
        name = get_linker_symbol(call.function)
        if self._symbols.is_replaced(name):
            return ()
        match name, call.args:
            case "fwrite", (data, size, count, _) if (
                data.type is Type.PTR and not call.argument_specs
            ):
                factors = tuple(build.cast(factor, Type.I64) for factor in (size, count))
                byte_count = build.op("mul", factors, Type.I64, OpFlags.WRAPS)
                return refine_opaque_effects(
                    opaque, [*call.args, MemoryRange(data, byte_count)], create_var
                )
        if name not in _CLOCK_FUNCTIONS and not _CALLS_WITHOUT_ARRAY_EFFECTS.fullmatch(name):
            return ()
        pointers = (
            argument
            for argument in call.args
            if argument.type is Type.PTR and not isinstance(argument, Const)
        )
        blocks = (
            build.memlet(pointer, (), Type.I128) for pointer in pointers if name in _CLOCK_FUNCTIONS
        )
        stores = (Tasklet(block, build.zero(block.type), call.loc) for block in blocks)
        return (*stores, *refine_opaque_effects(opaque, call.args, create_var))

    def _bind_call(
        self, unit: Unit, call: Call, target: str, create_var: Callable[[str, Type], Var]
    ) -> Body:
        file, callee = self._definitions[target]
        if (
            self._local_definitions.get((unit.key, call.function)) is callee
            and not call.argument_specs
        ):
            return (replace(call, function=target),)
        # The callee's reason is more specific.
        if callee.body and isinstance(callee.body[0], Opaque):
            return (replace(call, function=target, argument_specs=()),)
        names = self._global_names[file.unit.key]
        written_pointers = self._written_pointers.get(target)
        written_params = [
            param
            for param in callee.params
            if written_pointers is None or names.get(param, param) in written_pointers
        ]
        return ArgumentBinder(
            call, replace(callee, name=target), written_params, create_var
        ).bind_call()

    def _check_replaced_math(self, function: str, node: Node) -> Body:
        """Return an opaque node if `node` uses a libm function that the program defines itself, and
        otherwise no nodes.
        """
        parts = (part for expr in get_inputs(node) for part in walk_subexpressions(expr))
        for op in (part for part in parts if isinstance(part, Op) and part.name in MATH):
            name = op.name + {Type.F32: "f", Type.LONG_DOUBLE: "l"}.get(
                op.args[0].type.component, ""
            )
            if self._symbols.is_replaced(name):
                self._fingerprint_inputs[function].append(name)
                return (Opaque(f"it calls {name}, which the program replaces", (), (), node.loc),)
        return ()

    def _merge_units(self, units: list[Unit]) -> Unit:
        objects: dict[Var, MemoryObject] = {}
        for unit in units:
            for memory_object in unit.objects:
                pointer = self._global_names[unit.key][memory_object.pointer]
                if pointer not in objects or memory_object.size > objects[pointer].size:
                    objects[pointer] = replace(memory_object, pointer=pointer)

        def collect_globals(get_variables: Callable[[Unit], Iterable[Var]]) -> tuple[Var, ...]:
            names = (
                self._global_names[u.key].get(var, var) for u in units for var in get_variables(u)
            )
            return tuple(dict.fromkeys(names))

        hosts = [unit.host for unit in units]
        return Unit(
            source="",
            key="",
            functions=tuple(self._linked_functions[name] for name in self._definitions),
            globals=(*collect_globals(lambda unit: unit.globals), *self._global_bindings.values()),
            objects=tuple(objects.values()),
            host=HostCompilerInfo(
                0,
                any(host.rounding_math for host in hosts),
                any(host.reads_fp_flags for host in hosts),
            ),
            options=(),
            global_bindings=tuple(
                GlobalBinding(var, value) for value, var in self._global_bindings.items()
            ),
            accessor_globals=collect_globals(lambda unit: unit.accessor_globals),
            noalias_pointers=collect_globals(lambda unit: unit.noalias_pointers),
            expected_values=tuple(
                replace(expected_value, var=self._global_names[unit.key][expected_value.var])
                for unit in units
                for expected_value in unit.expected_values
            ),
            address_taken_functions=tuple(
                symbol for unit in units for symbol in unit.address_taken_functions
            ),
        )


def _get_qualified_name(unit: Unit, sdfg: SDFG) -> str:
    return f"{sdfg.name}#{unit.key}"
