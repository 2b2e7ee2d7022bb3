"""Parses the parts of a gcc command line that the wrappers need. Unknown options pass through."""

import os
import re
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from sdfg.linkstage.support.options import PREFIX, UsageError

# The options whose value may be the next argument.
_TAKES_VALUE = frozenset(
    """-o -x -I -L -l -D -U -A -B -T -u -e -z -J -MF -MT -MQ -MJ -include -imacros -idirafter
    -iprefix -iwithprefix -iwithprefixbefore -isystem -isysroot -iquote -imultilib -imultiarch
    -Xlinker -Xassembler -Xpreprocessor -Xclang -mllvm -target -aux-info -dumpbase -dumpbase-ext
    -dumpdir -specs -wrapper --param --sysroot --output --language --include --include-directory
    --define-macro --undefine-macro --library-directory --for-linker --entry --specs
    -fintrinsic-modules-path""".split()  # noqa: SIM905
)
_NO_OBJECT_CODE = re.compile(
    r"-(E|S|M|MM|fsyntax-only|###|emit-llvm|dump(version|fullversion|machine|specs)|-?print-.*)"
    r"|--(version|help.*|target-help|preprocess|assemble|analyze)"
)
_DEPENDENCY_OUTPUT = re.compile(
    r"-M.*|-Wp,-M.*|--?save-temps.*|-aux-info|-dump(base|dir).*|-fopt-info.*=.*|-Wa,-a.*"
)
_C_SUFFIXES = {".c": "c", ".i": "cpp-output"}
_FORTRAN_SUFFIXES = {
    **dict.fromkeys((".f", ".for", ".ftn"), "f77"),
    **dict.fromkeys((".F", ".FOR", ".FTN", ".fpp", ".FPP"), "f77-cpp-input"),
    **dict.fromkeys((".f90", ".f95", ".f03", ".f08"), "f95"),
    **dict.fromkeys((".F90", ".F95", ".F03", ".F08"), "f95-cpp-input"),
}
_MAX_RESPONSE_DEPTH = 50
_TOKEN = re.compile(r"""(?:\\.|'(?:\\.|[^'\\])*'?|"(?:\\.|[^"\\])*"?|[^\s'"\\])+""", re.S)
_QUOTING = re.compile(r"""\\(.)|'((?:\\.|[^'\\])*)'?|"((?:\\.|[^"\\])*)"?""", re.S)


class Mode(Enum):
    COMPILE = auto()
    LINK = auto()  # Sources among the inputs are compiled first.
    OTHER = auto()


@dataclass(frozen=True)
class Argument:
    tokens: tuple[str, ...]
    language: str | None = None  # Only for an input: as `-x` names it, or "none".

    @property
    def name(self) -> str:
        return self.tokens[0]

    @property
    def c_language(self) -> str | None:
        return self._match_language(_C_SUFFIXES)

    @property
    def fortran_language(self) -> str | None:
        return self._match_language(_FORTRAN_SUFFIXES)

    @property
    def is_python(self) -> bool:
        return self.language == "none" and self.name.lower().endswith(".py")

    def _match_language(self, suffixes: dict[str, str]) -> str | None:
        """Return the `-x` name of this source file's language if it is among `suffixes`, or else
        None.
        """
        if self.language == "none":
            return suffixes.get("." + self.name.rpartition(".")[2])
        return self.language if self.language in suffixes.values() and self.name != "-" else None


@dataclass(frozen=True)
class CommandLine:
    host_args: tuple[str, ...]  # All arguments but the `--sdfg-*` options.
    sdfg_options: tuple[str, ...]
    arguments: tuple[Argument, ...]  # Inputs and flags, without `-c`, `-o` and `-x`.
    output: str | None
    mode: Mode

    @property
    def sources(self) -> list[Argument]:
        return [
            argument
            for argument in self.arguments
            if argument.c_language or argument.fortran_language
        ]

    @property
    def flags(self) -> list[str]:
        """The flags that affect code generation, without those that write additional files."""
        options = (
            argument
            for argument in self.arguments
            if argument.language is None and not _DEPENDENCY_OUTPUT.fullmatch(argument.name)
        )
        return [token for argument in options for token in argument.tokens]

    def has_flag(self, *names: str) -> bool:
        return any(
            argument.language is None and argument.name in names for argument in self.arguments
        )

    def get_object_path(self, source: Argument) -> Path:
        return Path(self.output or Path(source.name).with_suffix(".o").name)

    def build_link_args(self, objects: dict[Argument, Path]) -> list[str]:
        """Return the arguments without the output option, with each source in `objects` replaced by
        its object.
        """
        args: list[str] = []
        for argument in self.arguments:
            if argument in objects:
                args.append(str(objects[argument]))
            elif argument.language not in (None, "none"):
                args += ["-x", str(argument.language), argument.name, "-x", "none"]
            elif not _DEPENDENCY_OUTPUT.fullmatch(argument.name) or argument.language:
                args += argument.tokens
        return args


def parse_command_line(argv: list[str]) -> CommandLine:
    expanded = expand_response_files(argv)
    tokens = iter(expanded)
    arguments, sdfg_options, expanded_host_args = [], [], []
    output, language, mode = None, "none", Mode.LINK
    for token in tokens:
        if token.startswith(PREFIX):
            sdfg_options.append(token)
            continue
        value = next(tokens, None) if token in _TAKES_VALUE else None
        expanded_host_args += [token] if value is None else [token, value]
        if token in ("-o", "--output") or token.startswith(("-o", "--output=")):
            output = value or token.removeprefix("--output=").removeprefix("-o")
        elif token == "--language" or token.startswith(("-x", "--language=")):
            language = value or token.removeprefix("--language=").removeprefix("-x")
        elif _NO_OBJECT_CODE.fullmatch(token):
            mode = Mode.OTHER
        elif token in ("-c", "--compile"):
            mode = Mode.COMPILE if mode is Mode.LINK else mode
        elif token.startswith("-") and token != "-":
            arguments.append(Argument((token,) if value is None else (token, value)))
        else:
            arguments.append(Argument((token,), language))
    if not any(
        argument.language or argument.name.startswith(("-l", "-Wl,")) for argument in arguments
    ):
        mode = Mode.OTHER
    # Response files exist to keep a command short, so they stay unless they hold our options.
    direct_host_args = [token for token in argv if not token.startswith(PREFIX)]
    host_args = (
        direct_host_args
        if len(argv) - len(direct_host_args) == len(sdfg_options)
        else expanded_host_args
    )
    return CommandLine(tuple(host_args), tuple(sdfg_options), tuple(arguments), output, mode)


def expand_response_files(args: list[str], depth: int = 0) -> list[str]:
    """Return `args` with each `@file` replaced by the arguments in that file, in gcc's quoting."""
    if depth > _MAX_RESPONSE_DEPTH:
        raise UsageError(f"response files are nested more than {_MAX_RESPONSE_DEPTH} deep")
    result = []
    for arg in args:
        if arg.startswith("@") and os.path.isfile(arg[1:]) and os.access(arg[1:], os.R_OK):
            text = os.fsdecode(Path(arg[1:]).read_bytes())
            result += expand_response_files(split_quoted_args(text), depth + 1)
        else:
            result.append(arg)
    return result


def split_quoted_args(text: str) -> list[str]:
    """Return the arguments in `text`, which is quoted as gcc quotes them."""
    return [_QUOTING.sub(_unquote_match, token) for token in _TOKEN.findall(text)]


def _unquote_match(match: re.Match[str]) -> str:
    return match[1] or re.sub(r"\\(.)", r"\1", match[2] or match[3] or "", flags=re.S)


def format_response_file(args: list[str]) -> bytes:
    return os.fsencode("\n".join('"' + re.sub(r'([\\"])', r"\\\1", arg) + '"' for arg in args))
