"""The CPU back end's entry in `Region.target_data`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CpuData:
    """The inputs of the C emitter that are not in the IR."""

    has_masks: bool = False  # The C compiler must not sink if-converted arithmetic into branches.
    prelude: str = ""  # C declarations of the library functions that the region calls.
