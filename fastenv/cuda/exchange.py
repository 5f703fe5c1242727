"""Arrays that pass between fastenv and PyTorch, CuPy or JAX, and stay on the GPU."""

import collections
import dataclasses
import importlib
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from cuda.core.utils import StridedMemoryView
from numba import cuda
from numpy.typing import DTypeLike, NDArray

from fastenv.cuda import memory
from fastenv.cuda.memory import SIMULATED, Array

LIBRARIES = {"torch": "torch", "cupy": "cupy", "jax": "jax.dlpack"}  # where each has its `from_dlpack`
_CPU, _GPU, _MANAGED = 1, 2, 13  # DLPack's kinds of device
_DEFAULT_STREAM, _NO_STREAM = 1, -1


class DeviceArray:
    """A result on the GPU, complete before it is handed out, so it can be read on any stream.

    `torch.from_dlpack(array)` and its like share the memory. `np.asarray(array)` copies it to the host.
    """

    def __init__(self, array: Array, gpu: int) -> None:
        self._array, self._gpu, self.shape, self.dtype = array, gpu, array.shape, array.dtype

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype})"

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("an array on the GPU cannot be seen from NumPy without a copy")
        return np.asarray(self._array.read(), dtype)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        data = self._array.address, False
        return {"version": 3, "shape": self.shape, "typestr": self.dtype.str, "data": data, "strides": None}

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_CPU, 0) if SIMULATED else (_GPU, self._gpu)

    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: Any = None
    ) -> Any:
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a DeviceArray is only shared in place: np.asarray copies it to the host")
        view = self._array.read() if SIMULATED else StridedMemoryView.from_cuda_array_interface(self, _NO_STREAM)
        return view.__dlpack__(max_version=max_version)


class Lender:
    """Arrays of one shape, each used again once nothing refers to what was lent. Allocating would outlast a step."""

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike, *, reuses: bool) -> None:
        """With `reuses` there is one array, whoever refers to it."""
        self._shape, self._dtype, self._gpu = shape, dtype, cuda.gpus.current.id
        self._only = memory.empty(shape, dtype) if reuses else None
        self._spare: collections.deque[Array] = collections.deque(maxlen=4)

    def lend(self) -> tuple[Array, DeviceArray]:
        """Another library may still be reading it: synchronise before writing."""
        array = self._only or (self._spare.pop() if self._spare else memory.empty(self._shape, self._dtype))
        lent = DeviceArray(array, self._gpu)
        if self._only is None:
            weakref.finalize(lent, self._spare.append, array)
        return array, lent


def converter(library: str | None) -> Callable[[DeviceArray], Any]:
    if library is None:
        return lambda array: array
    if library not in LIBRARIES:
        raise ValueError(f"arrays must be one of {', '.join(LIBRARIES)} or None, not {library!r}")
    return importlib.import_module(LIBRARIES[library]).from_dlpack


def borrowed(name: str, value: Any, length: int) -> Array | None:
    """A view of another library's (length,) array, ordered after its pending work. None if it is not on a GPU."""
    if hasattr(value, "__dlpack_device__"):
        if value.__dlpack_device__()[0] not in (_GPU, _MANAGED):
            return None
        view = StridedMemoryView.from_dlpack(value, _DEFAULT_STREAM)
    elif hasattr(value, "__cuda_array_interface__"):
        view = StridedMemoryView.from_cuda_array_interface(value, _DEFAULT_STREAM)
    else:
        return None
    if view.device_id != cuda.gpus.current.id:
        raise ValueError(f"{name} must be on GPU {cuda.gpus.current.id}, with the environments, not {view.device_id}")
    if view.shape != (length,):
        raise ValueError(f"{name} must have shape ({length},), not {view.shape}")
    array = Array(view.shape, view.dtype, view.ptr, view, writeable=False)
    return dataclasses.replace(array, step=view.strides[0] if view.strides else 1)
