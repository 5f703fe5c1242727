"""Launching a kernel, and hearing back from it."""

import ctypes
import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import cuda

from fastenv import backend
from fastenv.cuda import block, memory
from fastenv.cuda.memory import SIMULATED, Array
from fastenv.model import Model, ModelFault
from fastenv.model.compile_errors import cause_of
from fastenv.model.rules import Rules

BLOCK = 128  # threads, unless a kernel has a reason
_BLANK_REPORT = np.array([block.NO_FAULT, 0, 0])


@dataclasses.dataclass(frozen=True)
class News:
    """What the kernels reported since the last look."""

    fault: int  # or 0
    thread: int  # the first with a fault
    done: int
    steps: int


class Report:
    """The first argument of every kernel."""

    def __init__(self) -> None:
        self.array = memory.upload(_BLANK_REPORT)

    def read(self) -> News:
        """Waits for the kernels, and clears the report."""
        fault, done, steps = cells = self.array.read().tolist()
        if cells != _BLANK_REPORT.tolist():
            self.array.write(_BLANK_REPORT)
        code = 0 if fault == block.NO_FAULT else ctypes.c_int32(fault).value
        if code == block.RAISED:
            raise ModelFault("a function of the model raised an exception on the GPU: the device cpu will show it")
        return News(code, fault >> 32, done, steps)


class Kernel:
    """`function(report, *arguments)`, compiled for arguments like these. `subject` names the user's code in it."""

    def __init__(self, function: Callable[..., None], report: Report, *arguments: Any, subject: str = "") -> None:
        self._head = function, report.array
        if SIMULATED:
            return
        from fastenv.cuda import compiler  # the simulator hides the modules that it imports

        try:
            self._compiled = compiler.specialise((*self._head, arguments))
        except Exception as error:  # Numba lets errors of any class out of its passes
            if not subject:
                raise
            raise ValueError(f"{subject} cannot be compiled for the GPU. {cause_of(error)}") from error

    def launch(self, threads: int, *arguments: Any, block_size: int = BLOCK, shared_bytes: int = 0) -> None:
        """Queue at least so many threads, in whole blocks. The types of the arguments are not checked."""
        blocks, everything = -(-threads // block_size), (*self._head, arguments)
        if SIMULATED:
            simulated = cuda.jit(block.entry)[blocks, block_size, 0, shared_bytes]
            function, report, arguments = memory.map_leaves(_on_host, everything)
            simulated(function, report, arguments)
            return
        from cuda import core

        config = core.LaunchConfig(grid=blocks, block=block_size, shmem_size=shared_bytes)
        with memory.room_for("the state and scratch space of its threads"):
            core.launch(core.LEGACY_DEFAULT_STREAM, config, self._compiled, *_parameters(everything, []))


def rules_on_gpu(model: Model) -> Rules:
    if not model.compiled:
        raise ValueError(f"{model.name} runs as plain Python, which a GPU cannot: use the device cpu")
    return memory.upload(backend.rules(model))


def _parameters(value: Any, found: list[Any]) -> list[Any]:
    """Numba's calling convention, in which tuples and arrays are spread out. cuda.core passes an int as 64 bits."""
    if isinstance(value, Array):
        size, shape = value.dtype.itemsize, value.shape
        strides = [size * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        found += 0, 0, math.prod(shape), size, value.address, *shape
        found += strides if value.step is None else [size * value.step]
    elif isinstance(value, tuple):
        for item in value:
            _parameters(item, found)
    elif isinstance(value, bool | np.bool_):
        found.append(np.uint8(value))
    elif isinstance(value, int):
        found.append(ctypes.c_int64(value))
    else:  # a function or None takes a word that is never read
        found.append(value if isinstance(value, float | np.number) else 0)
    return found


def _on_host(value: Any) -> Any:
    return np.ndarray(value.shape, value.dtype, value.memory.data) if isinstance(value, Array) else value
