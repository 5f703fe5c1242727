"""From a Python function to machine code: found in memory, loaded from the cache, or compiled."""

import dataclasses
import functools
import sys
from collections.abc import Callable, Hashable
from typing import Any

import numba
import numpy as np
from numba import _dynfunc
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import NumbaError
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from fastenv.backend import cache
from fastenv.backend.arguments import describe, numba_type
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
    if description not in _ready:
        with global_compiler_lock:
            if description not in _ready:
                cacheable = all(function.cacheable for function in functions)
                _ready[description] = _obtain(kernel, arguments, cache.key(description), hold_gil, cacheable)
    return _ready[description]


def call(kernel: Kernel, *arguments: Any) -> Any:
    return specialise(kernel, *arguments)(*arguments)


def as_plain_python(kernel: Kernel) -> Kernel:
    @functools.wraps(kernel)
    def run(*arguments: Any) -> Any:
        with np.errstate(all="ignore"):  # compiled arithmetic wraps and overflows in silence
            return kernel(*arguments)

    return run


def _obtain(kernel: Kernel, arguments: tuple[Any, ...], key: str, hold_gil: bool, cacheable: bool) -> Kernel:
    name = f"{kernel.__name__}-{key}"
    if cacheable and (saved := cache.load(name)):
        statistics.loaded += 1
        return _link(kernel.__name__, *saved)

    def build(allocates: bool) -> Any:
        dispatcher = library_snapshot(kernel).compiled_copy(key, allocates, nogil=not hold_gil)
        signature = tuple(numba_type(argument, allocates) for argument in arguments)
        dispatcher.compile(signature)
        return dispatcher.overloads[signature], allocates

    try:
        result, allocates = build(allocates=False)
    except NumbaError:
        # Array expressions in a model need Numba's runtime, whose reference counts slow every row view.
        # Its absence shows as all manner of errors, and one with another cause will come again.
        result, allocates = build(allocates=True)
    statistics.compiled += 1
    if cacheable and not result.library.has_dynamic_globals and not result.environment.consts:
        symbols = result.fndesc.llvm_cpython_wrapper_name, result.fndesc.env_name
        cache.save(name, (result.library.serialize_using_object_code(), *symbols, allocates))
    return result.entry_point


def _link(name: str, object_code: Any, entry: str, environment_name: str, allocates: bool) -> Kernel:
    """Load machine code without Numba's own loader, which first imports the whole compiler."""
    context = cpu_target.target_context
    if allocates:
        rtsys.initialize(context)
    library = context.codegen().unserialize_library(object_code)
    environment = _dynfunc.Environment(globals())
    address = library.get_pointer_to_function(entry)
    library.codegen.set_env(environment_name, environment)
    return _dynfunc.make_function(sys.modules[__name__], name, name, address, environment, (library,))
