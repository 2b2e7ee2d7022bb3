"""A progress bar for long operations, shown only on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

lazy from tqdm import tqdm

DELAY_SECONDS = 1.5
_FORMAT = "sdfg: {desc} {percentage:3.0f}% |{bar:20}| {n:.0f}/{total:.0f} {unit} [{elapsed}]"


@contextmanager
def show_progress(description: str, total: float, unit: str) -> Iterator[Callable[[float], object]]:
    """Show a progress bar up to `total`, and yield a function that advances it."""
    if not (sys.stderr and sys.stderr.isatty() and total):
        yield lambda _: None
        return
    tqdm.monitor_interval = 0  # Workers are forked, which a thread would make unsafe.
    with tqdm(
        desc=description,
        total=total,
        unit=unit,
        delay=DELAY_SECONDS,
        leave=False,
        bar_format=_FORMAT,
        miniters=0,
    ) as bar:
        yield lambda amount: bar.update(min(amount, total - bar.n))
