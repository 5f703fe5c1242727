"""Arrays in the GPU's memory, and copies to and from them. All work is queued on CUDA's default stream."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numba import cuda
from numba.cuda.cudadrv import driver
from numpy.typing import DTypeLike, NDArray

SIMULATED = bool(cuda.config.ENABLE_CUDASIM)
_RESERVE = 2**28  # bytes left for the driver: a kernel's code and its threads' stacks


@dataclasses.dataclass(frozen=True, eq=False)
class Array:
    """Contiguous, unless it is another library's, which may have a `step` between the elements of its one axis."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    address: int
    memory: Any  # numba-cuda's array of bytes, or whatever keeps another library's alive
    writeable: bool = True
    step: int | None = None

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def clear(self) -> None:
        if self.nbytes:
            driver.device_memset(self.memory, 0, self.nbytes)

    def write(self, values: NDArray[Any]) -> None:
        if self.nbytes:
            self.memory.copy_to_device(_as_bytes(np.ascontiguousarray(values, self.dtype)))

    def read(self, target: NDArray[Any] | None = None) -> NDArray[Any]:
        """Waits for the kernels launched so far. A `target` is contiguous, with as many bytes."""
        target = np.empty(self.shape, self.dtype) if target is None else target
        if self.nbytes:
            self.memory.copy_to_host(_as_bytes(target))
        return target


def empty(shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
    shape, dtype = tuple(map(int, np.atleast_1d(shape))), np.dtype(dtype)
    size = math.prod(shape) * dtype.itemsize
    with room_for(f"{size / 1e9:,.2f} GB more"):
        memory = cuda.device_array(max(size, 1), np.uint8)
    return Array(shape, dtype, 0 if SIMULATED else memory.device_ctypes_pointer.value, memory)


def zeros(shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
    array = empty(shape, dtype)
    array.clear()
    return array


def upload(value: Any) -> Any:
    """The same value with each NumPy array, however deep in tuples, copied to the GPU."""

    def copy(leaf: Any) -> Any:
        if not isinstance(leaf, np.ndarray):
            return leaf
        array = empty(leaf.shape, leaf.dtype)
        array.write(leaf)
        return dataclasses.replace(array, writeable=leaf.flags.writeable)

    return map_leaves(copy, value)


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, tuple):
        return getattr(type(value), "_make", tuple)([map_leaves(function, item) for item in value])
    return function(value)


def free_bytes() -> float:
    context = cuda.current_context()
    if not SIMULATED:
        context.memory_manager.deallocations.clear()  # numba-cuda puts off freeing
    return max(context.get_memory_info().free - _RESERVE, 0)


def require_memory(size: int, what: str, advice: str) -> None:
    if size > (free := free_bytes()):
        raise MemoryError(
            f"{what} would take {size / 1e9:,.1f} GB, but the GPU has {free / 1e9:,.1f} GB free: {advice}"
        )


@contextlib.contextmanager
def room_for(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # numba-cuda and cuda.core each have a class of their own for the driver's errors
        if "CUDA_ERROR_OUT_OF_MEMORY" not in str(error):
            raise
        raise MemoryError(
            f"the GPU has no room for {what}: free some of its memory, or make the job smaller"
        ) from error


def _as_bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    return np.ndarray(array.nbytes, np.uint8, array)
