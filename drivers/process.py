"""Diagnostics, exit codes and deep recursion, shared by all commands."""

import contextvars
import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import NoReturn

from sdfg.linkstage.support.options import UsageError
from sdfg.passes.core.compilation import enter_compilation

_STACK_BYTES = 512 << 20
_RECURSION_LIMIT = 20_000


def print_diagnostic(kind: str, message: str) -> None:
    print(f"{os.path.basename(sys.argv[0])}: {kind}: {message}", file=sys.stderr)


def print_warning(message: str) -> None:
    print_diagnostic("warning", message)


def run_main(main: Callable[[list[str]], int]) -> NoReturn:
    # Unwinding, rather than dying at once, removes our scratch files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    for stream in (sys.stdout, sys.stderr):  # File names need not be valid text.
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(
                errors="surrogateescape"
                if stream.encoding.lower() == "utf-8"
                else "backslashreplace"
            )
    try:
        # As a decorator it would import `inspect`, which slows the start of every command.
        with enter_compilation():
            status = main(sys.argv[1:])
        sys.stdout.flush()
    except UsageError as error:
        print_diagnostic("error", str(error))
        status = 1
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    except BrokenPipeError:
        status = 128 + signal.SIGPIPE
    except OSError as error:
        print_diagnostic(
            "error", f"{error.filename}: {error.strerror}" if error.filename else str(error)
        )
        status = 1
    sys.stderr.flush()
    os._exit(status if status >= 0 else 128 - status)  # Freeing large trees one by one is slow.


def run_with_deep_stack(function: Callable[[], None]) -> None:
    """Call `function` on a thread with a large stack. Trees are walked recursively, and sources may
    nest deeper than Python's default limit.
    """
    failures: list[BaseException] = []

    def run_function() -> None:
        try:
            function()
        except BaseException as failure:
            failures.append(failure)

    sys.setrecursionlimit(_RECURSION_LIMIT)
    threading.stack_size(_STACK_BYTES)
    thread = threading.Thread(target=run_function, daemon=True, context=contextvars.copy_context())
    thread.start()
    thread.join()
    if failures:
        raise failures[0]
