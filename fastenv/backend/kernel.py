"""From a Python function to machine code: found in memory, loaded from the cache, or compiled."""

import dataclasses
import functools
from collections.abc import Callable, Hashable
from typing import Any

import numba
import numpy as np
from numba.core.errors import NumbaError

from fastenv.backend import cache, machine_code
from fastenv.backend.arguments import describe, numba_type
from fastenv.backend.compiler_turn import compiler_turn
from fastenv.backend.snapshot import Snapshot, library_snapshot

Kernel = Callable[..., Any]


@dataclasses.dataclass
class Statistics:
    """How this process came by its kernels."""

    compiled: int = 0
    loaded: int = 0


statistics = Statistics()
_ready: dict[Hashable, Kernel] = {}


def specialise(kernel: Kernel, *arguments: Any, hold_gil: bool = False) -> Kernel:
    """The kernel compiled for arguments like these.

    The result checks nothing, which makes it cheap to call: pass it only arguments of the same types,
    with arrays of the same dtype, dimensions and contiguity. A kernel returns None or numbers.
    """
    if numba.config.DISABLE_JIT:
        return as_plain_python(kernel)
    functions: list[Snapshot] = []
    description = describe((kernel, *arguments), functions), hold_gil
    if ready := _ready.get(description):
        return ready
    with compiler_turn():
        key = cache.key(description)
        if numba.config.DISABLE_JIT:  # making the key has read the settings again
            return as_plain_python(kernel)
        if description not in _ready:
            cacheable = all(function.cacheable for function in functions)
            _ready[description] = _obtain(kernel, arguments, key, hold_gil, cacheable)
    return _ready[description]


def call(kernel: Kernel, *arguments: Any) -> Any:
    return specialise(kernel, *arguments)(*arguments)


def as_plain_python(kernel: Kernel) -> Kernel:
    @functools.wraps(kernel)
    def run(*arguments: Any) -> Any:
        with np.errstate(all="ignore"):  # compiled arithmetic wraps and overflows in silence
            return kernel(*arguments)

    return run


def with_runtime_if_needed(build: Callable[[bool], Any]) -> Any:
    """`build(allocates)`. Array expressions in a model need Numba's runtime, whose reference counts slow every view."""
    try:
        return build(False)
    except NumbaError:  # the runtime's absence shows as all manner of errors, and one with another cause comes again
        return build(True)


def _obtain(kernel: Kernel, arguments: tuple[Any, ...], key: str, hold_gil: bool, cacheable: bool) -> Kernel:
    name = f"{kernel.__name__}-{key}"
    if cacheable and (saved := cache.load(name)) and (loaded := machine_code.link(kernel.__name__, *saved)):
        statistics.loaded += 1
        return loaded

    def build(allocates: bool) -> Any:
        dispatcher = library_snapshot(kernel).compiled_copy(key, allocates, nogil=not hold_gil)
        signature = tuple(numba_type(argument, allocates) for argument in arguments)
        dispatcher.compile(signature)
        return dispatcher.overloads[signature]

    result = with_runtime_if_needed(build)
    statistics.compiled += 1
    if cacheable and (saved := machine_code.portable(result)):
        cache.save(name, saved)
    return result.entry_point
