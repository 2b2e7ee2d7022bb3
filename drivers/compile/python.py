"""Compiles each Python file on a command line to an object, which replaces it in the command."""

import re
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from sdfg.drivers import process
from sdfg.drivers.compile.job import run_host_compiler
from sdfg.drivers.flags.command_line import CommandLine, Mode, expand_response_files
from sdfg.linkstage.support.atomic_files import replace_file, require_writable
from sdfg.linkstage.support.cache import compute_digest, compute_optimizer_digest
from sdfg.linkstage.support.environment import find_host_compiler
from sdfg.linkstage.support.options import PREFIX, UsageError, parse_options
from sdfg.linkstage.toolchain.compile_sources import LIMIT_FLAGS
from sdfg.python_frontend.native.exports import load_exports
from sdfg.python_frontend.native.interfaces import Interface, emit_c_header, emit_fortran_module
from sdfg.python_frontend.native.unit import UnitWriter

# Of the user's flags, these apply. The others are about C, or would change NumPy's results.
_KEPT_FLAGS = re.compile(r"-(m|g|fsanitize|fvisibility|f\w+-prefix-map|fcf-protection).*")
_FLAGS = ("-std=gnu11", "-w", "-O3", "-fPIC", "-ffp-contract=off", "-fno-math-errno")
# As for a region's rounding casts.
_ROUNDING_FLAGS = ("-fno-strict-aliasing", "-fno-tree-slp-vectorize")
_INTERFACE_OPTIONS = (PREFIX + "header=", PREFIX + "module=")


def compile_python_sources(
    command: CommandLine,
    args: list[str],
    sdfg_options: Sequence[str],
    run_wrapper: Callable[[list[str]], int],
) -> int:
    """Compile the Python files of `command`, and pass the remaining command to `run_wrapper`.
    Return the exit status.
    """
    sources = [argument for argument in command.arguments if argument.is_python]
    other_inputs = [
        argument for argument in command.arguments if argument.language and not argument.is_python
    ]
    if command.mode is Mode.COMPILE and command.output and (sources[1:] or other_inputs):
        raise UsageError("cannot specify -o with -c and several files")
    options, interfaces = parse_options(sdfg_options), list[Interface]()
    with tempfile.TemporaryDirectory(prefix="sdfg-") as directory:
        objects = {
            argument.name: Path(directory, f"{index}.o") for index, argument in enumerate(sources)
        }
        for name, target in objects.items():
            try:
                interfaces += _compile_module(name, target, command.flags, sdfg_options)
            except UsageError, OSError:
                raise
            except Exception as error:  # There is no plain result to keep.
                raise UsageError(f"{name}: {type(error).__name__}: {error}") from None
        results = {
            command.get_object_path(source): objects[source.name]
            for source in sources
            if command.mode is Mode.COMPILE
        }
        texts = {
            options.header: emit_c_header(interfaces),
            options.module: emit_fortran_module(Path(sources[0].name).stem, interfaces),
        }
        for index, name in enumerate(filter(None, texts)):
            results[Path(name)] = Path(directory, f"{index}.txt")
            results[Path(name)].write_text(texts[name])
        _install_outputs(results, [argument.name for argument in (*sources, *other_inputs)])
        if command.mode is Mode.COMPILE:
            return (
                run_wrapper([arg for arg in expand_response_files(args) if arg not in objects])
                if other_inputs
                else 0
            )
        linked = [str(objects.get(arg, arg)) for arg in expand_response_files(args)]
        return run_wrapper([*linked, "-Wl,--push-state,--as-needed", "-lm", "-Wl,--pop-state"])


def _compile_module(
    name: str, target: Path, flags: list[str], sdfg_options: Sequence[str]
) -> list[Interface]:
    stored_options = tuple(
        option for option in sdfg_options if not option.startswith(_INTERFACE_OPTIONS)
    )
    key = compute_digest(
        compute_optimizer_digest(), name, Path(name).read_bytes(), flags, stored_options
    )[:16]
    writer = UnitWriter(name, key, stored_options, parse_options(stored_options))

    def write_c_source() -> None:
        for export in load_exports(name):
            writer.add_export(export)
        target.with_suffix(".c").write_text(writer.emit_source())

    process.run_with_deep_stack(write_c_source)
    user_flags = (flag for flag in flags if _KEPT_FLAGS.fullmatch(flag))
    prefix_map_flag = f"-ffile-prefix-map={target.parent}=."
    source = target.with_suffix(".c")
    run_host_compiler(
        [
            *find_host_compiler(),
            *user_flags,
            *_FLAGS,
            *_ROUNDING_FLAGS,
            *LIMIT_FLAGS,
            prefix_map_flag,
            "-c",
            source,
            "-o",
            target,
        ]
    )
    return writer.interfaces


def _install_outputs(results: dict[Path, Path], inputs: list[str]) -> None:
    """Move the scratch files in `results` to their targets, after checking that all targets are
    writable and none is among `inputs`.
    """
    for target in results:
        require_writable(target, [*map(Path, inputs)])
    for target, source in results.items():
        if target.exists() and not target.is_file():  # Such as /dev/stdout.
            target.write_bytes(source.read_bytes())
        else:
            replace_file(target, source)
