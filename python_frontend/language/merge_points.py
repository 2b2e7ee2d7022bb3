"""Control-flow merge points: after a branch, at a loop's header and exit, and at a function's exit.

A variable whose value differs between the incoming edges gets a phi variable, which each edge
assigns. For an array, the phi variables are its pointer and the extents and strides that differ; no
element is copied.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from math import inf

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Op, Var, variables
from sdfg.ir.nodes import Node
from sdfg.ir.types import Type
from sdfg.python_frontend.arrays.builder import KernelContext
from sdfg.python_frontend.arrays.materialize import get_address_and_strides
from sdfg.python_frontend.arrays.scalars import COUNTER_INTERVAL, is_counter_interval
from sdfg.python_frontend.arrays.ufunc_scalars import convert_expr
from sdfg.python_frontend.arrays.values import (
    Array,
    Buffer,
    Closure,
    IterationRange,
    MaybeUnbound,
    Scalar,
    Shape,
    Value,
    Variant,
    as_scalar,
    compute_dense_strides,
    create_view,
    creation_counter,
    describe_value,
    is_number,
    is_static,
    iterate_leaves,
)
from sdfg.python_frontend.arrays.variants import (
    create_scalar,
    find_sentinel,
    find_storage_type,
    list_variants,
    merge_variants,
)
from sdfg.python_frontend.dtypes import DTYPES
from sdfg.python_frontend.errors import (
    TranslationError,
    UnsupportedValueError,
    create_unsupported_error,
)
from sdfg.python_frontend.language.liveness import Names


@dataclass(frozen=True)
class _NumberForm:
    variants: tuple[Variant, ...]  # With all conditions set to true.


@dataclass(frozen=True)
class _ArrayForm:
    """The merged descriptor of an array. None marks an extent or a stride that differs between
    edges.
    """

    type: Type
    shape: tuple[Expr | None, ...]
    strides: tuple[Expr | None, ...]
    orders: frozenset[int]  # 1 if dense in C order on all edges, -1 if in Fortran order.
    is_read_only: bool  # On at least one edge.


@dataclass(frozen=True, eq=False)
class _UniformForm:
    value: Value


@dataclass(frozen=True)
class _TupleForm:
    tuple_type: type
    parts: tuple[_Form, ...]


type _Form = _UniformForm | _NumberForm | _ArrayForm | _TupleForm


class MergePoint:
    def __init__(
        self,
        cx: KernelContext,
        get_merge_var: Callable[[str, Type], Var],
        names: Names,
        is_loop: bool = False,
    ) -> None:
        """Create a merge point for `names`, the live variables that may differ between edges.

        `get_merge_var` returns the phi variable for a name and a type.
        """
        self._cx, self._get_merge_var = cx, get_merge_var
        self._names, self._is_loop = sorted(names), is_loop
        self._creation_index = next(creation_counter)
        self.edges: list[tuple[dict[str, Value], Node]] = []
        self._forms: dict[str, _Form] = {}
        self._maybe_unbound: set[str] = set()  # The names that are unbound on some edge.
        self._alias_pairs: set[tuple[str, str | Buffer]] = set()
        self._phis: dict[str, Value] = {}
        self._variant_flags: set[Var] = set()
        self.buffers: dict[str, Buffer] = {}  # The buffer of each array phi.

    def add_edge(self, variables: Mapping[str, Value]) -> None:
        values = {name: variables[name] for name in self._names if name in variables}
        self.edges.append((values, self._cx.emit_placeholder()))

    def widen_forms(self) -> bool:
        """Merge the values on all edges, and return whether the phis must be created again."""
        previous_state = (dict(self._forms), set(self._maybe_unbound), set(self._alias_pairs))
        for values, _ in self.edges:
            self._maybe_unbound.update(
                x for x in self._names if isinstance(values.get(x, _UNBOUND), MaybeUnbound)
            )
            for name, value in values.items():
                self._forms[name] = self._merge_form(
                    name, self._forms.get(name), _unwrap_value(value)
                )
        for values, _ in self.edges:
            self._record_aliases(values)
        return previous_state != (self._forms, self._maybe_unbound, self._alias_pairs)

    def create_phis(self) -> dict[str, Value]:
        self.buffers = {}
        self._phis = {name: self._create_phi(name, form) for name, form in self._forms.items()}
        for name, other in self._alias_pairs:
            alias = other if isinstance(other, Buffer) else self.buffers[other]
            self.buffers[name].add_alias(alias)
            self.buffers[name].overlaps_itself |= alias.overlaps_itself
            if alias.store_error:
                is_read_only = alias.store_error.error_type is ValueError
                self.buffers[name].store_error = (
                    _create_store_error(name) if is_read_only else alias.store_error
                )
        return {
            name: MaybeUnbound(phi, self._get_bound_flag(name))
            if name in self._maybe_unbound
            else phi
            for name, phi in self._phis.items()
        }

    def emit_edge_moves(self) -> None:
        """Replace the placeholder of each edge with its assignments to the phis."""
        cx = self._cx
        edge_moves = [list(self._list_moves(values)) for values, _ in self.edges]
        unchanged_vars = {var for moves in edge_moves for var, value in moves if var == value}
        for (_, placeholder), moves in zip(self.edges, edge_moves, strict=True):
            moves = [(var, value) for var, value in moves if var != value]
            # Written with `or` and `and`, a conditionally updated flag is a reduction.
            updates = {
                var: build.op("bitor" if value.value else "bitand", (var, value), var.type)
                for var, value in moves
                if var in self._variant_flags & unchanged_vars and isinstance(value, Const)
            }
            moves = [(var, value) for var, value in moves if var not in updates]
            assigned_vars = {var for var, _ in moves} | updates.keys()
            with cx.capture_nodes() as nodes:
                # The moves are parallel, as in `u, v = v, u`.
                sources = [
                    cx.copy_to_temporary(x) if variables(x) & assigned_vars else x for _, x in moves
                ]
                for (var, _), value in zip(moves, sources, strict=True):
                    cx.emit_assignment(var, value)
                for var, value in updates.items():
                    cx.emit_assignment(var, value)
            cx.replacements[placeholder] = tuple(nodes)

    def _list_moves(self, values: dict[str, Value]) -> Iterator[tuple[Var, Expr]]:
        for name, phi in self._phis.items():
            value = values.get(name, _UNBOUND)
            yield from self._list_phi_moves(phi, self._forms[name], _unwrap_value(value))
            if name in self._maybe_unbound:
                yield (
                    self._get_bound_flag(name),
                    value.is_bound if isinstance(value, MaybeUnbound) else build.TRUE,
                )

    def merge_edges(self) -> dict[str, Value]:
        self.widen_forms()
        phis = self.create_phis()
        self.emit_edge_moves()
        return phis

    def find_names_bound_in_loop(self) -> Iterator[str]:
        (entry, _), *back_edges = self.edges
        for name in self._phis.keys() - entry.keys():
            if not any(
                isinstance(values.get(name, _UNBOUND), MaybeUnbound) for values, _ in back_edges
            ):
                yield name

    def _get_bound_flag(self, name: str) -> Var:
        return self._get_merge_var(name + "_is_bound", Type.BOOL)

    def _get_variant_flag(self, name: str, variant: Variant) -> Var:
        origin = getattr(variant.subclass, "__name__", "python" if variant.is_weak else "numpy")
        return self._get_merge_var(f"{name}_is_{origin}_{variant.type}", Type.I32)

    def _merge_form(self, name: str, form: _Form | None, value: Value) -> _Form:
        if form is None:
            # An assigned number is rarely loop-invariant, and a value created in an iteration never
            # is.
            may_change = is_number(value) or isinstance(value, tuple) or len(self.edges) > 1
            return (
                self._generalize_value(name, value)
                if self._is_loop and may_change
                else _UniformForm(value)
            )
        if isinstance(form, _UniformForm):
            if _is_same_value(form.value, value):
                return form
            form = self._generalize_value(name, form.value)
        match form, self._generalize_value(name, value):
            case _NumberForm(), _NumberForm() as other:
                return self._merge_numbers(form, other)
            case _ArrayForm(), _ArrayForm() as other if _get_type_and_rank(
                form
            ) == _get_type_and_rank(other):
                return _ArrayForm(
                    form.type,
                    tuple(map(self._merge_extents, form.shape, other.shape, strict=True)),
                    tuple(map(self._merge_extents, form.strides, other.strides, strict=True)),
                    form.orders & other.orders,
                    form.is_read_only or other.is_read_only,
                )
            case _TupleForm(), _TupleForm() if (form.tuple_type, len(form.parts)) == (
                type(value),
                len(value),
            ):
                parts = zip(form.parts, value, strict=True)
                return replace(form, parts=tuple(self._merge_form(name, *pair) for pair in parts))
        raise create_unsupported_error(
            f"{name.partition('#')[0]}, which is {_describe_form(form)} on one path and "
            f"{_describe_form(self._generalize_value(name, value))} on another,",
            "give it the same element type and rank on all paths",
        )

    def _generalize_value(self, name: str, value: Value) -> _Form:
        if is_number(value):
            return _create_number_form(list_variants(as_scalar(value)))
        if isinstance(value, tuple):
            return _TupleForm(
                type(value), tuple(self._merge_form(name, None, part) for part in value)
            )
        if not isinstance(value, Array):
            return _UniformForm(value)
        strides = get_address_and_strides(self._cx, value)[1]
        orders = (x for x in (1, -1) if self._is_dense(value.shape[::x], strides[::x], value.type))
        invariant_parts = [
            tuple(map(self._keep_if_invariant, exprs)) for exprs in (value.shape, strides)
        ]
        return _ArrayForm(
            value.type,
            invariant_parts[0],
            invariant_parts[1],
            frozenset(orders),
            value.is_read_only,
        )

    def _keep_if_invariant(self, expr: Expr) -> Expr | None:
        """Return `expr`, or None if a loop iteration computes it, since it is then invalid in the
        next iteration.
        """
        is_first = len(self.edges) == 1
        return (
            expr
            if is_first or not self._is_loop or variables(expr) <= self._collect_entry_vars()
            else None
        )

    def _collect_entry_vars(self) -> set[Var]:
        arrays = (
            x
            for x in iterate_leaves(tuple(map(_unwrap_value, self.edges[0][0].values())))
            if isinstance(x, Array)
        )
        parts = (
            x
            for array in arrays
            for x in (*array.shape, *get_address_and_strides(self._cx, array)[1])
        )
        return self._cx.constraints.invariants.union(*map(variables, parts))

    def _is_dense(self, shape: Shape, strides: Shape, type: Type) -> bool:
        triples = zip(shape, strides, compute_dense_strides(shape, type), strict=True)
        return all(
            extent == build.ONE
            or self._cx.constraints.can_prove(build.compare("eq", stride, dense))
            for extent, stride, dense in triples
        )

    def _merge_extents(self, left: Expr | None, right: Expr | None) -> Expr | None:
        if left is None or right is None or left == right:
            return right and left
        constraints = self._cx.constraints
        are_comparable = constraints.is_invariant(left) and constraints.is_invariant(right)
        are_sizes = are_comparable and not any(isinstance(x, Op) for x in (left, right))
        prove = constraints.prove_or_guard if are_sizes else constraints.can_prove
        return left if are_comparable and prove(build.compare("eq", left, right)) else None

    def _merge_numbers(self, previous: _NumberForm, incoming: _NumberForm) -> _NumberForm:
        merged_form = _create_number_form((*previous.variants, *incoming.variants))
        if not self._is_loop:
            return merged_form
        previous_intervals = {variant.type_key: variant.interval for variant in previous.variants}
        return _NumberForm(
            tuple(
                x
                if previous_intervals.get(x.type_key, x.interval) == x.interval
                else _widen_variant(x)
                for x in merged_form.variants
            )
        )

    def find_last_values(self) -> Iterator[tuple[str, Scalar]]:
        """Yield the name and value of each number that has a fixed type after at least one loop
        iteration.
        """
        for name, phi in self._phis.items():
            values = [values.get(name) for values, _ in self.edges[1:]]
            if isinstance(phi, Scalar) and phi.variants and all(map(is_number, values)):
                type_keys = {
                    x.type_key for value in values for x in list_variants(as_scalar(value))
                }
                if len(type_keys) == 1:
                    (last,) = (x for x in phi.variants if x.type_key in type_keys)
                    yield name, create_scalar(convert_expr(phi.expr, last.type), [last])

    def _create_phi(self, name: str, form: _Form) -> Value:
        cx = self._cx
        match form:
            case _UniformForm():
                return form.value
            case _NumberForm():
                variants = [
                    replace(x, condition=build.cast_to_bool(self._get_variant_flag(name, x)))
                    for x in form.variants
                ]
                return create_scalar(
                    self._get_merge_var(name, find_storage_type(variants)), variants
                )
            case _TupleForm():
                return form.tuple_type(
                    self._create_phi(f"{name}.{index}", x) for index, x in enumerate(form.parts)
                )
        shape = tuple(
            merged_extent or cx.create_variable(f"{name}_size", Type.I64)
            for merged_extent in form.shape
        )
        for extent in shape:
            cx.constraints.add_assumption(build.compare("ge", extent, build.ZERO))
        order = max(form.orders, default=1)
        strides = compute_dense_strides(shape[::order], form.type)
        if not form.orders:
            strides = tuple(
                merged_stride or cx.create_variable(f"{name}_stride", Type.I64)
                for merged_stride in form.strides
            )
        self.buffers[name] = cx.create_buffer(name, shape[::order], strides, form.type)
        if form.is_read_only:
            self.buffers[name].store_error = _create_store_error(name)
        return create_view(self.buffers[name]).permute_axes(range(len(shape))[::order])

    def _list_phi_moves(self, phi: Value, form: _Form, value: Value) -> Iterator[tuple[Var, Expr]]:
        if isinstance(form, _TupleForm):
            parts = [None] * len(phi) if value is None else value
            for triple in zip(phi, form.parts, parts, strict=True):
                yield from self._list_phi_moves(*triple)
        elif isinstance(form, _NumberForm):
            scalar = as_scalar(0 if value is None else value)
            yield phi.expr, convert_expr(scalar.expr, phi.type)
            for variant in () if find_sentinel(phi.variants) else phi.variants:
                conditions = (
                    x.condition for x in list_variants(scalar) if x.type_key == variant.type_key
                )
                (flag,) = variables(variant.condition)
                self._variant_flags.add(flag)
                is_active = build.any_of(conditions)
                yield (
                    flag,
                    flag if is_active == variant.condition else build.cast(is_active, flag.type),
                )
        elif isinstance(form, _ArrayForm):
            pointer, strides = get_address_and_strides(self._cx, phi)
            phi_parts = (pointer, *phi.shape, *strides)
            differing_parts = (True, *(x is None for x in form.shape))
            differing_parts += tuple(x is None and not form.orders for x in form.strides)
            value_parts: tuple[Expr, ...] = tuple(Const(0, part.type) for part in phi_parts)
            if value is not None:
                pointer, strides = get_address_and_strides(self._cx, value)
                value_parts = (pointer, *value.shape, *strides)
            for var, source, differs in zip(phi_parts, value_parts, differing_parts, strict=True):
                if differs and isinstance(var, Var):
                    yield var, source

    def _record_aliases(self, values: dict[str, Value]) -> None:
        incoming_buffers: dict[str, Buffer] = {}

        def visit_value(name: str, form: _Form, value: Value) -> None:
            if isinstance(form, _TupleForm):
                for index, pair in enumerate(zip(form.parts, value, strict=True)):
                    visit_value(f"{name}.{index}", *pair)
                return
            if isinstance(value, Closure | IterationRange) and name in self._maybe_unbound:
                raise create_unsupported_error(
                    f"defining {name} in a branch or a loop", "define it before"
                )
            for buffer in (
                x.buffer for x in iterate_leaves(value) if isinstance(x, Array) and x.buffer
            ):
                for alias in buffer.alias_set:
                    alias.escapes |= alias.creation_index > self._creation_index
                if isinstance(form, _ArrayForm):
                    incoming_buffers[name] = buffer

        for name, value in values.items():
            visit_value(name, self._forms[name], _unwrap_value(value))
        for name, buffer in incoming_buffers.items():
            self._alias_pairs.update(
                (name, x) for x in buffer.alias_set if x.creation_index < self._creation_index
            )
        for first, second in combinations(incoming_buffers, 2):
            if incoming_buffers[first] in incoming_buffers[second].alias_set:
                self._alias_pairs.add((first, second))
        # An array without a phi may still alias one that has a phi.
        uniform_values = (x.value for x in self._forms.values() if isinstance(x, _UniformForm))
        uniform_buffers = {
            x.buffer for x in iterate_leaves(tuple(uniform_values)) if isinstance(x, Array)
        }
        self._alias_pairs.update(
            (name, x) for name, b in incoming_buffers.items() for x in b.alias_set & uniform_buffers
        )


_UNBOUND = MaybeUnbound(None, build.FALSE)


def _create_number_form(variants: Sequence[Variant]) -> _NumberForm:
    return _NumberForm(tuple(replace(x, condition=build.TRUE) for x in merge_variants(variants)))


def _widen_variant(variant: Variant) -> Variant:
    """Return `variant` with an interval that is valid after any number of loop iterations."""
    type, interval = variant.type, variant.interval
    if not type.is_integer:
        return replace(variant, interval=(0 if interval[0] >= 0 else -inf, inf))
    is_counter = variant.is_weak and type is Type.I64 and is_counter_interval(interval)
    return replace(
        variant, interval=COUNTER_INTERVAL if is_counter else (type.min_value, type.max_value)
    )


def _create_store_error(name: str) -> TranslationError:
    message = f"a store to {name}, which is read-only on some path, is not supported in a kernel"
    return TranslationError(message, UnsupportedValueError)


def _unwrap_value(value: Value) -> Value:
    return value.value if isinstance(value, MaybeUnbound) else value


def _is_same_value(first: Value, second: Value) -> bool:
    are_constants = is_static(first) and is_static(second) and type(first) is type(second)
    return first is second or (are_constants and repr(first) == repr(second))


def _get_type_and_rank(form: _ArrayForm) -> tuple[Type, int]:
    return form.type, len(form.shape)


def _describe_form(form: _Form) -> str:
    match form:
        case _UniformForm():
            return describe_value(form.value)
        case _NumberForm():
            return "a number"
        case _TupleForm():
            return f"a {len(form.parts)}-tuple"
    return f"a {len(form.shape)}-dimensional array of {DTYPES[form.type]}"
