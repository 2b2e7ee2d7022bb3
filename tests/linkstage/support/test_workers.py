"""An exception, crash or timeout in a worker affects neither other tasks nor the task's other
steps.
"""

import os
import signal
from pathlib import Path

import pytest

from sdfg.linkstage.support.workers import Failure, run_in_workers

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork")  # pytest has threads of its own.


def loop_forever():
    while True:
        pass


def kill_worker():
    os.kill(os.getpid(), signal.SIGKILL)


def test_results_are_in_task_order():
    assert run_in_workers([lambda _, n=n: n * n for n in range(50)]) == [n * n for n in range(50)]


def test_failed_task_does_not_affect_other_tasks():
    tasks = [lambda _: kill_worker(), lambda _: 1 // 0, lambda _: "done"] * 3
    crash_result, exception_result, success_result = run_in_workers(tasks)[-3:]
    assert (crash_result, success_result) == (Failure("exit status -9"), "done")
    assert exception_result.cause.startswith("ZeroDivisionError")


def test_task_resumes_after_failed_step_without_repeating_steps(working_directory):
    def append_to_log():
        with open("log", "a") as log:
            return log.write("ran ")

    def run_steps(steps):
        return [
            steps.run_step(step, 0.05)
            for step in (append_to_log, loop_forever, kill_worker, append_to_log)
        ]

    ((first_result, timeout_result, crash_result, last_result),) = run_in_workers([run_steps])
    assert (first_result, timeout_result.is_timeout, crash_result.is_timeout, last_result) == (
        4,
        True,
        False,
        4,
    )
    assert Path("log").read_text() == "ran ran "
