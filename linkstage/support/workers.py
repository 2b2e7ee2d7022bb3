"""A pool of worker processes, which uses all cores and keeps a crash from failing the build.

A worker runs many tasks, since a fork and a cold interpreter cost more than most tasks. Only
killing the process interrupts isl, so a step that times out ends its worker. The task then restarts
in another worker, which replays the results of its earlier steps.
"""

import ctypes
import gc
import os
import signal
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from typing import Any, NoReturn
lazy from multiprocessing.connection import Connection, Pipe, wait

from sdfg.ir.analysis_cache import clear_analysis_caches
from sdfg.linkstage.support.options import UsageError

_PR_SET_PDEATHSIG = 1
_GC_THRESHOLD = 500_000  # With the default, garbage collection takes a fifth of the time.


@dataclass(frozen=True)
class Failure:
    cause: str
    is_timeout: bool = False
    is_usage_error: bool = False  # `cause` is then the error's message.


class _Message(Enum):
    STEP_BEGUN = auto()
    STEP_DONE = auto()
    TASK_DONE = auto()


class StepRunner:
    """The runner for the steps of one task, each of which may fail separately. The task must be
    deterministic given its steps' results.
    """

    def __init__(self, parent: Connection, replayed_results: Sequence[Any]) -> None:
        self._parent, self._replayed_results = parent, deque(replayed_results)

    def run_step[T](self, step: Callable[[], T], timeout: float) -> T | Failure:
        """Run `step` for at most `timeout` seconds of CPU time, or replay its earlier result."""
        if self._replayed_results:
            replayed_result: T | Failure = self._replayed_results.popleft()
            return replayed_result
        self._parent.send((_Message.STEP_BEGUN, None))
        signal.setitimer(signal.ITIMER_PROF, timeout)
        result = _catch_failure(step)
        signal.setitimer(signal.ITIMER_PROF, 0)
        self._parent.send((_Message.STEP_DONE, result))
        if isinstance(result, Failure) and result.is_usage_error:
            raise UsageError(result.cause)
        return result


def cancel_timeout() -> None:
    """Cancel the timeout for the rest of the current step."""
    signal.setitimer(signal.ITIMER_PROF, 0)


@dataclass
class _Worker:
    pid: int
    task_index: int = 0
    is_in_step: bool = False


def run_in_workers[T](
    tasks: Sequence[Callable[[StepRunner], T]],
    report_progress: Callable[[int], object] = lambda _: None,
) -> list[T | Failure]:
    """Run `tasks` in worker processes, starting them in order, and return their results.
    `report_progress` is called periodically with the number of newly finished tasks.
    """
    results: dict[int, T | Failure] = {}
    step_results: list[list[Any]] = [[] for _ in tasks]
    pending_tasks = deque(range(len(tasks)))
    workers: dict[Connection, _Worker] = {}

    def stop_worker(connection: Connection) -> int:
        connection.close()
        return os.waitstatus_to_exitcode(os.waitpid(workers.pop(connection).pid, 0)[1])

    def assign_next_task(connection: Connection) -> None:
        if pending_tasks:
            task_index = workers[connection].task_index = pending_tasks.popleft()
            with suppress(ConnectionError):  # `receive_message` reports a dead worker.
                connection.send((task_index, step_results[task_index]))
        else:
            stop_worker(connection)

    def receive_message(connection: Connection) -> None:
        worker = workers[connection]
        try:
            message, result = connection.recv()
        except EOFError, OSError:
            status = stop_worker(connection)
            failure = Failure(f"exit status {status}", status == -signal.SIGPROF)
            if worker.is_in_step:
                step_results[worker.task_index].append(failure)
                pending_tasks.appendleft(worker.task_index)
            else:
                results[worker.task_index] = failure
            return
        worker.is_in_step = message is _Message.STEP_BEGUN
        if message is _Message.STEP_DONE:
            step_results[worker.task_index].append(result)
        elif message is _Message.TASK_DONE:
            results[worker.task_index], step_results[worker.task_index] = result, []
            assign_next_task(connection)

    while pending_tasks or workers:
        while pending_tasks and len(workers) < len(os.sched_getaffinity(0)):
            parent_end, child_end = Pipe()
            workers[parent_end] = _Worker(
                os.fork() or _run_worker_loop(tasks, child_end, [parent_end, *workers])
            )
            child_end.close()
            assign_next_task(parent_end)
        finished_count = len(results)
        for connection in wait(list(workers), timeout=0.5):
            assert isinstance(connection, Connection)
            receive_message(connection)
        report_progress(len(results) - finished_count)
    return [results[index] for index in range(len(tasks))]


def _run_worker_loop(
    tasks: Sequence[Callable[[StepRunner], object]],
    parent: Connection,
    inherited_connections: list[Connection],
) -> NoReturn:
    try:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # Exit with the parent.
        signal.signal(signal.SIGPROF, signal.SIG_DFL)  # A handler would have to wait for isl.
        # A worker gets EOF only when every copy is closed.
        for connection in inherited_connections:
            connection.close()
        gc.freeze()
        gc.set_threshold(_GC_THRESHOLD)
        while True:
            task_index, replayed_results = parent.recv()
            clear_analysis_caches()
            result = _catch_failure(
                partial(tasks[task_index], StepRunner(parent, replayed_results))
            )
            parent.send((_Message.TASK_DONE, result))
    finally:
        os._exit(1)


def _catch_failure[T](function: Callable[[], T]) -> T | Failure:
    try:
        return function()
    except UsageError as error:
        return Failure(str(error), is_usage_error=True)
    except Exception as error:
        return Failure(f"{type(error).__name__}: {error}")
