"""Locks that a fork waits for, so that the child gets what they guard whole, and free."""

import os
import threading
import weakref

_made: "weakref.WeakSet[threading.RLock]" = weakref.WeakSet()
_making = threading.RLock()
_held: list[threading.RLock] = []


def make_lock() -> threading.RLock:
    with _making:
        _made.add(lock := threading.RLock())
    return lock


def _acquire_all() -> None:
    _making.acquire()
    for lock in list(_made):
        lock.acquire()
        _held.append(lock)


def _release_all() -> None:
    while _held:
        _held.pop().release()
    _making.release()


if os.name == "posix":
    os.register_at_fork(before=_acquire_all, after_in_parent=_release_all, after_in_child=_release_all)
