"""The host compiler, and the properties of the target processor that it reports."""

import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from sdfg.linkstage.support.options import UsageError
from sdfg.linkstage.toolchain import x86_extensions
lazy from sdfg.passes.core.region import Machine

_SC_LEVEL2_CACHE_SIZE = 191  # glibc's sysconf constant, which Python does not define.


def query_predefined_macros(compiler: Sequence[str], flags: Sequence[str]) -> dict[str, str]:
    """Return the macros that `compiler` predefines under `flags`. Raise CalledProcessError if it
    rejects the flags.
    """
    command = [*compiler, *flags, "-dM", "-E", "-x", "c", os.devnull]
    text = subprocess.run(command, capture_output=True, check=True).stdout.decode("latin-1")
    definitions = (line.split(" ", 2) for line in text.splitlines() if line.startswith("#define"))
    return {fields[1]: fields[-1] for fields in definitions}


def get_vector_bytes(macros: dict[str, str]) -> int:
    return 64 if "__AVX512F__" in macros else 32 if "__AVX__" in macros else 16


def has_fma(macros: dict[str, str]) -> bool:
    return not macros.keys().isdisjoint(("__FP_FAST_FMA", "__FMA__", "__ARM_FEATURE_FMA"))


@dataclass(frozen=True)
class Toolchain:
    compiler: tuple[str, ...]
    arch_flags: tuple[str, ...]
    macros: dict[str, str]  # Under the target's `-march`. They include the compiler's version.
    cache_bytes: int

    @property
    def is_clang(self) -> bool:
        return "__clang__" in self.macros

    @property
    def cpu_features(self) -> list[str]:
        return x86_extensions.find_extensions(self.macros)

    @property
    def vector_registers(self) -> int:
        return 32 if "__AVX512F__" in self.macros or "__aarch64__" in self.macros else 16


def detect_machine(toolchain: Toolchain) -> Machine:
    macros = toolchain.macros
    return Machine(
        get_vector_bytes(macros),
        toolchain.vector_registers,
        has_fma(macros),
        toolchain.cache_bytes,
    )


@cache
def find_toolchain(compiler: tuple[str, ...], arch: str) -> Toolchain:
    flags = [f"-march={arch}"]
    try:
        macros = query_predefined_macros(compiler, flags)
    except subprocess.CalledProcessError as error:
        detail = os.fsdecode(error.stderr).strip()
        raise UsageError(
            f"--sdfg-arch={arch}: {compiler[0]} rejects -march={arch}, and it names no GPU (such as"
            f" sm_90 or gfx90a) or FPGA board (such as u250)\n{detail}"
        ) from None
    if "__x86_64__" in macros:
        flags = x86_extensions.build_arch_flags(arch, macros)
    if "__AVX512F__" in macros:
        flags.append("-mprefer-vector-width=512")
    return Toolchain(compiler, tuple(flags), macros, _get_l2_cache_bytes(arch))


def find_runnable_toolchain(compiler: tuple[str, ...], arch: str) -> Toolchain:
    """Return the toolchain for `arch`, or the native one if this processor lacks an extension of
    `arch`. It is for code that this process runs without a processor guard.
    """
    requested, native = find_toolchain(compiler, arch), find_toolchain(compiler, "native")
    return requested if set(requested.cpu_features) <= set(native.cpu_features) else native


def _get_l2_cache_bytes(arch: str) -> int:
    """Return the L2 cache size of this processor if `arch` is native, and at least the common size
    of 512 KiB.
    """
    return max(os.sysconf(_SC_LEVEL2_CACHE_SIZE) if arch == "native" else 0, 512 << 10)
