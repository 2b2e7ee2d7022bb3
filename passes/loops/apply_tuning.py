"""Lookup of a normalized nest's tuning parameters.

The key covers the loop structure, the relative subscripts and the count of each floating-point
operation. It omits names, sizes and lower bounds, so it is the same for C, Fortran and Python. A
false match affects only performance.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from hashlib import sha256
from itertools import groupby

from sdfg.ir import build
from sdfg.ir.expressions import Expr, Memlet, Var
from sdfg.ir.nodes import Body, Loop, While
from sdfg.ir.walk import find_operations, get_bodies, has_loop, memlets
from sdfg.passes.analysis.accesses import get_subscripts
from sdfg.passes.core.region import Region
from sdfg.passes.symbolic.polynomial import Poly


def apply_tuning(region: Region) -> Region:
    """Apply the tuning parameters that match `region` to its settings and machine model."""
    settings = region.settings
    if settings.nest_tuning:
        settings = replace(
            settings, tuning=settings.nest_tuning.get(compute_nest_key(region), settings.tuning)
        )
    parameters, machine = settings.tuning, settings.machine
    machine = replace(
        machine,
        vector_bytes=min(parameters.vector_bytes or machine.vector_bytes, machine.vector_bytes),
        cache_bytes=parameters.cache_kib << 10 or machine.cache_bytes,
    )
    return replace(region, settings=replace(settings, machine=machine))


def compute_nest_key(region: Region) -> str:
    """Return the hash that identifies the nest of `region` in a tuning file."""
    signature = _SignatureBuilder().describe_body(region.body, {}, {})
    return sha256(repr(signature).encode()).hexdigest()[:16]


class _SignatureBuilder:
    """Builder of a loop nest's structural signature."""

    def __init__(self) -> None:
        self._array_numbers: dict[Expr, int] = {}
        self._base_offsets: dict[tuple[Expr, int], Poly] = {}

    def describe_body(
        self, body: Body, depths: Mapping[Var, int], normalized_indices: Mapping[Var, Expr]
    ) -> list[object]:
        """Return the signature of `body`.

        `normalized_indices` expresses each enclosing index by its zero-based counter.
        """
        signature: list[object] = []
        for has_loops, group in groupby(body, lambda node: has_loop((node,))):
            nodes = tuple(group)
            if not has_loops:
                access_keys = [
                    (*self._describe_access(memlet, depths, normalized_indices), is_store)
                    for memlet, is_store in memlets(nodes)
                ]
                operation_counts = Counter(
                    (op.name, str(op.type)) for op in find_operations(nodes) if op.type.is_floating
                )
                if access_keys or operation_counts:
                    signature.append(
                        (sorted(set(access_keys), key=repr), sorted(operation_counts.items()))
                    )
                continue
            for node in nodes:
                inner_depths, inner_indices = dict(depths), dict(normalized_indices)
                if isinstance(node, Loop):
                    inner_depths[node.index] = len(depths)
                    inner_indices[node.index] = build.add(
                        node.index, build.substitute(node.start, normalized_indices)
                    )
                inner_signature = [
                    item
                    for child_body in get_bodies(node)
                    for item in self.describe_body(child_body, inner_depths, inner_indices)
                ]
                signature += (
                    [inner_signature] if isinstance(node, Loop | While) else inner_signature
                )
        return signature

    def _describe_access(
        self, memlet: Memlet, depths: Mapping[Var, int], normalized_indices: Mapping[Var, Expr]
    ) -> tuple[object, ...]:
        array = self._array_numbers.setdefault(memlet.base, len(self._array_numbers))
        subscript_keys = []
        for axis, subscript in enumerate(get_subscripts(memlet)):
            remainder = Poly.from_value(build.substitute(subscript, normalized_indices))
            coefficients = []
            for index, depth in depths.items():
                if (linear_form := remainder.split_linear(index)) and linear_form[0]:
                    coefficients.append((depth, linear_form[0].value))
                    remainder = linear_form[1]
            base_offset = self._base_offsets.setdefault((memlet.base, axis), remainder)
            subscript_keys.append((*coefficients, (remainder - base_offset).value))
        return array, str(memlet.type), *subscript_keys
