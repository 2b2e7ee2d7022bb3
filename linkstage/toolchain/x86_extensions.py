"""The x86-64 instruction set extensions that generated code may use, and the run-time test for
them.

Generated code is compiled for the baseline plus the entries of `EXTENSIONS` that the target has. So
it uses no extension that the guard does not test, even with a newer compiler.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

# The bits of XCR0 by which the operating system enables the registers.
_AVX_STATE, _AVX512_STATE = 0x06, 0xE6


@dataclass(frozen=True)
class CpuidBit:
    leaf: int
    subleaf: int
    register: str
    bit: int
    required_state: int = 0


# Keyed by their names in the compiler's `-m` options.
EXTENSIONS = {
    "sse3": CpuidBit(1, 0, "ecx", 0),
    "ssse3": CpuidBit(1, 0, "ecx", 9),
    "sse4.1": CpuidBit(1, 0, "ecx", 19),
    "sse4.2": CpuidBit(1, 0, "ecx", 20),
    "movbe": CpuidBit(1, 0, "ecx", 22),
    "popcnt": CpuidBit(1, 0, "ecx", 23),
    "xsave": CpuidBit(1, 0, "ecx", 26),
    "avx": CpuidBit(1, 0, "ecx", 28, _AVX_STATE),
    "fma": CpuidBit(1, 0, "ecx", 12, _AVX_STATE),
    "f16c": CpuidBit(1, 0, "ecx", 29, _AVX_STATE),
    "bmi": CpuidBit(7, 0, "ebx", 3),
    "bmi2": CpuidBit(7, 0, "ebx", 8),
    "gfni": CpuidBit(7, 0, "ecx", 8),
    "avx2": CpuidBit(7, 0, "ebx", 5, _AVX_STATE),
    "avxvnni": CpuidBit(7, 1, "eax", 4, _AVX_STATE),
    "avx512f": CpuidBit(7, 0, "ebx", 16, _AVX512_STATE),
    "avx512dq": CpuidBit(7, 0, "ebx", 17, _AVX512_STATE),
    "avx512cd": CpuidBit(7, 0, "ebx", 28, _AVX512_STATE),
    "avx512bw": CpuidBit(7, 0, "ebx", 30, _AVX512_STATE),
    "avx512vl": CpuidBit(7, 0, "ebx", 31, _AVX512_STATE),
    "avx512vbmi": CpuidBit(7, 0, "ecx", 1, _AVX512_STATE),
    "avx512vbmi2": CpuidBit(7, 0, "ecx", 6, _AVX512_STATE),
    "avx512vnni": CpuidBit(7, 0, "ecx", 11, _AVX512_STATE),
    "avx512bitalg": CpuidBit(7, 0, "ecx", 12, _AVX512_STATE),
    "avx512vpopcntdq": CpuidBit(7, 0, "ecx", 14, _AVX512_STATE),
    "lzcnt": CpuidBit(0x80000001, 0, "ecx", 5),
    "sse4a": CpuidBit(0x80000001, 0, "ecx", 6),
    "xop": CpuidBit(0x80000001, 0, "ecx", 11, _AVX_STATE),
    "fma4": CpuidBit(0x80000001, 0, "ecx", 16, _AVX_STATE),
}
_OSXSAVE = CpuidBit(1, 0, "ecx", 27)  # Without it, reading XCR0 is an illegal instruction.


def get_macro_name(extension: str) -> str:
    return f"__{extension.upper().replace('.', '_')}__"


def find_extensions(macros: Mapping[str, str]) -> list[str]:
    """Return the keys of `EXTENSIONS` that the compiler's predefined `macros` announce."""
    return [name for name in EXTENSIONS if get_macro_name(name) in macros]


def build_arch_flags(arch: str, macros: Mapping[str, str]) -> list[str]:
    """Return the flags that replace `-march=arch`, under which the compiler predefines `macros`."""
    tuning = "generic" if arch.startswith("x86-64") else arch
    return [
        "-march=x86-64",
        f"-mtune={tuning}",
        *(f"-m{extension}" for extension in find_extensions(macros)),
    ]


def emit_guard(extensions: Iterable[str]) -> list[str]:
    """Return C statements that return 0 unless the processor has all of `extensions`. They use
    CPUID directly, since the names that `__builtin_cpu_supports` accepts differ between compilers.
    """
    cpuid_bits = {name: EXTENSIONS[name] for name in extensions}
    state = max((cpuid_bit.required_state for cpuid_bit in cpuid_bits.values()), default=0)
    cpuid_bits |= {"osxsave": _OSXSAVE} if state else {}
    lines = ["unsigned eax, ebx, ecx, edx;"] if cpuid_bits else []
    for leaf, subleaf in sorted(
        {(cpuid_bit.leaf, cpuid_bit.subleaf) for cpuid_bit in cpuid_bits.values()}
    ):
        lines.append(
            f"if (!__get_cpuid_count({leaf:#x}, {subleaf}, &eax, &ebx, &ecx, &edx)) return 0;"
        )
        lines += (
            f"if (!({cpuid_bit.register} >> {cpuid_bit.bit} & 1)) return 0; /* {name} */"
            for name, cpuid_bit in cpuid_bits.items()
            if (cpuid_bit.leaf, cpuid_bit.subleaf) == (leaf, subleaf)
        )
    if state:
        lines.append('__asm__ volatile("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));')
        lines.append(f"if ((eax & {state:#x}) != {state:#x}) return 0;")
    return lines
