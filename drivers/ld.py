"""`sdfg-ld`: the link step for any mix of objects, with the run times that they need."""

import os
import subprocess
from typing import NoReturn

from sdfg.drivers import process, wrapper
from sdfg.drivers.flags.command_line import Mode, parse_command_line
from sdfg.linkstage.support.environment import find_host_compiler

_RUNTIME_LIBRARIES = ("gfortran", "quadmath", "stdc++", "m")


def main() -> NoReturn:
    process.run_main(run_linker)


def run_linker(args: list[str]) -> int:
    command, compiler = parse_command_line(args), find_host_compiler()
    if command.mode is not Mode.LINK or command.has_flag("-r", "-nostdlib", "-nodefaultlibs"):
        return wrapper.run_wrapper(compiler, args)
    suffix = ".a" if command.has_flag("-static", "-static-pie") else ".so"
    installed = [
        f"-l{name}" for name in _RUNTIME_LIBRARIES if _is_installed(compiler, f"lib{name}{suffix}")
    ]
    # The linker knows best which of them the objects refer to.
    as_needed = ["-Wl,--push-state,--as-needed", *installed, "-Wl,--pop-state"]
    return wrapper.run_wrapper(compiler, [*args, *as_needed])


def _is_installed(compiler: list[str], library: str) -> bool:
    path = subprocess.run([*compiler, f"-print-file-name={library}"], capture_output=True).stdout
    return os.path.isabs(path.strip())
