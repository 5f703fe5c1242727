"""What a kernel knows of the GPU: its thread, the thread's registers, the block's shared memory, and the report.

Under Numba's simulator the bodies run as plain Python. It swaps `cuda` in the module of the function that it
launches, so that function, `entry`, stands here with all that use `cuda`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import cuda, types
from numba.core import cgutils
from numpy.typing import NDArray

from fastenv.backend.snapshot import primitive
from fastenv.model.random import WORD

# The cells of a report. A fault is its thread's number above its code, and the lowest is kept.
FAULT, DONE, STEPS = range(3)
NO_FAULT = 2**63 - 1
RAISED = -200  # in place of a fault
SHARED_BYTES = 48 * 1024  # that a block may have on any GPU
_SHARED_SPACE = 3
_BYTE, _SIZE = ir.IntType(8), ir.IntType(64)
_BYTES = np.dtype(np.uint8)

Tally = NDArray[np.int64]


def entry(kernel: Callable[..., None], report: Tally, arguments: tuple[Any, ...]) -> None:
    if _raises(kernel, (report, *arguments)):
        note_fault(report, RAISED)


def thread_number() -> int:
    return int(cuda.grid(1))


def lane_number() -> int:
    """Of the thread, within its block."""
    return int(np.int64(cuda.threadIdx.x))


def block_size() -> int:
    return int(np.int64(cuda.blockDim.x))


def note_fault(report: Tally, code: int) -> None:
    if code:
        cuda.atomic.min(report, FAULT, thread_number() << 32 | int(np.int64(code)) & WORD)


def count(report: Tally, done: int, steps: int) -> None:
    cuda.atomic.add(report, DONE, np.int64(done))
    cuda.atomic.add(report, STEPS, np.int64(steps))


def copy_together(source: NDArray[Any], target: NDArray[Any]) -> None:
    """Every thread of the block calls this. Neighbours move neighbouring words, so the accesses coalesce.

    The arrays are contiguous and of one size, and start at a multiple of four bytes.
    """
    cuda.syncthreads()
    words, copied = _flat(source, np.uint32), _flat(target, np.uint32)
    for index in range(lane_number(), len(words), block_size()):
        copied[index] = words[index]
    last = 4 * len(words) + lane_number()
    if last < len(_flat(source, np.uint8)):
        _flat(target, np.uint8)[last] = _flat(source, np.uint8)[last]
    cuda.syncthreads()


def _native_raises(typing: Any, kernel: Any, arguments: Any) -> Any:
    call = typing.resolve_function_type(kernel, tuple(arguments), {})
    compiled = kernel.dispatcher.overloads[call.args]

    def emit(context: Any, builder: Any, _call: Any, values: Any) -> Any:
        context.add_linking_libs([compiled.library])
        unpacked = cgutils.unpack_tuple(builder, values[1])
        return context.call_internal_no_propagate(builder, compiled.fndesc, call, unpacked)[0].is_error

    return types.boolean(kernel, arguments), emit


@primitive(_native_raises)
def _raises(kernel: Callable[..., None], arguments: tuple[Any, ...]) -> bool:
    """Left alone, an exception in a model would end its thread with no sign."""
    with np.errstate(all="ignore"):
        kernel(*arguments)
    return False


def _array_at(context: Any, builder: Any, array_type: Any, start: Any, shape: list[Any]) -> Any:
    array = context.make_array(array_type)(context, builder)
    strides = [_SIZE(context.get_abi_sizeof(context.get_data_type(array_type.dtype)))]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    data = builder.bitcast(start, array.data.type)
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None)
    return array._getvalue()


def _native_flat(_typing: Any, array: Any, dtype: Any) -> Any:
    result = types.Array(dtype.dtype, 1, "C")

    def emit(context: Any, builder: Any, _call: Any, values: Any) -> Any:
        whole = context.make_array(array)(context, builder, values[0])
        length = builder.udiv(builder.mul(whole.nitems, whole.itemsize), _SIZE(dtype.dtype.bitwidth // 8))
        return _array_at(context, builder, result, whole.data, [length])

    return result(array, dtype), emit


@primitive(_native_flat)
def _flat(array: NDArray[Any], dtype: Any) -> NDArray[Any]:
    return np.ndarray(array.nbytes // np.dtype(dtype).itemsize, dtype, array)


def _native_shared(_typing: Any, _offset: Any, shape: Any, like: Any) -> Any:
    result = types.Array(like.dtype, len(shape), "C")

    def emit(context: Any, builder: Any, _call: Any, values: Any) -> Any:
        memory = builder.module.globals.get("shared_memory")
        if memory is None:
            memory = ir.GlobalVariable(builder.module, ir.ArrayType(_BYTE, 0), "shared_memory", _SHARED_SPACE)
            memory.linkage, memory.align = "external", 16
        start = builder.gep(builder.addrspacecast(memory, _BYTE.as_pointer()), [values[0]])
        return _array_at(context, builder, result, start, cgutils.unpack_tuple(builder, values[1]))

    return result(types.int64, types.UniTuple(types.int64, len(shape)), like), emit


@primitive(_native_shared)
def shared(offset: int, shape: tuple[int, ...], like: NDArray[Any]) -> NDArray[Any]:
    """An array of another's dtype, so many bytes into the block's shared memory."""
    return np.ndarray(shape, like.dtype, cuda.shared.array(0, _BYTES), offset)


def _native_replaced(_typing: Any, whole: Any, changes: Any) -> Any:
    kinds = dict(zip(whole.fields, whole, strict=True)) | dict(zip(changes.fields, changes, strict=True))
    result = types.NamedTuple(list(kinds.values()), whole.instance_class)

    def emit(context: Any, builder: Any, _call: Any, values: Any) -> Any:
        fields = dict(zip(whole.fields, cgutils.unpack_tuple(builder, values[0]), strict=True))
        fields.update(zip(changes.fields, cgutils.unpack_tuple(builder, values[1]), strict=True))
        return context.make_tuple(builder, result, fields.values())

    return result(whole, changes), emit


@primitive(_native_replaced)
def replaced(whole: Any, changes: Any) -> Any:
    """A named tuple with the fields of another in place of its own. It makes a job into one thread's part of it."""
    return whole._replace(**changes._asdict())
