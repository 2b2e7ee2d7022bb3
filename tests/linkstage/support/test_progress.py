"""The progress bar of a long link."""

import os
import pty
import re
import subprocess
import termios
from contextlib import suppress

import pytest

from tests.support.programs import run_unchecked
from tests.support.smoothing import SMOOTH_C, build_optimized, write_user_pass

pytestmark = pytest.mark.usefixtures("working_directory")


def test_long_link_shows_progress_only_on_terminal():
    slow_pass_option = write_user_pass("__import__('time').sleep(1.6) or graph")
    build_optimized(SMOOTH_C)
    command = ("sdfg-cc", "-O2", slow_pass_option, *SMOOTH_C)
    master_fd, slave_fd = pty.openpty()
    termios.tcsetwinsize(slave_fd, (24, 100))
    output = b""
    with subprocess.Popen(command, stderr=slave_fd), open(master_fd, "rb", 0) as terminal:
        os.close(slave_fd)
        with suppress(OSError):
            while chunk := terminal.read(4096):
                output += chunk
    assert re.search(rb"optimizing +\d+%", output)
    assert run_unchecked(*command).stderr == b""
