"""The random C programs are deterministic and free of undefined behavior, as differential testing
requires.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from .generator import generate_program

SANITIZER_FLAGS = (
    "-O0",
    "-fsanitize=address,undefined,float-cast-overflow",
    "-fno-sanitize-recover=all",
)


def compile_and_run(source: str, directory: Path, *flags: str) -> list[str]:
    program = directory / "program"
    command = ["gcc", *flags, "-x", "c", "-", "-o", str(program), "-lm"]
    subprocess.run(command, input=source, text=True, check=True)
    # The programs allocate nothing, and the leak checker fails where ptrace is forbidden.
    environment = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}
    return subprocess.check_output([program], text=True, env=environment, timeout=60).splitlines()


@pytest.mark.parametrize("seed", range(3))
def test_program_passes_sanitizers_and_matches_at_o2(seed: int, tmp_path: Path) -> None:
    source = generate_program(seed)
    lines = compile_and_run(source, tmp_path, *SANITIZER_FLAGS)
    assert {line.split()[0] for line in lines} == {f"kernel{k}" for k in range(6)}
    assert compile_and_run(source, tmp_path, "-O2") == lines


def test_kernel_output_is_independent_of_other_kernels(tmp_path: Path) -> None:
    expected = [
        line
        for line in compile_and_run(generate_program(0), tmp_path)
        if line.startswith("kernel4 ")
    ]
    assert compile_and_run(generate_program(0, only=4), tmp_path) == expected


@pytest.mark.parametrize("hash_seed", ["1", "2"])
def test_source_is_independent_of_hash_seed(hash_seed: str) -> None:
    source = subprocess.check_output(
        [sys.executable, "-m", "tests.random_programs.generator", "7"],
        cwd=Path(__file__).parents[2],
        env={**os.environ, "PYTHONHASHSEED": hash_seed},
        text=True,
    )
    assert source == generate_program(7)
