"""Finds the compiler commands of each variant."""

import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarking.model import PRODUCT, Command, Compilers, UsageError, print_note

POLLY_FLAGS = (
    *("-mllvm", "-polly", "-mllvm", "-polly-parallel", "-mllvm", "-polly-vectorizer=stripmine"),
    # In CC the library precedes the objects, where --as-needed would drop it.
    *("-Wl,--push-state,--no-as-needed", "-lgomp", "-Wl,--pop-state", "-Qunused-arguments"),
)


def count_usable_cores() -> int:
    cores = len(os.sched_getaffinity(0))
    try:
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
    except OSError, ValueError:  # No cgroup, or "max" for no quota.
        return cores
    return min(cores, math.ceil(quota / period))


def list_clang_commands() -> list[str]:
    """Return the clang commands on PATH, newest first."""
    versions = {
        int(match[1])
        for directory in os.get_exec_path()
        for path in Path(directory).glob("clang-*")
        if (match := re.fullmatch(r"clang-(\d+)", path.name))
    }
    names = [f"clang-{version}" for version in sorted(versions, reverse=True)]
    return [name for name in (*names, "clang") if shutil.which(name)]


def find_polly() -> Compilers | None:
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "probe.c").write_text("int main(void) { return 0; }\n")
        for clang in list_clang_commands():
            probe = (clang, *POLLY_FLAGS, "-O3", "probe.c")
            if (
                subprocess.run(probe, cwd=directory, capture_output=True, check=False).returncode
                == 0
            ):
                return Compilers((clang, *POLLY_FLAGS))
    print_note(
        "leaving out polly: no clang on PATH has it "
        "(on Debian, install clang-22, libpolly-22-dev and libgomp1)"
    )
    return None


def find_sdfg(wrapper: str) -> Command:
    path = shutil.which(wrapper, path=Path(sys.executable).parent) or shutil.which(wrapper)
    if not path:
        raise UsageError(f"cannot find {wrapper}: install it, or leave sdfg out with --variants")
    return (os.path.abspath(path),)


def find_compilers(variant: str, fortran: bool) -> Compilers | None:
    if variant == PRODUCT:
        return Compilers(find_sdfg("sdfg-cc"), find_sdfg("sdfg-f90") if fortran else ())
    if variant == "polly":
        return find_polly()
    if not shutil.which("gcc"):
        raise UsageError("gcc is not on PATH")
    special = {"lto": ["-flto"], "autopar": [f"-ftree-parallelize-loops={count_usable_cores()}"]}
    flags = [flag for part in variant.split("-") for flag in special.get(part, [])]
    return Compilers(("gcc", *flags), ("gfortran", *flags) if fortran else ())
