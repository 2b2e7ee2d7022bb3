"""The parameters with which tuning overrides the cost model. None can change a result."""

from dataclasses import dataclass

PARAMETER_RANGES = {
    "vector_bytes": range(32, 65, 32),
    "cache_kib": range(16, 1 << 20),
    "time_steps": range(2, 257),
    "lanes": range(8, 4097, 8),
    "unroll": range(2, 17),
}


@dataclass(frozen=True)
class TuningParameters:
    """Tuned settings of a nest. A value of 0 leaves the decision to the cost model."""

    skip: tuple[str, ...] = ()
    vector_bytes: int = 0
    cache_kib: int = 0  # The cache size that tiles must fit.
    time_steps: int = 0  # Time steps per tile.
    lanes: int = 0  # The unroll-and-jam factor of an outer loop.
    unroll: int = 0  # The C compiler's maximum unroll factor for inner loops.
