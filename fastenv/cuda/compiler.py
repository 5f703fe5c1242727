"""From a Python function to PTX, and on to a GPU's machine code. Neither step needs a GPU.

`cuda.jit` would fuse multiplications with additions, and has no option against it. One bit can flip a tie, so
here numba-cuda stops at LLVM IR, and NVIDIA's compiler is called with fusing turned off.
"""

import functools
import hashlib
import importlib.metadata
import re
import types as python_types
import weakref
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from cuda.core import Linker, LinkerOptions, ObjectCode
from numba import cuda, types
from numba.cuda import compiler
from numba.cuda.core.compiler_lock import global_compiler_lock
from numba.cuda.cudadrv import nvrtc, nvvm

from fastenv import backend
from fastenv.backend import cache
from fastenv.backend.arguments import Constant, describe
from fastenv.backend.snapshot import Snapshot, library_snapshot
from fastenv.cuda import block
from fastenv.cuda.memory import Array, map_leaves
from fastenv.cuda.primitives import REPLACEMENTS

Capability = tuple[int, int]

_loaded: dict[Hashable, Any] = {}
_dispatchers: "weakref.WeakKeyDictionary[Snapshot, Any]" = weakref.WeakKeyDictionary()


def specialise(arguments: tuple[Any, ...]) -> Any:
    """`block.entry` for arguments like these and the current GPU, as a kernel of cuda.core."""
    capability = tuple(cuda.get_current_device().compute_capability)
    functions: list[Snapshot] = []
    description = describe((block.entry, map_leaves(_stand_in, arguments)), functions), capability
    with global_compiler_lock:
        if description not in _loaded:
            name = f"cuda_{arguments[0].__name__.strip('_')}_{cache.key((description, _toolchain()))}"
            cacheable = all(function.cacheable for function in functions)
            if cacheable and (cubin := cache.load(name)):
                backend.statistics.loaded += 1
            else:
                cubin = to_cubin(to_ptx(name, arguments, capability), capability)
                backend.statistics.compiled += 1
                if cacheable:
                    cache.save(name, cubin)
            _loaded[description] = ObjectCode.from_cubin(cubin).get_kernel(name)
    return _loaded[description]


def to_ptx(name: str, arguments: tuple[Any, ...], capability: Capability) -> str:
    entry = library_snapshot(block.entry).rebuilt("", lambda copy: copy, _translate)
    signature = tuple(_numba_type(argument) for argument in arguments)
    signature[0].dispatcher.compile_device((signature[1], *signature[2]))  # apart, or `entry` would bury its errors
    library, _ = compiler._compile_pyfunc_with_fixup(entry, signature, device=False, cc=capability, abi="numba")
    ptx = nvvm.compile_ir(library.llvm_strs, arch=nvrtc.get_arch_option(*capability), opt=3, fma=False)
    text = ptx.decode().strip("\0")
    return text.replace(re.findall(r"\.entry (\S+)\(", text)[0], name)  # Numba's spells out every type


def to_cubin(ptx: str, capability: Capability) -> bytes:
    """The driver could do this, but not if it is older than the compiler."""
    options = LinkerOptions(arch="sm_{}{}".format(*capability))
    return bytes(Linker(ObjectCode.from_ptx(ptx.encode()), options=options).link("cubin").code)


def _stand_in(value: Any) -> Any:
    """A NumPy array of the same type, in place of one on the GPU."""
    if not isinstance(value, Array):
        return value
    array = np.empty(4, value.dtype)[::2] if value.step is not None else np.empty((0,) * len(value.shape), value.dtype)
    array.flags.writeable = value.writeable
    return array


def _numba_type(value: Any) -> Any:
    if isinstance(value, tuple):
        items = [_numba_type(item) for item in value]
        if hasattr(value, "_fields") and any(isinstance(item, types.Literal) for item in items):
            return types.NamedTuple(items, type(value))
        return types.BaseTuple.from_types(items, type(value))
    if isinstance(value, Snapshot | python_types.FunctionType):
        return _translate(value if isinstance(value, Snapshot) else library_snapshot(value))._numba_type_
    if isinstance(value, Constant):
        return types.literal(int(value))
    if value is None or isinstance(value, Array | bool | int | float | np.integer | np.floating | np.bool_):
        return numba.typeof(_stand_in(value))
    raise numba.TypingError(f"a GPU takes real numbers, arrays and tuples of them, not {type(value).__name__}")


def _translate(value: Any) -> Any:
    if not isinstance(value, Snapshot):
        return REPLACEMENTS.get(id(value), value)
    if value not in _dispatchers:
        try:
            _make_dispatcher(value)
        except BaseException:
            _dispatchers.pop(value, None)
            raise
    return _dispatchers[value]


def _make_dispatcher(snapshot: Snapshot) -> None:
    def jit(copy: Any) -> Any:
        _dispatchers[snapshot] = cuda.jit(copy, device=True, forceinline=True)  # a recursive call finds it here
        return _dispatchers[snapshot]

    if snapshot.locals:
        raise numba.TypingError(f"numba-cuda ignores the `locals` that {snapshot.function.__name__} declares")
    dispatcher = snapshot.rebuilt(snapshot.fingerprint, jit, _translate)
    for signature in snapshot.signatures:
        dispatcher.compile_device(signature.args, signature.return_type)
    dispatcher.disable_compile(bool(snapshot.signatures))


@functools.cache
def _toolchain() -> tuple[Any, ...]:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return hashlib.sha256(sources).hexdigest(), importlib.metadata.version("numba-cuda"), nvvm.NVVM().get_version()
