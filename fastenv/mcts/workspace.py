"""Arrays whose memory serves the next search. Fresh pages would cost a short search a third of its time."""

import collections
import contextlib
import math
import weakref
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_SMALLEST, _LARGEST = 2**17, 2**24  # bytes
_spare: collections.deque[NDArray[np.uint8]] = collections.deque(maxlen=4)


def empty(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """As `np.empty`. The memory is taken back once the array and all its views are gone."""
    kind, count = np.dtype(dtype), math.prod(shape)
    if kind.hasobject or not _SMALLEST <= count * kind.itemsize <= _LARGEST:
        return np.empty(shape, kind)
    block = _block(1 << (count * kind.itemsize - 1).bit_length())
    array = np.frombuffer(block.data, kind, count)  # through a memoryview, so that views keep this array alive
    weakref.finalize(array, _spare.append, block)
    return array.reshape(shape)


def _block(size: int) -> NDArray[np.uint8]:
    with contextlib.suppress(IndexError):  # another thread took the last
        for _ in range(len(_spare)):
            if len(block := _spare.popleft()) == size:
                return block
            _spare.append(block)
    return np.empty(size, np.uint8)
