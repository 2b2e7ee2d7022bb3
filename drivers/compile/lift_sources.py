"""Lifts the sources of one command, in worker processes."""

import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from sdfg.drivers import process
from sdfg.drivers.compile.job import CompileJob
from sdfg.drivers.flags.host_options import UnsupportedOptionError, query_version_text
from sdfg.linkstage.support.workers import Failure, StepRunner, run_in_workers
lazy from sdfg.drivers.compile import c as compile_c
lazy from sdfg.drivers.compile import fortran as compile_fortran
lazy from sdfg.drivers.compile import fortran_self_check

TESTED_GFORTRAN_VERSIONS = range(12, 17)


def load_lifters(jobs: Sequence[CompileJob]) -> None:
    """Import the lifters that `jobs` need, once for all workers and while the host
    compiler runs."""
    for job in jobs:
        _get_builder(job)


def _get_builder(job: CompileJob) -> Callable[[CompileJob], None]:
    if job.source.fortran_language:
        return compile_fortran.build_hooked_object
    return compile_c.build_hooked_object


def lift_sources(jobs: Sequence[CompileJob]) -> list[str]:
    """Run `jobs`, and return their internal errors. Each successful job writes its
    `object_path`."""
    jobs = _drop_unreadable_fortran(jobs)
    results = run_in_workers([partial(_lift_source, job) for job in jobs])
    # Where two sources define modules of one name, the later has overwritten what the other read.
    modules = Counter(path.name for job in jobs for path in job.scratch_directory.glob("*.mod"))
    if any(count > 1 and not name.startswith("sdfg__") for name, count in modules.items()):
        for job in filter(lambda job: job.source.fortran_language, jobs):
            job.object_path.unlink(missing_ok=True)
        return []
    return [
        f"{job.source.name}: {result.cause}"
        for job, result in zip(jobs, results, strict=True)
        if isinstance(result, Failure) and not job.object_path.exists()
    ]


def _drop_unreadable_fortran(jobs: Sequence[CompileJob]) -> Sequence[CompileJob]:
    """Return `jobs`, without the Fortran ones if their gfortran fails the self-check."""
    others = [job for job in jobs if not job.source.fortran_language]
    if len(others) == len(jobs):
        return jobs
    compiler = jobs[0].compiler
    version_text = query_version_text(*compiler)
    version = re.search(r"\) (\d+)\.\d+", version_text)
    if version and int(version[1]) in TESTED_GFORTRAN_VERSIONS:
        return jobs
    if not (mismatch := fortran_self_check.get_cached_mismatch(compiler, version_text)):
        return jobs
    process.print_warning(
        f"{compiler[0]} is an untested version whose dump failed the self-check ({mismatch}),"
        " so Fortran files keep its code"
    )
    return others


def _lift_source(job: CompileJob, _: StepRunner) -> None:
    for name in ("DEPENDENCIES_OUTPUT", "SUNPRO_DEPENDENCIES"):
        os.environ.pop(name, None)
    job.scratch_directory.mkdir()
    try:
        process.run_with_deep_stack(lambda: _get_builder(job)(job))
    except UnsupportedOptionError as reason:
        if job.options.report:
            process.print_diagnostic(
                "note", f"{job.source.name} is left to the host compiler: {reason}"
            )
