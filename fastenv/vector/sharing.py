"""A step that is long enough to share among threads. Its results do not depend on how many there are."""

import dataclasses
import threading
import time
from collections.abc import Callable
from typing import Any

from fastenv.backend.threads import crew, deferred_interrupt, shares
from fastenv.backend.unchecked import viewed_as
from fastenv.vector.frame import ATTEMPT, FAULT, FINISH, SPAN, STEPPED, Frame

_SECONDS_EACH = 3e-4  # of work for a thread, below which starting it saves little
_LONGEST_PAUSE = 1024  # steps


class SharedStep:
    """Called as the kernel is, by one thread at a time. The time of each step sets the threads of the next.

    Where other work holds the cores, threads only wait for each other. So sharing that does not pay is paused, for
    longer each time.
    """

    def __init__(self, kernel: Callable[..., int], stepper: Any, lock: threading.RLock, most_threads: int) -> None:
        self._kernel, self._stepper, self._lock, self._most = kernel, stepper, lock, most_threads
        self._seconds = 0.0  # of work in the latest step
        self._paused, self._next_pause = 0, 1  # steps

    def __call__(self, world: Any, frame: Frame, envs: Any, results: Any, stages: int, given: Any) -> int:
        with self._lock:
            threads = min(self._most, int(self._seconds / _SECONDS_EACH), len(frame.low) // SPAN)
            if threads > 1 and not self._paused:
                status = self._kernel(world, frame, envs, results, stages & ~(ATTEMPT | FINISH), given)
                return status or self._share(frame, viewed_as(results, frame.results_template), threads)
            started = time.perf_counter()
            status = self._kernel(world, frame, envs, results, stages, given)
            if status == STEPPED:
                self._seconds, self._paused = time.perf_counter() - started, max(0, self._paused - 1)
            return status

    def _share(self, frame: Frame, out: Any, threads: int) -> int:
        started, vectors = time.perf_counter(), shares(len(frame.low) // SPAN, threads)
        parts = [self._part(frame, out, slice(own.start * SPAN, own.stop * SPAN)) for own in vectors]
        with deferred_interrupt() as interrupt, crew(parts) as on_each:  # Ctrl-C must not leave half a step
            on_each(_Part.take, ATTEMPT)
            if not (refused := [part for part in parts if part.status]):
                on_each(_Part.take, FINISH)
            for part in parts:
                if refused and not part.status:
                    part.stepper.take_back()
        if interrupt.waited():
            raise KeyboardInterrupt
        if not refused:
            self._judge(sum(part.seconds for part in parts), time.perf_counter() - started)
            return STEPPED
        first = min(refused, key=lambda part: part.status)  # one thread would find an ended episode before a fault
        if first.status == FAULT:
            raise first.stepper.error(frame.actions, first.start)
        return first.status

    def _judge(self, work: float, taken: float) -> None:
        if taken < work:
            self._next_pause = max(1, self._next_pause // 2)
        else:
            self._paused, self._next_pause = self._next_pause, min(4 * self._next_pause, _LONGEST_PAUSE)
        self._seconds = work

    def _part(self, frame: Frame, out: Any, own: slice) -> "_Part":
        template = out._make(array[own] for array in out)
        arrays = {name: getattr(frame, name)[own] for name in ("actions", "low", "high")}
        return _Part(
            self._kernel, self._stepper.part(own), frame._replace(results_template=template, **arrays), own.start
        )


@dataclasses.dataclass
class _Part:
    kernel: Callable[..., int]
    stepper: Any
    frame: Frame
    start: int
    status: int = STEPPED
    seconds: float = 0.0

    def take(self, stage: int) -> None:
        started, stepper = time.thread_time(), self.stepper
        self.status = self.kernel(stepper.world, self.frame, stepper.envs, self.frame.results_template, stage, None)
        self.seconds += time.thread_time() - started
