"""Derives a Fortran file's source form and dialect from the host compiler's options."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from sdfg.drivers.flags import common as code_flags
from sdfg.drivers.flags.command_line import Argument
from sdfg.drivers.flags.common import find_last_flag, is_flag_enabled
from sdfg.drivers.flags.host_options import HostOptions, UnsupportedOptionError
from sdfg.ir.expressions import OpFlags
from sdfg.ir.nodes import HostCompilerInfo
from sdfg.lifting.fortran.parsing.source import SourceForm
from sdfg.lifting.fortran.semantics.dialect import Dialect

_LARGEST_SCALAR_BYTES = 32
_VECTOR_BUILTIN = re.compile(r"builtin \((\w+)\) attributes simd \(notinbranch\) if\('x86_64'\)")


def is_preprocessed(source: Argument, flags: Sequence[str]) -> bool:
    choice = find_last_flag(flags, "-nocpp|-cpp(=.*)?")
    return choice != "-nocpp" if choice else str(source.fortran_language).endswith("cpp-input")


def derive_source_form(
    source: Argument, flags: Sequence[str], module_directories: Sequence[str]
) -> SourceForm:
    # With `-x f95`, gfortran still goes by the suffix.
    is_fixed = str(source.fortran_language).startswith("f77") or bool(
        re.search(r"\.(f|for|ftn|fpp)$", source.name, re.I)
    )
    if form_flag := find_last_flag(flags, "-f(fixed|free)-form"):
        is_fixed = form_flag == "-ffixed-form"
    option, default_length = (
        ("-ffixed-line-length-", "72") if is_fixed else ("-ffree-line-length-", "0")
    )
    length = find_last_flag(flags, option + ".*", default_length).rpartition("-")[2]
    pairs = [re.sub(r"^-I(?=.)", "-I\0", flag).split("\0") for flag in flags]
    tokens = [token for pair in pairs for token in pair]
    include_directories = (
        tokens[index + 1] for index, token in enumerate(tokens[:-1]) if token == "-I"
    )
    return SourceForm(
        is_fixed,
        line_length=int(length) if length.isdigit() else 0,
        pads_lines=find_last_flag(flags, "-f(no-)?pad-source") != "-fno-pad-source",
        compiles_debug_lines=find_last_flag(flags, "-fd-lines-as-.*") == "-fd-lines-as-code",
        has_openmp=is_flag_enabled(flags, "openmp"),
        include_path=(os.path.dirname(source.name), *include_directories, *module_directories),
    )


def derive_dialect(options: HostOptions, header: Path | None) -> tuple[Dialect, HostCompilerInfo]:
    """Return the dialect and the host compiler's settings under `options`. Raise
    UnsupportedOptionError if the file cannot be lifted under them. `header` is the file in which
    glibc declares its vector functions to gfortran.
    """
    flags, macros, host = options.flags, options.macros, code_flags.describe_host(options)
    op_flags = code_flags.get_fast_math_flags(options, options.settings["fp-contract"])
    op_flags |= OpFlags.NO_ERRNO | OpFlags.PLAIN_COMPLEX
    declarations = header.read_text("latin-1") if header and "__x86_64__" in macros else ""
    no_underscores = find_last_flag(flags, "-f(no-)?underscoring") == "-fno-underscoring"
    stack_limit = _get_stack_limit(flags)
    # gfortran initializes a scalar that the limit makes static once, but dumps it as on each call.
    if (
        stack_limit
        and stack_limit < _LARGEST_SCALAR_BYTES
        and (flag := find_last_flag(flags, "-finit-.*"))
    ):
        raise UnsupportedOptionError(
            f"{flag} is not modelled under -fmax-stack-var-size={stack_limit}"
        )
    return Dialect(
        float_flags=op_flags,
        vector_math=frozenset(_VECTOR_BUILTIN.findall(declarations)),
        integer_kind=8 if "-fdefault-integer-8" in flags else 4,
        real_kind=8 if "-fdefault-real-8" in flags else 4,
        integers_wrap=options.is_enabled("wrapv"),
        stack_limit=stack_limit,
        optimizes_front_end=find_last_flag(flags, "-f(no-)?frontend-optimize")
        != "-fno-frontend-optimize",
        calls_blas=is_flag_enabled(flags, "external-blas"),
        underscore_count=0 if no_underscores else 1 + is_flag_enabled(flags, "second-underscore"),
        aligns_commons=find_last_flag(flags, "-f(no-)?align-commons") != "-fno-align-commons",
        standard={"-std=f95": 1995, "-std=f2003": 2003}.get(find_last_flag(flags, "-std=.*"), 2018),
    ), host


def _get_stack_limit(flags: Sequence[str]) -> int | None:
    """Return the size in bytes above which gfortran makes a local variable static, if any."""
    if find_last_flag(flags, "-f(no-)?automatic") == "-fno-automatic":
        return 0
    if is_flag_enabled(flags, "recursive"):
        return None
    if explicit := find_last_flag(flags, "-fmax-stack-var-size=.*").partition("=")[2]:
        return int(explicit, 16 if explicit.lower().startswith("0x") else 10)
    return None if is_flag_enabled(flags, "openmp") else Dialect.stack_limit
