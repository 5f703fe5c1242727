"""A progress bar on standard error, for calls that turn out to be long."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

_PATIENCE = 0.5  # seconds before a bar appears unasked


@contextlib.contextmanager
def progress_bar(label: str, total: float, show: bool | None) -> Iterator[Callable[[float], None]]:
    """Yields a function, safe on any thread, that adds to the work done.

    With `show=None` the bar appears on a terminal once the call has proved long; with True, at once.
    """
    if show is False or sys.stderr is None or not sys.stderr.isatty():
        yield lambda amount: None
        return
    due = time.monotonic() + (0 if show else _PATIENCE)
    lock, done = threading.Lock(), 0.0
    bar: Any = None

    def advance(amount: float) -> None:
        nonlocal bar, done
        with lock:
            done += amount
            if bar is None and time.monotonic() >= due:
                bar = _open_bar(label, total)
            if bar is not None:
                bar.update(bar.task_ids[0], completed=done)

    try:
        advance(0)
        yield advance
    finally:
        if bar is not None:
            bar.stop()


def _open_bar(label: str, total: float) -> Any:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False, redirect_stderr=False)
    bar.add_task(escape(label), total=total)
    bar.start()
    return bar
