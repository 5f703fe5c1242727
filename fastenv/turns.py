"""A lock for an object that runs users' Python. That may take other locks or never return, so no fork waits for it."""

import _thread
import os
import weakref
from typing import Any

_live: "weakref.WeakSet[Turn]" = weakref.WeakSet()


class Turn(_thread.RLock):  # type: ignore[misc]
    """It is free in a copy, in a pickle and in a forked child."""

    def __init__(self) -> None:
        _live.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Turn, ()


def _free_all() -> None:
    for turn in _live:
        if turn.acquire(blocking=False):
            turn.release()
        else:
            turn._at_fork_reinit()  # type: ignore[attr-defined]


if os.name == "posix":
    os.register_at_fork(after_in_child=_free_all)
