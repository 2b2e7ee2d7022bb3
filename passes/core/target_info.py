"""The properties of a target that target-independent code may query."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TargetInfo:
    """A target's capabilities and requirements. The defaults describe the host CPU.

    A back end subclasses it to add properties that only its own passes read.
    """

    # Regions run in a separate address space. They need data scopes and a fallback on the host.
    has_device_memory: bool = False
    needs_extents: bool = False  # Of every array that the region does not allocate.
    needs_local_extents: bool = False  # Of every array that the region allocates.
    can_merge_containers: bool = True  # Arrays that may be exact aliases can share a container.
    allows_inexact_math: bool = False  # Math functions may round differently from the host's.
    has_on_chip_arrays: bool = False  # A kernel's private arrays take no device memory.
    has_kernel_cycle_estimates: bool = False  # The target's passes set each kernel's `Loop.work`.
