"""The underlying objects of pointers, for alias queries before containers are known.

Pointers with different underlying objects are assumed not to alias. They become different
containers, and the overlap guard checks that assumption.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from itertools import takewhile

from sdfg.ir.expressions import Address, Const, Expr, Field, Memlet, Op, Var
from sdfg.ir.nodes import Body, Node, Tasklet
from sdfg.ir.types import Type
from sdfg.ir.walk import collect_assigned, find_stores, walk
from sdfg.passes.core.region import Region

_UNKNOWN_OBJECT = "anywhere"


def get_leading_offset(memlet: Memlet) -> int:
    """Return the byte offset before the first subscript of `memlet`.

    It distinguishes the arrays inside one struct.
    """
    fields = takewhile(lambda step: isinstance(step, Field), memlet.path)
    return sum(step.offset for step in fields if isinstance(step, Field))


class PointsToAnalysis:
    def __init__(
        self, nodes: Iterable[Node], field_sensitive: frozenset[Var] = frozenset()
    ) -> None:
        """Analyse the pointer assignments in `nodes`, which must include each initialization.

        Each member of the object that a `field_sensitive` pointer points to is a separate
        container.
        """
        self._field_sensitive = field_sensitive
        self._definitions: dict[Var, list[Expr]] = defaultdict(list)
        self._cache: dict[Expr, frozenset[Hashable]] = {}
        for node in nodes:
            match node:
                case Tasklet(target=Var(type=Type.PTR) as pointer):
                    self._definitions[pointer].append(node.value)

    @staticmethod
    def from_region(region: Region) -> PointsToAnalysis:
        # The prologue copies the pointers that the body assigns. Each copy is an underlying object.
        assigned_vars = collect_assigned(region.body)
        prologue = (
            node
            for node in walk(region.prologue)
            if not (isinstance(node, Tasklet) and node.value in assigned_vars)
        )
        return PointsToAnalysis([*prologue, *walk(region.body)], region.inputs)

    def get_objects(self, pointer: Expr) -> frozenset[Hashable]:
        if pointer not in self._cache:
            self._cache[pointer] = frozenset(self._trace_objects(pointer, set(), ()))
        return self._cache[pointer]

    def _trace_objects(
        self, expr: Expr, visited: set[Hashable], load_offsets: tuple[int, ...]
    ) -> set[Hashable]:
        """Return the underlying objects of `expr`, after loading pointers at `load_offsets`."""
        if len(load_offsets) > 4:
            return {_UNKNOWN_OBJECT}
        if (expr, load_offsets) in visited:
            return set()
        visited.add((expr, load_offsets))
        match expr:
            case Var() if expr not in self._definitions:
                return {(expr, load_offsets) if load_offsets else expr}
            case Var():
                definitions = self._definitions[expr]
            case Address():
                definitions = [expr.base]
            case Op(name="select"):
                definitions = list(expr.args[1:])
            case Memlet():
                return self._trace_objects(expr.base, visited, (expr.offset, *load_offsets))
            case Const():
                return set()
            case _:
                return {_UNKNOWN_OBJECT}
        return set[Hashable]().union(
            *(self._trace_objects(definition, visited, load_offsets) for definition in definitions)
        )

    def may_alias(self, first: Memlet, second: Memlet) -> bool:
        """Return whether `first` and `second` may overlap although the overlap guard has passed."""
        first_objects, second_objects = self.get_objects(first.base), self.get_objects(second.base)
        if not (
            first_objects & second_objects or _UNKNOWN_OBJECT in first_objects | second_objects
        ):
            return False
        if first.base != second.base or first.base not in self._field_sensitive:
            return True
        is_disjoint = (
            first.offset + first.type.size <= second.offset
            or second.offset + second.type.size <= first.offset
        )
        if not first.indices and not second.indices:
            return not is_disjoint
        if get_leading_offset(first) != get_leading_offset(second):
            return False
        return not (is_disjoint and _is_same_struct_array(first, second))

    def is_invariant_load(self, load: Memlet, body: Body) -> bool:
        """Return whether no store in `body` may alias `load`."""
        return not any(self.may_alias(load, store) for store in set(find_stores(body)))


def _is_same_struct_array(first: Memlet, second: Memlet) -> bool:
    strides = [step.stride for step in first.indices]
    end_offset = max(first.offset + first.type.size, second.offset + second.type.size)
    if not strides or strides != [step.stride for step in second.indices]:
        return False
    element_stride = strides[-1]
    return (
        isinstance(element_stride, Const)
        and end_offset <= element_stride.value
        and all(
            isinstance(stride, Const) and stride.value % element_stride.value == 0
            for stride in strides
        )
    )
