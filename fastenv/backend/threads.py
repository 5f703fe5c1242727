"""Running kernels on threads. Kernels release the GIL, so these are plain Python threads.

They last for one call. Nothing is left behind for a fork to break, and Numba's threading layer, which
belongs to the user, is never started.
"""

import contextlib
import dataclasses
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba

from fastenv import checks

# A task does its work in short pieces, and yields how much each one got done.
Task = Iterator[float]


def thread_count(threads: int | None) -> int:
    """By default every core that this process may use, or NUMBA_NUM_THREADS."""
    if threads is None:
        return int(numba.config.NUMBA_NUM_THREADS)
    return checks.whole_number("threads", threads, 1, 4096)


def budgets(first: int, seconds: float = 0.02) -> Iterator[int]:
    """Amounts of work, adjusted so that each pass of the caller's loop takes about this long."""
    budget = first
    while True:
        started = time.perf_counter()
        yield budget
        taken = time.perf_counter() - started
        budget = max(1, int(budget * min(16, seconds / max(taken, 1e-9))))


def run_tasks(
    tasks: Iterable[Task], threads: int, report: Callable[[float], None], abandoned: Callable[[], bool] = lambda: False
) -> bool:
    """Run the tasks, this thread among the workers. Returns False if they were abandoned on the way.

    An exception, KeyboardInterrupt included, stops every thread at the end of its piece.
    """
    waiting, lock, stop = iter(tasks), threading.Lock(), threading.Event()

    def take() -> Task | None:
        with lock:
            return next(waiting, None)

    def work() -> None:
        try:
            for task in iter(take, None):
                for amount in task:
                    report(amount)
                    if stop.is_set() or abandoned():
                        stop.set()
                        return
        except BaseException:
            stop.set()
            raise

    if threads == 1:
        work()
        return not stop.is_set()
    with ThreadPoolExecutor(threads - 1, "fastenv") as pool:
        try:
            helpers = [pool.submit(work) for _ in range(threads - 1)]
            work()
            for helper in helpers:
                helper.result()
        except BaseException:
            stop.set()
            raise
    return not stop.is_set()


@contextlib.contextmanager
def crew(members: list[Any]) -> Iterator[Callable[..., None]]:
    """Gives `on_each(method, *arguments)`, which runs it for every member at once, the first in this thread."""
    first, *others = members
    with ThreadPoolExecutor(len(members), "fastenv") as pool:

        def on_each(method: Callable[..., None], *arguments: Any) -> None:
            helpers = [pool.submit(method, member, *arguments) for member in others]
            method(first, *arguments)
            for helper in helpers:
                helper.result()

        yield on_each


@dataclasses.dataclass
class Interrupt:
    since: float | None = None

    def waited(self, seconds: float = 0.0) -> bool:
        """Whether Ctrl-C was pressed at least this long ago."""
        return self.since is not None and time.monotonic() - self.since >= seconds


@contextlib.contextmanager
def deferred_interrupt() -> Iterator[Interrupt]:
    """Note Ctrl-C and raise nothing, so that the caller can stop where its results are whole."""
    interrupt = Interrupt()
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield interrupt
        return

    def note(*_: object) -> None:
        interrupt.since = interrupt.since or time.monotonic()

    signal.signal(signal.SIGINT, note)
    try:
        yield interrupt
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
