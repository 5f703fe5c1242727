"""A turn at Numba's compiler, which neither a fork nor Ctrl-C may cut in two."""

import contextlib
import gc
import os
from collections.abc import Iterator
from typing import Any

from llvmlite.binding import ffi
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock

from fastenv.backend.threads import Interrupt, deferred_interrupt

_OBJECTS_PER_COLLECTION = 100_000  # at Python's default, collecting takes a tenth of a compilation

# A child would inherit these as held by a thread that it does not have, so a fork waits for them, the last one first.
for _lock in (ffi.lib._lock._lock, global_compiler_lock._lock) if os.name == "posix" else ():
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class _StopBetweenPasses(event.Listener):
    """Within a pass, a callback from LLVM would swallow KeyboardInterrupt."""

    def __init__(self, interrupt: Interrupt) -> None:
        self.interrupt = interrupt

    def on_start(self, _event: Any = None) -> None:
        if self.interrupt.waited():
            raise KeyboardInterrupt

    def on_end(self, _event: Any) -> None:
        pass


@contextlib.contextmanager
def compiler_turn() -> Iterator[None]:
    with global_compiler_lock, deferred_interrupt() as interrupt:
        stop, thresholds = _StopBetweenPasses(interrupt), gc.get_threshold()
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        try:
            with event.install_listener("numba:run_pass", stop):
                yield
        finally:
            gc.set_threshold(*thresholds)
            stop.on_start()
