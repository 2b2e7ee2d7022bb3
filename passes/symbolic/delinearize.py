"""Recover dimensions from flat addresses: `a[(i + 1) * n + j]` has the subscripts i + 1 and j.

Any decomposition is correct, since the address is unchanged. A poor one only fails the guard that
each subscript stays within its dimension.
"""

from collections.abc import Callable
from dataclasses import dataclass

from sdfg.ir.expressions import Expr
from sdfg.passes.symbolic.polynomial import Poly

TYPICAL_SIZE = 1000
_MIN_ROW_LENGTH = 5  # A smaller coefficient is more likely a step, as in red-black ordering.
_BYTE_STRIDE = Poly.from_value(1)


@dataclass(frozen=True)
class LinearAddress:
    """An address as in the source: one (subscript, stride in bytes) pair per index step."""

    steps: tuple[tuple[Poly, Poly], ...]
    offset: int
    size: int
    # Estimates a value, given the value of unknown sizes.
    estimate_value: Callable[[Poly, int], float]


@dataclass(frozen=True)
class DelinearizedAddress:
    subscripts: tuple[Poly, ...]
    offset: int


def infer_strides(address: LinearAddress, is_variant: Callable[[Expr], bool]) -> tuple[Poly, ...]:
    """Return the declared strides of `address`, and those implied by its index coefficients."""
    strides: list[Poly] = []
    for value, declared_stride in address.steps:
        coefficients = {
            -factor if factor.terms[0][1] < 0 else factor
            for monomial, factor in value.group_terms(is_variant).items()
            if monomial
        }
        # `k * n + k` traverses the diagonal of a matrix with row length n.
        coefficients = {f for f in coefficients if f.value is not None or f - 1 not in coefficients}
        row_lengths = sorted(
            coefficients, key=lambda factor: (-_estimate_magnitude(factor), repr(factor))
        )
        if row_lengths and row_lengths[-1].value is not None:
            row_lengths.pop()  # The innermost coefficient is a step within a row, not a row length.
        row_lengths = [
            factor for factor in row_lengths if (factor.value or _MIN_ROW_LENGTH) >= _MIN_ROW_LENGTH
        ]
        strides += [factor * declared_stride for factor in row_lengths] + [declared_stride]
    unique_strides = sorted(
        dict.fromkeys(filter(None, strides)), key=lambda stride: -_estimate_magnitude(stride)
    )
    return tuple(unique_strides) or (Poly.from_value(address.size),)


def _estimate_magnitude(stride: Poly) -> float:
    return abs(stride.evaluate(lambda _: 1e6))


def delinearize_addresses(
    addresses: list[LinearAddress], is_variant: Callable[[Expr], bool]
) -> tuple[tuple[Poly, ...], list[DelinearizedAddress]]:
    """Return one tuple of strides for all `addresses`, and each address's subscripts under it."""
    candidates = [infer_strides(address, is_variant) for address in addresses]
    finest_strides = min(
        candidates,
        key=lambda candidate: (-len(candidate), sum(map(_estimate_magnitude, candidate))),
    )
    # Treat elements with a variable stride as rows of length 1.
    if finest_strides[-1].value is None:
        finest_strides = (
            *finest_strides,
            Poly.from_value(min(address.size for address in addresses)),
        )
    for strides in (finest_strides, (*finest_strides[:-1], _BYTE_STRIDE)):
        results = [_delinearize_address(address, strides) for address in addresses]
        if None not in results:
            return strides, [candidate for candidate in results if candidate]
    return (_BYTE_STRIDE,), [
        DelinearizedAddress((_compute_byte_offset(address),), 0) for address in addresses
    ]


def _compute_byte_offset(address: LinearAddress) -> Poly:
    return sum((value * stride for value, stride in address.steps), Poly.from_value(address.offset))


def _delinearize_address(
    address: LinearAddress, strides: tuple[Poly, ...]
) -> DelinearizedAddress | None:
    subscripts, offset, first_dimension = [Poly()] * len(strides), address.offset, 0
    for value, declared_stride in address.steps:
        last_dimension = (
            strides.index(declared_stride) if declared_stride in strides else len(strides) - 1
        )
        remainder = value * declared_stride
        for dimension in range(min(first_dimension, last_dimension), last_dimension + 1):
            quotient, remainder = remainder.divide(strides[dimension])
            if dimension < last_dimension:
                carry = _estimate_carry(remainder, strides[dimension], strides[-1], address)
                quotient, remainder = quotient + carry, remainder - strides[dimension] * carry
            subscripts[dimension] += quotient
        if remainder.value is None:
            return None
        offset = offset + remainder.value
        first_dimension = last_dimension + 1 if declared_stride in strides else first_dimension
    element_stride = strides[-1].value
    if element_stride is None or (
        offset % element_stride + address.size > element_stride and element_stride != 1
    ):
        return None
    subscripts[-1] += offset // element_stride
    return DelinearizedAddress(tuple(subscripts), offset % element_stride)


def _estimate_carry(
    remainder: Poly, stride: Poly, element_stride: Poly, address: LinearAddress
) -> int:
    """Return the number of whole rows of `stride` in `remainder`.

    For example, `a[i * n + n - 1]` is the last element of row i, not element -1 of row i + 1.
    """
    if stride.value is None:
        return -1 if address.estimate_value(remainder, TYPICAL_SIZE) < 0 else 0
    if not remainder.constant:
        return 0
    return int(
        address.estimate_value(remainder, stride.value // (element_stride.value or 1))
        // stride.value
    )
