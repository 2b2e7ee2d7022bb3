"""The compiler flags that affect the meaning of a Fortran file."""

from dataclasses import dataclass

from sdfg.ir.expressions import OpFlags


@dataclass(frozen=True)
class Dialect:
    """The Fortran semantics that the user's compiler flags select."""

    float_flags: OpFlags = OpFlags.NO_ERRNO | OpFlags.PLAIN_COMPLEX
    vector_math: frozenset[str] = frozenset()
    integer_kind: int = 4
    real_kind: int = 4
    integers_wrap: bool = False
    stack_limit: int | None = 65536  # In bytes. Larger locals are static, as legacy code expects.
    calls_blas: bool = False
    optimizes_front_end: bool = True
    underscore_count: int = 1  # Appended to external names; a second only if they contain one.
    aligns_commons: bool = True
    standard: int = 2018  # The year of the newest standard that the flags allow.
