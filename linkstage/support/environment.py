"""Settings that are read from environment variables."""

import os
import shlex
import shutil

from sdfg.linkstage.support.options import UsageError


def read_env_arguments(variable: str, default: str = "") -> list[str]:
    try:
        return shlex.split(os.environ.get(variable, "")) or default.split()
    except ValueError as error:
        raise UsageError(f"{variable}: {error}") from None


def find_host_compiler(variable: str = "SDFG_CC", default: str = "gcc") -> list[str]:
    compiler = read_env_arguments(variable, default)
    name, path = compiler[0], shutil.which(compiler[0])
    if path is None:
        raise UsageError(f"cannot find the host compiler {name}; install it or set {variable}")
    if os.path.basename(os.path.realpath(path)) in ("sdfg-cc", "sdfg-f90", "sdfg-ld"):
        raise UsageError(
            f"the host compiler {name} is this wrapper; set {variable} to the real compiler"
        )
    return compiler
