"""Parses the host compiler's preprocessed C with libclang, which lacks parts of gcc's dialect.

libclang reads a copy of the text with the same byte offsets, after a prelude of macros.
"""

import base64
import re
from pathlib import Path

from sdfg.ir.operations import MATH
from sdfg.lifting.c import libclang
from sdfg.lifting.c.context import Dialect
from sdfg.lifting.c.libclang import AstNode, ParseError

MAX_EMBEDDED_BYTES = 1 << 20  # libclang needs about 100 bytes for each element of an initializer.

# clang must accept what gcc only warns about.
_PARSER_ARGUMENTS = (
    *("-x", "c", "-undef", "-nostdinc", "-w", "-ferror-limit=0", "-fbracket-depth=2048"),
    "-fno-spell-checking",
    "-Wno-error=implicit-function-declaration",
    "-Wno-error=implicit-int",
    "-Wno-error=int-conversion",
    "-Wno-error=incompatible-pointer-types",
    "-Wno-error=incompatible-function-pointer-types",
    "-Wno-error=return-type",
)
_FLOAT_TYPES = {
    "_Float32": "float",
    "_Float64": "double",
    "_Float32x": "double",
    "_Float64x": "long double",
    "_Float128": "__float128",
}
# gcc's headers define these, and clang has them as builtins.
_INTRINSICS = (
    *("__rdtsc", "_mm_prefetch", "_mm_getcsr", "_mm_setcsr", "_mm_sfence", "_mm_lfence"),
    *("_mm_mfence", "_mm_clflush", "_mm_pause"),
)
_C23_KEYWORDS = {
    "bool": "_Bool",
    "true": "((_Bool)1)",
    "false": "((_Bool)0)",
    "nullptr": "((void *)0)",
    "auto": "__auto_type",
    "typeof": "__typeof__",
    "typeof_unqual(...)": "__typeof__((void)0, *(__typeof__(__VA_ARGS__) *)0)",
    "alignas": "_Alignas",
    "alignof": "_Alignof",
    "static_assert": "_Static_assert",
    "thread_local": "_Thread_local",
}
# gcc's <stdatomic.h> applies these to `_Atomic` objects, which clang rejects. Each becomes a call
# that is not lifted, with a result of the right type.
_ATOMIC_CALL = "__atomic_operation(0, object, __VA_ARGS__)"
_ATOMICS = {
    **{
        f"__atomic_{name}(object, ...)": _ATOMIC_CALL
        for name in ("load", "store", "exchange", "compare_exchange")
    },
    **{
        f"__atomic_fetch_{name}(object, ...)": f"(__typeof__((void)0, *(object))){_ATOMIC_CALL}"
        for name in ("add", "sub", "and", "or", "xor")
    },
}
_TYPE_GENERIC_CALL = re.compile(rb"__builtin_tgmath \(((?:\w+, )+)")
_EMBED = re.compile(rb'^[ \t]*# ?embed "\." __gnu__::__base64__\(([\s\\"\w+/=]*)\)', re.MULTILINE)


def expand_embeds(text: bytes) -> bytes:
    """Return `text` with the `#embed` directives of gcc's preprocessor as lists of integers."""

    def expand_directive(directive: re.Match[bytes]) -> bytes:
        data = base64.b64decode(directive[1])
        if len(data) > MAX_EMBEDDED_BYTES:
            return directive[0]
        return ",".join(map(str, data)).encode() + b"\n" * directive[0].count(b"\n")

    return _EMBED.sub(expand_directive, text) if b"__base64__" in text else text


def parse_text(text: bytes, dialect: Dialect, directory: Path) -> tuple[AstNode, list[ParseError]]:
    """Return the syntax tree of `text` and its errors. Scratch files go to `directory`."""
    macros = {"__malloc__(...)": "__malloc__"}
    if not dialect.is_clang:
        macros |= _ATOMICS | {name: f"__gcc{name}" for name in _INTRINSICS}
    # Under clang, glibc's headers define these names themselves.
    if not re.search(rb"typedef\s+float\s+_Float32\s*;", text):
        macros |= _FLOAT_TYPES
    source, prelude = directory / "parsed.i", directory / "prelude.h"
    source.write_bytes(_TYPE_GENERIC_CALL.sub(lambda call: _rewrite_tgmath(call, macros), text))

    def parse_with_standard(
        standard: str, keywords: dict[str, str]
    ) -> tuple[AstNode, list[ParseError]]:
        lines = ["#pragma GCC system_header", "_Bool __atomic_operation(int, ...);"]
        lines += (f"#define {name} {value}" for name, value in (macros | keywords).items())
        prelude.write_text("\n".join(lines) + "\n")
        arguments = [f"-std={standard}", "-include", str(prelude), *dialect.parser_arguments]
        return libclang.parse_file(str(source), [*_PARSER_ARGUMENTS, *arguments])

    if not dialect.standard.endswith("23"):
        return parse_with_standard(dialect.standard, {})
    macros["constexpr"] = "const"  # clang folds a constant where the language requires one.
    root, errors = parse_with_standard(dialect.standard, {})
    if all(error.in_system_header for error in errors):
        return root, errors
    # gcc accepts old-style definitions and implicit declarations in C23, and clang only before.
    results = (
        (root, errors),
        parse_with_standard(dialect.standard.replace("23", "17"), _C23_KEYWORDS),
    )
    return min(results, key=lambda result: len(result[1]))


def _rewrite_tgmath(call: re.Match[bytes], macros: dict[str, str]) -> bytes:
    """Return the start of a macro call that selects the same function as gcc's builtin in `call`,
    and add that macro to `macros`."""
    functions = call[1].decode().split(", ")[:-1]
    name = functions[1] if len(functions) > 1 else ""
    if name not in MATH or functions[0] != f"{name}f" or name in ("ldexp", "scalbn"):
        return call[0]
    is_complex_only = name in ("conj", "creal", "cimag", "carg")
    complex_name = name if is_complex_only else "cabs" if name == "fabs" else f"c{name}"
    suffixes = {"float": "f", "double": "", "long double": "l"}
    function_by_type = (
        {} if is_complex_only else {type: name + suffix for type, suffix in suffixes.items()}
    )
    if complex_name in functions:
        function_by_type |= {
            f"_Complex {type}": complex_name + suffix for type, suffix in suffixes.items()
        }
    parameters = [f"x{index}" for index in range(MATH[name].arity)]
    # An integer argument counts as a double.
    common_type_text = " + ".join(
        f"(__typeof__(__builtin_choose_expr(__builtin_classify_type({x}) < 8, 0., {x})))0"
        for x in parameters
    )
    common_type_text += " + (_Complex float)0" if is_complex_only else ""
    associations = ", ".join(f"{type}: {function}" for type, function in function_by_type.items())
    parameter_list = ", ".join(parameters)
    macros[f"__tg_{name}({parameter_list})"] = (
        f"_Generic({common_type_text}, {associations})({parameter_list})"
    )
    return f"__tg_{name}(".encode().ljust(len(call[0]))
