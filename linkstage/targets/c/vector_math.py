"""Wrappers that return the results of one of glibc's vector math variants for any lane count.

The variants round differently from one another, and gcc would mix them in a loop's remainder. A
call uses the widest, unless an operand selects the variant that the host compiler's code calls.
"""

from collections.abc import Iterator
from itertools import batched

from sdfg.ir.expressions import Op, OpFlags
from sdfg.ir.types import C_TYPE_NAMES, Type
from sdfg.linkstage.toolchain.compile_sources import COMMON_FLAGS, Source
from sdfg.linkstage.toolchain.host_compiler import Toolchain

# The x86 vector function ABI: each version's ISA letter and width in bytes, by required macro.
_ABI_VERSIONS = {
    "__SSE2__": ("b", 16),
    "__AVX__": ("c", 32),
    "__AVX2__": ("d", 32),
    "__AVX512F__": ("e", 64),
}


def _get_supported_versions(toolchain: Toolchain) -> list[tuple[str, int]]:
    return [version for macro, version in _ABI_VERSIONS.items() if macro in toolchain.macros]


def get_wrapper_name(call: Op) -> str:
    kind = "variant" if OpFlags.HOST_VARIANT in call.flags else "vector"
    return f"sdfg_{kind}_{call.name}_{call.type}"


def emit_declaration(call: Op, toolchain: Toolchain) -> str:
    """Return the C declaration of the wrapper for `call`. Its symbol encodes the vector width,
    which may differ between the regions of one program.
    """
    scalar, name = C_TYPE_NAMES[call.type], get_wrapper_name(call)
    attributes = '__attribute__((simd("notinbranch"), const, nothrow, visibility("hidden")))'
    params = ", ".join([scalar] * len(call.args))
    return (
        f'{attributes} {scalar} {name}({params}) __asm__("{_get_wrapper_symbol(call, toolchain)}");'
    )


def _get_wrapper_symbol(call: Op, toolchain: Toolchain) -> str:
    return f"{get_wrapper_name(call)}_{_get_supported_versions(toolchain)[-1][0]}"


def emit_definitions(call: Op, toolchain: Toolchain) -> Source:
    define = _define_variants if OpFlags.HOST_VARIANT in call.flags else _define_widest_variant
    scalar = C_TYPE_NAMES[call.type]
    lines = [f"typedef {scalar} v{n} __attribute__((vector_size({n})));" for n in (16, 32, 64)]
    text = "\n".join([*lines, *define(call, toolchain), ""])
    return Source(
        _get_wrapper_symbol(call, toolchain), text, (*COMMON_FLAGS, "-O2", *toolchain.arch_flags)
    )


def _get_library_name(call: Op) -> str:
    return call.name + ("f" if call.type is Type.F32 else "")


def _get_clone_name(call: Op, version: tuple[str, int], arity: int, function: str) -> str:
    letter, width = version
    return f"_ZGV{letter}N{width // call.type.size}{'v' * arity}_{function}"


def _declare_clone(call: Op, version: tuple[str, int], names: str, function: str) -> str:
    """Return the C signature of the clone of `function` for `version`, with a parameter for each of
    `names`.
    """
    params = ", ".join(f"v{version[1]} {name}" for name in names)
    return f"v{version[1]} {_get_clone_name(call, version, len(names), function)}({params})"


def _define_variants(call: Op, toolchain: Toolchain) -> list[str]:
    """Return the C lines that define the wrapper for `call` with a last parameter `k`, which
    selects the variant of each lane.
    """
    scalar, symbol = C_TYPE_NAMES[call.type], _get_wrapper_symbol(call, toolchain)
    library, names = _get_library_name(call), "xy"[: len(call.value_args)]
    lines = []
    for variant, (macro, version) in enumerate(_ABI_VERSIONS.items(), 1):
        # Pointers carry the lanes into a function for another instruction set.
        target = "" if macro in toolchain.macros else f'target("{macro.strip("_").lower()}")'
        function = _get_clone_name(call, version, len(names), library)
        vectors = ", ".join(f"*(v{version[1]} *){name}" for name in names)
        lines += [
            f'__attribute__((visibility("default"), {target}))',
            f"{_declare_clone(call, version, names, library)};",
            f"static inline __attribute__(({target or 'always_inline'}))",
            f"void apply_{variant}({', '.join(f'void *{name}' for name in names)}) {{",
            f"  *(v{version[1]} *)x = {function}({vectors});",
            "}",
        ]
    lines += [
        f"{scalar} {symbol}({', '.join(f'{scalar} {name}' for name in names + 'k')}) {{",
        *_dispatch_variant(call, "k", [""], f"({scalar})"),
        f"  return __builtin_{library}({', '.join(names)});",
        "}",
    ]
    for version in _get_supported_versions(toolchain):
        lanes = [f"[{lane}]" for lane in range(version[1] // call.type.size)]
        lane_calls = (
            f"{symbol}({', '.join(name + lane for name in names + 'k')})" for lane in lanes
        )
        lines += [
            f"{_declare_clone(call, version, names + 'k', symbol)} {{",
            "  __auto_type differs = k != k[0];",
            f"  int variant = {' | '.join('differs' + lane for lane in lanes)} ? 0 : k[0];",
            *_dispatch_variant(call, "variant", lanes, f"(v{version[1]})"),
            f"  return (v{version[1]}){{{', '.join(lane_calls)}}};",
            "}",
        ]
    return lines


def _dispatch_variant(call: Op, selector: str, lanes: list[str], result_type: str) -> Iterator[str]:
    """Yield C lines that return the results for `lanes`, which are subscripts of the parameters, if
    `selector` is the number of a vector variant.
    """
    names = "xy"[: len(call.value_args)]
    for variant, (_, width) in enumerate(_ABI_VERSIONS.values(), 1):
        lane_count = width // call.type.size
        # Spare lanes repeat the others, so they raise no exception flags of their own.
        padded = lanes * max(lane_count // len(lanes), 1)
        yield f"  if ({selector} == {variant}) {{"
        for group_index, group in enumerate(batched(padded, lane_count, strict=True)):
            for name in names:
                values = ", ".join(name + lane for lane in group)
                yield (
                    f"    v{width} {name}{group_index} __attribute__((aligned({width})))"
                    f" = {{{values}}};"
                )
            yield f"    apply_{variant}({', '.join(f'&{name}{group_index}' for name in names)});"
        results = (f"x{lane // lane_count}[{lane % lane_count}]" for lane in range(len(lanes)))
        yield f"    return {result_type}{{{', '.join(results)}}};"
        yield "  }"


def _define_widest_variant(call: Op, toolchain: Toolchain) -> list[str]:
    scalar = C_TYPE_NAMES[call.type]
    size = call.type.size
    symbol = _get_wrapper_symbol(call, toolchain)
    versions, names = _get_supported_versions(toolchain), "xy"[: len(call.args)]
    widest, library = versions[-1][1], _get_library_name(call)

    def emit_widest_call(lanes: list[str]) -> str:
        """Return a call of the widest variant on `lanes`. Spare lanes repeat the others, so they
        raise no additional exception flags.
        """
        copies = widest // size // len(lanes)
        args = (", ".join(name + lane for lane in lanes * copies) for name in names)
        return f"{function}({', '.join(f'(v{widest}){{{arg}}}' for arg in args)})"

    function = _get_clone_name(call, versions[-1], len(names), library)
    signature = _declare_clone(call, versions[-1], names, library)
    lines = [f'__attribute__((visibility("default"))) {signature};']
    params = ", ".join(f"{scalar} {name}" for name in names)
    lines.append(f"{scalar} {symbol}({params}) {{ return {emit_widest_call([''])}[0]; }}")
    for letter, width in versions:
        lanes = [f"[{index}]" for index in range(width // size)]
        result = f"(v{width}){{{', '.join('all' + lane for lane in lanes)}}}"
        body = f"v{widest} all = {emit_widest_call(lanes)}; return {result};"
        lines.append(f"{_declare_clone(call, (letter, width), names, symbol)} {{ {body} }}")
    return lines
