"""Helpers that build and run programs in the working directory through the installed commands."""

import json
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

PROJECT_ROOT = Path(__file__).parents[2]
STRICT_OPTIONS = ("--sdfg-strict",)
FORCED_OPTIONS = ("--sdfg-strict", "--sdfg-force")
THREAD_COUNTS = (1, 2, 5)


def require_tool(tool, package=None):
    """Skip the test unless `tool` is on the path, naming the `package` that provides it."""
    if not shutil.which(tool):
        pytest.skip(f"{tool} is missing: install the package {package or tool}")


def run_unchecked(*command, stdin=b"", **environment):
    """Run `command` with the extra `environment` variables, and return the completed process
    whatever its exit status.
    """
    return subprocess.run(
        command,
        input=stdin,
        capture_output=True,
        timeout=300,
        env={**os.environ, **{name: str(value) for name, value in environment.items()}},
    )


def run_command(*command, **environment):
    """Run `command`, assert that its exit status is 0, and return its standard output."""
    process = run_unchecked(*command, **environment)
    assert process.returncode == 0, process.stderr.decode(errors="replace")
    return process.stdout


@dataclass
class ProgramRun:
    """The standard output and the region statistics of one execution."""

    output: bytes
    regions: list[dict]  # The entries of SDFG_STATS, except those of the checksum helpers.

    def sum_counter(self, counter):
        return sum(region[counter] for region in self.regions)

    @property
    def max_threads(self):
        return max((region["threads"] for region in self.regions), default=0)


def run_with_stats(program, *args, thread_count=2, **environment):
    """Run `program` on `thread_count` threads, and return its output and region statistics."""
    stats_path = Path("stats.json")
    stats_path.unlink(missing_ok=True)
    output = run_command(
        program, *args, OMP_NUM_THREADS=thread_count, SDFG_STATS=stats_path, **environment
    )
    regions = json.loads(stats_path.read_bytes()) if stats_path.exists() else []
    return ProgramRun(
        output,
        [
            region
            for region in regions
            if not re.search(r"(check.h|zz_sums.f90):", region["region"])
        ],
    )


def compare_builds(*arguments, options=FORCED_OPTIONS, args=(), host="gcc"):
    """Build `arguments` with the `host` compiler and with its wrapper, and compare the programs'
    outputs for `args`. Return the last run.
    """
    require_tool(host)
    wrapper, compiler_variable = (
        ("sdfg-f90", "SDFG_FC") if host == "gfortran" else ("sdfg-cc", "SDFG_CC")
    )
    run_command(host, *arguments, "-o", "baseline", "-lm")
    run_command(
        wrapper, *options, *arguments, "-o", "optimized", "-lm", **{compiler_variable: host}
    )
    return compare_runs(*args)


def compare_runs(*args):
    """Assert that the optimized program prints the baseline's output for `args` at each of
    `THREAD_COUNTS`. Return the last run.
    """
    expected = run_command("./baseline", *args)
    assert expected
    for thread_count in THREAD_COUNTS:
        result = run_with_stats("./optimized", *args, thread_count=thread_count)
        assert result.output == expected, f"with {thread_count} threads"
    return result


def read_report(path):
    """Return the report of `path`, keyed by `file:line`.

    Loops on one line share the first loop's entry, whose `done` list holds the remarks of all of
    them.
    """
    entries = {}
    for entry in json.loads(run_command("sdfg", "report", "--json", path)):
        entries.setdefault(entry["loop"], {**entry, "done": []})["done"] += entry["done"]
    return entries


def build_offloaded(target, files, *options, is_forced=True):
    """Build `files` for `target` and as a baseline, and return a function that compares one run of
    each.

    That function returns the run with the statistics of `target`'s regions only.
    """
    is_fortran = any(name.endswith(".f90") for name in files)
    host, wrapper = ("gfortran", "sdfg-f90") if is_fortran else ("gcc", "sdfg-cc")
    require_tool(host)
    for name, text in files.items():
        Path(name).write_text(text)
    baseline_compiler = (
        ("sdfg-cc", "--sdfg-target=none")
        if any(name.endswith(".py") for name in files)
        else (host,)
    )
    run_command(*baseline_compiler, "-O2", *files, "-o", "baseline", "-lm")
    sdfg_options = (
        *(FORCED_OPTIONS if is_forced else STRICT_OPTIONS),
        f"--sdfg-target={target}",
        *options,
    )
    run_command(wrapper, "-O2", *sdfg_options, *files, "-o", "optimized", "-lm")

    def compare_outputs(*args):
        result = run_with_stats("./optimized", *args)
        assert result.output == run_command("./baseline", *args)
        result.regions = [region for region in result.regions if region["target"] == target]
        return result

    return compare_outputs
