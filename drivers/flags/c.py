"""Derives the C lifter's dialect from the host compiler's options."""

import re

from sdfg.drivers.flags import common as code_flags
from sdfg.drivers.flags.common import find_last_flag
from sdfg.drivers.flags.host_options import HostOptions
from sdfg.ir.nodes import HostCompilerInfo
from sdfg.lifting.c.context import Dialect
from sdfg.linkstage.toolchain.host_compiler import has_fma

_PARSER_FLAGS = re.compile(r"-f(no-)?(short-enums|short-wchar|ms-extensions|gnu89-inline|asm)")
_STANDARDS = {199409: "89", 199901: "99", 201112: "11", 201710: "17"}  # By __STDC_VERSION__.


def derive_dialect(options: HostOptions) -> tuple[Dialect, HostCompilerInfo]:
    """Return the dialect and the host compiler's settings under `options`. Raise
    UnsupportedOptionError if the file cannot be lifted under them.
    """
    flags, macros = options.flags, options.macros
    year = _STANDARDS.get(int(macros.get("__STDC_VERSION__", "199409").rstrip("L")), "23")
    signedness = "-funsigned-char" if "__CHAR_UNSIGNED__" in macros else "-fsigned-char"
    contraction = _get_contraction(options)
    dialect = Dialect(
        standard=("c" if "__STRICT_ANSI__" in macros else "gnu") + year,
        is_clang=options.is_clang,
        parser_arguments=(signedness, *filter(_PARSER_FLAGS.fullmatch, flags)),
        float_flags=code_flags.get_fast_math_flags(options, contraction),
        contracts_expressions=contraction == "on" and has_fma(macros),
        signed_wraps=options.is_enabled("wrapv"),
        has_builtins=find_last_flag(flags, "-f(no-)?builtin") != "-fno-builtin",
        excluded_builtins=frozenset(flag.removeprefix("-fno-builtin-") for flag in flags),
        has_openmp=any(flag.startswith("-fopenmp") for flag in flags),
    )
    return dialect, code_flags.describe_host(options)


def _get_contraction(options: HostOptions) -> str:
    """Return the value of -ffp-contract. gcc turns its default off in an ISO mode, but only after
    it has listed its options."""
    is_default = not (options.is_clang or find_last_flag(options.flags, "-ffp-contract=.*"))
    is_iso = "__STRICT_ANSI__" in options.macros
    if is_default and is_iso and not options.is_enabled("unsafe-math-optimizations"):
        return "off"
    return options.settings["fp-contract"]
