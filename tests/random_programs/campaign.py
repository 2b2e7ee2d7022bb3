"""Differential testing of many random programs against their baseline builds, with reduction of
each failing one.

Run it as `python -m tests.random_programs.campaign FIRST STOP`. It uses the gcc and gfortran that
are first on PATH, and builds a third of the programs without --sdfg-force.
"""

import argparse
import gc
import multiprocessing
import os
import re
import signal
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

from . import factorizations, fortran, fortran_types, generator, stencils
from .commands import preload_modules, run_forked, run_program

FLAGS = (("-O2",), ("-O3",), ("-O1", "-fwrapv"))
SANITIZING_COMPILER = "gcc -fsanitize=address,undefined -fno-sanitize-recover=all"
# Excluded functions: their loops are in every program, and would count as executed generated code.
HARNESS_FUNCTIONS = ("fill*", "refill_*", "digest", "checksum_*", "shuffle", "mix_*", "run*")
RAN_GENERATED_CODE, RAN_NO_GENERATED_CODE, INVALID = "ran generated code", "ran none", "is invalid"
FAILED = "fails"
PROGRAMS_PER_REPORT = 50


def generate_program(seed):
    """Return the source files and the command-line arguments of the program for `seed`."""
    match seed % 8:
        case 0:
            return {"main.f90": fortran.generate_program(seed, kernel_count=1)}, ()
        case 1:
            return {"main.c": factorizations.generate_program(seed, 1, size_limit=90)}, ()
        case 2 | 3:
            files, sizes = stencils.generate_program(seed)
            headers = "#include <stdio.h>\n#include <stdlib.h>\n"
            return {name: headers + text for name, text in files.items()}, (str(sizes[-1]),)
        case 4:
            return fortran_types.generate_program(seed), ()
    return {"main.c": generator.generate_program(seed, kernel_count=1)}, ()


def classify_program(
    files,
    arguments=(),
    flags=FLAGS[0],
    use_sanitizers=False,
    target="cpu",
    is_forced=True,
    run_wrapper=run_program,
):
    """Build and compare the program in `files`. Return `RAN_GENERATED_CODE`,
    `RAN_NO_GENERATED_CODE`, `INVALID`, or a description of the failure.
    """
    is_c = all(name.endswith(".c") for name in files)
    host, wrapper = ("gcc", "sdfg-cc") if is_c else ("gfortran", "sdfg-f90")
    options = ["--sdfg-strict", f"--sdfg-target={target}", "--sdfg-host-math"]
    options += ["--sdfg-force"] if is_forced else []
    options += (f"--sdfg-exclude={name}" for name in HARNESS_FUNCTIONS)
    with tempfile.TemporaryDirectory() as directory:

        def run_in_directory(*command, **variables):
            return run_program(command, directory, {"ASAN_OPTIONS": "detect_leaks=0", **variables})

        def run_baseline(*inputs):
            build_process = run_in_directory(host, "-w", *flags, *inputs, "-o", "baseline", "-lm")
            process = (
                build_process
                if build_process.returncode
                else run_in_directory("timeout", "5", "./baseline", *arguments)
            )
            return None if process.returncode else process.stdout

        def list_outputs(suffix):
            return [str(Path(name).with_suffix(suffix)) for name in files]

        for name, text in files.items():
            Path(directory, name).write_text(text)
        # The wrapper runs the host compiler on the unchanged command, so the saved assembly is the
        # baseline's. Reusing it avoids a third compilation of each source.
        command = (wrapper, *options, "-w", *flags, "-save-temps", "-c", *files)
        process = run_wrapper(command, directory, {})
        expected = run_baseline(*(files if process.returncode else list_outputs(".s")))
        if expected is None:
            return INVALID
        if not process.returncode:
            # Files are not lifted under a sanitizer, so only the link and generated code get one.
            link_environment = {"SDFG_CC": SANITIZING_COMPILER} if use_sanitizers else {}
            process = run_wrapper(
                ("sdfg-ld", *list_outputs(".o"), "-o", "optimized"), directory, link_environment
            )
        if process.returncode:
            return "does not build: " + process.stderr.decode(errors="replace")[:300]
        for thread_count in ("1", "3") if target == "cpu" else ("2",):
            process = run_in_directory(
                "./optimized", *arguments, OMP_NUM_THREADS=thread_count, SDFG_STATS="stats"
            )
            if process.returncode or process.stdout != expected or b"sdfg: " in process.stderr:
                # gcc miscompiles a few programs, and reduction can leave a value undefined.
                is_well_defined = run_baseline("-O0", *files) == expected
                return (
                    f"differs: {process.stderr.decode(errors='replace')[:300]}"
                    if is_well_defined
                    else INVALID
                )
        stats_path = Path(directory, "stats")
        has_run = stats_path.exists() and re.search(
            f'"{target}", "runs": [1-9]', stats_path.read_text()
        )
        return RAN_GENERATED_CODE if has_run else RAN_NO_GENERATED_CODE


def reduce_source(text, still_fails):
    """Return `text` without the lines whose removal keeps `still_fails` true, trying chunks of
    halving length.
    """
    lines = text.splitlines(keepends=True)
    chunk_length = len(lines) // 2
    while chunk_length:
        index = 0
        while index < len(lines):
            candidate = lines[:index] + lines[index + chunk_length :]
            if still_fails("".join(candidate)):
                lines = candidate
            else:
                index += chunk_length
        chunk_length //= 2
    return "".join(lines)


def check_seed(seed, options):
    """Return the result for `seed`, and whether its program was built with --sdfg-force. A failing
    program is written to the working directory.
    """
    files, arguments = generate_program(seed)
    is_forced = seed % 3 != 0
    classify = partial(
        classify_program,
        arguments=arguments,
        flags=options.flags.split() or FLAGS[seed // 3 % len(FLAGS)],
        use_sanitizers=options.sanitize,
        target=options.target,
        is_forced=is_forced,
        run_wrapper=run_forked,
    )
    if (result := classify(files)) in (RAN_GENERATED_CODE, RAN_NO_GENERATED_CODE):
        return result, is_forced
    print(f"seed {seed} {result}", flush=True)
    if result == INVALID:  # Printed for review, since -O0 also lacks the vector math library.
        return result, is_forced
    failure_kind = result.partition(":")[0]

    def is_same_failure(name, text):
        return classify(files | {name: text}).startswith(failure_kind)

    for name in files if options.shrink else ():
        files[name] = reduce_source(files[name], partial(is_same_failure, name))
    for name, text in files.items():
        Path(f"failure-{seed}-{name}").write_text(text)
    return FAILED, is_forced


def print_totals(counts):
    for is_forced, label in ((True, "with --sdfg-force"), (False, "without")):
        results = (RAN_GENERATED_CODE, RAN_NO_GENERATED_CODE, INVALID, FAILED)
        summary = ", ".join(f"{counts[result, is_forced]} {result}" for result in results)
        print(f"{label}: {summary}", end="; ")
    print(f"{counts.total()} in all", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("stop", type=int)
    parser.add_argument("--sanitize", action="store_true", help="use ASan and UBSan")
    parser.add_argument("--no-shrink", dest="shrink", action="store_false")
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--flags", default="", help="such as --flags=-O2; by default they vary")
    parser.add_argument("--jobs", type=int, default=os.process_cpu_count())
    options = parser.parse_args()
    print(run_program(("gcc", "--version"), ".", {}).stdout.decode().partition("\n")[0], flush=True)
    preload_modules()
    gc.freeze()
    counts = Counter()
    with multiprocessing.get_context("fork").Pool(options.jobs) as pool:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        seeds = range(options.first, options.stop)
        try:
            for result in pool.imap_unordered(partial(check_seed, options=options), seeds):
                counts[result] += 1
                if counts.total() % PROGRAMS_PER_REPORT == 0 and counts.total() < len(seeds):
                    print_totals(counts)
        finally:
            print_totals(counts)
    sys.exit(any(result == FAILED for result, _ in counts))


if __name__ == "__main__":
    main()
