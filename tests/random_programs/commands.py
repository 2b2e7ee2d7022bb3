"""Process execution for the campaign. A wrapper can run in a forked child, which avoids repeating
its imports.
"""

import importlib
import os
import pkgutil
import signal
import subprocess
import sys
import tempfile
import traceback

import sdfg.lifting
import sdfg.linkstage
import sdfg.passes
from sdfg.drivers import ld, wrapper
from sdfg.linkstage.support.cache import compute_optimizer_digest

ENTRY_POINTS = {"sdfg-cc": wrapper.main_c, "sdfg-f90": wrapper.main_fortran, "sdfg-ld": ld.main}
TIMEOUT_SECONDS = 120


def preload_modules():
    """Import the modules that compiling and linking import lazily, so that forked children inherit
    them.
    """
    names = ["multiprocessing.connection", "ninja.ninja_syntax"]
    names += (f"sdfg.drivers.{name}" for name in ("compile.c", "compile.fortran", "link_step"))
    for package in (sdfg.lifting, sdfg.linkstage, sdfg.passes):
        names += (
            module.name
            for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
        )
    for name in names:
        importlib.import_module(name)
    compute_optimizer_digest()


def run_program(command, directory, environment):
    """Run `command` in `directory`, with the variables in `environment` added."""
    path = os.pathsep.join((os.path.dirname(sys.executable), os.environ["PATH"]))
    return subprocess.run(
        ("timeout", str(TIMEOUT_SECONDS), *command),
        cwd=directory,
        env={**os.environ, "PATH": path, **environment},
        capture_output=True,
    )


def run_forked(command, directory, environment):
    """Run `command`, which names one of `ENTRY_POINTS`, in a forked child like `run_program`. The
    result's `stderr` holds both output streams.
    """
    with tempfile.TemporaryFile() as output:
        sys.stdout.flush()
        if (child_pid := os.fork()) == 0:
            try:
                os.dup2(output.fileno(), 1)
                os.dup2(output.fileno(), 2)
                sys.argv, sys.stdout, sys.stderr = list(command), sys.__stdout__, sys.__stderr__
                os.chdir(directory)
                os.environ.update(environment)
                signal.alarm(TIMEOUT_SECONDS)
                ENTRY_POINTS[command[0]]()
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        status = os.waitstatus_to_exitcode(os.waitpid(child_pid, 0)[1])
        output.seek(0)
        return subprocess.CompletedProcess(command, status, b"", output.read())
