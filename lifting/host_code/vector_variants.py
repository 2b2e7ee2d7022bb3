"""Assigns each math call the libmvec variant that the baseline build uses in that iteration."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import count

from sdfg.ir import build
from sdfg.ir.expressions import (
    Const,
    Expr,
    Op,
    OpFlags,
    Var,
    collect_loads,
    map_operands,
    variables,
    walk_subexpressions,
)
from sdfg.ir.nodes import SDFG, Assume, Body, Call, Node, Opaque, Tasklet, While
from sdfg.ir.types import Type
from sdfg.ir.walk import (
    collect_assigned,
    find_nodes,
    find_stores,
    get_bodies,
    get_inputs,
    get_outputs,
    map_bodies,
    map_expressions,
    rewrite_expressions,
    walk,
)
from sdfg.lifting.errors import UnsupportedConstruct
from sdfg.lifting.host_code.assembly import Assembly
from sdfg.lifting.host_code.counted_loops import CountedLoop, recognize_counted_loop
from sdfg.lifting.host_code.source_lines import SourceLine, get_source_line
from sdfg.lifting.host_code.vectorizer_dump import (
    CallSite,
    HostLoop,
    VectorCalls,
    VectorPlan,
    unify_plans,
)

_VECTOR_SYMBOL = re.compile(r"_ZGV[a-z]N\d+v+_(\w+)")
_SCALAR = Const(0, Type.I32)


def has_vector_version(op: Op) -> bool:
    return bool(op.flags & OpFlags.VECTOR_MATH)


def _get_c_name(op: Op) -> str:
    return op.name + ("f" if op.type is Type.F32 else "")


def get_call_site(node: Node, op: Op) -> CallSite:
    return get_source_line(node.loc), _get_c_name(op)


def find_math_calls(body: Body) -> Iterator[tuple[Node, Op]]:
    for node in walk(body):
        for subexpr in (
            subexpr for expr in get_inputs(node) for subexpr in walk_subexpressions(expr)
        ):
            if isinstance(subexpr, Op) and has_vector_version(subexpr):
                yield node, subexpr


def restrict_vector_math(functions: Sequence[SDFG], assembly: Assembly | None) -> list[SDFG]:
    """Return `functions` with the vector math flag only where `assembly` calls that vector function
    from a statement of the same function. This is for code whose flags allow inexact results.
    """
    instructions = assembly.instructions if assembly else ()
    names_by_line = defaultdict[SourceLine, set[str]](set)
    for instruction in instructions:
        if match := _VECTOR_SYMBOL.search(" ".join(instruction.operands)):
            names_by_line[instruction.source_line].add(match[1])

    def restrict_function(function: SDFG) -> SDFG:
        lines = {get_source_line(node.loc) for node in walk(function.body)}
        names = {name for line in lines for name in names_by_line.get(line, ())}

        def clear_vector_flag(expr: Expr) -> Expr:
            expr = map_operands(expr, clear_vector_flag)
            if isinstance(expr, Op) and has_vector_version(expr) and _get_c_name(expr) not in names:
                return replace(expr, flags=expr.flags & ~OpFlags.VECTOR_MATH)
            return expr

        return replace(function, body=rewrite_expressions(function.body, clear_vector_flag))

    return list(map(restrict_function, functions))


class VariantRewriter:
    def __init__(
        self, functions: Sequence[SDFG], host: VectorCalls, unordered_lines: Collection[SourceLine]
    ) -> None:
        """Index `functions` and the `host` compiler's vector calls. `unordered_lines` holds the
        statements whose loop nests the host compiler may run in any order.
        """
        self._functions = {function.name: function for function in functions}
        self._host, self._unordered_lines = host, unordered_lines
        self._host_loops: dict[SourceLine, list[HostLoop]] = defaultdict(list)
        for loop in host.loops:
            self._host_loops[loop.line].append(loop)
        self._vectorized_sites = {site for loop in host.loops for site in loop.calls}
        self._name_counter = count()
        self._prologues: dict[Node, list[Node]] = defaultdict(list)
        self._variants: dict[tuple[Node, Op], Expr] = {}
        self._call_variants: dict[Node, Expr] = {}
        self._inlined_sites: set[CallSite] = set()
        self._matched_sites: set[tuple[SourceLine, CallSite]] = set()  # With the host loop's line.
        self._counted_loops: dict[While, CountedLoop | None] = {}
        self._callee_sites: dict[str, Counter[CallSite]] = {}

    def rewrite_functions(self) -> list[SDFG]:
        for function in self._functions.values():
            self._match_loops(function.body, ())
        unmatched_sites = self._host.block_calls | {
            site
            for loop in self._host.loops
            for site in loop.calls
            if (loop.line, site) not in self._matched_sites
        }
        for function in self._functions.values():
            for node, op in find_math_calls(function.body):
                if (site := get_call_site(node, op)) in unmatched_sites:
                    self._mark_opaque(node, site[1], "in calls that match no loop of the source")
        return [
            replace(function, body=self._rewrite_body(function.body))
            for function in self._functions.values()
        ]

    def _mark_opaque(self, node: Node, name: str, detail: str) -> None:
        reason = f"the host compiler rounds {name} with its vector math library {detail}"
        self._prologues[node] = [Opaque(reason, (), (), node.loc)]

    def _match_loops(self, body: Body, outer_loops: tuple[While, ...]) -> None:
        for node in body:
            if isinstance(node, While):
                self._match_loop(node, outer_loops)
            for child_body in get_bodies(node):
                self._match_loops(
                    child_body, (*outer_loops, node) if isinstance(node, While) else outer_loops
                )

    def _match_loop(self, loop: While, outer_loops: tuple[While, ...]) -> None:
        line = get_source_line(loop.loc)
        copies = [copy for copy in self._host_loops.get(line, ()) if copy.plans]
        # The loops of an array statement share a line. gcc vectorizes the innermost.
        same_line_loops = (
            x for x in find_nodes(loop.body, While) if get_source_line(x.loc) == line
        )
        if not copies or any(any(self._count_sites(x.body)) for x in same_line_loops):
            return
        sites = self._count_sites(loop.body)
        names = sorted({name for copy in copies for name in copy.plans} & {x[1] for x in sites})
        self._matched_sites.update((line, site) for site in sites)
        try:
            for name in names:
                self._assign_variant(
                    loop, outer_loops, name, [x for x in copies if name in x.plans]
                )
        except UnsupportedConstruct as error:
            self._mark_opaque(loop.body[0], name, str(error))

    def _count_sites(self, body: Body) -> Counter[CallSite]:
        """Count the math calls in `body` and in the functions of this file that it calls."""
        sites = Counter(get_call_site(node, op) for node, op in set(find_math_calls(body)))
        for call in find_nodes(body, Call):
            sites += self._count_callee_sites(call.function)
        return sites

    def _count_callee_sites(self, name: str) -> Counter[CallSite]:
        if name not in self._callee_sites:
            self._callee_sites[name] = Counter()  # Ends a recursion.
            if name in self._functions:
                self._callee_sites[name] = self._count_sites(self._functions[name].body)
        return self._callee_sites[name]

    def _assign_variant(
        self, loop: While, outer_loops: tuple[While, ...], name: str, copies: list[HostLoop]
    ) -> None:
        """Record the variant for the calls of `name` in `loop`, or raise `UnsupportedConstruct`."""
        plan = unify_plans(copy.plans[name] for copy in copies)
        if plan is None:
            raise UnsupportedConstruct(
                f"in different iterations in {len(copies)} copies of this loop"
            )
        if self._is_restructured(loop, outer_loops) or not all(copy.is_modelled for copy in copies):
            raise UnsupportedConstruct("after it has split, peeled or reordered this loop")
        direct_calls = self._select_direct_calls(loop, name, copies)
        inlined_calls = self._select_inlined_calls(loop, name, copies)
        variant = self._build_variant(loop, outer_loops, plan, copies)
        for node, op in find_math_calls(loop.body):
            site = get_call_site(node, op)
            if site[1] == name and variables(op) and self._host.scalar_calls[site]:
                # Unlike an ordinary call, it permits vectorization.
                self._variants[node, op] = _SCALAR
        self._variants.update(dict.fromkeys(direct_calls, variant))
        for call in inlined_calls:
            previous_variant = self._call_variants.setdefault(call, variant)
            if previous_variant != variant:
                raise UnsupportedConstruct(
                    "in a different variant from the other inlined math calls"
                )

    def _is_restructured(self, loop: While, outer_loops: tuple[While, ...]) -> bool:
        functions = [copy.function for copy in self._host_loops[get_source_line(loop.loc)]]
        is_split = len(set(functions)) < len(functions) and any(
            get_source_line(node.loc) in self._host.splits for node in walk((loop,))
        )
        nest_lines = (get_source_line(nest_loop.loc) for nest_loop in (*outer_loops, loop))
        return is_split or not self._host.interchanges.isdisjoint(nest_lines)

    def _select_direct_calls(
        self, loop: While, name: str, copies: list[HostLoop]
    ) -> list[tuple[Node, Op]]:
        """Return the calls of `name` in `loop` that the host compiler vectorized. gcc may hoist the
        loop-invariant calls.
        """
        by_site: dict[CallSite, list[tuple[Node, Op]]] = defaultdict(list)
        for node, op in find_math_calls(loop.body):
            if (site := get_call_site(node, op))[1] == name:
                by_site[site].append((node, op))
        vectorized_calls, invariance = [], _InvarianceAnalysis(loop)
        for site, calls in by_site.items():
            variant_calls = [call for call in calls if not invariance.is_invariant(call[1])]
            varying_count = len({op for _, op in variant_calls})
            invariant_count = len({op for _, op in calls}) - varying_count
            scalar_count, vector_count = self._host.scalar_calls[site], copies[0].calls[site]
            if vector_count == varying_count + invariant_count and not scalar_count:
                vectorized_calls += calls
            elif not vector_count and not varying_count:
                continue
            elif scalar_count <= invariant_count * len(copies) and (
                vector_count <= varying_count or self._has_unrolled_loop(loop, invariant_count)
            ):
                vectorized_calls += variant_calls
            else:
                raise UnsupportedConstruct(
                    f"in {vector_count} calls at line {site[0][1]}, "
                    f"and with the scalar library in {scalar_count}"
                )
        return vectorized_calls

    @staticmethod
    def _has_unrolled_loop(loop: While, invariant_count: int) -> bool:
        return not invariant_count and any(find_nodes(loop.body, While))

    def _select_inlined_calls(self, loop: While, name: str, copies: list[HostLoop]) -> list[Call]:
        """Return the calls in `loop` of functions whose calls of `name` are vectorized there."""
        calls = list(find_nodes(loop.body, Call))
        site_counts = sum(
            (self._count_callee_sites(call.function) for call in calls), Counter[CallSite]()
        )
        sites = {site for site in site_counts if site[1] == name and site in self._vectorized_sites}
        vector_functions = {copy.function for copy in copies}
        has_scalar_copy = any(
            copy.function not in vector_functions for copy in self._host_loops[copies[0].line]
        )
        for site in sorted(sites):
            if has_scalar_copy or any(copy.calls[site] < site_counts[site] for copy in copies):
                raise UnsupportedConstruct(
                    f"in only some of the calls that it inlines from line {site[0][1]}"
                )
        self._inlined_sites |= sites
        return [
            call for call in calls if not sites.isdisjoint(self._count_callee_sites(call.function))
        ]

    def _build_variant(
        self, loop: While, outer_loops: tuple[While, ...], plan: VectorPlan, copies: list[HostLoop]
    ) -> Expr:
        """Return the variant that `plan` calls in the current iteration of `loop`, as an i32, and
        add the loop's prologue.
        """
        if plan.trip_count:
            match list(plan.partition_iterations(plan.trip_count).items()):
                case [(variant, plan.trip_count)]:
                    return Const(variant, Type.I32)
        line = get_source_line(loop.loc)
        is_nest = bool(outer_loops) and get_source_line(outer_loops[-1].loc) == line
        is_reversed = _is_array_loop(loop) and copies[0].has_negative_step
        counted_loop = self._get_counted_loop(loop)
        if counted_loop is None or is_reversed or (is_nest and line in self._unordered_lines):
            raise UnsupportedConstruct(
                "except in the remainder loop, and its iteration order is unknown"
            )
        if plan.trip_count:
            bounds = (counted_loop.trip_count, plan.trip_count, plan.trip_count)
            reason = f"the trip count is {plan.trip_count}, as in the host compiler's vector loop"
            self._prologues[loop].append(Assume(*bounds, loop.loc, reason))
        terms: list[Expr] = []
        done_count: Expr = build.ZERO
        next_variants = (*(stage.variant for stage in plan.stages[1:]), 0)
        for stage, next_variant in zip(plan.stages, next_variants, strict=True):
            remaining_count = build.sub(counted_loop.trip_count, done_count)
            stage_count = build.mul(
                build.floordiv(build.sub(remaining_count, stage.gap), stage.factor), stage.factor
            )
            is_entered = build.compare("ge", remaining_count, Const(stage.min_trip_count))
            done_count = build.add(done_count, build.select(is_entered, stage_count, build.ZERO))
            is_in_stage = build.cast(counted_loop.build_prefix_test(done_count), Type.I32)
            if stage.variant != next_variant:
                terms.append(build.mul(is_in_stage, stage.variant - next_variant))
        return reduce(build.add, terms)

    def _get_counted_loop(self, loop: While) -> CountedLoop | None:
        """Return `loop` as a counted loop, or None. The result is cached, so that a loop gets one
        prologue however many functions it calls.
        """
        if loop not in self._counted_loops:
            counted_loop = recognize_counted_loop(loop, f"variant{next(self._name_counter)}")
            self._counted_loops[loop] = counted_loop
            self._prologues[loop][:0] = counted_loop.prologue if counted_loop else ()
        return self._counted_loops[loop]

    def _rewrite_body(self, body: Body) -> Body:
        return tuple(
            new_node
            for node in body
            for new_node in (*self._prologues.get(node, ()), self._rewrite_node(node))
        )

    def _rewrite_node(self, node: Node) -> Node:
        def apply_variant(expr: Expr) -> Expr:
            rewritten_expr = map_operands(expr, apply_variant)
            if not (
                isinstance(expr, Op) and isinstance(rewritten_expr, Op) and has_vector_version(expr)
            ):
                return rewritten_expr
            if variant := self._variants.get((node, expr)):
                return build.select_variant(rewritten_expr, variant)
            flags = rewritten_expr.flags & ~OpFlags.VECTOR_MATH
            if get_call_site(node, expr) in self._inlined_sites:
                flags |= OpFlags.CALLER_VARIANT
            return replace(rewritten_expr, flags=flags)

        rewritten_node = map_expressions(map_bodies(node, self._rewrite_body), apply_variant)
        if isinstance(rewritten_node, Call) and node in self._call_variants:
            return replace(rewritten_node, variant=self._call_variants[node])
        return rewritten_node


def _is_array_loop(loop: While) -> bool:
    """Return whether `loop` comes from an array assignment, which gfortran may run backward to
    avoid a temporary.
    """
    return isinstance(loop.condition, Op) and loop.condition.name == "lt"


class _InvarianceAnalysis:
    def __init__(self, loop: While) -> None:
        self._loop_variant_vars = set(collect_assigned(loop.body))
        self._stored_bases = {
            var for store in find_stores(loop.body) for var in variables(store.base)
        }
        counts = Counter[Var](var for node in walk(loop.body) for var in get_outputs(node))
        for node in walk(loop.body):
            match node:
                case Tasklet(target=Var() as var) if counts[var] == 1:
                    self._loop_variant_vars -= {var} if self.is_invariant(node.value) else set()

    def is_invariant(self, expr: Expr) -> bool:
        return variables(expr).isdisjoint(self._loop_variant_vars) and all(
            variables(load.base).isdisjoint(self._stored_bases) for load in collect_loads(expr)
        )
