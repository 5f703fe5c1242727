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
from queue import SimpleQueue
from typing import Any

import numba

from fastenv import checks, limits

# A task does its work in short pieces, and yields how much each one got done.
Task = Iterator[float]
_MOST_THREADS = 4096


def thread_count(threads: int | None) -> int:
    """By default NUMBA_NUM_THREADS, or else every core that this process may use."""
    if threads is not None:
        return checks.whole_number("threads", threads, 1, _MOST_THREADS)
    if numba.config.NUMBA_NUM_THREADS == numba.config.NUMBA_DEFAULT_NUM_THREADS:
        return limits.cores()  # Numba's default knows of no quota, and of no affinity set since its import
    return checks.whole_number("NUMBA_NUM_THREADS", numba.config.NUMBA_NUM_THREADS, 1, _MOST_THREADS)


def shares(count: int, parts: int, first: int = 0) -> list[range]:
    """`count` numbers from `first` on, in consecutive parts whose lengths differ by at most one."""
    return [range(first + count * part // parts, first + count * (part + 1) // parts) for part in range(parts)]


def budgets(first: int, seconds: float = 0.02, most: int | None = None) -> Iterator[int]:
    """Amounts of work, adjusted so that each pass of the caller's loop takes about this long.

    A kernel that returns early passes for a fast one, so `most` is by default far inside an int64.
    """
    budget = first
    while True:
        budget, started = min(budget, most or 2**48), time.perf_counter()
        yield budget
        taken = time.perf_counter() - started
        budget = max(1, int(budget * min(16, seconds / max(taken, 1e-9))))


def run_tasks(
    tasks: Iterable[Task], threads: int, report: Callable[[float], None], abandoned: Callable[[], bool] = lambda: False
) -> bool:
    """Run the tasks, this thread among the workers. Returns False if they were abandoned on the way.

    An exception, KeyboardInterrupt included, stops every thread at the end of its piece.
    """
    waiting, lock, stopped = iter(tasks), threading.Lock(), False

    def take() -> Task | None:
        with lock:
            return next(waiting, None)

    def work(_member: int) -> None:
        nonlocal stopped
        try:
            for task in iter(take, None):
                for amount in task:
                    report(amount)
                    if stopped or abandoned():
                        stopped = True
                        return
        except BaseException:
            stopped = True
            raise

    if threads == 1:
        work(0)
        return not stopped
    with crew(range(threads)) as on_each:
        try:
            on_each(work)
        except BaseException:
            stopped = True
            raise
    return not stopped


@contextlib.contextmanager
def crew(members: Iterable[Any]) -> Iterator[Callable[..., None]]:
    """Gives `on_each(method, *arguments)`, which runs it for every member at once, the first in this thread.

    `ThreadPoolExecutor` would refuse all work once the main thread has ended.
    """
    first, *others = members
    inboxes: list[SimpleQueue[Any]] = [SimpleQueue() for _ in others]
    errors: SimpleQueue[BaseException | None] = SimpleQueue()
    helpers: list[threading.Thread] = []

    def serve(member: Any, inbox: SimpleQueue[Any]) -> None:
        for method, arguments in iter(inbox.get, None):
            try:
                method(member, *arguments)
            except BaseException as error:
                errors.put(error)
            else:
                errors.put(None)

    def on_each(method: Callable[..., None], *arguments: Any) -> None:
        for inbox in inboxes:
            inbox.put((method, arguments))
        method(first, *arguments)
        for _ in inboxes:
            if (error := errors.get()) is not None:
                raise error

    try:
        for member, inbox in zip(others, inboxes, strict=True):
            helper = threading.Thread(target=serve, args=(member, inbox), name="fastenv")
            helper.start()
            helpers.append(helper)
        yield on_each
    finally:
        for inbox in inboxes:
            inbox.put(None)
        for helper in helpers:
            helper.join()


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
