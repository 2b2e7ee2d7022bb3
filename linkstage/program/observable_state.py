"""The side effects of generated code that a program can observe, inferred from the symbols that it
references.
"""

from dataclasses import dataclass

# Without these symbols, a program cannot observe floating-point exceptions.
_STATE_READERS = (
    *(b"fetestexcept", b"fegetexceptflag", b"fegetenv", b"feholdexcept", b"feenableexcept"),
    *(b"fesetenv", b"fesetmode", b"_gfortran_set_fpe", b"ieee_"),
)
# A Fortran STOP prints the exception flags that are set.
_FLAG_READERS = (*_STATE_READERS, b"_gfortran_stop", b"_gfortran_error_stop")
_ERRNO_READERS = (b"__errno_location", b"perror")


@dataclass(frozen=True)
class ObservableState:
    stored_tag = "Sight"

    fp_flags: bool = False
    fp_state: bool = False
    errno: bool = False


def detect_observable_state(
    imported_names: bytes, all_names: bytes, is_library: bool
) -> ObservableState:
    """Return the state that a binary can observe, from the string tables `imported_names` and
    `all_names`. A library's callers are assumed to read the exception flags.
    """
    return ObservableState(
        is_library or not imported_names or any(name in imported_names for name in _FLAG_READERS),
        any(name in all_names for name in _STATE_READERS),
        any(name in all_names for name in _ERRNO_READERS),
    )
