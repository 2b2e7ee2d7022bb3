"""Interprets the code-generation flags that C and Fortran share."""

import platform
import re
from collections.abc import Sequence

from sdfg.drivers.flags.host_options import HostOptions, UnsupportedOptionError
from sdfg.ir.expressions import OpFlags
from sdfg.ir.nodes import HostCompilerInfo
from sdfg.linkstage.toolchain.host_compiler import get_vector_bytes, has_fma


def find_last_flag(flags: Sequence[str], pattern: str, default: str = "") -> str:
    return next((flag for flag in reversed(flags) if re.fullmatch(pattern, flag)), default)


def is_flag_enabled(flags: Sequence[str], name: str) -> bool:
    return find_last_flag(flags, f"-f(no-)?{name}") == f"-f{name}"


def describe_host(options: HostOptions) -> HostCompilerInfo:
    """Return the host compiler's settings. Raise UnsupportedOptionError unless `options` select
    optimized code with this machine's default ABI.
    """
    flags, macros = options.flags, options.macros
    if not {f"__{platform.machine()}__", "__LP64__", "__ELF__"} <= macros.keys():
        raise UnsupportedOptionError(f"its target is not 64-bit ELF on {platform.machine()}")
    uses_x87 = "__x86_64__" in macros and "__SSE2_MATH__" not in macros
    if uses_x87 or macros.get("__FLT_EVAL_METHOD__", "0") not in ("0", "16"):
        raise UnsupportedOptionError("its floating-point arithmetic has excess precision")
    if "__OPTIMIZE__" not in macros or find_last_flag(flags, "-O.*") == "-Og":
        raise UnsupportedOptionError("the host compiler does not optimize it")
    return HostCompilerInfo(
        _get_vector_bytes(flags, macros), options.is_enabled("rounding-math"), False
    )


def get_fast_math_flags(options: HostOptions, contraction: str) -> OpFlags:
    """Return the fast-math flags of every floating-point operation. `contraction` is the value of
    -ffp-contract that is in effect."""
    op_flags = OpFlags.NONE
    # gcc fuses in a pass that only -fexpensive-optimizations enables, so not at -O1.
    can_fuse = has_fma(options.macros) and options.is_enabled("expensive-optimizations")
    if contraction == "fast" and can_fuse:
        op_flags |= OpFlags.CONTRACT
    # gcc ignores -fassociative-math while signed zeros or traps must be kept, and its macro tells.
    is_associative = options.is_clang and options.is_enabled("associative-math")
    is_associative |= "__ASSOCIATIVE_MATH__" in options.macros
    # Only the loop vectorizer reorders a reduction.
    if is_associative and options.is_enabled("tree-loop-vectorize"):
        op_flags |= OpFlags.REASSOCIATE
    if not options.is_enabled("math-errno"):
        op_flags |= OpFlags.NO_ERRNO
    if options.is_enabled("cx-limited-range") or (
        options.settings.get("cx-method") == "limited-range"
    ):
        op_flags |= OpFlags.PLAIN_COMPLEX
    return op_flags


def _get_vector_bytes(flags: Sequence[str], macros: dict[str, str]) -> int:
    # At -O2, gcc vectorizes only loops that need neither a remainder nor an overlap check.
    default_levels = r"-O([2-9]|fast)" if "__clang__" in macros else r"-O([3-9]|fast)"
    explicit_flag = find_last_flag(flags, "-f(no-)?tree-(loop-)?vectorize")
    if explicit_flag.startswith("-fno-") or not (
        explicit_flag or re.fullmatch(default_levels, find_last_flag(flags, "-O.*"))
    ):
        return 0
    return get_vector_bytes(macros)
