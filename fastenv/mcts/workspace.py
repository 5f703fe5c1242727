"""Arrays whose memory serves the next search. Fresh pages would cost a short search a third of its time."""

import collections
import contextlib
import math
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

_SMALLEST, _LARGEST, _KEPT, _CACHE_LINE = 2**17, 2**25, 2**26, 64  # bytes
_spare: collections.deque[NDArray[np.uint8]] = collections.deque()


def empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """As `np.empty`, but a large array starts on a cache line. Its memory is taken back once all views are gone."""
    count = math.prod(shape)
    size = count * dtype.itemsize
    if size < _SMALLEST or dtype.hasobject:
        return np.empty(shape, dtype)
    block = _block(1 << (size - 1).bit_length()) if size <= _LARGEST else _new_block(size)
    array = np.frombuffer(block.data, dtype, count)  # through a memoryview, so that views keep this array alive
    if size <= _LARGEST:
        weakref.finalize(array, _take_back, block)
    return array.reshape(shape)


def _block(size: int) -> NDArray[np.uint8]:
    with contextlib.suppress(IndexError):  # another thread took the last
        for _ in range(len(_spare)):
            if len(block := _spare.pop()) == size:
                return block
            _spare.appendleft(block)
    return _new_block(size)


def _new_block(size: int) -> NDArray[np.uint8]:
    padded = np.empty(size + _CACHE_LINE, np.uint8)
    return padded[-padded.ctypes.data % _CACHE_LINE :][:size]


def _take_back(block: NDArray[np.uint8]) -> None:
    _spare.append(block)
    with contextlib.suppress(IndexError):
        while sum(map(len, _spare.copy())) > _KEPT:
            _spare.popleft()
