"""Dependence analysis: which memory accesses must keep their order."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product

import islpy as isl

from sdfg.ir import build
from sdfg.ir.analysis_cache import cache_analysis
from sdfg.ir.expressions import Const, Memlet, Var, variables
from sdfg.ir.nodes import Body, Loop
from sdfg.ir.walk import collect_assigned, find_nodes
from sdfg.passes.analysis.accesses import Access, collect_accesses, get_subscripts
from sdfg.passes.core.region import Refusal, create_variable
from sdfg.passes.core.source_names import format_access, format_loops
from sdfg.passes.symbolic import affine
from sdfg.passes.symbolic.polynomial import Poly


def prime_index(index: Var) -> Var:
    """Return the variable that represents `index` in the second of two compared iterations."""
    return Var(index.name + "'")


@dataclass(frozen=True)
class Dependence:
    """Two accesses that may touch the same element, at least one of which is a store."""

    source: Access
    sink: Access
    indices: tuple[Var, ...]  # The indices of the loops whose iterations were compared.

    def to_refusal(self) -> Refusal:
        source_text, sink_text = format_access(self.source.memlet), format_access(self.sink.memlet)
        if not self.sink.is_store:
            kind = "a flow dependence"
        elif self.source.is_store:
            kind = "an output dependence"
        else:
            kind = "an anti-dependence"
        loops = format_loops(self.indices)
        reason = f"{loops} may carry {kind} from {source_text} to {sink_text}"
        return Refusal(reason, self.sink.loc)


class DependenceTester:
    """Tests for dependences between two iterations; the second has primed indices."""

    def __init__(
        self, indices: Iterable[Var], domain: isl.Set, variant_vars: frozenset[Var]
    ) -> None:
        """Compare iterations of `indices` within `domain`; `variant_vars` vary between them."""
        self._primed_indices: Mapping[Var, Var] = {index: prime_index(index) for index in indices}
        self._domain = affine.overapproximate_set(domain)
        self._variant_vars = variant_vars
        self._element_cache: dict[tuple[int, bool], tuple[Access, isl.Set]] = {}

    def _get_elements(self, access: Access, is_primed: bool) -> isl.Set:
        key = (id(access), is_primed)
        if key not in self._element_cache:
            if is_primed:
                elements = affine.rename_parameters(
                    self._get_elements(access, False), dict(self._primed_indices)
                )
            else:
                elements = affine.project_out(access.elements, self._variant_vars).intersect_params(
                    self._domain
                )
            self._element_cache[key] = access, elements
        return self._element_cache[key][1]

    def find_dependences(
        self,
        sources: Iterable[Access],
        sinks: Iterable[Access],
        relation: isl.Set,
        is_relevant: Callable[[Access], bool] = lambda _: True,
    ) -> Iterator[Dependence]:
        """Yield the dependences from `sources` to the primed `sinks`, for indices in `relation`."""
        by_container = defaultdict(list)
        for group in _group_accesses(sinks):
            by_container[group[0].memlet.container].append(group)
        for source_group in sorted(
            _group_accesses(filter(is_relevant, sources)), key=lambda group: not group[0].is_store
        ):
            sink_groups = by_container.get(source_group[0].memlet.container, ())
            for sink_group in sorted(sink_groups, key=lambda group: group[0].is_store):
                if source_group[0].is_store or sink_group[0].is_store:
                    yield from self._test_groups(source_group, sink_group, relation)

    def compute_dependence_relation(
        self, sources: list[Access], sinks: list[Access], relation: isl.Set
    ) -> isl.Set:
        """Return the index pairs in `relation` with a dependence from `sources` to `sinks`."""
        dependent_pairs = affine.get_universe().complement()
        for source, sink in product(sources, sinks):
            is_same_container = source.memlet.container == sink.memlet.container
            if is_same_container and (source.is_store or sink.is_store):
                common_elements = self._get_elements(source, False).intersect(
                    self._get_elements(sink, True)
                )
                dependent_pairs = dependent_pairs.union(
                    common_elements.intersect_params(relation).params()
                )
        return dependent_pairs.coalesce()

    def _test_groups(
        self, source_group: list[Access], sink_group: list[Access], relation: isl.Set
    ) -> Iterator[Dependence]:
        """Yield the dependences between `source_group` and `sink_group`.

        One isl query can disprove them for a whole small block, such as a 5 by 5 matrix per grid
        cell.
        """
        pairs = (pair for pair in product(source_group, sink_group) if _may_constants_match(*pair))
        is_single_pair = len(source_group) == len(sink_group) == 1
        for pair_index, (source, sink) in enumerate(pairs):
            source_elements = self._get_elements(source, False).intersect_params(relation)
            sink_elements = self._get_elements(sink, True)
            if not source_elements.intersect(sink_elements).is_empty():
                yield Dependence(source, sink, tuple(self._primed_indices))
            elif pair_index == 0 and not is_single_pair:
                source_block = _relax_constant_subscripts(source_elements, source)
                if source_block.is_disjoint(_relax_constant_subscripts(sink_elements, sink)):
                    return


@cache_analysis
def _get_constant_subscripts(memlet: Memlet) -> tuple[int | None, ...]:
    return tuple(
        subscript.value if isinstance(subscript, Const) else None
        for subscript in get_subscripts(memlet)
    )


def _group_accesses(accesses: Iterable[Access]) -> list[list[Access]]:
    """Group the `accesses` that differ only in constant subscripts, and drop duplicates."""
    groups: dict[Hashable, dict[Memlet, Access]] = defaultdict(dict)
    for access in accesses:
        memlet = access.memlet
        variable_subscripts = tuple(
            None if isinstance(subscript, Const) else subscript
            for subscript in get_subscripts(memlet)
        )
        is_unconstrained = (
            access.domain is affine.get_universe()
            and access.assigned_vars.isdisjoint(variables(memlet))
        )
        domain_key = None if is_unconstrained else (id(access.domain), access.assigned_vars)
        key = (
            memlet.container,
            variable_subscripts,
            memlet.offset,
            memlet.type,
            access.is_store,
            domain_key,
        )
        groups[key].setdefault(memlet, access)
    return [list(group.values()) for group in groups.values()]


def _may_constants_match(first: Access, second: Access) -> bool:
    """Return whether the constant subscripts of `first` and `second` allow an overlap.

    With a stride of one byte, accesses may overlap although their last subscripts differ.
    """
    pairs = list(
        zip(
            _get_constant_subscripts(first.memlet),
            _get_constant_subscripts(second.memlet),
            strict=False,
        )
    )
    pairs = pairs[:-1] if first.memlet.indices[-1].stride == Const(1) else pairs
    return all(None in pair or pair[0] == pair[1] for pair in pairs)


def _relax_constant_subscripts(elements: isl.Set, access: Access) -> isl.Set:
    """Return `elements` with each constant subscript of `access` unconstrained."""
    for dimension, constant in enumerate(_get_constant_subscripts(access.memlet)):
        if constant is not None:
            elements = elements.eliminate(isl.dim_type.set, dimension, 1)
    return elements


def create_loop_tester(loop: Loop, context: isl.Set) -> DependenceTester:
    return DependenceTester(
        [loop.index], context.intersect(affine.build_loop_domain(loop)), collect_assigned(loop.body)
    )


def find_carried_dependences(
    loop: Loop, context: isl.Set, source_body: Body | None = None, sink_body: Body | None = None
) -> Iterator[Dependence]:
    """Yield the dependences from `source_body` to `sink_body` in a later iteration of `loop`.

    Both default to the body of `loop`.
    """
    sources, sinks = (
        collect_accesses(loop.body if body is None else body) for body in (source_body, sink_body)
    )
    return create_loop_tester(loop, context).find_dependences(
        sources, sinks, _build_order_relation(loop)
    )


def _build_order_relation(loop: Loop) -> isl.Set:
    """Return the relation in which the primed iteration of `loop` is the later one.

    In a manually tiled nest, inner loops start at `index * size`, which is opaque to isl. The
    relation also states that the primed start is at least `size` greater.
    """
    index, start = loop.index, create_variable("start")
    relation = affine.build_less_than(index, prime_index(index))
    linear_forms = (
        Poly.from_value(inner_loop.start).split_linear(index)
        for inner_loop in find_nodes(loop.body, Loop)
    )
    for size in dict.fromkeys(
        linear_form[0]
        for linear_form in linear_forms
        if linear_form and linear_form[0].value is None
    ):
        if size.variables.isdisjoint(collect_assigned(loop.body)):
            tile_start = (size * index).to_expr()
            primed_start = affine.rename_parameters(
                affine.convert_condition(build.compare("eq", start, tile_start)),
                {index: prime_index(index)},
            )
            is_next_tile = build.compare("ge", start, (size + tile_start).to_expr())
            tile_order = affine.convert_condition(
                build.any_of((build.compare("le", size.to_expr(), build.ZERO), is_next_tile))
            )
            relation = relation.intersect(
                affine.project_out(primed_start.intersect(tile_order), [start])
            )
    return relation
